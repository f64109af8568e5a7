"""Fit a few trees to targets: regrow them or keep their splits, then refit jointly."""

from typing import Any, NamedTuple

import numpy as np

from skdiversity.members import Members
from skdiversity.members._rebuild import (
    depth_limit,
    find_leaves,
    leaf_sizes,
    read_nodes,
    underfit,
)
from skdiversity.selection._refine.trees.augmentation import Augmented
from skdiversity.selection._refine.trees.leaves import (
    add_leaves,
    fill_leaves,
    refit_leaves,
)
from skdiversity.tree._binning import Binned
from skdiversity.tree._nodes import Nodes
from skdiversity.tree._proba_grower import grow_tree

# The share of the other trees' summed errors that a new tree sets out to undo.
_CORRECTION = 0.45
_RIDGE = 30.0
_ANCHOR = 4  # a missing row counts as this many, as it would also have pulled back
_MUCH_FURTHER = 2.0
_SWEEPS = 3
_SWEEPS_UNDERFIT = 8
_LOW_CONTRAST = 0.25
_TINY_LEAVES = 16
_PASSES_TINY = 3
# How many classes a split's search follows; the leaves of small trees mix more.
_CLASSES, _CLASSES_UNDERFIT = 5, 12
_MIN_GAIN, _MIN_GAIN_VALUES = 1e-7, 1e-14  # an outlier may take up most of a range
# What flatter probabilities must gain, in the target's probability of the answer.
_WORTHWHILE = 0.015


class Fit(NamedTuple):
    """New trees, their targets less their mean, and how they were made."""

    trees: list[Nodes]
    residuals: np.ndarray
    regrown: bool
    contrast: float = 1.0


def distil(
    kept: Members,
    data: Augmented,
    binned: Binned | None,
    contrast: float | None,
    rng: np.random.Generator,
) -> Fit:
    """Fit new trees, regrown if the rows are binned.

    A leaf of probabilities moves the mean of k trees by 1/k at most, so tiny trees
    cannot reach sharp targets, and all repeat the same few splits in trying. They
    get a second, boosted attempt. If the first was far off and ``contrast`` is None,
    that one is fitted to targets drawn towards uniform, with the same argmax.
    """

    def attempt(contrast: float, boosts: bool) -> tuple[Fit, float]:
        targets = data.targets
        if contrast < 1:
            targets = contrast * targets + (1 - contrast) / len(kept.classes)
        if binned is None:
            fit = refit(kept, data, targets, contrast)
        else:
            fit = _regrow(kept, data, binned, rng, targets, boosts)
        if kept.is_regression:
            return fit, _loss(fit.residuals, data.weights)
        answers = (targets - fit.residuals).argmax(axis=1)
        lost = data.targets.max(axis=1) - data.targets[np.arange(len(data)), answers]
        regret = float(np.average(lost, weights=data.weights))
        return fit._replace(contrast=contrast), regret

    if contrast is not None and contrast < 1:
        return attempt(contrast, True)[0]
    fit, regret = attempt(1.0, False)
    if not underfit(kept):
        return fit
    # A boosted pool has no calibrated probabilities to lose.
    worthwhile = 0 if kept.boosting else _WORTHWHILE
    if contrast is None and not kept.is_regression and regret > 2 * worthwhile:
        flatter, its_regret = attempt(_LOW_CONTRAST, True)
        return flatter if its_regret < regret - worthwhile else fit
    if binned is None:
        return fit
    boosted, its_regret = attempt(1.0, True)
    return boosted if its_regret < regret else fit


def refit(
    kept: Members, data: Augmented, targets: np.ndarray, contrast: float = 1.0
) -> Fit:
    """Refit the leaves of the kept trees jointly; their splits stay."""
    trees, leaves, residuals = _start(kept, data, targets, contrast)
    # The rows of a class that is lacking would have held their leaves in place.
    row_weight = _ANCHOR * data.weights.sum() / data.X.shape[0]
    ridges = [
        _RIDGE + row_weight * leaf_sizes(kept, i) * tree.value[:, data.lacking].sum(1)
        for i, tree in enumerate(trees)
    ]
    refit_leaves(
        trees, leaves, residuals, data.weights, ridges, _SWEEPS_UNDERFIT, data.scale
    )
    return Fit(trees, residuals, regrown=False)


def strays(fit: Fit, kept: Members, data: Augmented) -> bool:
    """Tell whether new trees are much further from the pool than the kept ones were."""
    before = _start(kept, data, data.unmixed)[2]
    after = fit.residuals + (data.unmixed - data.targets)
    return _loss(after, data.weights) > _MUCH_FURTHER * _loss(before, data.weights)


