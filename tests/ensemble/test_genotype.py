import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, recall_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skdiversity.ensemble import GenotypeEnsembleClassifier as Genotype
from skdiversity.members import member_genotypes

X, codes = load_iris(return_X_y=True)
y = np.array(["setosa", "versicolor", "virginica"])[codes]
MIDDLE = {"choice": 1, "learning_rate": 0.5, "match_tracking": 0, "vigilance": 0.5}
QUICK = {"n_particles": 4, "max_iter": 2, "random_state": 0}
WIDE = {**QUICK, "radius": 0.25}  # a whole step of DEPTH
DEPTH = {"max_depth": (1, 5, "int")}


@pytest.mark.parametrize("radius", [0, 0.2])
def test_the_papers_cube(radius):
    model = Genotype(center=MIDDLE, radius=radius, random_state=0).fit(X, y)
    assert model.genotypes_.shape == (17, 4)
    assert model.genotype_diversity_ == pytest.approx(2.7545276 * radius)
    assert model.center_ == pytest.approx(MIDDLE)
    assert len({member.random_state for member in model.estimators_}) == 17
    assert_array_equal(member_genotypes(model), model.genotypes_)
    for member, params, genes in zip(
        model.estimators_, model.member_params_, model.genotypes_, strict=True
    ):
        assert params.items() <= member.get_params().items()
        assert member.choice == pytest.approx(10 ** (5 * genes[0] - 3))
        assert member.match_tracking == pytest.approx(2 * genes[2] - 1)


def test_clipped_corners_report_the_realised_diversity():
    model = Genotype(space={"vigilance": (0, 1)}, center={"vigilance": 0.9}, radius=0.3)
    model.fit(X, y)
    assert [m.vigilance for m in model.estimators_] == pytest.approx([0.9, 0.6, 1])
    assert model.genotype_diversity_ == pytest.approx((0.3 + 0.1 + 0.4) / 3)


def test_nested_and_integer_settings_and_export():
    frame = load_iris(as_frame=True).data
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier())
    space = {"kneighborsclassifier__n_neighbors": (1, 9, "int")}
    model = Genotype(pipeline, space, center={}, radius=0.3).fit(frame, y)
    assert_allclose(model.genotypes_.ravel(), [0.5, 0.25, 0.75])
    expected = [
        make_pipeline(StandardScaler(), KNeighborsClassifier(k))
        .fit(X, y)
        .predict_proba(X)
        for k in (5, 3, 7)
    ]
    assert_allclose(model.predict_proba(frame), np.mean(expected, axis=0))
    assert_array_equal(model.to_sklearn().predict(frame), model.predict(frame))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame.iloc[:, ::-1])


def test_spread_members_without_probabilities_vote():
    space = {"C": (0.01, 100, "log"), "gamma": (0.01, 10, "log")}
    model = Genotype(SVC(), space, layout="spread", n_estimators=7, random_state=0)
    votes = model.fit(X, y).predict_members(X)
    shares = (votes[:, :, np.newaxis] == model.classes_).mean(axis=1)
    assert_allclose(model.predict_proba(X), shares)
    assert model.center_ is None
    assert model.genotype_diversity_ == pytest.approx(pdist(model.genotypes_).mean())


@pytest.mark.parametrize(("peak", "found"), [(0.37, 0.37), (0.95, 0.8)])
def test_the_search_finds_the_optimum_within_its_margin(peak, found):
    model = Genotype(
        space={"vigilance": (0, 1)},
        radius=0.2,
        scoring=lambda member, X, y: -abs(member.vigilance - peak),
        n_particles=8,
        random_state=0,
    ).fit(X[::10], y[::10])
    assert model.center_["vigilance"] == pytest.approx(found, abs=0.01)
    assert model.genotype_diversity_ == pytest.approx(0.8 / 3)


def test_a_centre_passed_back_gives_the_same_members():
    model = Genotype(**QUICK).fit(X, y)
    again = clone(model).set_params(center=model.center_).fit(X, y)
    assert_allclose(again.genotypes_, model.genotypes_)
    assert_array_equal(again.predict_members(X), model.predict_members(X))


def test_which_rows_are_learnt_and_which_score():
    seen = set()

    def scoring(member, X, y):
        seen.add((member.tree_.n_node_samples[0], len(y)))
        return member.score(X, y)

    model = Genotype(DecisionTreeClassifier(), DEPTH, scoring=scoring, **WIDE)
    model.set_params(validation_fraction=0.2).fit(X, y)
    assert seen == {(120, 30)}
    assert model.estimators_[0].tree_.n_node_samples[0] == 150
    model.fit(X[::2], y[::2], X_val=X[1::30], y_val=y[1::30])
    assert seen == {(120, 30), (75, 5)}
    assert model.estimators_[0].tree_.n_node_samples[0] == 75


