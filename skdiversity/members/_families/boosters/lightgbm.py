"""LightGBM, read and written as the text of ``model_to_string``.

What this assumes, from its ``gbdt.cpp``, ``gbdt_model_text.cpp`` and ``tree.h``:

- The text stops at the best iteration, as ``predict`` does. A tree's score is its
  number modulo the trees in a round. Leaves hold the learning rate and DART's weights.
- There is no offset. The initial score is added to the first round's trees, whose
  ``shrinkage`` is then set to 1.
- SHAP values are computed from the leaves' values and the nodes' counts.
- ``tree_sizes`` is only an index, and the loader does without it.
"""

import copy
import re
from functools import cached_property
from typing import Any

import numpy as np

from skdiversity.members._families.boosters.base import (
    Booster,
    LeafFinder,
    Tree,
    by_position,
    equal_rounds,
    node_means,
)

_LINKS = {
    **dict.fromkeys(
        ("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"
    ),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "log"),
    "binary": "logit",
    "cross_entropy": "logit",
    "multiclass": "softmax",
    "multiclassova": "ovr",
}
# Aliases of the parameter that sets the number of rounds.
_N_ROUNDS = re.compile(
    r"n_estimators|(n|max)_iter|nrounds|num_(iterations?|trees?|rounds?|boost_round)"
)


def split_text(text: str) -> tuple[str, list[str], str]:
    """Return what comes before a model's trees, each tree, and what comes after."""
    start, end = text.split("\nend of trees\n")
    header, *trees = re.split(r"(?m)^Tree=\d+\n", start + "\n")
    return re.sub(r"(?m)^tree_sizes=.*\n", "", header), trees, end


def join_text(header: str, trees: list[str], end: str) -> str:
    """Undo ``split_text``."""
    body = "".join(f"Tree={number}\n{tree}" for number, tree in enumerate(trees))
    return f"{header}{body}end of trees\n{end}"


def _fields(text: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in text.splitlines() if line)


def _numbers(text: str, dtype: Any = np.float64) -> np.ndarray:
    return np.array(text.split(), dtype=dtype)


def _text(numbers: np.ndarray) -> str:
    return " ".join(map(repr, numbers.ravel().tolist()))


