"""``refine`` as users meet it: on every kind of boosted pool, and on the others."""

import pickle
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from imblearn.ensemble import RUSBoostClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification, make_friedman1
from sklearn.frozen import FrozenEstimator as Frozen
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, r2_score, recall_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from skdiversity.members import predict_members
from skdiversity.selection import (
    KappaPruner,
    OverproduceAndSelect,
    ParetoKappaErrorSelector,
    kappa_pruning,
)

N, SIZE = 500, {"n_estimators": 60, "learning_rate": 0.1, "max_depth": 3}
QUIET = {"verbose": -1, "n_jobs": 1}
CAT = {
    "verbose": 0,
    "thread_count": 1,
    "allow_writing_files": False,
    "border_count": 32,
}
HIST = {"max_iter": 60, "max_depth": 3}
BOOSTERS = {
    "GradientBoosting": (
        ensemble.GradientBoostingRegressor(**SIZE, random_state=0),
        ensemble.GradientBoostingClassifier(**SIZE, max_features=3, random_state=0),
    ),
    "HistGradientBoosting": (
        ensemble.HistGradientBoostingRegressor(**HIST),
        ensemble.HistGradientBoostingClassifier(**HIST),
    ),
    "LightGBM": (
        lightgbm.LGBMRegressor(**SIZE, **QUIET),
        lightgbm.LGBMClassifier(**SIZE, **QUIET),
    ),
    "XGBoost": (XGBRegressor(**SIZE, n_jobs=1), XGBClassifier(**SIZE, n_jobs=1)),
    "CatBoost": (CatBoostRegressor(**SIZE, **CAT), CatBoostClassifier(**SIZE, **CAT)),
}


@cache
def data(n_classes):
    if n_classes:
        X, y = make_classification(
            N + 1500, 6, n_informative=4, n_classes=n_classes, random_state=0
        )
    else:
        X, y = make_friedman1(N + 1500, 6, noise=0.5, random_state=0)
    return X[:N], y[:N], X[N:], y[N:]


@cache
def fitted(library, n_classes):
    model = BOOSTERS[library][n_classes > 0]
    return type(model)(**model.get_params()).fit(*data(n_classes)[:2])


def adaboost(tree=None):
    tree = tree or DecisionTreeClassifier(max_depth=3)
    return ensemble.AdaBoostClassifier(tree, n_estimators=40, random_state=0)


def answers(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def prune(pool, X, y, n_members=10, kind=OverproduceAndSelect, **params):
    return kind(pool, n_members, random_state=0, **params).fit(X, y)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("library", BOOSTERS)
def test_a_sixth_of_the_rounds_answer_as_the_booster_does(library, n_classes):
    X, y, Z, _ = data(n_classes)
    booster = fitted(library, n_classes)
    before = answers(booster, Z)
    small = prune(Frozen(booster), X, y)
    assert r2_score(before, answers(small, Z)) > 0.93
    plain = small.to_sklearn()
    assert type(plain) is type(booster)
    assert predict_members(plain, Z[:3]).shape == (3, 10)
    assert_array_equal(answers(plain, Z), answers(small, Z))
    assert_array_equal(answers(booster, Z), before)


@pytest.mark.parametrize("refine", ["auto", "weights", None])
def test_keeping_every_round_changes_nothing(refine):
    X, y, Z, _ = data(3)
    booster = fitted("LightGBM", 3)
    whole = prune(Frozen(booster), X, y, 1.0, refine=refine)
    assert_allclose(whole.predict_proba(Z), booster.predict_proba(Z), atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "n_classes"),
    [(KappaPruner, 2), (ParetoKappaErrorSelector, 3), (ParetoKappaErrorSelector, 0)],
)
def test_refining_changes_the_members_and_not_which_are_kept(kind, n_classes):
    X, y, Z, _ = data(n_classes)
    booster = fitted("LightGBM", n_classes)
    plain, weighted, refined = (
        prune(Frozen(booster), X, y, kind=kind, refine=refine, tolerance=1)
        for refine in (None, "weights", "leaves")
    )
    assert_array_equal(plain.selected_, refined.selected_)
    fits = [r2_score(answers(booster, Z), answers(m, Z)) for m in (plain, weighted)]
    assert fits[0] < fits[1] < r2_score(answers(booster, Z), answers(refined, Z))
    if kind is KappaPruner:
        assert_array_equal(
            plain.selected_, kappa_pruning(predict_members(booster, X), 10)
        )


