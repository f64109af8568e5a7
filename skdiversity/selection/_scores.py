"""Score fitted ensembles by the user's ``scoring``, and warn of a poor selection."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from skdiversity._core.splitting import Rows
from skdiversity._core.warn import warn
from skdiversity._predictions import Predictions
from skdiversity.members import Members
from skdiversity.members._shared import why_seen
from skdiversity.scoring import DiversityScorer
from skdiversity.scoring._shared import Metric, get_metrics
from skdiversity.selection._criteria.subset import Combiner
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._transform import are_unchanged

# A loss of score that is worth a warning, whatever size the user asked for.
_MUCH = 0.05
# With fewer members than this, a class too rare to validate is considered at risk.
SAFE_SIZE = 20
# A class that the pool predicts on fewer rows than this may vanish by chance.
_FEW_PREDICTIONS = 20
# The share of those rows that a result may give to other classes without a warning.
_MOST_PREDICTIONS = 0.75
_KEEP_MORE = (
    "Increase n_members (or set it to 'auto'), try another selector, or increase "
    "tolerance to accept the drop."
)
_SHORTEN_POOL = (
    "The full pool scores only {:.3f}, so its later members hurt. Reduce its "
    "n_estimators or, for a booster, its learning rate."
)


class Candidate(NamedTuple):
    """An ensemble, and the positions in the pool that it was made from."""

    indices: np.ndarray
    members: Members


def metrics_on(rows: Rows, scoring: Any, classes: np.ndarray | None) -> list[Metric]:
    """Return the metrics that ``scoring`` names on some rows, or refuse it."""
    scorers = scoring.values() if isinstance(scoring, Mapping) else [scoring]
    if any(isinstance(scorer, DiversityScorer) for scorer in scorers):
        raise ValueError(
            "scoring must measure predictive performance, but this scorer measures "
            "diversity. Pass it as the criterion of OverproduceAndSelect instead."
        )
    return get_metrics(scoring, rows.y, classes, sample_weight=rows.weights, X=rows.X)


def answers(members: Members, X: Any, n_jobs: int | None) -> tuple[np.ndarray, Any]:
    """Return an ensemble's values, or its probabilities and classes, for a metric."""
    if members.is_regression:
        return members.predict(X, n_jobs=n_jobs), None
    if members.follows_rule:
        return members.predict_proba(X, n_jobs=n_jobs), None
    said = members.predict(X, n_jobs=n_jobs)[:, None] == members.classes
    if members.combines_proba:
        return members.predict_proba(X, n_jobs=n_jobs), said.argmax(axis=1)
    margins = members.decision_function(X)  # they rank the rows just as well
    margins = np.c_[0 * margins, margins] if margins.ndim == 1 else margins
    return softmax(margins, axis=1), said.argmax(axis=1)


def answering(
    pool: FittedPool, X: Any, outputs: Predictions | None, n_jobs: int | None
) -> Callable[[Candidate], tuple[np.ndarray, Any]]:
    """Return a function for a candidate's ``answers``, using ``outputs`` if it can."""
    members = pool.members
    unread = members.needs_proba and outputs is not None and outputs.has_proba
    if outputs is None or not (
        pool.cross_validated or (members.follows_rule and not unread)
    ):
        return lambda candidate: answers(candidate.members, X, n_jobs)
    space = pool.space(replace(outputs, mask=None))

    def answer(candidate: Candidate) -> tuple[np.ndarray, Any]:
        kept, own = candidate.members, space
        if not (pool.cross_validated or are_unchanged(members, kept)):
            return answers(kept, X, n_jobs)
        positions = list(dict.fromkeys(candidate.indices.tolist()))
        if kept.weights is not None:  # They may have been refitted.
            weights = members.total_weights.copy()
            weights[positions] = kept.weights * members.counts[positions]
            own = replace(space, rule=kept.rule, member_weights=weights)
        shares = Combiner(own).shares(candidate.indices.tolist())[1]
        return shares, None if space.is_regression else space.winners(shares)

    return answer


def has_rare_class(y: np.ndarray) -> bool:
    """Tell if a class is so small that accuracy would not show its loss."""
    counts = np.unique(y, return_counts=True)[1]
    if np.count_nonzero(counts > 1) > 1:  # A third class of one row is a stray label.
        counts = counts[counts > 1]
    return counts.min() < counts.mean() / 4


