"""The one way to seed and fit the estimator that a user hands us."""

import inspect
from typing import Any

import numpy as np
from sklearn import clone, config_context, get_config
from sklearn.ensemble import AdaBoostClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from skdiversity._core.labels import keys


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


def for_codes(estimator: Any, classes: np.ndarray) -> Any:
    """Re-key, in place, each ``class_weight`` of a clone that will learn codes."""
    code = {label: position for position, label in enumerate(keys(classes))}
    for name, value in estimator.get_params().items():
        if name.split("__")[-1] == "class_weight" and isinstance(value, dict):
            if not value.keys() <= code.keys():
                raise ValueError(
                    f"{name}={value} names a class that y lacks. Key it by y's own "
                    f"labels, {list(code)[:20]}."
                )
            estimator.set_params(**{name: {code[k]: w for k, w in value.items()}})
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
        _final_step(estimator)[1], AdaBoostClassifier
    ):
        return False
    routing = get_routing_for_object(estimator)
    return isinstance(routing, MetadataRouter) and bool(
        routing.consumes("fit", ["sample_weight"])
    )


def _final_step(estimator: Any) -> tuple[str, Any]:
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def _weight_argument(estimator: Any) -> str:
    prefix, final = _final_step(estimator)
    parameters = inspect.signature(final.fit).parameters.values()
    if not any(
        p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters
    ):
        raise ValueError(
            f"{type(final).__name__} does not accept sample_weight. Fit without "
            "weights, or use an estimator that takes them."
        )
    return f"{prefix}sample_weight"
