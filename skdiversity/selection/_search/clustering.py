"""Clustering on double fault (Giacinto and Roli): one member from each cluster."""

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from skdiversity._core.memory import check_fits
from skdiversity.selection._search.registry import register
from skdiversity.selection._search.run import SearchRun, Sizes, Subsets
from skdiversity.selection._ties import levels, ranking


@register(accepts="scores")
def clustering(run: SearchRun, sizes: Sizes) -> Subsets:
    """Cut the complete-linkage tree at each size; without a size, at the best one."""
    shape = (run.space.pool_size,) * 2
    check_fits(shape, 40, "Clustering", "Use a smaller pool, or search='forward'.")
    run.report("clustering the members")
    alike = "error_correlation" if run.space.is_regression else "double_fault"
    if run.space.is_regression and run.space.has_rounds:
        alike = "value_correlation"
    distances = 1 - run.space.pairwise(alike)
    np.fill_diagonal(distances, 0)
    # Complete linkage reads only the order of distances, so ranks keep ties exact.
    ranks = levels(squareform(distances, checks=False))
    merges = linkage(ranks.astype(np.float64), "complete")[:, :2].astype(np.intp)

    def cut(size: int) -> list[int]:
        return _representatives(_clusters(merges, size), distances, run.space.errors)

    for size in sizes:
        every_cut = map(cut, range(1, len(distances) + 1))
        yield run.best_of(every_cut) if size is None else cut(size)


def _clusters(merges: np.ndarray, size: int) -> np.ndarray:
    """Label each member by its cluster, once merging has left ``size`` of them."""
    pool_size = len(merges) + 1
    roots = np.arange(2 * pool_size - size)
    for step in reversed(range(pool_size - size)):
        roots[merges[step]] = roots[pool_size + step]
    return roots[:pool_size]


def _representatives(
    clusters: np.ndarray, distances: np.ndarray, errors: np.ndarray
) -> list[int]:
    """From each cluster, take the member farthest on average from all outside it."""
    outside = clusters[:, None] != clusters
    remoteness = distances.sum(axis=1, where=outside) / np.maximum(
        outside.sum(axis=1), 1
    )
    order = ranking(-remoteness, errors)
    firsts = np.unique(clusters[order], return_index=True)[1]
    return order[np.sort(firsts)].tolist()
