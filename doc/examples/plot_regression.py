"""
Regression: from a forest to a few trees, and to a blend
========================================================

Regressors are diverse if their errors differ, since only such errors cancel in an
average. This example analyses a forest, compresses it, and blends different models.
"""

# %%
# What averaging gains
# --------------------
# The report infers the task from the estimator, and uses R² unless you pass
# ``scoring``. The Friedman 1 data set has five informative features, and noise.

import matplotlib.pyplot as plt
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

from skdiversity import inspection
from skdiversity.selection import ForestCompressor, OverproduceAndSelect

X, y = make_friedman1(3000, noise=1, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
forest = RandomForestRegressor(100, max_features=0.5, random_state=0)
report = inspection.diversity_report(forest.fit(X_train, y_train), X_test, y_test)
report

# %%
# How many trees are needed?
# --------------------------
# The pruning curve compares each selector with first-k, which is a smaller forest.

selectors = {"forward": OverproduceAndSelect(), "compressor": ForestCompressor()}
_ = inspection.PruningCurveDisplay.from_estimator(
    forest, X_train, y_train, selectors=selectors, n_members=[3, 5, 10, 20], cv=3
)

# %%
# Compress the fitted forest to ten trees, and export a plain scikit-learn model.

compressor = ForestCompressor(FrozenEstimator(forest), n_members=10, random_state=0)
small = compressor.fit(X_train, y_train).to_sklearn()
first = RandomForestRegressor(10, max_features=0.5, random_state=0)
models = {"100 trees": forest, "first 10": first.fit(X_train, y_train), "our 10": small}
for name, model in models.items():
    print(f"{name}: R² {model.score(X_test, y_test):.3f}")

# %%
# Different kinds of model
# ------------------------
# More trees cannot remove the error that all trees share, but other kinds of model can.
# The report needs only their out-of-fold predictions to find a blend.

models = {
    "forest": forest,
    "boosting": HistGradientBoostingRegressor(max_depth=3, random_state=0),
    "SVR": SVR(C=30),
    "ridge": Ridge(),
    "lasso": Lasso(0.01),
    "10-NN": KNeighborsRegressor(10),
}
table = {k: cross_val_predict(m, X_train, y_train, cv=3) for k, m in models.items()}
print(*inspection.DiversityReport.from_predictions(y_train, table).advice, sep="\n")

fig, (left, right) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
inspection.DiversityMatrixDisplay.from_predictions(y_train, table, ax=left)
inspection.ProjectionSpaceDisplay.from_predictions(y_train, table, ax=right)
plt.show()
