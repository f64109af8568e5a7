import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdiversity import metrics
from skdiversity.theory import (
    majority_vote_limits,
    pattern_of_failure,
    pattern_of_success,
    pattern_with_q,
)
from tests.theory.reference import majority, q_matrix, votes


def test_the_table_in_kunchevas_survey():
    y_true, y_pred, success = pattern_of_success(0.6, 3)
    assert_array_equal(y_true, np.ones(8))
    assert_array_equal(y_pred, votes(3))
    assert_allclose(success, [0.1, 0, 0, 0.3, 0, 0.3, 0.3, 0])
    assert_allclose(pattern_of_failure(0.6, 3)[2], [0, 0.2, 0.2, 0, 0.2, 0, 0, 0.4])


@pytest.mark.parametrize("n_members", [2, 3, 4, 5, 8, 9])
@pytest.mark.parametrize("p", [0, 0.2, 0.5, 0.6, 2 / 3, 0.95, 1])
def test_patterns_keep_the_accuracy_and_reach_the_limits(p, n_members):
    patterns = pattern_of_failure, pattern_of_success
    for pattern, limit in zip(
        patterns, majority_vote_limits(p, n_members), strict=True
    ):
        _, y_pred, weight = pattern(p, n_members)
        assert weight.min() >= 0
        assert weight.sum() == pytest.approx(1)
        assert_allclose(weight @ y_pred, p)
        assert weight @ majority(y_pred) == pytest.approx(limit)


@pytest.mark.parametrize(
    ("p", "n_members"), [(0.6, 3), (0.55, 5), (0.52, 7), (0.55, 9)]
)
def test_q_of_the_patterns(p, n_members):
    pairs = np.triu_indices(n_members, 1)
    success = q_matrix(*pattern_of_success(p, n_members)[1:])
    failure = q_matrix(*pattern_of_failure(p, n_members)[1:])
    assert_allclose(success[pairs], (1 - 2 * p) / (1 - p))
    assert_allclose(failure[pairs], (2 * p - 1) / p)


@pytest.mark.parametrize(
    ("measure", "success", "failure", "independent"),
    [
        ("q_statistic", -1 / 2, 1 / 3, 0),
        ("disagreement", 3 / 5, 2 / 5, 12 / 25),
        ("entropy", 9 / 10, 3 / 5, 18 / 25),
        ("kohavi_wolpert", 1 / 5, 2 / 15, 4 / 25),
        ("interrater_agreement", -1 / 4, 1 / 6, 0),
        ("difficulty", 1 / 25, 8 / 75, 2 / 25),
        ("generalized_diversity", 3 / 4, 1 / 2, 3 / 5),
        ("coincident_failure", 9 / 10, 1 / 2, 36 / 49),
    ],
)
def test_patterns_feed_the_measures(measure, success, failure, independent):
    for (y_true, y_pred, weight), expected in [
        (pattern_of_success(0.6, 3), success),
        (pattern_of_failure(0.6, 3), failure),
        (pattern_with_q(0.6, 3, q=0), independent),
    ]:
        value = getattr(metrics, measure)(y_true, y_pred, sample_weight=weight)
        assert value == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("pattern", [pattern_of_success, pattern_of_failure])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0.6, 21), "limit is 20 members"),
        ((0.6, 10**9), "limit is 20 members"),
        ((0.6, 1), "at least 2"),
        ((1.2, 3), "accuracy must be"),
        (([0.6, 0.7, 0.8], 3), "accuracy must be"),
    ],
)
def test_bad_input(pattern, arguments, message):
    with pytest.raises(ValueError, match=message):
        pattern(*arguments)
