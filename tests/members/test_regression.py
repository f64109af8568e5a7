import pickle

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import ensemble as ens
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler, TargetEncoder
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor, XGBRFRegressor

from skdiversity.members import (
    Members,
    diversity,
    get_members,
    out_of_bag_mask,
    predict_members,
    to_sklearn,
)
from skdiversity.members._adapters import regresses
from skdiversity.members._flatten import tree_members
from skdiversity.members._leakage.cross_fitting import as_in_fit
from skdiversity.members._leakage.seen_rows import why_seen

ALL_X, ALL_Y = make_friedman1(500, 5, noise=1, random_state=0)
ALL_Y += 5  # so that it has a logarithm
X, Z, y, z = ALL_X[:300], ALL_X[300:], ALL_Y[:300], ALL_Y[300:]
Y = np.column_stack([y, X[:, 0] - y])
NAMED = [
    ("ridge", Ridge()),
    ("gone", "drop"),
    ("knn", KNeighborsRegressor()),
    ("tree", DecisionTreeRegressor(max_depth=4, random_state=0)),
]
RF_MODE = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1, "verbose": -1}


def forest(n=5, **params):
    return ens.RandomForestRegressor(n, random_state=0, **params)


def bagging(member=None, **params):
    return ens.BaggingRegressor(member, 5, max_features=0.6, random_state=0, **params)


def on_logs(model):
    return TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


POOLS = {
    "forest": forest(),
    "extra": ens.ExtraTreesRegressor(5, max_depth=4, random_state=0),
    "bagging": bagging(),
    "repeated columns": bagging(Ridge(), bootstrap_features=True),
    "adaboost": ens.AdaBoostRegressor(n_estimators=6, random_state=0),
    "voting": ens.VotingRegressor(NAMED, weights=[1, 9, 2, 4]),
    "stacking": ens.StackingRegressor(NAMED, cv=2, passthrough=True),
    "xgboost": XGBRFRegressor(n_estimators=4, max_depth=3),
    "poisson": XGBRFRegressor(n_estimators=4, objective="count:poisson"),
    "lightgbm": LGBMRegressor(n_estimators=4, **RF_MODE),
    "search": GridSearchCV(forest(), {"max_depth": [2, 5]}, cv=2),
    "nested": scaled(on_logs(scaled(forest()))),
    "twice": on_logs(
        TransformedTargetRegressor(bagging(), transformer=StandardScaler())
    ),
    "stack on logs": on_logs(ens.StackingRegressor(NAMED, Ridge(), cv=2)),
    "vote on logs": on_logs(ens.VotingRegressor(NAMED)),
}


@pytest.mark.parametrize("name", POOLS)
def test_all_members_reproduce_the_parent_and_a_few_export(name):
    assert regresses(POOLS[name])
    frame, rows = (pd.DataFrame(part, columns=list("abcde")) for part in (X, Z))
    pool = clone(POOLS[name]).fit(frame, y)
    members, expected = get_members(FrozenEstimator(pool)), pool.predict(rows)
    everyone = members.take(np.arange(len(members))[::-1])
    for same in (members, everyone, to_sklearn(everyone)):
        assert_allclose(same.predict(rows), expected, rtol=1e-12)
    by_rule = members.predictions(rows).combine(members.rule, members.weights)
    if members.follows_rule:
        assert_allclose(by_rule, expected)
    else:
        assert np.corrcoef(by_rule, expected)[0, 1] > 0.9

    few = pickle.loads(pickle.dumps(members.take([2, 0, 2]).refit(rows, z)))
    chosen = members.predict_members(rows)[:, [2, 0]]
    assert_array_equal(few.predict_members(rows), chosen)
    assert_allclose(to_sklearn(few).predict(rows), few.predict(rows), rtol=1e-12)
    assert abs(few.predict(rows).mean() / z.mean() - 1) < 0.1
    assert_array_equal(pool.predict(rows), expected)


