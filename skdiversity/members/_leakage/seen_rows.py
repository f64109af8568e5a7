"""Detect whether a model is already fitted, and whether X was in its training set.

High accuracy is not evidence of data leakage, because the task may be easy. These
checks look for traces that the training set leaves inside a model, such as leaf counts.
Finding none does not prove that the data is held out.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree

from skdiversity._core.fitting import is_native_booster, seeded_clone
from skdiversity._core.labels import look_up
from skdiversity._core.validation import check_rows
from skdiversity._sklearn_compat import safe_indexing, wrapped_models
from skdiversity.members._adapters import (
    needs_held_out_rows,
    peel,
    regresses,
    transformers,
)
from skdiversity.members._families.boosters.base import read_booster
from skdiversity.members._leakage.cross_fitting import as_in_fit
from skdiversity.members._leakage.out_of_bag import can_be_training_rows, drawn_rows
from skdiversity.members._leakage.traces import (
    LeafCensus,
    are_close,
    err_only_out_of_bag,
    fills_first_tree,
    stored_rows,
)
from skdiversity.members._members import Members, get_members
from skdiversity.members._wrappers import transform_target

_MOST_MEMBERS, _MOST_STAND_INS = 50, 10
_SEEN = "These rows look like the members' training rows: {}. {}"


def why_seen(
    estimator: Any, X: Any, y: np.ndarray, codes: np.ndarray | None = None
) -> str | None:
    """Return evidence that a fitted model, or part of it, was trained on X, or None.

    ``codes`` are the members' predictions on X, if they have already been computed.
    """
    X, y = check_rows(X, y, regression=regresses(estimator), warn=False)
    if (members := _as_ensemble(estimator)) is None:
        return _in_model(estimator, X, y, None)
    if found := _in_members(members, X, y):
        return found
    if as_in_fit(members, X, y)[0] is not members:
        return "refitting a pipeline step on them reproduces its state"
    return _in_bags(estimator, members, X, y, codes)


def why_seen_unlabelled(estimator: Any, X: Any) -> str | None:
    """Apply :func:`why_seen` to an ensemble of classifiers when y is not available.

    A forest predicts the true labels on its training set, so each member's predictions
    are tried in place of y. Members that are single trees are skipped, because a tree
    would always appear to predict its own output perfectly.
    """
    members = get_members(estimator)
    if members.boosting:
        return None
    others = [
        k
        for k, model in enumerate(members.estimators[:_MOST_STAND_INS])
        if not isinstance(peel(model)[1], BaseDecisionTree)
    ]
    answers: Any = members.predict_members(X).T[others] if others else []
    return next(filter(None, (why_seen(estimator, X, y) for y in answers)), None)


def why_seen_frozen(estimator: Any, X: Any, y: np.ndarray) -> str | None:
    """Apply :func:`why_seen` to the frozen models inside an unfitted estimator."""
    if not holds_fitted(estimator):
        return None
    if _is_fitted(estimator):
        return why_seen(estimator, X, y)
    if isinstance(estimator, Pipeline):
        first, *later = transformers(estimator.steps)
        found = why_seen_frozen(first[1], X, y)
        if found or not any(holds_fitted(step) for _, step in later):
            return found
        X = seeded_clone(first[1], 0).fit(X, y).transform(X)
        return why_seen_frozen(Pipeline(later), X, y)
    if isinstance(estimator, ColumnTransformer):
        found_in = (
            why_seen_frozen(part, _columns_of(X, columns), y)
            for _, part, columns in estimator.transformers
            if holds_fitted(part)
        )
        return next(filter(None, found_in), None)
    for part in _parts(estimator):
        if found := why_seen_frozen(part, X, y):
            return found
    return None


def holds_fitted(estimator: Any) -> bool:
    """Return whether an estimator contains a fitted predictor that survives cloning."""
    return _is_fitted(estimator) or any(map(holds_fitted, _parts(estimator)))


def thawed(estimator: Any) -> Any:
    """Return an unfitted clone, in which frozen predictors are unfitted too."""
    if isinstance(estimator, FrozenEstimator) and _is_fitted(estimator):
        return thawed(getattr(estimator, "best_estimator_", estimator.estimator))
    if isinstance(estimator, list | tuple):
        return type(estimator)(map(thawed, estimator))
    if is_native_booster(estimator):
        raise TypeError("A native Booster cannot be fitted again.")
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        return estimator
    copy = seeded_clone(estimator, None)
    for name, value in copy.get_params(deep=False).items():
        if any(map(holds_fitted, _estimators_in(value))):
            copy.set_params(**{name: thawed(value)})
    return copy


@contextmanager
def refitting(thaw: bool = True) -> Iterator[None]:
    """Re-raise a failure to fit a :func:`thawed` model as a data leakage error."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if not thaw:
            raise
        raise ValueError(
            "These are the training rows of a frozen model. A clone is therefore "
            "needed for validation, but it could not be fitted on part of them: "
            f"{error} Pass held-out data that the model was not fitted on."
        ) from error


def refuse_seen(why: str | None, advice: str) -> None:
    """Raise an error if ``why`` gives evidence of data leakage."""
    if why:
        raise ValueError(_SEEN.format(why, advice))


