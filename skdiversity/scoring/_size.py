"""The one search for a size, whether that counts members or bytes."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def smallest_size(trials: Iterable[tuple[int, bool, T]], span: float) -> T | None:
    """Return the smallest candidate that passes with all up to ``span`` times its size.

    ``trials`` gives each size, whether it passes, and its candidate, smallest first. It
    is read no further than needed. Of many sizes tried on the same rows, some pass by
    luck; a run of them seldom does. Return None if the last size tried fails.
    """
    first: tuple[int, T] | None = None
    for size, passes, candidate in trials:
        first = (first or (size, candidate)) if passes else None
        if first and size >= span * first[0]:
            break
    return first[1] if first else None
