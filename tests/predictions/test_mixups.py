import numpy as np
import pandas as pd
import polars as pl
import pytest

from skdiversity._predictions import check_predictions


def encoded(y, y_pred, labels=None):
    found = check_predictions(y, y_pred, labels=labels)
    return None if y is None else found.truth, found.codes, found.classes


@pytest.mark.parametrize(
    ("y", "predicted"),
    [
        (["a"], [0]),
        (["a", "b"], ["0", "1"]),
        ([10, 20], [0, 1]),
        ([10] * 10, [0] * 10),
        ([1, 2, 3], [0, 1, 2]),
        ([0, 1, 2], [1, 2, 3]),
        ([-1, 1, -1, 1], [0, 1, 0, 1]),
        ([1, 2, 4, 5], [0, 1, 3, 4]),
    ],
)
def test_codes_against_labels(y, predicted):
    with pytest.raises(ValueError, match="cannot be those of y_true"):
        encoded(y, np.transpose([predicted] * 2))


@pytest.mark.parametrize(
    ("y", "predicted"),
    [
        ([7], [1]),
        (["a"], ["b"]),
        ([1] * 50, [0] * 50),
        ([0, 2], [0, 1]),
        ([1, 2, 2], [0, 2, 2]),
        ([1, 2] * 20, [1] * 40),
        ([True, False], [1.0, 0.0]),
    ],
)
def test_honest_folds(y, predicted):
    truth, codes, classes = encoded(y, np.transpose([predicted] * 2))
    assert classes[truth].tolist() == y
    assert classes[codes[:, 1]].tolist() == predicted


def test_small_random_folds_are_rarely_refused():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(500):
        n, k = rng.integers(1, 12), rng.integers(2, 11)
        y = rng.integers(k, size=n)
        outputs = np.where(
            rng.random((n, 5)) < 0.6, y[:, None], rng.integers(k, size=(n, 5))
        )
        try:
            encoded(y, outputs)
        except ValueError:
            refused += 1
    assert refused <= 1


def test_labels_replace_the_guess():
    y, y_pred = [1, 2, 3], [[0, 0], [1, 1], [2, 2]]
    with pytest.raises(ValueError, match="codes"):
        encoded(y, y_pred, [2, 1, 0])  # 3 is not listed, so the doubt remains
    truth, codes, classes = encoded(y, y_pred, [2, 1, 0, 3])
    assert classes.tolist() == [2, 1, 0, 3]
    assert (truth.tolist(), codes[:, 0].tolist()) == ([1, 0, 3], [2, 1, 0])


@pytest.mark.parametrize(
    ("y", "y_pred", "labels", "message"),
    [
        ([0, 1], [0, 1], None, "make_diversity_scorer"),
        ([0, 1, 1], [[0, 1, 1]] * 2, None, "transposed"),
        (None, pl.DataFrame({"a": ["x"], "b": [1]}), None, "mixes"),
        (None, pd.DataFrame({"a": ["x"], "b": [1]}), None, "mixes"),
        ([0], [[0, 1]], [0, 1, 1], "each class once"),
        ([0], [[0, 2]], [0, 1], "not among"),
        ([0, 2], [[0, 2]] * 2, [0, 1], "not among"),
        (["a"], [[0, 1]], [0, 1], "cannot be those"),
        ([10, 20], [[0, 1]] * 2, [0, 1], "cannot be those"),
    ],
)
def test_bad_outputs(y, y_pred, labels, message):
    with pytest.raises(ValueError, match=message):
        encoded(y, y_pred, labels)
