"""The stopping rule shared by all forms of early exit.

A pool's scores, one per class, are the sum of the outputs of its stages. A stage is a
member or a block of members. After each stage, a linear function of the outputs so far
estimates the final scores. A row stops when its top class leads every other by more
than a limit, or by more than the remaining stages can add.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skdiversity._core.jit import kernel

# The limit on the disagreement within each class, as a multiple of max_disagreement.
CLASS_FACTOR = 4
ROUNDING = 1e-9


class Plan(NamedTuple):
    """The order of the stages and the rule for stopping. It is stored as a dict.

    Parameters
    ----------
    order : the stages, in evaluation order.
    reach : (n_stages,) the most that each stage can add to a lead; infinite if unknown.
    bias : (n_classes,) added to the scores before they are compared, to apply a
        decision threshold.
    slopes : (n_checks, n_stages) the coefficients of the outputs in the estimate. A
        single column means that the stages are exchangeable and only their sum is kept.
    intercepts : (n_checks, n_classes) the intercepts of the estimate.
    limits : (n_checks, n_classes) the lead that is needed over each competing class.
    """

    order: np.ndarray
    reach: np.ndarray
    bias: np.ndarray
    slopes: np.ndarray
    intercepts: np.ndarray
    limits: np.ndarray

    def first(self, n_steps: int) -> "Plan":
        """Return the plan truncated to its first ``n_steps`` steps."""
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

    A row that stops early gets the estimate of its final scores. Any other row gets the
    sum of its outputs.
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
    # Summing in the pool's order reproduces its rounding.
    scores[rows] = seen[:, rows].sum(axis=0)
    return Outcome(scores, steps, rows)


def follow_table(plan: Plan, outputs: np.ndarray) -> Outcome:
    """Run a plan on precomputed outputs of shape (n_stages, n_rows, n_classes)."""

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
    """Return a mask of the rows that stop, and write their estimates to ``scores``."""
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
                # This member failed, so the lead must hold whatever its vote would have
                # implied about the others. The vote itself, which accounts for a slope
                # of 1, is also absent from the final scores.
                doubt += abs(slope - 1) * reach[slot]
        top, best = np.uintp(0), estimate[0]
        for c in range(1, n_classes):
            top = np.uintp(c) if estimate[c] > best else top
            best = max(best, estimate[c])
        n_beaten, ahead = 0, tally[top] - rest
        for c in range(n_classes):
            lead = max(best - estimate[c] - doubt, 0.0)
            # Exchangeable members change the lead between two classes only through
            # their votes for those two.
            given = seen[0, row, top] + seen[0, row, c] if len(seen) == 1 else total
            is_clear = lead * lead * total > given * limits[c] * limits[c]
            n_beaten += is_clear | (ahead > tally[c])
        if total > 0 and n_beaten == n_classes - 1:
            stops[i] = True
            for c in range(n_classes):
                scores[row, c] = estimate[c] - bias[c]
    return stops


def certain_plan(costs: np.ndarray, reach: np.ndarray, bias: np.ndarray) -> Plan:
    """Return a plan that stops only when the label is certain, so needs no data."""
    order = np.argsort(-per_cost(reach, costs), kind="stable")
    stretch = reach.sum() / reach[order].cumsum()[:-1]
    zeros = np.zeros((len(stretch), len(bias)))
    slopes = np.outer(stretch, np.ones(len(order)))
    return Plan(order, reach, bias, slopes, zeros, zeros + np.inf)


def empty_plan(bias: np.ndarray) -> Plan:
    """Return a plan that evaluates no stage, and so leaves every row undecided."""
    none = np.empty((0, len(bias)))
    return Plan(np.empty(0, np.intp), np.empty(0), bias, np.empty((0, 1)), none, none)


def per_cost(worth: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return the worth per unit of cost, which is infinite where the cost is zero."""
    return np.divide(worth, costs, out=np.full(len(costs), np.inf), where=costs > 0)
