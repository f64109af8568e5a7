"""Split the rows for fitting, selecting and choosing the size, and fit the pool."""

from dataclasses import replace
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import r2_score
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_memory

from skdiversity._core.fitting import (
    check_metadata,
    final_step,
    fit_rows,
    is_frozen,
    seeded_clone,
)
from skdiversity._core.labels import keys
from skdiversity._core.splitting import Rows, Split
from skdiversity._core.validation import (
    check_count,
    check_fit_input,
    check_held_out,
    check_option,
    check_real,
    check_weights,
)
from skdiversity._synthetic import draw_labels
from skdiversity.ensemble._shared import BasePool
from skdiversity.members import Members, get_members
from skdiversity.members._shared import (
    adapter_of,
    check_refit_rows,
    left_out,
    needs_held_out_rows,
    refuse_seen,
    selects_on_training_rows,
    shifted_mean,
    unwrap,
    why_seen,
    why_seen_frozen,
)
from skdiversity.selection._folds import Fold, out_of_fold
from skdiversity.selection._pool import (
    FittedPool,
    has_unlike_members,
    is_named,
    perfect_members,
)

_HOLD_OUT, _HOLD_BACK = 0.25, 0.2
_LEAST_EXPLAINED, _ENOUGH_ROWS = 0.1, 5000  # an R², and the rows that measure it
_PASS_FRESH = "Pass held-out data as X_val and y_val, or pass an unfitted ensemble."


def check_fit_rows(
    selector: Any, X: Any, y: Any, weights: Any, groups: Any, metadata: dict[str, Any]
) -> Rows:
    """Check the arguments of a selector's ``fit``, and record X's columns on it."""
    X, y, weights = check_fit_input(selector, X, y, weights)
    if groups is not None and (groups := np.asarray(groups)).shape != y.shape[:1]:
        raise ValueError(
            f"groups has shape {groups.shape}, expected {y.shape[:1]}. Pass one group "
            "label per row."
        )
    metadata = check_metadata(selector, metadata)
    return Rows(X, y, weights, groups, metadata, regression=is_regressor(selector))


def check_validation(selector: Any, X_val: Any, y_val: Any, weights: Any) -> Any:
    """Return the selector's ``validation``, or the validation set if one was passed."""
    validation = selector.validation
    if isinstance(validation, str):
        check_option(validation, "validation", ("auto", "train", "oob"))
    elif isinstance(validation, Integral):
        check_count(validation, "validation, as a number of folds,", 2)
    elif isinstance(validation, Real) or validation is None:
        check_real(validation, "validation, as a fraction of rows,", 0, 1, ends="()")
    if X_val is None and y_val is None and weights is None:
        return validation
    X_val, y_val = check_held_out(selector, X_val, y_val)
    if validation != "auto":
        raise ValueError(
            f"X_val and validation={validation!r} both specify the validation set. "
            "Remove X_val, or leave validation='auto'."
        )
    weights = check_weights(weights, len(y_val), "sample_weight_val")
    return Rows(X_val, y_val, weights, regression=is_regressor(selector))


def learns_nothing(pool: Any) -> bool:
    """Tell whether all the members are frozen, so that no rows need be held out."""
    if isinstance(pool, BasePool):
        return all(m == "drop" or learns_nothing(m) for m in pool._named().values())
    return is_frozen(pool)


def planned_size(pool: Any) -> int | None:
    """Return the pool's maximum number of members, if it is known before fitting."""
    pool = final_step(pool)[1]
    return None if is_frozen(pool) else adapter_of(pool).planned_size()


