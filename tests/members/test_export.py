import pickle
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from catboost import CatBoostClassifier
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from skdiversity.artmap import FuzzyARTMAPClassifier
from skdiversity.ensemble import PoolClassifier
from skdiversity.members import get_members, to_sklearn
from skdiversity.selection import ForestCompressor, KappaPruner, OverproduceAndSelect
from tests.pools import FAMILIES, digits, fitted, forest, models, tree

X, y, X_test, y_test = digits()

WITHOUT_US = """
import pickle, sys
import numpy as np
sys.modules["skdiversity"] = None
with open(sys.argv[1], "rb") as file:
    X, cases = pickle.load(file)
for name, (model, labels, probas) in cases.items():
    np.testing.assert_array_equal(model.predict(X), labels, name)
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(model.predict_proba(X), probas, err_msg=name)
print(len(cases))
"""


def test_every_family_exports_to_a_process_without_skdiversity(tmp_path):
    cases = {}
    for family in FAMILIES:
        for search, size in (("forward", 3), ("replacement", 4)):
            pool = FrozenEstimator(fitted(family))
            selector = OverproduceAndSelect(pool, size, search=search)
            selector.fit(X_test, y_test)
            outputs = selector.predict(X), selector.predict_proba(X)
            cases[f"{family}, {search}"] = (selector.to_sklearn(), *outputs)
    path = tmp_path / "cases.pkl"
    path.write_bytes(pickle.dumps((X, cases)))
    run = subprocess.run(
        [sys.executable, "-c", WITHOUT_US, path], capture_output=True, text=True
    )
    assert run.stdout.split() == [str(2 * len(FAMILIES))], run.stderr


@pytest.mark.parametrize("family", ["forest", "bagging", "adaboost"])
def test_exports_convert_to_onnx(family):
    rows = X_test.to_numpy(np.float32)
    pruner = KappaPruner(FAMILIES[family], 5).fit(X.to_numpy(), y)
    graph = to_onnx(pruner.to_sklearn(), rows[:1], options={"zipmap": False})
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    assert_allclose(
        session.run(None, {"X": rows})[1], pruner.predict_proba(rows), atol=1e-6
    )


def test_the_export_is_an_independent_and_consistent_copy():
    pool = forest(30, oob_score=True).fit(X, y)
    small = to_sklearn(get_members(pool).take([7, 3]))
    assert small.n_estimators == 2
    assert not hasattr(small, "oob_score_")
    assert small.estimators_[0] is not pool.estimators_[3]
    assert_array_equal(small.estimators_samples_[0], pool.estimators_samples_[3])
    assert len(pool.estimators_) == pool.n_estimators == 30
    assert hasattr(pool, "oob_score_")


def test_a_pipeline_that_ends_in_a_selector():
    model = make_pipeline(StandardScaler(), KappaPruner(forest(), 3)).fit(X, y)
    assert_array_equal(
        to_sklearn(model).predict_proba(X_test), model.predict_proba(X_test)
    )


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (KappaPruner(forest(), 3, combiner="max"), "'max'"),
        (PoolClassifier(models(), combiner="product"), "'product'"),
        (
            PoolClassifier([("a", FuzzyARTMAPClassifier()), ("b", tree())]),
            "FuzzyARTMAPClassifier",
        ),
        (
            PoolClassifier(
                [("a", FrozenEstimator(tree().fit(X, y))), ("b", tree())],
                combiner="plurality",
            ),
            "member a predicts labels",
        ),
    ],
)
def test_inexact_exports_are_refused(model, cause):
    with pytest.raises(ValueError, match=f"Cannot export.*{cause}"):
        clone(model).fit(X, y).to_sklearn()


def test_a_cut_stack_without_a_final_estimator_is_refused():
    with pytest.raises(ValueError, match="new final estimator"):
        to_sklearn(get_members(fitted("stacking")).take([0, 1]))


