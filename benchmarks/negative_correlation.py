"""The negative-correlation forests against scikit-learn's, all with their defaults."""

import time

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
from sklearn import ensemble
from sklearn.metrics import get_scorer
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import skdiversity.ensemble

OURS, FOREST, EXTRA = "Ours", "Random forest", "ExtraTrees"
MODELS = {
    FOREST: (ensemble, "RandomForest"),
    EXTRA: (ensemble, "ExtraTrees"),
    "HistGradientBoosting": (ensemble, "HistGradientBoosting"),
    OURS: (skdiversity.ensemble, "NegativeCorrelation"),
}
GROUPS = {
    "regression": (REGRESSION_SETS, "r2"),
    "classification": (CLASSIFICATION_SETS, "accuracy"),
    "imbalanced": (IMBALANCED_SETS, "roc_auc"),
}


def make(name, scoring, seed):
    module, stem = MODELS[name]
    task = "Regressor" if scoring == "r2" else "Classifier"
    return getattr(module, stem + task)(random_state=seed)


def split(X, y, scoring, seed, most_rows):
    return train_test_split(
        X,
        y,
        train_size=min(len(y) * 3 // 4, most_rows),
        test_size=min(len(y) // 4, 5000),
        stratify=None if scoring == "r2" else y,
        random_state=seed,
    )


def trial(model, rows, scoring):
    """Return a model's test score in percent, and its seconds of fitting."""
    X_train, X_test, y_train, y_test = rows
    start = time.process_time()
    model.fit(X_train, y_train)
    seconds = time.process_time() - start
    return 100 * get_scorer(scoring)(model, X_test, y_test), seconds


def compare(name, scoring, args):
    """Return two frames of splits by models: scores and seconds."""
    X, y = load(name, args.data)
    results = []
    for seed in range(1000, 1000 + args.splits * (5 if len(y) < 2000 else 1)):
        rows = split(X, y, scoring, seed, args.rows)
        results.append([trial(make(m, scoring, seed), rows, scoring) for m in MODELS])
    return [
        pd.DataFrame(part.T, columns=list(MODELS)) for part in np.transpose(results)
    ]


def line(name, results):
    """Return the means over some data sets, with the standard errors of the gains."""
    row = {"Data": name}
    for model in MODELS:
        row[model] = f"{np.mean([scores[model].mean() for scores, _ in results]):.2f}"
    for title, rival in (("Over forest", FOREST), ("Over ExtraTrees", EXTRA)):
        gains = [scores[OURS] - scores[rival] for scores, _ in results]
        error = np.linalg.norm([gain.sem() for gain in gains]) / len(gains)
        row[title] = f"{np.mean([gain.mean() for gain in gains]):+.2f} ± {error:.2f}"
    ratios = [seconds[OURS].sum() / seconds[FOREST].sum() for _, seconds in results]
    return row | {"Fit / forest": f"{np.mean(ratios):.2f}"}


def main():
    parser = options(__doc__)
    parser.add_argument(
        "--splits", type=int, default=6, help="splits per set (times 5 on small sets)"
    )
    parser.add_argument("--rows", type=int, default=5000, help="maximum training rows")
    args = parser.parse_args()
    for scoring in ("r2", "accuracy"):  # compile
        make(OURS, scoring, 0).fit(np.eye(20), np.arange(20) % 2)
    for group, (names, scoring) in GROUPS.items():
        with threadpool_limits(1):
            results = {name: compare(name, scoring, args) for name in names}
        rows = [line(name, [found]) for name, found in results.items()]
        rows.append(line("mean", results.values()))
        show(f"negative_correlation_{group}", rows, args.save)


if __name__ == "__main__":
    main()
