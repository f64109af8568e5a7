"""Selection where members differ in cost."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from skdiversity.members import combine
from skdiversity.selection import select_members


def panel(accuracies, seed=0, n_rows=1500):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    right = rng.random((n_rows, len(accuracies))) < accuracies
    return y, np.where(right, y[:, None], 1 - y[:, None])


@pytest.mark.parametrize(
    ("dear", "cheap", "expected"), [(0.8, 0.75, {1, 2, 3, 4, 5}), (0.8, 0.6, {0})]
)
def test_one_dear_member_or_many_cheap(dear, cheap, expected):
    # Five independent voters are right on 90% of rows at 0.75, and on 68% at 0.6.
    y, votes = panel([dear] + [cheap] * 5)
    chosen = select_members(y, votes, costs=[0.5] + [0.1] * 5, budget=0.5)
    assert set(chosen) == expected


@pytest.mark.parametrize("seed", range(5))
def test_close_to_an_exhaustive_search(seed):
    costs = np.random.default_rng(seed).uniform(1, 6, 9)
    y, votes = panel(0.6 + costs / 30, seed)

    def accuracy(members):
        return np.mean((votes[:, members].mean(axis=1) > 0.5) == y)

    every = (list(s) for k in range(1, 10) for s in combinations(range(9), k))
    best = max(accuracy(s) for s in every if costs[s].sum() <= 12)
    chosen = select_members(y, votes, costs=costs, budget=12)
    assert costs[chosen].sum() <= 12
    assert accuracy(chosen) >= best - 0.02
    assert len(select_members(y, votes, 2, costs=costs, budget=12)) <= 2


def test_costs_go_by_name_and_copies_by_price():
    y, votes = panel([0.9, 0.55])
    table = pd.DataFrame(
        {"dear": votes[:, 0], "cheap": votes[:, 0], "free": votes[:, 1]}
    )
    table = table.where(np.arange(len(y))[:, None] != [0, 0, 1])
    costs = pd.Series({"free": 0, "cheap": 1, "dear": 3})
    chosen = select_members(y, table, costs=costs, budget=100, mask="notna")
    assert "dear" not in table.columns[chosen]
    assert "cheap" in table.columns[chosen]


def test_regressors():
    y = np.arange(50.0)
    values = y[:, None] + [0.1, 1.5, -1.5, 4]
    options = {"costs": [9, 1, 1, 1], "budget": 3, "regression": True}
    chosen = select_members(y, values, **options)
    assert combine(values[:, chosen], "mean") == pytest.approx(y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": None}, "passed together"),
        ({"budget": None}, "passed together"),
        ({"budget": 0.5}, "cheapest costs 1"),
        ({"budget": np.nan}, "budget must be"),
        ({"costs": [1, 2]}, "each of the 3 members"),
        ({"costs": [1, 2, -1]}, "negative"),
        ({"costs": [1, 2, np.nan]}, "NaN"),
        ({"search": "tabu"}, "its own search"),
        ({"criterion": "effective_members"}, "measures diversity"),
    ],
)
def test_bad_budgets(options, message):
    with pytest.raises(ValueError, match=message):
        select_members(
            *panel([0.7] * 3), **{"costs": [1, 2, 3], "budget": 4, **options}
        )


def test_costs_may_be_keyed_by_position():
    y = np.arange(40) % 2
    votes = np.column_stack([np.roll(np.r_[1 - y[:4], y[4:]], 2 * k) for k in range(3)])
    costs = {3: 100, 2: 1, 1: 1, 0: 1}
    assert 3 not in select_members(y, np.c_[votes, y], costs=costs, budget=2)


@pytest.mark.parametrize(
    "costs", [np.array([9, 1, 9], object), pd.Series([9, 1, 9], index=[5, 6, 7])]
)
def test_costs_in_other_forms_go_by_position(costs):
    assert select_members(*panel([0.7] * 3), costs=costs, budget=4).tolist() == [1]
