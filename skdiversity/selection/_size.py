"""Which sizes to try, and the rule of ``n_members="auto"``."""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import accuracy_score

from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_count, check_n_members
from skdiversity.members import Members


class Candidate(NamedTuple):
    """An ensemble, and the positions in the pool that it was made from."""

    indices: np.ndarray
    members: Members


def path_sizes(sizes: Any, pool_size: int, min_size: int = 1) -> list[int]:
    """Turn counts and fractions into the ascending counts that a pool can give."""
    if np.ndim(sizes) != 1:
        raise ValueError(f"sizes must be a list of counts or fractions; got {sizes!r}.")
    counts = {
        check_count(size, "A size")
        if isinstance(size, Integral)
        else check_n_members(size, pool_size, min_size)
        for size in sizes
    }
    return sorted(count for count in counts if min_size <= count <= pool_size)


def ladder(pool_size: int, min_size: int = 1, nested: bool = False) -> list[int]:
    """Return the sizes to try: all, or every one up to 10 and then steps of a fifth."""
    sizes = [min_size]
    while sizes[-1] < pool_size:
        sizes.append(sizes[-1] + (1 if nested else max(1, sizes[-1] // 5)))
    return sizes[:-1]


def choose_size(
    sizes: list[int],
    candidates: Iterable[Any],
    pool: Members,
    rows: Rows,
    *,
    tolerance: float,
    n_jobs: int | None,
    say: Callable[[str], None],
) -> tuple[Any, dict[str, Any]]:
    """Return the smallest candidate within ``tolerance``, or None, and the scores.

    There is one candidate a size, with its ensemble in ``members``.
    """

    def accuracy(members: Members) -> float:
        predicted = members.predict(rows.X, n_jobs=n_jobs)
        return accuracy_score(rows.y, predicted, sample_weight=rows.weights)

    pool_score = accuracy(pool)
    scores: list[float] = []
    least, chosen = 0, None
    # The first size to pass is often just lucky, so it must hold up to twice that.
    for size, candidate in zip(sizes, candidates, strict=False):
        scores.append(accuracy(candidate.members))
        say(f"{size} members: {scores[-1]:.4f} against {pool_score:.4f}")
        if scores[-1] < pool_score - tolerance - 1e-12:
            chosen = None
        elif chosen is None:
            least, chosen = size, candidate
        elif size >= 2 * least:
            break
    return chosen, {
        "n_members": np.array(sizes[: len(scores)]),
        "accuracy": np.array(scores),
        "pool_accuracy": pool_score,
    }
