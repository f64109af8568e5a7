"""Metadata routing, in every meta-estimator."""

import pytest
from numpy.testing import assert_array_equal
from sklearn import clone, config_context
from sklearn.ensemble import (
    AdaBoostClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import has_fit_parameter

from skdiversity.selection import KappaPruner
from tests.estimators import CLASSIFIERS, ESTIMATORS, small_data

X, y, X_test, _ = small_data()
# Both follow from the label, so that a fit can tell whether they came with its rows.
WEIGHTS, NOTES = y + 1.0, 10 * y
FITS = []
INNER = {"estimator", "estimators", "final_estimator"}
META = [n for n in CLASSIFIERS if INNER & ESTIMATORS[n].get_params(deep=False).keys()]
WEIGHTED = [n for n in META if has_fit_parameter(ESTIMATORS[n], "sample_weight")]

pytestmark = pytest.mark.filterwarnings("ignore:.*(look alike|rows)")


class Tree(DecisionTreeClassifier):
    def fit(self, X, y, sample_weight=None, check_input=True, note=None):
        FITS.append({"y": y, "sample_weight": sample_weight, "note": note})
        return super().fit(X, y, sample_weight)


class Forest(RandomForestClassifier):
    def fit(self, X, y, sample_weight=None, note=None):
        FITS.append({"y": y, "sample_weight": sample_weight, "note": note})
        return super().fit(X, y, sample_weight)


@pytest.fixture(autouse=True)
def routing_on():
    FITS.clear()
    with config_context(enable_metadata_routing=True):
        yield


def around(name, **requests):
    """Return the meta-estimator, with estimators inside that make these requests."""
    model = clone(ESTIMATORS[name])
    parameters = model.get_params(deep=False)
    tree = Tree().set_fit_request(**requests)
    if "estimators" in parameters:
        return model.set_params(estimators=[("a", tree), ("b", clone(tree))])
    if "final_estimator" in parameters:
        return model.set_params(final_estimator=tree)
    if ".ensemble." not in type(model).__module__:
        return model.set_params(estimator=Forest(8).set_fit_request(**requests))
    settings = {"algorithm": "arc-x4", "space": {"max_depth": (1, 21, "int")}}
    settings = {key: settings[key] for key in settings.keys() & parameters}
    return model.set_params(estimator=tree, **settings)


def assert_received(name, expected):
    assert FITS
    for fit in FITS:
        assert_array_equal(fit[name], expected(fit["y"]))


@pytest.mark.parametrize("name", META)
@pytest.mark.parametrize(("request_", "key"), [(True, "note"), ("alias", "alias")])
def test_metadata_arrives_with_its_rows(name, request_, key):
    model = around(name, note=request_)
    if "validation" in model.get_params():
        model.set_params(validation=0.3)
    model.fit(X, y, **{key: NOTES.tolist()})
    assert_received("note", lambda y: 10 * y)


@pytest.mark.parametrize("name", META)
def test_metadata_arrives_through_a_pipeline(name):
    model = around(name, note=True)
    after = [DecisionTreeClassifier()] if hasattr(model, "transform") else []
    make_pipeline(StandardScaler(), model, *after).fit(X, y, note=NOTES)
    assert_received("note", lambda y: 10 * y)


@pytest.mark.parametrize("name", META)
def test_metadata_that_cannot_be_delivered_is_refused(name):
    with pytest.raises(TypeError, match=r"note.*set_fit_request"):
        around(name).fit(X, y, note=NOTES)
    model = around(name, note=True)
    with (
        config_context(enable_metadata_routing=False),
        pytest.raises(TypeError, match="enable_metadata_routing=True"),
    ):
        model.fit(X, y, note=NOTES)
    assert not FITS


@pytest.mark.parametrize("name", WEIGHTED)
def test_declined_weights_are_withheld(name):
    around(name, sample_weight=False).fit(X, y, sample_weight=WEIGHTS)
    assert_received("sample_weight", lambda y: None)


@pytest.mark.parametrize("name", META)
def test_an_alias_gives_other_weights(name):
    own = {"sample_weight": WEIGHTS} if name in WEIGHTED else {}
    around(name, sample_weight="other").fit(X, y, other=5.0 - y, **own)
    assert_received("sample_weight", lambda y: 5 - y)


@pytest.mark.parametrize("name", WEIGHTED)
def test_weights_that_nobody_mentions_work_as_with_routing_off(name):
    def probabilities(model, **params):
        return model.fit(X, y, **params).predict_proba(X_test)

    model = clone(ESTIMATORS[name])
    with config_context(enable_metadata_routing=False):
        weighted = probabilities(model, sample_weight=WEIGHTS**4)
    assert_array_equal(probabilities(model, sample_weight=WEIGHTS**4), weighted)
    pipeline = make_pipeline(model)
    with pytest.raises(UnsetMetadataPassedError):
        pipeline.fit(X, y, sample_weight=WEIGHTS)
    model.set_fit_request(sample_weight=True)
    assert_array_equal(probabilities(pipeline, sample_weight=WEIGHTS**4), weighted)


@pytest.mark.parametrize("name", WEIGHTED)
def test_weights_that_the_meta_estimator_declines_stay_out(name):
    scaler = StandardScaler().set_fit_request(sample_weight=True)
    model = around(name).set_fit_request(sample_weight=False)
    make_pipeline(scaler, model).fit(X, y, sample_weight=WEIGHTS)
    assert_received("sample_weight", lambda y: None)


def test_a_request_that_adaboost_keeps_from_being_met_is_refused():
    def fit(pool):
        return KappaPruner(pool, 2, random_state=0).fit(X, y, sample_weight=WEIGHTS)

    def scaled(answer):
        scaler = StandardScaler().set_fit_request(sample_weight=answer)
        return make_pipeline(scaler, AdaBoostClassifier(n_estimators=3))

    def vote(answer):
        tree = Tree().set_fit_request(sample_weight=answer)
        boosted = AdaBoostClassifier(n_estimators=3)
        return VotingClassifier([("tree", tree), ("boosted", boosted)])

    with pytest.raises(ValueError, match="StandardScaler, sample_weight=True"):
        fit(scaled(True))
    with pytest.raises(ValueError, match="Tree, sample_weight=False"):
        fit(vote(False))
    fit(scaled(False))
    fit(vote(True))
    assert_received("sample_weight", lambda y: y + 1)
