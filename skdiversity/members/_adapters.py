"""Find the ensemble inside its wrappers, and the adapter for its family."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from operator import methodcaller
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skdiversity._core.fitting import class_names, is_native_booster
from skdiversity._core.splitting import Rows
from skdiversity._sklearn_compat import (
    cut_drawn_rows,
    forget_drawn_rows,
    is_untagged_regressor,
    wrapped_models,
)

_HOOK = "__skdiversity_members__"
_FAMILIES: dict[str, type["Adapter"]] = {}
_REGISTERED: dict[type, Callable[[Any], Any]] = {}
# Libraries whose own predict methods are trusted. Each family adds those that it reads.
_LIBRARIES = {"imblearn", "skdiversity"}
_FITTED_WRAPPERS = (CalibratedClassifierCV, TunedThresholdClassifierCV)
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
    """Base class for the behaviour that differs between families of ensembles.

    It is also the fallback for types that have no adapter. A subclass in ``_families``
    lists its classes by name, as ``of=["sklearn.Name"]``, so that optional libraries
    need not be imported. It defines ``members``, and overrides any other method that
    differs for its family.
    """

    ensemble: Any
    # Predicts by its own methods, not by a rule.
    combines_itself: ClassVar[bool] = False
    follows_rule: ClassVar[bool] = True  # the rule reproduces its predictions

    def __init_subclass__(cls, *, of: list[str]) -> None:
        _FAMILIES.update(dict.fromkeys(of, cls))
        _LIBRARIES.update(name.partition(".")[0] for name in of)

    def check(self) -> None:
        """Raise an error if the ensemble, fitted or not, is unsupported."""
        if type(self) is Adapter and not hasattr(self.ensemble, _HOOK):
            raise self.refusal()

    def refusal(self) -> TypeError:
        """Return the error for an estimator that is not a supported ensemble."""
        name = type(self.ensemble).__name__
        if isinstance(self.ensemble, type):
            name = self.ensemble.__name__
            return TypeError(f"{name} is a class. Pass an instance, such as {name}().")
        if name.startswith("MultiOutput") or name.endswith("Chain"):
            return TypeError(
                f"{name} cannot be used as a pool, because each of its models predicts "
                "a different output. Pass one of its estimators_, or a multi-output "
                "forest regressor."
            )
        return TypeError(
            f"{name} is not an ensemble that skdiversity supports. Pass a forest, "
            "bagging, boosting, voting or stacking model (or a Pipeline that ends in "
            "one), a skdiversity ensemble, or a list of fitted models; or register the "
            "type with skdiversity.members.register_ensemble."
        )

    def members(self) -> Any:
        """Return the :class:`Members` of the fitted ensemble."""
        return self.ensemble.__skdiversity_members__()

    def planned_size(self) -> int | None:
        """Return the maximum number of members, if the parameters determine it."""
        size = getattr(self.ensemble, "n_estimators", None)
        return size if isinstance(size, int) else None

    def is_gradient_boosting(self) -> bool:
        """Return whether the members, fitted or not, are gradient boosting rounds."""
        return False

    def booster(self, offset: np.ndarray | None = None) -> Any:
        """Return a read-only view of the boosting rounds."""
        raise NotImplementedError

    def regresses(self) -> bool:
        """Return whether a native booster, which has no tags, is a regressor."""
        raise NotImplementedError

    def shared_fields(self) -> dict[str, Any]:
        """Return the ``Members`` fields common to all scikit-learn ensembles."""
        ensemble = self.ensemble
        check_is_fitted(ensemble, "estimators_")
        classes = None if is_regressor(ensemble) else ensemble.classes_
        if isinstance(classes, list):
            raise ValueError(
                f"This {type(ensemble).__name__} has several outputs, which is "
                "supported only for regression. Fit one ensemble for each column of y."
            )
        return {
            "estimators": ensemble.estimators_,
            "classes": classes,
            "n_outputs": stated_outputs(ensemble.estimators_[:1]),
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
                    # Fitted samplers store sample indices, which predict does not need.
                    kept = clone(kept)
                setattr(cut, name, kept if isinstance(values, list) else np.array(kept))
        cut_drawn_rows(cut, slots, size)
        cut.n_estimators = len(slots)
        return cut

    def join(self, others: list[Any]) -> Any:
        """Merge this ensemble with ``others`` of the same class into a new one."""
        parts = [self.ensemble, *others]
        parts = [adapter_of(e).cut(np.arange(len(e.estimators_))) for e in parts]
        joined = copy.copy(parts[0])
        for name in vars(joined).keys() & set(_PER_MEMBER):
            values = [value for part in parts for value in getattr(part, name)]
            is_list = isinstance(getattr(joined, name), list)
            setattr(joined, name, values if is_list else np.array(values))
        joined.n_estimators = len(joined.estimators_)
        forget_drawn_rows(joined)
        return joined

    def is_outdated(self) -> bool:
        """Return whether ``cut`` left a component that ``refit`` must fit again."""
        return False

    def refit(self, rows: Rows) -> Any:
        """Return a copy with that component fitted on encoded or transformed y."""
        raise NotImplementedError

    def samplers(self) -> list[Any]:
        """Return each member's under-sampler, if one selected its training set."""
        return []

    def sampled_rows(self) -> list[np.ndarray]:
        """Return the training indices that the ensemble recorded for each member."""
        return getattr(self.ensemble, "estimators_samples_", [])

    def drawn_rows(self) -> list[np.ndarray]:
        """Return each member's training indices, or raise LookupError saying why."""
        if not hasattr(type(self.ensemble), "estimators_samples_"):
            raise LookupError(
                "only scikit-learn-style forests and bagging ensembles record them"
            )
        drawn = self.sampled_rows()
        if not any(map(len, drawn)):
            raise LookupError(
                "this pool has no record of them: compressed and negative-correlation "
                "forests have none, and weighted, balanced and warm-started pools "
                "discard them when pruned"
            )
        if len(drawn) != len(self.ensemble.estimators_):
            raise LookupError(
                "warm-started bagging does not keep the sample indices of its earlier "
                "members"
            )
        return drawn


