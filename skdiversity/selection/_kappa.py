"""Kappa pruning: keep the members of the pairs that agree least."""

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.labels import as_array
from skdiversity._core.memory import check_fits
from skdiversity._core.validation import check_flag, check_n_members
from skdiversity.metrics import pairwise_diversity
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._search.ties import levels, lowest, ranking


def kappa_pruning(
    y_pred: ArrayLike,
    n_members: int | float,
    *,
    precomputed: bool = False,
    sample_weight: ArrayLike | None = None,
) -> np.ndarray:
    """Keep the members of the pairs with the lowest kappa.

    Margineantu and Dietterich's method: go through the pairs from the lowest Cohen's
    kappa between their labels up, and add their members until there are enough. It
    never looks at accuracy, so it favours weak members.

    Tied pairs are taken in order of their indices. Of a pair's two newcomers, the one
    with the lower mean kappa to those already chosen is first, then the lower index.

    Parameters
    ----------
    y_pred : array-like of shape (n_samples, pool_size) or (pool_size, pool_size)
        The members' labels, or their kappa matrix if ``precomputed``.
    n_members : int or float
        A count, or a fraction of the pool.
    precomputed : bool, default=False
        Whether ``y_pred`` is a symmetric matrix of kappas. Its diagonal is ignored.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    ndarray of int
        Indices of the members, in order of choice.

    Examples
    --------
    >>> from skdiversity.selection import kappa_pruning
    >>> kappas = [
    ...     [1.0, 0.9, 0.8, 0.6],
    ...     [0.9, 1.0, 0.3, 0.1],
    ...     [0.8, 0.3, 1.0, 0.9],
    ...     [0.6, 0.1, 0.9, 1.0],
    ... ]
    >>> kappa_pruning(kappas, 3, precomputed=True).tolist()
    [1, 3, 2]
    """
    if not check_flag(precomputed, "precomputed"):
        kappas = pairwise_diversity(
            None, y_pred, measure="label_kappa", sample_weight=sample_weight
        )
    elif sample_weight is None:
        kappas = _check_kappas(y_pred)
    else:
        raise ValueError(
            "A precomputed matrix has no rows to weigh. Drop sample_weight."
        )
    return _prune(
        kappas, np.zeros(len(kappas)), check_n_members(n_members, len(kappas))
    )


def select_by_kappa(evidence: Evidence, n_members: int) -> np.ndarray:
    """Prune by kappa. Between two newcomers, the lower error goes before the index."""
    size = check_n_members(n_members, evidence.pool_size)
    evidence.check_overlap()
    return _prune(evidence.pairwise("label_kappa"), evidence.errors, size)


def _prune(kappas: np.ndarray, errors: np.ndarray, size: int) -> np.ndarray:
    # A member enters with its own lowest pair, so no other pair needs sorting.
    np.fill_diagonal(kappas, np.inf)
    everyone = np.arange(len(kappas))
    partners = np.array([lowest(row)[0] for row in kappas])
    pairs = np.sort([everyone, partners], axis=0)
    order = np.lexsort((pairs[1], pairs[0], levels(kappas[everyone, partners])))
    chosen: list[int] = []
    taken = np.zeros(len(kappas), bool)
    for pair in pairs.T[order]:
        new = pair[~taken[pair]]
        if len(new) == 2:
            closeness = kappas[np.ix_(new, chosen)].sum(axis=1)
            new = new[ranking(closeness, errors[new])]
        chosen.extend(new)
        taken[new] = True
        if len(chosen) >= size:
            break
    return np.array(chosen[:size], np.intp)


def _check_kappas(matrix: ArrayLike) -> np.ndarray:
    values = as_array(matrix, "y_pred")
    square = values.ndim == 2 and values.shape[0] == values.shape[1] > 1
    if square and values.dtype.kind in "iuf":
        check_fits(values.shape, 32, "Checking the kappas", "Use a smaller pool.")
        kappas = values.astype(np.float64)
        np.fill_diagonal(kappas, 1)
        if (np.abs(kappas) < 1 + 1e-6).all() and np.allclose(
            kappas, kappas.T, atol=1e-6
        ):
            return (kappas + kappas.T) / 2
    raise ValueError(
        "With precomputed=True, y_pred must be a square, symmetric matrix of kappas in "
        f"[-1, 1], of two members or more and without NaN; got shape {values.shape}. "
        "Build it with pairwise_diversity(None, y_pred, measure='label_kappa')."
    )
