"""
Real bagging and boosting against Q
===================================

Among all conceivable ensembles, a low Q goes with a large gain over the single
classifier. Kuncheva's survey *Measures of Diversity in Combining Classifiers* (2002)
then turns to real ensembles, where the link is much harder to see. This is an
experiment of the same kind on scikit-learn's breast cancer data.
"""

# %%
# Many small ensembles
# --------------------
# Each split of the rows gives one bagged and one boosted ensemble of nine trees, and a
# single tree of the same depth to compare them with.

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.tree import DecisionTreeClassifier

from skdiversity.inspection import AccuracyDiversityDisplay
from skdiversity.members import diversity

X, y = load_breast_cancer(return_X_y=True)
families = {"Bagging": BaggingClassifier, "Boosting": AdaBoostClassifier}
points = {name: [] for name in families}

splits = StratifiedShuffleSplit(60, test_size=0.5, random_state=0).split(X, y)
for seed, (train, test) in enumerate(splits):
    tree = DecisionTreeClassifier(max_depth=2, random_state=seed)
    single = tree.fit(X[train], y[train]).score(X[test], y[test])
    for name, family in families.items():
        ensemble = family(tree, n_estimators=9, random_state=seed)
        ensemble.fit(X[train], y[train])
        q = diversity(ensemble, X[test], y[test], "q_statistic")
        points[name].append((q, ensemble.score(X[test], y[test]) - single))

# %%
# Gain against Q
# --------------
# Boosting makes far more diverse members than bagging, and gains more here. Within
# either family, though, Q is a poor predictor of the gain, and no ensemble comes near
# the negative Q of the pattern of success.

fig, ax = plt.subplots(figsize=(7.5, 4.5), layout="constrained")
for name, pairs in points.items():
    q, gain = np.transpose(pairs)
    AccuracyDiversityDisplay(
        q,
        gain,
        gain_label="Gain in accuracy over the single tree",
        name=f"{name}, correlation {np.corrcoef(q, gain)[0, 1]:.2f}",
    ).plot(ax)
plt.show()