def test_a_scorer_sees_the_users_labels():
    X, y = make_classification(random_state=0)
    seen = []

    def recall(y_true, y_pred):
        seen.extend([*y_true, *y_pred])
        return recall_score(y_true, y_pred, pos_label=1)

    model = Genotype(DecisionTreeClassifier(), DEPTH, **WIDE)
    model.set_params(scoring=make_scorer(recall)).fit(X, y + 1)
    assert set(seen) == {1, 2}
    for scoring in ("roc_auc", "neg_log_loss"):
        model.set_params(scoring=scoring)
        named = clone(model).fit(X, np.array(["no", "yes"])[y])
        assert named.center_ == model.fit(X, y).center_


def test_xgboost_gets_codes():
    xgboost = pytest.importorskip("xgboost")
    member = xgboost.XGBClassifier(n_estimators=3, n_jobs=1)
    assert Genotype(member, DEPTH, **WIDE).fit(X, y).score(X, y) > 0.9


def test_same_result_at_any_n_jobs_and_after_pickling():
    serial = Genotype(**QUICK).fit(X, y)
    parallel = pickle.dumps(Genotype(n_jobs=2, **QUICK).fit(X, y))
    assert b"skdiversity.ensemble._" not in parallel
    assert_array_equal(pickle.loads(parallel).predict_proba(X), serial.predict_proba(X))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"layout": "cube"}, "Unknown layout"),
        ({"radius": 0.6}, "radius"),
        ({"center": [0.5] * 4}, "center must be"),
        ({"center": {"C": 1}}, "center names"),
        ({"center": {"vigilance": 2}}, r"center\['vigilance'\]"),
        ({"center": {}, "space": {"vigilance": (0, 0.1)}}, "estimator's own"),
        ({"center": {}, "layout": "spread"}, "no centre"),
        ({"n_estimators": 18}, "17 places"),
        ({"n_estimators": 1}, "at least 2"),
        ({"scoring": ["accuracy"]}, "one scorer"),
        ({"validation_fraction": 1}, "validation_fraction"),
        ({"combiner": "weighted_vote"}, "Unknown combiner"),
        ({"estimator": SVC(), "space": {"C": (1, 2)}, "combiner": "mean"}, "proba"),
        ({"estimator": SVC(), "space": {"degree": (1, 4)}}, "low, high, 'int'"),
        ({"estimator": FrozenEstimator(SVC().fit(X, y))}, "unfrozen"),
        ({"estimator": Ridge()}, "classifier"),
        ({"estimator": SVC}, "instance"),
        ({"space": {"vigilance": (0, 2)}, "layout": "spread"}, "settings were"),
    ],
)
def test_bad_parameters(params, message):
    model = Genotype(**params)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, y)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize(
    ("params", "validation", "message"),
    [
        ({}, {"X_val": X}, "go together"),
        ({}, {"X_val": X, "y_val": codes}, "y_val contains"),
        ({}, {"X_val": X[:, :2], "y_val": y}, "features"),
        ({"center": {}}, {"X_val": X, "y_val": y}, "run no search"),
    ],
)
def test_bad_validation_rows(params, validation, message):
    with pytest.raises(ValueError, match=message):
        Genotype(**params).fit(X, y, **validation)


def test_a_cube_that_rounds_to_a_point_warns():
    model = Genotype(DecisionTreeClassifier(), DEPTH, center={"max_depth": 3})
    with pytest.warns(UserWarning, match="every corner rounds to the centre"):
        assert model.fit(X, y).genotype_diversity_ == 0


def test_a_class_too_rare_to_score_is_named():
    model = Genotype(scoring="neg_log_loss", **QUICK)
    with pytest.raises(ValueError, match=r"lack the classes \['rare'\]"):
        model.fit(X, ["rare", *y[1:]])


def test_indicators_of_a_square():
    space = {"C": (0.01, 100, "log"), "gamma": (0.001, 10, "log")}
    center = {"C": 1, "gamma": 0.1}
    cube = Genotype(SVC(), space, center=center, radius=0.25)
    mean = (4 * 0.125**0.5 + 4 * 0.5 + 2 * 0.5**0.5) / 10
    for name, value in {
        "nearest": 0.125**0.5,
        "diameter": 0.5**0.5,
        "local": mean,
    }.items():
        cube.set_params(indicator=name).fit(X, y)
        assert cube.genotype_diversity_ == pytest.approx(value)
    assert_allclose(cube.optima_, [[0.5, 0.5]])
    assert_allclose(cube.local_diversity_, [mean])
    cube.set_params(center="search", layout="spread", n_estimators=3)
    with pytest.raises(ValueError, match="no optimum"):
        cube.fit(X, y)
    cube.set_params(indicator="centroid").fit(X, y)
    assert cube.optima_.shape == (0, 2)
    assert cube.local_diversity_.shape == (0,)
