"""Searches that grow or shrink a subset by the best single move."""

from collections.abc import Iterator
from itertools import accumulate, islice

import numpy as np

from skdiversity.selection._search.criterion import after
from skdiversity.selection._search.task import SearchTask, Sizes, Subsets
from skdiversity.selection._search.ties import exceeds, lowest


def forward(task: SearchTask, sizes: Sizes, *, start: str = "best") -> Subsets:
    """Make the best addition; left to itself, until the loss rises."""
    task.criterion.expect(max(filter(None, sizes), default=1))
    first = [task.rng.randint(task.evidence.pool_size)] if start == "random" else []
    order = _additions(task, first, repeats=False)
    if sizes == [None]:
        return iter([task.best_of(_growing(order), patient=False)])
    return task.prefixes(order, sizes)


def replacement(task: SearchTask, sizes: Sizes) -> Subsets:
    """Forward search in which a member may be chosen again (Caruana et al.)."""
    order = _additions(task, [], repeats=True)
    if sizes == [None]:
        return iter([task.best_of(_growing(islice(order, task.evidence.pool_size)))])
    return task.prefixes(order, sizes)


def backward(task: SearchTask, sizes: Sizes) -> Subsets:
    """Make the best removal; left to itself, until the loss rises.

    The order of choice is the reverse of the order of removal.
    """
    members, removed = list(range(task.evidence.pool_size)), []
    losses = [task.criterion.loss(members)]
    while len(members) > task.min_size:
        member, loss = task.best_move(members, np.array(members), -1)
        members.remove(member)
        removed.append(member)
        losses.append(loss)
        task.report(f"removed member {member}, size {len(members)}, loss {loss:.6g}")
    order = members + removed[::-1]
    rises = exceeds(np.array(losses[1:]), np.array(losses[:-1]))
    natural = len(order) - int(np.append(rises, True).argmax())
    return (order[: size or natural] for size in sizes)


def backfitting(task: SearchTask, sizes: Sizes, *, max_sweeps: int = 100) -> Subsets:
    """Forward search that reconsiders its choices (Margineantu and Dietterich)."""
    task.criterion.expect(max(filter(None, sizes), default=1))
    subsets = _backfitted(task, max_sweeps)
    if sizes == [None]:
        yield task.best_of(subsets, patient=False)
        return
    for size in sizes:
        yield next(members for members in subsets if len(members) == size)


def _additions(task: SearchTask, members: list[int], *, repeats: bool) -> Iterator[int]:
    if not members and task.min_size > 1:  # one member has no diversity to judge
        members = [task.most_accurate()]
    yield from members
    while len(candidates := task.outsiders([] if repeats else members)):
        members = [*members, task.best_move(members, candidates, 1)[0]]
        yield members[-1]


def _growing(order: Iterator[int]) -> Subsets:
    return accumulate([member] for member in order)


def _backfitted(task: SearchTask, max_sweeps: int) -> Subsets:
    members = [next(_additions(task, [], repeats=False))]
    yield members
    while len(candidates := task.outsiders(members)):
        members = [*members, task.best_move(members, candidates, 1)[0]]
        if len(members) > 2:
            _substitute(task, members, max_sweeps)
        yield members


def _substitute(task: SearchTask, members: list[int], max_sweeps: int) -> None:
    """Swap each member in turn for a strictly better one, until none can be."""
    stable = 1  # places known to hold their best member: the newest does
    for visit in range(max_sweeps * len(members)):
        if stable == len(members):
            break
        place = visit % len(members)
        rest = after(members, members[place], -1)
        candidates = task.outsiders(rest)
        losses = task.criterion.losses(rest, candidates, 1)
        best = candidates[lowest(losses)]
        stable += 1
        if members[place] not in best:
            members[place], stable = task.settle(rest, best), 1
        task.report(f"size {len(members)}, visit {visit + 1}, loss {losses.min():.6g}")
