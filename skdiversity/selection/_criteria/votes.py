"""The members' votes, laid out so that one row is read for all members at once."""

import numpy as np

from skdiversity._core.jit import lean_kernel
from skdiversity._core.memory import IN_CACHE, batches
from skdiversity._predictions import Predictions


class VoteMatrix:
    """A row-major copy of the codes, with ``absent`` wherever the mask is False."""

    def __init__(self, predictions: Predictions) -> None:
        codes, mask = predictions.codes, predictions.mask
        self.absent = predictions.n_classes + 1  # after the class that no member knows
        self._masked, self._weights = mask is not None, predictions.row_weights
        self.table = np.empty(codes.shape, np.min_scalar_type(self.absent))
        for rows in batches(len(codes), codes.shape[1], IN_CACHE):
            self.table[rows] = codes[rows]
            if mask is not None:
                np.copyto(self.table[rows], self.absent, where=~mask[rows])

    def matches(self, rows: np.ndarray, labels: np.ndarray | int) -> np.ndarray:
        """Return, per member, the weight of the ``rows`` where it votes ``labels``."""
        n_members = self.table.shape[1]
        wanted = np.full(len(rows), labels, self.table.dtype)
        amounts, totals = self._weights[rows], np.zeros(n_members)
        counts = np.zeros(n_members, np.uint8)
        for part in batches(len(rows), n_members):
            _add_matches(
                self.table, rows[part], wanted[part], amounts[part], counts, totals
            )
        return totals

    def presence(self, rows: np.ndarray) -> np.ndarray:
        """Return, per member, the weight of the ``rows`` where it may vote."""
        present = np.full(self.table.shape[1], self._weights[rows].sum())
        return present - self.matches(rows, self.absent) if self._masked else present

    def match_rates(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return each member's rate of voting ``labels`` on its ``rows``, or 0."""
        matched = self.matches(rows, labels)
        return np.divide(matched, self.presence(rows), out=matched, where=matched > 0)


@lean_kernel
def _add_matches(
    table: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    amounts: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
) -> None:
    # Consecutive rows of equal weight are counted in uint8, which vectorises best.
    # The counts come in as zeros, and leave so.
    run = 0
    for k in range(len(rows)):
        votes, label, amount = table[rows[k]], labels[k], amounts[k]
        for member in range(len(counts)):
            counts[member] += votes[member] == label
        run += 1
        if run == 255 or k + 1 == len(rows) or amounts[k + 1] != amount:
            for member in range(len(counts)):
                totals[member] += amount * counts[member]
                counts[member] = 0
            run = 0
