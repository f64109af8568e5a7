"""The report, the displays and the scorers, on the rounds of gradient boosting."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_friedman1
from sklearn.ensemble import (
    AdaBoostClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer, r2_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    KFold,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdiversity.inspection import (
    AccuracyDiversityDisplay,
    DiversityMatrixDisplay,
    KappaErrorDisplay,
    ProjectionSpaceDisplay,
    diversity_report,
    pruning_curve,
)
from skdiversity.scoring import diversity_scorers
from skdiversity.selection import OverproduceAndSelect, ParetoKappaErrorSelector
from tests.boosters import C, R, cat, gb, hist, lgbm, lgbm_native, xgb

X, VALUES = make_friedman1(600, 5, noise=1, random_state=0)
RARE, THREE = (VALUES > 18) * 1, np.digitize(VALUES, [12, 16])
OLD, NEW = slice(300), slice(300, None)
UNTRUE = ("Combining", "best member", "Mean member", "diversity 0", "nan")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def fit(model, y):
    return clone(model).fit(X[OLD], y[OLD])


def added(booster, rows):
    """Return what each round of scikit-learn's regressor adds, up to a constant."""
    return np.diff([np.zeros(len(rows)), *booster.staged_predict(rows)], axis=0)


@pytest.mark.parametrize(
    ("model", "size", "y"),
    [
        (gb(R), "n_estimators", VALUES),
        (hist(C), "max_iter", THREE),
        (xgb(C), "n_estimators", RARE),
        (lgbm(C), "n_estimators", THREE),
        (cat(R), "n_estimators", VALUES),
    ],
)
def test_the_first_rounds_score_as_a_shorter_training_does(model, size, y):
    report = diversity_report(fit(model, y), X[NEW], y[NEW])
    short = fit(clone(model).set_params(**{size: 5}), y)
    for name, tables in report.scores.items():
        score = tables["growth"]["score"][tables["growth"]["n_members"].index(5)]
        assert score == pytest.approx(get_scorer(name)(short, X[NEW], y[NEW]), 1e-5)
        assert np.isnan(tables["summary"]["value"][1:3]).all()
    for text in (str(report), report.to_html(plots=False)):
        assert "OverproduceAndSelect" in text
        assert not [claim for claim in UNTRUE if claim in text]


def test_a_threshold_applies_to_the_first_rounds_and_a_calibration_does_not():
    model = fit(FixedThresholdClassifier(gb(C), threshold=0.2), RARE)
    report = diversity_report(model, X[NEW], RARE[NEW])
    assert report.growth["accuracy"][-1] == np.mean(model.predict(X[NEW]) == RARE[NEW])
    assert "without the calibration" not in " ".join(report.notes)
    model = fit(CalibratedClassifierCV(gb(C), cv=2, ensemble=False), RARE)
    report = diversity_report(model, X[NEW], RARE[NEW])
    assert "without the calibration" in " ".join(report.notes)


def test_stumps_with_one_split_are_duplicates():
    model = fit(gb(R, n_estimators=30, max_depth=1), VALUES)
    groups = {}
    for k, [stump] in enumerate(model.estimators_):
        side = X[NEW, stump.tree_.feature[0]] <= stump.tree_.threshold[0]
        groups.setdefault(side.tobytes(), []).append(str(k))
    report = diversity_report(model, X[NEW], VALUES[NEW])
    assert report.duplicates == [own for own in groups.values() if len(own) > 1] != []
    assert report.measures["measure"] == ["value_correlation"]
    assert report.to_html().count("<img") == 2


def test_overfitting_and_constant_rounds_are_named():
    noisy = VALUES + np.random.RandomState(0).normal(0, 6, len(X))
    model = fit(gb(R, n_estimators=50, learning_rate=0.7), noisy)
    assert "later rounds overfit" in str(diversity_report(model, X[NEW], noisy[NEW]))
    model = fit(xgb(R, gamma=500), VALUES)
    trees = model.get_booster().get_dump()
    leaves = [str(k) for k, tree in enumerate(trees) if tree.count("leaf") == 1]
    assert diversity_report(model, X[NEW], VALUES[NEW]).constant == leaves != []


def test_adaboost_is_sent_to_a_selector_and_the_result_is_not():
    pool = AdaBoostClassifier(n_estimators=12, random_state=0)
    assert "OverproduceAndSelect" in str(
        diversity_report(fit(pool, RARE), X[NEW], RARE[NEW])
    )
    selector = fit(OverproduceAndSelect(pool, 4, random_state=0), RARE)
    report = diversity_report(selector, X[NEW], RARE[NEW])
    assert "pruned already" in str(report)
    assert report.growth["accuracy"][-1] == selector.score(X[NEW], RARE[NEW])


@pytest.mark.parametrize(
    ("model", "y", "scoring"),
    [
        (lgbm(R, n_estimators=40), VALUES, None),
        (xgb(C), THREE, None),
        (gb(C), RARE, "roc_auc"),
    ],
)
def test_the_plots_front_is_the_one_that_the_selector_keeps(model, y, scoring):
    model = fit(model, y)
    selector = ParetoKappaErrorSelector(FrozenEstimator(model), scoring=scoring)
    selector.set_params(tolerance=1).fit(X[NEW], y[NEW])
    display = KappaErrorDisplay.from_estimator(
        model, X[NEW], y[NEW], selected=selector, scoring=scoring
    )
    assert_array_equal(np.unique(display.pareto_), np.sort(display.selected))
    assert "each round" in display.ax_.get_ylabel()