def test_a_path_gives_what_single_fits_give():
    X, y, Z, _ = data(0)
    pool = Frozen(fitted("XGBoost", 0))
    path = OverproduceAndSelect(pool, random_state=0).fit_path(X, y, [3, 10])
    assert_array_equal(path[10].predict(Z), prune(pool, X, y).predict(Z))
    assert_array_equal(path[3].selected_, path[10].selected_[:3])


@pytest.mark.parametrize("frozen", [False, True])
def test_auto_size_keeps_the_score_with_fewer_rounds(frozen):
    Z, z, X, y = data(0)
    pool = lightgbm.LGBMRegressor(**SIZE, **QUIET)
    goal = pool.fit(X, y).score(Z, z)
    small = prune(Frozen(pool) if frozen else pool, X, y, "auto")
    assert len(small.selected_) <= 30
    assert small.score(Z, z) > goal - 0.02
    # A frozen booster's training rows give no honest score.
    assert np.isnan(small.size_search_["r2"]).all() == frozen


def test_auto_size_is_judged_on_rows_that_the_leaves_have_not_learnt():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 5)), rng.integers(2, size=900)
    pool = adaboost(DecisionTreeClassifier(max_depth=6)).fit(X[:300], y[:300])
    small = prune(Frozen(pool), X[300:], y[300:], "auto", tolerance=0.1)
    assert small.size_search_["accuracy"].max() < 0.6  # the labels are coin tosses


def test_a_native_booster_is_pruned_and_sized():
    Z, _, X, y = data(0)
    native = lightgbm.train({"max_depth": 3, **QUIET}, lightgbm.Dataset(X, y), 60)
    for size in (10, "auto"):
        small = prune(native, X, y, size).to_native()
        assert small.num_trees() <= 30
        assert r2_score(native.predict(Z), small.predict(Z)) > 0.95


def test_categories_and_missing_values_are_learnt():
    rng = np.random.default_rng(0)
    city, x = rng.integers(8, size=1200), rng.normal(size=1200)
    gap = rng.random(1200) < 0.1
    y = np.sin(city * 2.0) + np.where(gap, 3, x)
    X = pd.DataFrame({"city": pd.Categorical(city.astype(str)), "x": x})
    X.loc[gap, "x"] = np.nan
    small = prune(lightgbm.LGBMRegressor(**QUIET), X[:800], y[:800])
    assert small.score(X[800:], y[800:]) > 0.97


@pytest.mark.parametrize("pool", [XGBClassifier(**SIZE, n_jobs=1), adaboost()])
def test_sparse_rows(pool):
    X, y, Z, z = data(2)
    X, Z = (sparse.csr_matrix(rows.clip(0)) for rows in (X, Z))
    small = prune(pool, X, y)
    assert (
        small.score(Z, z)
        > type(pool)(**pool.get_params(False)).fit(X, y).score(Z, z) - 0.03
    )


def test_a_log_link_keeps_the_mean_and_the_relative_error():
    X, y, Z, _ = data(0)
    booster = lightgbm.LGBMRegressor(objective="poisson", **SIZE, **QUIET)
    want = booster.fit(X, np.exp(y / 6)).predict(Z)
    got = prune(Frozen(booster), X, np.exp(y / 6)).predict(Z)
    assert got.mean() == pytest.approx(want.mean(), rel=0.02)
    assert np.abs(got / want - 1).mean() < 0.08


