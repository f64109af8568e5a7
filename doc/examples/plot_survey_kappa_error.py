"""
Kappa-error plots of bagging and boosting
=========================================

Margineantu and Dietterich's plot, as Kuncheva's survey *Measures of Diversity in
Combining Classifiers* (2002) presents it, has a point for each pair of members: how
much the two agree, and their mean error. That is not the error of the ensemble.
"""

# %%
# Two clouds
# ----------
# Bagged trees are accurate and similar. Boosting focuses each tree on the errors of the
# earlier ones, and so trades the members' accuracy for diversity. No pair can lie left
# of the bound, because accurate members cannot differ much.

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from skdiversity.inspection import KappaErrorDisplay
from skdiversity.members import predict_members
from skdiversity.selection import kappa_error_front, kappa_pruning

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
tree = DecisionTreeClassifier(max_depth=2)
bagging = BaggingClassifier(tree, n_estimators=50, random_state=0)
boosting = AdaBoostClassifier(tree, n_estimators=50, random_state=0)

fig, ax = plt.subplots(figsize=(7.5, 5), layout="constrained")
for name, ensemble in {"Bagging": bagging, "Boosting": boosting}.items():
    error = 1 - ensemble.fit(X_train, y_train).score(X_test, y_test)
    KappaErrorDisplay.from_estimator(
        ensemble, X_test, y_test, name=f"{name}, ensemble error {error:.3f}", ax=ax
    )

# %%
# Two ways to prune the boosted cloud
# -----------------------------------
# Kappa pruning takes the pairs that agree least, whatever their error. The convex
# hull runs from the most diverse pair to the most accurate one. The crosses mark every
# pair of kept members, so some lie well inside the cloud.

y_pred = predict_members(boosting, X_test)
on_hull = kappa_error_front(y_test, y_pred, frontier="hull")
choices = {"Kappa pruning": kappa_pruning(y_pred, len(on_hull)), "Convex hull": on_hull}

fig, axes = plt.subplots(1, 2, figsize=(11, 4.4), sharey=True, layout="constrained")
for ax, (name, kept) in zip(axes, choices.items(), strict=True):
    KappaErrorDisplay.from_predictions(y_test, y_pred, selected=kept, ax=ax)
    ax.set_title(f"{name}: {len(kept)} members")
plt.show()
