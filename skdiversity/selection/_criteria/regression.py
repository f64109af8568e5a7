"""The squared and absolute errors of a weighted mean of regressors."""

from typing import Any

import numpy as np

from skdiversity._core.memory import IN_CACHE, batches, check_fits
from skdiversity._predictions import Predictions
from skdiversity.scoring._shared import Metric
from skdiversity.selection._criteria.base import Criterion, Incremental
from skdiversity.selection._criteria.brier import Quadratic, VoteBrier, shared_weights
from skdiversity.selection._criteria.direct import ByMetric
from skdiversity.selection._criteria.running_votes import RunningVotes
from skdiversity.selection._criteria.space import SearchSpace

_LOSSES = {"r2": "squared", "mse": "squared", "rmse": "squared", "mae": "absolute"}
_SMALL_POOL, _ROWS_A_PASS = 256, 16
_MOST_CANCELLED = 100  # the largest allowed ratio of squared target to squared error


def regression_loss(metric: Metric) -> str | None:
    """Return "squared" or "absolute" if the metric falls as that mean error rises."""
    if metric.kind == "rmse" and metric.y_true.ndim > 1:  # a mean of several roots
        return None
    return _LOSSES.get(metric.kind or "")


def by_regression_metric(space: SearchSpace, metric: Metric) -> Criterion:
    """Return the quickest criterion that ranks subsets as ``metric`` does."""
    given, loss = space.predictions, space.is_additive and regression_loss(metric)
    if loss != "squared":
        return AbsoluteError(space) if loss else ByMetric(space, metric)
    scales = None
    if metric.kind == "r2" and (y := given.y_true).ndim > 1:
        # Scale each output's squared error by its variance, and ignore constant
        # outputs.
        variances = given.row_weights @ (y - given.row_weights @ y) ** 2
        scales = np.where(np.ptp(y, axis=0) > 0, variances, np.inf) ** -0.5
    if space.pool_size <= _SMALL_POOL:
        gram = _from_moments(given)
        return Quadratic(space, error_products(given, scales) if gram is None else gram)
    return LazyQuadratic(space, scales)


def error_products(given: Predictions, scales: Any = None) -> np.ndarray:
    """Return the mean over rows of the product of errors, for each pair of members."""
    size = given.n_members
    check_fits((size, size), 16, "The matrix of errors", "Use a smaller pool.")
    limit = max(IN_CACHE // 4, 8 * size**2)
    parts = batches(given.n_samples, given.values[0].nbytes, limit)
    errors = (_errors(given, rows, scales) for rows in parts)
    return sum((e.T @ e for e in errors), np.zeros((size, size))) / given.n_samples


def _from_moments(given: Predictions) -> np.ndarray | None:
    """Compute ``error_products`` from raw moments, if little precision is lost."""
    values, y = given.values, given.y_true
    if values.ndim > 2 or given.mask is not None or given.sample_weight is not None:
        return None
    with np.errstate(all="ignore"):
        moments, across, square = values.T @ values, y @ values, y @ y
        gram = moments - (across[:, None] + across) + square
        is_exact = (square < _MOST_CANCELLED * gram.diagonal()).all()
    return gram / len(y) if is_exact and np.isfinite(gram).all() else None


def _errors(given: Predictions, rows: slice, scales: Any) -> np.ndarray:
    """Return a column of errors for each member, scaled by row weight and by output."""
    errors = np.atleast_3d(given.take(rows).residuals).transpose(0, 2, 1)
    if scales is not None:
        errors *= scales[:, None]
    if given.sample_weight is not None:
        errors *= np.sqrt(given.row_weights[rows, None, None] * given.n_samples)
    return errors.reshape(-1, given.n_members)


class LazyQuadratic(VoteBrier):
    """The squared error in a large pool, computing only the rows of G that are needed.

    A pass over the errors costs little more for several rows of G than for one. Each
    pass therefore also computes the rows of the members that did best in the last step.
    """

    def __init__(self, space: SearchSpace, scales: Any) -> None:
        super().__init__(space)
        given = space.predictions
        check_fits(given.values.shape, 16, "The table of errors", "Pass fewer rows.")
        self._errors = errors = _errors(given, slice(None), scales)
        self._promising = np.zeros(0, np.intp)
        self.diagonal = np.einsum("ij,ij->j", errors, errors) / given.n_samples
        if given.mask is not None:
            self.diagonal /= np.einsum("i,ij->j", given.row_weights, given.mask)

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        if needed := set(members) - self._rows.keys():
            likely = [m for m in self._promising.tolist() if m not in self._rows]
            new = sorted(needed.union(likely[:_ROWS_A_PASS]))
            rows = self._errors[:, new].T @ self._errors
            given = self.space.predictions
            rows /= given.n_samples * shared_weights(given, new)
            self._rows.update(zip(new, rows, strict=True))
        losses = super().losses(members, moved, sign)
        self._promising = moved[np.argsort(losses)]
        return losses


class AbsoluteError(Incremental):
    """The mean absolute error, on the rows where the subset has a voter."""

    def __init__(self, space: SearchSpace) -> None:
        self.space, self._running = space, RunningVotes(space)

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        given, running = self.space.predictions, self._running
        running.move_to(members)
        values = np.atleast_3d(given.values)
        y = given.y_true.reshape(len(values), -1)
        sums, covered = np.zeros((2, len(moved)))
        for rows in batches(len(y), 32 * len(moved) * y.shape[1], IN_CACHE):
            steps = sign * self.space.vote_weights[moved]
            errors = values[rows, moved] - y[rows, None]
            if given.mask is not None:
                steps = steps * given.mask[rows, moved]
                errors[steps == 0] = 0
            before = running.support[rows] - running.total[rows, None] * y[rows]
            gaps = np.abs(before[:, None] + steps[..., None] * errors).mean(axis=2)
            voted = running.voters[rows, None] + np.sign(steps) > 0
            totals = np.where(voted, running.total[rows, None] + steps, np.inf)
            sums += given.row_weights[rows] @ (gaps / totals)
            covered += given.row_weights[rows] @ voted
        return np.divide(sums, covered, np.full_like(sums, np.inf), where=covered > 0)


class UnitFree(Criterion):
    """Rescales a criterion by its first losses, so y's units do not affect ties."""

    def __init__(self, criterion: Criterion) -> None:
        self._criterion, self._unit = criterion, 0.0

    def loss(self, members: list[int]) -> float:
        return float(self._scaled(np.array([self._criterion.loss(members)]))[0])

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        return self._scaled(self._criterion.losses(members, moved, sign))

    def _scaled(self, losses: np.ndarray) -> np.ndarray:
        if not self._unit:
            sizes = np.abs(losses[np.isfinite(losses) & (losses != 0)])
            self._unit = sizes.min() if len(sizes) else 0.0
        return losses / (self._unit or 1)
