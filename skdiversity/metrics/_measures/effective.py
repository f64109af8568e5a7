"""The effective number of independent members in an ensemble."""

import math
from typing import Any

import numpy as np

from skdiversity.metrics._measures.oracle_pairs import OraclePairs
from skdiversity.metrics._register import measure
from skdiversity.metrics._statistics import Statistic, no_two_answers, over_pairs


class PooledPairs(OraclePairs):
    """The same sums, read for the whole ensemble, with each vote counting once."""

    read_pairs = Statistic.read_pairs

    def read(self) -> tuple[Any, ...]:
        """Return L, the mean votes per row, and rho, the mean correlation of errors.

        L is averaged over votes rather than rows. Errors are standardised by each
        member's error rate on all its rows. Pairs are weighted by the rows that they
        have in common, so pairs with little overlap add little noise.
        """
        own = over_pairs(
            lambda i, _: np.array([cell.diagonal() for cell in self.cells(i, i)]),
            self.n_members,
            1,
        )
        right, _, _, wrong = np.hstack(own)
        total, varies = (right + wrong).sum(), (right > 0) & (wrong > 0)
        odds = np.divide(wrong, right, out=np.ones(len(right)), where=varies)
        hit, miss = -np.sqrt(odds) * varies, varies / np.sqrt(odds)

        def sums(i: slice, j: slice) -> list[float]:
            a, b, c, d = (cell / total for cell in self.cells(i, j))
            products = hit[i, None] * (a * hit[j] + b * miss[j])
            products += miss[i, None] * (c * hit[j] + d * miss[j])
            # Members that are always right, or always wrong, count as perfectly
            # correlated.
            products += (a + d) * ~(varies[i, None] | varies[j])
            return [np.triu(part, 1).sum() for part in (a + b + c + d, products)]

        pairs, products = np.sum(over_pairs(sums, self.n_members, 1), axis=0)
        if not pairs:
            raise no_two_answers()
        return 1 + 2 * pairs, products / pairs, bool(varies[right + wrong > 0].all())


@measure(
    "Effective members",
    PooledPairs,
    ascending=True,
    range=(1, math.inf),
    otherwise=lambda L, rho, is_defined: _kish(L, rho),
    source="Our reading of Kish's effective sample size (1965).",
)
def effective_members(L: float, rho: float, is_defined: bool) -> Any:
    """The effective number of independent members in the ensemble.

    ``L / (1 + (L - 1) rho)``, where rho is the :func:`correlation` of the L members'
    errors. It is 1 for identical members, L for independent members, and more than L
    for members whose errors are negatively correlated. It says nothing about their
    accuracy.

    If members abstain, L is the number of predictions per sample, averaged over the
    predictions, and each pair is weighted in rho by the samples that it has in common.
    For example, 176 raters with three raters per item give at most about three
    effective members.

    Examples
    --------
    The first two members are copies, and the third is independent of them.

    >>> from skdiversity.metrics import effective_members
    >>> y_pred = [[1, 1, 1], [1, 1, 0], [0, 0, 1], [0, 0, 0]]
    >>> round(effective_members([1, 1, 1, 1], y_pred), 2)
    1.8
    """
    return _kish(L, rho) if is_defined else np.nan


def _kish(L: float, rho: float) -> float:
    design_effect = 1 + (L - 1) * rho
    return L / design_effect if design_effect > 1e-9 else math.inf
