"""Tables as users have them: matched by name, or refused with the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes

from skdiversity.inspection import DiversityReport
from skdiversity.members import combine
from skdiversity.metrics import (
    DiversityAccumulator,
    disagreement,
    good_bad_diversity,
    krippendorff_alpha,
    label_disagreement,
    pair_counts,
    regression_ambiguity,
)
from skdiversity.selection import (
    blend_weights,
    kappa_error_front,
    kappa_pruning,
    select_members,
)
from skdiversity.theory import tandem_bound

N = 300
RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=N)
WORDS = np.array(["no", "yes"])
VOTES = pd.DataFrame(
    {
        name: WORDS[np.where(RNG.random(N) < share, Y, 1 - Y)]
        for name, share in {"a": 0.9, "b": 0.8, "c": 0.7}.items()
    }
)
FORMS = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "dict": lambda frame: frame.to_dict("list"),
}
DOORS = {
    "measure": disagreement,
    "pair_counts": pair_counts,
    "good_bad": good_bad_diversity,
    "accumulator": lambda y, table: DiversityAccumulator().update(y, table),
    "tandem": tandem_bound,
    "select": lambda y, table: select_members(y, table, 2),
    "front": kappa_error_front,
    "report": DiversityReport.from_predictions,
}
UNLABELLED = {
    "combine": lambda y, table: combine(table),
    "kappa": lambda y, table: kappa_pruning(table, 2),
    "alpha": lambda y, table: krippendorff_alpha(None, table),
}
forms = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@forms
@pytest.mark.parametrize("door", DOORS | UNLABELLED)
def test_every_door_refuses_the_same_mistakes(door, form):
    call, y = (DOORS | UNLABELLED)[door], WORDS[Y]
    for table, message in [
        (VOTES.assign(c=VOTES["c"].str.title()), r"\['c'\] have 'No', spelt 'no'"),
        (VOTES.assign(b=VOTES["b"] + " "), r"\['b'\] have 'no ', spelt 'no'"),
        (VOTES.assign(row=np.arange(N)), "column 'row' .* like an id"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(y, form(table))
    long = VOTES.rename_axis("item").reset_index().melt("item", var_name="rater")
    pivot = r"pivot\(index='item', columns='rater', values='value'\)"
    with pytest.raises(ValueError, match=pivot):
        call(np.tile(y, 3), form(long))


@pytest.mark.parametrize("door", DOORS)
def test_an_index_in_two_orders_and_a_forgotten_target(door):
    y = pd.Series(WORDS[Y], name="truth")
    with pytest.raises(ValueError, match="same index in different orders"):
        DOORS[door](y, VOTES[::-1])
    with pytest.raises(ValueError, match=r"'truth' .* is y_true itself"):
        DOORS[door](y, VOTES.assign(truth=y))


def test_labels_or_the_truth_show_that_case_matters():
    table = [["a", "A"], ["b", "b"]]
    assert label_disagreement(None, table, labels=["a", "A", "b"]) == 0.5
    assert label_disagreement(["a", "A"], table) == 0.5


@forms
def test_weights_and_masks_go_by_name(form):
    table = form(pd.DataFrame({"a": [1.0, 1.0], "b": [5.0, 5.0]}))
    for weights in {"b": 3, "a": 1}, pd.Series({"b": 3, "a": 1}):
        assert_allclose(combine(table, "mean", weights=weights), [4, 4])
    mask = form(pd.DataFrame({"b": [True, False], "a": [False, True]}))
    assert_allclose(combine(table, "mean", mask=mask), [5, 1])
    assert regression_ambiguity(None, table, weights={"b": 3, "a": 1}) == 3
    with pytest.raises(ValueError, match=r"lacks \['a'\], and names \['z'\]"):
        combine(table, "mean", weights={"b": 3, "z": 1})
    y, votes, weights = WORDS[Y], form(VOTES), {"c": 1, "b": 2, "a": 9}
    by_position = tandem_bound(y, VOTES.to_numpy(), weights=[9, 2, 1])
    assert tandem_bound(y, votes, weights=weights) == by_position
    report = DiversityReport.from_predictions(y, votes, weights=weights)
    assert report.members["weight"] == [9, 2, 1]


@forms
def test_combine_takes_what_blend_weights_returns(form):
    y = np.arange(30) % 7 * 10
    error = np.arange(30) % 3 - 1
    table = pd.DataFrame({"once": y + error, "twice": y + 2 * error})
    weights = blend_weights(y, form(table), method="signed")
    assert weights["twice"] < 0
    blend = combine(form(table[["twice", "once"]]), "mean", weights=weights)
    assert_allclose(blend, sum(weights[name] * table[name] for name in table))


@pytest.mark.parametrize("form", [FORMS["pandas"], FORMS["polars"]])
def test_class_columns_go_by_name(form):
    p = np.where(Y, 0.9, 0.1)
    good = form(pd.DataFrame({"yes": p, "no": 1 - p}))
    flat = form(pd.DataFrame({"no": [0.6] * N, "yes": [0.4] * N}))
    table = {"good": good, "flat": flat}
    for y in WORDS[Y], pd.DataFrame({"y": WORDS[Y]}):
        assert blend_weights(y, table) == {"good": 1, "flat": 0}
    mean = combine(table, "mean", labels=["no", "yes"])
    assert_allclose(mean[:, 1], (p + 0.4) / 2)


def test_chunks_go_by_name():
    y = WORDS[Y]
    sums = DiversityAccumulator().update(y[:150], VOTES[:150])
    sums.update(y[150:], VOTES[150:][["c", "a", "b"]])
    whole = DiversityAccumulator().update(y, VOTES.to_numpy())
    assert sums.result("q_statistic") == pytest.approx(whole.result("q_statistic"))
    with pytest.raises(ValueError, match="same columns"):
        sums.merge(DiversityAccumulator().update(y, VOTES[["c", "a", "b"]]))


def test_whole_numbers_of_either_task():
    y, rng = load_diabetes(return_X_y=True)[1].astype(int), np.random.default_rng(0)
    table = y[:, None] + rng.normal(0, [60, 10, 60], (len(y), 3)).astype(int)
    with pytest.raises(ValueError, match="set regression=True"):
        select_members(y, table, 1)
    with pytest.raises(ValueError, match="scoring such as 'r2'"):
        DiversityReport.from_predictions(y, table)
    assert_array_equal(select_members(y, table, 1, scoring="r2"), [1])
    hits = (table == y[:, None]).sum(axis=0)
    chosen = select_members(y, table, 1, labels=np.union1d(y, table))
    assert_array_equal(chosen, [hits.argmax()])
    # Classes are no nearer the truth for being wrong, however weak the members.
    y = rng.integers(50, size=N)
    table = np.where(
        rng.random((N, 3)) < 0.2, y[:, None], rng.integers(50, size=(N, 3))
    )
    assert DiversityReport.from_predictions(y, table).accuracy["value"][0] < 0.4


@pytest.mark.parametrize("scoring", [None, "accuracy", "f1", "roc_auc"])
@pytest.mark.parametrize("search", ["best", "forward", "backward"])
@pytest.mark.parametrize("common", [0.5, 0.9])
def test_abstaining_is_not_rewarded(scoring, search, common):
    rng = np.random.default_rng(0)
    y = (rng.random(1000) > common) * 1
    judges = np.where(rng.random((1000, 2)) < [0.85, 0.65], y[:, None], 1 - y[:, None])
    table = np.column_stack([np.where(np.arange(1000) < 50, y, np.nan), judges])
    options = {"search": search, "scoring": scoring}
    assert_array_equal(select_members(y, table, 1, mask="notna", **options), [1])


def test_a_regressor_that_abstains_is_not_rewarded():
    rng = np.random.default_rng(0)
    y = rng.normal(size=N)
    table = {"rare": np.where(np.arange(N) < 20, y, np.nan), "fair": 0.7 * y}
    assert_array_equal(select_members(y, table, 1, mask="notna", regression=True), [1])


@pytest.mark.parametrize("search", ["forward", "tabu", "clustering", "orientation"])
def test_raters_who_never_meet(search):
    # Each third of the rows has a rater who is right, and one who is wrong.
    third = np.arange(N)[:, None] // 100 == np.arange(6) // 2
    table = np.where(third, np.column_stack([Y, 1 - Y] * 3), np.nan)
    chosen = select_members(Y, table, 3, search=search, mask="notna")
    assert len(set(chosen)) == 3
    assert search == "clustering" or sorted(chosen) == [0, 2, 4]
