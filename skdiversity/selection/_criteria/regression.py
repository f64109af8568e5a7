"""Criteria for a weighted mean of regressors.

Losses are in units of a member's own, so that ties do not depend on the target's units.
"""

from functools import cached_property

import numpy as np
from sklearn import metrics

from skdiversity._core.memory import IN_CACHE, batches, check_fits
from skdiversity._predictions import Predictions
from skdiversity._sklearn_compat import scorer_parts
from skdiversity.scoring._metric import Metric
from skdiversity.selection._criteria.base import Incremental, RunningSum
from skdiversity.selection._criteria.brier import VoteBrier
from skdiversity.selection._criteria.space import SearchSpace

# scikit-learn's function and the scorer's sign: the loss that ranks models as they do.
_LOSSES = {
    (metrics.r2_score, 1): "squared",
    (metrics.mean_squared_error, -1): "squared",
    (metrics.root_mean_squared_error, -1): "squared",
    (metrics.mean_absolute_error, -1): "absolute",
}


def regression_loss(metric: Metric) -> str | None:
    """Return "squared" or "absolute" if the metric falls as that mean error rises."""
    function, sign, options, _ = scorer_parts(metric.scorer) or (None, 0, {}, ())
    found = (loss for key, loss in _LOSSES.items() if key == (function, sign))
    return None if options else next(found, None)


def by_regression_metric(space: SearchSpace, metric: Metric) -> Incremental:
    """Return the quickest criterion that ranks subsets as ``metric`` does."""
    if regression_loss(metric) == "squared":
        return SquaredError(space)
    return MeanOfValues(space, metric)


def error_products(given: Predictions) -> np.ndarray:
    """Return the mean over rows of the product of each two members' errors."""
    size = given.n_members
    check_fits((size, size), 16, "The matrix of errors", "Use a smaller pool.")
    gram, weights = np.zeros((size, size)), given.row_weights * given.n_samples
    for rows in batches(given.n_samples, 8 * size, max(IN_CACHE, gram.nbytes)):
        errors = np.subtract(given.values[rows], given.y_true[rows, None], dtype=float)
        if given.sample_weight is not None:
            errors *= np.sqrt(weights[rows, None])
        gram += errors.T @ errors
    return gram / given.n_samples


class SquaredError(VoteBrier):
    """The mean squared error, w'Gw / (sum w)^2 for the mean products G of errors."""

    def __init__(self, space: SearchSpace) -> None:
        super().__init__(space)
        gram = error_products(space.predictions)
        own = gram.diagonal()
        self._gram = gram / (own[own > 0].min() if own.any() else 1)

    @cached_property
    def diagonal(self) -> np.ndarray:
        return self._gram.diagonal()

    def _sums(self, member: int) -> np.ndarray:
        return self._gram[member]


class MeanOfValues(Incremental, RunningSum):
    """Any metric, of a running sum of the members' values."""

    def __init__(self, space: SearchSpace, metric: Metric) -> None:
        self.space, self._metric = space, metric
        self._is_absolute = regression_loss(metric) == "absolute"
        self._values = np.ascontiguousarray(space.predictions.values.T, float)
        own = np.abs([self._loss(values) for values in self._values])
        self._unit = min(own[(own > 0) & (own < np.inf)], default=1)
        super().__init__()

    def clear(self) -> None:
        self._total = np.zeros(self.space.predictions.n_samples)

    def add(self, member: int, times: int) -> None:
        self._total += times * self.space.vote_weights[member] * self._values[member]

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        self.move_to(members)
        weights = self.space.vote_weights
        losses, before = np.full(len(moved), np.inf), weights[members].sum()
        for k, (member, step) in enumerate(
            zip(moved, sign * weights[moved], strict=True)
        ):
            if before + step > 0:
                total = self._total + step * self._values[member]
                losses[k] = self._loss(total / (before + step))
        return losses / self._unit

    def _loss(self, values: np.ndarray) -> float:
        if self._is_absolute:
            given = self.space.predictions
            return float(given.row_weights @ np.abs(values - given.y_true))
        score = self._metric(values)
        return np.inf if np.isnan(score) else -score
