"""BlendClassifier and BlendRegressor, against scikit-learn's own pieces."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_friedman1
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer, r2_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

from skdiversity.selection import BlendClassifier, BlendRegressor, blend_weights

X, TARGET = make_friedman1(200, 5, random_state=0)
X_CLASSES, CODES = make_classification(
    200, 5, n_informative=3, n_classes=3, random_state=0
)
WORDS = np.array(["cat", "ant", "bee"])[CODES]
FITS = []


class Counted(DecisionTreeRegressor):
    def fit(self, X, y, sample_weight=None):
        FITS.append((self.max_depth, len(y)))
        return super().fit(X, y, sample_weight)


REGRESSORS = [
    ("line", Ridge()),
    ("far off", DummyRegressor(strategy="constant", constant=1e4)),
    ("tree", DecisionTreeRegressor(max_depth=5, random_state=0)),
]
CLASSIFIERS = [
    ("line", LogisticRegression(class_weight={"ant": 2, "bee": 1, "cat": 1})),
    ("far off", DummyClassifier(strategy="constant", constant="bee")),
    ("tree", DecisionTreeClassifier(max_depth=4, random_state=0)),
]


@pytest.mark.parametrize(
    ("blend", "vote", "X", "y", "method"),
    [
        (BlendRegressor(REGRESSORS), VotingRegressor([]), X, TARGET, "predict"),
        (
            BlendClassifier(CLASSIFIERS),
            VotingClassifier([], voting="soft"),
            X_CLASSES,
            WORDS,
            "predict_proba",
        ),
    ],
)
def test_a_blend_is_its_steps_done_by_hand(blend, vote, X, y, method):
    rows, models = np.linspace(0.5, 2, len(y)), blend.estimators
    blend = clone(blend).set_params(estimators=[("none", "drop"), *models], n_steps=20)
    blend.fit(X, y, sample_weight=rows)
    params = {"sample_weight": rows}
    table = {
        name: cross_val_predict(clone(model), X, y, method=method, params=params)
        for name, model in models
        if name == "tree" or method == "predict"
    }
    for name, own in table.items():
        assert_allclose(blend.oof_predictions_[name], own)
    weights = blend_weights(y, blend.oof_predictions_, n_steps=20, **params)
    assert_allclose(blend.weights_, [0, *weights.values()])
    assert list(blend.named_estimators_) == [name for name in weights if weights[name]]
    assert len(blend.estimators_) > 1
    expected = sum(
        weights[name] * getattr(clone(model).fit(X, y, **params), method)(X)
        for name, model in models
    )
    assert_allclose(getattr(blend, method)(X), expected, atol=1e-7)
    plain = blend.to_sklearn()
    assert type(plain) is type(vote)
    assert b"skdiversity" not in pickle.dumps(plain)
    assert_allclose(getattr(plain, method)(X), expected, atol=1e-7)


@pytest.mark.parametrize(
    "cv",
    [4, TimeSeriesSplit(3), RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)],
)
def test_any_cv(cv):
    groups = np.arange(200) % 9 if cv == 4 else None
    blend = BlendRegressor(REGRESSORS, cv=cv).fit(X, TARGET, groups=groups)
    rows, answers = [], []
    for seen, held in (GroupKFold(4) if cv == 4 else cv).split(X, groups=groups):
        rows += held.tolist()
        answers += Ridge().fit(X[seen], TARGET[seen]).predict(X[held]).tolist()
    order = np.argsort(rows, kind="stable")
    assert_array_equal(blend.oof_rows_, np.take(rows, order))
    assert_allclose(blend.oof_predictions_["line"], np.take(answers, order))
    assert blend.oof_scores_["line"] == pytest.approx(r2_score(TARGET[rows], answers))


def test_only_new_models_are_cross_validated_and_only_kept_ones_refitted(tmp_path):
    models = [(f"depth{d}", Counted(max_depth=d)) for d in (1, 4)]
    options = {"cv": 2, "max_members": 1, "memory": str(tmp_path), "random_state": 0}
    FITS.clear()
    BlendRegressor(models, **options).fit(X, TARGET)
    assert sorted(FITS) == [(1, 100), (1, 100), (4, 100), (4, 100), (4, 200)]
    FITS.clear()
    more = BlendRegressor([("depth2", Counted(max_depth=2)), *models], **options)
    assert more.fit(X, TARGET).weights_.tolist() == [0, 0, 1]
    assert sorted(FITS) == [(2, 100), (2, 100), (4, 200)]
    assert_allclose(more.to_sklearn().predict(X), more.predict(X))
    FITS.clear()
    more.fit(X, TARGET + 1)
    assert len(FITS) == 7


def test_boosters_text_columns_and_a_class_of_one_row():
    frame = pd.DataFrame(X_CLASSES).add_prefix("x")
    frame["kind"] = pd.Categorical(np.where(frame["x0"] > 0, "high", "low"))
    encoder = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder="passthrough"
    )
    models = [
        ("line", make_pipeline(encoder, LogisticRegression())),
        ("lightgbm", LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)),
        ("xgboost", XGBClassifier(n_estimators=3, enable_categorical=True, n_jobs=1)),
    ]
    y = np.where(np.arange(200) == 7, "asp", WORDS)
    blend = BlendClassifier(models, cv=2, scoring="roc_auc_ovr", n_start=3, n_steps=9)
    with pytest.warns(UserWarning, match="least populated"):
        blend.fit(frame, y)
    for proba in blend.oof_predictions_.values():
        assert proba[7, 1] == 0
        assert np.mean(blend.classes_[proba.argmax(axis=1)] == y) > 0.55
    assert_array_equal(blend.to_sklearn().predict(frame), blend.predict(frame))


def test_a_scorer_that_reads_x_gets_the_held_out_rows():
    def scorer(model, X, y):
        return r2_score(y, model.predict(X), sample_weight=X[:, 0])

    blend = BlendRegressor(REGRESSORS, cv=TimeSeriesSplit(2), scoring=scorer, n_steps=9)
    rows = blend.fit(X, TARGET).oof_rows_
    options = {"n_steps": 9, "sample_weight": X[rows, 0]}
    expected = blend_weights(TARGET[rows], blend.oof_predictions_, **options)
    assert_allclose(blend.weights_, list(expected.values()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scoring": get_scorer("roc_auc")}, "regression"),
        ({"scoring": "neg_max_error", "method": "exact"}, "greedy"),
        ({"method": "signed"}, "stacking"),
        ({"n_steps": 0}, "n_steps"),
        ({"cv": [(np.arange(150), np.arange(100, 200))]}, "training rows"),
        ({"cv": []}, "used up"),
        ({"b": FrozenEstimator(Ridge().fit(X, TARGET))}, "blend_weights"),
    ],
)
def test_mistakes_are_named_before_any_fit(options, message):
    FITS.clear()
    blend = BlendRegressor([("a", Counted()), ("b", Counted())]).set_params(**options)
    with pytest.raises(ValueError, match=message):
        blend.fit(X, TARGET)
    assert not FITS


def test_a_model_without_probabilities_is_named():
    with pytest.raises(ValueError, match=r"'svm'.*CalibratedClassifierCV"):
        BlendClassifier([*CLASSIFIERS, ("svm", LinearSVC())]).fit(X_CLASSES, WORDS)


@pytest.mark.filterwarnings("error")
def test_folds_of_sorted_rows_are_refused():
    order = np.argsort(TARGET)
    rows, target = X[order], TARGET[order]
    with pytest.raises(ValueError, match=r"order .* 96% of"):
        BlendRegressor(REGRESSORS).fit(rows, target)
    BlendRegressor(REGRESSORS, cv=KFold(5)).fit(rows, target)
    BlendRegressor(REGRESSORS).fit(X, TARGET)
    BlendRegressor(REGRESSORS).fit(X[:15], TARGET[:15])  # folds that differ by chance
