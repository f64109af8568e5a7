"""Probabilities from choice values: p(c) is proportional to (1.01 - T_c) ** -k.

T_c is the greatest choice among the categories of class c. No single exponent k suits
all data, so it is estimated from rows that were scored before the network was trained
on them. The estimate's only state is the log loss of each k on a grid, which adds up
across batches.
"""

import numpy as np

WINDOW = 512  # about this many of the latest rows decide the exponent
# Part of the stored format: a fitted classifier keeps one loss for each of these.
_GRID = 2.0 ** np.linspace(-1, 9, 21)
_PRIOR = 0.5 * np.log(_GRID / 8) ** 2  # log-normal; dominates with very few rows


def no_losses() -> np.ndarray:
    """Return the losses before any row is seen."""
    return np.zeros(len(_GRID))


def add_losses(losses: np.ndarray, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the decayed ``losses``, plus those of held-out ``scores`` on ``y``."""
    logits = _logits(scores).astype(np.float32)
    own = logits[np.arange(len(y)), y]
    known = np.isfinite(own)  # a class with no category yet says nothing about k
    terms = np.multiply.outer(_GRID.astype(np.float32), logits[known].T.copy())
    np.exp(np.maximum(terms, -30, out=terms), out=terms)  # underflow is slow
    added = np.log(terms.sum(axis=1)).sum(axis=1) - _GRID * own[known].sum()
    return losses * np.exp(-len(y) / WINDOW) + added


def exponent(losses: np.ndarray) -> float:
    """Return the posterior mean of k, on a log scale."""
    cost = losses + _PRIOR
    return float(np.exp(np.average(np.log(_GRID), weights=np.exp(cost.min() - cost))))


def probabilities(scores: np.ndarray, winners: np.ndarray, k: float) -> np.ndarray:
    """Return probabilities that are strictly greatest for each row's winner."""
    proba = np.exp(k * _logits(scores))
    proba /= proba.sum(axis=1, keepdims=True)
    proba[np.arange(len(proba)), winners] = np.nextafter(proba.max(axis=1), 1)
    return proba


def _logits(scores: np.ndarray) -> np.ndarray:
    """Return the log of each class's odds against the best one, at k = 1."""
    distance = np.log(1.01 - scores)
    return distance.min(axis=1, keepdims=True) - distance
