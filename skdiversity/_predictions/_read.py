"""Infer whether a user's table holds labels, probabilities or regression values.

``task`` is the task implied by the caller's other arguments: "classes", "values"
(regression), or None if unknown.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import stdtrit
from scipy.stats import rankdata

from skdiversity._core.labels import (
    are_missing,
    as_array,
    as_labels,
    factorize,
    keys,
    show_labels,
)
from skdiversity._core.validation import check_flag, check_weights
from skdiversity._core.warn import warn
from skdiversity._predictions._answers import Answers, filled, first_answer
from skdiversity._predictions._container import (
    Predictions,
    check_ensemble_shape,
    check_predictions,
)
from skdiversity._predictions._mixups import either_task_error, look_like_values
from skdiversity._predictions._values import as_reals, has_fractions

_MOST_ROWS = 5000  # about this many rows are used to detect reversed probabilities
_MANY_MISSES = 10
_AS_VALUES = "For regression, pass a regression scoring such as scoring='r2'."
_AS_CLASSES = (
    "Pass each model's predict_proba, in a dict or in an array of shape (n_samples, "
    "n_members, n_classes)."
)


def read_table(
    y_true: Any,
    answers: Answers,
    task: str | None,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
) -> Predictions:
    """Validate any table. Whole numbers are read as labels unless task="values"."""
    values, mask = answers.values, answers.mask
    if mask is not None:
        values = filled(values, mask, first_answer(values, mask))
        answers = replace(answers, values=values)
    if task == "values" or (
        values.ndim == 3
        and np.shape(y_true)[1:] == values.shape[2:] != (1,)
        and not _are_shares(values)
    ):
        return check_predictions(
            y_true, answers, sample_weight=sample_weight, regression=True
        )
    if values.ndim == 2 and has_fractions(values):
        if y_true is not None:
            return read_numbers(
                y_true, answers, task, pos_label=pos_label, sample_weight=sample_weight
            )
        values = as_reals(values, "y_pred")
        if values.min() < 0 or values.max() > 1:
            raise ValueError(
                "y_pred holds regression values, whose errors need y_true. Pass the "
                "true targets."
            )
        answers = replace(answers, values=np.stack([1 - values, values], axis=2))
    return read_classes(y_true, answers, task, sample_weight=sample_weight)


def read_classes(
    y_true: Any,
    answers: Answers,
    task: str | None,
    *,
    sample_weight: Any = None,
    for_values: str = "pass a scoring such as 'r2'",
) -> Predictions:
    """Validate a table of labels, or of probabilities for all the classes."""
    table = check_predictions(y_true, answers, sample_weight=sample_weight)
    if table.kind == "proba":
        if table.n_classes == 2 and y_true is not None:
            positive = table.values[:, :, 1]
            _check_direction(table.truth == 1, positive, table.classes, answers)
    elif (
        task is None
        and answers.labels is None
        and look_like_values(table.y_true, answers.values, answers.mask)
    ):
        raise either_task_error(for_values)
    return table


def read_numbers(
    y_true: Any,
    answers: Answers,
    task: str | None,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    rank: bool = False,
) -> Predictions:
    """Validate a table of probabilities or regression values, and sort any classes.

    A 2D table holds regression values if ``task`` says so, or if ``y_true`` has more
    than two distinct numbers. Otherwise it holds the probability of ``pos_label``.
    """
    answers = replace(answers, values=_as_numbers(answers.values))
    values, names = answers.values, answers.names
    y = as_array(y_true, "y_true")
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.ndim != 1:
        raise ValueError(f"y_true must have one target per row; got shape {y.shape}.")
    check_ensemble_shape(values.shape, len(y))
    with np.errstate(all="ignore"):
        is_doubtful = not np.isfinite(values.sum())  # faster than testing each value
    if is_doubtful and not (finite := np.isfinite(values)).all():
        raise ValueError(
            f"y_pred holds NaN or infinite values in {_name(~finite, names)}. Drop the "
            "rows that some model did not predict, such as the first block of a time "
            "series split."
        )
    weights = check_weights(sample_weight, len(y))
    check_flag(rank, "rank")
    if values.ndim == 3:
        if rank or pos_label is not None:
            raise ValueError(
                "rank and pos_label only apply to a 2D table of one class's "
                "probabilities. Pass y_pred[:, :, 1], or name the classes of the last "
                "axis in labels=."
            )
        return _of_classes(y, answers, weights)
    if answers.labels is not None:
        raise ValueError(
            "labels names the last axis of class probabilities, but y_pred has only "
            "two axes. Use pos_label= to name the class whose probability it holds."
        )
    if task != "values" and _holds_labels(y, values):
        raise ValueError(
            "y_pred holds class labels, but blending needs probabilities. "
            f"{_AS_CLASSES} To select members for a vote, use select_members. "
            f"{_AS_VALUES}"
        )
    if pos_label is None:
        _check_no_copy(y, values, names)
    if task != "values" and (pos_label is not None or _has_classes(y, values)):
        return _of_positive(y, answers, pos_label, rank, weights)
    if rank or pos_label is not None:
        raise ValueError(
            "rank and pos_label only apply to two classes, but this is a regression "
            "task. Leave them out."
        )
    return Predictions(values, None, _as_targets(y), weights, answers.mask)


def _holds_labels(y: np.ndarray, values: np.ndarray) -> bool:
    """Return whether a table's whole numbers all occur in y, or mostly equal it."""
    if y.dtype.kind not in "biuf" or has_fractions(values[:100]):
        return False
    is_known = np.isin(values, y[y % 1 == 0])
    are_hits = (values == y[:, None]) & (values != np.median(y * 1.0))
    return bool(is_known.all() or (is_known.mean() > 0.9 and are_hits.mean() > 0.5))


