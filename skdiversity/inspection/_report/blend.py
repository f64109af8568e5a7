"""The best blend of a table: its weights, its gain and each member's contribution."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from skdiversity._core.memory import BATCH
from skdiversity._core.splitting import Rows
from skdiversity._predictions import Predictions
from skdiversity.inspection._column_scorer import get_scorers
from skdiversity.inspection._ensemble import Ensemble, tie_order
from skdiversity.inspection._redundancy import rms_differences
from skdiversity.metrics import get_measure
from skdiversity.metrics._shared import measure_matrix
from skdiversity.selection._shared import Blender, blended, score

N_FOLDS, N_STEPS = 5, 25
_CONVEX = ("log_loss", "brier", "r2", "mse", "rmse")
_MOST_MEMBERS, _FEWEST_ROWS = 100, 2 * N_FOLDS
# Near copies have at least this correlation, and differ by at most this share of error.
_CORRELATION, _SHARE_OF_ERROR = 0.99, 0.15


def why_no_blend(ensemble: Ensemble) -> str | None:
    """Return why a table cannot be blended, if it cannot."""
    p = ensemble.predictions
    if p.y_true is None:
        return "it has no true labels"
    if p.kind == "label" or p.mask is not None:
        return "it needs every member's probabilities or values, on every row"
    if p.classes is None and p.values.ndim == 3:
        return "it has several outputs"
    if p.classes is None:
        counts = np.array([p.n_samples // 2])
    else:
        counts = np.bincount(p.truth, minlength=p.n_classes)
    if len(counts) > (1 if p.classes is None else p.n_classes):
        return "y_true holds a class that no member knows"
    if counts.min() < _FEWEST_ROWS:
        return (
            f"it needs {_FEWEST_ROWS} rows of each class, or twice that for regression"
        )
    return None


def is_quick(ensemble: Ensemble, scoring: Any) -> bool:
    """Return whether blending takes about as long as the rest of the report."""
    p = ensemble.predictions
    return (
        p.n_members <= _MOST_MEMBERS
        and 8 * p.values.size <= BATCH
        and Blender(scoring).metric(p).kind is not None
    )


def find_blend(ensemble: Ensemble, scoring: Any, rng: Any) -> dict[str, Any]:
    """Return the report's ``blend``."""
    p, names = ensemble.predictions, ensemble.names
    blender = Blender(scoring, n_steps=N_STEPS)
    metric = blender.metric(p)
    blender = replace(blender, method="exact" if metric.kind in _CONVEX else "greedy")
    order = tie_order(names)
    in_order = p.take(members=order)  # so that ties do not depend on the column order
    weights = blender.weights(in_order)[np.argsort(order)]
    whole, lost = score(metric, blended(p, weights)), np.zeros(p.n_members)
    for k in np.flatnonzero(weights):
        others = p.take(members=order[order != k])
        lost[k] = whole - score(metric, blended(others, blender.weights(others)))
    rows = Rows(np.arange(p.n_samples), p.y_true, regression=ensemble.is_regression)
    gain = blender.gain(in_order, rows.shuffled_folds(N_FOLDS, rng))
    alone = get_scorers(ensemble, {metric.name: metric.scorer})[0].scores(p)
    closest, correlation, groups = _near_copies(p, ensemble.combined())
    return {
        "scoring": metric.name,
        "method": blender.method,
        "score": float(gain.blend_scores.mean()),
        "single_score": float(gain.single_scores.mean()),
        "standard_error": gain.standard_error,
        "members": {
            "member": names,
            "weight": weights.tolist(),
            "score": alone.tolist(),
            "contribution": np.where(abs(lost) > 1e-9 * abs(whole), lost, 0).tolist(),
            "closest": [names[k] for k in closest],
            "correlation": correlation.tolist(),
        },
        "near_copies": [[names[k] for k in group] for group in groups],
    }


def _near_copies(
    p: Predictions, combined: Predictions
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return each member's closest, their correlation, and the groups of near copies.

    Correlation alone would pass any two good models of an easy task, and distance alone
    any two models of a noisy one.
    """
    name = "error_correlation" if p.classes is None else "proba_correlation"
    r, distances = measure_matrix(get_measure(name), p), rms_differences(p, combined)
    np.fill_diagonal(r, -np.inf)
    errors = distances[-1, :-2]
    near = distances[:-2, :-2] <= _SHARE_OF_ERROR * np.minimum.outer(errors, errors)
    tree = linkage(squareform(np.where(near, 1 - r, 1), checks=False), "complete")
    group = fcluster(tree, 1 - _CORRELATION, "distance")
    groups = [np.flatnonzero(group == g) for g in dict.fromkeys(group)]
    return r.argmax(axis=1), r.max(axis=1), [g for g in groups if len(g) > 1]
