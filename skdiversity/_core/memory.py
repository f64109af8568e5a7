"""Keep within memory: work in batches, and refuse a result that cannot fit."""

import math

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
    if needed > _ALWAYS_FITS and needed > (free := _free_bytes()):
        cells = " x ".join(f"{n:,}" for n in shape)
        raise MemoryError(
            f"{what} ({cells}) needs {needed / 1e9:.1f} GB, and "
            f"{max(free, 0) / 1e9:.1f} GB is available. {fix}"
        )


_ALWAYS_FITS = BATCH  # smaller requests are not worth asking the system about


def _free_bytes() -> int:
    """Return the bytes left by the machine, and by any limit on the process."""
    free = psutil.virtual_memory().available
    if psutil.LINUX:
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            return min(free, limit - process.memory_info().vms)
    return free
