import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    StackingClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from xgboost import XGBClassifier

from skdiversity.members import (
    Members,
    diversity,
    get_members,
    member_genotypes,
    predict_members,
    predict_members_proba,
    register_ensemble,
)
from tests.pools import FAMILIES, digits, fitted, forest, tree

X, y, X_test, y_test = digits()


@pytest.mark.parametrize("family", FAMILIES)
def test_members_reproduce_their_parent(family):
    parent = fitted(family)
    members = get_members(FrozenEstimator(parent))
    assert_array_equal(members.predict(X_test), parent.predict(X_test))
    if hasattr(parent, "predict_proba"):
        assert_allclose(members.predict_proba(X_test), parent.predict_proba(X_test))
    outputs = predict_members(parent, X_test)
    assert outputs.shape == (len(X_test), len(members))
    # Undecoded codes, or the wrong columns, would be right by chance only.
    assert (outputs == y_test[:, None]).mean() > 0.3


@pytest.mark.parametrize("labels", [y, np.unique(y, return_inverse=True)[1] + 1])
def test_codes_are_decoded_by_family_not_by_value(labels):
    bagging = clone(FAMILIES["bagging of redrawn columns"]).fit(X, labels)
    parts = zip(bagging.estimators_, bagging.estimators_features_, strict=True)
    expected = [bagging.classes_[m.predict(X_test.values[:, f])] for m, f in parts]
    assert_array_equal(predict_members(bagging, X_test).T, expected)

    boosting = clone(FAMILIES["adaboost"]).fit(X, labels)
    expected = [member.predict(X_test.values) for member in boosting.estimators_]
    assert_array_equal(predict_members(boosting, X_test).T, expected)

    models = [(str(depth), tree(depth).fit(X, labels)) for depth in (2, 4)]
    stack = StackingClassifier(models, cv="prefit").fit(X, labels)
    expected = [model.predict(X_test) for _, model in models]
    assert_array_equal(predict_members(stack, X_test).T, expected)


def test_a_missed_class_gets_probability_zero():
    bagging = fitted("bagging that misses classes")
    probas = predict_members_proba(bagging, X_test)
    assert any(len(member.classes_) < 5 for member in bagging.estimators_)
    for j, member in enumerate(bagging.estimators_):
        own = member.predict_proba(X_test.values[:, bagging.estimators_features_[j]])
        assert_array_equal(probas[:, j, member.classes_], own)
    assert_allclose(probas.sum(axis=2), 1)


@pytest.mark.parametrize("pool", [forest(max_depth=6), ExtraTreesClassifier(5)])
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_packed_trees_equal_scikit_learns_at_thresholds_and_nan(pool, n_jobs):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 4))
    labels = (rows[:, 0] > 0).astype(int) + (rows[:, 1] + rng.normal(size=600) > 0)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    pool = clone(pool).set_params(random_state=0).fit(rows, labels)
    edges = np.concatenate([t.tree_.threshold for t in pool.estimators_])
    edges = edges[np.isfinite(edges)].astype(np.float32)
    edges = np.concatenate([edges, np.nextafter(edges, np.float32(9)), [np.nan] * 99])
    probe = rng.choice(edges, size=(5000, 4))
    expected = np.stack([t.predict_proba(probe) for t in pool.estimators_], axis=1)
    assert_array_equal(predict_members_proba(pool, probe, n_jobs=n_jobs), expected)
    assert_array_equal(predict_members(pool, probe, n_jobs=n_jobs), expected.argmax(2))


def test_trees_of_one_leaf():
    pool = forest(4, min_samples_split=10**6).fit(X, y)
    assert_array_equal(get_members(pool).predict_proba(X), pool.predict_proba(X))


@pytest.mark.parametrize("family", ["forest", "bagging of subsets", "adaboost"])
@pytest.mark.parametrize("container", [sparse.coo_matrix, sparse.csc_array, "int64"])
def test_sparse_formats(family, container):
    pool = clone(FAMILIES[family]).fit(X.values, y)
    if container == "int64":
        rows = sparse.csr_array(X_test.values)
        rows.indices, rows.indptr = rows.indices.astype(int), rows.indptr.astype(int)
    else:
        rows = container(X_test.values)
    assert_array_equal(
        predict_members(pool, rows), predict_members(pool, X_test.values)
    )
    assert_array_equal(get_members(pool).predict(rows), pool.predict(X_test.values))


def test_boosting_that_stopped_early():
    boosting = AdaBoostClassifier(tree(None), n_estimators=9).fit([[0], [1]], [0, 1])
    assert get_members(boosting).weights.tolist() == [1]


@pytest.mark.parametrize("family", FAMILIES)
def test_changed_columns_are_refused(family):
    for changed in (X_test[X_test.columns[::-1]], X_test.iloc[:, 1:]):
        with pytest.raises(ValueError, match="feature names should match"):
            predict_members(fitted(family), changed)


