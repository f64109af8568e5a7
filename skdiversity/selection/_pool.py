"""Deal the rows out, to fitting, selecting and choosing the size; fit the pool."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
from skdiversity._predictions import Predictions
from skdiversity.ensemble._base import BasePool
from skdiversity.members import Members, get_members
from skdiversity.members._adapters import (
    needs_held_out_rows,
    selects_on_training_rows,
    unwrap,
)
from skdiversity.members._families.boosters.lightgbm import N_ROUNDS
from skdiversity.members._leakage.cross_fitting import as_in_fit
from skdiversity.members._leakage.out_of_bag import left_out
from skdiversity.members._leakage.seen_rows import (
    check_refit_rows,
    refuse_seen,
    why_seen,
    why_seen_frozen,
)
from skdiversity.members._prior import shifted_mean
from skdiversity.members._refit import refit_outdated
from skdiversity.members._rounds import as_models_of_y
from skdiversity.members._wrappers import decision_threshold
from skdiversity.selection._criteria.space import SearchSpace
from skdiversity.selection._folds import Fold, out_of_fold

_HOLD_OUT, _HOLD_BACK = 0.25, 0.2
_LEAST_EXPLAINED, _ENOUGH_ROWS = 0.1, 5000  # an R², and the rows that measure it
_PASS_FRESH = "Pass fresh rows as X_val and y_val, or pass the models unfrozen."
_HOLD_SOME_OUT = "Leave validation='auto', which holds rows out."


@dataclass(frozen=True, eq=False)
class FittedPool:
    """A fitted pool, and the rows that play each part in pruning it.

    ``training`` is what the pool learnt from or, for a frozen pool, fit's rows.
    ``selecting`` is that same object unless rows were held out. ``mask`` marks its
    out-of-bag cells, if only those may be used. ``held_back`` took no other part.
    ``learnt`` tells that the pool was fitted here, and not frozen.

    ``outputs`` are the members' on the selecting rows, once known. If the pool is
    ``cross_validated`` it has learnt from every row, so only these and
    ``held_back_outputs``, which are out of fold, may score it. A frozen pool that has
    learnt all the rows has none to hold back, and ``needs_stand_in`` to choose a size.
    A gradient booster often cannot be fitted again, so its held-back rows get targets
    that are ``redrawn`` from its own answers. If it explains little or nothing of y,
    those answers themselves are the targets. ``mean_proba`` is that of a pool that was
    calibrated for other class shares than the selecting rows have.
    """

    estimator: Any
    members: Members
    training: Rows
    selecting: Rows
    mask: np.ndarray | None
    held_back: Rows | None
    seed: int
    learnt: bool
    outputs: Predictions | None = None
    held_back_outputs: Predictions | None = None
    cross_validated: bool = False
    splits: Sequence[Split] = ()  # of the training rows, if cross-validated
    needs_stand_in: bool = False
    redrawn: bool = False
    mean_proba: np.ndarray | None = None

    def refit(self, kept: Members, rows: Rows | None = None) -> Members:
        """Fit the wrappers of ``kept``, by default on the selecting rows."""
        rows = self.selecting if rows is None else rows
        if self.mean_proba is None:
            return kept.refit(rows.X, rows.y, rows.weights)
        return refit_outdated(kept, rows.X, rows.y, rows.weights, self.mean_proba)

    def predict(self, n_jobs: int | None = None, *, warn: bool = True) -> Predictions:
        """Return the members' outputs on the selecting rows.

        With ``warn``, the outputs will compare the members. Training rows that some
        know by rote are then refused. Members that are perfect on others get a warning.
        """
        members, rows = self.members, self.selecting
        if members.needs_proba and not members.has_proba:
            raise ValueError(
                f"combiner={members.rule!r} needs predict_proba from every member. Use "
                "combiner='auto' or 'plurality'."
            )
        if (predictions := self.outputs) is None:
            X = rows.X
            if rows is self.training:
                members, X = as_in_fit(members, X, rows.y, rows.groups)
            predictions = members.predictions(
                X, rows.y, rows.weights, self.mask, n_jobs=n_jobs
            )
            if members.booster and members.is_regression:
                predictions = as_models_of_y(predictions)
            # Pure leaves' votes say as much, and rounds are compared by theirs.
            if members.booster or (members._packed and members._packed.is_pure):
                predictions.read_proba = None
        # A bagged member that never errs is right out of bag too.
        warn &= rows is self.training and not selects_on_training_rows(self.estimator)
        if warn and self.learnt and _has_unlike_members(self.estimator):
            fault = f"The member that memorises would look best. {_HOLD_SOME_OUT}"
            refuse_seen(why_seen(self.estimator, rows.X, rows.y), fault)
        if warn and self.mask is None and (perfect := _perfect_members(predictions)):
            fault = f"{perfect}, so they look alike, and best."
            if self.learnt:
                refuse_seen("the pool was fitted on them", f"{fault} {_HOLD_SOME_OUT}")
            warnings.warn(
                f"{fault} Select on more rows, none of which the pool has learnt.",
                stacklevel=2,
            )
        return predictions

    def space(self, outputs: Predictions, n_jobs: int | None = None) -> SearchSpace:
        """Return how subsets of the members predict, given their ``outputs``."""
        members = self.members
        threshold = decision_threshold(members, self.selecting.X)
        return SearchSpace(
            outputs,
            members.rule,
            members.total_weights,
            n_jobs,
            threshold,
            has_rounds=members.booster is not None,
        )


def check_fit_rows(
    selector: Any, X: Any, y: Any, weights: Any, groups: Any, metadata: dict[str, Any]
) -> Rows:
    """Check the arguments of a selector's ``fit``, and record X's columns on it."""
    X, y, weights = check_fit_input(selector, X, y, weights)
    if groups is not None and (groups := np.asarray(groups)).shape != y.shape[:1]:
        raise ValueError(
            f"groups has shape {groups.shape}, expected {y.shape[:1]}. Pass one a row."
        )
    metadata = check_metadata(selector, metadata)
    return Rows(X, y, weights, groups, metadata, regression=is_regressor(selector))


def check_validation(selector: Any, X_val: Any, y_val: Any, weights: Any) -> Any:
    """Return the selector's ``validation``, or the rows that were given instead."""
    validation = selector.validation
    if isinstance(validation, str):
        check_option(validation, "validation", ("auto", "train", "oob"))
    elif isinstance(validation, Integral):
        check_count(validation, "validation, as a number of folds,", 2)
    elif isinstance(validation, Real) or validation is None:
        check_real(validation, "validation, as a share of the rows,", 0, 1, ends="()")
    if X_val is None and y_val is None and weights is None:
        return validation
    X_val, y_val = check_held_out(selector, X_val, y_val)
    if validation != "auto":
        raise ValueError(
            f"X_val and validation={validation!r} both say which rows select. "
            "Drop X_val, or leave validation='auto'."
        )
    weights = check_weights(weights, len(y_val), "sample_weight_val")
    return Rows(X_val, y_val, weights, regression=is_regressor(selector))


