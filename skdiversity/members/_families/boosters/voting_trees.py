"""A booster view of AdaBoost and arc-x4 trees, as a sum of leaf values.

A classifier's leaf adds its tree's weight to the score of the class that it votes for,
and the softmax of those sums is SAMME's estimate of the probabilities. A regressor's
trees add up to their weighted mean. Neither ensemble can store arbitrary leaf values,
so refitted leaves are exported as a scikit-learn gradient boosting model.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

from skdiversity._sklearn_compat import build_tree, tree_structure
from skdiversity.members._families.boosters.base import (
    Booster,
    LeafFinder,
    Tree,
    equal_rounds,
    node_means,
)
from skdiversity.members._forest_nodes import find_leaves, read_nodes
from skdiversity.members._members import Members


class VotingTrees(Booster, of=[]):
    """A view of a pool from ``tree_members``. X must already be preprocessed."""

    constraints = {}  # noqa: RUF012

    def __init__(self, members: Members) -> None:
        self.members, self.classes = members, members.classes
        self.rounds = equal_rounds(len(members), 1)
        n_classes = 0 if members.is_regression else len(members.classes)
        self.n_scores = n_classes if n_classes > 2 else 1
        self.link = {0: "identity", 2: "logit"}.get(n_classes, "softmax")
        self.n_training_rows = tree_structure(members.estimators[0]).n_node_samples[0]

    @cached_property
    def offset(self) -> np.ndarray:
        return np.zeros(self.n_scores)

    @cached_property
    def trees(self) -> list[Tree]:
        trees, weights = [], self.members.total_weights
        for index, weight in enumerate(weights):
            nodes = read_nodes(self.members, index)
            if self.classes is None:
                values = nodes.value / weights.sum()
            else:
                values = np.eye(len(self.classes))[nodes.value.argmax(axis=1)]
                values = np.diff(values) if self.n_scores == 1 else values
            trees.append(Tree(None, weight * values, nodes.weight))
        return trees

    def _leaf_finder(self, trees: list[int]) -> LeafFinder:
        return lambda X: find_leaves(self.members, X)[trees].T

    def _write(
        self, rounds: list[list[int]], values: list[list[np.ndarray]], offset: Any
    ) -> Any:
        members, values = self.members, self._with_shift(values, offset)
        model = self._blank()
        blank = model.estimators_[0, 0]
        model.n_estimators = model.n_estimators_ = len(rounds)
        model.train_score_ = np.full(len(rounds), np.nan)
        model.estimators_ = np.empty((len(rounds), self.n_scores), dtype=object)
        for slot, ((index,), (leaves,)) in enumerate(zip(rounds, values, strict=True)):
            tree = tree_structure(members.estimators[index])
            ends = np.flatnonzero(tree.children_left < 0)
            children = tree.children_left.tolist(), tree.children_right.tolist()
            means = node_means(*children, ends, leaves, self.trees[index].cover)
            feature = read_nodes(members, index).feature
            fields = {
                "left_child": tree.children_left,
                "right_child": tree.children_right,
                "feature": np.where(tree.children_left < 0, tree.feature, feature),
                "threshold": tree.threshold,
                "missing_go_to_left": tree.missing_go_to_left,
                "impurity": tree.impurity,
                "n_node_samples": tree.n_node_samples,
                "weighted_n_node_samples": tree.weighted_n_node_samples,
            }
            for score, own in enumerate(means.T):
                model.estimators_[slot, score] = build_tree(
                    blank, fields, own, tree.max_depth
                )
        if members.feature_names is not None:
            model.feature_names_in_ = members.feature_names
        return model

    def _blank(self) -> Any:
        """Return a template model with an initial score of zero, to hold the trees.

        Fitting on one row per class gives that score. ``init="zero"`` would too, but
        skl2onnx converts it incorrectly.
        """
        kind, y = GradientBoostingRegressor, np.zeros(2)
        if self.classes is not None:
            kind, y = GradientBoostingClassifier, self.classes
        depth = self.members.estimators[0].max_depth
        model = kind(n_estimators=1, learning_rate=1.0, max_depth=depth)
        zeros = csr_array((len(y), self.members.n_features), dtype=np.float32)
        return model.set_params(random_state=0).fit(zeros, y)
