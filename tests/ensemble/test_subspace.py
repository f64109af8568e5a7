import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.ensemble import BaggingClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from skdiversity.ensemble import RandomSubspaceClassifier
from skdiversity.members import get_members, to_sklearn

frame, codes = load_wine(return_X_y=True, as_frame=True)
X, y = frame.to_numpy(), np.array(["c", "a", "b"])[codes]


def subspaces(estimator=None, **params):
    return RandomSubspaceClassifier(estimator, 7, random_state=0, **params)


@pytest.mark.parametrize(("max_features", "width"), [(0.5, 6), (0.01, 1), (1.0, 13)])
def test_each_tree_learns_every_row_in_its_own_columns(max_features, width):
    model = subspaces(max_features=max_features).fit(X, y)
    assert {len(set(columns)) for columns in model.estimators_features_} == {width}
    assert {tree.tree_.n_node_samples[0] for tree in model.estimators_} == {len(y)}
    distinct = {frozenset(columns) for columns in model.estimators_features_}
    assert (len(distinct) > 1) == (width < 13)


@pytest.mark.parametrize("weights", [None, np.arange(len(y)) % 4])
def test_equals_a_plain_loop(weights):
    model = subspaces(GaussianNB(), max_features=3).fit(X, y, weights)
    expected = [
        GaussianNB().fit(X[:, columns], y, weights).predict_proba(X[:, columns])
        for columns in model.estimators_features_
    ]
    assert_allclose(model.predict_proba(X), np.mean(expected, axis=0))


@pytest.mark.parametrize("estimator", [None, SVC()])
@pytest.mark.filterwarnings("error")
def test_export_whole_and_cut(estimator):
    model = subspaces(estimator).fit(frame[::2], y[::2])
    for members in (get_members(model), get_members(model).take([5, 1, 2])):
        plain = to_sklearn(members)
        assert type(plain) is BaggingClassifier
        assert b"skdiversity" not in pickle.dumps(plain)
        assert b"Dummy" not in pickle.dumps(plain)
        assert_allclose(plain.predict_proba(frame), members.predict_proba(frame))
        assert_array_equal(plain.predict(frame), members.predict(frame))


def test_same_result_for_any_container_and_n_jobs():
    expected = subspaces().fit(X[::2], y[::2]).predict_proba(X)
    for rows, n_jobs in [(X.tolist(), 1), (sparse.csr_array(X), 1), (frame, 2)]:
        model = subspaces(n_jobs=n_jobs).fit(rows[::2], y[::2])
        assert_array_equal(model.predict_proba(rows), expected)


@pytest.mark.parametrize("max_features", [0, 14, 1.5, 0.0, True, "sqrt"])
def test_bad_max_features(max_features):
    with pytest.raises(ValueError, match="max_features"):
        subspaces(max_features=max_features).fit(X, y)


def test_weights_are_never_dropped():
    with pytest.raises(ValueError, match="does not accept sample_weight"):
        subspaces(KNeighborsClassifier()).fit(X, y, np.ones(len(y)))
