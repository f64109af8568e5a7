"""How much of a pool's accuracy ForestCompressor keeps, at what size and cost.

Each pool is fitted on a stratified 70% of a data set, cut to a tenth, and scored on the
rest, beside the full pool and its first tenth ("first-k"). Errors are standard errors
over the splits, so they do not cover the choice of data sets. Times are CPU seconds on
one thread, with the kernels compiled. The defaults were chosen on seeds below 100, and
without the "other" data sets.
"""

import pickle
import time
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import THE_EIGHT, load, options, show
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from skdiversity.members import get_members, to_sklearn
from skdiversity.selection import ForestCompressor

OTHERS = ("digits", "soybean", "shuttle")
LARGE = ("letter", "shuttle")
LOSSES = "Log-loss: pool, first-k, compressed"
COSTS = ("Bytes, of pool", "Worst time / pool fit", LOSSES)


class Case(NamedTuple):
    title: str
    pool: object
    target: str = "pool"
    flipped: float = 0.0
    others: bool = False


CASES = {
    "forest": Case("Forest", RandomForestClassifier(200), others=True),
    "noisy": Case(
        "Forest, 15% of labels flipped",
        RandomForestClassifier(200),
        flipped=0.15,
        others=True,
    ),
    "shallow": Case("Forest of depth 4", RandomForestClassifier(200, max_depth=4)),
    "small": Case(
        "Forest of 64-leaf trees, to labels",
        RandomForestClassifier(200, max_leaf_nodes=64),
        "labels",
    ),
    "stumps": Case(
        "AdaBoost of stumps, to labels", AdaBoostClassifier(n_estimators=100), "labels"
    ),
    "boosted": Case(
        "AdaBoost of depth 3, to labels",
        AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), n_estimators=100),
        "labels",
    ),
}


def timed(fit, *args):
    with threadpool_limits(1):
        start = time.process_time()
        model = fit(*args)
        return model, time.process_time() - start


def compress(pool, X, y, target, seed):
    """Return the compressor, its time, and the time that its pool took."""
    pool, pool_time = timed(clone(pool).set_params(random_state=seed).fit, X, y)
    few = FrozenEstimator(RandomForestClassifier(3).fit(X[:50], y[:50]))
    ForestCompressor(few, 2).fit(X[:50], y[:50])  # loads the kernels
    compressor = ForestCompressor(
        FrozenEstimator(pool), target=target, check=False, random_state=seed
    )
    return pool, *timed(compressor.fit, X, y), pool_time


def flip(y, share, seed):
    """Give ``share`` of the rows another class, chosen at random."""
    rng = np.random.default_rng(seed)
    classes, codes = np.unique(y, return_inverse=True)
    rows = rng.choice(len(y), round(share * len(y)), replace=False)
    codes[rows] += rng.integers(1, len(classes), len(rows))
    return classes[codes % len(classes)]


def floored_log_loss(model, X, y):
    """Return the log-loss with probabilities of at least 0.001, as trees give zeros."""
    probas = model.predict_proba(X).clip(1e-3)
    return log_loss(y, probas / probas.sum(axis=1)[:, None], labels=model.classes_)


def trial(case, name, X, y, seed):
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.3, stratify=y, random_state=seed
    )
    y = flip(y, case.flipped, seed)
    pool, compressor, seconds, pool_time = compress(case.pool, X, y, case.target, seed)
    small = compressor.to_sklearn()
    first = to_sklearn(get_members(pool).take(np.arange(len(small))))
    record = {"data": name, "time": seconds, "pool time": pool_time}
    for key, model in {"pool": pool, "first": first, "small": small}.items():
        record[key] = 100 * model.score(X_test, y_test)
        record[f"{key} bytes"] = len(pickle.dumps(model))
        record[f"{key} loss"] = floored_log_loss(model, X_test, y_test)
    extra = ExtraTreesClassifier(len(small), random_state=seed).fit(X, y)
    record["extra"] = 100 * extra.score(X_test, y_test)
    return record


def mean_and_error(values, trials):
    """Return the mean over data sets of the mean over splits, and its error."""
    by_set = values.groupby(trials["data"])
    error = np.sqrt((by_set.sem() ** 2).sum(skipna=False)) / by_set.ngroups
    return by_set.mean().mean(), error


