"""From a pool of trees and its rows to a small forest of any size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skdiversity._core.memory import check_fits
from skdiversity.members import Members
from skdiversity.members._rebuild import (
    build_forest,
    class_prior,
    list_splits,
    underfit,
)
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._refine.trees.augmentation import (
    Augmented,
    augment,
    cells_per_row,
    class_factors,
    count_synthetic,
    lean,
)
from skdiversity.selection._refine.trees.distillation import (
    Fit,
    backfit,
    distil,
    refit,
    strays,
)
from skdiversity.selection._refine.trees.real_rows import (
    RealRows,
    coverage,
    gather,
    stays_sparse,
)
from skdiversity.selection._select import select_members
from skdiversity.tree._binning import Binned, bin_type, choose_cuts, fill_bins

# The share of a synthetic row's target that comes from the real rows around it.
_INHERITED = 0.5
_INHERITED_LABELS = 0.8
# Trees that underfit leave room for the labels, and cannot learn their noise.
_LABEL_SHARE_UNDERFIT = 0.25
# AdaBoost.R2 drifts towards its hardest rows. A rough copy of it has that bias as well
# as its own errors, and loses to the first trees.
_LABEL_SHARE_BOOSTED = 0.5
_CLASS_FLOOR = 0.05
_CUTS_PER_SPLIT = 4  # a feature's cuts, for each split that an average tree makes on it
_SELECTING_ROWS = 2000
_SELECTING_CELLS = 2**22


class Distilled(NamedTuple):
    """A small forest, the trees that it started from, and how it was made."""

    indices: np.ndarray
    members: Members
    regrown: bool = False
    contrast: float = 1.0


@dataclass(frozen=True)
class Distiller:
    """ForestCompressor's checked settings; None stands for "auto"."""

    to_labels: bool
    regrow: bool | None
    contrast: float | None
    leans: bool
    n_jobs: int | None
    say: Callable[[str], None]

    def path(
        self, pool: FittedPool, unlabeled: Any, sizes: list[int]
    ) -> Iterator[Distilled]:
        """Return a lazy forest for each ascending size; refuse a bad job at once."""
        parts = list(dict.fromkeys([pool.training, pool.selecting]))
        real = gather(pool.members, parts, unlabeled)
        if self.regrow and stays_sparse(real.X):
            raise ValueError(
                f"regrow=True needs dense rows, and these are sparse with "
                f"{real.X.shape[1]} columns. Pass X.toarray(), or use regrow='auto'."
            )
        self._check_room(pool.members, real.X, sizes[0])
        return self._forests(pool, real, sizes)

    def _check_room(self, pool: Members, X: Any, n_trees: int) -> None:
        n_real, width = X.shape
        n_rows = n_real + count_synthetic(n_real, cells_per_row(X))
        # Four float32 tables of targets, and temporaries; the leaves.
        row_bytes = 24 * pool._outputs.width + 4 * n_trees
        if not stays_sparse(X):  # a dense copy, and bins of up to two bytes
            row_bytes += 4 * width * n_real // n_rows * sparse.issparse(X)
            row_bytes += 2 * width * (self.regrow is not False)
            row_bytes += 16 * width * n_real // n_rows * pool.is_regression  # ranks
        what = "The table of real and synthetic rows"
        check_fits((n_rows,), row_bytes, what, "Compress on fewer rows.")

    def _forests(
        self, pool: FittedPool, real: RealRows, sizes: list[int]
    ) -> Iterator[Distilled]:
        # The bare pool reads arrays, and gives the trees' own probabilities.
        bare = replace(pool.members, wrappers=[], feature_names=None, parent=None)
        data, binned, backfits = self._prepare(bare, real, pool.seed)
        plain = pool.members.follows_rule and not (bare.boosting or self.to_labels)
        if self.leans and plain and bare._outputs.width > 1:
            lean(data.targets, class_prior(bare))
        order = self._select(pool, bare, data, sizes[-1])
        for size in sizes:
            indices = order[:size]
            if size == len(bare) and not self.to_labels:  # its own best likeness
                yield Distilled(indices, pool.members.take(indices))
                continue
            kept = replace(pool.members, parent=None).take(indices)
            self.say(f"Fitting {size} trees to {len(data)} rows")
            # A size gets the same trees whichever sizes came before it.
            rng = np.random.default_rng([pool.seed, size])
            if backfits and binned is not None:
                fit = backfit(kept, data, binned, rng)
            else:
                fit = self._distil(kept, data, binned, rng)
            for tree in fit.trees:
                tree.value = data.scale.from_unit(tree.value)
            forest = build_forest(fit.trees, kept)
            yield Distilled(indices, forest, fit.regrown, fit.contrast)

    def _prepare(
        self, pool: Members, real: RealRows, seed: int
    ) -> tuple[Augmented, Binned | None, bool]:
        """Return the rows with targets, their bins if needed, and if to backfit."""
        if sparse.issparse(real.X) and not stays_sparse(real.X):
            real = real._replace(X=real.X.toarray())
        refilled, lacking = coverage(pool, real)
        covered = refilled and not lacking.any()
        regrows = self.regrow
        if regrows is None:
            # Deep regression trees come nearer to their pool by their leaves alone.
            gains = not pool.is_regression or self.to_labels or underfit(pool)
            regrows = covered and gains and not stays_sparse(real.X)
        keeps_contrast = not self.to_labels and self.contrast in (None, 1)
        backfits = keeps_contrast and covered and not pool.boosting and underfit(pool)
        if self.to_labels:
            shares = 1.0, _INHERITED_LABELS
        elif backfits:
            shares = _LABEL_SHARE_UNDERFIT, _INHERITED
        elif pool.is_regression and pool.boosting and underfit(pool):
            shares = _LABEL_SHARE_BOOSTED, _INHERITED
        else:
            shares = 0.0, _INHERITED * regrows
        self.say(f"Labelling synthetic rows around {real.X.shape[0]} real ones")
        if not pool.is_regression:
            real = real._replace(weights=self._balance(pool, real))
        rng = np.random.default_rng(seed)
        data = augment(pool, real, lacking, *shares, rng, self.n_jobs)
        return data, _bin(pool, data) if regrows else None, backfits

    def _balance(self, pool: Members, real: RealRows) -> np.ndarray:
        """Return weights under which the classes count as they do for the pool."""
        weights, codes = real.weights.copy(), real.truth
        labelled, prior = weights[: len(codes)], class_prior(pool)
        if self.to_labels:  # here the weights decide the answers
            labelled *= class_factors(codes, labelled, prior)[codes]
        else:  # here only where to be exact, and common classes must not starve
            factors = class_factors(codes, labelled, prior, _CLASS_FLOOR)
            labelled *= (1 + factors[codes]) / 2
        return weights

    def _distil(
        self,
        kept: Members,
        data: Augmented,
        binned: Binned | None,
        rng: np.random.Generator,
    ) -> Fit:
        fit = distil(kept, data, binned, self.contrast, rng)
        # Trees that are all but exact, as on a column of ids, cannot be bettered.
        may_keep = self.regrow is None and fit.regrown and fit.contrast == 1
        if (
            may_keep
            and not (self.to_labels or kept.boosting)
            and strays(fit, kept, data)
        ):
            return refit(kept, data, data.unmixed)
        return fit

    def _select(
        self, pool: FittedPool, bare: Members, data: Augmented, size: int
    ) -> np.ndarray:
        """Order the trees to start from, by forward selection on squared error."""
        regression = bare.is_regression
        if data.lacking.any():  # the trees that forget a class would look best
            return np.arange(size)
        if pool.selecting is not pool.training or pool.mask is not None:
            rows = pool.selecting
            X, y = pool.members._prepare(rows.X), pool.members._inner_target(rows.y)
            weights, by_votes = (
                rows.weights,
                bool(bare._packed and bare._packed.is_pure),
            )
        elif bare.boosting:  # its first trees were grown to complement one another
            return np.arange(size)
        else:  # on synthetic rows, no tree is right by rote
            affordable = max(200, _SELECTING_CELLS // (len(bare) * bare._outputs.width))
            count = min(_SELECTING_ROWS, affordable, len(data.step))
            X, weights, by_votes = data.synthetic(slice(0, count)), None, True
            y = data.scale.from_unit(data.targets[data.X.shape[0] :][:count])
            y = y if regression else bare.classes[y.argmax(axis=1)]
        by_votes |= regression
        ask = bare.predict_members if by_votes else bare.predict_members_proba
        return select_members(
            y,
            ask(X, n_jobs=self.n_jobs),
            size,
            criterion="auto" if regression else "brier",
            regression=regression,
            labels=bare.classes,
            sample_weight=weights,
            mask=pool.mask,
        )


def _bin(pool: Members, data: Augmented) -> Binned:
    """Bin the rows, with more cuts for a feature that the trees split many times."""
    features, thresholds = list_splits(pool)
    per_tree = np.bincount(features, minlength=data.X.shape[1]) // len(pool)
    cuts = choose_cuts(data.X, features, thresholds, _CUTS_PER_SPLIT * per_tree)
    bins = np.empty((len(data), len(cuts)), bin_type(cuts))
    for rows, block in data.blocks():
        fill_bins(np.array(block), cuts, bins[rows])
    return Binned(bins, cuts)