def adapter_of(ensemble: Any) -> Adapter:
    """Return the adapter for an unwrapped ensemble."""
    return _family(type(ensemble))(ensemble)  # type: ignore[arg-type]


@cache
def _family(kind: type) -> type[Adapter]:
    names = class_names(kind)
    return next((_FAMILIES[name] for name in names if name in _FAMILIES), Adapter)


def register_ensemble(ensemble_type: type, adapter: Callable[[Any], Any]) -> None:
    """Tell skdiversity how to read the members of another type of ensemble.

    The type must also be registered in worker processes, so call this in a module that
    is imported with the class. Your own classes can instead define the adapter as a
    ``__skdiversity_members__`` method, which needs no registration.

    Parameters
    ----------
    ensemble_type : type
        The ensemble class. Its subclasses are also covered, unless they override
        ``predict``, ``predict_proba`` or ``decision_function``.
    adapter : callable
        A function that takes a fitted instance and returns its :class:`Members`.

    References
    ----------
    The registry is our own.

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


def _described_class(ensemble: Any) -> type | None:
    """Return the nearest class in the MRO that is registered or defines the hook."""
    for base in type(ensemble).__mro__:
        if base in _REGISTERED or (_HOOK in vars(base) and not _is_known(base)):
            return base
    return next((kind for kind in _REGISTERED if isinstance(ensemble, kind)), None)


def custom_reader(ensemble: Any) -> Callable[[Any], Any] | None:
    """Return the user's registered adapter or hook for this ensemble, if any."""
    kind = _described_class(ensemble)
    return None if kind is None else _REGISTERED.get(kind, methodcaller(_HOOK))


