"""The plan that is learnt from rows, for members that are not alike.

The estimate is a linear regression of the final scores on the outputs so far. The limit
over a rival ``c`` is ``z[c]`` times the regression's error, where ``z`` is an order
statistic of the leads that turned out wrong on out-of-fold rows.
"""

import math
import warnings
from typing import Any

import numpy as np
from scipy.special import bdtr, ndtri

from skdiversity._core.labels import show_labels
from skdiversity._core.splitting import Rows, Split
from skdiversity.selection._cascade.plan import CLASS_FACTOR, ROUNDING, Plan, per_cost

_NEAR = 0.5  # a class is near if it is behind by this share of its median deficit
_RISK = 0.1  # the chance that the rows were so lucky that a limit is too low


def rows_needed(rate: float) -> int:
    """Return the fewest rows that, with no error among them, show so low a rate."""
    return max(5, math.ceil(math.log(_RISK) / math.log1p(-min(rate, 0.5))))


def class_rows_needed(rate: float) -> int:
    """Return the fewest rows of a class whose worst keeps, on average, to its limit."""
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
    """Learn from at least ``rows_needed`` rows a plan that changes ``rate`` of answers.

    ``outputs`` are the stages', as (n_stages, n_rows, n_classes). ``final`` are the
    pool's scores, and ``answers`` its classes.

    Unlike members may be blind to a class, which only rows of that class can show. With
    too few of those, only certainty rules it out. A ``boosted`` score grows in small
    steps, alike on both sides of a border, so rows near that border count too.
    """
    deficits = _deficits(final + bias)
    deficits[np.arange(len(answers)), answers] = 0

    def behind(fit: tuple[np.ndarray, ...], rows: Any) -> np.ndarray:
        # By how many errors a class was ever behind, beyond its final deficit. For the
        # pool's own class, any lower z would have lost the row.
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
    # Many rows may have the same votes, and so fall on one side of a limit together.
    # The final regression must therefore keep to the rate too.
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
    limits = np.outer(errors, z + 1e-3)  # so that rounding decides no tie
    return Plan(order, reach, bias, slopes, intercepts, limits)


def warn_of_rare_classes(plan: Plan, classes: Any, rate: float, fix: str = "") -> None:
    """Name the classes that a learnt plan rules out only by certainty."""
    if len(rare := classes[np.isinf(plan.limits).any(axis=0)]):
        warnings.warn(
            f"Fewer than {class_rows_needed(rate)} of the rows to plan on go to "
            f"{show_labels(rare)}, too few to show when that answer is likely. So "
            "members are asked until it cannot win, which saves little or nothing. To "
            f"save more, pass more rows.{fix}",
            stacklevel=3,
        )


def folds(answers: np.ndarray, groups: Any = None) -> list[Split]:
    """Return five folds. Equal outputs do not make two rows copies of each other."""
    numbers = np.arange(len(answers))
    splits = Rows(numbers[:, None], answers, groups=groups).shuffled_folds(5, 0)
    return folds(answers) if len(splits) < 2 and groups is not None else splits


def _deficits(scores: np.ndarray) -> np.ndarray:
    return scores.max(axis=1, keepdims=True) - scores


def _multiples(
    behind: np.ndarray, answers: np.ndarray, deficits: np.ndarray, rate: float
) -> np.ndarray:
    """Return the ``z`` of each class that keeps to the rate, and to the class's own."""
    z = np.full(behind.shape[1], _limit(behind[np.arange(len(answers)), answers], rate))
    rate = min(CLASS_FACTOR * rate, 0.5)
    enough = rows_needed(rate)
    for code, column in enumerate(behind.T):
        is_own = answers == code
        if len(own := column[is_own]) >= enough:
            z[code] = max(z[code], _limit(own, rate))
            continue
        # A class of too few rows borrows those that came nearest, as if they were ties.
        # Its own worst is raised to what enough rows would show, if they were normal.
        nearest = column[np.lexsort([deficits[:, code], ~is_own])[:enough]]
        own = own if len(own) else nearest.max(keepdims=True)
        gap = ndtri(enough / (enough + 1)) - ndtri(len(own) / (len(own) + 1))
        z[code] = max(z[code], nearest.max(), own.max() + gap * max(own.std(), 1))
        z = z.clip(1)  # Nor is such a class to be swamped by rows that it just led.
    return z


def _limit(values: np.ndarray, rate: float) -> float:
    """Return a value that at most ``rate`` of new ones exceed, but for ``_RISK``."""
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
    table -= table.mean(axis=2, keepdims=True)  # only differences decide
    table = table.reshape(n_stages + 1, -1)
    residual = table @ table.T / table.shape[1]
    sizes = residual.diagonal() + np.square(means).max(axis=1)
    residual += ROUNDING * np.diag(np.where(sizes > 0, sizes, 1))
    fitted = np.zeros((n_stages + 1, n_stages))  # of each column on those asked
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
