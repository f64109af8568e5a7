from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import rel_entr, softmax
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from skdiversity.metrics import double_fault
from skdiversity.theory import tandem_bound, tandem_weights

BOTH = [tandem_bound, tandem_weights]


def twins(n_wrong, n_samples):
    y_pred = np.ones((n_samples, 2), dtype=int)
    y_pred[:n_wrong] = 0
    return np.ones(n_samples, dtype=int), y_pred


def pool(n_samples, n_members, seed=0):
    """Unequal members that share hard rows, in three classes, and a mask."""
    rng = np.random.RandomState(seed)
    y_true = rng.randint(3, size=n_samples)
    chance = np.outer(rng.beta(1, 2, n_samples), rng.uniform(0.15, 0.6, n_members))
    wrong = rng.uniform(size=chance.shape) < chance
    y_pred = (y_true[:, None] + wrong * rng.randint(1, 3, size=wrong.shape)) % 3
    return y_true, y_pred, rng.uniform(size=wrong.shape) < 0.5


def naive_losses(y_true, y_pred, mask):
    T, sizes = np.zeros((y_pred.shape[1],) * 2), []
    for i, j in product(range(len(T)), repeat=2):
        rows = mask[:, i] & mask[:, j]
        T[i, j] = ((y_pred[:, i] != y_true) & (y_pred[:, j] != y_true))[rows].mean()
        sizes.append(rows.sum())
    return T, min(sizes)


def complexity(n, KL, delta=0.05):
    return 2 * KL + np.log(2 * np.sqrt(n) / delta)


def naive_bound(t, n, KL=0, delta=0.05):
    low, high = t, 1
    for _ in range(45):
        u = (low + high) / 2
        kl = t * np.log(t / u) + (1 - t) * np.log((1 - t) / (1 - u))
        inside = kl <= complexity(n, KL, delta) / n
        low, high = np.where(inside, u, low), np.where(inside, high, u)
    return np.minimum(1, 4 * low)


def relaxed_bound(t, n, KL=0):
    G = complexity(n, KL)
    lam = 2 / (np.sqrt(2 * n * t / G + 1) + 1)
    return 4 * (t / (1 - lam / 2) + G / (lam * (1 - lam / 2) * n))


def test_known_answers():
    bound = tandem_bound(*twins(50, 1000))
    assert bound == pytest.approx(0.3215541104, abs=1e-10)
    assert bound < relaxed_bound(0.05, 1000) == pytest.approx(0.3392268688, abs=1e-10)
    prior = [np.exp(-0.5), 1 - np.exp(-0.5)]  # KL([1, 0], prior) = 0.5
    bound = tandem_bound(*twins(10, 500), weights=[1, 0], prior=prior)
    assert bound == pytest.approx(0.2210918170, abs=1e-10)


def test_equal_weights_give_error_and_double_fault():
    y_true, y_pred, _ = pool(2000, 5)
    t = (y_pred != y_true[:, None]).mean() / 5 + double_fault(y_true, y_pred) * 4 / 5
    assert tandem_bound(y_true, y_pred) == pytest.approx(naive_bound(t, 2000))


@pytest.mark.parametrize("seed", range(3))
def test_equals_the_naive_bound_out_of_bag(seed):
    y_true, y_pred, mask = pool(1500, 6, seed)
    w, prior = np.random.RandomState(seed).dirichlet(np.ones(6), 2)
    T, n = naive_losses(y_true, y_pred, mask)
    expected = naive_bound(w @ T @ w, n, rel_entr(w, prior).sum(), 0.01)
    bound = tandem_bound(
        y_true, y_pred, mask=mask, weights=7 * w, prior=3 * prior, delta=0.01
    )
    assert bound == pytest.approx(expected)
    assert bound < 1


def test_perfect_and_hopeless_members():
    perfect, hopeless = twins(0, 100), twins(100, 100)
    assert tandem_bound(*perfect) == pytest.approx(4 * (1 - 400 ** (-1 / 100)))
    assert tandem_bound(*hopeless) == tandem_bound(*twins(0, 1)) == 1
    for outputs in (perfect, hopeless):
        assert_allclose(tandem_weights(*outputs, prior=[1, 3]), [0.25, 0.75])


def test_a_member_outside_the_prior():
    y_true, y_pred, _ = pool(1000, 3)
    assert tandem_bound(y_true, y_pred, prior=[1, 0, 1]) == 1
    weights = tandem_weights(y_true, y_pred, prior=[1, 0, 1])
    assert weights[1] == 0
    assert_allclose(weights[::2], tandem_weights(y_true, y_pred[:, ::2]))


