"""How much of a pool's score ForestCompressor keeps, at what size and cost.

Each pool is fitted on a stratified 70% of a data set, cut to a tenth, and scored on the
rest, beside the full pool and its first tenth ("first-k"). Errors are standard errors
over the splits, so they do not cover the choice of data sets. Times are CPU seconds on
one thread, with the kernels compiled. The defaults were chosen on seeds below 100.
"""

import lzma
import pickle
import time
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import (
    CLASSIFICATION_SETS,
    IMBALANCED_SETS,
    REGRESSION_SETS,
    load,
    options,
    show,
)
from imblearn.ensemble import BalancedRandomForestClassifier
from joblib import Memory, Parallel, delayed
from sklearn.base import clone, is_regressor
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import (
    average_precision_score,
    balanced_accuracy_score,
    log_loss,
    roc_auc_score,
)
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from skdiversity.members import get_members, to_sklearn
from skdiversity.selection import ForestCompressor

MODELS = {"pool": "Pool", "first": "First-k", "small": "Compressed"}
RARE_METRICS = ("AUC", "Average precision", "Balanced accuracy")


class Case(NamedTuple):
    title: str
    pool: object
    target: str = "pool"
    flipped: float = 0.0
    splits: int = 3
    sets: tuple = CLASSIFICATION_SETS
    most_rows: int = 14_000  # to train on


def rare(title, pool):
    return Case(
        title, pool, splits=5, sets=(*IMBALANCED_SETS, "shuttle"), most_rows=10_000
    )


