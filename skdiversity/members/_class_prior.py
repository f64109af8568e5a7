"""Keep the class prior of a calibration that learnt from resampled or weighted rows.

Refitted on plain rows, it would forget that prior, and may stop predicting a class.
"""

from itertools import takewhile
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from skdiversity._core.splitting import Rows
from skdiversity.members._adapters import is_sampler, peel
from skdiversity.members._wrappers import is_calibrated

_STANDARD_ERRORS = 4
# How many times its share a class's mean probability may be, under the rows' own prior.
# On training rows, its own rows can add up to that share to what the others get.
_SLACK, _SLACK_IF_SEEN = 1.1, 2.0
_STEPS = 100


def shifted_mean(
    estimator: Any, pool: Any, rows: Rows, maybe_seen: bool
) -> np.ndarray | None:
    """Return a calibrated pool's mean probabilities, if not the rows' class shares."""
    if not is_calibrated(pool.wrappers):
        return None
    proba, truth = pool.predict_proba(rows.X), rows.y[:, None] == pool.classes
    weights = np.ones(len(proba)) if rows.weights is None else rows.weights
    weights = weights / weights.sum()
    mean, shares = weights @ proba, weights @ truth
    error = np.sqrt(weights**2 @ np.maximum((proba - truth) ** 2, proba * (1 - proba)))
    slack = _SLACK_IF_SEEN if maybe_seen and not _resamples(estimator) else _SLACK
    is_shifted = mean > np.maximum(slack * shares, shares + _STANDARD_ERRORS * error)
    return mean if is_shifted.any() else None


def prior_factors(proba: np.ndarray, weights: Any, mean: np.ndarray) -> np.ndarray:
    """Return the class weights that, by Bayes' rule, move ``proba`` to this mean."""
    proba, factors = proba.clip(1e-12), np.ones(len(mean))
    for _ in range(_STEPS):
        moved = proba * factors
        moved /= moved.sum(axis=1, keepdims=True)
        factors *= mean.clip(1e-12) / np.average(moved, axis=0, weights=weights)
        factors = (factors / factors.max()).clip(1e-6)
    return factors


def _resamples(estimator: Any) -> bool:
    """Tell whether a sampler comes before the calibration."""
    outer = takewhile(lambda layer: not is_calibrated([layer]), peel(estimator)[0])
    pipelines = [layer for layer in outer if isinstance(layer, Pipeline)]
    return any(is_sampler(step) for layer in pipelines for _, step in layer.steps)
