"""Trees as plain node arrays, and a scikit-learn forest built from such arrays."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, issparse
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdiversity._sklearn_compat import build_tree, tree_structure
from skdiversity.members._members import Members
from skdiversity.members._wrappers import outdated
from skdiversity.tree._shared import Nodes, round_down

_UNEXPLAINED = 0.03  # of the rows, or of the variance


def leaf_sizes(members: Members, index: int) -> np.ndarray:
    """Return the number of distinct training samples in each leaf of one tree."""
    tree = tree_structure(members.estimators[index])
    return tree.n_node_samples[tree.children_left < 0]


def class_prior(members: Members) -> np.ndarray:
    """Return the class frequencies at the roots, after weighting and resampling."""
    total = np.zeros(len(members.classes))
    # Boosting changes the sample weights after its first round.
    for member in members._outputs.members[: 1 if members.boosting else None]:
        total[member.class_codes()] += tree_structure(member.estimator).value[0, 0]
    return total / total.sum()


def value_range(members: Members) -> np.ndarray:
    """Return the (2, n_outputs) minimum and maximum values in regression trees."""
    values = (tree_structure(tree).value[:, :, 0] for tree in members.estimators)
    ends = np.array([(own.min(axis=0), own.max(axis=0)) for own in values])
    return np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])


def underfit(members: Members) -> bool:
    """Return whether the trees clearly underfit their training set."""
    tree = tree_structure(members.estimators[0])
    errors = tree.impurity if members.is_regression else 1 - tree.value[:, 0].max(1)
    leaves = tree.children_left < 0
    error = np.average(errors[leaves], weights=tree.weighted_n_node_samples[leaves])
    if members.is_regression:
        return bool(error > _UNEXPLAINED * errors[0])
    return bool(error > min(_UNEXPLAINED, errors[0] / 4) + 1e-6)


def list_splits(members: Members) -> tuple[np.ndarray, np.ndarray]:
    """Return the feature and the threshold of every split of every tree."""
    features, thresholds = [], []
    for index, estimator in enumerate(members.estimators):
        tree = tree_structure(estimator)
        splits = tree.children_left >= 0
        features.append(_full_width(members, index)[splits])
        thresholds.append(tree.threshold[splits])
    return np.concatenate(features), round_down(np.concatenate(thresholds))


def read_nodes(members: Members, index: int) -> Nodes:
    """Return a copy of one member's tree."""
    tree = tree_structure(members.estimators[index])
    leaves = tree.children_left < 0
    if members.is_regression:
        value = tree.value[leaves, :, 0]
    else:
        value = np.zeros((tree.n_leaves, len(members.classes)), np.float32)
        value[:, members._outputs.members[index].class_codes()] = tree.value[leaves, 0]
    return Nodes(
        np.column_stack([tree.children_left, tree.children_right]),
        _full_width(members, index),
        round_down(tree.threshold),
        tree.missing_go_to_left != 0,
        value,
        np.maximum(tree.weighted_n_node_samples[leaves], np.finfo(np.float32).tiny),
    )


def find_leaves(members: Members, X: Any) -> np.ndarray:
    """Return (n_trees, n_rows) leaf indices, from 0 in each tree's node order."""
    if not issparse(X) and (packed := members._packed):
        leaves = packed.apply(X)
        leaves -= packed.first_leaf[:-1, None].astype(np.int32)
        return leaves
    leaves = np.empty((len(members), X.shape[0]), np.int32)
    for index, member in enumerate(members._outputs.members):
        number = np.cumsum(tree_structure(member.estimator).children_left < 0) - 1
        leaves[index] = number[member.estimator.apply(member.own_columns(X))]
    return leaves


def _full_width(members: Members, index: int) -> np.ndarray:
    feature = np.maximum(tree_structure(members.estimators[index]).feature, 0)
    return feature if members.features is None else members.features[index][feature]


