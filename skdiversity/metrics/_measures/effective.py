"""The number of independent members that an ensemble is worth."""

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
        """Return L, the votes on a vote's row, and rho, the errors' mean correlation.

        Errors are standardised by each member's error rate on all its rows. Pairs count
        by their common rows, so those that seldom meet add little noise.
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
            # Members that are always right, or always wrong, are alike.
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
    """The number of independent members that these are worth.

    ``L / (1 + (L - 1) rho)``, where rho is the :func:`correlation` of the L members'
    errors. It is 1 for copies, L for independent members, and more for members that
    err on different rows. It says nothing of how accurate they are.

    With gaps, L is the mean number of answers on an answer's row, and pairs count in
    rho by the rows that they share. So 176 raters who label each item in threes are
    worth about three at most.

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
