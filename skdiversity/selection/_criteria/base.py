"""The interface between criteria and searches, and support for incremental updates.

A move adds one member to a subset, or removes one from it.
"""

from abc import ABC, abstractmethod
from collections import Counter

import numpy as np


class Criterion(ABC):
    """A loss on subsets; lower is better. A subset is a list that may have repeats."""

    @abstractmethod
    def loss(self, members: list[int]) -> float:
        """Return the loss of one subset."""

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        """Return the loss after adding (sign 1) or removing (-1) each of ``moved``."""
        return np.array([self.loss(after(members, int(m), sign)) for m in moved])


class Incremental(Criterion):
    """A criterion that scores all moves at once, faster than one by one."""

    def loss(self, members: list[int]) -> float:
        return float(self.losses(members[:-1], np.array(members[-1:]), 1)[0])

    @abstractmethod
    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        """Return the loss after adding (sign 1) or removing (-1) each of ``moved``."""


def after(members: list[int], member: int, sign: int) -> list[int]:
    """Return the subset after adding (sign 1) or removing (-1) a member."""
    if sign > 0:
        return [*members, member]
    position = members.index(member)
    return members[:position] + members[position + 1 :]


class RunningSum(ABC):
    """Sums over a subset, updated with only the members that have changed."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._members: list[int] = []
        self._updates = 0
        self.clear()

    @abstractmethod
    def clear(self) -> None:
        """Set the sums to those of the empty subset."""

    @abstractmethod
    def add(self, member: int, times: int) -> None:
        """Add a member to the sums; a negative ``times`` subtracts it."""

    def move_to(self, members: list[int]) -> None:
        """Update the sums to those of ``members``."""
        if members[:-1] == self._members and members:  # as in a greedy search
            self.add(members[-1], 1)
            self._counts[members[-1]] += 1
            self._members.append(members[-1])
            return
        counts, self._members = Counter(members), list(members)
        # Recompute from scratch periodically, so that rounding errors cannot
        # accumulate.
        if self._updates > 8 * len(members):
            self._counts, self._updates = Counter(), 0
            self.clear()
        for member in {m for m, _ in counts.items() ^ self._counts.items()}:
            self.add(member, counts[member] - self._counts[member])
            self._updates += 1
        self._counts = counts
