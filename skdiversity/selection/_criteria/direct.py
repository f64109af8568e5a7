"""General but slow criteria that predict with each subset and score the result."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from skdiversity.scoring._shared import Metric
from skdiversity.selection._criteria.base import Criterion
from skdiversity.selection._criteria.log_loss import FLOOR
from skdiversity.selection._criteria.space import SearchSpace
from skdiversity.selection._criteria.subset import (
    ClassifierSubset,
    Combiner,
    NoFeatures,
    RegressorSubset,
    Subset,
)

RowLoss = Callable[[np.ndarray, np.ndarray], np.ndarray]


class MeanLoss(Criterion):
    """The mean of a loss per row, under a rule that is not a weighted sum."""

    def __init__(self, space: SearchSpace, row_loss: RowLoss) -> None:
        self.space = space
        self._row_loss = row_loss
        self._combiner = Combiner(space)

    def loss(self, members: list[int]) -> float:
        rows, shares = self._combiner.shares(members)
        predictions = self.space.predictions
        weights = predictions.row_weights[rows]
        if not (weights.any() and self.space.vote_weights[members].any()):
            return np.inf
        losses = self._row_loss(shares, predictions.truth[rows])
        return float(np.average(losses, weights=weights))


def row_brier(shares: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", shares, shares) - 2 * _true_share(shares, y) + 1


def row_log_loss(shares: np.ndarray, y: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(_true_share(shares, y), FLOOR))


def _true_share(shares: np.ndarray, y: np.ndarray) -> np.ndarray:
    known = y < shares.shape[1]
    return shares[np.arange(len(y)), y * known] * known


class ByMetric(Criterion):
    """Any metric, recomputed for each subset. The loss is an error, or 1 - score."""

    def __init__(self, space: SearchSpace, metric: Metric) -> None:
        self.space, self._metric, self._combiner = space, metric, Combiner(space)

    def loss(self, members: list[int]) -> float:
        if not self.space.vote_weights[members].any():
            return np.inf
        rows, shares = self._combiner.shares(members)
        space, metric = self.space, self._metric
        voted = np.zeros(space.predictions.n_samples, bool)
        everywhere = np.zeros((len(voted), *shares.shape[1:]))
        voted[rows], everywhere[rows] = True, shares
        said = None if space.is_regression else space.winners(everywhere)
        score = metric(everywhere, said, voted)
        return np.inf if np.isnan(score) else metric.unit(0) - score


class Scored(Criterion):
    """A user's ``score(subset)``, for which greater is better."""

    def __init__(self, space: SearchSpace, score: Callable[[Subset], Any]) -> None:
        self.space = space
        self._score = score
        self._combiner = Combiner(space)

    def loss(self, members: list[int]) -> float:
        if not self.space.vote_weights[members].any():
            return np.inf
        kind = RegressorSubset if self.space.is_regression else ClassifierSubset
        value = self._score(kind(self._combiner, members))
        number = np.asarray(value)
        if number.ndim or number.dtype.kind not in "biuf" or np.isnan(number):
            raise ValueError(
                f"The criterion returned {value!r} for the members {members}. It must "
                "return one number, not NaN, for every subset, where greater is "
                "better."
            )
        return -float(number)


def by_scorer(space: SearchSpace, scorer: Callable[..., Any]) -> Scored:
    """Score subsets by ``scorer(estimator, X, y)``."""
    if space.predictions.sample_weight is not None:
        try:
            inspect.signature(scorer).bind(None, None, None, sample_weight=None)
        except TypeError as error:
            raise ValueError(
                f"Sample weights were given, but the scorer {scorer!r} does not accept "
                "them. Add a sample_weight parameter to it, or select without sample "
                "weights."
            ) from error

    def score(subset: Subset) -> Any:
        weights = subset.sample_weight
        options = {} if weights is None else {"sample_weight": weights}
        return scorer(subset, NoFeatures(), subset.y_true, **options)

    return Scored(space, score)
