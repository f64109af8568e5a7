"""Rules that every compiled kernel follows."""

import copy
import importlib
import os
import pickle
import pkgutil
import subprocess
import sys
from typing import get_args, get_type_hints

import numba
import numpy as np
import pytest
from numba.extending import is_jitted
from numpy.testing import assert_allclose, assert_array_equal

import skdiversity
from skdiversity._core.jit import kernel
from tests.kernel_workload import call_every_kernel


def globals_that_are_compiled():
    for found in pkgutil.walk_packages(skdiversity.__path__, "skdiversity."):
        module = importlib.import_module(found.name)
        yield from (
            (module, *pair) for pair in vars(module).items() if is_jitted(pair[1])
        )


def kernels():
    compiled = (item for *_, item in globals_that_are_compiled())
    return {item.py_func for item in compiled if item.targetoptions.get("nogil")}


def test_no_kernel_returns_an_array_inside_a_tuple():
    # Ctrl-C during such a kernel raises SystemError. mypy keeps the hints true.
    results = {
        f"{item.__module__}.{item.__name__}": get_type_hints(item)["return"]
        for item in kernels()
    }
    assert len(results) > 25
    assert not {
        name: result
        for name, result in results.items()
        if result not in (type(None), np.ndarray)
        and not set(get_args(result) or [result]) <= {bool, int, float}
    }


def test_every_kernel_is_cached():
    assert all(
        item.stats.cache_path
        for *_, item in globals_that_are_compiled()
        if item.targetoptions.get("nogil")
    )


def triple(x):
    return 3 * x


def test_a_kernel_is_compiled_once(monkeypatch, tmp_path):
    def loads():
        fresh = kernel(triple)
        assert fresh(14) == 42
        return bool(fresh.stats.cache_hits)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert [loads(), loads()] == [False, True]


def arrays_in(item):
    if isinstance(item, tuple | list):
        return [array for part in item for array in arrays_in(part)]
    array = np.asarray(item)
    if array.dtype.names:
        return [array[name] for name in array.dtype.names]
    return [] if array.dtype == object else [array]  # None, or a random generator


class Recorder:
    """Stands for a kernel, and keeps one call of modest size for each signature."""

    def __init__(self, kernel, calls):
        self.kernel, self.calls = kernel, calls
        self._numba_type_ = numba.typeof(kernel)  # other kernels call it as before

    def __call__(self, *args):
        function = self.kernel.py_func
        key = function.__module__, function.__name__, str(list(map(numba.typeof, args)))
        distance = abs(np.log1p(sum(a.size for a in arrays_in(args))) - np.log(3000))
        if key in self.calls and self.calls[key][0] <= distance:
            return self.kernel(*args)
        before = copy.deepcopy(args)
        result = self.kernel(*args)
        self.calls[key] = distance, before, copy.deepcopy((args, result))
        return result


REPLAY = """
import importlib, pathlib, pickle, sys
file, results = pathlib.Path(sys.argv[1]), []
for (module, name, _), args in pickle.loads(file.read_bytes()):
    results.append((args, getattr(importlib.import_module(module), name)(*args)))
file.write_bytes(pickle.dumps(results))
"""


@pytest.mark.filterwarnings("ignore")
def test_every_kernel_gives_the_same_with_numba_switched_off(monkeypatch, tmp_path):
    calls, every_kernel = {}, kernels()
    compiled = list(globals_that_are_compiled())
    for module, name, item in compiled:
        if item.py_func in every_kernel:
            monkeypatch.setattr(module, name, Recorder(item, calls))
    call_every_kernel()
    nested = {
        (item.__module__, name)
        for *_, item in compiled
        for name in item.py_func.__code__.co_names
    }
    missed = {(k.__module__, k.__name__) for k in every_kernel} - nested
    missed -= {key[:2] for key in calls}
    assert not missed, f"Make tests/kernel_workload.py call {sorted(missed)}."

    file = tmp_path / "calls.pickle"
    file.write_bytes(pickle.dumps([(key, call[1]) for key, call in calls.items()]))
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", REPLAY, file]
    subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
    for key, result in zip(calls, pickle.loads(file.read_bytes()), strict=True):
        pairs = zip(arrays_in(result), arrays_in(calls[key][2]), strict=True)
        for found, expected in pairs:
            if expected.dtype.kind == "f":
                assert_allclose(found, expected, 1e-4, 1e-6, err_msg=key[1])
            else:
                assert_array_equal(found, expected, err_msg=key[1])