@pytest.mark.parametrize(
    ("family", "value", "message"),
    [
        ("forest", np.inf, "infinity"),
        ("forest", 1e39, "too large"),
        ("adaboost", np.nan, "NaN"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_values_that_the_parent_refuses_are_refused(family, value, message):
    with pytest.raises(ValueError, match=message):
        predict_members(fitted(family), X_test.assign(pixel3=value))


@pytest.mark.parametrize("family", FAMILIES)
def test_an_unfitted_pool_is_refused(family):
    with pytest.raises(NotFittedError):
        predict_members(FAMILIES[family], X)


@pytest.mark.parametrize(
    "booster",
    [
        GradientBoostingClassifier(n_estimators=2),
        HistGradientBoostingClassifier(max_iter=2),
        XGBClassifier(n_estimators=2, n_jobs=1),
        LGBMClassifier(n_estimators=2, n_jobs=1, verbose=-1),
    ],
)
def test_gradient_boosting_is_one_whole_member_of_a_list(booster):
    codes = np.unique(y, return_inverse=True)[1]
    booster.fit(X, codes)
    outputs = predict_members([booster, tree().fit(X, codes)], X_test)
    assert_array_equal(outputs[:, 0], booster.predict(X_test))


def test_what_is_not_an_ensemble():
    numbers = np.arange(len(y)) % 3
    with pytest.raises(TypeError, match="register_ensemble"):
        get_members(GaussianNB().fit(X, numbers))
    with pytest.raises(TypeError, match="0 is a regressor and member 1 a class"):
        get_members([LinearRegression().fit(X, numbers), tree().fit(X, numbers)])
    with pytest.raises(NotFittedError, match="Member 1"):
        get_members([tree().fit(X, y), tree()])
    with pytest.raises(ValueError, match="several outputs"):
        get_members(forest(2).fit(X, np.column_stack([numbers, numbers])))
    with pytest.raises(ValueError, match="refit=True"):
        get_members(GridSearchCV(forest(2), {}, refit=False, cv=2).fit(X, y))
    with pytest.raises(ValueError, match="predict_proba"):
        predict_members_proba([RidgeClassifier().fit(X, y)] * 2, X)


def test_a_list_that_mixes_codes_and_labels_is_refused():
    codes = np.unique(y, return_inverse=True)[1]
    with pytest.raises(ValueError, match="mixes numbers and strings"):
        get_members([tree().fit(X, y), tree().fit(X, codes)])
    with pytest.raises(ValueError, match="codes"):
        get_members([tree().fit(X, codes + 1), tree().fit(X, codes)])


def test_diversity_equals_a_hand_count():
    pair = [("a", tree(2).fit(X, y)), ("b", tree(5).fit(X, y))]
    right = [model.predict(X_test) == y_test for _, model in pair]
    odd_index = pd.Series(y_test, index=np.arange(len(y_test))[::-1])
    assert diversity(pair, X_test, odd_index) == pytest.approx(
        np.mean(right[0] != right[1])
    )
    assert get_members(pair).names == ["a", "b"]


def test_registering_a_type():
    class Committee:
        def __init__(self):
            codes = np.unique(y, return_inverse=True)[1]
            self.models = [tree().fit(X.iloc[:, [j]], codes) for j in (2, 3)]

    with pytest.raises(TypeError, match="register_ensemble"):
        get_members(Committee())
    register_ensemble(
        Committee,
        lambda c: Members(c.models, np.unique(y), encoded=True, features=[[2], [3]]),
    )
    committee = Committee()
    expected = np.unique(y)[committee.models[1].predict(X_test[["pixel3"]])]
    assert_array_equal(predict_members(committee, X_test)[:, 1], expected)


def test_take_twice_keeps_the_parent_in_step():
    pool = fitted("bagging of subsets")
    members = get_members(pool).take([9, 2, 2, 5]).take([2, 1])
    probas = predict_members_proba(pool, X_test)
    expected = (probas[:, 5] + 2 * probas[:, 2]) / 3
    assert_allclose(members.predict_proba(X_test), expected)
    assert_allclose(members.parent.predict_proba(X_test), expected)
    with pytest.raises(ValueError, match="from 0 to 1"):
        members.take([-1])


def test_genotypes_of_any_pool():
    models = [
        tree(depth).set_params(ccp_alpha=alpha, random_state=depth).fit(X, y)
        for depth, alpha in [(2, 1e-4), (3, 1e-1), (6, 1e-3)]
    ]
    assert_allclose(member_genotypes(models), [[0, 0], [1, 0.25], [1 / 3, 1]])
    unlike = [*(tree(depth) for depth in (1, 3, None)), GaussianNB()]
    genotypes = member_genotypes([model.fit(X, y) for model in unlike])
    assert_allclose(genotypes, [[0], [0.5], [1], [1]])
    with pytest.raises(ValueError, match="no genotype"):
        member_genotypes(BaggingClassifier().fit(X, y))


def test_codes_as_the_truth_are_refused():
    codes = np.unique(y, return_inverse=True)[1]
    pool = forest().fit(X, codes + 1)
    with pytest.raises(ValueError, match="codes"):
        diversity(pool, X, codes)
    # A class that the pool never saw is no mix-up.
    assert diversity(pool, X, np.where(codes == 0, 9, codes + 1), "double_fault") > 0.15


def test_one_member_has_no_diversity():
    with pytest.raises(ValueError, match="has one member"):
        diversity(forest(1).fit(X, y), X, y)


@pytest.mark.parametrize("family", ["forest", "shallow forest", "pipeline", "stacking"])
def test_the_container_holds_the_members_outputs(family):
    members = get_members(fitted(family))
    found = members.predictions(X_test, y_test)
    labels = members.predict_members(X_test)
    assert_array_equal(found.wrong, labels != y_test[:, None])
    probas = members.predict_members_proba(X_test)
    assert_array_equal(found.proba(), probas)
    assert_allclose(found.proba(np.array([7, 2])), probas[[7, 2]], 1e-12)
