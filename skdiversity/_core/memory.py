"""Limit memory use: work in batches, and raise early if a result cannot fit."""

import math

import psutil
from sklearn import config_context, get_config
from sklearn.utils import gen_batches

# Sizes in bytes. A BATCH is processed quickly enough for Ctrl-C to be responsive. An
# IN_CACHE batch stays in the CPU cache between passes.
BATCH, IN_CACHE = 2**26, 2**21


def batches(n_rows: int, row_bytes: int, limit: int = BATCH) -> list[slice]:
    """Split rows into slices of at most ``limit`` bytes, within ``working_memory``."""
    limit = min(limit, get_config()["working_memory"] * 2**20)
    size = max(1, int(limit // max(row_bytes, 1)))
    if n_rows <= size:  # avoids the overhead below for one-row predictions
        return [slice(0, n_rows)] * (n_rows > 0)
    # Parameter validation would take a fifth of the time of a measure on small input.
    with config_context(skip_parameter_validation=True):
        return list(gen_batches(int(n_rows), size))


def check_fits(shape: tuple[int, ...], itemsize: int, what: str, fix: str) -> None:
    """Raise MemoryError if an array of ``shape`` exceeds the available memory.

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
    """Return the available bytes, allowing for any address space limit."""
    free = psutil.virtual_memory().available
    if psutil.LINUX:
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            return min(free, limit - process.memory_info().vms)
    return free
