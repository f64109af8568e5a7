"""Regression values: how they are checked and combined."""

from numbers import Real
from typing import Any

import numpy as np

from skdiversity._core.labels import are_missing, as_array, is_missing, missing_error

WEIGHTED_VALUE_RULES = ("mean", "weighted_median")
VALUE_RULES = ("mean", "median", "weighted_median")


def as_reals(values: Any, name: str) -> np.ndarray:
    """Return finite float64 values. Strings are rejected, even numeric ones."""
    values = as_array(values, name)
    if values.dtype == object and all(
        isinstance(item, Real) or is_missing(item) for item in values.flat
    ):
        values = np.where(are_missing(values), np.nan, values)
    elif values.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must hold finite numbers for regression; got {values.dtype}. "
            "Class labels need a measure or a loss for classifiers."
        )
    values = values.astype(np.float64, copy=False)
    if not np.isfinite(values).all():
        if np.isnan(values).any():
            raise missing_error(name, "values, not finite numbers")
        raise ValueError(f"{name} must hold finite numbers, and contains infinity.")
    return values


def has_fractions(values: np.ndarray) -> bool:
    """Tell whether any number in an array of any type is not whole."""
    if values.dtype == object:  # as a frame with columns of several types gives
        return any(isinstance(v, float) and v % 1 > 0 for v in values[:1000].flat)
    return values.dtype.kind == "f" and bool((np.abs(np.modf(values)[0]) > 0).any())


def combine_values(
    values: np.ndarray,
    rule: str,
    weights: np.ndarray | None,
    mask: np.ndarray | None = None,
) -> np.ndarray:
    """Combine values of shape (n_samples, n_members[, n_outputs]), output by output.

    With a ``mask``, a row gets NaN if every member with non-zero weight abstained.
    """
    if values.ndim == 3:
        outputs = values.transpose(2, 0, 1)
        return np.column_stack(
            [combine_values(v, rule, weights, mask) for v in outputs]
        )
    w = np.ones(values.shape[1]) if weights is None else weights
    if mask is not None:
        w, values = w * mask, np.where(mask, values, 0)
    if rule == "mean":
        totals = w.sum(axis=-1)
        sums = values @ w if mask is None else np.einsum("ij,ij->i", values, w)
        return sums / np.where(totals > 0, totals, np.nan)
    # AdaBoost.R2's median is the lowest value that has half the weight at or below it.
    order, rows = np.argsort(values, axis=1), np.arange(len(values))
    below = np.take_along_axis(np.atleast_2d(w), order, axis=1).cumsum(axis=1)
    half = below[:, -1:] / 2
    median = values[rows, order[rows, (below >= half).argmax(axis=1)]]
    if rule == "median":
        median = (median + values[rows, order[rows, (below > half).argmax(axis=1)]]) / 2
    return np.where(half[:, 0] > 0, median, np.nan)
