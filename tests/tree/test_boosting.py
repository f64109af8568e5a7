"""The student's losses, grower and booster, against the obvious ways to do the same."""

from functools import partial
from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.ensemble import GradientBoostingRegressor

from skdiversity.tree import CompactModel
from skdiversity.tree._boosting.booster import Booster
from skdiversity.tree._boosting.candidates import Candidates
from skdiversity.tree._boosting.grower import L2, Splits, find_leaves, grow_tree
from skdiversity.tree._boosting.losses import LogLoss, SquaredLoss, TweedieLoss
from skdiversity.tree._boosting.monotone import make_monotone
from skdiversity.tree._boosting.usage import Usage
from skdiversity.tree._format.file import write_model
from skdiversity.tree._model.columns import Columns
from tests.tree.reader import Reader

N = 400


def squared(scores, targets):
    return ((scores - targets) ** 2)[:, 0] / 2


def cross_entropy(scores, targets):
    if scores.shape[1] == 1:
        scores = np.hstack([0 * scores, scores])
        targets = np.hstack([1 - targets, targets])
    return -(targets * log_softmax(scores, axis=1)).sum(axis=1)


def tweedie(scores, targets, p):
    """Half the unit deviance, without the terms that hold the target alone."""
    m, t = np.exp(scores[:, 0]), targets[:, 0]
    if p in (1, 2):
        return m - t * np.log(m) if p == 1 else np.log(m) + t / m
    return m ** (2 - p) / (2 - p) - t * m ** (1 - p) / (1 - p)


# The class, each row's loss, the outputs, and what makes targets of scores.
LOSSES = {
    "squared": (SquaredLoss, squared, 1, lambda s: s),
    "binary": (LogLoss, cross_entropy, 1, lambda s: 1 / (1 + np.exp(-s))),
    "classes": (LogLoss, cross_entropy, 3, partial(softmax, axis=1)),
} | {
    f"power {p}": (partial(TweedieLoss, power=p), partial(tweedie, p=p), 1, np.exp)
    for p in (1, 1.4, 2)
}


def derivatives(row_loss, scores, targets, step=1e-3):
    """Return each row's first and second derivative in each score, by differences."""
    moves = step * np.eye(scores.shape[1])
    up, down = (
        np.transpose([row_loss(scores + sign * move, targets) for move in moves])
        for sign in (1, -1)
    )
    middle = row_loss(scores, targets)[:, None]
    return (up - down) / 2 / step, (up - 2 * middle + down) / step**2


def assert_gradients(loss, row_loss, scores, targets, weights, atol=1e-4):
    loss.update_gradients()
    for i, wanted in enumerate(derivatives(row_loss, scores, targets.astype(float))):
        got = loss.gradients[:, i : 2 * scores.shape[1] : 2]
        assert_allclose(got, weights[:, None] * wanted, atol=atol, rtol=atol)


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_has_the_derivatives_of_its_formula(name):
    (kind, row_loss, k, link), rng = LOSSES[name], np.random.default_rng(0)
    targets = link(rng.normal(size=(N, k))).astype(np.float32)
    weights = rng.uniform(0.5, 2, N).astype(np.float32)
    loss = kind(targets, weights)
    loss.reset(loss.constant)
    scores = np.tile(loss.constant, (N, 1))
    assert_allclose(
        weights @ derivatives(row_loss, scores, targets * 1.0)[0], 0, atol=1e-2
    )
    for _ in range(3):
        leaves = rng.integers(4, size=N).astype(np.uint8)
        outputs = np.array([rng.permutation(k)[:2] for _ in range(4)], np.uint32)
        values = rng.normal(0, 0.5, outputs.shape)
        after = scores.copy()
        after[np.arange(N)[:, None], outputs[leaves]] += values[leaves]
        in_leaf = (leaves == np.arange(4)[:, None]) * weights
        *sums, change = loss.sums(leaves, outputs, values)
        exact = targets.astype(float)
        for got, each in zip(sums, derivatives(row_loss, after, exact), strict=True):
            wanted = np.take_along_axis(in_leaf @ each, outputs.astype(int), axis=1)
            assert_allclose(got, wanted, atol=1e-3)
        wanted = in_leaf @ (row_loss(after, exact) - row_loss(scores, exact))
        assert_allclose(change, wanted, atol=1e-3)
        loss.add(leaves, outputs, values)
        assert_gradients(loss, row_loss, scores := after, targets, weights)


