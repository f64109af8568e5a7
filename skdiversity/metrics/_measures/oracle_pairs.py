"""Pairwise measures on oracle outputs: is each member right or wrong?

The formulas take a pair's counts of rows: a, both right; b, only the first; c, only
the second; d, both wrong.
"""

import math
from typing import Any

import numpy as np
from scipy.special import entr

from skdiversity.metrics._bits import Count
from skdiversity.metrics._register import measure
from skdiversity.metrics._statistics import (
    Chunk,
    Formula,
    RightCounts,
    Statistic,
    Sums,
    per,
    rescaled,
)


class OraclePairs(Statistic):
    """Each pair's table of right and wrong: the cells a, b, c and d."""

    name, output, needs_y_true = "oracle_pairs", "oracle", True

    @staticmethod
    def prepare(chunk: Chunk) -> Sums:
        wrong, weights = chunk.wrong_bits, chunk.weights
        if weights is None and chunk.mask is None:
            # Whole counts subtract exactly, so one count gives all four cells.
            return {"wrong": Count(wrong, wrong, None), "n": len(chunk.outputs)}
        right = chunk.valid_bits & ~wrong
        return {
            "a": Count(right, right, weights),
            "b": Count(right, wrong, weights, full=True),
            "d": Count(wrong, wrong, weights),
        }

    def cells(self, i: slice, j: slice) -> tuple[Any, ...]:
        sums, tables = self.sums, []
        if "wrong" in sums:
            d, errors = sums["wrong"][i, j], sums["wrong"].diagonal()
            b, c = errors[j] - d, errors[i, None] - d
            tables.append((sums["n"] - errors[i, None] - b, b, c, d))
        if "a" in sums:
            a, b, d = (sums[cell] for cell in "abd")
            tables.append((a[i, j], b[i, j], b[j, i].T, d[i, j]))
        return tables[0] if len(tables) == 1 else tuple(map(np.add, *tables))

    def read_pairs(self, i: slice, j: slice) -> tuple[Any, ...]:
        cells = self.cells(i, j)
        return cells if "a" not in self.sums else rescaled(cells, np.max(sum(cells)))


def one_wrong(share: np.ndarray, right: np.ndarray, L: Any) -> Any:
    """The chance that exactly one of two members drawn at random is wrong."""
    return per(share, 2 * right * (L - right), L * (L - 1))


def _both_wrong(share: np.ndarray, right: np.ndarray, L: int) -> Any:
    """The chance that two members drawn at random are both wrong."""
    return share @ ((L - right) * (L - right - 1)) / (L * (L - 1))


def _identical(a: Any, b: Any, c: Any, d: Any) -> Any:
    return b + c == 0


