"""The compressor's check of itself, and the pools on which it is easy to lose."""

import warnings
from functools import cache

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer, recall_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    TunedThresholdClassifierCV,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from sklearn.utils.class_weight import compute_sample_weight

from skdiversity._core import memory
from skdiversity.selection import ForestCompressor


def forest(n_trees=30, **params):
    return RandomForestClassifier(n_trees, random_state=0, **params)


def compressor(pool, n_members=4, **params):
    return ForestCompressor(pool, n_members, random_state=0, **params)


@cache
def data(n_rows=600, weights=None, n_classes=2):
    X, y = make_classification(
        n_rows + 4000,
        6,
        n_informative=4,
        n_classes=n_classes,
        weights=weights and list(weights),
        flip_y=0,
        random_state=0,
    )
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]


@cache
def frozen():
    return FrozenEstimator(forest().fit(*data()[:2]))


def test_validation_scores_are_scikit_learns_of_the_three_models():
    X, y, X_val, y_val = data()
    names, weights = ["average_precision", "neg_brier_score"], 1 + y_val
    model = compressor(frozen(), scoring=names, tolerance=1)
    model.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights)
    assert (model.checked_on_, model.fell_back_) == ("validation", False)
    models = {"compressed": model, "first_k": forest(4).fit(X, y), "pool": frozen()}
    for key, own in models.items():
        for name in names:
            expected = get_scorer(name)(own, X_val, y_val, sample_weight=weights)
            assert model.scores_[key][name] == pytest.approx(expected)


@pytest.mark.parametrize("pool", [forest(), ExtraTreesClassifier(30, random_state=0)])
def test_a_frozen_pool_is_not_scored_on_rows_that_it_knows(pool):
    X, y = data()[0], np.random.default_rng(0).integers(2, size=600)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # any model may lead by chance
        model = compressor(FrozenEstimator(pool.fit(X, y))).fit(X, y)
    assert model.checked_on_ == "trial"
    assert max(scores["roc_auc"] for scores in model.scores_.values()) < 0.62


@pytest.mark.parametrize("wrap", [lambda pool: pool, FrozenEstimator])
def test_a_step_that_reads_y_is_not_scored_on_rows_that_it_knows(wrap):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(240, 3000)), np.arange(240) % 2
    pool = make_pipeline(SelectKBest(k=20), forest()).fit(X, y)
    model = compressor(wrap(pool), tolerance=1).fit(X, y)
    assert max(scores["roc_auc"] for scores in model.scores_.values()) < 0.65


def test_the_trial_takes_categories_that_only_its_held_out_rows_have():
    X, y = np.c_[np.arange(150), np.arange(150) % 5], np.arange(150) % 5 < 2
    step = make_column_transformer((OneHotEncoder(), [0]), (TargetEncoder(), [1]))
    pool = make_pipeline(step, CalibratedClassifierCV(forest(8), ensemble=False))
    model = compressor(pool, tolerance=1).fit(X, y)
    assert model.checked_on_ == "trial"
    assert_array_equal(model.to_sklearn().predict(X), y)


def test_training_rows_are_refused_as_validation_rows():
    X, y = data()[:2]
    with pytest.raises(ValueError, match="the pool was not fitted on"):
        compressor(frozen()).fit(X, y, X_val=X, y_val=y)


def test_the_multiprocessing_backend_gives_the_same_forest():
    X, y, X_test, _ = data()
    expected = compressor(frozen(), tolerance=1).fit(X, y).predict_proba(X_test)
    with joblib.parallel_config(backend="multiprocessing"):
        model = compressor(frozen(), tolerance=1, n_jobs=2).fit(X, y)
    assert_array_equal(model.predict_proba(X_test), expected)


def test_the_check_does_not_change_a_result_that_passes():
    X, y, X_test, _ = data()
    checked = compressor(frozen(), tolerance=1).fit(X, y)
    plain = compressor(frozen(), check=False).fit(X, y)
    assert_array_equal(checked.predict_proba(X_test), plain.predict_proba(X_test))
    assert plain.scores_ is plain.checked_on_ is None


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_falls_back_to_the_first_trees(kind):
    X, y, X_test, _ = data()
    flat = {"contrast": 0.05, "scoring": "neg_brier_score", "tolerance": 1}
    model = compressor(kind(30, random_state=0), **flat).fit(X, y)
    assert (model.fell_back_, model.regrown_, model.contrast_) == (True, False, 1)
    plain, expected = model.to_sklearn(), kind(4, random_state=0).fit(X, y)
    assert type(plain) is RandomForestClassifier
    assert_allclose(plain.predict_proba(X_test), expected.predict_proba(X_test))


def test_warns_of_a_clear_loss_and_of_no_check():
    X, y, X_val, y_val = data()
    with pytest.warns(UserWarning, match="clearly less than their pool.*roc_auc"):
        compressor(frozen(), 1, regrow=False).fit(X, y, X_val=X_val, y_val=y_val)
    with pytest.warns(UserWarning, match="not compared.*only 10 rows"):
        assert compressor(forest(8)).fit(X[:30], y[:30]).scores_ is None


def test_auto_size_of_a_frozen_pool_on_its_training_rows():
    X, y, X_test, y_test = data(2000, (0.9,))
    pool = FrozenEstimator(forest(20).fit(X, y))
    model = compressor(pool, "auto", scoring="roc_auc", tolerance=0.04).fit(X, y)
    auc = get_scorer("roc_auc")
    assert len(model.estimators_) < 10
    assert auc(model, X_test, y_test) > auc(pool, X_test, y_test) - 0.04


