"""The one rule by which a row stops asking.

A pool's scores, one for each class, are what its stages add up to. A stage is a member,
or a block of them. After each stage, a linear function of the outputs so far estimates
the final scores. A row stops when its leading class is ahead of each rival by more than
a limit, or by more than the remaining stages can add.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skdiversity._core.jit import kernel

CLASS_FACTOR = 4  # each class may lose so many times max_disagreement of its rows
ROUNDING = 1e-9


class Plan(NamedTuple):
    """In which order stages are asked, and when a row stops. It is stored as a dict.

    Parameters
    ----------
    order : the stages, in the order in which they are asked.
    reach : (n_stages,) the most that each can add to a lead; infinite if unknown.
    bias : (n_classes,) added to the scores before they are compared, for a threshold.
    slopes : (n_checks, n_stages) the weights of the outputs in the estimate. With one
        column, the stages are alike and only their sum is kept.
    intercepts : (n_checks, n_classes) the estimate's constant.
    limits : (n_checks, n_classes) the lead that is needed over each rival.
    """

    order: np.ndarray
    reach: np.ndarray
    bias: np.ndarray
    slopes: np.ndarray
    intercepts: np.ndarray
    limits: np.ndarray

    def first(self, n_steps: int) -> "Plan":
        """Return the plan that gives up after so many steps."""
        return self._replace(order=self.order[:n_steps], limits=self.limits[:n_steps])


class Outcome(NamedTuple):
    """Each row's scores and number of steps, and the rows that did not stop early."""

    scores: np.ndarray
    steps: np.ndarray
    undecided: np.ndarray


def follow(
    plan: Plan, ask: Callable[[int, np.ndarray, np.ndarray], None], n_rows: int
) -> Outcome:
    """Run a plan; ``ask(stage, rows, out)`` adds a stage's outputs to ``out[rows]``.

    A row that stops gets the estimate of its final scores, and the others their sums.
    """
    n_slots, n_classes = plan.slopes.shape[1], len(plan.bias)
    seen, scores = np.zeros((n_slots, n_rows, n_classes)), np.empty((n_rows, n_classes))
    rows, steps = np.arange(n_rows), np.full(n_rows, len(plan.order))
    waiting = np.full(len(plan.reach), True)
    for step, stage in enumerate(plan.order):
        ask(stage, rows, seen[stage % n_slots])
        if step == len(plan.limits):
            break
        waiting[stage] = False
        slots = plan.order[: min(step + 1, n_slots)] % n_slots
        rest = plan.reach[waiting].sum() + ROUNDING * plan.reach.sum()
        rule = plan.slopes[step], plan.intercepts[step], plan.limits[step]
        stops = _stop(seen, rows, slots, *rule, plan.bias, plan.reach, rest, scores)
        steps[rows[stops]] = step + 1
        if not len(rows := rows[~stops]):
            break
    scores[rows] = seen[:, rows].sum(axis=0)  # in the pool's order, to round as it does
    return Outcome(scores, steps, rows)


def follow_table(plan: Plan, outputs: np.ndarray) -> Outcome:
    """Run a plan on outputs that are known, as (n_stages, n_rows, n_classes)."""

    def ask(stage: int, rows: np.ndarray, out: np.ndarray) -> None:
        out[rows] += outputs[stage, rows]

    return follow(plan, ask, outputs.shape[1])


@kernel
def _stop(
    seen: np.ndarray,
    rows: np.ndarray,
    slots: np.ndarray,
    slopes: np.ndarray,
    intercepts: np.ndarray,
    limits: np.ndarray,
    bias: np.ndarray,
    reach: np.ndarray,
    rest: float,
    scores: np.ndarray,
) -> np.ndarray:
    """Tell which of the rows stop, and write their estimates into ``scores``."""
    n_classes, stops = len(bias), np.zeros(len(rows), np.bool_)
    tally, estimate = np.empty(n_classes), np.empty(n_classes)
    for i in range(len(rows)):
        row, total, doubt = np.uintp(rows[i]), 0.0, 0.0
        for c in range(n_classes):
            tally[c], estimate[c] = bias[c], bias[c] + intercepts[c]
        for slot in slots:
            said, slope = 0.0, slopes[slot]
            for c in range(n_classes):
                value = seen[np.uintp(slot), row, c]
                tally[c] += value
                estimate[c] += slope * value
                said += abs(value)
            total += said
            if said == 0:
                # The lead must hold whatever a member that failed would have told of
                # the others. Its own vote, a slope of 1, is gone from the final scores.
                doubt += abs(slope - 1) * reach[slot]
        top, best = np.uintp(0), estimate[0]
        for c in range(1, n_classes):
            top = np.uintp(c) if estimate[c] > best else top
            best = max(best, estimate[c])
        n_beaten, ahead = 0, tally[top] - rest
        for c in range(n_classes):
            lead = max(best - estimate[c] - doubt, 0.0)
            # Members that are alike move a lead only by what they give the two classes.
            given = seen[0, row, top] + seen[0, row, c] if len(seen) == 1 else total
            is_clear = lead * lead * total > given * limits[c] * limits[c]
            n_beaten += is_clear | (ahead > tally[c])
        if total > 0 and n_beaten == n_classes - 1:
            stops[i] = True
            for c in range(n_classes):
                scores[row, c] = estimate[c] - bias[c]
    return stops


def certain_plan(costs: np.ndarray, reach: np.ndarray, bias: np.ndarray) -> Plan:
    """Return the plan that needs no rows: it stops when the rest cannot matter."""
    order = np.argsort(-per_cost(reach, costs), kind="stable")
    stretch = reach.sum() / reach[order].cumsum()[:-1]
    zeros = np.zeros((len(stretch), len(bias)))
    slopes = np.outer(stretch, np.ones(len(order)))
    return Plan(order, reach, bias, slopes, zeros, zeros + np.inf)


def empty_plan(bias: np.ndarray) -> Plan:
    """Return the plan that asks nobody, and so leaves every row undecided."""
    none = np.empty((0, len(bias)))
    return Plan(np.empty(0, np.intp), np.empty(0), bias, np.empty((0, 1)), none, none)


def per_cost(worth: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return the worth of a unit of cost; what is free comes first."""
    return np.divide(worth, costs, out=np.full(len(costs), np.inf), where=costs > 0)
