"""Distil into a few trees: regrow them or keep their splits, then refit jointly."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from skdiversity.compression._augmentation import Augmented
from skdiversity.compression._leaves import add_leaves, fill_leaves, refit_leaves
from skdiversity.members import Members
from skdiversity.members._rebuild import (
    depth_limit,
    find_leaves,
    leaf_sizes,
    list_splits,
    read_nodes,
)
from skdiversity.tree._binning import Binned, choose_cuts, fill_bins
from skdiversity.tree._nodes import Nodes
from skdiversity.tree._proba_grower import grow_tree

# The share of the earlier trees' summed errors that a new tree sets out to undo.
_CORRECTION = 0.45
_RIDGE = 30.0
_SWEEPS = 3
_SWEEPS_UNDERFIT = 8
_LOW_CONTRAST = 0.25
_TINY_LEAVES = 16
_PASSES_TINY = 3
# What flatter probabilities must gain, in the target's probability of the answer.
_WORTHWHILE = 0.015

Fit = tuple[list[Nodes], np.ndarray]  # the trees, and the targets less their mean


def bin_rows(pool: Members, data: Augmented) -> Binned:
    """Bin the real and the synthetic rows, which must be dense."""
    cuts = choose_cuts(data.X, *list_splits(pool))
    bins = np.empty((len(data), len(cuts)), np.uint8)
    for rows, block in data.blocks():
        fill_bins(np.array(block), cuts, bins[rows])
    return Binned(bins, cuts)


def distil(
    kept: Members,
    data: Augmented,
    binned: Binned | None,
    contrast: float | None,
    rng: np.random.Generator,
) -> tuple[list[Nodes], float]:
    """Return new trees, regrown if the rows are binned, and their targets' contrast.

    A leaf of probabilities moves the mean of k trees by 1/k at most, so tiny trees
    cannot reach sharp targets, and all repeat the same few splits in trying. They
    get a second, boosted attempt. If the first was far off and ``contrast`` is None,
    that one is fitted to targets drawn towards uniform, with the same argmax.
    """
    fit: Callable[[np.ndarray, float, bool], Fit]
    if binned is None:
        leaves = np.empty((len(kept), len(data)), np.int32)
        for rows, block in data.blocks():
            leaves[:, rows] = find_leaves(kept, block)
        fit = partial(_refit, kept, list(leaves), data.weights)
    else:
        fit = partial(_regrow, kept, binned, data.weights, rng)

    def attempt(contrast: float, boosts: bool) -> tuple[list[Nodes], float]:
        targets = data.targets
        if contrast < 1:
            targets = contrast * targets + (1 - contrast) / len(kept.classes)
        trees, residuals = fit(targets, contrast, boosts)
        answers = (targets - residuals).argmax(axis=1)
        reached = data.targets[np.arange(len(data)), answers]
        lost = data.targets.max(axis=1) - reached
        return trees, float(np.average(lost, weights=data.weights))

    if contrast is not None and contrast < 1:
        return attempt(contrast, True)[0], contrast
    trees, regret = attempt(1.0, False)
    if not _are_small(kept):
        return trees, 1.0
    # A boosted pool has no calibrated probabilities to lose.
    worthwhile = 0 if kept.boosting else _WORTHWHILE
    if contrast is None and regret > 2 * worthwhile:
        flatter, its_regret = attempt(_LOW_CONTRAST, True)
        if its_regret < regret - worthwhile:
            return flatter, _LOW_CONTRAST
    elif binned is not None:
        boosted, its_regret = attempt(1.0, True)
        trees = boosted if its_regret < regret else trees
    return trees, 1.0


def _are_small(kept: Members) -> bool:
    """Tell whether the trees were stopped well short of fitting their own rows."""
    tree = read_nodes(kept, 0)
    return bool(np.average(tree.value.max(axis=1), weights=tree.weight) < 0.97)


def _regrow(
    kept: Members,
    binned: Binned,
    weights: np.ndarray,
    rng: np.random.Generator,
    targets: np.ndarray,
    contrast: float,
    underfit: bool,
) -> Fit:
    """Grow, for each kept tree, a new one with no more leaves, and refit them jointly.

    Each is fitted to the targets plus a part of what the trees before it got wrong, so
    errors cancel where those of a forest only average out. A tree that is not
    grown yet counts as exact or, if trees underfit, as uniform, which is boosting.
    """
    unborn: Any = np.float32(1 / targets.shape[1]) if underfit else targets
    errors, own_targets = len(kept) * (targets - unborn), np.empty_like(targets)
    sizes = [len(leaf_sizes(kept, index)) for index in range(len(kept))]
    trees: list[Nodes] = []
    leaves: list[np.ndarray] = []
    # Further passes, in which each tree is grown anew, only where they cost little.
    n_passes = _PASSES_TINY if underfit and max(sizes) <= _TINY_LEAVES else 1
    for size in sizes * n_passes:
        if len(trees) == len(sizes):
            errors -= unborn
            add_leaves(errors, leaves.pop(0), trees.pop(0).value)
        np.multiply(errors, 1.0 if underfit else _CORRECTION, out=own_targets)
        own_targets += unborn
        tree, own = grow_tree(
            binned, own_targets, weights, size, depth_limit(kept), rng
        )
        fill_leaves(tree, own, own_targets, weights)
        errors += unborn
        add_leaves(errors, own, -tree.value)
        trees.append(tree)
        leaves.append(own)
    errors /= len(kept)
    n_sweeps = _SWEEPS_UNDERFIT if underfit else _SWEEPS
    refit_leaves(trees, leaves, errors, weights, _RIDGE, n_sweeps)
    return trees, errors


def _refit(
    kept: Members,
    leaves: list[np.ndarray],
    weights: np.ndarray,
    targets: np.ndarray,
    contrast: float,
    underfit: bool,
) -> Fit:
    """Refit the leaves of the kept trees jointly; their splits stay."""
    trees = [read_nodes(kept, index) for index in range(len(kept))]
    residuals = targets.copy()
    for tree, own in zip(trees, leaves, strict=True):
        if contrast < 1:  # leaves that no row reaches must not outshout the others
            tree.value += (1 - contrast) * (1 / targets.shape[1] - tree.value)
        add_leaves(residuals, own, -tree.value / len(kept))
    refit_leaves(trees, leaves, residuals, weights, _RIDGE, _SWEEPS_UNDERFIT)
    return trees, residuals
