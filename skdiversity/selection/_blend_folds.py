"""Fit named models fold by fold, and gather what they predict for the other rows."""

import warnings
import zlib
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import betainc
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils.validation import check_memory

from skdiversity._core.fitting import fit_rows, for_codes, needs_labels, seeded_clone
from skdiversity._core.memory import check_fits
from skdiversity._core.parallel import draw_seeds, run_jobs
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import take_rows
from skdiversity._predictions import Predictions
from skdiversity.members import Members

# Folds differ if they explain this share of a target's variance, and not by such luck.
_SHARE_OF_VARIANCE, _LUCK = 0.1, 1e-6


def seeded(models: dict[str, Any], random_state: Any) -> dict[str, Any]:
    """Return clones seeded by name, so that no model's seed depends on the others."""
    if random_state is None:
        return {name: seeded_clone(model, None) for name, model in models.items()}
    (seed,) = draw_seeds(random_state, 1)
    return {
        name: seeded_clone(model, zlib.crc32(name.encode(), seed))
        for name, model in models.items()
    }


def make_splits(cv: Any, rows: Rows, classifies: bool) -> list[tuple[Any, Any]]:
    """Return the positions of the training rows and the held-out rows of each split.

    A number of folds keeps any groups whole, and is of the rows that have weight.
    """
    positions = np.arange(len(rows.y))
    if isinstance(cv, Integral):
        if rows.weights is not None and not rows.weights.all():
            positions = np.flatnonzero(rows.weights)
            rows = rows.take(positions)
        if rows.groups is not None:
            cv = (StratifiedGroupKFold if classifies else GroupKFold)(cv)
        else:
            cv = (StratifiedKFold if classifies else KFold)(cv)
            if not classifies:
                _warn_of_order(rows.y, cv.n_splits)
    splits = [(positions[a], positions[b]) for a, b in rows.splits(check_cv(cv))]
    if not splits or any(np.isin(held, seen).any() for seen, held in splits):
        raise ValueError(
            "cv must give splits whose test rows are not among their training rows. "
            "An iterator of splits is used up by one fit: pass a list or a splitter."
        )
    return splits


def _warn_of_order(y: np.ndarray, n_folds: int) -> None:
    """Warn if blocks of consecutive rows differ in their targets, by Fisher's F test.

    Shuffling would be no safe default: it leaks where the order is that of time.
    """
    centred = y - y.mean(axis=0)
    if len(y) <= n_folds or not (total := np.sum(centred**2)):
        return
    folds = np.array_split(centred, n_folds)
    share = sum(len(fold) * np.sum(fold.mean(axis=0) ** 2) for fold in folds) / total
    luck = betainc((len(y) - n_folds) / 2, (n_folds - 1) / 2, max(1 - share, 0))
    if share > _SHARE_OF_VARIANCE and luck < _LUCK:
        warnings.warn(
            f"The rows seem to be in order: {share:.0%} of the target's variance lies "
            f"between the {n_folds} folds, which are not shuffled. Models are then "
            "judged on rows unlike those they learnt, and the wrong ones may win. In "
            f"place of {n_folds}, pass KFold({n_folds}, shuffle=True, random_state=0), "
            f"or TimeSeriesSplit for rows in order of time. KFold({n_folds}) keeps "
            "these folds.",
            stacklevel=5,
        )


def fit_member(rows: Rows, classes: np.ndarray | None, model: Any) -> tuple[Any, bool]:
    """Return a fitted clone, and whether it learnt positions in ``classes``."""
    model = seeded_clone(model, None)
    if classes is None or needs_labels(model):
        return fit_rows(model, rows), False
    codes = np.searchsorted(classes, rows.y)
    return fit_rows(for_codes(model, classes), replace(rows, y=codes)), True


def out_of_fold(
    models: dict[str, Any],
    rows: Rows,
    classes: np.ndarray | None,
    splits: list[tuple[Any, Any]],
    n_jobs: int | None = None,
    memory: Any = None,
) -> tuple[Predictions, np.ndarray]:
    """Return the models' outputs on held-out rows, and those rows' sorted positions.

    A row is there as often as the splits hold it out.
    """
    held = np.concatenate([held for _, held in splits])
    shape = len(held), len(models), *([] if classes is None else [len(classes)])
    check_fits(shape, 16, "The out-of-fold table", "Pass fewer rows or models.")
    predict = partial(check_memory(memory).cache(_predict_fold), rows, classes)
    jobs = [(*named, *split) for split in splits for named in models.items()]
    outputs = iter(run_jobs(predict, jobs, n_jobs))
    order = np.argsort(held, kind="stable")
    places = np.split(np.argsort(order), np.cumsum([len(h) for _, h in splits])[:-1])
    values = np.empty(shape)
    for place in places:
        for member in range(len(models)):
            values[place, member] = next(outputs)
    held = held[order]
    return Predictions(
        values, classes, rows.y[held], take_rows(rows.weights, held)
    ), held


def _predict_fold(rows: Rows, classes: np.ndarray | None, job: tuple) -> np.ndarray:
    name, model, training, held = job
    seen, X = rows.take(training), take_rows(rows.X, held)
    # XGBoost refuses codes with gaps, so a fold that lacks a class has its own.
    known = None if classes is None else np.unique(seen.y)
    model, coded = fit_member(seen, known, model)
    alone = Members([model], known, encoded=coded, rule="mean", names=[name])
    if classes is None:
        outputs = alone.predict_members(X)[:, 0]
    else:
        outputs = np.zeros((len(held), len(classes)))
        outputs[:, np.isin(classes, alone.classes)] = alone.predict_members_proba(X)[
            :, 0
        ]
    if not np.isfinite(outputs).all():
        raise ValueError(
            f"The model {name!r} predicted NaN or infinite values on a fold. Mend it, "
            f"or leave it out with set_params({name}='drop')."
        )
    return outputs
