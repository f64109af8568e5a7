"""Bin features into small integers, on which trees are grown."""

from typing import NamedTuple

import numpy as np

from skdiversity._core.jit import lean_kernel
from skdiversity._core.memory import check_fits
from skdiversity.tree._nodes import round_down

_FEWEST_CUTS, _MOST_CUTS = 127, 2**15 - 1  # from each of the two sources
_SAMPLE_ROWS = 2**14


class Binned(NamedTuple):
    """Each row's (n_rows, n_features) bins, and the cuts between the bins."""

    bins: np.ndarray
    cuts: np.ndarray


def choose_cuts(
    X: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    n_cuts: np.ndarray | int = 0,
) -> np.ndarray:
    """Return each feature's ascending thresholds, padded with infinity.

    Half come from the given splits, if any, and half from the midpoints between X's
    values. The table has 255 columns, unless ``n_cuts`` requests more than 127 of each
    kind for some feature.
    """
    wanted = np.broadcast_to(np.clip(n_cuts, _FEWEST_CUTS, _MOST_CUTS), X.shape[1])
    order = np.argsort(features.astype(np.min_scalar_type(X.shape[1])), kind="stable")
    ends = np.cumsum(np.bincount(features, minlength=X.shape[1]))
    found = []
    for feature, own in enumerate(np.split(thresholds[order], ends[:-1])):
        count = int(wanted[feature])
        stride = len(X) // (_SAMPLE_ROWS * count // _FEWEST_CUTS) + 1
        values = np.sort(X[::stride, feature]).astype(np.float64)
        gaps = np.flatnonzero(values[:-1] < values[1:])
        middles = round_down(_thin(values[gaps] + values[gaps + 1], count) / 2)
        found.append(np.union1d(_thin(np.sort(own), count), middles))
    most = max(map(len, found)) + 1  # the last is always infinite
    width = max(255, 2 ** most.bit_length() - 1)
    check_fits((X.shape[1], width), 4, "The table of cuts", "Use fewer columns.")
    cuts = np.full((X.shape[1], width), np.inf, np.float32)
    for row, own in zip(cuts, found, strict=True):
        row[: len(own)] = own
    return cuts


def bin_type(cuts: np.ndarray) -> np.dtype:
    """Return the smallest type that holds the bins of these cuts."""
    return np.min_scalar_type(cuts.shape[1])


def _thin(values: np.ndarray, count: int) -> np.ndarray:
    if len(values) <= count:
        return values
    return values[np.arange(count) * (len(values) - 1) // (count - 1)]


def fill_bins(X: np.ndarray, cuts: np.ndarray, bins: np.ndarray) -> None:
    """Write how many cuts each value exceeds, or the dtype's maximum for NaN.

    The width of ``cuts`` is one less than a power of two.
    """
    values, below = np.empty(len(X), np.float32), np.empty(len(X), np.uint32)
    _fill_bins(X, cuts, np.iinfo(bins.dtype).max, values, below, bins)


@lean_kernel
def _fill_bins(
    X: np.ndarray,
    cuts: np.ndarray,
    missing: int,
    values: np.ndarray,
    below: np.ndarray,
    bins: np.ndarray,
) -> None:
    for feature in range(X.shape[1]):
        own, step = cuts[feature], (cuts.shape[1] + 1) // 2
        while step > 1 and own[step - 1] == np.inf:
            step //= 2
        for row in range(len(X)):
            values[row], below[row] = X[row, feature], 0
        # Branchless binary search, on all rows in lockstep.
        while step:
            for row in range(len(X)):
                below[row] += step * (
                    values[row] > own[np.uint32(below[row] + step - 1)]
                )
            step //= 2
        for row in range(len(X)):
            bins[row, feature] = missing if np.isnan(values[row]) else below[row]
