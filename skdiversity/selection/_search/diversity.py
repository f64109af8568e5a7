"""A diversity measure as a criterion: the more diverse subset has the lower loss."""

import numpy as np

from skdiversity._core.memory import check_fits
from skdiversity.metrics import get_measure
from skdiversity.metrics._measure import from_right_counts, statistic_of
from skdiversity.metrics._statistics import RightCounts
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._search.criterion import Criterion, Incremental, RunningSum


def by_measure(evidence: Evidence, name: str) -> Criterion:
    """Judge subsets by the measure of that name."""
    if get_measure(name).pairwise:
        return PairwiseDiversity(evidence, name)
    if evidence.mask is not None:
        raise ValueError(
            f"criterion={name!r} needs all members on the same rows, and few rows are "
            "out of bag for all. Use a pairwise measure, or select on held-out rows."
        )
    if statistic_of(get_measure(name)) is RightCounts:
        return OracleDiversity(evidence, name)
    return EnsembleDiversity(evidence, name)


class PairwiseDiversity(Incremental, RunningSum):
    """The mean of a pairwise measure, read from one matrix."""

    def __init__(self, evidence: Evidence, name: str) -> None:
        self._matrix = evidence.pairwise(name)
        self._sign = -1 if get_measure(name).ascending else 1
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
    """A whole-ensemble measure that needs only the number of right members per row."""

    def __init__(self, evidence: Evidence, name: str) -> None:
        self.evidence = evidence
        self._name = name
        super().__init__()

    def clear(self) -> None:
        self.n_right = np.zeros(len(self.evidence.y), np.intp)

    def add(self, member: int, times: int) -> None:
        self.n_right += times * (self.evidence.codes[:, member] == self.evidence.truth)

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        shape = len(moved), len(members) + 2
        check_fits(shape, 9, "Judging every move", "Use a smaller pool.")
        self.move_to(members)
        evidence, size = self.evidence, len(members) + sign
        # For each move, the weight of the rows on which 0, 1, ... members are right.
        shares = np.zeros(shape)
        for count in np.unique(self.n_right):
            rows = np.flatnonzero(self.n_right == count)
            weights, truth = evidence.row_weights, evidence.truth[rows]
            shifted = evidence.ballots.matches(rows, truth, weights)[moved]
            shares[:, count] += weights[rows].sum() - shifted
            shares[:, count + sign] += shifted
        shares[shares < 1e-13] = 0  # rounding must not make an undefined value defined
        measure = get_measure(self._name)
        values = np.array(
            [from_right_counts(measure, row[: size + 1]) for row in shares]
        )
        return -values if get_measure(self._name).ascending else values


class EnsembleDiversity(Criterion):
    """Any other whole-ensemble measure, computed anew for each subset."""

    def __init__(self, evidence: Evidence, name: str) -> None:
        self.evidence = evidence
        self._measure = get_measure(name)

    def loss(self, members: list[int]) -> float:
        evidence, function = self.evidence, self._measure.function
        weights = evidence.sample_weight
        if self._measure.output == "proba":
            value = function(
                None, evidence.member_probas(members), sample_weight=weights
            )
        else:
            votes, labels = evidence.codes[:, members], np.arange(len(evidence.classes))
            value = function(
                evidence.truth, votes, sample_weight=weights, labels=labels
            )
        return -value if self._measure.ascending else value
