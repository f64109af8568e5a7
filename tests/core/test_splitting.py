import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn import config_context
from sklearn.model_selection import (
    GroupShuffleSplit,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)

from skdiversity._core.splitting import Rows, hold_out


def test_a_hold_out_is_stratified_and_spares_a_lone_row():
    y = np.repeat(["a", "b", "c"], [80, 19, 1])
    kept, held = hold_out(y, 0.25, 0)
    assert sorted([*kept, *held]) == list(range(100))
    assert [np.sum(y[held] == label) for label in "abc"] == pytest.approx(
        [20, 5, 0], abs=1
    )
    assert "c" in y[kept]


def test_rows_or_groups_that_cannot_be_spared():
    with pytest.raises(ValueError, match="no class has a second row"):
        hold_out(np.arange(3), 0.5, 0)
    with pytest.raises(ValueError, match="leaves no rows of a class"):
        hold_out(np.arange(8) % 2, 0.5, 0, groups=np.arange(8) % 2)


TIMED = Rows(np.arange(40), np.arange(40) % 2, metadata={"site": np.arange(40) // 10})


def test_a_time_series_never_validates_on_the_past():
    training, held = TIMED.split_by(TimeSeriesSplit(3, gap=2), 0)
    assert training.X.tolist() == list(range(28))
    assert held.X.tolist() == list(range(30, 40))
    earlier, later = held.split(0.3, 0)
    assert (earlier.X.max(), later.X.tolist()) == (36, [37, 38, 39])


@pytest.mark.parametrize(
    "splitter",
    [
        ShuffleSplit(1, train_size=10, test_size=5, random_state=0),
        ShuffleSplit(3, random_state=0),
        PredefinedSplit(np.repeat([-1, 0, 1, -1], 10)),
    ],
)
def test_of_splits_that_leave_rows_untested_the_last_counts(splitter):
    splits = list(splitter.split(TIMED.X))
    for validation in (splitter, splits):
        training, held = TIMED.split_by(validation, 0)
        assert [training.X.tolist(), held.X.tolist()] == [
            p.tolist() for p in splits[-1]
        ]
        assert not held.ordered


@pytest.mark.parametrize("splitter", [KFold(), RepeatedKFold(), LeaveOneOut(), []])
def test_cross_validation_is_refused(splitter):
    with pytest.raises(ValueError, match="exactly one split"):
        Rows(np.arange(10**5), np.zeros(10**5)).split_by(splitter, 0)


def test_a_splitter_gets_the_groups_that_it_requests():
    with config_context(enable_metadata_routing=True):
        splitter = GroupShuffleSplit(1, test_size=1).set_split_request(groups="site")
        held = TIMED.split_by(splitter, 0)[1]
    assert len(held.X) == 10
    assert len(set(held.metadata["site"])) == 1


def every_split(rows):
    return [rows.hold_out(0.25, 0), *rows.folds(3), *rows.shuffled_folds(3, 0)]


def as_text(X):
    return [" ".join(f"{value:.3f}" for value in row) for row in X]


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("container", [np.array, pd.DataFrame, csr_array, as_text])
def test_copies_of_a_row_stay_together(container, regression):
    rng = np.random.default_rng(0)
    source = rng.permutation(400) // 4
    X, y = rng.normal(size=(100, 5))[source], rng.integers(2, size=100)[source]
    for training, held in every_split(Rows(container(X), y, regression=regression)):
        assert not set(source[training]) & set(source[held])
        assert len(training) + len(held) == 400
        assert 100 <= len(held) <= 136


def test_copies_join_their_groups_unless_that_joins_them_all():
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(200, 5)), np.arange(200) % 2, np.arange(200) // 4
    pairs = np.arange(200) % 100
    for training, held in every_split(Rows(X[pairs], y, groups=groups)):
        assert not set(pairs[training]) & set(pairs[held])
        assert not set(groups[training]) & set(groups[held])
    chain = (np.arange(200) + 1) // 2
    for training, held in every_split(Rows(X[chain], y[chain], groups=groups)):
        assert len(held) > 40
        assert not set(groups[training]) & set(groups[held])


@pytest.mark.parametrize("kind", ["levels", "one-hot", "attributes", "one common row"])
def test_natural_repeats_are_dealt_out_as_any_rows(kind):
    rng = np.random.default_rng(0)
    X = rng.integers(6, size=(900, 3))
    y = X.sum(axis=1) % 2
    if kind == "one-hot":
        X = np.eye(6)[X].reshape(900, -1)
    elif kind == "attributes":  # of 36 products, which sell by chance
        X, y = rng.normal(size=(36, 8))[6 * X[:, 0] + X[:, 1]], y
    elif kind == "one common row":
        X, y = rng.normal(size=(900, 8)) * y[:, None], y
    expected = StratifiedKFold(3).split(X, y)
    for (_, held), (_, own) in zip(Rows(X, y).folds(3), expected, strict=True):
        assert held.tolist() == own.tolist()


@pytest.mark.filterwarnings("ignore:The groups parameter")
@pytest.mark.parametrize("groups", [None, np.arange(60) // 3])
def test_rows_of_no_weight_are_never_held_out(groups):
    weights = np.arange(60) % 3 * 1.0
    rows = Rows(np.arange(60), np.arange(60) % 2, weights, groups)
    for training, held in every_split(rows) + rows.folds(KFold(3)):
        assert weights[held].all()
        assert np.count_nonzero(weights[training]) + len(held) == 40
    for validation in (0.25, TimeSeriesSplit(2)):
        held = rows.split_by(validation, 0)[1]
        assert held.weights.all()
        assert held.split(0.5, 0)[1].weights.all()


@pytest.mark.parametrize("regression", [False, True])
def test_only_an_order_that_bears_on_the_target_is_refused(regression):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y = X[:, 0] + X[:, 1] + rng.normal(size=600)
    y = y if regression else y > 0

    def folds(order):
        table = pd.DataFrame(X[order]).assign(id=np.arange(600))
        return Rows(table, y[order], regression=regression).folds(5)

    with pytest.raises(ValueError, match=r"shuffle=True.*TimeSeriesSplit"):
        folds(np.argsort(X[:, 0]))
    assert len(folds(np.argsort(X[:, 2]))) == 5
    assert regression or len(folds(np.argsort(y, kind="stable"))) == 5
