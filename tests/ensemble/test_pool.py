import numpy as np
import pytest
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from skdiversity.ensemble import (
    DiversityBaggingClassifier,
    GenotypeEnsembleClassifier,
    PoolClassifier,
)
from tests.pools import digits, fitted, models, tree

X, y, X_test, y_test = digits()
CODES = np.unique(y, return_inverse=True)[1]


def test_it_agrees_with_voting_classifier():
    soft = PoolClassifier(models(), weights=[1, 9, 2, 3, 1]).fit(X, y)
    assert_allclose(
        soft.predict_proba(X_test), fitted("soft voting").predict_proba(X_test)
    )
    hard = PoolClassifier(models(), combiner="plurality").fit(X, y)
    assert_array_equal(hard.predict(X_test), fitted("hard voting").predict(X_test))


@pytest.mark.parametrize("labels", [y, CODES + 1])
def test_frozen_and_fresh_members_mix(labels):
    frozen = tree().fit(X[:200], labels[:200])
    booster = XGBClassifier(n_estimators=3, n_jobs=1)
    pool = PoolClassifier([("old", FrozenEstimator(frozen)), ("xgb", booster)])
    outputs = pool.fit(X, labels).predict_members(X_test)
    assert pool.named_estimators_["old"].estimator is frozen
    assert_array_equal(outputs[:, 0], frozen.predict(X_test))
    expected = np.unique(labels)[booster.fit(X, CODES).predict(X_test)]
    assert_array_equal(outputs[:, 1], expected)


def test_frozen_members_may_know_classes_that_the_rows_lack():
    frozen = [(str(d), FrozenEstimator(tree(d).fit(X, y))) for d in (3, 5)]
    pool = PoolClassifier(frozen).fit(X[y != "two"], y[y != "two"])
    assert_array_equal(pool.classes_, np.unique(y))


@pytest.mark.parametrize(
    "member",
    [
        FixedThresholdClassifier(GaussianNB(), threshold=0.1, pos_label=1),
        make_sampling_pipeline(
            RandomUnderSampler(sampling_strategy={1: 10}, random_state=0), tree()
        ),
        DummyClassifier(strategy="constant", constant=1),
        DummyClassifier(strategy="constant", constant=[1]),
        TunedThresholdClassifierCV(
            GaussianNB(), scoring=make_scorer(f1_score, pos_label=1), random_state=0
        ),
        GridSearchCV(tree(), {"class_weight": [{1: 50}]}, cv=2),
    ],
)
def test_a_member_whose_setting_names_a_label_acts_as_it_does_alone(member):
    labels = CODES % 2 + 1
    pool = PoolClassifier([("m", member), ("t", tree())]).fit(X, labels)
    alone = clone(member).fit(X, labels)
    assert_array_equal(pool.predict_members(X_test)[:, 0], alone.predict(X_test))


def test_a_bred_member_whose_grid_names_a_label():
    leaf = tree().set_params(min_samples_split=999)
    search = GridSearchCV(leaf, {"class_weight": [{1: 1e9}]}, cv=2)
    space = {"estimator__ccp_alpha": (0.0, 1.0)}
    bred = GenotypeEnsembleClassifier(search, space, layout="spread", n_estimators=2)
    assert set(bred.fit(X, CODES + 1).predict(X)) == {1}


@pytest.mark.parametrize("labels", [y, CODES + 1])
@pytest.mark.parametrize("kind", ["frozen steps", "last step", "calibrated", "pool"])
def test_members_that_hold_a_frozen_classifier(kind, labels):
    scaler = StandardScaler().set_output(transform="pandas").fit(X)
    frozen = FrozenEstimator(tree(5).fit(scaler.transform(X), labels))
    steps = make_pipeline(FrozenEstimator(scaler), frozen)
    member = {
        "frozen steps": steps,
        "last step": make_pipeline(scaler, frozen),
        "calibrated": make_pipeline(scaler, CalibratedClassifierCV(frozen)),
        "pool": PoolClassifier([("old", steps), ("new", tree())]),
    }[kind]
    pool = PoolClassifier([("m", member), ("t", tree())]).fit(X, labels)
    alone = clone(member).fit(X, labels)
    assert_array_equal(pool.predict_members(X_test)[:, 0], alone.predict(X_test))
    with pytest.raises(ValueError, match="unfrozen"):
        DiversityBaggingClassifier(member).fit(X, labels)


def test_a_frozen_last_step_that_learnt_codes_is_refused():
    frozen = FrozenEstimator(tree().fit(X.values, CODES))
    pool = PoolClassifier(
        [("m", make_pipeline(StandardScaler(), frozen)), ("t", tree())]
    )
    with pytest.raises(ValueError, match="not on class indices"):
        pool.fit(X, CODES + 1)


def test_nested_parameters():
    given = [("a", tree(1)), ("b", RidgeClassifier()), ("c", tree(1))]
    grid = {"a__max_depth": [6], "c": [tree(6)]}
    search = GridSearchCV(PoolClassifier(given), grid, cv=2).fit(X, y)
    assert search.best_estimator_.named_estimators_["a"].max_depth == 6
    assert search.best_estimator_.named_estimators_["c"].max_depth == 6
    assert given[0][1].max_depth == given[2][1].max_depth == 1


def test_same_seed_at_any_n_jobs():
    forests = [(name, RandomForestClassifier(2)) for name in "ab"]
    outputs = [
        PoolClassifier(forests, n_jobs=n, random_state=0)
        .fit(X, y)
        .predict_members(X_test)
        for n in (1, 2)
    ]
    assert_array_equal(*outputs)
    assert (outputs[0][:, 0] != outputs[0][:, 1]).any()


@pytest.mark.parametrize(
    ("other", "options", "error", "message"),
    [
        (("a", tree()), {}, ValueError, "distinct names"),
        (("n_jobs", tree()), {}, ValueError, "Rename"),
        (("b", "drop"), {}, ValueError, "at least two"),
        (("b", LinearRegression()), {}, TypeError, "not a classifier"),
        (("b", FrozenEstimator(tree())), {}, NotFittedError, "not fitted"),
        (
            ("b", FrozenEstimator(tree().fit(X, CODES))),
            {},
            ValueError,
            "not on class indices",
        ),
        (("b", RidgeClassifier()), {"combiner": "mean"}, ValueError, "predict_proba"),
        (("b", tree()), {"weights": [1]}, ValueError, "one weight per member"),
    ],
)
def test_bad_settings(other, options, error, message):
    with pytest.raises(error, match=message):
        PoolClassifier([("a", tree()), other], **options).fit(X, y)


@pytest.mark.parametrize(
    "member",
    [
        HistGradientBoostingClassifier(max_iter=2, class_weight={"b": 1e9}),
        GridSearchCV(
            BaggingClassifier(
                tree().set_params(min_samples_split=999, class_weight={"b": 1e9})
            ),
            [{"n_estimators": [3]}],
            scoring="balanced_accuracy",
            cv=2,
        ),
    ],
)
def test_a_scorer_or_grid_that_names_no_label_changes_nothing(member):
    # Without a useful column, a member predicts its heaviest class.
    rows, labels = np.zeros((60, 1)), np.tile(["a", "b", "c"], 20)
    pool = PoolClassifier([("x", member), ("y", member)], combiner="plurality")
    assert set(pool.fit(rows, labels).predict(rows)) == {"b"}
    assert set(pool.to_sklearn().predict(rows)) == {"b"}
