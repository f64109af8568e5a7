"""Rows as one byte a feature, which is what trees are grown on."""

from typing import NamedTuple

import numpy as np

from skdiversity._core.jit import kernel
from skdiversity.tree._nodes import round_down

MISSING = 255
_CUTS_PER_SOURCE = 127
_SAMPLE_ROWS = 2**14


class Binned(NamedTuple):
    """Each row's (n_rows, n_features) bins, and the cuts between the bins."""

    bins: np.ndarray
    cuts: np.ndarray


def choose_cuts(
    X: np.ndarray, features: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    """Return (n_features, 255) ascending thresholds, padded with infinity.

    Half follow the given splits, if any, and half the gaps between X's values.
    """
    order = np.argsort(features.astype(np.min_scalar_type(X.shape[1])), kind="stable")
    ends = np.cumsum(np.bincount(features, minlength=X.shape[1]))
    columns = np.sort(X[:: len(X) // _SAMPLE_ROWS + 1].T, axis=1).astype(np.float64)
    cuts = np.full((X.shape[1], MISSING), np.inf, np.float32)
    for feature, own in enumerate(np.split(thresholds[order], ends[:-1])):
        values = columns[feature]
        gaps = np.flatnonzero(values[:-1] < values[1:])
        middles = round_down(_thin(values[gaps] + values[gaps + 1]) / 2)
        merged = np.union1d(_thin(np.sort(own)), middles)
        cuts[feature, : len(merged)] = merged
    return cuts


def _thin(values: np.ndarray) -> np.ndarray:
    if len(values) <= _CUTS_PER_SOURCE:
        return values
    return values[
        np.arange(_CUTS_PER_SOURCE) * (len(values) - 1) // (_CUTS_PER_SOURCE - 1)
    ]


@kernel
def fill_bins(X: np.ndarray, cuts: np.ndarray, bins: np.ndarray) -> None:
    """Write how many of its feature's cuts each value exceeds, or MISSING for NaN."""
    below = np.empty(len(X), np.uint32)
    values = np.empty(len(X), np.float32)
    for feature in range(X.shape[1]):
        own, step = cuts[feature], 128
        while step > 1 and own[step - 1] == np.inf:
            step //= 2
        for row in range(len(X)):
            values[row], below[row] = X[row, feature], 0
        # Binary searches, all rows in step and without branches.
        while step:
            for row in range(len(X)):
                below[row] += step * (
                    values[row] > own[np.uint32(below[row] + step - 1)]
                )
            step //= 2
        for row in range(len(X)):
            bins[row, feature] = MISSING if np.isnan(values[row]) else below[row]
