import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdiversity.members import combine

PROBAS = [[[0.6, 0.3, 0.1], [0.1, 0.5, 0.4], [0.2, 0.45, 0.35]]]


@pytest.mark.parametrize(
    ("rule", "weights", "support"),
    [
        ("plurality", None, [1, 2, 0]),
        ("weighted_vote", [5, 1, 2], [5, 3, 0]),
        ("mean", None, [0.9, 1.25, 0.85]),
        ("mean", [2, 1, 0], [1.3, 1.1, 0.6]),
        ("product", None, [0.012, 0.0675, 0.014]),
        ("product", [2, 1, 0], [0.036, 0.045, 0.004]),
        ("min", None, [0.1, 0.3, 0.1]),
        ("max", None, [0.6, 0.5, 0.4]),
        ("median", None, [0.2, 0.45, 0.35]),
    ],
)
def test_rules_by_hand(rule, weights, support):
    expected = np.array([support]) / sum(support)
    assert_allclose(combine(PROBAS, rule, weights=weights), expected)


def test_vetoes_leave_valid_probabilities():
    certain = [[[1, 0], [0, 1], [0, 1]]]
    assert_allclose(combine(certain, "min"), [[1 / 3, 2 / 3]])
    assert_allclose(combine(certain, "product"), [[0, 1]], atol=1e-300)


def test_ties_go_to_the_first_class():
    assert combine([["b", "a"], ["c", "c"]]).tolist() == ["a", "c"]
    assert combine([["b", "a"]], labels=["b", "a"]).tolist() == ["b"]
    weights = [0.3, 0.1, 0.2]  # 0.1 + 0.2 rounds to more than 0.3
    assert combine([["a", "b", "b"]], "weighted_vote", weights=weights) == ["a"]


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        ([0, 1], {}, "shape"),
        ([[0, 1], [0]], {}, "ragged"),
        ([[0, np.nan]], {}, "NaN"),
        ([[0.2, 0.8]], {}, "continuous"),
        ([[0, 1]], {"rule": "mean"}, "needs probabilities"),
        ([[0, 1]], {"rule": "vote"}, "'plurality'"),
        ([[0, 1]], {"rule": "weighted_vote"}, "needs weights"),
        ([[0, 1]], {"weights": [1, 2]}, "takes no weights"),
        ([[0, 1]], {"rule": "weighted_vote", "weights": [1]}, "one weight per member"),
        ([[[2.0, -1.0]]], {"rule": "mean"}, "negative"),
    ],
)
def test_bad_input(outputs, options, message):
    with pytest.raises(ValueError, match=message):
        combine(outputs, **options)
