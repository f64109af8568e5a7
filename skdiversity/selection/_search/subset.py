"""A subset of the pool as scorers and callables see it: a fitted classifier."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from skdiversity._predictions import combine_probas
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._search.tally import SupportTally, winners


class Combiner:
    """Predicts for any subset by the evidence's rule, out of bag if there is a mask."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._tally = SupportTally(evidence)
        self._tallied: list[int] = []

    def shares(self, members: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows where a subset has a voter, and its probabilities there."""
        if self.evidence.is_additive:
            return self._summed(members)
        return self._combined(members)

    def _summed(self, members: list[int]) -> tuple[np.ndarray, np.ndarray]:
        # Nothing is ever subtracted: a scorer that ranks rows would see the rounding.
        *head, last = members
        if head[: len(self._tallied)] != self._tallied:
            self._tally.clear()
            self._tallied = []
        for member in head[len(self._tallied) :]:
            self._tally.add(member, 1)
        self._tallied = head
        return self._tally.shares_with(last)

    def _combined(self, members: list[int]) -> tuple[np.ndarray, np.ndarray]:
        evidence, rule = self.evidence, self.evidence.rule
        probas, given = evidence.member_probas(members), evidence.member_weights
        weights = None if given is None else np.asarray(given)[members]
        present = np.broadcast_to(evidence.vote_weights[members] > 0, probas.shape[:2])
        if evidence.mask is None and present.all():
            return np.arange(len(probas)), combine_probas(probas, rule, weights)
        if evidence.mask is not None:
            present = present & evidence.mask[:, members]
        voters = present.sum(axis=1)
        rows = np.flatnonzero(voters)
        if rule == "product":  # a factor of 1 changes nothing
            factors = np.where(present[rows, :, None], probas[rows], 1.0)
            return rows, combine_probas(factors, rule, weights)
        shares = np.empty((len(probas), probas.shape[2]))
        for count in np.unique(voters[rows]):
            alike = voters == count
            cast = probas[alike][present[alike]].reshape(-1, count, probas.shape[2])
            shares[alike] = combine_probas(cast, rule, None)
        return rows, shares[rows]

    @cached_property
    def y_true(self) -> np.ndarray:
        """The true labels. One new label stands for classes that no member knows."""
        classes = self.evidence.classes
        if (self.evidence.y < 0).any():
            last = np.sort(classes)[-1]
            suffix = {str: "?", bytes: b"?"}
            step = next((v for k, v in suffix.items() if isinstance(last, k)), 1)
            classes = np.append(classes, last + step)
        return classes[self.evidence.truth]


class Subset(ClassifierMixin, BaseEstimator):
    """Some members of the pool, on the selection rows. The methods ignore ``X``."""

    def __init__(self, combiner: Combiner, members: list[int]) -> None:
        self._combiner = combiner
        self._evidence = combiner.evidence
        self._members = members
        self._order = np.argsort(self._evidence.classes)  # scorers expect them sorted
        self.classes_ = self._evidence.classes[self._order]
        self.indices = np.array(members)

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"<subset of members {self._members}>"

    @cached_property
    def combined(self) -> tuple[np.ndarray, np.ndarray]:
        return self._combiner.shares(self._members)

    @property
    def rows(self) -> np.ndarray:
        """The positions of the rows that are judged: all, unless there is a mask."""
        everywhere = self._evidence.mask is None
        return np.arange(len(self._evidence.y)) if everywhere else self.combined[0]

    @property
    def y_true(self) -> np.ndarray:
        return self._combiner.y_true[self.rows]

    @property
    def sample_weight(self) -> np.ndarray | None:
        weights = self._evidence.sample_weight
        return None if weights is None else weights[self.rows]

    def predict(self, X: Any = None) -> np.ndarray:
        return self._evidence.classes[winners(self.combined[1])]

    def predict_proba(self, X: Any = None) -> np.ndarray:
        return self.combined[1][:, self._order]

    def predict_members(self, X: Any = None) -> np.ndarray:
        self._refuse_mask()
        return self._evidence.classes[self._evidence.codes[:, self._members]]

    def predict_members_proba(self, X: Any = None) -> np.ndarray:
        self._refuse_mask()
        return self._evidence.member_probas(self._members)[:, :, self._order]

    def _refuse_mask(self) -> None:
        if self._evidence.mask is not None:
            raise ValueError(
                "The criterion reads every member's output on every row, and out of "
                "bag only some of those are honest. Select on held-out rows, or name "
                "a pairwise measure as the criterion."
            )


class NoFeatures:
    """Stands for ``X`` in a scorer's call, and refuses to pass for data."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            "A scorer used as a criterion can pass X to the estimator but not read "
            "it: selection sees only the members' outputs."
        )

    __getitem__ = __array__ = __len__ = _refuse
