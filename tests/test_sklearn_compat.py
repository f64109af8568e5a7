import ast
import copy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.tree._tree import Tree

import skdiversity
from skdiversity.members import predict_members
from skdiversity.selection import ForestCompressor
from tests.pools import digits, fitted

X, y, X_test, y_test = digits()
PACKAGE = Path(skdiversity.__file__).parent
PRIVATE_STATE = {
    *("tree_", "le_", "_label_encoder", "_seeds", "_sample_weight", "_n_samples"),
    *("_n_samples_bootstrap", "_max_samples", "_accept_sample_weight", "_score_func"),
    *("_response_method", "_curve_scorer", "_estimator_type", "_predictors"),
    *("calibrated_classifiers_", "calibrators", "_get_pos_label"),
}


def private_uses(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            paths = (f"{getattr(node, 'module', '')}.{a.name}" for a in node.names)
            paths = (path.lstrip(".") for path in paths)
            yield from (p for p in paths if p.startswith("sklearn") and "._" in p)
        elif isinstance(node, ast.Attribute):
            if node.attr in PRIVATE_STATE or ast.unparse(node).startswith("sklearn._"):
                yield node.attr
        elif isinstance(node, ast.FunctionDef) and node.name in PRIVATE_STATE:
            yield node.name
        elif isinstance(node, ast.Constant) and node.value in PRIVATE_STATE:
            yield node.value


@pytest.mark.parametrize(
    "line",
    [
        "from sklearn.utils import _safe_indexing",
        "import sklearn.tree._tree",
        "from sklearn import __version__",
        "old = sklearn.__version__ < '1.8'",
        "model.tree_.value",
        "getattr(model, '_seeds')",
    ],
)
def test_the_search_finds_private_uses(line):
    assert list(private_uses(line))


def test_private_state_and_versions_are_used_in_one_file_only():
    uses = {
        str(path.relative_to(PACKAGE)): found
        for path in PACKAGE.rglob("*.py")
        if (found := list(private_uses(path.read_text("utf-8"))))
    }
    assert list(uses) == ["_sklearn_compat.py"], uses


def with_node_fields(**extra):
    """Return a forest whose real trees report more fields, as a later release's do."""

    class Later(Tree):
        def __getstate__(self):
            state = super().__getstate__()
            old = state["nodes"]
            fields = {name: old[name] for name in old.dtype.names}
            for name, value in extra.items():
                fields[name] = np.where(old["left_child"] < 0, -1, value)
            nodes = np.rec.fromarrays(list(fields.values()), names=list(fields))
            return state | {"nodes": nodes}

    forest = copy.deepcopy(fitted("forest"))
    for tree in forest.estimators_:
        _, arguments, state = tree.tree_.__reduce__()
        tree.tree_ = Later(*arguments)
        tree.tree_.__setstate__(state)
    return forest


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"left_cat_bitset": 0, "split_kind": 1}, "categorical splits"),
        ({"left_cat_bitset": 0, "split_kind": 2}, "categorical splits"),
        ({"left_cat_bitset": 0, "split_kind": 7}, "not thresholds"),
        ({"left_cat_bitset": 0}, "layout.*left_cat_bitset"),
        ({"projection": 0}, "layout.*projection"),
    ],
)
def test_unknown_trees_are_refused(extra, cause):
    forest = with_node_fields(**extra)
    with pytest.raises(TypeError, match=cause):
        predict_members(forest, X_test)
    with pytest.raises(TypeError, match=cause):
        ForestCompressor(FrozenEstimator(forest), 3).fit(X, y)


def test_numeric_splits_are_read_in_the_layout_that_has_split_kinds():
    forest = with_node_fields(left_cat_bitset=0, split_kind=0)
    codes = [tree.predict(X_test.values).astype(int) for tree in forest.estimators_]
    assert_array_equal(predict_members(forest, X_test).T, forest.classes_[codes])
