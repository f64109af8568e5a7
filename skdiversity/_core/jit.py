"""The one way to compile a kernel.

Keep a kernel's helpers in its file: numba's cache does not notice edits to other files.

With NUMBA_DISABLE_JIT=1 the same source runs as Python. There, numpy's small integers
wrap around where numba would widen them, so cast before adding or multiplying them.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from llvmlite import ir

_INTERPRETED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]


def kernel(function: Callable[..., Any], *, allocates: bool = True) -> Any:
    """Compile ``function`` on first use, without the GIL, cached on disk.

    Python sees Ctrl-C only between kernel calls, so callers hand a kernel its
    work in batches of well under a second.

    A kernel never returns a tuple that holds an array: numba turns a Ctrl-C that is
    pending while it builds one into a SystemError. Pass the output arrays in.
    """
    if _INTERPRETED:  # compiled code does not warn of overflow either
        return np.errstate(all="ignore")(function)
    options: dict[str, Any] = {"no_cfunc_wrapper": True, "_nrt": allocates}
    compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no folder can be written
        compiled.enable_caching()
    return compiled


def lean_kernel(function: Callable[..., Any]) -> Any:
    """Compile a kernel that allocates nothing, as its caller passes in all arrays.

    numba then counts no references, and compiles a large kernel in half the time.
    """
    return kernel(function, allocates=False)


def helper(function: Callable[..., Any]) -> Any:
    """Let kernels call a function that allocates nothing. Python runs it uncompiled."""
    return numba.extending.register_jitable(_nrt=False, error_model="numpy")(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a short function anew at each place where a kernel calls it."""
    return numba.njit(inline="always", error_model="numpy")(function)


def intrinsic(lower: Callable[..., Any], meaning: Callable[..., Any]) -> Any:
    """Return numba's intrinsic of ``lower``, or in Python what it means."""
    return meaning if _INTERPRETED else numba.extending.intrinsic(lower)


def spread(builder: Any, number: Any, lanes: int) -> Any:
    """Within an intrinsic, return a vector with ``number`` in every lane."""
    lane = ir.IntType(32)
    vector = ir.VectorType(number.type, lanes)
    first = builder.insert_element(vector(None), number, lane(0))
    return builder.shuffle_vector(first, first, ir.VectorType(lane, lanes)(None))
