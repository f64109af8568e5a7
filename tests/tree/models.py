"""Random compact models, rows that probe them, and the obvious way to score those."""

import math
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skdiversity.tree import CompactModel
from skdiversity.tree._format.file import write_model
from skdiversity.tree._model.columns import CATEGORY, Column, Columns
from skdiversity.tree._model.trees import Condition, Tree, step_at, step_index

STORED = Path(__file__).parents[1] / "stored" / "compact"
SINGLE = [
    -(2.0**127),
    -7.25,
    -1.0,
    0.0,
    2.0**-140,
    float(np.float32(0.1)),
    3.0,
    2.0**24,
]
DOUBLE = [-1e300, -0.1, 0.0, 5e-324, 0.1, 2.0**24 + 0.5, 1_700_000_000.25, 1.7e308]

RECIPES = {
    "regression": {},
    "bounded": {"bounds": (-0.5, 1.25), "n_categories": 0},
    "log link": {"log_link": True, "bounds": (0.25, 4.0)},
    "offset": {"offset": 1.7e9},
    "three targets": {"n_outputs": 3},
    "double": {"double": True},
    "binary": {"classes": np.array(["no", "yes"]), "cutoff": -0.75},
    "dense classes": {"classes": np.array([-3, 4, 5], np.int16), "n_outputs": 3},
    "sparse classes": {"classes": np.arange(11.0), "n_outputs": 11, "n_entries": 2},
    "large": {"n_leaves": 256, "n_thresholds": 900, "n_categories": 300},
    "no trees": {"classes": np.array([False, True]), "n_trees": 0},
    "one class": {"classes": np.array(["only"], object), "n_trees": 0},
}


class Case(NamedTuple):
    model: CompactModel
    X: np.ndarray  # as a user holds it: objects, if column 5 holds categories
    scores: np.ndarray


@cache
def case(name):
    return random_case(**RECIPES[name])


def random_case(
    *,
    n_trees=7,
    n_leaves=12,
    n_thresholds=9,
    n_categories=9,
    n_outputs=1,
    n_entries=0,
    double=False,
    offset=0,
    seed=0,
    n_rows=300,
    **task,
):
    """Column 0 is unused, 1 and 2 ordinary, 3 extreme, 4 binary and 5 categories."""
    rng = np.random.default_rng(seed)
    words = tuple(sorted(f"Word {i}" for i in range(n_categories)))
    read = dict.fromkeys(range(6), Column(None))
    if words:
        read[5] = Column(None, CATEGORY, words)
    cuts = {
        1: np.round(rng.normal(size=n_thresholds) * 4096) / 4096,
        2: np.round(rng.lognormal(size=n_thresholds) * 64) / 8,
        3: np.array([*(DOUBLE if double else SINGLE), math.inf]),
        4: np.array([0.0]),
    }

    def condition():
        j, coin = (
            int(rng.choice([1, 1, 2, 3, 4, 5 if words else 1])),
            rng.random() < 0.5,
        )
        if j == 5:
            chosen = np.flatnonzero(rng.random(len(words) - 1) < rng.random() ** 3)
            return Condition(j, missing_right=coin, categories=tuple(chosen.tolist()))
        threshold = float(rng.choice(cuts[j]))
        return Condition(j, threshold, threshold < 0 if j == 1 else coin)

    trees = []
    for t in range(n_trees):
        size = int(rng.integers(n_leaves // 2, n_leaves)) if t else n_leaves
        size, limit = 2 if t == 3 else size, 2 ** int(rng.integers(9))
        shape = (size, n_entries or n_outputs)
        trees.append(
            Tree(
                [int(rng.integers(s + 1)) for s in range(size - 1)],
                [condition() for _ in range(size - 1)],
                rng.integers(-limit, limit, shape),
                step_at(step_index(rng.uniform(0.2, 1) / limit)),
                rng.integers(n_outputs, size=shape) if n_entries else None,
            )
        )
    bias = offset + rng.integers(-8, 8, n_outputs) / 8
    model = CompactModel(write_model(Columns(6, None, read), trees, bias, **task))

    # Values on, just above and just below each threshold, in both precisions.
    X = rng.normal(size=(n_rows, 6))
    with np.errstate(over="ignore"):
        for j, own in cuts.items():
            near = [
                np.nextafter(own.astype(dtype), dtype(end))
                for dtype in (np.float32, np.float64)
                for end in (-np.inf, np.inf)
            ]
            X[:, j] = rng.choice(np.concatenate([own, own, *near]), n_rows)
            odd = rng.random(n_rows) < 0.2
            X[odd, j] = rng.choice([np.nan, np.nan, np.inf, -np.inf, -0.0], odd.sum())
        coded = X.copy() if double else X.astype(np.float32).astype(float)
    if words:
        codes = rng.integers(len(words) + 2, size=n_rows)
        coded[:, 5] = np.where(codes > len(words), np.nan, codes)
        X = X.astype(object)
        X[:, 5] = np.array([*words, "unseen", None], object)[codes]

    scores = np.tile(bias, (n_rows, 1))
    for tree in trees:
        leaves = np.zeros(n_rows, int)
        for s, (j, threshold, missing_right, members) in enumerate(tree.conditions):
            x = coded[:, j]
            right = np.where(
                np.isnan(x), missing_right, (x > threshold) | np.isin(x, members)
            )
            leaves[right & (leaves == tree.parents[s])] = s + 1
        for k in range(tree.values.shape[1]):
            outputs = tree.outputs[leaves, k] if n_entries else k
            scores[np.arange(n_rows), outputs] += tree.step * tree.values[leaves, k]
    return Case(model, X, scores)


def expected(name):
    """Return a case's predictions, and its probabilities or values as a table."""
    recipe, scores = RECIPES[name], case(name).scores
    if "classes" not in recipe:
        scores = np.exp(scores) if recipe.get("log_link") else scores
        values = scores.clip(*recipe.get("bounds", (-np.inf, np.inf)))
        return values[:, 0] if values.shape[1] == 1 else values, values
    best = scores.argmax(axis=1)
    if len(recipe["classes"]) == 2:
        best = (scores[:, 0] > recipe.get("cutoff", 0)).astype(int)
        scores = np.column_stack([np.zeros(len(scores)), scores])
    proba = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    return recipe["classes"][best], proba


def stumps(columns, conditions, **options):
    """Return a model whose score has bit i set where condition i holds."""
    trees = [
        Tree([0], [condition], np.array([[0], [1]]), 2.0**i)
        for i, condition in enumerate(conditions)
    ]
    return CompactModel(write_model(columns, trees, 0.0, **options))
