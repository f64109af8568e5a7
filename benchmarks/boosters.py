"""Test scores of pruned boosters, beside first-k and a booster retrained at that size.

Each data set is split 70/30. A gradient booster takes at most 8,000 training rows, of
which a fifth stop it early, or tune the learning rate of the retrained one. AdaBoost
takes them all. booster_speed.py has the times.
"""

import pickle
import tempfile
import warnings
from functools import partial
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from harness import (
    CLASSIFICATION_SETS,
    IMBALANCED_SETS,
    REGRESSION_SETS,
    load,
    options,
    show,
)
from joblib import Memory, Parallel, delayed
from sklearn import ensemble
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import check_scoring
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from skdiversity.members import get_members
from skdiversity.selection import (
    KappaPruner,
    OverproduceAndSelect,
    ParetoKappaErrorSelector,
)

GROUPS = {
    "regression": (REGRESSION_SETS, "r2"),
    "classification": (CLASSIFICATION_SETS, "accuracy"),
    "imbalanced": (IMBALANCED_SETS, "roc_auc"),
}
MOST_ROWS, MOST_ROUNDS, RATE, PATIENCE = 8000, 600, 0.03, 50
RIVAL_RATES = 0.1, 0.2, 0.35, 0.6, 0.9
# The classifier, the regressor, and the settings that keep them quiet, on one thread.
LIBRARIES = {
    "LightGBM": (
        lightgbm.LGBMClassifier,
        lightgbm.LGBMRegressor,
        {"verbose": -1, "n_jobs": 1},
    ),
    "XGBoost": (xgboost.XGBClassifier, xgboost.XGBRegressor, {"n_jobs": 1}),
    "CatBoost": (
        catboost.CatBoostClassifier,
        catboost.CatBoostRegressor,
        {"verbose": 0, "thread_count": 1, "allow_writing_files": False},
    ),
    "HistGradientBoosting": (
        ensemble.HistGradientBoostingClassifier,
        ensemble.HistGradientBoostingRegressor,
        {"early_stopping": False},
    ),
    "GradientBoosting": (
        ensemble.GradientBoostingClassifier,
        ensemble.GradientBoostingRegressor,
        {},
    ),
}
SELECTORS = {
    "first-k, refined": partial(OverproduceAndSelect, search="early_stopping"),
    "kappa, refined": KappaPruner,
    "Pareto, refined": ParetoKappaErrorSelector,
    "forward, refined": partial(OverproduceAndSelect, search="forward"),
}
BEST = "matching pursuit"


def make(library, regression, n_rounds, rate, seed):
    *kinds, settings = LIBRARIES[library]
    size = "max_iter" if library == "HistGradientBoosting" else "n_estimators"
    own = {size: n_rounds, "learning_rate": rate, "random_state": seed}
    return kinds[regression](**settings, **own)


def stopped_early(library, model, fit, held):
    """Return the booster, with no rounds after its best."""
    if library == "LightGBM":
        stop = lightgbm.early_stopping(PATIENCE, verbose=False)
        model.fit(*fit, eval_set=[held], callbacks=[stop])
    elif library in ("XGBoost", "CatBoost"):
        model.set_params(early_stopping_rounds=PATIENCE)
        model.fit(*fit, eval_set=[held], verbose=False)
    else:  # These hold a fifth out by themselves, and keep the rounds after the best.
        on = {"early_stopping": True} if library == "HistGradientBoosting" else {}
        model.set_params(n_iter_no_change=PATIENCE, validation_fraction=0.2, **on)
        return model.fit(*map(np.concatenate, zip(fit, held, strict=True)))
    members = get_members(model)
    return members.take(np.arange(len(members))).parent


def retrained(library, regression, size, seed, fit, held):
    if library == "AdaBoost":
        models = [adaboost(size, seed, rate).fit(*fit) for rate in (0.25, 0.5, 1.0)]
        best = max(models, key=lambda model: model.score(*held))
        return best.fit(*map(np.concatenate, zip(fit, held, strict=True)))
    models = [make(library, regression, size, r, seed).fit(*fit) for r in RIVAL_RATES]
    score = check_scoring(None, "r2" if regression else "neg_log_loss")
    return max(models, key=lambda model: score(model, *held))


def adaboost(size, seed, rate=1.0):
    tree = DecisionTreeClassifier(max_depth=3)
    return ensemble.AdaBoostClassifier(
        tree, n_estimators=size, learning_rate=rate, random_state=seed
    )


def file_bytes(library, model):
    """Return the size of the library's own file, or of scikit-learn's pickle."""
    if library == "LightGBM":
        return len(model.booster_.model_to_string())
    if library not in ("XGBoost", "CatBoost"):
        return len(pickle.dumps(model))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.ubj")
        model.save_model(str(path))
        return path.stat().st_size


