"""Flatten several ensembles, such as one per fold, into one pool of members."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from skdiversity._core.labels import keys
from skdiversity.members._adapters import adapter_of, transformers, unwrap
from skdiversity.members._members import Members, get_members
from skdiversity.members._wrappers import fitted_wrappers
from skdiversity.tree._shared import are_trees


def join(pools: list[Members]) -> Members | None:
    """Return the pools as one ensemble of their own class, or None if they differ."""
    first = pools[0]
    if not (first.as_array and first.parent is not None) or any(
        pool.steps
        or type(pool.parent) is not type(first.parent)
        or not _same_outputs(pool, first)
        for pool in pools
    ):
        return None
    parent = adapter_of(first.parent).join([pool.parent for pool in pools[1:]])
    return replace(get_members(parent), boosting=None)


def _same_outputs(first: Members, second: Members) -> bool:
    if first.is_regression:
        return first.n_outputs == second.n_outputs
    return keys(first.classes) == keys(second.classes)


def tree_members(pool: Members) -> Members:
    """Return the pool as plain trees on the same columns, or raise an error.

    The mean of several forests is the weighted mean of all their trees.
    """
    if pool.booster:
        raise _refusal("it is gradient boosting, whose trees are summed")
    if pool.as_array:
        if not are_trees(pool.estimators):
            pool = replace(pool, estimators=[*map(_without_samplers, pool.estimators)])
        if are_trees(pool.estimators):
            _check_unconstrained(pool)
            return pool
    forests = [_forest_in(pool, member) for member in pool.estimators]
    if len({(f.n_features, str(f.feature_names)) for f in forests}) > 1:
        raise _refusal("its forests read different columns")
    if len({forest.n_outputs for forest in forests}) > 1:
        raise _refusal("its forests have different numbers of outputs")
    trees, features, weights = [], [], []
    outer = zip(forests, pool._outputs.members, pool.total_weights, strict=True)
    for forest, member, weight in outer:
        width = np.arange(forest.n_features or 0)
        for tree in forest._outputs.members:
            trees.append(copy.copy(tree.estimator))
            if not pool.is_regression:
                trees[-1].classes_ = member.class_codes()[tree.class_codes()]
            features.append(width if tree.features is None else tree.features)
        weights += [*weight * forest.total_weights / forest.total_weights.sum()]
    around: dict[str, Any] = {"steps": pool.steps, "wrappers": pool.wrappers}
    equal = np.allclose(weights, weights[0], atol=0)
    joined = join(forests) if equal else None
    if joined and (pool.is_regression or _same_outputs(joined, pool)):
        return replace(tree_members(joined), **around)
    return Members(
        trees,
        pool.classes,
        encoded=True,
        rule="mean",
        weights=None if equal else weights,
        features=features if any(f.features for f in forests) else None,
        as_array=True,
        allow_nan=all(forest.allow_nan for forest in forests),
        n_features=forests[0].n_features,
        feature_names=forests[0].feature_names,
        n_outputs=forests[0].n_outputs,
        **around,
    )


def _check_unconstrained(members: Members) -> None:
    limits = [tree.monotonic_cst for tree in members.estimators]
    if any(limit is not None and np.any(limit) for limit in limits):
        raise ValueError(
            "Refitting the trees would violate the pool's monotonic_cst. Prune it with "
            "OverproduceAndSelect, which leaves the trees unchanged."
        )


def _without_samplers(member: Any) -> Any:
    only_samples = isinstance(member, Pipeline) and not transformers(member.steps[:-1])
    return member.steps[-1][1] if only_samples else member


def _forest_in(pool: Members, member: Any) -> Members:
    """Return the trees of a member that is a forest, in a pool that averages."""
    steps, model = unwrap(member, fitted=False)
    kind = type(model).__name__
    if transformers(steps):
        raise _refusal(
            "each member has its own preprocessing, so they read different columns "
            "(put one Pipeline around the whole pool)"
        )
    if pool.parent is not None and type(pool.parent) is type(member):
        raise _refusal(f"the trees of {kind} add up raw scores, such as log-odds")
    try:
        forest = get_members(member)
    except TypeError:
        forest = None
    if forest is None or forest.booster:
        where = "" if pool.as_array else ", outside any forest"
        raise _refusal(f"it holds a {kind}{where}")
    if fitted_wrappers(forest.wrappers) or not (
        forest.rule == "mean" and forest.follows_rule
    ):
        name = kind if forest.follows_rule else type(member).__name__
        raise _refusal(f"its member {name} is not the mean of its trees")
    if pool.as_array or pool.features or pool.rule != "mean" or not pool.follows_rule:
        raise _refusal("it is not a plain mean of forests that read all the columns")
    return tree_members(forest)


def _refusal(cause: str) -> TypeError:
    return TypeError(
        "The pool must be a forest, bagging or AdaBoost of scikit-learn's decision "
        f"trees, or a list of forests, but {cause}. Prune it with "
        "OverproduceAndSelect, or distil it with CompressedClassifier or "
        "CompressedRegressor."
    )
