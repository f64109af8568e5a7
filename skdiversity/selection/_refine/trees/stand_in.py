"""Fit a clone of a pool of trees on part of its rows, to be scored on the rest."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils.validation import check_memory

from skdiversity._core.encoders import encoding_by_group
from skdiversity._core.fitting import fit_rows, is_frozen, seeded_clone
from skdiversity._core.labels import encode, keys
from skdiversity._core.parallel import draw_seeds
from skdiversity._core.splitting import Rows
from skdiversity.members import Members, get_members
from skdiversity.members._shared import (
    class_prior,
    is_sampler,
    outdated,
    transformers,
    tree_members,
    unwrap,
)
from skdiversity.selection._pool import FittedPool

_OTHER_PRIOR = 0.1  # the share of the weight that lies in other classes


def fit_stand_in(pool: FittedPool, rows: Rows, memory: Any) -> Members:
    """Return a clone of the pool's steps and trees, fitted only on ``rows``."""
    members, (steps, model) = pool.members, unwrap(pool.estimator)
    steps = [*steps, *members.steps[len(transformers(steps)) :]]
    rows = replace(rows, y=members._inner_target(rows.y))
    steps, rows = _refit_steps(steps, rows, pool.seed)

    def fit(rows: Rows) -> Members:
        return tree_members(get_members(_fit_clone(model, rows, pool.seed, memory)))

    trees = fit(rows)
    if not trees.is_regression and keys(trees.classes) == keys(members.classes):
        # A frozen pool may have been fitted on weighted or resampled data. A clone with
        # another class balance would get a threshold or calibration that does not
        # transfer to the final forest.
        wanted, found = class_prior(members), class_prior(trees)
        if np.abs(wanted - found).sum() / 2 > _OTHER_PRIOR:
            factors = wanted / np.where(found > 0, found, np.inf)
            weights = factors[encode(rows.y, trees.classes)]
            weights *= 1 if rows.weights is None else rows.weights
            trees = fit(replace(rows, weights=weights))
    elif not (trees.is_regression or members.follows_rule):
        raise ValueError(
            "The training split lacks one of the pool's classes. Pass more rows of "
            "every class."
        )
    trees = trees.with_rule(members.rule)
    return replace(trees, steps=steps, wrappers=outdated(members.wrappers))


def _refit_steps(steps: list[Any], rows: Rows, seed: int) -> tuple[list[Any], Rows]:
    """Return the transformers, refitted unless frozen, and the rows after them."""
    fitted = []
    for name, step in steps:
        if is_sampler(step):
            X, y = seeded_clone(step, seed).fit_resample(rows.X, rows.y)
            rows = Rows(X, np.asarray(y))
        elif transformers([(name, step)]):
            if is_frozen(step):
                X = step.transform(rows.X)
            else:
                step = _lenient(seeded_clone(step, seed))
                with encoding_by_group(step, rows.groups):
                    X = make_pipeline(step).fit_transform(rows.X, rows.y)
            fitted.append((name, step))
            rows = replace(rows, X=X)
    return fitted, rows


def _lenient(step: Any) -> Any:
    """Make a step's encoders accept categories that occur only in held-out rows."""
    for part in [step, *step.get_params().values()]:
        if isinstance(part, OneHotEncoder) and part.handle_unknown == "error":
            part.set_params(handle_unknown="ignore")
        elif isinstance(part, OrdinalEncoder) and part.handle_unknown == "error":
            part.set_params(handle_unknown="use_encoded_value", unknown_value=-1)
    return step


def _fit_clone(
    model: Any, rows: Rows, seed: int, memory: Any, reseed: bool = False
) -> Any:
    """Fit a clone of a fitted forest, or of each forest in a list."""
    members = get_members(model)
    if not members.as_array:
        # The forests of folds may share a seed, and would come out as copies.
        seeds = draw_seeds(seed, len(members))
        forests = [
            _fit_clone(unwrap(forest)[1], rows, own, memory, reseed=True)
            for forest, own in zip(members.estimators, seeds, strict=True)
        ]
        return replace(get_members(forests), rule="mean", weights=members.total_weights)
    # A calibration or a selector holds trees, but grows none.
    if members.parent is not None and not hasattr(model, "n_estimators"):
        model = members.parent
    model = seeded_clone(model, seed, override=reseed)
    return check_memory(memory).cache(fit_rows)(model, rows)