def learns_nothing(pool: Any) -> bool:
    """Tell whether fit's rows cannot reach the members, so none need be held out."""
    if isinstance(pool, BasePool):
        return all(m == "drop" or learns_nothing(m) for m in pool._named().values())
    return is_frozen(pool)


def planned_size(pool: Any) -> int | None:
    """Return how many members a pool will have at most, if it says so before fit."""
    pool = final_step(pool)[1]
    size = None if is_frozen(pool) else getattr(pool, "n_estimators", None)
    # LightGBM has other names for it, which overrule n_estimators.
    overruled = (
        sum(bool(N_ROUNDS.fullmatch(n)) for n in getattr(pool, "__dict__", ())) > 1
    )
    return size if isinstance(size, int) and not overruled else None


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
    """Fit ``pool`` unless it is frozen; ``validation`` may also be the rows to use.

    ``refits`` tells that the selecting rows will compare the members, and refit the
    pool's wrappers. They are refused where having learnt them would mislead.
    ``has_scoring`` tells that the user has said how to compare predictions with y.
    """
    learns, frozen = not learns_nothing(pool), is_frozen(pool)
    if validation == "auto":
        memorises = learns and not selects_on_training_rows(pool)
        validation = _HOLD_OUT if memorises else "train"
    if frozen:
        _check_known(get_members(pool), rows.y, "y")
    seen = None
    needs_fresh = hold_back or (refits and not selects_on_training_rows(pool))
    if needs_fresh and not isinstance(validation, Rows):
        seen = why_seen_frozen(pool, rows.X, rows.y)
    stand_in = bool(seen and hold_back and not learns) and selects_on_training_rows(
        pool
    )
    if hold_back and not stand_in:
        refuse_seen(seen, f"They cannot show what a size loses. {_PASS_FRESH}")
    if seen and _has_unlike_members(pool):
        refuse_seen(seen, f"The member that memorises would look best. {_PASS_FRESH}")
    hold_back &= not stand_in

    fit = check_memory(memory).cache(fit_rows)
    splits, validation = _cross_validation(pool if learns else None, rows, validation)
    if splits:
        return _cross_validated(pool, rows, splits, fit, hold_back, seed)
    held_back = None
    if hold_back and not learns and validation == "oob":
        raise ValueError(
            f"Out-of-bag rows are a frozen pool's training rows. {_PASS_FRESH}"
        )
    if hold_back and learns and isinstance(validation, str | Real):
        rows, held_back = rows.split(_HOLD_BACK, seed)
    training, selecting = _deal(rows, validation, seed)
    if not frozen:
        pool = fit(pool, training)

    members = _two_or_more(pool)
    if isinstance(validation, Rows):
        _check_known(members, validation.y, "y_val")
        if needs_fresh:
            fix = "X_val and y_val must be rows that it has not learnt."
            refuse_seen(why_seen(pool, validation.X, validation.y), fix)
    elif refits and (seen or (learns and selecting is training)):
        check_refit_rows(pool, rows.X, rows.y, known=seen is None)
        if seen and not selects_on_training_rows(pool):
            perfect = _perfect_members(members.predictions(rows.X, rows.y))
            refuse_seen(perfect and seen, f"{perfect}. {_PASS_FRESH}")
    if hold_back and held_back is None:
        shared = selecting is training  # which a refinement learns from
        selecting, held_back = selecting.split(0.5, seed)
        training = selecting if shared else training
    if redraws := stand_in and members.booster is not None:
        training, held_back = training.split(_HOLD_BACK, seed)
        selecting = training
    explained = _explained(members, selecting, has_scoring)
    if explained < 0:
        selecting = replace(selecting, y=members.predict(selecting.X))
    if explained < _LEAST_EXPLAINED and held_back is not None:
        held_back, redraws = replace(held_back, y=members.predict(held_back.X)), True
    elif redraws and held_back is not None:
        held_back = redrawn(members, held_back, seed)
    mask = left_out(pool, rows, trusted=learns) if validation == "oob" else None
    fitted = FittedPool(
        pool, members, training, selecting, mask, held_back, seed, learns
    )
    # Only rows that will refit the wrappers were checked for being new to the pool.
    maybe_seen = selecting is training and not refits
    return replace(
        fitted,
        needs_stand_in=stand_in and not redraws,
        redrawn=redraws,
        mean_proba=shifted_mean(pool, members, selecting, maybe_seen),
    )


