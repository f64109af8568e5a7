"""Convert user input (a DataFrame, dict or array) to an array and an optional mask."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdiversity._core.labels import are_missing, as_array, keys
from skdiversity._core.validation import check_mask, check_option
from skdiversity._predictions._layout import check_layout, check_no_target
from skdiversity._predictions._names import (
    check_row_order,
    class_columns,
    find_classes,
    in_column_order,
    name_order,
    names_of,
)


@dataclass(frozen=True, eq=False)
class Answers:
    """A user's predictions as an array. Only the layout has been validated.

    Parameters
    ----------
    values : (n_samples, n_members, ...) the members' predictions.
    mask : (n_samples, n_members), False where a member abstained, or None.
    names : the members' names, if the input has any.
    labels : the ``labels`` argument, or the class names of the probability columns.
    """

    values: np.ndarray
    mask: Any = None
    names: list[Any] | None = None
    labels: Any = None


def read_answers(
    y_true: Any,
    outputs: Any,
    *,
    mask: Any = None,
    labels: Any = None,
    regression: bool = False,
    name: str = "y_pred",
    **beside: Any,
) -> Answers:
    """Convert predictions to ``Answers``, using their names and index for alignment.

    An ``Answers`` is returned unchanged. ``mask="notna"`` treats missing values as
    abstentions. ``beside`` holds the caller's other per-sample arguments, whose row
    order is checked too.
    """
    if isinstance(outputs, Answers):
        return outputs
    check_row_order(y_true=y_true, **{name: outputs}, mask=mask, **beside)
    names, gaps = names_of(outputs), mask is not None
    if names is None or hasattr(outputs, "iloc"):
        values = as_array(outputs, name, gaps=gaps)
    else:
        parts = [outputs[member] for member in names]
        order = next(filter(None, map(class_columns, parts)), None)
        found = find_classes(parts, None if regression else y_true, labels)
        if found is not None:
            labels, order = found, keys(found)
        elif len(targets := class_columns(y_true) or []) > 1:
            order = targets
        values = _stack([in_column_order(part, order) for part in parts], name, gaps)
    mask = _read_mask(mask, values, names) if gaps and values.ndim > 1 else None
    if values.ndim == 2 and labels is None:
        check_no_target(values, names, y_true, name)
        check_layout(values, names, mask, regression, name)
    return Answers(values, mask, names, labels)


def _stack(parts: list[Any], name: str, gaps: bool) -> np.ndarray:
    """Stack the members' predictions on axis 1, without casting numbers to strings."""
    arrays = [np.atleast_1d(as_array(part, name, gaps=gaps)) for part in parts]
    if len(shapes := {array.shape for array in arrays}) != 1:
        raise ValueError(
            f"{name} is ragged or empty: the members' outputs have the shapes "
            f"{sorted(shapes)}. Every member must predict the same rows in the same "
            "format."
        )
    kinds = {array.dtype.kind for array in arrays}
    is_mixed = len(kinds) > 1 and not kinds <= set("biuf")
    return np.stack(arrays, dtype=object if is_mixed else None).swapaxes(0, 1)


def _read_mask(mask: Any, values: np.ndarray, names: list[Any] | None) -> Any:
    if isinstance(mask, str):
        check_option(mask, "mask", ("notna",))
        return ~are_missing(values).all(axis=tuple(range(2, values.ndim)))
    if (given := names_of(mask)) is None:
        return check_mask(mask, values.shape[:2])
    order = name_order(given, names, "mask")
    if isinstance(mask, Mapping):
        mask = _stack(list(mask.values()), "mask", gaps=False)
    return check_mask(mask, values.shape[:2])[:, order]


def first_answer(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the first unmasked prediction, a fill value that adds no new class."""
    row = mask.any(axis=1).argmax()
    if not mask[row].any():
        raise ValueError(
            "No member answered any row. The mask must be True where a member made a "
            "prediction."
        )
    return values[row, [mask[row].argmax()]]


def filled(values: np.ndarray, mask: np.ndarray, filler: np.ndarray) -> np.ndarray:
    """Return a copy in which the masked entries, whatever they hold, are ``filler``."""
    return np.where(mask if values.ndim == 2 else mask[:, :, None], values, filler)
