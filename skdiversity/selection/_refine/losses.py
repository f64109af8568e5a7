"""Losses on the raw scores of a small booster."""

from typing import Any

import numpy as np
from scipy.special import expit, log_softmax, softmax

from skdiversity.selection._refine.leaf_table import LeafTable

# The ridge penalty on a leaf, in the curvature of an average row and in units of loss.
_SQUARED_RIDGE, _LOG_RIDGE = 2.0, 0.2


def probabilities(raw: np.ndarray) -> np.ndarray:
    """Read raw scores as logits: one is the second class's, several are a softmax."""
    return expit(raw) if len(raw) == 1 else softmax(raw, axis=0)


class SquaredLoss:
    """Half the weighted squared distance to target scores, on a table's rows.

    ``ridge`` is the penalty on a leaf's distance from ``prior``.
    """

    def __init__(
        self, table: LeafTable, target: np.ndarray, weights: np.ndarray, prior: Any
    ) -> None:
        self.table, self.target, self.prior = table, target, prior
        self.weights = np.ascontiguousarray(np.broadcast_to(weights, target.shape))
        self.constant = np.average(target, axis=1, weights=self.weights)
        self.ridge = _SQUARED_RIDGE * self.weights.mean()
        self._curvature = table.sums(slice(None), self.weights)

    def value(self, raw: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss, and its negative gradient in the raw score."""
        errors = self.target - raw
        residual = self.weights * errors
        return np.vdot(residual, errors) / 2, residual

    def by_leaf(self, rounds: Any, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the negative gradient and the curvature in some rounds' leaves."""
        residual = self.weights * (self.target - raw)
        return self.table.sums(rounds, residual), self._curvature[rounds]


class LogLoss:
    """The weighted cross-entropy against target probabilities, as ``SquaredLoss``."""

    def __init__(
        self, table: LeafTable, target: np.ndarray, weights: np.ndarray, prior: Any
    ) -> None:
        self.table, self.target, self.prior = table, target, prior
        self.weights, self.ridge = weights, _LOG_RIDGE
        shares = np.average(target, axis=1, weights=weights).clip(1e-6, 1 - 1e-6)
        self.constant = np.log(shares / (1 - shares) if len(target) == 1 else shares)

    def value(self, raw: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss, and its negative gradient in the raw score."""
        if len(raw) == 1:
            losses, proba = np.logaddexp(0, raw) - self.target * raw, expit(raw)
        else:
            logs = log_softmax(raw, axis=0)
            losses, proba = -self.target * logs, np.exp(logs)
        return losses.sum(axis=0) @ self.weights, self.weights * (self.target - proba)

    def by_leaf(self, rounds: Any, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the negative gradient and the curvature in some rounds' leaves.

        Newton's step overshoots where a probability is near 0 or 1. Taking the error as
        the least curvature keeps every step below 1.
        """
        proba = probabilities(raw)
        errors = self.target - proba
        curvature = self.weights * np.maximum(proba * (1 - proba), np.abs(errors))
        sums = self.table.sums
        return sums(rounds, self.weights * errors), sums(rounds, curvature)


Loss = SquaredLoss | LogLoss