def _explained(pool: Members, rows: Rows, has_scoring: bool) -> float:
    """Return a gradient-boosted regressor's R², or 1 where y judges in any case.

    Its values may be no estimates of y: a custom objective's raw scores, several
    quantiles, hazards, or rates without their exposure. R² then favours the crudest
    model. And where y is nearly all noise, any model is within a tolerance of it.
    """
    if not (pool.booster and pool.is_regression):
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
            f"The booster predicts {values[0].size} value(s) for a row, and y has "
            f"{some.y[0].size}, so they cannot be scored. With scoring=None, the kept "
            "rounds are compared with the booster's own predictions."
        )
    return -np.inf


def redrawn(pool: Members, rows: Rows, seed: int) -> Rows:
    """Return the rows with new targets, which scatter about the pool's answers."""
    chance, y = np.random.default_rng(seed).random(len(rows.y)), pool.predict(rows.X)
    if pool.is_regression:
        errors = ((rows.y - y).T * np.sign(chance - 0.5)).T
        y = (y + errors).clip(rows.y.min(axis=0), rows.y.max(axis=0))
    elif pool.combines_proba:
        limits = pool.predict_proba(rows.X).cumsum(axis=1)[:, :-1]
        y = pool.classes[(limits <= chance[:, None]).sum(axis=1)]
    return replace(rows, y=y)


