"""
The table on which the measures disagree
========================================

Two classifiers are both correct on 98 of 100 objects, and each misclassifies a
different one of the other two. Are they diverse? Kuncheva's survey *Measures of
Diversity in Combining Classifiers* (2002) compares six measures on this pair.
"""

# %%
# Six answers
# -----------
# By Q and double fault the pair is maximally diverse, because the two never fail
# together. By correlation, kappa and mutual information they are nearly independent.
# By disagreement they are nearly identical.

import matplotlib.pyplot as plt
import numpy as np

from skdiversity import metrics
from skdiversity.theory import pattern_with_q

y_true = np.ones(100)
y_pred = np.repeat([[1, 1], [1, 0], [0, 1]], [98, 1, 1], axis=0)

measures = {
    "Q statistic": metrics.q_statistic,
    "Correlation": metrics.correlation,
    "Kappa": metrics.kappa,
    "Disagreement": metrics.disagreement,
    "Double fault": metrics.double_fault,
    "Mutual information": metrics.mutual_information,
}
for name, measure in measures.items():
    print(f"{name:20}{measure(y_true, y_pred):8.4f}")

# %%
# Can accurate classifiers be diverse?
# ------------------------------------
# It depends on the measure. The band is the possible range for two equally accurate
# classifiers, from identical to never wrong together, and the dot is the pair above.
# Only Q keeps its whole range as accuracy grows. The most diverse pairs trace
# :func:`~skdiversity.theory.kappa_error_bound` in the panel for kappa.

accuracy = np.linspace(0.5, 0.995, 34)
pairs = {q: [pattern_with_q(p, 2, q=q) for p in accuracy] for q in (1, 0, -1)}
styles = {
    1: {"label": "Identical", "color": "#E69F00", "linestyle": "-."},
    0: {"label": "Independent", "color": "black", "linestyle": "--"},
    -1: {"label": "Never wrong together", "color": "#0072B2"},
}

fig, axes = plt.subplots(2, 3, figsize=(10, 5.6), sharex=True, layout="constrained")
for ax, (name, measure) in zip(axes.flat, measures.items(), strict=True):
    curves = []
    for q, patterns in pairs.items():
        curves.append([measure(y, votes, sample_weight=w) for y, votes, w in patterns])
        ax.plot(accuracy, curves[-1], **styles[q])
    ax.fill_between(accuracy, np.min(curves, 0), np.max(curves, 0), color="0.92")
    ax.plot(0.99, measure(y_true, y_pred), "ko", label="The pair above")
    ax.set_ylabel(name)
fig.supxlabel("Accuracy of each classifier")
fig.legend(handles=ax.lines, loc="outside upper center", ncols=4)
plt.show()
