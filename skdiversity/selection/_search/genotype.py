"""Selection by genotype: good members, far apart in hyperparameter space."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from skdiversity._core.validation import check_real
from skdiversity.selection._search.registry import register
from skdiversity.selection._search.run import SearchRun, Sizes, Subsets
from skdiversity.selection._ties import TOLERANCE, lowest


@register(
    accepts="scores",
    stops=False,
    needs="genotypes",
    options={"quantile": partial(check_real, low=0, high=1)},
)
def genotype(run: SearchRun, sizes: Sizes, *, quantile: float = 0.5) -> Subsets:
    """Among the best members, add the one that most raises the genotype diversity."""
    genotypes = run.member_info
    if genotypes is None or not np.ptp(genotypes, axis=0).any():
        raise ValueError(
            "search='genotype' needs members that differ in numeric hyperparameters. "
            "Build such a pool (or pass genotypes=), or use a search that compares "
            "predictions, such as 'forward'."
        )
    order = run.merit_order()
    n_eligible = max(1, math.ceil((1 - quantile - TOLERANCE) * len(order)))
    return run.prefixes(_spread(genotypes, order, n_eligible), sizes)


def _spread(genotypes: np.ndarray, order: np.ndarray, n_eligible: int) -> Iterator[int]:
    points = genotypes[order[:n_eligible]]
    distances = np.zeros(n_eligible)  # summed, to the members chosen so far
    for _ in range(n_eligible):
        place = lowest(-distances)[0]
        yield order[place]
        distances += np.linalg.norm(points - points[place], axis=1)
        distances[place] = -np.inf
    yield from order[n_eligible:]
