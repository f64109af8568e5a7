"""Select a few of a booster's rounds, and refit them to approximate all of it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from scipy.optimize import minimize

from skdiversity.members import Members
from skdiversity.selection._refine.losses import Loss

_STEPS_PER_STRIDE, _SHORTLIST, _REFITTED = 12, 32, 16
_MOST_ITERATIONS, _LEAST_PROGRESS = 60, 1e-6  # the second is relative to the start
_TINY = np.finfo(float).tiny


class FreeLeaves:
    """Every leaf has a value of its own, with a ridge penalty."""

    def __init__(self, loss: Loss) -> None:
        self.loss, self.table = loss, loss.table

    def step(self, rounds: Any, values: Any, raw: np.ndarray) -> tuple[Any, Any]:
        """Return Newton's step for each round on its own, and what each would gain."""
        slope, curvature = self.loss.by_leaf(rounds, raw)
        slope += self.loss.ridge * (self.loss.prior[rounds] - values)
        step = slope / (curvature + self.loss.ridge)
        return step, (step * slope).sum(axis=(1, 2))

    def fit(self, rounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return the best values of all the leaves at once, and the offset."""
        loss, table, prior = self.loss, self.table, self.loss.prior[rounds]
        curvature = loss.by_leaf(rounds, table.raw(rounds, prior, loss.constant))[1]

        def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
            value, residual = loss.value(
                table.raw(rounds, prior + change, loss.constant)
            )
            penalty = loss.ridge * np.vdot(change, change) / 2
            return value + penalty, loss.ridge * change - table.sums(rounds, residual)

        change = _minimise(objective, np.zeros_like(prior), curvature + loss.ridge)
        return prior + change, loss.constant, None


class WeightedRounds:
    """Each round keeps its leaves, times a weight that is not negative."""

    def __init__(self, loss: Loss) -> None:
        self.loss, self.table = loss, loss.table

    def step(self, rounds: Any, values: Any, raw: np.ndarray) -> tuple[Any, Any]:
        """Return Newton's step for each round on its own, and what each would gain."""
        own, (slope, curvature) = (
            self.table.values[rounds],
            self.loss.by_leaf(rounds, raw),
        )
        weights = _dot(values, own) / (_dot(own, own) + _TINY)
        slope, curvature = _dot(slope, own), _dot(curvature, own**2)
        step = np.maximum(slope / (curvature + _TINY), -weights)
        return step[:, None, None] * own, step * slope

    def fit(self, rounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return the values under the best weights, the offset, and those weights."""
        loss, table, own = self.loss, self.table, self.table.values[rounds]

        def centred(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            raw = table.raw(rounds, weights[:, None, None] * own, 0 * loss.constant)
            offset = loss.constant - np.average(raw, axis=1, weights=loss.weights)
            return raw + offset[:, None], offset

        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            value, residual = loss.value(centred(weights)[0])
            return value, -_dot(table.sums(rounds, residual), own)

        start = np.ones(len(rounds))
        curvature = _dot(loss.by_leaf(rounds, centred(start)[0])[1], own**2)
        weights = _minimise(objective, start, curvature, least=0)
        return weights[:, None, None] * own, centred(weights)[1], weights


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second).sum(axis=(1, 2))


def _minimise(
    objective: Any, start: np.ndarray, curvature: np.ndarray, least: Any = None
) -> np.ndarray:
    """Run L-BFGS in units in which the first loss and every curvature are 1."""
    first = objective(start)[0]
    if not first > 0:
        return start
    unit = np.sqrt(first / np.where(curvature > 0, curvature, first))

    def scaled(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(x.reshape(start.shape) * unit)
        return value / first, (gradient * unit / first).ravel()

    found = minimize(
        scaled,
        (start / unit).ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=None if least is None else [(least, None)] * start.size,
        options={"maxiter": _MOST_ITERATIONS, "ftol": _LEAST_PROGRESS, "gtol": 0},
    )
    return found.x.reshape(start.shape) * unit


class RoundRefiner:
    """Turns positions in a boosted pool of trees into a small booster."""

    def __init__(
        self, members: Members, booster: Any, model: FreeLeaves | WeightedRounds
    ) -> None:
        self.members, self.booster, self.model = members, booster, model
        self.table = model.table

    def __call__(self, indices: np.ndarray) -> Members:
        booster, table = self.booster, self.table
        indices = np.array(list(dict.fromkeys(indices.tolist())))
        if len(indices) == len(self.members):
            return self.members.take(indices)
        rounds = np.sort(indices)
        values, offset, weights = self.model.fit(rounds)
        each = zip(rounds, values, strict=True)
        leaves = [table.to_trees(booster, number, own) for number, own in each]
        small = booster.rebuilt([booster.rounds[r] for r in rounds], leaves, offset)
        kept = self.members.with_model(small, indices)
        if weights is None:
            return kept
        # The leaves hold these already: they are kept for the user to read.
        rule = "mean" if kept.is_regression else "weighted_vote"
        weights = weights[rounds.searchsorted(indices)]
        return replace(kept, rule=rule, weights=weights) if weights.any() else kept

    def matching_pursuit(self, sizes: list[int]) -> Iterator[np.ndarray]:
        """Add the round that gains most on the residual; yield each ascending size.

        Between picks, some of the kept rounds are refitted in turn. The first picks
        evaluate every round. Later picks matter less, so they evaluate only the rounds
        with the highest previous gains and a shrinking sample of the others.
        """
        table, model = self.table, self.model
        values, gains = np.zeros_like(table.values), np.full(len(table), np.inf)
        raw = table.raw([], values[:0], model.loss.constant)
        kept: list[int] = []
        turns = count()
        while len(kept) < sizes[-1]:
            stride = 1 + len(kept) // _STEPS_PER_STRIDE
            best = np.argsort(-gains, kind="stable")[:_SHORTLIST]
            some = np.arange(len(kept) % stride, len(table), stride)
            tried = np.setdiff1d(np.union1d(best, some), kept)
            gains[tried] = model.step(tried, values[tried], raw)[1]
            kept.append(int(tried[gains[tried].argmax()]))
            gains[kept[-1]] = -np.inf
            if len(kept) in sizes:
                yield np.array(kept)
            others = [next(turns) % len(kept) for _ in kept[:_REFITTED]]
            for place in [-1, *others]:
                one = [kept[place]]
                step = model.step(one, values[one], raw)[0]
                values[one] += step
                table.add(one, step, raw)
