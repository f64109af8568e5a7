"""Panels of judges: the report, alpha, Dawid-Skene against crowd-kit, and budgets.

The folder given by --votes holds toxicity.csv.gz, with a column for each judge and one
named truth, and ducks, products and emotion.csv.gz, with the columns item, rater,
answer and truth. doc/panels.rst says where they are from.
"""

import re
import time
import tracemalloc
import warnings
from pathlib import Path

import krippendorff
import numpy as np
import pandas as pd
from crowdkit.aggregation import DawidSkene
from harness import options, show
from scipy.special import softmax

from skdiversity.ensemble import DawidSkeneClassifier
from skdiversity.inspection import DiversityReport
from skdiversity.members import combine
from skdiversity.metrics import krippendorff_alpha
from skdiversity.selection import select_members

CLASSIFYING = ("toxicity", "ducks", "products")
FIRST_SEED = 1000


def load(name, folder):
    """Return a row of votes for each item, and the true labels."""
    table = pd.read_csv(folder / f"{name}.csv.gz")
    if "rater" not in table:
        return table.drop(columns="truth"), table.truth
    votes = table.pivot(index="item", columns="rater", values="answer")
    return votes, table.groupby("item").truth.first()


def generators(count):
    return map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + count))


def percent(shares):
    return f"{100 * np.mean(shares):.2f}"


def worth(panels):
    for name in CLASSIFYING:
        votes, y = panels[name]
        report = DiversityReport.from_predictions(
            y, votes, mask="notna", scoring="accuracy", random_state=FIRST_SEED
        )
        rows = np.transpose([*report.panel["worth"].values()][1:])
        own, lead, apart, effective = rows * [[100], [100], [100], [1]]
        span = "{:.1f} ({:.1f} to {:.1f})".format
        yield {
            "Panel": name,
            "Items": f"{len(votes):,}",
            "Members": votes.shape[1],
            "Votes an item": f"{votes.count(axis=1).mean():.0f}",
            "Effective members": span(*effective),
            "Vote": f"{own[0]:.1f}",
            "Lead over the best": span(*lead),
            "Independent voters": span(*apart),
        }


def alpha(votes):
    for level in ("nominal", "ordinal", "interval"):
        ours = krippendorff_alpha(None, votes, level=level, mask="notna")
        theirs = krippendorff.alpha(votes.T.to_numpy(), level_of_measurement=level)
        yield {
            "Level": level,
            "Ours": f"{ours:.10f}",
            "krippendorff": f"{theirs:.10f}",
        }


def by_us(log):
    votes = log.pivot(index="task", columns="worker", values="label")
    return DawidSkeneClassifier().fit(votes).predict(votes)


def by_crowd_kit(log):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of its use of pandas
        return DawidSkene(n_iter=100).fit_predict(log).sort_index().to_numpy()


def compared(votes, y, repeat):
    """Return the accuracy of the vote, of crowd-kit and of ours, and two times."""
    log = votes.rename_axis(index="task", columns="worker").stack().dropna()
    log = log.astype(int).rename("label").reset_index()
    times, labels = np.empty((2, repeat)), [None, None]
    for side, turn in np.ndindex(times.shape):
        start = time.process_time()
        labels[side] = (by_crowd_kit, by_us)[side](log)
        times[side, turn] = time.process_time() - start
    voted = combine(votes, mask="notna")
    return [*(np.mean(said == y) for said in (voted, *labels)), *times.min(axis=1)]


def thinned(votes, y, rng):
    rows = np.sort(rng.permutation(len(y))[:300])
    votes, y = votes.iloc[rows], y.iloc[rows]
    turn = np.where(votes.notna(), rng.random(votes.shape), 2).argsort(1).argsort(1)
    return votes.where(turn < 3).dropna(axis=1, how="all"), y


