"""What is known about a pool on the rows that do the selecting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skdiversity._core.memory import check_fits
from skdiversity._predictions import VOTE_RULES
from skdiversity.metrics import get_measure, pairwise_diversity
from skdiversity.selection._search.ballots import Ballots


@dataclass(kw_only=True, eq=False)
class Evidence:
    """The valid outputs of L members on n rows of C classes, and what they imply.

    Parameters
    ----------
    y : (n,) positions in ``classes``, or -1 for a class that no member knows.
    classes : (C,) the user's labels.
    codes : (n, L) the members' votes, as positions in ``classes``.
    get_probas : gives the (n, L, C) probabilities; None if votes are all there is.
    rule, member_weights : how a subset predicts, as in ``members.combine``.
    sample_weight : (n,) weights of the rows.
    mask : (n, L), True where the row is out of bag for the member.
    kinds : (L,) the members' model types.
    genotypes : (L, d) the members' hyperparameters, scaled to [0, 1].
    get_distributions : gives boosting's (L, n_train) sample distributions.
    n_jobs : threads for pairwise tables.
    """

    y: np.ndarray
    classes: np.ndarray
    codes: np.ndarray
    get_probas: Callable[[], np.ndarray] | None = None
    rule: str = "plurality"
    member_weights: np.ndarray | None = None
    sample_weight: np.ndarray | None = None
    mask: np.ndarray | None = None
    kinds: Sequence[Any] | np.ndarray | None = None
    genotypes: np.ndarray | None = None
    get_distributions: Callable[[], np.ndarray] | None = None
    n_jobs: int | None = None

    @property
    def pool_size(self) -> int:
        return self.codes.shape[1]

    @property
    def is_additive(self) -> bool:
        """Whether a subset predicts by a weighted sum of its members' outputs."""
        return self.rule in (*VOTE_RULES, "mean")

    @cached_property
    def probas(self) -> np.ndarray | None:
        return None if self.get_probas is None else self.get_probas()

    @property
    def soft_outputs(self) -> np.ndarray | None:
        """The probabilities that the rule combines, or None if it combines votes."""
        return None if self.rule in VOTE_RULES else self.probas

    @cached_property
    def truth(self) -> np.ndarray:
        """``y``, with the code C for a class that no member knows."""
        y = self.y.astype(np.intp)
        return np.where(y < 0, len(self.classes), y)

    @cached_property
    def row_weights(self) -> np.ndarray:
        """The rows' weights, summing to 1."""
        if self.sample_weight is None:
            return np.full(len(self.y), 1 / len(self.y))
        weights = self.sample_weight / self.sample_weight.max()
        return weights / weights.sum()

    @cached_property
    def vote_weights(self) -> np.ndarray:
        """The members' weights under the rule, the largest being 1."""
        if self.member_weights is None or self.rule == "plurality":
            return np.ones(self.pool_size)
        weights = np.asarray(self.member_weights, np.float64)
        return weights / weights.max()

    @cached_property
    def ballots(self) -> Ballots:
        return Ballots(self.codes, self.mask, len(self.classes))

    @cached_property
    def errors(self) -> np.ndarray:
        """Each member's error rate, on its own out-of-bag rows if there is a mask."""
        return 1 - self.match_rates(np.arange(len(self.y)), self.truth)

    def match_rates(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return each member's rate of voting ``labels`` on its ``rows``, or 0."""
        present = self.ballots.presence(rows, self.row_weights)
        matched = self.ballots.matches(rows, labels, self.row_weights)
        return np.divide(
            matched, present, out=np.zeros_like(matched), where=matched > 0
        )

    def member_probas(self, members: Sequence[int] | None = None) -> np.ndarray:
        """Return the members' probabilities, or their votes as one-hot rows."""
        chosen = slice(None) if members is None else list(members)
        if self.probas is not None:
            return self.probas[:, chosen]
        codes = self.codes[:, chosen]
        shape = (*codes.shape, len(self.classes))
        check_fits(shape, 9, "Spelling out the votes", "Select on fewer rows.")
        return (codes[:, :, None] == np.arange(shape[2])).astype(np.float64)

    def pairwise(self, measure: str) -> np.ndarray:
        """Return a pairwise measure's (L, L) matrix, on each pair's shared rows."""
        options: dict[str, Any] = {
            "sample_weight": self.sample_weight,
            "mask": self.mask,
            "n_jobs": self.n_jobs,
        }
        if get_measure(measure).output == "proba":
            probas = self.member_probas()
            return pairwise_diversity(None, probas, measure, **options)
        labels = np.arange(len(self.classes))
        return pairwise_diversity(
            self.truth, self.codes, measure=measure, labels=labels, **options
        )

    def check_overlap(self) -> None:
        """Refuse a mask under which some pair of members shares no row."""
        if self.mask is None:
            return
        seen = self.mask & (self.row_weights > 0)[:, None]
        bits = np.packbits(seen.T, axis=1)
        for member, own in enumerate(bits):
            # Nearly every pair meets within the first rows; read on for the rest.
            doubtful = np.flatnonzero(~(bits[:, :16] & own[:16]).any(axis=1))
            apart = doubtful[~(bits[doubtful] & own).any(axis=1)]
            if len(apart):
                raise ValueError(
                    f"Members {member} and {apart[0]} share no out-of-bag row of "
                    "positive weight, so they cannot be compared. Select on more "
                    "rows, or on held-out rows without a mask."
                )
