"""The solvers and the search over a booster's leaves, against dense references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, lsq_linear
from scipy.special import expit, softmax
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from skdiversity._synthetic.sampling import sample_rows
from skdiversity.members import get_members
from skdiversity.members._families.boosters.voting_trees import VotingTrees
from skdiversity.selection._refine.leaf_table import LeafTable
from skdiversity.selection._refine.losses import LogLoss, SquaredLoss
from skdiversity.selection._refine.rounds import (
    FreeLeaves,
    RoundRefiner,
    WeightedRounds,
)

X, y = make_friedman1(400, random_state=0)
MODEL = GradientBoostingRegressor(n_estimators=30, max_depth=2, random_state=0).fit(
    X, y
)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(y))
KEPT = np.array([0, 7, 15, 22])


def table_of(booster, X):
    return LeafTable.of(booster, booster.leaves(X).T)


def squared_loss():
    table = table_of(get_members(MODEL).booster, X)
    return SquaredLoss(table, MODEL.predict(X)[None], WEIGHTS, 0 * table.values)


def indicators(rounds):
    leaves = MODEL.apply(X)[:, rounds]
    return OneHotEncoder(sparse_output=False).fit_transform(leaves)


def ridge_fit(rounds, ridge):
    Z, mean = indicators(rounds), np.average(MODEL.predict(X), weights=WEIGHTS)
    gram = Z.T @ (WEIGHTS[:, None] * Z) + ridge * np.eye(Z.shape[1])
    return mean + Z @ np.linalg.solve(gram, Z.T @ (WEIGHTS * (MODEL.predict(X) - mean)))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_table_adds_up_to_the_boosters_own_score(n_classes):
    X, y = make_classification(
        200, n_informative=4, n_classes=n_classes, random_state=0
    )
    model = GradientBoostingClassifier(n_estimators=5).fit(X, y)
    raw = table_of(get_members(model).booster, X).full_raw()
    assert_allclose(raw.T.squeeze(), model.decision_function(X), atol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_adaboost_is_a_sum_of_its_weighted_votes(n_classes):
    X, y = make_classification(
        200, n_informative=4, n_classes=n_classes, random_state=0
    )
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=8)
    model.fit(X, y)
    votes = sum(
        weight * np.eye(n_classes)[tree.predict(X)]
        for weight, tree in zip(model.estimator_weights_, model, strict=True)
    )
    raw = table_of(VotingTrees(get_members(model)), X.astype(np.float32)).full_raw()
    assert_allclose(raw.T, np.diff(votes) if n_classes == 2 else votes, atol=1e-10)


def test_free_leaves_are_a_ridge_regression_on_their_indicators():
    loss = squared_loss()
    values, offset, _ = FreeLeaves(loss).fit(KEPT)
    got = loss.table.raw(KEPT, values, offset)[0]
    assert_allclose(got, ridge_fit(KEPT, loss.ridge), atol=0.02)


def test_weights_are_non_negative_least_squares():
    loss, root = squared_loss(), np.sqrt(WEIGHTS)
    rounds = np.arange(0, 30, 3)
    added = [0.1 * tree.predict(X) for tree in MODEL.estimators_[rounds, 0]]
    # Against this target, the last round would need a negative weight.
    target = MODEL.predict(X) - 20 * added[-1]
    loss = SquaredLoss(loss.table, target[None], WEIGHTS, loss.prior)
    A = np.column_stack([*added, np.ones(len(X))])
    least = [0] * len(rounds) + [-np.inf]
    want = lsq_linear(root[:, None] * A, root * target, (least, np.inf), tol=1e-12).x
    values, offset, weights = WeightedRounds(loss).fit(rounds)
    assert weights[-1] == 0
    assert_allclose(weights, want[:-1], atol=0.05)
    assert_allclose(loss.table.raw(rounds, values, offset)[0], A @ want, atol=0.02)


def test_the_first_pick_is_the_round_that_explains_most():
    loss, members = squared_loss(), get_members(MODEL)
    errors = [
        WEIGHTS @ (MODEL.predict(X) - ridge_fit([j], loss.ridge)) ** 2
        for j in range(30)
    ]
    refiner = RoundRefiner(members, members.booster, FreeLeaves(loss))
    first, five, everyone = refiner.matching_pursuit([1, 5, 30])
    assert first.tolist() == [np.argmin(errors)]
    assert five.tolist() == everyone[:5].tolist()
    assert sorted(everyone) == list(range(30))


@pytest.mark.parametrize("n_scores", [1, 3])
def test_log_loss_and_its_gradient(n_scores):
    rng = np.random.default_rng(0)
    raw, labels = rng.normal(size=(n_scores, 12)), np.arange(12) % max(n_scores, 2)
    target = np.eye(max(n_scores, 2))[labels].T[-n_scores:]
    loss = LogLoss(None, target, WEIGHTS[:12], None)

    def reference(flat):
        scores = flat.reshape(raw.shape).T
        proba = expit(scores[:, 0]) if n_scores == 1 else softmax(scores, axis=1)
        return log_loss(labels, proba, sample_weight=WEIGHTS[:12], normalize=False)

    value, residual = loss.value(raw)
    assert_allclose(value, reference(raw.ravel()))
    assert_allclose(-residual.ravel(), approx_fprime(raw.ravel(), reference), atol=1e-5)


def test_a_sample_keeps_a_rare_class_and_its_share_of_the_weight():
    labels, weights = np.arange(100_000) < 100, np.arange(100_000) % 2 * 1.0
    rng = np.random.default_rng(0)
    kept, new = sample_rows(len(labels), weights, labels, 5000, rng)
    assert weights[kept].all()
    assert labels[kept].sum() == 50
    assert 4700 < len(kept) < 5400
    assert np.average(labels[kept], weights=new) == pytest.approx(0.001, rel=0.1)
