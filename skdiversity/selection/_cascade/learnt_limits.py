"""Stopping limits learnt from held-out rows, for members that are not exchangeable.

The final scores are estimated by a linear regression on the outputs so far. The lead
needed over class ``c`` is ``z[c]`` times the regression's error, where ``z`` is an
order statistic of the out-of-fold leads that turned out to be wrong.
"""

import math
from typing import Any

import numpy as np
from scipy.special import bdtr, ndtri

from skdiversity._core.labels import show_labels
from skdiversity._core.splitting import Rows, Split
from skdiversity._core.warn import warn
from skdiversity.selection._cascade.plan import CLASS_FACTOR, ROUNDING, Plan, per_cost

# A row is near a class if that class trails by at most this fraction of its median
# deficit.
_NEAR = 0.5
_RISK = 0.1  # the probability that sampling error makes a limit too low


def rows_needed(rate: float) -> int:
    """Return how many error-free rows show that the error rate is below ``rate``."""
    return max(5, math.ceil(math.log(_RISK) / math.log1p(-min(rate, 0.5))))


def class_rows_needed(rate: float) -> int:
    """Return how many rows of a class are needed to set its limit.

    With this many, a limit set at the worst row meets the per-class rate on average.
    """
    return math.ceil(1 / (CLASS_FACTOR * rate) - 1)


def learn_plan(
    outputs: np.ndarray,
    final: np.ndarray,
    answers: np.ndarray,
    costs: np.ndarray,
    reach: np.ndarray,
    bias: np.ndarray,
    rate: float,
    groups: Any = None,
    *,
    boosted: bool = False,
) -> Plan:
    """Learn a plan that changes at most a fraction ``rate`` of the pool's labels.

    ``outputs`` holds the stages' outputs, with shape (n_stages, n_rows, n_classes) and
    at least ``rows_needed(rate)`` rows. ``final`` holds the pool's scores, and
    ``answers`` the codes of its predicted classes.

    Some members may never detect a class, which only rows of that class can reveal. If
    there are too few of those, the class is ruled out only when it can no longer win. A
    ``boosted`` score grows in small steps and behaves similarly on both sides of a
    decision boundary, so rows near the boundary also count towards the class.
    """
    deficits = _deficits(final + bias)
    deficits[np.arange(len(answers)), answers] = 0

    def behind(fit: tuple[np.ndarray, ...], rows: Any) -> np.ndarray:
        # The most by which each class ever trailed, beyond its final deficit, in units
        # of the regression's error. For the pool's predicted class, any lower z would
        # have changed the row's label.
        most, seen = np.zeros(final[rows].shape), outputs[:, rows]
        for slopes, intercepts, error in zip(*fit[1:], strict=True):
            estimate = np.tensordot(slopes, seen, 1) + intercepts + bias
            most = np.maximum(most, (_deficits(estimate) - deficits[rows]) / error)
        return most

    fit, out_of_fold = _regress(outputs, final, costs), np.zeros(final.shape)
    for known, held in folds(answers, groups):
        out_of_fold[held] = behind(
            _regress(outputs[:, known], final[known], costs), held
        )
    # Many rows may have identical votes and so fall on the same side of a limit
    # together. The regression fitted on all rows must therefore meet the rate too.
    z = np.maximum(
        _multiples(out_of_fold, answers, deficits, rate),
        _multiples(behind(fit, slice(None)), answers, deficits, rate),
    )
    counts = np.bincount(answers, minlength=len(z))
    if boosted:
        is_near = deficits <= _NEAR * np.median(deficits, axis=0)
        counts = np.maximum(counts, is_near.sum(axis=0))
    z[counts < class_rows_needed(rate)] = np.inf
    order, slopes, intercepts, errors = fit
    # The margin keeps rounding errors from breaking ties.
    limits = np.outer(errors, z + 1e-3)
    return Plan(order, reach, bias, slopes, intercepts, limits)


