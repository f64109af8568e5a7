"""One adapter for each family of ensembles."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skdiversity._core.labels import as_labels, keys, union
from skdiversity.members._members import Members

_GRADIENT_BOOSTERS = ("GradientBoosting", "XGB", "LGBM", "CatBoost")


def register_ensemble(ensemble_type: type, adapter: Callable[[Any], Members]) -> None:
    """Teach skdiversity to read the members of another type of ensemble.

    Worker processes must register it too, so call this where the class is
    imported. A class of your own can instead define the adapter as its method
    ``__skdiversity_members__``, which travels with it.

    Parameters
    ----------
    ensemble_type : type
        The class; its subclasses are covered too.
    adapter : callable
        Takes a fitted instance and returns its :class:`Members`.

    Examples
    --------
    >>> from skdiversity.members import Members, register_ensemble
    >>> class Committee:
    ...     def __init__(self, models):
    ...         self.models = models
    >>> register_ensemble(Committee, lambda c: Members(c.models, c.models[0].classes_))
    """
    if not (isinstance(ensemble_type, type) and callable(adapter)):
        raise TypeError(
            "register_ensemble takes a class and a function that returns Members; "
            f"got {ensemble_type!r} and {adapter!r}."
        )
    adapt.register(ensemble_type, adapter)


def check_is_ensemble(estimator: Any) -> None:
    """Refuse what has no adapter, whether or not it is fitted."""
    kind = type(estimator)
    if hasattr(kind, "__skdiversity_members__") or (
        adapt.dispatch(kind) is not adapt.dispatch(object)
    ):
        return
    names = [base.__name__ for base in kind.__mro__]
    if any(part in name for name in names for part in _GRADIENT_BOOSTERS):
        raise TypeError(
            f"{kind.__name__} is gradient boosting: its stages correct one another "
            "and are not voters, so it is not a pool. Use it whole, as one member of "
            "a PoolClassifier or of a list of fitted models."
        )
    raise TypeError(
        f"{kind.__name__} is not an ensemble of classifiers that skdiversity knows. "
        "Pass a forest, bagging, AdaBoost, voting or stacking classifier (or a "
        "Pipeline that ends in one), one of ours, or a list of fitted classifiers; "
        "or describe the type with skdiversity.members.register_ensemble."
    )


@singledispatch
def adapt(estimator: Any) -> Members:
    """Return the members of a bare, fitted ensemble."""
    check_is_ensemble(estimator)
    return estimator.__skdiversity_members__()


def _shared(ensemble: Any) -> dict[str, Any]:
    """Return what all of scikit-learn's ensembles tell in the same way."""
    check_is_fitted(ensemble, "estimators_")
    if isinstance(ensemble.classes_, list):
        raise ValueError(
            f"This {type(ensemble).__name__} has several outputs. Fit one ensemble "
            "for each column of y."
        )
    return {
        "estimators": ensemble.estimators_,
        "classes": ensemble.classes_,
        "n_features": getattr(ensemble, "n_features_in_", None),
        "feature_names": getattr(ensemble, "feature_names_in_", None),
    }


@adapt.register(RandomForestClassifier)
@adapt.register(ExtraTreesClassifier)
def _forest(forest: Any) -> Members:
    return Members(
        **_shared(forest),
        encoded=True,
        rule="mean",
        as_array=True,
        allow_nan=get_tags(forest.estimators_[0]).input_tags.allow_nan,
        parent=forest,
    )


@adapt.register(BaggingClassifier)
def _bagging(bagging: Any) -> Members:
    shared = _shared(bagging)
    first = bagging.estimators_[0]
    _refuse_frozen(bagging)
    return Members(
        **shared,
        encoded=True,
        rule="mean" if hasattr(first, "predict_proba") else "plurality",
        features=list(bagging.estimators_features_),
        as_array=True,
        # Other members check for themselves; a Pipeline may impute.
        allow_nan=not hasattr(first, "tree_") or get_tags(first).input_tags.allow_nan,
        parent=bagging,
    )


