"""A subset of the pool, presented to scorers and callables as a fitted estimator."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from skdiversity._predictions import combine_probas
from skdiversity.selection._criteria.running_votes import RunningVotes
from skdiversity.selection._criteria.space import SearchSpace


class Combiner:
    """Combines any subset's unmasked outputs by the search space's rule."""

    def __init__(self, space: SearchSpace) -> None:
        self.space = space
        self._running = RunningVotes(space)
        self._added: list[int] = []

    def shares(self, members: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows on which a subset is scored, and its outputs there."""
        rows, shares = self._where_answered(members)
        if self.space.guesses is None:
            return rows, shares
        everywhere = self.space.guesses.copy()
        everywhere[rows] = shares
        return np.arange(len(everywhere)), everywhere

    def _where_answered(self, members: list[int]) -> tuple[np.ndarray, np.ndarray]:
        space, given = self.space, self.space.predictions
        if not space.is_regression:
            return (self._summed if space.is_additive else self._combined)(members)
        if space.is_additive:
            rows, values = self._summed(members)
            return rows, values.reshape(-1, *given.values.shape[2:])
        weights = (
            None if space.member_weights is None else space.member_weights[members]
        )
        values = given.take(members=members).combine(space.rule, weights)
        rows = np.flatnonzero(~np.isnan(values.reshape(len(values), -1)[:, 0]))
        return rows, values[rows]

    def _summed(self, members: list[int]) -> tuple[np.ndarray, np.ndarray]:
        # Never subtract: the rounding errors would affect a scorer that ranks rows.
        *head, last = members
        if head[: len(self._added)] != self._added:
            self._running.clear()
            self._added = []
        for member in head[len(self._added) :]:
            self._running.add(member, 1)
        self._added = head
        return self._running.shares_with(last)

    def _combined(self, members: list[int]) -> tuple[np.ndarray, np.ndarray]:
        space, mask = self.space, self.space.predictions.mask
        shares = combine_probas(
            space.member_probas(members),
            space.rule,
            None if space.member_weights is None else space.member_weights[members],
            None if mask is None else mask[:, members],
        )
        rows = np.flatnonzero(shares.any(axis=1))
        return rows, shares[rows]


class Subset(BaseEstimator):
    """Some members of the pool, on the selection rows. The methods ignore ``X``."""

    def __init__(self, combiner: Combiner, members: list[int]) -> None:
        self._combiner, self._members = combiner, members
        self._predictions = combiner.space.predictions
        self.indices = np.array(members)

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"<subset of members {self._members}>"

    @cached_property
    def combined(self) -> tuple[np.ndarray, np.ndarray]:
        return self._combiner.shares(self._members)

    @property
    def rows(self) -> np.ndarray:
        """The positions of the rows that are scored: all, unless there is a mask."""
        if self._predictions.mask is None:
            return np.arange(self._predictions.n_samples)
        return self.combined[0]

    @property
    def y_true(self) -> np.ndarray:
        return self._predictions.y_true[self.rows]

    @property
    def sample_weight(self) -> np.ndarray | None:
        weights = self._predictions.sample_weight
        return None if weights is None else weights[self.rows]

    def _refuse_mask(self) -> None:
        if self._predictions.mask is not None:
            raise ValueError(
                "The criterion needs every member's prediction on every row, but the "
                "mask hides some of them. Select on a validation set without a mask, "
                "or use a pairwise measure as the criterion."
            )


class RegressorSubset(RegressorMixin, Subset):
    def predict(self, X: Any = None) -> np.ndarray:
        return self.combined[1]

    def predict_members(self, X: Any = None) -> np.ndarray:
        self._refuse_mask()
        return self._predictions.values[:, self._members]


class ClassifierSubset(ClassifierMixin, Subset):
    def __init__(self, combiner: Combiner, members: list[int]) -> None:
        super().__init__(combiner, members)
        self._order = np.argsort(self._predictions.classes)  # as scorers expect them
        self.classes_ = self._predictions.classes[self._order]

    def predict(self, X: Any = None) -> np.ndarray:
        return self._predictions.classes[self._combiner.space.winners(self.combined[1])]

    def predict_proba(self, X: Any = None) -> np.ndarray:
        return self.combined[1][:, self._order]

    def predict_members(self, X: Any = None) -> np.ndarray:
        self._refuse_mask()
        return self._predictions.classes[self._predictions.codes[:, self._members]]

    def predict_members_proba(self, X: Any = None) -> np.ndarray:
        self._refuse_mask()
        return self._combiner.space.member_probas(self._members)[:, :, self._order]


class NoFeatures:
    """A placeholder for ``X`` in a call to a scorer, which raises if it is read."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            "A scorer used as a criterion must not read X, because selection has only "
            "the members' predictions. Pass X unchanged to the estimator's methods, "
            "such as predict, and compute the score from their output."
        )

    __getitem__ = __array__ = __len__ = _refuse
