import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skdiversity.artmap import FuzzyARTMAPClassifier
from skdiversity.ensemble._genotype.space import Space, corners, spread


@pytest.mark.parametrize(
    ("entry", "values"),
    [
        ((1, 5), [1.0, 2.0, 3.0, 5.0]),
        ([1, 5, "linear"], [1.0, 2.0, 3.0, 5.0]),
        ((0.01, 100, "log"), [0.01, 0.1, 1.0, 100.0]),
        ((1, 6, "int"), [1, 2, 4, 6]),
        ((1, 10_000, "log-int"), [1, 10, 100, 10_000]),
    ],
)
def test_scales(entry, values):
    space = Space({"C": entry}, SVC())
    decoded = [space.decode([at])["C"] for at in (0, 0.25, 0.5, 1)]
    assert decoded == pytest.approx(values)
    assert [type(value) for value in decoded] == [type(value) for value in values]
    assert (decoded[0], decoded[-1]) == (entry[0], entry[1])


def test_genotypes_stand_where_the_settings_do():
    space = Space({"degree": (1, 5, "int"), "C": (0.1, 10, "log")}, SVC())
    assert_allclose(
        space.realise(np.array([[0.3, 0.3], [1.2, -1]])), [[0.25, 0.3], [1, 0]]
    )
    assert_allclose(space.locate({"C": 10}), [0.5, 1])  # SVC's own degree is 3


def test_default_space_reaches_into_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), FuzzyARTMAPClassifier())
    assert Space(None, pipeline).decode([0.6, 0.5, 0.25, 1]) == pytest.approx(
        {
            "fuzzyartmapclassifier__choice": 1,
            "fuzzyartmapclassifier__learning_rate": 0.5,
            "fuzzyartmapclassifier__match_tracking": -0.5,
            "fuzzyartmapclassifier__vigilance": 1,
        }
    )


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (None, "Only fuzzy ARTMAP has a default"),
        ({}, "one or more ranges"),
        ([("C", 1, 2)], "must be a dict"),
        ({"c": (1, 2)}, r"names \['c'\].*'C'"),
        ({"C": [1, 10]}, "must be a tuple"),
        ({"C": 1}, "must be a tuple"),
        ({"C": (1, 10, 100)}, "Unknown scale"),
        ({"C": (2, 1)}, "high end"),
        ({"C": (1, 1)}, "high end"),
        ({"C": (1, np.inf)}, "high end"),
        ({"C": (0, 1, "log")}, "low end"),
        ({"kernel": ("rbf", "poly")}, "low end"),
        ({"degree": (1.5, 4, "int")}, "whole numbers"),
    ],
)
def test_bad_spaces(space, message):
    with pytest.raises(ValueError, match=message):
        Space(space, SVC())


@pytest.mark.parametrize("n_genes", [1, 2, 5])
def test_a_full_cube_has_every_corner(n_genes):
    found = corners(n_genes, 2**n_genes, np.random.RandomState(0))
    expected = itertools.product([-1, 1], repeat=n_genes)
    assert sorted(map(tuple, found)) == list(expected)


@pytest.mark.parametrize(("n_genes", "count"), [(4, 7), (5, 30), (40, 16), (500, 16)])
def test_part_of_a_cube_is_distinct_and_balanced(n_genes, count):
    found = corners(n_genes, count, np.random.RandomState(0))
    assert np.unique(found, axis=0).shape == (count, n_genes)
    assert_array_equal(abs(found), 1)
    assert_array_equal(abs(found.sum(axis=0)), count % 2)


def test_spread_fills_every_stratum():
    points = spread(3, 10, np.random.RandomState(0))
    assert_array_equal(np.sort(points * 10, axis=0).astype(int).T, [range(10)] * 3)
