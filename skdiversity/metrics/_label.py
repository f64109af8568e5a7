"""Measures on the labels that the members predict.

Pairwise formulas take the ``observed`` and the ``chance`` disagreement, out of a
``total``. The others take how ``often`` per row a class gets each ``share`` of the L
votes, and each class's ``overall`` share.
"""

import math
from typing import Any

import numpy as np
from scipy.special import entr

from skdiversity.metrics._coincidences import Coincidences
from skdiversity.metrics._registry import Recipe, measure
from skdiversity.metrics._tallies import ErrorPairs, LabelPairs, Votes, others


def _two_differ(
    often: np.ndarray, share: np.ndarray, overall: np.ndarray, L: int
) -> Any:
    """The chance that two members drawn at random give different labels."""
    return often @ (share * (1 - share)) * L / (L - 1)


@measure(
    "Label disagreement",
    LabelPairs,
    ascending=True,
    range=(0, 1),
    mean=Recipe(Votes, _two_differ),
)
def label_disagreement(observed: Any, chance: Any, total: Any) -> Any:
    """Share of rows on which two members give different labels.

    One minus the trace of the pair's :func:`coincidence_matrix`, as shares of the
    rows. It is one minus Ho's tree agreement.

    Examples
    --------
    >>> from skdiversity.metrics import label_disagreement
    >>> label_disagreement(None, [["a", "a"], ["a", "b"], ["b", "b"], ["c", "c"]])
    0.25
    """
    return observed / total


@measure("Label kappa", LabelPairs, ascending=False, range=(-1, 1), otherwise=1)
def label_kappa(observed: Any, chance: Any, total: Any) -> Any:
    """Cohen's kappa between two members' labels.

    ``1 - observed disagreement / chance disagreement``, where chance is what two
    independent members with the same class frequencies would give. Margineantu and
    Dietterich's kappa pruning and kappa-error diagrams use this kappa.

    Examples
    --------
    >>> from skdiversity.metrics import label_kappa
    >>> label_kappa(None, [["a", "a"], ["a", "b"], ["b", "b"], ["c", "c"]])
    0.636...
    """
    return (chance - observed) / chance


@measure("Label mutual information", Coincidences, ascending=False, range=(0, math.inf))
def label_mutual_information(information: Any) -> Any:
    """Mutual information, in nats, between two members' labels.

    The sum of ``p ln(p / (row total * column total))`` over the pair's
    :func:`coincidence_matrix`, as shares of the rows. It is at most
    ``ln(n_classes)``, and measures dependence of any kind, not only agreement.

    Examples
    --------
    >>> from skdiversity.metrics import label_mutual_information
    >>> label_mutual_information(None, [["a", "a"], ["a", "b"], ["b", "b"], ["c", "c"]])
    0.693...
    """
    return information


@measure(
    "Label ratio of errors",
    ErrorPairs,
    ascending=True,
    range=(0, math.inf),
    symmetric=False,
    otherwise=lambda differ, same: np.where(differ > 0, np.inf, 0),
)
def label_ratio_of_errors(differ: Any, same: Any) -> Any:
    """Of the rows on which two members are both wrong: different errors per same error.

    This is our reading of Aksela's measure. With two classes it is always 0. One
    pair that errs together but never alike makes the mean infinite.

    Examples
    --------
    >>> from skdiversity.metrics import label_ratio_of_errors
    >>> label_ratio_of_errors([0, 1, 2], [[1, 2], [0, 0], [1, 1]])
    0.5
    """
    return differ / same


@measure("Fleiss kappa", Votes, ascending=False, range=(-1, 1), otherwise=1)
def fleiss_kappa(
    often: np.ndarray, share: np.ndarray, overall: np.ndarray, L: int
) -> Any:
    """Fleiss's kappa of the members' labels.

    ``1 - D / (1 - sum(v**2))``, where D is :func:`label_disagreement` and v holds
    each class's share of all the votes. It is at least ``-1 / (n_members - 1)``.

    Examples
    --------
    >>> from skdiversity.metrics import fleiss_kappa
    >>> fleiss_kappa(None, [["a", "a"], ["a", "b"], ["b", "b"], ["c", "c"]])
    0.619...
    """
    return 1 - _two_differ(often, share, overall, L) / (overall @ others(overall))


@measure("Vote entropy", Votes, ascending=True, range=(0, math.inf))
def vote_entropy(
    often: np.ndarray, share: np.ndarray, overall: np.ndarray, L: int
) -> Any:
    """Shannon entropy, in nats, of the votes on a row, averaged over the rows.

    ``mean(-sum(v ln v))``, where v holds each class's share of a row's votes. It is
    at most ``ln(min(n_members, n_classes))``.

    Examples
    --------
    >>> from skdiversity.metrics import vote_entropy
    >>> vote_entropy(None, [["a", "a"], ["a", "b"], ["b", "b"], ["c", "c"]])
    0.173...
    """
    return often @ entr(share)
