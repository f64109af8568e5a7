"""
The main job: measure, prune, compare, export
=============================================

A forest of 200 trees reads handwritten digits. We ask how its trees differ, cut it to
20, see what that cost, and export a plain scikit-learn forest.
"""

# %%
# Fit a pool, as you would without skdiversity.

import pickle

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split

from skdiversity.inspection import PruningCurveDisplay, diversity_report, pruning_curve
from skdiversity.selection import ForestCompressor, OverproduceAndSelect

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
forest = RandomForestClassifier(200, random_state=0).fit(X_train, y_train)

# %%
# Measure
# -------
# Use rows that the trees have not seen. ``report.save("report.html")`` writes the same
# with plots.

report = diversity_report(forest, X_test, y_test)
print(report)

# %%
# Prune, and compare
# ------------------
# ``FrozenEstimator`` keeps the forest from being fitted again. The rival to beat is
# *first-k*: a forest of 20 trees, which needs no pruning at all.

compressor = ForestCompressor(FrozenEstimator(forest), n_members=20, random_state=0)
small = compressor.fit(X_train, y_train).to_sklearn()
first_k = RandomForestClassifier(20, random_state=0).fit(X_train, y_train)

for name, model in {
    "full pool": forest,
    "first-k": first_k,
    "compressed": small,
}.items():
    accuracy, size = model.score(X_test, y_test), len(pickle.dumps(model)) / 1e6
    print(f"{name:>10}: {len(model):3} trees, {size:.1f} MB, accuracy {accuracy:.3f}")

# %%
# One test row is a fifth of a point, so one split says little. The pruning curve
# cross-validates each method at several sizes.

curve = pruning_curve(
    RandomForestClassifier(200),
    X_train,
    y_train,
    selectors={
        "compressor": ForestCompressor(),
        "forward search": OverproduceAndSelect(),
    },
    n_members=[3, 5, 10, 20],
    random_state=0,
)
PruningCurveDisplay(curve).plot()

# %%
# Export
# ------
# The export is scikit-learn's own class. Its pickle loads without skdiversity.

shipped = pickle.loads(pickle.dumps(small))
same = (shipped.predict(X_test) == compressor.predict(X_test)).all()
print(f"Exported {shipped}; predicts as the compressor does: {same}")

plt.show()
