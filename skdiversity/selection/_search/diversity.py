"""A diversity measure as a criterion: the more diverse subset has the lower loss."""

import numpy as np

from skdiversity.metrics import get_measure
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._search.criterion import Criterion, RunningSum


def by_measure(evidence: Evidence, name: str) -> Criterion:
    """Judge subsets by the measure of that name."""
    if get_measure(name).pairwise:
        return PairwiseDiversity(evidence, name)
    if evidence.mask is not None:
        raise ValueError(
            f"criterion={name!r} needs all members on the same rows, and few rows are "
            "out of bag for all. Use a pairwise measure, or select on held-out rows."
        )
    return EnsembleDiversity(evidence, name)


class PairwiseDiversity(Criterion, RunningSum):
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

    def loss(self, members: list[int]) -> float:
        return float(self.losses(members[:-1], np.array(members[-1:]), 1)[0])

    def losses(self, members: list[int], moved: np.ndarray, sign: int) -> np.ndarray:
        self.move_to(members)
        within = self.sums[:, members].sum(axis=1, keepdims=True) / 2
        finite, infinite = within + sign * self.sums[:, moved]
        size = len(members) + sign
        n_pairs = size * (size - 1) / 2
        return self._sign * np.where(infinite > 0, np.inf, finite / n_pairs)


class EnsembleDiversity(Criterion):
    """A whole-ensemble measure, computed for each subset."""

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
