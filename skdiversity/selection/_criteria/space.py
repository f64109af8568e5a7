"""The search space: the members' outputs, and the rule that combines them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from skdiversity._core.memory import check_fits
from skdiversity._predictions import (
    TIE_TOLERANCE,
    VOTE_RULES,
    Predictions,
    filled,
    winners,
)
from skdiversity.metrics import Measure, get_measure
from skdiversity.metrics._shared import measure_matrix
from skdiversity.selection._criteria.sparse import Residuals, sparse_residuals
from skdiversity.selection._criteria.votes import VoteMatrix


@dataclass(eq=False)
class SearchSpace:
    """A pool's predictions, with the rule and weights by which a subset predicts.

    With a ``threshold``, the second of two classes is predicted when its probability is
    at least that. If members abstain, ``guesses`` holds the fallback output for rows on
    which the whole subset abstains. Without ``guesses``, a mask marks out-of-bag rows,
    and rows with no voter are not scored. ``has_rounds`` is True for gradient boosting,
    where the vote or mean of the rounds is only a proxy for the booster's prediction.
    """

    predictions: Predictions
    rule: str
    member_weights: np.ndarray | None = None
    n_jobs: int | None = None
    threshold: float | None = None
    guesses: np.ndarray | None = None
    has_rounds: bool = False

    @property
    def pool_size(self) -> int:
        return self.predictions.n_members

    @property
    def is_regression(self) -> bool:
        return self.predictions.kind == "regression"

    @property
    def is_additive(self) -> bool:
        """Whether a subset predicts by a weighted sum of its members' outputs."""
        return self.rule in (*VOTE_RULES, "mean")

    @property
    def probas(self) -> np.ndarray | None:
        """The probabilities that the rule combines, or None if it combines votes."""
        return None if self.rule in VOTE_RULES else self._probas

    @property
    def terms(self) -> np.ndarray | None:
        """``probas``, or the regressors' predictions with an axis for the outputs."""
        values = self.predictions.values
        return np.atleast_3d(values) if self.is_regression else self.probas

    @cached_property
    def _probas(self) -> np.ndarray | None:
        if self.predictions.kind == "proba":
            return self.predictions.values  # in their own precision, and not copied
        return self.predictions.proba() if self.predictions.has_proba else None

    @cached_property
    def vote_weights(self) -> np.ndarray:
        """The members' weights under the rule, the largest being 1."""
        if self.member_weights is None or self.rule == "plurality":
            return np.ones(self.pool_size)
        return self.member_weights / self.member_weights.max()

    @cached_property
    def votes(self) -> VoteMatrix:
        return VoteMatrix(self.predictions)

    @cached_property
    def residuals(self) -> Residuals | None:
        """The probabilities minus the one-hot true labels, or None unless sparse."""
        probas = self.probas
        return None if probas is None else sparse_residuals(self.predictions, probas)

    @cached_property
    def errors(self) -> np.ndarray:
        """Each member's error rate, on its own out-of-bag rows if there is a mask.

        For regressors, it is the squared error relative to the best member's.
        """
        given = self.predictions
        if self.guesses is not None:
            guess = self.guesses if self.is_regression else winners(self.guesses)
            own = given.values if self.is_regression else given.codes
            own = filled(own, np.asarray(given.mask), guess[:, None])
            given = replace(given, values=own, mask=None)
        if self.is_regression:
            errors = given.errors
            return errors / errors.min(where=errors > 0, initial=np.finfo(float).max)
        if self.guesses is not None:
            return given.errors
        truth = given.truth
        return 1 - self.votes.match_rates(np.arange(len(truth)), truth)

    def winners(self, shares: np.ndarray) -> np.ndarray:
        """Return the classes that a subset with these probabilities predicts."""
        if self.threshold is None:
            return winners(shares)
        return (shares[:, 1] >= self.threshold - TIE_TOLERANCE / 2).astype(np.intp)

    def member_probas(self, members: Sequence[int] | None = None) -> np.ndarray:
        """Return the members' probabilities, or their votes as one-hot rows."""
        chosen = slice(None) if members is None else list(members)
        if self._probas is not None:
            return self._probas[:, chosen]
        codes = self.predictions.codes[:, chosen]
        shape = (*codes.shape, self.predictions.n_classes)
        check_fits(shape, 9, "The one-hot table of votes", "Select on fewer rows.")
        return (codes[:, :, None] == np.arange(shape[2])).astype(np.float64)

    def outputs_for(
        self, measure: Measure, members: Sequence[int] | None = None
    ) -> Predictions:
        """Return the predictions of some members, of the kind that a measure reads."""
        chosen = self.predictions.take(members=members or slice(None))
        if measure.output == "proba":
            chosen.values = self.member_probas(members)
        return chosen

    def pairwise(self, measure: Any) -> np.ndarray:
        """Return a pairwise measure's (L, L) matrix, on each pair's shared rows.

        Members that abstain may share no rows. Such a pair gets the median of the other
        pairs.
        """
        measure = get_measure(measure)
        given = self.outputs_for(measure)
        if self.guesses is None:
            return measure_matrix(measure, given, self.n_jobs)
        matrix = measure_matrix(measure, given, self.n_jobs, "strangers")
        pairs = matrix[np.triu_indices(len(matrix), 1)]
        known = pairs[~np.isnan(pairs)]
        return np.where(np.isnan(matrix), np.median(known) if len(known) else 0, matrix)
