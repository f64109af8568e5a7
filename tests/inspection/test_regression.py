"""The report, the displays and the curves on regressors."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.ensemble import (
    AdaBoostRegressor,
    RandomForestRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from skdiversity.inspection import (
    AccuracyDiversityDisplay,
    DiversityMatrixDisplay,
    DiversityReport,
    KappaErrorDisplay,
    ProjectionSpaceDisplay,
    PruningCurveDisplay,
    diversity_report,
    estimate_bias_variance_diversity,
    pruning_curve,
)
from skdiversity.members import get_members, predict_members
from skdiversity.selection import OverproduceAndSelect

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

_X, _Y = make_friedman1(400, 5, noise=1, random_state=0)
FIT, (X, Y) = (_X[:250], _Y[:250]), (_X[250:], _Y[250:])
W = np.random.RandomState(0).randint(4, size=len(Y))
MODELS = [
    ("tree", DecisionTreeRegressor(max_depth=4, random_state=0)),
    ("ridge", Ridge()),
    ("knn", KNeighborsRegressor()),
]


def forest(size=6):
    return RandomForestRegressor(size, random_state=0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "make",
    [
        lambda: forest().fit(*FIT),
        lambda: VotingRegressor(MODELS, weights=[1, 3, 2]).fit(*FIT),
        lambda: AdaBoostRegressor(n_estimators=7, random_state=0).fit(*FIT),
        lambda: get_members(forest().fit(*FIT)).with_rule("median"),
        lambda: get_members(forest().fit(*FIT)).with_rule("median").take([0, 1, 1, 4]),
    ],
)
def test_subsets_follow_the_real_rule(make):
    members = get_members(pool := make())
    report, everyone = (
        diversity_report(pool, X, Y, sample_weight=W),
        range(len(members)),
    )

    def score(kept):
        return r2_score(Y, members.take(kept).predict(X), sample_weight=W)

    whole, each = score(everyone), [score([k]) for k in everyone]
    summary = report.scores["r2"]["summary"]
    assert_allclose(summary["value"], [whole, np.mean(each), max(each), 0], atol=1e-12)
    assert summary["low"][0] < whole < summary["high"][0]
    lost = [whole - score(np.delete(everyone, k)) for k in everyone]
    assert_allclose(report.members["contribution"], lost, atol=1e-12)
    first = [score(everyone[:k]) for k in report.growth["n_members"]]
    assert_allclose(report.growth["score"], first)


def test_the_report_speaks_of_regression_even_of_whole_numbers():
    pool = forest(12).fit(FIT[0], FIT[1].round().astype(int))
    report, said = diversity_report(pool, X, Y.round()), predict_members(pool, X)
    errors = said - Y.round()[:, None]
    measures = dict(
        zip(report.measures["measure"], report.measures["value"], strict=True)
    )
    r = squareform(np.corrcoef(errors.T), checks=False)
    assert measures["error_correlation"] == pytest.approx(r.mean())
    assert report.pairs["error_correlation"][0] == pytest.approx(r.max())
    saved = 1 - mean_squared_error(Y.round(), pool.predict(X)) / (errors**2).mean()
    text = " ".join(str(report).split())
    assert f"the mean member's squared error by this much, or {saved:.0%}" in text
    assert "beats its best member in R²" in text
    page = pickle.loads(pickle.dumps(report)).to_html(plots=False).lower()
    assert not any(word in page for word in ("accuracy", "label", "class ", "nan"))
    assert report.to_html().count("<img") == 4


@pytest.mark.parametrize("unit", [1e-9, 1e6])
def test_the_targets_unit_changes_no_verdict(unit):
    said = predict_members(forest(30).fit(*FIT), X)
    plain, scaled = (
        DiversityReport.from_predictions(
            Y * u, said * u, scoring="neg_mean_squared_error", blend=False
        )
        for u in (1, unit)
    )
    assert [a[:20] for a in plain.advice] == [a[:20] for a in scaled.advice]
    for column in ("contribution", "score"):
        expected = np.multiply(plain.members[column], unit**2)
        assert_allclose(scaled.members[column], expected)
    assert plain.growth["beyond_chance"] == scaled.growth["beyond_chance"]
    shown = float(str(scaled).split("\nMSE")[1].split()[0].replace(",", ""))
    assert shown == pytest.approx(
        mean_squared_error(Y, said.mean(1)) * unit**2, 0.01, 0
    )


@pytest.mark.parametrize(
    "pool",
    [
        StackingRegressor(MODELS, cv=2),
        TransformedTargetRegressor(forest(), func=np.log, inverse_func=np.exp),
    ],
)
def test_a_pool_with_its_own_combiner_is_scored_as_deployed(pool):
    report = diversity_report(pool.fit(*FIT), X, Y, scoring="neg_mean_absolute_error")
    value = report.scores[report.scoring]["summary"]["value"][0]
    assert -value == pytest.approx(mean_absolute_error(Y, pool.predict(X)))
    assert "cannot run with members missing" in report.notes[0]


def test_several_outputs():
    both = np.column_stack([_Y, 10 * _X[:, 0]])
    pool, y = forest().fit(FIT[0], both[:250]), both[250:]
    said = predict_members(pool, X)
    whole = pool.score(X, y)
    lost = [whole - r2_score(y, np.delete(said, k, 1).mean(1)) for k in range(6)]
    for report in (
        diversity_report(pool, X, y),
        DiversityReport.from_predictions(y, said),
    ):
        assert_allclose(report.members["contribution"], lost)
    distance = ProjectionSpaceDisplay.from_estimator(pool, X, y).distances[-1, -2]
    assert distance**2 == pytest.approx(mean_squared_error(y, pool.predict(X)))
    with pytest.raises(ValueError, match="same outputs as in fit"):
        diversity_report(pool, X, Y)


def test_duplicate_and_constant_members():
    rng = np.random.RandomState(0)
    said = (Y + rng.normal(0, 2, len(Y)))[:, None] + rng.normal(0, 0.2, (len(Y), 5))
    said[:, 1], said[:, 3:] = said[:, 0], 14.5
    report = DiversityReport.from_predictions(Y, said)
    assert (report.duplicates, report.constant) == ([["0", "1"]], ["3", "4"])


def test_training_rows_are_noticed():
    with pytest.warns(UserWarning, match="training rows"):
        diversity_report(forest().fit(*FIT), *FIT)


def test_displays_show_errors_and_their_correlation():
    pool = VotingRegressor(MODELS).fit(*FIT)
    said = pool.transform(X)
    errors = said - Y[:, None]
    matrix = DiversityMatrixDisplay.from_estimator(pool, X, Y)
    cloud = KappaErrorDisplay.from_predictions(Y, said)
    assert_allclose([matrix.matrix, cloud.kappa], [np.corrcoef(errors.T)] * 2)
    assert_allclose(cloud.error**2, (errors**2).mean(axis=0))
    assert cloud.ax_.get_ylabel() == "Mean RMSE of the pair"
    space = ProjectionSpaceDisplay.from_estimator(pool, X, Y, sample_weight=W)
    points = np.column_stack([said, pool.predict(X), Y]).T
    assert_allclose(squareform(space.distances), pdist(points, w=W / W.sum()))
    gain = pool.score(X, Y) - np.mean([r2_score(Y, column) for column in said.T])
    assert_allclose(AccuracyDiversityDisplay.from_estimator(pool, X, Y).gain, [gain])
    with pytest.raises(ValueError, match="measure for classifiers"):
        DiversityMatrixDisplay.from_estimator(pool, X, Y, measure="double_fault")
    with pytest.raises(ValueError, match="scores classifiers"):
        diversity_report(pool, X, Y, scoring="accuracy")


def test_the_pruning_curve_is_that_of_cross_val_score():
    curve = pruning_curve(forest(), *FIT, n_members=[3], cv=2)
    assert (curve.score_name, list(curve.scores)) == ("r2", ["first-k", "forward"])
    assert_allclose(curve.pool_scores, cross_val_score(forest(), *FIT, cv=2))
    models = {"first-k": forest(3), "forward": OverproduceAndSelect(forest(), 3)}
    for name, model in models.items():
        assert_allclose(curve.scores[name][0], cross_val_score(model, *FIT, cv=2))


def test_a_curve_from_values():
    said = Y[:, None] + [3.0, 2.0, -1.0, 1.0]
    curve = PruningCurveDisplay.from_predictions(
        Y, said, n_members=[2], cv=KFold(2), scoring="neg_mean_absolute_error"
    ).curve
    assert_allclose(curve.scores["first-k"], -2.5)
    assert_allclose(curve.scores["forward"], 0, atol=1e-12)


def test_averaging_cancels_a_forest_s_variance():
    terms = estimate_bias_variance_diversity(
        forest(), _X, _Y, n_trials=4, random_state=0
    )
    assert terms.loss == pytest.approx(terms.bias + terms.variance - terms.diversity)
    assert 0.5 * terms.variance < terms.diversity < terms.variance
    assert 1 < terms.loss < _Y.var() / 2  # the noise has a variance of 1
