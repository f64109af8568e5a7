"""Data, teachers and rivals for compression.py, each cached on disk."""

import itertools
import lzma
import pickle
import warnings
from pathlib import Path

import lightgbm
import numpy as np
from harness import IMBALANCED_SETS, REGRESSION_SETS, load_frame
from sklearn import ensemble
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)

BYTES_A_LEAF = 5

# Its successor, eval_X, is in the newest LightGBM alone.
warnings.filterwarnings("ignore", "The argument 'eval_set' is deprecated")


def cached(folder, key, compute):
    """Return ``compute()``, or what it returned in an earlier run."""
    file = Path(folder) / ("-".join(map(str, key)) + ".pickle")
    if not file.exists():
        result = pickle.dumps(compute())
        file.parent.mkdir(parents=True, exist_ok=True)
        file.with_suffix(".part").write_bytes(result)
        file.with_suffix(".part").replace(file)
    return pickle.loads(file.read_bytes())


def metric(name):
    """Return the name of a data set's scorer."""
    return (
        "r2"
        if name in REGRESSION_SETS
        else "roc_auc"
        if name in IMBALANCED_SETS
        else "accuracy"
    )


def split(name, folder, seed):
    """Return X, X_test, y, y_test. A quarter is for testing; text is categorical."""
    X, y = load_frame(name, folder)
    X.columns = X.columns.str.replace(r"\W", "_", regex=True)  # for LightGBM's sake
    if name in REGRESSION_SETS:
        return train_test_split(X, y, random_state=seed)
    y = np.unique(y, return_inverse=True)[1]
    return train_test_split(X, y, random_state=seed, stratify=y)


def _lightgbm(name, **settings):
    kind = (
        lightgbm.LGBMRegressor if name in REGRESSION_SETS else lightgbm.LGBMClassifier
    )
    return kind(n_jobs=1, verbose=-1, **settings)


def _coded(model):
    text = make_column_selector(dtype_include="category")
    coder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return make_pipeline(
        make_column_transformer((coder, text), remainder="passthrough"), model
    )


def _filled(X):
    """CatBoost refuses missing categories."""
    text = X.select_dtypes("category")
    return X.assign(**{j: X[j].cat.add_categories("-").fillna("-") for j in text})


def fit_teacher(kind, name, X, y, seed):
    """Fit a teacher. Boosters choose their number of trees on a fifth of the rows."""
    X_fit, X_val, y_fit, y_val = train_test_split(X, y, test_size=0.2, random_state=0)
    if kind == "forest":
        return ensemble.RandomForestClassifier(200, random_state=seed).fit(X, y)
    if kind == "lightgbm":
        model = _lightgbm(name, n_estimators=1000, num_leaves=63, learning_rate=0.05)
        model.set_params(subsample=0.8, subsample_freq=1, colsample_bytree=0.8)
        model.set_params(min_child_samples=10, random_state=seed)
        stop = lightgbm.early_stopping(50, verbose=False)
        model.fit(X_fit, y_fit, eval_set=[(X_val, y_val)], callbacks=[stop])
        return model.set_params(n_estimators=model.best_iteration_).fit(X, y)
    if kind == "xgboost":
        from xgboost import XGBClassifier

        model = XGBClassifier(n_estimators=1000, learning_rate=0.05, n_jobs=1)
        model.set_params(subsample=0.8, colsample_bytree=0.8, random_state=seed)
        model.set_params(enable_categorical=True, early_stopping_rounds=50)
        model.fit(X_fit, y_fit, eval_set=[(X_val, y_val)], verbose=False)
        size = model.best_iteration + 1
        return model.set_params(n_estimators=size, early_stopping_rounds=None).fit(X, y)
    if kind == "catboost":
        from catboost import CatBoostClassifier

        settings = {"learning_rate": 0.08, "thread_count": 1, "random_seed": seed}
        settings |= {"verbose": False, "allow_writing_files": False}
        settings["cat_features"] = list(X.select_dtypes("category"))
        trial = CatBoostClassifier(500, early_stopping_rounds=30, **settings)
        trial.fit(_filled(X_fit), y_fit, eval_set=(_filled(X_val), y_val))
        model = CatBoostClassifier(trial.tree_count_, **settings)
        return make_pipeline(FunctionTransformer(_filled), model).fit(X, y)
    histogram = ensemble.HistGradientBoostingClassifier(
        learning_rate=0.05, max_iter=1000, early_stopping=True, random_state=seed
    )
    if kind == "histogram":
        return histogram.fit(X, y)
    forest = ensemble.RandomForestClassifier(50, min_samples_leaf=5, random_state=seed)
    members = [("histogram", histogram), ("forest", _coded(forest))]
    return ensemble.StackingClassifier(members, LogisticRegression(), cv=3).fit(X, y)


