"""Compute a measure from predictions that are generated in batches of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skdiversity._core.labels import factorize
from skdiversity._core.validation import check_weights
from skdiversity._predictions import (
    Predictions,
    are_listed,
    as_truth,
    check_ensemble_shape,
    check_seen,
    join_seen,
    match_outputs,
    seen_in,
)
from skdiversity.metrics._measure import (
    FORMULAS,
    check_truth,
    measure_for,
    measure_value,
)
from skdiversity.metrics._statistics import add_rows, prediction_batches


def measure_batches(
    measure: Any,
    y_true: Any,
    predict: Callable[[slice], np.ndarray],
    shape: tuple[int, int],
    classes: Any,
    sample_weight: Any,
    n_jobs: int | None,
) -> float:
    """Compute a measure on predictions of ``shape``, (n_samples, n_members).

    ``predict(rows)`` returns the probabilities of ``classes`` if the measure uses
    probabilities, and otherwise indices into ``classes``. If ``classes`` is None, it
    returns regression values.
    """
    measure = measure_for(measure, classes is None)
    check_truth(measure, y_true)
    y: Any = as_truth(y_true, classes is None)
    check_ensemble_shape(shape, None if y is None else len(y))
    weights, proba = check_weights(sample_weight, shape[0]), measure.output == "proba"
    compared = y is not None and classes is not None and not proba
    true = factorize(y, "y_true")[1] if compared else None
    seen = []

    def read(rows: slice) -> Predictions:
        own_y, own_weights = (None if a is None else a[rows] for a in (y, weights))
        batch = Predictions(predict(rows), classes, own_y, own_weights)
        if classes is None and own_y is not None:
            batch.y_true = match_outputs(own_y, batch.values.shape)
        if true is not None and not are_listed(true, classes):
            said = np.sort(classes[factorize(batch.codes, "y_pred")[1]])
            seen.append(seen_in(true, said, batch.y_true, batch.codes, classes))
        return batch

    if measure.key is measure:  # a user's function needs all the rows at once
        whole = read(slice(0, shape[0]))
        check_seen(join_seen(seen), classes)
        return measure_value(measure, whole)
    formula = FORMULAS[measure.name][1]
    sums = formula.statistic(shape[1])
    for rows in prediction_batches(shape[0], shape[1] * (len(classes) if proba else 1)):
        add_rows(read(rows), [sums], n_jobs)
    check_seen(join_seen(seen), classes)
    return formula.value(sums, n_jobs=n_jobs)
