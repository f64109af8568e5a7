"""A pool of any named models."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch, Tags

from skdiversity._core.fitting import (
    atomic,
    fit_weighted,
    for_codes,
    holds_frozen_classifier,
    is_frozen,
    needs_labels,
    seeded_clone,
)
from skdiversity._core.labels import as_labels, keys
from skdiversity._core.parallel import draw_seeds, run_jobs
from skdiversity._core.validation import check_fit_input, check_option, take_rows
from skdiversity._predictions import RULES, VOTE_RULES, check_rule
from skdiversity.members import Members
from skdiversity.members._adapters import check_are_classifiers, natural_rule
from skdiversity.members._mixin import EnsembleMixin
from skdiversity.members._tags import inherit_input_tags


class PoolClassifier(EnsembleMixin, BaseEstimator):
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
    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "PoolClassifier":
        """Fit the members that are not frozen.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Training rows, which each member receives as they are.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights. Every member fitted here must accept them.

        Returns
        -------
        PoolClassifier
            This estimator.
        """
        active = self._check_estimators()
        names, models = zip(*(self.estimators[i] for i in active), strict=True)
        rule, weights = self._check_combiner(active, models)
        X, labels, sample_weight = check_fit_input(self, X, y, sample_weight)
        classes, codes = np.unique(labels, return_inverse=True)
        seeds: list[Any] = [None] * len(models)
        if self.random_state is not None:
            seeds = draw_seeds(self.random_state, len(models))
        encoded = [not (is_frozen(model) or needs_labels(model)) for model in models]
        jobs = {}
        for name, model, seed, coded in zip(names, models, seeds, encoded, strict=True):
            if not is_frozen(model):
                fresh = seeded_clone(model, seed)
                jobs[name] = for_codes(fresh, classes) if coded else fresh, coded
        fitted = dict(zip(names, models, strict=True))
        fit = partial(_fit_member, X, labels, codes, sample_weight)
        fitted.update(zip(jobs, run_jobs(fit, jobs.values(), self.n_jobs), strict=True))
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
            names=list(names),
        )
        if known:  # Columns that a frozen member refuses should fail now, not later.
            members.predict_codes(take_rows(X, slice(0, 1)))
        self._adopt(members)
        self.named_estimators_ = Bunch(**fitted)
        return self

    def _named(self) -> dict[str, Any]:
        """Return the members by name, or nothing if ``estimators`` is malformed."""
        pairs = self.estimators if isinstance(self.estimators, list | tuple) else []
        well_formed = all(
            isinstance(pair, tuple | list)
            and len(pair) == 2
            and isinstance(pair[0], str)
            for pair in pairs
        )
        return dict(pairs) if well_formed else {}

    def _check_estimators(self) -> list[int]:
        """Return the positions of the members that are not dropped."""
        named = self._named()
        if not named or len(named) != len(self.estimators):
            raise ValueError(
                "estimators must be a list of (name, classifier) pairs with distinct "
                f"names; got {self.estimators!r}."
            )
        for name, model in named.items():
            if "__" in name or name in self.get_params(deep=False):
                raise ValueError(
                    f"The member name {name!r} holds '__' or is one of the pool's "
                    "parameters, so set_params could not reach it. Rename it."
                )
            if not (model == "drop" or isinstance(model, FrozenEstimator)) and not (
                hasattr(model, "__sklearn_tags__") and is_classifier(model)
            ):
                raise TypeError(
                    f"Member {name!r} is not a classifier: {model!r}. Pass a "
                    "scikit-learn classifier, or 'drop'."
                )
        active = [i for i, model in enumerate(named.values()) if model != "drop"]
        if len(active) < 2:
            raise ValueError(f"A pool needs at least two members; got {len(active)}.")
        return active

    def _check_combiner(self, active: list[int], models: Any) -> tuple[str, Any]:
        rule = check_option(self.combiner, "combiner", ("auto", *RULES))
        if rule == "auto":
            rule = natural_rule(models)
            if rule == "plurality" and self.weights is not None:
                rule = "weighted_vote"
        elif rule not in VOTE_RULES and natural_rule(models) in VOTE_RULES:
            raise ValueError(
                f"combiner={rule!r} needs predict_proba from every member. Use "
                "combiner='plurality', or members that give probabilities."
            )
        weights = check_rule(rule, self.weights, len(self.estimators))
        return rule, None if weights is None else weights[active]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add each member, and its own parameters.

        Returns
        -------
        dict
            Values by name.
        """
        parameters = super().get_params(deep=False)
        for name, model in self._named().items() if deep else ():
            parameters[name] = model
            inner = model.get_params() if hasattr(model, "get_params") else {}
            parameters.update({f"{name}__{key}": value for key, value in inner.items()})
        return parameters

    def set_params(self, **params: Any) -> "PoolClassifier":
        """Set parameters, members, or members' parameters.

        Parameters
        ----------
        **params : dict
            Values by the names that :meth:`get_params` lists.

        Returns
        -------
        PoolClassifier
            This estimator.
        """
        self.estimators = params.pop("estimators", self.estimators)
        if not params.keys().isdisjoint(self._named()):
            self.estimators = [(n, params.pop(n, m)) for n, m in self.estimators]
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        models = [model for model in self._named().values() if model != "drop"]
        return inherit_input_tags(super().__sklearn_tags__(), models)


def _fit_member(
    X: Any, labels: np.ndarray, codes: np.ndarray, weights: Any, job: tuple[Any, bool]
) -> Any:
    member, coded = job
    return fit_weighted(member, X, codes if coded else labels, weights)


def _classes(
    classes: np.ndarray, frozen: dict[str, Any], fits_others: bool
) -> np.ndarray:
    """Return y's ``classes`` and the frozen members', which must be of a kind."""
    check_are_classifiers(frozen.values())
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
