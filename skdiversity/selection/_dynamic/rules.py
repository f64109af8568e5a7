"""Rules: from the (n, L) competences to the members' weights, on any scale.

Of members that tie, the first in the pool is preferred.
"""

import math

import numpy as np

from skdiversity.selection._dynamic.regions import Region
from skdiversity.selection._ties import TOLERANCE, exceeds

# DES-KNN's shares of the pool: the most competent, and the most diverse of those.
_COMPETENT, _DIVERSE = 0.5, 0.3


def best(competence: np.ndarray, region: Region) -> np.ndarray:
    """The one most competent member."""
    first = all_best(competence, region).argmax(axis=1)
    return np.arange(competence.shape[1]) == first[:, None]


def all_best(competence: np.ndarray, region: Region) -> np.ndarray:
    """All that tie for the highest competence."""
    return competence >= competence.max(axis=1, keepdims=True) - TOLERANCE


def weighted(competence: np.ndarray, region: Region) -> np.ndarray:
    """All, in proportion to their competence."""
    return competence


def above_chance(competence: np.ndarray, region: Region) -> np.ndarray:
    """Those that beat a guess among the classes."""
    return exceeds(competence, 1 / region.query.n_classes)


def above_half(competence: np.ndarray, region: Region) -> np.ndarray:
    """Those more likely right than wrong."""
    return exceeds(competence, 0.5)


def diverse(competence: np.ndarray, region: Region) -> np.ndarray:
    """Of the most competent, those with the fewest double faults with the pool.

    A tie in double faults goes to the more competent.
    """
    n_members = competence.shape[1]
    n_kept = math.ceil(_DIVERSE * n_members)
    n_competent = max(n_kept, int(_COMPETENT * n_members))
    # An error is a double fault with every other member that makes it: no pairs needed.
    wrong = ~region.right()
    others = wrong.sum(axis=2, keepdims=True, dtype=np.int32) - 1
    faults = region.mean(wrong * others) / n_members
    competent = _ascending(-competence)[:, :n_competent]
    order = _ascending(np.take_along_axis(faults, competent, 1))
    chosen = np.zeros(competence.shape, bool)
    np.put_along_axis(chosen, np.take_along_axis(competent, order[:, :n_kept], 1), 1, 1)
    return chosen


def _ascending(values: np.ndarray) -> np.ndarray:
    return np.argsort(np.rint(values / TOLERANCE), axis=1, kind="stable")


RULES = {
    rule.__name__: rule
    for rule in (best, all_best, weighted, above_chance, above_half, diverse)
}
