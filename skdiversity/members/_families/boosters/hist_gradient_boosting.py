"""scikit-learn's HistGradientBoostingClassifier and HistGradientBoostingRegressor.

From its ``gradient_boosting.py`` and ``grower.py``: the raw score is a baseline plus
one tree for each round and score, whose leaves include the learning rate. Early
stopping keeps every round. The trees are private, so are accessed through
``_sklearn_compat``.
"""

from functools import cached_property
from typing import Any

import numpy as np

from skdiversity._sklearn_compat import HistTrees
from skdiversity.members._families.boosters.base import (
    Booster,
    LeafFinder,
    Tree,
    by_position,
    equal_rounds,
    node_means,
)

_LINKS = {
    "IdentityLink": "identity",
    "LogLink": "log",
    "LogitLink": "logit",
    "MultinomialLogit": "softmax",
}


class HistGradientBoosting(Booster, of=["sklearn.BaseHistGradientBoosting"]):
    def __init__(self, model: Any, offset: np.ndarray | None = None) -> None:
        super().__init__(model, offset)
        self._private = HistTrees(model)
        self.n_scores = model.n_trees_per_iteration_
        self.rounds = equal_rounds(model.n_iter_, self.n_scores)
        self.link = _LINKS.get(self._private.link_name, "other")
        names = getattr(model, "feature_names_in_", None)
        self.constraints = by_position(model.monotonic_cst, names)
        self.power = 2.0 if model.loss == "gamma" else 1.0

    @cached_property
    def trees(self) -> list[Tree]:
        trees = []
        for number in range(len(self.rounds) * self.n_scores):
            _, _, leaves, values, counts = self._private.nodes(number)
            cover = counts[leaves].astype(np.float64)
            trees.append(Tree(number % self.n_scores, values[leaves, None], cover))
        return trees

    @cached_property
    def offset(self) -> np.ndarray:
        return self._private.baseline()

    def raw(self, X: Any) -> np.ndarray:
        return self._private.raw(X)

    def _leaf_finder(self, trees: list[int]) -> LeafFinder:
        # The trees have no apply method, so use copies that predict leaf indices.
        marked = []
        for number in trees:
            _, _, leaves, values, _ = self._private.nodes(number)
            positions = np.searchsorted(leaves, np.arange(len(values)))
            marked.append(self._private.with_values(number, positions))
        return lambda X: self._private.predict_each(marked, X, np.uint32)

    def _write(
        self, rounds: list[list[int]], values: list[list[np.ndarray]], offset: Any
    ) -> Any:
        pairs = zip(rounds, values, strict=True)
        trees = [[*map(self._tree_with, *pair)] for pair in pairs]
        return self._private.model_of(trees, offset)

    def _tree_with(self, number: int, values: np.ndarray) -> Any:
        left, right, leaves, means, _ = self._private.nodes(number)
        if not np.array_equal(values, (old := self.trees[number]).values):
            means = node_means(left.tolist(), right.tolist(), leaves, values, old.cover)
        return self._private.with_values(number, means.ravel())
