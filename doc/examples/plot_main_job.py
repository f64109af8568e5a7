"""
The main job: measure, compress, compare, export
================================================

A forest of 200 trees reads handwritten digits. We ask how its trees differ, fit it into
a thousandth of its bytes, see what that cost, and export the result.
"""

# %%
# Fit a pool, as you would without skdiversity.

import pickle

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split

from skdiversity.compression import CompressedClassifier, ForestCompressor
from skdiversity.inspection import PruningCurveDisplay, diversity_report, pruning_curve
from skdiversity.tree import CompactModel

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
# Compress, and compare
# ---------------------
# ``FrozenEstimator`` keeps the forest from being fitted again. There are two ways down:
# to a byte budget, or to a smaller scikit-learn forest. The rival that needs no work at
# all is *first-k*: simply training fewer trees.

frozen = FrozenEstimator(forest)
tiny = CompressedClassifier(frozen, max_bytes=8000, random_state=0)
tiny.fit(X_train, y_train)
compressor = ForestCompressor(frozen, n_members=20, random_state=0)
small = compressor.fit(X_train, y_train).to_sklearn()
first_k = RandomForestClassifier(20, random_state=0).fit(X_train, y_train)

for name, model, stored in [
    ("200 trees", forest, pickle.dumps(forest)),
    ("first 20 trees", first_k, pickle.dumps(first_k)),
    ("compressed to 20 trees", small, pickle.dumps(small)),
    ("compressed to 8 kB", tiny, tiny.model_.to_bytes()),
]:
    accuracy = model.score(X_test, y_test)
    print(f"{name:>22}: {len(stored) / 1000:5.0f} kB, accuracy {accuracy:.3f}")

# %%
# One test row is a fifth of a point, so one split says little. The pruning curve
# cross-validates a method at several sizes, as ``compression_curve`` does for budgets.

curve = pruning_curve(
    RandomForestClassifier(200),
    X_train,
    y_train,
    selectors={"compressor": ForestCompressor(check=False)},
    n_members=[3, 5, 10, 20],
    random_state=0,
)
PruningCurveDisplay(curve).plot()

# %%
# Export
# ------
# The small forest's pickle loads without skdiversity. The 8 kB model ships as bytes
# with no pickle inside, or as C (``to_c``) or ONNX (``to_onnx``).

shipped = CompactModel.from_bytes(tiny.model_.to_bytes())
same = (shipped.predict(X_test) == tiny.predict(X_test)).all()
print(f"Exported {shipped}; predicts as the compressor does: {same}")

plt.show()
