"""Distributions over the 2**L ways in which L members can be right or wrong."""

import numpy as np
from scipy.special import comb

from skdiversity._core.docs import shared_docs
from skdiversity._core.validation import check_count, check_real

MAX_MEMBERS = 20

Votes = tuple[np.ndarray, np.ndarray, np.ndarray]


def all_votes(n_members: int) -> tuple[np.ndarray, np.ndarray]:
    """Return ``y_true`` of ones, and ``y_pred`` whose row r is r in binary."""
    if n_members > MAX_MEMBERS:
        raise ValueError(
            f"{n_members} members have 2**{n_members} combinations of votes, and the "
            f"limit is {MAX_MEMBERS} members. Use fewer members, or use "
            "independent_vote_accuracy or majority_vote_limits, which have no limit."
        )
    y_pred = np.indices((2,) * n_members, dtype=np.int8).reshape(n_members, -1).T
    return np.ones(len(y_pred), dtype=np.int8), np.ascontiguousarray(y_pred)


@shared_docs()
def pattern_of_success(accuracy: float, n_members: int) -> Votes:
    """Return the distribution of votes with the most accurate majority.

    In Kuncheva's pattern of success, no correct vote is wasted: either a bare majority,
    ``k = L // 2 + 1`` of the ``L`` members, is right, or none is. Above an accuracy of
    ``k / L`` the vote is always right, and the surplus correct votes go to samples that
    every member gets right. The members are exchangeable.

    Parameters
    ----------
    accuracy : float
        The accuracy of every member.
    n_members : int
        Number of members, from 2 to 20.

    Returns
    -------
    y_true : ndarray of shape (2**n_members,)
        All ones.
    y_pred : ndarray of shape (2**n_members, n_members)
        Every combination of right (1) and wrong (0), counting up in binary.
    sample_weight : ndarray of shape (2**n_members,)
        The probability of each row.

    See Also
    --------
    majority_vote_limits : The accuracy that this pattern reaches.

    References
    ----------
    $kuncheva

    Examples
    --------
    >>> from skdiversity.metrics import q_statistic
    >>> from skdiversity.theory import pattern_of_success
    >>> y_true, y_pred, weight = pattern_of_success(0.6, 3)
    >>> weight
    array([0.1, 0. , 0. , 0.3, 0. , 0.3, 0.3, 0. ])
    >>> round(q_statistic(y_true, y_pred, sample_weight=weight), 3)
    -0.5
    """
    n_members = check_count(n_members, "n_members", 2)
    return _gather(accuracy, n_members, n_members // 2 + 1)


@shared_docs()
def pattern_of_failure(accuracy: float, n_members: int) -> Votes:
    """Return the distribution of votes with the least accurate majority.

    In Kuncheva's pattern of failure, as many correct votes as possible are wasted:
    either every member is right, or ``L // 2`` of the ``L`` are, one short of a
    majority. Below an accuracy of ``(L // 2) / L`` the vote is always wrong, and on the
    remaining samples no member is right. The members are exchangeable.

    Parameters
    ----------
    accuracy : float
        The accuracy of every member.
    n_members : int
        Number of members, from 2 to 20.

    Returns
    -------
    y_true, y_pred, sample_weight : ndarray
        Every combination of votes and its probability, in the same format as
        :func:`pattern_of_success`.

    See Also
    --------
    majority_vote_limits : The accuracy that this pattern reaches.

    References
    ----------
    $kuncheva

    Examples
    --------
    >>> from skdiversity.theory import pattern_of_failure
    >>> y_true, y_pred, weight = pattern_of_failure(0.6, 3)
    >>> print(weight[y_pred.sum(axis=1) >= 2].sum().round(3))
    0.4
    """
    n_members = check_count(n_members, "n_members", 2)
    return _gather(accuracy, n_members, n_members // 2)


def _gather(accuracy: float, n_members: int, level: int) -> Votes:
    """Give most samples ``level`` correct votes, and the rest either none or all."""
    mean = check_real(accuracy, "accuracy", 0, 1) * n_members
    y_true, y_pred = all_votes(n_members)
    rest = 0 if mean <= level else n_members
    mass = np.zeros(n_members + 1)
    mass[level] = (mean - rest) / (level - rest)
    mass[rest] = 1 - mass[level]
    each = np.abs(mass) / comb(n_members, np.arange(n_members + 1))  # no -0.0
    return y_true, y_pred, each[y_pred.sum(axis=1)]
