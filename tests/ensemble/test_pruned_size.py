import pickle

import numpy as np
import pytest
from imblearn.ensemble import (
    BalancedBaggingClassifier,
    BalancedRandomForestClassifier,
    EasyEnsembleClassifier,
    RUSBoostClassifier,
)
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_array_equal
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier

from skdiversity.members import get_members, out_of_bag_mask, to_sklearn
from skdiversity.selection import KappaPruner

rng = np.random.default_rng(0)
X, y = rng.random((20_000, 2)), (rng.random(20_000) < 0.3) * 1
STUMP = DecisionTreeClassifier(max_depth=1)


@pytest.mark.parametrize(
    ("pool", "weights"),
    [
        (RandomForestClassifier(6, max_depth=1, class_weight="balanced"), None),
        (BaggingClassifier(STUMP, 6, max_samples=len(y)), y + 1.0),
    ],
)
def test_a_pruned_weighted_pool_keeps_nothing_per_row_and_no_wrong_bags(pool, weights):
    samples = pool.fit(X, y, sample_weight=weights).estimators_samples_
    pruner = KappaPruner(FrozenEstimator(pool), 3).fit(X[:500], y[:500])
    plain = pruner.to_sklearn()
    assert len(pickle.dumps(plain)) < len(y)
    assert len(pickle.dumps(pruner.set_params(estimator=None))) < len(y)
    assert plain._repr_html_()
    assert_array_equal(pool.estimators_samples_, samples)
    if any(map(len, plain.estimators_samples_)):  # weights drive no older bootstrap
        kept = [samples[i] for i in sorted(pruner.selected_)]
        assert_array_equal(plain.estimators_samples_, kept)
    else:
        with pytest.raises(ValueError, match="discard them when pruned"):
            out_of_bag_mask(pruner, X, y)


@pytest.mark.parametrize(
    "pool",
    [
        BalancedRandomForestClassifier(6, max_depth=1),
        RUSBoostClassifier(STUMP, n_estimators=6, learning_rate=0.1),
        BalancedBaggingClassifier(STUMP, 6),
        BalancedBaggingClassifier(STUMP, 6, sampler=SMOTE()),
        EasyEnsembleClassifier(6, AdaBoostClassifier(n_estimators=2)),
        VotingClassifier(
            [(name, make_pipeline(RandomUnderSampler(), STUMP)) for name in "abc"],
            voting="soft",
        ),
    ],
)
def test_a_pruned_balanced_pool_keeps_no_drawn_rows(pool):
    pruner = KappaPruner(pool, 2, random_state=0).fit(X, X[:, 0] + X[:, 1] > 1.2)
    assert len(pickle.dumps(pruner)) < len(y)
    assert_array_equal(pruner.to_sklearn().predict(X), pruner.predict(X))


def test_dropping_drawn_rows_changes_neither_the_pool_nor_its_predictions():
    pool = BalancedBaggingClassifier(STUMP, 3, random_state=0).fit(X, y)
    plain = to_sklearn(get_members(pool).take([2, 0, 1]))
    assert len(pickle.dumps(plain)) < len(y)
    assert_array_equal(plain.predict_proba(X), pool.predict_proba(X))
    assert [member.n_features_in_ for member in plain.estimators_] == [2, 2, 2]
    assert all(len(member[0].sample_indices_) > 1000 for member in pool.estimators_)