def table(seed, signs=(0, 0, 0), levels=False):
    """Return rows whose second column has gaps, their candidates and their bins."""
    rng = np.random.default_rng(seed)
    X = rng.integers(6, size=(N, 3)).astype(float)
    X[rng.random(N) < 0.15, 1] = np.nan
    rows = X.astype(object)
    if levels:
        rows[:, 2] = np.array(list("abcdef"))[X[:, 2].astype(int)]
    stand_ins = np.array([3, np.nan, 3])
    found = Candidates(Columns.from_data(rows), X, 255, stand_ins, np.array(signs))
    return X, found, found.bin(X)


def grow(candidates, bins, g, h, n_leaves, bit_price=0.0):
    k = g.shape[1]
    gradients = np.zeros((N, 2 if k == 1 else 8), np.float32)
    gradients[:, : 2 * k : 2], gradients[:, 1 : 2 * k : 2] = g, h
    size, width = n_leaves - 1, gradients.shape[1]
    splits = Splits(
        *np.zeros((2, size), np.intp),
        np.zeros((size, candidates.sizes.max()), bool),
        np.zeros(size),
        np.zeros((n_leaves, width)),
    )
    prices, leaves = Usage(candidates, k).prices(bit_price, 0.0), np.empty(N, np.uint8)
    count = grow_tree(
        bins,
        candidates.offsets,
        candidates.kinds,
        gradients,
        None if k == 1 else k,
        min(k, 2),
        prices,
        1e-3,
        candidates.root_order(n_leaves),
        np.empty((n_leaves, candidates.offsets[-1], width), np.float32),
        splits,
        leaves,
    )
    return Splits(*(part[:count] for part in splits[:4]), splits.sums), leaves, prices


def worth(g, h, rows):
    """Return the fall in loss from a leaf, which holds its two best outputs."""
    return np.sort(g[rows].sum(0) ** 2 / (h[rows].sum(0) + L2))[-2:].sum() / 2


def naive_tree(X, g, h, n_leaves, price):
    """Try every split of every leaf; return the gains and each row's leaf."""
    leaves, gains = np.zeros(N, int), []
    for new in range(1, n_leaves):
        options = []
        for leaf, j, cut, missing in product(range(new), range(3), range(6), (1, 0)):
            rows = leaves == leaf
            right = rows & np.where(np.isnan(X[:, j]), missing, X[:, j] > cut).astype(
                bool
            )
            gain = worth(g, h, right) + worth(g, h, rows & ~right) - worth(g, h, rows)
            if right.any() and (rows & ~right).any() and (cut < 5 or missing):
                options.append((gain - price(j, cut), right))
        gain, right = max(options, key=lambda option: option[0])
        if gain <= 1e-3:
            break
        leaves[right] = new
        gains.append(gain)
    return gains, leaves


def assert_same_parts(ours, theirs):
    assert_array_equal(ours[:, None] == ours, theirs[:, None] == theirs)


@pytest.mark.parametrize(("k", "bit_price"), [(1, 0.0), (1, 0.01), (3, 0.0), (3, 0.2)])
def test_the_grower_takes_the_best_split_of_the_best_leaf(k, bit_price):
    (X, candidates, bins), rng = table(k), np.random.default_rng(1)
    g = np.sin(np.nan_to_num(X, nan=1.5) @ rng.normal(0, 0.5, (3, k)))
    g, h = g + rng.normal(0, 0.3, (N, k)), rng.uniform(0.5, 1.5, (N, k))
    splits, leaves, prices = grow(candidates, bins, g, h, 14, bit_price)

    def price(j, cut):
        return prices.features[j] + prices.bins[candidates.offsets[j] + cut]

    gains, wanted = naive_tree(X, g, h, 14, price)
    assert 2 < len(gains) < 13 if bit_price else len(gains) == 13
    assert_allclose(splits.gains, gains, rtol=1e-3)
    assert_same_parts(leaves, wanted)
    assert_array_equal(find_leaves(bins, *splits[:3]), leaves)
    for leaf in range(len(gains) + 1):
        assert_allclose(
            splits.sums[leaf, : 2 * k : 2], g[leaves == leaf].sum(0), atol=1e-3
        )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("unseen", [False, True])
def test_the_grower_finds_the_best_set_of_categories(seed, unseen):
    (X, candidates, _), rng = table(seed, levels=True), np.random.default_rng(seed)
    X[: 40 * unseen, 2] = -1
    effects = np.append(rng.normal(size=6), rng.choice([-4, 4]))
    g, h = effects[X[:, 2].astype(int), None], np.ones((N, 1))
    g = g - g.mean()
    sets = [s for n in range(1, 7) for s in combinations(range(6), n)]
    masks = [np.isin(X[:, 2], members) for members in sets]
    best = max(masks, key=lambda right: worth(g, h, right) + worth(g, h, ~right))
    splits, leaves, _ = grow(candidates, candidates.bin(X), g, h, 2)
    assert_same_parts(leaves, best)
    assert not splits.right[0, 6]  # Unseen categories go left.


