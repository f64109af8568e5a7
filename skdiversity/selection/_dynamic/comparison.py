"""Cross-validate dynamic selection, and warn if it scores below its whole pool."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from skdiversity._core.splitting import Rows, Split
from skdiversity._core.warn import warn
from skdiversity.selection._scores import has_rare_class, metrics_on

# The drop in score that triggers a warning, if it is not noise: for a score that the
# user is known to care about, and for the others.
_SOME, _MUCH = 0.01, 0.05
_N_FOLDS = 5


def region_splits(rows: Rows, least: int) -> list[Split]:
    """Split the validation set into candidate neighbours and query rows.

    There are no splits if one would leave fewer than ``least`` rows for the regions.
    """
    splits = rows.shuffled_folds(_N_FOLDS, 0)
    return splits if all(len(others) >= least for others, _ in splits) else []


def scoring_splits(rows: Rows, pools: Sequence[Split], least: int) -> list[Split]:
    """Apply ``region_splits`` within each of the ``pools`` folds, if there are any.

    The out-of-fold predictions of other folds come from members that were fitted on the
    query row. A member that is right on those neighbours may only be leaking its label.
    """
    if not pools:
        return region_splits(rows, least)
    tested = np.sort(np.concatenate([held for _, held in pools]))
    if len(tested) > len(rows.y):  # repeated folds, whose outputs were averaged
        return []
    splits = []
    for _, held in pools:
        part = tested.searchsorted(np.sort(held))
        if not (inner := region_splits(rows.take(part), least)):
            return []
        splits += [(part[others], part[asked]) for others, asked in inner]
    return splits


def needs_y(step: Any) -> bool:
    """Tell whether a Pipeline's step, or some part of it, learns from the labels."""
    parts = [step, *step.get_params().values()] if hasattr(step, "get_params") else []
    return any(
        isinstance(part, BaseEstimator)
        and (get_tags(part).target_tags.required or hasattr(part, "score_func"))
        for part in parts
    )


def compare_with_pool(
    rows: Rows, classes: np.ndarray, ours: Any, pools: tuple, scoring: Any
) -> dict[str, float]:
    """Return the scores of the selector's probabilities and of the pool's ``answers``.

    ``ours`` is None if the selector could not be cross-validated, and then scores NaN.
    """
    is_wary = scoring is not None or has_rare_class(rows.y)
    scores: dict[str, float] = {}
    losses = []
    for metric in metrics_on(rows, scoring, classes):
        got, goal = np.nan if ours is None else metric(ours), metric(*pools)
        scores |= {metric.name: got, f"pool_{metric.name}": goal}
        much = _SOME if is_wary or metric.name == "accuracy" else _MUCH
        if goal - got <= much or ours is None:
            continue
        if (metric.estimate(*pools) - metric.estimate(ours)).exceeds():
            losses.append(f"{got:.3f} against {goal:.3f} in {metric.name}")
    if losses:
        warn(
            "On the validation rows, dynamic selection scores below its whole pool: "
            f"{', and '.join(losses)}. Use the pool without selection, try another "
            "method or a larger n_neighbors, or set scoring to the metric that matters "
            "to you."
        )
    return scores