def test_members_read_their_own_columns_dense_or_sparse():
    pool = bagging().fit(X, y)
    each = zip(pool.estimators_, pool.estimators_features_, strict=True)
    expected = np.column_stack([tree.predict(Z[:, own]) for tree, own in each])
    for rows in (Z, csr_array(Z)):
        assert_array_equal(predict_members(pool, rows), expected)
        assert_allclose(get_members(pool).predict(rows), pool.predict(Z))
    median = get_members(pool).with_rule("median")
    assert_array_equal(median.predict(Z), np.median(expected, axis=1))


def test_missing_values_and_text_columns():
    frame = pd.DataFrame(X, columns=list("abcde")).mask(X < 0.1)
    frame["text"] = np.where(y > 19, "high", "low")
    encode = make_column_transformer(
        (OrdinalEncoder(), ["text"]), remainder="passthrough"
    )
    pool = make_pipeline(encode, forest()).fit(frame, y)
    assert_allclose(get_members(pool).predict(frame), pool.predict(frame))


def test_whole_numbers_are_not_classes():
    pool = forest(2).fit(X, y.round().astype(int))
    values = predict_members(pool, Z)
    assert_array_equal(values, values.round(), strict=True)
    assert_allclose(get_members(pool).predict(Z), values.mean(axis=1))
    with pytest.raises(ValueError, match="disagreement"):
        diversity(pool, Z, z.round(), "disagreement")
    for method in ("predict_proba", "predict_codes", "predict_members_proba"):
        with pytest.raises(ValueError, match="are regressors"):
            getattr(get_members(pool), method)(Z)
    errors = values - z[:, None]
    found = diversity(pool, Z, z, "error_correlation")
    assert found == pytest.approx(np.corrcoef(errors.T)[0, 1])


def test_a_target_transform_gives_values_in_the_users_units():
    pool = on_logs(forest()).fit(X, y)
    logs = np.column_stack([tree.predict(Z) for tree in pool.regressor_])
    members = get_members(pool)
    assert_allclose(members.predictions(Z, z).values, np.exp(logs))
    assert_allclose(members.take([1, 4]).predict(Z), np.exp(logs[:, [1, 4]].mean(1)))
    assert not members.follows_rule


def test_a_stack_is_refitted_on_the_inner_scale():
    pool = on_logs(ens.StackingRegressor(NAMED, LinearRegression(), cv=2)).fit(X, y)
    logs = pool.regressor_.transform(Z)[:, :2]
    expected = np.exp(LinearRegression().fit(logs, np.log(z)).predict(logs))
    assert_allclose(get_members(pool).take([0, 1]).refit(Z, z).predict(Z), expected)


def test_adaboost_that_stops_at_a_useless_first_member():
    coin = np.arange(len(y)) % 2
    pool = ens.AdaBoostRegressor(Ridge(alpha=1e9), random_state=0).fit(X, coin)
    assert not pool.estimator_weights_.any()
    assert_array_equal(get_members(pool).predict(Z), pool.predict(Z))


@pytest.mark.parametrize(
    "pool",
    [
        forest(),
        bagging(),
        bagging(Ridge()),
        TransformedTargetRegressor(forest(), transformer=StandardScaler()),
        TransformedTargetRegressor(forest(), transformer=PCA(1), check_inverse=False),
    ],
)
@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_several_outputs(pool):
    members = get_members(pool.fit(X, Y))
    values = members.predict_members(Z)
    assert values.shape == (200, 5, 2)
    for found in (values.mean(axis=1), members.predict(Z)):
        assert_allclose(found, pool.predict(Z))
    few = to_sklearn(members.take([3, 1]))
    assert_allclose(few.predict(Z), values[:, [3, 1]].mean(axis=1))
    with pytest.raises(ValueError, match="same outputs as in fit"):
        members.predictions(Z, z)


def test_lists_of_any_library():
    cat = CatBoostRegressor(iterations=3, verbose=0, allow_writing_files=False)
    models = [m.fit(X, y) for m in (cat, XGBRegressor(n_estimators=3), scaled(SVR()))]
    expected = np.mean([model.predict(Z) for model in models], axis=0)
    for pool in (models, [(str(i), FrozenEstimator(m)) for i, m in enumerate(models)]):
        assert regresses(pool)
        assert_allclose(get_members(pool).predict(Z), expected)
        assert_allclose(to_sklearn(pool).predict(Z), expected)