def check_refit_rows(estimator: Any, X: Any, y: np.ndarray, *, known: bool) -> None:
    """Raise an error if a wrapper would be refitted on the pool's training set.

    ``known`` means that X is known to be that set, so it need not be detected.
    """
    if needs_held_out_rows(estimator):
        refuse_seen(
            "the pool was fitted on them" if known else why_seen(estimator, X, y),
            "A calibration or threshold that is refitted on them would be far off on "
            "new data. Pass held-out data as X_val and y_val, or an unfitted pool with "
            "validation='auto'.",
        )


def _is_fitted(estimator: Any) -> bool:
    """Return whether this is a prefitted predictor, excluding frozen transformers."""
    if isinstance(estimator, FrozenEstimator):
        predicts = hasattr(estimator, "classes_") or regresses(estimator)
        if hasattr(estimator, "predict") and predicts:
            return True
        # A list, a native Booster or a registered type need not have those attributes.
        return not hasattr(estimator, "transform") and bool(_as_ensemble(estimator))
    return isinstance(estimator, list | tuple) or is_native_booster(estimator)


def _columns_of(X: Any, columns: Any) -> Any:
    return safe_indexing(X, columns(X) if callable(columns) else columns, axis=1)


def _parts(estimator: Any) -> list[Any]:
    if isinstance(estimator, FrozenEstimator) or not hasattr(estimator, "get_params"):
        return []
    return _estimators_in(list(estimator.get_params(deep=False).values()))


def _estimators_in(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [found for item in value for found in _estimators_in(item)]
    is_model = hasattr(value, "get_params") and not isinstance(value, type)
    return [value] if is_model else []


def _as_ensemble(model: Any) -> Members | None:
    try:
        members = get_members(model)
    except (TypeError, ValueError):
        return None
    # A member of a LightGBM forest is a one-member forest; avoid infinite recursion.
    is_itself = type(members.estimators[0]) is type(model) and len(members) == 1
    return None if is_itself else members


def _in_model(
    model: Any, X: Any, y: np.ndarray, trees: LeafCensus | None
) -> str | None:
    """Check one model for evidence of leakage, through its Pipelines and wrappers."""
    layers, model = peel(model)
    for layer in layers:
        if isinstance(layer, Pipeline):
            for _, step in transformers(layer.steps[:-1]):
                is_pool = hasattr(step, "predict") and _as_ensemble(step) is not None
                if is_pool and (why := why_seen(step, X, y)):
                    return why
                X = step.transform(X)
        elif regresses(layer):
            y, trees = transform_target([layer], y), None
    if isinstance(model, BaseDecisionTree):
        return (trees or LeafCensus(y, regresses(model))).add(model, X)
    if isinstance(model, CalibratedClassifierCV):
        trees = LeafCensus(y, regression=False)
        found = (_in_model(fold, X, y, trees) for fold in wrapped_models(model))
        return next(filter(None, found), None)
    return (
        stored_rows(model, X) if _as_ensemble(model) is None else why_seen(model, X, y)
    )


def _in_members(members: Members, X: Any, y: np.ndarray) -> str | None:
    regression = members.is_regression
    if members.boosting == "gradient":
        booster, X = read_booster(members.parent), members._inputs.for_ensemble(X)
        return fills_first_tree(booster, X, 1 if regression else len(members.classes))
    X, y = members._prepare(X), members._inner_target(y)
    codes = y if regression else _codes(members, y)
    trees, asked = LeafCensus(y, regression), set()
    for member, encoded in zip(
        members._outputs.members[:_MOST_MEMBERS], members.encoded, strict=False
    ):
        model = peel(member.estimator)[1]
        # They share a training set, so one member of a type is enough.
        if members.as_array:
            is_tree = isinstance(model, BaseDecisionTree)
            if trees.refuted if is_tree else type(model) in asked:
                continue
            asked.add(type(model))
        elif trees.refuted:
            trees = LeafCensus(y, regression)
        rows = member.own_columns(X)
        if found := _in_model(member.estimator, rows, codes if encoded else y, trees):
            return found
    return None


def _in_bags(
    estimator: Any, members: Members, X: Any, y: np.ndarray, outputs: np.ndarray | None
) -> str | None:
    """Compare the rows with the bootstrap samples, if the members had any."""
    try:
        drawn = drawn_rows(estimator, members)
    except ValueError:
        return None
    is_deep = members._packed and members.estimators[0].get_n_leaves() >= 16
    if is_deep and can_be_training_rows(members, X, drawn, np.full(len(y), True)):
        return "they match the leaf counts of the trees' bootstrap samples"
    if members.is_regression:
        outputs = members.predict_members(X) if outputs is None else outputs
        wrong = ~are_close(outputs, y[:, None], y, 2)
    else:
        outputs = members.predict_codes(X) if outputs is None else outputs
        wrong = outputs != _codes(members, y)[:, None]
    # If the members overfit, most of them are right on every training sample.
    outvoted = np.mean(2 * wrong.sum(axis=1) > len(drawn)) > 0.005
    if (members.is_regression or not outvoted) and err_only_out_of_bag(drawn, wrong):
        return (
            "the members make errors only on rows that match their out-of-bag samples"
        )
    return None


def _codes(members: Members, y: np.ndarray) -> np.ndarray:
    labels, places = np.unique(y, return_inverse=True)
    return look_up(labels, members.classes, -1)[places]
