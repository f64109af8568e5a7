"""The error rate of a weighted sum, computed for all moves at once.

A row is classified correctly when the true class has a positive lead over every other
class. One move changes a lead by at most one member's weight, so only near-ties need to
be examined.
"""

import numpy as np

from skdiversity._core.jit import inline, kernel
from skdiversity._core.memory import batches
from skdiversity._core.validation import SUM_TOLERANCE
from skdiversity._predictions import TIE_TOLERANCE
from skdiversity.selection._criteria.base import Incremental
from skdiversity.selection._criteria.running_votes import RunningVotes
from skdiversity.selection._criteria.space import SearchSpace


class Accuracy(Incremental):
    """Accuracy, as the error rate on the rows where the subset has a voter."""

    def __init__(self, space: SearchSpace) -> None:
        self.space = space
        self.running = RunningVotes(space)

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        space, running = self.space, self.running
        running.move_to(members)
        table, probas = space.votes.table, space.probas
        steps = sign * space.vote_weights
        reach = space.vote_weights[moved].max()
        slack = TIE_TOLERANCE * (space.vote_weights[members].sum() + reach)
        if probas is None and not members:
            return np.where(steps > 0, space.errors, np.inf)[moved]
        right = np.zeros(space.pool_size)
        adds_many = sign > 0 and 4 * len(moved) > space.pool_size
        row_cells = space.pool_size * (1 if probas is None else probas.shape[2])
        for part in batches(len(table), row_cells + running.shape[1]):
            support, truth = running.support[part], space.predictions.truth[part]
            weights = space.predictions.row_weights[part]
            close = np.empty(len(truth), np.intp)
            count, settled = _close_rows(
                support, running.total[part], truth, weights, reach + 2 * slack, close
            )
            right += settled
            state = close[:count], support, truth, weights, slack, steps, table[part]
            if probas is None:
                _count_votes(*state, right)
            elif adds_many and space.residuals is not None:
                true, starts, *entries = space.residuals
                _count_residuals(*state, true[part], starts[part], *entries, right)
            else:
                _count_probas(*state, probas[part], np.unique(moved), right)
        rates = running.mean(right[moved], moved, sign)
        return np.where(np.isinf(rates), np.inf, 1 - rates)


@kernel
def _close_rows(
    support: np.ndarray,
    total: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    reach: float,
    close: np.ndarray,
) -> tuple[int, float]:
    """Write to ``close`` the rows whose correctness one move can change.

    Return their number, and the total weight of the rows that stay correct after any
    move.
    """
    count, settled = 0, 0.0
    for row in range(len(truth)):
        if truth[row] == support.shape[1] or weights[row] == 0:
            continue
        own = support[row, truth[row]]
        # An upper bound on the strongest other class, which settles most rows.
        rival = total[row] * (1 + SUM_TOLERANCE) - own
        if own - rival <= reach:
            rival = 0.0
            for label in range(support.shape[1]):
                if label != truth[row]:
                    rival = max(rival, support[row, label])
        if own - rival > reach:
            settled += weights[row]
        elif own - rival >= -reach:
            close[count] = row
            count += 1
    return count, settled


@inline
def _fill_leads(
    support: np.ndarray, true: int, slack: float, leads: np.ndarray
) -> None:
    """Write the true class's lead over each class, positive if it wins their tie.

    The entry of the true class itself is its lead over zero, because it needs some
    support to win.
    """
    for label in range(len(support)):
        leads[label] = (
            support[true] - support[label] + (slack if label > true else -slack)
        )
    leads[true] = support[true] - slack


@kernel
def _count_votes(
    rows: np.ndarray,
    support: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    slack: float,
    steps: np.ndarray,
    table: np.ndarray,
    right: np.ndarray,
) -> None:
    n_classes = support.shape[1]
    leads = np.empty(n_classes)
    # After a vote for a label, the row is correct if low < the member's step < high.
    low, high = np.empty(n_classes + 2), np.empty(n_classes + 2)
    reach = np.abs(steps).max()
    for row in rows:
        true, weight, votes = truth[row], weights[row], table[row]
        _fill_leads(support[row], true, slack, leads)
        rival = leads.argmin()
        least, leads[rival] = leads[rival], np.inf
        second, leads[rival] = leads.min(), least
        if second > reach and rival != true:  # usually only two classes compete
            for member in range(len(steps)):
                gain = steps[member] if votes[member] == true else 0.0
                gain = -steps[member] if votes[member] == rival else gain
                right[member] += weight if least + gain > 0 else 0.0
            continue
        for label in range(n_classes + 2):
            others = second if label == rival else least
            low[label] = -np.inf if others > 0 else np.inf
            high[label] = leads[label] if label < n_classes else np.inf
        low[true], high[true] = -least, np.inf
        for member in range(len(steps)):
            vote, step = votes[member], steps[member]
            right[member] += weight * ((low[vote] < step) & (step < high[vote]))


@kernel
def _count_probas(
    rows: np.ndarray,
    support: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    slack: float,
    steps: np.ndarray,
    table: np.ndarray,
    probas: np.ndarray,
    moved: np.ndarray,
    right: np.ndarray,
) -> None:
    n_classes = support.shape[1]
    leads = np.empty(n_classes)
    rivals = np.empty(n_classes, np.uintp)
    reach = np.abs(steps).max()
    for row in rows:
        true = truth[row]
        _fill_leads(support[row], true, slack, leads)
        count = 0
        for label in range(n_classes):
            if label != true and leads[label] <= reach:
                rivals[count] = label
                count += 1
        for member in moved:
            step = steps[member] if table[row, member] < n_classes else 0.0
            own = probas[row, member, true]
            least = leads[true] + step * own
            for k in range(count):
                other = np.float64(probas[row, member, rivals[k]])
                least = min(least, leads[rivals[k]] + step * (own - other))
            right[member] += weights[row] * (least > 0)


@kernel
def _count_residuals(
    rows: np.ndarray,
    support: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    slack: float,
    steps: np.ndarray,
    table: np.ndarray,
    residuals: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
    right: np.ndarray,
) -> None:
    """Like ``_count_probas`` for additions, but reads only non-zero probabilities."""
    size, n_classes = len(steps), support.shape[1]
    leads, least, reach = np.empty(n_classes), np.empty(size), steps.max()
    for row in rows:
        true, votes, own, weight = truth[row], table[row], residuals[row], weights[row]
        _fill_leads(support[row], true, slack, leads)
        least[:] = leads.min()
        ceiling = least[0] + reach * (1 + SUM_TOLERANCE)  # no greater lead can matter
        for label in range(n_classes):
            lead = leads[label]
            if lead < ceiling:
                for entry in range(starts[row, label], starts[row, label + 1]):
                    j = members[entry]
                    least[j] = min(least[j], lead - steps[j] * values[entry])
        for member in range(size):
            gain = steps[member] * (1 + own[member]) * (votes[member] < n_classes)
            right[member] += weight * (least[member] + gain > 0)
