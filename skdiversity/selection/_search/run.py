"""The state of a search: the subsets, a criterion, tie-breaking and progress."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from skdiversity._core.memory import check_fits
from skdiversity.selection._criteria.base import Criterion
from skdiversity.selection._criteria.brier import VoteBrier
from skdiversity.selection._criteria.direct import MeanLoss, row_brier
from skdiversity.selection._criteria.space import SearchSpace
from skdiversity.selection._ties import exceeds, lowest, ranking

Sizes = list[int | None]
Subsets = Iterator[list[int]]


@dataclass(eq=False)
class SearchRun:
    """One run of a search. ``member_info`` is what the search ``needs``, if known.

    Among equally good moves it takes the one that gives the vote shares the lowest
    Brier score, then the one of the lowest index. Regressors go by index alone.
    """

    name: str
    space: SearchSpace
    make_criterion: Callable[[SearchSpace], Criterion]
    min_size: int
    member_info: Any
    rng: np.random.RandomState
    verbose: int

    def __post_init__(self) -> None:
        self._started, self._reported = time.monotonic(), -np.inf

    @cached_property
    def criterion(self) -> Criterion:
        return self.make_criterion(self.space)

    @cached_property
    def _tie_breaker(self) -> Criterion:
        if self.space.guesses is not None:
            return MeanLoss(self.space, row_brier)
        same = type(self.criterion) is VoteBrier
        return self.criterion if same else VoteBrier(self.space)

    def check_room(self, sizes: Sizes) -> None:
        """Raise early if the table needed to score moves does not fit in memory."""
        pool_size = self.space.pool_size
        check_fits(
            (min(sizes[-1] or 1, pool_size), pool_size),
            9,
            "The Brier score's table, which also breaks ties,",
            "Use a smaller pool, or search='forward' for fewer members.",
        )

    def outsiders(self, members: list[int]) -> np.ndarray:
        """Return the members of the pool that are not in a subset, in order."""
        outside = np.ones(self.space.pool_size, bool)
        outside[members] = False
        return np.flatnonzero(outside)

    def best_move(
        self, members: list[int], moved: np.ndarray, sign: int
    ) -> tuple[int, float]:
        """Return the best of ``moved`` to add (sign 1) or remove (-1), and the loss."""
        losses = self.criterion.losses(members, moved, sign)
        return self.settle(members, moved[lowest(losses)], sign), float(losses.min())

    def settle(self, members: list[int], tied: np.ndarray, sign: int = 1) -> int:
        """Choose among equally good moves."""
        if len(tied) > 1 and not self.space.is_regression:
            tied = tied[lowest(self._tie_breaker.losses(members, tied, sign))]
        return int(tied.min())

    def most_accurate(self) -> int:
        return int(lowest(self.space.errors)[0])

    def merit_order(self) -> np.ndarray:
        """Order the pool by each member's own loss, then by its error rate."""
        self.report("ranking the members")
        losses = self.criterion.losses([], self.outsiders([]), 1)
        return ranking(losses, self.space.errors)

    def best_of(
        self, subsets: Iterable[list[int]], *, patient: bool = True
    ) -> list[int]:
        """Return the first subset of the lowest loss.

        Unless ``patient``, look no further than the first rise in the loss.
        """
        best: list[int] = []
        least = np.inf
        for members in subsets:
            loss = self.criterion.loss(members)
            self.report(f"size {len(members)}, loss {loss:.6g}")
            if not best or exceeds(least, loss):
                best, least = members, loss
            elif not patient and exceeds(loss, least):
                break
        return best

    def prefixes(self, order: Iterable[int], sizes: Sizes) -> Subsets:
        """Yield the first members of ``order`` for each size, reading no further."""
        picks = iter(order)
        members: list[int] = []
        for size in sizes:
            for member in islice(picks, None if size is None else size - len(members)):
                members.append(int(member))
                self.report(
                    f"chose member {member}, size {len(members)} of {size or '?'}"
                )
            yield list(members)

    def report(self, news: str) -> None:
        """Print progress: once a second if ``verbose`` is 1, every step if more."""
        elapsed = time.monotonic() - self._started
        if self.verbose > 1 or (self.verbose and elapsed >= self._reported + 1):
            self._reported = elapsed
            print(f"[{self.name}] {news} ({elapsed:.1f}s)", flush=True)
