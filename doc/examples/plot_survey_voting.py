"""
Independence is not the best case
=================================

Three classifiers, each right 60% of the time, take a majority vote. If they are
independent it is right 64.8% of the time. Kuncheva's survey *Measures of Diversity
in Combining Classifiers* (2002) shows that the same three can reach 90%, or 40%.
"""

# %%
# Three ways to be right six times in ten
# ---------------------------------------
# Each pattern gives a probability to the eight combinations of right (1) and wrong
# (0). In the pattern of success, every correct majority has the narrowest margin. The
# pattern of failure wastes correct votes on unanimous or incorrect majorities.

import matplotlib.pyplot as plt
import numpy as np

from skdiversity import theory
from skdiversity.metrics import q_statistic

BLUE, ORANGE = "#0072B2", "#E69F00"
patterns = {
    "Pattern of failure": theory.pattern_of_failure(0.6, 3),
    "Independent": theory.pattern_with_q(0.6, 3, q=0),
    "Pattern of success": theory.pattern_of_success(0.6, 3),
}

fig, axes = plt.subplots(1, 3, figsize=(10, 3.4), sharey=True, layout="constrained")
for ax, (name, (y_true, y_pred, weight)) in zip(axes, patterns.items(), strict=True):
    votes = np.array(["".join(map(str, row)) for row in y_pred])
    won = y_pred.sum(axis=1) >= 2
    q = q_statistic(y_true, y_pred, sample_weight=weight)
    ax.bar(votes[~won], weight[~won], color=ORANGE, label="Majority wrong")
    ax.bar(votes[won], weight[won], color=BLUE, label="Majority right")
    ax.set_title(f"{name}\nvote {weight @ won:.3f}, Q = {round(q, 2) + 0:g}")
    ax.set_xlabel("Votes (1 = right)")
axes[0].set_ylabel("Probability")
_ = axes[1].legend()

# %%
# The range grows with the ensemble
# ---------------------------------
# The members' accuracy alone says little about the vote. If the members are better
# than chance and independent, adding more drives its accuracy towards 1. If they are
# dependent, adding more can make it worse.

accuracy = np.linspace(0, 1, 201)
fig, axes = plt.subplots(1, 3, figsize=(10, 3.4), sharey=True, layout="constrained")
for ax, size in zip(axes, [3, 9, 51], strict=True):
    lower, upper = np.transpose(
        [theory.majority_vote_limits(p, size) for p in accuracy]
    )
    independent = [theory.independent_vote_accuracy(p, size) for p in accuracy]
    ax.fill_between(accuracy, lower, upper, color="0.92")
    ax.plot(accuracy, upper, color=BLUE, label="Pattern of success")
    ax.plot(accuracy, independent, "k--", label="Independent")
    ax.plot(accuracy, lower, "-.", color=ORANGE, label="Pattern of failure")
    ax.set(title=f"{size} members", xlabel="Accuracy of each member")
axes[0].set_ylabel("Accuracy of the majority vote")
fig.legend(handles=axes[0].lines, loc="outside lower center", ncols=3)
plt.show()
