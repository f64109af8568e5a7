"""The Brier score of a weighted mean, which is quadratic in the members.

With r_i the output of member i less the one-hot truth, G_ij the mean of r_i . r_j
over rows, and w the weights of a subset, the score is w'Gw / (sum w)^2. So is the
squared error of regressors, whose r_i is the value less the target.
"""

from functools import cached_property
from typing import Any

import numpy as np

from skdiversity._core.memory import BATCH, IN_CACHE, batches, check_fits
from skdiversity._predictions import Predictions
from skdiversity.selection._criteria.base import Incremental, RunningSum
from skdiversity.selection._criteria.space import SearchSpace


class VoteBrier(Incremental, RunningSum):
    """The Brier score of vote shares. It computes only the rows of G that it needs."""

    def __init__(self, space: SearchSpace) -> None:
        self.space = space
        self._rows: dict[int, np.ndarray] = {}
        super().__init__()

    def clear(self) -> None:
        self.products = np.zeros(self.space.pool_size)  # Gw

    def add(self, member: int, times: int) -> None:
        if member not in self._rows:
            self._rows[member] = self._sums(member) / self._shared_weight(member)
        self.products += times * self.space.vote_weights[member] * self._rows[member]

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        self.move_to(members)
        weights = self.space.vote_weights[members]
        step = sign * self.space.vote_weights[moved]
        squares = weights @ self.products[members]
        squares += step * (2 * self.products[moved] + step * self.diagonal[moved])
        total = (weights.sum() + step) ** 2
        voiceless = np.full(len(moved), np.inf)
        return np.divide(squares, total, out=voiceless, where=total > 0)

    @cached_property
    def diagonal(self) -> np.ndarray:
        return 2 * self.space.errors

    def _sums(self, member: int) -> np.ndarray:
        # For votes, r_i . r_j is 1 if both are wrong, and 2 if wrong in the same way.
        predictions, votes = self.space.predictions, self.space.votes
        own, truth = predictions.codes[:, member], predictions.truth
        wrong = own != truth
        if predictions.mask is not None:
            wrong &= predictions.mask[:, member]
        rows = np.flatnonzero(wrong)
        right, same = votes.matches(rows, truth[rows]), votes.matches(rows, own[rows])
        return votes.presence(rows) - right + same

    def _shared_weight(self, member: int) -> np.ndarray | float:
        if (mask := self.space.predictions.mask) is None:
            return 1.0
        return self.space.votes.presence(np.flatnonzero(mask[:, member]))


class Quadratic(VoteBrier):
    """The same loss, given all of G, in which a masked output counts as no error."""

    def __init__(self, space: SearchSpace, gram: np.ndarray) -> None:
        super().__init__(space)
        gram /= shared_weights(space.predictions, slice(None))
        self._rows, self.diagonal = dict(enumerate(gram)), gram.diagonal()


def brier(space: SearchSpace) -> VoteBrier:
    """Return the Brier score of whatever the rule sums."""
    if space.probas is None:
        return VoteBrier(space)
    return Quadratic(space, residual_products(space.predictions, space.probas))


def shared_weights(given: Predictions, members: list[int] | slice) -> Any:
    """Return the share of rows that each of ``members`` answered with each other."""
    if (mask := given.mask) is None:
        return 1.0
    parts = batches(len(mask), 16 * given.n_members)
    return sum((mask[p][:, members].T * given.row_weights[p]) @ mask[p] for p in parts)


def residual_products(predictions: Predictions, probas: np.ndarray) -> np.ndarray:
    n_rows, n_members, n_classes = probas.shape
    fix = "Select from a smaller pool, or combine by vote."
    check_fits((n_members, n_members), 24, "The Brier criterion's matrix", fix)
    gram = np.zeros((n_members, n_members))
    width = max(n_classes, int(predictions.truth.max()) + 1)
    # A batch smaller than G would spend its time on adding to G.
    limit = max(4 * IN_CACHE, min(gram.nbytes, BATCH))
    for rows in batches(n_rows, 8 * n_members * width, limit):
        truth = predictions.truth[rows]
        residuals = np.zeros((n_members, len(truth), width))
        residuals[:, :, :n_classes] = probas[rows].transpose(1, 0, 2)
        residuals[:, np.arange(len(truth)), truth] -= 1
        if predictions.sample_weight is not None:
            residuals *= np.sqrt(predictions.row_weights[rows] * n_rows)[:, None]
        if predictions.mask is not None:
            residuals[~predictions.mask[rows].T] = 0
        flat = residuals.reshape(n_members, -1)
        gram += flat @ flat.T
    return gram / n_rows
