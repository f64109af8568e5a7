"""
Judges that abstain
===================

Seven models classify digits, and each abstains where it is unsure. Their table of
predictions has missing values, like one from raters or labelling functions. This
example measures their agreement without true labels, and combines their votes.
"""

# %%
# A table with missing votes
# --------------------------

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from skdiversity.members import combine
from skdiversity.metrics import krippendorff_alpha, pairwise_diversity

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X / 16, y, test_size=0.5, random_state=0
)
probas = {}
for top in range(7):  # each judge sees two lines of the image
    pixels = slice(8 * top, 8 * top + 16)
    judge = LogisticRegression(C=10, max_iter=1000).fit(X_train[:, pixels], y_train)
    probas[f"lines {top + 1}-{top + 2}"] = judge.predict_proba(X_test[:, pixels])


def table(confidence):
    """Return each judge's label where it is at least this confident, else NaN."""
    return pd.DataFrame(
        {
            name: np.where(
                proba.max(axis=1) >= confidence, proba.argmax(axis=1), np.nan
            )
            for name, proba in probas.items()
        }
    )


votes = table(0.6)
votes.head()

# %%
# Who agrees with whom
# --------------------
# ``mask="notna"`` treats missing values as abstentions. Each pair is compared on the
# rows that both answered. Adjacent judges share a line of pixels, and agree most.

kappas = pairwise_diversity(None, votes, "label_kappa", mask="notna")
fig, ax = plt.subplots(figsize=(6, 4.8), layout="constrained")
fig.colorbar(ax.imshow(kappas, cmap="Blues"), label="Cohen's kappa")
ax.set_xticks(range(7), votes.columns, rotation=45, ha="right")
ax.set_yticks(range(7), votes.columns)
alpha = krippendorff_alpha(None, votes, mask="notna")
_ = ax.set_title(f"Krippendorff's alpha = {alpha:.2f}")

# %%
# Do not fill in the missing votes
# --------------------------------
# If abstentions get a label of their own, they outvote the real answers, and stricter
# judges appear to agree less. With the mask, the vote fails only if the answers are
# wrong or every judge abstains. Unanswered rows get -1 here, and count as errors.

results = []
for confidence in np.linspace(0, 0.9, 10):
    votes = table(confidence)
    for way, outputs, mask in [
        ('mask="notna"', votes, "notna"),
        ("Gaps filled with a label", votes.fillna(-1), None),
    ]:
        voted = combine(outputs, mask=mask, unanswered=-1)
        results.append(
            {
                "way": way,
                "gaps": votes.isna().to_numpy().mean(),
                "Accuracy of the vote": np.mean(voted == y_test),
                "Krippendorff's alpha": krippendorff_alpha(None, outputs, mask=mask),
            }
        )

fig, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for ax, name in zip(
    axes, ["Accuracy of the vote", "Krippendorff's alpha"], strict=True
):
    ways = pd.DataFrame(results).groupby("way", sort=False)
    for (way, rows), style in zip(ways, ["o-", "s--"], strict=True):
        ax.plot(rows["gaps"], rows[name], style, label=way)
    ax.set(xlabel="Share of cells with no answer", ylabel=name, ylim=(0, 1.02))
axes[0].legend(loc="lower left")
plt.show()
