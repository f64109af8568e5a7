from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import cohen_kappa_score

from skdiversity.ensemble import DiversityBaggingClassifier
from tests.pools import digits

X, y, X_test, _ = digits()


def test_it_is_scikit_learns_bagging():
    options = {
        "n_estimators": 30,
        "max_features": 0.6,
        "oob_score": True,
        "random_state": 1,
    }
    ours = DiversityBaggingClassifier(**options).fit(X, y)
    plain = BaggingClassifier(**options).fit(X, y)
    assert plain.get_params().keys() <= ours.get_params().keys()
    assert_array_equal(ours.predict_proba(X_test), plain.predict_proba(X_test))
    assert ours.oob_score_ == plain.oob_score_


def test_out_of_bag_diversity_against_a_loop():
    bagging = DiversityBaggingClassifier(
        n_estimators=5, oob_diversity=True, measure="label_kappa", random_state=0
    ).fit(X, y)
    kappas = []
    for i, j in combinations(range(5), 2):
        seen = np.union1d(
            bagging.estimators_samples_[i], bagging.estimators_samples_[j]
        )
        rows = np.delete(X.values, seen, axis=0)
        pair = [bagging.estimators_[k].predict(rows) for k in (i, j)]
        kappas.append(cohen_kappa_score(*pair))
        assert bagging.oob_diversity_matrix_[i, j] == pytest.approx(kappas[-1])
    assert bagging.oob_diversity_ == pytest.approx(np.mean(kappas))


def test_warm_start_adds_members_and_a_failed_one_adds_none():
    bagging = DiversityBaggingClassifier(n_estimators=3, warm_start=True).fit(X, y)
    first = list(bagging.estimators_)
    with pytest.raises(ValueError, match="warm-started"):
        bagging.set_params(n_estimators=6, oob_diversity=True).fit(X, y)
    assert len(bagging.to_sklearn().estimators_) == 3
    bagging.set_params(n_estimators=5, oob_diversity=False).fit(X, y)
    assert bagging.estimators_[:3] == first
    assert len(bagging.estimators_) == 5


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (X, np.where(np.arange(len(y)) < 9, "new", y), "warm_start=False"),
        (X[y != "one"], y[y != "one"], "warm_start=False"),
        (X.iloc[:, ::-1], y, "same order"),
        (X.iloc[:, 1:], y, "pixel0"),
    ],
)
def test_warm_start_refuses_other_classes_or_columns(rows, labels, message):
    bagging = DiversityBaggingClassifier(n_estimators=3, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match=message):
        bagging.set_params(n_estimators=4).fit(rows, labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"oob_diversity": True, "bootstrap": False}, "bootstrap=True"),
        ({"oob_diversity": True, "measure": "entropy"}, "pairwise measure"),
        ({"oob_diversity": "kappa"}, "measure="),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        DiversityBaggingClassifier(**options).fit(X, y)


def test_a_measure_of_ones_own_sees_labels_out_of_bag():
    def both_wrong(y_true, y_pred):
        assert set(y_pred.ravel()) <= set(y)
        return (y_pred != y_true[:, None]).all(axis=1).mean()

    bagging = DiversityBaggingClassifier(oob_diversity=True, random_state=0)
    expected = bagging.set_params(measure="double_fault").fit(X, y).oob_diversity_
    own = bagging.set_params(measure=both_wrong).fit(X, y).oob_diversity_
    assert own == pytest.approx(expected)
