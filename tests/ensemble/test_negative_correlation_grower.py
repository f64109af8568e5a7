import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdiversity._sklearn_compat import MISROUTES_MISSING_VALUES
from skdiversity.ensemble._negative_correlation.grower import (
    Limits,
    Sample,
    find_leaves,
    grow_tree,
    summarise,
)

N = 400


def grow(X, outputs, targets, counts, limits, seed=0):
    """Return the nodes, their summary and each row's leaf."""
    columns = np.array(X.T, np.float32, order="C")
    rows = np.flatnonzero(counts).astype(np.uint32)
    sample = Sample(rows, counts, outputs.astype(np.uint32), targets)
    nodes = grow_tree(columns, columns, sample, limits, np.random.default_rng(seed))
    table = summarise(nodes, sample, outputs.max() + 1)
    return nodes, table, find_leaves(nodes, columns, np.arange(len(X)))


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("classes", [False, True])
def test_with_a_cut_in_every_gap_the_tree_is_scikit_learns(classes, missing):
    if missing and MISROUTES_MISSING_VALUES:
        pytest.skip("This release's own trees mishandle missing values.")
    rng = np.random.default_rng(0)
    X, counts = rng.integers(0, 8, (N, 4)).astype(float), rng.integers(1, 5, N)
    y = X @ [1, 0.8, -0.7, 0] + rng.normal(size=N)
    if missing:
        X[(X[:, 0] < 2) & (rng.random(N) < 0.5), 0] = np.nan
        X[(X[:, 1] > 5) & (rng.random(N) < 0.5), 1] = np.nan
    if classes:
        y = np.digitize(y, [2, 5])
    kind = DecisionTreeClassifier if classes else DecisionTreeRegressor
    peer = kind(max_depth=3, min_samples_leaf=20, random_state=0).fit(X, y, counts)
    rows = (y, np.ones(N)) if classes else (np.zeros(N, int), y)
    _, table, leaves = grow(X, *rows, counts, Limits(4, 16, 20, 3))
    theirs = peer.apply(X)
    assert_allclose(table[leaves, 2:], peer.tree_.value[theirs, 0], atol=1e-12)
    assert_allclose(table[leaves, 1], peer.tree_.impurity[theirs], atol=1e-12)
    assert_array_equal(table[leaves, 0], peer.tree_.weighted_n_node_samples[theirs])


@pytest.mark.parametrize("n_cuts", [1, 16])
def test_a_full_tree_separates_rows_that_differ_at_all(n_cuts):
    one = np.float32(1)
    column = [-3e38, 0, 1e-45, 1, np.nextafter(one, 2 * one), 3e38, np.nan]
    X = np.column_stack([np.zeros(7), column, np.full(7, np.nan)])
    y = 1e9 + np.arange(7.0)
    limits = Limits(1, n_cuts, 1, 99)
    for seed in range(20):
        _, table, leaves = grow(X, np.zeros(7, int), y, np.ones(7, int), limits, seed)
        assert_array_equal(table[leaves, 2], y)


def test_random_thresholds_are_uniform():
    x, limits = np.linspace(0, 1, 101), Limits(1, 1, 1, 1)
    rows = x[:, np.newaxis], np.zeros(101, int), x, np.ones(101, int)
    cuts = [grow(*rows, limits, seed)[0]["threshold"][0] for seed in range(400)]
    assert_allclose(np.quantile(cuts, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.06)
