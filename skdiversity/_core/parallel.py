"""The one way to run in parallel: joblib."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

Result = TypeVar("Result")


def run_threads(
    function: Callable[[Any], Result], items: Iterable[Any], n_jobs: int | None
) -> list[Result]:
    """Map a kernel over ``items`` in threads, which may fill shared arrays."""
    return _run(function, items, n_jobs, require="sharedmem")


def run_jobs(
    function: Callable[[Any], Result],
    items: Iterable[Any],
    n_jobs: int | None,
    *,
    prefer: str | None = None,
) -> list[Result]:
    """Map ``function`` over ``items`` on the user's joblib backend, Dask included.

    The function must be picklable, return its result and change nothing.
    """
    return _run(function, items, n_jobs, prefer=prefer)


def _run(
    function: Callable[[Any], Result],
    items: Iterable[Any],
    n_jobs: int | None,
    **hints: str | None,
) -> list[Result]:
    items = list(items)
    if len(items) < 2 or effective_n_jobs(n_jobs) == 1:
        return [function(item) for item in items]
    return Parallel(n_jobs, **hints)(delayed(function)(item) for item in items)


def draw_seeds(random_state: Any, count: int) -> list[int]:
    """Draw one seed per job up front, so results do not depend on scheduling."""
    rng = check_random_state(random_state)
    return rng.randint(np.iinfo(np.int32).max, size=count).tolist()
