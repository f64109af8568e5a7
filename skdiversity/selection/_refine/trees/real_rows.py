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
    """Rows as the trees read them; ``truth`` is y of the first ones.

    It holds the classes' positions, or a table of values on the trees' own scale.
    """

    X: Any
    weights: np.ndarray
    truth: np.ndarray


def gather(pool: Members, parts: Sequence[Rows], unlabeled: Any) -> RealRows:
    """Join the rows that have weight. An unlabelled one weighs as much as the mean."""
    blocks = [pool._prepare(part.X) for part in parts]
    truth = np.concatenate([read_truth(pool, part.y) for part in parts])
    weights = np.concatenate(
        [np.ones(len(p.y)) if p.weights is None else p.weights for p in parts]
    )
    weights /= weights.max()
    present = weights > 1e-12  # weights that float32 sums would lose count as zero
    truth = truth[present]
    if unlabeled is not None:
        blocks.append(pool._prepare(unlabeled))
        count = blocks[-1].shape[0]
        weights = np.append(weights, np.full(count, weights[present].mean()))
        present = np.append(present, np.ones(count, bool))
    if any(map(sparse.issparse, blocks)):
        X = as_rows(sparse.vstack(list(map(sparse.csr_matrix, blocks)), format="csr"))
    else:
        X = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    return RealRows(X if present.all() else X[present], weights[present], truth)


def read_truth(pool: Members, y: np.ndarray) -> np.ndarray:
    """Return y as ``RealRows.truth`` holds it."""
    if not pool.is_regression:
        return encode(y, pool.classes, "y")
    truth = pool._inner_target(y).reshape(len(y), -1)
    if truth.shape[1] != pool.n_outputs:
        raise ValueError(
            f"y has {truth.shape[1]} output(s), but the pool predicts "
            f"{pool.n_outputs}. Pass the outputs that it learnt."
        )
    return truth


def stays_sparse(X: Any) -> bool:
    """Tell whether the rows are sparse, and too wide to be made dense."""
    return sparse.issparse(X) and X.shape[1] > _NARROW


def coverage(pool: Members, rows: RealRows) -> tuple[bool, np.ndarray]:
    """Tell whether the rows refill a few trees' leaves, and which classes they lack.

    The trees' own training rows do. What the pool learnt where there are no rows
    would be lost in regrowing.
    """
    few, width = pool.take(np.arange(min(4, len(pool)))), pool._outputs.width
    shares, refilled, held = [], np.zeros(width), np.zeros(width)
    met = np.isin(np.arange(width), rows.truth)
    for index, leaves in enumerate(find_leaves(few, rows.X)):
        needed = np.minimum(leaf_sizes(few, index), _ROWS_TO_FILL_A_LEAF)
        share = np.minimum(np.bincount(leaves, minlength=len(needed)) / needed, 1)
        shares.append(share.mean())
        if pool.is_regression:
            continue
        value = read_nodes(few, index).value
        refilled += (share * needed) @ value
        held += needed @ value
        met[value.argmax(axis=1)[leaves[len(rows.truth) :]]] = True
    overall = float(np.mean(shares))
    return overall >= _FULL, (held > 0) & ~met | (refilled < overall / 2 * held)
