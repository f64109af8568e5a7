"""Compare a small forest with first-k and with its pool, on held-out data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import TunedThresholdClassifierCV

from skdiversity._core.splitting import Rows
from skdiversity.members import Members
from skdiversity.members._shared import (
    build_forest,
    is_outdated,
    outdated,
    read_nodes,
    why_seen,
)
from skdiversity.scoring._shared import LIKELY, Estimate, Metric
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._refine.trees.real_rows import coverage, real_rows
from skdiversity.selection._scores import answers, metrics_on

_FORESTS = RandomForestClassifier, RandomForestRegressor
_HELD_OUT = 1 / 3


def first_k(pool: Members, size: int) -> Members:
    """Return the pool's first trees, which is what training that many would give."""
    first = pool.take(np.arange(size))
    if first.boosting or type(first.parent) in _FORESTS:
        return first
    return build_forest([read_nodes(first, i) for i in range(size)], first)


def split_for_trial(pool: FittedPool) -> tuple[Rows, Rows]:
    """Return the rows to compress on, and the validation rows or else a third."""
    if pool.selecting is not pool.training:
        return pool.training, pool.selecting
    return pool.training.split(_HELD_OUT, pool.seed)


def may_have_learnt(pool: FittedPool) -> bool:
    """Tell whether a frozen pool may have been fitted on X, and so needs a clone."""
    rows = pool.training
    # Small trees keep no trace of their training set, so any data that fills their
    # leaves is suspect.
    filled = coverage(pool.members, real_rows(pool.members, rows))[0]
    return filled or bool(why_seen(pool.estimator, rows.X, rows.y))


def needs_fresh_rows(pool: Members) -> bool:
    """Tell whether new trees would outdate a calibration or a tuned threshold."""
    return any(map(is_outdated, outdated(pool.wrappers)))


class Comparison(NamedTuple):
    """The scores of each model by each metric, and which of the first two to keep.

    ``units`` are the scales that the tolerance is multiplied by, for each metric.
    """

    estimates: dict[str, dict[str, Estimate]]
    falls_back: bool
    units: dict[str, float]

    def scores(self) -> dict[str, dict[str, float]]:
        """Return the scores without their errors."""
        return {
            model: {name: estimate.value for name, estimate in own.items()}
            for model, own in self.estimates.items()
        }

    def loss(self, tolerance: float) -> str:
        """Describe the scores in which the model kept clearly loses more than that."""
        model = "first_k" if self.falls_back else "compressed"
        pool = self.estimates["pool"]
        names = [
            name
            for name, own in self.estimates[model].items()
            if (pool[name] - own).exceeds(tolerance * self.units[name])
        ]
        return self.describe(model, "pool", names) if names else ""

    def describe(self, model: str, other: str, names: list[str] | None = None) -> str:
        """Put two models' scores side by side."""
        own, others = self.estimates[model], self.estimates[other]
        return ", ".join(
            f"{name} {own[name].value:.4g} against {others[name].value:.4g}"
            for name in names or own
        )


@dataclass(frozen=True, eq=False)
class Trial:
    """A pool, the rows to compress it on, and ``fresh`` held-out rows to score on.

    ``is_final`` means that the pool and the training set are those of the final model,
    not a clone and a subset.
    """

    pool: FittedPool
    fresh: Rows
    is_final: bool
    scoring: Any
    n_jobs: int | None

    @cached_property
    def _parts(self) -> tuple[Rows, Rows]:
        if needs_fresh_rows(self.pool.members):
            return self.fresh.split(0.5, self.pool.seed)
        return self.fresh, self.fresh

    @property
    def scoring_rows(self) -> Rows:
        """The held-out rows, less any that are used to fit wrappers before scoring."""
        return self._parts[1]

    def ready(self, members: Members) -> Members:
        """Return members that can be scored: their wrappers are fitted."""
        return self.pool.refit(members, self._parts[0])

    def calibrate(self, forest: Members, twin: Members) -> Members:
        """Fit the forest's threshold or calibration to ``twin``, on the held-out rows.

        ``twin`` is the forest's counterpart in the trial. scikit-learn fits its own
        wrappers to cross-validated clones in the same way.
        """
        if not any(map(is_outdated, forest.wrappers)):
            return forest
        twin = self.pool.refit(replace(twin, wrappers=forest.wrappers), self.fresh)
        return replace(forest, wrappers=twin.wrappers)

    def compare(self, forest: Members) -> Comparison:
        """Score a forest; it loses if first-k leads by more than the rows' noise."""
        first = first_k(self.pool.members, len(forest))
        ours, theirs = self._estimates(forest), self._estimates(first)
        losses = [theirs[name] - ours[name] for name in ours]
        # The default metrics share a scale, and add up. Of a user's, the first decides.
        losses = losses if self.scoring is None else losses[:1]
        losses = [loss for loss in losses if np.isfinite(loss.standard_error)]
        units = {m.name: m.unit(self._of_pool[m.name].value) for m in self._metrics}
        rounding = 1e-9 * next(iter(units.values()))
        loses = bool(losses) and sum(losses[1:], losses[0]).exceeds(rounding, LIKELY)
        estimates = {"compressed": ours, "first_k": theirs, "pool": self._of_pool}
        return Comparison(estimates, loses, units)

    @cached_property
    def _of_pool(self) -> dict[str, Estimate]:
        return self._estimates(self.pool.members)

    @cached_property
    def _metrics(self) -> list[Metric]:
        pool = self.pool.members
        metrics = metrics_on(self.scoring_rows, self.scoring, pool.classes)
        tunes = any(isinstance(w, TunedThresholdClassifierCV) for w in pool.wrappers)
        if tunes and self.scoring is None:  # label metrics would reflect tuning noise
            return [metric for metric in metrics if metric.kind == "roc_auc"]
        return metrics

    def _estimates(self, members: Members) -> dict[str, Estimate]:
        answer = answers(self.ready(members), self.scoring_rows.X, self.n_jobs)
        return {metric.name: metric.estimate(*answer) for metric in self._metrics}
