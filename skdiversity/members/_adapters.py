"""Find the ensemble inside Pipelines and searches, and the adapter for its family."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from operator import methodcaller
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skdiversity._core.splitting import Rows
from skdiversity._sklearn_compat import cut_drawn_rows

_HOOK = "__skdiversity_members__"
_FAMILIES: dict[str, type["Adapter"]] = {}
_REGISTERED: dict[type, Callable[[Any], Any]] = {}
_GRADIENT_BOOSTERS = ("GradientBoosting", "XGB", "LGBM", "CatBoost")
_PER_MEMBER = (
    "estimators_",
    "estimators_features_",
    "estimator_weights_",
    "estimator_errors_",
    "samplers_",
    "pipelines_",
)


@dataclass
class Adapter:
    """What is particular to one family of ensembles; this base serves all the others.

    A subclass in ``_families`` names its classes, as ``of=["sklearn.Name"]``, so that
    an optional library need not be imported. It defines ``members``, and whatever else
    differs for its family.
    """

    ensemble: Any
    combines_itself: ClassVar[bool] = False  # no rule gives its probabilities
    follows_rule: ClassVar[bool] = True  # the rule gives its labels

    def __init_subclass__(cls, *, of: list[str]) -> None:
        _FAMILIES.update(dict.fromkeys(of, cls))

    def check(self) -> None:
        """Refuse an ensemble, fitted or not, that cannot be read."""
        if type(self) is not Adapter:
            return
        kind = type(self.ensemble)
        names = [base.__name__ for base in kind.__mro__]
        if any(part in name for name in names for part in _GRADIENT_BOOSTERS):
            raise TypeError(
                f"{kind.__name__} is gradient boosting: its stages correct one another "
                "and are not voters, so it is not a pool. Use it whole, as one member "
                "of a PoolClassifier or of a list of fitted models."
            )
        raise TypeError(
            f"{kind.__name__} is not an ensemble of classifiers that skdiversity "
            "knows. Pass a forest, bagging, AdaBoost, voting or stacking classifier "
            "(or a Pipeline that ends in one), one of ours, or a list of fitted "
            "classifiers; or describe the type with members.register_ensemble."
        )

    def members(self) -> Any:
        """Return the :class:`Members` of the fitted ensemble."""
        raise NotImplementedError

    def shared_fields(self) -> dict[str, Any]:
        """Return what all of scikit-learn's ensembles tell in the same way."""
        ensemble = self.ensemble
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

    def cut(self, slots: np.ndarray) -> Any:
        """Return a shallow copy with the members at ``slots`` only."""
        cut, size = copy.copy(self.ensemble), len(self.ensemble.estimators_)
        for name, values in vars(self.ensemble).items():
            if name.startswith("oob_") and name.endswith("_"):
                delattr(cut, name)
            elif name in _PER_MEMBER and len(values) >= size:
                kept = [values[slot] for slot in slots]
                if name == "estimators_":
                    kept = [without_drawn_rows(member) for member in kept]
                elif name in ("samplers_", "pipelines_"):
                    # Fitted, they list the rows drawn. Prediction does not use them.
                    kept = clone(kept)
                setattr(cut, name, kept if isinstance(values, list) else np.array(kept))
        cut_drawn_rows(cut, slots, size)
        cut.n_estimators = len(slots)
        return cut

    def is_outdated(self) -> bool:
        """Tell whether ``cut`` left a part that ``refit`` must fit."""
        return False

    def refit(self, rows: Rows) -> Any:
        """Return a copy in which that part is fitted on rows labelled by codes."""
        raise NotImplementedError

    def drawn_rows(self) -> list[np.ndarray]:
        """Return the training rows of each member, or raise the cause."""
        if (drawn := getattr(self.ensemble, "estimators_samples_", None)) is None:
            raise LookupError(
                "only forests and bagging record each member's rows, and weighted ones "
                "forget them when pruned"
            )
        if len(drawn) != len(self.ensemble.estimators_):
            raise LookupError(
                "warm-started bagging forgets the rows of its earlier members"
            )
        return drawn


