"""Containers for the members' predictions on a set of samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from skdiversity._core.labels import (
    as_classes,
    as_labels,
    code_dtype,
    factorize,
    keys,
    look_up,
    positions,
    recode,
    union,
)
from skdiversity._core.memory import BATCH, IN_CACHE, batches, check_fits
from skdiversity._core.validation import check_proba, check_weights
from skdiversity._predictions._answers import filled, first_answer, read_answers
from skdiversity._predictions._combine import (
    VOTE_RULES,
    combine_probas,
    top_classes,
    vote_shares,
)
from skdiversity._predictions._mixups import (
    Seen,
    are_listed,
    check_comparable,
    check_seen,
    check_spelling,
    seen_in,
)
from skdiversity._predictions._values import as_reals, combine_values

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
    """The predictions of L members on n samples. Callers must validate them first.

    Parameters
    ----------
    values : (n, L) indices into ``classes``, (n, L, C) probabilities, or regression
        values of shape (n, L), or (n, L, K) for K outputs.
    classes : (C,) the original class labels, or None for regression.
    y_true : (n,) the true labels (not encoded) or targets, or (n, K).
    sample_weight : (n,) sample weights.
    mask : (n, L), True where a prediction counts, such as on out-of-bag samples.
    read_proba : returns the probabilities of given rows, if ``values`` holds votes.
    member_weights : (L,) member weights, used only by ``regression_ambiguity``.
    """

    values: np.ndarray
    classes: Any
    y_true: Any = None
    sample_weight: np.ndarray | None = None
    mask: np.ndarray | None = None
    read_proba: Callable[[Any], np.ndarray] | None = None
    member_weights: np.ndarray | None = None
    is_one_hot = False  # True if the probabilities are known to be one-hot votes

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
        """The members' predicted classes, as indices into ``classes``."""
        return self.values if self.values.ndim == 2 else top_classes(self.values)[0]

    @lazy
    def truth(self) -> np.ndarray:
        """``y_true`` as indices into ``classes``, with C for any class not in it."""
        return _truth(*factorize(self.y_true, "y_true"), self.classes)

    @lazy
    def row_weights(self) -> np.ndarray:
        """The rows' weights, summing to 1."""
        if self.sample_weight is None:
            return np.full(self.n_samples, 1 / self.n_samples)
        weights = self.sample_weight / self.sample_weight.max()
        return weights / weights.sum()

    @lazy
    def wrong(self) -> np.ndarray:
        """Whether each prediction is incorrect, ignoring the mask."""
        return self.codes != self.truth[:, None]

    @lazy
    def residuals(self) -> np.ndarray:
        """Each member's prediction minus the target, or 0 where it is masked."""
        residuals = np.subtract(self.values, self.y_true[:, None], dtype=np.float64)
        if self.mask is not None:
            residuals[~self.mask] = 0
        return residuals

    @lazy
    def errors(self) -> np.ndarray:
        """Each member's error rate or mean squared error on its unmasked rows.

        A member with no such rows gets an error rate of 1, or an infinite squared
        error.
        """
        if self.kind == "regression":
            gaps, shares = np.atleast_3d(self.residuals), self.row_weights
            sums = np.einsum("r,rjk,rjk->j", shares, gaps, gaps) / gaps.shape[2]
            share = 1.0 if self.mask is None else shares @ self.mask
            return np.divide(sums, share, np.full_like(sums, np.inf), where=share > 0)
        weights = None if self.sample_weight is None else self.row_weights

        def total(flags: np.ndarray, rows: slice) -> np.ndarray:
            if weights is None:
                return flags.view(np.uint8).sum(axis=0, dtype=np.uint32)
            return np.einsum("i,ij->j", weights[rows], flags)

        right, answered = np.zeros((2, self.n_members))
        for rows in batches(self.n_samples, self.n_members, IN_CACHE):
            hits = self.codes[rows] == self.truth[rows, None]
            present = (
                np.ones((len(hits), 1), bool) if self.mask is None else self.mask[rows]
            )
            right += total(hits if self.mask is None else hits & present, rows)
            answered += total(present, rows)
        rates = np.divide(right, answered, out=right, where=right > 0)
        return np.maximum(1 - rates, 0)

    def chunks(self) -> list[slice]:
        """Split the rows into chunks whose probabilities take little memory."""
        width = 1 if self.classes is None else self.n_classes
        # Leave room for a few copies, but keep chunks large enough to amortise the call
        # to each member.
        return batches(self.n_samples, min(32 * self.n_members * width, BATCH // 256))

    def proba(self, rows: Any = ALL) -> np.ndarray:
        """Return the members' probabilities on some rows."""
        if self.kind == "proba":
            return np.asarray(self.values[rows], np.float64)
        if self.read_proba is None:
            raise ValueError(
                "This needs every member's probabilities, of shape (n_samples, "
                "n_members, n_classes). Use a measure or a rule that works on labels."
            )
        return self.read_proba(rows)

    def with_proba(self) -> "Predictions":
        """Return the same predictions, with any probabilities computed and cached."""
        if self.read_proba is None:
            return self
        return replace(self, read_proba=self.proba().__getitem__)

    def take(self, rows: Any = ALL, members: Any = ALL) -> "Predictions":
        """Return a subset of the rows and members, given as slices or indices."""

        def read_proba(part: Any) -> np.ndarray:
            among = part if rows is ALL else np.arange(self.n_samples)[rows][part]
            return self.proba(among)[:, members]

        part = Predictions(
            self.values[rows][:, members],
            self.classes,
            None if self.y_true is None else self.y_true[rows],
            None if self.sample_weight is None else self.sample_weight[rows],
            None if self.mask is None else self.mask[rows][:, members],
            None if self.read_proba is None else read_proba,
            None if self.member_weights is None else self.member_weights[members],
        )
        if "truth" in vars(self):
            part.truth = self.truth[rows]
        if "codes" in vars(self) and self.kind == "proba":
            part.codes = self.codes[rows][:, members]
        return part

    def without_zero_weights(self) -> "Predictions":
        """Drop the rows of weight zero, and scale the other weights to at most 1."""
        if (weights := self.sample_weight) is None:
            return self
        rows = ALL if weights.all() else np.flatnonzero(weights)
        # Equal weights have no effect, and unweighted counting is faster.
        scaled = weights[rows] / weights.max() if np.ptp(weights[rows]) else None
        return replace(self.take(rows), sample_weight=scaled)

    def combine(self, rule: str, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the ensemble's (n, C) probabilities, or its regression values.

        A row on which every member abstained gets probabilities of 0, or the value NaN.
        """
        if self.kind == "regression":
            return combine_values(self.values, rule, weights, self.mask)
        if rule in VOTE_RULES:
            return vote_shares(self.codes, self.n_classes, weights, self.mask)
        chunks = map(self.take, self.chunks())
        return np.concatenate(
            [combine_probas(c.proba(), rule, weights, c.mask) for c in chunks]
        )


class Table:
    """User input whose shapes are validated at once, and whose values chunk by chunk.

    Each chunk of labels is encoded separately, so a table may be larger than memory.
    ``kind`` is "proba" or "regression"; any other string means labels.
    """

    def __init__(
        self,
        y_true: Any,
        y_pred: Any,
        kind: str,
        labels: Any = None,
        sample_weight: Any = None,
        mask: Any = None,
    ) -> None:
        self.kind = kind
        self.member_weights: np.ndarray | None = None
        answers = read_answers(
            y_true,
            y_pred,
            mask=mask,
            labels=labels,
            regression=kind == "regression",
            sample_weight=sample_weight,
        )
        self.values = values = answers.values
        self.mask, self.names = answers.mask, answers.names
        self.labels = None if answers.labels is None else as_classes(answers.labels)
        _check_axes(values.shape, kind, self.labels)
        self.y_true = y = as_truth(y_true, kind == "regression")
        check_ensemble_shape(values.shape, None if y is None else len(y))
        if y is not None and kind == "regression":
            self.y_true = match_outputs(y, values.shape)
        self.sample_weight = check_weights(sample_weight, len(values))
        if self.mask is not None:
            self._filler = first_answer(values, self.mask)
        self._true: list[np.ndarray] = []
        self._predicted: list[np.ndarray] = []

    def take(self, rows: slice) -> Predictions:
        """Validate and return a chunk, whose classes are those predicted in it."""
        values, y, weights, mask = (
            None if array is None else array[rows]
            for array in (self.values, self.y_true, self.sample_weight, self.mask)
        )
        assert values is not None
        if mask is not None:
            values = filled(values, mask, self._filler)
        if self.kind == "regression":
            values = as_reals(values, "y_pred")
            return Predictions(
                values, None, y, weights, mask, None, self.member_weights
            )
        if values.ndim == 3:
            check_proba(values)
            return Predictions(values, np.arange(values.shape[2]), y, weights, mask)
        codes, classes = factorize(values, "y_pred")
        if self.labels is not None:
            positions(classes, self.labels, "y_pred")
        self._predicted.append(classes)
        chunk = Predictions(codes, classes, y, weights, mask)
        if y is not None:
            codes, found = factorize(y, "y_true")
            self._true.append(found)
            chunk.truth = _truth(codes, found, classes)
        return chunk

    def read(self) -> Predictions:
        """Check and return all the rows."""
        whole = self.take(ALL)
        self.check_labels()
        return whole

    def seen(self) -> Seen:
        """Return a summary of the labels seen. Call it after taking all the rows."""
        true, said = union(self._true, "y_true"), union(self._predicted, "y_pred")
        if true is None or are_listed(true, self.labels):
            return seen_in(true, said)
        y = self.y_true if keys(true) != keys(said) else None
        return seen_in(true, said, y, self.values, mask=self.mask)

    def check_labels(self) -> None:
        """Reject labels that cannot match y_true. Call it after taking all the rows."""
        true, said = union(self._true, "y_true"), union(self._predicted, "y_pred")
        self.check_spelling()
        if true is not None and keys(true) != keys(said):
            check_seen(self.seen(), self.labels)

    def check_spelling(self) -> None:
        """Reject two spellings of a label. Call it after taking all the rows."""
        if self._predicted and self.labels is None:
            true, said = union(self._true, "y_true"), union(self._predicted, "y_pred")
            check_spelling(true, said, self.values, self.names)


def check_predictions(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    mask: Any = None,
    regression: bool = False,
) -> Predictions:
    """Check a user's table of the members' labels, probabilities or values.

    The classes are ``labels``, or else all those of ``y_true`` and ``y_pred``, sorted.
    """
    answers = read_answers(
        y_true,
        y_pred,
        mask=mask,
        labels=labels,
        regression=regression,
        sample_weight=sample_weight,
    )
    values, labels = answers.values, answers.labels
    kind = "regression" if regression else "proba" if values.ndim == 3 else "label"
    table = Table(y_true, answers, kind, sample_weight=sample_weight)
    if regression:
        return table.read()
    y, classes = table.y_true, table.labels
    if values.ndim == 3:
        codes, valid, one_hot = top_classes(values)
        if not valid:
            table.take(ALL)  # raises the error, unless the invalid values are masked
        classes = column_classes(y, labels, values.shape[2])
        if y is not None:
            check_comparable(factorize(y, "y_true")[1], classes)
        checked = Predictions(values, classes, y, table.sample_weight, table.mask)
        checked.codes, checked.is_one_hot = codes, one_hot
        return checked
    check_fits(values.shape, 2, "Encoding y_pred", "Pass fewer rows.")
    slices = batches(len(values), values[0].nbytes, 8 * IN_CACHE)
    chunks = [table.take(rows) for rows in slices]
    table.check_labels()
    if classes is None:
        classes = union([*table._true, *table._predicted], "y_pred")
    codes = np.empty_like(values, code_dtype(len(classes)), subok=False)
    for rows, chunk in zip(slices, chunks, strict=True):
        codes[rows] = recode(chunk.codes, positions(chunk.classes, classes, "y_pred"))
    return Predictions(codes, classes, y, table.sample_weight, table.mask)


def as_truth(y_true: Any, regression: bool) -> np.ndarray | None:
    """Validate true labels or targets, or return None for None."""
    check = as_reals if regression else as_labels
    return None if y_true is None else np.atleast_1d(check(y_true, "y_true"))


def match_outputs(y: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Reshape the targets to match one member's slice of an array of ``shape``."""
    if (y.shape[1:] or (1,)) != (shape[2:] or (1,)):
        raise ValueError(
            f"y_pred has shape {shape} and y_true {y.shape}. For regression, pass "
            "(n_samples, n_members) with (n_samples,), or (n_samples, n_members, "
            "n_outputs) with (n_samples, n_outputs). Probabilities need a measure "
            "such as proba_correlation."
        )
    return y.reshape(len(y), *shape[2:])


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


def check_ensemble_shape(shape: tuple[int, ...], n_samples: int | None) -> None:
    """Reject predictions with no rows, the wrong number of rows, or under 2 members."""
    if n_samples is not None and shape[0] != n_samples:
        fix = (
            "It looks transposed: swap its first two axes."
            if shape[1] == n_samples
            else "Pass one row per sample and one column per member."
        )
        raise ValueError(
            f"y_pred has shape {shape}, but y_true has {n_samples} rows. {fix}"
        )
    if shape[0] == 0:
        raise ValueError("y_pred has no rows. Pass at least one sample.")
    if shape[1] < 2:
        raise _one_column_error(shape)


def _one_column_error(shape: tuple[int, ...]) -> ValueError:
    """Return the error for one model's predictions passed instead of the members'."""
    return ValueError(
        f"y_pred has shape {shape}, but diversity needs the predictions of at least "
        "two members, one column each, as returned by "
        "skdiversity.members.predict_members. If you used make_scorer(measure), it "
        "passes only the ensemble's own prediction: use "
        "skdiversity.scoring.make_diversity_scorer(measure), or make_scorer(measure, "
        'response_method=["predict_members"]).'
    )


def _check_axes(shape: tuple[int, ...], kind: str, labels: Any) -> None:
    proba = kind == "proba"
    if len(shape) == 1:
        raise _one_column_error(shape)
    if kind == "regression":
        if labels is not None:
            raise ValueError("Regression values have no classes. Drop labels=.")
        if len(shape) not in (2, 3) or 0 in shape[2:]:
            raise ValueError(
                f"y_pred has shape {shape}, expected regression values of shape "
                "(n_samples, n_members) or (n_samples, n_members, n_outputs)."
            )
    elif not proba and len(shape) != 2:
        raise ValueError(
            f"y_pred has shape {shape}, expected labels of shape (n_samples, "
            "n_members). For probabilities, take classes[proba.argmax(axis=2)]."
        )
    if proba and (len(shape) != 3 or not shape[2]):
        raise ValueError(
            f"y_pred has shape {shape}, but this measure needs probabilities of shape "
            "(n_samples, n_members, n_classes), as returned by "
            "skdiversity.members.predict_members_proba. As a scorer, use "
            "skdiversity.scoring.make_diversity_scorer(measure). For regression "
            "values, use error_correlation or regression_ambiguity."
        )
    if proba and labels is not None:
        column_classes(None, labels, shape[2])


def _truth(codes: np.ndarray, found: np.ndarray, classes: np.ndarray) -> np.ndarray:
    spare = len(classes)
    return look_up(found, classes, spare).astype(code_dtype(spare + 1))[codes]
