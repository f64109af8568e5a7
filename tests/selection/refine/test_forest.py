import pickle
import subprocess
import sys
import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skdiversity import compression
from skdiversity.members import get_members
from skdiversity.selection import ForestCompressor

POOLS = {
    "forest": RandomForestClassifier(40),
    "extra": ExtraTreesClassifier(40),
    "small": RandomForestClassifier(40, max_leaf_nodes=8),
    "bagging": BaggingClassifier(None, 40, max_features=5, bootstrap_features=True),
    "adaboost": AdaBoostClassifier(
        DecisionTreeClassifier(max_depth=2), n_estimators=40
    ),
}
each_pool = pytest.mark.parametrize("family", POOLS)
each_mode = pytest.mark.parametrize("regrow", [True, False])


@cache
def data(n_classes=3):
    X, y = make_classification(
        3300, 8, n_informative=5, n_classes=n_classes, random_state=0
    )
    X, y = X.astype(np.float32), np.array(["c", "a", "b"])[y]
    X.flags.writeable = False
    return X[:300], y[:300], X[300:], y[300:]


@cache
def pool(family="forest", n_classes=3):
    return clone(POOLS[family]).set_params(random_state=0).fit(*data(n_classes)[:2])


def compressor(fitted=None, n_members=4, **params):
    frozen = FrozenEstimator(pool() if fitted is None else fitted)
    defaults = {"random_state": 0, "check": False}
    return ForestCompressor(frozen, n_members, **defaults | params)


@cache
def compressed(family="forest", n_classes=3, **params):
    return compressor(pool(family, n_classes), **params).fit(*data(n_classes)[:2])


def first_k(fitted):
    return get_members(fitted).take(np.arange(4))


def disagreement(model, fitted, X):
    return np.mean(model.predict(X) != fitted.predict(X))


@pytest.mark.parametrize("family", ["forest", "extra", "small", "bagging"])
@each_mode
def test_follows_the_pool_better_than_its_first_trees(family, regrow):
    fitted, X = pool(family), data()[2]
    ours = disagreement(compressed(family, regrow=regrow), fitted, X)
    assert ours < 0.9 * disagreement(first_k(fitted), fitted, X)


@pytest.mark.parametrize("target", ["pool", "labels"])
def test_a_tenth_of_adaboost_beats_its_first_trees(target):
    X, y, X_test, y_test = data()
    fitted = AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), n_estimators=100)
    fitted.set_params(random_state=0).fit(X, y)
    first = np.mean(get_members(fitted).take(np.arange(10)).predict(X_test) == y_test)
    assert compressor(fitted, 10, target=target).fit(X, y).score(X_test, y_test) > first


def test_recovers_most_of_the_gap():
    X, y = data()[2:]
    first, full = np.mean(first_k(pool()).predict(X) == y), pool().score(X, y)
    assert compressed().score(X, y) - first > 0.6 * (full - first) > 0


def test_labels_beat_a_pool_that_underfits():
    X, y = make_classification(
        4000, 8, n_informative=6, n_classes=6, n_clusters_per_class=1, random_state=0
    )
    fitted = RandomForestClassifier(60, max_depth=3, random_state=0).fit(X[::2], y[::2])
    scores = {
        target: compressor(fitted, 10, target=target)
        .fit(X[::2], y[::2])
        .score(X[1::2], y[1::2])
        for target in ("pool", "labels")
    }
    assert scores["labels"] > max(scores["pool"], fitted.score(X[1::2], y[1::2])) + 0.02


@pytest.mark.parametrize("target", ["pool", "labels"])
def test_stumps_trade_contrast_for_accuracy(target):
    X = np.random.default_rng(0).normal(size=(3000, 8))
    y = X.sum(axis=1) > 0  # needs one stump on every feature
    fitted = AdaBoostClassifier(n_estimators=80, random_state=0).fit(X[:1000], y[:1000])
    model = compressor(fitted, 16, target=target).fit(X[:1000], y[:1000])
    first = get_members(fitted).take(np.arange(16))
    assert model.score(X[1000:], y[1000:]) > np.mean(
        first.predict(X[1000:]) == y[1000:]
    )
    assert (model.contrast_, compressed().contrast_) == (0.25, 1)


