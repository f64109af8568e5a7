"""Ensembles with preset accuracies and preset Q for every pair."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from skdiversity._core.docs import shared_docs
from skdiversity._core.memory import check_fits
from skdiversity._core.validation import check_count
from skdiversity.theory._checks import check_accuracies, check_numbers
from skdiversity.theory._max_entropy import max_entropy_votes
from skdiversity.theory._patterns import Votes, all_votes

_ACCURACY_RANGE = (0.0001, 0.9999)
_BATCH = 256
_PATIENCE = 20


@shared_docs()
def pattern_with_q(
    accuracy: ArrayLike, n_members: int | None = None, *, q: ArrayLike
) -> Votes:
    """Return a distribution of votes with preset accuracies and pairwise Q.

    Two accuracies and Yule's Q determine a pair's table of right and wrong. Many
    distributions have the same pairwise tables, but different majority-vote accuracies.
    This function returns the one with maximum entropy, so ``q=0`` gives independent
    members. It is fitted numerically, and matches each table to about 1e-10.

    Parameters
    ----------
    accuracy : float or array-like of shape (n_members,)
        A common accuracy, or one per member, in [0.0001, 0.9999].
    n_members : int, default=None
        Number of members, from 2 to 20. Needed when ``accuracy`` is a single
        number.
    q : float or array-like of shape (n_members, n_members)
        The Q statistic of every pair, or a symmetric matrix of them, in
        [-1, 1]. The diagonal is ignored.

    Returns
    -------
    y_true, y_pred, sample_weight : ndarray
        Every combination of votes and its probability, in the same format as
        :func:`pattern_of_success`.

    Raises
    ------
    ValueError
        If no ensemble has these accuracies and Q.

    See Also
    --------
    make_member_outputs : Labels drawn from this distribution.

    References
    ----------
    The construction is our own. Experiments with preset accuracies and Q are
    proposed in:

    $kuncheva

    Examples
    --------
    >>> from skdiversity.theory import pattern_with_q
    >>> y_true, y_pred, weight = pattern_with_q([0.7, 0.8], q=0.5)
    >>> weight.round(3)
    array([0.1, 0.2, 0.1, 0.6])
    """
    p = check_accuracies(accuracy, n_members, low=2)
    low, high = _ACCURACY_RANGE
    if p.min() < low or p.max() > high:
        raise ValueError(
            "Q is undefined for a member that is always right or always wrong. "
            f"Keep every accuracy in [{low}, {high}]."
        )
    y_true, y_pred = all_votes(len(p))
    weight = max_entropy_votes(_both_right(p, _check_q(q, len(p))))
    if weight is None:
        raise ValueError(
            f"These targets are infeasible: no {len(p)} members have these accuracies "
            "and Q together. Members cannot all be strongly negatively dependent, and "
            "two that agree must have similar Q with the rest. Move q towards 0, which "
            "is always feasible, or use fewer members."
        )
    return y_true, y_pred, weight


@shared_docs()
def make_member_outputs(
    accuracy: ArrayLike,
    n_members: int | None = None,
    *,
    q: ArrayLike,
    n_samples: int = 1000,
    n_classes: int = 2,
    random_state: Any = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Generate the labels of an ensemble with preset accuracies and pairwise Q.

    Samples are drawn from :func:`pattern_with_q`, and some are then redrawn until every
    pair's table is within a few samples of its target. The generated data therefore has
    the requested values, up to rounding, but its samples are not independent draws.

    Parameters
    ----------
    accuracy : float or array-like of shape (n_members,)
        A common accuracy, or one per member, in [0.0001, 0.9999].
    n_members : int, default=None
        Number of members, from 2 to 20. Needed when ``accuracy`` is a single
        number.
    q : float or array-like of shape (n_members, n_members)
        The Q statistic of every pair, or a symmetric matrix of them.
    n_samples : int, default=1000
        Number of samples.
    n_classes : int, default=2
        Number of equally likely classes. A member that is wrong picks one of
        the other classes at random.
    random_state : int, RandomState instance or None, default=None
        Pass an integer for the same outputs on every call.

    Returns
    -------
    y_true : ndarray of shape (n_samples,)
        True labels, from 0 to ``n_classes - 1``.
    y_pred : ndarray of shape (n_samples, n_members)
        The members' labels.

    Raises
    ------
    ValueError
        If no ensemble has these accuracies and Q.

    References
    ----------
    The construction is our own. Experiments with preset accuracies and Q are
    proposed in:

    $kuncheva

    Examples
    --------
    >>> from skdiversity.metrics import q_statistic
    >>> from skdiversity.theory import make_member_outputs
    >>> y_true, y_pred = make_member_outputs(0.6, 5, q=-0.3, random_state=0)
    >>> (y_pred == y_true[:, None]).mean(axis=0).round(2)
    array([0.6, 0.6, 0.6, 0.6, 0.6])
    >>> round(q_statistic(y_true, y_pred), 2)
    -0.3
    """
    p = check_accuracies(accuracy, n_members, low=2)
    n_samples = check_count(n_samples, "n_samples")
    n_classes = check_count(n_classes, "n_classes", 2)
    rng = check_random_state(random_state)
    check_fits((n_samples, len(p)), 32, "The outputs", "Lower n_samples.")

    _, votes, weight = pattern_with_q(p, q=q)
    right = votes[_balanced_sample(votes, weight, n_samples, rng)]
    y_true = rng.randint(n_classes, size=n_samples)
    offset = np.where(right, 0, rng.randint(1, n_classes, size=right.shape))
    return y_true, (y_true[:, None] + offset) % n_classes


