"""Fit a member for a genotype, and score it on the validation set."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, get_tags

from skdiversity._core.fitting import (
    fit_rows,
    for_codes,
    needs_labels,
    seeded_clone,
)
from skdiversity._core.labels import encode
from skdiversity._core.splitting import Rows
from skdiversity.ensemble._genotype.space import Space


class Candidate(NamedTuple):
    """A genotype and seed to fit. Training continues from ``start``, if given."""

    genotype: np.ndarray
    seed: int
    start: Any = None


@dataclass(frozen=True, eq=False)
class MemberFactory:
    """Fit and score candidates. It is sent to workers, so it has no side effects."""

    estimator: Any
    space: Space
    classes: np.ndarray
    rule: str
    scorer: Any
    incremental: bool = False

    @property
    def encoded(self) -> bool:
        # A class added by partial_fit would shift the indices a member was fitted on.
        adapts = hasattr(self.estimator, "partial_fit")
        return not (adapts or needs_labels(self.estimator))

    def fit(self, rows: Rows, candidate: Candidate) -> Any:
        """Return the candidate as a fitted member."""
        genotype, seed, start = candidate
        settings = self.space.decode(genotype)
        member = seeded_clone(self.estimator, seed, override=True)
        if start is not None:
            member = copy.deepcopy(start).set_params(**member.get_params(deep=False))
        if self.encoded:
            rows = replace(rows, y=encode(rows.y, self.classes).astype(np.intp))
            for_codes(member, self.classes)
        try:
            member.set_params(**settings)
            if self.incremental:
                params = rows.requested_by(member, "partial_fit")
                member.partial_fit(rows.X, rows.y, classes=self.classes, **params)
            else:
                fit_rows(member, rows)
        except (TypeError, ValueError) as error:
            kind = ValueError if isinstance(error, ValueError) else TypeError
            message = f"{error}\nThe member's settings were {settings}."
            if any(repr(name.split("__")[-1]) in str(error) for name in settings):
                message += " Check space: an integer's range is (low, high, 'int')."
            raise kind(message) from error
        return member

    def score(self, training: Rows, scoring: Rows, candidate: Candidate) -> float:
        """Return the candidate's fitness."""
        member = self.fit(training, candidate)
        if self.encoded:
            member = _Decoded(member, self.classes)
        # Rows stored from earlier batches have no metadata.
        params = {} if self.incremental else scoring.requested_by(self.scorer, "score")
        try:
            score = float(self.scorer(member, scoring.X, scoring.y, **params))
        except ValueError as error:
            if absent := np.setdiff1d(self.classes, scoring.y).tolist():
                raise ValueError(
                    f"{error}\nThe validation rows that score the search lack the "
                    f"classes {absent[:10]}. Pass more rows of those classes, or use a "
                    "scoring that does not need every class, such as 'accuracy'."
                ) from error
            raise
        if not math.isfinite(score):
            raise ValueError(
                f"The score at {self.space.decode(candidate.genotype)} is {score}. "
                "Use a scoring that is defined on the held-out rows."
            )
        return score


class _Decoded(ClassifierMixin):
    """Give a scorer the original labels, to which its ``pos_label`` may refer."""

    def __init__(self, member: Any, classes: np.ndarray) -> None:
        self._member, self._classes = member, classes
        self.classes_ = classes[np.asarray(member.classes_, dtype=np.intp)]

    def predict(self, X: Any) -> np.ndarray:
        return self._classes[np.ravel(self._member.predict(X)).astype(np.intp)]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._member, name)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self._member)
