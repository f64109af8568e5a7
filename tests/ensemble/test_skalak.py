import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.ensemble import StackingClassifier
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier

from skdiversity.ensemble import CoarseReclassificationClassifier as Coarse
from skdiversity.ensemble import DeliberateMisclassificationClassifier as Deliberate
from skdiversity.members import predict_members

both = pytest.mark.parametrize("kind", [Coarse, Deliberate])


def noisy(n_samples, n_classes):
    X, y = make_classification(
        n_samples, 6, n_informative=4, n_classes=n_classes, flip_y=0.2, random_state=0
    )
    return X, y + 1  # labels that could pass for codes


@both
def test_enough_candidates_find_the_best_prototypes(kind):
    X, y = noisy(12, 2)
    model = kind(n_candidates=200, random_state=0).fit(X, y)
    target = getattr(model, "altered_labels_", y)
    groups = [np.flatnonzero(target == label) for label in (1, 2)]
    best = max(
        np.sum(cdist(X, X[list(rows)]).argmin(axis=1) + 1 == target)
        for rows in itertools.product(*groups)
    )
    assert np.sum(model.predict_members(X)[:, 1] == target) == best
    assert_array_equal(model.prototype_labels_, target[model.prototype_indices_])


@both
@pytest.mark.parametrize(("n_classes", "k"), [(2, 1), (3, 3)])
def test_the_combiner_learns_true_labels_from_left_out_rows(kind, n_classes, k):
    X, y = noisy(40, n_classes)
    model = kind(n_neighbors=k, n_candidates=3, final_estimator=MultinomialNB())
    model.set_params(random_state=0).fit(X, y)
    base = KNeighborsClassifier(k)
    left_out = cross_val_predict(base, X, y, cv=LeaveOneOut(), method="predict_proba")
    nearest = cdist(X, X[model.prototype_indices_]).argmin(axis=1)
    coarse = np.eye(n_classes)[model.prototype_labels_[nearest] - 1]
    keep = slice(n_classes == 2, None)
    final = MultinomialNB().fit(np.c_[left_out[:, keep], coarse[:, keep]], y)
    outputs = np.c_[base.fit(X, y).predict_proba(X)[:, keep], coarse[:, keep]]
    assert_allclose(model.predict_proba(X), final.predict_proba(outputs))
    assert_array_equal(model.predict(X), final.predict(outputs))


def test_relabelling_equals_a_plain_loop():
    X, y = noisy(80, 3)
    distances = cdist(X, X) + np.diag(np.full(len(y), np.inf))
    errors = np.flatnonzero(y[distances.argmin(axis=1)] != y)
    expected = y.copy()
    for row in set(range(len(y))) - set(errors):
        claims = [e for e in errors if row in distances[e].argsort()[:4]]
        if claims:
            expected[row] = y[min(claims, key=lambda e: distances[e, row])]
    assert (expected != y).sum() > 10
    model = Deliberate(n_relabeled=4, n_candidates=1).fit(X, y)
    assert_array_equal(model.altered_labels_, expected)


def test_no_class_is_relabelled_away_and_no_errors_change_nothing():
    X, y = [[0], [1], [3], [20], [21]], ["a", "a", "b", "b", "b"]
    assert Deliberate(n_relabeled=9).fit(X, y).altered_labels_.tolist() == y
    y = ["a", "a", "a", "b", "b"]
    assert Deliberate().fit(X, y).altered_labels_.tolist() == y


def test_a_small_class_gives_all_its_rows():
    model = Coarse(n_prototypes=2).fit([[0], [1], [2], [9]], ["a", "a", "a", "b"])
    assert model.prototype_labels_.tolist() == ["a", "a", "b"]
    assert len(set(model.prototype_indices_)) == 3


@both
@pytest.mark.filterwarnings("error")
def test_containers_n_jobs_and_export(kind):
    X, y = noisy(60, 3)
    y = np.array(["z", "c", "a", "b"])[y]
    expected = kind(n_candidates=4, random_state=0).fit(X[::2], y[::2])
    for rows in (sparse.csr_array(X), pd.DataFrame(X, columns=list("uvwxyz"))):
        model = kind(n_candidates=4, random_state=0, n_jobs=2).fit(rows[::2], y[::2])
        plain = model.to_sklearn()
        assert type(plain) is StackingClassifier
        assert b"skdiversity.ensemble._" not in pickle.dumps(model)
        assert_array_equal(model.predict_proba(rows), expected.predict_proba(X))
        assert_array_equal(plain.predict(rows), expected.predict(X))
        assert_array_equal(predict_members(plain, rows), expected.predict_members(X))


@pytest.mark.parametrize(
    "params",
    [{"n_neighbors": 20}, {"n_prototypes": 0}, {"n_candidates": 0}, {"n_relabeled": 0}],
)
def test_bad_parameters(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        Deliberate(**params).fit(*noisy(20, 2))
