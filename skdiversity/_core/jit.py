"""The one way to compile a kernel."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile ``function`` on first use, without the GIL, cached on disk.

    Python sees Ctrl-C only between kernel calls, so callers hand a kernel its
    work in pieces of well under a second.

    A kernel never returns a tuple that holds an array: numba turns a Ctrl-C that is
    pending while it builds one into a SystemError. Pass the output arrays in.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        # No cache folder can be written: compile once per process instead.
        return numba.njit(**options)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into the kernels that call it.

    Keep it in their file: numba's cache does not notice edits to other files.
    """
    return numba.njit(inline="always", error_model="numpy")(function)
