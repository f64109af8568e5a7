"""Searches that grow or shrink a subset by the best single move."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, islice

import numpy as np

from skdiversity._core.validation import check_count, check_option
from skdiversity.selection._criteria.base import after
from skdiversity.selection._search.registry import register
from skdiversity.selection._search.run import SearchRun, Sizes, Subsets
from skdiversity.selection._ties import exceeds, lowest


@register(
    "brier",
    accepts="any",
    options={"start": partial(check_option, options=("best", "random"))},
)
def forward(run: SearchRun, sizes: Sizes, *, start: str = "best") -> Subsets:
    """Make the best addition at each step; without a size, until the loss rises."""
    run.check_room(sizes)
    first = [run.rng.randint(run.space.pool_size)] if start == "random" else []
    order = _additions(run, first, repeats=False)
    if sizes == [None]:
        return iter([run.best_of(_growing(order), patient=False)])
    return run.prefixes(order, sizes)


@register("brier", accepts="scores", repeats=True)
def replacement(run: SearchRun, sizes: Sizes) -> Subsets:
    """Forward search in which a member may be chosen again (Caruana et al.)."""
    run.check_room(sizes)
    order = _additions(run, [], repeats=True)
    if sizes == [None]:
        return iter([run.best_of(_growing(islice(order, run.space.pool_size)))])
    return run.prefixes(order, sizes)


@register("brier", accepts="any")
def backward(run: SearchRun, sizes: Sizes) -> Subsets:
    """Make the best removal at each step; without a size, until the loss rises.

    The order of choice is the reverse of the order of removal.
    """
    run.check_room([run.space.pool_size])
    members, removed = list(range(run.space.pool_size)), []
    losses = [run.criterion.loss(members)]
    while len(members) > run.min_size:
        member, loss = run.best_move(members, np.array(members), -1)
        members.remove(member)
        removed.append(member)
        losses.append(loss)
        run.report(f"removed member {member}, size {len(members)}, loss {loss:.6g}")
    order = members + removed[::-1]
    rises = exceeds(np.array(losses[1:]), np.array(losses[:-1]))
    natural = len(order) - int(np.append(rises, True).argmax())
    return (order[: size or natural] for size in sizes)


@register("brier", accepts="any", options={"max_sweeps": check_count})
def backfitting(run: SearchRun, sizes: Sizes, *, max_sweeps: int = 100) -> Subsets:
    """Forward search that reconsiders its choices (Margineantu and Dietterich)."""
    run.check_room(sizes)
    subsets = _backfitted(run, max_sweeps)
    if sizes == [None]:
        yield run.best_of(subsets, patient=False)
        return
    for size in sizes:
        yield next(members for members in subsets if len(members) == size)


def _additions(run: SearchRun, members: list[int], *, repeats: bool) -> Iterator[int]:
    if not members and run.min_size > 1:  # one member has no diversity to measure
        members = [run.most_accurate()]
    yield from members
    while len(candidates := run.outsiders([] if repeats else members)):
        members = [*members, run.best_move(members, candidates, 1)[0]]
        yield members[-1]


def _growing(order: Iterator[int]) -> Subsets:
    return accumulate([member] for member in order)


def _backfitted(run: SearchRun, max_sweeps: int) -> Subsets:
    members = [next(_additions(run, [], repeats=False))]
    yield members
    while len(candidates := run.outsiders(members)):
        members = [*members, run.best_move(members, candidates, 1)[0]]
        if len(members) > 2:
            _substitute(run, members, max_sweeps)
        yield members


def _substitute(run: SearchRun, members: list[int], max_sweeps: int) -> None:
    """Swap each member in turn for a strictly better one, until none can be."""
    stable = 1  # places known to hold their best member: the newest does
    for visit in range(max_sweeps * len(members)):
        if stable == len(members):
            break
        place = visit % len(members)
        rest = after(members, members[place], -1)
        candidates = run.outsiders(rest)
        losses = run.criterion.losses(rest, candidates, 1)
        best = candidates[lowest(losses)]
        stable += 1
        if members[place] not in best:
            members[place], stable = run.settle(rest, best), 1
        run.report(f"size {len(members)}, visit {visit + 1}, loss {losses.min():.6g}")
