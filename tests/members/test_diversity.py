"""``diversity`` goes through the rows in batches, and nothing shows it."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import coo_matrix, csr_array
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import gen_batches

from skdiversity.ensemble import DiversityBaggingClassifier
from skdiversity.members import diversity
from skdiversity.metrics import MEASURES, _batches
from skdiversity.scoring import make_diversity_scorer

rng = np.random.default_rng(0)
X = rng.random((230, 3))
CODES = (2 * X[:, 0] + rng.random(230)).astype(int)
y = np.array(["a rather long label", "bee", "cat"])[CODES]
CONTAINERS = {
    "array": np.asarray,
    "list": np.ndarray.tolist,
    "csr": csr_array,
    "coo": coo_matrix,
    "pandas": lambda X: pd.DataFrame(X, np.arange(len(X))[::-1], list("abc")),
    "polars": lambda X: pl.DataFrame(X, schema=list("abc")),
}


def in_batches_of(size, monkeypatch):
    monkeypatch.setattr(
        _batches, "prediction_batches", lambda n, _: gen_batches(n, size)
    )


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    in_batches_of(25, monkeypatch)


def forest(n=5):
    return RandomForestClassifier(n, max_depth=3, random_state=0)


def labels_of(pool, X):
    votes = np.column_stack([tree.predict(X) for tree in pool.estimators_])
    return pool.classes_[votes.astype(int)]


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize("weighted", [False, True])
def test_batches_equal_the_whole_table(name, weighted):
    pool, truth = forest().fit(X, y), y.copy()
    truth[:30] = ["elk", "fox"] * 15  # the first batch holds no known class
    weights = None
    if weighted:  # a batch of weight zero, one of whole weights, and the rest
        weights = np.r_[np.zeros(25), np.full(25, 2), np.linspace(0, 3, 180)]
    table = labels_of(pool, X)
    if MEASURES[name].output == "proba":
        table = np.stack([tree.predict_proba(X) for tree in pool.estimators_], axis=1)
    expected = MEASURES[name].function(truth, table, sample_weight=weights)
    found = diversity(pool, X, truth, name, sample_weight=weights)
    assert found == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("kind", CONTAINERS)
def test_containers(kind):
    rows = CONTAINERS[kind](X)
    pair = [DecisionTreeClassifier(max_depth=2), LogisticRegression()]
    first, second = (model.fit(rows, y).predict(rows) == y for model in pair)
    assert diversity(pair, rows, y) == pytest.approx(np.mean(first != second))
    pool = forest(2).fit(rows, y)
    first, second = (labels_of(pool, X) == y[:, None]).T
    assert diversity(pool, rows, y) == pytest.approx(np.mean(first != second))


def test_preprocessing_sees_all_the_rows():
    lag = FunctionTransformer(lambda rows: np.roll(rows, 7, axis=0))
    model = make_pipeline(lag, forest(2)).fit(X, y)
    first, second = labels_of(model[-1], np.roll(X, 7, axis=0)).T
    found = diversity(model, X, None, "label_disagreement")
    assert found == pytest.approx(np.mean(first != second))


@pytest.mark.parametrize(
    ("truth", "weights", "message"),
    [
        (None, None, "needs y_true"),
        (CODES[1:] + 1, None, "y_true has 229 rows"),
        (np.r_[CODES + 1, 1], None, "y_true has 231 rows"),
        (np.c_[CODES, CODES], None, "1d array"),
        (np.r_[CODES[1:] + 1, np.nan], None, "NaN"),
        (np.full(230, 9), None, "cannot be those"),
        (CODES, None, "cannot be those"),
        (y, None, "cannot be those"),
        (CODES + 1, np.ones(231), "one weight per row"),
        (CODES + 1, np.zeros(230), "zero everywhere"),
    ],
)
def test_bad_input(truth, weights, message):
    with pytest.raises(ValueError, match=message):
        diversity(forest().fit(X, CODES + 1), X, truth, sample_weight=weights)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_one_column_of_labels(frame):
    pool = DiversityBaggingClassifier(n_estimators=2, random_state=0).fit(X, y)
    first, second = (pool.predict_members(X) == y[:, None]).T
    expected = pytest.approx(np.mean(first != second))
    assert pool.diversity(X, frame({"y": y})) == expected
    assert make_diversity_scorer("disagreement")(pool, X, y[:, None]) == expected


@pytest.mark.parametrize("name", ["q_statistic", "ambiguity"])
def test_memory_grows_by_less_than_a_byte_for_each_output(name, monkeypatch):
    in_batches_of(1000, monkeypatch)
    pool, scorer, peaks = forest(200).fit(X, y), make_diversity_scorer(name), []
    for copies in (1, 10, 100):  # the first call may compile
        rows, truth = np.tile(X, (copies, 1)), np.tile(y, copies)
        tracemalloc.start() if peaks else None
        scorer(pool, rows, truth)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 90 * len(X) * 200
