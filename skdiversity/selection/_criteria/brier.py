"""The Brier score of a weighted mean, which is quadratic in the members' weights.

Let r_i be the output of member i minus the one-hot true label, G_ij the mean of r_i .
r_j over rows, and w the weights of a subset. The score is then w'Gw / (sum w)^2. The
squared error of regressors has the same form, with r_i the prediction minus the target.
"""

from functools import cached_property
from typing import Any

import numpy as np

from skdiversity._core.jit import kernel
from skdiversity._core.memory import BATCH, IN_CACHE, batches, check_fits
from skdiversity._predictions import Predictions
from skdiversity.selection._criteria.base import Incremental, RunningSum
from skdiversity.selection._criteria.space import SearchSpace
from skdiversity.selection._criteria.sparse import Residuals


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
        chosen = np.array(members, np.intp)
        weights = self.space.vote_weights[chosen]
        step = sign * self.space.vote_weights[moved]
        squares = weights @ self.products[chosen]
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
    """The same loss from a precomputed G, in which a masked output has zero error."""

    def __init__(self, space: SearchSpace, gram: np.ndarray) -> None:
        super().__init__(space)
        gram /= shared_weights(space.predictions, slice(None))
        self._rows, self.diagonal = dict(enumerate(gram)), gram.diagonal()


class SparseBrier(VoteBrier):
    """The Brier score of sparse probabilities. Rows of G are computed on demand."""

    def __init__(self, space: SearchSpace, residuals: Residuals) -> None:
        super().__init__(space)
        self._residuals, given = residuals, space.predictions
        (true, starts, *entries), weights = residuals, given.row_weights
        squares = np.einsum("i,ij,ij->j", weights, true, true)
        for rows in batches(len(true), 8 * given.n_members):
            _add_squares(weights[rows], starts[rows], *entries, squares)
        self.diagonal = squares / space.votes.presence(np.arange(len(true)))

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        if 2 * len(set(members) - self._rows.keys()) > self.space.pool_size:
            given = self.space.predictions  # with this many rows, all of G is faster
            gram = residual_products(given, self.space.member_probas())
            self._rows = dict(enumerate(gram / shared_weights(given, slice(None))))
        return super().losses(members, moved, sign)

    def _sums(self, member: int) -> np.ndarray:
        given, (true, starts, *entries) = self.space.predictions, self._residuals
        weights = given.row_weights
        if given.mask is not None:
            weights = weights * given.mask[:, member]
        own = self.space.member_probas([member])[:, 0].astype(np.float64, copy=False)
        sums = (weights * true[:, member]) @ true
        for rows in batches(len(true), 8 * given.n_members):
            _add_products(own[rows], weights[rows], starts[rows], *entries, sums)
        return sums


@kernel
def _add_squares(
    weights: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(weights)):
        for entry in range(starts[row, 0], starts[row, -1]):
            sums[members[entry]] += weights[row] * values[entry] ** 2


@kernel
def _add_products(
    own: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each member's probabilities of the false classes, times ``own``."""
    for row in range(len(own)):
        for label in range(own.shape[1]):
            factor = weights[row] * own[row, label]
            if factor != 0:
                for entry in range(starts[row, label], starts[row, label + 1]):
                    sums[members[entry]] += factor * values[entry]


def brier(space: SearchSpace) -> VoteBrier:
    """Return the Brier criterion for the votes or probabilities that the rule sums."""
    if space.probas is None:
        return VoteBrier(space)
    if space.residuals is not None:
        return SparseBrier(space, space.residuals)
    return Quadratic(space, residual_products(space.predictions, space.probas))


def shared_weights(given: Predictions, members: list[int] | slice) -> Any:
    """Return the weighted fraction of rows that ``members`` share with each member."""
    if (mask := given.mask) is None:
        return 1.0
    parts = batches(len(mask), 16 * given.n_members)
    return sum((mask[p][:, members].T * given.row_weights[p]) @ mask[p] for p in parts)


def residual_products(predictions: Predictions, probas: np.ndarray) -> np.ndarray:
    n_rows, n_members, n_classes = probas.shape
    fix = "Select from a smaller pool, or combine the members by voting."
    check_fits((n_members, n_members), 24, "The Brier criterion's matrix", fix)
    gram = np.zeros((n_members, n_members))
    width = max(n_classes, int(predictions.truth.max()) + 1)
    # With batches smaller than G, adding to G would dominate the time.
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