def warn_of_rare_classes(plan: Plan, classes: Any, rate: float, fix: str = "") -> None:
    """Warn about the classes that were too rare for the plan to learn their limits."""
    if len(rare := classes[np.isinf(plan.limits).any(axis=0)]):
        warn(
            f"Fewer than {class_rows_needed(rate)} of the validation rows are "
            f"predicted as {show_labels(rare)}, which is too few to learn when such a "
            "class can be ruled out. Members will be evaluated until it can no longer "
            f"win, which saves little or nothing. To save more, pass more rows.{fix}"
        )


def folds(answers: np.ndarray, groups: Any = None) -> list[Split]:
    """Return five folds. Rows with equal outputs are not treated as duplicates."""
    numbers = np.arange(len(answers))
    splits = Rows(numbers[:, None], answers, groups=groups).shuffled_folds(5, 0)
    return folds(answers) if len(splits) < 2 and groups is not None else splits


def _deficits(scores: np.ndarray) -> np.ndarray:
    return scores.max(axis=1, keepdims=True) - scores


def _multiples(
    behind: np.ndarray, answers: np.ndarray, deficits: np.ndarray, rate: float
) -> np.ndarray:
    """Return the ``z`` of each class that meets the overall and per-class rates."""
    z = np.full(behind.shape[1], _limit(behind[np.arange(len(answers)), answers], rate))
    rate = min(CLASS_FACTOR * rate, 0.5)
    enough = rows_needed(rate)
    for code, column in enumerate(behind.T):
        is_own = answers == code
        if len(own := column[is_own]) >= enough:
            z[code] = max(z[code], _limit(own, rate))
            continue
        # A class with too few rows borrows the rows where it came closest to winning,
        # as if they were ties. Its own maximum is extrapolated to the required number
        # of rows, assuming a normal distribution.
        nearest = column[np.lexsort([deficits[:, code], ~is_own])[:enough]]
        own = own if len(own) else nearest.max(keepdims=True)
        gap = ndtri(enough / (enough + 1)) - ndtri(len(own) / (len(own) + 1))
        z[code] = max(z[code], nearest.max(), own.max() + gap * max(own.std(), 1))
        # This keeps a rare class from being swamped by rows on which it led only
        # narrowly.
        z = z.clip(1)
    return z


def _limit(values: np.ndarray, rate: float) -> float:
    """Return an upper tolerance limit for ``values``.

    With confidence ``1 - _RISK``, at most a fraction ``rate`` of new values exceed it.
    """
    rank = int(np.sum(bdtr(np.arange(len(values)), len(values), rate) <= _RISK))
    return float(np.sort(values)[-max(rank, 1)])


def _regress(
    outputs: np.ndarray, final: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the order, and each check's slopes, intercepts and root mean square error.

    This is forward selection: the next stage is the one that explains most of the
    remaining variance for its cost. The classes share the slopes.
    """
    n_stages = len(outputs)
    table = np.concatenate([outputs, final[None]])
    means = table.mean(axis=1)
    table -= means[:, None]
    # Only the differences between classes matter.
    table -= table.mean(axis=2, keepdims=True)
    table = table.reshape(n_stages + 1, -1)
    residual = table @ table.T / table.shape[1]
    sizes = residual.diagonal() + np.square(means).max(axis=1)
    residual += ROUNDING * np.diag(np.where(sizes > 0, sizes, 1))
    # The coefficients of each column's regression on the stages selected so far.
    fitted = np.zeros((n_stages + 1, n_stages))
    slopes, variances = np.empty((n_stages, n_stages)), np.empty(n_stages)
    left, order = list(range(n_stages)), np.empty(n_stages, np.intp)
    for step in range(n_stages):
        explained = residual[left, -1] ** 2 / residual[left, left]
        order[step] = stage = left.pop(per_cost(explained, costs[left]).argmax())
        share = residual[:, stage] / residual[stage, stage]
        fitted += np.outer(share, (np.arange(n_stages) == stage) - fitted[stage])
        residual -= np.outer(share, residual[stage])
        slopes[step], variances[step] = fitted[-1], residual[-1, -1]
    intercepts = means[-1] - slopes[:-1] @ means[:-1]
    # The error of a lead is that of two scores, which move in opposite directions.
    return order, slopes[:-1], intercepts, 2 * np.sqrt(variances[:-1])
