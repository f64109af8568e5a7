"""Early exit: the members asked, the answers changed, and the time to predict.

Each data set is split 70/30, and the pool gets at most 10,000 training rows. A booster
is fitted by the classifier itself, which holds some of those out to plan on. The folder
given by --votes holds toxicity.csv.gz; doc/panels.rst says where that is from.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from harness import CLASSIFICATION_SETS, IMBALANCED_SETS, best_time, load, options, show
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from skdiversity.members import combine, get_members
from skdiversity.selection import EarlyExitClassifier, plan_cascade

MOST_ROWS, TIMED_ROWS, ROUNDS, RATE = 10_000, 100_000, 400, 0.03
FOREST = RandomForestClassifier(200)
BOOSTERS = {
    "LightGBM": LGBMClassifier(
        n_estimators=ROUNDS, learning_rate=RATE, n_jobs=1, verbose=-1
    ),
    "XGBoost": XGBClassifier(n_estimators=ROUNDS, learning_rate=RATE, n_jobs=1),
    "CatBoost": CatBoostClassifier(
        ROUNDS, RATE, verbose=0, thread_count=1, allow_writing_files=False
    ),
    "HistGradientBoosting": HistGradientBoostingClassifier(
        max_iter=ROUNDS, learning_rate=RATE, early_stopping=False
    ),
}


def fitted(pool, name, folder, seed):
    """Return the early-exit classifier and the test rows."""
    X, y = load(name, folder)
    y = np.unique(y, return_inverse=True)[1]
    X, X_test, y, _ = train_test_split(
        X, y, test_size=0.3, stratify=y, random_state=seed
    )
    model = EarlyExitClassifier(pool, random_state=seed)
    return model.fit(X[:MOST_ROWS], y[:MOST_ROWS]), X_test


def counts(pool, name, arguments):
    """Return the mean members asked, and counts of rows over all the splits.

    The counts are the changed rows and all rows, and the same for the rarest class that
    the pool gives.
    """
    asked, totals = [], np.zeros(4)
    for seed in arguments.seeds:
        model, X = fitted(pool, name, arguments.data, seed)
        full = np.ravel(model.estimator_.predict(X))
        labels, sizes = np.unique(full, return_counts=True)
        changed, is_rare = model.predict(X) != full, full == labels[sizes.argmin()]
        is_rare &= len(labels) > 1
        asked.append(model.n_members_asked(X).mean())
        totals += changed.sum(), len(X), changed[is_rare].sum(), is_rare.sum()
    return np.mean(asked), totals


def cells(asked, totals):
    return {
        "Asked": f"{asked:.1f}",
        "Rows changed": f"{totals[0] / totals[1]:.2%}",
        "Of the rarest class": f"{totals[2]:,.0f} of {totals[3]:,.0f}",
    }


def forests(arguments):
    found = {
        name: counts(FOREST, name, arguments)
        for name in CLASSIFICATION_SETS + IMBALANCED_SETS
    }
    for name, result in found.items():
        yield {"Data": name} | cells(*result)
    asked, totals = zip(*found.values(), strict=True)
    yield {"Data": "all"} | cells(np.mean(asked), sum(totals))


def boosters(arguments):
    for library, pool in BOOSTERS.items():
        for name in IMBALANCED_SETS:
            row = {"Library": library, "Data": name}
            yield row | cells(*counts(pool, name, arguments))


def speed(arguments):
    jobs = [("forest", FOREST, name) for name in CLASSIFICATION_SETS + IMBALANCED_SETS]
    jobs += [(library, pool, "adult") for library, pool in BOOSTERS.items()]
    for title, pool, name in jobs:
        model, X = fitted(pool, name, arguments.data, arguments.seeds[0])
        X = X[np.random.default_rng(0).integers(len(X), size=TIMED_ROWS)]
        whole = model.estimator_
        threads = {"thread_count": 1} if title == "CatBoost" else {}
        ours, theirs, members = (
            best_time(lambda f=function, X=X, o=settings: f(X, **o), 3)[0]
            for function, settings in [
                (model.predict, {}),
                (whole.predict, threads),
                (get_members(whole).predict, {}),
            ]
        )
        yield {
            "Pool": title,
            "Data": name,
            "Early exit (ms)": f"{1000 * ours:,.0f}",
            "Over its library": f"{theirs / ours:.1f}",
            "Over Members.predict": f"{members / ours:.1f}" * (pool is FOREST),
        }


def cascade(arguments):
    votes = pd.read_csv(arguments.votes / "toxicity.csv.gz").drop(columns="truth")
    sizes = (re.search(r"-([\d.]+)b\b", name.lower()) for name in votes)
    costs = [float(size[1]) if size else 3.8 for size in sizes]  # Phi-4-mini
    first = arguments.seeds[0]
    for rate in (0, 0.005, 0.01, 0.02):
        found = []
        for seed in range(first, first + 20):
            known, new = train_test_split(votes, test_size=0.5, random_state=seed)
            plan = plan_cascade(known, costs=costs, max_disagreement=rate)
            labels, spent = plan.replay(new)
            shares = np.array([plan.expected_cost, spent.mean()]) / plan.full_cost
            changed = np.mean(labels != combine(new, mask="notna"))
            found.append([*shares, plan.expected_disagreement, changed])
        means = np.mean(found, axis=0)
        yield {
            "max_disagreement": rate,
            "Expected cost": f"{means[0]:.1%}",
            "Cost": f"{means[1]:.1%}",
            "Expected changes": f"{means[2]:.2%}",
            "Changes": f"{means[3]:.2%}",
            "Worst split": f"{np.max(found, axis=0)[3]:.2%}",
        }


TABLES = {table.__name__: table for table in (forests, boosters, speed, cascade)}

if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--votes", type=Path, help="folder of votes")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1000, 1001, 1002])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    given = parser.parse_args()
    if "cascade" in given.tables and given.votes is None:
        parser.error("the cascade's table needs --votes")
    with threadpool_limits(1):
        for table in given.tables:
            show(f"early_exit_{table}", list(TABLES[table](given)), given.save)
