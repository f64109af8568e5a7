"""
The 28 ways to vote on ten objects
==================================

Three classifiers are each correct on six of ten objects. Ignoring the order of the
objects and of the classifiers, there are 28 distributions of their votes, as listed in
Kuncheva's survey *Measures of Diversity in Combining Classifiers* (2002).
"""

# %%
# All of them
# -----------
# In each panel a row is a classifier and a column an object. Dark cells are correct
# votes. The bottom row is the majority, and the title is its accuracy.

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap

from skdiversity.theory import enumerate_vote_distributions

_, votes, counts = enumerate_vote_distributions(0.6, 3, n_samples=10)
won = votes.sum(axis=1) >= 2
accuracy = counts @ won / 10

colours = ListedColormap(["0.9", "0.25", "#0072B2"])
fig, axes = plt.subplots(4, 7, figsize=(10, 4.4), layout="constrained")
for ax, index in zip(axes.flat, np.argsort(accuracy, kind="stable"), strict=True):
    right = np.repeat(votes, counts[index], axis=0)
    majority = np.repeat(won, counts[index])
    cells = np.column_stack([right, 2 * majority])[np.argsort(~majority, kind="stable")]
    ax.pcolormesh(cells.T, cmap=colours, vmin=0, vmax=2, edgecolors="white", lw=0.5)
    ax.set(title=f"{accuracy[index]:.1f}", xticks=[], yticks=[], ylim=(4, 0))
for ax in axes[:, 0]:
    ax.set_yticks(np.arange(4) + 0.5, ["1", "2", "3", "vote"])
fig.supxlabel("Objects")
_ = fig.supylabel("Classifiers")

# %%
# How often each accuracy occurs
# ------------------------------
# Twelve of the 28 improve on a single classifier and five do worse. These are
# possibilities, not probabilities: real ensembles need not span the range.

fig, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
ax.bar_label(ax.bar(*np.unique(accuracy, return_counts=True), 0.08, color="#0072B2"))
ax.set(xlabel="Accuracy of the majority vote", ylabel="Distributions", ylim=(0, 12.5))
plt.show()
