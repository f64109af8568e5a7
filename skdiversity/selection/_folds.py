"""Cross-validate a named pool, whose member j is the same recipe in every fold."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from skdiversity._core.fitting import seeded_clone
from skdiversity._core.labels import positions
from skdiversity._core.memory import check_fits
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import take_rows
from skdiversity._predictions import Predictions
from skdiversity.members import Members, get_members
from skdiversity.members._adapters import needs_held_out_rows, unwrap
from skdiversity.selection._blend_folds import make_splits

Splits = list[tuple[np.ndarray, np.ndarray]]


def cross_validation(pool: Any, rows: Rows, validation: Any) -> tuple[Splits, Any]:
    """Return the splits to cross-validate on, if any, and ``validation`` for the rest.

    Other pools, and a single split, are left to ``Rows.split_by``.
    """
    is_count = isinstance(validation, Integral)
    if isinstance(validation, str | Real | Rows) and not is_count:
        return [], validation
    core = unwrap(pool, fitted=False)[1]
    refits = hasattr(core, "final_estimator") or needs_held_out_rows(pool)
    if refits or not isinstance(getattr(core, "estimators", None), list | tuple):
        return [], check_cv(validation) if is_count else validation
    if not is_count:
        validation = check_cv(validation)
        if len(list(islice(rows.splits(validation), 2))) < 2:
            return [], validation
    return make_splits(validation, rows, not rows.regression), validation


def out_of_fold(
    pool: Any, whole: Members, rows: Rows, splits: Splits, fit: Callable[..., Any]
) -> tuple[np.ndarray, Predictions]:
    """Return the rows that the splits hold out, and the members' outputs on them.

    A row that is held out several times gets its mean values and its last votes.
    """
    held = np.unique(np.concatenate([part for _, part in splits]))
    classes = whole.classes
    width = rows.y.shape[1:] if classes is None else (len(classes),) * whole.has_proba
    shape = len(held), len(whole), *width
    check_fits(shape, 16, "The out-of-fold table", "Pass fewer rows.")
    sums, votes, times = (
        np.zeros(shape),
        np.zeros(shape[:2], np.intp),
        np.zeros(shape[0]),
    )
    for training, part in splits:
        fold = get_members(fit(seeded_clone(pool, None), rows.take(training)))
        if fold.names != whole.names:
            raise ValueError(
                f"The pool has the members {fold.names} on a fold, and {whole.names} "
                "on all rows. Cross-validation needs the same ones: use a hold-out."
            )
        given, at = fold.predictions(take_rows(rows.X, part)), held.searchsorted(part)
        times[at] += 1
        if classes is None:
            sums[at] += given.values
            continue
        known = positions(fold.classes, classes, "y")  # a fold may lack a class
        votes[at] = known[given.codes]
        if whole.has_proba:
            sums[np.ix_(at, np.arange(len(whole)), known)] += given.proba()
    means = (sums.T / times).T
    table = Predictions(means, classes, rows.y[held], take_rows(rows.weights, held))
    if classes is not None:
        reader = means.__getitem__ if whole.has_proba else None
        table = replace(table, values=votes, read_proba=reader)
    return held, table
