"""The real rows that a forest is compressed on, and how well they cover the pool."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skdiversity._core.labels import encode
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import as_rows
from skdiversity.members import Members
from skdiversity.members._rebuild import find_leaves, leaf_sizes, read_nodes

_NARROW = 256  # sparse rows up to this width are treated as dense ones
_ROWS_TO_FILL_A_LEAF = 50
_FULL = 0.9


class RealRows(NamedTuple):
    """Rows as the trees read them; ``codes`` are the classes of the first ones."""

    X: Any
    weights: np.ndarray
    codes: np.ndarray


def gather(pool: Members, parts: Sequence[Rows], unlabeled: Any) -> RealRows:
    """Join the rows that have weight. An unlabelled one weighs as much as the mean."""
    blocks = [pool._prepare(part.X) for part in parts]
    codes = np.concatenate([encode(part.y, pool.classes, "y") for part in parts])
    weights = np.concatenate(
        [np.ones(len(p.y)) if p.weights is None else p.weights for p in parts]
    )
    weights /= weights.max()
    present = weights > 1e-12  # weights that float32 sums would lose count as zero
    codes = codes[present]
    if unlabeled is not None:
        blocks.append(pool._prepare(unlabeled))
        count = blocks[-1].shape[0]
        weights = np.append(weights, np.full(count, weights[present].mean()))
        present = np.append(present, np.ones(count, bool))
    if any(map(sparse.issparse, blocks)):
        X = as_rows(sparse.vstack(list(map(sparse.csr_matrix, blocks)), format="csr"))
    else:
        X = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    return RealRows(X if present.all() else X[present], weights[present], codes)


def stays_sparse(X: Any) -> bool:
    """Tell whether the rows are sparse, and too wide to be made dense."""
    return sparse.issparse(X) and X.shape[1] > _NARROW


def coverage(pool: Members, rows: RealRows) -> tuple[bool, np.ndarray]:
    """Tell whether the rows refill a few trees' leaves, and which classes they lack.

    The trees' own training rows do. What the pool learnt where there are no rows
    would be lost in regrowing.
    """
    few, n_classes = pool.take(np.arange(min(4, len(pool)))), len(pool.classes)
    shares, refilled, held = [], np.zeros(n_classes), np.zeros(n_classes)
    met = np.bincount(rows.codes, minlength=n_classes) > 0
    for index, leaves in enumerate(find_leaves(few, rows.X)):
        needed = np.minimum(leaf_sizes(few, index), _ROWS_TO_FILL_A_LEAF)
        share = np.minimum(np.bincount(leaves, minlength=len(needed)) / needed, 1)
        shares.append(share.mean())
        value = read_nodes(few, index).value
        refilled += (share * needed) @ value
        held += needed @ value
        met[value.argmax(axis=1)[leaves[len(rows.codes) :]]] = True
    overall = float(np.mean(shares))
    return overall >= _FULL, (held > 0) & ~met | (refilled < overall / 2 * held)