def test_the_default_target_ignores_the_labels():
    X, y, X_test, _ = data()
    shuffled = compressor().fit(X, y[::-1])
    assert_array_equal(
        shuffled.predict_proba(X_test), compressed().predict_proba(X_test)
    )


@each_pool
@pytest.mark.parametrize("params", [{}, {"regrow": False}, {"target": "labels"}])
def test_exports_a_valid_plain_forest_of_honest_size(family, params):
    model, X = compressed(family, **{"regrow": True, **params}), data()[2]
    plain = model.to_sklearn()
    assert type(plain) is RandomForestClassifier
    assert_allclose(plain.predict_proba(X), model.predict_proba(X), atol=1e-12)
    assert_array_equal(plain.predict(X), model.predict(X))
    assert len(set(model.selected_)) == len(plain) == 4
    for tree, index in zip(model.estimators_, model.selected_, strict=True):
        original = pool(family).estimators_[index]
        assert tree.get_n_leaves() <= original.get_n_leaves()
        assert tree.get_depth() <= (original.max_depth or np.inf)
        assert tree.tree_.value.min() >= 0
        assert_allclose(tree.tree_.value.sum(axis=2), 1)


def test_without_regrowing_rows_reach_the_same_leaves():
    model, fitted, X = compressed("bagging", regrow=False), pool("bagging"), data()[2]
    assert not model.regrown_
    for tree, i in zip(model.estimators_, model.selected_, strict=True):
        expected = fitted.estimators_[i].apply(X[:, fitted.estimators_features_[i]])
        assert_array_equal(tree.apply(X), expected)


def test_export_loads_without_skdiversity():
    code = (
        "import pickle, sys; sys.modules['skdiversity'] = None\n"
        "model, X, y = pickle.load(sys.stdin.buffer)\n"
        "assert (model.predict(X) == y).all()"
    )
    model, X = compressed("adaboost"), data()[2]
    stored = pickle.dumps((model.to_sklearn(), X, model.predict(X)))
    subprocess.run([sys.executable, "-c", code], input=stored, check=True)


def assert_onnx_agrees(model, X):
    skl2onnx = pytest.importorskip("skl2onnx")
    runtime = pytest.importorskip("onnxruntime")
    graph = skl2onnx.to_onnx(model.to_sklearn(), X[:1], options={"zipmap": False})
    session = runtime.InferenceSession(graph.SerializeToString())
    labels, probas = session.run(None, {"X": np.array(X)})
    assert_allclose(probas, model.predict_proba(X), atol=1e-6)
    assert_array_equal(labels, model.predict(X))


@each_pool
@each_mode
@pytest.mark.parametrize("n_classes", [2, 3])
def test_onnx_gives_the_same_predictions(family, regrow, n_classes):
    model, X = compressed(family, n_classes, regrow=regrow), data(n_classes)[2].copy()
    tree = model.estimators_[0].tree_
    X[:100, tree.feature[0]] = tree.threshold[0]
    assert_onnx_agrees(model, X)


@each_mode
def test_the_pool_and_the_data_are_unchanged(regrow):
    X, y = data()[:2]
    weights, before = np.arange(300.0), pickle.dumps(pool())
    compressor(regrow=regrow, target="labels").fit(X, y, weights, X_unlabeled=X)
    assert pickle.dumps(pool()) == before
    assert_array_equal(weights, np.arange(300.0))


@pytest.mark.parametrize("target", ["pool", "labels"])
def test_a_row_of_weight_zero_is_absent(target):
    X, y, X_test, _ = data()
    weights = np.arange(300) % 5
    kept = weights > 0
    weighted = compressor(target=target).fit(X, y, weights * 2.0**40)
    dropped = compressor(target=target).fit(X[kept], y[kept], weights[kept])
    assert_array_equal(weighted.predict_proba(X_test), dropped.predict_proba(X_test))


