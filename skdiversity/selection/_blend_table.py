"""Read a blender's table: rows by models, of probabilities or of predicted values."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn import metrics

from skdiversity._core.labels import as_array, as_labels, factorize, keys, show_labels
from skdiversity._core.validation import check_flag, check_weights
from skdiversity._predictions import (
    Predictions,
    check_ensemble_shape,
    check_predictions,
)
from skdiversity._sklearn_compat import scorer_parts
from skdiversity.scoring._metric import named_scorers

_MOST_ROWS = 5000  # about as many are read to tell if a model is reversed
_AS_VALUES = "For a regression, pass one of its scorings, such as scoring='r2'."
_AS_CLASSES = (
    "Pass each model's predict_proba, in a dict or in an array of shape (n_samples, "
    "n_members, n_classes)."
)


def read_table(
    y_true: Any,
    y_pred: Any,
    *,
    scoring: Any = None,
    pos_label: Any = None,
    labels: Any = None,
    sample_weight: Any = None,
    rank: bool = False,
) -> tuple[Predictions, list[Any] | None]:
    """Return the checked table, with sorted classes, and its models' names if any.

    A table with two axes holds values if the scoring is a regression's or ``y_true``
    has over two distinct numbers. Otherwise it holds the probability of ``pos_label``.
    """
    values, names = _as_numbers(y_pred)
    y = as_array(y_true, "y_true")
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.ndim != 1:
        raise ValueError(f"y_true must have one target a row; got shape {y.shape}.")
    check_ensemble_shape(values.shape, len(y))
    with np.errstate(all="ignore"):
        is_doubtful = not np.isfinite(values.sum())  # quicker than asking each
    if is_doubtful and not (finite := np.isfinite(values)).all():
        raise ValueError(
            f"y_pred holds NaN or infinite values in {_name(~finite, names)}. "
            "Drop the rows that some model did not predict, such as the first block of "
            "a split in time."
        )
    weights = check_weights(sample_weight, len(y))
    check_flag(rank, "rank")
    if values.ndim == 3:
        if rank or pos_label is not None:
            raise ValueError(
                "rank and pos_label are for a table of one class's probabilities. Pass "
                "y_pred[:, :, 1], or name the classes of the last axis in labels=."
            )
        table = _of_classes(y, values, labels, weights)
        if table.n_classes == 2:
            _warn_of_reversed(
                table.truth, table.values[:, :, 1], table.classes[1:], names
            )
        return table, names
    if labels is not None:
        raise ValueError(
            "labels names the last axis of class probabilities, and y_pred has only "
            "two axes. Name the class that its columns are about with pos_label=."
        )
    _warn_of_target(y, values, names)
    regresses = scores_values(scoring)
    if not regresses:
        if holds_labels(y, values):
            raise ValueError(
                "y_pred holds class labels, and a blend needs probabilities. "
                f"{_AS_CLASSES} To choose voters, use select_members. {_AS_VALUES}"
            )
        if pos_label is not None or _has_classes(y, values):
            return _of_positive(y, values, names, pos_label, rank, weights), names
    if rank or pos_label is not None:
        raise ValueError(
            "rank and pos_label are for two classes, and this is a regression. Leave "
            "them out."
        )
    return Predictions(values, None, _as_targets(y), weights), names


def holds_labels(y: np.ndarray, values: np.ndarray) -> bool:
    """Tell whether a table of numbers holds only whole numbers that occur in ``y``."""
    return bool(
        y.dtype.kind in "biuf"
        and (values[:100] % 1 == 0).all()
        and np.isin(values, y[y % 1 == 0]).all()
    )


def _as_numbers(y_pred: Any) -> tuple[np.ndarray, list[Any] | None]:
    names = list(y_pred.columns) if hasattr(y_pred, "columns") else None
    if isinstance(y_pred, Mapping):
        names = list(y_pred)
        columns = [as_array(column, "y_pred") for column in y_pred.values()]
        if len(shapes := {column.shape for column in columns}) != 1:
            raise ValueError(
                f"The models' predictions have the shapes {sorted(shapes)}. Have each "
                "predict the same rows in the same form."
            )
        y_pred = np.stack(columns, axis=1)
    values = as_array(y_pred, "y_pred")
    if values.shape[2:] == (1,):  # as networks predict
        values = values[:, :, 0]
    if values.ndim not in (2, 3) or values.shape[1] < 2:
        raise ValueError(
            f"y_pred has shape {values.shape}. Pass a row for each sample and a column "
            "for each of at least two models, and any classes on a third axis."
        )
    if values.dtype.kind == "O" and hasattr(y_pred, "isna"):  # float() refuses pd.NA
        values = np.where(y_pred.isna(), np.nan, values)
    try:
        if values.dtype.kind not in "biufO":
            raise TypeError(f"its type is {values.dtype}")
        return values.astype(np.float64, copy=False), names
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"y_pred must hold probabilities or predicted values: {error}. Drop "
            "columns that are no model's, and pass predict_proba in place of labels."
        ) from error


def _name(flags: np.ndarray, names: list[Any] | None) -> str:
    """Name the models that have a flag set in some row."""
    found = np.unique(np.nonzero(flags)[1]).tolist()
    return f"the columns {show_labels([names[i] for i in found] if names else found)}"


def scores_values(scoring: Any) -> bool:
    """Tell whether the leading scorer is one of scikit-learn's for regression."""
    if scoring is None:
        return False
    scorer = next(iter(named_scorers(scoring).values()))
    function = (scorer_parts(scorer) or [scorer])[0]
    # d2_log_loss_score and d2_brier_score live among the classifiers' metrics.
    return getattr(function, "__module__", None) == metrics.r2_score.__module__