def run_split(folder, group, data, library, seed):
    """Return one record for each method."""
    warnings.simplefilter("ignore")
    regression, score = group == "regression", check_scoring(None, GROUPS[group][1])
    X, y = load(data, folder)
    X = np.nan_to_num(X, nan=-1)  # GradientBoosting and AdaBoost take no NaN.
    y = y if regression else np.unique(y, return_inverse=True)[1]

    def split(X, y, share):
        strata = None if regression else y
        a, b, c, d = train_test_split(
            X, y, test_size=share, stratify=strata, random_state=seed
        )
        return (a, c), (b, d)

    training, test = split(X, y, 0.3)
    if library == "AdaBoost":
        (fit, held), rows = split(*training, 0.2), training
        full = adaboost(100, seed).fit(*rows)
    else:
        fit, held = split(*(part[:MOST_ROWS] for part in training), 0.2)
        model, rows = make(library, regression, MOST_ROUNDS, RATE, seed), fit
        full = stopped_early(library, model, fit, held)
    members, records = get_members(full), []

    def record(method, model):
        records.append(
            {"group": group, "data": data, "library": library, "seed": seed}
            | {"method": method, "score": 100 * score(model, *test)}
            | {"rounds": len(get_members(model)), "bytes": file_bytes(library, model)}
        )

    record("full", full)
    tenth, twentieth = (max(2, round(len(members) / n)) for n in (10, 20))
    record("first-k", members.take(np.arange(tenth)).parent)
    for name, selector in SELECTORS.items():
        if not (regression and selector is KappaPruner):
            small = selector(FrozenEstimator(full), tenth, random_state=seed)
            record(name, small.fit(*rows).to_sklearn())
    pursuit = OverproduceAndSelect(FrozenEstimator(full), random_state=seed)
    path = pursuit.fit_path(*rows, [twentieth, tenth])
    for size, suffix in [(tenth, ""), (twentieth, ", a twentieth")]:
        record(BEST + suffix, path[size].to_sklearn())
        rival = retrained(library, regression, size, seed, fit, held)
        record("retrained" + suffix, rival)
    return records


def on_one_thread(function, *arguments):
    with threadpool_limits(1):
        return function(*arguments)


def mean_and_error(runs, column):
    by_set = runs.groupby("data")[column]
    error = np.sqrt((by_set.sem() ** 2).sum(skipna=False)) / by_set.ngroups
    return f"{by_set.mean().mean():+.2f}" + f" ± {error:.2f}" * bool(error >= 0)


def show_tables(table, save):
    table = table.set_index(["library", "data", "seed"])
    full = table[table["method"] == "full"].reindex(table.index)
    table["loss"] = table["score"] - full["score"]
    table["share"] = table["bytes"] / full["bytes"]
    table = table.reset_index()
    order = ["full", BEST, "retrained", *SELECTORS, "first-k"]
    order += [f"{BEST}, a twentieth", "retrained, a twentieth"]

    for group, results in table.groupby("group"):
        rows = {method: {"Method": method} for method in order}
        for (library, method), runs in results.groupby(
            ["library", "method"], sort=False
        ):
            rows[method][library] = mean_and_error(runs, "loss")
            if method == "full":
                rows[method][library] = f"{runs['score'].mean():.2f}"
        show(f"boosters_{group}", [r for r in rows.values() if len(r) > 1], save)

    rows = []
    for library, runs in table.groupby("library", sort=False):
        whole = runs[runs["method"] == "full"]
        row = {"Library": library, "Rounds": f"{whole['rounds'].median():.0f}"}
        row["Full file, kB"] = f"{whole['bytes'].median() / 1e3:,.0f}"
        for name in (BEST, "retrained"):
            share = runs[runs["method"] == name]["share"].median()
            row[name.capitalize()] = f"{share:.2f}"
        rows.append(row)
    show("boosters_files", rows, save)

    own = table[table["library"].isin(["LightGBM"])]
    rows = [
        {
            "Data": data,
            "Rounds": f"{runs[runs['method'] == 'full']['rounds'].mean():.0f}",
        }
        | {
            name.capitalize(): f"{runs[runs['method'] == name]['score'].mean():.1f}"
            for name in ("full", BEST, "retrained", "first-k")
        }
        for data, runs in own.groupby("data", sort=False)
    ]
    if rows:
        show("boosters_by_set", rows, save)


def main():
    parser = options(__doc__)
    libraries = [*LIBRARIES, "AdaBoost"]
    parser.add_argument("--libraries", nargs="+", default=libraries, choices=libraries)
    parser.add_argument(
        "--sets",
        nargs="+",
        default=REGRESSION_SETS + CLASSIFICATION_SETS + IMBALANCED_SETS,
    )
    parser.add_argument("--splits", type=int, default=3, help="GradientBoosting gets 1")
    parser.add_argument(
        "--first-seed", type=int, default=1000, help="develop on seeds below 100"
    )
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--resume", help="a folder that keeps the finished splits")
    args = parser.parse_args()

    run = Memory(args.resume, verbose=0).cache(run_split)
    runs = Parallel(args.jobs, verbose=5)(
        delayed(on_one_thread)(
            run, args.data, group, data, library, args.first_seed + n
        )
        for library in args.libraries
        for group, (names, _) in GROUPS.items()
        if library != "AdaBoost" or group == "classification"
        for data in names
        if data in args.sets
        for n in range(1 if library == "GradientBoosting" else args.splits)
    )
    show_tables(pd.DataFrame([record for run in runs for record in run]), args.save)


if __name__ == "__main__":
    main()
