"""The one way to compile a kernel.

With NUMBA_DISABLE_JIT=1 the same source runs as Python. There, numpy's small integers
wrap around where numba would widen them, so cast before adding or multiplying them.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

_INTERPRETED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile ``function`` on first use, without the GIL, cached on disk.

    Python sees Ctrl-C only between kernel calls, so callers hand a kernel its
    work in batches of well under a second.

    A kernel never returns a tuple that holds an array: numba turns a Ctrl-C that is
    pending while it builds one into a SystemError. Pass the output arrays in.
    """
    if _INTERPRETED:  # compiled code does not warn of overflow either
        return np.errstate(all="ignore")(function)
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder can be written
        compiled.enable_caching()
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into the kernels that call it.

    Keep it in their file: numba's cache does not notice edits to other files.
    """
    return numba.njit(inline="always", error_model="numpy")(function)


def intrinsic(lower: Callable[..., Any], meaning: Callable[..., Any]) -> Any:
    """Return numba's intrinsic of ``lower``, or in Python what it means."""
    return meaning if _INTERPRETED else numba.extending.intrinsic(lower)
