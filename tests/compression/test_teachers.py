"""Teachers as users have them: native, without labels, or of another task."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.ensemble import IsolationForest
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdiversity.compression import CompressedClassifier, CompressedRegressor
from skdiversity.inspection import compression_curve
from tests.compression.teachers import catboost, lightgbm, student, xgboost

pytestmark = pytest.mark.filterwarnings("ignore:.*falls short")
rng = np.random.default_rng(0)
X, X_test = (pd.DataFrame(rng.random((400, 2)), columns=["a", "b"]) for _ in range(2))
y = (X["a"] + 2 * X["b"]).to_numpy()
TARGETS = {0: y, 2: (y > 1.5) * 1, 3: np.digitize(y, [1, 2])}


def native(fitted):
    if hasattr(fitted, "booster_"):
        return fitted.booster_
    if hasattr(fitted, "get_booster"):
        return fitted.get_booster()
    module = pytest.importorskip("catboost")
    return module.CatBoost().load_model(blob=fitted._serialize_model())


@pytest.mark.parametrize("n_classes", TARGETS)
@pytest.mark.parametrize("make", [lightgbm, xgboost, catboost])
def test_a_native_booster_teaches_as_its_estimator_does(make, n_classes):
    fitted = make("Classifier" if n_classes else "Regressor").fit(X, TARGETS[n_classes])
    right, wrong = (CompressedClassifier, CompressedRegressor)[
        :: 1 if n_classes else -1
    ]
    teacher = FrozenEstimator(native(fitted)) if n_classes == 2 else native(fitted)
    small = right(teacher, 200, refit=False, random_state=0).fit(X, TARGETS[n_classes])
    assert small.score(X_test, np.ravel(fitted.predict(X_test))) > 0.94
    assert small.teacher_may_have_seen_
    if n_classes:
        gaps = small.predict_proba(X_test) - fitted.predict_proba(X_test)
        assert np.abs(gaps).mean() < 0.04
    with pytest.raises(ValueError, match=f"Use {right.__name__}"):
        wrong(teacher).fit(X)


def test_a_native_booster_is_cloned_pickled_scored_and_drawn():
    fitted, y_test = lightgbm().fit(X, y), X_test @ [1, 2]
    small = clone(CompressedRegressor(fitted.booster_, 100, random_state=0))
    small = pickle.loads(pickle.dumps(small.fit(X, X_val=X_test, y_val=y_test)))
    assert small.teacher_score_ == pytest.approx(fitted.score(X_test, y_test))
    curve = compression_curve(fitted.booster_, X, max_bytes=[100], random_state=0)
    assert curve.scores["fidelity"][0] > 0.9


def test_without_y_a_fitted_teacher_is_used_as_it_is():
    teacher = DecisionTreeClassifier(max_depth=3).fit(X, np.where(y > 1.5, "hi", "lo"))
    small = CompressedClassifier(teacher, 100, random_state=0).fit(X_test)
    assert small.score(X, teacher.predict(X)) > 0.97
    assert np.isnan(small.student_score_)
    with pytest.raises(ValueError, match="Pass y, or fit the teacher first"):
        CompressedClassifier(clone(teacher)).fit(X)


@pytest.mark.parametrize("make", [lightgbm, xgboost])
def test_a_ranker_s_scores_are_copied_only_without_y(make):
    ranker = make("Ranker").fit(X, TARGETS[3], group=[20] * 20)
    for teacher in ranker, FrozenEstimator(ranker), native(ranker):
        with pytest.raises(ValueError, match=r"is a ranker.*without y"):
            CompressedRegressor(teacher).fit(X, TARGETS[3])
    assert (
        student(ranker, X, max_bytes=400).score(X_test, ranker.predict(X_test)) > 0.97
    )


@pytest.mark.parametrize("kind", [CompressedClassifier, CompressedRegressor])
def test_an_outlier_detector_is_refused(kind):
    detector = make_pipeline(StandardScaler(), IsolationForest(n_estimators=2)).fit(X)
    with pytest.raises(ValueError, match=r"outlier detector.*near the training data"):
        kind(FrozenEstimator(detector)).fit(X, detector.predict(X))


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("tree", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_several_targets_are_refused(tree, labelled):
    Y = (X > 0.5) * 1
    with pytest.raises(ValueError, match="model for each target"):
        student(tree().fit(X, Y), X, Y if labelled else None)


@pytest.mark.parametrize("kind", ["times of day", "periods"])
def test_times_of_day_and_periods_are_ordered(kind):
    steps = rng.permutation(600)
    cells = [datetime.time(step // 60, step % 60) for step in steps]
    if kind == "periods":
        cells = pd.period_range("2020-01-01", periods=600, freq="D")[steps]
    rows, places = pd.DataFrame({"at": cells}), dict(zip(cells, steps, strict=True))
    number = FunctionTransformer(lambda Z: [[places[cell]] for cell in Z["at"]])
    teacher = make_pipeline(number, DecisionTreeRegressor(max_depth=3))
    small = student(teacher.fit(rows[:300], steps[:300]), rows[:300], max_bytes=100)
    assert small.score(rows[300:], steps[300:]) > 0.95
