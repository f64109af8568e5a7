"""The one way to fit: all or nothing, seeded, with the user's metadata."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from sklearn import clone, config_context, get_config
from sklearn.ensemble import AdaBoostClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from skdiversity._core.labels import keys

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic(method: Method) -> Method:
    """Run a method that returns ``self`` on a draft, and adopt the draft on success.

    After an error or Ctrl-C the object is as it was. The draft is a shallow
    copy, so the method must rebind attributes and never change one in place.
    A method named ``fit`` starts without the fitted attributes that earlier calls
    added, which ``_learnt`` lists. Those that a subclass set itself stay.
    """
    starts_afresh = method.__name__ == "fit"

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        draft = object.__new__(type(self))
        state = vars(self).copy()
        learnt = state.get("_learnt", [])
        stale = learnt if starts_afresh else []
        for name, value in state.items():
            if not (name in stale or name.startswith("_cached_")):
                vars(draft)[name] = value
        foreign = state.keys() - learnt
        method(draft, *args, **kwargs)
        added = vars(draft).keys() - foreign
        draft._learnt = sorted(name for name in added if name.endswith("_"))
        self.__dict__ = vars(draft)
        return self

    return cast(Method, wrapper)


_KEYED_BY_LABEL = ("class_weight", "sampling_strategy")
_ONE_LABEL = ("pos_label", "constant")
_SCORERS_OF_LABEL_1 = ("average_precision", "f1", "jaccard", "precision", "recall")


def seeded_clone(estimator: Any, seed: int | None, *, override: bool = False) -> Any:
    """Clone, and seed each ``random_state`` inside that is None (or all of them).

    Frozen estimators come back as they are.
    """
    copy = clone(estimator)
    if seed is not None and copy is not estimator:
        names = sorted(
            name
            for name, value in copy.get_params().items()
            if name.split("__")[-1] == "random_state" and (override or value is None)
        )
        copy.set_params(**{name: (seed + i) % 2**31 for i, name in enumerate(names)})
    return copy


def is_frozen(estimator: Any) -> bool:
    """Tell whether a model is used as it is: frozen, or a list of fitted models."""
    if isinstance(estimator, Pipeline):
        steps = [s for _, s in estimator.steps if s not in (None, "passthrough")]
        return all(map(is_frozen, steps))
    return isinstance(estimator, FrozenEstimator | list | tuple)


def holds_frozen_classifier(estimator: Any) -> bool:
    """Tell whether the classifier, or one that it builds on, has its labels already."""
    return any(
        isinstance(part, FrozenEstimator) and hasattr(part, "classes_")
        for part in _parts(estimator)
    )


def needs_codes(estimator: Any) -> bool:
    """Tell whether the classifier takes no labels but 0, 1, 2, ..., as XGBoost's."""
    return any(
        base.__name__ == "XGBClassifier"
        for part in _parts(estimator)
        for base in type(part).__mro__
    )


def needs_labels(estimator: Any) -> bool:
    """Tell whether a member must learn y's own labels.

    The others learn codes, which every library takes and a stock vote can count.
    """
    opaque = any(_hides_label(*item) for item in estimator.get_params().items())
    return holds_frozen_classifier(estimator) or (opaque and not needs_codes(estimator))


def _hides_label(name: str, value: Any) -> bool:
    """Tell whether a setting may name a label where it cannot be translated."""
    setting = name.split("__")[-1]
    if setting == "scoring":
        return value in _SCORERS_OF_LABEL_1 if isinstance(value, str) else bool(value)
    if setting not in ("param_grid", "param_distributions"):
        return False
    return any(
        key.split("__")[-1] in (*_KEYED_BY_LABEL, *_ONE_LABEL, "scoring")
        or (np.iterable(options) and any(hasattr(option, "fit") for option in options))
        for grid in ([value] if hasattr(value, "items") else value)
        for key, options in grid.items()
    )


def _parts(estimator: Any) -> list[Any]:
    """Return the final step, and every setting and estimator inside it."""
    final = final_step(estimator)[1]
    return [
        final,
        *(final.get_params() if hasattr(final, "get_params") else {}).values(),
    ]


def for_codes(estimator: Any, classes: np.ndarray) -> Any:
    """Translate, in place, the labels in the settings of a clone that learns codes."""
    code = {label: position for position, label in enumerate(keys(classes))}
    if holds_frozen_classifier(estimator) and list(code) != list(code.values()):
        raise ValueError(
            "This ensemble fits its members to positions in classes_, but a frozen "
            "classifier predicts the labels that it learnt. Pass it unfrozen, or put "
            "it in a PoolClassifier."
        )
    for name, value in estimator.get_params().items():
        setting, coded = name.split("__")[-1], value
        try:
            if setting in _KEYED_BY_LABEL and isinstance(value, dict):
                # As in scikit-learn, a fold may lack a class if the rest have weights.
                spare = setting == "class_weight" and code.keys() <= value.keys()
                coded = {code[k]: value[k] for k in (code if spare else value)}
            elif setting in _ONE_LABEL and value is not None:
                coded = code[keys(np.ravel(value))[0]]
        except KeyError:
            raise ValueError(
                f"{name}={value!r} names a class that y lacks. Use y's own labels, "
                f"{list(code)[:20]}."
            ) from None
        if coded is not value:
            estimator.set_params(**{name: coded})
    return estimator


def fit_weighted(
    estimator: Any,
    X: Any,
    y: np.ndarray,
    sample_weight: np.ndarray | None,
    groups: np.ndarray | None = None,
) -> Any:
    """Fit ``estimator`` in place, with any weights, and groups if its ``cv`` asks."""
    splitter = get_routing_for_object(getattr(estimator, "cv", None))
    wanted = groups is not None and splitter.consumes("split", ["groups"])
    extra = {"groups": groups} if wanted else {}
    if sample_weight is None:
        estimator.fit(X, y, **extra)
    elif _routes_weights(estimator):
        estimator.fit(X, y, sample_weight=sample_weight, **extra)
    else:
        with config_context(enable_metadata_routing=False):
            estimator.fit(X, y, **{_weight_argument(estimator): sample_weight}, **extra)
    return estimator


def _routes_weights(estimator: Any) -> bool:
    """Tell whether the user has asked metadata routing to deliver the weights."""
    # AdaBoost refuses weights, and any question about them, while routing is on.
    if not get_config()["enable_metadata_routing"] or isinstance(
        final_step(estimator)[1], AdaBoostClassifier
    ):
        return False
    routing = get_routing_for_object(estimator)
    return isinstance(routing, MetadataRouter) and bool(
        routing.consumes("fit", ["sample_weight"])
    )


def final_step(estimator: Any) -> tuple[str, Any]:
    """Return the prefix of the last step's parameters, and that step."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def _weight_argument(estimator: Any) -> str:
    prefix, final = final_step(estimator)
    parameters = inspect.signature(final.fit).parameters.values()
    if not any(
        p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters
    ):
        raise ValueError(
            f"{type(final).__name__} does not accept sample_weight. Fit without "
            "weights, or use an estimator that takes them."
        )
    return f"{prefix}sample_weight"
