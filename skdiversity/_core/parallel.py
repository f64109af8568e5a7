"""Run compiled kernels in threads, and other parallel work through joblib."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

Result = TypeVar("Result")


def run_threads(
    function: Callable[[Any], Result], items: Iterable[Any], n_jobs: int | None
) -> list[Result]:
    """Map a kernel over ``items`` in threads, which may write to shared arrays.

    The calling thread also does work. Handing everything to a pool would cost
    milliseconds, and joblib's polling ten more, in each of the many short rounds in
    which kernels are called.
    """
    items = list(items)
    if len(items) < 2 or (n_threads := effective_n_jobs(n_jobs)) == 1:
        return [function(item) for item in items]
    # Under Dask, joblib counts the whole cluster's cores.
    n_helpers = min(n_threads, len(items), 2 * (os.cpu_count() or 1)) - 1
    results: list[Any] = [None] * len(items)
    waiting = deque(enumerate(items))

    def work() -> None:
        try:
            while True:
                try:
                    index, item = waiting.popleft()
                except IndexError:
                    return
                results[index] = function(item)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop too

    with ThreadPoolExecutor(n_helpers) as pool:
        helpers = [pool.submit(work) for _ in range(n_helpers)]
        work()
    for helper in helpers:
        helper.result()
    return results


def run_jobs(
    function: Callable[[Any], Result],
    items: Iterable[Any],
    n_jobs: int | None,
    *,
    prefer: str | None = None,
    require: str | None = None,
) -> list[Result]:
    """Map ``function`` over ``items`` on the user's joblib backend, Dask included.

    The function must return its result and change nothing. It must not be a closure
    or a lambda, which the multiprocessing backend cannot pickle, unless
    ``require="sharedmem"`` keeps the work in threads on every backend.
    """
    items = list(items)
    if len(items) < 2 or (n_workers := effective_n_jobs(n_jobs)) == 1:
        return [function(item) for item in items]
    # joblib forgets the n_jobs of parallel_config when it falls back on threads.
    parallel = Parallel(
        n_workers if require else n_jobs, prefer=prefer, require=require
    )
    return parallel(delayed(function)(item) for item in items)


def draw_seeds(random_state: Any, count: int) -> list[int]:
    """Draw one seed per job up front, so results do not depend on scheduling."""
    rng = check_random_state(random_state)
    return rng.randint(np.iinfo(np.int32).max, size=count).tolist()
