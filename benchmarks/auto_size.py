"""How often n_members="auto" keeps its tolerance on test rows, and what size it picks.

Each data set is split 70/30, stratified, and the selector gets the larger part. A fit
is within tolerance if no score that it was to keep falls by more than 0.01 on the test
rows, against the pool that it was cut from.
"""

import warnings

import numpy as np
import pandas as pd
from harness import IMBALANCED_SETS, load, options, show
from imblearn.ensemble import BalancedRandomForestClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import train_test_split

from skdiversity.selection import KappaPruner, OverproduceAndSelect

TOLERANCE = 0.01
POOLS = {
    "plain": RandomForestClassifier(),
    "class-weighted": RandomForestClassifier(class_weight="balanced"),
    "balanced": BalancedRandomForestClassifier(),
}
SELECTORS = (OverproduceAndSelect, KappaPruner)  # they take turns, split by split
SCORINGS = {
    "none": None,
    "AUC": "roc_auc_ovr",
    "average precision": "average_precision",
    "balanced accuracy": "balanced_accuracy",
}
KEPT_BY_DEFAULT = ["accuracy", "roc_auc_ovr", "balanced_accuracy"]


class OnePool:
    """A memory that fits the pool once, and shows it. One seed gives one hold-out."""

    pool = None

    def cache(self, fit):
        def fit_once(pool, rows):
            if self.pool is None:
                self.pool = fit(pool, rows)
            return self.pool

        return fit_once


def run_split(X, y, pool, seed):
    """Yield one record for each scoring."""
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.3, stratify=y, random_state=seed
    )
    memory, goals = OnePool(), {}
    for label, scoring in SCORINGS.items():
        selector = SELECTORS[seed % 2](
            pool,
            "auto",
            scoring=scoring,
            tolerance=TOLERANCE,
            memory=memory,
            random_state=seed,
        )
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            selector.fit(X, y)
        losses = []
        for name in [scoring] if scoring else KEPT_BY_DEFAULT:
            scorer = get_scorer(name)
            if name not in goals:
                goals[name] = scorer(memory.pool, X_test, y_test)
            losses.append(goals[name] - scorer(selector, X_test, y_test))
        yield {
            "scoring": label,
            "rows": round(len(y) / 5),  # those that choose the size
            "size": len(selector.estimators_),
            "loss": max(losses),
            "warned": any("too few" in str(warning.message) for warning in said),
        }


def summarise(label, runs):
    within = runs["loss"] <= TOLERANCE
    low, middle, high = runs["size"].quantile([0.1, 0.5, 0.9])
    return {
        "Fits on": label,
        "Fits": len(runs),
        "Within": f"{within.mean():.0%}",
        "Warned": f"{runs['warned'].mean():.0%}",
        "Worst silent loss": f"{runs['loss'][~runs['warned']].max():.3f}",
        "Trees of 100": f"{middle:.0f} ({low:.0f} to {high:.0f})",
    }


def main():
    parser = options(__doc__)
    parser.add_argument("--sets", nargs="+", default=[*IMBALANCED_SETS, "shuttle"])
    parser.add_argument("--splits", type=int, default=4)
    parser.add_argument(
        "--first-seed", type=int, default=1000, help="develop on seeds below 100"
    )
    args = parser.parse_args()
    records = []
    for data in args.sets:
        X, labels = load(data, args.data)
        # Classes by falling size, so that the rarer of two is the positive one.
        _, y, counts = np.unique(labels, return_inverse=True, return_counts=True)
        X, y = np.nan_to_num(X, nan=-1), np.argsort(np.argsort(-counts))[y]
        for name, pool in POOLS.items():
            for seed in range(args.first_seed, args.first_seed + args.splits):
                runs = run_split(X, y, pool, seed)
                records += [{"data": data, "pool": name, **run} for run in runs]
    table = pd.DataFrame(records)
    groups = [("all", table), ("2,000 rows or more", table[table["rows"] >= 2000])]
    for (data, rows), runs in table.groupby(["data", "rows"], sort=False):
        groups.append((f"{data}, {rows:,} rows", runs))
    for column, form in ("pool", "{} pool"), ("scoring", "scoring: {}"):
        groups += [(form.format(k), v) for k, v in table.groupby(column, sort=False)]
    show("auto_size", [summarise(*g) for g in groups if len(g[1])], args.save)


if __name__ == "__main__":
    main()