CASES = {
    "forest": Case("Forest", RandomForestClassifier(200), splits=10),
    "shallow": Case(
        "Forest of depth 4", RandomForestClassifier(200, max_depth=4), splits=5
    ),
    "others": Case(
        "Forest, on digits and soybean",
        RandomForestClassifier(200),
        sets=("digits", "soybean"),
    ),
    "noisy": Case(
        "Forest, 15% of labels flipped", RandomForestClassifier(200), flipped=0.15
    ),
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
RARE_CASES = [
    rare("plain", RandomForestClassifier()),
    rare("class-weighted", RandomForestClassifier(class_weight="balanced")),
    rare("balanced", BalancedRandomForestClassifier()),
    rare("depth 4", RandomForestClassifier(max_depth=4)),
]
REGRESSION = Case(
    "Forest", RandomForestRegressor(200), sets=REGRESSION_SETS, most_rows=8000
)


def timed(fit, *args):
    with threadpool_limits(1):
        start = time.process_time()
        model = fit(*args)
        return model, time.process_time() - start


def compress(pool, X, y, seed, **params):
    """Return the pool, the compressor, and the time that each took."""
    pool = clone(pool).set_params(random_state=seed)
    few = clone(pool).set_params(n_estimators=3)
    ForestCompressor(few, 2, check=False).fit(X[:99], y[:99])  # loads the kernels
    pool, pool_time = timed(pool.fit, X, y)
    compressor = ForestCompressor(FrozenEstimator(pool), random_state=seed, **params)
    return pool, *timed(compressor.fit, X, y), pool_time


def flip(y, share, seed):
    """Give ``share`` of the rows another class, chosen at random."""
    rng = np.random.default_rng(seed)
    classes, codes = np.unique(y, return_inverse=True)
    rows = rng.choice(len(y), round(share * len(y)), replace=False)
    codes[rows] += rng.integers(1, len(classes), len(rows))
    return classes[codes % len(classes)]


def scores(model, X, y):
    """Rankings are of the rarer of two classes, or the mean over more."""
    if is_regressor(model):
        return {"score": 100 * model.score(X, y)}
    probas, truth = model.predict_proba(X), y[:, None] == model.classes_
    said, counts = model.classes_[probas.argmax(axis=1)], truth.sum(axis=0)
    ranked = [counts.argmin()] if len(counts) == 2 else np.flatnonzero(counts)
    ranking = truth[:, ranked], probas[:, ranked]
    floored = probas.clip(1e-3)  # as trees give zeros
    floored /= floored.sum(axis=1, keepdims=True)
    return {
        "score": 100 * np.mean(said == y),
        "AUC": 100 * roc_auc_score(*ranking),
        "Average precision": 100 * average_precision_score(*ranking),
        "Balanced accuracy": 100 * balanced_accuracy_score(y, said),
        "loss": log_loss(y, floored, labels=model.classes_),
    }


def trial(case, name, folder, seed):
    X, y = load(name, folder)
    n_test, regression = int(np.ceil(0.3 * len(y))), is_regressor(case.pool)
    X, X_test, y, y_test = train_test_split(
        X,
        y,
        train_size=min(len(y) - n_test, case.most_rows),
        test_size=n_test,
        stratify=None if regression else y,
        random_state=seed,
    )
    y = flip(y, case.flipped, seed) if case.flipped else y
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        pool, compressor, seconds, pool_time = compress(
            case.pool, X, y, seed, target=case.target
        )
    small = compressor.to_sklearn()
    first = to_sklearn(get_members(pool).take(np.arange(len(small))))
    rival = ExtraTreesRegressor if regression else ExtraTreesClassifier
    extra = rival(len(small), random_state=seed).fit(X, y)
    record = {"data": name, "time": seconds, "pool time": pool_time}
    record["fell back"] = compressor.fell_back_
    record["warned"] = any("clearly less" in str(w.message) for w in said)
    record["extra"] = 100 * extra.score(X_test, y_test)
    for key, model in zip(MODELS, (pool, first, small), strict=True):
        record |= {f"{key} {k}": v for k, v in scores(model, X_test, y_test).items()}
    return record


def run(case, args):
    """Return a row for each split of each data set. Letter gets a third as many."""
    cached = Memory(args.cache, verbose=0).cache(trial)
    jobs = [
        delayed(cached)(case, name, args.data, args.first_seed + split)
        for name in case.sets
        for split in range(
            max(2, case.splits // 3) if name == "letter" else case.splits
        )
    ]
    return pd.DataFrame(Parallel(args.jobs)(jobs))


def mean_and_error(values, trials):
    """Return the mean over data sets of the mean over splits, and its error."""
    by_set = values.groupby(trials["data"])
    error = np.sqrt((by_set.sem() ** 2).sum(skipna=False)) / by_set.ngroups
    return by_set.mean().mean(), error


def lead(trials, metric="score", model="small"):
    gain = trials[f"{model} {metric}"] - trials[f"first {metric}"]
    return "{:+.2f} ± {:.2f}".format(*mean_and_error(gain, trials))


def summarise(trials):
    """Return the scores in one row of a table."""
    by_set = trials.groupby("data").mean()
    row = {title: f"{by_set[f'{k} score'].mean():.2f}" for k, title in MODELS.items()}
    row["ExtraTrees of k"] = f"{by_set['extra'].mean():.2f}"
    return row | {"Over first-k": lead(trials)}


def costs(trials):
    """Return the worst data set's time, and how often the check spoke up."""
    by_set = trials.groupby("data").mean()
    return {
        "Time / pool fit": f"{(by_set['time'] / by_set['pool time']).max():.1f}",
        "Fell back, warned": f"{trials['fell back'].sum()}, {trials['warned'].sum()} "
        f"of {len(trials)}",
    }


def by_data(name, trials, save):
    groups = trials.groupby("data", sort=False)
    rows = [{"Data": data} | summarise(own) | costs(own) for data, own in groups]
    show(f"compressor_{name}", rows, save)


def measure_cases(args):
    rows = []
    for key, case in CASES.items():
        trials = run(case, args)
        by_data(key, trials, args.save and key in ("forest", "shallow"))
        by_set = trials.groupby("data").mean()
        losses = ", ".join(f"{by_set[f'{key} loss'].mean():.2f}" for key in MODELS)
        row = {"Case": case.title} | summarise(trials) | {"Log-losses": losses}
        rows.append(row | costs(trials))
    show("compressor", rows, args.save)


def measure_rare(args):
    rows = [
        {"Pool": case.title, "Data": name}
        | {
            metric: f"{lead(own, metric)} ({lead(own, metric, 'pool').split()[0]})"
            for metric in RARE_METRICS
        }
        | costs(own)
        for case in RARE_CASES
        for name, own in run(case, args).groupby("data", sort=False)
    ]
    show("compressor_rare", rows, args.save)


def measure_regression(args):
    trials, rows = run(REGRESSION, args), []
    for name, own in [*trials.groupby("data", sort=False), ("mean", trials)]:
        gain, gap = (
            mean_and_error(own[f"{model} score"] - own["first score"], own)[0]
            for model in ("small", "pool")
        )
        won = {"Gap won back": f"{gain / gap:.0%}"}
        rows.append({"Data": name} | summarise(own) | won | costs(own))
    show("compressor_regression", rows, args.save)


def measure_bytes(args):
    rows = []
    for name in ("digits", "pima"):
        X, y = load(name, args.data)
        pool, small = compress(CASES["forest"].pool, X, y, args.first_seed)[:2]
        first = to_sklearn(get_members(pool).take(np.arange(20)))
        pickles = [pickle.dumps(model) for model in (pool, first, small.to_sklearn())]
        for form, pack in {"pickle": bytes, "pickle under xz": lzma.compress}.items():
            sizes = [len(pack(stored)) / 1000 for stored in pickles]
            row = {"Data": name, "kB as": form}
            row |= {k: f"{v:,.0f}" for k, v in zip(MODELS.values(), sizes, strict=True)}
            rows.append(row | {"Of the pool": f"{sizes[2] / sizes[0]:.0%}"})
    show("compressor_bytes", rows, args.save)


def measure_growth(args):
    # Trees on this noisy set grow with the rows, which is the hard case.
    X, y = make_classification(50_000, 10, n_informative=6, flip_y=0.1, random_state=0)
    compress(RandomForestClassifier(20), X[:500], y[:500], 0)  # compiles the check
    rows = []
    for count in (5000, 50_000):
        job = RandomForestClassifier(20), X[:count], y[:count], args.first_seed
        *_, checked, pool_time = compress(*job, tolerance=1)
        plain = compress(*job, check=False)[2]
        times = {"Pool's fit": pool_time, "Compressing": checked, "check=False": plain}
        rows.append({"Rows": f"{count:,}"} | {k: f"{v:.2f}" for k, v in times.items()})
    show("compressor_growth", rows, args.save)


PARTS = {
    "cases": measure_cases,
    "rare": measure_rare,
    "regression": measure_regression,
    "bytes": measure_bytes,
    "growth": measure_growth,
}

if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1, help="worker processes")
    parser.add_argument("--cache", help="folder of finished trials, to resume from")
    args = parser.parse_args()
    for part in args.parts:
        PARTS[part](args)
