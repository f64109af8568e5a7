"""Statistical tests that distinguish a model's training set from held-out data."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import chdtr, pdtr
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from skdiversity._core.validation import count_rows, take_rows
from skdiversity._sklearn_compat import tree_structure

_MOST_ROWS = 200


def are_close(values: np.ndarray, y: np.ndarray, scale: Any, axes: int) -> np.ndarray:
    """Return where values equal y in every output, up to rounding."""
    close = np.abs(values - y) <= 1e-9 * np.ptp(scale, axis=0)
    return close.reshape(*close.shape[:axes], -1).all(axis=-1)


class LeafCensus:
    """Compare the number of rows that reach each leaf with its training count."""

    def __init__(self, y: np.ndarray, regression: bool) -> None:
        # For regression, treat all rows as one class.
        self.targets = y if regression else None
        self.truth = np.zeros(len(y), np.intp)
        if not regression:
            self.truth += np.unique(y, return_inverse=True)[1]
        self.refuted, self.all_full = False, True
        # Identify a leaf by the sum of its rows' random marks, so duplicates count
        # once.
        self.marks = np.random.RandomState(0).random_sample(len(y))
        self.exact: set[float] = set()
        self.risks: dict[float, np.ndarray] = {}

    def add(self, tree: Any, X: Any) -> str | None:
        nodes, reached = tree_structure(tree), tree.apply(X)
        grown = nodes.n_node_samples
        # Held-out rows are often mispredicted by leaves fitted on a single sample.
        if len(np.unique(reached[grown[reached] == 1])) >= 25 and self._is_right(
            nodes, reached
        ):
            return "a tree with many one-row leaves predicts all of them correctly"
        leaves = np.flatnonzero(nodes.children_left < 0)
        found = np.bincount(reached, minlength=nodes.node_count)
        self.refuted = not found[leaves].all()
        # A tree fitted on repeated rows can record higher counts than X gives.
        self.all_full &= bool((found >= grown)[leaves].all())
        if self.refuted:
            return None
        mark = np.bincount(reached, self.marks, nodes.node_count)
        if self.all_full and len(reached) == grown[0]:
            # Leaves that contain whole classes would match any stratified half.
            cell = reached * (self.truth.max() + 1) + self.truth
            _, cells, sizes = np.unique(cell, return_inverse=True, return_counts=True)
            splits_class = sizes[cells] < np.bincount(self.truth)[self.truth]
            self.exact.update(mark[reached[splits_class]].tolist())
        # The probabilities that held-out data of this size would leave a small leaf
        # empty, and that it would leave it below its training count.
        small = leaves[grown[leaves] <= 5]
        expected = grown[small] * len(reached) / grown[0]
        # A leaf that many rows reach was small by accident, as with repeated rows.
        crowd = np.maximum(expected, found[small])
        risks = np.column_stack([pdtr(0, crowd), pdtr(grown[small] - 1, expected)])
        self.risks.update(zip(mark[small].tolist(), risks, strict=True))
        empty, short = sum(self.risks.values(), np.zeros(2))
        if len(self.exact) >= 12 or (short if self.all_full else empty) >= 10:
            return (
                "they reach every leaf of the trees, which is unlikely for held-out "
                "data"
            )
        return None

    def _is_right(self, nodes: Any, reached: np.ndarray) -> bool:
        if (y := self.targets) is not None:
            values = nodes.value[reached]
            return values.size == y.size and bool(
                are_close(values.reshape(y.shape), y, y, 1).all()
            )
        said = nodes.value[:, 0].argmax(axis=1)[reached]
        return _kinds(said, self.truth) == _kinds(said) == _kinds(self.truth)


def _kinds(*columns: np.ndarray) -> int:
    """Count the distinct combinations of some columns of small integers."""
    shape = [int(column.max()) + 1 for column in columns]
    return len(np.unique(np.ravel_multi_index(columns, shape)))


def stored_rows(model: Any, X: Any) -> str | None:
    """Look for the rows among a model's stored neighbours or support vectors."""
    is_knn = isinstance(model, KNeighborsClassifier | KNeighborsRegressor)
    is_knn = is_knn and model.metric != "precomputed"
    vectors = getattr(model, "support_vectors_", np.empty(0))
    if issparse(X) or issparse(vectors) or not (is_knn or len(vectors) >= 10):
        return None
    rows = np.ascontiguousarray(X, dtype=np.float64)
    distinct = {row.tobytes() for row in rows}
    # If X has many duplicates, held-out rows will also duplicate training rows.
    if len(rows) < 50 or len(distinct) < 0.8 * len(rows):
        return None
    if is_knn:
        sample = take_rows(X, np.arange(0, len(rows), -(-count_rows(X) // _MOST_ROWS)))
        gaps = model.kneighbors(sample, min(2, model.n_samples_fit_))[0]
        # Of held-out rows that match by chance, under 40% match exactly one stored row.
        if np.mean(gaps[:, 0] < 1e-3 * gaps[:, -1]) > 0.7:
            return "a nearest-neighbour member has most of them stored"
    elif np.mean([row.tobytes() in distinct for row in vectors]) > 0.9:
        return "they include a member's support vectors"
    return None


def err_only_out_of_bag(drawn: list[np.ndarray], wrong: np.ndarray) -> bool:
    """Return whether the members that mispredict a row share an out-of-bag sample.

    Only rows with too many errors for a chance match are tested. If the members
    overfit, this detects any subset of the training set, in any order.
    """
    n_wrong = wrong.sum(axis=1)
    in_bag = np.zeros((len(drawn), max(own.max() for own in drawn) + 1), dtype=bool)
    for row, own in zip(in_bag, drawn, strict=True):
        row[own] = True
    chance = in_bag.shape[1] * (1 - in_bag.mean()) ** n_wrong
    contested = np.flatnonzero((n_wrong > 0) & (chance < 0.02))[:30]
    fits = [not in_bag[wrong[row]].any(axis=0).all() for row in contested]
    return len(fits) >= 10 and sum(fits) >= 0.95 * len(fits)


def fills_first_tree(booster: Any, X: Any, n_classes: int) -> str | None:
    """Test whether leaf counts match the training set's more closely than by chance.

    In a booster's first tree all samples have equal weight, so the cover is
    proportional to the count, however the library defines it.
    """
    cover = booster.trees[0].cover
    found = np.bincount(booster.leaves(X, [0])[:, 0], minlength=len(cover))
    expected = found.sum() * cover[cover > 0] / cover.sum()
    # Reduce the degrees of freedom: stratified data also matches the class counts, and
    # rare leaves match by being empty.
    n_parts = n_classes if booster.trees[0].score is None else min(n_classes, 2)
    freedom = np.count_nonzero(expected >= 1) - n_parts
    chi_square = np.sum((found[cover > 0] - expected) ** 2 / expected)
    if freedom >= 6 and chdtr(freedom, chi_square) < 1e-7:
        return "they fill the leaves of a booster's first tree as its training rows did"
    if found.sum() == cover.sum() and _fills_exactly(booster, X, n_classes):
        return "they fill the leaves of a booster's trees as its training rows did"
    return None


def _fills_exactly(booster: Any, X: Any, n_classes: int) -> bool:
    """Compare exact leaf counts in many trees, each too small to be conclusive."""
    some = np.unique(np.linspace(0, len(booster.trees) - 1, 30).astype(int))
    sizes: set[int] = set()
    for tree, leaves in zip(some, booster.leaves(X, some).T, strict=True):
        cover = booster.trees[tree].cover
        if not np.array_equal(np.bincount(leaves, minlength=len(cover)), cover):
            return False
        sizes.update(cover.tolist())
    # Leaves that contain whole classes would match any stratified half.
    return len(sizes) >= 10 + 2 * n_classes
