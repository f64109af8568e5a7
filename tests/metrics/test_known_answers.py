"""Values worked out by hand or taken from Kuncheva's survey, and identities."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx  # noqa: PT013
from scipy.spatial.distance import jensenshannon, pdist
from scipy.stats import entropy
from sklearn.metrics import (
    cohen_kappa_score,
    confusion_matrix,
    matthews_corrcoef,
    mutual_info_score,
)

from skdiversity import metrics as m
from tests.metrics.reference import from_patterns, make_input

SUCCESS = {"000": 1, "011": 3, "101": 3, "110": 3}
FAILURE = {"111": 4, "001": 2, "010": 2, "100": 2}
INDEPENDENT = {
    "".join(bits): 3 ** bits.count("1") * 2 ** bits.count("0")
    for bits in product("01", repeat=3)
}
MIXED = {
    "11111": 3,
    "11110": 2,
    "11010": 1,
    "10101": 1,
    "01100": 1,
    "10000": 1,
    "00000": 1,
}


def pair(*cells):
    return from_patterns(dict(zip(["11", "10", "01", "00"], cells, strict=True)))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ((2, 3, 3, 7), (5 / 23, 1 / 10, 2 / 5, 7 / 15, 1 / 10, 0.0049340779, 6 / 7)),
        ((98, 1, 1, 0), (-1, -1 / 99, 1 / 50, 0, -1 / 99, 0.0001010118, np.inf)),
        ((5, 3, 1, 1), (1 / 4, 0.1020620726, 2 / 5, 1 / 10, 1 / 11, 0.0051316404, 4)),
    ],
)
def test_pair_tables(cells, expected):
    measures = (
        m.q_statistic,
        m.correlation,
        m.disagreement,
        m.double_fault,
        m.kappa,
        m.mutual_information,
        m.ratio_of_errors,
    )
    assert [f(*pair(*cells)) for f in measures] == approx(expected, abs=1e-10)
    assert tuple(table[0, 1] for table in m.pair_counts(*pair(*cells))) == cells


# fmt: off
ENSEMBLES = [
    (SUCCESS, (-1/2, 3/5, 9/10, 1/5, -1/4, 1/25, 3/4, 9/10), (3/10, 0)),
    (FAILURE, (1/3, 2/5, 3/5, 2/15, 1/6, 8/75, 1/2, 1/2), (0, 1/5)),
    (INDEPENDENT, (0, 12/25, 18/25, 4/25, 0, 2/25, 3/5, 36/49), (18/125, 12/125)),
    (MIXED, (2813/3900, 3/10, 9/20, 3/25, 67/192, 69/625, 5/12, 17/28), (3/25, 3/50)),
]
# fmt: on


@pytest.mark.parametrize(("patterns", "expected", "good_bad"), ENSEMBLES)
def test_ensembles(patterns, expected, good_bad):
    measures = (
        m.q_statistic,
        m.disagreement,
        m.entropy,
        m.kohavi_wolpert,
        m.interrater_agreement,
        m.difficulty,
        m.generalized_diversity,
        m.coincident_failure,
    )
    assert [f(*from_patterns(patterns)) for f in measures] == approx(
        expected, abs=1e-12
    )
    assert m.good_bad_diversity(*from_patterns(patterns)) == approx(good_bad)


def test_all_tables_of_eight_rows_agree_with_scikit_learn():
    tables = [cells for cells in product(range(9), repeat=4) if sum(cells) == 8]
    assert len(tables) == 165
    for cells in tables:
        y, outputs = pair(*cells)
        assert m.mutual_information(y, outputs) == approx(mutual_info_score(*outputs.T))
        if outputs.std(axis=0).all():
            assert m.correlation(y, outputs) == approx(matthews_corrcoef(*outputs.T))
        if outputs.std():
            assert m.kappa(y, outputs) == approx(cohen_kappa_score(*outputs.T))


def test_label_table():
    table = np.array([[2, 2, 0], [0, 3, 0], [1, 0, 2]])
    outputs = np.array(list(np.ndindex(3, 3))).repeat(table.ravel(), axis=0)
    assert_array_equal(m.coincidence_matrix(*outputs.T), table)
    assert_allclose(m.coincidence_matrix(*outputs.T, normalize=True), table / 10)
    assert m.label_disagreement(None, outputs) == approx(0.3)
    assert m.label_kappa(None, outputs) == approx(37 / 67)
    assert m.label_mutual_information(None, outputs) == approx(0.5614398914)


@pytest.mark.parametrize("masked", [False, True])
def test_label_information_of_pools_too_large_for_all_tables(masked):
    rng = np.random.default_rng(0)
    outputs = rng.integers(10, size=(700, 300))
    mask = rng.random(outputs.shape) < (0.8 if masked else 1)
    matrix = m.pairwise_diversity(
        None, outputs, measure="label_mutual_information", mask=mask if masked else None
    )
    for i, j in [(0, 0), (0, 299), (298, 299), *rng.integers(300, size=(20, 2))]:
        both = outputs[mask[:, i] & mask[:, j]]
        assert matrix[i, j] == approx(mutual_info_score(both[:, i], both[:, j]))


@pytest.mark.parametrize("n_classes", [5, 40, 400])
def test_labels_agree_with_scikit_learn(n_classes):
    _, outputs = make_input(m.MEASURES["kappa"], 2000, 2, n_classes)
    assert m.label_mutual_information(None, outputs) == approx(
        mutual_info_score(*outputs.T)
    )
    options = {
        "sample_weight": np.linspace(0, 1, 2000),
        "labels": np.arange(n_classes)[::-1],
    }
    assert_allclose(
        m.coincidence_matrix(*outputs.T, **options),
        confusion_matrix(*outputs.T, **options),
    )


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ([0], {}, "same rows"),
        (["a", "b"], {}, "mixes"),
        ([0, 2], {"labels": [0, 1]}, "not among"),
    ],
)
def test_bad_coincidence_input(second, options, message):
    with pytest.raises(ValueError, match=message):
        m.coincidence_matrix([0, 1], second, **options)


@pytest.mark.parametrize("L", [2, 3, 8])
def test_identities(L):
    data = y, outputs = make_input(m.MEASURES["kappa"], n_members=L)
    p = (outputs == y[:, None]).mean()
    e, D, K = 1 - p, m.disagreement(*data), m.interrater_agreement(*data)
    assert m.kohavi_wolpert(*data) == approx(D * (L - 1) / (2 * L))
    assert approx(1 - D / (2 * p * e)) == K
    assert m.difficulty(*data) == approx(p * e - m.kohavi_wolpert(*data))
    assert m.double_fault(*data) == approx(e - D / 2)
    assert m.generalized_diversity(*data) == approx(D / (2 * e)) == p * (1 - K)
    if L < 4:
        assert m.entropy(*data) == approx(D * L / 2)
    kappa, rho, q = (
        abs(m.pairwise_diversity(*data, f))
        for f in (m.kappa, m.correlation, m.q_statistic)
    )
    assert (kappa <= rho + 1e-12).all()
    assert (rho <= q + 1e-12).all()


def test_probability_identities():
    y, proba = make_input(m.MEASURES["ambiguity"])
    target = np.eye(3)[y]
    members = ((proba - target[:, None]) ** 2).sum(axis=2).mean()
    ensemble = ((proba.mean(axis=1) - target) ** 2).sum(axis=1).mean()
    distance = np.mean([pdist(row, "sqeuclidean") for row in proba])
    assert m.ambiguity(y, proba) == approx(members - ensemble) == distance * 4 / 10
    expected = (jensenshannon(proba[:, 0], proba[:, 1], axis=1) ** 2).mean()
    assert m.jensen_shannon(y, proba[:, :2]) == approx(expected)


def test_identical_members():
    data = from_patterns({"111": 7, "000": 3})
    for f in (
        m.q_statistic,
        m.correlation,
        m.kappa,
        m.interrater_agreement,
        m.label_kappa,
    ):
        assert f(*data) == 1
    for f in (
        m.disagreement,
        m.entropy,
        m.kohavi_wolpert,
        m.generalized_diversity,
        m.coincident_failure,
    ):
        assert f(*data) == 0
    assert m.double_fault(*data) == approx(0.3)
    assert m.difficulty(*data) == approx(0.21)
    assert m.mutual_information(*data) == approx(entropy([7, 3]))
    proba = make_input(m.MEASURES["ambiguity"])[1][:, [0, 0, 0]]
    assert m.ambiguity(None, proba) == m.jensen_shannon(None, proba) == 0


@pytest.mark.parametrize("weight", [1, 0.1])
@pytest.mark.parametrize(
    ("name", "patterns", "expected"),
    [
        *product(
            ["q_statistic", "correlation", "kappa", "label_kappa"],
            [{"11": 3}, {"00": 3}],
            [1],
        ),
        *product(["q_statistic", "correlation"], [{"11": 2, "10": 1}, {"10": 3}], [0]),
        *product(["interrater_agreement", "fleiss_kappa"], [{"11": 3}, {"00": 3}], [1]),
        *product(
            [
                "generalized_diversity",
                "coincident_failure",
                "ratio_of_errors",
                "label_ratio_of_errors",
            ],
            [{"11": 3}],
            [0],
        ),
        ("ratio_of_errors", {"10": 3}, np.inf),
        ("proba_correlation", {"11": 3}, 1),
        ("proba_correlation", {"10": 3}, 0),
        ("proba_correlation", {"11": 2, "10": 1}, 0),
    ],
)
def test_undefined_values(name, patterns, expected, weight):
    # Rows of weight zero come first, and would make every value defined.
    y, outputs = map(
        np.concatenate, zip(pair(1, 1, 1, 1), from_patterns(patterns), strict=True)
    )
    w, measure = [0] * 4 + [weight] * 3, m.MEASURES[name]
    if measure.output == "proba":
        outputs = np.array([[0.3, 0.7], [0.9, 0.1]])[outputs]
    assert measure.function(y, outputs, sample_weight=w) == expected
    assert np.isnan(measure.function(y, outputs, sample_weight=w, undefined="nan"))


def test_tiny_weights_are_not_lost_to_rounding():
    # Late in boosting, weights span many orders of magnitude.
    y, outputs = pair(1, 1, 1, 1)
    w = [1, 1e-30, 1e-30, 3e-60]
    assert m.q_statistic(y, outputs, sample_weight=w) == approx((3 - 1) / (3 + 1))
    w = [1, 1e-30, 1e-30, 2e-30]
    assert m.kappa(y, outputs, sample_weight=w) == approx(2 / 3)
    assert m.label_kappa(y, outputs, sample_weight=w) == approx(2 / 3)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(1, 2), (513, 300), (40_001, 7)])
def test_pair_counts_equal_matrix_products(shape, weighted, order):
    rng = np.random.default_rng(0)
    right = np.asarray(rng.random(shape) < 0.6, order=order)
    w = np.ones(shape[0])
    w[-1] = 0.5 if weighted else 1  # whole and real weights, in different chunks
    found = m.pair_counts(np.ones(shape[0], bool), right, sample_weight=w)
    for table, (first, second) in zip(
        found, product([right, ~right], repeat=2), strict=True
    ):
        assert_array_equal(table, (first.T * w) @ second)


def test_genotypes_on_a_cube():
    cube = np.array([(0, 0, 0, 0), *product([-0.2, 0.2], repeat=4)]) + 0.5
    expected = 0.2 * (16 + 12 * 2**0.5 + 8 * 3**0.5) / 17
    assert m.genotype_diversity(cube) == approx(expected)
    bounds = np.array([(0, 1), (0, 100), (-1, 1), (5, 6)])
    assert m.genotype_diversity(
        bounds[:, 0] + cube * np.ptp(bounds, axis=1), bounds
    ) == approx(expected)
    many = np.random.default_rng(0).random((700, 3))
    assert m.genotype_diversity(many) == approx(pdist(many).mean())
    assert m.genotype_diversity(many, indicator="diameter") == approx(pdist(many).max())


@pytest.mark.parametrize(
    ("indicator", "whole", "first_three"),
    [
        ("pairwise", (2 * 3 + 2 * 4 + 2 * 5) / 6, 4),
        ("centroid", 2.5, (5 + 73**0.5 + 52**0.5) / 9),
        ("nearest", 3, 10 / 3),
        ("diameter", 5, 5),
    ],
)
def test_genotype_indicators_on_a_rectangle(indicator, whole, first_three):
    corners = np.array([(0, 0), (3, 0), (0, 4), (3, 4)])
    assert m.genotype_diversity(corners, indicator=indicator) == approx(whole)
    assert m.genotype_diversity([[0.1, 0.7]] * 3, indicator=indicator) == 0
    # The last corner is alone at its optimum, and the third optimum has nobody.
    optima, bounds = [(1, 1), (4, 5), (10, 10)], [(0, 10)] * 2
    local = m.local_genotype_diversity(corners, optima, bounds, indicator=indicator)
    assert local == approx([first_three / 10, 0, 0])


def test_bad_indicators_and_optima():
    points = pd.DataFrame({"a": [0, 1], "b": [1, 1]})
    with pytest.raises(ValueError, match=r"Unknown indicator 'far'.*'diameter'"):
        m.genotype_diversity(points, indicator="far")
    for optima, message in [
        ([[0]], "1 columns"),
        ([[0, 2]], "contain every optimum"),
        (points[["b", "a"]], "in order"),
    ]:
        with pytest.raises(ValueError, match=message):
            m.local_genotype_diversity(points, optima, [(0, 1)] * 2)


@pytest.mark.parametrize(
    ("genotypes", "bounds", "message"),
    [
        ([[0, 1]], None, "two members"),
        ([[0], [np.nan]], None, "NaN"),
        ([[0], [1]], [(0, 1), (0, 1)], "one .low, high. pair"),
        ([[0], [2]], [(0, 1)], "outside its bounds"),
        ([[0], [1]], [(1, 0)], "outside its bounds"),
    ],
)
def test_bad_genotypes(genotypes, bounds, message):
    with pytest.raises(ValueError, match=message):
        m.genotype_diversity(genotypes, bounds)