def dawid_skene(panels):
    for name in CLASSIFYING:
        draws = [compared(*thinned(*panels[name], rng), 1) for rng in generators(10)]
        for title, (vote, theirs, ours, slow, quick) in {
            name: compared(*panels[name], 3),
            f"{name}, thinned": np.mean(draws, axis=0),
        }.items():
            yield {
                "Panel": title,
                "Vote": percent(vote),
                "crowd-kit": percent(theirs),
                "Ours": percent(ours),
                "crowd-kit (ms)": f"{1000 * slow:,.0f}",
                "Ours (ms)": f"{1000 * quick:.0f}",
                "Speed-up": f"{slow / quick:.0f}",
            }


def calibration(panels):
    for name, n_labels in zip(CLASSIFYING, (100, 50, 100), strict=True):
        (votes, y), found = panels[name], []
        for rng in generators(100):
            known = rng.permutation(len(y)) < n_labels
            model = DawidSkeneClassifier().fit(votes, y.where(known))
            proba = model.predict_proba(votes[~known])
            raw = softmax(np.log(proba) * model.temperature_, axis=1)
            right = model.classes_[proba.argmax(axis=1)] == y[~known]
            found.append([right.mean(), raw.max(1).mean(), proba.max(1).mean()])
        right, raw, sure = 100 * np.transpose(found)
        yield {
            "Panel": name,
            "Labels": n_labels,
            "Accuracy": f"{right.mean():.1f}",
            "Raw confidence": f"{raw.mean():.1f}",
            "Calibrated": f"{sure.mean():.1f}",
            "Mean absolute gap": f"{abs(sure - right).mean():.1f}",
            "Draws within 4 points": f"{(abs(sure - right) <= 4).mean():.0%}",
        }


def memory():
    rng, n_items = np.random.default_rng(FIRST_SEED), 20_000
    for n_members in (100, 1000, 3000):
        table = np.full((n_items, n_members), np.nan, np.float32)
        raters = (rng.integers(n_members, size=(n_items, 1)) + np.arange(3)) % n_members
        np.put_along_axis(table, raters, rng.integers(2, size=raters.shape), axis=1)
        tracemalloc.start()
        DawidSkeneClassifier().fit(table).predict(table)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield {
            "Members": f"{n_members:,}",
            "Table (MB)": f"{table.nbytes / 1e6:.0f}",
            "Peak (MB)": f"{peak / 1e6:.1f}",
        }


def budgets(votes, y):
    sizes = (re.search(r"-([\d.]+)b\b", name.lower()) for name in votes)
    costs = np.array([float(size[1]) if size else 3.8 for size in sizes])  # Phi-4-mini
    votes, y = votes.to_numpy(), y.to_numpy()
    print(f"\nAll the judges cost {costs.sum():g}.")
    for budget in (5, 10, 20, 40):
        found = []
        for rng in generators(20):
            known = rng.permutation(len(y)) < 1000
            chosen = select_members(
                y[known], votes[known], costs=costs, budget=budget, mask="notna"
            )
            merit = (votes[known] == y[known, None]).mean(axis=0) * (costs <= budget)
            said = (
                combine(votes[~known][:, members], mask="notna", unanswered=0)
                for members in (chosen, [merit.argmax()], slice(None))
            )
            scores = [np.mean(labels == y[~known]) for labels in said]
            found.append([costs[chosen].sum(), len(chosen), *scores])
        spent, size, own, single, whole = np.mean(found, axis=0)
        yield {
            "Budget": budget,
            "Spent": f"{spent:.1f}",
            "Members": f"{size:.1f}",
            "Accuracy": percent(own),
            "Best affordable judge": percent(single),
            "All judges": percent(whole),
        }


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--votes", type=Path, required=True, help="folder of votes")
    parser.add_argument("tables", nargs="*", help="which to make (default: all)")
    arguments = parser.parse_args()
    panels = {n: load(n, arguments.votes) for n in (*CLASSIFYING, "emotion")}
    for table, rows in {
        "worth": worth(panels),
        "alpha": alpha(panels["emotion"][0]),
        "dawid_skene": dawid_skene(panels),
        "calibration": calibration(panels),
        "memory": memory(),
        "budget": budgets(*panels["toxicity"]),
    }.items():
        if table in (arguments.tables or [table]):
            show(f"panels_{table}", list(rows), arguments.save)