def backfit(
    kept: Members, data: Augmented, binned: Binned, rng: np.random.Generator
) -> Fit:
    """Regrow each kept tree against the rest, and take the new one if it is better.

    Small trees have few splits to spend, and those that the pool found are hard to
    beat from scratch.
    """
    trees, leaves, residuals = _start(kept, data, data.targets)
    k, weights, ridges = len(kept), data.weights, [_RIDGE] * len(kept)
    refit_leaves(trees, leaves, residuals, weights, ridges, _SWEEPS, data.scale)
    regrown, loss = False, _loss(residuals, weights)
    for index, old in enumerate(trees):
        targets = residuals * (k * _CORRECTION)
        add_leaves(targets, leaves[index], old.value)
        limits = len(old.value), _CLASSES_UNDERFIT
        tree, own = _grow(kept, data, binned, targets, rng, *limits)
        changed = residuals.copy()
        add_leaves(changed, leaves[index], old.value / k)
        add_leaves(changed, own, -tree.value / k)
        if (its_loss := _loss(changed, weights)) < loss:
            trees[index], leaves[index] = tree, own
            residuals, loss, regrown = changed, its_loss, True
    refit_leaves(
        trees, leaves, residuals, weights, ridges, _SWEEPS_UNDERFIT, data.scale
    )
    return Fit(trees, residuals, regrown)


def _regrow(
    kept: Members,
    data: Augmented,
    binned: Binned,
    rng: np.random.Generator,
    targets: np.ndarray,
    boosts: bool,
) -> Fit:
    """Grow, for each kept tree, a new one with no more leaves, and refit them jointly.

    Each is fitted to the targets plus a part of what the trees before it got wrong, so
    errors cancel where those of a forest only average out. A tree that is not
    grown yet counts as exact or, in boosting, as uniform or as the mean.
    """
    ungrown: Any = targets
    if boosts and kept.is_regression:
        ungrown = targets.mean(axis=0)
    elif boosts:
        ungrown = np.float32(1 / targets.shape[1])
    errors, wanted = len(kept) * (targets - ungrown), np.empty_like(targets)
    sizes = [len(leaf_sizes(kept, index)) for index in range(len(kept))]
    trees: list[Nodes] = []
    leaves: list[np.ndarray] = []
    # Further passes, in which each tree is grown anew, only where they cost little.
    n_passes = _PASSES_TINY if boosts and max(sizes) <= _TINY_LEAVES else 1
    for size in sizes * n_passes:
        if len(trees) == len(sizes):
            errors -= ungrown
            add_leaves(errors, leaves.pop(0), trees.pop(0).value)
        np.multiply(errors, 1.0 if boosts else _CORRECTION, out=wanted)
        wanted += ungrown
        tree, own = _grow(kept, data, binned, wanted, rng, size, _CLASSES)
        errors += ungrown
        add_leaves(errors, own, -tree.value)
        trees.append(tree)
        leaves.append(own)
    errors /= len(kept)
    n_sweeps = _SWEEPS_UNDERFIT if boosts else _SWEEPS
    ridges = [_RIDGE] * len(kept)
    refit_leaves(trees, leaves, errors, data.weights, ridges, n_sweeps, data.scale)
    return Fit(trees, errors, regrown=True)


def _grow(
    kept: Members,
    data: Augmented,
    binned: Binned,
    targets: np.ndarray,
    rng: np.random.Generator,
    max_leaves: int,
    max_outputs: int,
) -> tuple[Nodes, np.ndarray]:
    """Return a new tree with its leaves filled, and each row's leaf."""
    min_gain = _MIN_GAIN
    if kept.is_regression:
        max_outputs, min_gain = targets.shape[1], _MIN_GAIN_VALUES
    elif targets.shape[1] == 2:  # the second probability tells nothing new
        max_outputs = 1
    limits = max_leaves, depth_limit(kept), rng, max_outputs, min_gain
    tree, leaves = grow_tree(binned, targets, data.weights, *limits)
    fill_leaves(tree, leaves, targets, data.weights, data.scale)
    return tree, leaves


def _start(
    kept: Members, data: Augmented, targets: np.ndarray, contrast: float = 1.0
) -> tuple[list[Nodes], list[np.ndarray], np.ndarray]:
    """Return copies of the kept trees, each row's leaves, and their residuals."""
    trees = [read_nodes(kept, index) for index in range(len(kept))]
    leaves = np.empty((len(kept), len(data)), np.int32)
    for rows, block in data.blocks():
        leaves[:, rows] = find_leaves(kept, block)
    residuals = targets.copy()
    for tree, own in zip(trees, leaves, strict=True):
        tree.value = data.scale.to_unit(tree.value)
        if contrast < 1:  # leaves that no row reaches must not outshout the others
            tree.value += (1 - contrast) * (1 / targets.shape[1] - tree.value)
        add_leaves(residuals, own, -tree.value / len(kept))
    return trees, list(leaves), residuals


def _loss(residuals: np.ndarray, weights: np.ndarray) -> float:
    return float(np.einsum("rc,rc->r", residuals, residuals) @ weights.astype(float))
