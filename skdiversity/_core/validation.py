"""Checks of parameters, arrays and X. Each error names the cause and the fix."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import check_array, column_or_1d, get_tags, indexable
from sklearn.utils.validation import validate_data

from skdiversity._core.labels import as_array, as_labels
from skdiversity._sklearn_compat import safe_indexing

# Wide enough for probabilities that were rounded or stored in half precision.
SUM_TOLERANCE = 0.02
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def check_option(value: Any, name: str, options: Collection[str]) -> str:
    """Return ``value`` if it is one of the named ``options``."""
    if not (isinstance(value, str) and value in options):
        known = ", ".join(repr(option) for option in options)
        raise ValueError(f"Unknown {name} {value!r}. Choose one of: {known}.")
    return value


def is_auto(value: Any, name: str) -> bool:
    """Return whether a size is "auto", and refuse any other string."""
    if isinstance(value, str) and value != "auto":
        raise ValueError(f"{name} must be a number or 'auto'; got {value!r}.")
    return isinstance(value, str)


def check_flag(value: Any, name: str, fix: str = "") -> bool:
    """Return ``value`` if it is True or False; ``fix`` ends the error otherwise."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}. {fix}".strip())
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
    weights: Any,
    count: int,
    name: str = "sample_weight",
    per: str = "row",
    *,
    signed: bool = False,
) -> np.ndarray | None:
    """Return ``count`` finite, non-negative float64 weights, or None for None.

    If ``signed``, some may be negative as long as their sum is positive.
    """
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
    if not np.isfinite(weights).all() or (
        (weights < 0).any() and not (signed and weights.sum() > 0)
    ):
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
            f"{name} holds NaN, infinite or negative values. Pass probabilities, such "
            "as those from skdiversity.members.predict_members_proba."
        )
    if np.abs(totals - 1).max() > SUM_TOLERANCE:
        raise ValueError(
            f"{name} does not sum to 1 along its last axis. Pass probabilities, with "
            "the members on the second-to-last axis and the classes on the last."
        )


def check_mask(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return ``mask`` as a boolean array of ``shape``."""
    mask = as_array(mask, "mask")
    if mask.dtype != bool or mask.shape != shape:
        raise ValueError(
            f"mask must be boolean of shape {shape}, True where a member's prediction "
            f"should be used; got {mask.dtype} of shape {mask.shape}."
        )
    return mask


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def check_fit_input(
    estimator: Any, X: Any, y: Any, sample_weight: Any = None, *, reset: bool = True
) -> tuple[Any, np.ndarray, np.ndarray | None]:
    """Record or check X's columns; return X (rows indexable), y and weights."""
    X, y = _rows_for(estimator, X, y, "y")
    if not is_regressor(estimator):
        check_learnable(y)
    validate_data(estimator, X, skip_check_array=True, reset=reset)
    return X, y, check_weights(sample_weight, len(y))


def check_held_out(estimator: Any, X_val: Any, y_val: Any) -> tuple[Any, np.ndarray]:
    """Validate X_val and y_val, including against the columns seen in ``fit``."""
    if X_val is None or y_val is None:
        raise ValueError("X_val and y_val go together. Pass both, or neither.")
    X_val, y_val = _rows_for(estimator, X_val, y_val, "y_val")
    validate_data(estimator, X_val, skip_check_array=True, reset=False)
    return X_val, y_val


def _rows_for(estimator: Any, X: Any, y: Any, name: str) -> tuple[Any, np.ndarray]:
    several = get_tags(estimator).target_tags.multi_output
    X, y = check_rows(X, y, name, regression=is_regressor(estimator), warn=not several)
    if y.ndim > 1 and not several:
        raise ValueError(
            f"{name} should be a 1d array, as this {type(estimator).__name__} supports "
            f"only one output; got shape {y.shape}. Fit one estimator per column."
        )
    return X, y


def check_learnable(y: np.ndarray) -> None:
    """Reject labels that scikit-learn's classifiers reject, and say how to fix them."""
    if (
        y.dtype.kind == "S"
        or (y.dtype.kind == "O" and not isinstance(y[0], str))
        or (y.dtype.kind == "f" and float(np.abs(y).max()) >= 2**63)
    ):
        raise ValueError(
            f"Unknown label type: classifiers do not support labels such as {y[0]!r}. "
            "Convert them to integers or strings, for example with y.astype(str)."
        )


def check_rows(
    X: Any, y: Any, name: str = "y", regression: bool = False, *, warn: bool = True
) -> tuple[Any, np.ndarray]:
    """Return X with indexable rows, and y as labels or as finite float targets.

    Targets may have several columns. A single column is flattened, with a warning.
    """
    if y is not None and (column := as_array(y, name)).shape[1:] == (1,):
        y = column_or_1d(column, warn=warn)
    X = as_rows(X)
    y = _as_targets(y, name) if regression and y is not None else as_labels(y, name)
    if count_rows(X) != len(y):
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {count_rows(X)} rows and "
            f"{name} has {len(y)}. Pass one label or target per row of X."
        )
    if len(y) == 0:
        raise ValueError("Found X with 0 sample(s). Pass at least one row.")
    return X, y


