"""A diversity measure as a criterion: the more diverse subset has the lower loss."""

import numpy as np

from skdiversity.metrics import Measure
from skdiversity.metrics._shared import (
    RightCounts,
    from_right_counts,
    measure_value,
    statistic_of,
)
from skdiversity.selection._criteria.base import Criterion, Incremental, RunningSum
from skdiversity.selection._criteria.space import SearchSpace


def by_measure(space: SearchSpace, measure: Measure) -> Criterion:
    """Return the quickest criterion that gives the measure's values."""
    if measure.pairwise:
        return PairwiseDiversity(space, measure)
    if space.predictions.mask is not None:
        raise ValueError(
            f"criterion={measure.name!r} needs the predictions of all members on the "
            "same rows, but the mask gives each member different rows. Use a pairwise "
            "measure, or select on a validation set without a mask."
        )
    if statistic_of(measure) is RightCounts:
        return OracleDiversity(space, measure)
    return EnsembleDiversity(space, measure)


class PairwiseDiversity(Incremental, RunningSum):
    """The mean of a pairwise measure, read from one matrix."""

    def __init__(self, space: SearchSpace, measure: Measure) -> None:
        self._matrix = space.pairwise(measure)
        self._sign = -1 if measure.ascending else 1
        np.fill_diagonal(self._matrix, 0)
        super().__init__()

    def clear(self) -> None:
        # Infinite values (a ratio of errors has them) are counted, not summed.
        self.sums = np.zeros((2, len(self._matrix)))

    def add(self, member: int, times: int) -> None:
        infinite = np.isinf(values := self._matrix[member])
        self.sums += times * np.array([np.where(infinite, 0, values), infinite])

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        self.move_to(members)
        within = self.sums[:, members].sum(axis=1, keepdims=True) / 2
        finite, infinite = within + sign * self.sums[:, moved]
        size = len(members) + sign
        n_pairs = size * (size - 1) / 2
        return self._sign * np.where(infinite > 0, np.inf, finite / n_pairs)


class OracleDiversity(Incremental, RunningSum):
    """A non-pairwise measure that needs only the number of correct members per row."""

    def __init__(self, space: SearchSpace, measure: Measure) -> None:
        self._votes, self._predictions = space.votes, space.predictions
        self._measure = measure
        super().__init__()

    def clear(self) -> None:
        self.n_right = np.zeros(self._predictions.n_samples, np.intp)

    def add(self, member: int, times: int) -> None:
        predictions = self._predictions
        self.n_right += times * (predictions.codes[:, member] == predictions.truth)

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        self.move_to(members)
        predictions, size = self._predictions, len(members) + sign
        # For each move, the weight of the rows on which 0, 1, ... members are right.
        shares = np.zeros((len(moved), len(members) + 2))
        for count in np.unique(self.n_right):
            rows = np.flatnonzero(self.n_right == count)
            shifted = self._votes.matches(rows, predictions.truth[rows])[moved]
            shares[:, count] += predictions.row_weights[rows].sum() - shifted
            shares[:, count + sign] += shifted
        shares[shares < 1e-13] = 0  # rounding must not make an undefined value defined
        values = np.array(
            [from_right_counts(self._measure, row[: size + 1]) for row in shares]
        )
        return -values if self._measure.ascending else values


class EnsembleDiversity(Criterion):
    """Any other non-pairwise measure, recomputed for each subset."""

    def __init__(self, space: SearchSpace, measure: Measure) -> None:
        self._space, self._measure = space, measure

    def loss(self, members: list[int]) -> float:
        outputs = self._space.outputs_for(self._measure, members)
        value = measure_value(self._measure, outputs)
        return -value if self._measure.ascending else value
