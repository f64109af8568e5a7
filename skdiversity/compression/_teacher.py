"""Fit the teacher, and get its predictions in a uniform format."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from skdiversity._core.fitting import (
    fit_rows,
    for_codes,
    is_frozen,
    is_native_booster,
    needs_codes,
    seeded_clone,
    unfrozen,
)
from skdiversity._core.labels import encode
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_proba, count_rows, take_rows
from skdiversity.members._shared import booster_view, holds_fitted, peel

_TYPICAL_MARGIN = 3.0  # logits; a decision function's median margin is scaled to this
_PROBE_ROWS = 2000


@dataclass(frozen=True)
class Teacher:
    """A fitted estimator. ``classes`` is None for regression.

    Its ``answers`` are (n_rows, n_classes) probabilities, or (n_rows, 1) values. If it
    has no ``predict_proba``, its decision function times ``scale`` is used as logits.
    If ``scale`` is None, its predicted labels are one-hot encoded instead.
    """

    estimator: Any
    classes: np.ndarray | None
    scale: float | None = None

    @cached_property
    def model(self) -> Any:
        """The estimator, with scikit-learn's methods even if it is a native Booster."""
        return with_methods(self.estimator)

    def answers(self, X: Any) -> np.ndarray:
        """Return probabilities or values for the rows of X."""
        if self.classes is None:
            values = np.asarray(self.model.predict(X), np.float64)
            if values.size != count_rows(X):
                raise ValueError(
                    f"The teacher's predictions have shape {values.shape}, and only "
                    "one target can be compressed. Compress a model for each target."
                )
            return values.reshape(-1, 1)
        if hasattr(self.model, "predict_proba"):
            return np.asarray(self.model.predict_proba(X), np.float64)
        if self.scale is None:
            return np.eye(len(self.classes))[self.winners(X)]
        return softmax(self.scale * _margins(self.model, X), axis=1)

    def checked_answers(self, X: Any) -> np.ndarray:
        """Return the predictions for real rows, raising an error if any is invalid."""
        answers = self.answers(X)
        if self.classes is not None:
            check_proba(answers, "The teacher's predict_proba")
        elif not np.isfinite(answers).all():
            raise ValueError(
                "The teacher predicts NaN or infinity for some rows. Remove those rows "
                "from the data."
            )
        return answers

    def winners(self, X: Any) -> np.ndarray:
        """Return the predicted labels as indices into ``classes``."""
        labels = np.ravel(self.model.predict(X))
        return encode(labels, self.model.classes_, "The teacher's predictions")


def with_methods(estimator: Any) -> Any:
    """Give a native Booster scikit-learn's methods; return other models unchanged."""
    native = unfrozen(estimator)
    if not is_native_booster(native) or (booster := booster_view(native)) is None:
        return estimator
    model = SimpleNamespace(predict=booster.predict)
    if booster.classes is not None:
        model.classes_, model.decision_function = booster.classes, booster.raw
        if booster.has_proba:
            model.predict_proba = booster.predict_proba
    return model


def innermost(estimator: Any) -> tuple[list[Any], Any]:
    """Return a fitted teacher's Pipelines and wrappers, and the model inside them.

    A skdiversity ensemble is replaced by its scikit-learn export.
    """
    layers, model = peel(estimator)
    if hasattr(type(model), "to_sklearn"):
        with suppress(TypeError, ValueError):  # It cannot be exported.
            inner, model = peel(model.to_sklearn())
            layers += inner
    return layers, model


def fit_teacher(
    estimator: Any, rows: Rows, classes: np.ndarray | None, seed: int | None
) -> Teacher:
    """Fit a clone of the estimator, unless it is frozen."""
    if not is_frozen(estimator):
        estimator = seeded_clone(estimator, seed)
        if classes is not None and needs_codes(estimator):
            rows = replace(rows, y=encode(rows.y, classes, "y").astype(np.intp))
            for_codes(estimator, classes)
        fit_rows(estimator, rows)
        if classes is not None and len(estimator.classes_) != len(classes):
            raise ValueError(
                f"The teacher was fitted on {len(estimator.classes_)} of y's "
                f"{len(classes)} classes. Choose a validation split that leaves every "
                "class in the training set."
            )
    model = with_methods(estimator)
    if hasattr(model, "decision_function") and not hasattr(model, "predict_proba"):
        probe = np.arange(0, len(rows.y), 1 + len(rows.y) // _PROBE_ROWS)
        X = take_rows(rows.X, probe)
        margins = _margins(model, X)
        if classes is not None and margins.shape[1] == len(classes):
            lead = np.median(np.diff(np.sort(margins, axis=1)[:, -2:]))
            agrees = margins.argmax(axis=1) == Teacher(estimator, classes).winners(X)
            if lead > 0 and (len(classes) == 2 or agrees.mean() > 0.9):
                return Teacher(estimator, classes, _TYPICAL_MARGIN / float(lead))
    return Teacher(estimator, classes)


def knows_targets(estimator: Any) -> bool:
    """Return whether a teacher contains an already fitted model or target encoder."""
    return (
        is_frozen(estimator)
        or holds_fitted(estimator)
        or any(
            isinstance(part, FrozenEstimator) and get_tags(part).target_tags.required
            for part in estimator.get_params().values()
        )
    )


def _margins(estimator: Any, X: Any) -> np.ndarray:
    margins = np.asarray(estimator.decision_function(X), np.float64)
    margins = margins.reshape(len(margins), -1)
    return margins if margins.shape[1] > 1 else np.hstack([0 * margins, margins])


def find_cutoff(proba: np.ndarray, winners: np.ndarray) -> float:
    """Return a binary teacher's decision threshold, as a logit.

    It is 0, a probability of 0.5, unless another threshold explains the predicted
    classes ``winners`` clearly better.
    """
    order = np.argsort(proba[:, 1], kind="stable")
    p, second = proba[order, 1], winners[order] == 1
    # The number of errors if all rows from each position onwards are predicted
    # positive.
    errors = np.append(0, np.cumsum(np.where(second, 1, -1))) + (~second).sum()
    low, high = np.append(0, p), np.append(p, 1)
    best = np.where(low < high, errors, len(p) + 1).argmin()
    usual = np.count_nonzero(((p > 0.5) != second) & (np.abs(p - 0.5) > 1e-6))
    if usual <= 2 * errors[best]:
        return 0.0
    return float(logit(np.clip((low[best] + high[best]) / 2, 1e-6, 1 - 1e-6)))


def at_cutoff(proba: np.ndarray, cutoff: float) -> np.ndarray:
    """Shift binary probabilities so that the decision threshold becomes 0.5."""
    if not cutoff:
        return proba
    second = expit(logit(proba[:, 1].clip(0, 1)) - cutoff)
    return np.column_stack([1 - second, second])
