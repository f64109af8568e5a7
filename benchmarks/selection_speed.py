"""How fast members are selected, on one thread, from forests grown on letter.

Each forest learns from half of the rows, so its members err on the rows that select.
"""

from functools import partial
from itertools import product

import harness
import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.metrics import get_scorer

from skdiversity.members import predict_members, predict_members_proba
from skdiversity.selection import kappa_error_front, kappa_pruning, select_members
from skdiversity.selection._search import SEARCHES

CRITERIA = ("accuracy", "brier")
SCORINGS = {
    "AUC": "roc_auc_ovr",
    "Average precision": "average_precision",
    "Log-loss": "neg_log_loss",
    "Brier": "neg_brier_score",
    "Balanced accuracy": "balanced_accuracy",
    "F1": "f1_macro",
}
# Fully grown trees give probabilities of 0 and 1, which are votes. Others do not.
TREES = {"fully grown": 1, "5 rows a leaf": 5}


def grow(X, y, n_trees, leaf_size):
    forest = RandomForestClassifier(n_trees, min_samples_leaf=leaf_size, random_state=0)
    return forest.fit(X[::2], y[::2])


def readers(leaf_size):
    """Name the outputs to select from. Labels are the same job for any trees."""
    labels = {"labels": predict_members} if leaf_size == 1 else {}
    return labels | {"probabilities": predict_members_proba}


def smoothed(forest, X):
    """Return probabilities as a linear model or a network gives them, with no zeros."""
    return 0.99 * predict_members_proba(forest, X) + 0.01 / forest.n_classes_


def select_time(y, outputs, size, repeat, **options):
    select_members(y, outputs[:, :3], 2, **options)  # compile
    select = partial(select_members, y, outputs, size, **options)
    return harness.best_time(select, repeat)[0]


def against_autogluon(X, y, pool_size, repeat):
    """Pick a tenth of the pool. The peer picks with replacement, by accuracy."""
    from autogluon.core.metrics import accuracy
    from autogluon.core.models.greedy_ensemble.ensemble_selection import (
        EnsembleSelection,
    )

    size = pool_size // 10
    for trees, leaf_size in TREES.items():
        forest = grow(X, y, pool_size, leaf_size)
        # The peer's own form: a list of single-precision tables, one for each member.
        tables = [tree.predict_proba(X).astype(np.float32) for tree in forest]
        fit = partial(EnsembleSelection(size, "multiclass", accuracy).fit, tables, y)
        theirs, _ = harness.best_time(fit, 1)
        dense = {} if leaf_size == 1 else {"none of them zero": smoothed}
        for kind, read in (readers(leaf_size) | dense).items():
            outputs = read(forest, X)
            for criterion in CRITERIA:
                ours = select_time(y, outputs, size, repeat, criterion=criterion)
                yield {
                    "Job": f"{size} of {pool_size:,} on {len(y):,} rows",
                    "Trees": trees,
                    "Input": kind,
                    "Criterion": criterion,
                    "skdiversity (s)": f"{ours:.3f}",
                    "AutoGluon (s)": f"{theirs:.2f}",
                    "Times as fast": f"{theirs / ours:.0f}",
                }


def regressors(X, y, pool_size, repeat):
    """Pick a tenth of a pool by squared error. Its trees learn the letter's number."""
    from autogluon.core.metrics import get_metric
    from autogluon.core.models.greedy_ensemble.ensemble_selection import (
        EnsembleSelection,
    )

    size, y = pool_size // 10, y.astype(float)
    forest = ExtraTreesRegressor(pool_size, max_features=0.3, random_state=0)
    values = predict_members(forest.fit(X[::4], y[::4]), X)
    for name, scoring in (("r2", "r2"), ("rmse", "neg_root_mean_squared_error")):
        peer = EnsembleSelection(size, "regression", get_metric(name, "regression"))
        theirs, _ = harness.best_time(partial(peer.fit, list(values.T.copy()), y), 1)
        for search in ("replacement", "forward"):
            options = {"search": search, "scoring": scoring, "regression": True}
            ours = select_time(y, values, size, repeat, **options)
            picks = select_members(y, values, size, **options)
            # The peer keeps its picks as far as the best mean.
            same = np.equal(picks[: len(peer.indices_)], peer.indices_)
            yield {
                f"{size} of {pool_size:,} on {len(y):,} rows": search,
                "Score": name,
                "skdiversity (s)": f"{ours:.3f}",
                "AutoGluon (s)": f"{theirs:.2f}",
                "Times as fast": f"{theirs / ours:.0f}",
                "Same picks": f"{same.sum()} of {len(same)}",
            }


