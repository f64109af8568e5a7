"""Tiny fitted gradient boosters, and each library's own way to ask them."""

import pickle
from functools import cache
from typing import Any, NamedTuple

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy.sparse import csr_matrix, issparse
from sklearn import ensemble

_rng = np.random.RandomState(0)
X = _rng.randn(240, 4)
_signal = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * _rng.randn(240)
VALUES, COUNTS = 50 + _signal, _rng.poisson(np.exp(1 + _signal / 3)) + 1.0
TWO, THREE = (_signal > 0.6) * 1, np.digitize(_signal, [-0.3, 1])
WORDS = np.array(["low", "mid", "top"])[THREE]
PAIRS = np.column_stack([VALUES, COUNTS])
GAPS = np.where(_rng.rand(*X.shape) < 0.1, np.nan, X)
SPARSE = csr_matrix(np.where(abs(X) < 0.4, 0, X))
TEXT = pd.DataFrame(GAPS, columns=["a", "b", "c", "d é"]).assign(
    kind=np.array(list("qsprut"))[2 * THREE + _rng.randint(6, size=240) // 3 - TWO],
    side=np.where(X[:, 1] > 0, "left", "right"),
)
FRAME = TEXT.astype({"kind": "category", "side": "category"})
ROUNDS = 12


class Case(NamedTuple):
    model: Any  # an estimator to fit, or a function of X and y that trains
    X: Any
    y: Any
    link: str
    fit: Any = None
    has_shap: bool = True


def squared(y, raw):
    return raw - y, np.ones(len(y))


def logistic(y, raw):
    p = 1 / (1 + np.exp(-raw))
    return p - y, p * (1 - p)


_LGBM = {"num_leaves": 5, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5}


def lgbm(task, **settings):
    kind = getattr(lightgbm, f"LGBM{task}")
    return kind(**{"n_estimators": ROUNDS} | _LGBM | settings)


def lgbm_native(**settings):
    return lambda X, y: lightgbm.train(_LGBM | settings, lightgbm.Dataset(X, y), ROUNDS)


def lgbm_stopped(X, y):
    train = lightgbm.Dataset(X[:120], y[:120])
    return lightgbm.train(
        _LGBM | {"learning_rate": 0.1, "early_stopping_round": 3},
        train,
        valid_sets=[train.create_valid(X[120:], y[120:])],
        keep_training_booster=True,  # and so the rounds after the best
    )


def xgb(task, **settings):
    kind = getattr(xgboost, f"XGB{task}")
    return kind(**{"n_estimators": ROUNDS, "max_depth": 3, "n_jobs": 1} | settings)


def xgb_native(**settings):
    settings |= {"max_depth": 3, "nthread": 1}
    return lambda X, y: xgboost.train(settings, _matrix(X, y), ROUNDS)


_CAT = {"depth": 3, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
_NAMES = {"cat_features": ["kind", "side"]}


def cat(task, **settings):
    kind = getattr(catboost, f"CatBoost{task}")
    return kind(**{"n_estimators": ROUNDS, "learning_rate": 0.3} | _CAT | settings)


def cat_native(**settings):
    settings |= _CAT | {"iterations": ROUNDS}
    return lambda X, y: catboost.CatBoost(settings).fit(X, y)


def cat_scaled(X, y):
    model = cat(R).fit(X, y)
    model.set_scale_and_bias(0.5, 7.0)
    return model


def gb(task, **settings):
    kind = getattr(ensemble, f"GradientBoosting{task}")
    return kind(**{"n_estimators": ROUNDS, "random_state": 0} | settings)


def hist(task, **settings):
    kind = getattr(ensemble, f"HistGradientBoosting{task}")
    return kind(
        **{"max_iter": ROUNDS, "max_leaf_nodes": 5, "random_state": 0} | settings
    )


_NOISY = {"eval_set": [(X, 50 + 0.6 * _signal)]}
C, R = "Classifier", "Regressor"
CASES = {
    "lgbm-two": Case(lgbm(C, sigmoid=0.7), GAPS, TWO, "logit"),
    "lgbm-words": Case(lgbm(C), FRAME, WORDS, "softmax"),
    "lgbm-ovr": Case(lgbm(C, objective="multiclassova"), X, THREE, "ovr"),
    "lgbm-sparse": Case(lgbm(R, objective="poisson"), SPARSE, COUNTS, "log"),
    "lgbm-dart": Case(
        lgbm(R, boosting_type="dart", skip_drop=0), X, VALUES, "identity"
    ),
    "lgbm-sqrt": Case(lgbm(R, reg_sqrt=True), X, VALUES, "other"),
    "lgbm-custom": Case(lgbm(C, objective=logistic), X, TWO, "other"),
    "lgbm-mono": Case(
        lgbm(R, monotone_constraints=[1, 0, 0, 0]), X, VALUES, "identity"
    ),
    "lgbm-rare": Case(
        lgbm(C, num_class=4, min_child_weight=5), X, THREE + (_signal > 3), "softmax"
    ),
    "lgbm-native-two": Case(lgbm_native(objective="binary"), FRAME, TWO, "logit"),
    "lgbm-native-three": Case(
        lgbm_native(objective="multiclass", num_class=3), X, THREE, "softmax"
    ),
    "lgbm-native-stopped": Case(lgbm_stopped, X, VALUES, "identity"),
    "xgb-two": Case(
        xgb(C, base_score=0.2, missing=0.0), SPARSE.toarray(), TWO, "logit"
    ),
    "xgb-three": Case(xgb(C, enable_categorical=True), FRAME, THREE, "softmax"),
    "xgb-parallel": Case(
        xgb(C, num_parallel_tree=2, subsample=0.7), X, THREE, "softmax"
    ),
    "xgb-sparse": Case(xgb(R, objective="count:poisson"), SPARSE, COUNTS, "log"),
    "xgb-dart": Case(xgb(R, booster="dart", rate_drop=0.3), GAPS, VALUES, "identity"),
    "xgb-pruned": Case(xgb(R, tree_method="exact", gamma=3), X, VALUES, "identity"),
    "xgb-custom": Case(xgb(R, objective=squared), X, VALUES, "identity"),
    "xgb-mono": Case(xgb(R, monotone_constraints=(1, 0, 0, 0)), X, VALUES, "identity"),
    "xgb-stopped": Case(
        xgb(R, early_stopping_rounds=3, n_estimators=50),
        X,
        VALUES,
        "identity",
        _NOISY | {"verbose": False},
    ),
    "xgb-outputs": Case(xgb(R), X, PAIRS, "identity"),
    "xgb-vectors": Case(
        xgb(C, multi_strategy="multi_output_tree"), X, THREE, "softmax", has_shap=False
    ),
    "xgb-native-two": Case(
        xgb_native(objective="binary:logistic"), FRAME, TWO, "logit"
    ),
    "xgb-native-three": Case(
        xgb_native(objective="multi:softprob", num_class=3), X, THREE, "softmax"
    ),
    "xgb-native-mono": Case(
        xgb_native(objective="reg:gamma", monotone_constraints="(1,0,0,0)"),
        X,
        COUNTS,
        "log",
    ),
    "cat-two": Case(cat(C), TEXT, TWO, "logit", _NAMES),
    "cat-words": Case(cat(C), TEXT, WORDS, "softmax", _NAMES),
    "cat-ovr": Case(cat(C, loss_function="MultiClassOneVsAll"), X, THREE, "ovr"),
    "cat-lossguide": Case(
        cat(C, grow_policy="Lossguide"), TEXT, WORDS, "softmax", _NAMES
    ),
    "cat-depthwise": Case(cat(R, grow_policy="Depthwise"), GAPS, VALUES, "identity"),
    "cat-sparse": Case(cat(R, loss_function="Poisson"), SPARSE, COUNTS, "log"),
    "cat-mono": Case(cat(R, monotone_constraints=[1, 0, 0, 0]), X, VALUES, "identity"),
    "cat-stopped": Case(cat(R, n_estimators=40), X, VALUES, "identity", _NOISY),
    "cat-outputs": Case(cat(R, loss_function="MultiRMSE"), X, PAIRS, "identity"),
    "cat-scaled": Case(cat_scaled, X, VALUES, "identity"),
    "cat-native-two": Case(cat_native(loss_function="Logloss"), X, TWO, "logit"),
    "cat-native": Case(cat_native(**_NAMES), TEXT, VALUES, "identity"),
    "gb-two": Case(gb(C, loss="exponential"), X, TWO, "logit"),
    "gb-words": Case(
        gb(C, subsample=0.7), FRAME.iloc[:, :4].fillna(0), WORDS, "softmax"
    ),
    "gb-sparse": Case(gb(R, loss="huber", init="zero"), SPARSE, VALUES, "identity"),
    "gb-stopped": Case(
        gb(R, n_estimators=99, n_iter_no_change=2), X, VALUES, "identity"
    ),
    "hist-two": Case(hist(C, early_stopping=True), GAPS, TWO, "logit"),
    "hist-words": Case(hist(C), FRAME, WORDS, "softmax"),
    "hist-mono": Case(
        hist(R, loss="poisson", monotonic_cst=[1, 0, 0, 0]), X, COUNTS, "log"
    ),
}


@cache
def fitted(name):
    """Return a case's fitted model, which no test may change, and its rows."""
    model, rows, y, _, arguments, _ = CASES[name]
    if not hasattr(model, "fit"):
        return model(rows, y), rows
    return pickle.loads(pickle.dumps(model)).fit(rows, y, **arguments or {}), rows


def _library(model):
    return type(model).__module__.partition(".")[0]


def _matrix(rows, y=None, missing=np.nan):
    return xgboost.DMatrix(rows, y, missing=missing, enable_categorical=True)


def own_raw(model, rows):
    if _library(model) == "lightgbm":
        raw = model.predict(rows, raw_score=True)
    elif _library(model) == "catboost":
        raw = model.predict(rows, prediction_type="RawFormulaVal")
    elif _library(model) == "xgboost":
        native = isinstance(model, xgboost.Booster)
        raw = model.predict(_matrix(rows) if native else rows, output_margin=True)
    elif hasattr(model, "decision_function"):
        raw = model.decision_function(rows)
    else:
        raw = model.predict(rows)
        raw = np.log(raw) if model.loss == "poisson" else raw
    return raw.reshape(rows.shape[0], -1)


def own_prediction(model, rows):
    """Return probabilities (of the second class alone, perhaps) or values."""
    if isinstance(model, xgboost.Booster):
        return model.predict(_matrix(rows))
    if type(model) is catboost.CatBoost and len(model.classes_):
        return model.predict(rows, prediction_type="Probability")
    return getattr(model, "predict_proba", model.predict)(rows)


def own_shap(model, rows):
    """Return the sum of the library's SHAP values and their base, for each score."""
    if _library(model) == "lightgbm":
        rows = rows.toarray() if issparse(rows) else rows
        parts = model.predict(rows, pred_contrib=True)
    elif _library(model) == "xgboost":
        booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
        matrix = _matrix(rows, missing=getattr(model, "missing", np.nan))
        parts = booster.predict(matrix, pred_contribs=True)
    else:
        pool = catboost.Pool(rows, cat_features=model.get_cat_feature_indices())
        parts = model.get_feature_importance(pool, type="ShapValues")
    return parts.reshape(rows.shape[0], -1, rows.shape[1] + 1).sum(axis=2)


def reloaded(model, folder):
    """Return the model after a trip through its library's own file."""
    path = str(folder / "model.ubj")
    if _library(model) == "lightgbm":
        getattr(model, "booster_", model).save_model(path)
        return lightgbm.Booster(model_file=path)
    if _library(model) == "sklearn":
        return model
    model.save_model(path)
    loaded = type(model)()
    if hasattr(model, "missing"):  # XGBoost's files do not hold it
        loaded.missing = model.missing
    loaded.load_model(path)
    return loaded
