"""Find the smallest acceptable size, measured in members or in bytes."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def smallest_size(trials: Iterable[tuple[int, bool, T]], span: float) -> T | None:
    """Return the smallest candidate such that all up to ``span`` times its size pass.

    ``trials`` yields (size, passes, candidate) in order of increasing size, and is
    consumed only as far as needed. When many sizes are tested on the same rows, some
    pass by chance, but a consecutive run of them seldom does. Return None if the last
    size tried fails.
    """
    first: tuple[int, T] | None = None
    for size, passes, candidate in trials:
        first = (first or (size, candidate)) if passes else None
        if first and size >= span * first[0]:
            break
    return first[1] if first else None