def _has_classes(y: np.ndarray, values: np.ndarray) -> bool:
    """Tell labels from targets. Whole numbers are labels beside probabilities."""
    if y.dtype.kind == "O" and not isinstance(y[0], str):
        y = _as_targets(y)
    if y.dtype.kind not in "iuf":
        return True
    if not (y == np.rint(y)).all():
        return False
    return len(np.unique(y)) <= 2 or 0 <= values.min() <= values.max() <= 1


def _as_targets(y: np.ndarray) -> np.ndarray:
    try:
        targets = y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regression needs numbers in y_true, none missing: {error}. For "
            "classes, pass a scoring such as 'neg_log_loss'."
        ) from error
    if not np.isfinite(targets).all():
        raise ValueError("y_true holds NaN or infinite values. Drop those rows.")
    return targets


def _warn_of_target(y: np.ndarray, values: np.ndarray, names: Any) -> None:
    if (
        y.dtype.kind in "biuf"
        and (values[:100] == y[:100, None]).all(axis=0).any()
        and (same := (values == y[:, None]).all(axis=0, keepdims=True)).any()
    ):
        warnings.warn(
            f"y_pred equals y_true in {_name(same, names)}. Drop the target from "
            "the table, and predict rows that a model did not learn from.",
            stacklevel=4,
        )


def _warn_of_reversed(
    is_positive: np.ndarray, values: np.ndarray, label: np.ndarray, names: Any
) -> None:
    """Warn of models whose correlation with the truth is negative beyond chance."""
    step = max(1, len(values) // _MOST_ROWS)
    truth, values = is_positive[::step] * 1.0, values[::step]
    truth, values = truth - truth.mean(), values - values.mean(axis=0)
    limit = max(0.1, 5 / np.sqrt(len(truth))) * np.linalg.norm(truth)
    flags = truth @ values < -limit * np.linalg.norm(values, axis=0)
    if flags.any():
        warnings.warn(
            f"In {_name(flags[None], names)}, what is read as the probability of "
            f"{keys(label)[0]!r} is lowest on that class's rows. Check that every "
            "model gives the classes in the same order, which is sorted by default.",
            stacklevel=4,
        )


def _of_classes(y: Any, values: np.ndarray, labels: Any, weights: Any) -> Predictions:
    table = check_predictions(y, values, labels=labels, sample_weight=weights)
    if (table.truth == table.n_classes).any():
        lacking = np.unique(table.y_true[table.truth == table.n_classes])
        raise ValueError(
            f"y_true holds {show_labels(lacking)}, which labels lacks. Give every "
            "class a column of probabilities."
        )
    order = np.argsort(table.classes)  # as a scorer expects them
    if (order == np.arange(len(order))).all():
        return table
    return Predictions(values[:, :, order], table.classes[order], table.y_true, weights)


def _of_positive(
    y: Any, values: np.ndarray, names: Any, pos_label: Any, rank: bool, weights: Any
) -> Predictions:
    y = as_labels(y, "y_true")
    codes, classes = factorize(y, "y_true")
    if len(classes) != 2:
        raise ValueError(
            f"A column of probabilities serves two classes, and y_true has "
            f"{len(classes)}. {_AS_CLASSES} {_AS_VALUES}"
        )
    if pos_label is not None and pos_label not in keys(classes):
        raise ValueError(
            f"pos_label={pos_label!r} is not among the classes {show_labels(classes)}."
        )
    positive = 1 if pos_label is None else keys(classes).index(pos_label)
    if values.shape[1] == 2 and np.allclose(values.sum(axis=1), 1) and np.ptp(values):
        raise ValueError(
            "The two columns of y_pred sum to 1, as one model's predict_proba does. "
            "Pass a column for each model, such as its predict_proba(X)[:, 1]."
        )
    if rank:
        values = rankdata(values, axis=0) / len(values)
    elif values.min() < 0 or values.max() > 1:
        raise ValueError(
            f"y_pred is outside [0, 1] in {_name((values < 0) | (values > 1), names)}. "
            "Pass probabilities, or blend other scores for AUC with rank=True. "
            f"{_AS_VALUES}"
        )
    mean = values.mean(axis=1)
    if pos_label is None and mean[codes == 1].mean() < mean[codes == 0].mean():
        first, second = keys(classes)
        warnings.warn(
            f"y_pred is read as the probability of {second!r}, but is higher on the "
            f"rows of {first!r}. If it is that class's, pass pos_label={first!r}.",
            stacklevel=4,
        )
    else:
        _warn_of_reversed(codes == positive, values, classes[[positive]], names)
    proba = np.empty((*values.shape, 2))
    proba[:, :, positive], proba[:, :, 1 - positive] = values, 1 - values
    return Predictions(proba, classes, y, weights)
