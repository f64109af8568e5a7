import numpy as np
import pytest
from scipy.stats import entropy

from skdiversity.selection import select_members
from tests.selection import reference as ref
from tests.selection.reference import SETTINGS, make_pool, select

seeds = pytest.mark.parametrize("seed", range(3))
every_setting = pytest.mark.parametrize("name", SETTINGS)
unmasked = pytest.mark.parametrize(
    "name", [name for name, setting in SETTINGS.items() if "masked" not in setting]
)


def test_early_stopping():
    assert select(make_pool(0), 3, search="early_stopping") == [0, 1, 2]


@seeds
def test_kl(seed):
    P = np.random.default_rng(seed).gamma(0.5, size=(7, 30))  # not yet normalised
    expected = [0]
    while len(expected) < 7:
        rest = [m for m in range(7) if m not in expected]
        gains = [
            sum(entropy(P[m], P[j]) + entropy(P[j], P[m]) for j in expected)
            for m in rest
        ]
        expected.append(rest[np.argmax(gains)])
    assert select(make_pool(0), 7, search="kl", distributions=P) == expected
    padded = np.pad(P, [(0, 0), (0, 2)])  # rows of weight zero
    assert select(make_pool(0), 7, search="kl", distributions=padded) == expected


@seeds
@every_setting
def test_complementariness(seed, name):
    pool = make_pool(seed, **SETTINGS[name])
    assert select(pool, 6, search="complementariness") == ref.complementariness(pool, 6)


@seeds
@unmasked
def test_margin_distance(seed, name):
    pool = make_pool(seed, size=12, **SETTINGS[name])
    found = select(pool, 8, search="margin_distance")
    assert found == ref.margin_distance(pool, 8, 0.075)
    found = select(pool, 8, search="margin_distance", search_params={"p": 0.25})
    assert found == ref.margin_distance(pool, 8, 0.25)


@seeds
@unmasked
def test_orientation(seed, name):
    pool = make_pool(seed, size=12, **SETTINGS[name])
    order, natural = ref.orientation(pool)
    assert select(pool, 12, search="orientation") == order
    assert select(pool, None, search="orientation") == order[:natural]


@seeds
@every_setting
@pytest.mark.parametrize("ratio", [0.25, 1])
def test_drep(seed, name, ratio):
    pool = make_pool(seed, **SETTINGS[name])
    options = {"search": "drep", "search_params": {"ratio": ratio}}
    order = ref.drep(pool, 7, ratio)
    assert select(pool, 7, **options) == order
    errors = [pool.accuracy(order[:size]) for size in range(1, 8)]
    falls = [*(np.diff(errors) < -ref.EPS), False]
    assert select(pool, None, **options) == order[: falls.index(False) + 1]


def test_complementariness_prefers_a_weak_member_that_fills_the_gap():
    y = np.array([0, 1] * 4)
    wrong = np.array([[1, 1, 0, 0, 0, 0, 0, 0], [1, 1, 1] + [0] * 5, [0] * 3 + [1] * 5])
    found = select_members(y, y[:, None] ^ wrong.T, 2, search="complementariness")
    assert found.tolist() == [0, 2]
