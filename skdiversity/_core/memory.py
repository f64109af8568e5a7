"""Keep within memory: work in batches, and refuse a result that cannot fit."""

import math
from collections.abc import Iterator
from pathlib import Path

import psutil
from sklearn import config_context, get_config
from sklearn.utils import gen_batches

# Bytes. Work on a batch of the first size ends soon enough for Ctrl-C to be seen; one
# of the second stays in the processor's cache between passes.
BATCH, IN_CACHE = 2**26, 2**21


def batches(n_rows: int, row_bytes: int, limit: int = BATCH) -> list[slice]:
    """Cut rows into slices of at most ``limit`` bytes, and of ``working_memory``."""
    limit = min(limit, get_config()["working_memory"] * 2**20)
    size = max(1, int(limit // max(row_bytes, 1)))
    if n_rows <= size:  # spares a one-row call the cost of the two calls below
        return [slice(0, n_rows)] * (n_rows > 0)
    with config_context(skip_parameter_validation=True):  # a fifth of a small measure
        return list(gen_batches(int(n_rows), size))


def check_fits(shape: tuple[int, ...], itemsize: int, what: str, fix: str) -> None:
    """Raise MemoryError if an array of ``shape`` exceeds the memory on offer.

    ``itemsize`` is the bytes needed per cell, temporaries included. Call it once, where
    a job starts that needs far more memory than its input.
    """
    needed = math.prod(int(n) for n in shape) * itemsize
    if needed > _ALWAYS_FITS and needed > (free := min(_allowances())):
        cells = " x ".join(f"{n:,}" for n in shape)
        raise MemoryError(
            f"{what} ({cells}) needs {needed / 1e9:.1f} GB, and "
            f"{max(free, 0) / 1e9:.1f} GB is available. {fix}"
        )


_ALWAYS_FITS = BATCH  # smaller requests are not worth asking the system about


def _allowances() -> Iterator[int]:
    """Yield the bytes left by the machine, the process's limit and any container."""
    yield psutil.virtual_memory().available
    if psutil.LINUX:
        process = psutil.Process()
        used, (limit, _) = process.memory_info(), process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            yield limit - used.vms
        yield from (limit - used.rss for limit in _container_limits(Path("/")))


def _container_limits(root: Path) -> Iterator[int]:
    """Yield the limits of our control group and those above it; psutil reads none."""
    for listing in root.glob("proc/self/cgroup"):
        for line in listing.read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            for level in (group, *group.parents):
                for name in ("{}/memory.max", "memory/{}/memory.limit_in_bytes"):
                    file = root / "sys/fs/cgroup" / name.format(level)
                    if file.is_file() and (text := file.read_text().strip()).isdigit():
                        yield int(text)
