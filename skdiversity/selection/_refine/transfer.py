"""The transfer set of a small booster: real and synthetic rows, and their targets."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skdiversity._core.labels import encode
from skdiversity._core.memory import batches, check_fits
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import take_rows
from skdiversity._synthetic import (
    N_TREES,
    Synthesizer,
    find_neighbours,
    origin_chances,
    sample_rows,
)
from skdiversity.members import Members
from skdiversity.members._shared import as_in_fit, class_prior
from skdiversity.selection._refine.leaf_table import LeafTable
from skdiversity.selection._refine.losses import (
    LogLoss,
    Loss,
    SquaredLoss,
    probabilities,
)
from skdiversity.selection._refine.trees.real_rows import RealRows, balanced
from skdiversity.tree._shared import Columns, as_table

_MOST_ROWS = 100_000  # real ones, and as many synthetic
_MOST_LEAVES = 2**29  # rows times trees, unless that leaves fewer than _LEAST_ROWS
_MOST_CELLS = 2**25  # rows times columns, likewise
_LEAST_ROWS = 4000
_SYNTHETIC_ROWS, _SYNTHETIC_PER_REAL = 20_000, 64  # the usual count, and its limit
# When imitating a booster: the weight of a real row relative to a synthetic one, and
# the constant added to each row's p (1 - p).
_REAL_WEIGHT, _LEAST_WEIGHT = 2.0, 0.005
# A classifier's leaf beyond this is a Newton step that blew up, as on a rare class.
_WILD_LEAF, _SURE = 100.0, 12.0  # the second is a logit that leaves no doubt
# When fitting labels: the total weight of the synthetic rows relative to the real ones,
# and the fraction of a synthetic row's target that comes from its origin's label.
_SYNTHETIC_WEIGHT, _LABEL_SHARE = 0.5, 0.8


class Transfer(NamedTuple):
    """A table of real rows followed by synthetic ones, and where those come from."""

    table: LeafTable
    y: np.ndarray  # of the real rows
    weights: np.ndarray  # of the real rows, with a mean of 1
    origins: np.ndarray  # each synthetic row's real one


def transfer_rows(members: Members, booster: Any, rows: Rows, seed: int) -> Transfer:
    """Find the booster's leaves for a sample of the rows, and for rows near them."""
    members, X = as_in_fit(members, rows.X, rows.y, rows.groups)
    X, rng = as_table(members._prepare(X)), np.random.default_rng(seed)
    n_trees, width = len(booster.trees), _cells_per_row(X)
    most = min(_MOST_ROWS, _MOST_LEAVES // (2 * n_trees), _MOST_CELLS // width)
    most = max(most, _LEAST_ROWS)
    labels = None if members.is_regression else rows.y
    kept, weights = sample_rows(len(rows.y), rows.weights, labels, most, rng)
    X = X if len(kept) == len(rows.y) else take_rows(X, kept)

    # A tenth of the rounds then has ten synthetic rows or more to each leaf.
    n_leaves = sum(tree.values.size for tree in booster.trees) // booster.n_scores
    count = min(max(_SYNTHETIC_ROWS, n_leaves), _SYNTHETIC_PER_REAL * len(kept), most)
    shape = n_trees, len(kept) + count
    check_fits(shape, 3, "The table of leaves", "Use refine=None, or fewer trees.")
    real = booster.leaves(X).T
    table = LeafTable.of(booster, real)
    guides = real[rng.integers(n_trees, size=N_TREES)].astype(np.int32)
    neighbours, chances = find_neighbours(guides, rng), weights / weights.sum()
    if labels is not None:
        proba = probabilities(booster.link_scale * table.full_raw()).T
        proba = np.c_[1 - proba, proba] if booster.n_scores == 1 else proba
        chances = origin_chances(proba, weights, neighbours)
    # Keep similar rows together, as trees are faster on recently taken paths.
    order = np.lexsort(guides[:4])
    origins = order[np.sort(rng.choice(len(kept), count, p=chances[order]))]

    leaves = np.empty(shape, real.dtype)
    leaves[:, : len(kept)], synthetic = real, leaves[:, len(kept) :]
    synthesizer = Synthesizer(X, Columns.from_data(X), neighbours)
    for part in batches(count, 24 * width + n_trees):
        synthetic[:, part] = booster.leaves(synthesizer.draw(origins[part], rng)).T
    return Transfer(replace(table, leaves=leaves), rows.y[kept], weights, origins)


def _cells_per_row(X: Any) -> int:
    return X.nnz // X.shape[0] + 1 if hasattr(X, "nnz") else X.shape[1]


def imitation_loss(booster: Any, transfer: Transfer, *, free: bool = True) -> Loss:
    """Return the squared distance to a gradient booster's own raw score.

    This needs no labels, and works for any objective. A score has the most weight where
    a change in it moves the prediction most. Extreme leaf values would dominate a
    squared distance. If there are any, ``free`` leaves are fitted to the probabilities
    instead, and round weights to a clipped score.
    """
    table, raw = transfer.table, transfer.table.full_raw()
    weights = np.append(_REAL_WEIGHT * transfer.weights, np.ones(len(transfer.origins)))
    if booster.classes is not None:
        if np.abs(table.values).max() > _WILD_LEAF:
            if free:
                start = np.zeros_like(table.values)
                return LogLoss(table, probabilities(raw), weights, start)
            raw = (raw - raw.max(axis=0) if len(raw) > 1 else raw).clip(-_SURE, _SURE)
        # Halve the logit, as the small model's errors can flip rows near a boundary.
        proba = probabilities(booster.link_scale * raw / 2)
        weights = weights * (proba * (1 - proba) + _LEAST_WEIGHT)
    elif booster.link == "log":
        # The root of the mean: between Poisson's curvature, the mean, and gamma's, 1.
        weights = weights * np.exp((raw - raw.max(axis=1, keepdims=True)) / 2)
    return SquaredLoss(table, raw, weights, table.values)


def label_loss(booster: Any, transfer: Transfer, *, use_labels: bool) -> Loss:
    """Return the loss against y, with synthetic rows that the pool helps to label.

    AdaBoost's members have one vote each, so refitted leaves can fit y better than the
    pool does. The smaller the data is relative to the pool's training set, the more
    weight the pool's predictions get.
    """
    members, (table, y, weights, origins) = booster.members, transfer
    raw, n_real = table.full_raw(), len(y)
    if members.is_regression:
        target, truth = raw, members._inner_target(y).reshape(1, n_real)
    else:
        codes = encode(y, members.classes, "y")
        target = probabilities(raw)
        truth = (codes == np.arange(len(members.classes))[:, None])[-len(raw) :]
        real = RealRows(None, weights, codes)
        weights = balanced(real, class_prior(members), to_labels=True).weights
    share = min(1, n_real / booster.n_training_rows)
    if use_labels:
        target[:, :n_real], synthetic = truth, target[:, n_real:]
        synthetic += _LABEL_SHARE * share * (truth[:, origins] - synthetic)
    each = _SYNTHETIC_WEIGHT * n_real / share / len(origins)
    weights = np.append(weights, each * (weights / transfer.weights)[origins])
    kind = SquaredLoss if members.is_regression else LogLoss
    return kind(table, target, weights, np.zeros_like(table.values))
