"""
A panel of judges, from a log of votes to a cascade
===================================================

Twelve simulated judges mark answers as "pass" or "fail". They differ in skill and in
cost, and some make correlated errors. This example measures how much the panel gains
from voting, and then reproduces its verdicts at a fraction of the cost.
"""

# %%
# A log with a row for each vote
# ------------------------------
# Some items mislead all judges, and judges of one family share further errors. One
# judge duplicates another, one passes nearly everything, and one guesses at random.
# One call in a hundred fails.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skdiversity.ensemble import DawidSkeneClassifier
from skdiversity.inspection import DiversityMatrixDisplay, DiversityReport
from skdiversity.members import combine
from skdiversity.metrics import row_disagreement
from skdiversity.selection import plan_cascade

rng = np.random.default_rng(0)
n_items = 4000
truth = pd.Series(rng.choice(["fail", "pass"], n_items))
impression = np.where(truth == "pass", 1, -1) + rng.normal(0, 0.9, n_items)

scores, costs = {}, {}
for family in ["ash", "elm", "oak"]:
    quirk = rng.normal(0, 0.6, n_items)
    for size, noise, cost in [("S", 0.8, 1), ("M", 0.5, 4), ("L", 0.3, 15)]:
        scores[f"{family}-{size}"] = impression + quirk + rng.normal(0, noise, n_items)
        costs[f"{family}-{size}"] = cost
scores["rebrand"] = scores["elm-M"]
scores["lenient"] = impression + 4
scores["guesser"] = rng.normal(size=n_items)
costs |= {"rebrand": 6, "lenient": 1, "guesser": 1}


def ask(judge, item):
    """Simulate a call to a judge, which returns None if it fails."""
    if rng.random() < 0.01:
        return None
    return "pass" if scores[judge][item] > 0 else "fail"


logged, later = range(3000), range(3000, n_items)
log = pd.DataFrame(
    [(item, judge, ask(judge, item)) for item in logged for judge in costs],
    columns=["item", "judge", "answer"],
)
log.head()

# %%
# Duplicate and outlying judges
# -----------------------------
# Pivot the log to a row for each item. The first report needs no true labels.

votes = log.pivot(index="item", columns="judge", values="answer")
report = DiversityReport.from_predictions(None, votes, mask="notna")
print(report)

_ = DiversityMatrixDisplay.from_predictions(
    None, votes, mask="notna", measure="label_kappa"
)

# %%
# The effective number of judges
# ------------------------------
# Drop the three flagged judges, and label 200 random items. Nine independent judges
# would seldom be wrong, but these nine are equivalent to about two.

votes = votes.drop(columns=["rebrand", *report.panel["strays"]])
few = truth[logged].sample(200, random_state=0).reindex(votes.index)
report = DiversityReport.from_predictions(few, votes, mask="notna")
pd.DataFrame(report.panel["worth"]).round(2)

# %%
# Which verdicts to review
# ------------------------
# The vote is wrong most often where the judges disagree, so review those items first.
# The same 200 labels calibrate the probabilities of the Dawid-Skene model.

doubt = row_disagreement(votes, mask="notna")
wrong = (combine(votes, mask="notna") != truth[logged]).to_numpy()
found = wrong[np.argsort(-doubt, kind="stable")].cumsum() / wrong.sum()

fig, ax = plt.subplots(figsize=(5.5, 3.8), layout="constrained")
ax.plot(np.linspace(0, 1, len(found)), found, label="Most disagreement first")
ax.plot([0, 1], [0, 1], "--", color="0.5", label="At random")
ax.set(xlabel="Share of items checked", ylabel="Share of the vote's errors found")
ax.legend()

model = DawidSkeneClassifier().fit(votes, few)
confidence = model.predict_proba(votes).max(axis=1).mean()
print(f"{confidence:.1%} sure, and {model.score(votes, truth[logged]):.1%} right")

# %%
# Reduce the cost with a cascade
# ------------------------------
# A cascade is planned on the log, and then run on new items, one call at a time.

cascade = plan_cascade(votes, costs={judge: costs[judge] for judge in votes})
print(cascade)

spent, verdicts = [], []
for item in later:
    answers = {}
    while (judge := cascade.next_member(answers)) is not None:
        answers[judge] = ask(judge, item)
    verdicts.append(cascade.decide(answers))
    spent.append(sum(costs[judge] for judge in answers))

everyone = combine({j: [ask(j, item) for item in later] for j in votes}, mask="notna")
print(
    f"Verdicts that differ from the full panel's: {np.mean(everyone != verdicts):.1%}"
)

fig, ax = plt.subplots(figsize=(5.5, 3.8), layout="constrained")
ax.hist(spent, bins=np.arange(0.5, cascade.full_cost + 1))
ax.axvline(np.mean(spent), color="k", label=f"Mean: {np.mean(spent):.1f}")
ax.axvline(cascade.full_cost, color="0.5", ls="--", label="Full panel")
ax.set(xlabel="Cost of an item", ylabel="Items")
ax.legend(loc="upper center")
plt.show()
