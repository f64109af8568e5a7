"""Enumerate the ways to distribute a few samples over the combinations of votes."""

from __future__ import annotations

from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.docs import shared_docs
from skdiversity._core.validation import check_count, check_flag
from skdiversity.theory._checks import check_accuracies
from skdiversity.theory._patterns import Votes, all_votes

MAX_MEMBERS = 6
MAX_DISTRIBUTIONS = 2_000_000
MAX_SAMPLES = 1_000_000
_TOO_MANY = (
    f"Too many vote distributions to list. The limits are {MAX_MEMBERS} members, "
    f"{MAX_SAMPLES:,} samples and {MAX_DISTRIBUTIONS:,} distributions, counted as with "
    "ordered=True. Reduce n_members or n_samples, or generate random ensembles with "
    "make_member_outputs."
)


@shared_docs()
def enumerate_vote_distributions(
    accuracy: ArrayLike,
    n_members: int | None = None,
    *,
    n_samples: int,
    ordered: bool = False,
) -> Votes:
    """List every distribution of votes that gives the members their accuracies.

    A distribution counts the samples that get each combination of right and wrong
    votes, so the order of the samples never matters.

    The limits are 6 members, 1,000,000 samples and 2,000,000 distributions, counted
    with ``ordered=True``. Exceeding any of them raises ValueError.

    Parameters
    ----------
    accuracy : float or array-like of shape (n_members,)
        A common accuracy, or one per member. Each must be a multiple of
        ``1 / n_samples``.
    n_members : int, default=None
        Number of members. Needed when ``accuracy`` is a single number.
    n_samples : int
        Number of samples.
    ordered : bool, default=False
        If False, distributions that differ only by a permutation of equally accurate
        members are listed once, as the lexicographically smallest row.

    Returns
    -------
    y_true, y_pred : ndarray
        Every combination of votes, in the same format as :func:`pattern_of_success`.
    counts : ndarray of shape (n_distributions, 2**n_members)
        Each row describes one ensemble, and can be passed to a measure as
        ``sample_weight``.

    References
    ----------
    $kuncheva

    Examples
    --------
    >>> from skdiversity.theory import enumerate_vote_distributions
    >>> y_true, y_pred, counts = enumerate_vote_distributions(0.6, 3, n_samples=10)
    >>> len(counts)
    28
    >>> vote_accuracy = counts @ (y_pred.sum(axis=1) >= 2) / 10
    >>> print(vote_accuracy.min(), vote_accuracy.max())
    0.4 0.9
    """
    p = check_accuracies(accuracy, n_members, low=2)
    n_samples = check_count(n_samples, "n_samples")
    check_flag(ordered, "ordered")
    if len(p) > MAX_MEMBERS or n_samples > MAX_SAMPLES:
        raise ValueError(_TOO_MANY)
    n_right = np.rint(p * n_samples).astype(np.int32)
    if (broken := np.abs(p * n_samples - n_right) > 1e-5).any():
        raise ValueError(
            f"An accuracy of {p[broken][0]} is not a whole number of samples out of "
            f"{n_samples}. Pass a multiple of 1/{n_samples}, or change n_samples."
        )

    counts = np.full((1, 1), n_samples, dtype=np.min_scalar_type(n_samples))
    for n in n_right:
        counts = _add_member(counts, n)
    if not ordered:
        counts = _drop_reorderings(counts, n_right)
    return *all_votes(len(p)), counts.astype(np.int64)


def _add_member(counts: np.ndarray, n_right: int) -> np.ndarray:
    """Split every cell into wrong and right in each way that gives ``n_right``.

    Cells are split in turn, within bounds that guarantee a complete solution. The list
    therefore only grows, so the error can be raised as soon as it exceeds the limit.
    """
    parent = np.arange(len(counts), dtype=np.int32)
    needed = np.full(len(counts), n_right, dtype=np.int32)
    later = counts.sum(axis=1, dtype=np.int32)  # samples in the cells still to split
    steps = []
    for cell in counts.T:
        later -= cell.astype(np.int32)
        low = np.maximum(needed - later[parent], 0)
        choices = np.minimum(needed, cell[parent]) - low + 1
        if choices.sum(dtype=np.int64) > MAX_DISTRIBUTIONS:
            raise ValueError(_TOO_MANY)
        source = np.repeat(np.arange(len(parent), dtype=np.int32), choices)
        first = np.cumsum(choices) - choices
        right = (np.arange(len(source)) + (low - first)[source]).astype(np.int32)
        parent, needed = parent[source], needed[source] - right
        steps.append((source, right.astype(counts.dtype)))

    split = np.empty((counts.shape[1], 2, len(parent)), dtype=counts.dtype)
    rows = np.arange(len(parent))
    for index, (source, right) in reversed(list(enumerate(steps))):
        split[index, 1] = right[rows]
        split[index, 0] = counts[parent, index] - split[index, 1]
        rows = source[rows]
    return split.reshape(-1, len(parent)).T


def _drop_reorderings(counts: np.ndarray, n_right: np.ndarray) -> np.ndarray:
    """Keep the rows that no swap of equally accurate members makes smaller."""
    cells = np.arange(counts.shape[1]).reshape((2,) * len(n_right))
    for order in permutations(range(len(n_right))):
        if (n_right[list(order)] == n_right).all():
            swapped = counts[:, cells.transpose(order).ravel()]
            first = np.arange(len(counts)), np.argmax(counts != swapped, axis=1)
            counts = counts[counts[first] <= swapped[first]]
    return counts