def _are_shares(values: np.ndarray) -> bool:
    return values.dtype.kind in "biuf" and np.allclose(values[:100].sum(axis=2), 1)


def _as_numbers(values: np.ndarray) -> np.ndarray:
    if values.shape[2:] == (1,):  # neural networks predict a column
        values = values[:, :, 0]
    if values.ndim not in (2, 3) or values.shape[1] < 2:
        raise ValueError(
            f"y_pred has shape {values.shape}. Pass one row per sample and one column "
            "per model, for at least two models, with any classes on a third axis."
        )
    if values.dtype.kind == "O":  # float() refuses pd.NA
        values = np.where(are_missing(values), np.nan, values)
    try:
        if values.dtype.kind not in "biufO":
            raise TypeError(f"its type is {values.dtype}")
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"y_pred must hold probabilities or predicted values: {error}. Drop "
            "columns that contain no model's predictions, and pass the output of "
            "predict_proba instead of labels."
        ) from error


def _name(flags: np.ndarray, names: list[Any] | None) -> str:
    """Name the models that have a flag set in some row."""
    found = np.unique(np.nonzero(flags)[1]).tolist()
    return f"the columns {show_labels([names[i] for i in found] if names else found)}"


def _has_classes(y: np.ndarray, values: np.ndarray) -> bool:
    """Return whether y holds class labels rather than regression targets.

    Whole numbers are labels if there are at most two, or if ``values`` lie in [0, 1].
    """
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
            f"Regression needs numbers in y_true, with no missing values: {error}. For "
            "classification, pass a scoring such as 'neg_log_loss'."
        ) from error
    if not np.isfinite(targets).all():
        raise ValueError("y_true holds NaN or infinite values. Drop those rows.")
    return targets


