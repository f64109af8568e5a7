"""CatBoost, read and written as the JSON of ``save_model``.

Its own ``shrink`` and ``sum_models`` cannot pick among trees that are not symmetric.
What this assumes, from the documented JSON format and ``json_model_helpers.cpp``:

- A round is one tree, whose leaves hold all the scores and the learning rate. The raw
  score is ``scale * sum + bias``. With ``use_best_model`` the later trees are gone.
- A symmetric tree lists its leaves in the order of ``calc_leaf_indexes``. Others are
  nested: loading numbers their leaves from left to right, which training does not.
- ``split_index`` counts through the numeric features' borders, the one-hot values, and
  last the borders of the "ctrs", the target statistics of categories.
- The JSON names a table of ctrs by its features and kind alone, so tables that differ
  only in their target overwrite each other. The binary format tells how many there
  are: after "CBM1", the size of the trees and the trees themselves comes that count.
- SHAP values are computed from the leaves' values and weights.
"""

import json
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from skdiversity.members._families.boosters.base import (
    Booster,
    LeafFinder,
    Tree,
    equal_rounds,
)

_CLASS_LINKS = {
    "Logloss": "logit",
    "CrossEntropy": "logit",
    "MultiClass": "softmax",
    "MultiClassOneVsAll": "ovr",
}
_LINKS = {
    **dict.fromkeys(("RMSE", "MAE", "MAPE", "Quantile", "Expectile"), "identity"),
    **dict.fromkeys(("Huber", "LogCosh", "Lq", "MultiQuantile"), "identity"),
    **dict.fromkeys(("MultiRMSE", "MultiRMSEWithMissingValues"), "identity"),
    **dict.fromkeys(("Poisson", "Tweedie"), "log"),
    **_CLASS_LINKS,
}
_RANKING = ("Pair", "YetiRank", "Query", "Stochastic", "LambdaMart", "GroupQuantile")
_N_ROUNDS = {"iterations", "n_estimators", "num_boost_round", "num_trees"}


