"""From a pool of trees and its rows to a small forest of any size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skdiversity._core.labels import encode
from skdiversity._core.memory import check_fits
from skdiversity._core.validation import as_rows
from skdiversity.compression._augmentation import Augmented, augment, count_synthetic
from skdiversity.compression._distillation import bin_rows, distil
from skdiversity.members import Members
from skdiversity.members._flatten import tree_members
from skdiversity.members._rebuild import (
    build_forest,
    find_leaves,
    leaf_sizes,
)
from skdiversity.selection import select_members
from skdiversity.selection._pool import FittedPool

_NARROW = 256  # sparse rows up to this width are treated as dense ones
_MIN_COVERAGE = 0.9
_ROWS_TO_FILL_A_LEAF = 50
# The share of a synthetic row's target that comes from the real rows around it.
_INHERITED = 0.5
_INHERITED_LABELS = 0.8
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
    n_jobs: int | None
    say: Callable[[str], None]

    def path(
        self, pool: FittedPool, unlabeled: Any, sizes: list[int]
    ) -> Iterator[Distilled]:
        """Yield a forest of each of the ascending sizes."""
        pool = replace(pool, members=tree_members(pool.members))
        # The bare pool reads the arrays that come out of any preprocessing.
        bare = replace(
            pool.members, steps=[], wrappers=[], feature_names=None, parent=None
        )
        X, weights, labels = _real_rows(pool, unlabeled, sizes[0])
        regrows = self._regrows(bare, X)
        self.say(f"Labelling synthetic rows around {X.shape[0]} real ones")
        rng = np.random.default_rng(pool.seed)
        if self.to_labels:
            known, inherited = labels, _INHERITED_LABELS
        else:
            known, inherited = None, _INHERITED if regrows else 0.0
        data = augment(bare, X, weights, known, inherited, rng, self.n_jobs)
        binned = bin_rows(bare, data) if regrows else None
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
            trees, contrast = distil(kept, data, binned, self.contrast, rng)
            yield Distilled(indices, build_forest(trees, kept), regrows, contrast)

    def _regrows(self, pool: Members, X: Any) -> bool:
        if self.regrow is None:
            return not sparse.issparse(X) and _coverage(pool, X) >= _MIN_COVERAGE
        if self.regrow and sparse.issparse(X):
            raise ValueError(
                f"regrow=True needs dense rows, and these are sparse with more than "
                f"{_NARROW} columns. Pass X.toarray(), or use regrow='auto'."
            )
        return self.regrow

    def _select(
        self, pool: FittedPool, bare: Members, data: Augmented, size: int
    ) -> np.ndarray:
        """Order the trees to start from, by forward selection on the Brier score."""
        if pool.selecting is not pool.training or pool.mask is not None:
            rows, members = pool.selecting, pool.members
            X, y, weights = rows.X, rows.y, rows.weights
            by_votes = members._packed is not None and members._packed.is_pure
        elif bare.boosting:  # its first trees were grown to complement one another
            return np.arange(size)
        else:  # on synthetic rows, no tree is right by rote
            affordable = max(200, _SELECTING_CELLS // (len(bare) * len(bare.classes)))
            count = min(_SELECTING_ROWS, affordable, len(data.step))
            X, members, weights = data.synthetic(slice(0, count)), bare, None
            y = bare.classes[data.targets[data.X.shape[0] :][:count].argmax(axis=1)]
            by_votes = True
        ask = members.predict_members if by_votes else members.predict_members_proba
        return select_members(
            y,
            ask(X, n_jobs=self.n_jobs),
            size,
            criterion="brier",
            labels=bare.classes,
            sample_weight=weights,
            mask=pool.mask,
        )


def _real_rows(
    pool: FittedPool, unlabeled: Any, n_trees: int
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return the rows as trees read them, their weights, and the first ones' labels.

    A job that would not fit in memory is refused here, before any of its work.
    """
    parts = [pool.training]
    if pool.selecting is not pool.training:
        parts.append(pool.selecting)
    blocks = [pool.members._prepare(part.X) for part in parts]
    labels = np.concatenate([encode(p.y, pool.members.classes, "y") for p in parts])
    weights = np.concatenate(
        [np.ones(len(p.y)) if p.weights is None else p.weights for p in parts]
    )
    weights /= weights.max()
    present = weights > 1e-12  # weights that float32 sums would lose count as zero
    labels = labels[present]
    if unlabeled is not None:
        blocks.append(pool.members._prepare(unlabeled))
        count = blocks[-1].shape[0]
        weights = np.append(weights, np.full(count, weights[present].mean()))
        present = np.append(present, np.ones(count, bool))

    n_real, width = len(weights), blocks[0].shape[1]
    is_wide = sparse.issparse(blocks[0]) and width > _NARROW
    copied = 0 if is_wide or not (blocks[1:] or sparse.issparse(blocks[0])) else 8
    n_rows = n_real + count_synthetic(n_real, width)
    # Three float32 tables of targets, with temporaries; leaves; bins; a dense copy.
    row_bytes = 20 * len(pool.members.classes) + 4 * n_trees
    row_bytes += width * (not is_wide) + width * copied * n_real // n_rows
    what = "The table of real and synthetic rows"
    check_fits((n_rows,), row_bytes, what, "Compress on fewer rows.")
    if is_wide:
        X = as_rows(sparse.vstack(list(map(sparse.csr_matrix, blocks)), format="csr"))
    else:
        dense = [b.toarray() if sparse.issparse(b) else b for b in blocks]
        X = dense[0] if len(dense) == 1 else np.concatenate(dense)
    return X if present.all() else X[present], weights[present], labels


def _coverage(pool: Members, X: np.ndarray) -> float:
    """Return how far X refills a few trees' leaves: 1 for their own training rows.

    What the pool learnt where X has no rows would be lost in regrowing.
    """
    few = pool.take(np.arange(min(4, len(pool))))
    shares = []
    for index, leaves in enumerate(find_leaves(few, X)):
        needed = np.minimum(leaf_sizes(few, index), _ROWS_TO_FILL_A_LEAF)
        found = np.bincount(leaves, minlength=len(needed))
        shares.append(np.minimum(found / needed, 1).mean())
    return float(np.mean(shares))
