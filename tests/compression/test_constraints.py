"""A student obeys its teacher's monotone constraints, or the user's, exactly."""

import ctypes

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdiversity.compression import CompressedRegressor
from skdiversity.selection import KappaPruner
from tests.compression.teachers import catboost, lightgbm, student, xgboost
from tests.tree.test_exports import call, compile_c, needs_compiler, run_onnx

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.random((400, 3)), columns=["free", "up", "down"])
y = np.sin(6 * X["free"]) + X["up"] * (1 + X["free"]) - X["down"]
y += np.sin(15 * X["up"]) / 3 + rng.normal(0, 0.2, 400)
labels = np.where(y > y.median(), "yes", "no")
SIGNS, BY_NAME = [0, 1, -1], {"up": 1, "down": -1}
TOWNS = X.assign(town=rng.choice(["Ayr", "Ely", "Rye"], 400))[["town", *X]]


def tree(signs=SIGNS):
    return DecisionTreeRegressor(max_depth=6, monotonic_cst=signs, random_state=0)


def steps_against(predict, rows=X):
    """Count the steps that go the wrong way, along curves in the two columns."""
    count = 0
    for name, sign in BY_NAME.items():
        sweep = rows.iloc[np.repeat(np.arange(40), 60)]
        sweep = sweep.assign(**{name: np.tile(np.linspace(-0.1, 1.1, 60), 40)})
        curves = np.reshape(predict(sweep), (40, 60, -1))[:, :, -1]
        assert np.ptp(curves, axis=1).max() > 0
        count += np.count_nonzero(sign * np.diff(curves) < 0)
    return count


TEACHERS = {
    "forest": lambda: ensemble.RandomForestRegressor(
        5, monotonic_cst=SIGNS, random_state=0
    ),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(
        max_iter=8, monotonic_cst=BY_NAME
    ),
    "lightgbm": lambda: lightgbm("Classifier", monotone_constraints=SIGNS),
    "lightgbm's forest": lambda: lightgbm(
        boosting_type="rf", colsample_bytree=0.7, mc=SIGNS
    ),
    "xgboost": lambda: xgboost(monotone_constraints=BY_NAME),
    "search": lambda: GridSearchCV(tree(None), {"monotonic_cst": [SIGNS]}, cv=2),
    "scaled": lambda: make_pipeline(SimpleImputer(), StandardScaler(), tree()),
    "negated": lambda: make_pipeline(
        FunctionTransformer(np.negative), tree([0, -1, 1])
    ),
    "sparse": lambda: make_pipeline(
        FunctionTransformer(sparse.csr_matrix), MaxAbsScaler(), tree()
    ),
    "negated target": lambda: TransformedTargetRegressor(
        tree([0, -1, 1]), func=np.negative, inverse_func=np.negative
    ),
    "calibrated": lambda: CalibratedClassifierCV(
        DecisionTreeClassifier(max_depth=5, monotonic_cst=SIGNS, random_state=0), cv=2
    ),
    "vote": lambda: ensemble.VotingRegressor([("a", tree()), ("b", tree([1, 1, -1]))]),
    "pruned": lambda: KappaPruner(
        ensemble.RandomForestClassifier(6, monotonic_cst=SIGNS), 3, random_state=0
    ),
}


@pytest.mark.parametrize("name", TEACHERS)
def test_the_teacher_s_constraints_hold(name):
    teacher = TEACHERS[name]()
    classifies = name in ("histogram", "lightgbm", "calibrated", "pruned")
    small = student(teacher.fit(X, labels if classifies else y), X)
    assert small.monotonic_cst_.tolist() == SIGNS
    assert steps_against(small.predict_proba if classifies else small.predict) == 0
    assert small.fidelity_ > 0.8


@pytest.mark.parametrize("how", ["catboost", "encoded"])
def test_constraints_are_found_beside_a_column_of_text(how):
    if how == "catboost":
        teacher = catboost(cat_features=["town"], monotone_constraints=BY_NAME)
    else:
        parts = ("passthrough", ["down", "free", "up"]), (OneHotEncoder(), ["town"])
        teacher = make_pipeline(
            make_column_transformer(*parts), tree([-1, 0, 1, 0, 0, 0])
        )
    small = student(teacher.fit(TOWNS, y + (TOWNS["town"] == "Ely")), TOWNS)
    assert small.monotonic_cst_.tolist() == [0, *SIGNS]
    assert steps_against(small.predict, TOWNS) == 0


