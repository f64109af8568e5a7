import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import clone
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import (
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator

from skdiversity._core.parallel import draw_seeds
from skdiversity.compression import ForestCompressor
from skdiversity.ensemble import NegativeCorrelationClassifier as Classifier
from skdiversity.ensemble import NegativeCorrelationRegressor as Regressor
from skdiversity.ensemble._negative_correlation import forest as internals
from skdiversity.inspection import diversity_report
from skdiversity.members import get_members, out_of_bag_mask
from skdiversity.selection import OverproduceAndSelect, ParetoKappaErrorSelector

ALL_X, ALL_Y = make_friedman1(900, 6, noise=0.5, random_state=0)
X, Z, y, z = ALL_X[:400], ALL_X[400:], ALL_Y[:400], ALL_Y[400:]
NAMES = np.array(["low", "mid", "high"])
labels, z_labels = NAMES[np.digitize(y, [12, 17])], NAMES[np.digitize(z, [12, 17])]
GAPS = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
WEIGHTS = np.arange(len(y)) % 3 + 1.0
both = pytest.mark.parametrize(
    ("kind", "target", "truth"),
    [(Regressor, y, z), (Classifier, labels, z_labels)],
    ids=["regressor", "classifier"],
)


def outputs(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


def draws(model, position, chances, n_draws):
    """Repeat the bootstrap of one tree."""
    seed = draw_seeds(model.random_state, internals.N_PILOT_TREES + position + 1)[-1]
    return np.random.default_rng(seed).multinomial(n_draws, chances / chances.sum())


def assert_leaves_are_means(tree, rows, targets, counts):
    leaves = tree.apply(rows)
    for leaf in np.flatnonzero(tree.tree_.children_left < 0):
        mean = np.average(targets, axis=0, weights=counts * (leaves == leaf))
        assert_allclose(tree.tree_.value[leaf, 0], mean, atol=1e-9)


@pytest.mark.parametrize(("size", "batch"), [(9, 1), (25, 2)])
def test_a_regression_tree_fits_the_errors_of_those_before_it(size, batch):
    model = Regressor(size, strength=0.2, splitter="mixed", max_depth=4, random_state=0)
    errors = np.zeros(len(y))
    for t, tree in enumerate(model.fit(GAPS, y, WEIGHTS).estimators_):
        if t % batch == 0:
            targets = np.clip(y + 0.2 * errors, y.min(), y.max())
        counts = draws(model, t, WEIGHTS, len(y))
        assert_leaves_are_means(tree, GAPS, targets, counts)
        errors += (counts == 0) * (y - tree.predict(GAPS))
    each = [tree.predict(Z) for tree in model.estimators_]
    assert_allclose(model.predict(Z), np.mean(each, axis=0))


@pytest.mark.parametrize("target", [np.exp(y / 3), np.maximum(y - 15, 0), y > 14])
def test_every_tree_stays_within_the_range_of_the_rows_that_count(target):
    counted = np.arange(len(y)) > 0
    model = Regressor(30, random_state=0).fit(X, np.where(counted, target, -9), counted)
    assert model.strength_ > 0.05
    values = np.vstack([t.tree_.value[:, 0] for t in model.to_sklearn().estimators_])
    assert target[1:].min() <= values.min() < values.max() <= target[1:].max()


def test_a_classification_tree_draws_the_rows_that_others_missed():
    model = Classifier(8, strength=0.5, splitter="mixed", max_depth=4, random_state=0)
    model.fit(GAPS, labels, WEIGHTS)
    one_hot, errors = labels[:, np.newaxis] == model.classes_, np.zeros(len(y))
    for t, tree in enumerate(model.estimators_):
        counts = draws(model, t, WEIGHTS * (1 + 0.5 * errors), 600)
        assert_leaves_are_means(tree, GAPS, one_hot, counts)
        errors += (counts == 0) * (1 - tree.predict_proba(GAPS)[one_hot])
    each = [tree.predict_proba(Z) for tree in model.estimators_]
    assert_allclose(model.predict_proba(Z), np.mean(each, axis=0))


@pytest.mark.parametrize("classes", [False, True])
def test_error_products_against_a_naive_loop(classes):
    rng = np.random.default_rng(0)
    mates = np.where(rng.random((12, 9)) < 0.5, rng.integers(12, size=(12, 9)), -1)
    codes = np.arange(12) % 3 if classes else np.zeros(12, int)
    targets = np.ones(12) if classes else rng.normal(size=12)
    Y, found = np.eye(3)[codes] * targets[:, np.newaxis], np.zeros((12, 3))
    rows = mates.astype(np.int32), codes.astype(np.uint32), targets
    internals._error_products(*rows, found, 0, 12)
    for row, out in enumerate(mates >= 0):
        r, d = [], []
        for mate in mates[row, out]:
            if (neither := out & (mates[mate] >= 0)).any():
                r.append(Y[row] - Y[mate])
                d.append(Y[mate] - Y[mates[mate, neither]].mean(axis=0))
        pairs = [(i, j) for i in range(len(r)) for j in range(len(r)) if i != j]
        products = [[r[i] @ r[j], r[i] @ d[j], d[i] @ d[j]] for i, j in pairs]
        assert_allclose(found[row], np.mean(products or [[0] * 3], axis=0), atol=1e-12)


def test_the_regressor_beats_plain_forests_by_being_diverse():
    model = Regressor(random_state=0).fit(X, y)
    plain = clone(model).set_params(strength=0, splitter=model.splitter_).fit(X, y)
    rivals = RandomForestRegressor(random_state=0), ExtraTreesRegressor(random_state=0)
    for rival in (plain, *(rival.fit(X, y) for rival in rivals)):
        assert model.score(Z, z) > rival.score(Z, z) + 0.02
    ambiguity = [m.diversity(Z, z, "regression_ambiguity") for m in (model, plain)]
    assert ambiguity[0] > 1.2 * ambiguity[1]


def test_the_classifier_beats_a_random_forest():
    pixels, digits = load_digits(return_X_y=True)
    train, test = (pixels[::4], digits[::4]), (pixels[1::2], digits[1::2])
    model = Classifier(random_state=0).fit(*train)
    assert model.strength_ > 0.1
    rival = RandomForestClassifier(random_state=0).fit(*train)
    assert model.score(*test) > rival.score(*test)


@both
def test_noise_falls_back_to_a_plain_forest(kind, target, truth):
    for seed in range(3):
        shuffled = np.random.default_rng(seed).permutation(target)
        assert kind(2, random_state=seed).fit(X, shuffled).strength_ == 0


def test_the_greatest_strength_does_not_run_away():
    assert Regressor(strength=1, random_state=0).fit(X, y).score(Z, z) > 0.7


@both
def test_the_choice_can_be_passed_back(kind, target, truth):
    model = kind(10, random_state=0).fit(X, target)
    assert model.strength_ > 0
    chosen = {"strength": model.strength_, "splitter": model.splitter_}
    again = clone(model).set_params(**chosen).fit(X, target)
    assert_array_equal(outputs(again, Z), outputs(model, Z))


@both
def test_threads_change_nothing(kind, target, truth):
    one, three = (kind(40, n_jobs=n, random_state=0).fit(X, target) for n in (1, 3))
    assert one.strength_ == three.strength_
    assert_array_equal(outputs(one, Z), outputs(three, Z))


@both
def test_a_weight_of_zero_drops_the_row_and_scale_is_nothing(kind, target, truth):
    model, kept = kind(10, random_state=0), WEIGHTS > 1
    weighted = clone(model).fit(X, target, 2.0**900 * (WEIGHTS - 1))
    model.fit(X[kept], target[kept], WEIGHTS[kept] - 1)
    assert_array_equal(outputs(weighted, Z), outputs(model, Z))


def test_weights_set_the_shares():
    rows, target = np.zeros((400, 1)), np.arange(400) // 300
    weights = np.where(target, 9, 1)
    models = [
        Regressor(random_state=0).fit(rows, target, weights),
        Classifier(random_state=0).fit(rows, target, weights),
        Classifier(class_weight={0: 1, 1: 9}, random_state=0).fit(rows, target),
        Classifier(class_weight="balanced", random_state=0).fit(rows, target),
    ]
    shares = [outputs(model, rows[:1]).ravel()[-1] for model in models]
    assert_allclose(shares, [0.75, 0.75, 0.75, 0.5], atol=0.01)


@pytest.mark.parametrize("splitter", ["random", "best"])
@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_being_missing_can_be_the_signal(kind, splitter):
    rows = np.column_stack([GAPS[:, 0], np.full(len(y), np.nan)])
    model = kind(20, splitter=splitter, random_state=0).fit(rows, np.isnan(rows[:, 0]))
    new = [[np.nan, np.nan], [0.5, np.nan], [0.5, 3], [np.nan, 3]]
    for forest in (model, model.to_sklearn()):
        assert_allclose(forest.predict(new), [1, 0, 0, 1])


def test_the_units_of_y_decide_nothing():
    model = Regressor(10, random_state=0)
    expected = model.fit(X, y).predict(Z)
    for scale in (2.0**-200, 2.0**200):
        assert_allclose(model.fit(X, scale * y).predict(Z) / scale, expected)
    shifted = model.fit(X, y + 1e9).predict(Z) - 1e9
    assert np.mean((shifted - z) ** 2) < 1.2 * np.mean((expected - z) ** 2)


@both
def test_frames_and_sparse_rows_are_as_arrays(kind, target, truth):
    model = kind(5, random_state=0)
    expected = outputs(model.fit(X, target), Z)
    assert_array_equal(outputs(model.fit(csr_array(X), target), Z), expected)
    frame, new = (pd.DataFrame(rows, columns=list("abcdef")) for rows in (X, Z))
    assert_array_equal(outputs(model.fit(frame, target), new), expected)
    assert list(model.to_sklearn().feature_names_in_) == list("abcdef")
    with pytest.raises(ValueError, match="string"):
        model.fit(frame.assign(a="text"), target)
    assert_array_equal(outputs(model, new), expected)


@both
def test_limits_and_importances(kind, target, truth):
    model = kind(20, max_depth=4, min_samples_leaf=7, random_state=0).fit(X, target)
    assert max(tree.get_depth() for tree in model.estimators_) == 4
    assert min(tree.tree_.n_node_samples.min() for tree in model.estimators_) == 7
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_.argmin() == 5  # y does not depend on it


@pytest.mark.parametrize(
    "setting",
    [
        {"n_estimators": 0},
        {"strength": -0.1},
        {"strength": "high"},
        {"strength": np.nan},
        {"splitter": "worst"},
        {"max_features": 0},
        {"max_features": "half"},
        {"max_depth": 0},
        {"min_samples_leaf": 0.5},
        {"class_weight": "even"},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises((ValueError, TypeError), match=next(iter(setting))):
        Classifier(**setting).fit(X, labels)


@both
def test_it_is_a_pool_like_any_other(kind, target, truth):
    model = kind(30, random_state=0).fit(GAPS, target)
    expected, plain = outputs(model, Z), model.to_sklearn()
    assert type(plain) in (RandomForestRegressor, RandomForestClassifier)
    assert b"skdiversity" not in pickle.dumps(plain)
    assert_allclose(outputs(plain, GAPS), outputs(model, GAPS))
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), Z), expected)
    assert_array_equal(get_members(model).predict(Z), model.predict(Z))
    assert "30 members" in str(diversity_report(model, Z, truth))
    whole = OverproduceAndSelect(FrozenEstimator(model), 1.0).fit(Z, truth)
    assert_allclose(outputs(whole, Z), expected)
    with pytest.raises(ValueError, match="negative-correlation forests have none"):
        out_of_bag_mask(model, GAPS, target)


@both
@pytest.mark.parametrize("selector", [OverproduceAndSelect, ParetoKappaErrorSelector])
def test_selectors_cut_it(selector, kind, target, truth):
    small = selector(kind(30), n_members=10, random_state=0).fit(X, target)
    assert small.to_sklearn().n_estimators == 10
    assert small.score(Z, truth) > 0.68
    n_draws = small.estimators_[0].tree_.weighted_n_node_samples[0]
    assert n_draws in (400, 600, 1000)  # so no row was held out


@both
def test_the_compressor_takes_it(kind, target, truth):
    model = FrozenEstimator(kind(30, random_state=0).fit(X, target))
    small = ForestCompressor(model, 5, tolerance=0.1, random_state=0).fit(X, target)
    first = kind(5, random_state=0).fit(X, target)
    assert small.score(Z, truth) > first.score(Z, truth)
