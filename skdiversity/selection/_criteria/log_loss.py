"""The log-loss of a weighted mean, computed for all moves at once."""

import numpy as np

from skdiversity._core.jit import kernel
from skdiversity._core.memory import batches
from skdiversity.selection._criteria.base import Incremental
from skdiversity.selection._criteria.running_votes import RunningVotes
from skdiversity.selection._criteria.space import SearchSpace

# Probabilities below this value, which is well above rounding error, count as zero.
FLOOR = 1e-12
_SMALL_PRODUCT = 1e-150  # times 1e-16 ** 9, it does not yet underflow


class LogLoss(Incremental):
    """Log-loss on the rows where the subset has a voter.

    A probability below ``FLOOR`` counts as ``floor``.
    """

    def __init__(self, space: SearchSpace, floor: float = FLOOR) -> None:
        self.space, self._floor = space, floor
        truth, n_classes = space.predictions.truth, space.predictions.n_classes
        self._order = np.argsort(space.predictions.row_weights, kind="stable")
        known = truth < n_classes
        rows, labels = np.arange(len(truth)), truth * known
        # Each member's support for the true class: all that log-loss reads.
        if (probas := space.probas) is None:
            self._given = space.votes.table == truth[:, None]
        else:
            self._given = np.ascontiguousarray(probas[rows, :, labels])
            self._given[~known] = 0
        self.running = RunningVotes(space, self._given[:, :, None])

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        space, running, votes = self.space, self.running, self.space.votes
        running.move_to(members)
        own = running.support.ravel()
        sums, steps = np.zeros(space.pool_size), sign * space.vote_weights
        for part in batches(len(own), 4 * space.pool_size):
            _add_logs(
                self._order[part],
                space.predictions.row_weights,
                own,
                running.total,
                running.voters,
                steps,
                self._given,
                votes.table,
                votes.absent,
                space.predictions.mask is None and bool((steps == 1).all()),
                self._floor,
                sums,
            )
        return running.mean(-sums[moved], moved, sign)


@kernel
def _add_logs(
    rows: np.ndarray,
    weights: np.ndarray,
    own: np.ndarray,
    total: np.ndarray,
    voters: np.ndarray,
    steps: np.ndarray,
    given: np.ndarray,
    table: np.ndarray,
    absent: int,
    all_alike: bool,
    floor: float,
    sums: np.ndarray,
) -> None:
    # Multiply the probabilities of consecutive rows of equal weight, so that few
    # logarithms are needed.
    products = np.ones(len(steps))
    for k, row in enumerate(rows):
        votes, shares = table[row], given[row]
        support, weight, count = own[row], total[row], float(voters[row])
        if all_alike:  # one division serves the row
            kept, added = support / (weight + 1), 1 / (weight + 1)
            for member in range(len(steps)):
                share = kept + added * shares[member]
                products[member] *= share if share > FLOOR else floor
        else:
            for member in range(len(steps)):
                step = steps[member] * (votes[member] != absent)
                share = (support + step * shares[member]) / (weight + step)
                share = share if share > FLOOR else floor
                left = count + (1.0 if step > 0 else 0.0) - (1.0 if step < 0 else 0.0)
                products[member] *= share if left > 0 else 1.0
        run_ends = k + 1 == len(rows) or weights[rows[k + 1]] != weights[row]
        if run_ends or k % 9 == 0:
            for member in range(len(steps)):
                if run_ends or products[member] < _SMALL_PRODUCT:
                    sums[member] += weights[row] * np.log(products[member])
                    products[member] = 1.0
