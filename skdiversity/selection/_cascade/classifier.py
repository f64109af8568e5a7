"""Early exit for an ensemble: the estimator."""

import copy
import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.constants import golden
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skdiversity._core.docs import shared_docs
from skdiversity._core.fitting import (
    atomic,
    fit_rows,
    is_frozen,
    metadata_router,
    seeded_clone,
)
from skdiversity._core.labels import encode
from skdiversity._core.memory import BATCH, batches, check_fits
from skdiversity._core.parallel import draw_seeds
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import (
    as_rows,
    check_columns,
    check_real,
    count_rows,
    take_rows,
)
from skdiversity._sklearn_compat import forget_row_weights
from skdiversity.ensemble import RandomSubspaceClassifier
from skdiversity.members import get_members, out_of_bag_mask
from skdiversity.members._shared import (
    SharesNativeBooster,
    check_is_ensemble,
    combines_proba,
    holds_fitted,
    inherit_input_tags,
    peel,
    regresses,
    why_seen,
    why_seen_frozen,
    why_seen_unlabelled,
)
from skdiversity.selection._cascade.alike import alike_plan, slack_from
from skdiversity.selection._cascade.learning import (
    learn_plan,
    rows_needed,
    warn_of_rare_classes,
)
from skdiversity.selection._cascade.plan import (
    Outcome,
    Plan,
    certain_plan,
    empty_plan,
    follow,
    follow_table,
)
from skdiversity.selection._cascade.stages import Link, Stages, read_link
from skdiversity.selection._costs import check_costs
from skdiversity.selection._fit_pool import check_fit_rows, learns_nothing

_HOLD_OUT, _MOST_HELD_OUT = 0.25, 10_000
_MOST_STAGES = 25  # of a learnt plan; larger pools are asked in blocks
_SURE = 0.75  # a probability
_MOST_AT_ONCE = 2**15  # rows
_MOST_COUNTED = 2000  # the rows among which a forest's close ones are counted

_documented = shared_docs(
    rows="""
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows, with the columns seen in ``fit``.
    """
)


