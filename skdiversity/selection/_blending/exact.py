"""The weights, with a sum of 1, that minimise a convex loss."""

import numpy as np
from scipy.optimize import linprog, nnls
from sklearn.exceptions import ConvergenceWarning

from skdiversity._core.warn import warn
from skdiversity._predictions import Predictions
from skdiversity.scoring._shared import Metric
from skdiversity.selection._criteria.brier import residual_products
from skdiversity.selection._criteria.regression import error_products, regression_loss

_GAP = 1e-9  # the tolerance on the log-loss, above its minimum
_MAX_NEWTON_STEPS = 200


def convex_loss(metric: Metric) -> str:
    """Return the loss that ``metric`` stands for, if it has exact weights."""
    loss = regression_loss(metric) if metric.classes is None else metric.kind
    if loss is None or loss not in _SOLVERS:
        raise ValueError(
            "method='exact' supports only the scores 'neg_log_loss', "
            "'neg_brier_score', 'r2', 'neg_mean_squared_error', "
            "'neg_root_mean_squared_error' and 'neg_mean_absolute_error'. For "
            f"{metric.name}, use method='greedy'."
        )
    return loss


def exact_weights(table: Predictions, metric: Metric) -> np.ndarray:
    """Return the best weights that are not negative."""
    weights = _SOLVERS[convex_loss(metric)](table)
    weights[weights < 1e-10] = 0  # rounding errors, for which no model should be kept
    return weights / weights.sum()


def signed_weights(table: Predictions) -> np.ndarray:
    """Return the weights of any sign with the least squared error: G^-1 1, rescaled.

    Each member's own error is added as a ridge penalty worth one row, which keeps
    near-duplicate members from getting huge weights of opposite signs.
    """
    gram = error_products(table)
    norms = np.sqrt(gram.diagonal())
    if not norms.all():
        return np.eye(len(gram))[norms.argmin()]
    cosines = gram / np.outer(norms, norms) + np.eye(len(gram)) / table.n_samples
    weights = np.linalg.solve(cosines, 1 / norms) / norms
    return weights / weights.sum()


def _least_quadratic(gram: np.ndarray) -> np.ndarray:
    """Minimise w'Gw, as a problem of non-negative least squares.

    For u = s w, the least of u'Gu + (s - 1)^2 over s is q / (1 + q) with q = w'Gw,
    which rises with q. So the best u is a multiple of the best w.
    """
    norms = np.sqrt(gram.diagonal())
    if not norms.all():
        return np.eye(len(gram))[norms.argmin()]
    # Scale by each member's error, so that a very poor one costs the rest no precision.
    values, vectors = np.linalg.eigh(gram / np.outer(norms, norms))
    root = np.sqrt(values.clip(0))[:, None] * vectors.T
    units = norms.min() / norms
    target = np.append(np.zeros(len(gram)), 1)
    weights = units * nnls(np.vstack([root, units]), target, maxiter=50 * len(gram))[0]
    return weights / weights.sum()


def _least_log_loss(table: Predictions) -> np.ndarray:
    """Newton's method, each step of which is a quadratic problem on the simplex.

    With p the blend's probability of the true class and q another blend's, -log q is to
    second order (q / p - 2)^2 / 2 plus a constant.
    """
    given = table.values[np.arange(table.n_samples), :, table.truth]
    given = np.maximum(given, np.finfo(float).eps, dtype=float)  # as scikit-learn clips
    shares, weights = table.row_weights, np.full(table.n_members, 1 / table.n_members)
    for _ in range(_MAX_NEWTON_STEPS):
        ratios = given / (given @ weights)[:, None]
        # By convexity, no weights gain more than the steepest member's slope.
        if (shares @ ratios).max() - 1 < _GAP:
            return weights
        errors = np.sqrt(shares)[:, None] * (ratios - 2)
        nearest = _least_quadratic(errors.T @ errors)
        change, step = ratios @ nearest - 1, 1.0
        # A probability that falls far can only double at each later step.
        while step > 1e-9 and (
            step * change.min() < -0.99
            or shares @ np.log1p(step * change) < step * (shares @ change) / 10 - 1e-15
        ):
            step /= 2
        weights = (1 - step) * weights + step * nearest
    warn(
        "The exact weights did not converge. Compare them with method='greedy'.",
        ConvergenceWarning,
    )
    return weights


def _least_absolute_error(table: Predictions) -> np.ndarray:
    """Solve the dual linear program, whose multipliers are the weights.

    With errors E, it is the largest t such that E'u >= t for some u whose entries
    are no larger in size than the rows' weights.
    """
    errors = np.subtract(table.values, table.y_true[:, None], dtype=float)
    sizes = table.row_weights @ np.abs(errors)
    if not sizes.all():
        return np.eye(table.n_members)[sizes.argmin()]
    limits = np.append(table.row_weights * table.n_samples, np.inf)
    result = linprog(
        np.append(np.zeros(table.n_samples), -1),
        np.column_stack([-errors.T / sizes[:, None], sizes.min() / sizes]),
        np.zeros(table.n_members),
        bounds=np.column_stack([-limits, limits]),
        method="highs-ipm",
    )
    return -result.ineqlin.marginals * sizes.min() / sizes


_SOLVERS = {
    "squared": lambda table: _least_quadratic(error_products(table)),
    "brier": lambda table: _least_quadratic(residual_products(table, table.values)),
    "log_loss": _least_log_loss,
    "absolute": _least_absolute_error,
}
