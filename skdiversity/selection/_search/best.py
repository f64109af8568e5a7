"""Searches that rank the members by their individual scores."""

from collections import Counter
from typing import Any

import numpy as np

from skdiversity.selection._search.registry import register
from skdiversity.selection._search.run import SearchRun, Sizes, Subsets


@register(accepts="scores")
def best(run: SearchRun, sizes: Sizes) -> Subsets:
    """Take the best members; without a size, as many as score best together."""
    order = run.merit_order().tolist()
    for size in sizes:
        tried = (order[:count] for count in range(1, len(order) + 1))
        yield run.best_of(tried) if size is None else order[:size]


@register(accepts="scores", needs="kinds")
def best_in_class(run: SearchRun, sizes: Sizes) -> Subsets:
    """Take the best member of each model type, then the second bests, and so on."""
    if run.member_info is None:
        raise ValueError(
            "search='best_in_class' needs each member's model type. Pass kinds=, or "
            "use search='best'."
        )
    kinds, order = list(run.member_info), run.merit_order()
    taken: Counter[Any] = Counter()
    rounds = []
    for member in order:
        rounds.append(taken[kinds[member]])
        taken[kinds[member]] += 1
    in_turn = order[np.argsort(rounds, kind="stable")].tolist()
    return (in_turn[: size or len(taken)] for size in sizes)
