import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import mean_absolute_error, r2_score

from skdiversity.compression import CompressedClassifier
from skdiversity.inspection import CompressionCurveDisplay, compression_curve

_X, _Y = make_friedman1(700, 5, random_state=0)
_X = pd.DataFrame(_X, columns=list("abcde")).assign(
    e=lambda X: pd.cut(X["e"], 3, labels=list("xyz"))
)
(X, y), (X_val, y_val) = (_X[:300], _Y[:300]), (_X[300:], _Y[300:])
WEIGHTS = np.linspace(0.5, 2, len(y_val))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def teacher():
    return HistGradientBoostingRegressor(max_iter=20, learning_rate=0.3).fit(X, y)


@pytest.fixture(scope="module")
def curve(teacher):
    return compression_curve(
        FrozenEstimator(teacher),
        X,
        y,
        max_bytes=[400, 80, 400],
        scoring={"r2": "r2", "$error_": "neg_mean_absolute_error"},
        X_val=X_val,
        y_val=y_val,
        sample_weight_val=WEIGHTS,
        random_state=0,
    )


def test_scores_are_those_of_the_models_on_the_validation_rows(curve, teacher):
    table = pd.DataFrame(curve.to_table())
    answers = [model.predict(X_val) for model in (*curve.models, teacher)]
    for name, sign, metric in ("r2", 1, r2_score), ("$error_", -1, mean_absolute_error):
        own = [sign * metric(y_val, a, sample_weight=WEIGHTS) for a in answers]
        assert_allclose(table[name], own, rtol=1e-6)
    follows = [r2_score(answers[-1], a, sample_weight=WEIGHTS) for a in answers]
    assert_allclose(table["fidelity"], follows, rtol=1e-6)
    assert table["model"].tolist() == ["student", "student", "teacher"]
    assert curve.max_bytes.tolist() == [80, 400]
    assert curve.n_bytes[0] <= 80 < curve.n_bytes[1] <= 400
    assert curve.scores["r2"][0] < curve.scores["r2"][1]
    assert curve.teacher_bytes == pytest.approx(len(pickle.dumps(teacher)), rel=0.02)
    assert not curve.teacher_may_have_seen


def test_the_standard_error_is_that_of_the_paired_difference(curve, teacher):
    student = curve.models[1].predict(X_val)
    gains = np.abs(y_val - teacher.predict(X_val)) - np.abs(y_val - student)
    centred = gains - np.average(gains, weights=WEIGHTS)
    by_formula = np.linalg.norm(WEIGHTS * centred) / WEIGHTS.sum()
    assert curve.standard_errors["$error_"][1] == pytest.approx(by_formula, rel=0.4)


def test_the_plot_shows_the_curve_and_the_teacher(curve):
    display = CompressionCurveDisplay(curve).plot(metric="$error_", name=r"_$\nosuch$")
    student, teacher = display.lines_.values()
    assert_array_equal(student.get_data(), [curve.n_bytes, curve.scores["$error_"]])
    assert teacher.get_ydata()[0] == curve.teacher_scores["$error_"]
    display.figure_.savefig(io.BytesIO())  # would fail if the names were formulas
    again = CompressionCurveDisplay(curve).plot(display.ax_, bands=False)
    assert again.lines_["student"].get_color() != student.get_color()
    assert len(display.ax_.get_legend().get_texts()) == 4
    assert len(display.ax_.collections) == 1


def test_a_compressor_lends_its_settings_and_a_frozen_teacher_gives_fidelity():
    X, y = load_wine(return_X_y=True)
    forest = FrozenEstimator(RandomForestClassifier(5, random_state=0).fit(X, y))
    compressor = CompressedClassifier(forest, scoring="f1_macro")
    display = CompressionCurveDisplay.from_estimator(
        compressor, X, y, max_bytes=[100], random_state=0
    )
    assert list(display.curve.scores) == ["f1_macro", "fidelity"]
    assert np.isnan(display.curve.to_table()["f1_macro"]).all()
    assert_array_equal(
        display.lines_["student"].get_ydata(), display.curve.scores["fidelity"]
    )
    assert display.lines_["teacher"].get_ydata()[0] == 1
    with pytest.raises(ValueError, match="no unbiased f1_macro"):
        display.plot(metric="f1_macro")
    assert compressor.random_state is None
    assert not hasattr(compressor, "model_")


@pytest.mark.parametrize("max_bytes", [1000, [], "auto", [0.5], [3]])
def test_wrong_budgets_are_refused(max_bytes):
    with pytest.raises(ValueError, match="max_bytes"):
        compression_curve(HistGradientBoostingRegressor(), X, y, max_bytes=max_bytes)


def test_the_display_refuses_other_objects_and_metrics(curve, teacher):
    with pytest.raises(TypeError, match="from_estimator"):
        CompressionCurveDisplay(teacher)
    with pytest.raises(ValueError, match="Choose one of: 'r2'"):
        CompressionCurveDisplay(curve).plot(metric="accuracy")
    assert not plt.get_fignums()
