import numpy as np
import pytest
from scipy.stats import binomtest, ttest_1samp

from skdiversity.scoring._comparison import Estimate, share_interval, sign_test
from skdiversity.scoring._size import smallest_size


def mean_of(values):
    """The jackknife of a mean, whose standard error is the textbook one."""
    return Estimate(values.mean(), (values.sum() - values) / (len(values) - 1))


def test_a_difference_of_means_gives_the_paired_t_test():
    a, b = np.random.RandomState(0).normal([[0.5], [0]], size=(2, 20))
    expected, gap = ttest_1samp(a - b, 0), mean_of(a) - mean_of(b)
    assert gap.p_value == pytest.approx(expected.pvalue)
    assert gap.value + gap.margin == pytest.approx(expected.confidence_interval().high)
    assert gap.exceeds(n_errors=expected.statistic - 0.01)
    assert not gap.exceeds(n_errors=expected.statistic + 0.01)
    assert not gap.exceeds(gap.value, n_errors=0.01)


def test_too_few_rows_show_no_difference():
    assert not Estimate(1.0, np.ones(1)).exceeds()


@pytest.mark.parametrize(
    ("passed", "span", "expected", "n_read"),
    [
        ([0, 1, 1, 0, 1, 1, 1], 2, 5, 7),
        ([0, 1, 1, 1, 0, 0, 0], 2, 2, 4),
        ([1, 0, 1, 1, 1, 0, 0], 2, None, 7),
        ([0, 1, 0, 1, 1, 1, 1], 1, 2, 2),
        ([1, 1, 1, 1, 1, 0, 1], np.inf, 7, 7),
    ],
)
def test_one_lucky_size_is_not_taken(passed, span, expected, n_read):
    trials = iter([(size, ok, size) for size, ok in enumerate(passed, 1)])
    assert smallest_size(trials, span) == expected
    assert len(list(trials)) == len(passed) - n_read


@pytest.mark.parametrize("hits", [0, 1, 17, 40])
def test_share_interval_is_clopper_pearson(hits):
    expected = tuple(binomtest(hits, 40).proportion_ci())
    assert share_interval(hits / 40, np.full(40, 0.025)) == pytest.approx(expected)


@pytest.mark.parametrize(("won", "lost"), [(0, 0), (1, 0), (4, 4), (9, 1), (2, 13)])
def test_sign_test_is_the_exact_sign_test(won, lost):
    first = np.repeat([True, False, True], [won, lost, 30 - won - lost])
    second = np.repeat([False, True, True], [won, lost, 30 - won - lost])
    (lead,), (p_value,) = sign_test(first, second[:, None], np.full(30, 1 / 30))
    assert lead == pytest.approx((won - lost) / 30)
    assert p_value == pytest.approx(binomtest(won, won + lost).pvalue if won else 1)
