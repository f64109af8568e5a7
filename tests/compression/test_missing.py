"""Cells that training never had: the student does with them what its teacher does."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeRegressor

from skdiversity.tree import CompactModel
from tests.compression.teachers import catboost, lightgbm, student, xgboost

rng = np.random.default_rng(0)
X = np.column_stack([rng.exponential(3, 500).clip(0, 10) - 1, rng.uniform(-3, 3, 500)])
y = X @ [3, 2]


def gap(teacher, small, rows):
    """Return the mean distance between their predictions, in deviations of y."""
    return np.abs(teacher.predict(rows) - small.predict(rows)).mean() / y.std()


def imputed(imputer):
    return lambda: make_pipeline(imputer, LinearRegression())


TEACHERS = {
    "zero": lightgbm,
    "one end": xgboost,
    "the other": catboost,
    "the larger child": lambda: DecisionTreeRegressor(max_depth=4),
    "the mean": imputed(SimpleImputer()),
    "a constant": imputed(SimpleImputer(strategy="constant", fill_value=4)),
    "out of range": imputed(SimpleImputer(strategy="constant", fill_value=-9)),
}


@pytest.mark.parametrize("name", TEACHERS)
def test_a_missing_number(name):
    teacher = TEACHERS[name]().fit(X, y)
    small = student(teacher, X, max_bytes=300)
    for blank in [np.nan, 1], [1, np.nan]:
        assert gap(teacher, small, X * blank) < 0.1


def test_a_missing_number_that_other_columns_fill_in():
    rows = np.column_stack([X[:, 0], X[:, 0] + X[:, 1] / 10])
    teacher = make_pipeline(KNNImputer(), LinearRegression())
    small = student(teacher.fit(rows[:80], rows[:80] @ [2.7, 0.3]), rows, max_bytes=400)
    assert gap(teacher, small, rows * [np.nan, 1]) < 0.15


@pytest.mark.parametrize(
    "container", [np.array, pd.DataFrame, pl.DataFrame, sparse.csr_array]
)
def test_a_missing_number_among_integers_in_any_container(container):
    whole = X.round().astype(int)
    teacher = imputed(SimpleImputer(strategy="most_frequent"))()
    small = student(teacher.fit(container(whole), y), container(whole))
    assert gap(teacher, small, container(whole * [np.nan, 1])) < 0.1


def test_where_the_teacher_raises_a_missing_number_is_the_median():
    small = student(LinearRegression().fit(X, y), X)
    at_median = np.column_stack([np.full(500, np.median(X[:, 0])), X[:, 1]])
    assert_allclose(small.predict(X * [np.nan, 1]), small.predict(at_median), atol=0.5)


CODES = rng.integers(5, size=500)
TOWNS = np.array(["Ayr", "Ely", "Hull", "Rye", "York"])[CODES]
EFFECTS = np.array([-12, 0, 3, 6, 14])[CODES] + 2 * X[:, 1]


def encoded(encoder, model):
    return make_pipeline(
        make_column_transformer((encoder, [0]), remainder=MaxAbsScaler()), model
    )


def frame(towns):
    return pd.DataFrame({"town": pd.Categorical(towns), "x": X[:, 1]})


CONTAINERS = {
    "text": lambda towns: pd.DataFrame({"town": towns, "x": X[:, 1]}),
    "polars": lambda towns: pl.DataFrame({"town": towns, "x": X[:, 1]}),
    "enum": lambda towns: pl.DataFrame(
        {"town": pl.Series(towns, dtype=pl.Enum(np.unique(towns))), "x": X[:, 1]}
    ),
    "objects": lambda towns: np.array([towns, X[:, 1].astype(object)], object).T,
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_an_unseen_category_in_any_container(name):
    rows, new = map(CONTAINERS[name], (TOWNS, np.full(500, "Bath")))
    coder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    teacher = encoded(coder, DecisionTreeRegressor(max_depth=5)).fit(rows, EFFECTS)
    assert gap(teacher, student(teacher, rows), new) < 0.1


@pytest.mark.parametrize(
    "make",
    [
        lightgbm,
        lambda: HistGradientBoostingRegressor(max_iter=10, learning_rate=0.3),
        lambda: encoded(
            OneHotEncoder(drop="first", handle_unknown="ignore"), LinearRegression()
        ),
    ],
)
@pytest.mark.parametrize("towns", [TOWNS, CODES], ids=["words", "numbers"])
def test_an_unseen_or_missing_category(make, towns, recwarn):
    teacher = make().fit(frame(towns), EFFECTS)
    small = student(teacher, frame(towns), max_bytes=300)
    assert not recwarn
    new = frame(np.full(500, "Bath" if towns is TOWNS else 77))
    assert gap(teacher, small, new) < 0.1
    assert (
        gap(
            teacher,
            small,
            frame(towns).assign(town=lambda Z: Z["town"].mask(CODES < 9)),
        )
        < 0.1
    )


def test_stored_zeros_and_absent_entries_differ_as_they_do_to_the_teacher():
    rows = np.flatnonzero(CODES)
    first = sparse.csr_array((CODES[rows] - 1.0, (rows, 0 * rows)), (500, 1))
    table = sparse.hstack([first, X[:, 1:]], "csr")
    for make, differ in (xgboost, True), (lightgbm, False):
        teacher = make().fit(table, EFFECTS)
        model = CompactModel(student(teacher, table).model_.to_bytes())
        assert gap(teacher, model, table) < 0.1
        assert_array_equal(np.isnan(model.encode(table)[:, 0]), differ & (CODES == 0))
        assert ("is NAN, and not 0" in model.to_c()) == differ


def test_an_absent_entry_is_missing_to_an_xgboost_that_learnt_from_dense_rows():
    teacher = xgboost().fit(X, y)
    assert gap(teacher, student(teacher, X), sparse.csr_array(X * [0, 1])) < 0.1


def test_a_missing_number_may_lead_below_every_answer_of_a_positive_teacher():
    teacher = TEACHERS["out of range"]().fit(X, y + 100)
    assert gap(teacher, student(teacher, X, max_bytes=300), X * [np.nan, 1]) < 0.1


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_xgboost_on_a_frame_is_followed_on_a_sparse_matrix():
    rows = pd.DataFrame(X.round())
    teacher = xgboost().fit(rows, y)
    assert gap(teacher, student(teacher, rows), sparse.csr_matrix(rows)) < 0.1


def test_booleans_that_come_back_as_text():
    rows = pd.DataFrame({"paid": pd.Categorical(X[:, 1] > 0)})
    small = student(DecisionTreeRegressor().fit(rows, 5.0 * (X[:, 1] > 0)), rows)
    said = small.predict(pd.DataFrame({"paid": ["True", "false"]}))
    assert_allclose(said, [5, 0], atol=0.1)
