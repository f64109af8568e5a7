"""A model takes columns as users hold them, or says what is wrong."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from skdiversity.tree import CompactModel
from skdiversity.tree._format.thresholds import shortest_between
from skdiversity.tree._model.columns import Columns
from skdiversity.tree._model.trees import Condition
from tests.tree.fuzz import sign
from tests.tree.models import stumps

NAN, DAY = np.nan, 86400.0
DAYS = [dt.datetime(1970, 1, 3), None, dt.datetime(1969, 12, 31)]
CET = dt.timezone(dt.timedelta(hours=1))
ZONED = [day and day.replace(tzinfo=CET) for day in DAYS]
SPANS = [dt.timedelta(days=2), None, dt.timedelta(milliseconds=500)]
CLOCK = [dt.time(1, 2, 3, 500_000), None, dt.time(0)]

# Ways to hold one column, and its code.
SAME = {
    "text": (
        [1, NAN, 0],
        pd.Series(["b", None, "a"]),
        pd.Series(["b", pd.NA, "a"], dtype="string"),
        pd.Series(["b", NAN, "a"], dtype=object),
        pd.Series(pd.Categorical(["b", None, "a"], ["z", "b", "a"])),
        pl.Series(["b", None, "a"]),
        pl.Series(["b", None, "a"], dtype=pl.Categorical),
        pl.Series(["b", None, "a"], dtype=pl.Enum(["b", "a"])),
        np.array(["b", pd.NA, "a"], object),
    ),
    "numbers": (
        [1, NAN, 0],
        np.array([1, NAN, 0], np.float16),
        np.array([Decimal(1), None, 0], object),
        pd.Series([1, None, 0], dtype="Int8"),
        pd.Series([1, None, 0], dtype="Float32"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([True, None, False]),
        pd.Series([1, NAN, 0], dtype="Sparse[float]"),
        pl.Series([1, None, 0]),
        pl.Series([True, None, False]),
    ),
    "times": (
        [2 * DAY, NAN, -DAY],
        pd.Series(DAYS, dtype="M8[ns]"),
        pd.Series(DAYS, dtype="M8[s]"),
        pd.Series([day and day.date() for day in DAYS]),
        pl.Series(DAYS),
        pl.Series(DAYS).cast(pl.Date),
        pd.Series(DAYS).dt.to_period("D"),
        np.array(DAYS, "M8[D]"),
        np.array([pd.Timestamp(day) for day in DAYS]),
    ),
    "zoned times": (
        [2 * DAY - 3600, NAN, -DAY - 3600],
        pd.Series(ZONED),
        pd.Series(ZONED).dt.tz_convert("UTC"),
        pl.Series(ZONED),
        np.array(ZONED),
    ),
    "times of day": (
        [3723.5, NAN, 0],
        pd.Series(CLOCK),
        pl.Series(CLOCK),
        np.array(CLOCK),
    ),
    "durations": (
        [2 * DAY, NAN, 0.5],
        pd.Series(SPANS),
        pl.Series(SPANS),
        np.array(SPANS),
    ),
}
EMPTY = (
    np.full(3, NAN),
    pd.Series([None] * 3, dtype="string"),
    pl.Series([None] * 3, dtype=pl.String),
    pl.Series([None] * 3),
)


def table(column):
    return column[:, None] if isinstance(column, np.ndarray) else column.to_frame("x")


@pytest.mark.parametrize("kind", SAME)
def test_every_way_to_hold_a_column_gives_one_code(kind):
    code, *columns = SAME[kind]
    for fitted in columns:
        for given in [*columns, *EMPTY]:
            coded = Columns.from_data(table(fitted)).encode(table(given))
            known = any(given is column for column in columns)
            assert_array_equal(coded[:, 0], code if known else NAN)


@pytest.mark.parametrize("kind", SAME)
def test_a_column_of_another_kind_is_refused(kind):
    columns = Columns.from_data(table(SAME[kind][2]))
    # Where categories are expected, a time of day is one, as version 1 had it.
    for other in SAME.keys() - {kind, "times of day" * (kind == "text")}:
        with pytest.raises(ValueError, match=r"column .* holds .* same type as in fit"):
            columns.encode(table(SAME[other][1]))


def test_long_polars_columns_get_the_same_code():
    columns = Columns.from_data([["a"], ["b"]])
    for dtype in (pl.String, pl.Categorical, pl.Enum(["c", "b", "a"])):
        for cells, code in (["b", None, "c"], [1, NAN, -1]), ([None] * 3, [NAN] * 3):
            coded = columns.encode(table(pl.Series(cells * 500, dtype=dtype)))
            assert_array_equal(coded[:, 0], code * 500)


def test_categories_that_are_numbers_match_by_value():
    columns = Columns.from_data(table(pd.Series([10, 2.5, 7], dtype="category")))
    for given in ([7, 10, 3], [7.0, 10.0, 3.0], ["7", "10", "x"]):
        assert columns.encode(table(pd.Series(given))).ravel().tolist() == [2, 0, -1]
    as_numbers = Columns.from_data([[0]])
    assert as_numbers.encode(table(pd.Series([7], dtype="category"))) == 7
    with pytest.raises(ValueError, match="holds numbers"):
        Columns.from_data([["007"]]).encode([[7]])


def named(categories, members, version=2):
    """Return a model whose score has bit i set for the i-th of ``members``."""
    columns = Columns.from_data(pd.DataFrame({"zip": categories}))
    codes = map(columns.read[0].categories.index, members)
    data = stumps(columns, [Condition(0, categories=(c,)) for c in codes]).to_bytes()
    model = CompactModel(sign(b"SKD" + bytes([version]) + data[4:-4]))
    return lambda *cells: model.predict(pd.DataFrame({"zip": cells})).tolist()


def test_a_category_is_known_without_its_case_spaces_and_zeros():
    predict = named(["New York", "Straße", "02139", "1.50"], ["New York", "Straße"])
    assert predict("NEW YORK", " new  york\t", "STRASSE", "NewYork") == [1, 1, 2, 0]
    predict = named(["02139", "1.50", "10001"], ["02139", "1.50"])
    assert predict(2139, 1.5, 10001, 21390) == [1, 2, 0, 0]
    assert predict("2139", "2139.0", " 002139") == [1, 1, 1]


def test_categories_that_differ_only_so_stay_apart():
    assert named(["a", "A", "b"], ["a"])("a", "A", " a") == [1, 0, 0]
    predict = named(["01", "1", "2"], ["01", "2"])
    assert predict("01", "1", "02") == [1, 0, 2]
    with pytest.raises(ValueError, match=r"column 'zip'.*\['01', '1'\].*as text"):
        predict(1, 2)


def test_version_1_matches_categories_exactly_and_reads_times_of_day_as_text():
    assert named(["Ely", "Rye"], ["Ely"], version=1)("Ely", "ELY", "Ely ") == [1, 0, 0]
    assert named(["00:00:00"], ["00:00:00"], version=1)(*CLOCK) == [0, 0, 1]
    months = pd.period_range("2024-01", periods=2, freq="M")
    assert named(["2024-02"], ["2024-02"], version=1)(*months) == [0, 1]


def test_a_list_keeps_its_numbers_beside_text():
    rows = [["b", 1.5], ["a", None]]
    assert_array_equal(Columns.from_data(rows).encode(rows), [[1, 1.5], [0, NAN]])


X = pd.DataFrame({"id": [0, 1, 2], "town": ["Ely", "Ayr", "Rye"], "age": [3.0, 9, NAN]})
CONDITIONS = [Condition(1, categories=(1,), missing_right=True), Condition(2, 5.0)]


def test_named_columns_are_found_in_any_order():
    model = stumps(Columns.from_data(X), CONDITIONS)
    for given in (
        X,
        X.iloc[:, ::-1].set_axis([7, 7, 5]),
        X[["age", "town"]],
        X.assign(more=1),
        X.rename(columns={"id": 0}).iloc[:, ::-1],
        X.to_numpy(),
        pl.DataFrame(X.iloc[:, ::-1].to_dict("list")),
    ):
        assert model.predict(given).tolist() == [1, 2, 0]
    for given in (X.drop(columns="age"), X[["age", "town", "age"]]):
        with pytest.raises(ValueError, match=r"lacks or repeats .*\['age'\]"):
            model.predict(given)


def test_without_names_only_the_same_columns_pass():
    model = stumps(Columns.from_data(X), CONDITIONS, names=False)
    assert model.predict(X).tolist() == [1, 2, 0]
    for given in (X[["age", "town", "id"]], X.rename(columns={"age": "Age"})):
        with pytest.raises(ValueError, match="same 3 columns in the same order"):
            model.predict(given)


def test_unseen_categories_go_with_those_that_no_split_names():
    model = stumps(Columns.from_data(X), CONDITIONS)
    new = X.assign(town=["Rye", "Hull", None], age=0)
    assert model.predict(new).tolist() == [0, 0, 1]
    assert_array_equal(model.encode(new), [[0, -1, 0], [0, -1, 0], [0, NAN, 0]])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((2, 4)), "X has 4 features, but CompactModel is expecting 3"),
        (scipy.sparse.csr_array((0, 2)), "X has 2 features"),
        ([0, 1, 2], "Reshape your data"),
        (X.iloc[0], "Reshape your data"),
        (None, "Expected a 2D array"),
        (np.ones((1, 3), complex), "Complex data"),
        ([[0, 0, "old"]], "column 'age' holds categories"),
    ],
)
def test_wrong_input_gets_its_cause(given, message):
    with pytest.raises(ValueError, match=message):
        stumps(Columns.from_data(X), CONDITIONS[1:]).predict(given)


def test_neighbouring_ids_and_seconds_are_told_apart():
    times = pd.date_range("2024-01-01", periods=2, freq="s")
    rows = pd.DataFrame({"id": [2**40, 2**40 + 1], "when": times})
    columns = Columns.from_data(rows)
    cuts = shortest_between(*columns.encode(rows))
    model = stumps(columns, [Condition(j, cut) for j, cut in enumerate(cuts)])
    assert model.predict(rows).tolist() == [0, 3]
    assert model.encode(rows).dtype == np.float64


def test_a_wide_sparse_table_is_not_made_dense():
    rows = scipy.sparse.eye(10**6, format="csr")
    columns = Columns(10**6, None, {999_999: Columns.from_data([[0]]).read[0]})
    predicted = stumps(columns, [Condition(999_999, 0.5)]).predict(rows[-20_000:])
    assert np.flatnonzero(predicted).tolist() == [19_999]
