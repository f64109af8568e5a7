import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.ensemble import AdaBoostRegressor
from sklearn.metrics import mean_squared_error

from skdiversity._predictions import Predictions, check_predictions, combine_values
from skdiversity.members import combine
from skdiversity.metrics import (
    MEASURES,
    REGRESSION_MEASURES,
    DiversityAccumulator,
    bias_variance_diversity,
    disagreement,
    error_correlation,
    error_covariance,
    get_measure,
    make_measure,
    pairwise_diversity,
    regression_ambiguity,
)
from skdiversity.metrics._batches import measure_batches
from skdiversity.metrics._measure import measure_value
from skdiversity.scoring import diversity_scorers

rng = np.random.default_rng(0)
Y = rng.normal(size=(200, 2))
VALUES = Y[:, None] + rng.normal(size=(200, 1, 2)) + rng.normal(size=(200, 4, 2))
y, values, W = Y[:, 0], VALUES[..., 0], rng.random(200) * (rng.random(200) > 0.1)
each = pytest.mark.parametrize(
    "measure", REGRESSION_MEASURES.values(), ids=list(REGRESSION_MEASURES)
)


def test_by_hand():
    # The errors are (1, 0, -1), (0, 1, -1) and, with a bias of 10, (-2, 0, 2).
    truth, said = [1, 2, 3], [[2, 1, 9], [2, 3, 12], [2, 2, 15]]
    assert error_covariance(truth, said) == pytest.approx((1 - 4 - 2) / 9)
    assert error_correlation(truth, said) == pytest.approx((0.5 - 1 - 0.5) / 3)
    assert regression_ambiguity(None, [[0, 3, 6], [1, 1, 1]]) == pytest.approx(3)


@pytest.mark.parametrize("weights", [None, W, np.rint(3 * W)])
def test_tables_equal_numpys(weights):
    expected = np.cov((values - y[:, None]).T, aweights=weights, ddof=0)
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    for measure, table in [
        (error_covariance, expected),
        (error_correlation, expected / scale),
    ]:
        options = {"sample_weight": weights}
        assert_allclose(pairwise_diversity(y, values, measure, **options), table)
        assert_allclose(
            measure(y, values, **options), table[np.triu_indices(4, 1)].mean()
        )


@pytest.mark.parametrize("weights", [None, [5, 0, 1, 2]])
@pytest.mark.parametrize(("y", "values"), [(y, values), (Y, VALUES)])
def test_the_ambiguity_identity(y, values, weights):
    own = [mean_squared_error(y, f, sample_weight=W) for f in values.swapaxes(0, 1)]
    whole = mean_squared_error(y, np.average(values, 1, weights), sample_weight=W)
    found = regression_ambiguity(y, values, sample_weight=W, weights=weights)
    assert whole == pytest.approx(np.average(own, weights=weights) - found, rel=1e-12)
    assert_allclose(Predictions(values, None, y, W).errors, own)


def test_identical_members_are_not_diverse():
    assert regression_ambiguity(None, values[:, [0] * 7]) == 0
    assert error_correlation(y, np.c_[y, y]) == 1
    assert error_correlation(y, np.c_[y, values[:, 0]]) == 0
    assert np.isnan(error_correlation(y, np.c_[y, y], undefined="nan"))


@each
def test_every_way_in_gives_one_value(measure):
    expected = measure(y, values, sample_weight=W)
    total = DiversityAccumulator(REGRESSION_MEASURES)
    for rows in np.array_split(np.arange(200), [0, 3, 120]):
        part = DiversityAccumulator(REGRESSION_MEASURES)
        part.update(y[rows], values[rows], sample_weight=W[rows])
        total.merge(pickle.loads(pickle.dumps(part)))
    found = [
        total.result(measure),
        measure.function(y + 1e7, values + 1e7, sample_weight=W),
        measure(
            pd.DataFrame(y), pd.DataFrame(values, dtype="Float64"), sample_weight=W
        ),
        measure(pl.Series(y), pl.DataFrame(values), sample_weight=W),
        measure_value(measure, Predictions(values, None, y, W)),
        measure_batches(measure, y, values.__getitem__, (200, 4), None, W, None),
    ]
    assert_allclose(found, expected)
    assert pickle.loads(pickle.dumps(measure)) is get_measure(measure.function)


@each
def test_several_outputs_are_averaged(measure):
    each = [measure(Y[:, k], VALUES[..., k]) for k in range(2)]
    assert measure(Y, VALUES) == pytest.approx(np.mean(each))


def test_bias_variance_diversity_of_several_outputs():
    trials = VALUES + rng.normal(size=(3, *VALUES.shape))
    each = [
        bias_variance_diversity(Y[:, k], trials[..., k], loss="squared") for k in (0, 1)
    ]
    found = bias_variance_diversity(Y, trials, loss="squared")
    assert_allclose(found, np.mean(each, axis=0))
    assert_allclose(
        found.loss, np.mean([mean_squared_error(Y, t.mean(1)) for t in trials])
    )


@each
def test_bad_input(measure):
    for message, arguments in [
        (f"{measure.name} is a measure for regressors", (["a"], [["a", "b"]])),
        ("NaN", (y, np.where(values > 3, np.nan, values))),
        ("NaN", ([None, *y[1:]], values)),
        ("transposed", (y, values.T)),
        ("two members", (y, y)),
        ("n_outputs", (y, VALUES)),
        ("n_outputs", (Y, values)),
    ]:
        with pytest.raises(ValueError, match=message):
            measure.function(*arguments)


def test_a_measure_for_the_other_task_is_refused_by_name():
    counts = Predictions(np.rint(values), None, np.rint(y))
    for name, measure in MEASURES.items():
        with pytest.raises(ValueError, match=f"{name} is .* 'error_correlation'"):
            measure_value(measure, counts)
    with pytest.raises(ValueError, match=r"disagreement is .* 'error_correlation'"):
        disagreement(y, values)
    votes = check_predictions([0, 1], [[0, 1], [1, 1]])
    with pytest.raises(ValueError, match=r"error_covariance is .* 'disagreement'"):
        measure_value(get_measure("error_covariance"), votes)
    with pytest.raises(ValueError, match="class labels or regression values"):
        disagreement(np.rint(10 * y), np.rint(10 * values))


def test_own_measures():
    def spread(y_true, y_pred):
        return y_pred.var(axis=1).mean()

    expected = pytest.approx(regression_ambiguity(None, values))
    assert make_measure(spread, output="regression")(y, values) == expected
    assert measure_value(get_measure(spread), Predictions(values, None, y)) == expected
    assert list(diversity_scorers("regression")) == [
        "neg_error_correlation",
        "neg_error_covariance",
        "regression_ambiguity",
    ]


def test_the_weighted_median_is_adaboosts():
    X, target = load_diabetes(return_X_y=True)
    boost = AdaBoostRegressor(n_estimators=8, random_state=0).fit(X, target)
    said = np.column_stack([tree.predict(X) for tree in boost.estimators_])
    found = combine(said, "weighted_median", weights=boost.estimator_weights_)
    assert_array_equal(found, boost.predict(X))
    assert combine([[4.0, 1, 2, 3]], "weighted_median") == [2]


def test_values_are_combined_output_by_output():
    w = np.array([5.0, 0, 1, 2])
    assert_allclose(combine_values(VALUES, "mean", w), np.average(VALUES, 1, w))
    assert_allclose(combine_values(VALUES, "median", None), np.median(VALUES, 1))
