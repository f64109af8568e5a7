"""The one way to run in parallel: kernels in threads, and the rest through joblib."""

from collections.abc import Callable, Iterable
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

import numpy as np
from joblib import cpu_count, effective_n_jobs
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

Result = TypeVar("Result")


def run_threads(
    function: Callable[[Any], Result], items: Iterable[Any], n_jobs: int | None
) -> list[Result]:
    """Map a kernel over ``items`` in threads, which may fill shared arrays.

    This is the pool behind joblib's threads. ``Parallel`` would poll it, and so add
    10 ms to each of the many short rounds that kernels make.
    """
    items = list(items)
    if len(items) < 2 or (n_threads := effective_n_jobs(n_jobs)) == 1:
        return [function(item) for item in items]
    # Under Dask, joblib counts the whole cluster's cores.
    with ThreadPool(min(n_threads, len(items), 2 * cpu_count())) as pool:
        return list(pool.imap(function, items))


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
    items = list(items)
    if len(items) < 2 or effective_n_jobs(n_jobs) == 1:
        return [function(item) for item in items]
    return Parallel(n_jobs, prefer=prefer)(delayed(function)(item) for item in items)


def draw_seeds(random_state: Any, count: int) -> list[int]:
    """Draw one seed per job up front, so results do not depend on scheduling."""
    rng = check_random_state(random_state)
    return rng.randint(np.iinfo(np.int32).max, size=count).tolist()
