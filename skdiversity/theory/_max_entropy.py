"""The maximum-entropy distribution of votes with given pairwise tables."""

import numpy as np
from scipy.special import logsumexp, softmax

_EXACT = 1e-12
_CLOSE = 1e-10  # rounding can make a target infeasible by this much
_MAX_STEPS = 200


def max_entropy_votes(both_right: np.ndarray) -> np.ndarray | None:
    """Return the probability of each row of ``all_votes``, or None if none exists.

    ``both_right[i, j]`` is the chance that members i and j are both right, so
    its diagonal holds the accuracies.

    The solution has the form ``exp(sum of theta_ij x_i x_j) / Z``, which is also the
    limit of iterative proportional fitting. Newton's method on the convex dual,
    ``ln Z - theta . target``, converges even on the boundary of the feasible region.
    Outside the region, a Newton step soon proves infeasibility: it scores every
    combination of votes below the target, so the target cannot be their mean.
    """
    n_members = len(both_right)
    i, j = np.triu_indices(n_members)
    target = both_right[i, j]
    # Sets of members, like combinations of votes, are encoded as bit masks.
    bit = 1 << np.arange(n_members)[::-1]
    pairs = bit[i] | bit[j]

    log_p = np.zeros(2**n_members)
    found = None
    for _ in range(_MAX_STEPS):
        p = softmax(log_p)
        all_right = _subset_sums(p[::-1])[::-1]  # chance that a whole set is right
        mean = all_right[pairs]
        gap = np.abs(target - mean).max()
        if gap < _CLOSE:
            found = p
        if gap < _EXACT:
            break
        hessian = all_right[pairs[:, None] | pairs] - np.outer(mean, mean)
        damping = (1e-3 * gap + 1e-14) * np.eye(len(pairs))
        step = np.linalg.solve(hessian + damping, target - mean)

        theta = np.zeros_like(p)
        theta[pairs] = step
        shift = _subset_sums(theta) - step @ target
        if shift.max() < -_CLOSE * np.abs(step).sum():
            break
        # Backtrack until the dual falls by a quarter of what its slope predicts.
        log_p -= log_p.max()
        start, fall = logsumexp(log_p), step @ (target - mean) / 4
        while logsumexp(log_p + shift) - start > 1e-14 - fall:
            shift, fall = shift / 2, fall / 2
        log_p += shift
    return found


def _subset_sums(values: np.ndarray) -> np.ndarray:
    """Return, for each set, the sum of ``values`` over its subsets."""
    sums = values.copy()
    for position in range(len(sums).bit_length() - 1):
        halves = sums.reshape(-1, 2, 2**position)
        halves[:, 1] += halves[:, 0]
    return sums
