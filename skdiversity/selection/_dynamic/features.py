"""The user's rows as numbers, among which neighbours can be looked for."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.preprocessing import StandardScaler

from skdiversity.tree._columns import (
    CATEGORY,
    NUMBER,
    Column,
    Columns,
    _parses,
    as_table,
)

_MOST_CATEGORIES = 32  # of one column; the others share the all-zero code
_GAP = -2  # the code of a missing category, which is a category like any other


def fit_scaling(X: Any) -> dict[str, Any]:
    """Learn to give numbers unit variance and to one-hot encode text, as plain data."""
    if issparse(X):
        scaler = StandardScaler(with_mean=False).fit(_finite(X))
        return {"columns": None, "scale": scaler.scale_}
    try:
        X = as_table(X)
    except ValueError:
        raise ValueError(
            "Neighbours are looked for in a table of rows and columns, and X is none. "
            "Pass a transformer that makes one as preprocessor=, or use "
            "method='knop', which reads only the members' outputs."
        ) from None
    # Categories that are all numbers are numbers to the members too.
    columns = [
        (name, NUMBER, ())
        if levels and all(map(_parses, levels))
        else (name, kind, levels)
        for name, kind, levels in Columns.from_data(X).read.values()
    ]
    table = _encode(columns, X)
    common = {
        j: _most_common(table[:, j])
        for j, (_, kind, _) in enumerate(columns)
        if kind == CATEGORY
    }
    table[:, np.isnan(table).all(axis=0)] = 0
    scaler = StandardScaler().fit(table)
    return {
        "columns": columns,
        "common": common,
        "mean": scaler.mean_,
        "scale": scaler.scale_,
    }


def scale(scaling: dict[str, Any], X: Any) -> Any:
    """Return the rows' features. A gap or an infinite number becomes the mean."""
    if scaling["columns"] is None:
        X = _finite(X)
        X.data /= scaling["scale"][X.indices]
        return X
    table, common = _encode(scaling["columns"], as_table(X)), scaling["common"]
    numbers = (table - scaling["mean"]) / scaling["scale"]
    numbers[np.isnan(numbers)] = 0
    if not common:
        return numbers
    codes = np.nan_to_num(table[:, list(common)], nan=_GAP).T
    dummies = [
        c[:, None] == kept for c, kept in zip(codes, common.values(), strict=True)
    ]
    return np.hstack([np.delete(numbers, list(common), axis=1), *dummies])


def _encode(columns: list[tuple], X: Any) -> np.ndarray:
    """Return floats: categories as codes, times as seconds, and NaN for a gap."""
    read = {j: Column(*column) for j, column in enumerate(columns)}
    table = np.array(Columns(len(read), None, read).encode(X), np.float64, order="C")
    table[np.isinf(table)] = np.nan
    return table


def _most_common(codes: np.ndarray) -> np.ndarray:
    found, counts = np.unique(np.nan_to_num(codes, nan=_GAP), return_counts=True)
    return found[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]


def _finite(X: Any) -> csr_array:
    """Return a sparse copy, with zero in the gaps."""
    X = csr_array(X, dtype=np.float64, copy=True)
    X.data[~np.isfinite(X.data)] = 0
    return X
