import numpy as np
import pytest

from skdiversity.inspection._report.bootstrap import (
    MAIN_MEASURES,
    bootstrap_margins,
)
from skdiversity.metrics import MEASURES


def draw(rng, n_rows, n_members=7):
    """Draw errors that gather on hard rows, as real ones do."""
    return rng.rand(n_rows, n_members) < rng.beta(0.6, 2.5, (n_rows, 1))


def values(wrong, weights=None):
    y, options = np.zeros(len(wrong), int), {"labels": [0, 1], "sample_weight": weights}
    found = [
        MEASURES[m].function(y, wrong.astype(int), **options) for m in MAIN_MEASURES
    ]
    return np.array([1 - np.average(wrong.mean(axis=1), weights=weights), *found])


@pytest.mark.parametrize("weighted", [False, True])
def test_margins_match_the_spread_over_fresh_samples(weighted):
    rng = np.random.RandomState(0)

    def sample():
        w = rng.exponential(size=600) if weighted else np.ones(600)
        return draw(rng, 600), w / w.sum()

    truth = values(draw(rng, 200_000))
    misses = np.abs([values(*sample()) - truth for _ in range(250)])
    margins = [list(bootstrap_margins(*sample(), rng).values()) for _ in range(12)]
    ratio = np.mean(margins, axis=0) / np.quantile(misses, 0.95, axis=0)
    assert ((ratio > 0.85) & (ratio < 1.35)).all(), ratio


def test_no_margins_from_a_handful_of_errors():
    wrong = np.zeros((500, 4), dtype=bool)
    wrong[:19] = True
    assert bootstrap_margins(wrong, np.ones(500), np.random.RandomState(0)) == {}
