"""The map between the user's units and the unit cube.

Bounds are a ``(2, n_features)`` array: each feature's low end, then its high end.
"""

from typing import Any

import numpy as np

from skdiversity._core.warn import warn

_FOLD = 64


def find_bounds(X: np.ndarray, given: Any, before: np.ndarray | None) -> np.ndarray:
    """Return the ``given`` bounds, or else the range of ``X`` and of ``before``."""
    if given is not None:
        bounds = _check_bounds(given, X.shape[1])
        _warn_if_mostly_outside(X, bounds)
    else:
        bounds = _range(X)
        if before is not None:
            np.minimum(bounds[0], before[0], out=bounds[0])
            np.maximum(bounds[1], before[1], out=bounds[1])
    with np.errstate(over="ignore"):
        if np.isinf(bounds[1] - bounds[0]).any():
            raise ValueError("A feature's range overflows float64. Scale X down.")
    return bounds


def check_order(given: Any, names: Any) -> None:
    """Reject bounds given as Series whose index is ``names`` in another order."""
    for end in given if isinstance(given, tuple | list) else ():
        index = list(end.index) if hasattr(end, "iloc") else []
        if index != list(names) and set(index) == set(names):
            raise ValueError(
                "bounds names the columns of X in another order, but is matched by "
                "position. Reorder it, for example with (low[X.columns], "
                "high[X.columns])."
            )


def to_boxes(weights: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the categories' corners, ``(n_categories, 2, n_features)``."""
    low, high = bounds
    u, not_v = np.hsplit(weights, 2)
    lower = low + u * (high - low)
    upper = high - not_v * (high - low)
    # Rounding must not put a zero-width box's lower corner above its upper one.
    return np.stack([np.minimum(lower, upper), np.maximum(lower, upper)], axis=1)


def rescale(weights: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return the weights that give the same boxes under ``new`` bounds."""
    if np.array_equal(old, new):
        return weights
    # A weight is the gap between a face of the box and that of the unit cube.
    span = np.tile(new[1] - new[0], 2)
    added = np.concatenate([old[0] - new[0], new[1] - old[1]])
    gaps = weights * np.tile(old[1] - old[0], 2) + added
    recoded = np.tile(np.repeat([0.0, 1.0], old.shape[1]), (len(weights), 1))
    np.divide(gaps, span, out=recoded, where=span > 0)
    moved = np.tile((old != new).any(axis=0), 2)
    return np.where(moved, recoded.clip(0, 1), weights)


def _range(X: np.ndarray) -> np.ndarray:
    """Return each column's least and greatest value."""
    low = high = X
    if X.flags.c_contiguous and len(X) >= _FOLD:
        # numpy reduces long rows much faster, so lay several end to end first.
        d, odd = X.shape[1], len(X) % _FOLD
        long = X[odd:].reshape(-1, _FOLD * d)
        low = np.vstack([X[:odd], long.min(axis=0).reshape(-1, d)])
        high = np.vstack([X[:odd], long.max(axis=0).reshape(-1, d)])
    return np.array([low.min(axis=0), high.max(axis=0)], dtype=np.float64)


def _check_bounds(given: Any, n_features: int) -> np.ndarray:
    expected = (
        "bounds must be None or a pair (low, high) of finite numbers, or of arrays "
        f"with one number for each of the {n_features} features, with low <= high; "
        f"got {given!r}."
    )
    try:
        low, high = (np.broadcast_to(end, n_features) for end in given)
        bounds = np.array([low, high], dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(expected) from error
    low, high = bounds
    if not np.isfinite(bounds).all() or (low > high).any():
        raise ValueError(expected)
    return bounds


def _warn_if_mostly_outside(X: np.ndarray, bounds: np.ndarray) -> None:
    X = X[:: len(X) // 256 | 1]  # a sample is enough to see a mistake in the units
    outside = np.count_nonzero((X < bounds[0]) | (X > bounds[1]), axis=0)
    if 2 * outside.max() > len(X):
        warn(
            f"Most values of feature {outside.argmax()} lie outside bounds and are "
            "clipped. Widen bounds, or pass bounds=None to learn them from the data.",
        )
