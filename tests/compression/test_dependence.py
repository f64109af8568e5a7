"""The student reads only what its teacher does, and names no rare category."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from skdiversity._synthetic.used_columns import Dependence
from skdiversity.compression import CompressedRegressor
from skdiversity.tree._model.columns import Columns

pytestmark = pytest.mark.filterwarnings("ignore:.*falls short")


def used(function, X, count=512):
    """Return the columns that are found to matter, and the number of calls."""
    calls = []

    def ask(rows):
        calls.append(rows.shape[0])
        return np.reshape(function(rows), (-1, 1))

    rng = np.random.default_rng(0)
    probe = Dependence(ask, X, ask(X), Columns.from_data(X), 2000, rng)
    return sorted(probe.first_used(np.arange(X.shape[1]), count)), len(calls)


def test_columns_that_matter_on_few_rows_or_little_are_found():
    X = np.random.default_rng(0).random((30_000, 8))
    X[:, 1] = np.arange(len(X)) == 77
    X[5, 6] = np.nan
    X[9, 2:4] = -1, 2

    def function(X):
        rare = X[:, 1] + (X[:, 2] < 0) * (X[:, 3] > 1) + np.isnan(X[:, 6])
        return X[:, 0] + rare + 1e-9 * X[:, 4]

    assert used(function, X)[0] == [0, 1, 2, 3, 4, 6]


def test_wide_sparse_rows_take_few_calls():
    rng = np.random.default_rng(0)
    at = np.repeat(np.arange(1000), 10), rng.integers(100_000, size=10_000)
    X = sparse.csr_array((np.ones(10_000), at), shape=(1000, 100_000))
    weights = np.zeros(X.shape[1])
    weights[rng.choice(X.indices, 30)] = 1 + rng.random(30)
    found, n_calls = used(lambda X: X @ weights, X)
    assert found == np.flatnonzero(weights).tolist()
    assert n_calls < 1000
    assert len(used(lambda X: X.sum(axis=1), X, 50)[0]) == 50


@pytest.mark.parametrize("refuses", [True, False])
def test_a_teacher_that_cannot_answer_for_some_mixtures(refuses):
    X = np.random.default_rng(0).random((100, 5))
    X[:, 3] = X[:, 1] + 0.1

    def function(X):
        if refuses and (X[:, 3] < X[:, 1]).any():
            raise ValueError("it ends before it starts")
        return np.where(X[:, 3] < X[:, 1], np.nan, X[:, 0])

    assert used(function, X)[0] == [0, 1, 3]


@pytest.mark.parametrize("frozen", [True, False])
@pytest.mark.parametrize(
    "form", [np.array, sparse.csr_matrix, pd.DataFrame, pl.DataFrame]
)
def test_a_dropped_copy_of_the_target_is_not_read(form, frozen):
    rng = np.random.default_rng(0)
    X = rng.random((200, 3))
    X[:, 1] = y = X[:, 0] + X[:, 2] + rng.normal(0, 0.3, len(X))
    drop = make_column_transformer((MaxAbsScaler(), [0, 2]))
    teacher = make_pipeline(drop, RandomForestRegressor(5, n_jobs=1, random_state=0))
    teacher = FrozenEstimator(teacher.fit(form(X), y)) if frozen else teacher
    small = CompressedRegressor(teacher, 150, random_state=0).fit(form(X), y)
    assert_array_equal(small.model_.encode(form(X)).any(axis=0), [True, False, True])


def test_dropped_columns_and_rare_categories_are_in_nothing_that_is_shipped():
    towns = ["Oslo"] * 100 + ["Lyon"] * 91 + ["Graz"] * 5 + ["Hallstatt"] * 4
    y = np.repeat([0.0, 1, 5, 9], [100, 91, 5, 4])
    X = pd.DataFrame({"secret": [f"code{value:.0f}" for value in y], "town": towns})
    coder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["town"]))
    teacher = make_pipeline(coder, LinearRegression())
    small = CompressedRegressor(teacher, 500, random_state=0).fit(X, y)
    model = small.model_
    for shipped in model.to_c(), str(model.to_onnx().SerializeToString()):
        assert "Graz" in shipped
        assert not any(word in shipped for word in ("secret", "code9", "Hallstatt"))
    assert b"code9" not in pickle.dumps(small)
    assert_allclose(model.predict(X[["town"]])[:196], y[:196], atol=0.5)


def test_the_columns_are_those_of_the_teacher_that_learnt_all_rows():
    X = np.random.default_rng(0).random((200, 2))
    y = np.where(np.arange(200) < 50, X[:, 0] > 0.5, X[:, 1] > 0.5) * 1.0
    split = PredefinedSplit(np.where(np.arange(200) < 50, -1, 0))
    stump = DecisionTreeRegressor(max_depth=1)
    small = CompressedRegressor(stump, 100, validation=split, random_state=0).fit(X, y)
    assert_array_equal(small.model_.encode(X).any(axis=0), [False, True])
    assert small.score(X, stump.fit(X, y).predict(X)) > 0.95


def test_a_constant_teacher_has_a_student_without_trees():
    X = np.random.default_rng(0).random((50, 2))
    small = CompressedRegressor(DummyRegressor(), random_state=0).fit(X, X[:, 0])
    assert small.model_.n_trees == 0
    assert_allclose(small.predict(X), X[:, 0].mean())
