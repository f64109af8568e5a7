"""Orderings: fixed rules that rank the pool, and take no criterion.

A member's *signature* c is +1 on the rows that it gets right and -1 on the others.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from skdiversity._core.validation import check_real
from skdiversity._predictions import winners
from skdiversity.selection._criteria.space import SearchSpace
from skdiversity.selection._criteria.subset import Combiner
from skdiversity.selection._search.registry import register
from skdiversity.selection._search.run import SearchRun, Sizes, Subsets
from skdiversity.selection._ties import TOLERANCE, exceeds, lowest, ranking

_check_share = partial(check_real, low=0, high=1, ends="(]")


@register(stops=False)
def early_stopping(run: SearchRun, sizes: Sizes) -> Subsets:
    """Keep the first members."""
    return run.prefixes(range(run.space.pool_size), sizes)


@register(stops=False, needs="distributions")
def kl(run: SearchRun, sizes: Sizes) -> Subsets:
    """Keep the boosting rounds whose sample distributions differ most."""
    if run.member_info is None:
        raise ValueError(
            "search='kl' compares the sample distributions of boosting rounds, but "
            "none are available. Select from a boosted pool on its training rows (or "
            "pass distributions=), or use another search."
        )
    return run.prefixes(_kl_order(run.member_info), sizes)


def _kl_order(P: np.ndarray) -> Iterator[int]:
    P = P / P.sum(axis=1, keepdims=True)
    logs = np.log(np.maximum(P, np.finfo(np.float64).tiny))
    own = np.einsum("ij,ij->i", P, logs)
    divergence = np.zeros(len(P))  # summed both ways, to the rounds chosen so far
    for _ in range(len(P)):
        last = lowest(-divergence)[0]
        yield last
        divergence += own + own[last] - P @ logs[last] - logs @ P[last]
        divergence[last] = -np.inf


@register(stops=False, needs_classes=True)
def complementariness(run: SearchRun, sizes: Sizes) -> Subsets:
    """Add the member that is most often right where the subset is wrong."""
    run.check_room(sizes)
    space, combiner = run.space, Combiner(run.space)

    def order() -> Iterator[int]:
        members = [run.most_accurate()]
        yield members[0]
        while len(candidates := run.outsiders(members)):
            rows, shares = combiner.shares(members)
            wrong = rows[winners(shares) != space.predictions.truth[rows]]
            rates = space.votes.match_rates(wrong, space.predictions.truth[wrong])
            members.append(run.settle(members, candidates[lowest(-rates[candidates])]))
            yield members[-1]

    return run.prefixes(order(), sizes)


@register(stops=False, options={"p": _check_share}, needs_classes=True)
def margin_distance(run: SearchRun, sizes: Sizes, *, p: float = 0.075) -> Subsets:
    """Bring the sum of signatures, over the pool's size, nearest to (p, ..., p)."""
    means, products = _signature_moments(run.space)

    def order() -> Iterator[int]:
        members: list[int] = []
        cost = -p * means  # the part of the squared distance that the next member adds
        while len(candidates := run.outsiders(members)):
            members.append(run.settle(members, candidates[lowest(cost[candidates])]))
            cost = cost + products[members[-1]] / len(means)
            yield members[-1]

    return run.prefixes(order(), sizes)


@register(needs_classes=True)
def orientation(run: SearchRun, sizes: Sizes) -> Subsets:
    """Order signatures by their angle to the part of (1, ..., 1) that the pool lacks.

    Without a size, keep those whose angle is below the mean of the acute angles.
    """
    means, products = _signature_moments(run.space)
    # The reference is r = 1 - scale * m, at right angles to the mean signature m.
    along = products.mean(axis=1)  # each signature's product with m
    scale = means.mean() / along.mean() if along.mean() > TOLERANCE else 0.0
    length = math.sqrt(max(1 - scale * means.mean(), TOLERANCE))
    projections = means - scale * along
    order = ranking(-projections, run.space.errors).tolist()
    angles = np.arccos(np.clip(projections / length, -1, 1))[projections > TOLERANCE]
    below = int((angles < angles.mean() - 1e-7).sum()) if len(angles) else 0
    natural = below or len(angles) or 1
    return run.prefixes(order, [size or natural for size in sizes])


def _signature_moments(space: SearchSpace) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean over rows of each signature, and of each pair's product."""
    return 1 - 2 * space.errors, 1 - 2 * space.pairwise("disagreement")


@register(options={"ratio": _check_share}, needs_classes=True)
def drep(run: SearchRun, sizes: Sizes, *, ratio: float = 0.3) -> Subsets:
    """Of the members that agree least with the subset, add the one that helps most.

    Without a size, stop when the error no longer falls.
    """
    run.check_room(sizes)
    space, combiner = run.space, Combiner(run.space)

    def order() -> Iterator[int]:
        members = [run.most_accurate()]
        error = run.criterion.loss(members)
        yield members[0]
        while len(candidates := run.outsiders(members)):
            rows, shares = combiner.shares(members)
            agreement = space.votes.match_rates(rows, winners(shares))[candidates]
            count = max(1, math.ceil((ratio - TOLERANCE) * len(candidates)))
            shortlist = ranking(agreement, space.errors[candidates])[:count]
            member, new_error = run.best_move(members, candidates[shortlist], 1)
            if sizes == [None] and not exceeds(error, new_error):
                return
            members.append(member)
            error = new_error
            yield member

    return run.prefixes(order(), sizes)
