"""Generate synthetic rows near real ones, with the container type and dtypes of X."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor

from skdiversity.tree._shared import CATEGORY, Columns

_STEP = 0.5  # the largest step towards a neighbour
_JITTER = 0.5  # the standard deviation of the jitter
_SWAP = 0.2  # the mean share of cells that are taken from neighbours
_FLOOR = 0.1  # the sampling weight of a row on which the model is certain
# Limits the number of values that the guide forest is fitted on.
_GUIDE_CELLS = 1_000_000
_GUIDE_OUTPUTS = 6


def guide_forest(
    values: np.ndarray,
    answers: np.ndarray,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit randomised trees to the teacher's predictions, to find similar rows.

    Return the (n_trees, n_rows) leaf indices and the feature importances.
    """
    values = np.column_stack([_ranks(column) for column in values.T])
    if answers.shape[1] > _GUIDE_OUTPUTS:
        answers = answers @ rng.standard_normal((answers.shape[1], _GUIDE_OUTPUTS))
    answers = (answers - answers.mean(axis=0)) / (answers.std(axis=0).max() or 1)
    n_rows = max(2000, _GUIDE_CELLS // (values.shape[1] + 10))
    rows = rng.permutation(len(values))[:n_rows]
    forest = ExtraTreesRegressor(
        min(16, 2 + len(rows) // 50),
        max_features=0.4,
        min_samples_leaf=2,
        n_jobs=n_jobs,
        random_state=rng.integers(2**31),
    ).fit(
        values[rows],
        answers[rows].squeeze(1) if answers.shape[1] == 1 else answers[rows],
    )
    return forest.apply(values).T.astype(np.int32), forest.feature_importances_


def _ranks(column: np.ndarray) -> np.ndarray:
    """Return dense ranks, which are finite and independent of the column's scale."""
    return np.unique(column, return_inverse=True)[1].astype(np.float32)


def origin_chances(
    probas: np.ndarray, weights: np.ndarray, neighbours: np.ndarray
) -> np.ndarray:
    """Return each real row's probability of being the origin of a synthetic row.

    Rows on which the large model is uncertain are sampled more often, because they are
    near its decision boundary.
    """
    doubt = 1 - probas.max(axis=1)
    doubt -= doubt.min()
    odds = weights * (_FLOOR + (doubt + doubt[neighbours].mean(axis=1)) / 2)
    return odds / odds.sum()


class Synthesizer:
    """Generate rows in which every value is copied from the same column of X.

    Integers therefore stay integers, and only existing categories and strings occur. A
    number moves from the origin x to the existing value nearest ``x + step * (a - x) +
    jitter * (b - c)``, for three neighbours a, b and c. Any value may instead be copied
    from a neighbour. Sparse rows use only this copying, which preserves their sparsity.
    With ``by_rank``, the formula is applied to each column's ranks, so that outliers do
    not cause long steps.
    """

    def __init__(
        self, X: Any, columns: Columns, neighbours: np.ndarray, by_rank: bool = False
    ) -> None:
        self.X, self.neighbours = X, neighbours
        if sparse.issparse(X):
            return
        self.values = np.asfortranarray(columns.encode(X))
        if by_rank:
            ranks = rankdata(self.values, axis=0, nan_policy="omit")
            self.values = np.asfortranarray(ranks, self.values.dtype)
        # Per numeric column: midpoints between values, and a row per value.
        self.nearest = {}
        for j, column in columns.read.items():
            rows = np.flatnonzero(np.isfinite(self.values[:, j]))
            if column.kind != CATEGORY and len(rows):
                distinct, first = np.unique(self.values[rows, j], return_index=True)
                self.nearest[j] = distinct[:-1] / 2 + distinct[1:] / 2, rows[first]

    def draw(self, origins: np.ndarray, rng: np.random.Generator) -> Any:
        """Return a synthetic row near each of these real ones."""
        return self.move(origins, rng)[0]

    def move(
        self, origins: np.ndarray, rng: np.random.Generator, swaps: float = _SWAP
    ) -> tuple[Any, np.ndarray, np.ndarray]:
        """Return the rows of ``draw``, with each one's neighbour ``a`` and ``step``.

        ``swaps`` is the mean share of cells that are taken from neighbours.
        """
        n, n_near = len(origins), self.neighbours.shape[1]
        a, b, c = self.neighbours[origins, rng.integers(n_near, size=(3, n))]
        step, jitter = _STEP * rng.random(n), _JITTER * rng.standard_normal(n)
        if sparse.issparse(self.X):
            seed = int(rng.integers(2**31))
            return cross_sparse(self.X, np.array([origins, a]), step, seed), a, step
        swap = 2 * swaps * rng.random(n)
        donors = np.tile(origins, (self.values.shape[1], 1))
        for j, own in enumerate(donors):
            if j in self.nearest:
                (middles, rows), column = self.nearest[j], self.values[:, j]
                x = column[origins]
                with np.errstate(over="ignore", invalid="ignore"):
                    x = x + step * (column[a] - x) + jitter * (column[b] - column[c])
                np.copyto(own, rows[np.searchsorted(middles, x)], where=np.isfinite(x))
            near = np.flatnonzero(rng.random(n) < swap)
            which = rng.integers(n_near, size=len(near))
            own[near] = self.neighbours[origins[near], which]
        return _gather(self.X, donors), a, step


def cross_sparse(X: Any, parents: np.ndarray, step: np.ndarray, seed: int) -> Any:
    """Copy a fraction ``step`` of each row's columns from a, preserving sparsity."""
    rng = np.random.default_rng(seed)
    column_keys, row_keys = rng.random(X.shape[1]), rng.random(len(step))
    cells = []
    for part, is_a in (X[parents[0]].tocoo(), False), (X[parents[1]].tocoo(), True):
        from_a = (column_keys[part.col] + row_keys[part.row]) % 1 < step[part.row]
        cells.append([each[from_a == is_a] for each in (part.data, part.row, part.col)])
    data, *at = map(np.concatenate, zip(*cells, strict=True))
    return type(X)((data, at), shape=part.shape)  # A sum would drop the stored zeros.


def _gather(X: Any, donors: np.ndarray) -> Any:
    """Return a table like X, whose column j has the cells of the rows ``donors[j]``."""
    if isinstance(X, np.ndarray):
        return np.take_along_axis(X, np.ascontiguousarray(donors.T), axis=0)
    if hasattr(X, "iloc"):
        import pandas as pd

        parts = [X.iloc[own, j].reset_index(drop=True) for j, own in enumerate(donors)]
        return pd.concat(parts, axis=1).set_axis(X.columns, axis=1)
    return type(X)([X.to_series(j).gather(own) for j, own in enumerate(donors)])


def concatenate(X: Any, more: Any) -> Any:
    """Return the rows of X and then of X_unlabeled. Categories keep X's codes."""
    if sparse.issparse(X):
        return sparse.vstack([X, type(X)(more)], format="csr")
    if isinstance(X, np.ndarray):
        return np.concatenate([X, more.toarray() if sparse.issparse(more) else more])
    if not isinstance(more, type(X)):
        raise TypeError(
            f"X is a {type(X).__module__.split('.')[0]} DataFrame, and X_unlabeled is "
            "not. Pass them in the same form."
        )
    if not hasattr(X, "iloc"):
        import polars as pl

        return pl.concat([X, more], how="vertical_relaxed")
    import pandas as pd

    parts = []
    for j in range(X.shape[1]):
        first, second = X.iloc[:, j], more.iloc[:, j]
        if first.dtype.name == "category":
            new = pd.Index(second.dropna().unique().tolist())
            first = first.cat.add_categories(new[~new.isin(first.cat.categories)])
            second = second.astype(object).astype(first.dtype)
        parts.append(pd.concat([first, second], ignore_index=True))
    return pd.concat(parts, axis=1).set_axis(X.columns, axis=1)
