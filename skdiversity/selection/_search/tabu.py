"""Tabu search: single moves, uphill too, that may not be undone at once."""

import numpy as np

from skdiversity.selection._search.criterion import after
from skdiversity.selection._search.greedy import forward
from skdiversity.selection._search.task import SearchTask, Sizes, Subsets
from skdiversity.selection._search.ties import exceeds


def tabu(
    task: SearchTask, sizes: Sizes, *, tenure: int = 5, n_steps: int = 100
) -> Subsets:
    """Improve on forward search's subset of each size; return the best one seen."""
    for size, start in zip(sizes, forward(task, sizes), strict=True):
        yield _walk(task, start, size, tenure, n_steps)


def _walk(
    task: SearchTask, members: list[int], size: int | None, tenure: int, n_steps: int
) -> list[int]:
    pool_size = task.evidence.pool_size
    smallest = task.min_size if size is None else max(task.min_size, size - 1)
    largest = pool_size if size is None else size + 1
    best, least = members, task.criterion.loss(members)
    frozen_until = np.zeros(pool_size, np.intp)
    for step in range(n_steps):
        moves = {  # removal comes first, so it wins a tie
            -1: np.array(members if len(members) > smallest else [], np.intp),
            1: task.outsiders(members)
            if len(members) < largest
            else np.zeros(0, np.intp),
        }
        choice = None
        for sign, moved in moves.items():
            if len(free := moved[frozen_until[moved] <= step]):
                member, loss = task.best_move(members, free, sign)
                if choice is None or exceeds(choice[0], loss):
                    choice = loss, member, sign
        if choice is None:  # wait for a member to thaw
            continue
        loss, member, sign = choice
        members = after(members, member, sign)
        frozen_until[member] = step + 1 + tenure
        if size in (None, len(members)) and exceeds(least, loss):
            best, least = members, loss
        task.report(f"step {step + 1} of {n_steps}, best loss {least:.6g}")
    return best
