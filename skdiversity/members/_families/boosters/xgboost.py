"""XGBoost, read and written as the JSON of ``save_raw``.

What this assumes, from its documented model format and ``src/gbm/gbtree.cc``:

- ``tree_info`` gives each tree's score, and ``iteration_indptr`` each round's trees.
- A leaf's value, including the learning rate, is stored in ``split_conditions``. A
  vector leaf's is the row of ``leaf_weights`` given by ``right_children``. DART
  multiplies a tree by its ``weight_drop``.
- ``pred_leaf`` gives node numbers. Nodes that ``gamma`` pruned stay in the table.
- The estimators stop at ``best_iteration``, and a native Booster does not.
- Training parameters, such as monotone constraints, are only in ``save_config``. For a
  Booster loaded from a file, that config has the defaults and lists no metric.
- Under a monotone constraint, the leaves on one side of a split on that feature are
  clipped to lie below those on the other (its ``MonotonicConstraint``).
- SHAP values are computed from the leaves' values and the nodes' ``sum_hessian``.
"""

import copy
import json
from collections import Counter
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import softmax

from skdiversity.members._families.boosters.base import (
    Booster,
    LeafFinder,
    Tree,
    by_position,
    node_means,
)

_LINKS = {
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), "log"),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), "logit"),
    **dict.fromkeys(("multi:softmax", "multi:softprob"), "softmax"),
}
# Evidence for a constraint is counted in splits. A clipped leaf counts extra, because
# it is rare without a constraint.
_ENOUGH_EVIDENCE, _CLIPPED = 12, 5


def _of_trees(booster: dict[str, Any]) -> dict[str, Any]:
    """Return the part of a model or of its settings that DART wraps."""
    return booster.get("gbtree", booster)


def _leaf_nodes(tree: dict[str, Any]) -> np.ndarray:
    """Return the leaves that can be reached, in ascending order."""
    left, right, nodes = tree["left_children"], tree["right_children"], [0]
    for node in nodes:
        if left[node] >= 0:
            nodes += left[node], right[node]
    return np.sort([node for node in nodes if left[node] < 0])


def _has_vectors(tree: dict[str, Any]) -> bool:
    return int(tree["tree_param"]["size_leaf_vector"]) > 1


def _evident_constraints(trees: list[dict[str, Any]]) -> dict[int, int]:
    """Infer monotone constraints from features whose splits all order their leaves.

    A split into two leaves can refute a constraint, but is not evidence for one, as any
    strong effect orders those leaves. Stumps have no other splits, so any consistent
    order is treated as a constraint. That costs little, because reweighting a stump is
    almost as flexible as refitting its leaves.
    """
    are_stumps = all(len(_leaf_nodes(tree)) <= 2 for tree in trees)
    evidence: Counter[tuple[int, int]] = Counter()
    refuted = set()
    for tree in trees:
        left, right, nodes = tree["left_children"], tree["right_children"], [0]
        for node in nodes:
            if left[node] >= 0:
                nodes += left[node], right[node]
        low, high = list(tree["split_conditions"]), list(tree["split_conditions"])
        for node in reversed(nodes):
            if (a := left[node]) < 0:
                continue
            b, feature = right[node], tree["split_indices"][node]
            low[node], high[node] = min(low[a], low[b]), max(high[a], high[b])
            for sign, gap in ((1, low[b] - high[a]), (-1, low[a] - high[b])):
                if gap < 0 or tree["split_type"][node]:  # categories have no order
                    refuted.add((feature, sign))
                elif are_stumps:
                    evidence[feature, sign] = _ENOUGH_EVIDENCE
                elif max(left[a], left[b]) >= 0:
                    evidence[feature, sign] += 1 + _CLIPPED * (gap == 0)
    return dict(k for k in evidence.keys() - refuted if evidence[k] >= _ENOUGH_EVIDENCE)


