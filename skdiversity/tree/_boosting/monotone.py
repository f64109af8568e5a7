"""Make the values of a tree's leaves obey monotone constraints.

A sum of monotone trees is monotone. The grower lists the pairs of leaves whose values
must be in order, and rounding to a common step keeps any order.
"""

import numpy as np

from skdiversity._core.jit import kernel

_SWEEPS = 200


@kernel
def make_monotone(values: np.ndarray, weights: np.ndarray, below: np.ndarray) -> None:
    """Move the values, in place, so that ``values[a] <= values[b]`` if ``below[a, b]``.

    This is weighted isotonic regression by Hildreth's method, which corrects one
    violated pair at a time. That is exact only in the limit, so the result is the mean
    of its lower and upper monotone envelopes, which satisfies the order exactly.
    """
    lower, upper = np.nonzero(below)
    pushed = np.zeros(len(lower))
    for _ in range(_SWEEPS):
        moved = 0.0
        for pair in range(len(lower)):
            a, b = lower[pair], upper[pair]
            push = (values[a] - values[b]) / (1 / weights[a] + 1 / weights[b])
            push = max(push, -pushed[pair])
            pushed[pair] += push
            values[a] -= push / weights[a]
            values[b] += push / weights[b]
            moved = max(moved, abs(push))
        if moved < 1e-9:
            break
    floor, ceiling, changed = values.copy(), values.copy(), True
    while changed:
        changed = False
        for pair in range(len(lower)):
            a, b = lower[pair], upper[pair]
            changed |= floor[a] > floor[b] or ceiling[a] > ceiling[b]
            floor[a] = min(floor[a], floor[b])
            ceiling[b] = max(ceiling[a], ceiling[b])
    for leaf in range(len(values)):
        values[leaf] = (floor[leaf] + ceiling[leaf]) / 2
