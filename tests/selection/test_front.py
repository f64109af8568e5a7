from fractions import Fraction

import numpy as np
import pytest

from skdiversity.selection import _front, kappa_error_front
from skdiversity.selection._front import _peel, front_pairs
from tests.selection import reference as ref
from tests.selection.reference import make_pool, space_of

frontiers = pytest.mark.parametrize("frontier", ["pareto", "hull"])


@pytest.fixture(autouse=True, params=[4, 1000])
def pairs_in_a_batch(request, monkeypatch):
    monkeypatch.setattr(_front, "IN_CACHE", 8 * request.param)


@pytest.mark.parametrize(
    ("points", "pareto", "hull"),
    [
        ([(0.5, 0.1), (0.3, 0.35), (0, 0.4)], [2, 1, 0], [2, 0]),
        ([(0.2, 0.3)], [0], [0]),
        ([(0.2, 0.3)] * 3, [0, 1, 2], [0, 1, 2]),
        ([(0.1, 0.3), (0.2, 0.2), (0.3, 0.1)], [0, 1, 2], [0, 1, 2]),
        ([(0.1, 0.3), (0.1, 0.2), (0.4, 0.2)], [1], [1]),
        ([(0.1 + 0.2, 0.1), (0.3, 0.2)], [0], [0]),
        ([], [], []),
    ],
)
def test_known_fronts(points, pareto, hull):
    kappa, error = np.reshape(points, (-1, 2)).T
    assert front_pairs(kappa, error, "pareto").tolist() == pareto
    assert front_pairs(kappa, error, "hull").tolist() == hull


@frontiers
@pytest.mark.parametrize("seed", range(20))
def test_points_on_a_grid_against_exact_fractions(frontier, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 9, 25)
    y = 9 - x + rng.integers(0, 3, 25)
    exact = {i: (Fraction(int(x[i])), Fraction(int(y[i]))) for i in range(25)}
    found = front_pairs(x / 21, y / 13, frontier)
    assert sorted(found) == ref.front(exact, frontier, eps=0)
    assert (np.diff(x[found]) >= 0).all()


@frontiers
@pytest.mark.parametrize("seed", range(4))
def test_successive_fronts(frontier, seed):
    pool = make_pool(seed, size=10, rows=seed % 2)
    first, *_, everyone = ref.fronts(pool, frontier)
    options = {"frontier": frontier, "sample_weight": pool.sample_weight}
    assert kappa_error_front(*pool.data, **options).tolist() == first
    for size in 2, 7, 10:
        found = kappa_error_front(*pool.data, n_members=size, **options)
        assert found.tolist() == everyone[:size]


@frontiers
def test_out_of_bag(frontier):
    pool = make_pool(0, size=9, rows=True, masked=True, stranger=True)
    predictions = space_of(pool).predictions
    found = _peel(predictions, "label_kappa", predictions.errors, 9, frontier)
    assert found.tolist() == ref.fronts(pool, frontier)[-1]


@frontiers
def test_identical_members_all_lie_on_the_front(frontier):
    y = np.arange(6) % 2
    found = kappa_error_front(y, np.tile(y[:, None], 4), frontier=frontier)
    assert found.tolist() == [0, 1, 2, 3]


def test_no_sort_takes_all_the_pairs(monkeypatch):
    rng, lexsort, lengths = np.random.default_rng(0), np.lexsort, []

    def spy(keys):
        lengths.append(len(keys[0]))
        return lexsort(keys)

    monkeypatch.setattr(_front, "IN_CACHE", 8000)
    monkeypatch.setattr(np, "lexsort", spy)
    kappa_error_front(rng.integers(0, 3, 200), rng.integers(0, 3, (200, 200)))
    assert 0 < max(lengths) <= 1000  # of 19,900


def test_bad_arguments():
    y, outputs = make_pool(0).data
    with pytest.raises(ValueError, match="'pareto', 'hull'"):
        kappa_error_front(y, outputs, frontier="convex")
    with pytest.raises(ValueError, match="out of range"):
        kappa_error_front(y, outputs, n_members=8)
    with pytest.raises(ValueError, match="y_true"):
        kappa_error_front(None, outputs)
    with pytest.raises(ValueError, match="cannot be those of y_true"):
        kappa_error_front(y, make_pool(0).codes)
