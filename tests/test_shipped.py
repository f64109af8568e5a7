"""What is shipped holds only what predicting needs, and no planted value."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.ensemble import BalancedBaggingClassifier
from sklearn import clone
from sklearn.base import is_regressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor, RandomForestClassifier, VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.validation import has_fit_parameter

from skdiversity.members import get_members, to_sklearn
from tests.estimators import ESTIMATORS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N_ROWS = 331  # which no other axis of a fitted array happens to equal
rng = np.random.default_rng(0)
X, WEIGHTS = rng.normal(size=(N_ROWS, 4)), rng.uniform(1, 2, N_ROWS)
VALUES = X[:, 0] + X[:, 1] + rng.normal(size=N_ROWS) / 2
# Nearest neighbours predict from the rows themselves.
MEMORISERS = {
    "CoarseReclassificationClassifier",
    "DeliberateMisclassificationClassifier",
}
# Documented attributes with an entry for each row. Their exports must lack them.
DIAGNOSTICS = ["sample_distributions_", "oof_predictions_", "oof_rows_"]


def fit(model, rows=X):
    weighted = has_fit_parameter(model, "sample_weight")
    options = {"sample_weight": WEIGHTS} if weighted else {}
    return model.fit(rows, VALUES if is_regressor(model) else VALUES > 0, **options)


def arrays_in(model):
    """Return the arrays of plain numbers that a pickle of the model holds."""
    found = []

    class Finder(pickle.Pickler):
        def reducer_override(self, value):
            if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
                found.append(value)
            return NotImplemented

    Finder(io.BytesIO()).dump(model)
    return found


def assert_holds_no_rows(model):
    for array in arrays_in(model):
        assert N_ROWS not in array.shape
        # ARTMAP's bounds are each column's least and greatest value.
        assert np.isin(array, [X, X.astype(np.float32)]).sum() <= 2 * X.shape[1]
        assert not np.isin(array, WEIGHTS).any()


@pytest.mark.parametrize("name", sorted(ESTIMATORS.keys() - MEMORISERS))
def test_no_row_or_weight_is_stored(name):
    model = clone(ESTIMATORS[name])
    fit(model)
    if hasattr(model, "to_sklearn") and not hasattr(model, "genotypes_"):
        assert_holds_no_rows(model.to_sklearn())
    for attribute in DIAGNOSTICS:
        vars(model).pop(attribute, None)
    if hasattr(model, "estimators_samples_"):  # which bagging redraws from the weights
        model = get_members(model).take([0, 1])
    if name == "DynamicSelector":  # a validation row's weight is its say in a region
        model._known.pop("weights")
    assert_holds_no_rows(model)


@pytest.mark.parametrize(
    "pool",
    [
        RandomForestClassifier(20, max_depth=2, oob_score=True),
        BaggingRegressor(DecisionTreeRegressor(max_depth=2), 20, oob_score=True),
        VotingClassifier(
            [(n, RandomForestClassifier(9, max_depth=2, oob_score=True)) for n in "ab"]
        ),
    ],
)
def test_the_export_of_a_whole_pool_drops_weights_and_out_of_bag_outputs(pool):
    before = pickle.dumps(fit(pool))
    assert_holds_no_rows(plain := to_sklearn(pool))
    assert (plain.predict(X) == pool.predict(X)).all()
    assert len(pickle.dumps(pool)) == len(before)


def test_the_export_of_a_whole_pool_drops_the_rows_that_samplers_drew():
    pool = BalancedBaggingClassifier(DecisionTreeClassifier(max_depth=1), 2)
    plain = to_sklearn(pool.fit(X, VALUES > 0))
    assert max(array.size for array in arrays_in(plain)) < 20
    assert (plain.predict(X) == pool.predict(X)).all()


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, model in ESTIMATORS.items()
        if type(model).__module__.startswith("skdiversity.selection")
        or name.startswith("Pool")
    ],
)
def test_a_column_that_no_member_reads_leaves_no_trace(name):
    def blind(model):
        dropper = make_column_transformer(("drop", ["id"]), remainder="passthrough")
        return make_pipeline(dropper, model)

    model = clone(ESTIMATORS[name])
    if hasattr(model, "estimators"):
        model.set_params(estimators=[(n, blind(m)) for n, m in model.estimators])
    elif name == "ForestCompressor":
        model.set_params(estimator=blind(model.estimator))
    else:
        trees = [
            (f"d{d}", blind(DecisionTreeClassifier(max_depth=d))) for d in range(1, 5)
        ]
        model.set_params(estimator=VotingClassifier(trees, voting="soft"))
    # Each id is common enough to be kept as a category, if its column were read.
    frame = (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(id=[f"canary{i % 3}" for i in range(N_ROWS)])
    )
    model.fit(frame, VALUES if is_regressor(model) else VALUES > 0)
    assert b"canary" not in pickle.dumps(model)
