import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import cross_val_score

from skdiversity.inspection import pruning_curve
from skdiversity.scoring import make_diversity_scorer
from skdiversity.selection import KappaPruner, OverproduceAndSelect
from tests.pools import FAMILIES, digits, fitted, forest
from tests.selection.test_selectors import CountingForest

X, y, _, _ = digits()


@pytest.mark.filterwarnings("error")
def test_scores_are_those_of_cross_val_score():
    options = {"cv": 3, "scoring": "balanced_accuracy"}
    curve = pruning_curve(forest(), X, y, n_members=[0.5, 1, 3], **options)
    assert curve.n_members.tolist() == [1, 3, 6]
    assert_allclose(curve.pool_scores, cross_val_score(forest(), X, y, **options))
    for name, model in {
        "first-k": forest(6),
        "forward": OverproduceAndSelect(forest(), 6, scoring="balanced_accuracy"),
        "kappa": KappaPruner(forest(), 6),
    }.items():
        assert_allclose(curve.scores[name][2], cross_val_score(model, X, y, **options))
    assert np.isnan(curve.scores["kappa"][0]).all()  # one member is no pair


def test_several_scores_at_once():
    names = ["neg_log_loss", "f1_macro"]
    curve = pruning_curve(forest(), X, y, n_members=[4], cv=2, scoring=names)
    assert (curve.score_name, list(curve.by_score)) == (names[0], names)
    for name, one in curve.by_score.items():
        expected = cross_val_score(forest(4), X, y, cv=2, scoring=name)
        assert_allclose(one.scores["first-k"][0], expected)


def test_sizes_and_table():
    split = [(np.arange(300), np.arange(300, 500))]
    curve = pruning_curve(forest(), X, y, selectors=[], n_members=[4], cv=split)
    table = pd.DataFrame(pickle.loads(pickle.dumps(curve)).to_table())
    assert table["method"].tolist() == ["full pool", "first-k"]
    expected = [
        len(pickle.dumps(forest(n).fit(X[:300], y[:300]).estimators_)) for n in (12, 4)
    ]
    assert_allclose(table["mean_bytes"], expected, rtol=0.01)


@pytest.mark.parametrize(("validation", "fits"), [("auto", 3), (0.3, 6)])
def test_each_pool_is_fitted_once_a_fold(validation, fits):
    selectors = [
        KappaPruner(validation=validation),
        OverproduceAndSelect(validation=validation),
    ]
    CountingForest.fits = 0
    pruning_curve(CountingForest(8), X, y, selectors=selectors, cv=3)
    assert CountingForest.fits == fits


@pytest.mark.parametrize("family", ["extra trees", "stacking", "pipeline", "adaboost"])
def test_same_seed_at_any_n_jobs(family):
    one, two = (
        pruning_curve(FAMILIES[family], X, y, cv=2, n_jobs=n, random_state=0)
        for n in (1, 2)
    )
    assert np.isfinite(one.scores["forward"]).all()
    assert_array_equal(one.scores["forward"], two.scores["forward"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selectors": [KappaPruner(forest())]}, "without an estimator"),
        ({"selectors": {"first-k": KappaPruner()}}, "taken"),
        ({"n_members": [13]}, "pool of 12"),
        ({"n_members": 5}, "list of sizes"),
        ({"scoring": "acuracy"}, "scoring"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        pruning_curve(forest(), X, y, **options)


def test_a_frozen_pool_on_its_training_rows_is_refused():
    with pytest.raises(ValueError, match="Every score would be too good"):
        pruning_curve(FrozenEstimator(fitted("forest")), X, y, selectors=[], cv=2)


def test_one_member_has_no_diversity_score():
    scorer = make_diversity_scorer("disagreement")
    curve = pruning_curve(forest(), X, y, n_members=[1, 3], cv=2, scoring=scorer)
    assert curve.n_members.tolist() == [3]
