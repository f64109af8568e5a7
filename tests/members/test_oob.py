import numpy as np
import pytest
import sklearn
from imblearn.ensemble import BalancedRandomForestClassifier, EasyEnsembleClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.tree import DecisionTreeClassifier

from skdiversity._core.splitting import Rows
from skdiversity.members import get_members, out_of_bag_mask, predict_members_proba
from skdiversity.members._leakage.cross_fitting import as_in_fit
from skdiversity.members._leakage.out_of_bag import left_out
from skdiversity.members._leakage.seen_rows import why_seen
from tests.pools import digits, fitted, forest

X, y, X_test, y_test = digits()


@pytest.mark.parametrize(
    "pool",
    [
        forest(40, oob_score=True),
        BaggingClassifier(n_estimators=40, max_features=0.5, oob_score=True),
    ],
)
def test_mask_reproduces_scikit_learns_out_of_bag_probabilities(pool):
    pool.set_params(random_state=0).fit(X, y)
    mask = out_of_bag_mask(pool, X, y)[:, :, None]
    probas = (predict_members_proba(pool, X) * mask).sum(axis=1) / mask.sum(axis=1)
    assert_allclose(probas, pool.oob_decision_function_)


@pytest.mark.parametrize(
    ("family", "cause"),
    [
        ("extra trees", "every member was fitted on every row"),
        ("easy ensemble", "a sampler that keeps the whole class"),
        ("adaboost", "only scikit-learn-style forests and bagging"),
        ("soft voting", "only scikit-learn-style forests and bagging"),
        ("sampling pipeline", "sampler"),
    ],
)
def test_pools_without_out_of_bag_rows(family, cause):
    with pytest.raises(ValueError, match=cause):
        out_of_bag_mask(fitted(family), X, y)


def test_warm_started_bagging():
    pool = BaggingClassifier(n_estimators=3, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="warm-started"):
        out_of_bag_mask(pool.set_params(n_estimators=5).fit(X, y), X, y)


@pytest.mark.parametrize("family", ["forest", "bagging of votes"])
def test_other_numbers_of_rows(family):
    for rows in (np.arange(400), np.arange(600) % 500):
        with pytest.raises(ValueError, match="not the pool's training rows"):
            out_of_bag_mask(fitted(family), X.iloc[rows], y[rows])


def test_reordered_rows():
    with pytest.raises(ValueError, match="original order"):
        out_of_bag_mask(fitted("forest"), X[::-1], y[::-1])


def test_thin_coverage():
    with pytest.raises(ValueError, match="too few"):
        out_of_bag_mask(forest().fit(X[:30], y[:30]), X[:30], y[:30])
    labels = np.where(np.arange(len(y)) < 5, "rare", "common")
    weights = np.where(labels == "rare", 99.0, 1.0)
    pool = forest().fit(X, labels, sample_weight=weights)
    if np.mean([0 in bag for bag in pool.estimators_samples_]) < 1:
        pytest.skip("In this scikit-learn, weights do not drive the bootstrap.")
    with pytest.raises(ValueError, match="class 'rare'"):
        out_of_bag_mask(pool, X, labels, sample_weight=weights)


def test_fresh_rows_are_told_from_training_rows_even_with_large_leaves():
    rows = np.random.default_rng(0).random((40_000, 2))
    labels = rows.sum(axis=1) > 1
    pool = forest(3, max_leaf_nodes=20).fit(rows[:20_000], labels[:20_000])
    assert out_of_bag_mask(pool, rows[:20_000], labels[:20_000]).shape == (20_000, 3)
    with pytest.raises(ValueError, match="not the pool's training rows"):
        out_of_bag_mask(pool, rows[20_000:], labels[20_000:])


@pytest.mark.parametrize("kind", [ExtraTreesClassifier, RandomForestClassifier])
def test_training_rows_with_missing_values_and_zero_weights_are_recognised(kind):
    rng = np.random.default_rng(0)
    rows, weights = X.mask(rng.random(X.shape) < 0.2), rng.integers(0, 3, len(y))
    pool = kind(5, bootstrap=True, random_state=0).fit(rows, y, sample_weight=weights)
    if sklearn.__version__.startswith(("1.6.", "1.7.")):
        with pytest.raises(ValueError, match="has missing values"):
            out_of_bag_mask(pool, rows, y, sample_weight=weights)
    else:
        assert out_of_bag_mask(pool, rows, y, sample_weight=weights).any()
    with pytest.raises(ValueError, match="original order"):
        out_of_bag_mask(pool, rows[::-1], y, sample_weight=weights)


@pytest.mark.parametrize(
    "pool",
    [
        BalancedRandomForestClassifier(6, replacement=True, bootstrap=False),
        EasyEnsembleClassifier(6, DecisionTreeClassifier(), replacement=True),
    ],
)
def test_a_balanced_member_errs_only_on_rows_that_its_sampler_left_out(pool):
    rng = np.random.default_rng(0)
    rows, labels = rng.random((400, 2)), np.arange(400) >= 80  # pure noise
    pool.set_params(sampling_strategy="all", random_state=0).fit(rows, labels)
    mask = out_of_bag_mask(pool, rows, labels)
    wrong = get_members(pool).predict_members(rows) != labels[:, None]
    assert not wrong[~mask].any()
    assert 0.4 < wrong[mask].mean() < 0.65
    with pytest.raises(ValueError, match="discard them when pruned"):
        out_of_bag_mask(get_members(pool).take([0, 1]), rows, labels)


@pytest.mark.filterwarnings("ignore::FutureWarning")  # the encoder's random_state
@pytest.mark.parametrize("seed", [0, None])
def test_out_of_bag_rows_behind_a_target_encoder(seed):
    rng = np.random.default_rng(0)
    rows, labels = rng.integers(300, size=(600, 2)), rng.integers(2, size=600)
    encoder = make_column_transformer((TargetEncoder(random_state=seed), [0, 1]))
    pool = make_pipeline(encoder, forest(40, oob_score=True)).fit(rows, labels)
    with pytest.raises(
        ValueError, match=r"TargetEncoder.*predictions are too optimistic"
    ):
        out_of_bag_mask(pool, rows, labels)
    mask = left_out(pool, Rows(rows, labels))
    bare, seen = as_in_fit(get_members(pool), rows, labels)
    probas = bare.predictions(seen, mask=mask).combine("mean")
    if seed is not None:
        assert_allclose(probas, pool[-1].oob_decision_function_)
    assert np.mean(probas.argmax(axis=1) == labels) < 0.6  # the labels are noise
    assert why_seen(pool, rows, labels)

    others = rng.integers(300, size=(600, 2))
    assert_array_equal(as_in_fit(get_members(pool), others, labels)[1], others)
    assert why_seen(pool, others, labels) is None
    with pytest.raises(ValueError, match="not the pool's training rows"):
        out_of_bag_mask(pool, others, labels)
