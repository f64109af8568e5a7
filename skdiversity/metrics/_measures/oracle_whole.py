"""Measures of a whole ensemble on oracle outputs.

The formulas take the ``share`` of rows on which ``right`` = 0, 1, ... L of the L
members are right. Under a mask, L is an array too: the number that answered.
"""

from typing import Any

import numpy as np

from skdiversity.metrics._measures.oracle_pairs import one_wrong
from skdiversity.metrics._register import measure
from skdiversity.metrics._statistics import RightCounts, per


@measure(
    "Entropy",
    RightCounts,
    ascending=True,
    range=(0, 1),
    source="Our reading of Kuncheva and Whitaker (2003).",
)
def entropy(share: np.ndarray, right: np.ndarray, L: Any) -> Any:
    """Kuncheva and Whitaker's entropy measure: how evenly right and wrong are split.

    ``E = mean(min(l, L - l)) / floor(L / 2)``, where l of the L members are right on
    a row. For Shannon's entropy of the votes, see :func:`vote_entropy`.

    Examples
    --------
    >>> from skdiversity.metrics import entropy
    >>> entropy([1, 1, 0], [[1, 1, 1], [1, 1, 0], [0, 1, 1]])
    0.666...
    """
    return per(share, np.minimum(right, L - right), L // 2)


@measure(
    "Kohavi-Wolpert variance",
    RightCounts,
    ascending=True,
    range=(0, 0.25),
    source="Our reading of Kohavi and Wolpert (1996).",
)
def kohavi_wolpert(share: np.ndarray, right: np.ndarray, L: Any) -> Any:
    """Kohavi and Wolpert's variance of the oracle (correct or incorrect) outputs.

    ``KW = mean(l (L - l)) / L**2``, where l of the L members are right on a row. It
    is :func:`disagreement` times ``(L - 1) / 2L``.

    Examples
    --------
    >>> from skdiversity.metrics import kohavi_wolpert
    >>> kohavi_wolpert([1, 1, 0], [[1, 1, 1], [1, 1, 0], [0, 1, 1]])
    0.148...
    """
    return per(share, right * (L - right), L**2)


@measure(
    "Interrater agreement",
    RightCounts,
    ascending=False,
    range=(-1, 1),
    otherwise=1,
    source="Our reading of Fleiss (1971).",
)
def interrater_agreement(share: np.ndarray, right: np.ndarray, L: Any) -> Any:
    """Fleiss's kappa of the members' oracle (correct or incorrect) outputs.

    ``1 - mean(l (L - l)) / (L (L - 1) p (1 - p))``, where l of the L members are
    right on a row and p is their mean accuracy. It is at least ``-1 / (L - 1)``, and
    is not the mean of :func:`kappa` over pairs.

    Examples
    --------
    >>> from skdiversity.metrics import interrater_agreement
    >>> interrater_agreement([1, 0], [[1, 1, 1], [0, 1, 1]])
    0.25
    """
    p, e = per(share, right, L), per(share, L - right, L)
    return 1 - one_wrong(share, right, L) / (2 * p * e)


@measure(
    "Difficulty",
    RightCounts,
    ascending=False,
    range=(0, 0.25),
    source="Our reading of Hansen and Salamon (1990).",
)
def difficulty(share: np.ndarray, right: np.ndarray, L: Any) -> Any:
    """Hansen and Salamon's difficulty: whether all members find the same samples hard.

    ``theta`` is the population variance of ``l / L`` over the rows, where l of the L
    members are right on a row.

    Examples
    --------
    >>> from skdiversity.metrics import difficulty
    >>> difficulty([1, 1, 0], [[1, 1, 1], [1, 1, 0], [0, 1, 1]])
    0.074...
    """
    right = right * ((most := np.max(L)) / L)
    return share @ (right - share @ right) ** 2 / most**2


@measure(
    "Generalized diversity",
    RightCounts,
    ascending=True,
    range=(0, 1),
    symmetric=False,
    otherwise=0,
    source="Our reading of Partridge and Krzanowski (1997).",
)
def generalized_diversity(share: np.ndarray, right: np.ndarray, L: Any) -> Any:
    """Partridge and Krzanowski's generalized diversity.

    ``GD = 1 - p2 / p1``, where p1 is the chance that a member drawn at random is
    wrong, and p2 that two are both wrong.

    Examples
    --------
    >>> from skdiversity.metrics import generalized_diversity
    >>> generalized_diversity([1, 1, 0], [[1, 1, 1], [1, 1, 0], [0, 1, 1]])
    0.666...
    """
    return one_wrong(share, right, L) / (2 * per(share, L - right, L))


@measure(
    "Coincident failure",
    RightCounts,
    ascending=True,
    range=(0, 1),
    symmetric=False,
    otherwise=0,
    source="Our reading of Partridge and Krzanowski (1997).",
)
def coincident_failure(share: np.ndarray, right: np.ndarray, L: Any) -> Any:
    """Partridge and Krzanowski's coincident failure diversity.

    ``CFD = mean(l / (L - 1))`` over the rows on which some member is wrong, where l
    of the L members are right. It is 1 when no two members fail together.

    Examples
    --------
    >>> from skdiversity.metrics import coincident_failure
    >>> coincident_failure([1, 1, 0], [[1, 1, 1], [1, 1, 0], [0, 1, 1]])
    0.75
    """
    failing = right < L
    scale = (L[failing] if np.ndim(L) else L) - 1
    return per(share[failing], right[failing], scale * share[failing].sum())