@pytest.mark.parametrize("kind", ["ids", "bursts"])
def test_a_column_that_needs_many_cuts(kind):
    rng = np.random.default_rng(0)
    level = rng.integers(600, size=8000)
    X = level[:, None] + (kind == "bursts") * 0.2 * rng.random((8000, 1))
    y = rng.integers(2, size=600)[level]
    model = compressor(forest(12), 3, check=False).fit(X[:6000], y[:6000])
    first = forest(3).fit(X[:6000], y[:6000])
    assert model.score(X[6000:], y[6000:]) > first.score(X[6000:], y[6000:]) - 0.005


@pytest.mark.parametrize("kind", ["plain", "weighted", "balanced"])
def test_a_rare_class_is_ranked_and_found(kind):
    X, y, X_test, y_test = data(2500, (0.97,))
    pool = forest(class_weight="balanced", max_depth=6 if kind == "weighted" else None)
    if kind == "plain":
        pool = forest()
    elif kind == "balanced":
        ensemble = pytest.importorskip("imblearn.ensemble")
        pool = ensemble.BalancedRandomForestClassifier(30, random_state=0)
    model = compressor(pool, 5, check=False).fit(X, y)
    first = pool.set_params(n_estimators=5).fit(X, y)
    for name, slack in (("average_precision", 0), ("balanced_accuracy", 0.02)):
        ours, theirs = (get_scorer(name)(m, X_test, y_test) for m in (model, first))
        assert ours > theirs - slack


def test_a_class_absent_from_the_rows_is_kept():
    X, y, X_test, y_test = data(n_classes=3)
    pool = FrozenEstimator(forest().fit(X, y))
    model = compressor(pool, 5, check=False).fit(X[y > 0], y[y > 0])
    ours, first = (
        recall_score(y_test == 0, m.predict(X_test) == 0)
        for m in (model, forest(5).fit(X, y))
    )
    assert ours > first - 0.05


@pytest.mark.parametrize("validation", ["auto", "oob"])
def test_a_cross_fitted_step_does_not_leak(validation):
    rng = np.random.default_rng(0)
    X = rng.integers([400, 400, 400, 12], size=(3000, 4))
    y = X[:, 3] + rng.normal(0, 2, 3000) > 6
    pool = make_pipeline(TargetEncoder(), forest(20))
    model = compressor(pool, target="labels", validation=validation, tolerance=1)
    score = model.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:])
    best = np.mean((X[1000:, 3] > 6) == y[1000:])
    assert score > best - 0.06
    assert model.scores_["compressed"]["accuracy"] < best + 0.05


@pytest.mark.parametrize(
    "wrapped",
    [
        FixedThresholdClassifier(forest(), threshold=0.2),
        TunedThresholdClassifierCV(forest(), cv=2),
        CalibratedClassifierCV(forest(15), cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_wrapper_survives(wrapped):
    X, y, X_test, y_test = data(1200, (0.8,))
    pool = FrozenEstimator(wrapped.fit(X, y))
    model = compressor(pool, 5, tolerance=1).fit(X, y)
    plain = model.to_sklearn()
    assert type(plain) is type(wrapped)
    assert_array_equal(plain.predict(X_test), model.predict(X_test))
    score = get_scorer("balanced_accuracy")
    assert score(model, X_test, y_test) > score(pool, X_test, y_test) - 0.04


def test_the_folds_forests_are_one_pool():
    X, y, X_test, y_test = data()
    folds = cross_validate(forest(10), X, y, cv=3, return_estimator=True)["estimator"]
    path = compressor(folds).fit_path(X, y, [5, 30])
    mean = np.mean([fold.predict_proba(X_test) for fold in folds], axis=0)
    assert_allclose(path[30].predict_proba(X_test), mean)
    assert len(path[5].to_sklearn().estimators_) == 5
    assert path[5].score(X_test, y_test) > np.mean(mean.argmax(1) == y_test) - 0.02
    assert path[5].scores_["pool"]["accuracy"] < 0.97  # on rows that it had not learnt


def test_bins_that_cannot_fit_are_refused_before_any_work(monkeypatch, capsys):
    X, y = np.zeros((20_000, 400), np.float32), np.arange(20_000) % 2
    pool = FrozenEstimator(forest(2).fit(X[:4], y[:4]))
    monkeypatch.setattr(memory, "_free_bytes", lambda: 50_000_000)
    with pytest.raises(MemoryError, match="real and synthetic rows"):
        compressor(pool, 1, verbose=1).fit(X, y)
    assert not capsys.readouterr().out


def test_a_calibration_suits_a_frozen_pool_that_learnt_from_weights():
    X, y, X_rest, y_rest = data(1500, (0.93,))
    fresh, test = (X_rest[:2000], y_rest[:2000]), (X_rest[2000:], y_rest[2000:])
    weights = compute_sample_weight("balanced", y)
    trees = forest(min_samples_leaf=20).fit(X, y, sample_weight=weights)
    pool = CalibratedClassifierCV(FrozenEstimator(trees)).fit(*fresh)
    model = compressor(FrozenEstimator(pool), 6, tolerance=1).fit(*fresh)
    score = get_scorer("neg_log_loss")
    assert score(model, *test) == pytest.approx(score(pool, *test), abs=0.02)