def fit_pool(
    pool: Any,
    rows: Rows,
    validation: Any,
    *,
    hold_back: bool,
    seed: int,
    memory: Any,
    refits: bool = True,
    has_scoring: bool = False,
) -> FittedPool:
    """Fit ``pool`` unless it is frozen. ``validation`` may be an explicit set of rows.

    ``refits`` means that the validation set will be used to compare the members and to
    refit the pool's wrappers, so it is rejected if leakage would bias either.
    ``has_scoring`` means that the user has specified how to compare predictions with y.
    """
    learns, frozen = not learns_nothing(pool), is_frozen(pool)
    reuses_rows = selects_on_training_rows(pool)
    if validation == "auto":
        validation = _HOLD_OUT if learns and not reuses_rows else "train"
    if frozen:
        _check_known(get_members(pool), rows.y, "y")
    needs_fresh = hold_back or (refits and not reuses_rows)
    seen = None
    if needs_fresh and not isinstance(validation, Rows):
        seen = why_seen_frozen(pool, rows.X, rows.y)
    stand_in = bool(seen) and hold_back and reuses_rows and not learns
    if hold_back := hold_back and not stand_in:
        refuse_seen(
            seen,
            f"They cannot measure how much a smaller ensemble loses. {_PASS_FRESH}",
        )
    if seen and has_unlike_members(pool):
        refuse_seen(
            seen, f"Selection would favour the member that overfits most. {_PASS_FRESH}"
        )

    fit = check_memory(memory).cache(fit_rows)
    splits, validation = _cross_validation(pool if learns else None, rows, validation)
    if splits:
        return _cross_validated(pool, rows, splits, fit, hold_back, seed)
    if hold_back and not learns and validation == "oob":
        raise ValueError(
            "validation='oob' uses the frozen pool's training rows, but "
            "n_members='auto' needs held-out data. Use validation='auto', or set "
            "n_members to a number."
        )
    held_back = None
    if hold_back and learns and isinstance(validation, str | Real):
        rows, held_back = rows.split(_HOLD_BACK, seed)
    training, selecting = _deal(rows, validation, seed)
    pool = pool if frozen else fit(pool, training)
    members = _two_or_more(pool)

    if isinstance(validation, Rows):
        _check_given_rows(pool, members, validation, needs_fresh)
    elif refits and (seen or (learns and selecting is training)):
        _check_reused_rows(pool, members, rows, seen)
    if hold_back and held_back is None:
        shared = selecting is training  # so refinement is fitted on it
        selecting, held_back = selecting.split(0.5, seed)
        training = selecting if shared else training
    mask = left_out(pool, rows, trusted=learns) if validation == "oob" else None
    parts = training, selecting, mask, held_back
    fitted = FittedPool(pool, members, *parts, seed, learns, needs_stand_in=stand_in)
    fitted = _with_booster_targets(fitted, has_scoring) if members.booster else fitted
    # The rows were checked for leakage only if they will refit the wrappers.
    maybe_seen = fitted.selecting is fitted.training and not refits
    prior = shifted_mean(pool, members, fitted.selecting, maybe_seen)
    return replace(fitted, mean_proba=prior)


def _check_given_rows(pool: Any, members: Members, rows: Rows, fresh: bool) -> None:
    """Refuse X_val with unknown classes or, if it must be ``fresh``, training rows."""
    _check_known(members, rows.y, "y_val")
    if fresh:
        fix = "X_val and y_val must be data that the pool was not fitted on."
        refuse_seen(why_seen(pool, rows.X, rows.y), fix)


def _check_reused_rows(pool: Any, members: Members, rows: Rows, seen: Any) -> None:
    """Refuse training rows that would refit a wrapper or compare perfect members."""
    check_refit_rows(pool, rows.X, rows.y, known=seen is None)
    if seen and not selects_on_training_rows(pool):
        perfect = perfect_members(members.predictions(rows.X, rows.y))
        refuse_seen(perfect and seen, f"{perfect}. {_PASS_FRESH}")


def _with_booster_targets(pool: FittedPool, has_scoring: bool) -> FittedPool:
    """Use a gradient booster's own predictions as targets where y cannot score it."""
    members, seed, redraws = pool.members, pool.seed, pool.needs_stand_in
    training, selecting, held_back = pool.training, pool.selecting, pool.held_back
    if redraws:
        training, held_back = training.split(_HOLD_BACK, seed)
        selecting = training
    explained = _explained(members, selecting, has_scoring)
    if explained < 0:
        selecting = replace(selecting, y=members.predict(selecting.X))
    if explained < _LEAST_EXPLAINED and held_back is not None:
        held_back, redraws = replace(held_back, y=members.predict(held_back.X)), True
    elif redraws and held_back is not None:
        held_back = _redrawn(members, held_back, seed)
    pool = replace(pool, training=training, selecting=selecting, held_back=held_back)
    return replace(pool, needs_stand_in=False, redrawn=redraws)


