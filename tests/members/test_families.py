import numpy as np
import pytest
from imblearn.ensemble import BalancedBaggingClassifier
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRFClassifier

from skdiversity.ensemble import DiversityBaggingClassifier
from skdiversity.members import Members, get_members, register_ensemble, to_sklearn
from skdiversity.members._flatten import tree_members
from skdiversity.selection import KappaPruner
from tests.pools import FAMILIES, digits, fitted, forest, tree

X, y, X_test, y_test = digits()
CODES = np.unique(y, return_inverse=True)[1]
RF_MODE = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1, "verbose": -1}
LOG_ODDS = [
    XGBRFClassifier(n_estimators=5, max_depth=3, n_jobs=1, random_state=0),
    LGBMClassifier(n_estimators=5, n_jobs=1, random_state=0, **RF_MODE),
]


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("pool", LOG_ODDS)
def test_forests_that_average_log_odds(pool, n_classes):
    def with_categories(rows):
        kind = X["pixel2"].astype(int).astype("category").dtype
        return rows.assign(pixel2=rows["pixel2"].astype(int).astype(kind))

    pool = clone(pool)
    if isinstance(pool, XGBRFClassifier):
        pool.set_params(enable_categorical=True)
    pool.fit(with_categories(X), CODES % n_classes)
    rows = with_categories(X_test)
    expected, members = pool.predict_proba(rows), get_members(pool)
    logs = np.log(members.predict_members_proba(rows))
    assert logs.shape[1] == 5
    assert np.ptp(logs, axis=1).max() > 0.1
    assert_allclose(softmax(logs.mean(axis=1), axis=1), expected, atol=1e-6)
    assert_array_equal(members.take([4, 3, 2, 1, 0]).predict_proba(rows), expected)

    small = to_sklearn(members.take([3, 1, 3]))
    assert (type(small), small.n_estimators) == (type(pool), 3)
    subset = softmax(logs[:, [1, 3, 3]].mean(axis=1), axis=1)
    assert_allclose(small.predict_proba(rows), subset, atol=1e-6)
    assert_array_equal(pool.predict_proba(rows), expected)


@pytest.mark.parametrize("pool", LOG_ODDS)
def test_they_are_pruned_but_not_compressed(pool):
    pruner = KappaPruner(pool, 2, random_state=0).fit(X, CODES)
    assert_array_equal(pruner.to_sklearn().predict(X_test), pruner.predict(X_test))
    with pytest.raises(TypeError, match="add up raw scores"):
        tree_members(get_members(pruner))


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
@pytest.mark.parametrize(
    ("base", "arguments"),
    [
        (RandomForestClassifier, [2]),
        (VotingClassifier, [[("a", tree()), ("b", tree(2))]]),
        (Pipeline, [[("forest", forest(2))]]),
        (DiversityBaggingClassifier, []),
        (BalancedBaggingClassifier, [None, 2]),
        (FrozenEstimator, [forest(2).fit(X, y)]),
    ],
)
def test_a_subclass_that_predicts_in_its_own_way_is_refused(base, arguments, method):
    own = type("Own", (base,), {method: lambda self, X: None})(*arguments)
    with pytest.raises(TypeError, match=f"Own has its own {method},"):
        KappaPruner(make_pipeline(StandardScaler(), own), 2).fit(X, y)
    plain = type("Plain", (base,), {})(*arguments).fit(X, y)
    assert_array_equal(get_members(plain).predict(X_test), plain.predict(X_test))


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_a_description_does_not_cover_a_method_that_was_replaced_since(method):
    models = forest(2).fit(X, CODES).estimators_
    registered = type("Registered", (), {method: lambda self, X: 0})
    register_ensemble(registered, lambda _: Members(models, np.unique(CODES)))
    mixin = type("Mixin", (), {method: lambda self, X: 1})
    assert len(get_members(type("Plain", (registered,), {})())) == 2
    for own in type("Own", (mixin, registered), {})(), type("Own", (mixin, list), {})():
        with pytest.raises(TypeError, match=f"Own has its own {method},"):
            get_members(own)


def test_a_method_that_was_replaced_on_the_object_is_refused():
    pool = forest(2).fit(X, y)
    pool.predict = lambda X: np.full(len(X), "two")
    with pytest.raises(TypeError, match="has its own predict,"):
        get_members(pool)


def test_an_xgboost_forest_of_one_tree_is_not_called_boosting():
    pool = XGBRFClassifier(n_estimators=1, max_depth=2, n_jobs=1).fit(X, CODES)
    assert_array_equal(get_members(pool).predict_members(X).T, [pool.predict(X)])


