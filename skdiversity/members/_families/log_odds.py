"""XGBoost's and LightGBM's random forests, which average their trees' raw scores.

Those are log-odds, or a regressor's values before any link such as Poisson's.

A member is a model of the same class with one tree per output. Neither library can
slice a model within a round, so we edit the serialised model.
"""

import copy
import json
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted

from skdiversity.members._families.boosters.lightgbm import join_text, split_text
from skdiversity.members._families.rounds import Rounds
from skdiversity.members._members import Members


class LogOddsForest(Rounds, of=[]):
    """Base adapter for classes that can be either a forest or a gradient booster."""

    def is_forest(self) -> bool:
        """Tell whether the settings, and any fitted model, are those of a forest."""
        raise NotImplementedError

    def split(self) -> tuple[Any, list[Any]]:
        """Return the saved model's shared part, and each member's trees."""
        raise NotImplementedError

    def load(self, model: Any, shared: Any, kept: list[Any], pool_size: int) -> None:
        """Replace the trees of ``model`` by those of the members ``kept``."""
        raise NotImplementedError

    def is_gradient_boosting(self) -> bool:
        return not self.is_forest()

    def members(self) -> Members:
        if not self.is_forest():
            return super().members()
        check_is_fitted(self.ensemble)
        shared, trees = self.split()
        members = [self.ensemble]
        for own in trees:  # The last member is quicker to copy than the forest.
            members.append(copy.deepcopy(members[-1]))
            self.load(members[-1], shared, [own], len(trees))
        # Searches approximate the mean of raw scores by the mean of predictions.
        classes = None if is_regressor(self.ensemble) else self.ensemble.classes_
        return Members(members[1:], classes, rule="mean", parent=self.ensemble)

    def cut(self, slots: np.ndarray) -> Any:
        (shared, trees), cut = self.split(), copy.deepcopy(self.ensemble)
        self.load(cut, shared, [trees[slot] for slot in slots], len(trees))
        return cut


class XGBoostForest(LogOddsForest, of=["xgboost.XGBModel"]):
    """One round of parallel trees, whose leaves are divided by their number."""

    def is_forest(self) -> bool:
        model = self.ensemble
        rounds = model.get_num_boosting_rounds()
        if model.__sklearn_is_fitted__():
            rounds = model.get_booster().num_boosted_rounds()
        by_name = any(base.__name__.startswith("XGBRF") for base in type(model).__mro__)
        width = model.get_xgb_params().get("num_parallel_tree") or 1
        return rounds == 1 and (by_name or width > 1)

    def split(self) -> tuple[Any, list[Any]]:
        saved = json.loads(self.ensemble.get_booster().save_raw("json"))
        booster = saved["learner"]["gradient_booster"]
        if (
            booster["name"] != "gbtree"
            or int(saved["learner"]["learner_model_param"]["num_target"]) > 1
            or int(booster["model"]["trees"][0]["tree_param"]["size_leaf_vector"]) > 1
        ):
            raise ValueError(
                "Only XGBoost forests with booster='gbtree', one column of y and one "
                "output per tree are supported. Use this forest as a single member of "
                "a pool."
            )
        # All the trees of the first output come first, then those of the second.
        trees = booster["model"]["trees"]
        size = int(booster["model"]["gbtree_model_param"]["num_parallel_tree"])
        return saved, [trees[member::size] for member in range(size)]

    def load(self, model: Any, shared: Any, kept: list[Any], pool_size: int) -> None:
        trees: list[dict[str, Any]] = []
        outputs = []
        for output, group in enumerate(zip(*kept, strict=True)):
            for tree in group:
                is_leaf = np.less(tree["left_children"], 0)
                scale = np.where(is_leaf, pool_size / len(kept), 1)
                # At a leaf, the split's condition is the prediction.
                scaled = ("split_conditions", "base_weights")
                values = {name: (scale * tree[name]).tolist() for name in scaled}
                trees.append(tree | values | {"id": len(trees)})
                outputs.append(output)
        sizes = {"num_parallel_tree": str(len(kept)), "num_trees": str(len(trees))}
        shared["learner"]["gradient_booster"]["model"].update(
            trees=trees,
            tree_info=outputs,
            iteration_indptr=[0, len(trees)],
            gbtree_model_param=sizes,
        )
        model.get_booster().load_model(
            bytearray(json.dumps(shared, ensure_ascii=False), "utf-8")
        )
        size = "num_parallel_tree" if model.num_parallel_tree else "n_estimators"
        setattr(model, size, len(kept))


class LightGBMForest(LogOddsForest, of=["lightgbm.LGBMModel"]):
    """Its "rf" mode, which divides the sum of the rounds by their number."""

    def is_forest(self) -> bool:
        settings = self.ensemble.get_params()
        modes = (settings.get(name) for name in ("boosting", "boost", "boosting_type"))
        return next(filter(None, modes), None) in ("rf", "random_forest")

    def split(self) -> tuple[Any, list[Any]]:
        booster = self.ensemble.booster_
        header, trees, end = split_text(booster.model_to_string())
        step = booster.num_model_per_iteration()
        return (header, end), [trees[i : i + step] for i in range(0, len(trees), step)]

    def load(self, model: Any, shared: Any, kept: list[Any], pool_size: int) -> None:
        trees = [tree for member in kept for tree in member]
        model.booster_.model_from_string(join_text(shared[0], trees, shared[1]))
        model.n_estimators = len(kept)
