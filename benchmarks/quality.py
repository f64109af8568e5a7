"""Test accuracy of every unrefined selector, beside first-k, the pool and ExtraTrees.

Each data set is split 70/30, stratified. Gains are points of test accuracy over
first-k on the same split, averaged over splits and then over data sets. Times are
one process's CPU seconds, as a share of the time that the pool took to fit.
"""

import pickle
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from harness import CLASSIFICATION_SETS, load, options, show
from joblib import Parallel, delayed
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from skdiversity.members import get_members
from skdiversity.selection import (
    KappaPruner,
    OverproduceAndSelect,
    ParetoKappaErrorSelector,
)

# Each pool, with its size and the number of members to keep.
POOLS = {
    "forest": (RandomForestClassifier, 200, 20),
    "bagging": (BaggingClassifier, 200, 20),
    "adaboost": (
        partial(AdaBoostClassifier, DecisionTreeClassifier(max_depth=3)),
        100,
        10,
    ),
}


def search(name, criterion="auto"):
    return partial(OverproduceAndSelect, search=name, criterion=criterion)


# "best_in_class" and "genotype" need members of several types or settings.
SELECTORS = {
    "forward, Brier": search("forward", "brier"),
    "forward, accuracy": search("forward", "accuracy"),
    "forward, log-loss": search("forward", "log_loss"),
    "forward, Q": search("forward", "q_statistic"),
    "forward, double fault": search("forward", "double_fault"),
    "backward": search("backward"),
    "backfitting": search("backfitting"),
    "replacement": search("replacement"),
    "tabu": search("tabu"),
    "best": search("best"),
    "clustering": search("clustering"),
    "complementariness": search("complementariness"),
    "margin distance": search("margin_distance"),
    "orientation": search("orientation"),
    "DREP": search("drep"),
    "KL": search("kl"),
    "kappa": KappaPruner,
    "Pareto fronts": ParetoKappaErrorSelector,
    "hull fronts": partial(ParetoKappaErrorSelector, frontier="hull"),
}
# These also select out of bag and on a hold-out, to compare values of ``validation``.
ON_OTHER_ROWS = (
    "forward, Brier",
    "forward, accuracy",
    "orientation",
    "kappa",
    "Pareto fronts",
)


def timed_fit(model, X, y):
    start = time.process_time()
    return model.fit(X, y), time.process_time() - start


def run_split(folder, data, pool_name, seed):
    """Return one record for each method."""
    warnings.filterwarnings("ignore", message=".*look alike")
    X, y = load(data, folder)
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.3, stratify=y, random_state=seed
    )
    make_pool, size, k = POOLS[pool_name]
    records = []

    def record(method, model, seconds, rows="train"):
        members = get_members(model)
        records.append(
            {
                "data": data,
                "pool": pool_name,
                "seed": seed,
                "method": method,
                "rows": rows,
                "accuracy": 100 * np.mean(model.predict(X_test) == y_test),
                "bytes": len(pickle.dumps(members.estimators)),
                "seconds": seconds,
            }
        )

    def select(method, pool, X, y, rows):
        validation = "oob" if rows == "out of bag" else "train"
        kept = min(k, len(pool.estimators_))
        selector = SELECTORS[method](
            FrozenEstimator(pool),
            kept,
            refine=None,
            validation=validation,
            random_state=seed,
        )
        record(method, *timed_fit(selector, X, y), rows)

    pool, seconds = timed_fit(make_pool(n_estimators=size, random_state=seed), X, y)
    record("full pool", pool, seconds)
    record("first-k", *timed_fit(make_pool(n_estimators=k, random_state=seed), X, y))
    record(
        "ExtraTrees of k", *timed_fit(ExtraTreesClassifier(k, random_state=seed), X, y)
    )
    for method in SELECTORS:
        if method != "KL" or pool_name == "adaboost":
            select(method, pool, X, y, "train")

    X_fit, X_val, y_fit, y_val = train_test_split(
        X, y, test_size=0.25, stratify=y, random_state=seed
    )
    smaller = make_pool(n_estimators=size, random_state=seed).fit(X_fit, y_fit)
    for method in ON_OTHER_ROWS:
        select(method, smaller, X_val, y_val, "hold-out")
        if pool_name != "adaboost":
            select(method, pool, X, y, "out of bag")
    return records


def compare(records):
    """Add each record's gain over first-k, and its costs relative to the full pool."""
    table = pd.DataFrame(records).set_index(["pool", "data", "seed"])

    def of(method):
        return table[table["method"] == method].reindex(table.index)

    table["gain"] = table["accuracy"] - of("first-k")["accuracy"]
    for cost in ("bytes", "seconds"):
        table[f"relative {cost}"] = table[cost] / of("full pool")[cost]
    return table.reset_index()


def mean_over_sets(runs, column):
    return runs.groupby("data")[column].mean().mean()


def gain_and_error(runs):
    if runs.empty:
        return ""
    by_set = runs.groupby("data")["gain"]
    error = np.sqrt((by_set.sem() ** 2).sum(skipna=False)) / by_set.ngroups
    return f"{by_set.mean().mean():+.2f} ± {error:.2f}"


def summarise(runs):
    by_set = runs.groupby("data")["gain"].mean()
    return {
        "Method": runs["method"].iloc[0],
        "Accuracy, %": f"{mean_over_sets(runs, 'accuracy'):.2f}",
        "Gain over first-k": gain_and_error(runs),
        "Sets lost": int((by_set < 0).sum()),
        "Worst set": f"{by_set.idxmin()} {by_set.min():+.1f}" if by_set.any() else "",
        "kB": f"{mean_over_sets(runs, 'bytes') / 1e3:,.0f}",
        "Bytes / pool": f"{mean_over_sets(runs, 'relative bytes'):.2f}",
        "Fit time / pool": f"{mean_over_sets(runs, 'relative seconds'):.2f}",
    }


def main():
    parser = options(__doc__)
    parser.add_argument("--sets", nargs="+", default=CLASSIFICATION_SETS)
    parser.add_argument("--pools", nargs="+", default=list(POOLS), choices=POOLS)
    parser.add_argument("--splits", type=int, default=10, help="letter gets at most 3")
    parser.add_argument(
        "--first-seed", type=int, default=1000, help="develop on seeds below 100"
    )
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()

    for pool in args.pools:  # Compile the kernels before anything is timed.
        Parallel(args.jobs)(
            delayed(run_split)(args.data, "ionosphere", pool, 0)
            for _ in range(args.jobs)
        )
    runs = Parallel(args.jobs, verbose=5)(
        delayed(run_split)(args.data, data, pool, args.first_seed + split)
        for data in args.sets
        for pool in args.pools
        for split in range(min(args.splits, 3) if data == "letter" else args.splits)
    )
    table = compare([record for run in runs for record in run])

    for pool, results in table[table["rows"] == "train"].groupby("pool", sort=False):
        rows = [summarise(runs) for _, runs in results.groupby("method", sort=False)]
        rows.sort(key=lambda row: -float(row["Accuracy, %"]))
        show(f"quality_{pool}", rows, args.save)
    rows = [
        {"Pool": pool, "Method": method}
        | {
            kind.capitalize(): gain_and_error(runs[runs["rows"] == kind])
            for kind in ("train", "out of bag", "hold-out")
        }
        for (pool, method), runs in table.groupby(["pool", "method"], sort=False)
        if method in ON_OTHER_ROWS
    ]
    show("quality_validation", rows, args.save)


if __name__ == "__main__":
    main()