class XGBoost(Booster, of=["xgboost.XGBModel"], native=["xgboost.Booster"]):
    def __init__(self, model: Any, offset: np.ndarray | None = None) -> None:
        super().__init__(model, offset)
        self._config = self.native().save_config()
        learner = json.loads(self._config)["learner"]
        self._objective = learner["objective"]["name"]
        self._kind = learner["gradient_booster"]["name"]
        n_classes = int(learner["learner_model_param"]["num_class"])
        self._n_targets = int(learner["learner_model_param"]["num_target"])
        self.n_scores = max(n_classes, self._n_targets)
        plain = "identity" if self._objective.startswith("reg:") else "other"
        self.link = _LINKS.get(self._objective, plain)
        self.is_ranker = self._objective.startswith("rank:")
        tweedie = learner["objective"].get("tweedie_regression_param", {})
        power = 2 if self._objective == "reg:gamma" else 1
        self.power = float(tweedie.get("tweedie_variance_power", power))
        if self.is_native and (n_classes > 1 or self._objective.startswith("binary:")):
            self.classes = np.arange(max(n_classes, 2))
            self.link = "other" if self.link == "identity" else self.link  # custom

    @cached_property
    def constraints(self) -> dict[int, int]:  # type: ignore[override]
        learner = json.loads(self._config)["learner"]
        settings = _of_trees(learner["gradient_booster"]).get("tree_train_param", {})
        # An estimator loaded from a file can have constraints that its Booster lacks.
        own = getattr(self.model, "monotone_constraints", None)
        stated = settings.get("monotone_constraints")
        found = by_position(stated) or by_position(own, self.native().feature_names)
        if found or "0" in f"{stated} {own}" or learner.get("metrics"):
            return found
        trees = self._forest.get("trees")
        return (
            _evident_constraints(trees) if trees and not _has_vectors(trees[0]) else {}
        )

    def check(self) -> None:
        if self.is_ranker:
            raise self.refusal("is a ranker")
        if self._kind == "gblinear":
            raise self.refusal("is linear (gblinear)", "Fit it with booster='gbtree'.")
        if self.classes is not None and self._n_targets > 1:
            raise self.refusal("is multilabel", "Fit one for each column of y.")

    def native(self) -> Any:
        return self.model if self.is_native else self.model.get_booster()

    @cached_property
    def _saved(self) -> dict[str, Any]:
        return json.loads(self.native().save_raw("json"))

    @property
    def _forest(self) -> dict[str, Any]:
        return _of_trees(self._saved["learner"]["gradient_booster"])["model"]

    @cached_property
    def rounds(self) -> list[list[int]]:  # type: ignore[override]
        starts = self._forest["iteration_indptr"]
        if not self.is_native and (best := self.native().attr("best_iteration")):
            starts = starts[: int(best) + 2]
        return [list(range(*ends)) for ends in pairwise(starts)]

    @cached_property
    def _leaves(self) -> list[np.ndarray]:
        return [*map(_leaf_nodes, self._forest["trees"][: self.rounds[-1][-1] + 1])]

    @cached_property
    def _weights(self) -> list[float]:
        drops = self._saved["learner"]["gradient_booster"].get("weight_drop")
        return np.array(drops or [1] * len(self._leaves), np.float32).tolist()

    @cached_property
    def trees(self) -> list[Tree]:
        trees = []
        for number, leaves in enumerate(self._leaves):
            tree, score = (
                self._forest["trees"][number],
                self._forest["tree_info"][number],
            )
            if not _has_vectors(tree):
                values = np.array(tree["split_conditions"], np.float32)[leaves, None]
            elif "leaf_weights" in tree and "sum_hessian" in tree:
                table = np.array(tree["leaf_weights"], np.float32)
                table = table.reshape(-1, self.n_scores)
                values, score = table[np.take(tree["right_children"], leaves)], None
            else:
                raise self.refusal(
                    "has vector leaves in the layout of an older XGBoost",
                    "Upgrade XGBoost, or use multi_strategy='one_output_per_tree'.",
                )
            scaled = values.astype(np.float64) * self._weights[number]
            trees.append(Tree(score, scaled, np.take(tree["sum_hessian"], leaves)))
        return trees

    @cached_property
    def offset(self) -> np.ndarray:
        # The mapping from base_score to a raw score depends on the objective and the
        # XGBoost version, so predict with a model whose leaves are all zero.
        zeros = [np.zeros_like(self.trees[tree].values) for tree in self.rounds[0]]
        empty = self._new_booster(self.rounds[:1], [zeros])
        row = np.zeros((1, empty.num_features()))
        raw = self._ask(empty, row, output_margin=True)
        return raw.astype(np.float64).reshape(self.n_scores)

    def _ask(self, booster: Any, X: Any, **options: Any) -> np.ndarray:
        from xgboost import DMatrix

        matrix = DMatrix(
            X,
            missing=getattr(self.model, "missing", np.nan),
            nthread=getattr(self.model, "n_jobs", None),
            enable_categorical=True,
        )
        if matrix.num_col() != booster.num_features():
            raise ValueError(
                f"X has {matrix.num_col()} features, but the booster is expecting "
                f"{booster.num_features()} features as input."
            )
        named = matrix.feature_names is not None
        return booster.predict(matrix, validate_features=named, **options)

    def raw(self, X: Any) -> np.ndarray:
        if self.is_native:
            raw = self._ask(self.model, X, output_margin=True)
        else:
            raw = self.model.predict(X, output_margin=True)
        return raw.astype(np.float64).reshape(-1, self.n_scores)

    def predict(self, X: Any) -> np.ndarray:
        if self.classes is not None and self.n_scores == 2:
            # XGBClassifier would treat two raw scores as a multilabel output.
            return self.classes[self.raw(X).argmax(axis=1)]
        return super().predict(X)

    def _response(self, X: Any) -> np.ndarray:
        if self._objective == "multi:softmax":  # whose Booster gives labels
            return softmax(self.raw(X), axis=1)
        return self._ask(self.model, X)

    def _leaf_finder(self, trees: list[int]) -> LeafFinder:
        booster = XGBoost(self._only(trees)).native()
        positions = [
            np.searchsorted(self._leaves[tree], np.arange(self._leaves[tree][-1] + 1))
            for tree in trees
        ]
        table = np.concatenate(positions)
        table = table.astype(np.min_scalar_type(table.max()))
        starts = np.cumsum([0, *map(len, positions[:-1])])

        def find(X: Any) -> np.ndarray:
            nodes = self._ask(booster, X, pred_leaf=True)
            nodes = nodes.reshape(len(nodes), -1)[:, : len(trees)].astype(np.intp)
            nodes += starts
            return table.take(nodes)

        return find

    def _write(
        self, rounds: list[list[int]], values: list[list[np.ndarray]], offset: Any
    ) -> Any:
        # Keep base_score, because in float32 it cannot represent every raw score.
        values = self._with_shift(values, offset - self.offset)
        booster = self._new_booster(rounds, values)
        if self.is_native:
            return booster
        model = copy.deepcopy(self.model, {id(self.native()): booster})
        vars(model).pop("evals_result_", None)
        model.n_estimators = len(rounds)
        if model.num_parallel_tree:
            model.num_parallel_tree = len(rounds[0]) // self._trees_in_a_plain_round
        return model

    def _new_booster(
        self, rounds: list[list[int]], values: list[list[np.ndarray]]
    ) -> Any:
        trees: list[dict[str, Any]] = []
        scores, plain = [], self._trees_in_a_plain_round
        for own, leaves in zip(rounds, values, strict=True):
            for slot, (number, new) in enumerate(zip(own, leaves, strict=True)):
                trees.append(self._tree_with(number, new) | {"id": len(trees)})
                scores.append(slot * plain // len(own))
        sizes = {"num_parallel_tree": len(rounds[0]) // plain, "num_trees": len(trees)}
        forest = self._forest | {
            "trees": trees,
            "tree_info": scores,
            "iteration_indptr": np.cumsum([0, *map(len, rounds)]).tolist(),
            "gbtree_model_param": {name: str(size) for name, size in sizes.items()},
        }
        saved = copy.deepcopy(self._saved, {id(self._forest): forest})
        learner = saved["learner"]
        if "weight_drop" in learner["gradient_booster"]:
            learner["gradient_booster"]["weight_drop"] = [1.0] * len(trees)
        for name in ("best_iteration", "best_score", "best_ntree_limit"):
            learner["attributes"].pop(name, None)
        booster = type(self.native())(
            model_file=bytearray(json.dumps(saved, ensure_ascii=False), "utf-8")
        )
        config = json.loads(self._config)
        settings = _of_trees(config["learner"]["gradient_booster"])
        settings["gbtree_model_param"] = forest["gbtree_model_param"]
        booster.load_config(json.dumps(config))
        return booster

    def _tree_with(self, number: int, values: np.ndarray) -> dict[str, Any]:
        tree, old = self._forest["trees"][number], self.trees[number]
        if self._weights[number] == 1 and np.array_equal(values, old.values):
            return tree
        leaves, right = self._leaves[number], tree["right_children"]
        means = node_means(tree["left_children"], right, leaves, values, old.cover)
        name = "leaf_weights" if _has_vectors(tree) else "split_conditions"
        table = np.reshape(tree[name], (-1, values.shape[1]))
        table[np.take(right, leaves) if _has_vectors(tree) else leaves] = values
        return tree | {
            name: table.ravel().tolist(),
            "base_weights": means.ravel().tolist(),
        }
