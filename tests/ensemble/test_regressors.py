from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn import ensemble as ens
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdiversity.ensemble import (
    DiversityBaggingRegressor,
    DiversityBoostingRegressor,
    PoolClassifier,
    PoolRegressor,
)
from skdiversity.ensemble._distributions import sample_distributions
from skdiversity.members import get_members

ALL_X, ALL_Y = make_friedman1(400, 5, noise=1, random_state=0)
X, Z, y, z = ALL_X[:300], ALL_X[300:], ALL_Y[:300] + 5, ALL_Y[300:] + 5
Y = np.column_stack([y, X[:, 0]])
WEIGHTS = np.arange(len(y)) % 3.0
NAMED = [("ridge", Ridge()), ("gone", "drop"), ("knn", KNeighborsRegressor())]


def test_bagging_is_scikit_learns():
    options = {"n_estimators": 30, "max_features": 0.8, "oob_score": True}
    plain = ens.BaggingRegressor(**options, random_state=0).fit(X, y)
    ours = DiversityBaggingRegressor(**options, random_state=0).fit(X, y)
    for model in (ours, ours.to_sklearn()):
        assert_allclose(model.predict(Z), plain.predict(Z))
    assert_array_equal(ours.oob_prediction_, plain.oob_prediction_)
    assert ours.oob_score_ == plain.oob_score_
    assert not hasattr(ours, "predict_proba")
    assert not hasattr(ours, "classes_")


def mean_product(y_true, y_pred):
    return np.mean((y_pred[:, 0] - y_true) * (y_pred[:, 1] - y_true))


@pytest.mark.parametrize(
    ("measure", "by_hand"),
    [
        ("error_correlation", lambda a, b: np.corrcoef(a, b)[0, 1]),
        (mean_product, lambda a, b: np.mean(a * b)),
    ],
)
def test_each_pair_is_measured_on_the_rows_that_neither_drew(measure, by_hand):
    pool = DiversityBaggingRegressor(None, 4, oob_diversity=True, measure=measure)
    errors = pool.set_params(random_state=0).fit(X, y).predict_members(X) - y[:, None]
    drawn, expected = pool.estimators_samples_, []
    for i, j in combinations(range(4), 2):
        rows = np.setdiff1d(np.arange(len(y)), np.r_[drawn[i], drawn[j]])
        expected.append(by_hand(errors[rows, i], errors[rows, j]))
    assert pool.oob_diversity_ == pytest.approx(np.mean(expected))


def test_bagging_several_outputs_with_a_warm_start():
    pool = DiversityBaggingRegressor(Ridge(), 2, warm_start=True, random_state=0)
    first = pool.fit(X, Y).predict_members(Z)
    both = pool.set_params(n_estimators=4).fit(X, Y).predict_members(Z)
    assert_array_equal(both[:, :2], first)
    assert_allclose(pool.predict(Z), both.mean(axis=1))
    with pytest.raises(ValueError, match="were fitted on 2"):
        pool.set_params(n_estimators=6).fit(X, y)
    measured = DiversityBaggingRegressor(oob_diversity=True, random_state=0).fit(X, Y)
    assert 0 < measured.oob_diversity_ < 1


class RememberingBoost(ens.AdaBoostRegressor):
    def _boost(self, iboost, X, y, sample_weight, random_state):
        vars(self).setdefault("used_", []).append(sample_weight.copy())
        return super()._boost(iboost, X, y, sample_weight, random_state)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_boosting_distributions_are_those_that_adaboost_used(loss):
    options = {"n_estimators": 8, "learning_rate": 0.7, "loss": loss, "random_state": 0}
    plain = RememberingBoost(**options).fit(X, y, WEIGHTS)
    with config_context(enable_metadata_routing=True):
        ours = DiversityBoostingRegressor(**options).fit(X, y, WEIGHTS)
    assert_allclose(ours.sample_distributions_, plain.used_)
    assert_allclose(ours.estimator_errors_, plain.estimator_errors_)
    assert_array_equal(ours.predict(Z), plain.predict(Z))
    errors = ours.predict_members(Z) - z[:, None]
    pairs = [np.corrcoef(errors[:, :n].T)[np.triu_indices(n, 1)] for n in range(2, 9)]
    assert_allclose(list(ours.staged_diversity(Z, z)), [p.mean() for p in pairs])
    assert ours.diversity(Z, z) == pytest.approx(pairs[-1].mean())


