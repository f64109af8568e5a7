"""The second-order PAC-Bayes bound on the error of a weighted vote."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq, minimize
from scipy.special import rel_entr

from skdiversity._core.validation import check_real, check_weights
from skdiversity._predictions import by_name, names_of
from skdiversity.metrics import pair_counts

_TINY = np.finfo(np.float64).tiny


def tandem_bound(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    delta: float = 0.05,
    labels: ArrayLike | None = None,
) -> float:
    """Return an upper bound on the true error of a weighted plurality vote.

    This is the PAC-Bayes bound of Masegosa et al. The tandem loss ``t = w' T w`` is the
    probability that two members drawn according to their weights ``w`` are both wrong,
    and the error of the vote is at most four times that. With ``n`` the smallest number
    of samples that any pair has in common, and ``kl`` the Bernoulli divergence, the
    bound is the largest ``4 u`` with
    ``n kl(t, u) <= 2 KL(w, prior) + ln(2 sqrt(n) / delta)``.

    It holds with probability ``1 - delta`` for all weights simultaneously, so the
    weights may be tuned on the same samples. The samples must be independent draws that
    the members were not fitted on: held out, or out of bag. On the training set,
    including that of a boosted ensemble, the result is not a valid bound.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples, n_members)
        The members' labels.
    mask : array-like of bool, shape (n_samples, n_members), default=None
        True where a sample is out of bag for a member, as returned by
        :func:`~skdiversity.members.out_of_bag_mask`. Every pair must have a sample in
        common. None means that all samples are held out.
    weights : array-like of shape (n_members,), default=None
        The members' weights in the vote, on any scale. Equal by default.
    prior : array-like of shape (n_members,), default=None
        Prior weights, which must be chosen without looking at these samples. Equal by
        default.
    delta : float, default=0.05
        Probability that the bound does not hold, in (0, 1).
    labels : array-like, default=None
        All the labels that the members can predict; see :ref:`measure_input`.

    Returns
    -------
    float
        The bound, at most 1.

    See Also
    --------
    tandem_weights : The weights that minimise the bound.

    References
    ----------
    Our reading of Masegosa, Lorenzen, Igel and Seldin (2020).

    Examples
    --------
    >>> import numpy as np
    >>> from skdiversity.theory import tandem_bound
    >>> y_true, y_pred = np.ones(1000), np.ones((1000, 3))
    >>> y_pred[:50] = 0
    >>> round(tandem_bound(y_true, y_pred), 4)
    0.3216
    """
    delta = check_real(delta, "delta", 0, 1, ends="()")
    T, n = _tandem_losses(y_true, y_pred, mask, labels)
    w = _shares(weights, y_pred, len(T), "weights")
    prior = _shares(prior, y_pred, len(T), "prior")
    return min(1.0, 4 * _invert_kl(w @ T @ w, _complexity(w, prior, n, delta) / n))


def tandem_weights(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    delta: float = 0.05,
    labels: ArrayLike | None = None,
) -> np.ndarray:
    """Return the members' weights that minimise :func:`tandem_bound`.

    The weights favour members that are accurate and that fail on different samples.
    With fewer samples, they stay closer to the prior. The optimisation starts from the
    prior, so the resulting bound is never above the prior's. The problem is not convex
    in general, so the minimum may be local.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples, n_members)
        The members' labels, on held-out or out-of-bag rows.
    mask, prior, delta, labels : optional
        As for :func:`tandem_bound`. Pass the same values to both.

    Returns
    -------
    ndarray of shape (n_members,)
        Weights that sum to 1.

    References
    ----------
    Our reading of the bound of Masegosa, Lorenzen, Igel and Seldin (2020). The search
    for its minimum is our own.

    Examples
    --------
    Two copies of one member share the weight that a different member gets alone.

    >>> import numpy as np
    >>> from skdiversity.theory import tandem_weights
    >>> y_true, y_pred = np.ones(10_000), np.ones((10_000, 3))
    >>> y_pred[:1000, :2] = y_pred[-1000:, 2] = 0
    >>> tandem_weights(y_true, y_pred).round(2)
    array([0.25, 0.25, 0.5 ])
    """
    delta = check_real(delta, "delta", 0, 1, ends="()")
    T, n = _tandem_losses(y_true, y_pred, mask, labels)
    weights = _shares(prior, y_pred, len(T), "prior")
    allowed = np.flatnonzero(weights)
    T = T[np.ix_(allowed, allowed)]
    weights[allowed] = _minimise(T, n, weights[allowed], delta)
    return weights


def _tandem_losses(
    y_true: Any, y_pred: Any, mask: Any, labels: Any
) -> tuple[np.ndarray, float]:
    """Return each pair's joint error rate, and the fewest rows that any pair shares."""
    counts = pair_counts(y_true, y_pred, mask=mask, labels=labels)
    shared = counts.a + counts.b + counts.c + counts.d
    return counts.d / shared, float(shared.min())


def _shares(weights: Any, y_pred: Any, n_members: int, name: str) -> np.ndarray:
    weights = by_name(weights, names_of(y_pred), name)
    weights = check_weights(weights, n_members, name, per="member")
    weights = np.ones(n_members) if weights is None else weights / weights.max()
    return weights / weights.sum()


def _complexity(w: np.ndarray, prior: np.ndarray, n: float, delta: float) -> float:
    return 2 * rel_entr(w, prior).sum() + np.log(2 * np.sqrt(n)) - np.log(delta)


def _invert_kl(t: float, budget: float) -> float:
    """Return the largest u with kl(t, u) <= budget."""

    def excess(u: float) -> float:
        return rel_entr(t, u) + rel_entr(1 - t, 1 - u) - budget

    almost_one = 1 - 1e-15
    if t >= almost_one or excess(almost_one) <= 0:
        return 1.0
    return brentq(excess, t, almost_one, xtol=_TINY)


def _minimise(T: np.ndarray, n: float, prior: np.ndarray, delta: float) -> np.ndarray:
    """Minimise u over ``w = z**2 / |z|**2``, in which KL is well conditioned."""

    def objective(z: np.ndarray) -> tuple[float, np.ndarray]:
        w = z**2 / (z @ z)
        Tw = T @ w
        t = max(w @ Tw, _TINY)
        u = _invert_kl(t, _complexity(w, prior, n, delta) / n)
        if u == 1:
            return n, np.zeros_like(z)
        # Differentiate n kl(t, u) = complexity(w) on both sides.
        kl_by_t = np.log(t / u) + np.log((1 - u) / (1 - t))
        kl_by_u = (u - t) / (u * (1 - u))
        log_ratio = np.log(np.maximum(w, _TINY)) - np.log(prior)
        by_w = 2 * (log_ratio - n * kl_by_t * Tw) / kl_by_u
        return n * u, 2 * z / (z @ z) * (by_w - w @ by_w)

    options = {"ftol": 1e-13, "gtol": 1e-9}
    z = minimize(
        objective, np.sqrt(prior), jac=True, method="L-BFGS-B", options=options
    ).x
    return z**2 / (z @ z)
