import pickle

import numpy as np
import pytest
from imblearn.ensemble import BalancedRandomForestClassifier, RUSBoostClassifier
from numpy.testing import assert_array_equal
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier

from skdiversity.members import out_of_bag_mask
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
    bags = pool.fit(X, y, sample_weight=weights).estimators_samples_
    pruner = KappaPruner(FrozenEstimator(pool), 3).fit(X[:500], y[:500])
    stock = pruner.to_sklearn()
    assert len(pickle.dumps(stock)) < len(y)
    assert len(pickle.dumps(pruner.set_params(estimator=None))) < len(y)
    assert stock._repr_html_()
    assert_array_equal(pool.estimators_samples_, bags)
    if hasattr(stock, "estimators_samples_"):  # weights do not drive older bootstraps
        kept = [bags[i] for i in sorted(pruner.selected_)]
        assert_array_equal(stock.estimators_samples_, kept)
    else:
        with pytest.raises(ValueError, match="forget them when pruned"):
            out_of_bag_mask(pruner, X, y)


@pytest.mark.parametrize(
    "pool",
    [
        BalancedRandomForestClassifier(6, max_depth=1),
        RUSBoostClassifier(STUMP, n_estimators=6, learning_rate=0.1),
    ],
)
def test_a_pruned_balanced_pool_keeps_no_drawn_rows(pool):
    pruner = KappaPruner(pool, 2, random_state=0).fit(X, X[:, 0] + X[:, 1] > 1.2)
    assert len(pickle.dumps(pruner)) < len(y)
    assert_array_equal(pruner.to_sklearn().predict(X), pruner.predict(X))
