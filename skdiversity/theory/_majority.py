"""The accuracy of a majority vote, given only the members' accuracies."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom

from skdiversity._core.docs import shared_docs
from skdiversity.theory._checks import check_accuracies


@shared_docs()
def independent_vote_accuracy(
    accuracy: ArrayLike, n_members: int | None = None
) -> float:
    """Return the majority-vote accuracy of members that err independently.

    This is the probability that more than half of the members are right: the
    tail of a binomial distribution or, for unequal accuracies, of a Poisson
    binomial one. A tie counts as wrong. With more than two classes a plurality
    vote can do better, as it also wins when the wrong votes are split.

    Parameters
    ----------
    accuracy : float or array-like of shape (n_members,)
        A common accuracy, or one per member.
    n_members : int, default=None
        Number of members. Needed when ``accuracy`` is a single number.

    Returns
    -------
    float
        Accuracy of the vote.

    See Also
    --------
    majority_vote_limits : The possible range if the members are not independent.

    References
    ----------
    $kuncheva

    Examples
    --------
    >>> from skdiversity.theory import independent_vote_accuracy
    >>> round(independent_vote_accuracy(0.6, 3), 3)
    0.648
    >>> round(independent_vote_accuracy([0.6, 0.7, 0.8]), 3)
    0.788
    """
    p = check_accuracies(accuracy, n_members)
    n_right = np.ones(1)  # n_right[l]: probability that l members are right
    for value, count in zip(*np.unique(p, return_counts=True), strict=True):
        n_right = np.convolve(n_right, _binomial(value, count))
    return float(n_right[len(p) // 2 + 1 :].sum() / n_right.sum())


def _binomial(p: float, n: int) -> np.ndarray:
    return np.array([1 - p, p]) if n == 1 else binom.pmf(np.arange(n + 1), n, p)


@shared_docs()
def majority_vote_limits(
    accuracy: ArrayLike, n_members: int | None = None
) -> tuple[float, float]:
    """Return the lowest and highest majority-vote accuracy under any dependence.

    A majority of ``L`` members is ``k = L // 2 + 1``, so a tie counts as wrong.
    For a common accuracy ``p`` the limits are ``(L p - k + 1) / (L - k + 1)``
    and ``L p / k``, clipped to [0, 1]. Unequal accuracies can narrow them. Both
    limits can be reached.

    Parameters
    ----------
    accuracy : float or array-like of shape (n_members,)
        A common accuracy, or one per member.
    n_members : int, default=None
        Number of members. Needed when ``accuracy`` is a single number.

    Returns
    -------
    lower : float
        Accuracy of the worst vote.
    upper : float
        Accuracy of the best vote.

    See Also
    --------
    pattern_of_success : Votes that reach the upper limit.
    pattern_of_failure : Votes that reach the lower limit.

    References
    ----------
    The limits for any accuracies are our own derivation. Those for three members of
    accuracy 0.6 are in:

    $kuncheva

    Examples
    --------
    >>> from skdiversity.theory import majority_vote_limits
    >>> lower, upper = majority_vote_limits(0.6, 3)
    >>> round(lower, 3), round(upper, 3)
    (0.4, 0.9)
    """
    p = check_accuracies(accuracy, n_members)
    k = len(p) // 2 + 1
    # The vote is wrong when at least L - k + 1 members are wrong.
    return 1 - _most_often(1 - p, len(p) - k + 1), _most_often(p, k)


def _most_often(p: np.ndarray, k: int) -> float:
    """Return the highest chance that at least k events of probabilities p occur.

    Whenever k occur, m of them are among the L - k + m rarest, for m = 1..k.
    """
    rarest = np.cumsum(np.sort(p))[-k:]
    return min(1.0, float(np.min(rarest / np.arange(1, k + 1))))
