"""
Dynamic selection of linear classifiers
=======================================

Neither a linear classifier nor a vote of twenty separates the two moons. But each is
accurate in some region, and dynamic selection uses it only there.
"""

# %%
# The pool is fitted on 75% of the data. The rest is the validation set, which measures
# each member's local accuracy.

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons
from sklearn.ensemble import BaggingClassifier
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import train_test_split

from skdiversity.selection import DynamicSelector

X, y = make_moons(3000, noise=0.2, random_state=0)
X, X_test, y, y_test = train_test_split(X, y, train_size=1000, random_state=0)
lines = BaggingClassifier(RidgeClassifier(), 20, max_samples=8)
model = DynamicSelector(lines, "knora_e", random_state=0).fit(X, y)

# %%
# ``member_weights`` shows which members were selected for a row. This row is at the tip
# of the lower moon, which most members misclassify.

row = np.array([[0.05, 0.35]])
chosen = model.member_weights(row)[0] > 0
print(f"Members {np.flatnonzero(chosen)} predict {model.predict(row)[0]}.")

_, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained", sharey=True)
shown = {"The whole pool": model.estimator_, "KNORA-E": model}
for ax, (title, fitted) in zip(axes, shown.items(), strict=False):
    DecisionBoundaryDisplay.from_estimator(
        fitted, X, response_method="predict", eps=0.2, cmap="coolwarm", alpha=0.2, ax=ax
    )
    ax.set_title(f"{title}: {fitted.score(X_test, y_test):.1%} right")
ends, heights = np.array(axes[0].get_xlim()), axes[0].get_ylim()
for line, is_chosen in zip(model.estimator_.estimators_, chosen, strict=True):
    (a, b), c = line.coef_.ravel(), line.intercept_[0]
    style = {"color": "black"} if is_chosen else {"color": "0.8", "zorder": 0}
    axes[2].plot(ends, -(a * ends + c) / b, **style)
axes[2].plot(*row.T, "*", color="gold", markeredgecolor="black", markersize=18)
axes[2].set(xlim=ends, ylim=heights, title="Chosen for the star, in black")
for ax in axes:
    ax.scatter(*X[:400].T, c=y[:400], cmap="coolwarm", s=6)
plt.show()

# %%
# ``fit`` compares the selector with its pool by cross-validation within the validation
# set, and warns if the selector is clearly worse.

scores = model.validation_scores_
print(f"Selector {scores['accuracy']:.1%}, pool {scores['pool_accuracy']:.1%}")
