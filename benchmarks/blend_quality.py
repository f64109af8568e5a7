"""Blends of a dozen mixed models beside AutoGluon's selection and stacking.

Every method is given the same out-of-fold table, and is scored on the predictions that
the refitted models make for test rows. Needs autogluon.core.
"""

import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from autogluon.core.metrics import get_metric
from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection
from harness import IMBALANCED_SETS, REGRESSION_SETS, load_frame, options, show
from sklearn import ensemble, linear_model, neighbors, neural_network, tree
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

from skdiversity import selection

MOST_TRAINING_ROWS, MOST_TEST_ROWS = 3000, 10_000
SEEDS = range(2000, 2006)


def pool(classifies):
    """Return twelve quick models of seven families."""

    def model(module, family, **settings):
        made = getattr(module, family + ("Classifier" if classifies else "Regressor"))
        seed = {"random_state": 0} if "random_state" in made().get_params() else {}
        return made(**settings, **seed)

    def linear():
        if classifies:
            return linear_model.LogisticRegression(max_iter=300)
        return linear_model.Ridge()

    boosting = "HistGradientBoosting"
    return {
        "linear": linear(),
        "splines": make_pipeline(
            SplineTransformer(n_knots=4, degree=2, include_bias=False), linear()
        ),
        "kernel": make_pipeline(Nystroem(n_components=150, random_state=0), linear()),
        "5 neighbours": model(neighbors, "KNeighbors"),
        "40 neighbours": model(neighbors, "KNeighbors", n_neighbors=40),
        "tree": model(tree, "DecisionTree", min_samples_leaf=20),
        "forest": model(ensemble, "RandomForest", n_estimators=30, max_features=0.3),
        "extra trees": model(ensemble, "ExtraTrees", n_estimators=30, max_features=0.5),
        "stumps": model(ensemble, boosting, max_depth=1, learning_rate=0.4),
        "small trees": model(ensemble, boosting, max_leaf_nodes=6),
        "large trees": model(ensemble, boosting, max_iter=60),
        "network": model(
            neural_network,
            "MLP",
            hidden_layer_sizes=[32],
            max_iter=30,
            learning_rate_init=0.01,
            alpha=0.1,
        ),
    }


def tables(name, seed, folder):
    """Return the out-of-fold table with its targets, and the same for test rows."""
    X, y = load_frame(name, folder)
    classifies = name in IMBALANCED_SETS
    y = np.unique(y, return_inverse=True)[1] if classifies else (y - y.mean()) / y.std()
    X, X_test, y, y_test = train_test_split(
        X,
        y,
        train_size=min(MOST_TRAINING_ROWS, len(y) * 7 // 10),
        random_state=seed,
        stratify=y if classifies else None,
    )
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    words = OneHotEncoder(
        handle_unknown="ignore", max_categories=12, sparse_output=False
    )
    encoder = make_column_transformer(
        (words, make_column_selector(dtype_include="category")), remainder=numbers
    )
    X, X_test = encoder.fit_transform(X), encoder.transform(X_test[:MOST_TEST_ROWS])
    method = "predict_proba" if classifies else "predict"
    last = (slice(None), 1) if classifies else slice(None)
    table, test = pd.DataFrame(), pd.DataFrame()
    for label, model in pool(classifies).items():
        table[label] = cross_val_predict(model, X, y, method=method)[last]
        test[label] = getattr(model.fit(X, y), method)(X_test)[last]
    return table, y, test, y_test[:MOST_TEST_ROWS]


def score_methods(table, y, test, y_test, classifies):
    """Return each method's test score, in points."""
    score, scoring = (roc_auc_score, "roc_auc") if classifies else (r2_score, "r2")
    task = "binary" if classifies else "regression"
    theirs = EnsembleSelection(100, task, get_metric(scoring, task))
    theirs.fit(list(table.to_numpy().T), y)
    # The final estimators that StackingClassifier and StackingRegressor default to.
    if classifies:
        stack = linear_model.LogisticRegression().fit(table, y).decision_function(test)
    else:
        stack = linear_model.RidgeCV().fit(table, y).predict(test)
    answers = {
        "best single": test[max(table, key=lambda name: score(y, table[name]))],
        "blend": test @ selection.blend_weights(y, table),
        "bagged": test @ selection.blend_weights(y, table, n_bags=20, random_state=0),
        "AutoGluon": test @ theirs.weights_,
        "stacking": stack,
    }
    if not classifies:
        answers["signed"] = test @ selection.blend_weights(y, table, method="signed")
    return {name: 100 * score(y_test, answer) for name, answer in answers.items()}


def summarise(scores):
    """Return a row for each set, and the blend's lead over each other method."""
    rows = []
    for group, names in (
        ("imbalanced", IMBALANCED_SETS),
        ("regression", REGRESSION_SETS),
    ):
        means = scores.loc[list(names)].groupby(level=0, sort=False).mean()
        for name, row in [*means.iterrows(), (f"{group}, mean", means.mean())]:
            rows.append({"data": name} | row.map("{:.2f}".format).to_dict())
        leads = means.rsub(means["blend"], axis=0)
        cells = {m: f"{d.mean():+.2f} ± {d.sem():.2f}" for m, d in leads.items()}
        rows.append({"data": "the blend's lead"} | cells | {"blend": ""})
    return [{k: "" if "nan" in v else v for k, v in row.items()} for row in rows]


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--cache", type=Path, help="folder that keeps the tables")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    cached = joblib.Memory(arguments.cache, verbose=0).cache(tables)
    made = {
        (name, seed): cached(name, seed, arguments.data)
        for seed in arguments.seeds
        for name in IMBALANCED_SETS + REGRESSION_SETS
    }
    scores = {key: score_methods(*made[key], key[0] in IMBALANCED_SETS) for key in made}
    show("blend_quality", summarise(pd.DataFrame(scores).T), arguments.save)
