"""Keep within memory: work in slices, and refuse a result that cannot fit."""

import math
from collections.abc import Iterator
from pathlib import Path

import psutil

# Smaller requests are not worth asking the system about.
_ALWAYS_FITS = 2**26
_CGROUP_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def row_slices(n_rows: int, row_cells: int, cells: int) -> list[slice]:
    """Cut rows of ``row_cells`` cells each into slices of about ``cells`` cells."""
    step = max(1, cells // max(row_cells, 1))
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def check_fits(shape: tuple[int, ...], itemsize: int, what: str, cure: str) -> None:
    """Raise MemoryError if an array of ``shape`` exceeds the memory on offer.

    ``itemsize`` is the bytes needed per cell, temporaries included.
    """
    needed = math.prod(int(n) for n in shape) * itemsize
    if needed > _ALWAYS_FITS and needed > (free := min(_allowances())):
        cells = " x ".join(f"{n:,}" for n in shape)
        raise MemoryError(
            f"{what} ({cells}) needs {needed / 1e9:.1f} GB, and "
            f"{max(free, 0) / 1e9:.1f} GB is available. {cure}"
        )


def _allowances() -> Iterator[int]:
    """Yield the bytes left by the machine, the process limit and the container."""
    yield psutil.virtual_memory().available
    process = psutil.Process()
    used = process.memory_info()
    if hasattr(psutil, "RLIMIT_AS"):
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            yield limit - used.vms
    for path in _CGROUP_LIMITS:
        try:
            yield int(path.read_text()) - used.rss
        except (OSError, ValueError):  # not in a container, or no limit set
            continue
