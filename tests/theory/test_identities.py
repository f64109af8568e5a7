"""Facts that tie the measures to the theory of voting."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from skdiversity import metrics
from skdiversity.members import combine
from skdiversity.theory import enumerate_vote_distributions, make_member_outputs
from tests.metrics.reference import from_patterns


@pytest.fixture(scope="module")
def outputs():
    accuracy = [0.5, 0.6, 0.7, 0.8, 0.9]
    return make_member_outputs(
        accuracy, q=0.4, n_samples=200, n_classes=4, random_state=0
    )


def test_label_measures_follow_from_the_vote_shares(outputs):
    _, y_pred = outputs
    shares = np.eye(4)[y_pred].mean(axis=1)
    d = metrics.label_disagreement(None, y_pred)
    kohavi_wolpert = np.mean(1 - (shares**2).sum(axis=1)) / 2
    assert kohavi_wolpert == pytest.approx(d * 4 / 10)
    chance = (shares.mean(axis=0) ** 2).sum()
    assert metrics.fleiss_kappa(None, y_pred) == pytest.approx(1 - d / (1 - chance))


def test_agreement_beyond_chance_is_twice_the_determinant(outputs):
    a, b, c, d = (cell[0, 1] / 200 for cell in metrics.pair_counts(*outputs))
    chance = (a + b) * (a + c) + (b + d) * (c + d)
    kappa = metrics.pairwise_diversity(*outputs, "kappa")[0, 1]
    assert kappa * (1 - chance) == pytest.approx(2 * (a * d - b * c))


def test_the_root_of_disagreement_is_euclidean(outputs):
    _, y_pred = outputs
    points = np.eye(4)[y_pred.T].reshape(5, -1) / np.sqrt(2 * 200)
    d = metrics.pairwise_diversity(None, y_pred, "label_disagreement")
    np.testing.assert_allclose(np.sqrt(squareform(d)), pdist(points))


def test_no_predictions_give_the_kappa_matrix_of_the_survey():
    survey = squareform([0.9, 0.8, 0.6, 0.3, 0.1, 0.9]) + np.eye(4)
    assert np.linalg.eigvalsh(survey)[0] == pytest.approx(-0.067, abs=5e-4)
    every_member = np.array(list(product(range(3), repeat=4))).T
    for rows in combinations(range(4), 3):
        kappa = metrics.pairwise_diversity(None, every_member[[*rows]], "label_kappa")
        assert np.linalg.eigvalsh(kappa)[0] > -1e-9


def test_one_of_each_combination_of_votes_completes_to_six_right():
    _, y_pred, counts = enumerate_vote_distributions(0.6, 3, n_samples=10, ordered=True)
    (only,) = counts[(counts >= 1).all(axis=1)]
    assert only.tolist() == [1] * 7 + [3]
    assert only @ (y_pred.sum(axis=1) >= 2) == 6


def test_the_vote_of_five_mixed_members():
    once = dict.fromkeys(["11010", "10101", "01100", "10000", "00000"], 1)
    y, y_pred = from_patterns({"11111": 3, "11110": 2, **once})
    assert np.mean(combine(y_pred) == y) == 0.7
