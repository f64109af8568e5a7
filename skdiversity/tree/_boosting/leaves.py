"""Fit one tree's leaf values to a loss, and quantise them to a few bits."""

from typing import Any, NamedTuple

import numpy as np

from skdiversity.tree._boosting.grower import L2
from skdiversity.tree._model.trees import step_at, step_index

_WIDTHS = np.arange(2, 17)
_N_STEPS = 9  # the smaller ones clip the outlying leaves


class LeafValues(NamedTuple):
    """Leaves add ``step`` times ``integers``, of ``width`` bits, to ``outputs``."""

    outputs: np.ndarray
    integers: np.ndarray
    step: float
    width: int

    @property
    def values(self) -> np.ndarray:
        return self.integers * self.step

    def bits(self, n_outputs: int) -> float:
        """Return the bits of one leaf."""
        return self.integers.shape[1] * (self.width + np.log2(n_outputs))


def fit_values(
    loss: Any, leaves: np.ndarray, sums: np.ndarray, n_kept: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return new leaves' best outputs, values and Hessians, from the grower's sums.

    Newton's method runs in each leaf, and halves any step that increases the loss.
    """
    G, H = (sums[:, i : 2 * loss.n_outputs : 2].astype(float) for i in (0, 1))
    H = np.abs(H)
    outputs = np.argsort(-(G**2) / (H + L2), axis=1, kind="stable")[:, :n_kept]
    G, H = (np.take_along_axis(a, outputs, axis=1) for a in (G, H))
    outputs = outputs.astype(np.uint32)
    values, change, rate = np.zeros(G.shape), np.zeros(len(G)), np.ones((len(G), 1))
    for _ in range(loss.n_steps):
        trial = newton_step(loss, values, G, H, rate)
        new_G, new_H, new_change = loss.sums(leaves, outputs, trial)
        better = (new_change <= change)[:, None]
        values, G = np.where(better, trial, values), np.where(better, new_G, G)
        H, change = np.where(better, new_H, H), np.minimum(new_change, change)
        rate = np.where(better, rate, rate / 2)
    return outputs, newton_step(loss, values, G, H, rate), H


def newton_step(
    loss: Any, values: np.ndarray, G: np.ndarray, H: np.ndarray, rate: Any = 1.0
) -> np.ndarray:
    """Return the values after one step, of bounded length."""
    # Or both classes would correct the same error and overshoot.
    if values.shape[1] > 1:
        rate = 0.7 * rate
    step = (G + L2 * values) / (H + L2)
    return values - rate * step.clip(-loss.largest_step, loss.largest_step)


def round_values(
    outputs: np.ndarray,
    values: np.ndarray,
    H: np.ndarray,
    bit_price: float,
    width: int | None = None,
) -> LeafValues:
    """Quantise with the step and bit width that minimise error plus size penalty."""
    widths = _WIDTHS if width is None else np.array([width])
    tops = 2.0 ** (widths[:, None, None] - 1)
    first = step_index(1.5 * max(np.abs(values).max(), 2.0**-20))
    steps = np.array([[step_at(first - i)] for i in range(_N_STEPS)]) / tops
    integers = np.round(values.ravel() / steps).clip(-tops, tops - 1)
    errors = (integers * steps - values.ravel()) ** 2 @ (H.ravel() + L2) / 2
    costs = errors + bit_price * values.size * widths[:, None]
    at = np.unravel_index(costs.argmin(), costs.shape)
    chosen = integers[at].reshape(values.shape).astype(np.int32)
    return LeafValues(outputs, chosen, steps[at].item(), int(widths[at[0]]))