def teacher(kind, name, seed, options):
    """Return a fitted teacher."""

    def fit():
        X, _, y, _ = split(name, options.data, seed)
        return fit_teacher(kind, name, X, y, seed)

    return cached(options.cache, ("teacher", kind, name, seed), fit)


def teacher_score(kind, name, seed, options):
    """Return a teacher's score on the test rows."""

    def score():
        _, X_test, _, y_test = split(name, options.data, seed)
        model = teacher(kind, name, seed, options)
        return get_scorer(metric(name))(model, X_test, y_test)

    return cached(options.cache, ("score", kind, name, seed), score)


def file_sizes(model):
    """Return the bytes of a model's pickle, plain and under xz."""
    data = pickle.dumps(model, protocol=5)
    return len(data), len(lzma.compress(data))


def tuned_lightgbm(name, budget, seed, options):
    """Return the test score of the best LightGBM of ``budget`` bytes, from scratch.

    Leaves a tree, learning rate and stopping point are chosen on a fifth of the
    rows, and the winner is fitted again on all of them.
    """

    def tune():
        X, X_test, y, y_test = split(name, options.data, seed)
        X_fit, X_val, y_fit, y_val = train_test_split(
            X, y, test_size=0.2, random_state=0
        )
        scorer, trials = get_scorer(metric(name)), []
        per_round = 1 if name in REGRESSION_SETS or y.max() == 1 else y.max() + 1
        grid = (2, 3, 5, 8, 15, 30), (0.6, 1.2, 2.4, 4.8)
        if budget > 8192:
            grid = (5, 12, 30), (0.8, 1.6, 3.2)
        for leaves, pace in itertools.product(*grid):
            rounds = budget // (BYTES_A_LEAF * leaves * per_round)
            if not rounds:
                continue
            rate = min(1, pace / np.sqrt(rounds))  # few rounds need long steps
            model = _lightgbm(name, n_estimators=rounds, num_leaves=leaves)
            model.set_params(learning_rate=rate, min_child_samples=10, reg_lambda=1)
            if per_round > 1:  # or long steps overshoot: 3 points on letter
                model.set_params(
                    max_delta_step=2.5, reg_lambda=0.1, min_child_samples=5
                )
            stop = lightgbm.early_stopping(30, verbose=False)
            model.fit(X_fit, y_fit, eval_set=[(X_val, y_val)], callbacks=[stop])
            trials.append((scorer(model, X_val, y_val), model))
        best = max(trials, key=lambda trial: trial[0])[1]
        best.set_params(n_estimators=best.best_iteration_).fit(X, y)
        return scorer(best, X_test, y_test)

    return cached(options.cache, ("tuned", name, budget, seed), tune)


def int8_network(name, budget, seed, options):
    """Return the test score of an MLP with one hidden layer, within ``budget`` bytes.

    Weights are rounded to int8 with one scale for each layer, and biases to float16.
    Each column that is standardised is charged four bytes, and each scale too.
    """

    def fit():
        X, X_test, y, y_test = split(name, options.data, seed)
        text = list(X.select_dtypes("category"))
        wide = [j for j in X if j not in text and not X[j].isin([0, 1]).all()]
        one_hot = OneHotEncoder(drop="if_binary", handle_unknown="ignore")
        scaler = make_pipeline(SimpleImputer(), StandardScaler())
        inputs = make_column_transformer(
            (one_hot, text), (scaler, wide), remainder="passthrough", sparse_threshold=0
        )
        X, X_test = inputs.fit_transform(X), inputs.transform(X_test)
        kind, n_outputs = MLPClassifier, 1
        if name in REGRESSION_SETS:
            kind = MLPRegressor
            y, y_test = ((part - y.mean()) / y.std() for part in (y, y_test))
        elif y.max() > 1:
            n_outputs = y.max() + 1
        left = budget - 4 * len(wide) - 8 - 2 * n_outputs
        width = left // (X.shape[1] + 2 + n_outputs)
        model = kind(
            hidden_layer_sizes=width,
            max_iter=500,
            learning_rate_init=0.003,
            random_state=seed,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(X, y)
        for weights, biases in zip(model.coefs_, model.intercepts_, strict=True):
            step = np.abs(weights).max() / 127
            weights[:], biases[:] = np.round(weights / step) * step, np.float16(biases)
        return get_scorer(metric(name))(model, X_test, y_test)

    return cached(options.cache, ("network", name, budget, seed), fit)
