"""Score dynamic selection beside its whole pool, and warn if it loses."""

import warnings
from typing import Any

import numpy as np

from skdiversity._core.splitting import Rows
from skdiversity.selection._scores import has_rare_class, metrics_on

# A loss that is worth a warning, if it is not noise: in a score that the user is known
# to care for, and in the others.
_SOME, _MUCH = 0.01, 0.05


def compare_with_pool(
    rows: Rows, classes: np.ndarray, ours: np.ndarray, pools: tuple, scoring: Any
) -> dict[str, float]:
    """Return both sides' scores, from our probabilities and the pool's ``answers``."""
    is_wary = scoring is not None or has_rare_class(rows.y)
    scores: dict[str, float] = {}
    losses = []
    for metric in metrics_on(rows, scoring, classes):
        got, goal = metric(ours), metric(*pools)
        scores |= {metric.name: got, f"pool_{metric.name}": goal}
        if goal - got > (_SOME if is_wary or metric.name == "accuracy" else _MUCH):
            loss = metric.estimate(*pools) - metric.estimate(ours)
            if loss.value > 2 * loss.standard_error:
                losses.append(f"{got:.3f} against {goal:.3f} in {metric.name}")
    if losses:
        warnings.warn(
            "On the validation rows, dynamic selection scores below its whole pool: "
            f"{', and '.join(losses)}. Use the pool as it is, try another method or "
            "more neighbours, or name the score that matters to you in scoring.",
            stacklevel=5,
        )
    return scores