def test_displays_of_a_regressors_rounds():
    model, rows = fit(gb(R), VALUES), (X[NEW], VALUES[NEW])
    r = np.corrcoef([*added(model, X[NEW]), VALUES[NEW]])
    assert_allclose(
        DiversityMatrixDisplay.from_estimator(model, X[NEW]).matrix, r[:-1, :-1]
    )
    left = 1 - r[-1, :-1] ** 2
    assert_allclose(KappaErrorDisplay.from_estimator(model, *rows).error, left)
    distances = ProjectionSpaceDisplay.from_estimator(model, *rows).distances
    assert_allclose(distances[-1, :-2] ** 2, left * VALUES[NEW].var())
    with pytest.raises(ValueError, match="no error of its own"):
        DiversityMatrixDisplay.from_estimator(model, *rows, measure="error_covariance")

    display = AccuracyDiversityDisplay.from_estimator(model, *rows)
    assert display.gain == pytest.approx([r2_score(VALUES[NEW], model.predict(X[NEW]))])
    assert display.gain_label.endswith("a constant guess")
    forest = fit(RandomForestRegressor(3), VALUES)
    with pytest.raises(ValueError, match="no mean member"):
        AccuracyDiversityDisplay.from_estimator([model, forest], *rows)


def test_a_gain_on_training_rows_is_nan():
    seen = fit(RandomForestRegressor(5, random_state=0), VALUES)
    fresh = clone(seen).fit(X[NEW], VALUES[NEW])
    with pytest.warns(UserWarning, match="training rows"):
        display = AccuracyDiversityDisplay.from_estimator(
            [seen, fresh], X[OLD], VALUES[OLD]
        )
    assert np.isnan(display.gain).tolist() == [True, False]
    assert (
        "value_correlation"
        not in diversity_report(seen, X[NEW], VALUES[NEW]).measures["measure"]
    )


@pytest.mark.parametrize(
    ("pool", "y"),
    [
        (gb(R, n_estimators=30), VALUES),
        (AdaBoostClassifier(n_estimators=30, random_state=0), THREE),
    ],
)
def test_first_k_is_a_shorter_training_and_selectors_are_refitted(pool, y):
    cv = KFold(2)
    curve = pruning_curve(pool, X, y, n_members=[4], cv=cv, random_state=0)
    short = clone(pool).set_params(n_estimators=4)
    assert_allclose(curve.scores["first-k"][0], cross_val_score(short, X, y, cv=cv))
    assert_allclose(curve.pool_scores, cross_val_score(pool, X, y, cv=cv))
    assert curve.scores["forward"].mean() > curve.scores["first-k"].mean()
    assert curve.n_bytes["forward"].min() > 2000  # the trees, and not their numbers


def test_a_native_booster_has_a_report_and_a_curve():
    booster = lgbm_native(objective="regression")(X[OLD], VALUES[OLD])
    first = r2_score(VALUES[NEW], booster.predict(X[NEW], num_iteration=3))
    report = diversity_report(booster, X[NEW], VALUES[NEW])
    assert report.growth["score"][2] == pytest.approx(first)
    curve = pruning_curve(booster, X[NEW], VALUES[NEW], n_members=[3], cv=2)
    assert curve.scores["first-k"].mean() == pytest.approx(first, abs=0.02)


def test_a_search_scores_the_refitted_rounds_at_the_end_of_a_pipeline():
    selector = OverproduceAndSelect(gb(R), random_state=0)
    pipeline = make_pipeline(StandardScaler(), selector)
    split = np.arange(300), np.arange(300, 600)
    search = GridSearchCV(
        pipeline,
        {"overproduceandselect__n_members": [3]},
        scoring=diversity_scorers("value_correlation"),
        refit=False,
        cv=[split],
    ).fit(X, VALUES)
    selector.set_params(n_members=3)
    scaler, pruned = fit(pipeline, VALUES)
    small = pruned.to_sklearn()
    r = np.corrcoef(added(small, scaler.transform(X[NEW])))[np.triu_indices(3, 1)]
    assert_allclose(search.cv_results_["mean_test_neg_value_correlation"], -r.mean())
    assert "neg_value_correlation" not in diversity_scorers("regression")


@pytest.mark.parametrize(
    "settings",
    [
        *({"search": s} for s in ("replacement", "best_in_class", "genotype", "kl")),
        {"criterion": "error_correlation"},
    ],
)
def test_searches_that_mean_nothing_for_rounds_are_refused(settings):
    [name] = settings.values()
    with pytest.raises(ValueError, match=f"{name}.*gradient boost"):
        fit(OverproduceAndSelect(gb(R), 3, **settings), VALUES)


@pytest.mark.parametrize(
    "pool",
    [
        CalibratedClassifierCV(gb(C), cv=2, ensemble=False),
        CalibratedClassifierCV(RandomForestClassifier(4, random_state=0), cv=2),
    ],
)
def test_a_calibrated_pool_is_scored_as_it_was_fitted(pool):
    options = {"cv": KFold(2), "scoring": "neg_log_loss"}
    curve = pruning_curve(pool, X, RARE, n_members=[3], random_state=0, **options)
    assert_allclose(curve.pool_scores, cross_val_score(pool, X, RARE, **options))
