"""A pool of any named models."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor
from sklearn.utils import Bunch, Tags

from skdiversity._core.fitting import (
    atomic,
    fit_rows,
    for_codes,
    holds_frozen_classifier,
    is_frozen,
    needs_labels,
    seeded_clone,
)
from skdiversity._core.labels import as_labels, keys
from skdiversity._core.parallel import draw_seeds, run_jobs
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_option, take_rows
from skdiversity._predictions import VALUE_RULES, check_rule
from skdiversity.ensemble._base import (
    BasePool,
    check_combiner,
    documented,
    inherit_outputs,
)
from skdiversity.members import Members
from skdiversity.members._shared import (
    EnsembleMixin,
    MembersMixin,
    RegressorEnsembleMixin,
    check_are_fitted,
)

Pool = TypeVar("Pool", bound="_Pool")


class _Pool(MembersMixin, BasePool):
    """Fits named models, and combines them by a rule."""

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        *,
        combiner: str = "auto",
        weights: ArrayLike | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimators = estimators
        self.combiner = combiner
        self.weights = weights
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    @documented
    def fit(
        self: Pool,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **metadata: Any,
    ) -> Pool:
        """Fit the members that are not frozen.

        Parameters
        ----------
        $training
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights. Every member that is not frozen must accept them, or opt out
            through metadata routing.
        $metadata_returns
        """
        models = self._check_estimators()
        rule = self._rule(list(models.values()))
        weights = check_rule(
            rule, self.weights, len(self.estimators), is_regressor(self)
        )
        if weights is not None:
            weights = weights[[name in models for name in self._named()]]
        rows = self._check_rows(X, y, sample_weight, metadata)
        seeds: list[Any] = [None] * len(models)
        if self.random_state is not None:
            seeds = draw_seeds(self.random_state, len(models))
        fresh = {
            name: model if is_frozen(model) else seeded_clone(model, seed)
            for (name, model), seed in zip(models.items(), seeds, strict=True)
        }
        self._adopt(
            self._fit_members(fresh, rows, rule=rule, weights=weights, names=[*fresh])
        )
        self.named_estimators_ = Bunch(
            **dict(zip(fresh, self.estimators_, strict=True))
        )
        return self

    def _rule(self, models: list[Any]) -> str:
        """Return the rule that ``combiner`` means."""
        raise NotImplementedError

    def _fit_members(
        self, models: dict[str, Any], rows: Rows, **fields: Any
    ) -> Members:
        """Fit ``models`` in place, and describe them."""
        raise NotImplementedError

    def _fit_each(self, jobs: list[tuple[Any, np.ndarray]], rows: Rows) -> list[Any]:
        """Fit each model on its own y. Frozen models are not sent to the workers."""
        due = [job for job in jobs if not is_frozen(job[0])]
        fitted = iter(run_jobs(partial(_fit_member, rows), due, self.n_jobs))
        return [model if is_frozen(model) else next(fitted) for model, _ in jobs]


@documented
class PoolClassifier(EnsembleMixin, _Pool):
    """An ensemble of any named classifiers, which may be prefitted.

    Parameters
    ----------
    estimators : list of (str, classifier)
        The members. A member wrapped in :class:`~sklearn.frozen.FrozenEstimator` is not
        refitted, and must predict the original labels in y. The others are cloned and
        fitted, usually on indices into `classes_`, but
        :ref:`their parameters <member_labels>` refer to the original labels. Set a
        member to "drop" to leave it out. In ``set_params``, use ``name`` for a member
        and ``name__parameter`` for its parameters.
    combiner : str, default="auto"
        A rule of :func:`~skdiversity.members.combine`. "auto" is "mean" if every member
        has ``predict_proba``, and otherwise a vote.
    weights : array-like of shape (len(estimators),), default=None
        The members' weights, for the rules that take them.
    n_jobs : int, default=None
        Number of joblib workers, for fitting and predicting.
    random_state : int, RandomState or None, default=None
        Seeds the members whose own ``random_state`` is None.

    Attributes
    ----------
    estimators_ : list of classifiers
        The fitted members.
    named_estimators_ : Bunch
        The fitted members, keyed by name.
    classes_ : ndarray of shape (n_classes,)
        The class labels: those in y, and any others that frozen members were fitted on.
    $columns

    References
    ----------
    The pool is our own. For its measures of diversity, see:

    $kuncheva

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from skdiversity.ensemble import PoolClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> pool = PoolClassifier([("nb", GaussianNB()), ("knn", KNeighborsClassifier())])
    >>> pool.set_params(knn__n_neighbors=3).fit(X, y).predict_members(X).shape
    (150, 2)
    """

    def _rule(self, models: list[Any]) -> str:
        rule = check_combiner(self.combiner, models)
        if self.combiner == "auto" and rule == "plurality" and self.weights is not None:
            return "weighted_vote"
        return rule

    def _fit_members(
        self, models: dict[str, Any], rows: Rows, **fields: Any
    ) -> Members:
        classes, codes = np.unique(rows.y, return_inverse=True)
        encoded = [not (is_frozen(m) or needs_labels(m)) for m in models.values()]
        jobs = [
            (for_codes(model, classes), codes) if coded else (model, rows.y)
            for model, coded in zip(models.values(), encoded, strict=True)
        ]
        fitted = self._fit_each(jobs, rows)
        known = {
            name: model
            for name, model in zip(models, fitted, strict=True)
            if is_frozen(model) or holds_frozen_classifier(model)
        }
        classes = _classes(classes, known, fits_others=len(known) < len(fitted))
        members = Members(fitted, classes, encoded=encoded, **fields)
        if known:  # If a frozen member rejects the columns, fail in fit.
            members.predict_codes(take_rows(rows.X, slice(0, 1)))
        return members


@documented
class PoolRegressor(RegressorEnsembleMixin, _Pool):
    """An ensemble of any named regressors, which may be prefitted.

    It supports multi-output targets if every member does.

    Parameters
    ----------
    estimators : list of (str, regressor)
        The members. A member wrapped in :class:`~sklearn.frozen.FrozenEstimator` is not
        refitted; the others are cloned and fitted. Set a member to "drop" to leave it
        out. In ``set_params``, use ``name`` for a member and ``name__parameter`` for
        its parameters.
    combiner : {"auto", "mean", "median", "weighted_median"}, default="auto"
        A rule of :func:`~skdiversity.members.combine`. "auto" is "mean".
    weights : array-like of shape (len(estimators),), default=None
        The members' weights, for the rules that take them.
    n_jobs : int, default=None
        Number of joblib workers, for fitting and predicting.
    random_state : int, RandomState or None, default=None
        Seeds the members whose own ``random_state`` is None.

    Attributes
    ----------
    estimators_ : list of regressors
        The fitted members.
    named_estimators_ : Bunch
        The fitted members, keyed by name.
    $columns

    References
    ----------
    The pool is our own.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> from skdiversity.ensemble import PoolRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> pool = PoolRegressor([("ridge", Ridge(0.1)), ("knn", KNeighborsRegressor())])
    >>> round(pool.fit(X[:300], y[:300]).diversity(X[300:], y[300:]), 1)
    0.9
    """

    def _rule(self, models: list[Any]) -> str:
        check_option(self.combiner, "combiner", ("auto", *VALUE_RULES))
        return "mean" if self.combiner == "auto" else self.combiner

    def _fit_members(
        self, models: dict[str, Any], rows: Rows, **fields: Any
    ) -> Members:
        check_are_fitted([model for model in models.values() if is_frozen(model)])
        fitted = self._fit_each([(model, rows.y) for model in models.values()], rows)
        members = Members(fitted, None, n_outputs=rows.y[0].size, **fields)
        if any(map(is_frozen, fitted)):  # Fail now if columns or outputs differ.
            members.predictions(take_rows(rows.X, slice(0, 1)), rows.y[:1])
        return members

    def __sklearn_tags__(self) -> Tags:
        return inherit_outputs(super().__sklearn_tags__(), self._active().values())


def _fit_member(rows: Rows, job: tuple[Any, np.ndarray]) -> Any:
    return fit_rows(job[0], replace(rows, y=job[1]))


def _classes(
    classes: np.ndarray, frozen: dict[str, Any], fits_others: bool
) -> np.ndarray:
    """Return the union of y's and the frozen members' classes, if compatible."""
    check_are_fitted(frozen.values())
    present, extra = set(keys(classes)), []
    for name, model in frozen.items():
        learnt = as_labels(model.classes_, "classes_")
        own = set(keys(learnt))
        if not own <= present:
            # A member's classes must be a subset or a superset of those in y.
            if not present <= own:
                raise ValueError(
                    f"The frozen member {name!r} predicts {learnt.tolist()}, but y "
                    f"holds {classes.tolist()}. Fit it on y's own labels, not on class "
                    "indices."
                )
            extra.append(learnt)
    if extra and fits_others:
        raise ValueError(
            f"Frozen members were fitted on the classes {extra[0].tolist()}, but y has "
            f"only {classes.tolist()} to fit the other members on. Pass rows of every "
            "class."
        )
    return np.unique(np.concatenate([classes, *extra]))