def test_weights_move_the_fit_to_labels():
    X, y, X_test, _ = data()
    model = compressor(pool("small"), target="labels")
    plain = np.mean(model.fit(X, y).predict(X_test) == "a")
    assert (
        np.mean(model.fit(X, y, 1 + 20 * (y == "a")).predict(X_test) == "a")
        > plain + 0.1
    )


@each_mode
def test_missing_values_carry_their_signal(regrow):
    X, y, X_test, y_test = (part.copy() for part in data())
    X[y == "a", 0] = X_test[y_test == "a", 0] = np.nan
    model = ForestCompressor(POOLS["forest"], regrow=regrow, check=False)
    model.set_params(random_state=0).fit(X, y)
    assert np.mean((model.predict(X_test) == "a") == (y_test == "a")) > 0.97
    assert_array_equal(model.to_sklearn().predict(X_test), model.predict(X_test))
    assert_onnx_agrees(model, X_test[y_test != "a"])  # skl2onnx sends all NaN right


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.coo_matrix])
def test_narrow_sparse_rows_give_the_dense_result(container):
    X, y, X_test, _ = data()
    model = compressor().fit(container(X), y)
    expected = compressed().predict_proba(X_test)
    assert_allclose(model.predict_proba(container(X_test)), expected)


def test_wide_sparse_rows_stay_sparse():
    X, y, X_test, _ = data()

    def widen(X):
        return sparse.hstack([X, sparse.csr_matrix((len(X), 200_000))], format="csr")

    model = RandomForestClassifier(20, max_features=50_000, random_state=0)
    fitted = model.fit(widen(X), y)
    compressed(regrow=False)  # compiling is not to be counted
    tracemalloc.start()
    model = compressor(fitted).fit(widen(X), y, X_unlabeled=widen(X_test[:50]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 200_000 * 4 / 5
    assert not model.regrown_
    ours, first = (
        disagreement(m, fitted, widen(X_test)) for m in (model, first_k(fitted))
    )
    assert ours < first
    with pytest.raises(ValueError, match="needs dense input"):
        compressor(fitted, regrow=True).fit(widen(X), y)


def test_few_rows_keep_the_splits_and_unlabelled_rows_help():
    _, _, X, y = data()
    few = compressor().fit(X[:10], y[:10])
    more = compressor().fit(X[:10], y[:10], X_unlabeled=X[10:1500])
    assert (few.regrown_, more.regrown_) == (False, True)
    errors = [disagreement(m, pool(), X[1500:]) for m in (more, few, first_k(pool()))]
    assert errors[0] < 0.8 * errors[1] < errors[2]


def test_one_row_is_enough():
    X, y, X_test, _ = data()
    for regrow in (True, False):
        probas = compressor(regrow=regrow).fit(X[:1], y[:1]).predict_proba(X_test)
        assert_allclose(probas.sum(axis=1), 1)


def test_the_seed_decides_and_the_workers_do_not():
    X, y, X_test, _ = data()
    expected = compressed().predict_proba(X_test)
    assert_array_equal(compressor(n_jobs=2).fit(X, y).predict_proba(X_test), expected)
    assert (
        compressor(random_state=1).fit(X, y).predict_proba(X_test) != expected
    ).any()


@each_pool
def test_keeping_every_tree_reproduces_the_pool(family):
    X, y, X_test, _ = data()
    model = compressor(pool(family), 1.0).fit(X, y)
    assert_allclose(model.predict_proba(X_test), pool(family).predict_proba(X_test))
    assert not model.regrown_


def test_a_pipeline_on_a_frame_exports_whole():
    X, y, X_test, _ = data()
    X, X_test = (pd.DataFrame(part, columns=list("abcdefgh")) for part in (X, X_test))
    steps = make_pipeline(StandardScaler(), POOLS["forest"])
    model = ForestCompressor(steps, random_state=0).fit(X, y, X_unlabeled=X_test[:99])
    assert_array_equal(model.to_sklearn().predict(X_test), model.predict(X_test))
    assert model.score(X, y) > 0.85
    with pytest.raises(ValueError, match="X_unlabeled must have X's columns"):
        model.fit(X, y, X_unlabeled=X_test.iloc[:, ::-1])


@pytest.mark.parametrize(
    "params",
    [{"validation": "oob"}, {"validation": 0.3}, {"combiner": "plurality"}],
    ids=str,
)
def test_shared_settings(params):
    X, y, X_test, y_test = data()
    model = ForestCompressor(POOLS["forest"], random_state=0, **params).fit(X, y)
    assert model.score(X_test, y_test) > np.mean(
        first_k(pool()).predict(X_test) == y_test
    )


def test_auto_size_is_within_the_tolerance_on_other_rows():
    _, _, X, y = data()
    model = compressor(n_members="auto", tolerance=0.03).fit(X[:1500], y[:1500])
    X, y = X[1500:], y[1500:]
    one_tree = np.mean(get_members(pool()).take([0]).predict(X) == y)
    noise = 0.015  # a standard error, on the 750 rows that chose the size
    assert one_tree < pool().score(X, y) - 0.03 - noise <= model.score(X, y)
    assert len(model.estimators_) < 10


def test_a_path_is_the_fits_of_its_sizes():
    X, y, X_test, _ = data()
    model = compressor(n_members=7)
    path = model.fit_path(X, y, [0.1, 2, 99], X_unlabeled=X_test[:50])
    assert list(path) == [2, 4]
    assert not hasattr(model, "estimators_")
    for size, fitted in path.items():
        alone = compressor(n_members=size).fit(X, y, X_unlabeled=X_test[:50])
        assert_array_equal(fitted.predict_proba(X_test), alone.predict_proba(X_test))


def test_both_packages_have_it():
    assert compression.ForestCompressor is ForestCompressor


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"target": "y"}, ValueError, "Unknown target 'y'"),
        ({"regrow": "yes"}, ValueError, "regrow must be"),
        ({"regrow": 1}, ValueError, "regrow must be"),
        ({"check": "no"}, ValueError, "check must be"),
        ({"scoring": "auc"}, ValueError, "scoring"),
        ({"n_members": 101}, ValueError, "out of range"),
        ({"estimator": BaggingClassifier(GaussianNB())}, TypeError, "GaussianNB"),
        (
            {"estimator": GradientBoostingClassifier(n_estimators=3)},
            TypeError,
            "gradient boosting.*OverproduceAndSelect",
        ),
        (
            {"estimator": RandomForestClassifier(5, monotonic_cst=[1] + [0] * 7)},
            ValueError,
            "monotonic_cst",
        ),
    ],
)
def test_refusals(params, error, message):
    with pytest.raises(error, match=message):
        ForestCompressor(**params).fit(*data(2)[:2])


@each_mode
def test_contrast_can_be_fixed(regrow):
    X, y = make_classification(400, 8, n_informative=5, n_classes=4, random_state=0)
    pool = FrozenEstimator(
        RandomForestClassifier(30, max_depth=3, random_state=0).fit(X, y)
    )
    model = ForestCompressor(pool, 5, target="labels", regrow=regrow, random_state=0)
    model.set_params(check=False)
    sharp, flat = (clone(model).set_params(contrast=c).fit(X, y) for c in (1, 0.1))
    assert (sharp.contrast_, flat.contrast_) == (1, 0.1)
    # A target of 0.1 + 0.9 / 4 at most, against 1.
    assert flat.predict_proba(X).max() < 0.4 < 0.6 < sharp.predict_proba(X).max()
    with pytest.raises(ValueError, match="contrast"):
        model.set_params(contrast=0).fit(X, y)
