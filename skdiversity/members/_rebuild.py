"""Trees as plain node arrays, and a stock forest built from such arrays."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from skdiversity.members._members import Members
from skdiversity.members._trees import are_trees
from skdiversity.tree._nodes import Nodes, round_down


def check_rebuildable(members: Members) -> None:
    """Refuse members whose trees cannot be rebuilt with the same meaning."""
    if not (members.as_array and are_trees(members.estimators)):
        kinds = sorted({type(member).__name__ for member in members.estimators})
        raise TypeError(
            "The pool must be a forest, or bagging or AdaBoost of scikit-learn's "
            f"decision trees; this is another ensemble of {', '.join(kinds)}. Prune it "
            "with OverproduceAndSelect."
        )
    limits = [tree.monotonic_cst for tree in members.estimators]
    if any(limit is not None and np.any(limit) for limit in limits):
        raise ValueError(
            "Refitting the trees would break the pool's monotonic_cst. Prune it with "
            "OverproduceAndSelect, which leaves the trees as they are."
        )


def depth_limit(members: Members) -> int | None:
    """Return the ``max_depth`` that the trees were grown under."""
    return members.estimators[0].max_depth


def leaf_sizes(members: Members, index: int) -> np.ndarray:
    """Return how many distinct training rows each leaf of one tree had."""
    tree = members.estimators[index].tree_
    return tree.n_node_samples[tree.children_left < 0]


def list_splits(members: Members) -> tuple[np.ndarray, np.ndarray]:
    """Return the feature and the threshold of every split of every tree."""
    features, thresholds = [], []
    for index, estimator in enumerate(members.estimators):
        splits = estimator.tree_.children_left >= 0
        features.append(_full_width(members, index)[splits])
        thresholds.append(estimator.tree_.threshold[splits])
    return np.concatenate(features), round_down(np.concatenate(thresholds))


def read_nodes(members: Members, index: int) -> Nodes:
    """Return a copy of one member's tree."""
    tree = members.estimators[index].tree_
    leaves = tree.children_left < 0
    value = np.zeros((tree.n_leaves, len(members.classes)), np.float32)
    value[:, members._columns(index)] = tree.value[leaves, 0]
    return Nodes(
        np.column_stack([tree.children_left, tree.children_right]),
        _full_width(members, index),
        round_down(tree.threshold),
        tree.missing_go_to_left != 0,
        value,
        np.maximum(tree.weighted_n_node_samples[leaves], np.finfo(np.float32).tiny),
    )


def find_leaves(members: Members, X: Any) -> np.ndarray:
    """Return (n_trees, n_rows) leaves, each tree's numbered from 0 in node order."""
    if not issparse(X) and (packed := members._packed):
        leaves = packed.apply(X)
        leaves -= packed.first_leaf[:-1, None].astype(np.int32)
        return leaves
    leaves = np.empty((len(members), X.shape[0]), np.int32)
    for index, tree in enumerate(members.estimators):
        own = X if members.features is None else X[:, members.features[index]]
        leaves[index] = (np.cumsum(tree.tree_.children_left < 0) - 1)[tree.apply(own)]
    return leaves


def _full_width(members: Members, index: int) -> np.ndarray:
    feature = np.maximum(members.estimators[index].tree_.feature, 0)
    return feature if members.features is None else members.features[index][feature]


def build_forest(trees: list[Nodes], kept: Members) -> Members:
    """Return ``kept`` with ``trees`` in its members' places, as a stock forest."""
    limits = {
        name: getattr(kept.estimators[0], name)
        for name in ("max_depth", "max_leaf_nodes")
    }
    estimators = [_build_tree(nodes, kept, limits) for nodes in trees]
    forest = RandomForestClassifier(len(trees), **limits)
    forest.estimator_ = DecisionTreeClassifier()
    forest.estimators_ = [estimators[i] for i in np.argsort(kept.positions)]
    forest.classes_, forest.n_classes_ = kept.classes, len(kept.classes)
    forest.n_features_in_, forest.n_outputs_ = kept.n_features, 1
    if kept.feature_names is not None:
        forest.feature_names_in_ = kept.feature_names
    return Members(
        estimators,
        kept.classes,
        encoded=True,
        rule="mean",
        names=kept.names,
        as_array=True,
        allow_nan=kept.allow_nan,
        n_features=kept.n_features,
        feature_names=kept.feature_names,
        steps=kept.steps,
        parent=forest,
        positions=kept.positions,
        counts=np.ones(len(trees), np.intp),
    )


def _build_tree(nodes: Nodes, kept: Members, limits: dict[str, Any]) -> Any:
    """Fill a stock tree through the pickling protocol of a fitted one's ``tree_``."""
    n_classes = len(kept.classes)
    tree_type, _, template = kept.estimators[0].tree_.__reduce__()
    is_leaf = nodes.children[:, 0] < 0
    value, weight, depth = _sum_upwards(nodes, is_leaf)
    table = np.zeros(len(is_leaf), template["nodes"].dtype)
    table["left_child"], table["right_child"] = nodes.children.T
    table["feature"] = np.where(is_leaf, -2, nodes.feature)
    table["threshold"] = np.where(is_leaf, -2, nodes.threshold)
    table["missing_go_to_left"] = nodes.missing_left & ~is_leaf
    table["impurity"] = np.maximum(1 - np.einsum("nc,nc->n", value, value), 0)
    table["weighted_n_node_samples"] = weight
    table["n_node_samples"] = np.ceil(weight)
    state = {
        "max_depth": depth,
        "node_count": len(table),
        "nodes": table,
        "values": value.reshape(len(table), 1, n_classes),
    }
    tree = DecisionTreeClassifier(**limits)
    tree.tree_ = tree_type(kept.n_features, np.array([n_classes], np.intp), 1)
    tree.tree_.__setstate__({**template, **state})
    tree.classes_, tree.n_classes_ = np.arange(float(n_classes)), n_classes
    tree.n_features_in_ = tree.max_features_ = kept.n_features
    tree.n_outputs_ = 1
    return tree


def _sum_upwards(
    nodes: Nodes, is_leaf: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return every node's probabilities and weight, and the depth of the tree."""
    value = np.zeros((len(is_leaf), nodes.value.shape[1]))
    weight = np.zeros(len(is_leaf))
    value[is_leaf] = nodes.value / nodes.value.sum(axis=1, dtype=float, keepdims=True)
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
