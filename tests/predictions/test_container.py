import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context

from skdiversity._predictions import (
    RULES,
    WEIGHTED_RULES,
    Predictions,
    check_predictions,
    winners,
)
from skdiversity.members import combine

rng = np.random.RandomState(0)
PROBA = rng.dirichlet(np.ones(3), (40, 5))
CLASSES = np.array(["a", "b", "c"])


def test_labels_weights_and_mask_by_hand():
    found = check_predictions(
        ["b", "a", "z"],
        [["b", "a", "a"], ["b", "a", "a"], ["b", "b", "a"]],
        labels=["b", "a"],
        sample_weight=[1, 3, 4],
        mask=np.array([[1, 1, 0], [1, 1, 0], [1, 0, 0]], bool),
    )
    assert (found.kind, found.has_proba) == ("label", False)
    assert found.codes[found.mask].tolist() == [0, 1, 0, 1, 0]
    assert found.truth.tolist() == [0, 1, 2]
    assert_allclose(found.errors, [7 / 8, 1 / 4, 1])
    assert_allclose(found.combine("plurality"), [[0.5, 0.5], [0.5, 0.5], [1, 0]])
    with pytest.raises(ValueError, match="needs every member's probabilities"):
        found.combine("mean")


@pytest.mark.parametrize("rule", RULES)
def test_a_mask_combines_each_row_from_those_who_answered(rule):
    mask = np.random.RandomState(1).rand(40, 5) < 0.5
    mask[0] = False
    weights = np.arange(1.0, 6) if rule in WEIGHTED_RULES else None
    with config_context(working_memory=0.004):
        found = Predictions(PROBA, CLASSES, mask=mask)
        assert len(found.chunks()) > 1
        shares = found.combine(rule, weights)
    for row, present, got in zip(PROBA, mask, shares, strict=True):
        own = None if weights is None else weights[present]
        wanted = combine([row[present]], rule, weights=own)[0] if any(present) else 0
        assert_allclose(got, wanted, atol=1e-15)


def test_probabilities_are_read_only_for_the_rows_asked():
    asked = []

    def read(rows):
        asked.append(np.arange(40)[rows].tolist())
        return PROBA[rows]

    whole = Predictions(PROBA.argmax(axis=2), CLASSES, read_proba=read)
    part = whole.take([5, 7, 9], [4, 0])
    assert_array_equal(part.proba(slice(1, None)), PROBA[[7, 9]][:, [4, 0]])
    assert asked == [[7, 9]]
    kept = whole.with_proba()
    assert_array_equal(kept.proba([3]), PROBA[[3]])
    assert len(asked) == 2


def test_rows_of_weight_zero_are_dropped():
    y, weights = CLASSES[[0, 1, 2]], np.array([2.0, 0, 2])
    found = Predictions(PROBA[:3], CLASSES, y, weights).without_zero_weights()
    assert found.sample_weight is None
    assert found.truth.tolist() == [0, 2]


def test_regression_values():
    values = np.array([[1.0, 2, 9], [4, 0, 8], [1, 1, 1]])
    found = Predictions(values, None)
    assert found.kind == "regression"
    assert_allclose(found.combine("mean", np.array([2, 1, 1])), [3.25, 4, 1])
    found.mask = np.array([[1, 1, 1], [1, 0, 1], [0, 0, 0]], bool)
    assert_allclose(found.combine("mean"), [4, 6, np.nan])
    assert_allclose(found.combine("median"), [2, 6, np.nan])


def test_rounding_does_not_break_a_tie():
    shares = np.array([[0.3, 0.1 + 0.2], [0.3, 0.3001]])
    assert winners(shares).tolist() == [0, 1]
    assert winners(shares, 0).tolist() == [1, 1]
