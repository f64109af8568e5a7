"""Fit leaves by least squares, constrained to probabilities or to a range."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skdiversity._core.jit import inline, lean_kernel
from skdiversity.tree._shared import Nodes

_DAMPING = 0.5


class Scale(NamedTuple):
    """Maps targets and leaves to [0, 1], so all tasks share one grower and ridge.

    Probabilities are already in that range. Regression maps the range of each output to
    it, so a new forest, like any other, never extrapolates.
    """

    low: Any = 0.0
    span: Any = 1.0
    sums_to_one: bool = True

    def to_unit(self, values: np.ndarray) -> np.ndarray:
        table = values.reshape(len(values), -1)
        return ((table - self.low) / self.span).astype(np.float32)

    def from_unit(self, values: np.ndarray) -> np.ndarray:
        return values * self.span + self.low

    def confine(self, values: np.ndarray) -> None:
        """Project each row onto the valid leaf values, in place."""
        if self.sums_to_one:
            project(values)
        else:
            values.clip(0, 1, out=values)


def fill_leaves(
    tree: Nodes,
    leaves: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    scale: Scale,
) -> None:
    """Set each leaf to the valid value nearest to the mean target of its rows."""
    tree.value[:] = _sum_by_leaf(targets, weights, leaves, len(tree.value))
    tree.value /= tree.weight[:, None]
    scale.confine(tree.value)


def refit_leaves(
    trees: list[Nodes],
    leaves: list[np.ndarray],
    residuals: np.ndarray,
    weights: np.ndarray,
    ridges: Sequence[Any],
    n_sweeps: int,
    scale: Scale,
) -> None:
    """Fit all the leaves jointly, by block coordinate descent, in place.

    ``residuals`` are the targets less the mean of the k trees. This lowers their
    weighted squares, plus ``ridge / k**2`` times the squared changes of the leaves;
    a tree's entry in ``ridges`` is one number, or one for each leaf.
    Within one tree, leaves share no rows, so each has its own exact update. Steps
    are damped, so that the first tree does not absorb all of the residual.
    """
    k = len(trees)
    starts = [tree.value.copy() for tree in trees]
    masses = [
        np.bincount(own, weights, len(tree.value)).astype(np.float32)[:, None]
        for tree, own in zip(trees, leaves, strict=True)
    ]
    ridges = [np.asarray(ridge, np.float32).reshape(-1, 1) for ridge in ridges]
    each = list(zip(trees, leaves, starts, masses, ridges, strict=True))
    for _ in range(n_sweeps):
        for tree, own, start, mass, ridge in each:
            pull = k * _sum_by_leaf(residuals, weights, own, len(start))
            pull += ridge * (start - tree.value)
            moved = tree.value + _DAMPING / (mass + ridge) * pull
            scale.confine(moved)
            add_leaves(residuals, own, (tree.value - moved) / k)
            tree.value = moved


@lean_kernel
def add_leaves(table: np.ndarray, leaves: np.ndarray, values: np.ndarray) -> None:
    """Add to each row of ``table`` the values of its leaf."""
    for row in range(len(table)):
        leaf = np.uint32(leaves[row])
        for c in range(table.shape[1]):
            table[row, c] += values[leaf, c]


def _sum_by_leaf(
    table: np.ndarray, weights: np.ndarray, leaves: np.ndarray, n_leaves: int
) -> np.ndarray:
    sums = np.zeros((n_leaves, table.shape[1]))
    _add_rows(table, weights, leaves, sums)
    return sums.astype(np.float32)


@lean_kernel
def _add_rows(
    table: np.ndarray, weights: np.ndarray, leaves: np.ndarray, sums: np.ndarray
) -> None:
    for row in range(len(table)):
        leaf, weight = np.uint32(leaves[row]), weights[row]
        for c in range(table.shape[1]):
            sums[leaf, c] += weight * table[row, c]


@lean_kernel
def project(values: np.ndarray) -> None:
    """Replace each row by the nearest probabilities (Michelot's method)."""
    for row in range(len(values)):
        level = _water_level(values[row])
        for c in range(values.shape[1]):
            values[row, c] = max(values[row, c] - level, 0.0)


@inline
def _water_level(values: np.ndarray) -> float:
    """Return the level that ``values`` exceed by a total of one."""
    level, previous = -np.inf, len(values) + 1
    while True:
        total, count = 0.0, 0
        for value in values:
            total += value * (value > level)
            count += value > level
        if count >= previous:
            return level
        level, previous = (total - 1) / count, count
