"""Deal the rows out, to fitting, selecting and judging, and fit the pool."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from skdiversity._core.fitting import final_step, is_frozen
from skdiversity._core.labels import keys
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_option, check_real
from skdiversity.ensemble import PoolClassifier
from skdiversity.members import Members, get_members, out_of_bag_mask
from skdiversity.members._leakage import check_unseen

HOLD_OUT = 0.25
_JUDGING = 0.2

PoolFitter = Callable[..., Any]  # with the arguments of fit_weighted


@dataclass(frozen=True, eq=False)
class Task:
    """A fitted pool, and the rows that play each part in pruning it.

    ``training`` is what the pool learnt from or, for a frozen pool, fit's rows.
    ``selecting`` is that same object unless rows were held out. ``mask`` marks its
    out-of-bag cells, if only those may be used. ``judging`` took no other part.
    """

    estimator: Any
    pool: Members
    training: Rows
    selecting: Rows
    mask: np.ndarray | None
    judging: Rows | None
    seed: int


def learns_nothing(pool: Any) -> bool:
    """Tell whether fit's rows cannot reach the members, so none need be held out."""
    if isinstance(pool, PoolClassifier):
        return all(m == "drop" or learns_nothing(m) for m in pool._named().values())
    return is_frozen(pool)


def planned_size(pool: Any) -> int | None:
    """Return how many members a pool will have at most, if it says so before fit."""
    pool = final_step(pool)[1]
    size = None if is_frozen(pool) else getattr(pool, "n_estimators", None)
    return size if isinstance(size, int) else None


def check_validation(validation: Any) -> None:
    """Refuse a ``validation`` that is not a keyword, a fraction or a splitter."""
    if isinstance(validation, str):
        check_option(validation, "validation", ("auto", "train", "oob"))
    elif isinstance(validation, Real) or validation is None:
        check_real(validation, "validation, as a share of the rows,", 0, 1, ends="()")


def make_task(
    pool: Any,
    rows: Rows,
    validation: Any,
    *,
    judged: bool,
    seed: int,
    fit_pool: PoolFitter,
) -> Task:
    """Fit ``pool`` unless it is frozen; ``validation`` may also be the rows to use."""
    given, frozen = pool, is_frozen(pool)
    if frozen:
        _check_known(get_members(pool), rows.y, "y")
    judging = None
    if judged and not learns_nothing(pool) and isinstance(validation, str | Real):
        rows, judging = rows.split(_JUDGING, seed)
    training, selecting = _deal(rows, validation, seed)
    if judged and judging is None:
        selecting, judging = selecting.split(0.5, seed)
    if not frozen:
        pool = fit_pool(pool, training.X, training.y, training.weights, training.groups)

    members = get_members(pool)
    if len(members) < 2:
        raise ValueError(
            "The pool has one member, and selection needs at least two. Raise "
            "n_estimators or, if boosting stopped early, use weaker members."
        )
    if isinstance(validation, Rows):
        _check_known(members, validation.y, "y_val")
    elif judged and learns_nothing(given):
        _check_unseen(pool, rows, validation)
    for part in (selecting, judging):
        if part is not None and part.weights is not None and not part.weights.any():
            raise ValueError(
                "Every held-out row has a sample_weight of zero. Drop such rows first."
            )
    mask = None
    if isinstance(validation, str) and validation == "oob":
        mask = out_of_bag_mask(pool, rows.X, rows.y, sample_weight=rows.weights)
    return Task(pool, members, training, selecting, mask, judging, seed)


def _deal(rows: Rows, validation: Any, seed: int) -> tuple[Rows, Rows]:
    """Return the rows that fit the pool and the rows that select."""
    if isinstance(validation, Rows):
        return rows, validation
    if isinstance(validation, str):
        return rows, rows
    if isinstance(validation, Real):
        return rows.split(float(validation), seed)
    splits = check_cv(validation).split(rows.X, rows.y, rows.groups)
    first = next(splits, None)
    if first is None or next(splits, None) is not None:
        raise ValueError(
            f"validation={validation!r} must give exactly one split: the members of "
            "one fold are unrelated to those of another. Use ShuffleSplit(n_splits=1), "
            "PredefinedSplit or a fraction."
        )
    return rows.take(first[0]), rows.take(first[1])


def _check_known(pool: Members, y: np.ndarray, name: str) -> None:
    if unknown := set(keys(np.unique(y))) - set(keys(pool.classes)):
        raise ValueError(
            f"{name} holds {sorted(unknown)[:6]}, but the pool predicts only "
            f"{pool.classes[:20].tolist()}. Pass the labels that the pool learnt (not "
            "codes for them), and drop rows of classes that it never saw."
        )


def _check_unseen(pool: Any, rows: Rows, validation: Any) -> None:
    fix = "n_members='auto' needs fresh rows: pass them as X_val and y_val."
    if isinstance(validation, str) and validation == "oob":
        raise ValueError(f"Out-of-bag rows are the frozen pool's training rows. {fix}")
    check_unseen(pool, rows.X, rows.y, fix)
