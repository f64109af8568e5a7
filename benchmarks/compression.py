"""Compare CompressedClassifier and CompressedRegressor with teachers and baselines.

Takes about an hour. With ``--cache`` it resumes where it stopped; delete the files
``student-*`` and ``trees-*`` there to measure changed code against the same baselines.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from compression_peers import (
    cached,
    file_sizes,
    int8_network,
    metric,
    split,
    teacher,
    teacher_score,
    tuned_lightgbm,
)
from harness import CLASSIFICATION_SETS, IMBALANCED_SETS, REGRESSION_SETS, options, show
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from threadpoolctl import threadpool_limits

from skdiversity.compression import (
    CompressedClassifier,
    CompressedRegressor,
    ForestCompressor,
)

BUDGETS = {"2 kB": 2000, "16 kB": 16_000}
TEACHERS = {
    "lightgbm": "LightGBM",
    "xgboost": "XGBoost",
    "catboost": "CatBoost",
    "histogram": "HistGradientBoosting",
    "stack": "Stack",
}


def student(kind, name, budget, seed, options):
    """Return the test score and the bytes of a frozen teacher's student."""

    def fit():
        X, X_test, y, y_test = split(name, options.data, seed)
        frozen = FrozenEstimator(teacher(kind, name, seed, options))
        compressor = (
            CompressedRegressor if name in REGRESSION_SETS else CompressedClassifier
        )
        start = time.process_time()
        model = compressor(frozen, budget, random_state=seed).fit(X, y)
        seconds = time.process_time() - start
        score = get_scorer(metric(name))(model, X_test, y_test)
        print(kind, name, seed, f"{model.n_bytes_} B {score:.4f} {seconds:.0f} s")
        return score, model.n_bytes_

    return cached(options.cache, ("student", kind, name, budget, seed), fit)


def fewer_trees(name, seed, options):
    """Return the test score of ForestCompressor's forest, and its pickle's sizes."""

    def fit():
        X, X_test, y, y_test = split(name, options.data, seed)
        frozen = FrozenEstimator(teacher("forest", name, seed, options))
        model = ForestCompressor(frozen, check=False, random_state=seed).fit(X, y)
        return model.score(X_test, y_test), *file_sizes(model.to_sklearn())

    return cached(options.cache, ("trees", name, seed), fit)


def teacher_sizes(kind, name, options):
    """Return the bytes of the first split's teacher, plain and under xz."""
    seed = options.seeds[0]
    return cached(
        options.cache,
        ("sizes", kind, name, seed),
        lambda: file_sizes(teacher(kind, name, seed, options)),
    )


def over_splits(function, *arguments, options):
    """Return the mean of a result over the splits."""
    return np.mean([function(*arguments, s, options) for s in options.seeds], axis=0)


def size(n_bytes):
    """Format a size in kB or MB, to two or three digits."""
    unit, scale = ("MB", 1e6) if n_bytes >= 1e6 else ("kB", 1e3)
    return f"{n_bytes / scale:.{int(n_bytes < 10 * scale)}f} {unit}"


def points(scores):
    """Return a dict of scores as text, in hundredths."""
    return {title: f"{100 * score:.2f}" for title, score in scores.items()}


def at_budgets(kind, names, options):
    """Return rows that compare each budget's student with baselines of that size."""
    rows, results = [], []
    for name in names:
        scores = {"Teacher": over_splits(teacher_score, kind, name, options=options)}
        for title, budget in BUDGETS.items():
            ours = over_splits(student, kind, name, budget, options=options)[0]
            rival = over_splits(tuned_lightgbm, name, budget, options=options)
            scores |= {f"Ours, {title}": ours, f"LightGBM, {title}": rival}
            if budget == min(BUDGETS.values()):
                network = over_splits(int8_network, name, budget, options=options)
                scores[f"MLP, {title}"] = network
        plain, zipped = map(size, teacher_sizes(kind, name, options))
        rows.append({"Data": name, "Pickle": plain, "xz": zipped} | points(scores))
        results.append(scores)
    means = {title: np.mean([r[title] for r in results]) for title in results[0]}
    return [*rows, {"Data": "mean", "Pickle": "", "xz": ""} | points(means)]


def by_teacher(options):
    """Return rows with each kind of teacher's AUC, and its student's at 4 kB."""
    rows = []
    for kind, title in TEACHERS.items():
        theirs, ours = np.transpose(
            [
                [
                    over_splits(teacher_score, kind, name, options=options),
                    over_splits(student, kind, name, 4000, options=options)[0],
                ]
                for name in IMBALANCED_SETS
            ]
        )
        sizes = map(size, teacher_sizes(kind, "adult", options))
        rows.append(
            {"Teacher": title, "Pickle, xz (adult)": ", ".join(sizes)}
            | {
                name: f"{100 * a:.2f} / {100 * b:.2f}"
                for name, a, b in zip(IMBALANCED_SETS, theirs, ours, strict=True)
            }
            | {"Mean change": f"{100 * np.mean(ours - theirs):+.2f}"}
        )
    return rows


def automatic(options):
    """Return rows with the results of "auto" and ForestCompressor on forests."""
    names, results = (
        CLASSIFICATION_SETS[1:],
        [],
    )  # letter's search takes minutes a split
    for name in names:
        forest = over_splits(teacher_score, "forest", name, options=options)
        score, n_bytes = over_splits(student, "forest", name, "auto", options=options)
        sizes = np.array(teacher_sizes("forest", name, options))
        seed = options.seeds[0]  # for the sizes, as xz is slow
        fewer, *fewer_sizes = fewer_trees(name, seed, options)
        lost = fewer - teacher_score("forest", name, seed, options)
        results.append(
            [n_bytes, score - forest, *sizes / n_bytes, lost, *sizes / fewer_sizes]
        )
    columns = {
        "Bytes": "{:,.0f}",
        "Change": "{:+.2f}",
        "Pickle / ours": "{:,.0f}",
        "xz / ours": "{:,.0f}",
        "20 trees: change": "{:+.2f}",
        "pickle ratio": "{:.1f}",
        "xz ratio": "{:.1f}",
    }
    results = np.array(results) * [1, 100, 1, 1, 100, 1, 1]
    summaries = [np.median(results, axis=0), results.mean(axis=0)]
    return [
        {"Data": name}
        | {t: form.format(x) for (t, form), x in zip(columns.items(), row, strict=True)}
        for name, row in zip(
            [*names, "median", "mean"], [*results, *summaries], strict=True
        )
    ]


TABLES = {
    "compression_regression": lambda options: at_budgets(
        "lightgbm", REGRESSION_SETS, options
    ),
    "compression_classification": lambda options: at_budgets(
        "forest", CLASSIFICATION_SETS, options
    ),
    "compression_imbalanced": by_teacher,
    "compression_auto": automatic,
}

if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--cache", type=Path, help="folder that keeps each result")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1000, 1001, 1002])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        arguments.cache = arguments.cache or Path(scratch)
        for title in arguments.tables:
            show(title, TABLES[title](arguments), arguments.save)
