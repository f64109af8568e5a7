import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import binom

from skdiversity.theory import independent_vote_accuracy, majority_vote_limits
from tests.theory.reference import limits_by_linear_programming, majority, votes

BOTH = [independent_vote_accuracy, majority_vote_limits]


@pytest.mark.parametrize(
    ("p", "n_members", "expected"),
    [(0.6, 3, 81 / 125), (0.6, 1, 0.6), (0.6, 2, 0.36), (0, 5, 0), (1, 4, 1)],
)
def test_independent_known_answers(p, n_members, expected):
    assert independent_vote_accuracy(p, n_members) == pytest.approx(expected)


@pytest.mark.parametrize("n_members", range(1, 9))
def test_independent_equals_a_sum_over_all_votes(n_members):
    p = np.random.RandomState(n_members).choice([0.1, 0.55, 0.7, 0.9, 1], n_members)
    table = votes(n_members)
    expected = np.where(table, p, 1 - p).prod(axis=1) @ majority(table)
    assert independent_vote_accuracy(p) == pytest.approx(expected)


@pytest.mark.parametrize("p", [0.4, 0.505])
def test_independent_keeps_its_digits_for_many_unequal_members(p):
    nearly_equal = p + np.linspace(-1e-9, 1e-9, 2001)
    expected = binom.sf(1000, 2001, p)
    assert independent_vote_accuracy(nearly_equal) == pytest.approx(
        expected, abs=0, rel=1e-8
    )


def test_limits_known_answers():
    assert majority_vote_limits(0.6, 3) == pytest.approx((0.4, 0.9))
    assert majority_vote_limits(5 / 15, 3) == pytest.approx((0, 0.5))
    limits = majority_vote_limits([0.56, 0.58, 0.6, 0.6, 0.62])
    assert limits == pytest.approx((0.32, 0.986667), abs=1e-6)


@pytest.mark.parametrize("n_members", range(1, 8))
def test_limits_equal_linear_programming(n_members):
    rng = np.random.RandomState(n_members)
    cases = [np.full(n_members, p) for p in (0, 0.3, 0.5, 0.6, 0.9, 1)]
    cases += [rng.beta(a, b, n_members) for a, b in [(1, 1), (0.3, 0.3), (4, 2)] * 6]
    for p in cases:
        lower, upper = majority_vote_limits(p)
        expected = limits_by_linear_programming(p)
        assert (lower, upper) == pytest.approx(expected, abs=1e-6)
        assert lower - 1e-12 <= independent_vote_accuracy(p) <= upper + 1e-12


@pytest.mark.parametrize("function", BOTH)
@pytest.mark.parametrize("container", [tuple, np.array, pd.Series, pl.Series])
def test_containers(function, container):
    p = [0.8, 0.6, 0.7]
    given = container(p)
    assert function(given) == function(p, 3)
    assert list(given) == p


@pytest.mark.parametrize("function", BOTH)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0.6,), "Pass n_members"),
        ((60, 3), "not percentages"),
        (([0.6, np.nan],), "missing"),
        (([0.6, None],), "missing"),
        (("0.6", 3), "must be a number"),
        (([True, False],), "must be a number"),
        (([[0.6], [0.6, 0.7]],), "regular array"),
        (([],), "flat list"),
        (([[0.6, 0.7]],), "flat list"),
        (([0.6, 0.7], 3), "lists 2 members"),
        ((0.6, 0), "n_members must be"),
        ((0.6, 2.5), "n_members must be"),
    ],
)
def test_bad_input(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
