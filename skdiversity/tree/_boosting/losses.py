"""Losses on soft targets. Each keeps the running prediction of the trees so far.

A tree is given as each row's leaf and two (n_leaves, n_kept) arrays: the outputs that
each leaf adds to, and the values that it adds.
"""

import numpy as np
from scipy.special import exprel

from skdiversity._core.jit import kernel
from skdiversity.tree._boosting.grower import LANES


class SquaredLoss:
    """Half the weighted squared error of (n_rows, 1) targets."""

    n_outputs = 1
    n_steps = 0  # extra Newton steps; the first is already exact
    largest_step = np.inf

    def __init__(self, targets: np.ndarray, weights: np.ndarray) -> None:
        self.targets, self.weights = targets, weights
        self.constant = np.average(targets.astype(float), axis=0, weights=weights)
        self.gradients = np.column_stack([weights, weights]).astype(np.float32)

    def reset(self, bias: np.ndarray) -> None:
        """Start from a constant prediction."""
        self._errors = bias[0] - self.targets[:, 0].astype(np.float64)

    def add(self, leaves: np.ndarray, outputs: np.ndarray, values: np.ndarray) -> None:
        """Add a tree to the prediction."""
        self._errors += values[:, 0].take(leaves)

    def update_gradients(self) -> None:
        """Fill ``gradients``, as the grower reads them."""
        np.multiply(self.weights, self._errors, self.gradients[:, 0], casting="unsafe")

    def sums(
        self, leaves: np.ndarray, outputs: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Return each leaf's gradient, Hessian and change in loss if it were added."""
        G, H = np.zeros((2, *values.shape))
        _sum_errors(self._errors, self.weights, leaves, G, H)
        return G + H * values, H, (G * values + H * values**2 / 2)[:, 0]


class TweedieLoss:
    """Half the weighted Tweedie deviance of (n_rows, 1) targets t, with a log link.

    With the prediction m = exp(score) and a ``power`` p from 1 (Poisson) to 2 (gamma),
    the gradient is m^(2 - p) - t m^(1 - p). It keeps those two terms, which a tree
    multiplies by a factor for each leaf.
    """

    n_outputs = 1
    n_steps = 2
    largest_step = 1.5

    def __init__(self, targets: np.ndarray, weights: np.ndarray, power: float) -> None:
        self.targets, self.weights = targets[:, 0].astype(float), weights.astype(float)
        self.exponents = np.array([2.0 - power, 1.0 - power])
        self.constant = np.log([np.average(self.targets, weights=self.weights)])
        self.gradients = np.zeros((len(targets), 2), np.float32)

    def reset(self, bias: np.ndarray) -> None:
        """Start from a constant score."""
        self._terms = np.array([self.weights, -self.weights * self.targets])
        self._terms *= np.exp(self.exponents * bias[0])[:, None]

    def add(self, leaves: np.ndarray, outputs: np.ndarray, values: np.ndarray) -> None:
        """Add a tree to the score."""
        for term, exponent in zip(self._terms, self.exponents, strict=True):
            term *= np.exp(exponent * values[:, 0]).take(leaves)

    def update_gradients(self) -> None:
        """Fill ``gradients``, as the grower reads them."""
        self.gradients[:, 0] = self._terms[0] + self._terms[1]
        self.gradients[:, 1] = self.exponents @ self._terms

    def sums(
        self, leaves: np.ndarray, outputs: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Return each leaf's gradient, Hessian and change in loss if it were added."""
        before = np.transpose(
            [np.bincount(leaves, t, len(values)) for t in self._terms]
        )
        after = before * np.exp(values * self.exponents)
        change = (before * values * exprel(values * self.exponents)).sum(axis=1)
        return after.sum(axis=1, keepdims=True), after @ self.exponents[:, None], change


class LogLoss:
    """Cross-entropy with soft targets: (n_rows, 1) if binary, else one per class.

    It stores the exponentials of the raw scores and their sum in each row. Adding a
    tree then takes one exponential per leaf value, and updates only the leaf's classes
    in each row.
    """

    n_steps = 2
    largest_step = 2.5

    def __init__(self, targets: np.ndarray, weights: np.ndarray) -> None:
        self.targets, self.weights = targets, weights
        self.n_outputs = k = targets.shape[1]
        shares = (weights.astype(float) @ targets / weights.sum()).clip(1e-6, 1 - 1e-6)
        logits = np.log(shares)
        self.constant = logits - (np.log1p(-shares) if k == 1 else logits.mean())
        width = 2 if k == 1 else -(-2 * k // LANES) * LANES
        self.gradients = np.zeros((len(targets), width), np.float32)

    def reset(self, bias: np.ndarray) -> None:
        """Start from constant raw scores."""
        self._odds = np.tile(np.exp(bias), (len(self.targets), 1))
        # The odds of the first of two classes are 1.
        self._totals = self._odds.sum(axis=1) + (self.n_outputs == 1)

    def add(self, leaves: np.ndarray, outputs: np.ndarray, values: np.ndarray) -> None:
        """Add a tree to the prediction."""
        _multiply(self._odds, self._totals, leaves, outputs, np.exp(values))

    def update_gradients(self) -> None:
        """Fill ``gradients``, as the grower reads them."""
        rows = (self._odds, self._totals, self.targets, self.weights)
        _fill_gradients(*rows, self.gradients)

    def sums(
        self, leaves: np.ndarray, outputs: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Return each leaf's gradient, Hessian and change in loss if it were added."""
        sums, growth = np.zeros((*values.shape, 3)), np.empty(len(leaves), np.float32)
        rows = (self._odds, self._totals, self.targets, self.weights)
        _sum_probabilities(*rows, leaves, outputs, np.expm1(values), sums, growth)
        change = np.bincount(leaves, self.weights * np.log(growth), len(values))
        wanted, expected, H = np.moveaxis(sums, 2, 0)
        return expected - wanted, H, change - (wanted * values).sum(axis=1)


@kernel
def _sum_errors(
    errors: np.ndarray,
    weights: np.ndarray,
    leaves: np.ndarray,
    G: np.ndarray,
    H: np.ndarray,
) -> None:
    for row in range(len(leaves)):
        G[leaves[row], 0] += weights[row] * errors[row]
        H[leaves[row], 0] += weights[row]


@kernel
def _multiply(
    odds: np.ndarray,
    totals: np.ndarray,
    leaves: np.ndarray,
    outputs: np.ndarray,
    factors: np.ndarray,
) -> None:
    for row in range(len(leaves)):
        leaf, total = leaves[row], totals[row]
        for i in range(outputs.shape[1]):
            old = odds[row, outputs[leaf, i]]
            odds[row, outputs[leaf, i]] = old * factors[leaf, i]
            total += old * (factors[leaf, i] - 1)
        totals[row] = total


@kernel
def _fill_gradients(
    odds: np.ndarray,
    totals: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
) -> None:
    for row in range(len(odds)):
        total = 1.0 if odds.shape[1] == 1 else 0.0
        for c in range(odds.shape[1]):
            total += odds[row, c]
        totals[row], scale, weight = total, 1 / total, weights[row]  # without drift
        for c in range(odds.shape[1]):
            p = max(odds[row, c] * scale, 1e-20)  # denormal floats are slow
            gradients[row, 2 * c] = weight * (p - targets[row, c])
            gradients[row, 2 * c + 1] = weight * p * (1 - p)


@kernel
def _sum_probabilities(
    odds: np.ndarray,
    totals: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    leaves: np.ndarray,
    outputs: np.ndarray,
    increases: np.ndarray,
    sums: np.ndarray,
    growth: np.ndarray,
) -> None:
    for row in range(len(odds)):
        leaf, weight, total = leaves[row], weights[row], totals[row]
        for i in range(outputs.shape[1]):
            total += odds[row, outputs[leaf, i]] * increases[leaf, i]
        total = max(total, 1e-9 * totals[row])
        growth[row] = total / totals[row]
        for i in range(outputs.shape[1]):
            p = odds[row, outputs[leaf, i]] * (1 + increases[leaf, i]) / total
            sums[leaf, i, 0] += weight * targets[row, outputs[leaf, i]]
            sums[leaf, i, 1] += weight * p
            sums[leaf, i, 2] += weight * p * abs(1 - p)
