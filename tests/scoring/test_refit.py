import numpy as np
import pytest

from skdiversity.scoring import refit_within


def results(sizes=(50, 20, 10, 5, 2)):
    return {
        "mean_test_accuracy": [0.93, 0.92, 0.925, 0.7, np.nan],
        "mean_test_neg_q_statistic": [-0.9, -0.5, -0.7, 0.0, 0.5],
        "mean_test_f1": [0.1, 0.3, 0.3, 0.9, 0.9],
        "param_prune__n_members": np.ma.array(sizes),
        "params": [{"prune__n_members": size} for size in sizes],
    }


@pytest.mark.parametrize(
    ("tolerance", "prefer", "index"),
    [
        (0, "diverse", 0),
        (0.005, "diverse", 2),
        (0.01, "diverse", 1),
        (1, "diverse", 3),
        (0.01, "smallest", 2),
        (0.01, "param_prune__n_members", 2),
        (0.01, "f1", 2),  # a tie, which the better accuracy breaks
    ],
)
def test_choice(tolerance, prefer, index):
    assert refit_within("accuracy", tolerance, prefer)(results()) == index


def test_ambiguity_is_refused():
    with pytest.raises(ValueError, match="expected one diversity score"):
        refit_within("accuracy", 0.1)({**results(), "mean_test_entropy": [0] * 5})
    with pytest.raises(ValueError, match="all counts, or all fractions"):
        refit_within("accuracy", 0.1, "smallest")(results([50, 0.5, 10, 5, 2]))
    with pytest.raises(ValueError, match="no score 'auc'"):
        refit_within("auc", 0.1)(results())
    with pytest.raises(ValueError, match="Unknown prefer"):
        refit_within("accuracy", 0.1, "fastest")(results())
    with pytest.raises(ValueError, match="tolerance"):
        refit_within("accuracy", -0.1)
