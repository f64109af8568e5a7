"""Alpha on a scale, each row's disagreement, and the effective number of members."""

from functools import partial
from itertools import permutations

import krippendorff
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context

from skdiversity.metrics import (
    correlation,
    effective_members,
    get_measure,
    krippendorff_alpha,
    label_disagreement,
    row_disagreement,
)

pytestmark = pytest.mark.filterwarnings("error")
rng = np.random.default_rng(0)
STEPS = (rng.integers(4, size=(80, 1)) + rng.integers(-1, 2, (80, 5))).clip(0, 3)
STARS = np.array([1, 2, 5, 20])[STEPS]
MASK = rng.random(STARS.shape) < 0.5
GAPPY = np.where(MASK, STARS, np.nan)
WORDS = ["poor", "fair", "good", "best"]
TEXT = pd.DataFrame(np.where(MASK, np.array(WORDS)[STEPS], None))
on_scales = pytest.mark.parametrize("level", ["ordinal", "interval"])


@on_scales
@pytest.mark.parametrize("repeats", [None, rng.integers(4, size=80)])
@pytest.mark.parametrize("votes", [STARS, GAPPY, GAPPY / 8 + 1e6])
def test_alpha_equals_the_krippendorff_package(level, repeats, votes):
    rows = votes if repeats is None else votes.repeat(repeats, axis=0)
    expected = krippendorff.alpha(rows.T, level_of_measurement=level)
    with config_context(working_memory=1e-3):
        found = krippendorff_alpha(
            None, votes, level=level, mask="notna", sample_weight=repeats
        )
    assert found == pytest.approx(expected, abs=1e-12)


@on_scales
def test_labels_give_the_scale(level):
    alpha = partial(krippendorff_alpha, level=level)
    expected = pytest.approx(krippendorff.alpha(GAPPY.T, level_of_measurement=level))
    assert alpha(None, GAPPY, mask="notna", labels=[1, 2, 3, 5, 20]) == expected
    assert get_measure(alpha)(None, GAPPY, mask="notna") == expected
    if level == "ordinal":
        assert alpha(None, TEXT, mask="notna", labels=WORDS) == expected
    assert alpha(None, [[3, 3], [3, 3]]) == 1
    assert np.isnan(alpha(None, [[3, 3], [3, 3]], undefined="nan"))


@pytest.mark.parametrize(
    ("votes", "options", "message"),
    [
        (TEXT, {"level": "ordinal"}, "no order of its own"),
        (TEXT, {"level": "interval", "labels": WORDS}, "not numbers"),
        (TEXT, {"level": "ordinal", "labels": WORDS[1:]}, "'poor'"),
        (GAPPY, {"level": "ratio"}, "'interval'"),
        (GAPPY, {"level": "interval", "mask": None}, "NaN"),
        (np.ones((4, 2, 2)) / 2, {"level": "interval"}, "argmax"),
        ([[1, None], [None, 2]], {"level": "ordinal"}, "No row has answers from two"),
    ],
)
def test_bad_scales(votes, options, message):
    with pytest.raises(ValueError, match=message):
        krippendorff_alpha(None, votes, **{"mask": "notna", **options})


@pytest.mark.parametrize(
    ("level", "distance"),
    [("nominal", lambda a, b: a != b), ("interval", lambda a, b: (a - b) ** 2)],
)
def test_each_row_s_disagreement(level, distance):
    expected = [
        np.mean([distance(*two) for two in permutations(row[said], 2)] or np.nan)
        for row, said in zip(STARS, MASK, strict=True)
    ]
    found = row_disagreement(GAPPY, level=level, mask="notna")
    assert_allclose(found, expected, rtol=1e-12)  # a unanimous row gives exactly 0


def test_rows_add_up_to_the_measure():
    assert row_disagreement(STARS).mean() == pytest.approx(
        label_disagreement(None, STARS)
    )
    # Of four votes, the ranks of "poor", "fair" and "best" are 1/4, 5/8 and 7/8.
    votes = [["poor", "best"], ["poor", "fair"]]
    found = row_disagreement(votes, level="ordinal", labels=WORDS)
    assert_allclose(found, [(5 / 8) ** 2, (3 / 8) ** 2])


def test_effective_members_counts_independent_sources():
    right = 1 * (np.random.default_rng(1).random((20_000, 4)) < [0.6, 0.7, 0.8, 0.9])
    y, copies = np.ones(len(right)), np.tile(right, 75)
    assert effective_members(y, right) == pytest.approx(4, rel=0.03)
    y, copies = y[:500], copies[:500]
    expected = 300 / (1 + 299 * correlation(y, copies))
    assert effective_members(y, copies) == pytest.approx(expected)
    assert effective_members([1, 1], [[1, 0], [0, 1]]) == np.inf
    assert np.isnan(effective_members([1, 1], [[1, 0], [1, 1]], undefined="nan"))


def test_a_crowd_is_worth_no_more_than_its_answers_to_an_item():
    rng = np.random.default_rng(2)
    right = 1 * (rng.random((3000, 100)) < 0.8)
    three = rng.random(right.shape).argsort(axis=1) < 3
    y = np.ones(len(right))
    assert effective_members(y, right, mask=three) == pytest.approx(3, rel=0.07)
    alike = right[:, [0] * 100]
    assert effective_members(y, alike, mask=three) == pytest.approx(1, rel=0.07)
