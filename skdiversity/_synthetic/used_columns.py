"""Find which columns a model's predictions depend on, by probing it.

All the candidate columns of a real row are replaced by those of a donor row. If the
prediction changes, bisection finds two rows that differ in one column and have
different predictions. A column is therefore kept only if it is shown to matter, and a
thousand ignored columns cost no more to test than one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skdiversity._synthetic.rows import _gather
from skdiversity.tree._shared import Columns

_FIRST_ROWS = 500  # a small first batch finds most columns, which shortens the search
_LEAST_PROBES, _MOST_ROUNDS = 20_000, 20
_ROUNDING = 1e-13  # relative tolerance, as threads sum a forest's trees in any order


@dataclass
class Dependence:
    """Probe a teacher near X. ``answers`` are the predictions ``ask(X)``.

    ``batch`` is the maximum number of rows per call to ``ask``.
    """

    ask: Callable[[Any], np.ndarray]
    X: Any
    answers: np.ndarray
    columns: Columns
    batch: int
    rng: np.random.Generator

    def __post_init__(self) -> None:
        sizes = np.abs(self.answers).max(axis=1)
        self.rounding = _ROUNDING * (sizes + np.median(sizes))

    def first_used(self, suspects: np.ndarray, count: int) -> np.ndarray:
        """Return the first ``count`` of these columns that affect the predictions."""
        used, start = suspects[:0], 0
        while len(used) < count and start < len(suspects):
            block = suspects[start : 2 * start + count]
            used = np.append(used, self._used(block, count - len(used)))
            start += len(block)
        return used[:count]

    def _used(self, suspects: np.ndarray, enough: int) -> np.ndarray:
        try:
            return self._search(suspects, enough)
        except (ValueError, LookupError, ArithmeticError):
            # The teacher fails on some mixed row, so it uses one of these columns.
            if len(suspects) == 1:
                return suspects
            halves = np.array_split(suspects, 2)
            return np.concatenate([self._used(half, enough) for half in halves])

    def _search(self, suspects: np.ndarray, enough: int) -> np.ndarray:
        left = suspects
        for rows, donors in self._probes(suspects):
            while len(rows) and len(left) and len(suspects) - len(left) < enough:
                mixed = self._ask_mixed(rows, donors, left, len(left))
                changes = _distance(mixed, self.answers[rows]) - self.rounding[rows]
                rows = rows[np.argsort(-changes)[: np.count_nonzero(changes > 0)]]
                if not len(blamed := self._blame(rows, donors, left)):
                    break
                left = left[~np.isin(left, blamed)]
        return suspects[~np.isin(suspects, left)]

    def _probes(self, suspects: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield batches of rows, and each cell's donor row, broadcast to X's shape.

        Every row is tried, because a column may matter for only a few. Each column's
        minimum and maximum are among the donors, because they cross any threshold.
        """
        n_rows = self.X.shape[0]
        n_rounds = min(1 + _LEAST_PROBES // n_rows, _MOST_ROUNDS)
        rounds = [self.rng.permutation(n_rows)[:, None] for _ in range(n_rounds + 1)]
        if not sparse.issparse(self.X):  # whose rows would become dense
            values = self.columns.subset(suspects).encode(self.X)
            for signed in values, -values:
                lowest = np.zeros(self.X.shape[1], np.intp)
                lowest[np.sort(suspects)] = np.fmin(signed, np.inf).argmin(axis=0)
                rounds.append(lowest)
        rows = self.rng.permutation(n_rows)
        cuts = range(min(_FIRST_ROWS, self.batch), n_rows, self.batch)
        for donors in rounds:
            for part in np.split(rows, list(cuts)):
                yield part, np.broadcast_to(donors, self.X.shape)

    def _blame(
        self, rows: np.ndarray, donors: np.ndarray, suspects: np.ndarray
    ) -> np.ndarray:
        """Return some of the columns that changed the predictions for these rows."""
        if not len(rows):
            return rows
        rows = np.resize(rows, min(32 + 4 * len(suspects), self.batch))
        low, high = np.zeros(len(rows), np.intp), np.full(len(rows), len(suspects))
        before = self._ask_mixed(rows, donors, suspects, low)
        after = self._ask_mixed(rows, donors, suspects, high)
        while (high - low > 1).any():
            middle = (low + high) // 2
            between = self._ask_mixed(rows, donors, suspects, middle)
            # Pick a half at random in proportion to its change in prediction, so that
            # different rows find different columns.
            first, second = _distance(before, between), _distance(between, after)
            lower = (first > self.rng.random(len(rows)) * (first + second)) & (
                middle > low
            )
            high[lower], after[lower] = middle[lower], between[lower]
            low[~lower], before[~lower] = middle[~lower], between[~lower]
        return suspects[low[_distance(before, after) > self.rounding[rows]]]

    def _ask_mixed(
        self, rows: np.ndarray, donors: np.ndarray, suspects: np.ndarray, counts: Any
    ) -> np.ndarray:
        """Predict on rows whose first ``counts`` suspect columns come from donors."""
        X, counts = self.X, np.broadcast_to(counts, len(rows))
        places = np.full(X.shape[1], len(suspects))
        places[suspects] = np.arange(len(suspects))
        if not sparse.issparse(X):
            taken = places[:, None] < counts
            return np.array(self.ask(_gather(X, np.where(taken, donors[rows].T, rows))))
        cells = []
        for part, is_donor in (X[rows], False), (X[donors[rows, 0]], True):
            part = part.tocoo()
            kept = (places[part.col] < counts[part.row]) == is_donor
            cells.append((part.data[kept], part.row[kept], part.col[kept]))
        data, *at = map(np.concatenate, zip(*cells, strict=True))
        return np.array(self.ask(type(X)((data, at), shape=(len(rows), X.shape[1]))))


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the largest difference per row. NaN differs from any finite value."""
    first, second = (np.where(np.isfinite(a), a, 1e300) for a in (first, second))
    return np.abs(first - second).max(axis=1)
