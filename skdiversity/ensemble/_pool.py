"""A pool of any named models."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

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
from skdiversity._core.validation import take_rows
from skdiversity._predictions import check_rule
from skdiversity.ensemble._base import BasePool, check_combiner, documented
from skdiversity.members import Members
from skdiversity.members._families.models import check_are_fitted
from skdiversity.members._mixin import EnsembleMixin


@documented
class PoolClassifier(EnsembleMixin, BasePool):
    """An ensemble of any named classifiers, fitted here or already fitted.

    Parameters
    ----------
    estimators : list of (str, classifier)
        The members. One wrapped in :class:`~sklearn.frozen.FrozenEstimator` is used as
        it is, and must predict y's own labels. The others are cloned and fitted, as a
        rule to positions in `classes_`; :ref:`their settings <member_labels>` name y's
        own labels. "drop" leaves a member out. ``set_params`` reaches a member as
        ``name`` and its parameters as ``name__parameter``.
    combiner : str, default="auto"
        A rule of :func:`~skdiversity.members.combine`. "auto" is "mean" if every
        member gives probabilities, and otherwise a vote.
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
        The same, by name.
    classes_ : ndarray of shape (n_classes,)
        The labels: those of y, and any others that frozen members know.
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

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
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **metadata: Any,
    ) -> "PoolClassifier":
        """Fit the members that are not frozen.

        Parameters
        ----------
        $training
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights. Every member fitted here must accept them, or decline them
            through metadata routing.
        $metadata_returns
        """
        models = self._check_estimators()
        rule, weights = self._check_combiner(models)
        rows = self._check_rows(X, y, sample_weight, metadata)
        classes, codes = np.unique(rows.y, return_inverse=True)
        seeds: list[Any] = [None] * len(models)
        if self.random_state is not None:
            seeds = draw_seeds(self.random_state, len(models))
        encoded = [not (is_frozen(m) or needs_labels(m)) for m in models.values()]
        jobs = {}
        for name, seed, coded in zip(models, seeds, encoded, strict=True):
            if not is_frozen(models[name]):
                fresh = seeded_clone(models[name], seed)
                jobs[name] = for_codes(fresh, classes) if coded else fresh, coded
        results = run_jobs(
            partial(_fit_member, rows, codes), jobs.values(), self.n_jobs
        )
        fitted = models | dict(zip(jobs, results, strict=True))
        known = {
            name: model
            for name, model in fitted.items()
            if is_frozen(model) or holds_frozen_classifier(model)
        }
        members = Members(
            list(fitted.values()),
            _classes(classes, known, fits_others=len(known) < len(fitted)),
            encoded=encoded,
            rule=rule,
            weights=weights,
            names=list(fitted),
        )
        if known:  # Columns that a frozen member refuses should fail now, not later.
            members.predict_codes(take_rows(rows.X, slice(0, 1)))
        self._adopt(members)
        self.named_estimators_ = Bunch(**fitted)
        return self

    def _check_combiner(self, models: dict[str, Any]) -> tuple[str, Any]:
        rule = check_combiner(self.combiner, list(models.values()))
        if self.combiner == "auto" and rule == "plurality" and self.weights is not None:
            rule = "weighted_vote"
        weights = check_rule(rule, self.weights, len(self.estimators))
        active = [name in models for name in self._named()]
        return rule, None if weights is None else weights[active]


def _fit_member(rows: Rows, codes: np.ndarray, job: tuple[Any, bool]) -> Any:
    member, coded = job
    return fit_rows(member, replace(rows, y=codes) if coded else rows)


def _classes(
    classes: np.ndarray, frozen: dict[str, Any], fits_others: bool
) -> np.ndarray:
    """Return y's ``classes`` and the frozen members', which must be of a kind."""
    check_are_fitted(frozen.values())
    present, extra = set(keys(classes)), []
    for name, model in frozen.items():
        learnt = as_labels(model.classes_, "classes_")
        own = set(keys(learnt))
        if not own <= present:
            # A member may know classes that these rows lack, but not other ones.
            if not present <= own:
                raise ValueError(
                    f"The frozen member {name!r} predicts {learnt.tolist()}, but y "
                    f"holds {classes.tolist()}. Fit it on y's own labels, not on codes."
                )
            extra.append(learnt)
    if extra and fits_others:
        raise ValueError(
            f"Frozen members know the classes {extra[0].tolist()}, but y has only "
            f"{classes.tolist()} for the others to learn. Pass rows of every class."
        )
    return np.unique(np.concatenate([classes, *extra]))