def _refuse_frozen(bagging: Any) -> None:
    if isinstance(bagging.estimators_[0], FrozenEstimator):
        raise ValueError(
            "Bagging a FrozenEstimator repeats one model. Pass the estimator "
            "unfrozen, or put several frozen models in a PoolClassifier."
        )


@adapt.register(AdaBoostClassifier)
def _adaboost(boosting: Any) -> Members:
    shared = _shared(boosting)
    return Members(
        **shared,
        rule="weighted_vote",
        # Boosting that stops early pads its weights.
        weights=boosting.estimator_weights_[: len(boosting.estimators_)],
        as_array=True,
        allow_nan=False,
        boosting="SAMME",
        parent=boosting,
    )


@adapt.register(VotingClassifier)
def _voting(voting: Any) -> Members:
    shared = _shared(voting)
    active = [i for i, (_, model) in enumerate(voting.estimators) if model != "drop"]
    weights = None if voting.weights is None else np.asarray(voting.weights)[active]
    vote = "plurality" if weights is None else "weighted_vote"
    return Members(
        **shared,
        encoded=[not isinstance(m, FrozenEstimator) for m in voting.estimators_],
        rule="mean" if voting.voting == "soft" else vote,
        weights=weights,
        names=[voting.estimators[i][0] for i in active],
    )


@adapt.register(StackingClassifier)
def _stacking(stack: Any) -> Members:
    shared = _shared(stack)
    check_are_classifiers(stack.estimators_)
    prefit = isinstance(stack.cv, str)
    return Members(
        **shared,
        encoded=[
            not (prefit or isinstance(m, FrozenEstimator)) for m in stack.estimators_
        ],
        # The final estimator combines; this rule only stands in for it in searches.
        rule=natural_rule(stack.estimators_),
        names=[name for name, model in stack.estimators if model != "drop"],
        parent=stack,
    )


@adapt.register(list)
@adapt.register(tuple)
def _models(models: Any) -> Members:
    named = len(models) > 0 and all(isinstance(item, tuple) for item in models)
    names, estimators = zip(*models, strict=True) if named else (None, models)
    if len(estimators) == 0:
        raise ValueError("The list of models is empty. Pass at least two.")
    check_are_classifiers(estimators)
    learnt = [as_labels(model.classes_, "classes_") for model in estimators]
    classes = union(learnt, "The list of models")
    if len(classes) > max(map(len, learnt)) and any(
        keys(own) == list(range(len(own))) for own in learnt
    ):
        raise ValueError(
            f"No model knows all of the labels {classes.tolist()}, so some may predict "
            "codes where others predict labels. Fit them on the same labels; or, if "
            "they know different classes, freeze them in a PoolClassifier."
        )
    return Members(
        list(estimators),
        classes,
        rule=natural_rule(estimators),
        names=None if names is None else [str(name) for name in names],
    )


def natural_rule(estimators: Any) -> str:
    """Return the rule for models that come with none."""
    soft = all(hasattr(model, "predict_proba") for model in estimators)
    return "mean" if soft else "plurality"


def check_are_classifiers(estimators: Any) -> None:
    """Refuse members that are not fitted classifiers."""
    for position, model in enumerate(estimators):
        if hasattr(model, "classes_") and hasattr(model, "predict"):
            continue
        if hasattr(model, "__sklearn_tags__"):
            check_is_fitted(
                model,
                msg=f"Member {position} (%(name)s) is not fitted. Fit it first, and "
                "wrap it in FrozenEstimator if it must survive cloning, as in a "
                "search. A PoolClassifier fits its models for you.",
            )
        raise TypeError(
            f"Member {position} ({type(model).__name__}) lacks predict or classes_. "
            "Every member must be a fitted classifier."
        )
