"""New weights for members that vote or are averaged."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from skdiversity._predictions import VOTE_RULES, Predictions
from skdiversity.members import Members
from skdiversity.members._shared import outdated
from skdiversity.selection._blending.search import Blender


def reweighted(
    pool: Members, outputs: Predictions, scoring: Any, X: Any, indices: np.ndarray
) -> Members:
    """Return the members at ``indices`` with the weights that suit ``outputs`` best."""
    indices = np.array(list(dict.fromkeys(indices.tolist())))
    kept = pool.take(indices)
    if len(kept) == len(pool) and pool.boosting:
        return kept
    table, rule = outputs.take(members=indices), "mean"
    if not pool.is_regression and (pool.rule in VOTE_RULES or not pool.has_proba):
        rule = "weighted_vote"
    if rule == "weighted_vote" and pool.boosting:
        weights = _vote_weights(table)
    else:
        weights = _blend(table, rule, scoring, X)
    parent = None
    if rule == pool.rule and hasattr(kept.parent, "estimator_weights_"):  # AdaBoost
        parent = copy.copy(kept.parent)
        parent.estimator_weights_ = weights[kept.positions.argsort()]
    wrappers = outdated(kept.wrappers)
    return replace(kept, rule=rule, weights=weights, parent=parent, wrappers=wrappers)


def _blend(table: Predictions, rule: str, scoring: Any, X: Any) -> np.ndarray:
    """Blend by ``scoring``, or else by the Brier score or the squared error."""
    if table.classes is not None:
        votes = rule == "weighted_vote" or not table.has_proba  # as from pure leaves
        proba = np.eye(table.n_classes)[table.codes] if votes else table.proba()
        table = replace(table, values=proba, read_proba=None)
        scoring = "neg_brier_score" if scoring is None else scoring
    return Blender(scoring, n_steps=max(100, 10 * table.n_members)).weights(table, X)


def _vote_weights(table: Predictions) -> np.ndarray:
    """Minimise the log-loss of the softmax of the weighted votes, SAMME's own model."""
    shape = table.n_samples, table.n_classes
    cells = table.codes + table.n_classes * np.arange(table.n_samples)[:, None]
    truth = table.truth[:, None] == np.arange(table.n_classes)
    shares = table.row_weights[:, None] / table.row_weights.mean()

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        each = np.broadcast_to(weights, cells.shape)
        scores = np.bincount(cells.ravel(), each.ravel(), np.prod(shape))
        logs = log_softmax(scores.reshape(shape), axis=1)
        slopes = (shares * (np.exp(logs) - truth)).take(cells).sum(axis=0)
        # The ridge keeps weights finite where the votes separate the classes.
        return weights @ weights / 2 - np.sum(shares * truth * logs), slopes + weights

    start = np.ones(table.n_members)
    weights = minimize(loss, start, jac=True, bounds=[(0, None)] * len(start)).x
    return weights if weights.any() else start