@pytest.mark.parametrize(
    "pool",
    [
        lightgbm.LGBMRegressor(
            monotone_constraints=[0, 0, 0, 1, 0, 0], **SIZE, **QUIET
        ),
        ensemble.AdaBoostRegressor(
            DecisionTreeRegressor(max_depth=4, monotonic_cst=[0, 0, 0, 1, 0, 0]),
            n_estimators=20,
        ),
    ],
)
def test_monotone_constraints_survive(pool):
    X, y, Z, _ = data(0)
    y = y + np.random.default_rng(0).normal(0, 5, N)
    sweep = Z[:50].repeat(30, axis=0)
    sweep[:, 3] = np.tile(np.linspace(0, 1, 30), 50)
    small = prune(pool, X, y)
    assert np.diff(small.predict(sweep).reshape(50, 30)).min() > -1e-9
    assert small.weights_.min() >= 0
    assert np.ptp(small.weights_) > 0
    with pytest.raises(ValueError, match="monoton"):
        prune(pool, X, y, refine="leaves")


def test_rows_of_no_weight_play_no_part():
    X, y, Z, _ = data(0)
    pool, weights = Frozen(fitted("LightGBM", 0)), np.arange(N) < 300
    other = np.where(weights[:, None], X, 9.0)
    first, second = (
        OverproduceAndSelect(pool, 5, random_state=0).fit(rows, y, weights).predict(Z)
        for rows in (X, other)
    )
    assert_array_equal(first, second)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_refined_adaboost_keeps_its_score_as_a_plain_model(n_classes):
    X, y, Z, z = data(n_classes)
    X, Z = (pd.DataFrame(rows).add_prefix("x") for rows in (X, Z))
    y, z = (np.array(["ant", "bee", "cat"])[labels] for labels in (y, z))
    pool = adaboost().fit(X, y)
    small = prune(Frozen(pool), X, y)
    assert small.score(Z, z) > pool.score(Z, z) - 0.03
    plain = small.to_sklearn()
    assert b"skdiversity" not in pickle.dumps(plain)
    assert isinstance(plain, ensemble.GradientBoostingClassifier)
    assert plain.feature_names_in_.tolist() == list(X.columns)
    assert_array_equal(plain.predict(Z), small.predict(Z))
    assert_array_equal(plain.predict_proba(Z), small.predict_proba(Z))
    assert_allclose(plain.feature_importances_.sum(), 1)
    assert_array_equal(pickle.loads(pickle.dumps(small)).predict(Z), small.predict(Z))


def test_refined_adaboost_regressor_beats_its_pool():
    X, y, Z, z = data(0)
    pool = ensemble.AdaBoostRegressor(n_estimators=40, random_state=0).fit(X, y)
    small = prune(Frozen(pool), X, y)
    assert small.score(Z, z) > pool.score(Z, z)
    assert_array_equal(small.to_sklearn().predict(Z), small.predict(Z))


def test_a_resampling_booster_keeps_its_lean_to_the_rare_class():
    X, y = make_classification(4000, 6, weights=[0.93], class_sep=0.6, random_state=1)
    tree = DecisionTreeClassifier(max_depth=2)
    pool = RUSBoostClassifier(tree, n_estimators=30, learning_rate=0.1, random_state=0)
    goal = recall_score(y[2000:], pool.fit(X[:2000], y[:2000]).predict(X[2000:]))
    small = prune(Frozen(pool), X[:2000], y[:2000], 5)
    assert recall_score(y[2000:], small.predict(X[2000:])) > goal - 0.1


