"""The compressor's steps, each against a naive or independent reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from sklearn.datasets import make_blobs, make_classification
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from skdiversity._synthetic.neighbours import find_neighbours
from skdiversity._synthetic.rows import Synthesizer
from skdiversity.members import get_members
from skdiversity.members._forest_nodes import (
    build_forest,
    find_leaves,
    list_splits,
    read_nodes,
)
from skdiversity.selection._refine.trees import grower as grow
from skdiversity.selection._refine.trees.leaves import (
    Scale,
    fill_leaves,
    project,
    refit_leaves,
)
from skdiversity.selection._refine.trees.real_rows import RealRows
from skdiversity.selection._refine.trees.targets import (
    favour_rare_classes,
    training_set,
)
from skdiversity.tree._binning import bin_type, choose_cuts, fill_bins
from skdiversity.tree._model.columns import Columns


def data(missing=0.0, n_rows=300):
    X, y = make_classification(n_rows, 6, n_informative=4, n_classes=3, random_state=0)
    X[np.random.default_rng(0).random(X.shape) < missing] = np.nan
    return X.astype(np.float32), y


def forest(X, y, n_trees=8, **params):
    model = RandomForestClassifier(n_trees, random_state=0, **params)
    return get_members(model.fit(X, y))


def binned(pool, X, n_cuts=0):
    cuts = choose_cuts(X, *list_splits(pool), n_cuts)
    bins = np.empty(X.shape, bin_type(cuts))
    fill_bins(X, cuts, bins)
    return bins, cuts


def grown(bins, cuts, targets, max_leaves, weights=None):
    weights = np.ones(len(bins)) if weights is None else weights
    targets, weights = targets.astype(np.float32), weights.astype(np.float32)
    limits = max_leaves, None, np.random.default_rng(0), 5, 1e-7
    tree, leaves = grow.grow_tree((bins, cuts), targets, weights, *limits)
    fill_leaves(tree, leaves, targets, weights, Scale())
    return tree, leaves


def test_projection_is_the_sorting_method():
    values = np.random.default_rng(0).normal(0, 2, (200, 5)).astype(np.float32)
    values[:3] = [[0] * 5, [7] * 5, [0.1, 0.2, 0.3, 0.4, 0]]
    ranked = -np.sort(-values)
    level = ((ranked.cumsum(axis=1) - 1) / np.arange(1, 6)).max(axis=1, keepdims=True)
    expected = np.maximum(values - level, 0)
    project(values)
    assert_allclose(values, expected, atol=1e-6)


def test_joint_refit_reaches_the_constrained_optimum():
    X, y = data()
    pool, ridge, k = forest(X, y, 3, max_leaf_nodes=3), 5.0, 3
    trees, leaves = [read_nodes(pool, i) for i in range(k)], find_leaves(pool, X)
    start = np.stack([tree.value for tree in trees]).astype(float)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y)).astype(np.float32)

    def residuals(values):
        return np.eye(3)[y] - np.mean([values[t][leaves[t]] for t in range(k)], axis=0)

    def loss(flat):
        values = flat.reshape(start.shape)
        fit = weights @ (residuals(values) ** 2).sum(axis=1)
        return fit + ridge / k**2 * ((values - start) ** 2).sum()

    best = minimize(
        loss,
        start.ravel(),
        method="SLSQP",
        bounds=[(0, 1)] * start.size,
        constraints={"type": "eq", "fun": lambda v: v.reshape(-1, 3).sum(axis=1) - 1},
        tol=1e-10,
    )
    table = residuals(start).astype(np.float32)
    refit_leaves(trees, list(leaves), table, weights, [ridge] * k, 500, Scale())
    assert_allclose(np.ravel([tree.value for tree in trees]), best.x, atol=2e-3)


@pytest.mark.parametrize(("n_cuts", "missing"), [(0, 255), (600, 65535)])
def test_bins_count_the_cuts_exceeded(n_cuts, missing):
    X, y = data(missing=0.1, n_rows=2000)
    X[:, 0], X[:, 1], X[:, 2] = 1, np.nan, X[:, 2] > 0
    bins, cuts = binned(forest(X, y), X, n_cuts)
    expected = np.where(np.isnan(X), missing, (X[:, :, None] > cuts).sum(axis=2))
    assert_array_equal(bins, expected)
    assert max(128, n_cuts) < bins[~np.isnan(X)].max() < missing


@pytest.mark.parametrize("max_leaves", [2, 6])
def test_on_labels_and_few_values_the_tree_is_carts(max_leaves):
    X, y = data()
    X = np.round(X).clip(-3, 3)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    cart = DecisionTreeClassifier(max_leaf_nodes=max_leaves).fit(X, y, weights)
    tree, leaves = grown(*binned(forest(X, y), X), np.eye(3)[y], max_leaves, weights)
    assert_allclose(tree.value[leaves], cart.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(("rows_per_call", "n_cuts"), [(50, 0), (2**22, 600)])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_plain_tree_routes_rows_as_they_were_grown(
    missing, rows_per_call, n_cuts, monkeypatch
):
    monkeypatch.setattr(grow, "_ROWS_PER_CALL", rows_per_call)
    X, y = data(missing, n_rows=2000)
    pool = forest(X, y)
    tree, leaves = grown(*binned(pool, X, n_cuts), np.eye(3)[y], 150)
    plain = build_forest([tree], pool.take([0])).parent
    assert plain.estimators_[0].get_n_leaves() == 150
    assert_allclose(plain.predict_proba(X), tree.value[leaves], atol=1e-6)


@pytest.mark.parametrize("value", [0.0, None])
def test_missingness_alone_can_be_the_split(value):
    X, y = data()
    X[:, 0] = np.where(y == 0, np.nan, X[:, 0] if value is None else value)
    tree, leaves = grown(*binned(forest(X, y), X), np.eye(2)[np.minimum(y, 1)], 2)
    assert_array_equal(tree.value[leaves, 0], y == 0)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_rebuilt_bagging_is_the_same_model(container):
    X, y = data()
    y[0] = 3  # a class that some members miss
    tree = DecisionTreeClassifier(max_depth=4)
    bagging = BaggingClassifier(tree, 6, max_features=4, bootstrap_features=True)
    pool = get_members(bagging.set_params(random_state=0).fit(X, y))
    trees = [read_nodes(pool, i) for i in range(6)]
    expected = bagging.predict_proba(X)
    assert_allclose(build_forest(trees, pool).parent.predict_proba(X), expected, 1e-6)
    leaves = find_leaves(pool, container(X))
    by_hand = np.mean([t.value[own] for t, own in zip(trees, leaves, strict=True)], 0)
    assert_allclose(by_hand, expected, atol=1e-6)


def test_rebuilt_forest_has_the_same_node_statistics():
    pool = forest(*data())
    rebuilt = build_forest([read_nodes(pool, i) for i in range(8)], pool).parent
    assert_allclose(rebuilt.feature_importances_, pool.parent.feature_importances_)
    assert [t.get_depth() for t in rebuilt] == [t.get_depth() for t in pool.parent]


def test_neighbours_are_other_rows_nearby():
    X, y = make_blobs(600, centers=20, cluster_std=0.05, random_state=0)
    leaves = find_leaves(forest(X, y, 32), X.astype(np.float32))
    neighbours = find_neighbours(leaves, np.random.default_rng(0))
    assert (y[neighbours] == y[:, None]).mean() > 0.98
    assert (neighbours != np.arange(600)[:, None]).mean() > 0.99


def test_synthetic_targets_mix_the_pool_with_the_rows_on_either_side():
    X, y = np.arange(300, dtype=np.float32)[:, None], np.arange(300) >= 150
    pool, real = forest(X, y), RealRows(X, np.ones(300), np.ones(300, int))
    made = training_set(pool, real, 1, 0.5, np.random.default_rng(0), None)
    # Every real row is labelled as the second class.
    expected = (pool.predict_proba(made.X[300:]) + np.array([0, 1])) / 2
    assert_allclose(made.targets[:300], [[0, 1]] * 300, atol=1e-6)
    assert_allclose(made.targets[300:], expected, atol=1e-6)


def test_overfitted_answers_are_not_spread():
    X, rng = data()[0], np.random.default_rng(0)
    y = rng.integers(2, size=len(X))
    pool = forest(X, y, 30)
    made = training_set(pool, RealRows(X, np.ones(len(y)), y), 0, 0.5, rng, None)
    assert_allclose(made.targets, pool.predict_proba(made.X), atol=1e-6)


def moved(X, y):
    rng = np.random.default_rng(0)
    neighbours = find_neighbours(find_leaves(forest(X, y, 30), X), rng)
    origins = np.arange(len(y)).repeat(20)
    synthesizer = Synthesizer(X, Columns.from_data(X), neighbours)
    return origins, *synthesizer.move(origins, rng, swaps=0)


def test_only_near_ties_lean_to_the_rarer_class():
    rare = np.array([0, 0.1, 0.47, 0.5, 1])
    targets, even = np.c_[1 - rare, rare], np.c_[1 - rare, rare]
    favour_rare_classes(targets, np.array([0.99, 0.01]))
    favour_rare_classes(even, np.array([0.5, 0.5]))
    odds = 2.5**0.35
    assert_allclose(targets[[0, 1, 3, 4], 1], [0, 0.1, odds / (1 + odds), 1], atol=1e-3)
    assert_array_equal(targets.argmax(axis=1), [0, 0, 1, 1, 1])
    assert_allclose(even[:, 1], rare)


@pytest.mark.filterwarnings("ignore:overflow encountered in reduce")  # the pool's fit
def test_synthetic_rows_lack_what_their_origin_lacks():
    X, y = data(missing=0.2)
    X[:, 0] = np.where(y == 0, 3e38, -3e38)
    origins, rows, _, _ = moved(X, y)
    assert_array_equal(~np.isfinite(rows), np.isnan(X)[origins])


def test_sparse_synthetic_rows_take_each_value_from_a_parent():
    X, y = data()
    X[abs(X) < 1] = 0
    origins, rows, partners, steps = moved(sparse.csr_matrix(X), y)
    rows, x, a = rows.toarray(), X[origins], X[partners]
    assert ((rows == x) | (rows == a)).all()
    assert (rows != x)[x != a].mean() == pytest.approx(steps.mean(), abs=0.02)
