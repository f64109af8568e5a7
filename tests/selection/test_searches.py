from itertools import combinations

import numpy as np
import pytest

from skdiversity.selection import select_members
from tests.selection import reference as ref
from tests.selection.reference import SETTINGS, make_pool, select

losses = pytest.mark.parametrize("criterion", ["accuracy", "brier", "log_loss"])


@pytest.fixture(params=[(name, seed) for name in SETTINGS for seed in (0, 1)], ids=str)
def pool(request):
    name, seed = request.param
    return make_pool(seed, **SETTINGS[name])


def prefixes(order):
    return [order[:size] for size in range(1, len(order) + 1)]


@losses
def test_forward(pool, criterion):
    loss = getattr(pool, criterion)
    order = ref.forward(pool, loss, pool.size)
    assert select(pool, pool.size, criterion=criterion) == order
    stopped = ref.until_worse(prefixes(order), loss)
    assert select(pool, None, criterion=criterion) == stopped


@losses
def test_backward(pool, criterion):
    loss, options = getattr(pool, criterion), {"criterion": criterion}
    order = ref.backward(pool, loss)
    assert select(pool, 4, search="backward", **options) == order[:4]
    stopped = ref.until_worse(prefixes(order)[::-1], loss)
    assert select(pool, None, search="backward", **options) == stopped


@losses
def test_replacement(pool, criterion):
    loss, options = getattr(pool, criterion), {"criterion": criterion}
    order = ref.forward(pool, loss, 9, repeats=True)
    assert select(pool, 9, search="replacement", **options) == order
    best = ref.least(prefixes(order[: pool.size]), loss)
    assert select(pool, None, search="replacement", **options) == best


def test_a_member_chosen_twice_weighs_double():
    # The first is right twice as often as the second, and never on the same row.
    chosen = select_members(
        [0, 0, 1], [[0, 1], [0, 1], [0, 1]], 3, search="replacement"
    )
    assert chosen.tolist() == [0, 1, 0]


@losses
def test_backfitting(pool, criterion):
    expected = ref.backfitting(pool, getattr(pool, criterion), 4)
    assert select(pool, 4, search="backfitting", criterion=criterion) == expected


def test_backfitting_stops_when_the_loss_rises(pool):
    subsets = (ref.backfitting(pool, pool.brier, k) for k in range(1, pool.size + 1))
    expected = ref.until_worse(subsets, pool.brier)
    assert select(pool, None, search="backfitting") == expected


@pytest.mark.parametrize("criterion", ["accuracy", "brier"])
@pytest.mark.parametrize(("size", "tenure"), [(3, 2), (1, 9), (None, 3)])
def test_tabu(pool, criterion, size, tenure):
    start = select(pool, size, criterion=criterion)
    expected = ref.tabu(pool, getattr(pool, criterion), start, size, tenure, 12)
    params = {"tenure": tenure, "n_steps": 12}
    found = select(pool, size, search="tabu", criterion=criterion, search_params=params)
    assert found == expected


@pytest.mark.parametrize("criterion", ["double_fault", "disagreement"])
def test_searches_by_diversity(pool, criterion):
    loss, start = getattr(pool, criterion), [ref.most_accurate(pool)]
    expected = {
        "forward": ref.forward(pool, loss, 4, start),
        "backward": ref.backward(pool, loss, 2)[:4],
        "backfitting": ref.backfitting(pool, loss, 4, start),
    }
    for search, members in expected.items():
        assert select(pool, 4, search=search, criterion=criterion) == members


@pytest.mark.parametrize("criterion", ["brier", "double_fault"])
def test_against_exhaustive_search(criterion):
    optimal = dict.fromkeys(["forward", "backfitting", "tabu"], 0)
    for seed in range(20):
        pool = make_pool(seed, size=9)
        loss = getattr(pool, criterion)
        best = min(loss(list(subset)) for subset in combinations(range(9), 4))
        for search in optimal:
            found = select(pool, 4, search=search, criterion=criterion)
            assert len(set(found)) == 4
            optimal[search] += loss(found) < best + ref.EPS
    assert optimal["forward"] < optimal["backfitting"] <= optimal["tabu"]
    assert optimal["tabu"] >= 18


