import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import DataConversionWarning
from sklearn.linear_model import Ridge
from sklearn.svm import SVC, SVR

from skdiversity._core.validation import check_fit_input

X = np.eye(3)


@pytest.mark.parametrize("dtype", [int, object, "Int64", "float32"])
def test_targets_become_floats(dtype):
    y = check_fit_input(SVR(), X, pd.Series([3, 1, 2], dtype=dtype))[1]
    assert_array_equal(y, [3.0, 1.0, 2.0], strict=True)


def test_the_estimator_decides_how_y_is_read():
    table = np.arange(6).reshape(3, 2) + 0.5
    assert_array_equal(check_fit_input(Ridge(), X, table)[1], table)
    assert check_fit_input(Ridge(), X, table[:, :1])[1].shape == (3,)
    with pytest.warns(DataConversionWarning):
        assert check_fit_input(SVR(), X, table[:, :1])[1].shape == (3,)
    with pytest.raises(ValueError, match="SVR supports only one output"):
        check_fit_input(SVR(), X, table)
    with pytest.raises(ValueError, match="continuous"):
        check_fit_input(SVC(), X, table[:, 0])


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (None, "y is None"),
        (["a", "b", "c"], "needs numbers"),
        ([1, np.nan, 2], "NaN"),
        ([1, np.inf, 2], "infinity"),
        ([1j, 2, 3], "Complex"),
        ([1.5, 2], "inconsistent"),
    ],
)
def test_bad_targets_are_refused(y, cause):
    with pytest.raises(ValueError, match=cause):
        check_fit_input(SVR(), X, y)
