"""Score every dynamic selection method on weak, mixed and forest pools."""

import tempfile
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from harness import CLASSIFICATION_SETS, IMBALANCED_SETS, load_frame, options, show
from sklearn import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skdiversity.ensemble import PoolClassifier
from skdiversity.selection import BlendClassifier, DynamicSelector
from skdiversity.selection._dynamic.methods import METHODS

MOST_TRAINING_ROWS, MOST_TEST_ROWS = 4000, 3000
SEEDS = (1000, 1001, 1002)
MODELS = [
    ("logistic", LogisticRegression()),
    ("discriminant", LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.01)),
    ("bayes", GaussianNB(var_smoothing=0.01)),
    ("neighbours", KNeighborsClassifier(7)),
    ("tree", DecisionTreeClassifier(min_samples_leaf=5, random_state=0)),
    ("extra trees", ExtraTreesClassifier(20, random_state=0)),
]
# Each pool, with its validation.
POOLS = {
    "perceptrons": (
        BaggingClassifier(Perceptron(max_iter=10), 30, random_state=0),
        0.25,
    ),
    "small trees": (RandomForestClassifier(max_depth=3, random_state=0), 0.25),
    "mixed": (PoolClassifier(MODELS), 5),
    "forest": (RandomForestClassifier(random_state=0), 0.25),
}
WHOLE = "the pool, on all rows"


def split(name, seed, folder):
    X, y = load_frame(name, folder)
    y = np.unique(y, return_inverse=True)[1]
    size = min(MOST_TRAINING_ROWS, len(y) * 7 // 10)
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=size, random_state=seed, stratify=y
    )
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    words = OneHotEncoder(
        handle_unknown="ignore", max_categories=12, sparse_output=False
    )
    encoder = make_column_transformer(
        (words, make_column_selector(dtype_include="category")), remainder=numbers
    )
    X, X_test = encoder.fit_transform(X), encoder.transform(X_test[:MOST_TEST_ROWS])
    return X, y, X_test, y_test[:MOST_TEST_ROWS]


def scores(name, seed, folder):
    """Return each model's test score in points, by pool and method."""
    X, y, X_test, y_test = split(name, seed, folder)

    def score(model):
        model.fit(X, y)
        if name in IMBALANCED_SETS:
            return 100 * roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
        return 100 * accuracy_score(y_test, model.predict(X_test))

    found = {}
    with tempfile.TemporaryDirectory() as memory:
        for title, (pool, validation) in POOLS.items():
            found[title, WHOLE] = score(clone(pool))
            model = DynamicSelector(
                pool, validation=validation, memory=memory, random_state=seed
            )
            for method in METHODS:
                found[title, method] = score(model.set_params(method=method))
    found["rival", "7 neighbours"] = score(KNeighborsClassifier(7))
    found["rival", "blend"] = score(BlendClassifier(MODELS, random_state=seed))
    return found


def gains(means):
    """Return each method's mean gain over its pool, and the sets on which it gains."""
    yield {"method": WHOLE} | {
        pool: f"{means[pool, WHOLE].mean():.1f}" for pool in POOLS
    }

    def row(title, column):
        leads = {pool: means[column(pool)] - means[pool, WHOLE] for pool in POOLS}
        cells = {p: f"{d.mean():+.1f} ({(d > 0).sum()})" for p, d in leads.items()}
        return {"method": title} | cells

    for method in METHODS:
        yield row(method, lambda pool, method=method: (pool, method))
    yield row("7 neighbours alone", lambda pool: ("rival", "7 neighbours"))
    yield row("a blend of the mixed", lambda pool: ("rival", "blend"))


def by_set(means):
    for name, row in means.iterrows():
        cells = {
            pool: ", ".join(
                f"{row[pool, m]:.1f}" for m in (WHOLE, "knora_u", "knora_e")
            )
            for pool in POOLS
        }
        yield {"data": name} | cells


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--cache", type=Path, help="folder that keeps the scores")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    cached = joblib.Memory(arguments.cache, verbose=0).cache(scores)
    cells = {
        (name, seed): cached(name, seed, arguments.data)
        for seed in arguments.seeds
        for name in CLASSIFICATION_SETS + IMBALANCED_SETS
    }
    means = pd.DataFrame(cells).T.groupby(level=0, sort=False).mean()
    show(
        "dynamic_classification",
        list(gains(means.loc[list(CLASSIFICATION_SETS)])),
        arguments.save,
    )
    show(
        "dynamic_imbalanced",
        list(gains(means.loc[list(IMBALANCED_SETS)])),
        arguments.save,
    )
    show("dynamic_sets", list(by_set(means)), arguments.save)
