"""A measure of outputs that are made a batch of rows at a time, never all at once."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from skdiversity._core.labels import (
    are_listed,
    as_labels,
    check_ensemble_shape,
    code_dtype,
    factorize,
    keys,
    look_up,
    sample_confusion,
)
from skdiversity._core.memory import row_slices
from skdiversity.metrics._pieces import CheckedRows, check_labels, check_row_weights
from skdiversity.metrics._registry import VALUE_RECIPES, check_truth, value_of
from skdiversity.metrics._summary import summarize

# A batch is long enough to pay for a call to each member.
_BATCH_CELLS, _FEWEST_ROWS = 2**23, 2**11


def measure_batches(
    name: str,
    y_true: Any,
    predict: Callable[[slice], np.ndarray],
    shape: tuple[int, int],
    classes: np.ndarray,
    sample_weight: Any,
    n_jobs: int | None,
) -> float:
    """Do as the measure's function would on ``shape``, (n_samples, n_members).

    ``predict(rows)`` gives the probabilities of ``classes`` if the measure reads
    probabilities, and else positions in ``classes``.
    """
    check_truth(name, y_true)
    y = None if y_true is None else as_labels(y_true, "y_true")
    check_ensemble_shape(shape, None if y is None else len(y))
    weights = check_row_weights(sample_weight, shape[0])
    tally = VALUE_RECIPES[name].tally(shape[1])
    proba = tally.output == "proba"
    truth = None if y is None or proba else _Truth(y, classes)
    # One spare code stands for the true labels that are not among the classes.
    codes = None if proba else np.arange(len(classes) + 1)

    def add(part: slice) -> None:
        true = None if truth is None else truth.codes[part]
        rows = CheckedRows(true, predict(part), proba=proba, labels=codes)
        rows.weights = None if weights is None else weights[part]  # may all be zero
        seen = summarize(rows, [tally], n_jobs)
        if truth is not None:
            truth.note(part, rows.outputs, seen["predicted"])

    width = shape[1] * (len(classes) if proba else 1)
    for part in row_slices(shape[0], width, max(_BATCH_CELLS, _FEWEST_ROWS * width)):
        add(part)
    if truth is not None:
        truth.check()
    return value_of(name, tally, "convention", n_jobs)


class _Truth:
    """The true labels as codes, and the evidence that they are the members' kind."""

    def __init__(self, y: np.ndarray, classes: np.ndarray) -> None:
        self._y, self._classes = y, classes
        own, self._found = factorize(y, "y_true")
        table = look_up(self._found, classes, len(classes))
        self.codes = table.astype(code_dtype(len(classes) + 1))[own]
        self._said = np.zeros(len(classes), bool)
        self._confusion: Counter[tuple[Any, Any]] = Counter()

    def note(self, part: slice, outputs: np.ndarray, said: np.ndarray) -> None:
        self._said[said] = True
        if not are_listed(self._found, self._classes):
            labels = keys(self._classes)
            for (true, code), n in sample_confusion(self._y[part], outputs).items():
                self._confusion[true, labels[code]] += n

    def check(self) -> None:
        said = np.sort(self._classes[self._said])
        seen = {"true": self._found, "predicted": said, "confusion": self._confusion}
        check_labels(seen, self._classes)
