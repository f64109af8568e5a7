"""
Different settings, different errors
====================================

Connolly, Granger and Sabourin put 17 fuzzy ARTMAP networks on a cube around the best
hyperparameters, and let the cube grow. This is a short version of their experiment,
with one search, one epoch and five sets of presentation orders.
:ref:`The user guide <genotypes>` has the full one.
"""

# %%
# Find the centre, then grow the cube
# -----------------------------------
# The search stays ``radius`` away from the ends of each range, so that the largest
# cube fits in the space.

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skdiversity.ensemble import GenotypeEnsembleClassifier
from skdiversity.members import combine
from skdiversity.metrics import correlation, q_statistic

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X, y, test_size=0.5, stratify=y, random_state=0
)
cube = GenotypeEnsembleClassifier(radius=0.2, max_iter=5, random_state=0)
cube.set_params(center=cube.fit(X_train, y_train).center_)


def measure(radius, seed):
    cube.set_params(radius=radius, random_state=seed).fit(X_train, y_train)
    outputs = cube.predict_members(X_test)
    return (
        cube.genotype_diversity_,
        q_statistic(y_test, outputs),
        correlation(y_test, outputs),
        np.mean(outputs == y_test[:, np.newaxis]),
        np.mean(combine(outputs) == y_test),
    )


results = np.array([[measure(r, s) for r in np.linspace(0, 0.2, 5)] for s in range(5)])

# %%
# Members become more diverse but less accurate
# ---------------------------------------------
# Q and the correlation fall, so the networks share fewer of their errors. But they also
# make more errors, which limits what the vote can gain. Whether it gains at all depends
# on the centre. The bars are 90% confidence intervals over presentation orders only.

distance, *means = results.mean(axis=0).T
_, *errors = (stats.t.ppf(0.95, len(results) - 1) * stats.sem(results)).T

fig, axes = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
curves = [
    (axes[0], "Mean Q", "o-", "#0072B2"),
    (axes[1], "Mean correlation", "o-", "#0072B2"),
    (axes[2], "Mean member", "o-", "#0072B2"),
    (axes[2], "Majority vote", "s--", "#E69F00"),
]
for (ax, name, style, color), mean, error in zip(curves, means, errors, strict=True):
    ax.errorbar(distance, mean, error, fmt=style, color=color, capsize=3, label=name)
    ax.set(xlabel="Genotype diversity", ylabel=name)
axes[2].set_ylabel("Test accuracy")
axes[2].legend()
plt.show()