@pytest.mark.parametrize("function", BOTH)
@pytest.mark.parametrize("out_of_bag", [[0, 1], [0, 2], [2, 2]])
def test_a_pair_without_shared_rows(function, out_of_bag):
    with pytest.raises(ValueError, match=r"no row|No member answered any row"):
        function(*twins(5, 100), mask=np.arange(100)[:, None] % 2 == out_of_bag)


@pytest.mark.parametrize("n_samples", [400, 20_000])
@pytest.mark.parametrize("seed", range(3))
def test_weights_beat_a_fine_grid(seed, n_samples):
    y_true, y_pred, mask = pool(n_samples, 3, seed)
    T, n = naive_losses(y_true, y_pred, mask)
    grid = (
        np.array([(i, j, 100 - i - j) for i in range(101) for j in range(101 - i)])
        / 100
    )
    prior = [0.2, 0.3, 0.5]
    bounds = naive_bound((grid @ T * grid).sum(1), n, rel_entr(grid, prior).sum(1))
    options = {"mask": mask, "prior": prior}
    weights = tandem_weights(y_true, y_pred, **options)
    assert tandem_bound(y_true, y_pred, weights=weights, **options) <= bounds.min() < 1
    assert_allclose(weights, grid[bounds.argmin()], atol=0.01)


def test_weights_of_a_large_pool_are_stationary():
    y_true, y_pred, _ = pool(3000, 300)
    wrong = (y_pred != y_true[:, None]).astype(float)
    T = wrong.T @ wrong / 3000
    w = tandem_weights(y_true, y_pred)
    t, u = w @ T @ w, tandem_bound(y_true, y_pred, weights=w) / 4
    # Lagrange's condition: w is the prior, tilted by each member's tandem loss.
    tilt = 3000 * np.log(u * (1 - t) / (t * (1 - u)))
    assert_allclose(w, softmax(-tilt * T @ w), atol=1e-5)


def test_one_perfect_member_takes_nearly_all_the_weight():
    y_true, y_pred, _ = pool(5000, 10)
    y_pred[:, 4] = y_true
    weights = tandem_weights(y_true, y_pred)
    assert weights[4] > 0.9
    alone = tandem_bound(y_true, y_pred, weights=np.eye(10)[4])
    assert tandem_bound(y_true, y_pred, weights=weights) <= alone


def test_bounds_the_test_error_of_a_forest():
    X, y = make_classification(6000, 8, n_informative=4, class_sep=2, random_state=0)
    forest = RandomForestClassifier(15, random_state=0).fit(X[:3000], y[:3000])
    y_pred = np.column_stack([tree.predict(X) for tree in forest.estimators_])
    mask = np.column_stack(
        [np.bincount(rows, minlength=3000) == 0 for rows in forest.estimators_samples_]
    )
    seen = y[:3000], y_pred[:3000]
    weights = tandem_weights(*seen, mask=mask)
    bound = tandem_bound(*seen, mask=mask, weights=weights)
    error = np.mean((y_pred[3000:] != y[3000:, None]) @ weights >= 0.5)
    assert error < bound < tandem_bound(*seen, mask=mask) < 0.5


@pytest.mark.parametrize("function", BOTH)
@pytest.mark.parametrize(
    "container", [np.ndarray.tolist, np.asfortranarray, pd.DataFrame, pl.DataFrame]
)
def test_labels_and_containers(function, container):
    y_true, y_pred, mask = pool(800, 4)
    names, prior = np.array(["b", "c", "a"]), np.arange(1.0, 5)
    prior.flags.writeable = False
    found = function(
        names[y_true], container(names[y_pred]), mask=container(mask), prior=prior
    )
    assert_array_equal(found, function(y_true, y_pred, mask=mask, prior=prior))


@pytest.mark.parametrize("function", BOTH)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"delta": 0}, "delta must be"),
        ({"delta": 1}, "delta must be"),
        ({"prior": [1, 1, 1]}, "one weight per member"),
        ({"prior": [1, -1]}, "negative"),
        ({"prior": [0, 0]}, "zero everywhere"),
        ({"mask": np.ones((2, 100), dtype=bool)}, "mask"),
        ({"y_true": ["a", "b"] * 50}, "cannot be those of y_true"),
        ({"y_true": None}, "y_true"),
    ],
)
def test_bad_input(function, change, message):
    y_true, y_pred = twins(5, 100)
    with pytest.raises(ValueError, match=message):
        function(**{"y_true": y_true, "y_pred": y_pred, **change})


def test_bad_weights():
    with pytest.raises(ValueError, match="weights has shape"):
        tandem_bound(*twins(5, 100), weights=np.ones(100))
