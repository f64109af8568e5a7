"""Fit a few trees to targets: regrow them or keep their splits, then refit jointly."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skdiversity.members import Members
from skdiversity.members._shared import find_leaves, leaf_sizes, read_nodes, underfit
from skdiversity.selection._refine.trees.grower import grow_tree
from skdiversity.selection._refine.trees.leaves import (
    add_leaves,
    fill_leaves,
    refit_leaves,
)
from skdiversity.selection._refine.trees.targets import TrainingSet
from skdiversity.tree._shared import Binned, Nodes

# The share of the other trees' summed errors that a new tree sets out to undo.
_CORRECTION = 0.45
_RIDGE = 30.0
_ANCHOR = 4  # a missing row counts as this many, as it would also have resisted change
_SWEEPS = 8
_LOW_CONTRAST = 0.25
_PASSES, _FEW_LEAVES = 3, 16
# How many classes the search for a split follows; the leaves of small trees mix more.
_CLASSES, _CLASSES_BACKFIT = 5, 12
_MIN_GAIN = 1e-14  # an outlier may take up most of a target's range
# The minimum gain for using flatter targets, in the target probability of the predicted
# class.
_WORTHWHILE = 0.015


class Fit(NamedTuple):
    """New trees, their targets less their mean, and how they were made."""

    trees: list[Nodes]
    residuals: np.ndarray
    regrown: bool
    contrast: float = 1.0


@dataclass(frozen=True, eq=False)
class TreeFitter:
    """Fits the ``kept`` trees to ``data``, with new splits if that is ``binned``.

    ``lacking`` marks the classes that the pool predicts but the data lacks.
    """

    kept: Members
    data: TrainingSet
    binned: Binned | None
    lacking: np.ndarray
    rng: np.random.Generator

    def fit(self, contrast: float | None) -> Fit:
        """Fit new trees, to targets that are drawn towards uniform by ``contrast``.

        A leaf of probabilities moves the mean of k trees by at most 1/k. Small trees
        therefore cannot reach confident targets, and all repeat the same few splits in
        trying, so they get a second, boosted attempt. If the first was far off and
        ``contrast`` is None, the second uses flatter targets with the same argmax.
        """
        if contrast is not None and contrast < 1:
            return self._attempt(contrast, boosts=True)[0]
        kept, (fit, regret) = self.kept, self._attempt(1.0, boosts=False)
        if not underfit(kept):
            return fit
        # A boosted pool has no calibrated probabilities to lose.
        margin = 0 if kept.boosting else _WORTHWHILE
        if contrast is None and not kept.is_regression and regret > 2 * margin:
            flatter, its_regret = self._attempt(_LOW_CONTRAST, boosts=True)
            return flatter if its_regret < regret - margin else fit
        if self.binned is None:
            return fit
        boosted, its_regret = self._attempt(1.0, boosts=True)
        return boosted if its_regret < regret else fit

    def _attempt(self, contrast: float, boosts: bool) -> tuple[Fit, float]:
        """Return a fit, and its squared error or the regret of its labels."""
        sharp, weights = self.data.targets, self.data.weights
        targets = sharp
        if contrast < 1:
            targets = contrast * sharp + (1 - contrast) / sharp.shape[1]
        if self.binned is None:
            fit = self.refit(targets, contrast)
        else:
            fit = self._regrow(targets, boosts)
        if self.kept.is_regression:
            return fit, self._loss(fit.residuals)
        answers = (targets - fit.residuals).argmax(axis=1)
        lost = sharp.max(axis=1) - sharp[np.arange(len(sharp)), answers]
        return fit._replace(contrast=contrast), np.average(lost, weights=weights)

    def refit(self, targets: np.ndarray, contrast: float = 1.0) -> Fit:
        """Refit the leaves of the kept trees jointly; their splits stay."""
        kept, data = self.kept, self.data
        trees, leaves, residuals = self._start(targets, contrast)
        # The rows of a class that is lacking would have held their leaves in place.
        anchor = _ANCHOR * data.weights.sum() / data.n_real
        ridges = [
            _RIDGE + anchor * leaf_sizes(kept, i) * tree.value[:, self.lacking].sum(1)
            for i, tree in enumerate(trees)
        ]
        self._refit_leaves(trees, leaves, residuals, ridges)
        return Fit(trees, residuals, regrown=False)

    def strays(self, fit: Fit) -> bool:
        """Tell whether new trees are twice as far from the pool as the kept ones."""
        before = self._start(self.data.answers)[2]
        after = fit.residuals + (self.data.answers - self.data.targets)
        return self._loss(after) > 2 * self._loss(before)

    def backfit(self) -> Fit:
        """Regrow each kept tree against the rest, and take the new one if it is better.

        Small trees have few splits to spend, and those that the pool found are hard to
        beat from scratch.
        """
        k = len(self.kept)
        trees, leaves, residuals = self._start(self.data.targets)
        self._refit_leaves(trees, leaves, residuals)
        regrown, loss = False, self._loss(residuals)
        for index, old in enumerate(trees):
            targets = residuals * (k * _CORRECTION)
            add_leaves(targets, leaves[index], old.value)
            tree, own = self._grow(targets, len(old.value), _CLASSES_BACKFIT)
            changed = residuals.copy()
            add_leaves(changed, leaves[index], old.value / k)
            add_leaves(changed, own, -tree.value / k)
            if (its_loss := self._loss(changed)) < loss:
                trees[index], leaves[index] = tree, own
                residuals, loss, regrown = changed, its_loss, True
        self._refit_leaves(trees, leaves, residuals)
        return Fit(trees, residuals, regrown)

    def _regrow(self, targets: np.ndarray, boosts: bool) -> Fit:
        """Grow for each kept tree a new one with no more leaves; refit them jointly.

        Each is fitted to the targets plus a part of what the trees before it got wrong,
        so errors cancel where those of a forest only average out. A tree that is not
        grown yet counts as exact or, in boosting, as uniform or as the mean.
        """
        kept, k = self.kept, len(self.kept)
        ungrown: Any = targets
        if boosts and kept.is_regression:
            ungrown = targets.mean(axis=0)
        elif boosts:
            ungrown = np.float32(1 / targets.shape[1])
        errors = k * (targets - ungrown)
        sizes = [len(leaf_sizes(kept, index)) for index in range(k)]
        trees: list[Nodes] = []
        leaves: list[np.ndarray] = []
        # Further passes, in which each tree is grown anew, only where they cost little.
        n_passes = _PASSES if boosts and max(sizes) <= _FEW_LEAVES else 1
        for size in sizes * n_passes:
            if len(trees) == len(sizes):
                errors -= ungrown
                add_leaves(errors, leaves.pop(0), trees.pop(0).value)
            wanted = errors * (1.0 if boosts else _CORRECTION)
            wanted += ungrown
            tree, own = self._grow(wanted, size, _CLASSES)
            errors += ungrown
            add_leaves(errors, own, -tree.value)
            trees.append(tree)
            leaves.append(own)
        errors /= k
        self._refit_leaves(trees, leaves, errors)
        return Fit(trees, errors, regrown=True)

    def _grow(
        self, targets: np.ndarray, max_leaves: int, n_classes: int
    ) -> tuple[Nodes, np.ndarray]:
        """Return a new tree with its leaves filled, and each row's leaf."""
        assert self.binned is not None
        data, n_outputs = self.data, targets.shape[1]
        if not self.kept.is_regression:  # of two probabilities, one is redundant
            n_outputs = 1 if n_outputs == 2 else n_classes
        max_depth = self.kept.estimators[0].max_depth
        limits = max_leaves, max_depth, self.rng, n_outputs, _MIN_GAIN
        tree, leaves = grow_tree(self.binned, targets, data.weights, *limits)
        fill_leaves(tree, leaves, targets, data.weights, data.scale)
        return tree, leaves

    def _start(
        self, targets: np.ndarray, contrast: float = 1.0
    ) -> tuple[list[Nodes], list[np.ndarray], np.ndarray]:
        """Return copies of the kept trees, each row's leaves, and their residuals."""
        trees = [read_nodes(self.kept, index) for index in range(len(self.kept))]
        leaves, residuals = list(find_leaves(self.kept, self.data.X)), targets.copy()
        for tree, own in zip(trees, leaves, strict=True):
            tree.value = self.data.scale.to_unit(tree.value)
            if contrast < 1:  # so that unreached leaves do not dominate the others
                tree.value += (1 - contrast) * (1 / targets.shape[1] - tree.value)
            add_leaves(residuals, own, -tree.value / len(trees))
        return trees, leaves, residuals

    def _refit_leaves(
        self, trees: list[Nodes], leaves: Any, residuals: np.ndarray, ridges: Any = None
    ) -> None:
        data, ridges = self.data, ridges or [_RIDGE] * len(trees)
        refit_leaves(
            trees, leaves, residuals, data.weights, ridges, _SWEEPS, data.scale
        )

    def _loss(self, residuals: np.ndarray) -> float:
        squares = np.einsum("rc,rc->r", residuals, residuals)
        return float(squares @ self.data.weights.astype(float))
