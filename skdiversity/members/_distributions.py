"""The weights that boosting gave to its training rows, round by round."""

from typing import Any

import numpy as np
from scipy.special import softmax

from skdiversity._core.memory import check_fits
from skdiversity.members._members import Members


def sample_distributions(
    members: Members, X: Any, y: np.ndarray, sample_weight: np.ndarray | None
) -> np.ndarray:
    """Replay boosting on its training rows; return (n_members, n_samples) weights."""
    if members.boosting is None:
        raise ValueError(
            "Only a boosted pool has sample distributions. Use AdaBoostClassifier or "
            "DiversityBoostingClassifier as the pool, or another search."
        )
    shape = (len(members), len(y))
    check_fits(shape, 32, "The table of sample distributions", "Boost fewer rounds.")
    wrong = (members.predict_members(X) != y[:, np.newaxis]).T
    prior = np.ones(len(y)) if sample_weight is None else sample_weight
    if members.boosting == "SAMME":
        distributions = _replay_samme(prior, wrong, members.total_weights)
    else:
        distributions = prior * arc_x4_emphasis(np.cumsum(wrong, axis=0) - wrong)
    distributions /= distributions.sum(axis=1, keepdims=True)
    errors = (distributions * wrong).sum(axis=1)
    recorded = getattr(members.parent, "estimator_errors_", errors)[: len(errors)]
    if not np.allclose(errors, recorded, atol=1e-4):
        raise ValueError(
            "Boosting's sample distributions are rebuilt from its training rows and "
            "weights, and these do not give the errors that it recorded. Pass the ones "
            "that it was fitted on, or use DiversityBoostingClassifier."
        )
    return distributions


def _replay_samme(
    prior: np.ndarray, wrong: np.ndarray, alphas: np.ndarray
) -> np.ndarray:
    """Return each round's row weights, which AdaBoost keeps above machine epsilon."""
    rounds, counted = np.zeros(wrong.shape), prior > 0
    logs = np.log(prior[counted])
    for row, missed, alpha in zip(rounds, wrong, alphas, strict=True):
        row[counted] = softmax(logs).clip(np.finfo(np.float64).eps)
        logs = np.log(row[counted]) + alpha * missed[counted]
    return rounds


def arc_x4_emphasis(mistakes: np.ndarray) -> np.ndarray:
    """Return Breiman's weight, 1 + m^4, for a row that m members got wrong."""
    return 1.0 + mistakes.astype(np.float64) ** 4
