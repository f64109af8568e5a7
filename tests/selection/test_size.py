"""n_members="auto", and the warnings of a selection that loses much."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB

from skdiversity._core.splitting import Rows
from skdiversity.members import get_members, predict_members_proba
from skdiversity.selection import KappaPruner, OverproduceAndSelect
from skdiversity.selection._fidelity import Fidelity
from skdiversity.selection._scores import answers
from tests.pools import digits, fitted, forest, tree

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, y = make_classification(
    13_000, 8, n_informative=5, weights=[0.96], flip_y=0.02, random_state=0
)
TRAIN, FRESH, TEST = slice(3000), slice(3000, 9000), slice(9000, None)
POOL = forest(50).fit(X[TRAIN], y[TRAIN])
FROZEN = FrozenEstimator(POOL)


def auc(model):
    return roc_auc_score(y[TEST], model.predict_proba(X[TEST])[:, 1])


def test_without_scoring_the_ranking_of_a_rare_class_is_kept():
    selector = OverproduceAndSelect(FROZEN, "auto", tolerance=0.03, random_state=0)
    assert auc(selector.fit(X[FRESH], y[FRESH])) > auc(POOL) - 0.03
    assert len(selector.estimators_) < 50
    selector.set_params(scoring="accuracy").fit(X[FRESH], y[FRESH])
    assert auc(selector) < auc(POOL) - 0.1  # which accuracy does not notice


def first_k_on_known_rows(**options):
    """Both groups are the same rows, so those that choose the size are known."""
    twice, groups = np.tile(np.arange(3000, 9000), 2), np.repeat([0, 1], 6000)
    selector = OverproduceAndSelect(FROZEN, "auto", search="early_stopping", **options)
    return selector.fit(X[twice], y[twice], groups=groups)


def test_the_scores_and_their_noise_are_those_of_the_rows_held_back():
    found = first_k_on_known_rows(tolerance=0.03).size_search_
    p, truth = predict_members_proba(POOL, X[FRESH])[:, :, 1], y[FRESH]
    few, pool = p[:, :3].mean(axis=1), p.mean(axis=1)
    assert found["n_members"][2] == 3
    assert_allclose(found["roc_auc"][2], roc_auc_score(truth, few))
    assert_allclose(found["pool_roc_auc"], roc_auc_score(truth, pool))
    balanced = balanced_accuracy_score(truth, few > 0.5)
    assert_allclose(found["balanced_accuracy"][2], balanced)
    gains = ((pool > 0.5) == truth) * 1.0 - ((few > 0.5) == truth)
    assert_allclose(found["se_accuracy"][2], gains.std() / 6000**0.5, rtol=0.4)


def test_a_size_within_tolerance_by_less_than_its_noise_is_passed_over():
    selector = first_k_on_known_rows(scoring="roc_auc", tolerance=0.02)
    found, size = selector.size_search_, len(selector.estimators_)
    sizes, losses = found["n_members"], found["pool_roc_auc"] - found["roc_auc"]
    shown = losses + 1.28 * found["se_roc_auc"] <= 0.02
    assert size == min(k for k in sizes if shown[(k <= sizes) & (sizes <= 2 * k)].all())
    assert (losses[sizes < size] <= 0.02).any()


def test_a_handful_of_rare_rows_warns_and_keeps_the_pool():
    with pytest.warns(UserWarning, match=r"too few .*rows of class 1: \d\)"):
        selector = KappaPruner(FROZEN, "auto", random_state=0).fit(X[-250:], y[-250:])
    assert len(selector.estimators_) == 50


def test_noise_that_hides_a_smaller_size_warns():
    # Some members err on one tenth of the rows, and the others on another. One
    # member is as good as the pool, but 200 rows cannot show that. Nor can fidelity,
    # to a scorer that takes no weights.
    truth = np.arange(400) % 2
    tenth = np.arange(400)[:, None] // 4 % 10
    rows = np.c_[truth[:, None] ^ (tenth == [0, 1]), np.arange(400) // 2 % 2]
    models = [tree(1).fit(rows, rows[:, column]) for column in (0, 1, 1, 1, 0)]
    selector = OverproduceAndSelect(
        models, "auto", search="early_stopping", scoring=lambda m, X, y: m.score(X, y)
    )
    with pytest.warns(UserWarning, match=r"size 1 may be.* of 0.000 \+/- 0.0[234]"):
        selector.fit(rows, truth, groups=rows[:, 2])
    assert len(selector.estimators_) > 1


@pytest.mark.parametrize("selector", [KappaPruner, OverproduceAndSelect])
def test_a_fixed_size_that_ruins_a_rare_class_warns(selector):
    with pytest.warns(UserWarning, match="in roc_auc .* for the pool of 50"):
        small = selector(FROZEN, 2).fit(X[FRESH], y[FRESH])
    assert auc(small) < auc(POOL) - 0.03
    selector(FROZEN, 2, tolerance=0.3).fit(X[FRESH], y[FRESH])
    selector(FROZEN, 30).fit(X[FRESH], y[FRESH])


@pytest.mark.parametrize("pool", [FROZEN, forest(30)])
def test_training_rows_that_cannot_show_the_loss_warn(pool):
    with pytest.warns(UserWarning, match="training rows cannot reveal"):
        OverproduceAndSelect(pool, 8).fit(X[TRAIN], y[TRAIN])
    OverproduceAndSelect(pool, 25).fit(X[TRAIN], y[TRAIN])


def test_a_pool_that_is_worse_than_its_first_members_gets_the_blame():
    X, y = digits()[:2]
    rng = np.random.RandomState(0)
    good = [GaussianNB().fit(X[k::7], y[k::7]) for k in range(2)]
    bad = [GaussianNB().fit(X[::7], rng.permutation(y[::7])) for _ in range(9)]
    with pytest.warns(UserWarning, match="its later members hurt"):
        KappaPruner([*good, *bad], 2).fit(X[3::7], y[3::7])


def test_losing_to_the_first_members_warns():
    pruner = KappaPruner(FrozenEstimator(fitted("adaboost")), 3, refine=None)
    with pytest.warns(UserWarning, match="for the pool's first 3"):
        pruner.fit(*digits()[:2])


@pytest.mark.parametrize("selector", [KappaPruner, OverproduceAndSelect])
def test_fidelity_finds_a_size_where_rare_rows_are_too_few(selector):
    small = selector(FROZEN, "auto", tolerance=0.04, random_state=0)
    small.fit(X[3000:3800], y[3000:3800])  # some 20 rare rows choose the size
    assert len(small.estimators_) < 50
    assert auc(small) > auc(POOL) - 0.04


def test_fidelity_predicts_the_loss_that_many_labels_show():
    rows, few = Rows(X[3000:4000], y[3000:4000]), get_members(POOL).take(range(5))
    scoring, answer = ["neg_brier_score", "roc_auc"], partial(answers, n_jobs=None)
    fidelity = Fidelity(rows, scoring, POOL.classes_, answer(get_members(POOL), rows.X))
    pool, own = (model.predict_proba(X[4000:])[:, 1] for model in (POOL, few))
    brier = np.mean((own - y[4000:]) ** 2 - (pool - y[4000:]) ** 2)
    ranking = roc_auc_score(y[4000:], pool) - roc_auc_score(y[4000:], own)
    expected = fidelity.losses(answer(few, rows.X))
    assert_allclose(expected[0], brier, rtol=0.2)
    assert ranking < expected[1] < 3 * ranking  # flipped labels hide a part of the loss


@pytest.mark.parametrize("row", range(3))
def test_an_outlying_target_leaves_the_size_alone(row):
    X, y = make_friedman1(800, noise=1, random_state=0)
    pool = FrozenEstimator(
        RandomForestRegressor(30, random_state=0).fit(X[:300], y[:300])
    )
    selector = OverproduceAndSelect(pool, "auto", random_state=0)
    clean = len(selector.fit(X[300:], y[300:]).estimators_)
    y[300 + row] = 1e6
    assert (
        3
        < clean
        == pytest.approx(len(selector.fit(X[300:], y[300:]).estimators_), abs=2)
    )


def test_a_stray_label_leaves_the_size_alone():
    X, y = make_classification(1500, 5, class_sep=3, flip_y=0, random_state=0)
    y[0] = 7
    selector = OverproduceAndSelect(forest(40), "auto", random_state=0).fit(X, y)
    assert len(selector.estimators_) <= 5
