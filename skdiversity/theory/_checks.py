"""Validation of the accuracies and other parameters of the theory functions."""

from typing import Any

import numpy as np

from skdiversity._core.memory import check_fits
from skdiversity._core.validation import check_count


def check_numbers(values: Any, name: str, low: float = 0.0) -> np.ndarray:
    """Return ``values`` as a float64 array of any shape, all in ``[low, 1]``."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "iufO" or np.ma.is_masked(values):
            raise TypeError(f"got {type(values).__name__} of {array.dtype}")
        array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a number or a regular array of numbers: {error}."
        ) from error
    outside = ~((low <= array) & (array <= 1))
    if outside.any():
        raise ValueError(
            f"{name} must lie in [{low:g}, 1]; got {array[outside][0]}. "
            "Pass fractions, not percentages, and no missing values."
        )
    return array


def check_accuracies(accuracy: Any, n_members: Any, low: int = 1) -> np.ndarray:
    """Return one accuracy per member, from a list or from a number and a count."""
    p = check_numbers(accuracy, "accuracy")
    if n_members is not None:
        n_members = check_count(n_members, "n_members", low)
    if p.ndim == 0:
        if n_members is None:
            raise ValueError(
                "A single accuracy does not determine the number of members. Pass "
                "n_members too, or one accuracy per member."
            )
        check_fits((n_members,), 40, "A list of accuracies", "Pass fewer members.")
        return np.full(n_members, p)
    if p.ndim > 1 or len(p) < low:
        raise ValueError(
            f"accuracy has shape {p.shape}. Pass a flat list of at least {low} "
            "accuracies, one per member, or a single number and n_members."
        )
    if n_members not in (None, len(p)):
        raise ValueError(
            f"accuracy lists {len(p)} members, but n_members={n_members}. "
            "Pass one accuracy per member, or a single number for all."
        )
    return p
