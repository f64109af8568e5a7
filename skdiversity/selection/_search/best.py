"""Searches that go by each member's own merit."""

from collections import Counter
from typing import Any

import numpy as np

from skdiversity.selection._search.task import SearchTask, Sizes, Subsets


def best(task: SearchTask, sizes: Sizes) -> Subsets:
    """Take the best members; left to itself, as many as do best together."""
    order = task.merit_order().tolist()
    for size in sizes:
        tried = (order[:count] for count in range(1, len(order) + 1))
        yield task.best_of(tried) if size is None else order[:size]


def best_in_class(task: SearchTask, sizes: Sizes) -> Subsets:
    """Take the best member of each model type, then the second bests, and so on."""
    if task.evidence.kinds is None:
        raise ValueError(
            "search='best_in_class' needs each member's model type. Pass kinds=, or "
            "use search='best'."
        )
    kinds, order = list(task.evidence.kinds), task.merit_order()
    taken: Counter[Any] = Counter()
    rounds = []
    for member in order:
        rounds.append(taken[kinds[member]])
        taken[kinds[member]] += 1
    in_turn = order[np.argsort(rounds, kind="stable")].tolist()
    return (in_turn[: size or len(taken)] for size in sizes)
