import numpy as np
import pytest
from sklearn import config_context
from sklearn.model_selection import (
    GroupShuffleSplit,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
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
