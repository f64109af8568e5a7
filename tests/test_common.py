"""scikit-learn's own checks, on every estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdiversity.compression import ForestCompressor
from skdiversity.inspection import diversity_report
from skdiversity.selection import OverproduceAndSelect, ParetoKappaErrorSelector
from tests.estimators import (
    CLASSIFIERS,
    ESTIMATORS,
    ON_VOTES,
    public_estimators,
    small_data,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(look alike|n_neighbors is cut)")

VARIANTS = [
    clone(ESTIMATORS["DiversityBoostingClassifier"]).set_params(algorithm="arc-x4"),
    clone(ESTIMATORS["ForestCompressor"]).set_params(target="labels"),
    clone(ESTIMATORS["OverproduceAndSelect"]).set_params(search="replacement"),
    clone(ESTIMATORS["DynamicSelector"]).set_params(method="meta_des"),
    ForestCompressor(RandomForestRegressor(8), 3, random_state=0),
    OverproduceAndSelect(RandomForestRegressor(8), 3, random_state=0),
    ParetoKappaErrorSelector(RandomForestRegressor(8), random_state=0),
]
TRANSFORMERS = {name: e for name, e in ESTIMATORS.items() if hasattr(e, "transform")}


def expected_failures(estimator):
    draws_rows = (
        hasattr(estimator, "bootstrap")
        or hasattr(estimator, "strength")
        or hasattr(estimator, "n_members")  # around a forest
        or hasattr(estimator, "n_neighbors")  # likewise
        or hasattr(estimator, "max_disagreement")  # likewise
        or hasattr(estimator, "max_bytes")
        or getattr(estimator, "algorithm", None) == "arc-x4"
        or type(estimator).__name__ == "DiversityBoostingRegressor"
    )
    reason = "As in forests and bagging, repeating a row changes the random draws."
    checks = [
        f"check_sample_weight_equivalence_on_{k}_data" for k in ("dense", "sparse")
    ]
    failures = dict.fromkeys(checks, reason) if draws_rows else {}
    if isinstance(estimator, ForestCompressor):
        reason = "fit_transform is cross-fitted, and each fold regrows other trees."
        checks = ["check_transformer_general", "check_transformer_data_not_an_array"]
        failures |= dict.fromkeys(checks, reason)
    if type(estimator).__name__ == "BlendRegressor":
        reason = "The check regresses on rows that are sorted by their target."
        failures["check_positive_only_tag_during_fit"] = reason
    if type(estimator).__name__ in ON_VOTES:
        reason = "The check's X holds features, and no votes for the classes of y."
        checks = ["check_classifiers_classes", "check_classifiers_train"]
        checks += ["check_dtype_object", "check_positive_only_tag_during_fit"]
        failures |= dict.fromkeys(checks, reason)
    return failures


def test_no_estimator_escapes_the_checks():
    assert {*ESTIMATORS, *ON_VOTES} == public_estimators()


@parametrize_with_checks(
    [*ESTIMATORS.values(), *ON_VOTES.values(), *VARIANTS],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_column_names(name):
    estimator_checks.check_dataframe_column_names_consistency(name, ESTIMATORS[name])


@pytest.mark.parametrize(
    "name", [n for n in CLASSIFIERS if hasattr(ESTIMATORS[n], "predict_members")]
)
def test_our_ensembles_work_with_our_tools(name):
    X, y, X_test, y_test = small_data()
    model = clone(ESTIMATORS[name]).fit(X, y)
    report = diversity_report(model, X_test, y_test)
    assert report.accuracy["value"][0] == pytest.approx(model.score(X_test, y_test))
    pruned = OverproduceAndSelect(FrozenEstimator(model), 1.0).fit(X_test, y_test)
    assert_allclose(pruned.predict_proba(X), model.predict_proba(X))
    # Both groups are the same rows, so those that choose the size are known.
    twice, groups = np.tile(np.arange(len(y_test)), 2), np.repeat([0, 1], len(y_test))
    pruned.set_params(n_members="auto", tolerance=0.05)
    pruned.fit(X_test[twice], y_test[twice], groups=groups)
    goal = model.score(X_test, y_test)
    assert pruned.size_search_["pool_accuracy"] == pytest.approx(goal)
    assert pruned.score(X_test, y_test) >= goal - 0.05 - 1e-9
    pruned.set_params(tolerance=1.0).fit(X_test, y_test)
    assert len(pruned.estimators_) == 1


@pytest.mark.parametrize("name", TRANSFORMERS)
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_set_output_transform_polars",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_transformer_checks(name, check):
    getattr(estimator_checks, check)(name, clone(TRANSFORMERS[name]))
