"""Detect two kinds of dependence between rows: duplicates and ordering."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.special import betainc

from skdiversity._core.validation import take_rows
from skdiversity._sklearn_compat import safe_indexing

# With fewer distinct rows than this, or for a row that makes up more than one in this
# many, repeats are treated as levels of a category rather than as duplicates.
_FEW_LEVELS = 20
_CHANCE_REPEATS = 0.01  # a duplicate's expected count by chance must be below this
_OTHER_TARGETS = 0.1  # no duplicates if a larger share of repeats differ in target
_WORDS = 5  # a text with this many words does not recur by chance
_MOST_ROWS, _MOST_SPARSE_COLUMNS = 5000, 200
# Row order distorts folds if it explains this share of a variance, at this p-value.
_SHARE_OF_VARIANCE, _LUCK = 0.1, 1e-6


def originals(X: Any, y: np.ndarray) -> np.ndarray:
    """Return the index of each row's first exact duplicate, which may be itself.

    Rows with a few discrete columns repeat naturally, and new data will repeat them
    too. A repeated row therefore only counts as a duplicate if its values would be very
    unlikely with independent columns, and if repeated rows nearly always have the same
    target.
    """
    own = np.arange(len(y))
    firsts, keys = np.unique(_row_keys(X), return_index=True, return_inverse=True)[1:]
    first = firsts[keys]
    repeats = first != own
    if len(firsts) < _FEW_LEVELS or not repeats.any():
        return own
    differs = (y != y[first]).reshape(len(y), -1).any(axis=1)
    if differs[repeats].mean() > _OTHER_TARGETS:
        return own
    distinct = take_rows(X, firsts)
    expected = np.full(len(firsts), float(len(y)))
    for column in _columns(distinct):
        levels = _levels(column)
        expected *= np.bincount(levels)[levels] / len(firsts)
    if not hasattr(X, "columns") and isinstance(next(iter(distinct)), str):
        expected[[len(str(text).split()) >= _WORDS for text in distinct]] = 0
    is_copy = (expected < _CHANCE_REPEATS) & (np.bincount(keys) <= len(y) / _FEW_LEVELS)
    return np.where(is_copy[keys], first, own)


def why_ordered(X: Any, y: np.ndarray, folds: np.ndarray, regression: bool) -> str:
    """Describe how the row order makes the ``folds`` differ, or return "".

    For regression, the folds differ if their targets do. Stratified folds have the same
    class proportions, so they differ if a feature that separates the classes does.
    """
    if len(y) > _MOST_ROWS:
        sample = np.random.RandomState(0).choice(len(y), _MOST_ROWS, replace=False)
        X, y, folds = take_rows(X, sample), y[sample], folds[sample]
    if regression:
        share = max(_explained(_ranks(_levels(c)), folds) for c in _columns(y))
        found = f"{share:.0%} of the target's variance lies between the folds"
        return found if share > _SHARE_OF_VARIANCE else ""
    classes = _levels(y)
    for position, column in enumerate(_columns(X)):
        levels = _levels(column)
        if levels.max() + 1 == len(y) and (column.dtype.kind != "f" or _whole(column)):
            continue  # an identifier
        ranks = _ranks(levels)
        if (share := _explained(ranks, folds)) <= _SHARE_OF_VARIANCE:
            continue
        deciles = (10 * ranks).astype(np.intp)
        indicators = classes[:, None] == np.arange(classes.max() + 1)
        tells = max(_explained(ranks, classes), _explained(indicators, deciles))
        if share * tells > _SHARE_OF_VARIANCE:
            name = list(X.columns)[position] if hasattr(X, "columns") else position
            which = "a column" if issparse(X) else f"column {name!r}"
            return (
                f"{which} tells the classes apart, and {share:.0%} of its variance "
                "lies between the folds"
            )
    return ""


def _explained(values: np.ndarray, parts: np.ndarray) -> float:
    """Return the share of variance between parts, or 0 if it fails an F-test."""
    centred = (values - values.mean(axis=0)).reshape(len(values), -1)
    sizes = np.bincount(parts)
    n_parts, total = np.count_nonzero(sizes), np.sum(centred**2)
    if not (total and 1 < n_parts < len(values)):
        return 0.0
    sums = np.array([np.bincount(parts, column) for column in centred.T])
    share = np.sum(sums**2 / np.maximum(sizes, 1)) / total
    luck = betainc((len(values) - n_parts) / 2, (n_parts - 1) / 2, max(1 - share, 0))
    return float(share) if luck < _LUCK else 0.0


def _whole(column: np.ndarray) -> bool:
    return bool((column == column.round()).all())


def _ranks(levels: np.ndarray) -> np.ndarray:
    """Return mid-ranks in (0, 1), which are insensitive to outliers."""
    counts = np.bincount(levels)
    return (np.cumsum(counts) - counts / 2)[levels] / len(levels)


def _row_keys(X: Any) -> np.ndarray:
    """Return a number for each row, which only equal rows share."""
    if issparse(X):
        mix = np.random.RandomState(0).random_sample(X.shape[1])
        return np.nan_to_num(csr_array(X).sorted_indices() @ mix, nan=np.pi)
    keys: Any = 0
    for column in _columns(X):
        keys = _levels(keys * len(column) + _levels(column))
        if keys.max() + 1 == len(keys):
            break
    return keys


def _columns(X: Any) -> Iterator[np.ndarray]:
    """Yield the columns of any table, or only the densest of a sparse matrix."""
    if issparse(X):
        X = X.tocsc()
        fullest = np.argsort(-np.diff(X.indptr), kind="stable")[:_MOST_SPARSE_COLUMNS]
        yield from (X[:, [j]].toarray().ravel() for j in fullest)
    elif hasattr(X, "columns"):
        yield from (np.asarray(safe_indexing(X, j, axis=1)) for j in range(X.shape[1]))
    else:
        table = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
        yield from table.reshape(len(table), -1).T


def _levels(column: np.ndarray) -> np.ndarray:
    """Encode values by ascending rank, comparing non-numeric objects as strings."""
    if column.dtype == object:
        try:
            column = column.astype(np.float64)
        except (TypeError, ValueError):
            texts = [str(value) for value in column]
            level = {text: place for place, text in enumerate(sorted(set(texts)))}
            return np.array([level[text] for text in texts], dtype=np.intp)
    return np.unique(column, return_inverse=True)[1]
