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

_rng = np.random.RandomState(0)
X = _rng.randn(240, 4)
_signal = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * _rng.randn(240)
VALUES, COUNTS = 50 + _signal, _rng.poisson(np.exp(1 + _signal / 3)) + 1.0
TWO, THREE = (_signal > 0.6) * 1, np.digitize(_signal, [-0.3, 1])
WORDS = np.array(["low", "mid", "top"])[THREE]
PAIRS = np.column_stack([VALUES, COUNTS])
GAPS = np.where(_rng.rand(*X.shape) < 0.1, np.nan, X)
SPARSE = csr_matrix(np.where(abs(X) < 0.4, 0, X))
TEXT = pd.DataFrame(GAPS, columns=["a", "b", "c", "d d"]).assign(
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


def _matrix(rows):
    return xgboost.DMatrix(rows, enable_categorical=True)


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
        raw = model._raw_predict(rows)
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
        parts = booster.predict(_matrix(rows), pred_contribs=True)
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
    loaded.load_model(path)
    return loaded
