"""The real rows that a forest is compressed on, and how well they cover the pool."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skdiversity._core.labels import encode
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import as_rows
from skdiversity._synthetic import concatenate
from skdiversity.members import Members
from skdiversity.members._shared import as_in_fit, find_leaves, leaf_sizes, read_nodes

_NARROW = 256  # sparse rows up to this width are treated as dense ones
_ROWS_TO_FILL_A_LEAF = 50
_FULL = 0.9
_ALIKE = 1.25  # shares within this ratio differ by the chance of a bootstrap
_FLOOR = 0.05  # of an equal share


class RealRows(NamedTuple):
    """Rows as the trees read them; ``truth`` is y of the first ones.

    It holds the classes' positions, or a table of values on the trees' own scale.
    """

    X: Any
    weights: np.ndarray
    truth: np.ndarray


def real_rows(pool: Members, rows: Rows, unlabeled: Any = None) -> RealRows:
    """Return the rows that have weight, after the pool's steps.

    An unlabelled row weighs as much as the mean. Only wide rows stay sparse.
    """
    reader, X = as_in_fit(pool, rows.X, rows.y)
    X = reader._prepare(X)
    weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
    weights, truth = weights / weights.max(), _read_truth(pool, rows.y)
    # Weights that float32 sums would lose count as zero.
    if not (present := weights > 1e-12).all():
        X, weights, truth = X[present], weights[present], truth[present]
    if unlabeled is not None:
        more = pool._prepare(unlabeled)
        weights = np.append(weights, np.full(more.shape[0], weights.mean()))
        X = concatenate(X, more)
    if sparse.issparse(X):
        X = as_rows(X) if X.shape[1] > _NARROW else X.toarray()
    return RealRows(X, weights, truth)


def _read_truth(pool: Members, y: np.ndarray) -> np.ndarray:
    if not pool.is_regression:
        return encode(y, pool.classes, "y")
    truth = pool._inner_target(y).reshape(len(y), -1)
    if truth.shape[1] != pool.n_outputs:
        raise ValueError(
            f"y has {truth.shape[1]} output(s), but the pool predicts "
            f"{pool.n_outputs}. Pass the same outputs that the pool was fitted on."
        )
    return truth


def coverage(pool: Members, rows: RealRows) -> tuple[bool, np.ndarray]:
    """Tell whether the rows refill a few trees' leaves, and which classes they lack.

    The trees' own training set does refill them. Regrowing would lose what the pool
    learnt in regions that the rows do not cover.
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
    lacking = (held > 0) & ~met | (refilled < overall / 2 * held)
    return overall >= _FULL and not lacking.any(), lacking


def balanced(rows: RealRows, prior: np.ndarray, to_labels: bool) -> RealRows:
    """Reweight the classes towards ``prior``, their proportions in the pool's trees.

    Those proportions reflect any class weights or resampling. When fitting to labels,
    the weights determine the predictions, so they match the prior fully. Otherwise they
    only say where the fit should be accurate, so they move halfway, and the rarest
    classes have a floor.
    """
    codes, weights = rows.truth, rows.weights.copy()
    labelled = weights[: len(codes)]
    counted, weighed = (np.bincount(codes, w, len(prior)) for w in (None, labelled))
    met = counted > 0
    prior, shares = prior[met] / prior[met].sum(), weighed[met] / weighed.sum()
    # A prior that only repeats the rows' shares must not undo their weights.
    if any((prior < _ALIKE * own).all() for own in (shares, counted[met] / len(codes))):
        prior = shares
    factors = np.ones(len(met))
    factors[met] = np.maximum(prior, 0 if to_labels else _FLOOR / len(met)) / shares
    labelled *= factors[codes] if to_labels else (1 + factors[codes]) / 2
    return rows._replace(weights=weights)