def test_distributions_under_a_target_transform():
    boost = RememberingBoost(n_estimators=4, random_state=0)
    pool = TransformedTargetRegressor(boost, func=np.log, inverse_func=np.exp).fit(X, y)
    found = sample_distributions(get_members(pool), X, y, None)
    assert_allclose(found, pool.regressor_.used_)


@pytest.mark.parametrize(
    ("member", "target", "error"),
    [(DecisionTreeRegressor(), np.ones(300), 0), (Ridge(1e9), np.arange(300) % 2, 0.9)],
)
def test_boosting_that_stops_at_once(member, target, error):
    model = DiversityBoostingRegressor(member, random_state=0).fit(X, target)
    assert model.estimator_errors_ == pytest.approx([error], abs=0.1)
    assert_array_equal(model.predict(Z), model.estimators_[0].predict(Z))


def test_a_pool_is_a_weighted_vote():
    plain = ens.VotingRegressor(NAMED, weights=[1, 9, 3]).fit(X, y)
    ours = PoolRegressor(NAMED, weights=[1, 9, 3], n_jobs=1).fit(X, y)
    for model in (ours, ours.to_sklearn()):
        assert_allclose(model.predict(Z), plain.predict(Z))
    assert list(ours.named_estimators_) == ["ridge", "knn"]
    grid = {"knn__n_neighbors": [140, 5]}
    assert GridSearchCV(ours, grid, cv=2).fit(X, y).best_index_ == 1


def test_a_pool_of_frozen_boosted_and_text_reading_members():
    frame = pd.DataFrame(X, columns=list("abcde")).assign(
        text=np.where(y > 19, "a", "b")
    )
    text = make_pipeline(make_column_transformer((OneHotEncoder(), ["text"])), Ridge())
    cat = CatBoostRegressor(
        iterations=5, cat_features=("text",), verbose=0, allow_writing_files=False
    )
    old = text.fit(frame, y)
    named = [("old", FrozenEstimator(old)), ("cat", cat), ("new", text)]
    pool = PoolRegressor(named, combiner="median", random_state=0).fit(frame, -y)
    values = pool.predict_members(frame)
    assert_allclose(values[:, [0, 2]], old.predict(frame)[:, None] * [1, -1])
    assert_array_equal(pool.predict(frame), np.median(values, axis=1))


def test_a_pool_of_several_outputs():
    pool = PoolRegressor(NAMED).fit(X, Y)
    each = [model.fit(X, Y).predict(Z) for model in (Ridge(), KNeighborsRegressor())]
    assert_allclose(pool.predict(Z), np.mean(each, axis=0))
    with pytest.raises(ValueError, match="table of outputs"):
        pool.to_sklearn()


def test_a_pool_routes_weights():
    with config_context(enable_metadata_routing=True):
        named = [
            (str(b), Ridge().set_fit_request(sample_weight=b)) for b in (True, False)
        ]
        found = PoolRegressor(named).fit(X, y, WEIGHTS).predict_members(Z)
    assert_allclose(found.T, [Ridge().fit(X, y, w).predict(Z) for w in (WEIGHTS, None)])


CODES = (y > 19).astype(int)
TREE = DecisionTreeClassifier().fit(X, CODES)
FROZEN = [(name, FrozenEstimator(Ridge().fit(X, y))) for name in "ab"]


@pytest.mark.parametrize(
    ("model", "target", "cause"),
    [
        (DiversityBaggingRegressor(TREE), CODES, "not a regressor"),
        (DiversityBoostingRegressor(TREE), CODES, "not a regressor"),
        (PoolRegressor([*NAMED, ("tree", TREE)]), CODES, "not a regressor"),
        (PoolRegressor([*NAMED, ("t", FrozenEstimator(TREE))]), y, "not a regressor"),
        (PoolClassifier(FROZEN), CODES, "not a classifier"),
        (PoolRegressor(FROZEN), Y, "same outputs as in fit"),
        (PoolRegressor(NAMED, combiner="plurality"), y, "Unknown combiner"),
        (PoolRegressor([*NAMED, ("svr", SVR())]), Y, "only one output"),
        (DiversityBoostingRegressor(), Y, "only one output"),
        (DiversityBoostingRegressor(FROZEN[0][1]), y, "unfrozen"),
        (DiversityBaggingRegressor(oob_score=True), Y, "several outputs"),
        (DiversityBaggingRegressor(measure="q_statistic"), y, "for classifiers"),
    ],
)
def test_refusals_give_the_cause(model, target, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        model.fit(X, target)
