"""Orderings: fixed recipes that rank the pool, and take no criterion.

A member's *signature* c is +1 on the rows that it gets right and -1 on the others.
"""

import math
from collections.abc import Iterator

import numpy as np

from skdiversity._core.memory import check_fits
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._search.subset import Combiner
from skdiversity.selection._search.tally import winners
from skdiversity.selection._search.task import SearchTask, Sizes, Subsets
from skdiversity.selection._search.ties import TOLERANCE, exceeds, lowest, ranking


def early_stopping(task: SearchTask, sizes: Sizes) -> Subsets:
    """Keep the first members."""
    return task.prefixes(range(task.evidence.pool_size), sizes)


def kl(task: SearchTask, sizes: Sizes) -> Subsets:
    """Keep the boosting rounds whose sample distributions differ most."""
    if task.evidence.get_distributions is None:
        raise ValueError(
            "search='kl' compares the sample distributions of boosting's rounds, and "
            "there are none here. Select from a boosted pool on its training rows "
            "(or pass distributions=), or use another search."
        )
    return task.prefixes(_kl_order(task.evidence.get_distributions()), sizes)


def _kl_order(P: np.ndarray) -> Iterator[int]:
    check_fits(P.shape, 16, "KL pruning", "Use another search.")
    P = P / P.sum(axis=1, keepdims=True)
    logs = np.log(np.maximum(P, np.finfo(np.float64).tiny))
    own = np.einsum("ij,ij->i", P, logs)
    divergence = np.zeros(len(P))  # summed both ways, to the rounds chosen so far
    for _ in range(len(P)):
        last = lowest(-divergence)[0]
        yield last
        divergence += own + own[last] - P @ logs[last] - logs @ P[last]
        divergence[last] = -np.inf


def complementariness(task: SearchTask, sizes: Sizes) -> Subsets:
    """Add the member that is most often right where the subset is wrong."""
    evidence, combiner = task.evidence, Combiner(task.evidence)

    def order() -> Iterator[int]:
        members = [task.most_accurate()]
        yield members[0]
        while len(candidates := task.outsiders(members)):
            rows, shares = combiner.shares(members)
            wrong = rows[winners(shares) != evidence.truth[rows]]
            rates = evidence.match_rates(wrong, evidence.truth[wrong])
            members.append(task.settle(members, candidates[lowest(-rates[candidates])]))
            yield members[-1]

    return task.prefixes(order(), sizes)


def margin_distance(task: SearchTask, sizes: Sizes, *, p: float = 0.075) -> Subsets:
    """Bring the sum of signatures, over the pool's size, nearest to (p, ..., p)."""
    means, products = _signature_moments(task.evidence)

    def order() -> Iterator[int]:
        members: list[int] = []
        cost = -p * means  # the part of the squared distance that a newcomer decides
        while len(candidates := task.outsiders(members)):
            members.append(task.settle(members, candidates[lowest(cost[candidates])]))
            cost = cost + products[members[-1]] / len(means)
            yield members[-1]

    return task.prefixes(order(), sizes)


def orientation(task: SearchTask, sizes: Sizes) -> Subsets:
    """Order signatures by their angle to the part of (1, ..., 1) that the pool lacks.

    Left to itself, keep those below the mean of the acute angles.
    """
    means, products = _signature_moments(task.evidence)
    # The reference is r = 1 - scale * m, at right angles to the mean signature m.
    along = products.mean(axis=1)  # each signature's product with m
    scale = means.mean() / along.mean() if along.mean() > TOLERANCE else 0.0
    length = math.sqrt(max(1 - scale * means.mean(), TOLERANCE))
    projections = means - scale * along
    order = ranking(-projections, task.evidence.errors).tolist()
    angles = np.arccos(np.clip(projections / length, -1, 1))[projections > TOLERANCE]
    below = int((angles < angles.mean() - 1e-7).sum()) if len(angles) else 0
    natural = below or len(angles) or 1
    return task.prefixes(order, [size or natural for size in sizes])


def _signature_moments(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean over rows of each signature, and of each pair's product."""
    return 1 - 2 * evidence.errors, 1 - 2 * evidence.pairwise("disagreement")


def drep(task: SearchTask, sizes: Sizes, *, ratio: float = 0.3) -> Subsets:
    """Of the members that agree least with the subset, add the one that helps most.

    Left to itself, stop when the error no longer falls.
    """
    evidence, combiner = task.evidence, Combiner(task.evidence)

    def order() -> Iterator[int]:
        members = [task.most_accurate()]
        error = task.criterion.loss(members)
        yield members[0]
        while len(candidates := task.outsiders(members)):
            rows, shares = combiner.shares(members)
            agreement = evidence.match_rates(rows, winners(shares))[candidates]
            count = max(1, math.ceil((ratio - TOLERANCE) * len(candidates)))
            shortlist = ranking(agreement, evidence.errors[candidates])[:count]
            member, new_error = task.best_move(members, candidates[shortlist], 1)
            if sizes == [None] and not exceeds(error, new_error):
                return
            members.append(member)
            error = new_error
            yield member

    return task.prefixes(order(), sizes)
