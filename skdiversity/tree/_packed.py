"""Many decision trees in flat arrays, evaluated by one kernel."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

from skdiversity._core.jit import lean_kernel
from skdiversity._core.labels import code_dtype
from skdiversity._core.memory import BATCH, batches
from skdiversity._core.parallel import run_threads
from skdiversity._predictions import vote_shares
from skdiversity._sklearn_compat import tree_structure
from skdiversity.tree._nodes import round_down

_BLOCK_ROWS = 2048  # they stay in the processor's cache from tree to tree
_CLASSIFIERS = (DecisionTreeClassifier, ExtraTreeClassifier)


def are_trees(estimators: Sequence[Any]) -> bool:
    """Return whether all are scikit-learn trees; a subclass may predict differently."""
    plain = (*_CLASSIFIERS, DecisionTreeRegressor, ExtraTreeRegressor)
    return all(type(estimator) in plain for estimator in estimators)


class PackedTrees:
    """Fitted trees, ready for C-ordered float32 rows of the ensemble's full width.

    Leaves are numbered consecutively across the trees, in each tree's node order. Tree
    ``t`` has those from ``first_leaf[t]`` up to ``first_leaf[t + 1]``.

    ``features[t]`` maps tree ``t``'s columns to the ensemble's, and ``columns[t]``
    maps its classes to the ensemble's. A regression tree's outputs stand for classes,
    and their values for probabilities.
    """

    def __init__(
        self,
        trees: Sequence[Any],
        features: Sequence[np.ndarray | None],
        columns: Sequence[np.ndarray],
        n_classes: int,
    ) -> None:
        self._trees = [tree_structure(tree) for tree in trees]
        self._columns = columns
        self._values: np.ndarray | None = None
        self.n_classes = n_classes
        self.first_leaf = np.cumsum([0] + [tree.n_leaves for tree in self._trees])
        self.is_pure = isinstance(trees[0], _CLASSIFIERS)
        splits, roots, codes = [], [], []
        for t, tree in enumerate(self._trees):
            subset = None if features[t] is None else np.asarray(features[t])
            # A tree has one split fewer than it has leaves.
            first_leaf = int(self.first_leaf[t])
            root, table = _split_table(tree, subset, first_leaf - t, first_leaf)
            values = _leaf_values(tree)
            self.is_pure = self.is_pure and np.count_nonzero(values) == len(values)
            codes.append(columns[t][values.argmax(axis=1)])
            splits.append(table)
            roots.append(root)
        self._splits = np.concatenate(splits)
        self._thresholds = self._splits.view(np.float32)
        self._roots = np.array(roots, dtype=np.int32)
        self.leaf_codes = np.concatenate(codes).astype(code_dtype(n_classes))

    @property
    def leaf_values(self) -> np.ndarray:
        """The class probabilities of every leaf, built on first use."""
        if self._values is None:
            values = np.zeros((self.first_leaf[-1], self.n_classes))
            for t, tree in enumerate(self._trees):
                own = slice(*self.first_leaf[t : t + 2])
                values[own, self._columns[t]] = _leaf_values(tree)
            self._values = values
        return self._values

    def apply(self, X: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
        """Return the (n_trees, n_samples) leaves reached, in one kernel call."""
        roots = self._roots if order is None else self._roots[order]
        leaves = np.empty((len(roots), len(X)), dtype=np.int32)
        moving = np.empty(256, dtype=np.uint32)
        _descend(self._splits, self._thresholds, roots, X, moving, leaves)
        return leaves

    def codes(self, X: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        """Return each tree's class position, as (n_samples, n_trees)."""
        out = np.empty((len(self._roots), len(X)), self.leaf_codes.dtype).T
        return self._fill(
            out, X, lambda rows: self.leaf_codes.take(self.apply(rows)).T, n_jobs
        )

    def probas(self, X: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        """Return each tree's probabilities, as (n_samples, n_trees, n_classes)."""
        out = np.empty((len(X), len(self._roots), self.n_classes))
        values = self.leaf_values
        return self._fill(
            out, X, lambda rows: values.take(self.apply(rows).T, axis=0), n_jobs
        )

    def average(
        self,
        X: np.ndarray,
        order: np.ndarray,
        weights: np.ndarray,
        *,
        votes: bool = False,
        n_jobs: int | None = None,
    ) -> np.ndarray:
        """Return the weighted mean probabilities (or votes) of trees ``order``."""

        def block(rows: np.ndarray) -> np.ndarray:
            leaves = self.apply(rows, order)
            if votes or self.is_pure:
                codes = self.leaf_codes.take(leaves).T
                return vote_shares(codes, self.n_classes, weights)
            total = np.zeros((len(rows), self.n_classes))
            _add_values(self.leaf_values, leaves, weights, total)
            return total / weights.sum()

        return self._fill(np.empty((len(X), self.n_classes)), X, block, n_jobs)

    def _fill(
        self,
        out: np.ndarray,
        X: np.ndarray,
        compute: Callable[[np.ndarray], np.ndarray],
        n_jobs: int | None,
    ) -> np.ndarray:
        def fill_block(rows: slice) -> None:
            out[rows] = compute(X[rows])

        row_bytes = 32 * len(self._roots)  # leaves, as indices too, and their values
        blocks = batches(len(X), max(row_bytes, BATCH // _BLOCK_ROWS))
        run_threads(fill_block, blocks, n_jobs)
        return out


def _leaf_values(tree: Any) -> np.ndarray:
    return tree.value[tree.children_left < 0].reshape(tree.n_leaves, -1)


def _split_table(
    tree: Any, features: np.ndarray | None, first_split: int, first_leaf: int
) -> tuple[int, np.ndarray]:
    """Return a tree's root, and four 32-bit words for each of its splits.

    The words are: twice the feature, plus one if NaN goes right; the bits of the
    threshold; the left child; the right child. Leaf ``i`` is written ``~i``.
    """
    is_leaf = tree.children_left < 0
    leaves_so_far = np.cumsum(is_leaf)
    address = np.where(
        is_leaf,
        ~(first_leaf + leaves_so_far - 1),
        first_split + np.arange(len(is_leaf)) - leaves_so_far,
    )
    nodes = np.flatnonzero(~is_leaf)
    feature = tree.feature[nodes] if features is None else features[tree.feature[nodes]]
    table = np.empty((len(nodes), 4), dtype=np.int32)
    table[:, 0] = 2 * feature + (tree.missing_go_to_left[nodes] == 0)
    table[:, 1] = round_down(tree.threshold[nodes]).view(np.int32)
    table[:, 2] = address[tree.children_left[nodes]]
    table[:, 3] = address[tree.children_right[nodes]]
    return int(address[0]), table


@lean_kernel
def _descend(
    splits: np.ndarray,
    thresholds: np.ndarray,
    roots: np.ndarray,
    X: np.ndarray,
    moving: np.ndarray,
    leaves: np.ndarray,
) -> None:
    # Many rows step down a tree together, without branches, so that the processor
    # overlaps their loads. Unsigned indices spare numba's test for negative ones.
    for t in range(len(roots)):
        at = leaves[t]
        for i in range(len(X)):
            at[i] = roots[t]
        for start in range(0, len(X) if roots[t] >= 0 else 0, len(moving)):
            count = min(len(moving), len(X) - start)
            for i in range(count):
                moving[i] = start + i
            while count:
                left_over = 0
                for i in range(count):
                    row = moving[i]
                    node = np.uint32(at[row])
                    word = splits[node, 0]
                    x = X[row, np.uint32(word >> 1)]
                    right = (x > thresholds[node, 1]) | ((x != x) & word)
                    child = splits[node, np.uint32(2 + right)]
                    at[row] = child
                    moving[np.uint32(left_over)] = row
                    left_over += child >= 0
                count = left_over
        for i in range(len(X)):
            at[i] = ~at[i]


@lean_kernel
def _add_values(
    values: np.ndarray, leaves: np.ndarray, weights: np.ndarray, total: np.ndarray
) -> None:
    for t in range(leaves.shape[0]):
        weight = weights[t]
        for row in range(leaves.shape[1]):
            leaf = np.uint32(leaves[t, row])
            for k in range(values.shape[1]):
                total[row, k] += weight * values[leaf, k]
