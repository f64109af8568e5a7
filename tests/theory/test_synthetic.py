from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq, linprog

from skdiversity.metrics import pairwise_diversity
from skdiversity.theory import make_member_outputs, pattern_with_q
from tests.theory.reference import majority, q_matrix, votes

ACCURACY = [0.6, 0.7, 0.8, 0.9]
Q = np.array(
    [[1, 0.8, -0.4, 0], [0.8, 1, -0.2, 0.3], [-0.4, -0.2, 1, 0.5], [0, 0.3, 0.5, 1]]
)


def both_right(p1, p2, q):
    def gap(a):
        ad, bc = a * (1 - p1 - p2 + a), (p1 - a) * (p2 - a)
        return ad - bc - q * (ad + bc)

    return brentq(gap, max(0, p1 + p2 - 1), min(p1, p2), xtol=1e-15)


@pytest.mark.parametrize(
    ("p", "q", "a"),
    [
        ([0.7, 0.8], 0.5, 0.6),
        ([0.7, 0.8], 0, 0.56),
        ([0.7, 0.8], 1, 0.7),
        ([0.7, 0.8], -1, 0.5),
        ([0.3, 0.4], -1, 0),
        ([0.5, 0.5], -1, 0),
        ([0.7, 0.7], 1, 0.7),
    ],
)
def test_pair_known_answers(p, q, a):
    expected = [1 - sum(p) + a, p[1] - a, p[0] - a, a]
    assert_allclose(pattern_with_q(p, q=q)[2], expected, atol=1e-10)


def test_zero_q_gives_independent_members():
    _, y_pred, weight = pattern_with_q(ACCURACY, q=0)
    expected = np.where(y_pred, ACCURACY, np.subtract(1, ACCURACY)).prod(axis=1)
    assert_allclose(weight, expected, atol=1e-10)
    _, y_pred, weight = pattern_with_q(0.6, 3, q=0)
    assert weight @ majority(y_pred) == pytest.approx(0.648)


@pytest.mark.parametrize(
    ("p", "n_members", "q"),
    [(0.6, 3, -0.5), (0.6, 9, 1), (0.9999, 3, -0.5), (0.0001, 4, 0.5), (0.7, 14, 0.6)],
)
def test_common_q_is_met(p, n_members, q):
    _, y_pred, weight = pattern_with_q(p, n_members, q=q)
    assert_allclose(weight @ y_pred, p, atol=1e-10)
    assert_allclose(
        q_matrix(y_pred, weight)[np.triu_indices(n_members, 1)], q, atol=1e-4
    )


@pytest.mark.parametrize(("n_members", "q"), [(3, -21 / 29), (5, -1 / 2), (9, -3 / 13)])
def test_lowest_common_q(n_members, q):
    _, y_pred, weight = pattern_with_q(0.6, n_members, q=q)
    assert_allclose(q_matrix(y_pred, weight)[np.triu_indices(n_members, 1)], q)
    for function in (pattern_with_q, make_member_outputs):
        with pytest.raises(ValueError, match="infeasible"):
            function(0.6, n_members, q=q - 1e-6)


def test_feasibility_equals_linear_programming():
    rng = np.random.RandomState(0)
    verdicts = []
    for n_members in [3, 4, 5, 6] * 15:
        p = rng.uniform(0.2, 0.95, n_members)
        q = np.triu(rng.uniform(-0.9, 0.95, (n_members, n_members)), 1)
        table, pairs = votes(n_members), list(combinations(range(n_members), 2))
        result = linprog(
            np.zeros(len(table)),
            A_eq=[
                np.ones(len(table)),
                *table.T,
                *(table[:, ij].prod(1) for ij in pairs),
            ],
            b_eq=[1, *p, *(both_right(p[i], p[j], q[i, j]) for i, j in pairs)],
        )
        verdicts.append(result.success)
        if result.success:
            weight = pattern_with_q(p, q=q + q.T)[2]
            assert_allclose(weight @ table, p)
            assert_allclose(np.triu(q_matrix(table, weight), 1), q, atol=1e-8)
        else:
            with pytest.raises(ValueError, match="infeasible"):
                pattern_with_q(p, q=q + q.T)
    assert 10 < sum(verdicts) < 50