def build_forest(trees: list[Nodes], kept: Members) -> Members:
    """Return ``kept`` as a random forest, with its members replaced by ``trees``."""
    limits = {
        name: getattr(kept.estimators[0], name)
        for name in ("max_depth", "max_leaf_nodes")
    }
    width = trees[0].value.shape[1]
    y: np.ndarray
    if kept.is_regression:
        forest = RandomForestRegressor(len(trees), **limits)
        forest.estimator_, y = DecisionTreeRegressor(), np.zeros((2, width))
    else:
        forest = RandomForestClassifier(len(trees), **limits)
        forest.estimator_ = DecisionTreeClassifier()
        forest.classes_, forest.n_classes_ = kept.classes, width
        y = np.arange(float(width)).repeat(2)
    # Fitting on dummy data sets all of a tree's attributes; the nodes are replaced.
    zeros = csc_array((len(y), kept.n_features), dtype=np.float32)
    blank = type(forest.estimator_)(**limits, random_state=0).fit(zeros, y)
    blank.set_params(random_state=None)
    estimators = [_build_tree(nodes, blank, kept.is_regression) for nodes in trees]
    forest.estimators_ = [estimators[i] for i in np.argsort(kept.positions)]
    forest.n_features_in_, forest.n_outputs_ = kept.n_features, blank.n_outputs_
    if kept.feature_names is not None:
        forest.feature_names_in_ = kept.feature_names
    return Members(
        estimators,
        kept.classes,
        encoded=not kept.is_regression,
        rule="mean",
        names=kept.names,
        as_array=True,
        allow_nan=kept.allow_nan,
        n_features=kept.n_features,
        feature_names=kept.feature_names,
        steps=kept.steps,
        wrappers=outdated(kept.wrappers),
        parent=forest,
        positions=kept.positions,
        counts=np.ones(len(trees), np.intp),
        n_outputs=kept.n_outputs,
    )


def _build_tree(nodes: Nodes, blank: Any, regression: bool) -> Any:
    is_leaf, ends = nodes.children[:, 0] < 0, nodes.value.astype(float)
    if regression:  # a node's impurity is the variance among its leaves
        squares = np.square(ends - ends[0]).mean(axis=1)
        means, weight, depth = _average_upwards(nodes, np.c_[ends, squares], is_leaf)
        impurity = means[:, -1] - np.square(means[:, :-1] - ends[0]).mean(axis=1)
        value = means[:, :-1]
    else:
        ends /= ends.sum(axis=1, keepdims=True)
        value, weight, depth = _average_upwards(nodes, ends, is_leaf)
        impurity = 1 - np.einsum("nc,nc->n", value, value)
    fields = {
        "left_child": nodes.children[:, 0],
        "right_child": nodes.children[:, 1],
        "feature": np.where(is_leaf, -2, nodes.feature),
        "threshold": np.where(is_leaf, -2, nodes.threshold),
        "missing_go_to_left": nodes.missing_left & ~is_leaf,
        "impurity": np.maximum(impurity, 0),
        "weighted_n_node_samples": weight,
        "n_node_samples": np.ceil(weight),
    }
    return build_tree(blank, fields, value, depth)


def _average_upwards(
    nodes: Nodes, ends: np.ndarray, is_leaf: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return each node's mean leaf value and total weight, and the tree's depth."""
    value = np.zeros((len(is_leaf), ends.shape[1]))
    weight = np.zeros(len(is_leaf))
    value[is_leaf] = ends
    weight[is_leaf] = nodes.weight
    levels, level = [], np.zeros(1, np.intp)
    while len(splits := level[~is_leaf[level]]):
        levels.append(splits)
        level = nodes.children[splits].ravel()
    for splits in reversed(levels):
        left, right = nodes.children[splits].T
        weight[splits] = weight[left] + weight[right]
        share = (weight[left] / weight[splits])[:, None]
        value[splits] = share * value[left] + (1 - share) * value[right]
    return value, weight, len(levels)
