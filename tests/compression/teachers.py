"""Small, quiet boosters of each library, and a quick way to their students."""

import warnings

import pytest
from sklearn.frozen import FrozenEstimator

from skdiversity.compression import CompressedClassifier, CompressedRegressor


def lightgbm(kind="Regressor", **settings):
    model = getattr(pytest.importorskip("lightgbm"), f"LGBM{kind}")
    return model(n_estimators=15, learning_rate=0.3, n_jobs=1, verbose=-1, **settings)


def xgboost(kind="Regressor", **settings):
    model = getattr(pytest.importorskip("xgboost"), f"XGB{kind}")
    return model(n_estimators=15, max_depth=4, n_jobs=1, **settings)


def catboost(kind="Regressor", **settings):
    model = getattr(pytest.importorskip("catboost"), f"CatBoost{kind}")
    quiet = {"verbose": False, "thread_count": 1, "allow_writing_files": False}
    return model(20, 0.4, depth=4, **quiet, **settings)


def student(teacher, X, y=None, max_bytes=200, **settings):
    """Return the fitted compressor of a fitted teacher."""
    has_classes = len(getattr(teacher, "classes_", ()))  # CatBoost's may be empty
    kind = CompressedClassifier if has_classes else CompressedRegressor
    small = kind(FrozenEstimator(teacher), max_bytes, refit=False, random_state=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*falls short")
        return small.set_params(**settings).fit(X, y)
