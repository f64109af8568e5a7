import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.datasets import load_digits
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from skdiversity.ensemble import DiversityBoostingClassifier
from skdiversity.ensemble._distributions import arc_x4_emphasis
from skdiversity.metrics import MEASURES
from skdiversity.selection import OverproduceAndSelect
from tests.pools import digits, fitted

X, y, X_test, y_test = digits()


class RememberingTree(DecisionTreeClassifier):
    def fit(self, X, y, sample_weight=None):
        self.seen_ = X.copy(), np.copy(sample_weight)
        return super().fit(X, y, sample_weight)


def test_samme_distributions_are_the_weights_that_adaboost_used():
    weights = np.arange(len(y)) % 3
    options = {"n_estimators": 8, "learning_rate": 0.7, "random_state": 0}
    plain = AdaBoostClassifier(RememberingTree(max_depth=2), **options)
    plain.fit(X, y, sample_weight=weights)
    with config_context(enable_metadata_routing=True):
        ours = DiversityBoostingClassifier(
            DecisionTreeClassifier(max_depth=2), **options
        )
        ours.fit(X, y, sample_weight=weights)
    assert_allclose(ours.sample_distributions_, [m.seen_[1] for m in plain.estimators_])
    assert_allclose(ours.estimator_errors_, plain.estimator_errors_)
    assert_array_equal(ours.predict_proba(X_test), plain.predict_proba(X_test))


@pytest.mark.parametrize(("depth", "rate"), [(8, 1.0), (1, 3.0)])
@pytest.mark.filterwarnings("ignore:(Sample weights have reached|overflow)")
def test_samme_distributions_where_adaboost_clips_tiny_weights(depth, rate):
    rows, labels = load_digits(return_X_y=True)
    options = {"learning_rate": rate, "random_state": 0}
    ours = DiversityBoostingClassifier(RememberingTree(max_depth=depth), **options)
    used = np.array([m.seen_[1] for m in ours.fit(rows, labels).estimators_])
    assert used.min() == np.finfo(float).eps
    assert_allclose(ours.sample_distributions_, used)
    plain = AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), **options)
    selector = OverproduceAndSelect(plain, 3, search="kl").fit(rows, labels)
    assert len(selector.estimators_) == 3


def test_arc_x4_known_answer():
    assert arc_x4_emphasis(np.array([0, 1, 2])).tolist() == [1, 2, 17]


def test_arc_x4_draws_from_its_distributions_and_votes_unweighted():
    rows = np.column_stack([X, np.arange(len(y))])
    arc = DiversityBoostingClassifier(
        RememberingTree(max_depth=3), n_estimators=7, algorithm="arc-x4", random_state=0
    ).fit(rows, y)
    outputs = arc.predict_members(rows)
    for t, member in enumerate(arc.estimators_):
        mistakes = (outputs[:, :t] != y[:, None]).sum(axis=1)
        expected = (1 + mistakes**4) / (1 + mistakes**4).sum()
        assert_allclose(arc.sample_distributions_[t], expected)
        drawn = member.seen_[0][:, -1].astype(int)
        assert (mistakes[drawn] > 0).mean() == pytest.approx(
            expected[mistakes > 0].sum(), abs=0.08
        )
    shares = (outputs[:, :, None] == arc.classes_).mean(axis=1)
    assert_allclose(arc.predict_proba(rows), shares)


@pytest.mark.parametrize("measure", ["q_statistic", "entropy", "proba_correlation"])
def test_staged_diversity_is_that_of_each_prefix(measure):
    boosting = fitted("our boosting")
    soft = measure == "proba_correlation"
    outputs = (boosting.predict_members_proba if soft else boosting.predict_members)(
        X_test
    )
    expected = [MEASURES[measure].function(y_test, outputs[:, :n]) for n in range(2, 9)]
    assert_allclose(list(boosting.staged_diversity(X_test, y_test, measure)), expected)


def booster():
    return XGBClassifier(n_estimators=2, max_depth=2, min_child_weight=0, n_jobs=1)