def _nested(node: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the nodes of a tree that is not symmetric, from left to right."""
    if "left" not in node:
        return [node]
    return [*_nested(node["left"]), node, *_nested(node["right"])]


def _splits(tree: dict[str, Any]) -> list[dict[str, Any]]:
    if "leaf_values" in tree:
        return tree.get("splits") or []
    return [node["split"] for node in _nested(tree) if "split" in node]


def _with_leaves(tree: dict[str, Any], values: np.ndarray) -> dict[str, Any]:
    tree = json.loads(json.dumps(tree))
    if "leaf_values" in tree:
        return tree | {"leaf_values": values.ravel().tolist()}
    for leaf, own in zip(_nested(tree)[::2], values.tolist(), strict=True):
        leaf["value"] = own if isinstance(leaf["value"], list) else own[0]
    return tree


def _drop_unused_ctrs(saved: dict[str, Any], trees: list[dict[str, Any]]) -> None:
    """Drop the ctr tables that ``trees`` do not use, often most of a model's size."""
    features = saved["features_info"] = dict(saved["features_info"])
    plain = features.get("float_features", []) + features.get(
        "categorical_features", []
    )
    first = sum(len(own.get("borders") or own.get("values") or ()) for own in plain)
    splits = [s for tree in trees for s in _splits(tree) if s["split_index"] >= first]
    used = {split["split_index"] for split in splits}
    kept, new_index, start = [], {}, first  # type: ignore[var-annotated]
    for ctr in features.pop("ctrs", []):
        own = range(start, start := start + len(ctr["borders"]))
        if used.intersection(own):
            kept.append(ctr)
            new_index |= {old: first + len(new_index) + i for i, old in enumerate(own)}
    for split in splits:
        split["split_index"] = new_index[split["split_index"]]
    tables = saved.pop("ctr_data", {})
    if kept:
        features["ctrs"] = kept
        saved["ctr_data"] = {c["identifier"]: tables[c["identifier"]] for c in kept}


def _count_tables(model: Any) -> int:
    """Return the number of ctr tables in a model that has at least one."""
    binary = model.__getstate__()["__model"]
    end = 8 + int.from_bytes(binary[4:8], "little")
    return int.from_bytes(binary[end : end + 4], "little")


def _columns_of_numbers(model: Any) -> list[int]:
    """Return the numeric columns, by which a fitted model indexes its constraints."""
    others = model.get_cat_feature_indices() + model.get_text_feature_indices()
    others += model.get_embedding_feature_indices()
    return [j for j in range(len(model.feature_names_)) if j not in others]


class CatBoost(Booster, of=[], native=["catboost.CatBoost"]):
    def __init__(self, model: Any, offset: np.ndarray | None = None) -> None:
        if not model.is_fitted():
            raise NotFittedError(
                "This CatBoost is not fitted, and skdiversity does not fit native "
                "models. Fit it first, or pass a CatBoostClassifier or "
                "CatBoostRegressor."
            )
        super().__init__(model, offset)
        metadata = dict(model.get_metadata())
        settings = json.loads(metadata.get("params", "{}"))
        # A model from sum_models records only its loss function.
        loss = settings.get("loss_function") or json.loads(
            metadata.get("loss_function", "{}")
        )
        self._objective = loss.get("type", "")
        self.link = _LINKS.get(self._objective, "other")
        n_leaves = int(model.get_tree_leaf_counts().sum())
        self.n_scores = len(model.get_leaf_values()) // n_leaves
        self.rounds = equal_rounds(model.tree_count_, 1)
        limits = settings.get("tree_learner_options", {}).get("monotone_constraints")
        # In training, a row's target statistics are those of the rows before it.
        self.has_true_cover = not model.get_cat_feature_indices()
        numbers = _columns_of_numbers(model) if limits else []
        self.constraints = {numbers[int(k)]: s for k, s in (limits or {}).items() if s}
        self.power = float(loss.get("params", {}).get("variance_power", 1))
        self.is_ranker = self._objective.startswith(_RANKING)
        if self.is_native and len(model.classes_):
            self.classes = np.asarray(model.classes_)
        elif self._objective in _CLASS_LINKS and not len(model.classes_):
            self.classes = np.arange(max(self.n_scores, 2))

    def check(self) -> None:
        model = self.model
        if self.is_ranker:
            raise self.refusal("is a ranker")
        if self._objective in ("MultiLogloss", "MultiCrossEntropy"):
            raise self.refusal("is multilabel", "Fit one for each column of y.")
        if model.get_text_feature_indices() or model.get_embedding_feature_indices():
            raise self.refusal(
                "has text_features or embedding_features, whose trees CatBoost can "
                "neither export nor rearrange",
                "Encode those columns in a Pipeline step; cat_features may stay.",
            )
        if self.classes is not None and len(self.classes) > max(self.n_scores, 2):
            raise self.refusal(
                "has classes that it never saw in training",
                "Fit it without classes_count and class_names.",
            )

    @cached_property
    def _saved(self) -> dict[str, Any]:
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            self.model.save_model(str(path), format="json")
            saved = json.loads(path.read_bytes())
        if (tables := saved.get("ctr_data")) and len(tables) < _count_tables(
            self.model
        ):
            raise self.refusal(
                "has several target statistics of one kind for a categorical feature "
                "(as with several outputs), which CatBoost's export mixes up",
                "Encode the categories in a Pipeline step, or raise one_hot_max_size.",
            )
        return saved

    @property
    def _key(self) -> str:
        return "trees" if "trees" in self._saved else "oblivious_trees"

    @cached_property
    def trees(self) -> list[Tree]:
        scale, trees = self.model.get_scale_and_bias()[0], []
        for tree in self._saved[self._key]:
            if "leaf_values" in tree:
                values, cover = tree["leaf_values"], tree.get("leaf_weights")
            else:
                values = [leaf["value"] for leaf in _nested(tree)[::2]]
                cover = [leaf.get("weight", 1) for leaf in _nested(tree)[::2]]
            values = scale * np.array(values, np.float64).reshape(-1, self.n_scores)
            cover = np.array(cover or [1] * len(values), np.float64)
            trees.append(Tree(None if self.n_scores > 1 else 0, values, cover))
        return trees

    @cached_property
    def offset(self) -> np.ndarray:
        return np.zeros(self.n_scores) + self.model.get_scale_and_bias()[1]

    def raw(self, X: Any) -> np.ndarray:
        raw = self.model.predict(X, prediction_type="RawFormulaVal")
        return raw.reshape(-1, self.n_scores)

    def predict(self, X: Any) -> np.ndarray:
        if self.classes is None:
            return super().predict(X)
        # The model may have its own threshold. Multiclass labels are a 2D column.
        return np.ravel(self.model.predict(X, prediction_type="Class"))

    def _response(self, X: Any) -> np.ndarray:
        kind = "Exponent" if self.link == "log" else "RawFormulaVal"
        kind = kind if self.classes is None else "Probability"
        return self.model.predict(X, prediction_type=kind)

    def _leaf_finder(self, trees: list[int]) -> LeafFinder:
        threads = self.model.get_params().get("thread_count") or -1
        model = self._only(trees, anew=self._key != "oblivious_trees")
        return lambda X: model.calc_leaf_indexes(X, thread_count=threads)

    def _write(
        self, rounds: list[list[int]], values: list[list[np.ndarray]], offset: Any
    ) -> Any:
        from catboost import CatBoost as Native

        old, size = self._saved[self._key], len(rounds)
        pairs = zip(rounds, values, strict=True)
        trees = [_with_leaves(old[number], new) for (number,), (new,) in pairs]
        info = json.loads(json.dumps(self._saved["model_info"] | {"training": None}))
        for name in ("training", "model_guid"):  # the history, and the best iteration
            info.pop(name, None)
        for part in ("boosting_options", "flat_params"):
            own = info.get("params", {}).get(part, {})
            own |= dict.fromkeys(_N_ROUNDS & own.keys(), size)
        saved = self._saved | {
            self._key: trees,
            "model_info": info,
            "scale_and_bias": [1.0, offset.tolist()],
        }
        _drop_unused_ctrs(saved, trees)
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            path.write_text(json.dumps(saved, ensure_ascii=False), encoding="utf-8")
            loaded = Native().load_model(str(path), format="json")
        # shrink drops unused borders, but needs at least as many splits as trees.
        if (
            self._key == "oblivious_trees"
            and sum(map(len, map(_splits, trees))) >= size
        ):
            loaded.shrink(size)
        # load_model overwrites the parameters, whereas __setstate__ keeps them.
        settings = self.model.get_params()
        settings |= dict.fromkeys(_N_ROUNDS & settings.keys() or ["iterations"], size)
        model = object.__new__(type(self.model))
        model.__setstate__(settings | {"__model": loaded.__getstate__()["__model"]})
        # They are computed only on request.
        if np.ndim(self.model.feature_importances_):
            model.get_feature_importance(type="PredictionValuesChange")
        return model
