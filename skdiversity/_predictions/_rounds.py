"""Rescale gradient boosting rounds so that each has an error against y."""

from dataclasses import replace

import numpy as np

from skdiversity._predictions._container import Predictions


def as_models_of_y(rounds: Predictions) -> Predictions:
    """Shift and scale each round's contribution by a least-squares fit to y.

    A round's squared error is then the variance of y that it does not explain on its
    own. The scale is never negative, so the correlations between rounds are unchanged.
    """
    weights = rounds.row_weights / rounds.row_weights.sum()
    y = rounds.y_true.reshape(rounds.n_samples, 1, -1)
    added = np.atleast_3d(rounds.values)
    added, mean = added - np.tensordot(weights, added, 1), np.tensordot(weights, y, 1)
    covariance = np.einsum("n,nlk,nk->lk", weights, added, (y - mean)[:, 0])
    variance = np.einsum("n,nlk,nlk->lk", weights, added, added)
    added *= np.abs(covariance) / np.where(variance > 0, variance, 1)
    added += mean
    return replace(rounds, values=added.reshape(rounds.values.shape))