def _check_q(q: Any, n_members: int) -> np.ndarray:
    """Return a symmetric matrix of Q, from a matrix or from one value."""
    q = check_numbers(q, "q", low=-1)
    shape = (n_members, n_members)
    if q.shape not in ((), shape):
        raise ValueError(
            f"q has shape {q.shape}. For {n_members} members pass one number, or a "
            f"matrix of shape {shape}."
        )
    if not np.allclose(q, q.T, rtol=0, atol=1e-9):
        raise ValueError("q is not symmetric. Give q[i, j] and q[j, i] the same value.")
    return np.broadcast_to(q, shape)


def _both_right(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Return each pair's ``a``, the chance that both are right; p on the diagonal.

    Q = (ad - bc) / (ad + bc), with b, c and d fixed by a and the accuracies, is
    ``2 Q a**2 - B a + (1 + Q) p1 p2 = 0``. Each branch below is the form of the
    same root that loses no digits there, which keeps Q = 1 and Q = -1 exact.
    """
    p1, p2 = p[:, None], p[None, :]
    B = 1 - q + 2 * q * (p1 + p2)
    differ = p1 + p2 - 2 * p1 * p2
    root = np.sqrt(
        np.where(
            q < 0,
            B**2 - 8 * q * (1 + q) * p1 * p2,
            (1 - q) ** 2 + 4 * q * (1 - q) * differ + (2 * q * (p1 - p2)) ** 2,
        )
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        a = np.where(B > 0, 2 * (1 + q) * p1 * p2 / (B + root), (B - root) / (4 * q))
    np.fill_diagonal(a, p)
    return a


def _balanced_sample(
    votes: np.ndarray, weight: np.ndarray, n_samples: int, rng: np.random.RandomState
) -> np.ndarray:
    """Draw rows of ``votes`` whose pair tables match those under ``weight``."""
    # With votes as +-1 and a constant column, the Gram matrix holds all the tables.
    signs = np.column_stack([2 * votes - 1, np.ones(len(votes), dtype=np.int8)])
    edges = np.cumsum(weight)[:-1]
    evenly = (np.arange(n_samples) + rng.uniform()) / n_samples
    rows = rng.permutation(np.searchsorted(edges, evenly, side="right"))
    surplus = np.bincount(rows, minlength=len(votes)) - n_samples * weight
    excess = np.array([np.einsum("r,rj->j", surplus * s, signs) for s in signs.T])

    # Swap a row u for a fresh draw v while that shrinks |excess - uu' + vv'|.
    failures = 0
    while failures < _PATIENCE:
        old = rng.randint(n_samples, size=_BATCH)
        new = np.searchsorted(edges, rng.uniform(size=_BATCH), side="right")
        u, v = signs[rows[old]].astype(float), signs[new].astype(float)
        gain = (u @ v.T) ** 2 - len(excess) ** 2
        gain += (u @ excess * u).sum(axis=1)[:, None] - (v @ excess * v).sum(axis=1)
        # Rounded, so that the first of equal gains wins on every machine.
        i, j = divmod(int(gain.round(6).argmax()), _BATCH)
        if gain[i, j] > 1e-3:
            rows[old[i]] = new[j]
            excess += np.outer(v[j], v[j]) - np.outer(u[i], u[i])
            failures = 0
        else:
            failures += 1
    return rows
