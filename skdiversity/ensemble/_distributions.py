"""Reconstruct the sample weights that boosting used in each round."""

from typing import Any

import numpy as np
from scipy.special import softmax

from skdiversity._core.memory import check_fits
from skdiversity.members import Members


def replay_boosting(
    members: Members, X: Any, y: np.ndarray, sample_weight: Any, exponent: float = 4
) -> tuple[np.ndarray, np.ndarray]:
    """Return each round's weights of the training rows, and its error under them."""
    if members.boosting in (None, "gradient"):
        raise ValueError(
            "Only a boosted pool that reweights its rows has sample distributions. Use "
            "AdaBoost or a DiversityBoosting estimator as the pool, or choose another "
            "search."
        )
    shape = (len(members), len(y))
    check_fits(shape, 32, "The table of sample distributions", "Reduce n_estimators.")
    prior = np.ones(len(y)) if sample_weight is None else sample_weight
    if members.is_regression:
        losses = _relative_losses(members, X, y, prior > 0)
    else:
        losses = (members.predict_members(X) != y[:, np.newaxis]).T
    if members.boosting == "arc-x4":
        mistakes = np.cumsum(losses, axis=0) - losses
        distributions = prior * arc_x4_emphasis(mistakes, exponent)
    else:
        distributions = _replay_adaboost(prior, losses, members.total_weights)
    distributions /= distributions.sum(axis=1, keepdims=True)
    errors = (distributions * losses).sum(axis=1)
    recorded = getattr(members.parent, "estimator_errors_", errors)[: len(errors)]
    # AdaBoost records no error for a first regressor whose loss stops boosting.
    if not (np.isclose(errors, recorded, atol=1e-4) | (recorded == 1)).all():
        raise ValueError(
            "Boosting's sample distributions are rebuilt from its training rows and "
            "weights, but the data passed does not reproduce the errors that it "
            "recorded. Pass the X, y and sample_weight that it was fitted on, or use a "
            "DiversityBoosting estimator."
        )
    return distributions, errors


def sample_distributions(
    members: Members, X: Any, y: np.ndarray, sample_weight: np.ndarray | None
) -> np.ndarray:
    """Replay boosting on its training rows; return (n_members, n_samples) weights."""
    return replay_boosting(members, X, y, sample_weight)[0]


def _relative_losses(
    members: Members, X: Any, y: np.ndarray, counted: np.ndarray
) -> np.ndarray:
    """Return AdaBoost.R2's losses, from each member's errors scaled by its largest."""
    values = members._outputs.values(members._prepare(X), None)
    gaps = np.abs(values.T - members._inner_target(y)) * counted
    gaps /= gaps.max(axis=1, keepdims=True).clip(np.finfo(np.float64).tiny)
    if (loss := getattr(members.parent, "loss", "linear")) == "exponential":
        return 1 - np.exp(-gaps)
    return gaps**2 if loss == "square" else gaps


def _replay_adaboost(
    prior: np.ndarray, losses: np.ndarray, alphas: np.ndarray
) -> np.ndarray:
    """Return each round's row weights, which AdaBoost keeps above machine epsilon.

    SAMME and R2 both multiply a row's weight by exp(alpha * loss), up to a constant.
    """
    rounds, counted = np.zeros(losses.shape), prior > 0
    logs = np.log(prior[counted])
    for row, loss, alpha in zip(rounds, losses, alphas, strict=True):
        row[counted] = softmax(logs).clip(np.finfo(np.float64).eps)
        logs = np.log(row[counted]) + alpha * loss[counted]
    return rounds


def arc_x4_emphasis(mistakes: np.ndarray, exponent: float = 4) -> np.ndarray:
    """Return Breiman's weight, 1 + m^4, for a row that m members got wrong."""
    return 1.0 + mistakes.astype(np.float64) ** exponent  # 0 ** 0 is 1