def check_is_ensemble(estimator: Any) -> None:
    """Raise an error if the estimator, fitted or not, is not a supported ensemble."""
    if method := own_method(estimator):
        raise TypeError(
            f"{type(estimator).__name__} has its own {method}, so it may preprocess X "
            "or combine its members differently from its base class. Use the base "
            "class (inside a FixedThresholdClassifier, if you need a threshold), or "
            f"describe your class by defining {_HOOK} or calling "
            "skdiversity.members.register_ensemble."
        )
    if not custom_reader(estimator):
        adapter_of(estimator).check()


def check_members_are_models(estimator: Any, job: str) -> None:
    """Check for a supported ensemble whose members each predict y by themselves."""
    check_is_ensemble(estimator)
    if not custom_reader(estimator) and adapter_of(estimator).is_gradient_boosting():
        raise TypeError(
            f"{type(estimator).__name__} is gradient boosting: its rounds correct one "
            f"another and do not predict y individually, which {job} requires. Use the "
            "whole booster as one member of a PoolClassifier or PoolRegressor."
        )


def regresses(model: Any) -> bool:
    """Tell whether a model or a pool, fitted or not, is a regressor."""
    if isinstance(model, FrozenEstimator):
        return regresses(model.estimator)
    if isinstance(model, Pipeline):
        return regresses(model.steps)
    if isinstance(model, list | tuple):  # of models, or of (name, model) pairs
        return len(model) > 0 and regresses(model[-1])
    if is_native_booster(model):
        return adapter_of(model).regresses()
    if hasattr(type(model), "__sklearn_tags__"):
        return is_regressor(model)
    if (reader := custom_reader(model)) and not hasattr(model, "get_params"):
        model = reader(model)  # It cannot be cloned, so it is already fitted.
    return getattr(model, "is_regression", is_untagged_regressor(model))


def stated_outputs(models: list[Any]) -> int | None:
    """Return the number of outputs of fitted regressors, if any of them records it."""
    for model in filter(regresses, models):
        final = unwrap(model)[1]
        if learnt_a_table(final):
            return len(final.coef_)
        if hasattr(final, "n_outputs_"):
            return final.n_outputs_
    return None


def learnt_a_table(model: Any) -> bool:
    """Return whether a linear regressor was fitted on a 2D y, even of one column."""
    return np.ndim(vars(unwrap(model)[1]).get("coef_", 0)) == 2


def own_method(estimator: Any) -> str | None:
    """Return the name of a prediction method that overrides a supported class's."""
    bases, described = type(estimator).__mro__, _described_class(estimator)
    readable = [
        base
        for base in bases
        if (issubclass(base, described) if described else _is_known(base))
    ]
    # These only delegate to the models inside them, so any such method is an override.
    holds = not described and isinstance(estimator, FrozenEstimator | list | tuple)
    for name in ("predict", "predict_proba", "decision_function"):
        owner = _owner(type(estimator), name)
        if name in getattr(estimator, "__dict__", ()):
            owner = None
        elif owner is None or _is_known(owner):
            continue
        if holds or {_owner(base, name) for base in readable} - {None, owner}:
            return name
    return None


def _owner(kind: type, name: str) -> type | None:
    """Return the class from which ``kind`` inherits a method, unless it is abstract."""
    if name in getattr(kind, "__abstractmethods__", ()):
        return None
    return next((base for base in kind.__mro__ if name in vars(base)), None)


