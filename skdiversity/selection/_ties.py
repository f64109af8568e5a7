"""Comparisons that treat nearly equal values as tied, so rounding never decides."""

import math
from typing import Any

import numpy as np

TOLERANCE = 1e-11


def lowest(values: np.ndarray) -> np.ndarray:
    """Return the positions of all the values that tie for the lowest."""
    return (~exceeds(values, values.min())).nonzero()[0]


def exceeds(value: np.ndarray | float, other: np.ndarray | float) -> np.ndarray:
    """Tell if ``value`` is above ``other`` by more than rounding."""
    if isinstance(other, float):  # the usual case, and many times quicker than numpy
        scale: Any = 1.0 if math.isinf(other) else max(abs(other), 1.0)
    else:
        scale = np.where(np.isinf(other), 1.0, np.maximum(np.abs(other), 1.0))
    return value > other + TOLERANCE * scale


def levels(values: np.ndarray) -> np.ndarray:
    """Replace each value by its rank, which tied values share."""
    order = np.argsort(values)
    ordered = values[order]
    ranks = np.zeros(len(values), np.intp)
    ranks[order[1:]] = np.cumsum(exceeds(ordered[1:], ordered[:-1]))
    return ranks


def ranking(*keys: np.ndarray) -> np.ndarray:
    """Order positions by the first key, its ties by the next, and last by position."""
    return np.lexsort([levels(key) for key in reversed(keys)])
