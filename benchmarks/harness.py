"""What the benchmarks share: options, data sets, timing and result tables."""

import argparse
import csv
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import fetch_openml, load_digits
from threadpoolctl import threadpool_limits

RESULTS = Path(__file__).parents[1] / "doc" / "results"

THE_EIGHT = (
    "letter",
    "satimage",
    "spam",
    "dna",
    "vehicle",
    "vowel",
    "pima",
    "ionosphere",
)
_OPENML = {"spam": ("spambase", 1), "pima": ("diabetes", 1), "vowel": ("vowel", 2)}


def options(description):
    """Return a parser with the options that every benchmark takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data",
        type=Path,
        help="folder of NAME.csv.gz files, labels in the column 'class' "
        "(default: fetch each set from OpenML)",
    )
    parser.add_argument(
        "--save", action="store_true", help="rewrite the manual's tables in doc/results"
    )
    return parser


def load(name, folder=None):
    """Return a data set as a float array and an array of string labels."""
    if name == "digits":
        X, y = load_digits(return_X_y=True)
    elif folder is not None:
        X = pd.read_csv(Path(folder) / f"{name}.csv.gz")
        y = X.pop("class")
    else:
        title, version = _OPENML.get(name, (name, 1))
        X, y = fetch_openml(title, version=version, return_X_y=True, as_frame=True)
        for column in X.select_dtypes("category"):
            X[column] = X[column].cat.codes.where(X[column].notna())
    return np.ascontiguousarray(X, dtype=np.float64), np.asarray(y).astype(str)


def best_time(function, repeat=5):
    """Return the shortest of ``repeat`` one-thread wall times, and the result."""
    times = []
    with threadpool_limits(1):
        for _ in range(repeat):
            start = time.perf_counter()
            result = function()
            times.append(time.perf_counter() - start)
    return min(times), result


def show(name, rows, save):
    """Print rows (dicts) as a table and, if ``save``, write it for the manual."""
    print(f"\n{name}\n{pd.DataFrame(rows).to_string(index=False)}", flush=True)
    if save:
        with open(RESULTS / f"{name}.csv", "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