def _is_known(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in _LIBRARIES


def peel(estimator: Any, *, fitted: bool = True) -> tuple[list[Any], Any]:
    """Return the Pipelines and wrappers around a model, and the model.

    A fitted calibration with one model per fold is not unwrapped any further.
    """
    layers: list[Any] = []
    while not (custom_reader(estimator) or own_method(estimator)):
        if isinstance(estimator, FrozenEstimator):
            inner = estimator.estimator
        elif isinstance(estimator, Pipeline):
            layers.append(estimator)
            inner = estimator.steps[-1][1]
        elif isinstance(estimator, TransformedTargetRegressor):
            if fitted:
                check_is_fitted(estimator)
            if (
                inner := estimator.regressor_ if fitted else estimator.regressor
            ) is None:
                break
            layers.append(estimator)
        elif isinstance(estimator, (FixedThresholdClassifier, *_FITTED_WRAPPERS)):
            if fitted and isinstance(estimator, _FITTED_WRAPPERS):
                check_is_fitted(estimator)
            inner, *more = (
                wrapped_models(estimator) if fitted else [estimator.estimator]
            )
            if more or inner is None:
                break
            layers.append(estimator)
        elif not _is_search(estimator):
            break
        elif not estimator.refit:
            raise ValueError(
                "A search with refit=False has no best_estimator_ to read members "
                "from. Set refit=True."
            )
        elif fitted:
            check_is_fitted(estimator, "best_estimator_")
            inner = estimator.best_estimator_
        else:
            inner = estimator.estimator
        estimator = inner
    return layers, estimator


def unwrap(estimator: Any, *, fitted: bool = True) -> tuple[list[tuple[str, Any]], Any]:
    """Return the Pipeline steps before the innermost model, and that model."""
    layers, model = peel(estimator, fitted=fitted)
    return [s for p in layers if isinstance(p, Pipeline) for s in p.steps[:-1]], model


def transformers(steps: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Return the steps that are applied at prediction time."""
    return [
        (name, step)
        for name, step in steps
        if step not in (None, "passthrough") and not is_sampler(step)
    ]


def is_sampler(step: Any) -> bool:
    """Return whether a step is a resampler, which is applied only during fit.

    A step that also has ``transform`` counts as a transformer: imbalanced-learn's
    Pipeline rejects it, and scikit-learn's never calls its ``fit_resample``.
    """
    return hasattr(step, "fit_resample") and not hasattr(step, "transform")


def _is_search(estimator: Any) -> bool:
    # Their base class is private, and other libraries' searches follow the name.
    return any(base.__name__.endswith("SearchCV") for base in type(estimator).__mro__)


def without_drawn_rows(member: Any) -> Any:
    """Return the member, or a shallow copy if it is a Pipeline with samplers.

    The copy's samplers are unfitted. A fitted sampler stores the samples that it drew,
    or their indices, although prediction does not use them.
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
    if not is_sampler(step):
        return step
    fresh = clone(step, safe=False)
    # A Pipeline takes these attributes from its first step.
    for name in {"n_features_in_", "feature_names_in_"} & vars(step).keys():
        setattr(fresh, name, getattr(step, name))
    return fresh


def needs_held_out_rows(estimator: Any) -> bool:
    """Return whether pruning a pool will refit a calibration or a tuned threshold."""
    layers = peel(estimator, fitted=False)[0]
    return any(isinstance(layer, _FITTED_WRAPPERS) for layer in layers)


def selects_on_training_rows(estimator: Any) -> bool:
    """Return whether members can be selected on the pool's own training set.

    The members must make errors on it, and no wrapper may need refitting.
    """
    pool = unwrap(estimator, fitted=False)[1]
    share = getattr(pool, "max_samples", None)
    return not needs_held_out_rows(estimator) and (
        bool(getattr(pool, "bootstrap", False))
        or (isinstance(share, float) and share <= 0.8)
        or isinstance(pool, AdaBoostClassifier | AdaBoostRegressor)
        or adapter_of(pool).is_gradient_boosting()
        or getattr(pool, "_errs_on_training_rows", False)
    )


def unique_names(names: list[str]) -> list[str]:
    """Add a numeric suffix to duplicates, as scikit-learn requires unique names."""
    unique: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in unique:
            number += 1
            candidate = f"{name}-{number}"
        unique[candidate] = None
    return list(unique)
