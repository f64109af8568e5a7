"""The best subset within a budget, where members differ in cost."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from skdiversity.selection._criteria.base import after
from skdiversity.selection._search.run import SearchRun
from skdiversity.selection._ties import TOLERANCE, lowest

_N_CAPS, _MOST_FOR_ONE = 4, 4


def within_budget(
    run: SearchRun, costs: np.ndarray, budget: float, most: int
) -> list[int]:
    """Return the subset of the lowest loss found, of at most ``most`` members.

    A forward search spends the budget on a few expensive members, where many cheap ones
    may do better. It is therefore run under several caps on a member's cost, and each
    member of the best result is then exchanged for others in turn. Ties go to the
    cheapest.
    """
    run.check_room([most])
    room = budget * (1 + TOLERANCE)  # 0.1 + 0.2 is within 0.3

    def grown(members: list[int], cap: float = np.inf) -> Iterator[list[int]]:
        while len(members) < most:
            others = run.outsiders(members)
            others = others[costs[others] <= min(cap, room - costs[members].sum())]
            if not len(others):
                return
            tied = others[lowest(run.criterion.losses(members, others, 1))]
            cheapest = tied[costs[tied] == costs[tied].min()]
            members = [*members, run.settle(members, cheapest)]
            yield members

    def best(subsets: Iterable[list[int]]) -> list[int]:
        return run.best_of(sorted(subsets, key=lambda s: (costs[s].sum(), len(s))))

    prices = costs[costs <= room]
    caps = np.quantile(prices, np.arange(1, _N_CAPS + 1) / _N_CAPS, method="higher")
    members = best(best(grown([], cap)) for cap in np.unique(caps))
    for member in members.copy():
        rest = after(members, member, -1)
        cheaper = np.nextafter(costs[member], -1)
        rivals = (islice(grown(rest, cap), _MOST_FOR_ONE) for cap in (np.inf, cheaper))
        members = best(chain([members], [rest] * bool(rest), *rivals))
    return members