def warn_if_much_worse(
    pool: FittedPool,
    chosen: Candidate,
    scoring: Any,
    tolerance: float,
    n_jobs: int | None,
    *,
    imitates: bool = False,
) -> None:
    """Warn if the kept members score far below a baseline on the validation set.

    The baselines are first-k and, given ``scoring`` or a rare class, the full pool. A
    small booster that ``imitates`` a large one is not compared with it on the training
    set. It cannot overfit as much, so it loses there however well it generalises.
    """
    members, rows, kept = pool.members, pool.selecting, chosen.members
    if len(kept) == len(members):
        return
    usual, counts = "r2", np.array([len(rows.y)])
    if not members.is_regression:
        usual, counts = "accuracy", np.unique(rows.y, return_counts=True)[1]
    is_rare = not members.is_regression and has_rare_class(rows.y)
    is_wary = is_rare or scoring is not None
    if is_wary and imitates and _are_training_rows(pool):
        is_wary = is_rare = False
    scoring = usual if scoring is None and not is_rare else scoring
    metrics = metrics_on(rows, scoring, members.classes)
    whole = Candidate(np.arange(len(members)), members)
    rivals = {f"the pool of {len(members)}": whole} if is_wary else {}
    first = whole.indices[: len(chosen.indices)]
    if members.total_weights[first].any() and set(first) != set(chosen.indices):
        few = pool.refit(members.take(first))
        rivals[f"the pool's first {len(first)}"] = Candidate(first, few)
    answer = answering(pool, rows.X, pool.outputs, n_jobs)
    own, much = answer(chosen), max(_MUCH, tolerance)
    for name, rival in rivals.items():
        theirs = answer(rival)
        for metric in metrics:
            got, goal = metric(*own), metric(*theirs)
            if not goal - got > much * metric.unit(goal):
                continue
            if (metric.estimate(*theirs) - metric.estimate(*own)).exceeds():
                fix = _KEEP_MORE
                if goal - (full := metric(*answer(whole))) > much * metric.unit(goal):
                    fix = _SHORTEN_POOL.format(full)
                warn(
                    f"The {len(kept)} kept members score {got:.3f} in {metric.name} on "
                    f"the validation rows, against {goal:.3f} for {name}. {fix}"
                )
                return
    if is_rare and len(kept) < SAFE_SIZE and tolerance <= _MUCH and _by_rote(pool):
        warn(
            f"The rarest class has {counts.min():,} of {counts.sum():,} rows. With "
            f"such class imbalance, {len(kept)} members often rank it much worse than "
            "the full pool, and the pool's training rows cannot reveal this. Use "
            "n_members='auto' or validation=0.25, or pass held-out data as X_val and "
            "y_val."
        )


def warn_if_class_lost(
    pool: FittedPool, kept: Members, tolerance: float, n_jobs: int | None
) -> None:
    """Warn if a threshold or calibration has almost stopped predicting a class.

    Ranking metrics do not show this. A small ensemble may never reach a fixed
    threshold, or may be too uninformative for a calibration or a tuned threshold to
    predict a rare class.
    """
    if kept.is_regression or not kept._is_wrapped:
        return
    X = pool.selecting.X
    before, after = (
        (members.predict(X, n_jobs=n_jobs)[:, None] == kept.classes).sum(axis=0)
        for members in (pool.members, kept)
    )
    gone = before - after > max(_MOST_PREDICTIONS, tolerance) * before
    if (lost := gone & (before >= _FEW_PREDICTIONS)).any():
        place = lost.argmax()
        warn(
            f"The result predicts class {kept.classes.tolist()[place]!r} on "
            f"{after[place]} validation rows, and the pool on {before[place]}. "
            "Increase n_members, or tune a decision threshold on the pruned model for "
            "a score such as balanced accuracy."
        )


def _by_rote(pool: FittedPool) -> bool:
    """Tell if the validation set is training data that the pool ranks very well."""
    rows, members = pool.selecting, pool.members
    if rows is not pool.training:
        return False
    ranking = metrics_on(rows, None, members.classes)[1]
    if not ranking(*answers(members, rows.X, None)) > 1 - _MUCH:
        return False
    return _are_training_rows(pool)


def _are_training_rows(pool: FittedPool) -> bool:
    """Tell if the pool was fitted on the validation set."""
    rows = pool.selecting
    return rows is pool.training and (
        pool.learnt or why_seen(pool.estimator, rows.X, rows.y) is not None
    )
