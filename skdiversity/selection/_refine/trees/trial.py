"""Compare a small forest with first-k and its pool, on rows that none has learnt."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.utils.validation import check_memory

from skdiversity._core.fitting import fit_rows, seeded_clone
from skdiversity._core.labels import encode, keys
from skdiversity._core.parallel import draw_seeds
from skdiversity._core.splitting import Rows
from skdiversity.ensemble._negative_correlation import BaseNegativeCorrelation
from skdiversity.members import Members, get_members
from skdiversity.members._adapters import is_sampler, unwrap
from skdiversity.members._flatten import tree_members
from skdiversity.members._rebuild import build_forest, class_prior, read_nodes
from skdiversity.members._wrappers import is_outdated, outdated
from skdiversity.scoring._metric import Estimate, Metric
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._scores import answers, metrics_on

_FORESTS = RandomForestClassifier, RandomForestRegressor
_HELD_OUT = 1 / 3
_OTHER_PRIOR = 0.1  # the share of the weight that lies in other classes
_MARGIN = 1.28  # standard errors: one-sided 90%, which a single row cannot reach


def first_k(pool: Members, size: int) -> Members:
    """Return the pool's first trees, which is what training that many would give."""
    first = pool.take(np.arange(size))
    if first.boosting or type(first.parent) in _FORESTS:
        return first
    return build_forest([read_nodes(first, i) for i in range(size)], first)


def needs_fresh_rows(pool: Members) -> bool:
    """Tell whether new trees would outdate a calibration or a tuned threshold."""
    return any(map(is_outdated, outdated(pool.wrappers)))


class Comparison(NamedTuple):
    """The scores of each model by each metric, and which of the first two to keep.

    ``units`` are what a tolerance is a share of, in each metric.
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
        names = []
        for name, own in self.estimates[model].items():
            lost = pool[name] - own
            if lost.value - 2 * lost.standard_error > tolerance * self.units[name]:
                names.append(name)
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
    """A pool with rows to compress it on, and ``fresh`` rows that neither has seen.

    ``is_final`` says that the pool and the rows are the real ones, and no stand-ins.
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
        """The fresh rows, less those on which wrappers are fitted to be scored."""
        return self._parts[1]

    def ready(self, members: Members) -> Members:
        """Return members that can be scored: their wrappers are fitted."""
        rows = self._parts[0]
        return members.refit(rows.X, rows.y, rows.weights)

    def compare(self, forest: Members) -> Comparison:
        """Score a forest; it loses if first-k leads by more than the rows' noise."""
        first = first_k(self.pool.members, len(forest))
        ours, theirs = self._estimates(forest), self._estimates(first)
        leads = [ours[name] - theirs[name] for name in ours]
        # The default metrics share a scale, and add up. Of a user's, the first decides.
        leads = leads if self.scoring is None else leads[:1]
        leads = [lead for lead in leads if np.isfinite(lead.standard_error)]
        total = Estimate(
            sum(lead.value for lead in leads),
            np.sum([lead.replicates for lead in leads], axis=0),
        )
        units = {m.name: m.unit(self._of_pool[m.name].value) for m in self._metrics}
        rounding = 1e-9 * next(iter(units.values()))
        loses = bool(leads) and total.value < -_MARGIN * total.standard_error - rounding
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
        if tunes and self.scoring is None:  # labels would show the luck of the tuning
            return [metric for metric in metrics if metric.kind == "roc_auc"]
        return metrics

    def _estimates(self, members: Members) -> dict[str, Estimate]:
        answer = answers(self.ready(members), self.scoring_rows.X, self.n_jobs)
        return {metric.name: metric.estimate(*answer) for metric in self._metrics}


def split_for_trial(pool: FittedPool) -> tuple[Rows, Rows]:
    """Return the rows to compress on, and the validation rows or else a third."""
    if pool.selecting is not pool.training:
        return pool.training, pool.selecting
    rows = pool.training
    if rows.weights is not None:
        rows = rows.take(np.flatnonzero(rows.weights))
    return rows.split(_HELD_OUT, pool.seed)


def fit_stand_in(pool: FittedPool, rows: Rows, memory: Any) -> Members:
    """Fit trees as the pool's were fitted, on some of the rows that it has learnt."""
    steps, model = unwrap(pool.estimator)
    rows = replace(rows, y=pool.members._inner_target(rows.y))
    for _, step in steps:
        if is_sampler(step):
            X, y = seeded_clone(step, pool.seed).fit_resample(rows.X, rows.y)
            rows = Rows(X, np.asarray(y))

    def fit(rows: Rows) -> Members:
        return tree_members(get_members(_fit_alike(model, rows, pool.seed, memory)))

    trees, wrappers = fit(rows), pool.members.wrappers
    if not trees.is_regression and keys(trees.classes) == keys(pool.members.classes):
        # A frozen pool may have learnt from weighted or sampled rows. A stand-in that
        # did not would get a threshold or a calibration that suits no other forest.
        wanted, found = class_prior(pool.members), class_prior(trees)
        if np.abs(wanted - found).sum() / 2 > _OTHER_PRIOR:
            factors = wanted / np.where(found > 0, found, np.inf)
            weights = factors[encode(rows.y, trees.classes)]
            weights *= 1 if rows.weights is None else rows.weights
            trees = fit(replace(rows, weights=weights))
    wrapped = not (pool.members.follows_rule or trees.is_regression)
    if wrapped and keys(trees.classes) != keys(pool.members.classes):
        raise ValueError("The rows lack one of the pool's classes.")
    return replace(trees.with_rule(pool.members.rule), wrappers=outdated(wrappers))


def _fit_alike(
    model: Any, rows: Rows, seed: int, memory: Any, reseed: bool = False
) -> Any:
    """Fit a clone of a fitted forest, or of each forest in a list."""
    members = get_members(model)
    if not members.as_array:
        # The forests of folds may share a seed, and would come out as copies.
        seeds = draw_seeds(seed, len(members))
        forests = [
            _fit_alike(unwrap(forest)[1], rows, own, memory, reseed=True)
            for forest, own in zip(members.estimators, seeds, strict=True)
        ]
        return replace(get_members(forests), rule="mean", weights=members.total_weights)
    # The model may be a calibration, or a selector. A negative-correlation forest's
    # parent only holds the trees, and would grow plain ones.
    if members.parent is not None and not isinstance(model, BaseNegativeCorrelation):
        model = members.parent
    model = seeded_clone(model, seed, override=reseed)
    return check_memory(memory).cache(fit_rows)(model, rows)
