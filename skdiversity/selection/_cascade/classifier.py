"""The estimator that applies early exit to an ensemble of classifiers."""

from __future__ import annotations

import copy
import math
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
from skdiversity._core.warn import warn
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
from skdiversity.selection._cascade.exchangeable_limits import alike_plan, slack_from
from skdiversity.selection._cascade.learnt_limits import (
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
_MOST_STAGES = 25  # in a learnt plan; larger pools are evaluated in blocks
_SURE = 0.75  # the probability above which a booster's prediction counts as confident
_MOST_AT_ONCE = 2**15  # rows
_MOST_COUNTED = 2000  # rows sampled to estimate how common a forest's near-ties are

_documented = shared_docs(
    rows="""
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The input samples, with the same features as in ``fit``.
    """
)


class EarlyExitClassifier(SharesNativeBooster, ClassifierMixin, BaseEstimator):
    """Speed up an ensemble's predictions by stopping once a row's label is clear.

    The members are evaluated in turn. Most rows are decided by the first few, and the
    remaining members are skipped for those rows. The classifier aims to reproduce the
    full pool's label, and respects the pool's weights and decision threshold. See
    :ref:`early_exit`.

    Parameters
    ----------
    estimator : ensemble of classifiers, default=None
        The pool, which can be any ensemble supported by
        :func:`~skdiversity.members.get_members`. The default is a random forest of 100
        trees. It is cloned and fitted. A forest or bagging ensemble is fitted on all of
        X. For other pools, or with `costs`, a quarter of X, normally up to 10,000 rows,
        is held out as a validation set for the stopping rule. To use a fitted pool
        without refitting it, wrap it in :class:`~sklearn.frozen.FrozenEstimator` and
        call ``fit`` with data that was not in its training set.
    max_disagreement : float, default=0.005
        The maximum fraction of new rows whose label may differ from the full pool's.
        Within each class that the pool predicts, the limit is four times this fraction.
        With 0, a row stops only when the remaining members cannot change its label.
    costs : array-like of shape (n_members,), Series or dict, default=None
        The cost of evaluating each member, in any unit. By default, every member costs
        1. Members are ordered by how much of the final scores they explain per unit of
        cost.
    n_jobs : int, default=None
        The number of threads used to evaluate the members. A booster uses its own
        library's setting instead.
    random_state : int, RandomState or None, default=None
        Controls the choice of rows used to set the stopping rule, and seeds the pool if
        it has no seed of its own. The predictions of a fitted model are deterministic.

    Attributes
    ----------
    estimator_ : ensemble
        The full fitted pool.
    n_members_ : int
        The number of members in the pool, or of rounds in a booster.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of str
        The names of the features seen in ``fit``. Defined only if X has feature names.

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
    ) -> EarlyExitClassifier:
        """Fit the pool, unless it is frozen, and set the stopping rule.

        If there are too few validation rows, or they come from the pool's training set,
        the rule is more conservative and may evaluate every member.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The training data, or the validation data if the pool is frozen. It should
            be representative of the data to be predicted, and is passed to the pool
            unchanged.
        y : array-like of shape (n_samples,), default=None
            The class labels. They are optional for a frozen pool, but help to detect
            rows from its training set.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights for fitting the pool. The stopping rule ignores rows with
            zero weight and counts all others equally.
        groups : array-like of shape (n_samples,), default=None
            Group labels. Rows of the same group are kept on the same side of the split
            into training and validation sets.
        **metadata : dict
            Metadata requested by the pool, if :ref:`metadata routing <routing>` is
            enabled.

        Returns
        -------
        self
            The fitted classifier.
        """
        rate = check_real(self.max_disagreement, "max_disagreement", 0, 1, ends="[)")
        pool, (pool_seed, seed) = self._pool(), draw_seeds(self.random_state, 2)
        layers, core = peel(pool, fitted=is_frozen(pool))
        check_is_ensemble(core)
        if regresses(pool):
            raise ValueError(
                f"Early exit supports only classifiers, but {type(core).__name__} "
                "holds regressors. To speed it up, prune it with ForestCompressor."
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
        # Copy the steps, because the user may later refit a frozen Pipeline in place.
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
        if not holds_fitted(pool):  # then it is a clone, which is safe to modify
            forget_row_weights(members.parent)
        if len(plan.order):
            self._stages()  # cached now, so that predict does not modify the estimator
        return self

    def _pool(self) -> Any:
        if self.estimator is None:
            return RandomForestClassifier(n_jobs=self.n_jobs)
        return self.estimator

    def _fit_pool(
        self, rows: Rows, needs_rows: Any, pool_seed: int, seed: int
    ) -> tuple[Rows, str | None]:
        """Set ``estimator_`` and return the validation rows.

        The second value is the reason why those rows are not held out from the pool's
        training set, or None if they are.
        """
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
            elif not needs_rows:
                seen = "the pool was fitted on all of them"
            else:
                seen = f"a quarter of {count} rows is too few for a validation set"
        pool = seeded_clone(pool, None if self.random_state is None else pool_seed)
        self.estimator_ = fit_rows(pool, training)
        return held, seen

    def _plan_alike(self, rows: Rows, seen: str | None, rate: float, rng: Any) -> Plan:
        """Plan for a forest, counting near-ties on held-out or out-of-bag rows."""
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
                pass  # Without out-of-bag rows, every row counts as a near-tie.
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
        # After a warm start, the trees of each batch are adjacent. Ordering by
        # multiples of the golden ratio spreads the first ones evenly over the pool.
        self._blocks = np.split(np.argsort(np.arange(size) * golden % 1), ends)
        return plan

    def _plan_unlike(self, rows: Rows, seen: str | None, rate: float) -> Plan:
        """Learn a plan from the rows or, failing that, stop only when certain."""
        members, link = self._members, Link(**self._link)
        weights, bias = members.total_weights, link.bias(len(self.classes_))
        voters = np.flatnonzero(weights)
        self._blocks = np.array_split(voters, min(len(voters), _MOST_STAGES))
        costs = check_costs(self.costs, members.names, len(members))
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
        # Undecided rows are passed to the full pool, which evaluates its members again.
        # Truncate the plan where the expected total cost is lowest.
        steps, spent = follow_table(plan, outputs).steps, costs[plan.order].cumsum()
        bills = [
            np.where(steps <= count, spent[steps - 1], before + spent[-1]).mean()
            for count, before in enumerate([0, *spent[:-1]])
        ]
        return plan.first(int(np.argmin(bills)))

    def _can_plan(self, rows: Rows, seen: str | None, rate: float) -> bool:
        """Return whether the rows can serve as a validation set, and warn if not."""
        if not seen and len(rows.y) >= rows_needed(rate):
            return True
        cause = seen or f"there are only {len(rows.y)} rows"
        warn(
            f"max_disagreement={rate:g} needs {rows_needed(rate)} rows held out from "
            f"the pool's training set, but X does not appear to provide them: {cause}. "
            "Members will be evaluated until the label is certain, which saves little "
            "or nothing. Wrap the fitted pool in FrozenEstimator and call fit with "
            "enough new rows, which need no labels, or raise max_disagreement."
        )
        return False

    def _stages(self) -> Stages:
        if "_cached_stages" not in vars(self):
            self._cached_stages = Stages(self._members, self._blocks)
        return self._cached_stages

    def _outcomes(self, X: Any) -> Iterator[tuple[Outcome, Any]]:
        """Yield each batch's outcome, and any of its rows that need the full pool."""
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
        """Predict the label that the full pool is expected to predict.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of shape (n_samples,)
            The class with the highest probability in :meth:`predict_proba` or, if the
            pool has a decision threshold, the class that the threshold selects.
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
        """Estimate the full pool's probabilities from the evaluated members.

        A row for which every member was evaluated gets the pool's exact probabilities.
        For other rows, the estimate is only accurate enough to determine the label: for
        a forest, it is the mean of as few as seven trees. To rank rows or to assess
        risk, use ``estimator_``.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The class probabilities or vote shares, in the order of ``classes_``.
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
        """Count the members, or boosting rounds, that are evaluated for each row.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of int of shape (n_samples,)
            The count for each row, which is at most ``n_members_``.
        """
        counts = []
        for outcome, left in self._outcomes(X):
            sizes = [len(self._blocks[stage]) for stage in self._plan["order"]]
            counts.append(np.cumsum([0, *sizes])[outcome.steps])
            if left is not None:
                counts[-1][outcome.undecided] = self.n_members_
        return np.concatenate(counts)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata from ``fit`` to the pool.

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
    """Unwrap any FixedThresholdClassifier, which learns nothing from the data."""
    while isinstance(pool, FixedThresholdClassifier):
        pool = pool.estimator
    return pool


def _draws_members_alike(layers: list[Any], core: Any) -> bool:
    """Return whether a pool, fitted or not, averages i.i.d. members, as in bagging."""
    is_bagged = hasattr(type(core), "estimators_samples_")
    return (is_bagged or isinstance(core, RandomSubspaceClassifier)) and not any(
        isinstance(layer, CalibratedClassifierCV)
        or getattr(layer, "response_method", None) == "decision_function"
        for layer in layers
    )


def _why_too_sure(probas: np.ndarray) -> str | None:
    """Return a reason to suspect training rows if a booster is confident on all.

    This is a heuristic for training rows that the other checks do not detect.
    """
    if probas.max(axis=1).min() > _SURE:
        return (
            "the booster is confident about every row, which suggests that it was "
            "fitted on them (if they are new, pass more rows, so that some are near "
            "the decision boundary)"
        )
    return None
