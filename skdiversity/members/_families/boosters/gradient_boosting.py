"""scikit-learn's GradientBoostingClassifier and GradientBoostingRegressor.

From its ``_gb.py``: the raw score is that of ``init_``, plus ``learning_rate`` times
the value of ``estimators_[round, score]``. The exponential loss learns half a logit.
"""

import copy
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from skdiversity._core.validation import as_tree_input
from skdiversity._sklearn_compat import initial_score, tree_structure, with_node_values
from skdiversity.members._families.boosters.base import (
    Booster,
    LeafFinder,
    Tree,
    equal_rounds,
    node_means,
)


class GradientBoosting(Booster, of=["sklearn.BaseGradientBoosting"]):
    def __init__(self, model: Any, offset: np.ndarray | None = None) -> None:
        super().__init__(model, offset)
        self.constraints = {}
        n_rounds, self.n_scores = model.estimators_.shape
        self.rounds = equal_rounds(n_rounds, self.n_scores)
        self.link = "logit" if self.n_scores == 1 else "softmax"
        self.link = "identity" if self.classes is None else self.link
        self.link_scale = 2.0 if model.loss == "exponential" else 1.0

    def check(self) -> None:
        init = self.model.init_
        constant = isinstance(init, str | DummyClassifier | DummyRegressor)
        if not constant or getattr(init, "strategy", None) == "stratified":
            raise self.refusal(
                f"starts from a non-constant init, a {type(init).__name__}",
                "Fit it with init=None.",
            )

    @cached_property
    def trees(self) -> list[Tree]:
        trees = []
        for number, estimator in enumerate(self.model.estimators_.flat):
            nodes = tree_structure(estimator)
            leaves = nodes.children_left < 0
            values = self.model.learning_rate * nodes.value[leaves, 0]
            cover = nodes.weighted_n_node_samples[leaves]
            trees.append(Tree(number % self.n_scores, values, cover))
        return trees

    @cached_property
    def offset(self) -> np.ndarray:
        return initial_score(self.model)

    def raw(self, X: Any) -> np.ndarray:
        ask = (
            self.model.predict if self.classes is None else self.model.decision_function
        )
        return ask(X).reshape(-1, self.n_scores)

    def _leaf_finder(self, trees: list[int]) -> LeafFinder:
        estimators = self.model.estimators_.ravel()[trees]
        positions = [
            np.cumsum(tree_structure(e).children_left < 0) - 1 for e in estimators
        ]
        names = getattr(self.model, "feature_names_in_", None)

        def find(X: Any) -> np.ndarray:
            X = as_tree_input(X, names, self.model.n_features_in_, allow_nan=False)
            nodes = (estimator.apply(X, check_input=False) for estimator in estimators)
            return np.array([*map(np.take, positions, nodes)]).T

        return find

    def _write(
        self, rounds: list[list[int]], values: list[list[np.ndarray]], offset: Any
    ) -> Any:
        # Keep init_, because a dummy model cannot produce every raw score.
        values = self._with_shift(values, offset - self.offset)
        model = copy.copy(self.model)
        model.learning_rate = rate = model.learning_rate or 1.0
        model.n_estimators = model.n_estimators_ = len(rounds)
        model.estimators_ = np.empty((len(rounds), self.n_scores), dtype=object)
        for slot in np.ndindex(model.estimators_.shape):
            number, new = rounds[slot[0]][slot[1]], values[slot[0]][slot[1]]
            tree, old = self.model.estimators_.flat[number], self.trees[number]
            nodes = tree_structure(tree)
            means = nodes.value
            if rate != self.model.learning_rate or not np.array_equal(new, old.values):
                children = nodes.children_left.tolist(), nodes.children_right.tolist()
                leaves = np.flatnonzero(nodes.children_left < 0)
                means = node_means(*children, leaves, new / rate, old.cover)
            model.estimators_[slot] = with_node_values(tree, means)
        model.train_score_ = np.full(len(rounds), np.nan)  # A warm start extends it.
        for name in ("oob_improvement_", "oob_scores_", "oob_score_"):
            vars(model).pop(name, None)
        return copy.deepcopy(model)