def test_samme_boosts_xgboost_on_any_labels():
    classes, codes = np.unique(y, return_inverse=True)
    options = {"n_estimators": 3, "random_state": 0}
    plain = AdaBoostClassifier(booster(), **options).fit(X, codes)
    ours = DiversityBoostingClassifier(booster(), **options).fit(X, y)
    assert_allclose(ours.estimator_errors_, plain.estimator_errors_)
    for model in (ours, ours.to_sklearn()):
        assert_array_equal(model.predict(X_test), classes[plain.predict(X_test)])
        assert_allclose(model.predict_proba(X_test), plain.predict_proba(X_test))


def test_arc_x4_boosts_xgboost_when_a_draw_misses_a_class():
    labels = np.repeat(["a", "b", "c"], [1, 50, 50])
    rows = np.repeat([[0.0], [1.0], [2.0]], [1, 50, 50], axis=0)
    arc = DiversityBoostingClassifier(booster(), n_estimators=3, algorithm="arc-x4")
    arc.fit(rows, labels, sample_weight=labels != "a")
    assert arc.predict_members([[1.0], [2.0]]).tolist() == [["b"] * 3, ["c"] * 3]
    assert not arc.predict_members_proba(rows)[:, :, 0].any()


def test_bad_settings():
    with pytest.raises(ValueError, match="'arc-x4'"):
        DiversityBoostingClassifier(algorithm="arc").fit(X, y)
    with pytest.raises(ValueError, match="no learning rate"):
        DiversityBoostingClassifier(algorithm="arc-x4", learning_rate=0.5).fit(X, y)


def test_staged_diversity_takes_a_measure_of_ones_own():
    def all_wrong(y_true, y_pred):
        return (y_pred != y_true[:, None]).all(axis=1).mean()

    boosting = DiversityBoostingClassifier(n_estimators=4, random_state=0).fit(X, y)
    outputs = boosting.predict_members(X)
    expected = [all_wrong(np.asarray(y), outputs[:, :n]) for n in (2, 3, 4)]
    assert list(boosting.staged_diversity(X, y, all_wrong)) == expected


@pytest.mark.parametrize("exponent", [0, 1.5, 32])
def test_the_exponent_sets_the_emphasis(exponent):
    arc = DiversityBoostingClassifier(
        n_estimators=6, algorithm="arc-x4", exponent=exponent, random_state=0
    ).fit(X, y)
    mistakes = (arc.predict_members(X)[:, :5] != y[:, None]).sum(axis=1)
    expected = np.array([1 + float(m) ** exponent for m in mistakes])
    assert_allclose(arc.sample_distributions_[5], expected / expected.sum())


def test_an_exponent_of_zero_is_bagging():
    rows = np.column_stack([X, np.arange(len(y))])
    shares = {}
    for exponent in (0, 4):
        arc = DiversityBoostingClassifier(
            RememberingTree(max_depth=2), algorithm="arc-x4", random_state=0
        ).set_params(exponent=exponent, n_estimators=20)
        drawn = [len(set(m.seen_[0][:, -1])) for m in arc.fit(rows, y).estimators_]
        shares[exponent] = np.mean(drawn) / len(y)
    assert shares[0] == pytest.approx(1 - 1 / np.e, abs=0.02)
    assert shares[4] < 0.55


@pytest.mark.parametrize(
    ("algorithm", "exponent"), [("SAMME", 2), ("arc-x4", -1), ("arc-x4", 400)]
)
def test_exponents_that_cannot_apply_are_refused(algorithm, exponent):
    with pytest.raises(ValueError, match="exponent"):
        DiversityBoostingClassifier(algorithm=algorithm, exponent=exponent).fit(X, y)


def test_samme_refuses_a_member_that_declines_weights():
    with config_context(enable_metadata_routing=True):
        member = DecisionTreeClassifier().set_fit_request(sample_weight=False)
        with pytest.raises(ValueError, match="declines sample_weight"):
            DiversityBoostingClassifier(member).fit(X, y)
