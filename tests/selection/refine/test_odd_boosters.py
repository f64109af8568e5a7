"""Boosters, and rows, that are less tidy than a benchmark's."""

import warnings

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.frozen import FrozenEstimator as Frozen
from sklearn.metrics import balanced_accuracy_score, r2_score

from skdiversity.members import get_members
from skdiversity.members._leakage.seen_rows import why_seen
from skdiversity.selection import OverproduceAndSelect, ParetoKappaErrorSelector
from tests import boosters
from tests.boosters import C, R, cat, gb, lgbm, xgb

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ROWS, VALUES = make_friedman1(1200, 5, noise=1, random_state=0)
X, Z, y = ROWS[:600], ROWS[600:], VALUES[:600]


def prune(pool, X, y, n_members=6, kind=OverproduceAndSelect, **params):
    return kind(pool, n_members, random_state=0, **params).fit(X, y)


@pytest.mark.parametrize("refine", ["leaves", "weights"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_leaf_that_blew_up_does_not_decide_the_fit(n_classes, refine):
    labels = np.digitize(y, [12, 17][: n_classes - 1])
    model = lgbm(C, n_estimators=40, num_leaves=8, min_child_samples=3).fit(X, labels)
    booster = model.booster_
    for tree in range(10, booster.num_trees(), 4):
        counts = get_members(model).booster.trees[tree].cover
        booster.set_leaf_output(tree, int(counts.argmin()), (-1) ** (tree // 4) * 1e6)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The first rounds, which are sound, do better.
        small = prune(Frozen(model), X, labels, refine=refine)
    assert np.mean(small.predict(Z) == model.predict(Z)) > 0.75


def custom_logistic():
    labels = (y > 14) * 1

    def objective(raw, rows):
        return boosters.logistic(rows.get_label(), raw)

    settings = {"objective": objective, "num_leaves": 5, "verbose": -1, "n_jobs": 1}
    return lightgbm.train(settings, lightgbm.Dataset(X, labels), 40), labels


def with_exposure():
    exposure = np.random.default_rng(0).uniform(50, 100, len(y))
    model = lgbm(R, n_estimators=40, objective="poisson")
    return Frozen(
        model.fit(X, y * exposure, init_score=np.log(14 * exposure))
    ), y * exposure


def mostly_noise():
    noisy = y + np.random.default_rng(0).normal(0, 35, len(y))
    return Frozen(lgbm(R, n_estimators=40).fit(Z, VALUES[600:])), noisy


@pytest.mark.parametrize("make", [custom_logistic, with_exposure, mostly_noise])
def test_auto_size_follows_a_booster_whose_r2_says_nothing(make):
    pool, target = make()
    small = prune(pool, X, target, "auto")
    assert r2_score(pool.predict(Z), small.predict(Z)) > 0.98
    assert len(small.selected_) < 40
    assert np.isnan(small.size_search_["r2"]).all()


def test_raw_scores_are_not_held_against_y_in_a_warning():
    booster, labels = custom_logistic()
    assert r2_score(booster.predict(Z), prune(booster, X, labels).predict(Z)) > 0.85


@pytest.mark.parametrize("kind", [OverproduceAndSelect, ParetoKappaErrorSelector])
def test_several_quantiles_of_one_target(kind):
    levels = np.array([0.2, 0.8])
    model = xgb(
        R, n_estimators=24, objective="reg:quantileerror", quantile_alpha=levels
    )
    small = prune(model, X, y, 8, kind).to_sklearn()
    assert r2_score(model.fit(X, y).predict(Z), small.predict(Z)) > 0.9
    with pytest.raises(ValueError, match=r"predicts 2 value.* y has 1"):
        prune(model, X, y, 8, kind, scoring="r2")


def test_xgboost_with_a_score_for_each_of_two_classes():
    labels = (y > 14) * 1
    small = prune(xgb(C, objective="multi:softprob", num_class=2), X, labels)
    assert_array_equal(small.predict(Z), small.predict_proba(Z).argmax(axis=1))


@pytest.mark.parametrize("frozen", [False, True])
def test_overfitting_less_than_the_booster_is_no_loss(frozen):
    X, y = make_classification(700, 6, weights=[0.95], flip_y=0.1, random_state=0)
    model = lgbm(C, n_estimators=100, num_leaves=6).fit(X, y)
    pool = Frozen(model) if frozen else model
    # On the training rows the gap is large, and yet there is no warning.
    both = model, prune(pool, X, y, 10)
    large, small = (balanced_accuracy_score(y, m.predict(X)) for m in both)
    assert large > small + 0.05
    with pytest.warns(UserWarning, match="the pool of 100"):
        prune(pool, X, y, 10, refine=None)


def test_the_training_rows_of_small_trees_are_recognised():
    model = gb(R, n_estimators=40, max_depth=2).fit(X, y)
    assert why_seen(model, X, y)
    assert not why_seen(model, Z, VALUES[600:])


def test_rows_that_miss_part_of_the_training_rows_give_a_warning():
    pool, low = Frozen(lgbm(R).fit(X, y)), X[:, 3] < 0.4
    with pytest.warns(UserWarning, match="miss leaves that held"):
        prune(pool, X[low], y[low])
    prune(pool, X[:100], y[:100])


def test_catboost_with_text_columns_is_cloned_and_has_importances():
    rows, labels = boosters.TEXT, boosters.TWO
    selector = OverproduceAndSelect(cat(C, cat_features=["kind", "side"]), 4)
    twin = clone(selector)
    assert twin.estimator is not selector.estimator
    assert twin.estimator.get_params() == selector.estimator.get_params()
    importances = twin.fit(rows, labels).to_sklearn().feature_importances_
    assert importances.shape == (6,)
    assert importances.sum() == pytest.approx(100)


def test_lightgbm_may_name_its_size_otherwise():
    small = prune(lgbm(R, num_iterations=30), X, y, 20).to_native()
    assert small.num_trees() == 20


def test_stumps_from_an_xgboost_file_stay_monotone(tmp_path):
    noisy = y + np.random.default_rng(0).normal(0, 10, len(y))
    limits = {"monotone_constraints": (0, 0, 0, 1, 0), "max_depth": 1}
    model = xgb(R, n_estimators=40, **limits).fit(X, noisy)
    assert get_members(boosters.reloaded(model, tmp_path)).booster.is_monotone


def test_errors_name_what_to_pass_to_a_native_booster():
    frame, labels = pd.DataFrame(X).add_prefix("x"), (y > 14) * 1
    booster = boosters.lgbm_native(objective="binary")(frame, labels)
    with pytest.raises(ValueError, match="feature names should match"):
        prune(booster, frame.rename(columns={"x2": "id"}), labels)
    with pytest.raises(ValueError, match="encoded, if those were encoded"):
        prune(booster, frame, np.array(["no", "yes"])[labels])
    with pytest.raises(TypeError, match="str is not an ensemble"):
        prune("model.txt", frame, y)
    for kind in lightgbm.Dataset, xgboost.DMatrix, catboost.Pool:
        with pytest.raises(TypeError, match=f"library's {kind.__name__}"):
            prune(booster, kind(frame, labels), labels)
