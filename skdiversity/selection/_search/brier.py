"""The Brier score of a weighted mean, which is quadratic in the members.

With r_i the output of member i less the one-hot truth, G_ij the mean of r_i . r_j
over rows, and w the weights of a subset, the score is w'Gw / (sum w)^2.
"""

from functools import cached_property

import numpy as np

from skdiversity._core.memory import check_fits
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._search.ballots import pieces
from skdiversity.selection._search.criterion import Incremental, RunningSum

_BLOCK_CELLS = 2**20
# Room for the rows of G is checked this many cells ahead.
_CELLS_AHEAD = 2**24


class VoteBrier(Incremental, RunningSum):
    """The Brier score of vote shares. It computes only the rows of G that it needs."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._rows: dict[int, np.ndarray] = {}
        self._room = 0
        super().__init__()

    def expect(self, size: int) -> None:
        pool_size = self.evidence.pool_size
        if min(size, pool_size) > self._room:
            room = min(pool_size, max(size, self._room + _CELLS_AHEAD // pool_size))
            check_fits(
                (room - len(self._rows), pool_size),
                8,
                "The Brier score's table, which also breaks ties,",
                "Use a smaller pool, or search='forward' for fewer members.",
            )
            self._room = room

    def clear(self) -> None:
        self.products = np.zeros(self.evidence.pool_size)  # Gw

    def add(self, member: int, times: int) -> None:
        if member not in self._rows:
            self.expect(len(self._rows) + 1)
            self._rows[member] = self._sums(member) / self._shared_weight(member)
        self.products += times * self.evidence.vote_weights[member] * self._rows[member]

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        self.expect(len(members))
        self.move_to(members)
        weights = self.evidence.vote_weights[members]
        step = sign * self.evidence.vote_weights[moved]
        squares = weights @ self.products[members]
        squares += step * (2 * self.products[moved] + step * self.diagonal[moved])
        total = (weights.sum() + step) ** 2
        voiceless = np.full(len(moved), np.inf)
        return np.divide(squares, total, out=voiceless, where=total > 0)

    @cached_property
    def diagonal(self) -> np.ndarray:
        return 2 * self.evidence.errors

    def _sums(self, member: int) -> np.ndarray:
        # For votes, r_i . r_j is 1 if both are wrong, and 2 if wrong in the same way.
        evidence = self.evidence
        ballots, weights = evidence.ballots, evidence.row_weights
        votes = evidence.codes[:, member]
        wrong = votes != evidence.truth
        if evidence.mask is not None:
            wrong &= evidence.mask[:, member]
        rows = np.flatnonzero(wrong)
        right = ballots.matches(rows, evidence.truth[rows], weights)
        same = ballots.matches(rows, votes[rows], weights)
        return ballots.presence(rows, weights) - right + same

    def _shared_weight(self, member: int) -> np.ndarray | float:
        evidence = self.evidence
        if evidence.mask is None:
            return 1.0
        rows = np.flatnonzero(evidence.mask[:, member])
        return evidence.ballots.presence(rows, evidence.row_weights)


class ProbaBrier(VoteBrier):
    """The Brier score of mean probabilities, with all of G from one matrix product."""

    def __init__(self, evidence: Evidence, probas: np.ndarray) -> None:
        super().__init__(evidence)
        self._gram = _residual_products(evidence, probas)

    @cached_property
    def diagonal(self) -> np.ndarray:
        rows = np.arange(len(self.evidence.y))
        own_weight = self.evidence.ballots.presence(rows, self.evidence.row_weights)
        return self._gram.diagonal() / own_weight

    def _sums(self, member: int) -> np.ndarray:
        return self._gram[member]


def _residual_products(evidence: Evidence, probas: np.ndarray) -> np.ndarray:
    n_rows, n_members, n_classes = probas.shape
    cure = "Select from a smaller pool, or combine by vote."
    check_fits((n_members, n_members), 24, "The Brier criterion's matrix", cure)
    gram = np.zeros((n_members, n_members))
    width = n_classes + bool((evidence.y < 0).any())
    cells = max(_BLOCK_CELLS, n_members**2)
    for rows in pieces(n_rows, n_members * width, min(cells, 2**34 // n_members)):
        truth = evidence.truth[rows]
        residuals = np.zeros((n_members, len(truth), width))
        residuals[:, :, :n_classes] = probas[rows].transpose(1, 0, 2)
        residuals[:, np.arange(len(truth)), truth] -= 1
        if evidence.sample_weight is not None:
            residuals *= np.sqrt(evidence.row_weights[rows] * n_rows)[:, None]
        if evidence.mask is not None:
            residuals[~evidence.mask[rows].T] = 0
        flat = residuals.reshape(n_members, -1)
        gram += flat @ flat.T
    return gram / n_rows