def _as_targets(y: Any, name: str) -> np.ndarray:
    try:
        values = as_array(y, name)
        values = values if values.dtype.kind == "c" else np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"A regressor needs numbers in {name}, with no missing values: {error}. "
            "For labels, use a classifier."
        ) from None
    return check_array(values, ensure_2d=False, ensure_min_samples=0, input_name=name)


def as_rows(X: Any) -> Any:
    """Return X in a form whose rows can be counted and picked; frames stay frames."""
    if X is None:
        raise ValueError("X is None. Pass the samples to fit on or predict.")
    if hasattr(type(X), "get_label"):
        raise TypeError(
            f"X is a boosting library's {type(X).__name__}, whose rows cannot be read. "
            "Pass the array, sparse matrix or frame that it was made from."
        )
    (X,) = indexable(X)
    if issparse(X) and X.indices.dtype != np.int32 and max(X.nnz, *X.shape) < 2**31:
        # Trees refuse 64-bit indices.
        X = X.copy()
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X


def count_rows(X: Any) -> int:
    """Return the number of rows of an array, a frame, a sparse matrix or a list."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: Any) -> Any:
    """Pick rows by position from any container, or None from None."""
    return None if X is None else safe_indexing(X, rows)


class Ensemble(BaseEstimator):
    """A placeholder that names the ensemble in scikit-learn's feature errors."""


def check_columns(
    X: Any, names: np.ndarray | None, n_features: int | None, **array_options: Any
) -> Any:
    """Check the columns against ``fit``. With ``array_options``, also convert X."""
    if not array_options and _same_columns(X, names, n_features):
        return X
    fitted: Any = Ensemble()
    if names is not None:
        fitted.feature_names_in_ = names
    if n_features is not None and (array_options or len(getattr(X, "shape", ())) != 1):
        fitted.n_features_in_ = n_features
    return validate_data(
        fitted, X, reset=False, skip_check_array=not array_options, **array_options
    )


def as_tree_input(
    X: Any, names: np.ndarray | None, n_features: int | None, allow_nan: bool
) -> Any:
    """Return X as trees read it: C-ordered float32, or CSR with 32-bit indices."""
    if _same_columns(X, names, n_features) and not issparse(X):
        # scikit-learn's validation would be most of a one-row prediction.
        array = X.to_numpy() if hasattr(X, "columns") else X
        if (
            type(array) is np.ndarray
            and array.dtype.kind in "biuf"
            and array.size
            and -_FLOAT32_MAX <= float(array.min())
            and float(array.max()) <= _FLOAT32_MAX
        ):
            return np.ascontiguousarray(array, dtype=np.float32)
    array = check_columns(
        X,
        names,
        n_features,
        dtype=np.float32,
        order="C",
        accept_sparse="csr",
        ensure_all_finite="allow-nan" if allow_nan and not issparse(X) else True,
    )
    return as_rows(array)


def _same_columns(X: Any, names: np.ndarray | None, n_features: int | None) -> bool:
    """Fast check for the common case, in which no error or warning is needed."""
    if names is None:
        plain = isinstance(X, np.ndarray) or issparse(X)
        return plain and X.shape[1:] == (n_features,)
    columns = getattr(X, "columns", [])
    columns = columns.tolist() if hasattr(columns, "tolist") else columns
    return hasattr(X, "to_numpy") and columns == names.tolist()
