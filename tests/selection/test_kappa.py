import numpy as np
import pytest

from skdiversity.selection import kappa_pruning
from skdiversity.selection._kappa import _prune
from tests.selection import reference as ref
from tests.selection.reference import make_pool, space_of

SURVEY = np.array(
    [[1, 0.9, 0.8, 0.6], [0.9, 1, 0.3, 0.1], [0.8, 0.3, 1, 0.9], [0.6, 0.1, 0.9, 1]]
)


def kappas_of(pool):
    members = range(pool.size)
    return np.array([[pool.kappa(i, j) for j in members] for i in members])


def test_the_example_in_kunchevas_survey():
    matrix = SURVEY.copy()
    assert kappa_pruning(matrix, 3, precomputed=True).tolist() == [1, 3, 2]
    assert kappa_pruning(matrix, 0.5, precomputed=True).tolist() == [1, 3]
    np.testing.assert_array_equal(matrix, SURVEY)


def test_the_last_place_goes_to_the_newcomer_least_like_the_chosen():
    kappas = [
        [1, 0, 0.9, 0.5],
        [0, 1, 0.6, 0.7],
        [0.9, 0.6, 1, 0.1],
        [0.5, 0.7, 0.1, 1],
    ]
    assert kappa_pruning(kappas, 3, precomputed=True).tolist() == [0, 1, 3]


@pytest.mark.parametrize("seed", range(20))
def test_tied_kappas(seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.integers(0, 6, (9, 9)) / 10 + rng.normal(0, 1e-15, (9, 9)), 1)
    order = ref.kappa_pruning(upper + upper.T, np.zeros(9))
    for size in 2, 5, 9:
        found = kappa_pruning(upper + upper.T, size, precomputed=True)
        assert found.tolist() == order[:size]


@pytest.mark.parametrize("rows", [False, True])
def test_from_labels(rows):
    pool = make_pool(0, rows=rows)
    found = kappa_pruning(pool.data[1], 5, sample_weight=pool.sample_weight)
    assert found.tolist() == ref.kappa_pruning(kappas_of(pool), np.zeros(7))[:5]


@pytest.mark.parametrize("seed", range(3))
def test_out_of_bag_with_errors_to_break_ties(seed):
    pool = make_pool(seed, rows=True, masked=True, stranger=True)
    expected = ref.kappa_pruning(kappas_of(pool), [pool.error(m) for m in range(7)])
    space = space_of(pool)
    kappas = space.pairwise("label_kappa")
    assert _prune(kappas, space.predictions.errors, 7).tolist() == expected


@pytest.mark.parametrize(
    "matrix",
    [SURVEY[:3], np.triu(SURVEY), SURVEY * 2, SURVEY * np.nan, [[1]], [["a"] * 2] * 2],
)
def test_bad_matrices(matrix):
    with pytest.raises(ValueError, match="symmetric matrix of kappas"):
        kappa_pruning(matrix, 2, precomputed=True)


def test_bad_arguments():
    with pytest.raises(ValueError, match="continuous"):
        kappa_pruning(SURVEY, 2)
    with pytest.raises(ValueError, match="out of range"):
        kappa_pruning(SURVEY, 5, precomputed=True)
    with pytest.raises(ValueError, match="Remove sample_weight"):
        kappa_pruning(SURVEY, 2, precomputed=True, sample_weight=np.ones(4))
    with pytest.raises(ValueError, match="True or False"):
        kappa_pruning(SURVEY, 2, precomputed="no")