def test_an_xgboost_file_keeps_no_constraints_and_its_trees_show_them():
    fitted = xgboost(monotone_constraints=BY_NAME).fit(X, y).get_booster()
    loaded = type(fitted)(model_file=fitted.save_raw())
    assert student(loaded, X).monotonic_cst_.tolist() == SIGNS


@pytest.fixture(scope="module", params=["identity", "log"])
def constrained(request):
    """The student of a teacher that is far from monotone, and learnt from gaps."""
    rows = X.mask(np.random.default_rng(1).random(X.shape) < 0.1)
    small = CompressedRegressor(tree(None), 900, monotonic_cst=BY_NAME, random_state=0)
    with pytest.warns(UserWarning, match="falls short"):
        small.set_params(link=request.param).fit(rows, 4 + y + np.sin(15 * X["up"]))
    return small.model_, rows


def test_the_user_s_constraints_hold_in_python_and_onnx(constrained):
    model, rows = constrained
    assert steps_against(model.predict, rows) == 0
    assert steps_against(lambda sweep: run_onnx(model, sweep)[0], rows) == 0


@needs_compiler
def test_the_user_s_constraints_hold_in_c(constrained, tmp_path):
    model, rows = constrained
    path = compile_c(model.to_c(), tmp_path / "model.so", "-shared", "-fPIC", "-lm")
    built = ctypes.CDLL(path)
    assert not steps_against(
        lambda Z: call(built, "model_predict", model.encode(Z), 1)[0], rows
    )


def test_an_empty_dict_lifts_the_teacher_s_constraints():
    small = student(tree().fit(X, y), X, max_bytes=600, monotonic_cst={})
    assert small.monotonic_cst_ is None
    assert steps_against(small.predict) > 0


@pytest.mark.parametrize(
    ("teacher", "cause"),
    [
        (make_pipeline(PCA(), tree()), "cannot be traced through its Pipeline"),
        (ensemble.BaggingRegressor(tree(), 2, random_state=0), "BaggingRegressor"),
    ],
)
def test_hidden_constraints_are_asked_for(teacher, cause):
    with pytest.raises(ValueError, match=f"{cause}.*Pass monotonic_cst"):
        student(teacher.fit(X, y), X)
    assert steps_against(student(teacher, X, monotonic_cst=SIGNS).predict) == 0


def test_a_constraint_on_the_codes_of_categories_is_refused():
    encoder = make_column_transformer(
        (OrdinalEncoder(), ["town"]), remainder="passthrough"
    )
    teacher = make_pipeline(encoder, tree([1, 0, 0, 0])).fit(
        TOWNS, y + (TOWNS["town"] > "B")
    )
    with pytest.raises(ValueError, match=r"column 'town'.*before the compressor"):
        student(teacher, TOWNS)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([1, 0], "each of X's 4 columns"),
        ([0, 2, 0, 0], "1, -1 or 0"),
        ("up", "1, -1 or 0"),
        ({"Up": 1}, r"names \['Up'\]"),
        ({"town": 1}, "column 'town', which holds categories"),
    ],
)
def test_bad_constraints_are_refused_before_the_teacher_is_fitted(given, cause):
    with pytest.raises(ValueError, match=cause):
        CompressedRegressor(LinearRegression(), monotonic_cst=given).fit(TOWNS, y)


def test_constraints_are_refused_for_three_classes():
    with pytest.raises(ValueError, match="two classes, but there are 3"):
        student(DecisionTreeClassifier().fit(X, TOWNS["town"]), X, monotonic_cst=SIGNS)


def test_a_series_of_constraints_is_matched_by_name():
    given = pd.Series(SIGNS, X.columns)[::-1]
    small = student(tree(None).fit(X, y), X, monotonic_cst=given)
    assert small.monotonic_cst_.tolist() == SIGNS


def test_constraints_on_a_stack_s_last_model_are_not_dropped():
    stack = StackingRegressor(
        [("tree", tree(None))], tree([1, *SIGNS]), passthrough=True
    )
    with pytest.raises(ValueError, match="Pass monotonic_cst"):
        student(stack.fit(X, y), X)
