"""Paired statistical tests of scores that were computed on the same rows.

Every score gets a jackknife standard error. Accuracy also has exact tests.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc, betaincinv, stdtr, stdtrit

ALPHA = 0.05  # significance level of reported intervals and p-values
# Thresholds in standard errors. Decisions use a LIKELY difference (one-sided 90%, which
# a single row cannot reach), and warnings require a CLEAR one.
LIKELY, CLEAR = 1.28, 2.0


@dataclass(frozen=True)
class Estimate:
    """A score, and its values with each group of rows left out in turn."""

    value: float
    replicates: np.ndarray

    def __add__(self, other: "Estimate") -> "Estimate":
        """Return the sum of two scores on the same rows."""
        return Estimate(self.value + other.value, self.replicates + other.replicates)

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Return the paired difference of two scores on the same rows."""
        return Estimate(self.value - other.value, self.replicates - other.replicates)

    @property
    def standard_error(self) -> float:
        """The grouped jackknife's standard error; NaN if the rows are too few."""
        n = len(self.replicates)
        return float(np.sqrt((n - 1) * self.replicates.var())) if n > 1 else np.nan

    @property
    def margin(self) -> float:
        """Half the width of Student's confidence interval."""
        return student_margin(self.standard_error, len(self.replicates))

    @property
    def p_value(self) -> float:
        """The two-sided p-value of Student's test that a nonzero difference is zero."""
        t = abs(self.value) / max(self.standard_error, 1e-12 * abs(self.value))
        return float(2 * student_tail(t, len(self.replicates)))

    def exceeds(self, limit: float = 0.0, n_errors: float = CLEAR) -> bool:
        """Return whether the value is ``n_errors`` standard errors over ``limit``."""
        return bool(self.value - n_errors * self.standard_error > limit)


def student_margin(standard_error: float, n_groups: int) -> float:
    """Return the half-width of an interval from so many independent groups or folds."""
    return float(standard_error * stdtrit(n_groups - 1, 1 - ALPHA / 2))


def student_tail(t: Any, n_groups: Any) -> Any:
    """Return the one-sided p-value of a difference of ``t`` standard errors."""
    return stdtr(n_groups - 1, -t)


def share_interval(share: float, weights: np.ndarray) -> tuple[float, float]:
    """Return the Clopper-Pearson interval, which remains valid at 0 and 1."""
    n = weights.sum() ** 2 / (weights @ weights)
    hits, misses = share * n, (1 - share) * n
    low = betaincinv(hits, misses + 1, ALPHA / 2) if hits > 0 else 0
    high = betaincinv(hits + 1, misses, 1 - ALPHA / 2) if misses > 0 else 1
    return float(low), float(high)


def sign_test(
    right: np.ndarray, others: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the lead of ``right`` over each column of ``others``, and its p-value.

    It is the two-sided sign test on the rows where they differ (McNemar's exact
    test), with the effective number of those rows if their weights are unequal.
    """
    differ = others != right[:, None]
    won, lost, squares = (
        np.einsum("i,ij->j", w, differ)
        for w in (weights * right, weights * ~right, weights**2)
    )
    unit = np.divide(won + lost, squares, out=np.zeros_like(won), where=squares > 0)
    more, fewer = np.maximum(won, lost) * unit, np.minimum(won, lost) * unit
    p_value = 2 * betainc(np.maximum(more, 0.5), fewer + 1, 0.5)
    # Rounding error must not turn a tie into a lead.
    return (won - lost).round(12) + 0.0, np.minimum(p_value, 1)