def adapter_of(ensemble: Any) -> Adapter:
    """Return the adapter for a bare ensemble."""
    return _family(type(ensemble))(ensemble)  # type: ignore[arg-type]


@cache
def _family(kind: type) -> type[Adapter]:
    names = (f"{b.__module__.partition('.')[0]}.{b.__name__}" for b in kind.__mro__)
    return next((_FAMILIES[name] for name in names if name in _FAMILIES), Adapter)


def register_ensemble(ensemble_type: type, adapter: Callable[[Any], Any]) -> None:
    """Tell skdiversity how to read the members of another type of ensemble.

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
    _REGISTERED[ensemble_type] = adapter


def custom_reader(ensemble: Any) -> Callable[[Any], Any] | None:
    """Return the registered function or the hook that is nearest to its class."""
    for base in type(ensemble).__mro__:
        if base in _REGISTERED or _HOOK in vars(base):
            return _REGISTERED.get(base, methodcaller(_HOOK))
    abstract = (f for kind, f in _REGISTERED.items() if isinstance(ensemble, kind))
    return next(abstract, None)


def check_is_ensemble(estimator: Any) -> None:
    """Refuse what cannot be read, whether or not it is fitted."""
    if custom_reader(estimator) is None:
        adapter_of(estimator).check()


def unwrap(estimator: Any, *, fitted: bool = True) -> tuple[list[tuple[str, Any]], Any]:
    """Return the Pipeline steps before the final estimator, and that estimator."""
    steps: list[tuple[str, Any]] = []
    while True:
        if isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif isinstance(estimator, Pipeline):
            steps += estimator.steps[:-1]
            estimator = estimator.steps[-1][1]
        elif not _is_search(estimator):
            return steps, estimator
        elif not estimator.refit:
            raise ValueError(
                "A search with refit=False keeps no fitted model. Set refit=True."
            )
        elif fitted:
            check_is_fitted(estimator, "best_estimator_")
            estimator = estimator.best_estimator_
        else:
            estimator = estimator.estimator


def transformers(steps: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Return the steps that act in predict; imbalanced-learn's samplers do not."""
    return [
        (name, step)
        for name, step in steps
        if step not in (None, "passthrough") and not hasattr(step, "fit_resample")
    ]


def _is_search(estimator: Any) -> bool:
    # Their base class is private, and other libraries' searches follow the name.
    return any(base.__name__.endswith("SearchCV") for base in type(estimator).__mro__)


def without_drawn_rows(member: Any) -> Any:
    """Return the member, or a shallow copy if it is a Pipeline with samplers.

    A fitted sampler keeps the rows that it drew, or their positions, though it takes
    no part in prediction.
    """
    if not isinstance(member, Pipeline):
        return member
    steps = [(name, _reset_sampler(step)) for name, step in member.steps[:-1]]
    if all(new[1] is old[1] for new, old in zip(steps, member.steps, strict=False)):
        return member
    light = copy.copy(member)
    light.steps = [*steps, member.steps[-1]]
    return light


def _reset_sampler(step: Any) -> Any:
    if not hasattr(step, "fit_resample") or hasattr(step, "transform"):
        return step
    fresh = clone(step, safe=False)
    # A Pipeline reads its own columns from its first step.
    for name in {"n_features_in_", "feature_names_in_"} & vars(step).keys():
        setattr(fresh, name, getattr(step, name))
    return fresh


def selects_on_training_rows(estimator: Any) -> bool:
    """Tell if a pool, once fitted, will have members that err on its training rows."""
    pool = unwrap(estimator, fitted=False)[1]
    share = getattr(pool, "max_samples", None)
    return (
        bool(getattr(pool, "bootstrap", False))
        or (isinstance(share, float) and share <= 0.8)
        or isinstance(pool, AdaBoostClassifier)
        or getattr(pool, "_is_boosted", False)
    )
