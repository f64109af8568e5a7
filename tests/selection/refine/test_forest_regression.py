"""ForestCompressor on regressors."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.ensemble import (
    AdaBoostRegressor,
    BaggingRegressor,
    ExtraTreesRegressor,
    RandomForestRegressor,
    VotingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from skdiversity.ensemble import NegativeCorrelationRegressor
from skdiversity.selection import ForestCompressor

X, Y = make_friedman1(2400, 6, noise=1, random_state=0)
X, X_TEST, Y, Y_TEST = X[:400], X[400:], Y[:400], Y[400:]


def forest(n_trees=40, **params):
    return RandomForestRegressor(n_trees, random_state=0, **params)


def compressor(pool, n_members=4, check=False, **params):
    return ForestCompressor(pool, n_members, check=check, random_state=0, **params)


@cache
def frozen():
    return FrozenEstimator(forest().fit(X, Y))


@pytest.mark.parametrize(
    "pool",
    [
        forest(),
        forest(max_depth=4),
        ExtraTreesRegressor(40, random_state=0),
        BaggingRegressor(n_estimators=40, max_features=5, random_state=0),
        AdaBoostRegressor(n_estimators=40, random_state=0),
    ],
    ids=["forest", "shallow", "extra", "bagging", "adaboost"],
)
def test_it_wins_back_a_quarter_of_the_gap_as_a_plain_forest(pool):
    whole = pool.fit(X, Y).score(X_TEST, Y_TEST)
    model = compressor(FrozenEstimator(pool)).fit(X, Y)
    first = clone(pool).set_params(n_estimators=4).fit(X, Y)
    assert model.score(X_TEST, Y_TEST) > (whole + 3 * first.score(X_TEST, Y_TEST)) / 4
    small = model.to_sklearn()
    assert is_regressor(model)
    assert not hasattr(model, "predict_proba")
    assert (type(small), len(small)) == (RandomForestRegressor, 4)
    assert b"skdiversity" not in pickle.dumps(small)
    assert_allclose(small.predict(X_TEST), model.predict(X_TEST))
    assert (
        Y.min() <= small.predict(X_TEST).min() < small.predict(X_TEST).max() <= Y.max()
    )
    assert_allclose(small.feature_importances_.sum(), 1)


@pytest.mark.parametrize(("scale", "shift"), [(1e-4, 0), (1e9, 0), (1, 1e6)])
def test_the_units_of_y_do_not_matter(scale, shift):
    plain = compressor(frozen()).fit(X, Y).score(X_TEST, Y_TEST)
    model = compressor(forest()).fit(X, Y * scale + shift)
    assert model.score(X_TEST, Y_TEST * scale + shift) == pytest.approx(plain, abs=0.03)


def test_a_constant_target_stays_constant():
    model = compressor(forest(8), check=True).fit(X, np.full(len(X), 7))
    assert_allclose(model.predict(X_TEST), 7)


def test_each_of_several_outputs_is_kept_whatever_its_units():
    both, both_test = (np.c_[y, 1e4 * x[:, 3]] for x, y in [(X, Y), (X_TEST, Y_TEST)])
    pool = forest().fit(X, both)
    small = compressor(FrozenEstimator(pool)).fit(X, both).to_sklearn()
    assert small.predict(X_TEST).shape == both_test.shape
    assert small.score(X_TEST, both_test) > pool.score(X_TEST, both_test) - 0.05
    with pytest.raises(ValueError, match="output"):
        compressor(FrozenEstimator(pool)).fit(X, Y)


def test_validation_scores_are_scikit_learns_of_the_three_models():
    names = ["neg_mean_absolute_error", "r2"]
    model = compressor(frozen(), check=True, scoring=names, tolerance=1)
    model.fit(X, Y, X_val=X_TEST, y_val=Y_TEST)
    models = {"compressed": model, "first_k": forest(4).fit(X, Y), "pool": frozen()}
    for key, own in models.items():
        for name in names:
            expected = get_scorer(name)(own, X_TEST, Y_TEST)
            assert model.scores_[key][name] == pytest.approx(expected)


def test_text_columns_gaps_and_a_target_transform_stay_around_the_trees():
    frame = pd.DataFrame(np.r_[X, X_TEST]).add_prefix("x")
    frame["x3"] = (frame["x3"] * 8).astype(int).astype(str)
    frame.loc[::9, "x4"] = np.nan
    encoder = make_column_transformer(
        (TargetEncoder(target_type="continuous"), ["x3"]), remainder="passthrough"
    )
    pool = TransformedTargetRegressor(
        make_pipeline(encoder, forest()), func=np.log, inverse_func=np.exp
    )
    train, test, y, y_test = frame[:400], frame[400:], Y + 9, Y_TEST + 9
    model = compressor(pool, check=True, tolerance=1).fit(train, y)
    small = model.to_sklearn()
    assert type(small) is TransformedTargetRegressor
    assert_allclose(small.predict(test), model.predict(test))
    assert model.checked_on_ == "trial"
    whole = pool.fit(train, y).score(test, y_test)
    assert model.score(test, y_test) > whole - 0.06
    assert model.scores_["pool"]["r2"] == pytest.approx(whole, abs=0.15)


def test_auto_keeps_within_its_tolerance():
    model = compressor(frozen(), "auto", tolerance=0.05)
    model.fit(X, Y, X_val=X_TEST[:1000], y_val=Y_TEST[:1000])
    rest = X_TEST[1000:], Y_TEST[1000:]
    assert len(model.estimators_) <= 10
    assert model.score(*rest) > frozen().score(*rest) - 0.05


def test_every_tree_is_the_pool_and_contrast_is_refused():
    whole = compressor(frozen(), 40).fit(X, Y)
    assert_array_equal(whole.to_sklearn().predict(X_TEST), frozen().predict(X_TEST))
    with pytest.raises(ValueError, match="a regressor has none"):
        compressor(frozen(), contrast=0.5).fit(X, Y)


def test_outliers_in_a_column_do_not_lead_the_leaves_astray():
    # Trees read a column only by its order.
    stretched, stretched_test = np.exp(20 * X), np.exp(20 * X_TEST)
    pool = forest().fit(stretched, Y)
    model = compressor(FrozenEstimator(pool)).fit(stretched, Y)
    plain = compressor(frozen()).fit(X, Y).score(X_TEST, Y_TEST)
    assert model.score(stretched_test, Y_TEST) == pytest.approx(plain, abs=0.015)


@pytest.mark.parametrize(
    "pool",
    [
        NegativeCorrelationRegressor(60, strength=0.2, max_depth=3, random_state=0),
        VotingRegressor(
            [("stumps", forest(10, max_depth=1)), ("deep", forest(10))], weights=[1, 9]
        ),
    ],
)
def test_the_trial_scores_a_pool_of_the_same_kind(pool):
    model = compressor(pool, check=True, tolerance=0.5).fit(
        X_TEST[:1200], Y_TEST[:1200]
    )
    expected = pool.fit(X_TEST[:800], Y_TEST[:800]).score(X, Y)
    assert model.scores_["pool"]["r2"] == pytest.approx(expected, abs=0.04)


def test_adaboost_of_small_trees_wins_back_half_of_the_gap_on_a_skewed_target():
    y, y_test = np.exp(Y / 5), np.exp(Y_TEST / 5)
    pool, first = (AdaBoostRegressor(n_estimators=n, random_state=0) for n in (40, 4))
    ends = [model.fit(X, y).score(X_TEST, y_test) for model in (first, pool)]
    assert compressor(pool).fit(X, y).score(X_TEST, y_test) > np.mean(ends) > ends[0]


@pytest.mark.parametrize("outlier", [1e6, -1e4])
def test_an_outlying_target_does_not_make_auto_keep_the_pool(outlier):
    X, y = X_TEST[:1000], np.r_[outlier, Y_TEST[1:1000]]
    rest = {"X_val": X_TEST[1000:], "y_val": Y_TEST[1000:]}
    model = compressor(forest(), "auto", tolerance=0.03).fit(X, y, **rest)
    assert len(model.estimators_) <= 10
