"""The log-loss of a weighted mean, for every single move at once."""

import numpy as np

from skdiversity._core.jit import kernel
from skdiversity._core.memory import check_fits
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._search.ballots import pieces
from skdiversity.selection._search.criterion import Incremental
from skdiversity.selection._search.tally import SupportTally

# Probabilities are raised to this floor, which lies well above rounding errors.
FLOOR = 1e-12
_SMALL_PRODUCT = 1e-150  # times FLOOR ** 12, it does not yet underflow


class LogLoss(Incremental):
    """Log-loss on the rows where the subset has a voter."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.tally = SupportTally(evidence)
        self._order = np.argsort(evidence.row_weights, kind="stable")
        self._known = evidence.y >= 0
        self._true_cells = np.arange(len(evidence.y)), np.maximum(evidence.y, 0)
        check_fits(evidence.codes.shape, 8, "Log-loss", "Select on fewer rows.")
        # Each member's support for the true class: all that log-loss reads.
        if (probas := evidence.soft_outputs) is None:
            self._given = evidence.ballots.table == evidence.truth[:, None]
        else:
            rows, labels = self._true_cells
            self._given = np.ascontiguousarray(probas[rows, :, labels])
            self._given[~self._known] = 0

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        evidence, tally, ballots = self.evidence, self.tally, self.evidence.ballots
        tally.move_to(members)
        own = tally.support[self._true_cells] * self._known
        sums = np.zeros(evidence.pool_size)
        for part in pieces(len(own), evidence.pool_size, 2**24):
            _add_logs(
                self._order[part],
                evidence.row_weights,
                own,
                tally.total,
                tally.voters,
                sign * evidence.vote_weights,
                self._given,
                ballots.table,
                ballots.absent,
                sums,
            )
        return tally.mean(-sums[moved], moved, sign)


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
    sums: np.ndarray,
) -> None:
    # A run of rows of equal weight is multiplied up, and pays for few logarithms.
    products = np.ones(len(steps))
    for k, row in enumerate(rows):
        votes, shares = table[row], given[row]
        support, weight, count = own[row], total[row], float(voters[row])
        for member in range(len(steps)):
            step = steps[member] * (votes[member] != absent)
            share = (support + step * shares[member]) / (weight + step)
            share = share if share > FLOOR else FLOOR
            left = count + (1.0 if step > 0 else 0.0) - (1.0 if step < 0 else 0.0)
            products[member] *= share if left > 0 else 1.0
        run_ends = k + 1 == len(rows) or weights[rows[k + 1]] != weights[row]
        if run_ends or k % 12 == 0:
            for member in range(len(steps)):
                if run_ends or products[member] < _SMALL_PRODUCT:
                    sums[member] += weights[row] * np.log(products[member])
                    products[member] = 1.0
