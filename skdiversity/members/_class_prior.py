"""Preserve the class prior of a calibration fitted on resampled or weighted data.

Refitting it on the original class distribution would lose that prior, and the model
might stop predicting a class.
"""

from itertools import takewhile
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from skdiversity._core.splitting import Rows
from skdiversity.members._adapters import is_sampler, peel
from skdiversity.members._wrappers import is_calibrated

_STANDARD_ERRORS = 4
# The largest ratio of a class's mean probability to its frequency that does not count
# as a prior shift. It is higher on the training set, where the class's own samples can
# add up to its frequency to the probability that it gets on the other samples.
_SLACK, _SLACK_IF_SEEN = 1.1, 2.0
_STEPS = 100


def shifted_mean(
    estimator: Any, pool: Any, rows: Rows, maybe_seen: bool
) -> np.ndarray | None:
    """Return a calibrated pool's mean probabilities if they show a prior shift.

    The result is None unless they clearly differ from the class frequencies in
    ``rows``.
    """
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
    """Return the class weights that shift ``proba`` to this mean by Bayes' rule."""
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
