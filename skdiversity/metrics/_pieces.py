"""Validated input, read a bounded piece of rows at a time."""

from collections import Counter
from typing import Any

import numpy as np

from skdiversity._core.labels import (
    are_listed,
    as_array,
    as_classes,
    as_labels,
    as_outputs,
    check_comparable,
    check_ensemble_shape,
    code_dtype,
    factorize,
    keys,
    look_up,
    one_column_error,
    positions,
    sample_confusion,
    union,
)
from skdiversity._core.validation import check_mask, check_proba, check_weights
from skdiversity._predictions._container import lazy
from skdiversity.metrics._bits import pack, pack_codes

# Up to this mean, whole weights are cheaper to repeat than to weigh.
_MOST_REPEATS = 4


class CheckedRows:
    """A call's arguments, with shapes checked. Values are checked as they are read."""

    def __init__(
        self,
        y_true: Any,
        y_pred: Any,
        *,
        proba: bool,
        sample_weight: Any = None,
        labels: Any = None,
        mask: Any = None,
    ) -> None:
        self.y = None if y_true is None else as_labels(y_true, "y_true")
        self.labels = None if labels is None else as_classes(labels)
        self.proba = proba
        n_samples = None if self.y is None else len(self.y)
        if proba:
            self.outputs = _as_proba(y_pred, n_samples, self.labels)
        else:
            self.outputs = as_outputs(y_pred, n_samples)
        self.n_samples, self.n_members = self.outputs.shape[:2]
        self.weights = check_row_weights(sample_weight, self.n_samples)
        self.mask = None if mask is None else check_mask(mask, self.outputs.shape[:2])

    def slices(self) -> list[slice]:
        """Cut the rows into pieces, long enough to pay for a pass over all pairs."""
        cells, fewest = (2**20, 2**8) if self.proba else (2**22, 2**11)
        step = np.clip(cells // self.outputs[0].size // 512 * 512, fewest, 2**14)
        return [slice(i, i + step) for i in range(0, self.n_samples, step)]


class Piece:
    """Some rows, none of weight zero, in the forms that the tallies count.

    ``outputs`` holds probabilities, or positions in this piece's own ``classes``.
    ``weights`` is None when every row counts once.
    """

    def __init__(self, rows: CheckedRows, part: slice) -> None:
        outputs = rows.outputs[part]
        self.n_members = rows.n_members
        self.mask = None if rows.mask is None else rows.mask[part]
        self.weights = None if rows.weights is None else rows.weights[part].copy()
        self.truth: np.ndarray | None = None
        self.seen = no_labels()
        if rows.proba:
            check_proba(outputs if self.mask is None else outputs[self.mask])
            self.outputs = outputs
        else:
            self._encode(None if rows.y is None else rows.y[part], outputs, rows.labels)
        if self.weights is not None:
            self._apply(self.weights, may_repeat=not rows.proba)

    def _encode(
        self, y: np.ndarray | None, outputs: np.ndarray, labels: np.ndarray | None
    ) -> None:
        codes, classes = factorize(outputs, "y_pred")
        if labels is not None:
            positions(classes, labels, "y_pred")
        self.classes = keys(classes)
        self.seen["predicted"] = classes
        # One spare code stands for the true labels that no member predicts.
        spare = len(classes)
        self.outputs = codes.astype(code_dtype(spare + 1), copy=False)
        if y is not None:
            codes, self.seen["true"] = factorize(y, "y_true")
            table = look_up(self.seen["true"], classes, spare)
            self.truth = table.astype(self.outputs.dtype)[codes]

    def _apply(self, weights: np.ndarray, may_repeat: bool) -> None:
        """Drop the rows of weight zero, and repeat those of small whole weights."""
        small = may_repeat and weights.mean() <= _MOST_REPEATS
        if small and (weights == np.rint(weights)).all():
            kept = np.repeat(np.arange(len(weights)), weights.astype(np.intp))
            self.weights = None
        elif weights.all():
            return
        else:
            kept = np.flatnonzero(weights)
            self.weights = weights[kept]
        self.outputs = self.outputs[kept]
        self.truth = None if self.truth is None else self.truth[kept]
        self.mask = None if self.mask is None else self.mask[kept]

    @lazy
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.outputs)) if self.weights is None else self.weights

    @lazy
    def wrong(self) -> np.ndarray:
        assert self.truth is not None
        return self.outputs != self.truth[:, None]

    @lazy
    def valid_bits(self) -> np.ndarray:
        if self.mask is not None:
            return pack(self.mask)
        column = pack(np.ones((len(self.outputs), 1), bool))
        return np.repeat(column, self.n_members, axis=1)

    @lazy
    def wrong_bits(self) -> np.ndarray:
        bits = pack(self.wrong)
        return bits if self.mask is None else bits & self.valid_bits

    @lazy
    def planes(self) -> np.ndarray:
        return pack_codes(self.outputs, len(self.classes))


def no_labels() -> dict[str, Any]:
    """An empty record of the labels seen on either side, and how they met."""
    return {"true": None, "predicted": None, "confusion": Counter()}


def join_labels(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Return the record of two sets of rows together."""
    joined: dict[str, Any] = {"confusion": first["confusion"] + second["confusion"]}
    for side, name in (("true", "y_true"), ("predicted", "y_pred")):
        parts = [seen[side] for seen in (first, second) if seen[side] is not None]
        joined[side] = union(parts, name) if parts else None
    return joined


def note_confusion(seen: dict[str, Any], rows: CheckedRows) -> None:
    """Record the evidence that tells codes from labels, if there is any doubt."""
    if rows.y is None or rows.proba or are_listed(seen["true"], rows.labels):
        return
    if keys(seen["true"]) != keys(seen["predicted"]):
        seen["confusion"] = sample_confusion(rows.y, rows.outputs)


def check_labels(seen: dict[str, Any], labels: np.ndarray | None) -> None:
    """Refuse a record whose predicted labels cannot be the true ones."""
    if seen["true"] is None:
        return
    if labels is not None:
        check_comparable(seen["true"], labels, None)
    if not (are_listed(seen["true"], labels) or seen["predicted"] is None):
        check_comparable(seen["true"], seen["predicted"], seen["confusion"])


def check_row_weights(sample_weight: Any, n_samples: int) -> np.ndarray | None:
    """Check weights whose sums of products must stay within floating point."""
    weights = check_weights(sample_weight, n_samples)
    if weights is not None and weights.max() > 1e250:
        raise ValueError("sample_weight is too large to sum. Divide it by its maximum.")
    return weights


def _as_proba(
    y_pred: Any, n_samples: int | None, labels: np.ndarray | None
) -> np.ndarray:
    proba = as_array(y_pred, "y_pred")
    if proba.ndim == 1:
        raise one_column_error(proba.shape)
    if proba.ndim != 3 or not proba.shape[2]:
        raise ValueError(
            f"y_pred has shape {proba.shape}, but this measure needs probabilities of "
            "shape (n_samples, n_members, n_classes), as skdiversity.members."
            "predict_members_proba gives. As a scorer, use "
            "skdiversity.scoring.make_diversity_scorer(measure)."
        )
    check_ensemble_shape(proba.shape, n_samples)
    if labels is not None and len(labels) != proba.shape[2]:
        raise ValueError(
            f"y_pred has {proba.shape[2]} columns of probabilities, but labels lists "
            f"{len(labels)} classes. Pass one label per column."
        )
    return proba