class EarlyExitClassifier(SharesNativeBooster, ClassifierMixin, BaseEstimator):
    """Ask an ensemble's members in turn, and stop once a row's answer is clear.

    Most rows are decided by a few members, and the others are not run on them. The aim
    is the whole pool's label, by its own weights and threshold. See :ref:`early_exit`.

    Parameters
    ----------
    estimator : ensemble of classifiers, default=None
        The pool: any that :func:`~skdiversity.members.get_members` reads, by default a
        random forest of 100 trees. It is cloned and fitted. A forest or bagging learns
        from all the rows. For other pools a quarter of them, at most 10,000, are held
        out to plan on. Wrap a fitted pool in :class:`~sklearn.frozen.FrozenEstimator`
        to use it as it is, and pass ``fit`` rows that it has not learnt.
    max_disagreement : float, default=0.005
        The share of new rows on which the label may differ from the whole pool's. Of
        the rows that the pool gives to any one class, four times that share may. With
        0, a row stops only when the remaining members cannot change its label.
    costs : array-like of shape (n_members,), Series or dict, default=None
        The cost of running each member, in any unit; by default 1. Members are asked in
        the order of what they tell for their cost.
    n_jobs : int, default=None
        Number of threads for the members. A booster's library uses its own setting.
    random_state : int, RandomState or None, default=None
        Seeds the choice of the rows to plan on, and a pool that has no seed of its own.
        A fitted model always gives a row the same answer.

    Attributes
    ----------
    estimator_ : ensemble
        The whole fitted pool.
    n_members_ : int
        Number of its members, or of a booster's rounds.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    References
    ----------
    The stopping rules are our own.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skdiversity.selection import EarlyExitClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = EarlyExitClassifier(RandomForestClassifier(100), random_state=0)
    >>> model = model.fit(X[:400], y[:400])
    >>> print(model.n_members_asked(X[400:]).mean() < 25)
    True
    >>> model.score(X[400:], model.estimator_.predict(X[400:]))
    1.0
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        max_disagreement: float = 0.005,
        costs: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.max_disagreement = max_disagreement
        self.costs = costs
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **metadata: Any,
    ) -> "EarlyExitClassifier":
        """Fit the pool, unless it is frozen, and plan when to stop.

        With too few rows to plan on, or only those that the pool has learnt, more
        members are asked, up to all of them.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows like those to come, which the pool receives as they are.
        y : array-like of shape (n_samples,), default=None
            Their labels. A frozen pool needs none, but they help to recognise its
            training rows.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights for the pool. The plan counts rows, except those of weight zero.
        groups : array-like of shape (n_samples,), default=None
            Groups of rows that a hold-out must keep together.
        **metadata : dict
            With :ref:`metadata routing <routing>` on, what the pool requests.

        Returns
        -------
        self
            This classifier.
        """
        rate = check_real(self.max_disagreement, "max_disagreement", 0, 1, ends="[)")
        pool, (pool_seed, seed) = self._pool(), draw_seeds(self.random_state, 2)
        layers, core = peel(pool, fitted=is_frozen(pool))
        check_is_ensemble(core)
        if regresses(pool):
            raise ValueError(
                f"Early exit stops when a label is clear, and {type(core).__name__} "
                "holds regressors. To make it faster, prune it with ForestCompressor."
            )
        suspicion = None
        if y is None and is_frozen(inner := _under_threshold(pool)):
            y = get_members(inner).predict(X, n_jobs=self.n_jobs)
            suspicion = why_seen_unlabelled(inner, X)
        rows = check_fit_rows(self, X, y, sample_weight, groups, metadata)
        alike = self.costs is None and _draws_members_alike(layers, core)
        held, seen = self._fit_pool(rows, rate and not alike, pool_seed, seed)
        seen = seen or suspicion

        members = get_members(self.estimator_)
        # The user may refit a frozen Pipeline, steps and all.
        self._members = replace(members, steps=copy.deepcopy(members.steps))
        self.classes_, self.n_members_ = members.classes, len(members)
        self._link = (link := read_link(members))._asdict()
        if alike and link.kind == "identity" and (members.total_weights == 1).all():
            plan = self._plan_alike(rows, seen, rate, np.random.default_rng(seed))
        else:
            if held is rows and members.booster and members.combines_proba:
                seen = seen or _why_too_sure(members.predict_proba(rows.X))
            plan = self._plan_unlike(held, seen, rate)
        self._plan = plan._asdict()
        if not holds_fitted(pool):  # so it is ours to change
            forget_row_weights(members.parent)
        if len(plan.order):
            self._stages()  # now, so that predict changes nothing
        return self

    def _pool(self) -> Any:
        if self.estimator is None:
            return RandomForestClassifier(n_jobs=self.n_jobs)
        return self.estimator

    def _fit_pool(
        self, rows: Rows, needs_rows: Any, pool_seed: int, seed: int
    ) -> tuple[Rows, str | None]:
        """Set ``estimator_``; return the rows to plan on, and why it has seen them."""
        pool = self._pool()
        if is_frozen(pool):
            self.estimator_ = pool
            return rows, why_seen(pool, rows.X, rows.y)
        training, held, seen = rows, rows, why_seen_frozen(pool, rows.X, rows.y)
        if not (learns_nothing(_under_threshold(pool)) or seen):
            count = len(rows.counted)
            needed = rows_needed(self.max_disagreement) if needs_rows else math.inf
            share = min(_HOLD_OUT, max(_MOST_HELD_OUT, needed) / count)
            if share * count >= needed:
                training, held = rows.split(share, seed)
            else:
                seen = f"a quarter of {count} rows is too few to hold out"
        pool = seeded_clone(pool, None if self.random_state is None else pool_seed)
        self.estimator_ = fit_rows(pool, training)
        return held, seen

    def _plan_alike(self, rows: Rows, seen: str | None, rate: float, rng: Any) -> Plan:
        """Plan for a forest. New or out-of-bag rows tell how many rows are close."""
        size, n_classes, tie = (
            self.n_members_,
            len(self.classes_),
            Link(**self._link).tie,
        )
        chosen = np.sort(rng.permutation(rows.counted)[:_MOST_COUNTED])
        mask = np.full((len(chosen), size), not seen)
        if seen and rows.groups is None:
            try:
                options: Any = {"sample_weight": rows.weights}
                mask = out_of_bag_mask(self.estimator_, rows.X, rows.y, **options)[
                    chosen
                ]
            except ValueError:
                pass  # Then every row counts as close.
        stages = Stages(self._members, list(np.arange(size)[:, None]))
        X, sums = (
            stages.prepare(take_rows(rows.X, chosen)),
            np.zeros((len(mask), n_classes)),
        )
        for member in np.flatnonzero(mask.any(axis=0)).tolist():
            stages.add(X, None, member, np.flatnonzero(mask[:, member]), sums)
        known = mask.any(axis=1)
        slack = slack_from(sums[known] / mask[known].sum(axis=1)[:, None], size, tie)
        plan, ends = alike_plan(size, n_classes, tie, rate, slack)
        # After a warm start, the trees of one batch stand together. Multiples of the
        # golden ratio spread those that are asked first evenly over the pool.
        self._blocks = np.split(np.argsort(np.arange(size) * golden % 1), ends)
        return plan

    def _plan_unlike(self, rows: Rows, seen: str | None, rate: float) -> Plan:
        """Learn a plan from rows, or make one that is certain."""
        members, link = self._members, Link(**self._link)
        weights, bias = members.total_weights, link.bias(len(self.classes_))
        voters = np.flatnonzero(weights)
        self._blocks = np.array_split(voters, min(len(voters), _MOST_STAGES))
        costs = check_costs(self.costs, members.names)
        costs = np.array([costs[block].sum() for block in self._blocks])
        reach = np.array([weights[block].sum() for block in self._blocks])
        if members.booster or not link.kind:
            reach += np.inf
        rows = rows.take(rows.counted)
        if not (rate and len(costs) > 1 and self._can_plan(rows, seen, rate)):
            is_known = np.isfinite(reach).all()
            return certain_plan(costs, reach, bias) if is_known else empty_plan(bias)

        shape = len(costs), len(rows.y), len(bias)
        check_fits(shape, 32, "The table of the members' outputs", "Pass fewer rows.")
        stages, outputs = self._stages(), np.zeros(shape)
        X = stages.prepare(rows.X)
        for stage, out in enumerate(outputs):
            stages.add(X, self.n_jobs, stage, np.arange(len(out)), out)
        final = outputs.sum(axis=0)
        if link.kind:
            answers = link.codes(link.probas(final))
        else:
            answers = encode(members.predict(rows.X).ravel(), self.classes_)
            final = np.eye(len(bias))[answers]
            final = members.predict_proba(rows.X) if members.combines_proba else final
        boosted = bool(members.boosting) and bool(link.kind)
        plan = learn_plan(
            outputs,
            final,
            answers,
            costs,
            reach,
            bias,
            rate,
            rows.groups,
            boosted=boosted,
        )
        warn_of_rare_classes(plan, self.classes_, rate)
        if members.booster and np.isinf(plan.limits).any():
            return empty_plan(bias)  # No row could stop, and one call is quicker.
        if link.kind:
            return plan
        # The rows that are left go to the pool itself, which asks its members anew.
        steps, spent = follow_table(plan, outputs).steps, costs[plan.order].cumsum()
        bills = [
            np.where(steps <= count, spent[steps - 1], before + spent[-1]).mean()
            for count, before in enumerate([0, *spent[:-1]])
        ]
        return plan.first(int(np.argmin(bills)))

    def _can_plan(self, rows: Rows, seen: str | None, rate: float) -> bool:
        """Tell whether the rows can show the rate, and warn if they cannot."""
        if not seen and len(rows.y) >= rows_needed(rate):
            return True
        cause = seen or f"there are only {len(rows.y)}"
        warnings.warn(
            f"max_disagreement={rate:g} needs {rows_needed(rate)} rows that the pool "
            f"has not learnt, and these will not do: {cause}. So members are asked "
            "until the label is certain, which saves little or nothing. Freeze the "
            "fitted pool and pass new rows, which need no labels, or raise the limit.",
            stacklevel=5,
        )
        return False

    def _stages(self) -> Stages:
        if "_cached_stages" not in vars(self):
            self._cached_stages = Stages(self._members, self._blocks)
        return self._cached_stages

    def _outcomes(self, X: Any) -> Iterator[tuple[Outcome, Any]]:
        """Yield each batch's outcome, and any rows of X that the pool must answer."""
        check_is_fitted(self, "_plan")
        plan, X = Plan(**self._plan), as_rows(X)
        check_columns(X, *map(vars(self).get, ("feature_names_in_", "n_features_in_")))
        if not (n_rows := count_rows(X)):
            raise ValueError("Found X with 0 sample(s). Pass at least one row.")
        row_bytes = 8 * len(plan.bias) * (plan.slopes.shape[1] + 4)
        parts = batches(n_rows, max(row_bytes, BATCH // _MOST_AT_ONCE))
        for part in parts:
            given = X if len(parts) == 1 else take_rows(X, part)
            ask: Any = None
            if len(plan.order):
                stages = self._stages()
                ask = partial(stages.add, stages.prepare(given), self.n_jobs)
            outcome = follow(plan, ask, part.stop - part.start)
            is_left = len(plan.order) < len(self._blocks) and len(outcome.undecided)
            yield outcome, take_rows(given, outcome.undecided) if is_left else None

    @_documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict the label that the whole pool is expected to give.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of shape (n_samples,)
            The largest column of :meth:`predict_proba`, or the class that the pool's
            threshold takes from it.
        """
        labels = []
        for outcome, left in self._outcomes(X):
            link = Link(**self._link)
            labels.append(self.classes_.take(link.codes(link.probas(outcome.scores))))
            if left is not None:
                own = self._members.predict(left, n_jobs=self.n_jobs)
                labels[-1][outcome.undecided] = own
        return np.concatenate(labels)

    @available_if(combines_proba)
    @_documented
    def predict_proba(self, X: Any) -> np.ndarray:
        """Estimate the whole pool's probabilities from the members that were asked.

        A row that asked them all gets the pool's own. For any other the estimate is
        only good enough to tell the label: for a forest it is the mean of as few as
        seven trees. To rank rows or to weigh risks, use ``estimator_``.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, or shares of the vote; columns follow ``classes_``.
        """
        probas = []
        for outcome, left in self._outcomes(X):
            probas.append(Link(**self._link).probas(outcome.scores))
            if left is not None:
                own = self._members.predict_proba(left, n_jobs=self.n_jobs)
                probas[-1][outcome.undecided] = own
        return np.concatenate(probas)

    @_documented
    def n_members_asked(self, X: Any) -> np.ndarray:
        """Count the members, or a booster's rounds, that are run on each row.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of int of shape (n_samples,)
            Counts of at most ``n_members_``.
        """
        counts = []
        for outcome, left in self._outcomes(X):
            sizes = [len(self._blocks[stage]) for stage in self._plan["order"]]
            counts.append(np.cumsum([0, *sizes])[outcome.steps])
            if left is not None:
                counts[-1][outcome.undecided] = self.n_members_
        return np.concatenate(counts)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return what ``fit`` passes on to the pool.

        Returns
        -------
        MetadataRouter
            See :ref:`routing`.
        """
        return metadata_router(self, estimator=(self._pool(), "fit"))

    def __sklearn_tags__(self) -> Tags:
        pool = self._pool()
        inner = pool if isinstance(pool, list | tuple) else [pool]
        return inherit_input_tags(super().__sklearn_tags__(), inner)


def _under_threshold(pool: Any) -> Any:
    """Return the pool without any fixed threshold, which learns nothing."""
    while isinstance(pool, FixedThresholdClassifier):
        pool = pool.estimator
    return pool


def _draws_members_alike(layers: list[Any], core: Any) -> bool:
    """Tell a pool, fitted or not, that averages independent draws of one recipe."""
    is_bagged = hasattr(type(core), "estimators_samples_")
    return (is_bagged or isinstance(core, RandomSubspaceClassifier)) and not any(
        isinstance(layer, CalibratedClassifierCV)
        or getattr(layer, "response_method", None) == "decision_function"
        for layer in layers
    )


def _why_too_sure(probas: np.ndarray) -> str | None:
    """Suspect rows of a booster that is sure of them all, though no trace proves it."""
    if probas.max(axis=1).min() > _SURE:
        return (
            "the booster is in doubt about none of them, as if it had learnt them (if "
            "they are new, pass more, so that some are close)"
        )
    return None