def test_other_boosted_members_get_weights_and_stay_adaboost():
    X, y, Z, _ = data(3)
    pool = Frozen(adaboost(GaussianNB()).fit(X, y))
    small = prune(pool, X, y, 6, KappaPruner, tolerance=1)
    exported = small.to_sklearn()
    assert isinstance(exported, ensemble.AdaBoostClassifier)
    assert_array_equal(exported.predict(Z), small.predict(Z))
    votes = np.eye(3)[predict_members(small, Z)]
    assert_array_equal(small.predict(Z), (small.weights_ @ votes).argmax(axis=1))
    votes, best = np.eye(3)[predict_members(small, X)], small.weights_

    def loss(w):
        return log_loss(y, softmax(w @ votes, axis=1), normalize=False) + w @ w / 2

    moves = 0.05 * np.vstack([np.eye(6), -np.eye(6)])
    assert loss(best) <= min(loss((best + move).clip(0)) for move in moves) + 1e-4


def test_steps_and_wrappers_stay_around_the_refined_booster():
    X, y, Z, z = data(2)
    calibrated = CalibratedClassifierCV(adaboost(), ensemble=False, cv=2)
    small = prune(make_pipeline(StandardScaler(), calibrated), 100 * X, y)
    assert log_loss(z, small.predict_proba(100 * Z)) < 0.45
    assert_allclose(small.to_sklearn().predict_proba(Z), small.predict_proba(Z))
    X, y, Z, z = data(0)
    for pool in BOOSTERS["LightGBM"][0], ensemble.AdaBoostRegressor(n_estimators=30):
        logged = TransformedTargetRegressor(pool, func=np.log, inverse_func=np.exp)
        assert prune(logged, X, y + 10).score(Z, z + 10) > 0.7


def test_a_pruned_booster_as_a_middle_step():
    X, y, Z, z = data(3)
    selector = OverproduceAndSelect(BOOSTERS["LightGBM"][1], 6, random_state=0)
    model = make_pipeline(selector, StandardScaler(), LogisticRegression()).fit(X, y)
    assert model.score(Z, z) > model[0].score(Z, z) - 0.04


def test_a_forest_is_left_as_it_is_unless_asked():
    X, y, Z, z = data(2)
    forest = ensemble.RandomForestClassifier(30, max_depth=4, random_state=0).fit(X, y)
    plain = prune(Frozen(forest), X, y, 3)
    assert plain.estimators_ == [forest[i] for i in plain.selected_]
    goal = forest.predict_proba(Z)
    for refine in ("leaves", "trees"):
        small = prune(Frozen(forest), X, y, 3, refine=refine)
        assert_array_equal(small.selected_, plain.selected_)
        assert isinstance(small.to_sklearn(), ensemble.RandomForestClassifier)
        assert small.score(Z, z) > forest.score(Z, z) - 0.03
        assert not np.allclose(small.predict_proba(Z), plain.predict_proba(Z))
        assert r2_score(goal, small.predict_proba(Z)) > 0.8


def test_weights_of_a_vote_are_the_best_blend():
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = X[:, 0]
    models = [Ridge(1e-9).fit(X, y + shift) for shift in (1, -3, 50)]
    small = prune(models, X, y, 2, refine="weights")
    assert dict(zip(small.selected_, small.weights_, strict=True)) == {0: 0.75, 1: 0.25}
    assert_allclose(small.to_sklearn().predict(X), y, atol=1e-6)


@pytest.mark.parametrize(
    ("pool", "params", "message"),
    [
        (None, {"refine": "all"}, "Unknown refine"),
        (None, {"refine": "leaves", "combiner": "median"}, "both specify how"),
        (None, {"search": "matching_pursuit"}, "needs a gradient booster"),
        (None, {"search": "matching_pursuit", "criterion": "brier"}, "no criterion"),
        (BOOSTERS["LightGBM"][1], {"refine": "trees"}, "CompressedClassifier"),
        (adaboost(GaussianNB()), {"refine": "leaves"}, "members are decision trees"),
    ],
)
def test_refusals(pool, params, message):
    pool = ensemble.RandomForestClassifier(5) if pool is None else pool
    with pytest.raises(ValueError, match=message):
        prune(pool, *data(2)[:2], 2, **params)
