import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from imblearn import pipeline, under_sampling
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import balanced_accuracy_score, make_scorer, recall_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdiversity.ensemble import DiversityBoostingClassifier, PoolClassifier
from skdiversity.members import get_members, out_of_bag_mask, to_sklearn
from skdiversity.members._leakage.seen_rows import check_refit_rows
from skdiversity.members._wrappers import decision_threshold
from skdiversity.selection import ForestCompressor, KappaPruner, OverproduceAndSelect
from tests.pools import digits, forest, tree

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS, CODES = make_classification(900, 6, weights=[0.8], flip_y=0.05, random_state=0)
ROWS = pd.DataFrame(ROWS, columns=list("abcdef"))
LABELS = np.array(["fine", "risky"])[CODES]
X, X_val, X_test = ROWS[:300], ROWS[300:600], ROWS[600:]
y, y_val, y_test = np.split(LABELS, 3)
WEIGHTS = np.where(y_val == "risky", 4.0, 1.0)
FOREST, BOOSTING = forest(6), AdaBoostClassifier(n_estimators=6, random_state=0)
MODELS = [("bayes", GaussianNB()), *((f"tree{d}", tree(d)) for d in (2, 3, 4))]


def tuned(model, **options):
    return TunedThresholdClassifierCV(model, cv=2, thresholds=9, **options)


def calibrated(model, **options):
    return CalibratedClassifierCV(model, cv=2, **options)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


POOLS = {
    "fixed": FixedThresholdClassifier(FOREST, threshold=0.2),
    "first class": FixedThresholdClassifier(FOREST, threshold=5 / 6, pos_label="fine"),
    "tuned": tuned(scaled(FOREST)),
    "tuned on decisions": tuned(BOOSTING, response_method="decision_function"),
    "calibrated": calibrated(FOREST, ensemble=False),
    "calibrated frozen": calibrated(FrozenEstimator(clone(FOREST).fit(X_test, y_test))),
    "calibrated boosting": calibrated(BOOSTING, ensemble=False),
    "calibrated ours": calibrated(
        DiversityBoostingClassifier(n_estimators=6, random_state=0), ensemble=False
    ),
    "folds": calibrated(FOREST, method="isotonic"),
    "folds of boosting": calibrated(BOOSTING),
    "folds of pipelines": calibrated(scaled(FOREST)),
    "folds of votes": calibrated(scaled(VotingClassifier(MODELS, voting="soft"))),
    "folds of stacks": calibrated(StackingClassifier(MODELS, GaussianNB(), cv=2)),
    "nested": GridSearchCV(
        scaled(FixedThresholdClassifier(calibrated(FOREST))),
        {"fixedthresholdclassifier__threshold": [0.3]},
        cv=2,
    ),
    "tuned calibration": tuned(calibrated(FOREST, ensemble=False)),
}


@cache
def fitted(name):
    return clone(POOLS[name]).fit(X, y)


def assert_same(model, expected):
    assert_array_equal(model.predict(X_test), expected.predict(X_test))
    assert_allclose(model.predict_proba(X_test), expected.predict_proba(X_test))


@pytest.mark.parametrize("name", POOLS)
def test_keeping_every_member_reproduces_the_pool(name):
    pool = fitted(name)
    pruner = KappaPruner(FrozenEstimator(pool), 1.0).fit(X_val, y_val)
    assert_same(pruner, pool)
    assert_same(pruner.to_sklearn(), pool)
    assert (get_members(pool).predict_members(X_test) == y_test[:, None]).mean() > 0.6


@pytest.mark.parametrize("name", POOLS)
def test_the_wrapper_survives_pruning_storage_and_export(name):
    pool = fitted(name)
    before = pool.predict_proba(X_test)
    pruner = KappaPruner(FrozenEstimator(pool), 3, tolerance=1).fit(X_val, y_val)
    small = pickle.loads(pickle.dumps(pruner)).to_sklearn()
    assert type(small) is type(getattr(pool, "best_estimator_", pool))
    assert len(pruner.estimators_) == 3
    assert_same(small, pruner)
    assert clone(small).fit(X, y).score(X_test, y_test) > 0.7
    assert_array_equal(pool.predict_proba(X_test), before)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("name", ["calibrated", "folds"])
def test_a_calibration_is_refitted_as_scikit_learn_would_fit_it(name, weights):
    kept = get_members(fitted(name)).take([0, 2, 5])
    with pytest.raises(ValueError, match="fitted to other members"):
        kept.predict(X_test)
    expected = calibrated(FrozenEstimator(kept.parent), method=POOLS[name].method)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the weights miss a frozen model
        expected.fit(X_val, y_val, weights)
    assert_same(kept.refit(X_val, y_val, weights), expected)


def test_the_folds_members_are_one_pool():
    folds = [fold.estimator for fold in fitted("folds").calibrated_classifiers_]
    trees = [member for fold in folds for member in fold.estimators_]
    assert get_members(fitted("folds")).estimators == trees
    with pytest.raises(ValueError, match="each fold"):
        out_of_bag_mask(fitted("folds"), X, y)