@pytest.mark.parametrize("seed", range(5))
def test_leaves_are_ordered_where_one_constrained_column_leads_from_one_to_another(
    seed,
):
    signs = (1, -1, 0)
    (X, candidates, bins), rng = table(seed, signs, True), np.random.default_rng(seed)
    g = np.nan_to_num(X) @ [[-0.3], [0.3], [0]] + rng.normal(size=(N, 1))
    splits, _, _ = grow(candidates, bins, g - g.mean(), np.ones((N, 1)), 20)
    cells = np.array([*product(range(6), [*range(6), np.nan], [*range(-1, 6), np.nan])])
    grid = find_leaves(candidates.bin(cells), *splits[:3]).reshape(6, 7, 8)
    wanted = np.zeros((len(splits.parents) + 1,) * 2, bool)
    for low, high in combinations(range(6), 2):
        wanted[grid[low], grid[high]] = wanted[grid[:, high], grid[:, low]] = True
    np.fill_diagonal(wanted, False)
    conditions = list(map(candidates.split, splits.features, splits.right))
    assert wanted.sum() > 10
    assert_array_equal(candidates.leaf_order(splits.parents, conditions) > 0, wanted)


@pytest.mark.parametrize("seed", range(5))
def test_monotone_values_are_the_nearest_that_are_in_order(seed):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(size=8), rng.uniform(1, 20, 8)
    below = np.triu(rng.random((8, 8)) < 0.3, 1).astype(np.int32)
    a, b = np.nonzero(below)
    wanted = minimize(
        lambda v: weights @ (v - values) ** 2,
        np.zeros(8),
        constraints={"type": "ineq", "fun": lambda v: v[b] - v[a]},
        tol=1e-12,
    ).x
    make_monotone(values, weights, below)
    assert (values[a] <= values[b]).all()
    assert_allclose(values, wanted, atol=1e-4)


def boost(name, max_bytes):
    kind, row_loss, k, link = LOSSES[name]
    (X, candidates, bins), rng = table(0), np.random.default_rng(0)
    filled = np.nan_to_num(X, nan=7)
    targets = link(np.sin(filled @ rng.normal(0, 0.4, (3, k)))).astype(np.float32)
    weights = rng.uniform(20, 40, N).astype(np.float32)
    booster = Booster(candidates)
    booster.use_rows(bins, kind(targets, weights))
    for _ in range(3):
        booster.grow(max_bytes, write := partial(write_model, candidates.columns))
    data = booster.finish(max_bytes, write)
    return booster, data, X, targets, weights, row_loss


@pytest.mark.parametrize("name", LOSSES)
def test_the_booster_writes_the_model_that_it_fitted_with_the_best_leaves(name):
    booster, data, X, targets, weights, row_loss = boost(name, 150)
    scores, exact = np.array(Reader(data).scores(X)), targets.astype(float)
    assert 130 < len(data) <= 150
    # The file rounds the bias, to a sixteenth of the smallest step.
    assert_gradients(booster.loss, row_loss, scores, targets, weights, atol=0.25)

    # All leaves fitted at once, and not rounded, gain little more.
    design = np.zeros((*scores.shape, 0))
    for tree, leaves in zip(booster.trees, booster.leaves, strict=True):
        for (leaf, _), output in np.ndenumerate(tree.leaves.outputs):
            column = np.outer(leaves == leaf, np.arange(scores.shape[1]) == output)
            design = np.dstack([design, column])

    def total(change):
        moved = scores + design @ change
        slopes = weights[:, None] * derivatives(row_loss, moved, exact)[0]
        return weights @ row_loss(moved, exact), np.tensordot(slopes, design, 2)

    start = np.zeros(design.shape[2])
    best = minimize(total, start, jac=True, method="L-BFGS-B").fun
    constant = weights @ row_loss(0 * scores + booster.loss.constant, exact)
    assert total(start)[0] - best < 0.03 * (constant - best)


def test_the_booster_beats_plain_gradient_boosting_with_as_many_leaves():
    _, data, X, targets, weights, _ = boost("squared", 200)
    model, filled = CompactModel(data), np.nan_to_num(X, nan=7)
    size = -(-model.n_leaves // model.n_trees)
    errors = []
    for rate in (0.5, 1):
        plain = GradientBoostingRegressor(
            n_estimators=model.n_trees, learning_rate=rate
        )
        plain.set_params(max_leaf_nodes=size, max_depth=None, random_state=0)
        plain.fit(filled, targets[:, 0], weights)
        errors.append(weights @ (plain.predict(filled) - targets[:, 0]) ** 2)
    assert weights @ (model.predict(X) - targets[:, 0]) ** 2 < min(errors)