class LightGBM(Booster, of=["lightgbm.LGBMModel"], native=["lightgbm.Booster"]):
    def __init__(self, model: Any, offset: np.ndarray | None = None) -> None:
        super().__init__(model, offset)
        booster = self.native()
        header, self._first, end = split_text(booster.model_to_string(num_iteration=1))
        self._header = _fields(header)
        # As in "binary sigmoid:1". A custom objective leaves no line, or "custom".
        self._objective, *options = self._header.get("objective", "custom").split()
        settings = dict(option.partition(":")[::2] for option in options)
        self.link = (
            "other" if "sqrt" in settings else _LINKS.get(self._objective, "other")
        )
        self.link_scale = float(settings.get("sigmoid", 1))
        self.n_scores = booster.num_model_per_iteration()
        n_rounds = booster.current_iteration()
        if booster.best_iteration > 0:
            n_rounds = min(n_rounds, booster.best_iteration)
        self.rounds = equal_rounds(n_rounds, self.n_scores)
        self.constraints = by_position(self._header.get("monotone_constraints"))
        self.is_ranker = self._objective in ("lambdarank", "rank_xendcg")
        self.power = 2.0 if self._objective == "gamma" else 1.0
        if self._objective == "tweedie":
            stated = re.search(r"\[tweedie_variance_power: (.+)\]", end)
            self.power = float(stated[1]) if stated else 1.5
        if self.is_native and (self._objective == "binary" or self.n_scores > 1):
            self.classes = np.arange(max(self.n_scores, 2))

    @staticmethod
    def overrules_n_estimators(model: Any) -> bool:
        return sum(bool(_N_ROUNDS.fullmatch(name)) for name in vars(model)) > 1

    def check(self) -> None:
        if self.is_ranker:
            raise self.refusal("is a ranker")
        if "average_output" in self._header:
            raise self.refusal(
                "is a random forest",
                "Fit it as an LGBMClassifier or LGBMRegressor to read its trees.",
            )
        self._check_constant(self._first)

    def _check_constant(self, trees: list[str]) -> None:
        if any("\nis_linear=1" in tree for tree in trees):
            raise self.refusal("has linear leaves", "Fit it with linear_tree=False.")

    @property
    def has_proba(self) -> bool:
        # With a custom objective, the classifier's methods all return raw scores.
        return super().has_proba and self._objective != "custom"

    def native(self) -> Any:
        return self.model if self.is_native else self.model.booster_

    @cached_property
    def _saved(self) -> tuple[str, list[dict[str, str]], str]:
        header, trees, end = split_text(self.native().model_to_string())
        self._check_constant(trees)
        return header, [_fields(tree) for tree in trees], end

    @cached_property
    def _stored(self) -> list[Tree]:
        """The trees as they are stored, with the initial score in the first round."""
        trees = []
        for number, fields in enumerate(self._saved[1]):
            values = _numbers(fields["leaf_value"])[:, None]
            cover = _numbers(fields["leaf_count"]) if len(values) > 1 else np.ones(1)
            trees.append(Tree(number % self.n_scores, values, cover))
        return trees

    @cached_property
    def offset(self) -> np.ndarray:
        if self._known_offset is not None:
            return self._known_offset
        # The gradients sum to zero at the initial score, so the first tree's own leaf
        # values have a hessian-weighted mean of zero. The mean of its stored values is
        # therefore the initial score.
        offset = np.zeros(self.n_scores)
        for score, tree in enumerate(self._stored[: self.n_scores]):
            fields = self._saved[1][score]
            if float(fields["shrinkage"]) == 1:
                hessians = _numbers(fields.get("leaf_weight", ""))
                cover = hessians if hessians.any() else tree.cover
                offset[score] = tree._replace(cover=cover).mean()[0]
        return offset

    @cached_property
    def trees(self) -> list[Tree]:
        first = zip(self._stored, self.offset, strict=False)
        own = [tree._replace(values=tree.values - start) for tree, start in first]
        return own + self._stored[self.n_scores :]

    def raw(self, X: Any) -> np.ndarray:
        raw = self.model.predict(self._in_order(X), raw_score=True)
        return raw.reshape(-1, self.n_scores)

    def predict(self, X: Any) -> np.ndarray:
        return super().predict(self._in_order(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return super().predict_proba(self._in_order(X))

    def _response(self, X: Any) -> np.ndarray:
        return self.model.predict(X)

    def _in_order(self, X: Any) -> Any:
        """Check a DataFrame's column order, as LightGBM matches columns by position."""
        columns = list(getattr(X, "columns", ()))
        names = [str(name).replace(" ", "_") for name in columns]
        known = self._header["feature_names"].split(" ")
        unnamed = all(re.fullmatch(r"(Column_)?\d+", name) for name in known)
        are_named = not unnamed and any(isinstance(name, str) for name in columns)
        if names != known and (are_named or sorted(names) == sorted(known)):
            raise ValueError(
                "The feature names should match those that were passed during fit, in "
                f"the same order: {known[:20]}. X has {names[:20]}."
            )
        return X

    def _leaf_finder(self, trees: list[int]) -> LeafFinder:
        model = self._only(trees)

        def find(X: Any) -> np.ndarray:
            leaves = model.predict(self._in_order(X), pred_leaf=True)
            return leaves.reshape(len(leaves), -1)[:, : len(trees)]

        return find

    def _write(
        self, rounds: list[list[int]], values: list[list[np.ndarray]], offset: Any
    ) -> Any:
        header, _, end = self._saved
        numbers = [tree for own in rounds for tree in own]
        leaves = [new for own in values for new in own]
        starts = [*offset, *[0.0] * (len(numbers) - len(offset))]
        trees = [*map(self._tree_text, numbers, leaves, starts)]
        end = re.sub(r"(?m)^(\[num_iterations: )\d+", rf"\g<1>{len(rounds)}", end)
        booster = type(self.native())(model_str=join_text(header, trees, end))
        if self.is_native:
            return booster
        # The estimator has no public API to set its Booster or clear its history.
        model = copy.copy(self.model)
        vars(model).update(_Booster=None, _evals_result={}, _best_score={})
        model = copy.deepcopy(model)
        model._Booster, model._best_iteration = booster, 0
        sizes = filter(_N_ROUNDS.fullmatch, model.get_params())
        return model.set_params(**dict.fromkeys(sizes, len(rounds)))

    def _tree_text(self, number: int, values: np.ndarray, start: float) -> str:
        """Return a tree whose leaves add ``values`` and the initial score ``start``."""
        fields, tree = dict(self._saved[1][number]), self.trees[number]
        stored_start = self.offset[number] if number < self.n_scores else 0.0
        if start != stored_start or not np.array_equal(values, tree.values):
            values, n_splits = values + start, len(values) - 1
            fields["leaf_value"] = _text(values)
            if start:
                fields["shrinkage"] = "1"
            if n_splits:  # Splits are numbered from 0, and leaf i is written as ~i.
                children = np.zeros((2, 2 * n_splits + 1), dtype=np.intp)
                for row, side in zip(children, ("left", "right"), strict=True):
                    own = _numbers(fields[f"{side}_child"], np.intp)
                    row[:n_splits] = np.where(own < 0, n_splits + ~own, own)
                ends = n_splits + np.arange(len(values))
                left, right = children.tolist()
                means = node_means(left, right, ends, values, tree.cover)
                fields["internal_value"] = _text(means[:n_splits])
        return "".join(f"{name}={text}\n" for name, text in fields.items()) + "\n\n"
