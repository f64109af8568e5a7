"""Searching on the user's own score."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier

from skdiversity.members import predict_members_proba
from skdiversity.scoring import make_diversity_scorer
from skdiversity.selection import (
    KappaPruner,
    OverproduceAndSelect,
    ParetoKappaErrorSelector,
    kappa_error_front,
    select_members,
)
from skdiversity.selection._criteria import by_scoring
from skdiversity.selection._criteria.base import Incremental, after
from tests.pools import forest
from tests.selection import reference as ref
from tests.selection.reference import SETTINGS, make_pool, space_of
from tests.selection.test_selectors import CountingForest

X, y = make_classification(900, weights=[0.8], flip_y=0.1, random_state=0)
POOL = forest(10, max_depth=4).fit(X[:500], y[:500])
X, y = X[500:], y[500:]
PROBAS = predict_members_proba(POOL, X)


def one_against_the_rest(area):
    return lambda y, p, said, w: np.mean(
        [area(y == c, p[:, c], sample_weight=w) for c in range(p.shape[1])]
    )


def of_labels(function, **options):
    return lambda y, p, said, w: function(y, said, sample_weight=w, **options)


SCORES = {
    "roc_auc_ovr": one_against_the_rest(metrics.roc_auc_score),
    "average_precision": one_against_the_rest(metrics.average_precision_score),
    "balanced_accuracy": of_labels(metrics.balanced_accuracy_score),
    "f1_macro": of_labels(metrics.f1_score, average="macro"),
}


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("setting", SETTINGS)
def test_every_move_scores_as_in_scikit_learn(name, setting):
    pool = make_pool(3, n=120, **SETTINGS[setting])
    criterion = by_scoring(space_of(pool), name)
    assert isinstance(criterion, Incremental)

    def loss(members):
        (rows, p), said = pool.predict(members), pool.vote(members)[1]
        return 1 - SCORES[name](pool.y[rows], p.round(12), said, pool.w[rows])

    for members, moved, sign in [
        ([], [3], 1),
        ([0, 1, 2, 3, 4, 6], [5, 0], 1),
        ([1, 1, 4, 2], [4, 1], -1),
        ([5, 6], [6], -1),
    ]:
        expected = [loss(after(members, member, sign)) for member in moved]
        assert_allclose(criterion.losses(members, np.array(moved), sign), expected)


def naive_forward(score, size):
    chosen = []
    for _ in range(size):
        rest = [j for j in range(PROBAS.shape[1]) if j not in chosen]
        scores = [score(PROBAS[:, [*chosen, j], 1].mean(axis=1)) for j in rest]
        assert np.sum(np.isclose(scores, max(scores), rtol=1e-10)) == 1
        chosen.append(rest[np.argmax(scores)])
    return chosen


def profit(estimator, X, y):
    return (estimator.predict(X) * np.abs(X[:, 0]) * (2 * y - 1)).sum()


@pytest.mark.parametrize(
    ("scoring", "score"),
    [
        ("roc_auc", lambda p: metrics.roc_auc_score(y, p.round(12))),
        (
            ["average_precision", "f1"],
            lambda p: metrics.average_precision_score(y, p.round(12)),
        ),
        ("f1", lambda p: metrics.f1_score(y, p > 0.5)),
        ("neg_log_loss", lambda p: -metrics.log_loss(y, p)),
        ("neg_brier_score", lambda p: -metrics.brier_score_loss(y, p)),
        ("matthews_corrcoef", lambda p: metrics.matthews_corrcoef(y, p > 0.5)),
        (profit, lambda p: ((p > 0.5) * np.abs(X[:, 0]) * (2 * y - 1)).sum()),
    ],
)
@pytest.mark.filterwarnings("ignore:.*kept members score")
def test_a_selector_optimises_its_scoring(scoring, score):
    selector = OverproduceAndSelect(FrozenEstimator(POOL), 3, scoring=scoring)
    assert selector.fit(X, y).selected_.tolist() == naive_forward(score, 3)


def test_a_rule_that_is_no_sum():
    pool = make_pool(0, soft=True, rule="median", masked=True)

    def loss(members):
        rows, p = pool.predict(members)
        return -SCORES["roc_auc_ovr"](pool.y[rows], p, None, None)

    assert ref.select(pool, 2, scoring="roc_auc_ovr") == ref.forward(pool, loss, 2)


@pytest.mark.parametrize("threshold", [0.25, 0.5, 0.8])
@pytest.mark.parametrize("setting", ["votes", "mean, everything"])
def test_moves_under_a_threshold(threshold, setting):
    pool = make_pool(0, **SETTINGS[setting])
    two = np.stack([pool.probas[:, :, 0], 1 - pool.probas[:, :, 0]], axis=2)
    pool = replace(pool, y=np.minimum(pool.y, 1), probas=two)
    space = space_of(pool)
    space.threshold = threshold
    moved, expected = np.array([3, 4, 5]), []
    for member in moved:
        rows, p = pool.predict([0, 1, 2, member])
        right = (p[:, 1] >= threshold) == pool.y[rows]
        expected.append(1 - np.average(right, weights=pool.w[rows]))
    assert_allclose(by_scoring(space, "accuracy").losses([0, 1, 2], moved, 1), expected)


@pytest.mark.filterwarnings("ignore:.*kept members score")
def test_the_search_and_the_result_keep_the_pools_threshold():
    pool = FixedThresholdClassifier(FrozenEstimator(POOL), threshold=0.2).fit(X, y)
    selector = OverproduceAndSelect(FrozenEstimator(pool), 3, scoring="f1").fit(X, y)
    expected = naive_forward(lambda p: metrics.f1_score(y, p >= 0.2), 3)
    assert selector.selected_.tolist() == expected
    assert_array_equal(selector.predict(X), PROBAS[:, expected, 1].mean(axis=1) >= 0.2)


def test_a_calibration_is_refitted_on_held_out_rows():
    pool = CalibratedClassifierCV(forest(10), ensemble=False, cv=2)
    small = KappaPruner(pool, 3, tolerance=1, random_state=0).fit(X, y)
    assert 0 < small.predict_proba(X).min()  # three bare trees would often give 0
    with pytest.raises(ValueError, match=r"training rows.*A calibration"):
        small.set_params(validation="train").fit(X, y)


@pytest.mark.filterwarnings("ignore:.*kept members score")
def test_a_front_takes_the_score_for_its_error():
    areas = [metrics.roc_auc_score(y, p) for p in PROBAS[:, :, 1].T]
    found = kappa_error_front(y, PROBAS, scoring="roc_auc")
    assert found[:2].tolist() == np.argsort(areas)[:-3:-1].tolist()
    assert found[:2].tolist() != kappa_error_front(y, PROBAS)[:2].tolist()
    selector = ParetoKappaErrorSelector(FrozenEstimator(POOL), scoring="roc_auc")
    assert_array_equal(selector.fit(X, y).selected_, found)


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ("auc", "scoring"),
        ("f1", "pos_label"),
        (make_diversity_scorer("entropy"), "measures diversity"),
    ],
)
def test_a_bad_scoring_is_refused_before_the_pool_is_fitted(scoring, message):
    CountingForest.fits = 0
    with pytest.raises(ValueError, match=message):
        KappaPruner(CountingForest(), scoring=scoring).fit(X, y.astype(str))
    assert CountingForest.fits == 0


def test_a_scoring_that_cannot_be_used_is_refused():
    for options in {"search": "drep"}, {"criterion": "brier"}:
        with pytest.raises(ValueError, match="ignored"):
            select_members(y, PROBAS, 2, scoring="f1", **options)
    with pytest.raises(ValueError, match="lack a class"):
        select_members(0 * y, PROBAS, 2, scoring="roc_auc", labels=[0, 1])
