"""A selector as a middle step."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, ensemble
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdiversity.selection import ForestCompressor, KappaPruner, OverproduceAndSelect

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(300, 4)), RNG.normal(size=300)
FOREST = ensemble.RandomForestClassifier(8, random_state=0)
REGRESSOR = ensemble.RandomForestRegressor(8, random_state=0)
BOOSTER = ensemble.GradientBoostingRegressor(n_estimators=8, max_depth=6)
TREES = [(str(d), DecisionTreeClassifier(max_depth=d)) for d in (8, 9, None)]


def leak(features, y):
    return np.corrcoef(features.mean(axis=1), y)[0, 1]


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    ("selector", "y"),
    [
        (KappaPruner(FOREST, 4, output="label"), NOISE > 0),
        (OverproduceAndSelect(REGRESSOR, 4), NOISE),
        (OverproduceAndSelect(BOOSTER, 4), NOISE),
        (ForestCompressor(FOREST, 3, check=False), NOISE > 0),
    ],
)
def test_features_know_nothing_of_a_target_that_is_noise(selector, y, frozen):
    selector = clone(selector).set_params(random_state=0)
    if frozen:
        selector.set_params(estimator=FrozenEstimator(selector.estimator.fit(X, y)))
    features = selector.fit_transform(X, y)
    assert abs(leak(features, y)) < 0.2 < 0.5 < leak(selector.transform(X), y)
    assert features.shape == selector.transform(X).shape


def test_a_list_of_fitted_models_is_refitted_if_it_has_learnt_the_rows():
    models = [(name, clone(tree).fit(X, NOISE > 0)) for name, tree in TREES]
    selector = KappaPruner(models, 2, random_state=0)
    features = selector.fit_transform(X, NOISE > 0, X_val=-X, y_val=NOISE > 0)
    assert abs(leak(features, NOISE)) < 0.2


def test_a_named_member_keeps_its_column_and_groups_stay_whole():
    groups, y = np.arange(300) // 60, X[:, 0] + NOISE
    models = {
        "tree": DecisionTreeRegressor(random_state=0),
        "near": KNeighborsRegressor(),
        "line": LinearRegression(),
    }
    vote = ensemble.VotingRegressor(list(models.items()))
    selector = OverproduceAndSelect(vote, 3, search="early_stopping", random_state=0)
    frame = pd.DataFrame(X, index=np.arange(300)[::-1])
    found = selector.set_output(transform="pandas").fit_transform(
        frame, y, groups=groups
    )
    assert found.index.equals(frame.index)
    own = groups == 2
    for name, model in models.items():
        expected = model.fit(X[~own], y[~own]).predict(X[own])
        assert_allclose(found[f"overproduceandselect_{name}"][own], expected)


def test_frozen_members_answer_for_fresh_rows_themselves():
    selector = KappaPruner(FrozenEstimator(clone(FOREST).fit(-X, NOISE > 0)), 4)
    assert_array_equal(selector.fit_transform(X, NOISE > 0), selector.transform(X))


def test_a_later_step_does_as_well_as_in_a_stack():
    X, y = make_classification(3000, 10, n_informative=5, flip_y=0.3, random_state=0)
    selector = KappaPruner(ensemble.RandomForestClassifier(20), 10, random_state=0)
    middle, stack = (
        log_loss(y[600:], model.fit(X[:600], y[:600]).predict_proba(X[600:]))
        for model in (
            make_pipeline(selector, LogisticRegression()),
            ensemble.StackingClassifier([("pruned", selector)]),
        )
    )
    assert middle < stack + 0.02
