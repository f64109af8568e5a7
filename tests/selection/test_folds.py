"""Selecting from a named pool on out-of-fold outputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import clone, ensemble
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    KFold,
    StratifiedGroupKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from skdiversity.ensemble import PoolClassifier
from skdiversity.selection import KappaPruner, OverproduceAndSelect, select_members
from tests.pools import tree

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, y = make_classification(300, 6, n_informative=4, flip_y=0.2, random_state=0)
y = np.array(["no", "yes"])[y]
MODELS = [
    ("rote", KNeighborsClassifier(1)),
    ("knn", KNeighborsClassifier(15)),
    ("nb", GaussianNB()),
    ("linear", LogisticRegression()),
    ("tree", tree(3)),
]
VOTE = ensemble.VotingClassifier(MODELS, voting="soft")


def seen_by_criterion(pool, y, read, validation, **params):
    """Return the outputs of the first member that a search is given."""
    seen = []
    selector = OverproduceAndSelect(pool, 1, validation=validation, tolerance=1)
    selector.set_params(criterion=lambda s: seen.append(getattr(s, read)()) or 0)
    selector.fit(X, y, **params)
    return seen[0]


@pytest.mark.parametrize("pool", [VOTE, PoolClassifier(MODELS)])
def test_out_of_fold_outputs_select_and_the_members_learn_from_all_rows(pool):
    scaled = [make_pipeline(StandardScaler(), model) for _, model in MODELS]
    table = [cross_val_predict(m, X, y, cv=3, method="predict_proba") for m in scaled]
    expected = select_members(y, np.stack(table, axis=1), 2)
    selector = OverproduceAndSelect(make_pipeline(StandardScaler(), pool), 2)
    selector.set_params(validation=3).fit(X, y)
    assert selector.selected_.tolist() == expected.tolist()
    assert expected[0] != 0  # which training rows would choose first
    final = [scaled[j].fit(X, y).predict_proba(X) for j in expected]
    assert_allclose(selector.predict_proba(X), np.mean(final, axis=0))


def test_votes_groups_and_a_fold_that_lacks_a_class():
    labels, groups = np.where(np.arange(300) < 5, "few", y), np.arange(300) // 10
    hard = ensemble.VotingClassifier([("ridge", RidgeClassifier()), *MODELS])
    options = {"cv": StratifiedGroupKFold(3), "groups": groups}
    found = seen_by_criterion(hard, labels, "predict", 3, groups=groups)
    assert (found == cross_val_predict(RidgeClassifier(), X, labels, **options)).all()
    found = seen_by_criterion(VOTE, labels, "predict_proba", 3, groups=groups)
    with pytest.warns(RuntimeWarning, match="Number of classes"):
        expected = cross_val_predict(
            MODELS[0][1], X, labels, method="predict_proba", **options
        )
    assert_allclose(found, expected)


def test_regressors_repeats_and_time_order():
    first, target = KNeighborsRegressor(), X[:, 0] ** 2
    others = [("ridge", Ridge()), ("tree", DecisionTreeRegressor())]
    pool = ensemble.VotingRegressor([("knn", first), *others])
    each = [cross_val_predict(first, X, target, cv=k) for k in (2, 3)]
    both = [*KFold(2).split(X), *KFold(3).split(X)]
    assert_allclose(seen_by_criterion(pool, target, "predict", both), np.mean(each, 0))
    expected = [
        clone(first).fit(X[past], target[past]).predict(X[future])
        for past, future in TimeSeriesSplit(2).split(X)
    ]
    found = seen_by_criterion(pool, target, "predict", TimeSeriesSplit(2))
    assert_allclose(found, np.concatenate(expected))


def test_sizes_and_warnings_go_by_out_of_fold_outputs():
    # On its training rows the first member is perfect, and would seem to do best.
    OverproduceAndSelect(VOTE, 1, validation=3).fit(X, y)
    selector = OverproduceAndSelect(VOTE, "auto", search="early_stopping")
    selector.set_params(validation=3, tolerance=0.2, random_state=0).fit(X, y)
    assert selector.size_search_["accuracy"][0] < 0.9
    assert selector.estimators_[0].n_samples_fit_ == 300


@pytest.mark.parametrize(
    "pool",
    [
        ensemble.RandomForestClassifier(),
        ensemble.StackingClassifier(MODELS),
        FrozenEstimator(clone(VOTE).fit(-X, y)),
    ],
)
def test_other_pools_are_refused(pool):
    with pytest.raises(ValueError, match="over an unfitted VotingClassifier"):
        KappaPruner(pool, 2, validation=3).fit(X, y)
