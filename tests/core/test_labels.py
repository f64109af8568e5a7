import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from skdiversity._core.labels import as_labels, encode, factorize

DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 3)]
CLASSES = [
    np.array([0, 1, 2]),
    np.array([1, 2, 3]),
    np.array([-3, -1, 2]),
    np.array([254, 256, 257]),
    np.array([-128, 0, 127], np.int8),
    np.array([10, 20, 300]),
    np.array([0, 1, 256]),
    np.array([-(2**62), 0, 2**62]),
    np.array([0, 2**64 - 2, 2**64 - 1], np.uint64),
    np.array([-1.0, 0.0, 4.0], np.float32),
    np.array([0.0, 1.0, 1e30]),
    np.array([0, 1, 2], ">i4"),
    np.array(["", "a", "ab"]),
    np.array(["class 1", "class 2", "clasz 1"]),
    np.array(["a", "é", "😀"]),
    np.array(["a", "b", "c"], ">U2"),
    np.array([b"a", b"b", b"bb"]),
    np.array(["a", "b", "c"], object),
    np.array(DAYS, object),
    np.array(DAYS, "M8[ns]"),
]


@pytest.mark.parametrize("classes", CLASSES, ids=str)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("rare", range(3))
def test_labels_come_back_as_they_went_in(classes, order, rare):
    codes = (np.random.default_rng(0).integers(1, 3, (3000, 7)) + rare) % 3
    codes[1234, 5] = rare
    values = np.asarray(classes[codes], order=order)
    found, distinct = factorize(values, "y")
    assert_array_equal(found, codes)
    assert_array_equal(distinct, classes)
    assert distinct.dtype == classes.dtype
    assert_array_equal(encode(values, classes[::-1]), 2 - codes)


def test_long_inputs_are_checked_everywhere():
    fresh = np.array([f"class {k % 3000}" for k in range(12_000)], object)
    codes, classes = factorize(fresh, "y")
    assert len(classes) == 3000
    assert_array_equal(classes[codes], fresh)
    for good, bad, message in [
        (1.0, np.nan, "NaN"),
        (1.0, 0.5, "continuous"),
        ("a", None, "NaN"),
        ("a", 1, "mixes"),
    ]:
        values = np.full(20_000, good, float if good == 1 else object)
        values[12_346] = bad
        with pytest.raises(ValueError, match=message):
            as_labels(values)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([True, False], [True, False]),
        (pd.Series([2, 1], index=[5, 0], dtype="Int64"), [2, 1]),
        (pd.Series([True, False], dtype="boolean"), [True, False]),
        (pd.Series(["b", "a"], dtype="string"), ["b", "a"]),
        (pd.Categorical(["b", "a"]), ["b", "a"]),
        (pl.Series(["b", "a"], dtype=pl.Categorical), ["b", "a"]),
        (np.array([2, 1], object), [2, 1]),
    ],
)
def test_as_labels(y, expected):
    assert repr(as_labels(y).tolist()) == repr(expected)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, np.nan], "NaN"),
        (["a", np.nan], "NaN"),
        (["a", None], "NaN"),
        (pd.Series([1, pd.NA], dtype="Int64"), "NaN"),
        (pd.Series(["a", pd.NA], dtype="string"), "NaN"),
        (pd.Categorical(["a", None]), "NaN"),
        (pl.Series([1, None]), "NaN"),
        (np.ma.array([1, 2], mask=[0, 1]), "NaN"),
        (np.array(["NaT"], "M8[s]"), "NaN"),
        ([1, np.inf], "infinity"),
        ([0.5, 1], "Unknown label type: continuous"),
        (np.array([0.5, 1], object), "Unknown label type: continuous"),
        ([1, "a"], "mixes numbers and strings"),
        ([1j, 2], "Complex"),
        ([[1], [2]], "1d array"),
        ([[1], [2, 3]], "ragged"),
        (csr_array([[1]]), "sparse"),
        (None, "is None"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        as_labels(y)


@pytest.mark.parametrize(
    ("n", "dtype"), [(256, np.uint8), (257, np.uint16), (70_000, np.uint32)]
)
def test_smallest_code_type(n, dtype):
    codes = encode(np.arange(n) * 2, np.arange(n) * 2)
    assert codes.dtype == dtype
    assert_array_equal(codes, np.arange(n))


@pytest.mark.parametrize(
    ("values", "classes"), [([3], [1, 2]), (["1"], [1]), (["abc"], ["ab"])]
)
def test_unknown_value(values, classes):
    with pytest.raises(ValueError, match="not among the known labels"):
        encode(values, classes)


def test_numba_is_not_imported():
    code = "import sys, skdiversity._core.labels; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
