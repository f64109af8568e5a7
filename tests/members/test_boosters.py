"""The view of a gradient booster, against each library's own predictions."""

import json
import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import config_context

from skdiversity.members._families.boosters import read_booster
from tests.boosters import CASES, fitted, own_prediction, own_raw, own_shap, reloaded

every_case = pytest.mark.parametrize("name", CASES)
CLOSE = {"rtol": 2e-5, "atol": 2e-5}  # XGBoost works in single precision


def added_up(booster, rows, rounds, values, offset):
    """Sum the leaves by hand, giving each tree's to the score of its slot."""
    leaves = booster.leaves(rows)
    raw = np.tile(offset, (len(leaves), 1))
    for own, new in zip(rounds, values, strict=True):
        for slot, (tree, table) in enumerate(zip(own, new, strict=True)):
            first = slot * booster.n_scores // len(own) if table.shape[1] == 1 else 0
            raw[:, first : first + table.shape[1]] += table[leaves[:, tree]]
    return raw


def old_values(booster, rounds):
    return [[booster.trees[tree].values for tree in own] for own in rounds]


@cache
def shuffled(name):
    """Return three rounds of any trees, with repeats, new leaves and a new offset."""
    booster, rng = read_booster(fitted(name)[0]), np.random.RandomState(0)
    rounds = rng.randint(len(booster.trees), size=(3, len(booster.rounds[0])))
    rounds[2, -1], rounds[1, 0] = rounds[0, 0], 0
    values = [[rng.randn(*v.shape) for v in own] for own in old_values(booster, rounds)]
    parts = rounds.tolist(), values, rng.randn(booster.n_scores)
    return booster, parts, booster.rebuilt(*parts)


@every_case
def test_the_offset_and_the_leaves_add_up_to_the_raw_score(name):
    model, rows = fitted(name)
    booster, expected = read_booster(model), own_raw(model, rows)
    values = old_values(booster, booster.rounds)
    summed = added_up(booster, rows, booster.rounds, values, booster.offset)
    assert_allclose(summed, expected, **CLOSE)
    assert_allclose(booster.raw(rows), expected, 0, 1e-14)  # one is log(exp(raw))
    assert booster.leaves(rows).dtype == np.uint8
    for tree in booster.trees:
        assert tree.values.dtype == np.float64
        assert tree.cover.shape == tree.values.shape[:1]
        assert tree.cover.sum() > 0


@every_case
def test_the_link_gives_the_prediction(name):
    model, rows = fitted(name)
    booster = read_booster(model)
    assert booster.link == CASES[name].link
    inverses = {"identity": np.array, "log": np.exp, "logit": expit, "ovr": expit}
    inverses["softmax"] = lambda raw: softmax(raw, axis=1)
    if booster.link != "other":
        linked = inverses[booster.link](booster.link_scale * booster.raw(rows))
        expected = own_prediction(model, rows).reshape(len(linked), -1)
        assert_allclose(linked, expected[:, -booster.n_scores :], **CLOSE)


@every_case
def test_some_trees_leaves_in_batches_are_those_of_all(name):
    model, rows = fitted(name)
    booster = read_booster(model)
    with config_context(working_memory=0.005):
        some = booster.leaves(rows, [3, 0, 3, 1])
    assert_array_equal(some, booster.leaves(rows)[:, [3, 0, 3, 1]])


@every_case
@pytest.mark.filterwarnings("ignore:Cannot compute class probabilities")
def test_rebuilding_every_round_reproduces_the_model_and_leaves_it_alone(name):
    model, rows = fitted(name)
    before, booster = own_prediction(model, rows), read_booster(model)
    values = old_values(booster, booster.rounds)
    again = booster.rebuilt(booster.rounds, values, booster.offset)
    booster.rebuilt(
        booster.rounds[:1], [[2 * v for v in values[0]]], booster.offset + 1
    )
    assert type(again) is type(model)
    assert_allclose(own_prediction(again, rows), before, rtol=1e-6)
    assert_array_equal(own_prediction(model, rows), before)
    assert_array_equal(getattr(again, "classes_", 0), getattr(model, "classes_", 0))


@every_case
def test_any_tree_can_stand_in_any_slot_and_the_result_is_saved(name, tmp_path):
    (model, rows), (booster, parts, small) = fitted(name), shuffled(name)
    expected = added_up(booster, rows, *parts)
    stored = pickle.dumps(small)
    assert b"skdiversity" not in stored
    assert len(stored) < len(pickle.dumps(model))
    for copy in small, pickle.loads(stored), reloaded(small, tmp_path):
        assert_allclose(own_raw(copy, rows), expected, **CLOSE)
    view = read_booster(small)
    assert (len(view.rounds), view.link) == (3, booster.link)
    assert (view.link_scale, view.is_monotone) == (booster.link_scale, "mono" in name)
    assert_array_equal(view.classes, booster.classes)
    assert_array_equal(view.leaves(rows), booster.leaves(rows, np.ravel(parts[0])))


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in CASES
        if CASES[name].has_shap and not name.startswith(("gb", "hist"))
    ],
)
def test_shap_values_sum_to_the_new_predictions(name):
    rows, (booster, parts, small) = fitted(name)[1], shuffled(name)
    assert_allclose(own_shap(small, rows), added_up(booster, rows, *parts), **CLOSE)


def test_a_root_holds_the_mean_of_its_new_leaves():
    roots = {
        "lgbm-mono": lambda m: (
            m.booster_.trees_to_dataframe().query("node_depth == 1")["value"].iloc[1]
        ),
        "xgb-mono": lambda m: json.loads(m.get_booster().save_raw("json"))["learner"][
            "gradient_booster"
        ]["model"]["trees"][1]["base_weights"][0],
        "gb-sparse": lambda m: (
            m.learning_rate * m.estimators_[1, 0].tree_.value[0, 0, 0]
        ),
        "hist-mono": lambda m: m._predictors[1][0].nodes["value"][0],
    }
    for name, root in roots.items():
        booster, (rounds, values, _), small = shuffled(name)
        reached = booster.leaves(fitted(name)[1], rounds[1])
        assert root(small) == pytest.approx(values[1][0][reached].mean(), abs=1e-5)