def _check_no_copy(y: np.ndarray, values: np.ndarray, names: Any) -> None:
    """Reject a column that equals the target, if most of the others are often wrong.

    On a few rows, or on an easy task, a model can be perfect without data leakage.
    """
    if y.dtype.kind not in "biuf" or not (values[:100] == y[:100, None]).all(0).any():
        return
    gaps = np.abs(values - y[:, None])
    same = ~gaps.any(axis=0)
    misses = (gaps[:, ~same] > 0.5 * np.isin(y, (0, 1)).all()).sum(axis=0)
    if same.any() and len(misses) and np.median(misses) >= _MANY_MISSES:
        raise ValueError(
            f"y_pred equals y_true in {_name(same[None], names)}, which suggests data "
            "leakage. Drop the target from the table, and use held-out or out-of-fold "
            "predictions. If a classifier really is perfect, name the class of its "
            "probabilities in pos_label=."
        )


def _check_direction(
    is_second: np.ndarray,
    values: np.ndarray,
    classes: np.ndarray,
    answers: Answers,
    pos_label: Any = None,
) -> None:
    """Reject probabilities of the second class that are higher on rows of the first.

    If the user has named the class, the model may just be a bad one, so only warn.
    """
    step = max(1, len(values) // _MOST_ROWS)
    truth, values = is_second[::step] * 1.0, values[::step]
    if (mask := answers.mask) is not None:  # masked entries must not affect the test
        sums = np.where(mask[::step], values, 0).sum(axis=0)
        values = np.where(mask[::step], values, sums / mask[::step].sum(axis=0).clip(1))
    values = np.column_stack([values, values.mean(axis=1)])
    truth, values = truth - truth.mean(), values - values.mean(axis=0)
    # t-test the correlation with the true class, for each model and for their mean.
    degrees = max(1, len(truth) - 2)
    t = stdtrit(degrees, [1e-6] * (values.shape[1] - 1) + [1e-3])
    limit = np.minimum(-0.1, t / np.sqrt(degrees + t**2)) * np.linalg.norm(truth)
    # A constant model's leave-one-out predictions are also reversed, by 1 / n_samples.
    flags = truth @ values < np.minimum(limit * np.linalg.norm(values, axis=0), -0.3)
    if not flags.any():
        return
    first, second = keys(classes)
    where = f"In {_name(flags[None, :-1], answers.names)}" * bool(flags[:-1].any())
    fault = (
        f"{where or 'In y_pred'}, what is read as the probability of {second!r} is "
        f"higher on the rows of {first!r}."
    )
    if pos_label is not None or answers.labels is not None:
        warn(f"{fault} Check which class each model's probabilities refer to.")
        return
    fix = "name the classes of the last axis, in their order, in labels="
    if answers.values.ndim == 2:
        fix = (
            f"name it: pos_label={first!r}, or pos_label={second!r} if the current "
            "reading is correct"
        )
    raise ValueError(
        f"{fault} Make every model give the probability of the same class, and {fix}."
    )


def _of_classes(y: Any, answers: Answers, weights: Any) -> Predictions:
    table = read_classes(y, answers, "classes", sample_weight=weights)
    if (table.truth == table.n_classes).any():
        lacking = np.unique(table.y_true[table.truth == table.n_classes])
        raise ValueError(
            f"y_true holds {show_labels(lacking)}, which is not in labels. Pass a "
            "column of probabilities for every class."
        )
    order = np.argsort(table.classes)  # as a scorer expects them
    if (order == np.arange(len(order))).all():
        return table
    values = answers.values[:, :, order]
    return Predictions(values, table.classes[order], table.y_true, weights)


def _of_positive(
    y: Any, answers: Answers, pos_label: Any, rank: bool, weights: Any
) -> Predictions:
    values, names = answers.values, answers.names
    y = as_labels(y, "y_true")
    codes, classes = factorize(y, "y_true")
    if len(classes) != 2:
        raise ValueError(
            "One column of probabilities per model only works for two classes, but "
            f"y_true has {len(classes)}. {_AS_CLASSES} {_AS_VALUES}"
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
    pair = classes[[1 - positive, positive]]
    _check_direction(codes == positive, values, pair, answers, pos_label)
    proba = np.empty((*values.shape, 2))
    proba[:, :, positive], proba[:, :, 1 - positive] = values, 1 - values
    return Predictions(proba, classes, y, weights, answers.mask)