def test_a_calibration_of_many_classes():
    X, y, X_test, y_test = digits()
    pool = calibrated(FOREST).fit(X, y)
    kept = get_members(pool).take([1, 7, 9]).refit(X_test, y_test)
    expected = calibrated(FrozenEstimator(kept.parent)).fit(X_test, y_test)
    assert_allclose(kept.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize(
    ("metric", "weights"),
    [("balanced_accuracy", None), ("accuracy", None), ("accuracy", WEIGHTS)],
)
def test_a_threshold_is_tuned_anew_to_the_best_of_all(metric, weights):
    pool = tuned(FOREST, scoring=metric).fit(X, y)
    kept = get_members(pool).take([0, 1, 2, 3]).refit(X_val, y_val, weights)

    def score(says_risky):
        if metric == "accuracy":
            return np.average(says_risky == (y_val == "risky"), weights=weights)
        return balanced_accuracy_score(y_val == "risky", says_risky)

    shares = kept.parent.predict_proba(X_val)[:, 1]
    best = max(score(shares >= level) for level in np.unique(shares))
    assert score(kept.predict(X_val) == "risky") == pytest.approx(best)
    assert to_sklearn(kept).best_score_ == pytest.approx(best)


def test_a_threshold_whose_scorer_needs_metadata_is_refused():
    def gain(y_true, y_pred, amount):
        return np.sum(amount * (y_true == y_pred))

    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(gain).set_score_request(amount=True)
        pool = tuned(FOREST, scoring=scorer).fit(X, y, amount=np.arange(300))
    with pytest.raises(ValueError, match=r"needs .'amount'.*around the selector"):
        get_members(pool).take([0, 1]).refit(X_val, y_val)


@pytest.mark.parametrize(
    "name", ["fixed", "first class", "tuned", "calibrated", "tuned on decisions"]
)
def test_the_threshold_on_the_bare_rule_gives_the_pools_labels(name):
    members = get_members(fitted(name))
    shares = members.predictions(X_val).combine(members.rule, members.weights)[:, 1]
    says_risky = shares >= decision_threshold(members, X_val)
    assert_array_equal(says_risky, fitted(name).predict(X_val) == "risky")


def test_an_unwrapped_pool_has_no_threshold():
    assert decision_threshold(get_members(scaled(FOREST).fit(X, y)), X_val) is None


def test_a_selector_holds_rows_out_to_refit_on():
    pruner = KappaPruner(POOLS["calibrated"], 3, random_state=0).fit(X, y)
    assert pruner.estimators_[0].tree_.weighted_n_node_samples[0] == 225
    pruner = KappaPruner(POOLS["fixed"], 3, random_state=0).fit(X, y)
    assert pruner.estimators_[0].tree_.weighted_n_node_samples[0] == 300
    assert recall_score(y_test, pruner.predict(X_test), pos_label="risky") > 0.7


def test_bad_rows_to_refit_on():
    kept = get_members(fitted("calibrated")).take([0, 1])
    with pytest.raises(ValueError, match="lack a class, 'risky'"):
        kept.refit(X_val[y_val == "fine"], y_val[y_val == "fine"])
    with pytest.warns(UserWarning, match="rows of its rarest class"):
        kept.refit(X_val[:25], y_val[:25])
    with pytest.raises(ValueError, match=r"training rows.*far off"):
        check_refit_rows(fitted("calibrated"), X, y, known=False)
    check_refit_rows(fitted("calibrated"), X_val, y_val, known=False)
    check_refit_rows(fitted("fixed"), X, y, known=True)


def test_a_rule_that_the_wrapper_cannot_read_is_refused():
    pool = FrozenEstimator(fitted("tuned on decisions"))
    with pytest.raises(ValueError, match="needs decision_function"):
        KappaPruner(pool, 3, combiner="mean").fit(X_val, y_val)


@pytest.mark.parametrize("wrap", [tuned, calibrated])
def test_what_is_wrapped_must_be_an_ensemble(wrap):
    with pytest.raises(TypeError, match="GaussianNB is not an ensemble"):
        get_members(wrap(GaussianNB()).fit(X, y))


@pytest.mark.parametrize("selector", [OverproduceAndSelect, ForestCompressor])
@pytest.mark.parametrize("resampled", [True, False])
def test_a_calibration_keeps_its_class_prior(selector, resampled):
    random = np.random.RandomState(0)
    rows = random.normal(size=(2000, 2))
    labels = (random.rand(2000) < np.where(rows[:, 0] > 0, 0.19, 0.01)).astype(int)
    weights = np.where(labels, 9.0, 1.0)
    pool = calibrated(forest(6, min_samples_leaf=10))
    if resampled:
        sampler = under_sampling.RandomUnderSampler(random_state=0)
        pool = pipeline.make_pipeline(sampler, pool).fit(rows[::2], labels[::2])
    else:
        pool.fit(rows[::2], labels[::2], weights[::2])
    small = selector(FrozenEstimator(pool), 8, scoring="roc_auc", tolerance=0.5)
    small.set_params(random_state=0)
    warnings.filterwarnings("error", "The result predicts class")
    wanted = pool.predict_proba(rows[1::2]).mean(axis=0)
    assert wanted[1] > 0.35  # of a class that has a tenth of the rows
    parts = [slice(1, None, 2)] + [slice(0, None, 2)] * (selector is ForestCompressor)
    for part, given in [(parts[0], weights[parts[0]]), (parts[-1], None)]:
        small.fit(rows[part], labels[part], given)
        assert_allclose(small.predict_proba(rows[1::2]).mean(axis=0), wanted, atol=0.1)
        assert recall_score(labels[1::2], small.predict(rows[1::2])) > 0.4


def test_a_threshold_that_few_members_never_reach_warns():
    rows, labels = np.c_[np.arange(100)], np.arange(100) >= 50
    models = [DummyClassifier().fit(rows, labels), tree(1).fit(rows, labels)]
    vote = PoolClassifier([(f"m{i}", FrozenEstimator(m)) for i, m in enumerate(models)])
    pool = FixedThresholdClassifier(vote, threshold=0.7).fit(rows, labels)
    first = OverproduceAndSelect(FrozenEstimator(pool), 1, search="early_stopping")
    with pytest.warns(UserWarning, match="predicts class True on 0 .* pool on 50"):
        first.fit(rows, labels)
