"""Tabu search: single moves, even for the worse, that cannot be undone at once."""

from functools import partial

import numpy as np

from skdiversity._core.validation import check_count
from skdiversity.selection._criteria.base import after
from skdiversity.selection._search.greedy import forward
from skdiversity.selection._search.registry import register
from skdiversity.selection._search.run import SearchRun, Sizes, Subsets
from skdiversity.selection._ties import exceeds


@register(
    "brier",
    accepts="any",
    options={"tenure": partial(check_count, low=0), "n_steps": check_count},
)
def tabu(
    run: SearchRun, sizes: Sizes, *, tenure: int = 5, n_steps: int = 100
) -> Subsets:
    """Improve on forward search's subset of each size; return the best one seen."""
    for size, start in zip(sizes, forward(run, sizes), strict=True):
        yield _walk(run, start, size, tenure, n_steps)


def _walk(
    run: SearchRun, members: list[int], size: int | None, tenure: int, n_steps: int
) -> list[int]:
    pool_size = run.space.pool_size
    smallest = run.min_size if size is None else max(run.min_size, size - 1)
    largest = pool_size if size is None else size + 1
    best, least = members, run.criterion.loss(members)
    frozen_until = np.zeros(pool_size, np.intp)
    for step in range(n_steps):
        moves = {  # removal comes first, so it wins a tie
            -1: np.array(members if len(members) > smallest else [], np.intp),
            1: run.outsiders(members)
            if len(members) < largest
            else np.zeros(0, np.intp),
        }
        choice = None
        for sign, moved in moves.items():
            if len(free := moved[frozen_until[moved] <= step]):
                member, loss = run.best_move(members, free, sign)
                if choice is None or exceeds(choice[0], loss):
                    choice = loss, member, sign
        if choice is None:  # every move is tabu, so wait for one to expire
            continue
        loss, member, sign = choice
        members = after(members, member, sign)
        frozen_until[member] = step + 1 + tenure
        if size in (None, len(members)) and exceeds(least, loss):
            best, least = members, loss
        run.report(f"step {step + 1} of {n_steps}, best loss {least:.6g}")
    return best