def _explained(pool: Members, rows: Rows, has_scoring: bool) -> float:
    """Return a gradient-boosted regressor's R², or 1 if y is to be used regardless.

    Its predictions may not be estimates of y: they can be a custom objective's raw
    scores, several quantiles, hazards, or rates without their exposure. R² then favours
    the crudest model. And if y is nearly all noise, every model is within the
    tolerance.
    """
    if not pool.is_regression:
        return 1.0
    counted = rows.counted
    some = rows.take(counted[:: -(-len(counted) // _ENOUGH_ROWS)])
    values = pool.predict(some.X)
    if values.shape == some.y.shape:
        if has_scoring or len(values) < 2:
            return 1.0
        return r2_score(some.y, values, sample_weight=some.weights)
    if has_scoring:
        raise ValueError(
            f"The booster predicts {values[0].size} value(s) per row, but y has "
            f"{some.y[0].size}, so its predictions cannot be scored. Set scoring=None "
            "to compare the kept rounds with the booster's own predictions."
        )
    return -np.inf


def _redrawn(pool: Members, rows: Rows, seed: int) -> Rows:
    """Return the rows with new targets, sampled around the pool's predictions."""
    rng, y = np.random.default_rng(seed), pool.predict(rows.X)
    if pool.is_regression:
        errors = ((rows.y - y).T * np.sign(rng.random(len(y)) - 0.5)).T
        y = (y + errors).clip(rows.y.min(axis=0), rows.y.max(axis=0))
    elif pool.combines_proba:
        y = pool.classes[draw_labels(pool.predict_proba(rows.X), 1, rng)[1]]
    return replace(rows, y=y)


def _cross_validation(pool: Any, rows: Rows, cv: Any) -> tuple[list[Split], Any]:
    """Return the splits to cross-validate on, if any, and ``validation`` for the rest.

    Only in a pool of named models is member j the same estimator in every fold. Other
    pools, and a single split, are left to ``Rows.split_by``.
    """
    is_count = isinstance(cv, Integral)
    if isinstance(cv, str | Real | Rows) and not is_count:
        return [], cv
    if not is_named(pool) or _refits_on_outputs(pool):
        return [], check_cv(cv) if is_count else cv
    if not is_count and len(list(islice(rows.splits(cv := check_cv(cv)), 2))) < 2:
        return [], cv
    return rows.folds(cv), cv


def _refits_on_outputs(pool: Any) -> bool:
    """Tell whether pruning will refit a final estimator, calibration or threshold."""
    core = unwrap(pool, fitted=False)[1]
    return hasattr(core, "final_estimator") or needs_held_out_rows(pool)


def _cross_validated(
    pool: Any, rows: Rows, splits: list[Split], fit: Any, hold_back: bool, seed: int
) -> FittedPool:
    """Fit the pool on all rows, and compute out-of-fold predictions to select on.

    With ``hold_back``, half of the predictions are reserved for choosing the size.
    """
    whole = fit(seeded_clone(pool, None), rows)
    members = _two_or_more(whole)

    def fit_fold(training: Rows) -> Fold:
        fold = get_members(fit(seeded_clone(pool, None), training))
        if fold.names != members.names:
            raise ValueError(
                f"The pool has the members {fold.names} on a fold, but {members.names} "
                "on the full data. Cross-validation needs the same members in every "
                "fold. Use a held-out set instead, such as validation=0.25."
            )
        return Fold(fold)

    found = out_of_fold(
        [fit_fold], len(members), rows, members.classes, splits
    ).merged()
    table = found.predictions(rows, members.classes)
    selecting, back, table_back = rows.take(found.held), None, None
    if hold_back:
        halves = selecting.hold_out(0.5, seed)
        selecting, back = map(selecting.take, halves)
        table, table_back = map(table.take, halves)
    fitted = FittedPool(whole, members, rows, selecting, None, back, seed, True)
    fitted = replace(fitted, splits=splits)
    return replace(
        fitted, outputs=table, held_back_outputs=table_back, cross_validated=True
    )


def _two_or_more(pool: Any) -> Members:
    if len(members := get_members(pool)) < 2:
        raise ValueError(
            "The pool has one member, and selection needs at least two. Increase "
            "n_estimators or, if boosting stopped early, use a weaker base estimator."
        )
    return members


def _deal(rows: Rows, validation: Any, seed: int) -> tuple[Rows, Rows]:
    """Return the training set and the validation set."""
    if isinstance(validation, Rows):
        return rows, validation
    if isinstance(validation, str):
        return rows, rows
    return rows.split_by(validation, seed)


def _check_known(pool: Members, y: np.ndarray, name: str) -> None:
    if pool.is_regression:
        return
    if unknown := set(keys(np.unique(y))) - set(keys(pool.classes)):
        is_native = pool.booster and pool.booster.is_native
        form = "encoded, if those were encoded" if is_native else "not integer codes"
        raise ValueError(
            f"{name} holds the labels {sorted(unknown)[:6]}, but the pool predicts "
            f"only {pool.classes[:20].tolist()}. Pass the labels that the pool was "
            f"fitted on ({form}), and drop the rows of any other class."
        )