@measure(
    "Q statistic", OraclePairs, ascending=False, range=(-1, 1), otherwise=_identical
)
def q_statistic(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Yule's Q statistic: whether two members tend to be right on the same samples.

    ``Q = (ad - bc) / (ad + bc)``, from the cells of :func:`pair_counts`. It is 0 for
    independent members.

    Examples
    --------
    >>> from skdiversity.metrics import q_statistic
    >>> q_statistic([1, 1, 0], [[1, 1], [1, 0], [1, 0]])
    -1.0
    """
    return (a * d - b * c) / (a * d + b * c)


@measure(
    "Correlation", OraclePairs, ascending=False, range=(-1, 1), otherwise=_identical
)
def correlation(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Correlation between two members' oracle (correct or incorrect) outputs.

    ``rho = (ad - bc) / sqrt((a + b)(c + d)(a + c)(b + d))``, from the cells of
    :func:`pair_counts`. It equals the Matthews coefficient of the oracle outputs.

    Examples
    --------
    >>> from skdiversity.metrics import correlation
    >>> correlation([1, 1, 0, 0], [[1, 1], [1, 0], [0, 0], [1, 1]])
    0.577...
    """
    return (a * d - b * c) / np.sqrt(((a + b) * (c + d)) * ((a + c) * (b + d)))


@measure(
    "Disagreement",
    OraclePairs,
    ascending=True,
    range=(0, 1),
    mean=Formula(RightCounts, one_wrong),
)
def disagreement(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Fraction of samples on which exactly one member of a pair is right.

    ``D = b + c``, with the cells of :func:`pair_counts` as fractions of the samples.

    Examples
    --------
    >>> from skdiversity.metrics import disagreement
    >>> disagreement([1, 1, 0, 0], [[1, 1], [1, 0], [0, 0], [1, 1]])
    0.25
    """
    return (b + c) / (a + b + c + d)


@measure(
    "Double fault",
    OraclePairs,
    ascending=False,
    range=(0, 1),
    symmetric=False,
    mean=Formula(RightCounts, _both_wrong),
)
def double_fault(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Fraction of samples on which both members of a pair are wrong.

    ``DF = d``, with the cells of :func:`pair_counts` as fractions of the samples.

    Examples
    --------
    >>> from skdiversity.metrics import double_fault
    >>> double_fault([1, 1, 0, 0], [[1, 1], [1, 0], [0, 0], [1, 1]])
    0.25
    """
    return d / (a + b + c + d)


@measure("Kappa", OraclePairs, ascending=False, range=(-1, 1), otherwise=1)
def kappa(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Cohen's kappa between two members' oracle (correct or incorrect) outputs.

    ``2(ad - bc) / ((a + c)(c + d) + (a + b)(b + d))``, from the cells of
    :func:`pair_counts`. For agreement on the labels, see :func:`label_kappa`.

    Examples
    --------
    >>> from skdiversity.metrics import kappa
    >>> kappa([1, 1, 0, 0], [[1, 1], [1, 0], [0, 0], [1, 1]])
    0.5
    """
    return 2 * (a * d - b * c) / ((a + c) * (c + d) + (a + b) * (b + d))


@measure("Mutual information", OraclePairs, ascending=False, range=(0, math.log(2)))
def mutual_information(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Mutual information, in nats, between two members' oracle outputs.

    The sum of ``p ln(p / (row total * column total))`` over the cells of
    :func:`pair_counts`, as fractions of the samples. It measures dependence of either
    sign, so members that are never right together also score high.

    Examples
    --------
    >>> from skdiversity.metrics import mutual_information
    >>> mutual_information([1, 1, 0, 0], [[1, 1], [1, 0], [0, 0], [1, 1]])
    0.215...
    """
    n = a + b + c + d
    first = entr((a + b) / n) + entr((c + d) / n)
    second = entr((a + c) / n) + entr((b + d) / n)
    return first + second - ((entr(a / n) + entr(d / n)) + (entr(b / n) + entr(c / n)))


@measure(
    "Compound diversity",
    OraclePairs,
    ascending=True,
    range=(0, 1),
    symmetric=False,
    mean=Formula(RightCounts, lambda *counts: 1 - _both_wrong(*counts)),
    source="Our reading of Giacinto and Roli (2001).",
)
def compound_diversity(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Fraction of samples on which at least one member of a pair is right.

    ``CD = 1 - d``, the complement of :func:`double_fault`.

    Examples
    --------
    >>> from skdiversity.metrics import compound_diversity
    >>> compound_diversity([1, 1, 0, 0], [[1, 1], [1, 0], [0, 0], [1, 1]])
    0.75
    """
    return (a + b + c) / (a + b + c + d)


@measure(
    "Ratio of errors",
    OraclePairs,
    ascending=True,
    range=(0, math.inf),
    symmetric=False,
    otherwise=lambda a, b, c, d: np.where(b + c > 0, np.inf, 0),
    source="DESlib, ``deslib.util.diversity.ratio_errors``.",
)
def ratio_of_errors(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Ratio of samples where exactly one of a pair is wrong to those where both are.

    ``(b + c) / d``, from the cells of :func:`pair_counts`, as in DESlib. The mean is
    infinite if any pair makes errors but has none in common. For the version on labels,
    see :func:`label_ratio_of_errors`.

    Examples
    --------
    >>> from skdiversity.metrics import ratio_of_errors
    >>> ratio_of_errors([1, 1, 0, 0], [[1, 1], [1, 0], [0, 0], [1, 1]])
    1.0
    """
    return (b + c) / d