def against_prediction(X, y, pool_size, repeat):
    """Pick a tenth of the pool, beside the time to get the outputs that it reads."""
    size = pool_size // 10
    for trees, leaf_size in TREES.items():
        forest = grow(X, y, pool_size, leaf_size)
        for kind, read in readers(leaf_size).items():
            runs = repeat if kind == "labels" else 1  # probabilities take gigabytes
            read(forest, X[:2])
            getting, outputs = harness.best_time(partial(read, forest, X), runs)
            for criterion in CRITERIA:
                ours = select_time(y, outputs, size, runs, criterion=criterion)
                yield {
                    "Job": f"{size} of {pool_size:,} on {len(y):,} rows",
                    "Trees": trees,
                    "Input": kind,
                    "Criterion": criterion,
                    "Selecting (s)": f"{ours:.3f}",
                    "Predicting (s)": f"{getting:.2f}",
                    "Ratio": f"{ours / getting:.2f}",
                }
            del outputs


def every_search(X, y, pool_size, repeat):
    """Pick a tenth of the pool by each method, with its default criterion."""
    size, rng = pool_size // 10, np.random.default_rng(0)
    forest = grow(X, y, pool_size, 5)
    labels, probas = predict_members(forest, X), predict_members_proba(forest, X)
    made_up = {  # a forest has none of these, and their values do not affect the time
        "kinds": np.arange(pool_size) % 4,
        "genotypes": rng.random((pool_size, 4)),
        "distributions": rng.random((pool_size, len(y))),
    }

    def seconds(function, *args, **options):
        return (
            f"{harness.best_time(partial(function, *args, **options), repeat)[0]:.3f}"
        )

    def row(method, from_labels, from_probas=""):
        return {
            f"{size} of {pool_size:,} on {len(y):,} rows": method,
            "From labels (s)": from_labels,
            "From probabilities (s)": from_probas,
        }

    yield row("kappa pruning", seconds(kappa_pruning, labels, size))
    for frontier in "pareto", "hull":
        options = {"frontier": frontier, "n_members": size}
        yield row(
            f"{frontier} fronts", seconds(kappa_error_front, y, labels, **options)
        )
    for search in SEARCHES:
        select = partial(select_members, y, n_members=size, search=search, **made_up)
        yield row(search, seconds(select, labels), seconds(select, probas))


def every_scoring(X, y, pool_size, repeat):
    """Pick five members by each score, beside calling the scorer on each candidate."""
    tasks = {"one letter": (y == 7).astype(int), "26 letters": y}
    for (task, labels), (trees, leaf_size) in product(tasks.items(), TREES.items()):
        outputs = predict_members_proba(grow(X, labels, pool_size, leaf_size), X)
        row = {"Classes": task, "Trees": trees}
        for title, name in SCORINGS.items():
            name = "f1" if (name, task) == ("f1_macro", "one letter") else name
            ours = select_time(labels, outputs, 5, repeat, scoring=name)
            scorer = partial(get_scorer(name))  # which hides from us what it is
            theirs = select_time(labels, outputs, 5, 1, scoring=scorer)
            row[title] = f"{theirs / ours:.0f}"
        yield row


# Each table, with its rows and pool size.
TABLES = {
    "selection_autogluon": (against_autogluon, 10_000, 200),
    "selection_regressors": (regressors, 20_000, 1_000),
    "selection_prediction": (against_prediction, 20_000, 1_000),
    "selection_searches": (every_search, 14_000, 200),
    "selection_scorings": (every_scoring, 8_000, 30),
}


def main():
    parser = harness.options(__doc__)
    parser.add_argument("--only", choices=TABLES, help="make just this table")
    parser.add_argument("--quick", action="store_true", help="a tenth of each size")
    args = parser.parse_args()
    X, y = harness.load("letter", args.data)
    y = np.unique(y, return_inverse=True)[1]
    shrink = 10 if args.quick else 1
    for name in [args.only] if args.only else TABLES:
        table, n_rows, pool_size = TABLES[name]
        rows = slice(n_rows // shrink)
        results = list(table(X[rows], y[rows], pool_size // shrink, repeat=3))
        harness.show(name, results, args.save and not args.quick)


if __name__ == "__main__":
    main()