@losses
def test_one_move_is_exhaustive(pool, criterion):
    loss = getattr(pool, criterion)
    for search, size in ("forward", 1), ("backward", pool.size - 1):
        best = min(loss(list(s)) for s in combinations(range(pool.size), size))
        found = select(pool, size, search=search, criterion=criterion)
        assert loss(found) == pytest.approx(best)


@losses
def test_best(pool, criterion):
    loss = getattr(pool, criterion)
    order = ref.ordered(range(pool.size), lambda m: loss([m]), pool.error)
    assert select(pool, 3, search="best", criterion=criterion) == order[:3]
    best = ref.least(prefixes(order), loss)
    assert select(pool, None, search="best", criterion=criterion) == best


def graded(errors, n=20):
    """Return outputs in which each member makes a given number of errors."""
    y = np.arange(n) % 2
    return y, (y[:, None] + (np.arange(n)[:, None] < errors)) % 2


@pytest.mark.parametrize(
    ("n_members", "expected"), [(None, [1, 4, 5]), (2, [1, 4]), (5, [1, 4, 5, 2, 3])]
)
def test_best_in_class(n_members, expected):
    kinds = ["tree", "tree", "tree", "svm", "svm", "knn"]
    data = graded([3, 1, 2, 6, 5, 9])
    found = select_members(*data, n_members, search="best_in_class", kinds=kinds)
    assert found.tolist() == expected


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_clustering(seed, masked):
    weights = np.random.default_rng(seed).random(200)  # so that no distances tie
    pool = make_pool(seed, size=8, n=200, masked=masked)
    pool = ref.Pool(pool.y, pool.probas, False, "plurality", None, weights, pool.mask)
    cuts = [ref.clustering(pool, size) for size in range(1, 9)]
    for cut in cuts:
        assert sorted(select(pool, len(cut), search="clustering")) == cut
    best = ref.least(cuts, pool.accuracy)
    assert sorted(select(pool, None, search="clustering")) == best


def test_clustering_keeps_one_of_each_set_of_copies():
    y = np.arange(30) % 2
    wrong = np.arange(30)[:, None] // 10 == [0, 0, 1, 1, 1, 2]
    found = select_members(y, y[:, None] ^ wrong, 3, search="clustering")
    assert sorted(found) == [0, 2, 5]


@pytest.mark.parametrize(("quantile", "eligible"), [(0.5, 3), (0.3, 5), (0, 6), (1, 1)])
def test_genotype(quantile, eligible):
    genotypes = [[0, 0], [0.1, 0], [0.7, 0], [0, 0.9], [0.8, 0.3], [1, 1]]
    found = select_members(
        *graded([1, 2, 3, 4, 5, 6]),
        4,
        search="genotype",
        genotypes=genotypes,
        search_params={"quantile": quantile},
    )
    points, members = np.array(genotypes), [0]
    while len(members) < min(4, eligible):
        rest = [m for m in range(eligible) if m not in members]
        spread = [
            np.linalg.norm(points[members] - points[m], axis=1).sum() for m in rest
        ]
        members.append(rest[np.argmax(spread)])
    assert found.tolist() == [*members, *range(eligible, 4)]


def test_forward_from_a_random_member():
    pool, params = make_pool(0), {"start": "random"}
    runs = [select(pool, 3, search_params=params, random_state=s) for s in range(8)]
    assert len({members[0] for members in runs}) > 2
    for members in runs:
        assert members == ref.forward(pool, pool.brier, 3, members[:1])
    assert select(pool, 3, search_params=params, random_state=0) == runs[0]
