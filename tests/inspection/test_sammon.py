import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from skdiversity.inspection._plot.sammon import sammon


def stress_of(distances, points):
    d, e = squareform(distances), pdist(points)
    return ((d - e)[d > 0] ** 2 / d[d > 0]).sum() / d.sum()


@pytest.mark.parametrize("side", [1, 1e-4])
def test_four_equidistant_points_become_a_square(side):
    _, stress = sammon(side * (1 - np.eye(4)))
    assert stress == pytest.approx((3 - 2 * np.sqrt(2)) / 6, abs=1e-7)


@pytest.mark.parametrize("shape", [(2, 2), (3, 2), (6, 1), (50, 2)])
def test_points_in_a_plane_keep_their_distances(shape):
    distances = pdist(np.random.RandomState(0).rand(*shape))
    points, stress = sammon(squareform(distances))
    np.testing.assert_allclose(pdist(points), distances, atol=1e-3)
    assert stress < 1e-6


def test_duplicates_share_a_point_and_count_in_the_stress():
    source = np.random.RandomState(0).rand(8, 6)[[*range(8), 0, 0, 3]]
    distances = squareform(pdist(source))
    points, stress = sammon(distances)
    np.testing.assert_array_equal(points[8:], points[[0, 0, 3]])
    assert stress == pytest.approx(stress_of(distances, points))
    assert 0 < stress < stress_of(distances, points * 1.01)


def test_identical_points():
    points, stress = sammon(np.zeros((4, 4)))
    assert (points.tolist(), stress) == ([[0, 0]] * 4, 0)