def _has_unlike_members(pool: Any) -> bool:
    """Tell whether a pool lists models that differ in more than their seeds."""
    if not is_named(pool):
        return False
    core = unwrap(pool, fitted=False)[1]
    listed = getattr(core, "estimators", core)
    models = [item[1] if isinstance(item, tuple) else item for item in listed]
    models = [unwrap(model, fitted=False)[1] for model in models if model != "drop"]

    def recipe(model: Any) -> str:
        params: dict[str, Any] = getattr(model, "get_params", dict)()
        return repr(
            [type(model), *(v for k, v in params.items() if "random_" not in k)]
        )

    return hasattr(core, "final_estimator") or len(set(map(recipe, models))) > 1


def _perfect_members(predictions: Predictions) -> str:
    """Describe the members whose errors on some rows are too few to select by."""
    errors = predictions.errors
    if predictions.classes is None:
        errors = errors / (predictions.y_true.var(axis=0).mean() or 1)
    perfect = int((errors < 1e-12).sum())
    stands_out = perfect and np.median(errors) * predictions.n_samples >= 10
    if 4 * perfect > len(errors) or stands_out:
        return f"{perfect} of {len(errors)} members make no error on the selecting rows"
    return ""


def _cross_validation(pool: Any, rows: Rows, cv: Any) -> tuple[list[Split], Any]:
    """Return the splits to cross-validate on, if any, and ``validation`` for the rest.

    Only in a named pool is member j the same recipe in every fold. Other pools, and a
    single split, are left to ``Rows.split_by``.
    """
    is_count = isinstance(cv, Integral)
    if isinstance(cv, str | Real | Rows) and not is_count:
        return [], cv
    if not is_named(pool) or _refits_on_outputs(pool):
        return [], check_cv(cv) if is_count else cv
    if not is_count and len(list(islice(rows.splits(cv := check_cv(cv)), 2))) < 2:
        return [], cv
    return rows.folds(cv), cv


def is_named(pool: Any) -> bool:
    """Tell whether the pool's members are listed by the user, one by one."""
    core = unwrap(pool, fitted=False)[1]
    return isinstance(getattr(core, "estimators", core), list | tuple)


def _refits_on_outputs(pool: Any) -> bool:
    """Tell whether pruning will refit a final estimator, calibration or threshold."""
    core = unwrap(pool, fitted=False)[1]
    return hasattr(core, "final_estimator") or needs_held_out_rows(pool)


def _cross_validated(
    pool: Any, rows: Rows, splits: list[Split], fit: Any, hold_back: bool, seed: int
) -> FittedPool:
    """Fit on all rows, and select on out-of-fold outputs: half, with ``hold_back``."""
    whole = fit(seeded_clone(pool, None), rows)
    members = _two_or_more(whole)

    def fit_fold(training: Rows) -> Fold:
        fold = get_members(fit(seeded_clone(pool, None), training))
        if fold.names != members.names:
            raise ValueError(
                f"The pool has the members {fold.names} on a fold, and {members.names} "
                "on all rows. Cross-validation needs the same ones: use a hold-out."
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
            "The pool has one member, and selection needs at least two. Raise "
            "n_estimators or, if boosting stopped early, use weaker members."
        )
    return members


def _deal(rows: Rows, validation: Any, seed: int) -> tuple[Rows, Rows]:
    """Return the rows that fit the pool and the rows that select."""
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
        form = "codes, if it learnt codes" if is_native else "not codes for them"
        raise ValueError(
            f"{name} holds {sorted(unknown)[:6]}, but the pool predicts only "
            f"{pool.classes[:20].tolist()}. Pass the labels that the pool learnt "
            f"({form}), and drop rows of classes that it never saw."
        )
