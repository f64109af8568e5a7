"""Refit any subset of a pool of trees into a small random forest."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skdiversity._core.memory import IN_CACHE, batches, check_fits
from skdiversity.members import Members
from skdiversity.members._shared import (
    build_forest,
    class_prior,
    list_splits,
    tree_members,
    underfit,
    value_range,
)
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._refine.trees.fitting import TreeFitter
from skdiversity.selection._refine.trees.real_rows import balanced, coverage, real_rows
from skdiversity.selection._refine.trees.targets import (
    TrainingSet,
    cells_per_row,
    count_synthetic,
    favour_rare_classes,
    training_set,
)
from skdiversity.selection._size import are_outliers
from skdiversity.tree._shared import Binned, bin_type, choose_cuts, fill_bins

# The share of a synthetic row's target that comes from the real rows around it.
_INHERITED = 0.5
# Trees that underfit leave room for the labels, and cannot learn their noise.
_LABEL_SHARE_UNDERFIT = 0.25
# AdaBoost.R2 drifts towards its hardest rows. A rough copy of it has that bias as well
# as its own errors, and loses to the first trees.
_LABEL_SHARE_BOOSTED = 0.5
_CUTS_PER_SPLIT = 4  # a feature's cuts, for each split that an average tree makes on it


class Refined(NamedTuple):
    """A small forest, the trees that it started from, and how it was made."""

    indices: np.ndarray
    members: Members
    regrown: bool = False
    contrast: float = 1.0


def forest_refiner(
    pool: FittedPool,
    *,
    regrow: bool | None,
    n_jobs: int | None,
    say: Callable[[str], None],
) -> Callable[[np.ndarray], Members]:
    """Return a function that refits the trees at some indices to imitate the pool."""
    refiner = ForestRefiner(pool, regrow=regrow, n_jobs=n_jobs, say=say)
    return lambda indices: refiner.refine(indices).members


class ForestRefiner:
    """Labels real and synthetic rows once, and then fits any of the trees to them.

    The real rows are the pool's ``training`` rows and any ``unlabeled`` ones, so
    held-out rows can still be used to score or calibrate a result. The options are
    those of ForestCompressor, with None for "auto". ``bare`` is the pool without its
    steps and wrappers, which can predict on ``data`` directly.
    """

    def __init__(
        self,
        pool: FittedPool,
        *,
        regrow: bool | None,
        n_jobs: int | None,
        say: Callable[[str], None],
        unlabeled: Any = None,
        to_labels: bool = False,
        contrast: float | None = None,
        favours_rare: bool = False,
        ignores_outliers: bool = False,
    ) -> None:
        self.trees = trees = tree_members(pool.members)
        self.seed, self.say, self.to_labels = pool.seed, say, to_labels
        self.contrast = contrast
        self.bare = bare = replace(
            trees, steps=[], wrappers=[], feature_names=None, parent=None
        )
        real = real_rows(trees, pool.training, unlabeled)
        _check_room(bare, real.X, regrow)
        covered, self.lacking = coverage(bare, real)
        is_weak, is_plain = underfit(bare), not (bare.boosting or to_labels)
        self.may_keep_splits = is_plain and regrow is None
        # Least squares would spread an outlier from its own leaves to all around them.
        ignores_outliers &= bare.is_regression and bool(
            are_outliers(value_range(bare), real.truth).any()
        )
        if regrow is None:
            # Deep regression trees come nearer to their pool by their leaves alone.
            gains = not bare.is_regression or to_labels or is_weak
            gains &= not ignores_outliers  # new trees would have no leaves for them
            regrow = covered and gains and not sparse.issparse(real.X)
        self.backfits = is_plain and is_weak and covered and contrast in (None, 1)
        label_share = 0.0
        if to_labels:
            label_share = 1.0
        elif self.backfits:
            label_share = _LABEL_SHARE_UNDERFIT
        elif bare.is_regression and bare.boosting and is_weak:
            label_share = _LABEL_SHARE_BOOSTED
        inherited = _INHERITED if regrow or label_share else 0.0
        if not bare.is_regression:
            real = balanced(real, class_prior(bare), to_labels)
        say(f"Labelling synthetic rows around {real.X.shape[0]} real ones")
        rng = np.random.default_rng(pool.seed)
        self.data = training_set(bare, real, label_share, inherited, rng, n_jobs)
        if ignores_outliers:
            _mute_outliers(bare, self.data, real.truth, n_jobs)
        has_classes = not bare.is_regression and len(bare.classes) > 1
        if favours_rare and has_classes and is_plain and trees.follows_rule:
            favour_rare_classes(self.data.targets, class_prior(bare))
        self.binned = _bin(bare, self.data.X, self.data.n_real) if regrow else None

    def refine(self, indices: np.ndarray) -> Refined:
        """Return a forest with a tree for each distinct position.

        It is inside the pool's steps and wrappers, which may need ``Members.refit``.
        """
        if len(set(indices.tolist())) == len(self.trees) and not self.to_labels:
            return Refined(indices, self.trees.take(list(dict.fromkeys(indices))))
        kept = replace(self.trees, parent=None).take(indices)
        self.say(f"Fitting {len(kept)} trees to {len(self.data.weights)} rows")
        # A size gets the same trees whichever sizes came before it.
        rng = np.random.default_rng([self.seed, len(kept)])
        fitter = TreeFitter(kept, self.data, self.binned, self.lacking, rng)
        if self.backfits and self.binned is not None:
            fit = fitter.backfit()
        else:
            fit = fitter.fit(self.contrast)
            # Nearly exact trees, as on a column of ids, cannot be improved on.
            is_optional = self.may_keep_splits and fit.regrown and fit.contrast == 1
            if is_optional and fitter.strays(fit):
                fit = fitter.refit(self.data.answers)
        for tree in fit.trees:
            tree.value = self.data.scale.from_unit(tree.value)
        forest = build_forest(fit.trees, kept)
        return Refined(indices, forest, fit.regrown, fit.contrast)


def _check_room(pool: Members, X: Any, regrow: bool | None) -> None:
    if regrow and sparse.issparse(X):
        raise ValueError(
            f"regrow=True needs dense input, but X is sparse with {X.shape[1]} "
            "features. Pass X.toarray(), or use regrow='auto'."
        )
    # Tables of targets; the rows, their bins, and a copy while they are made.
    row_bytes = 28 * pool._outputs.width + 12 * cells_per_row(X)
    n_rows = X.shape[0] + count_synthetic(X)
    what = "The table of real and synthetic rows"
    check_fits((n_rows,), row_bytes, what, "Compress on fewer rows.")


def _mute_outliers(
    pool: Members, data: TrainingSet, y: np.ndarray, n_jobs: int | None
) -> None:
    """Take the weight from rows whose target, or any tree's value, is far beyond y."""
    for rows in batches(len(data.weights), 32 * len(pool) * y.shape[1]):
        far = are_outliers(pool.predict_members(data.X[rows], n_jobs=n_jobs), y)
        far |= are_outliers(data.scale.from_unit(data.targets[rows]), y)
        data.weights[rows][far] *= 1e-12  # A leaf must have some weight.


def _bin(pool: Members, X: np.ndarray, n_real: int) -> Binned:
    """Bin the rows, with more cuts for a feature that the trees split many times."""
    features, thresholds = list_splits(pool)
    per_tree = np.bincount(features, minlength=X.shape[1]) // len(pool)
    cuts = choose_cuts(X[:n_real], features, thresholds, _CUTS_PER_SPLIT * per_tree)
    bins = np.empty(X.shape, bin_type(cuts))
    for rows in batches(len(X), 4 * X.shape[1] + 128, IN_CACHE):
        fill_bins(X[rows], cuts, bins[rows])
    return Binned(bins, cuts)
