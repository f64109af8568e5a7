"""Thresholds, calibrations and target transforms, kept as scikit-learn's own objects.

``Members.wrappers`` lists the layers around the ensemble, outermost first:

- a threshold, a calibration or a ``TransformedTargetRegressor``, with its inner model
  set to None. A calibration with one model per fold is kept intact until it is pruned;
- for a Pipeline, how many of ``Members.steps`` belong to it, and its last step's name;
- ``NO_DECISIONS``, if the model had no ``decision_function`` but its parent has one.
  A calibration would otherwise use that instead of the probabilities it was fitted on.
"""

import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from skdiversity._predictions import TIE_TOLERANCE
from skdiversity._sklearn_compat import positive_label, with_model, wrapped_models
from skdiversity.members._adapters import adapter_of, transformers
from skdiversity.members._outputs import as_values

NO_DECISIONS = "no decision_function"


def describe(layers: list[Any], model: Any, members: Any) -> list[Any]:
    """Return the wrappers of ``members``, with the layers around their ``model``."""
    wrappers: list[Any] = [
        (len(transformers(layer.steps[:-1])), layer.steps[-1][0])
        if isinstance(layer, Pipeline)
        else with_model(layer, None)
        for layer in layers
    ]
    if (
        is_calibrated(wrappers)
        and not is_calibrated(members.wrappers)
        and hasattr(members.parent, "decision_function")
        and not hasattr(model, "decision_function")
    ):
        wrappers.append(NO_DECISIONS)
    return wrappers + members.wrappers


def fitted_wrappers(wrappers: list[Any]) -> list[Any]:
    """Return the thresholds, calibrations and target transforms."""
    return [wrapper for wrapper in wrappers if isinstance(wrapper, BaseEstimator)]


def transform_target(wrappers: list[Any], y: np.ndarray) -> np.ndarray:
    """Apply the target transforms in ``wrappers`` to y."""
    for wrapper in fitted_wrappers(wrappers):
        if isinstance(wrapper, TransformedTargetRegressor):
            inner = wrapper.transformer_.transform(y.reshape(len(y), -1))
            y = as_values(inner, len(y))
    return y


def restore_target(wrappers: list[Any], values: np.ndarray, axes: int) -> np.ndarray:
    """Invert the target transforms. The first ``axes`` index samples and members."""
    shape = values.shape[:axes]
    for wrapper in reversed(fitted_wrappers(wrappers)):
        table = values.reshape(np.prod(shape), -1)
        values = as_values(wrapper.transformer_.inverse_transform(table), *shape)
    return values


def is_calibrated(wrappers: list[Any]) -> bool:
    return any(isinstance(wrapper, CalibratedClassifierCV) for wrapper in wrappers)


def holds_folds(wrapper: Any) -> bool:
    """Return whether this is a calibration that still has one model per fold."""
    return is_calibrated([wrapper]) and len(wrapped_models(wrapper)) > 1


def outdated(wrappers: list[Any]) -> list[Any]:
    """Return the wrappers without the fitted state that depends on the members."""
    return [_outdated(wrapper) for wrapper in wrappers]


def _outdated(wrapper: Any) -> Any:
    if isinstance(wrapper, CalibratedClassifierCV):
        return clone(copy.copy(wrapper).set_params(estimator=None, ensemble=False))
    if isinstance(wrapper, TunedThresholdClassifierCV):
        wrapper = copy.copy(wrapper)
        for name in ("best_score_", "cv_results_"):
            vars(wrapper).pop(name, None)
    return wrapper


def is_outdated(wrapper: Any) -> bool:
    if isinstance(wrapper, TunedThresholdClassifierCV):
        return not hasattr(wrapper, "best_score_")
    return is_calibrated([wrapper]) and not wrapped_models(wrapper)


def wrap(wrapper: Any, model: Any) -> Any:
    """Return a wrapper around ``model``."""
    if is_outdated(wrapper):
        raise ValueError(
            f"The {type(wrapper).__name__} was fitted to other members and must be "
            "refitted. Prune with a selector, or call Members.refit on held-out data."
        )
    if holds_folds(wrapper):
        return wrapper
    if not isinstance(wrapper, TransformedTargetRegressor):
        check_response(wrapper, model)
    return with_model(wrapper, model)


def check_response(wrapper: Any, model: Any) -> None:
    method = getattr(wrapper, "response_method", "auto")
    methods = ["predict_proba", "decision_function"] if method == "auto" else [method]
    if not any(hasattr(model, name) for name in methods):
        raise ValueError(
            f"The {type(wrapper).__name__} needs {methods[0]}, which is not available "
            "when these members are combined by a different rule. Keep the pool's own "
            "rule (combiner='auto'), or put the wrapper around the selector."
        )


class Bare(ClassifierMixin, BaseEstimator):
    """Members without steps or wrappers, as a fitted classifier."""

    def __init__(self, members: Any, decides: bool, n_jobs: int | None = None) -> None:
        self.members, self.decides, self.n_jobs = members, decides, n_jobs
        self.classes_ = members.classes

    def fit(self, X: Any, y: Any) -> "Bare":
        return self  # wrappers only require the method to exist

    def predict(self, X: Any) -> np.ndarray:
        return self.members.predict(X, n_jobs=self.n_jobs)

    @available_if(lambda self: self.members.combines_proba)
    def predict_proba(self, X: Any) -> np.ndarray:
        return self.members.predict_proba(X, n_jobs=self.n_jobs)

    @available_if(lambda self: self.decides)
    def decision_function(self, X: Any) -> np.ndarray:
        return self.members.decision_function(X)


def wrap_all(wrappers: list[Any], bare: Any, n_jobs: int | None = None) -> Any:
    """Return the members ``bare`` inside all their thresholds and calibrations."""
    decides = hasattr(bare.parent, "decision_function") and NO_DECISIONS not in wrappers
    model = Bare(bare, decides, n_jobs)
    for wrapper in reversed(fitted_wrappers(wrappers)):
        model = wrap(wrapper, model)
    return model


def positive_class(threshold: Any, classes: np.ndarray) -> int:
    """Return the index of the class whose score is compared with the threshold."""
    label = positive_label(threshold)
    return int(label is None or label != classes[0])


def decision_threshold(members: Any, X: Any) -> float | None:
    """Return a binary pool's decision threshold on its combined probability.

    The second class is predicted at or above this value. None means that the more
    probable class is predicted. If the wrappers use another scale, this is the
    threshold that predicts the second class for as many rows of X as they do.
    """
    wrappers = fitted_wrappers(members.wrappers)
    if not wrappers or members.is_regression or len(members.classes) != 2:
        return None
    outer, parent = wrappers[0], members.parent
    if not (
        is_calibrated(wrappers)
        or outer.response_method == "decision_function"
        or adapter_of(parent).combines_itself
    ):
        value = getattr(outer, "best_threshold_", None)
        value = outer.threshold if value is None else value
        value = 0.5 if isinstance(value, str) else float(value)
        return (
            value
            if positive_class(outer, members.classes)
            else 1 - value + TIE_TOLERANCE
        )
    shares = members.predictions(X).combine(members.rule, members.total_weights)[:, 1]
    n_first = np.count_nonzero(members.predict(X) == members.classes[0])
    edges = np.r_[0, np.sort(shares), 1 + 2 * TIE_TOLERANCE]
    return float(edges[n_first : n_first + 2].mean())
