"""Metrics of the predicted labels, such as F1, computed for all moves at once.

They need three sums per class: the weights of its true rows, of the rows predicted as
it, and of its true positives. A row whose prediction no move can change is counted only
once.
"""

import numpy as np

from skdiversity._core.jit import kernel
from skdiversity._core.memory import batches
from skdiversity._core.validation import SUM_TOLERANCE
from skdiversity._predictions import TIE_TOLERANCE
from skdiversity.selection._criteria.base import Incremental
from skdiversity.selection._criteria.running_votes import RunningVotes
from skdiversity.selection._criteria.space import SearchSpace


class Confusion(Incremental):
    """One minus accuracy, balanced accuracy or F1, on the rows that have a voter.

    F1 is that of the class at ``positive``, or else the mean over classes.
    """

    def __init__(self, space: SearchSpace, kind: str, positive: int | None) -> None:
        self.space, self._kind, self._positive = space, kind, positive
        self._running = RunningVotes(space)
        # A decision threshold is equivalent to an offset for the first class, as a
        # fraction of the total weight.
        self._head_start = np.zeros(space.predictions.n_classes)
        if space.threshold is not None:
            self._head_start[0] = 2 * (space.threshold - TIE_TOLERANCE) - 1

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        true, said, both = self._counts(members, moved, sign)
        with np.errstate(invalid="ignore"):
            if self._kind == "accuracy":
                scores = both.sum(axis=0) / true.sum(axis=0)
            else:
                sizes = (true + said) / 2 if self._kind == "f1" else true
                rates = np.nan_to_num(both / sizes)
                means = rates.sum(axis=0) / (sizes > 0).sum(axis=0)
                scores = means if self._positive is None else rates[self._positive]
        return np.where(true.any(axis=0), 1 - scores, np.inf)

    def _counts(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        space, running, predictions = self.space, self._running, self.space.predictions
        running.move_to(members)
        steps, n_classes = sign * space.vote_weights[moved], predictions.n_classes
        swing = 1 + SUM_TOLERANCE + abs(self._head_start[0])
        counts = np.zeros((3, n_classes + 1, len(moved)))
        settled = np.zeros((3, n_classes + 1))
        for rows in batches(predictions.n_samples, len(moved) * n_classes):
            _count(
                running.support[rows] + running.total[rows, None] * self._head_start,
                running.total[rows],
                running.voters[rows],
                predictions.truth[rows],
                predictions.row_weights[rows],
                space.votes.table[rows],
                np.zeros((0, 0, 0)) if space.probas is None else space.probas[rows],
                moved,
                steps,
                self._head_start,
                swing * np.abs(steps).max(),
                TIE_TOLERANCE,
                settled,
                counts,
            )
        return counts + settled[:, :, None]


@kernel
def _count(
    support: np.ndarray,
    total: np.ndarray,
    voters: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    probas: np.ndarray,
    moved: np.ndarray,
    steps: np.ndarray,
    head_start: np.ndarray,
    reach: float,
    tolerance: float,
    settled: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add each row to ``settled``, or to ``counts`` if a move can change its label."""
    n_classes, soft = support.shape[1], len(probas) > 0
    rivals = np.empty(n_classes, np.intp)
    # In hard voting, members with the same weight and vote have the same effect.
    last_step, last_winner = np.empty(n_classes + 2), np.empty(n_classes + 2, np.intp)
    for row in range(len(truth)):
        true, weight, own = truth[row], weights[row], support[row]
        n_rivals, low = 0, own.max() - reach
        for label in range(n_classes):
            if own[label] >= low:
                rivals[n_rivals] = label
                n_rivals += 1
        if n_rivals == 1 and total[row] > reach:
            settled[0, true] += weight
            settled[1, rivals[0]] += weight
            settled[2, true] += weight * (rivals[0] == true)
            continue
        last_step[:] = np.nan
        for k, member in enumerate(moved):
            vote = table[row, member]
            step = steps[k] if vote < n_classes else 0.0
            if voters[row] + np.sign(step) == 0:
                continue
            if soft or last_step[vote] != step:
                top, slack = -np.inf, tolerance * (total[row] + step)
                for place in range(n_rivals):
                    label = rivals[place]
                    given = probas[row, member, label] if soft else label == vote
                    value = own[label] + step * (np.float64(given) + head_start[label])
                    if value > top + slack:
                        top, last_winner[vote] = value, label
                last_step[vote] = step
            winner = last_winner[vote]
            counts[0, true, k] += weight
            counts[1, winner, k] += weight
            counts[2, true, k] += weight * (winner == true)
