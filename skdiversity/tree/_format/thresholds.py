"""Thresholds that take few bits to write."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


def shortest_between(low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """Return the number with the fewest binary digits in each ``[low, high)``.

    As a threshold it separates ``low`` from ``high``, which must be finite. If it is a
    float32, it also separates them after they are rounded to float32.
    """
    low, high = np.asarray(low, np.float64), np.asarray(high, np.float64)
    with np.errstate(over="ignore"):
        found = _shortest(low, high)
        # Float32 would round `high` down onto this threshold: take a lower one, or
        # failing that the longer neighbour, which makes the model compare in float64.
        merged = high.astype(np.float32) == found
        below = _shortest(low, np.where(low < found, found, high))
        above = np.nextafter(found, np.inf)
        above = _shortest(np.where(above < high, above, low), high)
    return np.where(merged, np.where(low < found, below, above), found) + 0.0


def _shortest(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Round ``low`` up to ever finer powers of two, until it is below ``high``."""
    exponent = np.frexp(np.maximum(np.abs(low), np.abs(high)))[1]
    found, waiting = low.copy(), np.ones(low.shape, bool)
    for digits in range(54):
        units = np.ceil(np.ldexp(low, digits - exponent))
        rounded = np.ldexp(units, exponent - digits)
        fits = waiting & (low <= rounded) & (rounded < high)
        found, waiting = np.where(fits, rounded, found), waiting & ~fits
        if not waiting.any():
            break
    return found


class Grid(NamedTuple):
    """The multiples of ``2**exponent`` that have at most ``digits`` binary digits.

    Its points are numbered in order, with 0 for zero. The grid is even near zero and
    geometric far from it, so it suits both uniform and skewed columns.
    """

    exponent: int
    digits: int

    @classmethod
    def holding(cls, values: Iterable[float]) -> Grid:
        """Return the coarsest grid on which all the values lie."""
        parts = [split_float(value) for value in values if value]
        return cls(
            min((exponent for _, exponent in parts), default=0),
            max((odd.bit_length() for odd, _ in parts), default=1),
        )

    def point(self, value: float) -> int:
        """Return the index of a value that lies on the grid."""
        if not value:
            return 0
        shift = max(0, math.frexp(value)[1] - self.exponent - self.digits)
        units = int(math.ldexp(abs(value), -self.exponent - shift))
        return ((shift << (self.digits - 1)) + units) * (1 if value > 0 else -1)

    def value(self, point: int) -> float:
        """Return the value at an index; OverflowError if it exceeds float64."""
        shift = max(0, (abs(point) >> (self.digits - 1)) - 1)
        units = abs(point) - (shift << (self.digits - 1))
        return math.copysign(math.ldexp(units, self.exponent + shift), point)


def split_float(value: float) -> tuple[int, int]:
    """Return the odd m and the e for which ``value == m * 2**e``, or two zeros."""
    numerator, denominator = float(value).as_integer_ratio()
    zeros = max(0, (numerator & -numerator).bit_length() - 1)
    return numerator >> zeros, zeros - denominator.bit_length() + 1
