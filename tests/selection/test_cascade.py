"""Cascades, against the full panel's vote on items that did not shape them."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from skdiversity.members import combine
from skdiversity.selection import plan_cascade


def panel(n_items, n_members=9, n_classes=2, gaps=0.0, seed=0):
    """Return votes on items of which some are easy and some close."""
    rng = np.random.default_rng(seed)
    merit = rng.normal(0, 2.5, (n_items, 1, n_classes))
    noise = rng.normal(size=(n_items, n_members, n_classes))
    votes = (merit + noise * np.linspace(1.5, 0.7, n_members)[:, None]).argmax(axis=2)
    return np.where(rng.random(votes.shape) < gaps, np.nan, votes)


def run(cascade, item):
    answers = {}
    while (member := cascade.next_member(answers)) is not None:
        assert member not in answers
        answers[member] = item[member]
    return cascade.decide(answers), list(answers)


@pytest.mark.parametrize(
    ("n_classes", "gaps", "weights"),
    [(2, 0, None), (4, 0, None), (3, 0.1, None), (2, 0.05, np.linspace(0.1, 1, 9))],
)
def test_the_limits_hold_on_new_items_and_the_forecast_is_right(
    n_classes, gaps, weights
):
    votes, new = np.split(panel(22_000, 9, n_classes, gaps), [2000])
    cascade = plan_cascade(votes, costs=np.arange(1, 10), weights=weights)
    rule = "plurality" if weights is None else "weighted_vote"
    full = combine(new, rule, weights=weights, mask="notna")
    labels, costs = cascade.replay(new)
    assert np.mean(labels != full) <= 0.01
    assert max(np.mean(labels[full == c] != c) for c in range(n_classes)) <= 0.04
    assert costs.mean() < 0.55 * cascade.full_cost
    assert cascade.expected_cost == pytest.approx(costs.mean(), rel=0.15)
    assert cascade.expected_disagreement == pytest.approx(
        np.mean(labels != full), abs=0.004
    )


def test_live_calls_give_what_replay_gives_even_after_pickling():
    names = list("abcdefghi")
    votes = pd.DataFrame(panel(1100, 9, 3, gaps=0.1), columns=names)
    votes = votes.replace({0: "no", 1: "maybe", 2: "yes"})
    costs = dict(zip(names[::-1], range(1, 10), strict=True))
    cascade = pickle.loads(pickle.dumps(plan_cascade(votes[:1000], costs=costs)))
    labels, spent = cascade.replay(votes[1000:][names[::-1]])
    for item, *expected in zip(votes[1000:].iloc, labels, spent, strict=False):
        label, asked = run(cascade, item)
        assert [label, sum(map(costs.get, asked))] == expected
        assert asked == cascade.order[: len(asked)]


@pytest.mark.parametrize("weights", [[1, 1, 1, 1], [0.1, 0.2, 0.3, 0], [5, 1, 2, 2]])
def test_a_limit_of_zero_changes_no_answer_even_at_ties(weights):
    votes = np.array(list(itertools.product([0, 1, 2, np.nan], repeat=4)))
    votes = votes[~np.isnan(votes[:, :3]).all(axis=1)]
    options = {"weights": weights, "labels": [2, 0, 1]}
    cascade = plan_cascade(votes, max_disagreement=0, **options)
    full = combine(votes, "weighted_vote", mask="notna", **options)
    assert [run(cascade, item)[0] for item in votes] == full.tolist()
    assert len(cascade.order) == np.count_nonzero(weights)
    assert cascade.expected_cost < cascade.full_cost


def test_too_few_items_stop_only_when_the_vote_is_settled():
    with pytest.warns(UserWarning, match="at least 288 items"):
        cascade = plan_cascade(panel(287), costs=np.arange(9, 0, -1))
    assert run(cascade, [1] * 9) == (1, [8, 7, 6, 5, 4])
    assert len(run(plan_cascade(panel(288)), [1] * 9)[1]) < 5


@pytest.mark.filterwarnings("ignore:Fewer than .* of the validation rows")
@pytest.mark.parametrize("n_rare", [4, 30])
def test_a_rare_class_that_cheap_members_miss_is_kept(n_rare):
    def votes(n_common, n_rare):
        chance = np.repeat([[0.01] * 9, [0.5] * 4 + [0.95] * 5], [n_common, n_rare], 0)
        return rng.random(chance.shape) < chance

    rng, lost = np.random.default_rng(0), []
    for _ in range(4):
        cascade = plan_cascade(votes(1000, n_rare), costs=[1] * 4 + [20] * 5)
        new = votes(0, 1000)
        lost.append(np.mean(~cascade.replay(new)[0][combine(new)]))
    assert np.mean(lost) <= 0.04


def test_a_class_that_never_won_is_not_ruled_out_by_guessing():
    with pytest.warns(UserWarning, match=r"predicted as \['bad'\]"):
        cascade = plan_cascade(np.full((500, 5), "ok"), labels=["ok", "bad"])
    for item in itertools.product(["ok", "bad"], repeat=5):
        assert run(cascade, item)[0] == max(item, key=item.count)


def test_a_copy_is_not_asked_for_what_its_original_said():
    votes = panel(2000, 5)
    cascade = plan_cascade(votes[:, [0, 1, 2, 3, 4, 4, 4]], costs=[1] * 5 + [0.9, 1])
    assert cascade.order[0] == 5
    assert set(cascade.order[-2:]) == {4, 6}


@pytest.mark.parametrize("n_down", [1, 2, 4])
def test_an_outage_of_the_first_members_costs_calls_and_not_answers(n_down):
    votes, new = np.split(panel(8000), [2000])
    cascade = plan_cascade(votes)
    new[:, cascade.order[:n_down]] = np.nan
    assert np.mean(cascade.replay(new)[0] != combine(new, mask="notna")) <= 0.01


def test_the_forecast_is_not_flattered_by_many_members_and_few_items():
    votes, new = np.split(np.random.default_rng(0).integers(0, 2, (5100, 41)), [100])
    cascade = plan_cascade(votes, max_disagreement=0.05)
    labels, costs = cascade.replay(new)
    assert np.mean(labels != combine(new)) <= 0.05
    assert cascade.expected_cost >= 0.95 * costs.mean()


def test_every_form_of_table_gives_the_same_plan():
    votes = np.array(["no", "yes"])[panel(400, 5).astype(int)]
    columns = dict(zip("abcde", votes.T, strict=True))
    expected = plan_cascade(votes).replay(votes)
    for table in (
        columns,
        pl.DataFrame(columns),
        pd.DataFrame(columns, dtype="string"),
    ):
        labels, costs = plan_cascade(table).replay(table)
        assert_array_equal(labels, expected[0])
        assert_array_equal(costs, expected[1])


def test_bad_answers_are_refused():
    cascade = plan_cascade({"a": ["no", "yes"], "b": ["no", "yes"]}, max_disagreement=0)
    with pytest.raises(ValueError, match=r"'Yes '.*classes \['no', 'yes'\]"):
        cascade.next_member({"a": "Yes "})
    with pytest.raises(ValueError, match="'c' is not among the members"):
        cascade.decide({"c": "yes"})
    with pytest.raises(TypeError, match="dict"):
        cascade.next_member(["yes"])
    assert cascade.next_member({"a": None, "b": pd.NA}) is None
    with pytest.raises(ValueError, match="no label from a member with non-zero weight"):
        cascade.decide({"a": None, "b": np.nan})
    assert cascade.decide({"b": "yes"}) == "yes"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"costs": [1, 2]}, "each of the 3 members"),
        ({"costs": [1, -1, 1]}, "costs must"),
        ({"costs": {"a": 1, "b": 2, "z": 3}}, r"lacks \['c'\]"),
        ({"weights": [0, 0, 0]}, "zero everywhere"),
        ({"max_disagreement": 1}, "max_disagreement"),
        ({"y_pred": np.linspace(0, 1, 30).reshape(10, 3)}, "probabilities or scores"),
    ],
)
def test_bad_arguments_are_refused(options, cause):
    votes = pd.DataFrame(panel(20, 3), columns=list("abc"))
    with pytest.raises(ValueError, match=cause):
        plan_cascade(**{"y_pred": votes} | options)
