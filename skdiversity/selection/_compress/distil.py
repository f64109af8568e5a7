"""Teach a few trees a lesson: regrow them or keep their splits, then refit jointly."""

import numpy as np

from skdiversity._core.memory import check_fits
from skdiversity.members import Members
from skdiversity.members._rebuild import Nodes, depth_limit, find_leaves, read_nodes
from skdiversity.selection._compress.bins import choose_cuts, fill_bins
from skdiversity.selection._compress.grow import grow_tree
from skdiversity.selection._compress.leaves import add_leaves, fill_leaves, refit_leaves
from skdiversity.selection._compress.lesson import Lesson

_CORRECTION = 0.45
_PASSES = 1
_RIDGE = 30.0
_SWEEPS_REGROWN = 3
_SWEEPS_KEPT = 8
_TOO_BIG = "Compress on fewer rows."


def bin_lesson(pool: Members, lesson: Lesson) -> tuple[np.ndarray, np.ndarray]:
    """Return the lesson's rows as bins, and the cuts between the bins."""
    shape = (len(lesson), lesson.X.shape[1])
    check_fits(shape, 1, "The table of binned rows", _TOO_BIG)
    bins, cuts = np.empty(shape, np.uint8), choose_cuts(pool, lesson.X)
    for rows, block in lesson.blocks():
        fill_bins(np.array(block), cuts, bins[rows])
    return bins, cuts


def regrow(
    kept: Members,
    lesson: Lesson,
    bins: np.ndarray,
    cuts: np.ndarray,
    rng: np.random.Generator,
) -> list[Nodes]:
    """Grow, for each kept tree, a new one with no more leaves, and refit them jointly.

    Each aims at the targets plus a part of what the other trees got wrong, so errors
    cancel where those of a forest only average out. A tree that is not grown yet
    counts as making none.
    """
    k, targets, weights = len(kept), lesson.targets, lesson.weights
    check_fits((k, len(lesson)), 4, "The table of leaves", _TOO_BIG)
    sizes = [len(read_nodes(kept, index).value) for index in range(k)]
    errors = np.zeros_like(targets)  # summed over the trees
    aims = np.empty_like(targets)
    trees: list[Nodes] = []
    leaves: list[np.ndarray] = []
    for size in sizes * _PASSES:
        if len(trees) == k:
            errors -= targets
            add_leaves(errors, leaves.pop(0), trees.pop(0).value)
        np.multiply(errors, _CORRECTION, out=aims)
        aims += targets
        tree, own = grow_tree(bins, cuts, aims, weights, size, depth_limit(kept), rng)
        fill_leaves(tree, own, aims, weights)
        errors += targets
        add_leaves(errors, own, -tree.value)
        trees.append(tree)
        leaves.append(own)
    errors /= k
    refit_leaves(trees, leaves, errors, weights, _RIDGE, _SWEEPS_REGROWN)
    return trees


def refit(kept: Members, lesson: Lesson) -> list[Nodes]:
    """Refit the leaves of the kept trees jointly; their splits stay."""
    k = len(kept)
    check_fits((k, len(lesson)), 4, "The table of leaves", _TOO_BIG)
    trees = [read_nodes(kept, index) for index in range(k)]
    leaves = np.empty((k, len(lesson)), np.int32)
    for rows, block in lesson.blocks():
        leaves[:, rows] = find_leaves(kept, block)
    residuals = lesson.targets.copy()
    for tree, own in zip(trees, leaves, strict=True):
        add_leaves(residuals, own, -tree.value / k)
    refit_leaves(trees, list(leaves), residuals, lesson.weights, _RIDGE, _SWEEPS_KEPT)
    return trees
