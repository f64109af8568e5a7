"""The one container of the members' outputs on some rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from skdiversity._core.labels import (
    as_array,
    as_classes,
    as_labels,
    check_comparable,
    check_ensemble_shape,
    code_dtype,
    encode_outputs,
    factorize,
    look_up,
)
from skdiversity._core.memory import batches
from skdiversity._core.validation import check_mask, check_proba, check_weights
from skdiversity._predictions._combine import VOTE_RULES, combine_probas, vote_shares

ALL = slice(None)
Value = TypeVar("Value")


class lazy(Generic[Value]):
    """A ``cached_property`` without the lock that stalls threads before Python 3.12."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type) -> Value:
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value


@dataclass(eq=False)
class Predictions:
    """The outputs of L members on n rows. They are trusted: doors do the checking.

    Parameters
    ----------
    values : (n, L) positions in ``classes``, (n, L, C) probabilities, or (n, L) reals.
    classes : (C,) the user's labels, or None for regression.
    y_true : (n,) the user's own labels or targets.
    sample_weight : (n,) weights of the rows.
    mask : (n, L), True where a member answered, as on its out-of-bag rows.
    read_proba : gives the probabilities of some rows, where ``values`` are votes.
    """

    values: np.ndarray
    classes: Any
    y_true: Any = None
    sample_weight: np.ndarray | None = None
    mask: np.ndarray | None = None
    read_proba: Callable[[Any], np.ndarray] | None = None

    @property
    def kind(self) -> str:
        """What ``values`` holds: "label", "proba" or "regression"."""
        if self.classes is None:
            return "regression"
        return "proba" if self.values.ndim == 3 else "label"

    @property
    def n_samples(self) -> int:
        return self.values.shape[0]

    @property
    def n_members(self) -> int:
        return self.values.shape[1]

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def has_proba(self) -> bool:
        return self.kind == "proba" or self.read_proba is not None

    @lazy
    def codes(self) -> np.ndarray:
        """The members' votes, as positions in ``classes``."""
        if self.values.ndim == 2:
            return self.values
        dtype = code_dtype(self.n_classes)
        return np.concatenate(
            [self.values[rows].argmax(axis=2).astype(dtype) for rows in self.chunks()]
        )

    @lazy
    def truth(self) -> np.ndarray:
        """``y_true`` as codes, with C for any class that no member knows."""
        codes, found = factorize(self.y_true, "y_true")
        table = look_up(found, self.classes, self.n_classes)
        return table.astype(code_dtype(self.n_classes + 1))[codes]

    @lazy
    def row_weights(self) -> np.ndarray:
        """The rows' weights, summing to 1."""
        if self.sample_weight is None:
            return np.full(self.n_samples, 1 / self.n_samples)
        weights = self.sample_weight / self.sample_weight.max()
        return weights / weights.sum()

    @lazy
    def wrong(self) -> np.ndarray:
        """Whether each vote misses the truth, masked or not."""
        return self.codes != self.truth[:, None]

    @lazy
    def errors(self) -> np.ndarray:
        """Each member's error rate on the rows that it answered, or 1 if on none."""
        right, answered = np.zeros((2, self.n_members))
        for rows in self.chunks():
            weights, hits = self.row_weights[rows], self.truth[rows, None]
            present = np.True_ if self.mask is None else self.mask[rows]
            right += np.einsum("i,ij->j", weights, (self.codes[rows] == hits) & present)
            answered += weights.sum() if self.mask is None else weights @ present
        rates = np.divide(right, answered, out=right, where=right > 0)
        return np.maximum(1 - rates, 0)

    def chunks(self) -> list[slice]:
        """Cut the rows so that a chunk's probabilities take little memory."""
        width = 1 if self.classes is None else self.n_classes
        return batches(self.n_samples, 32 * self.n_members * width)  # a few copies

    def proba(self, rows: Any = ALL) -> np.ndarray:
        """Return the members' probabilities on some rows."""
        if self.kind == "proba":
            return np.asarray(self.values[rows], np.float64)
        if self.read_proba is None:
            raise ValueError(
                "This needs every member's probabilities, of shape (n_samples, "
                "n_members, n_classes). Use a measure or a rule that reads labels."
            )
        return self.read_proba(rows)

    def with_proba(self) -> "Predictions":
        """Return the same outputs, with any probabilities read once and kept."""
        if self.read_proba is None:
            return self
        return replace(self, read_proba=self.proba().__getitem__)

    def take(self, rows: Any = ALL, members: Any = ALL) -> "Predictions":
        """Return the outputs of some members on some rows: slices, or positions."""

        def read_proba(part: Any) -> np.ndarray:
            among = part if rows is ALL else np.arange(self.n_samples)[rows][part]
            return self.proba(among)[:, members]

        return Predictions(
            self.values[rows][:, members],
            self.classes,
            None if self.y_true is None else self.y_true[rows],
            None if self.sample_weight is None else self.sample_weight[rows],
            None if self.mask is None else self.mask[rows][:, members],
            None if self.read_proba is None else read_proba,
        )

    def without_zero_weights(self) -> "Predictions":
        """Drop the rows of weight zero, and scale the other weights to at most 1."""
        if (weights := self.sample_weight) is None:
            return self
        rows = ALL if weights.all() else np.flatnonzero(weights)
        # Equal weights are no weights, and counting is faster without them.
        scaled = weights[rows] / weights.max() if np.ptp(weights[rows]) else None
        return replace(self.take(rows), sample_weight=scaled)

    def combine(self, rule: str, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the ensemble's (n, C) probabilities, or its (n,) regression values.

        A row on which nobody answered gets probabilities of 0, or the value NaN.
        """
        if self.kind == "regression":
            values = np.ma.masked_array(
                self.values, self.mask is not None and ~self.mask
            )
            if rule == "median":
                return np.ma.filled(np.ma.median(values, axis=1), np.nan)
            return np.ma.filled(np.ma.average(values, 1, weights), np.nan)
        if rule in VOTE_RULES:
            return vote_shares(self.codes, self.n_classes, weights, self.mask)
        chunks = map(self.take, self.chunks())
        return np.concatenate(
            [combine_probas(c.proba(), rule, weights, c.mask) for c in chunks]
        )


def check_predictions(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    mask: Any = None,
) -> Predictions:
    """Check a user's table of the members' labels, or of their probabilities.

    The classes are ``labels``, or else all those of ``y_true`` and ``y_pred``, sorted.
    """
    y = None if y_true is None else as_labels(y_true, "y_true")
    values = as_array(y_pred, "y_pred")
    if values.ndim == 3:
        check_ensemble_shape(values.shape, None if y is None else len(y))
        check_proba(values)
        classes = column_classes(y, labels, values.shape[2])
        if y is not None:
            check_comparable(factorize(y, "y_true")[1], classes, None)
    else:
        _, values, classes = encode_outputs(y, values, labels)
        classes = classes if labels is None else as_classes(labels)
    return Predictions(
        values,
        classes,
        y,
        check_weights(sample_weight, len(values)),
        None if mask is None else check_mask(mask, values.shape[:2]),
    )


def column_classes(y: np.ndarray | None, labels: Any, n_columns: int) -> np.ndarray:
    """Return the class of each column of probabilities: ``labels``, or else y's."""
    if labels is not None:
        classes = as_classes(labels)
    else:
        classes = np.arange(n_columns) if y is None else factorize(y, "y_true")[1]
    if len(classes) != n_columns:
        raise ValueError(
            f"y_pred has {n_columns} columns of probabilities for {len(classes)} "
            f"classes in {'y_true' if labels is None else 'labels'}. Put the classes "
            "on the last axis, and pass the class of each column in labels=."
        )
    return classes