@pytest.mark.parametrize("seed", range(20))
def test_targets_taken_from_a_few_rows_are_on_the_edge_and_met(seed):
    rng = np.random.RandomState(seed)
    right = rng.randint(2, size=(8, 7))
    right[1] = 1 - right[0]
    weight = rng.dirichlet(np.ones(8))
    p, q = weight @ right, q_matrix(right, weight)
    _, y_pred, found = pattern_with_q(p, q=q)
    assert_allclose(found @ y_pred, p)
    assert_allclose(q_matrix(y_pred, found), q, atol=1e-6)


def test_pairwise_q_does_not_fix_the_vote():
    """The pattern of success also has Q = -1/2, and is right 9 times in 10."""
    _, y_pred, weight = pattern_with_q(0.6, 3, q=-0.5)
    assert 0.648 < weight @ majority(y_pred) < 0.8
    # Greatest entropy means no three-way interaction.
    assert np.log(weight) @ (-1.0) ** y_pred.sum(axis=1) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_outputs_meet_unequal_accuracies_and_a_matrix(n_classes):
    y_true, y_pred = make_member_outputs(
        ACCURACY, q=Q, n_samples=5000, n_classes=n_classes, random_state=0
    )
    assert_allclose((y_pred == y_true[:, None]).mean(axis=0), ACCURACY, atol=2 / 5000)
    assert_allclose(
        pairwise_diversity(y_true, y_pred, measure="q_statistic"), Q, atol=0.005
    )
    for labels in (y_true, y_pred.ravel()):
        assert_allclose(np.bincount(labels) / len(labels), 1 / n_classes, atol=0.03)


@pytest.mark.parametrize(("n_members", "q"), [(9, -0.2), (14, 0.6)])
def test_every_table_of_a_sample_is_within_a_few_rows(n_members, q):
    y_true, y_pred = make_member_outputs(0.6, n_members, q=q, random_state=0)
    right = (y_pred == y_true[:, None]).astype(int)
    expected = np.where(np.eye(n_members), 600, 1000 * both_right(0.6, 0.6, q))
    assert_allclose(right.T @ right, expected, atol=3)


def test_extreme_q_stays_exact_in_a_sample():
    q = [[1, 1, -1], [1, 1, -1], [-1, -1, 1]]
    y_true, y_pred = make_member_outputs(0.7, 3, q=q, n_samples=37, random_state=0)
    assert_array_equal(q_matrix(y_pred == y_true[:, None], np.ones(37)), q)


def test_rows_are_shuffled_and_follow_the_seed():
    first, again, other = (
        make_member_outputs(ACCURACY, q=Q, random_state=seed) for seed in (0, 0, 1)
    )
    assert_array_equal(np.column_stack(first), np.column_stack(again))
    assert (first[1] != other[1]).any()
    y_true, y_pred = first
    assert_allclose((y_pred == y_true[:, None])[:500].mean(axis=0), ACCURACY, atol=0.06)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_members": 21}, "limit is 20 members"),
        ({"n_members": 1}, "at least 2"),
        ({"accuracy": 1}, "Q is undefined"),
        ({"accuracy": [0.6, 0, 0.6]}, "Q is undefined"),
        ({"q": 1.5}, r"q must lie in \[-1, 1\]"),
        ({"q": np.nan}, "q must lie"),
        ({"q": [0.1, 0.2, 0.3]}, r"shape \(3, 3\)"),
        ({"q": np.triu(np.full((3, 3), 0.5))}, "not symmetric"),
        ({"q": [[1, 1, 1], [1, 1, 0], [1, 0, 1]]}, "infeasible"),
        ({"n_samples": 0}, "n_samples must be"),
        ({"n_classes": 1}, "n_classes must be"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        make_member_outputs(**{"accuracy": 0.6, "n_members": 3, "q": 0, **change})


def test_refuses_outputs_that_cannot_fit():
    with pytest.raises(MemoryError, match="Lower n_samples"):
        make_member_outputs(0.6, 3, q=0, n_samples=10**13)
