import numpy as np
import pytest

from skdiversity._synthetic import draw_labels


@pytest.mark.parametrize("n_draws", [1, 4, 50])
def test_counts_are_within_one_of_their_expectation_and_unbiased(n_draws):
    proba = np.tile([0.0, 0.13, 0.6, 0.27, 0.0], (4000, 1))
    rows, classes, counts = draw_labels(proba, n_draws, np.random.default_rng(0))
    table = np.zeros_like(proba)
    table[rows, classes] = counts
    assert (table.sum(axis=1) == n_draws).all()
    assert (np.abs(table - n_draws * proba) < 1).all()
    assert table.mean(axis=0) == pytest.approx(n_draws * proba[0], abs=0.03)
