"""What every criterion offers to a search, and how it avoids starting afresh."""

from abc import ABC, abstractmethod
from collections import Counter

import numpy as np


class Criterion(ABC):
    """A loss of subsets: lower is better. A subset is a list, and may hold repeats."""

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
    """Return the subset that a move leads to."""
    if sign > 0:
        return [*members, member]
    position = members.index(member)
    return members[:position] + members[position + 1 :]


class RunningSum(ABC):
    """Sums over a subset, brought from one subset to the next by the difference."""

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
        """Add a member to the sums; a negative ``times`` takes it away."""

    def move_to(self, members: list[int]) -> None:
        """Make the sums those of ``members``."""
        if members[:-1] == self._members and members:  # as in a greedy search
            self.add(members[-1], 1)
            self._counts[members[-1]] += 1
            self._members.append(members[-1])
            return
        counts, self._members = Counter(members), list(members)
        # Start again now and then, so that rounding errors cannot pile up.
        if self._updates > 8 * len(members):
            self._counts, self._updates = Counter(), 0
            self.clear()
        for member in {m for m, _ in counts.items() ^ self._counts.items()}:
            self.add(member, counts[member] - self._counts[member])
            self._updates += 1
        self._counts = counts
