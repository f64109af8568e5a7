"""Score an ensemble by its fidelity to the pool, when the labels are too noisy.

Thirty rows of a rare class cannot reveal a drop of 0.01 in AUC. They are enough to
calibrate the pool, however, and the expected loss under the calibrated probabilities
uses every row.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from skdiversity._core.labels import encode
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import take_rows
from skdiversity._synthetic import draw_labels
from skdiversity.selection._scores import metrics_on

_FEWEST_ROWS, _FEWEST_OF_A_CLASS = 100, 10
_N_LABELS = 100_000  # the total number of labels sampled, over all rows
_FLOOR = 0.02  # split among the classes, as a forest's probability of 0 is not exact
_SQUARED_ERRORS = ("r2", "mse", "rmse")


def can_calibrate(rows: Rows, classes: np.ndarray | None) -> bool:
    """Tell whether there are enough rows, overall and in the median-sized class."""
    counts = np.unique(rows.y, return_counts=True)[1]
    if classes is not None and (
        len(counts) < 2 or np.sort(counts)[(len(counts) - 1) // 2] < _FEWEST_OF_A_CLASS
    ):
        return False
    return len(rows.y) >= _FEWEST_ROWS


class Fidelity:
    """The expected loss in each metric, for targets sampled from the pool.

    ``pool`` holds the pool's predictions on ``rows``, as returned by ``answers``.
    """

    def __init__(self, rows: Rows, scoring: Any, classes: Any, pool: tuple) -> None:
        if classes is None:  # Each residual comes with both signs.
            self._places = np.tile(np.arange(len(rows.y)), 2)
            y, shares = np.concatenate([rows.y, 2 * pool[0] - rows.y]), np.ones(1)
        else:
            proba = _calibrated(pool[0], encode(rows.y, classes), rows.weights)
            n_draws, rng = max(10, _N_LABELS // len(proba)), np.random.default_rng(0)
            self._places, codes, counts = draw_labels(proba, n_draws, rng)
            y, shares = classes[codes], counts / n_draws
        rows = rows.take(self._places)
        weights = shares * (np.ones(len(y)) if rows.weights is None else rows.weights)
        self._metrics = metrics_on(
            replace(rows, y=y, weights=weights), scoring, classes
        )
        self._goals = self._scores(pool)

    def losses(self, answer: tuple) -> np.ndarray:
        """Return the expected loss of an ensemble with these predictions, or NaN."""
        return self._goals - self._scores(answer)

    def _scores(self, answer: tuple) -> np.ndarray:
        answer = tuple(take_rows(part, self._places) for part in answer)
        return np.array(
            [
                metric(*answer)
                if metric.classes is not None or metric.kind in _SQUARED_ERRORS
                else np.nan
                for metric in self._metrics
            ]
        )


def _calibrated(proba: np.ndarray, codes: np.ndarray, weights: Any) -> np.ndarray:
    """Return ``softmax(a * log(proba) + b)``, with a and b fitted to the labels.

    A standard normal prior on ``a - 1`` and on b keeps rare classes from deciding them.
    """
    logs = np.log(proba + _FLOOR / proba.shape[1])
    truth = codes[:, None] == np.arange(proba.shape[1])
    weights = np.ones(len(codes)) if weights is None else weights / weights.mean()

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = log_softmax((1 + theta[0]) * logs + theta[1:], axis=1)
        slopes = weights[:, None] * (np.exp(fitted) - truth)
        gradient = np.r_[np.sum(slopes * logs), slopes.sum(axis=0)] + theta
        return theta @ theta / 2 - weights @ fitted[truth], gradient

    theta = minimize(loss, np.zeros(1 + proba.shape[1]), jac=True, method="L-BFGS-B").x
    return softmax((1 + theta[0]) * logs + theta[1:], axis=1)
