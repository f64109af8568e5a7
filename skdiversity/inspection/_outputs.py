"""What the report and the displays read, from an estimator or from bare predictions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from skdiversity._core.labels import (
    as_array,
    as_labels,
    encode,
)
from skdiversity._core.validation import (
    as_rows,
    check_proba,
    check_rows,
    check_weights,
    count_rows,
    take_rows,
)
from skdiversity._predictions import (
    VOTE_RULES,
    check_ensemble_shape,
    check_predictions,
    check_rule,
    column_classes,
    combine_probas,
    vote_shares,
)
from skdiversity.members import get_members
from skdiversity.metrics import Measure, pairwise_diversity

_BLOCK_CELLS = 2**21


@dataclass(kw_only=True)
class Outputs:
    """Validated outputs on the rows of positive weight, with labels as codes.

    The members predict codes below ``n_classes``; ``truth`` may hold higher ones.
    ``rule`` only stands in for the ensemble's own if ``is_own_rule`` is False.
    """

    truth: Any
    codes: np.ndarray
    n_classes: int
    names: list[str]
    sample_weight: np.ndarray | None
    rule: str
    is_own_rule: bool
    weights: np.ndarray  # of the members, times their ``counts``
    counts: np.ndarray
    read_proba: Callable[[Any], np.ndarray] | None  # from rows to probabilities
    predict: Callable[[], np.ndarray] | None  # the ensemble's codes, if not by ``rule``
    X: Any = None
    n_jobs: int | None = None

    @property
    def row_weights(self) -> np.ndarray:
        """The share of each row in the total weight."""
        w = self.sample_weight
        w = np.ones(len(self.codes)) if w is None else w
        return w / w.sum()

    @property
    def options(self) -> dict[str, Any]:
        """The arguments that a measure needs beside the codes."""
        highest = 0 if self.truth is None else int(self.truth.max())
        labels = np.arange(max(self.n_classes, highest + 1))
        return {"sample_weight": self.sample_weight, "labels": labels}

    def mean(self, values: np.ndarray) -> Any:
        """Average over the rows, without a float copy of ``values``."""
        w = self.sample_weight
        if w is None:
            return values.mean(axis=0)
        return np.minimum(np.einsum("i,i...->...", w, values) / w.sum(), values.max())

    def member_accuracy(self) -> np.ndarray:
        return self.mean(self.codes == self.truth[:, None])

    def blocks(self) -> Iterator[slice]:
        """Cut the rows so that a block's probabilities take little memory."""
        step = max(256, _BLOCK_CELLS // (len(self.names) * self.n_classes))
        return (slice(i, i + step) for i in range(0, len(self.codes), step))

    def combined(self) -> np.ndarray:
        """Return the ensemble's codes."""
        if self.predict is not None:
            return self.predict()
        if self.rule in VOTE_RULES:
            return vote_shares(self.codes, self.n_classes, self.weights).argmax(axis=1)
        parts = (self.proba(rows) for rows in self.blocks())
        return np.concatenate(
            [combine_probas(p, self.rule, self.weights).argmax(axis=1) for p in parts]
        )

    def proba(self, rows: Any) -> np.ndarray:
        if self.read_proba is None:
            raise ValueError(
                "This needs every member's probabilities, of shape (n_samples, "
                "n_members, n_classes). Use a measure or a rule that reads labels."
            )
        return self.read_proba(rows)

    def value(self, measure: Measure) -> float:
        return self._call(measure.function, measure)

    def pairwise(self, measure: Measure) -> np.ndarray:
        return self._call(partial(pairwise_diversity, measure=measure), measure)

    def _call(self, function: Callable[..., Any], measure: Measure) -> Any:
        options = self.options | {"n_jobs": self.n_jobs}
        if measure.output == "proba":
            return function(None, self.proba(slice(None)), **options | {"labels": None})
        return function(self.truth, self.codes, **options)


def read_estimator(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    n_jobs: int | None,
    *,
    needs_y: bool = True,
) -> Outputs:
    """Run a fitted ensemble's members on X."""
    members = get_members(estimator)
    if len(members) < 2:
        raise ValueError(
            "This ensemble has one member, and diversity needs at least two. "
            "(Boosting stops at a member that makes no training error.)"
        )
    X, y = (as_rows(X), None) if y is None and not needs_y else check_rows(X, y)
    sample_weight, kept = _positive(sample_weight, count_rows(X))
    if kept is not None:
        X, y = take_rows(X, kept), take_rows(y, kept)
    codes = members.predict_codes(X, n_jobs=n_jobs)
    classes = members.classes

    def read_proba(rows: Any) -> np.ndarray:
        if members._packed and members._packed.is_pure:  # no need to descend again
            return (codes[rows, :, None] == np.arange(len(classes))).astype(np.float64)
        return members.predict_members_proba(take_rows(X, rows), n_jobs=n_jobs)

    return Outputs(
        truth=_encoded(y, classes[codes[:, :2]], classes)[0],
        codes=codes,
        n_classes=len(classes),
        names=[str(name) for name in members.names],
        sample_weight=sample_weight,
        rule=members.rule,
        is_own_rule=not hasattr(members.parent, "final_estimator_"),
        weights=members.total_weights,
        counts=members.counts,
        read_proba=read_proba if members.has_proba else None,
        predict=lambda: encode(members.predict(X, n_jobs=n_jobs), classes),
        X=X,
        n_jobs=n_jobs,
    )


def read_predictions(
    y_true: Any,
    y_pred: Any,
    *,
    sample_weight: Any = None,
    labels: Any = None,
    names: Any = None,
    rule: str | None = None,
    weights: Any = None,
    y_ensemble: Any = None,
    n_jobs: int | None = None,
    needs_y: bool = True,
) -> Outputs:
    """Check the members' labels, or their probabilities."""
    y = None if y_true is None and not needs_y else as_labels(y_true, "y_true")
    values, proba = as_array(y_pred, "y_pred"), None
    if values.ndim == 3:
        check_ensemble_shape(values.shape, None if y is None else len(y))
        check_proba(values)
        proba, labels = values, column_classes(y, labels, values.shape[2])
        values = labels[proba.argmax(axis=2)]
    truth, codes, classes = _encoded(y, values, labels)
    n_samples, n_members = codes.shape
    if rule is None:
        vote = "plurality" if weights is None else "weighted_vote"
        rule = vote if proba is None else "mean"
    weights = check_rule(rule, weights, n_members)
    if proba is None and rule not in VOTE_RULES:
        raise ValueError(
            f"rule={rule!r} needs probabilities of shape (n_samples, n_members, "
            "n_classes). Pass those, or use rule='plurality'."
        )
    combined = None
    if y_ensemble is not None:
        combined = encode(as_labels(y_ensemble, "y_ensemble"), classes, "y_ensemble")
        if len(combined) != n_samples:
            raise ValueError(
                f"y_ensemble has {len(combined)} rows, and y_pred has {n_samples}. "
                "Pass the ensemble's prediction for each row."
            )
    sample_weight, kept = _positive(sample_weight, n_samples)
    if kept is not None:
        codes = codes[kept]
        truth, proba, combined = (take_rows(a, kept) for a in (truth, proba, combined))
    if names is None:
        names = getattr(y_pred, "columns", None)
    return Outputs(
        truth=truth,
        codes=codes,
        n_classes=len(classes if labels is None else labels),
        names=check_names(names, n_members),
        sample_weight=sample_weight,
        rule=rule,
        is_own_rule=combined is None,
        weights=np.ones(n_members) if weights is None else weights,
        counts=np.ones(n_members, dtype=np.intp),
        read_proba=None if proba is None else lambda r: np.asarray(proba[r], float),
        predict=None if combined is None else lambda: combined,
        n_jobs=n_jobs,
    )


def _encoded(y: Any, values: Any, labels: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    found = check_predictions(y, values, labels=labels)
    if y is None:
        return None, found.codes, found.classes
    others = np.unique(y[found.truth == found.n_classes])
    classes = np.concatenate([found.classes, others]) if len(others) else found.classes
    return encode(y, classes), found.codes, classes


def check_names(names: Any, count: int) -> list[str]:
    """Return one string for each of ``count`` things; by default their positions."""
    listed = [str(name) for name in (range(count) if names is None else names)]
    if isinstance(names, str) or len(listed) != count:
        raise ValueError(f"names must be a list of {count} names; got {names!r}.")
    return listed


def check_square(matrix: Any, name: str, size: int | None = None) -> np.ndarray:
    """Return a symmetric matrix over at least two members, as floats."""
    values = np.asarray(matrix, dtype=np.float64)
    side = max(2, len(np.atleast_1d(values))) if size is None else size
    if values.shape != (side, side):
        raise ValueError(f"{name} has shape {values.shape}, expected {(side, side)}.")
    if not np.allclose(values, values.T):
        raise ValueError(f"{name} must be symmetric and hold no NaN.")
    return values


def _positive(sample_weight: Any, n_samples: int) -> tuple[Any, np.ndarray | None]:
    """Return the weights above zero, and their rows unless that is all of them."""
    weights = check_weights(sample_weight, n_samples)
    if weights is None:
        return None, None
    kept = np.flatnonzero(weights)
    # Equal weights are no weights, and the counting is faster without them.
    scaled = weights[kept] / weights.max() if np.ptp(weights[kept]) else None
    return scaled, kept if len(kept) < n_samples else None