def summarise(trials, shares):
    """Return one row of a table; ``shares`` adds the share of the gap recovered."""
    gain, gap = trials["small"] - trials["first"], trials["pool"] - trials["first"]
    by_set = trials.groupby("data").mean()
    row = {
        "Pool": f"{by_set['pool'].mean():.2f}",
        "First-k": f"{by_set['first'].mean():.2f}",
        "ExtraTrees of k": f"{by_set['extra'].mean():.2f}",
        "Compressed": f"{by_set['small'].mean():.2f}",
        "Over first-k": "{:+.2f} ± {:.2f}".format(*mean_and_error(gain, trials)),
        "Over pool": "{:+.2f} ± {:.2f}".format(*mean_and_error(gain - gap, trials)),
    }
    if shares is not None:
        row["Gap recovered"] = "n/a"
    if shares and (whole := mean_and_error(gap, trials)[0]) > 0:
        share = mean_and_error(gain, trials)[0] / whole
        error = mean_and_error(gain - share * gap, trials)[1] / whole  # delta method
        row["Gap recovered"] = f"{share:.0%} ± {error:.0%}"
    losses = (by_set[f"{key} loss"].mean() for key in ("pool", "first", "small"))
    row[LOSSES] = ", ".join(f"{loss:.2f}" for loss in losses)
    size = (by_set["small bytes"] / by_set["pool bytes"]).mean()
    row["Bytes, of pool"] = f"{size:.1%}"
    row["Worst time / pool fit"] = f"{(by_set['time'] / by_set['pool time']).max():.2f}"
    return row


def measure_quality(args):
    overall = []
    for key in args.cases:
        case = CASES[key]
        names = [*THE_EIGHT, *(OTHERS if case.others else ())]
        jobs = []
        for name in (name for name in names if not args.sets or name in args.sets):
            X, y = load(name, args.data)
            splits = min(args.splits, 3 if name in LARGE else 10)
            seeds = range(args.first_seed, args.first_seed + splits)
            jobs += [delayed(trial)(case, name, X, y, seed) for seed in seeds]
        if not jobs:
            continue
        trials = pd.DataFrame(Parallel(args.jobs)(jobs))
        rows = []
        for name, own in trials.groupby("data", sort=False):
            row = {"Data": name, **summarise(own, None)}
            row["Time / pool fit"] = row.pop("Worst time / pool fit")
            del row[LOSSES], row["Bytes, of pool"]
            row["kB"] = f"{own['small bytes'].mean() / 1000:,.0f}"
            row["kB, first-k"] = f"{own['first bytes'].mean() / 1000:,.0f}"
            rows.append(row)
        show(f"compressor_{key}", rows, args.save and key == "forest")
        for label, group in {"the eight": THE_EIGHT, "others": OTHERS}.items():
            if len(own := trials[trials["data"].isin(group)]):
                row = summarise(own, case.target == "pool")
                overall.append({"Case": case.title, "Data": label, **row})
    if overall:
        costs = [
            {"Case": row["Case"], "Data": row["Data"]}
            | {key: row.pop(key) for key in COSTS}
            for row in overall
        ]
        show("compressor", overall, args.save)
        show("compressor_cost", costs, args.save)


def measure_growth(args):
    # Trees on the noisy set grow with the rows, which is the hard case.
    noisy = make_classification(
        100_000, 10, n_informative=6, flip_y=0.1, random_state=0
    )
    sets = {name: (load(name, args.data), 200) for name in LARGE}
    rows = []
    for name, ((X, y), n_trees) in {**sets, "synthetic": (noisy, 50)}.items():
        order = np.random.default_rng(args.first_seed).permutation(len(y))
        times = []
        for used in (order[: len(y) // 10], order):
            pool = RandomForestClassifier(n_trees)
            times.append(compress(pool, X[used], y[used], "pool", args.first_seed)[2:])
        (few, pool_few), (many, pool_many) = times
        rows.append(
            {
                "Data": name,
                "Trees": f"{n_trees} to {n_trees // 10}",
                "Rows": f"{len(y) // 10:,} and {len(y):,}",
                "Seconds": f"{few:.2f} and {many:.2f}",
                "Growth": f"{many / few:.1f}",
                "Growth of pool fit": f"{pool_many / pool_few:.1f}",
                "Time / pool fit": f"{few / pool_few:.2f} and {many / pool_many:.2f}",
            }
        )
    show("compressor_growth", rows, args.save)


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1, help="worker processes")
    parser.add_argument("--splits", type=int, default=10, help="at most this many")
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--sets", nargs="+", choices=THE_EIGHT + OTHERS)
    parser.add_argument("--no-growth", action="store_true", help="skip the last table")
    args = parser.parse_args()
    measure_quality(args)
    if not args.no_growth:
        measure_growth(args)
