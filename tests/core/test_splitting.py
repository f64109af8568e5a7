import numpy as np
import pytest

from skdiversity._core.splitting import hold_out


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