def test_the_hook_holds_on_subclasses():
    class FirstThree:
        def __skdiversity_members__(self):
            trees = self.estimators_[:3]
            return Members(trees, self.classes_, encoded=True, as_array=True)

    class Hooked(RandomForestClassifier, FirstThree):
        def predict(self, X):
            return get_members(self).predict(X)

    class Child(Hooked):
        pass

    class Piped(Pipeline):
        def __skdiversity_members__(self):
            return get_members(self[-1]).take([0])

    class Contrary(Hooked):
        def predict(self, X):
            return super().predict(X)[::-1]

    class Described(Contrary):
        def __skdiversity_members__(self):
            return super().__skdiversity_members__()

    assert len(get_members(Child(9).fit(X, y))) == 3
    with pytest.raises(TypeError, match="Contrary has its own predict"):
        get_members(Contrary(9).fit(X, y))
    assert len(get_members(Described(9).fit(X, y))) == 3
    assert len(get_members(Piped([("forest", forest())]).fit(X, y))) == 1


@pytest.mark.parametrize("kind", [ExtraTreesClassifier, BaggingClassifier])
@pytest.mark.parametrize("fewer_first", [True, False])
def test_a_warm_start_on_other_classes_is_refused(kind, fewer_first):
    batches = [y != "four", y != ""][:: 1 if fewer_first else -1]
    pool = kind(n_estimators=2, warm_start=True).fit(X[batches[0]], y[batches[0]])
    pool.set_params(n_estimators=4).fit(X[batches[1]], y[batches[1]])
    with pytest.raises(ValueError, match="batches with different classes"):
        get_members(pool)


def test_a_warm_start_that_may_have_changed_classes_warns():
    pool = BaggingClassifier(KNeighborsClassifier(), 2, warm_start=True)
    pool.fit(X[y != "four"], y[y != "four"]).set_params(n_estimators=4).fit(X, y)
    with pytest.warns(UserWarning, match="batches with different classes"):
        get_members(pool)


def test_a_step_that_both_samples_and_transforms():
    class Both(StandardScaler):
        def fit_resample(self, X, y):
            return X, y

    pool = make_pipeline(Both(), forest()).fit(X, y)
    pruner = KappaPruner(FrozenEstimator(pool), 12, validation="oob").fit(X, y)
    assert_array_equal(pruner.predict_proba(X_test), pool.predict_proba(X_test))


def fit_on(model, rows):
    return clone(model).fit(X[rows], y[rows])


@pytest.mark.parametrize(
    ("other", "rows"),
    [
        (forest(4), slice(200, None)),
        (forest(7, max_depth=3), slice(200, None)),
        (forest(4), y != "four"),
        (FAMILIES["bagging of subsets"], slice(None)),
    ],
)
def test_a_list_of_forests_is_the_mean_of_their_trees(other, rows):
    forests = [fit_on(forest(4), slice(300)), fit_on(other, rows)]
    trees = tree_members(get_members(forests))
    assert len(trees) == 4 + other.n_estimators
    expected = forests[0].predict_proba(X_test)
    known = np.isin(forests[0].classes_, forests[1].classes_)
    expected[:, known] += forests[1].predict_proba(X_test)
    assert_allclose(trees.predict_proba(X_test), expected / 2)


@pytest.mark.parametrize(
    "pool",
    [
        VotingClassifier([("a", forest(2)), ("b", forest(3))], voting="soft"),
        VotingClassifier([("a", forest(2)), ("b", forest(2))], voting="soft"),
        FAMILIES["balanced bagging"],
    ],
)
def test_other_means_of_trees(pool):
    pool = make_pipeline(StandardScaler(), clone(pool)).fit(X, y)
    trees = tree_members(get_members(pool))
    assert trees._packed is not None
    assert_allclose(trees.predict_proba(X_test), pool.predict_proba(X_test))
    assert_array_equal(trees.classes, pool.classes_)


@pytest.mark.parametrize(
    ("pool", "cause"),
    [
        (lambda: fitted("easy ensemble"), "AdaBoostClassifier is not the mean"),
        (lambda: fitted("bagging of votes"), "holds a RidgeClassifier"),
        (lambda: [fitted("pipeline")] * 2, "its own preprocessing"),
    ],
)
def test_what_is_no_mean_of_trees_gets_the_true_reason(pool, cause):
    with pytest.raises(TypeError, match=cause):
        tree_members(get_members(pool()))
