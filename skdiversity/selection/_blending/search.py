"""Fit a blend's weights on validated predictions, and cross-validate the gain."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import Bunch, check_random_state

from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_count, check_option, check_real
from skdiversity._predictions import Predictions, winners
from skdiversity.scoring._shared import Metric, get_metrics
from skdiversity.selection._blending.exact import (
    convex_loss,
    exact_weights,
    signed_weights,
)
from skdiversity.selection._criteria import by_scoring
from skdiversity.selection._criteria.base import Criterion
from skdiversity.selection._criteria.regression import regression_loss
from skdiversity.selection._criteria.space import SearchSpace
from skdiversity.selection._ties import exceeds, lowest, ranking


@dataclass(frozen=True)
class Blender:
    """How to blend. ``blend_weights`` describes the options."""

    scoring: Any = None
    method: str = "greedy"
    max_members: int | None = None
    n_steps: int = 100
    n_start: int | str = 1
    n_bags: int = 1
    bag_fraction: float = 0.5
    random_state: Any = None

    def __post_init__(self) -> None:
        check_option(self.method, "method", ("greedy", "exact", "signed"))
        if self.max_members is not None:
            check_count(self.max_members, "max_members")
        check_count(self.n_steps, "n_steps")
        if self.n_start != "auto":
            check_count(self.n_start, "n_start, unless 'auto',")
        check_count(self.n_bags, "n_bags")
        check_real(self.bag_fraction, "bag_fraction", 0, 1, ends="(]")

    def metric(self, table: Predictions, X: Any = None) -> Metric:
        """Return the metric to maximise, or raise if the method does not support it."""
        metric = get_metrics(
            self._scoring(table),
            table.y_true,
            table.classes,
            sample_weight=table.sample_weight,
            X=X,
        )[0]
        if self.method == "exact":
            convex_loss(metric)
        if self.method == "signed" and regression_loss(metric) != "squared":
            raise ValueError(
                "method='signed' supports only the squared error of a regression, as "
                f"with scoring='r2'. For {metric.name}, use method='greedy'."
            )
        return metric

    def weights(self, table: Predictions, X: Any = None) -> np.ndarray:
        """Return a weight for each member. ``X`` is for a scorer that reads it."""
        if X is None:
            table = table.without_zero_weights()
        search = _Search(self, table, X)
        size, cap = table.n_members, self.max_members or table.n_members
        bags = [np.arange(size)]
        if self.n_bags > 1:
            rng = check_random_state(self.random_state)
            count = max(1, round(self.bag_fraction * size))
            bags = [np.sort(rng.permutation(size)[:count]) for _ in range(self.n_bags)]
        weights = np.mean([search.among(bag) for bag in bags], axis=0)
        if np.count_nonzero(weights) <= cap:
            return weights
        # The best small subset is hard to find. Try the members that a greedy search
        # adds first, and those with the largest weights.
        first = search.greedy(np.arange(size), cap)
        sets = np.flatnonzero(first), np.sort(ranking(-np.abs(weights))[:cap])
        blends = [first, *map(search.among, sets)]
        return max(
            blends, key=lambda blend: score(search.metric, blended(table, blend))
        )

    def gain(self, table: Predictions, cv: Any = 5, groups: Any = None) -> Bunch:
        """Choose weights and the best member on some rows, and score both on others."""
        data = np.arange(table.n_samples), table.y_true, table.sample_weight, groups
        scores = []
        for training, held in Rows(*data, regression=table.classes is None).folds(cv):
            seen, unseen = table.take(training), table.take(held)
            single = Blender(self.scoring, n_steps=1).weights(seen)
            metric, both = self.metric(unseen), (self.weights(seen), single)
            scores.append([score(metric, blended(unseen, w)) for w in both])
        if len(scores) < 2 or not np.isfinite(scores).all():
            raise ValueError(
                "Estimating the gain needs at least two folds, each with a finite "
                f"score; got {np.round(scores, 3).tolist()}. Pass a cv with larger "
                "folds that each contain every class."
            )
        blends, singles = np.transpose(scores)
        gains = blends - singles
        return Bunch(
            gain=float(gains.mean()),
            standard_error=float(gains.std(ddof=1) / np.sqrt(len(gains))),
            blend_scores=blends,
            single_scores=singles,
        )

    def _scoring(self, table: Predictions) -> Any:
        if self.scoring is None and table.classes is not None:
            return "neg_log_loss"
        return self.scoring


def blended(table: Predictions, weights: np.ndarray) -> np.ndarray:
    """Return the blend's class probabilities or values."""
    return np.einsum("nl...,l->n...", table.values, weights)


def score(metric: Metric, answers: np.ndarray) -> float:
    """Score probabilities or values; of classes that tie, the first is predicted."""
    return metric(answers, winners(answers) if answers.ndim == 2 else None)


class _Search:
    """Searches among members of one table, which share a criterion."""

    def __init__(self, options: Blender, table: Predictions, X: Any) -> None:
        self.options, self.table, self.X = options, table, X
        self.metric = options.metric(table, X)

    @cached_property
    def criterion(self) -> Criterion:
        return by_scoring(SearchSpace(self.table, "mean"), self.metric.scorer, self.X)

    def among(self, members: np.ndarray) -> np.ndarray:
        if self.options.method == "greedy":
            return self.greedy(members, len(members))
        weights, part = np.zeros(self.table.n_members), self.table.take(members=members)
        if self.options.method == "exact":
            weights[members] = exact_weights(part, self.metric)
        else:
            weights[members] = signed_weights(part)
        return weights

    def greedy(self, candidates: np.ndarray, cap: int) -> np.ndarray:
        """Repeatedly add the best candidate, and return the best blend seen."""
        chosen = self._start(candidates, cap)
        best, least = chosen, self.criterion.loss(chosen)
        if not np.isfinite(least):
            raise ValueError(
                f"{self.metric.name} is undefined on these rows, or overflows. Pass "
                "more rows, smaller values or another scoring."
            )
        counts = np.bincount(chosen, minlength=self.table.n_members)
        while len(chosen) < self.options.n_steps:
            if np.count_nonzero(counts) == cap:
                candidates = np.flatnonzero(counts)
            losses = self.criterion.losses(chosen, candidates, 1)
            tied = candidates[lowest(losses)]
            member = int(tied[(counts[tied] > 0).argmax()])  # prefer a model in use
            chosen = [*chosen, member]
            counts[member] += 1
            if exceeds(least, loss := losses.min()):
                best, least = chosen, loss
        return np.bincount(best, minlength=len(counts)) / len(best)

    def _start(self, candidates: np.ndarray, cap: int) -> list[int]:
        """Return the best single members: ``n_start``, or as many as average best."""
        losses = self.criterion.losses([], candidates, 1)
        order = candidates[ranking(losses)][:cap].tolist()
        if not isinstance(count := self.options.n_start, str):
            return order[:count]
        means = [self.criterion.loss(order[: n + 1]) for n in range(len(order))]
        return order[: lowest(np.array(means))[0] + 1]
