from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdiversity.theory import kappa_error_bound


def lowest_kappas(cells, n_samples, error_of):
    """Search all tables of a pair; return each mean error and its lowest kappa."""
    rows = np.array(list(combinations_with_replacement(cells, n_samples)))
    agreement = (rows[..., 0] == rows[..., 1]).mean(axis=1)
    shares = (rows[..., None] == np.unique(cells)).mean(axis=1)
    chance = (shares[:, 0] * shares[:, 1]).sum(axis=1)
    defined = chance < 1
    kappa = (agreement - chance)[defined] / (1 - chance[defined])
    error = error_of(rows)[defined].mean(axis=(1, 2))
    levels = np.unique(error)
    return levels, np.array([kappa[error == level].min() for level in levels])


def test_known_answers():
    errors = [0, 0.01, 0.2, 0.5, 0.8, 1]
    assert_allclose(kappa_error_bound(errors), [0, -1 / 99, -0.25, -1, -0.25, 0])
    label = kappa_error_bound(errors, output="label")
    assert_allclose(label, [0, -1 / 99, -0.25, -1, -1, -1])


def test_oracle_bound_holds_and_is_tight():
    error, kappa = lowest_kappas(list(product([0, 1], repeat=2)), 20, lambda r: r == 0)
    assert (kappa >= kappa_error_bound(error) - 1e-12).all()
    # It is met when both members make the same whole number of errors.
    assert_allclose(kappa[1::2], kappa_error_bound(error[1::2]))


@pytest.mark.parametrize(("n_classes", "output"), [(2, "oracle"), (3, "label")])
def test_label_bound_holds_and_is_reached(n_classes, output):
    cells = list(product(range(n_classes), repeat=3))  # two members, then the truth
    error, kappa = lowest_kappas(cells, 4, lambda r: r[..., :2] != r[..., 2:])
    bound = kappa_error_bound(error, output=output)
    assert (kappa >= bound - 1e-12).all()
    assert_allclose(kappa[2:-1:2], bound[2:-1:2])


def test_keeps_the_shape():
    assert type(kappa_error_bound(0.2)) is float
    assert kappa_error_bound(np.full((2, 3), 0.2)).shape == (2, 3)
    assert kappa_error_bound([]).shape == (0,)


@pytest.mark.parametrize("error", [-0.1, 20, [0.1, np.nan]])
def test_bad_error(error):
    with pytest.raises(ValueError, match=r"error must lie in \[0, 1\]"):
        kappa_error_bound(error)


def test_bad_output():
    with pytest.raises(ValueError, match="'oracle', 'label'"):
        kappa_error_bound(0.1, output="proba")
