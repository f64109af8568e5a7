"""Approximate nearest neighbours by forest proximity, in near-linear time."""

import numpy as np

from skdiversity._core.jit import lean_kernel
from skdiversity._core.memory import batches

N_TREES = 32
_N_NEIGHBOURS = 12
_REACH = 10


def find_neighbours(leaves: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a few neighbours of each row, given its (n_trees, n_rows) leaves.

    When the rows are sorted by one tree's leaves, each is close to the rows in the same
    and adjacent leaves. Each tree proposes one such candidate, and those that share the
    most leaves with the row are kept. No distance metric or feature scaling is needed.
    """
    n_rows = leaves.shape[1]
    candidates = np.empty((N_TREES, n_rows), np.int32)
    for index, proposed in enumerate(candidates):
        order = np.argsort(leaves[index % len(leaves)] + rng.random(n_rows))
        steps = 1 + (_REACH * np.square(rng.random(n_rows))).astype(np.intp)
        places = np.arange(n_rows) + np.where(rng.random(n_rows) < 0.5, steps, -steps)
        proposed[order] = order.take(places, mode="clip")
    by_row = np.ascontiguousarray(leaves.T)
    neighbours = np.empty((n_rows, _N_NEIGHBOURS), np.int32)
    shared = np.empty(N_TREES, np.int64)
    for rows in batches(n_rows, N_TREES * len(leaves)):
        _keep_closest(by_row, candidates, rows.start, rows.stop, shared, neighbours)
    return neighbours


@lean_kernel
def _keep_closest(
    leaves: np.ndarray,
    candidates: np.ndarray,
    start: int,
    stop: int,
    shared: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(start, stop):
        for c in range(len(candidates)):
            other, count = candidates[c, row], 0
            for t in range(leaves.shape[1]):
                count += leaves[row, t] == leaves[other, t]
            shared[c] = -1 if other == row else count
        for rank in range(out.shape[1]):
            best = 0
            for c in range(len(candidates)):
                best = c if shared[c] > shared[best] else best
            out[row, rank] = candidates[best, row] if shared[best] >= 0 else row
            for c in range(len(candidates)):
                if candidates[c, row] == out[row, rank]:
                    shared[c] = -1
