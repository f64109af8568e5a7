"""The running total of a subset's votes, probabilities or values."""

from copy import copy

import numpy as np

from skdiversity.selection._criteria.base import RunningSum
from skdiversity.selection._criteria.space import SearchSpace


class RunningVotes(RunningSum):
    """Per row: each class's ``support``, the ``total`` weight and the ``voters`` count.

    If ``terms`` of shape (n_rows, n_members, n_columns) is given, it is summed instead
    of the members' outputs.
    """

    def __init__(self, space: SearchSpace, terms: np.ndarray | None = None) -> None:
        self.space, given = space, space.predictions
        self._terms = terms = space.terms if terms is None else terms
        self.shape = (
            given.n_samples,
            given.n_classes if terms is None else terms.shape[2],
        )
        self._everywhere = np.ones(self.shape[0], bool)
        self._row_starts = np.arange(self.shape[0]) * self.shape[1]
        super().__init__()

    def clear(self) -> None:
        self.support = np.zeros(self.shape)
        self.total = np.zeros(self.shape[0])
        self.voters = np.zeros(self.shape[0], np.intp)

    def add(self, member: int, times: int) -> None:
        space, mask = self.space, self.space.predictions.mask
        weight = times * space.vote_weights[member]
        if weight == 0:
            return
        present = self._everywhere if mask is None else mask[:, member]
        amounts = weight * present
        self.total += amounts
        self.voters += times * present
        if (terms := self._terms) is None:
            cells = self._row_starts + space.predictions.codes[:, member]
            np.add.at(self.support.reshape(-1), cells, amounts)
        else:
            added = np.multiply(terms[:, member], weight, dtype=np.float64)
            self.support += (
                added if mask is None else np.where(present[:, None], added, 0)
            )

    def shares_with(self, member: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that would have a voter with ``member``, and their shares."""
        draft = copy(self)
        draft.support, draft.total = self.support.copy(), self.total.copy()
        draft.voters = self.voters.copy()
        draft.add(member, 1)
        rows = np.flatnonzero(draft.voters)
        return rows, draft.support[rows] / draft.total[rows, None]

    def mean(self, sums: np.ndarray, moved: np.ndarray, sign: int) -> np.ndarray:
        """Divide by the weight of the rows that have a voter after each move.

        Where there is no such row, the result is infinite.
        """
        space, weights = self.space, self.space.predictions.row_weights
        if self.voters.min() > (sign < 0):  # every row keeps a voter
            return sums / weights.sum()
        covered = np.full(len(moved), weights @ (self.voters > 0))
        edge = np.flatnonzero(self.voters == (0 if sign > 0 else 1))
        change = space.votes.presence(edge)[moved]
        covered += sign * change * (space.vote_weights[moved] > 0)
        voiceless = np.full(len(moved), np.inf)
        return np.divide(sums, covered, out=voiceless, where=covered > 1e-12)
