"""The one way to compile a kernel.

With NUMBA_DISABLE_JIT=1 the same source runs as Python. There, numpy's small integers
wrap around where numba would widen them, so cast before adding or multiplying them.
"""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps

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
    with suppress(RuntimeError, OSError):  # no folder can be written
        compiled._cache = _Cache(function)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into the kernels that call it.

    Keep it in their file: numba's cache does not notice edits to other files.
    """
    return numba.njit(inline="always", error_model="numpy")(function)


def intrinsic(lower: Callable[..., Any], meaning: Callable[..., Any]) -> Any:
    """Return numba's intrinsic of ``lower``, or in Python what it means."""
    return meaning if _INTERPRETED else numba.extending.intrinsic(lower)


class _CheckedCode(CompileResultCacheImpl):
    """Stores machine code with a checksum: to load damaged code ends the process."""

    def get_filename_base(self, name: str, flags: str) -> str:
        # numba's own cache, in another release of ours, must not read these files.
        return super().get_filename_base(f"{name}.crc", flags)

    def reduce(self, compiled: Any) -> tuple[int, bytes]:
        data = dumps(super().reduce(compiled))
        return zlib.crc32(data), data

    def rebuild(self, context: Any, stored: tuple[int, bytes]) -> Any:
        checksum, data = stored
        if zlib.crc32(data) != checksum:
            raise ValueError("The cached kernel is damaged.")
        return super().rebuild(context, pickle.loads(data))


class _Cache(FunctionCache):
    """numba's cache, which has no option to treat a failure as a miss."""

    _impl_class = _CheckedCode

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()  # so that the kernel compiled next can be stored
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # a full disk, or an index that cannot be replaced
            super().save_overload(signature, compiled)
