"""Copy rows with one value changed, keeping the container type of X."""

from typing import Any

import numpy as np
from scipy import sparse

from skdiversity._core.validation import as_rows, take_rows
from skdiversity._synthetic.rows import _gather

_NEW_TEXT = "never seen by the teacher"


def with_cells(X: Any, rows: Any, positions: np.ndarray, donors: np.ndarray) -> Any:
    """Return ``X[rows]``, with column ``positions[i]`` of row i from ``donors[i]``."""
    if sparse.issparse(X):
        return with_stored(X[rows], positions, np.ravel(X[donors, positions]))
    table = np.tile(rows, (X.shape[1], 1))
    table[positions, np.arange(len(rows))] = donors
    return _gather(X, table)


def with_stored(X: Any, positions: np.ndarray, values: np.ndarray | None) -> Any:
    """Set one entry in each row of sparse X, or remove it if ``values`` is None."""
    cells = X.tocoo()
    kept = cells.col != positions[cells.row]
    parts = [[cells.data[kept], cells.row[kept], cells.col[kept]]]
    if values is not None:
        parts.append([values, np.arange(len(values)), positions])
    data, *at = map(np.concatenate, zip(*parts, strict=True))
    return as_rows(type(X)((data, at), shape=X.shape))


def with_blanks(X: Any, positions: np.ndarray, unseen: np.ndarray) -> Any:
    """Return X with a missing value in column ``positions[i]`` of each row i.

    Where ``unseen`` is set, the cell gets a new category instead. A column keeps its
    dtype unless that cannot hold the cell, as when integers get a NaN.
    """
    if sparse.issparse(X):
        return with_stored(X, positions, np.full(len(positions), np.nan))
    if isinstance(X, np.ndarray):
        kind = X.dtype.kind
        X = X.astype(float if kind in "biu" else object if kind in "US" else X.dtype)
        rows = np.arange(len(X))
        X[rows, positions] = "NaT" if kind in "Mm" else np.nan
        if unseen.any():
            X[rows[unseen], positions[unseen]] = _NEW_TEXT
        return X
    is_pandas, X = hasattr(X, "iloc"), take_rows(X, np.arange(len(positions)))
    for j in np.unique(positions).tolist():
        missing, new = (positions == j) & ~unseen, (positions == j) & unseen
        if is_pandas:
            X.isetitem(j, _blank_pandas(X.iloc[:, j], missing, new))
        else:
            X = X.with_columns(_blank_polars(X.to_series(j), missing, new))
    return X


def _blank_pandas(column: Any, missing: np.ndarray, new: np.ndarray) -> Any:
    if new.any():
        category: Any = _NEW_TEXT
        if column.dtype.name == "category":
            known = column.cat.categories
            category = known.max() + 1 if known.dtype.kind in "iuf" else category
            column = column.cat.add_categories([category])
        column = column.mask(new, category)
    return (column.astype(float) if column.dtype == bool else column).mask(missing)


def _blank_polars(column: Any, missing: np.ndarray, new: np.ndarray) -> Any:
    import polars as pl

    name, dtype, cells = column.name, column.dtype, column.to_list()
    if new.any() and dtype == pl.Enum:
        dtype = pl.Enum([*dtype.categories, _NEW_TEXT])
    for row in np.flatnonzero(missing | new):
        cells[row] = _NEW_TEXT if new[row] else None
    return pl.Series(name, cells, dtype)