@pytest.mark.parametrize("combiner", ["mean", "weighted_vote"])
def test_a_pruned_vote_converts_to_onnx(combiner):
    rows = X_test.to_numpy(np.float32)
    trees = [(f"depth{depth}", tree(depth)) for depth in (2, 3, 4, 5)]
    pool = PoolClassifier(trees, combiner=combiner, weights=[1, 2.1, 1.3, 1.7])
    pruner = KappaPruner(pool, 3, random_state=0).fit(X.to_numpy(), y)
    graph = to_onnx(pruner.to_sklearn(), rows[:1], options={"zipmap": False})
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    labels, probas = session.run(None, {"X": rows})
    assert_array_equal(labels, pruner.predict(rows))
    assert_allclose(probas, pruner.predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize("combiner", ["plurality", "mean"])
def test_catboost_in_an_exported_vote(combiner):
    cat = CatBoostClassifier(3, verbose=0, allow_writing_files=False, thread_count=1)
    members = [("cat", make_pipeline(StandardScaler(), cat)), *models()]
    pool = PoolClassifier(members, combiner=combiner).fit(X, y)
    assert_array_equal(pool.to_sklearn().predict(X_test), pool.predict(X_test))


def test_catboost_with_text_columns_is_cross_validated_and_exported():
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    cats = [
        (f"d{depth}", CatBoostClassifier(2, depth=depth, cat_features=["c"], **quiet))
        for depth in (1, 2, 3)
    ]
    rows = X.iloc[:, 20:24].assign(c=np.where(y == "two", "round", "other"))
    pruner = KappaPruner(PoolClassifier(cats), 2, validation=2).fit(rows, y == "two")
    expected = np.mean([cat.predict_proba(rows) for cat in pruner.estimators_], axis=0)
    assert_allclose(pruner.to_sklearn().predict_proba(rows), expected)


@pytest.mark.parametrize("wrap", [FrozenEstimator, lambda model: model])
def test_an_exported_list_converts_to_onnx_and_is_read_again(wrap):
    rows = X_test.to_numpy(np.float32)
    trees = [tree(depth).fit(X.to_numpy(), y) for depth in (2, 3, 4)]
    vote = to_sklearn([wrap(model) for model in trees])
    graph = to_onnx(vote, rows[:1], options={"zipmap": False})
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    expected = np.mean([model.predict_proba(rows) for model in trees], axis=0)
    assert_allclose(session.run(None, {"X": rows})[1], expected, atol=1e-6)
    labels = get_members(vote).predict_members(rows)
    assert_array_equal(labels.T, [model.predict(rows) for model in trees])


def test_a_stack_has_probabilities_only_if_its_final_estimator_does():
    assert hasattr(KappaPruner(FAMILIES["stacking"]), "predict_proba")
    stack = StackingClassifier(models(), RidgeClassifier(), cv=2)
    assert hasattr(KappaPruner(stack, combiner="mean"), "predict_proba")
    pruner = KappaPruner(stack, 2, random_state=0)
    assert not hasattr(pruner, "predict_proba")
    assert not hasattr(pruner.fit(X, y == "two"), "predict_proba")
    auc, truth = get_scorer("roc_auc"), y_test == "two"
    assert auc(pruner, X_test, truth) == auc(pruner.to_sklearn(), X_test, truth) > 0.8


def test_pipeline_steps_keep_their_names():
    inner = Pipeline([("scale", StandardScaler()), ("trees", forest())])
    outer = Pipeline([("scale", StandardScaler()), ("model", KappaPruner(inner, 3))])
    small = to_sklearn(outer.fit(X, y))
    assert list(small.named_steps) == ["scale", "model"]
    assert small.get_params()["model__trees__n_estimators"] == 3
    assert_array_equal(small.predict_proba(X_test), outer.predict_proba(X_test))


@pytest.mark.parametrize("pool", [forest(), BaggingClassifier(max_samples=len(y))])
def test_an_unweighted_export_knows_the_rows_that_its_members_drew(pool):
    pool = clone(pool).fit(X, y)
    small = to_sklearn(get_members(pool).take([3, 7]))
    assert_array_equal(small.estimators_samples_, pool.estimators_samples_[3:8:4])


def test_exports_without_a_record_of_their_rows_list_none():
    warm = BaggingClassifier(n_estimators=3, warm_start=True).fit(X, y)
    for pool in (
        get_members(warm.set_params(n_estimators=5).fit(X, y)).take([0, 1]),
        get_members(fitted("balanced forest")).take([0, 1]),
        ForestCompressor(FrozenEstimator(fitted("forest")), 2).fit(X, y),
    ):
        assert sum(map(len, to_sklearn(pool).estimators_samples_)) == 0
