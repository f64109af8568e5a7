"""Numeric features for the nearest-neighbour search."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.preprocessing import StandardScaler

from skdiversity._core.validation import take_rows
from skdiversity._synthetic import Dependence
from skdiversity.members import Members
from skdiversity.members._shared import list_splits
from skdiversity.tree._shared import CATEGORY, NUMBER, Column, Columns, as_table, parses

_MOST_CATEGORIES = 32  # of one column; the others share the all-zero code
_FEWEST_ROWS = 5  # per category, so that no stored category identifies a row
_GAP = -2  # the code of a missing category, which is a category like any other
_MOST_PROBED = 1000  # rows, and columns of numbers


def used_columns(members: Members, X: Any) -> np.ndarray:
    """Return the columns of X, after the pool's steps, on which some member depends."""
    X = _as_table(X)
    if members._packed:
        return np.unique(list_splits(members)[0])
    rng, bare = np.random.default_rng(0), members._bare
    X = take_rows(X, np.sort(rng.permutation(X.shape[0])[:_MOST_PROBED]))
    read = bare.predict_members_proba if bare.has_proba else bare.predict_codes
    mix = rng.uniform(1, 2, read(take_rows(X, np.arange(1))).size)

    def ask(rows: Any) -> np.ndarray:  # a number that changes if any output does
        return read(rows).reshape(rows.shape[0], -1) @ mix[:, None]

    columns = Columns.from_data(X)
    # Probing takes time in proportion to the square of the columns that are used.
    numbers = [j for j, column in columns.read.items() if column.kind == NUMBER]
    trusted = np.array(numbers if len(numbers) > _MOST_PROBED else [], np.intp)
    suspects = np.delete(np.arange(X.shape[1]), trusted)
    probe = Dependence(ask, X, ask(X), columns, _MOST_PROBED, rng)
    return np.union1d(trusted, probe.first_used(suspects, len(suspects)))


def fit_scaling(X: Any, used: np.ndarray) -> dict[str, Any]:
    """Learn to give numbers unit variance and to one-hot encode text, as plain data.

    Only the columns at the positions ``used`` count, and nothing is kept of the others.
    """
    if issparse(X):
        scales = np.full(X.shape[1], np.inf)
        scales[used] = StandardScaler(with_mean=False).fit(_finite(X)).scale_[used]
        return {"columns": None, "scale": scales}
    X = _as_table(X)
    found = Columns.from_data(X)
    columns: list[Any] = [None] * X.shape[1]
    common = {}
    for place, j in enumerate(used.tolist()):
        name, kind, levels = found.read[j]
        if levels and all(map(parses, levels)):  # numbers to the members too
            kind, levels = NUMBER, ()
        elif kind == CATEGORY:
            codes = _most_common(found.subset([j]).encode(X)[:, 0])
            levels = tuple(levels[int(code)] for code in codes if code != _GAP)
            common[place] = np.where(codes == _GAP, _GAP, np.cumsum(codes != _GAP) - 1)
        columns[j] = name, kind, levels
    table = _encode(columns, X)
    table[:, np.isnan(table).all(axis=0)] = 0
    scaler = StandardScaler().fit(table)
    return {
        "columns": columns,
        "common": common,
        "mean": scaler.mean_,
        "scale": scaler.scale_,
    }


def scale(scaling: dict[str, Any], X: Any) -> Any:
    """Return the scaled features, with the mean for missing and infinite values."""
    if scaling["columns"] is None:
        X = _finite(X)
        X.data /= scaling["scale"][X.indices]
        X.eliminate_zeros()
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
    return _some(np.hstack([np.delete(numbers, list(common), axis=1), *dummies]))


def _as_table(X: Any) -> Any:
    try:
        return as_table(X)
    except ValueError:
        raise ValueError(
            "The neighbour search needs 2D tabular data, but X is not tabular. Pass a "
            "transformer that converts it as preprocessor=, or use method='knop', "
            "which needs only the members' predictions."
        ) from None


def _some(table: np.ndarray) -> np.ndarray:
    """Give a table with no columns a column of zeros, so all rows are equally near."""
    return table if table.shape[1] else np.zeros((len(table), 1))


def _encode(columns: list[Any], X: Any) -> np.ndarray:
    """Return floats: categories as codes, times as seconds, and NaN if missing."""
    read = {j: Column(*column) for j, column in enumerate(columns) if column}
    table = Columns(len(columns), None, read).encode(X)
    table = _some(np.array(table, np.float64, order="C"))
    table[np.isinf(table)] = np.nan
    return table


def _most_common(codes: np.ndarray) -> np.ndarray:
    found, counts = np.unique(np.nan_to_num(codes, nan=_GAP), return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
    return found[order[counts[order] >= _FEWEST_ROWS]]


def _finite(X: Any) -> csr_array:
    """Return a sparse copy, with zero for missing and infinite values."""
    X = csr_array(X, dtype=np.float64, copy=True)
    X.data[~np.isfinite(X.data)] = 0
    return X
