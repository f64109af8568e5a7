"""Rules that every compiled kernel follows."""

import importlib
import pkgutil
from typing import get_args, get_type_hints

import numpy as np
from numba.extending import is_jitted

import skdiversity


def kernels():
    for found in pkgutil.walk_packages(skdiversity.__path__, "skdiversity."):
        for item in vars(importlib.import_module(found.name)).values():
            if is_jitted(item) and item.targetoptions.get("nogil"):
                yield item.py_func


def test_no_kernel_returns_an_array_inside_a_tuple():
    # Ctrl-C during such a kernel raises SystemError. mypy keeps the hints true.
    results = {
        f"{kernel.__module__}.{kernel.__name__}": get_type_hints(kernel)["return"]
        for kernel in kernels()
    }
    assert len(results) > 25
    assert not {
        name: result
        for name, result in results.items()
        if result not in (type(None), np.ndarray)
        and not set(get_args(result) or [result]) <= {bool, int, float}
    }
