import copy
import inspect
import pickle
import pickletools
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

from skdiversity._predictions import Predictions
from skdiversity.ensemble import DiversityBaggingClassifier
from skdiversity.metrics import (
    MEASURES,
    REGRESSION_MEASURES,
    DiversityAccumulator,
    _measure,
    get_measure,
    make_measure,
    pairwise_diversity,
    q_statistic,
)
from skdiversity.scoring import diversity_scorers
from tests.estimators import small_data


def test_an_entry_is_stored_as_its_name_and_a_public_path():
    stored = pickle.dumps(MEASURES["kappa"])
    words = [word for _, word, _ in pickletools.genops(stored) if isinstance(word, str)]
    assert words == ["skdiversity.metrics", "get_measure", "kappa"]
    assert pickle.loads(stored) is copy.deepcopy(MEASURES["kappa"]) is MEASURES["kappa"]


def test_a_stored_model_refits_after_its_measure_is_retitled(monkeypatch):
    X, y, _, _ = small_data()
    model = DiversityBaggingClassifier(n_estimators=3, measure=MEASURES["kappa"])
    stored = pickle.dumps(model.fit(X, y))
    retitled = replace(MEASURES["kappa"], title="Another title")
    monkeypatch.setitem(_measure.REGISTRY, "kappa", retitled)
    assert pickle.loads(stored).fit(X, y).measure.title == "Another title"


def test_an_altered_entry_does_not_pass_for_the_registered_one():
    altered = replace(MEASURES["kappa"], ascending=True)
    assert pickle.loads(pickle.dumps(altered)).ascending


def all_wrong(y_true, y_pred, sample_weight=None):
    assert y_pred.dtype.kind == "U"  # the user's labels, and not codes
    return np.average((y_pred != y_true[:, None]).all(axis=1), weights=sample_weight)


def spread(y_true, y_pred):
    return y_pred.var(axis=1).sum(axis=1).mean()


Y = list("abab")
Y_PRED = [list("aab"), list("aab"), list("bbb"), list("baa")]


def test_a_bare_function_counts_as_ascending():
    found = get_measure(all_wrong)
    assert (found.name, found.ascending, found.key) == ("all_wrong", True, found)
    assert found(Y, Y_PRED) == 1 / 4
    assert found(Y, Y_PRED, sample_weight=[1, 1, 6, 0]) == 6 / 8


def test_own_pairs_are_the_double_fault():
    own = make_measure(all_wrong, ascending=False, pairwise=True)
    assert own(Y, Y_PRED) == pytest.approx((2 + 1 + 2) / 12)
    mask = np.array([[1, 1, 1], [1, 1, 0], [0, 1, 1], [1, 0, 1]], bool)
    options = {"mask": mask, "sample_weight": [1, 2, 3, 4.5]}
    assert_allclose(
        pairwise_diversity(Y, Y_PRED, all_wrong, **options),
        pairwise_diversity(Y, Y_PRED, "double_fault", **options),
    )
    with pytest.raises(ValueError, match="Members 0 and 1 have no row in common"):
        pairwise_diversity(Y, Y_PRED, own, mask=np.eye(4, 3, dtype=bool))


def test_own_scorers_match_ours_and_are_stored_under_public_names():
    X, y = load_iris(return_X_y=True)
    X, y = X[:, :2], np.array(["c", "a", "b"])[y]
    forest = RandomForestClassifier(5, max_depth=2, random_state=0).fit(X, y)
    pairs = make_measure(all_wrong, ascending=False, pairwise=True)
    soft = make_measure(spread, output="proba", needs_y_true=False)
    stored = pickle.dumps(diversity_scorers([pairs, soft]))
    assert b"skdiversity.metrics._" not in stored
    scores = {name: s(forest, X, y) for name, s in pickle.loads(stored).items()}
    ours = diversity_scorers(["double_fault", "ambiguity"]).values()
    assert list(scores) == ["neg_all_wrong", "spread"]
    assert_allclose(list(scores.values()), [s(forest, X, y) for s in ours])


def test_a_partial_of_ours_keeps_its_direction():
    found = get_measure(partial(q_statistic, undefined="nan"))
    assert not found.ascending
    assert found(Y, Y_PRED) == pytest.approx(q_statistic(Y, Y_PRED))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: get_measure(lambda model, X, y: 0), r"function\(y_true, y_pred\)"),
        (lambda: get_measure(lambda y, p: p)(Y, Y_PRED), "must return one number"),
        (lambda: get_measure(lambda y, p: np.nan)(Y, Y_PRED), "not NaN"),
        (lambda: get_measure(spread)(Y, Y_PRED, sample_weight=[1] * 4), "takes none"),
        (lambda: get_measure(all_wrong)(None, Y_PRED), "needs y_true"),
        (lambda: get_measure(all_wrong)(Y, [[0, 1]] * 4), "cannot be those"),
        (lambda: DiversityAccumulator([all_wrong]), "cannot be accumulated"),
        (lambda: diversity_scorers([lambda y, p: 0, lambda y, p: 1]), "Two measures"),
    ],
)
def test_own_measures_are_refused_with_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_measure_is_a_function():
    assert inspect.isfunction(q_statistic)
    assert Path(inspect.getsourcefile(q_statistic)).exists()
    with pytest.raises(TypeError, match=r"q_statistic\(\) got .* 'weights'"):
        q_statistic(Y, Y_PRED, weights=[1, 1, 1])
    assert "a * d - b * c" in inspect.getsource(q_statistic)
    assert pickle.loads(pickle.dumps(q_statistic)) is q_statistic


def test_the_manual_lists_the_registry():
    page = (Path(__file__).parents[2] / "doc" / "measures.rst").read_text("utf-8")
    listed = [line.split() for line in page.splitlines() if line.startswith("``")]
    expected = [
        [
            f"``{m.name}``",
            m.output,
            "higher" if m.ascending else "lower",
            *"{:.3g} to {:.3g}".format(*m.range).replace("inf", "∞").split(),
            *("yes" if flag else "no" for flag in (m.pairwise, m.symmetric)),
        ]
        for m in (*MEASURES.values(), *REGRESSION_MEASURES.values())
    ]
    assert [row for row in listed if row[-1] in ("yes", "no")] == expected


@pytest.mark.parametrize("measure", MEASURES.values(), ids=list(MEASURES))
def test_trusted_predictions_give_the_value_of_the_function(measure):
    rng = np.random.RandomState(0)
    proba, classes = rng.dirichlet(np.ones(3), (60, 4)), np.array(["c", "a", "b"])
    y, weights = rng.choice([*classes, "z"], 60), rng.randint(3, size=60) * 1.0
    codes = proba.argmax(axis=2)
    outputs = proba if measure.output == "proba" else classes[codes]
    expected = measure(y, outputs, sample_weight=weights)
    for rows in (
        Predictions(proba, classes, y, weights),
        Predictions(codes, classes, y, weights, read_proba=proba.__getitem__),
    ):
        assert _measure.measure_value(measure, rows) == pytest.approx(expected)
