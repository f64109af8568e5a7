"""The running total of a subset's votes or probabilities."""

from copy import copy

import numpy as np

from skdiversity._core.jit import kernel
from skdiversity._core.memory import check_fits
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._search.criterion import RunningSum

# Supports closer than this share of the total weight are tied.
SUPPORT_TOLERANCE = 1e-12


class SupportTally(RunningSum):
    """Per row: each class's ``support``, the ``total`` weight and the ``voters``."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.shape = len(evidence.y), len(evidence.classes)
        check_fits(self.shape, 24, "The table of votes", "Select on fewer rows.")
        self._everywhere = np.ones(len(evidence.y), bool)
        super().__init__()

    def clear(self) -> None:
        self.support = np.zeros(self.shape)
        self.total = np.zeros(self.shape[0])
        self.voters = np.zeros(self.shape[0], np.intp)

    def add(self, member: int, times: int) -> None:
        evidence = self.evidence
        weight = times * evidence.vote_weights[member]
        if weight == 0:
            return
        present = (
            self._everywhere if evidence.mask is None else evidence.mask[:, member]
        )
        amounts = weight * present
        self.total += amounts
        self.voters += times * present
        if (probas := evidence.soft_outputs) is None:
            _add_votes(self.support, evidence.codes[:, member], amounts)
        else:
            _add_probas(self.support, probas[:, member], amounts)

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
        evidence = self.evidence
        covered = np.full(len(moved), evidence.row_weights @ (self.voters > 0))
        edge = np.flatnonzero(self.voters == (0 if sign > 0 else 1))
        change = evidence.ballots.presence(edge, evidence.row_weights)[moved]
        covered += sign * change * (evidence.vote_weights[moved] > 0)
        voiceless = np.full(len(moved), np.inf)
        return np.divide(sums, covered, out=voiceless, where=covered > 1e-12)


def winners(shares: np.ndarray) -> np.ndarray:
    """Return each row's class of most support; a tie goes to the lowest class."""
    top = shares.max(axis=1, keepdims=True)
    return (shares >= top - SUPPORT_TOLERANCE).argmax(axis=1)


@kernel
def _add_votes(support: np.ndarray, votes: np.ndarray, amounts: np.ndarray) -> None:
    for row in range(len(votes)):
        support[row, votes[row]] += amounts[row]


@kernel
def _add_probas(support: np.ndarray, probas: np.ndarray, amounts: np.ndarray) -> None:
    for row in range(len(probas)):
        if amounts[row] != 0:
            for label in range(support.shape[1]):
                support[row, label] += amounts[row] * probas[row, label]
