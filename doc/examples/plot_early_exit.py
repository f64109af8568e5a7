"""
Early exit: most rows need only a few trees
===========================================

A forest of 200 trees classifies handwritten digits. If its trees are evaluated in turn,
most images are decided long before the last tree, with the same predicted labels.
"""

# %%
# Wrap the forest
# ---------------

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from skdiversity.selection import EarlyExitClassifier

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = EarlyExitClassifier(RandomForestClassifier(200), random_state=0).fit(X, y)
forest, asked = model.estimator_, model.n_members_asked(X_test)

n_changed = np.sum(model.predict(X_test) != forest.predict(X_test))
print(f"{asked.mean():.1f} of 200 trees on average")
print(f"{n_changed} of {len(X_test)} labels differ from the whole forest's")

# %%
# Uncertain rows use more trees
# -----------------------------
# The smaller the whole forest's margin between the top two classes, the more trees run.

second, first = np.sort(forest.predict_proba(X_test), axis=1)[:, -2:].T
fig, ax = plt.subplots(figsize=(5.5, 3.8), layout="constrained")
ax.scatter(first - second, asked, s=12, alpha=0.5)
ax.set(xlabel="Lead of the winning class", ylabel="Trees asked", ylim=(0, 210))

# %%
# The quickest and the slowest images
# -----------------------------------

order = np.argsort(asked, kind="stable")
fig, axes = plt.subplots(2, 6, figsize=(6.5, 2.9), layout="constrained")
for ax, row in zip(axes.flat, [*order[:6], *order[-6:]], strict=True):
    ax.imshow(X_test[row].reshape(8, 8), cmap="gray_r")
    ax.set(title=f"{asked[row]} trees", xticks=[], yticks=[])
plt.show()
