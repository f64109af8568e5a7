"""Refit the kept members, so that they make up for the dropped ones.

Boosted trees become a small booster (``rounds``), and averaged trees a small forest
(``trees``). Members of any other kind can only be given new ``weights``.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from skdiversity._core.warn import warn
from skdiversity.members import Members
from skdiversity.members._shared import VotingTrees, needs_held_out_rows, tree_members
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._refine.rounds import (
    FreeLeaves,
    RoundRefiner,
    WeightedRounds,
)
from skdiversity.selection._refine.transfer import (
    Transfer,
    imitation_loss,
    label_loss,
    transfer_rows,
)
from skdiversity.selection._refine.trees import forest_refiner
from skdiversity.selection._refine.weights import reweighted

REFINEMENTS = ("auto", "weights", "leaves", "trees")
_MOST_UNREACHED = 0.05  # of the training rows, in an average tree
Refiner = Callable[[np.ndarray], Members]


def natural_refinement(members: Members) -> str | None:
    """Return what ``refine="auto"`` stands for."""
    if not members.boosting:
        return None
    if members.booster:
        return "weights" if members.booster.is_monotone else "leaves"
    try:
        tree_members(members)
    except (TypeError, ValueError):  # other members, or monotone trees
        return "weights"
    return "leaves"


def get_refiner(
    pool: FittedPool,
    refine: str | None,
    scoring: Any,
    n_jobs: int | None,
    say: Callable[[str], None],
) -> Refiner:
    """Return a function that builds an ensemble from indices into the pool."""
    members = pool.members
    if refine is None:
        return members.take
    if booster := members.booster:
        _check_rounds(booster, refine)
        say("Finding the leaves of real and synthetic rows")
        rows = transfer_rows(members, booster, pool.training, pool.seed)
        if booster.has_true_cover and not pool.learnt:
            _warn_if_unreached(booster, rows)
        loss = imitation_loss(booster, rows, free=refine == "leaves")
        kind = FreeLeaves if refine == "leaves" else WeightedRounds
        return RoundRefiner(members, booster, kind(loss))
    if refine == "weights":
        outputs = pool.predict(n_jobs, compares=False)
        return partial(reweighted, members, outputs, scoring, pool.selecting.X)
    bare = _as_trees(members, refine)
    if refine == "leaves" and members.boosting:
        trees = VotingTrees(bare)
        say("Finding the leaves of real and synthetic rows")
        rows = transfer_rows(bare, trees, pool.training, pool.seed)
        # A calibration or threshold needs labels that the leaves were not fitted on.
        spares = pool.selecting is pool.training and needs_held_out_rows(pool.estimator)
        loss = label_loss(trees, rows, use_labels=not spares)
        return RoundRefiner(members, trees, FreeLeaves(loss))
    regrow = None if refine == "trees" else False
    return forest_refiner(pool, regrow=regrow, n_jobs=n_jobs, say=say)


def _as_trees(members: Members, refine: str) -> Members:
    try:
        if len(trees := tree_members(members)) == len(members):
            return trees
    except TypeError:
        pass
    raise ValueError(
        f"refine={refine!r} needs a pool whose members are decision trees, such as a "
        "forest or AdaBoost. Use refine='weights' or refine=None. To merge several "
        "forests into one, use ForestCompressor."
    )


def _warn_if_unreached(booster: Any, rows: Transfer) -> None:
    """Warn if no row reaches leaves that held many of the booster's training rows."""
    shares = []
    for number in np.linspace(0, len(booster.trees) - 1, 20).astype(int):
        cover = booster.trees[number].cover
        found = np.bincount(rows.table.leaves[number], minlength=len(cover))
        shares.append(cover[found == 0].sum() / (cover.sum() or 1))
    if np.mean(shares) > _MOST_UNREACHED:
        warn(
            f"These {len(rows.y)} rows miss leaves that held {np.mean(shares):.0%} of "
            "the booster's training rows, so the pruned model may be inaccurate on "
            "data that differs from them. Pass more data, ideally the booster's "
            "training set."
        )


def _check_rounds(booster: Any, refine: str) -> None:
    if refine == "trees":
        raise ValueError(
            "refine='trees' regrows scikit-learn's decision trees as a forest, and "
            "this pool is gradient boosting. Use refine='auto', or grow new trees with "
            "CompressedClassifier or CompressedRegressor."
        )
    if refine == "leaves" and booster.is_monotone:
        raise ValueError(
            "refine='leaves' would break this booster's monotone constraints. Use "
            "refine='weights' or refine='auto', which preserve them."
        )