def test_lists_that_predict_tables():
    both = [Ridge().fit(X, Y), KNeighborsRegressor().fit(X, Y)]
    column = [LinearRegression().fit(X, Y[:, :1]), Ridge().fit(X, y)]
    for models, shape in ((both, (200, 2)), (column, (200,))):
        mean = np.mean([m.predict(Z).reshape(shape) for m in models], axis=0)
        assert_allclose(get_members(models).predict(Z), mean)
        with pytest.raises(ValueError, match="table of outputs"):
            to_sklearn(models)
    with pytest.raises(ValueError, match="different numbers of outputs"):
        predict_members([both[0], column[1]], Z)


def test_a_type_of_ones_own():
    class Committee:
        def __skdiversity_members__(self):
            models = [Ridge(alpha).fit(X, y) for alpha in (1, 10, 1e9)]
            return Members(models, None, rule="median")

    assert regresses(Committee())
    values = predict_members(Committee(), Z)
    assert_array_equal(get_members(Committee()).predict(Z), np.median(values, axis=1))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (MultiOutputRegressor(forest()), "a different output"),
        (on_logs(Ridge()).fit(X, y), "Ridge is not an ensemble"),
    ],
)
def test_refusals_give_the_cause(model, cause):
    with pytest.raises(TypeError, match=cause):
        get_members(model)


@pytest.mark.parametrize("target", [y, Y])
def test_out_of_bag_values_are_scikit_learns(target):
    pool = forest(30, oob_score=True).fit(X, target)
    mask = out_of_bag_mask(pool, X, target)
    found = get_members(pool).predictions(X, target, None, mask).combine("mean")
    assert_allclose(found, pool.oob_prediction_)
    with pytest.raises(ValueError, match="original order"):
        out_of_bag_mask(pool, X[::-1], target[::-1])


@pytest.mark.filterwarnings("ignore:.*TargetEncoder.shuffle")
def test_a_target_encoder_is_replayed_on_the_target_that_it_saw():
    ids = np.random.RandomState(0).randint(60, size=(len(y), 1))
    inner = make_pipeline(TargetEncoder(shuffle=False), forest(20))
    pool = on_logs(inner).fit(ids, y)
    expected = clone(inner[0]).fit_transform(ids, np.log(y))
    assert_allclose(as_in_fit(get_members(pool), ids, y)[1], expected)
    with pytest.raises(ValueError, match="TargetEncoder"):
        out_of_bag_mask(pool, ids, y)


@pytest.mark.parametrize(
    ("pool", "parts_too"),
    [
        (forest(40), True),
        (on_logs(ens.ExtraTreesRegressor(3, random_state=0)), True),
        (forest(10, max_depth=6), False),
        (ens.VotingRegressor([("a", Ridge()), ("b", KNeighborsRegressor())]), True),
        (ens.VotingRegressor([("a", Ridge()), ("b", SVR())]), False),
    ],
)
@pytest.mark.parametrize("digits", [0, 9])
def test_training_rows_are_recognised_and_new_ones_are_not(pool, parts_too, digits):
    known, new = y.round(digits), z.round(digits)
    pool = clone(pool).fit(X, known)
    assert why_seen(pool, X, known)
    assert not parts_too or why_seen(pool, X[::-3], known[::-3])
    assert why_seen(pool, Z, new) is None
    assert why_seen(pool, Z[:40], new[:40]) is None


@pytest.mark.parametrize("other", [forest(5, max_depth=2), bagging(), forest(3)])
def test_a_list_of_forests_is_one_pool_of_trees(other):
    forests = [forest().fit(X, y), other.fit(Z, z)]
    trees = tree_members(get_members(forests))
    assert len(trees) == 5 + len(other)
    assert_allclose(trees.predict(Z), np.mean([f.predict(Z) for f in forests], axis=0))
