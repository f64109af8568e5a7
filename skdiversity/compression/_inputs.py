"""Input validation for CompressedClassifier and CompressedRegressor."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array, check_consistent_length, column_or_1d, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skdiversity._core.fitting import (
    check_metadata,
    class_names,
    is_frozen,
    is_native_booster,
    unfrozen,
)
from skdiversity._core.labels import as_array, as_classes, factorize
from skdiversity._core.row_dependence import originals
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import (
    as_rows,
    check_learnable,
    check_rows,
    check_weights,
    count_rows,
)
from skdiversity._synthetic import concatenate
from skdiversity.compression._teacher import with_methods
from skdiversity.members._shared import booster_view, peel, regresses
from skdiversity.tree._shared import as_table


def check_is_estimator(teacher: Any) -> None:
    """Check that a teacher, frozen or not, is an estimator or a native Booster."""
    frozen, teacher = isinstance(teacher, FrozenEstimator), unfrozen(teacher)
    known = hasattr(type(teacher), "fit") or (
        frozen and isinstance(teacher, BaseEstimator)
    )
    if isinstance(teacher, type) or not (known or is_native_booster(teacher)):
        raise TypeError(
            "estimator must be an instance of a scikit-learn estimator, such as "
            "LGBMClassifier(), a fitted one in a FrozenEstimator, or a native Booster; "
            f"got {teacher!r:.100}. Wrap any other model in a subclass of "
            "BaseEstimator, as shown in the user guide on compression."
        )


def check_teacher(estimator: Any, classifies: bool, labelled: bool) -> Any:
    """Check the teacher's task and return it, frozen if there is no y."""
    check_is_estimator(estimator)
    if not (labelled or is_frozen(estimator)):
        try:
            check_is_fitted(estimator)
        except NotFittedError:
            raise ValueError(
                "A teacher that is not fitted requires y to be passed, but the target "
                "y is None. Pass y, or fit the teacher first."
            ) from None
        estimator = FrozenEstimator(estimator)
    model = unfrozen(estimator)
    task: str | None
    if is_native_booster(model):
        booster: Any = booster_view(model)
        task = "regressor" if regresses(model) else "classifier"
        task = "ranker" if booster.is_ranker else task
    else:
        task = _task(model)
    if task == "outlier_detector":
        raise ValueError(
            "The teacher is an outlier detector. A student matches its teacher only "
            "near the training data, so it would miss outliers, which lie far from it. "
            "Compress a classifier that was fitted on labelled anomalies instead."
        )
    if task == "ranker":
        if labelled or classifies:
            raise ValueError(
                "The teacher is a ranker. Its scores only order the rows within a "
                "query, so neither it nor its student can be scored against y. To "
                "approximate those scores, pass the fitted ranker to "
                "CompressedRegressor and call fit(X) without y. Then check the "
                "student's ranking on your own queries."
            )
    elif task == ("regressor" if classifies else "classifier"):
        raise ValueError(f"The teacher is a {task}. Use Compressed{task.title()}.")
    return estimator


def _task(estimator: Any) -> str | None:
    last = estimator
    with suppress(ValueError):  # a search with refit=False, which predict reports
        last = peel(estimator, fitted=False)[1]
    if any(name.endswith("Ranker") for name in class_names(type(last))):
        return "ranker"
    return get_tags(estimator).estimator_type


def check_inputs(
    compressor: Any,
    teacher: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    validation: tuple[Any, Any, Any],
    X_unlabeled: Any,
    metadata: dict[str, Any],
) -> tuple[Rows, Rows | None, Any, np.ndarray | None]:
    """Return the training, validation and unlabelled data, and the classes.

    If y is None, the fitted teacher's predictions are used as y.
    """
    if y is None:
        y = with_methods(teacher).predict(_check_X(compressor, X, "X"))
        y = np.ravel(y) if np.shape(y)[1:] == (1,) else y
    X, y, weights = _check_rows(compressor, X, y, sample_weight, "")
    if groups is not None:
        check_consistent_length(y, groups := column_or_1d(groups))
    metadata = check_metadata(compressor, metadata)
    rows = Rows(X, y, weights, groups, metadata, regression=is_regressor(compressor))
    held = None
    if any(part is not None for part in validation):
        if validation[0] is None or validation[1] is None:
            raise ValueError("X_val and y_val go together. Pass both, or neither.")
        held = Rows(*_check_rows(compressor, *validation, "_val"))
        held = None if _repeats(rows, held) else held
    if X_unlabeled is not None and count_rows(X_unlabeled):
        X_unlabeled = _check_X(compressor, X_unlabeled, "X_unlabeled")
    else:
        X_unlabeled = None
    classes = _classes(teacher, y) if is_classifier(compressor) else None
    return rows, held, X_unlabeled, classes


def _repeats(rows: Rows, held: Rows) -> bool:
    """Return whether most validation rows are duplicates of training rows."""
    tables = [rows.X, held.X]
    if any(map(issparse, tables)):
        options = {"accept_sparse": True, "ensure_all_finite": False, "dtype": float}
        tables = [csr_array(check_array(table, **options)) for table in tables]
    elif type(rows.X) is not type(held.X):
        tables = [np.asarray(table) for table in tables]
    first = originals(concatenate(*tables), np.append(rows.y, held.y))
    return bool(np.mean(first[len(rows.y) :] < len(rows.y)) > 0.5)


def _check_X(compressor: Any, X: Any, name: str) -> Any:
    if _is_documents(X):
        raise ValueError(
            f"{name} is a list of texts, but a compact model needs 2D input. Put the "
            "vectoriser before the compressor, not inside the teacher. If the texts "
            "are categories, pass them as a column of a DataFrame."
        )
    X = as_rows(as_table(X))
    if 0 in X.shape:
        check_array(np.empty(X.shape), input_name=name)
    try:
        return validate_data(compressor, X, skip_check_array=True, reset=name == "X")
    except ValueError as error:
        raise ValueError(f"{name} must have the same columns as X. {error}") from error


def _is_documents(X: Any) -> bool:
    is_flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return is_flat and isinstance(next(iter(X), None), str)


def _check_rows(
    compressor: Any, X: Any, y: Any, weights: Any, suffix: str
) -> tuple[Any, np.ndarray, np.ndarray | None]:
    X = _check_X(compressor, X, f"X{suffix}")
    shape = y.shape if hasattr(y, "shape") else as_array(y, f"y{suffix}").shape
    if len(shape) > 1 and shape[1:] != (1,):
        raise ValueError(
            f"y{suffix} should be a 1d array; got shape {shape}. Only one target is "
            "supported, so compress a separate model for each target."
        )
    X, y = check_rows(X, y, f"y{suffix}", regression=is_regressor(compressor))
    return X, y, check_weights(weights, len(y), f"sample_weight{suffix}")


def _classes(estimator: Any, y: np.ndarray) -> np.ndarray:
    if not is_frozen(estimator):
        check_learnable(y)
        classes = factorize(y, "y")[1]
    elif hasattr(model := with_methods(estimator), "classes_"):
        classes = as_classes(model.classes_, "The teacher's classes_")
    else:
        raise NotFittedError(
            "The frozen teacher has no classes_. It must be a classifier, and be "
            "fitted before it is frozen."
        )
    if len(classes) < 2:
        raise ValueError(
            "There is only one class. Pass data with at least two classes."
        )
    return classes
