"""Diversity of the members' hyperparameters."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.utils import check_array

from skdiversity._core.docs import shared_docs
from skdiversity.metrics._statistics import over_pairs


@shared_docs()
def genotype_diversity(genotypes: ArrayLike, bounds: ArrayLike | None = None) -> float:
    """Mean Euclidean distance between the members' hyperparameter vectors.

    This is Connolly, Granger and Sabourin's genotype diversity. It needs no
    predictions. Higher means more diverse.

    Parameters
    ----------
    genotypes : array-like of shape (n_members, n_parameters)
        Each member's numeric hyperparameters. Take the logarithm of those that vary
        on a log scale, and of their bounds.
    bounds : array-like of shape (n_parameters, 2), default=None
        The lowest and highest value of each parameter, which are mapped to 0 and 1.
        By default the genotypes are taken as already normalized.

    Returns
    -------
    float
        The mean distance over all pairs of members.

    References
    ----------
    $connolly

    Examples
    --------
    >>> from skdiversity.metrics import genotype_diversity
    >>> genotype_diversity([[0, 10], [3, 50]], bounds=[(0, 10), (0, 100)])
    0.5
    """
    points = check_array(genotypes, dtype=np.float64, input_name="genotypes")
    n_members, n_parameters = points.shape
    if n_members < 2:
        raise ValueError(
            "Diversity needs at least two members, one row of genotypes each."
        )
    if bounds is not None:
        limits = check_array(bounds, dtype=np.float64, input_name="bounds")
        if limits.shape != (n_parameters, 2):
            raise ValueError(
                f"bounds has shape {limits.shape}, expected ({n_parameters}, 2). Pass "
                "one (low, high) pair per parameter."
            )
        low, high = limits.T
        slack = 1e-9 * (high - low)
        outside = ((points < low - slack) | (points > high + slack)).any(axis=0)
        if outside.any():
            k = outside.argmax()
            raise ValueError(
                f"Parameter {k} has values outside its bounds ({low[k]:g}, "
                f"{high[k]:g}). Pass (low, high) pairs that hold every member."
            )
        points = (points - low) / np.where(high > low, high - low, 1)
    totals = over_pairs(
        lambda i, j: np.triu(cdist(points[i], points[j]), 1).sum(), n_members, 1
    )
    return float(sum(totals) / (n_members * (n_members - 1) // 2))
