"""Checks of parameters and arrays. Each error names the cause and the cure."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from skdiversity._core.labels import as_array

# Wide enough for probabilities that were rounded or stored in half precision.
SUM_TOLERANCE = 0.02


def check_option(value: Any, name: str, options: Collection[str]) -> str:
    """Return ``value`` if it is one of the named ``options``."""
    if not (isinstance(value, str) and value in options):
        known = ", ".join(repr(option) for option in options)
        raise ValueError(f"Unknown {name} {value!r}. Choose one of: {known}.")
    return value


def check_flag(value: Any, name: str, cure: str = "") -> bool:
    """Return ``value`` if it is True or False; ``cure`` ends the error otherwise."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}. {cure}".strip())
    return bool(value)


def check_count(value: Any, name: str, low: int = 1) -> int:
    """Return ``value`` if it is an integer of at least ``low``."""
    if not _is_number(value, Integral) or value < low:
        raise ValueError(f"{name} must be an integer of at least {low}; got {value!r}.")
    return int(value)


def check_real(
    value: Any,
    name: str,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    ends: str = "[]",
) -> float:
    """Return ``value`` if it is a finite number in a range, such as ``ends="(]"``."""
    if _is_number(value, Real) and math.isfinite(value):
        above = value >= low if ends[0] == "[" else value > low
        below = value <= high if ends[1] == "]" else value < high
        if above and below:
            return float(value)
    raise ValueError(
        f"{name} must be a finite number in {ends[0]}{low:g}, {high:g}{ends[1]}; "
        f"got {value!r}."
    )


def check_n_members(n_members: Any, pool_size: int, low: int = 1) -> int:
    """Turn a count, or a fraction of the pool, into a count of at least ``low``.

    A fraction is rounded to the nearest count, and raised to ``low`` if need be.
    """
    if _is_number(n_members, Integral):
        if low <= n_members <= pool_size:
            return int(n_members)
    elif _is_number(n_members, Real) and 0 < n_members <= 1 and low <= pool_size:
        return max(low, math.floor(n_members * pool_size + 0.5))
    raise ValueError(
        f"n_members={n_members!r} is out of range for a pool of {pool_size}. Pass an "
        f"integer from {low} to {pool_size}, or a fraction in (0, 1]."
    )


def check_weights(
    weights: Any, count: int, name: str = "sample_weight", per: str = "row"
) -> np.ndarray | None:
    """Return ``count`` finite, non-negative float64 weights, or None for None."""
    if weights is None:
        return None
    try:
        weights = np.asarray(weights, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold one number per {per}: {error}") from error
    if weights.shape != (count,):
        raise ValueError(
            f"{name} has shape {weights.shape}, expected ({count},). "
            f"Pass one weight per {per}."
        )
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError(
            f"{name} holds NaN, infinite or negative values. "
            f"Use a weight of 0 to leave a {per} out."
        )
    if not weights.any():
        raise ValueError(
            f"{name} is zero everywhere. Give at least one {per} a weight above zero."
        )
    return np.ascontiguousarray(weights)


def check_proba(proba: np.ndarray, name: str = "y_pred") -> None:
    """Refuse values that are not distributions along the last axis."""
    if not proba.size:
        return
    if proba.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold probabilities; got dtype {proba.dtype}.")
    totals = np.einsum("...k->...", proba, dtype=np.float64, casting="unsafe")
    if not (proba.min() >= 0 and np.isfinite(totals).all()):
        raise ValueError(
            f"{name} holds NaN, infinite or negative values. Pass probabilities, as "
            "skdiversity.members.predict_members_proba gives."
        )
    if np.abs(totals - 1).max() > SUM_TOLERANCE:
        raise ValueError(
            f"{name} does not sum to 1 along its last axis. Pass probabilities, with "
            "the members on the last axis but one and the classes on the last."
        )


def check_mask(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return ``mask`` as a boolean array of ``shape``."""
    mask = as_array(mask, "mask")
    if mask.dtype != bool or mask.shape != shape:
        raise ValueError(
            f"mask must be boolean of shape {shape}, True where a row counts for a "
            f"member, as when out of bag; got {mask.dtype} of shape {mask.shape}."
        )
    return mask


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
