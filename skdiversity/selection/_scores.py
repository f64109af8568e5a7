"""Score fitted ensembles by the user's ``scoring``, and warn of a poor selection."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from skdiversity._core.splitting import Rows
from skdiversity.members import Members
from skdiversity.members._leakage import why_seen
from skdiversity.scoring import DiversityScorer
from skdiversity.scoring._metric import Metric, get_metrics
from skdiversity.selection._pool import FittedPool

# A loss of score that is worth a warning, whatever size the user asked for.
_MUCH = 0.05
# Fewer members than this are not trusted with a class that the rows cannot check.
SAFE_SIZE = 20


def metrics_on(rows: Rows, scoring: Any, classes: np.ndarray) -> list[Metric]:
    """Return the metrics that ``scoring`` names on some rows, or refuse it."""
    scorers = scoring.values() if isinstance(scoring, Mapping) else [scoring]
    if any(isinstance(scorer, DiversityScorer) for scorer in scorers):
        raise ValueError(
            "scoring must tell how well an ensemble predicts, and this measures "
            "diversity. Pass it as OverproduceAndSelect's criterion."
        )
    return get_metrics(scoring, rows.y, classes, sample_weight=rows.weights, X=rows.X)


def answers(members: Members, X: Any, n_jobs: int | None) -> tuple[np.ndarray, Any]:
    """Return an ensemble's probabilities and predicted classes, for a metric."""
    if members.follows_rule:
        return members.predict_proba(X, n_jobs=n_jobs), None
    said = members.predict(X, n_jobs=n_jobs)[:, None] == members.classes
    if members.combines_proba:
        return members.predict_proba(X, n_jobs=n_jobs), said.argmax(axis=1)
    margins = members.decision_function(X)  # they rank the rows just as well
    margins = np.c_[0 * margins, margins] if margins.ndim == 1 else margins
    return softmax(margins, axis=1), said.argmax(axis=1)


def warn_if_much_worse(
    pool: FittedPool, kept: Members, scoring: Any, tolerance: float, n_jobs: int | None
) -> None:
    """Warn if the kept members lose much, on the very rows that chose them.

    The rivals are first-k and, given ``scoring`` or a rare class, the pool.
    """
    members, rows, size = pool.members, pool.selecting, int(kept.counts.sum())
    if len(kept) == len(members):
        return
    counts = np.unique(rows.y, return_counts=True)[1]
    is_rare = counts.min() < counts.mean() / 4
    is_wary = is_rare or scoring is not None
    metrics = metrics_on(rows, scoring if is_wary else "accuracy", members.classes)
    rivals = {f"the pool of {len(members)}": members} if is_wary else {}
    first = members.take(np.arange(min(size, len(members))))
    if first.total_weights.any() and set(first.positions) != set(kept.positions):
        rivals[f"the pool's first {size}"] = first.refit(rows.X, rows.y, rows.weights)
    own, much = answers(kept, rows.X, n_jobs), max(_MUCH, tolerance)
    for name, rival in rivals.items():
        theirs = answers(rival, rows.X, n_jobs)
        for metric in metrics:
            got, goal = metric(*own), metric(*theirs)
            if not goal - got > much:
                continue
            loss = metric.estimate(*theirs) - metric.estimate(*own)
            if loss.value > 2 * loss.standard_error:
                warnings.warn(
                    f"The {len(kept)} kept members score {got:.3f} in {metric.name} on "
                    f"the selecting rows, and {name} scores {goal:.3f}. Keep more "
                    "(n_members='auto' finds how many), try another selector, or "
                    "accept the loss by raising tolerance.",
                    stacklevel=4,
                )
                return
    if is_rare and len(kept) < SAFE_SIZE and tolerance <= _MUCH and _by_rote(pool):
        warnings.warn(
            f"The rarest class has {counts.min() / counts.sum():.1%} of the rows. As "
            f"few as {len(kept)} members often rank such a class much worse than their "
            "pool, and the pool's training rows cannot show it. Use n_members='auto', "
            "or validation=0.25, or pass fresh rows as X_val and y_val.",
            stacklevel=4,
        )


def _by_rote(pool: FittedPool) -> bool:
    """Tell if the selecting rows are training rows, on which the pool ranks ideally."""
    rows, members = pool.selecting, pool.members
    if rows is not pool.training:
        return False
    ranking = metrics_on(rows, None, members.classes)[1]
    if not ranking(*answers(members, rows.X, None)) > 1 - _MUCH:
        return False
    return pool.learnt or why_seen(pool.estimator, rows.X, rows.y) is not None
