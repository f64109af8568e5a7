"""
A tour of the report and the displays
=====================================

Is this ensemble redundant, which members matter, and how could it be improved?
"""

# %%
# The report
# ----------
# It needs a fitted ensemble and held-out data. In a notebook it renders with plots, and
# ``report.save("report.html")`` writes that page.

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from skdiversity import inspection
from skdiversity.scoring import diversity_scorers
from skdiversity.selection import OverproduceAndSelect

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
forest = RandomForestClassifier(100, random_state=0).fit(X_train, y_train)
report = inspection.diversity_report(forest, X_test, y_test)
report

# %%
# Members of different kinds
# --------------------------
# The trees of a forest are interchangeable. In a mixed ensemble some members matter
# more than others, and the displays show which ones are redundant.

mixed = VotingClassifier(
    [
        ("deep tree", DecisionTreeClassifier(random_state=0)),
        ("1-NN", KNeighborsClassifier(1)),
        ("shallow tree", DecisionTreeClassifier(max_depth=4, random_state=0)),
        ("naive Bayes", GaussianNB()),
        ("9-NN", KNeighborsClassifier(9)),
    ],
    voting="soft",
).fit(X_train, y_train)
print(*inspection.diversity_report(mixed, X_test, y_test).advice, sep="\n")

fig, (left, right) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
inspection.DiversityMatrixDisplay.from_estimator(mixed, X_test, y_test, ax=left)
_ = inspection.ProjectionSpaceDisplay.from_estimator(mixed, X_test, y_test, ax=right)

# %%
# Class imbalance, and your own metric
# ------------------------------------
# For eights against all other digits, accuracy is uninformative: always predicting "no"
# scores 90%. With ``scoring``, the advice, tables and plots use your metric. Some of
# these shallow trees never predict an eight, yet still improve the ranking.

rare = RandomForestClassifier(20, max_depth=2, random_state=0).fit(
    X_train, y_train == 8
)
print(
    inspection.diversity_report(rare, X_test, y_test == 8, scoring="average_precision")
)

# %%
# Evaluating a selector
# ---------------------
# Pass a selector as ``selected`` to mark its pairs in the kappa-error plot. The pruning
# curve cross-validates the selection, so its scores are on held-out rows.

pool = FrozenEstimator(forest)
selector = OverproduceAndSelect(pool, n_members=6).fit(X_test, y_test)

fig, (left, right) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
inspection.KappaErrorDisplay.from_estimator(
    forest, X_test, y_test, selected=selector, ax=left
)
_ = inspection.PruningCurveDisplay.from_estimator(pool, X_test, y_test, cv=3, ax=right)

# %%
# The candidates of a grid search
# -------------------------------
# A lower ``max_features`` makes the trees more diverse, so the vote gains more over a
# single tree. But each tree is also weaker, so the largest gain need not give the best
# forest.

measures = ["q_statistic", "disagreement", "double_fault"]
search = GridSearchCV(
    RandomForestClassifier(20, random_state=0),
    {"max_features": [1, 2, 4, 8, 16, 32]},
    scoring={"accuracy": "accuracy", **diversity_scorers(measures)},
    refit=False,
    cv=3,
).fit(X_train, y_train)

fig, (left, right) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
draw = inspection.AccuracyDiversityDisplay.from_cv_results
draw(search.cv_results_, ax=left)
draw(search.cv_results_, baseline=None, ax=right)
plt.show()
