import functools
from collections import Counter
from itertools import combinations, permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdiversity.metrics import q_statistic
from skdiversity.theory import enumerate_vote_distributions
from tests.theory.reference import majority, mean_q


@functools.cache
def survey(n_samples, ordered=False):
    """Return the rows won by the vote, and mean Q, of three members at p = 0.6."""
    _, y_pred, counts = enumerate_vote_distributions(
        0.6, 3, n_samples=n_samples, ordered=ordered
    )
    return counts @ majority(y_pred), mean_q(y_pred, counts)


@pytest.mark.parametrize(
    ("n_samples", "unordered", "ordered", "lowest_q", "correlation"),
    [
        (10, 28, 77, -2 / 3, -0.4627),
        (30, 563, 2321, -21 / 29, -0.4996),
        (100, 36151, 189641, -0.72355, -0.5245),
    ],
)
def test_sizes_and_q(n_samples, unordered, ordered, lowest_q, correlation):
    won, q = survey(n_samples)
    assert len(won) == unordered
    assert len(survey(n_samples, True)[0]) == ordered
    assert q.min() == pytest.approx(lowest_q, abs=5e-6)
    assert np.corrcoef(q, won)[0, 1] == pytest.approx(correlation, abs=5e-5)


@pytest.mark.parametrize(
    ("n_samples", "ordered", "expected"),
    [
        (10, False, [1, 4, 11, 7, 4, 1]),
        (10, True, [1, 10, 35, 20, 10, 1]),
        (30, False, [1, 23, 102, 53, 23, 1]),
        (100, False, [1, 358, 2282, 1041, 358, 1]),
    ],
)
def test_frequencies_of_vote_accuracy(n_samples, ordered, expected):
    won, _ = survey(n_samples, ordered)
    assert np.bincount(won)[4 * n_samples // 10 :: n_samples // 10].tolist() == expected


def test_q_against_accuracy_for_100_objects():
    won, q = survey(100)
    groups = [q[won == n] for n in range(40, 100, 10)]
    lowest = [1 / 3, -1 / 24, -1 / 3, -1 / 2, -0.7235, -1 / 2]
    assert_allclose([g.min() for g in groups], lowest, atol=1e-4)
    assert_allclose([g.max() for g in groups], [1 / 3, 7 / 8, 1, 7 / 8, 1 / 3, -1 / 2])
    assert np.bincount(np.sign(won - 60) + 1).tolist() == [11270, 2282, 22599]
    assert won[q < -1 / 3 - 1e-12].min() > 60
    near_zero = won[np.abs(q) < 0.05]
    assert (near_zero.min(), near_zero.max()) == (48, 84)


def test_ordering_the_objects_too_gives_210_cubed():
    *_, counts = enumerate_vote_distributions(0.6, 3, n_samples=10, ordered=True)
    factorial = np.cumprod([1, *range(1, 11)])
    assert (factorial[10] // factorial[counts].prod(axis=1)).sum() == 9_261_000


def test_three_members_right_on_5_of_15_vote_from_0_to_7():
    _, y_pred, counts = enumerate_vote_distributions(5 / 15, 3, n_samples=15)
    assert set(counts @ majority(y_pred)) == set(range(8))


@pytest.mark.parametrize(
    ("n_right", "n_samples"),
    [
        ((2, 3), 5),
        ((2, 3, 2), 5),
        ((0, 4, 1), 4),
        ((2, 2, 2, 2), 4),
        ((1, 2, 1, 2, 1), 3),
    ],
)
def test_equals_brute_force(n_right, n_samples):
    n_members = len(n_right)
    cells = list(product([0, 1], repeat=n_members))

    def histogram(members):
        seen = Counter(tuple(row in m for m in members) for row in range(n_samples))
        return tuple(seen[cell] for cell in cells)

    ensembles = list(product(*(combinations(range(n_samples), n) for n in n_right)))
    ordered = {histogram(members): members for members in ensembles}
    unordered = {
        min(
            histogram(m) for m in permutations(members) if tuple(map(len, m)) == n_right
        )
        for members in ordered.values()
    }
    for flag, expected in [(True, ordered), (False, unordered)]:
        *_, counts = enumerate_vote_distributions(
            np.divide(n_right, n_samples), n_samples=n_samples, ordered=flag
        )
        assert sorted(map(tuple, counts.tolist())) == sorted(expected)


@pytest.mark.parametrize("n_samples", [255, 260, 70_000])
def test_large_counts_do_not_overflow(n_samples):
    _, y_pred, counts = enumerate_vote_distributions([0.8, 0.6], n_samples=n_samples)
    assert len(counts) == n_samples // 5 + 1
    assert (counts.sum(axis=1) == n_samples).all()
    assert (counts @ y_pred * 5 == [4 * n_samples, 3 * n_samples]).all()


def test_counts_are_sample_weights():
    y_true, y_pred, counts = enumerate_vote_distributions(0.6, 3, n_samples=10)
    values = [q_statistic(y_true, y_pred, sample_weight=row) for row in counts]
    assert_allclose(values, mean_q(y_pred, counts), atol=1e-12)


@pytest.mark.parametrize(
    ("n_members", "n_samples"), [(3, 200), (3, 10**6), (2, 10**30), (6, 100), (7, 5)]
)
def test_refuses_past_the_limit(n_members, n_samples):
    with pytest.raises(ValueError, match="2,000,000 distributions"):
        enumerate_vote_distributions(0.6, n_members, n_samples=n_samples)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_samples": 7}, "multiple of 1/7"),
        ({"n_samples": 0}, "n_samples must be"),
        ({"n_samples": 10, "ordered": "no"}, "True or False"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        enumerate_vote_distributions(0.6, 3, **options)
