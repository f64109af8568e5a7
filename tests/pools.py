"""Real data, and one small pool of every family, for the tests to share."""

from functools import cache

import numpy as np
import pandas as pd
from imblearn.ensemble import (
    BalancedBaggingClassifier,
    BalancedRandomForestClassifier,
    EasyEnsembleClassifier,
    RUSBoostClassifier,
)
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skdiversity.ensemble import (
    DiversityBaggingClassifier,
    DiversityBoostingClassifier,
    PoolClassifier,
)

NAMES = np.array(["zero", "one", "two", "three", "four"])


@cache
def digits():
    """Five digits by a few pixels, so that members err: X, y, X_test, y_test."""
    X, y = load_digits(n_class=5, return_X_y=True)
    X = pd.DataFrame(X[:, 18:30], columns=[f"pixel{i}" for i in range(12)])
    return X[:500], NAMES[y[:500]], X[500:], NAMES[y[500:]]


def tree(depth=3):
    return DecisionTreeClassifier(max_depth=depth, random_state=0)


def models():
    return [
        ("nb", GaussianNB(var_smoothing=0.01)),
        ("gone", "drop"),
        ("knn", KNeighborsClassifier()),
        ("stump", tree(2)),
        ("tree", tree(5)),
    ]


def forest(n=12, **options):
    return RandomForestClassifier(n, random_state=0, **options)


FAMILIES = {
    "forest": forest(),
    "shallow forest": forest(max_depth=3),
    "extra trees": ExtraTreesClassifier(12, random_state=0),
    "bagging": BaggingClassifier(n_estimators=12, random_state=0),
    "bagging of subsets": BaggingClassifier(
        tree(), 12, max_features=0.5, random_state=0
    ),
    "bagging of redrawn columns": BaggingClassifier(
        n_estimators=12, bootstrap_features=True, random_state=0
    ),
    "bagging that misses classes": BaggingClassifier(
        KNeighborsClassifier(2), 12, max_samples=6, random_state=0
    ),
    "bagging of votes": BaggingClassifier(
        RidgeClassifier(), 12, max_features=0.4, random_state=0
    ),
    "adaboost": AdaBoostClassifier(tree(2), n_estimators=12, random_state=0),
    "hard voting": VotingClassifier(models()),
    "weighted voting": VotingClassifier(models(), weights=[1, 9, 2, 3, 1.5]),
    "soft voting": VotingClassifier(models(), voting="soft", weights=[1, 9, 2, 3, 1]),
    "stacking": StackingClassifier(models(), cv=2),
    "balanced forest": BalancedRandomForestClassifier(12, random_state=0),
    "balanced bagging": BalancedBaggingClassifier(n_estimators=6, random_state=0),
    "easy ensemble": EasyEnsembleClassifier(
        4, AdaBoostClassifier(tree(2), n_estimators=3), random_state=0
    ),
    "rusboost": RUSBoostClassifier(tree(2), n_estimators=6, random_state=0),
    "pipeline": make_pipeline(StandardScaler(), "passthrough", forest()),
    "one-step pipeline": make_pipeline(forest()),
    "sampling pipeline": make_sampling_pipeline(
        StandardScaler(), RandomUnderSampler(random_state=0), forest()
    ),
    "search": GridSearchCV(forest(6), {"max_depth": [2, 6]}, cv=2),
    "our bagging": DiversityBaggingClassifier(max_features=0.7, random_state=0),
    "our boosting": DiversityBoostingClassifier(
        tree(2), n_estimators=8, random_state=0
    ),
    "arc-x4": DiversityBoostingClassifier(
        tree(), n_estimators=8, algorithm="arc-x4", random_state=0
    ),
    "our pool": PoolClassifier(models()),
}


@cache
def fitted(family):
    return clone(FAMILIES[family]).fit(*digits()[:2])
