"""
Prune a booster
===============

A gradient booster of 200 rounds classifies handwritten digits as odd or even. We
measure the diversity of its rounds, keep a tenth, and export a plain scikit-learn
model. The same code prunes XGBoost, LightGBM, CatBoost, AdaBoost or a forest.
"""

# %%
# Fit the ensemble, as you would without skdiversity.

import pickle

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import VarianceThreshold
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

from skdiversity.inspection import KappaErrorDisplay, diversity_report
from skdiversity.members import to_sklearn
from skdiversity.scoring import diversity_scorers, refit_within
from skdiversity.selection import (
    KappaPruner,
    OverproduceAndSelect,
    ParetoKappaErrorSelector,
)

X, digit = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, digit % 2, random_state=0)
booster = HistGradientBoostingClassifier(max_iter=200, learning_rate=0.05, max_depth=4)
booster.fit(X_train, y_train)

# %%
# Measure
# -------
# Use held-out data. ``report.save("report.html")`` writes the same report with plots.

print(diversity_report(booster, X_test, y_test))

# %%
# The kappa-error plot places each pair of rounds by its agreement and its mean error.
# Darker cells hold more pairs. Kappa pruning keeps the pairs on the far left, and
# Pareto selection the circled ones, on the lower left edge.

KappaErrorDisplay.from_estimator(booster, X_test, y_test)

# %%
# Prune
# -----
# A selector is a Pipeline step. It fits the booster, keeps 20 rounds, and refits their
# leaves to approximate all 200. The search tries the three selectors, and takes the
# most diverse of those that are within half a point of the best accuracy. The scorer's
# kappa is agreement on which rows are right; the report's is agreement on labels.

kinds = KappaPruner, ParetoKappaErrorSelector, OverproduceAndSelect
selectors = [kind(booster, n_members=20, random_state=0) for kind in kinds]
search = GridSearchCV(
    Pipeline([("columns", VarianceThreshold()), ("prune", selectors[0])]),
    {"prune": selectors},
    scoring={"accuracy": "accuracy", **diversity_scorers(["kappa"])},
    refit=refit_within("accuracy", tolerance=0.005),
    cv=3,
).fit(X_train, y_train)

found = search.cv_results_
for kind, accuracy, neg_kappa in zip(
    kinds, found["mean_test_accuracy"], found["mean_test_neg_kappa"], strict=True
):
    print(f"{kind.__name__:>24}: accuracy {accuracy:.3f}, kappa {-neg_kappa:.3f}")

# %%
# Compare, and export
# -------------------
# The export is a Pipeline around a ``HistGradientBoostingClassifier``, and loads
# without skdiversity. The baseline is *first-k*, which simply trains fewer rounds.
# :doc:`/which_selector` also compares with first-k at a tuned learning rate.

small = to_sklearn(search.best_estimator_)
first_k = HistGradientBoostingClassifier(**booster.get_params() | {"max_iter": 20})
first_k.fit(X_train, y_train)

for name, model in [
    ("200 rounds", booster),
    ("the first 20", first_k),
    ("pruned to 20", small),
]:
    size, accuracy = len(pickle.dumps(model)) / 1000, model.score(X_test, y_test)
    print(f"{name:>12}: {size:4.0f} kB, accuracy {accuracy:.3f}")

plt.show()
