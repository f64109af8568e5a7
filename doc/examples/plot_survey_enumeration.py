"""
Does Q predict the vote? All 36,151 ensembles
=============================================

Take three classifiers, each correct on 60 of 100 objects, and list every possible
distribution of their votes. This is the enumerative experiment of Kuncheva's survey
*Measures of Diversity in Combining Classifiers* (2002).
"""

# %%
# Enumerate and measure
# ---------------------
# Each row of ``counts`` is an ensemble, and works as the ``sample_weight`` of any
# measure. With this many, it is faster to compute Q for all the rows at once.

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np

from skdiversity.theory import enumerate_vote_distributions, independent_vote_accuracy

_, votes, counts = enumerate_vote_distributions(0.6, 3, n_samples=100)
gain = counts @ (votes.sum(axis=1) >= 2) - 60

q = np.zeros(len(counts))
for x, y in combinations(votes.T == 1, 2):
    a, b, c, d = (counts @ cell for cell in (x & y, x & ~y, ~x & y, ~x & ~y))
    q += (a * d - b * c) / (a * d + b * c) / 3

print(f"{len(counts):,} ensembles")
print(f"{np.sum(gain > 0):,} beat a single classifier, {np.sum(gain < 0):,} do worse")
print(f"Correlation of mean Q and gain: {np.corrcoef(q, gain)[0, 1]:.2f}")
near_zero = gain[np.abs(q) < 0.05]
print(f"Gain where |Q| < 0.05: {near_zero.min()} to {near_zero.max()} points")

# %%
# A weak relationship
# -------------------
# Lower Q tends to go with a better vote, and below -1/3 it guarantees a gain. At
# most values of Q, though, the vote can either gain or lose. The plot shows what is
# possible, not what bagging or boosting is likely to produce.

fig, ax = plt.subplots(figsize=(7.5, 5), layout="constrained")
ax.scatter(q, gain, s=4, color="#0072B2", alpha=0.4, linewidths=0)
ax.axhline(0, color="black", linewidth=0.8)
ax.axvline(-1 / 3, color="black", linewidth=0.8, linestyle=":")
landmarks = [
    ("Pattern of success", "^", q[gain.argmax()], gain.max()),
    ("Independent", "o", 0, 100 * independent_vote_accuracy(0.6, 3) - 60),
    ("Identical", "s", 1, 0),
    ("Pattern of failure", "v", q[gain.argmin()], gain.min()),
]
for name, marker, *point in landmarks:
    ax.scatter(
        *point, 80, "#E69F00", marker=marker, edgecolors="k", label=name, zorder=3
    )
ax.set_xlabel("Mean pairwise Q (lower is more diverse)")
ax.set_ylabel("Gain of the vote over one classifier (points)")
ax.legend()
plt.show()
