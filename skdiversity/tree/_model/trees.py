"""The data structures of a compact model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skdiversity.tree._model.columns import Columns

MAX_LEAVES = 256  # so that a leaf index fits in one byte


class Condition(NamedTuple):
    """A split condition on one column of X. Rows that satisfy it go right.

    A number goes right if it exceeds ``threshold``, a category if its code is one of
    ``categories``, and a missing value if ``missing_right``.
    """

    column: int
    threshold: float = math.inf
    missing_right: bool = False
    categories: tuple[int, ...] = ()


class Tree(NamedTuple):
    """A tree as a list of splits.

    Split ``s`` divides leaf ``parents[s]``: rows that meet ``conditions[s]`` move to
    leaf ``s + 1``. A leaf then adds ``step`` times its row of the integer ``values``
    to all the outputs, or to those in its row of ``outputs``.
    """

    parents: Sequence[int] | np.ndarray
    conditions: Sequence[Condition]
    values: np.ndarray
    step: float
    outputs: np.ndarray | None = None

    def children(self) -> list[list[int]]:
        """Return the left and right child of each split: a split, or ``~leaf``."""
        children: list[list[int]] = []
        above: dict[int, tuple[int, int]] = {}  # the split and side that hold a leaf
        for split, leaf in enumerate(map(int, self.parents)):
            if split:
                parent, side = above[leaf]
                children[parent][side] = split
            children.append([~leaf, ~(split + 1)])
            above[leaf], above[split + 1] = (split, 0), (split, 1)
        return children

    def leaf_outputs(self) -> np.ndarray:
        """Return the output that each of ``values`` is added to."""
        if self.outputs is None:
            return np.broadcast_to(np.arange(self.values.shape[1]), self.values.shape)
        return self.outputs


class Contents(NamedTuple):
    """All that a model's file holds. ``conditions`` are those of all the trees."""

    columns: Columns
    conditions: list[Condition]
    trees: list[Tree]
    bias: np.ndarray
    classes: np.ndarray | None
    cutoff: float
    bounds: tuple[float, float] | None
    log_link: bool

    def by_column(self) -> dict[int, list[Condition]]:
        """Return the conditions on each column that is read."""
        groups: dict[int, list[Condition]] = {j: [] for j in self.columns.read}
        for condition in self.conditions:
            groups[condition.column].append(condition)
        return groups

    def double_columns(self) -> list[int]:
        """Return the columns that have a threshold which float32 cannot hold."""
        thresholds = np.array([condition.threshold for condition in self.conditions])
        with np.errstate(over="ignore"):
            long = np.flatnonzero(thresholds.astype(np.float32) != thresholds)
        return sorted({self.conditions[i].column for i in long})

    def largest_score(self) -> float:
        """Return a bound on the size of any sum of the bias and the leaves."""
        return float(np.abs(self.bias).max()) + sum(
            tree.step * float(np.abs(tree.values).sum(axis=1).max())
            for tree in self.trees
        )


def step_index(step: float) -> int:
    """Return the index of the smallest valid quantisation step of at least ``step``."""
    fraction, exponent = math.frexp(step)
    return 4 * (exponent - 2) + math.ceil(8 * fraction)


def step_at(index: int) -> float:
    """Return the step at an index: 1, 1.25, 1.5, 1.75, 2, 2.5 and so on from 0."""
    return math.ldexp(4 + index % 4, index // 4 - 2)
