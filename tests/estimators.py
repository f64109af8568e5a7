"""A small instance of every public estimator, and data for the common tests."""

import importlib

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import skdiversity
from skdiversity import artmap, compression, ensemble, selection

FOREST = RandomForestClassifier(8)
TREES = [(f"depth{d}", DecisionTreeClassifier(max_depth=d)) for d in (3, 6)]

_ESTIMATORS = [
    artmap.FuzzyARTMAPClassifier(),
    compression.CompressedClassifier(DecisionTreeClassifier(), 200),
    compression.CompressedRegressor(DecisionTreeRegressor(), 200),
    ensemble.CoarseReclassificationClassifier(n_candidates=3),
    ensemble.DeliberateMisclassificationClassifier(n_candidates=3),
    ensemble.DiversityBaggingClassifier(n_estimators=4),
    ensemble.DiversityBaggingRegressor(n_estimators=4),
    ensemble.DiversityBoostingClassifier(n_estimators=5),
    ensemble.DiversityBoostingRegressor(n_estimators=5),
    ensemble.GenotypeEnsembleClassifier(n_estimators=3, n_particles=3, max_iter=1),
    ensemble.NegativeCorrelationClassifier(5, strength=0.3, splitter="mixed"),
    ensemble.NegativeCorrelationRegressor(5),
    ensemble.PoolClassifier(TREES),
    ensemble.PoolRegressor(
        [(f"d{d}", DecisionTreeRegressor(max_depth=d)) for d in (3, 6)]
    ),
    ensemble.RandomSubspaceClassifier(n_estimators=5),
    ensemble.SwarmEnsembleClassifier(n_estimators=3, n_particles=4, max_iter=1),
    selection.BlendClassifier(TREES, cv=2, n_steps=5, n_start=2),
    selection.BlendRegressor(
        [(f"depth{d}", DecisionTreeRegressor(max_depth=d)) for d in (3, 6)],
        cv=2,
        n_steps=5,
        n_start=2,
    ),
    selection.DynamicSelector(FOREST),
    selection.EarlyExitClassifier(FOREST),
    selection.ForestCompressor(FOREST, 3),
    selection.KappaPruner(FOREST, 3),
    selection.OverproduceAndSelect(FOREST, 3, search="forward"),
    selection.ParetoKappaErrorSelector(FOREST),
]
ESTIMATORS = {type(e).__name__: e.set_params(random_state=0) for e in _ESTIMATORS}
# Its X is a table of votes, so the tests that pass features do not suit it.
ON_VOTES = {"DawidSkeneClassifier": ensemble.DawidSkeneClassifier()}
CLASSIFIERS = [name for name, e in ESTIMATORS.items() if not is_regressor(e)]


def public_objects():
    """Yield the dotted name and the value of everything public."""
    for name in skdiversity.__all__:
        package = importlib.import_module(f"skdiversity.{name}")
        for item in package.__all__:
            yield f"{name}.{item}", getattr(package, item)


def public_estimators():
    return {
        item.__name__
        for _, item in public_objects()
        if isinstance(item, type) and issubclass(item, BaseEstimator)
    }


def small_data():
    """Three digits by six pixels, all whole numbers: X, y, X_test, y_test."""
    X, y = load_digits(n_class=3, return_X_y=True)
    X = np.ascontiguousarray(X[:, 18:24])
    return X[:120], y[:120], X[120:180], y[120:180]
