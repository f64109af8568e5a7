"""Diversity of the members' hyperparameters."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.utils import check_array

from skdiversity._core.docs import shared_docs
from skdiversity._core.validation import check_option
from skdiversity.metrics._statistics import over_pairs

documented = shared_docs(
    genotypes="""
        genotypes : array-like of shape (n_members, n_parameters)
            Each member's numeric hyperparameters. Take the logarithm of those that vary
            on a log scale, and of their bounds.
    """,
    bounds="""
        bounds : array-like of shape (n_parameters, 2), default=None
            The lowest and highest value of each parameter, which are mapped to 0 and 1.
            By default, the genotypes are assumed to be normalised already.
    """,
)


def _pairwise(points: np.ndarray) -> float:
    n = len(points)
    totals = over_pairs(
        lambda i, j: np.triu(cdist(points[i], points[j]), 1).sum(), n, 1
    )
    return float(sum(totals) / (n * (n - 1) // 2))


def _centroid(points: np.ndarray) -> float:
    shifted = points - points[0]  # so that identical points give exactly zero
    return float(np.linalg.norm(shifted - shifted.mean(axis=0), axis=1).mean())


def _nearest(points: np.ndarray) -> float:
    return float(KDTree(points).query(points, k=[2])[0].mean())


def _diameter(points: np.ndarray) -> float:
    n = len(points)
    return float(max(over_pairs(lambda i, j: cdist(points[i], points[j]).max(), n, 1)))


INDICATORS = {
    "pairwise": _pairwise,
    "centroid": _centroid,
    "nearest": _nearest,
    "diameter": _diameter,
}


def around_optima(
    points: np.ndarray, optima: np.ndarray, indicator: str = "pairwise"
) -> np.ndarray:
    """Return the indicator of the points that are nearest to each optimum."""
    homes = cdist(points, optima).argmin(axis=1)
    groups = (points[homes == home] for home in range(len(optima)))
    return np.array([INDICATORS[indicator](g) if len(g) > 1 else 0.0 for g in groups])


@documented
def genotype_diversity(
    genotypes: ArrayLike,
    bounds: ArrayLike | None = None,
    *,
    indicator: str = "pairwise",
) -> float:
    """Measure the Euclidean spread of the members' hyperparameter vectors.

    No predictions are needed. Higher means more diverse. The user guide
    :ref:`compares the indicators <genotype_indicators>`.

    Parameters
    ----------
    $genotypes
    $bounds
    indicator : {"pairwise", "centroid", "nearest", "diameter"}, default="pairwise"
        The mean distance over all pairs, which is Connolly, Granger and Sabourin's
        genotype diversity; the mean distance to the members' mean; the mean distance
        to the nearest other member; or the greatest distance.

    Returns
    -------
    float
        The indicator's value, which is 0 if all the members are identical.

    References
    ----------
    $connolly

    The other three indicators are our reading of measures that are common in
    evolutionary computation.

    Examples
    --------
    >>> from skdiversity.metrics import genotype_diversity
    >>> genotype_diversity([[0, 10], [3, 50]], bounds=[(0, 10), (0, 100)])
    0.5

    Only "nearest" detects that each of these members has a duplicate:

    >>> twins = [[0], [0], [1], [1]]
    >>> [genotype_diversity(twins, indicator=i) for i in ("centroid", "nearest")]
    [0.5, 0.0]
    """
    measure = INDICATORS[check_option(indicator, "indicator", INDICATORS)]
    return measure(_check_members(genotypes, bounds))


@documented
def local_genotype_diversity(
    genotypes: ArrayLike,
    optima: ArrayLike,
    bounds: ArrayLike | None = None,
    *,
    indicator: str = "pairwise",
) -> np.ndarray:
    """The genotype diversity around each optimum of a search.

    Each member is assigned to its nearest optimum, with ties going to the first.
    Members that have collapsed onto a few distant optima are diverse overall, but not
    locally.

    Parameters
    ----------
    $genotypes
    optima : array-like of shape (n_optima, n_parameters)
        The best hyperparameters found, on the same scale as ``genotypes``. They need
        not be those of a member.
    $bounds
    indicator : str, default="pairwise"
        As in :func:`genotype_diversity`.

    Returns
    -------
    ndarray of shape (n_optima,)
        The indicator for the members assigned to each optimum, or 0 if there are fewer
        than two.

    References
    ----------
    The definition is our own. Diversity around each optimum is called for in:

    $connolly

    Examples
    --------
    >>> from skdiversity.metrics import local_genotype_diversity
    >>> local_genotype_diversity([[0], [0.25], [1], [1]], optima=[[0], [1]]).tolist()
    [0.25, 0.0]
    """
    check_option(indicator, "indicator", INDICATORS)
    points = _check_members(genotypes, bounds)
    centers = check_array(optima, dtype=np.float64, input_name="optima")
    if centers.shape[1] != points.shape[1]:
        raise ValueError(
            f"optima has {centers.shape[1]} columns and genotypes {points.shape[1]}. "
            "Pass the same parameters in both."
        )
    if hasattr(genotypes, "columns") and hasattr(optima, "columns"):
        names = list(genotypes.columns)
        if list(optima.columns) != names:
            raise ValueError(f"optima must have genotypes' columns, in order: {names}.")
    return around_optima(points, _scale(centers, bounds, "optimum"), indicator)


def _check_members(genotypes: ArrayLike, bounds: ArrayLike | None) -> np.ndarray:
    points = check_array(genotypes, dtype=np.float64, input_name="genotypes")
    if len(points) < 2:
        raise ValueError(
            "Diversity needs at least two members, one row of genotypes each."
        )
    return _scale(points, bounds, "member")


def _scale(points: np.ndarray, bounds: ArrayLike | None, kind: str) -> np.ndarray:
    if bounds is None:
        return points
    limits = check_array(bounds, dtype=np.float64, input_name="bounds")
    if limits.shape != (points.shape[1], 2):
        raise ValueError(
            f"bounds has shape {limits.shape}, expected ({points.shape[1]}, 2). Pass "
            "one (low, high) pair per parameter."
        )
    low, high = limits.T
    slack = 1e-9 * (high - low)
    outside = ((points < low - slack) | (points > high + slack)).any(axis=0)
    if outside.any():
        k = outside.argmax()
        raise ValueError(
            f"Parameter {k} has values outside its bounds ({low[k]:g}, {high[k]:g}). "
            f"Pass (low, high) pairs that contain every {kind}."
        )
    return (points - low) / np.where(high > low, high - low, 1)
