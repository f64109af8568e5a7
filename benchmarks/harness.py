"""What the benchmarks share: options, data sets, timing and result tables."""

import argparse
import re
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import fetch_openml, load_digits
from threadpoolctl import threadpool_limits

MANUAL = Path(__file__).parents[1] / "doc"

CLASSIFICATION_SETS = (
    "letter",
    "satimage",
    "spam",
    "dna",
    "vehicle",
    "vowel",
    "pima",
    "ionosphere",
)
IMBALANCED_SETS = ("adult", "credit", "lending_club")
REGRESSION_SETS = (
    "california",
    "diamonds",
    "abalone",
    "concrete",
    "bikeshare",
    "airfoil",
    "cpu_act",
)
_OPENML = {"spam": ("spambase", 1), "pima": ("diabetes", 1), "vowel": ("vowel", 2)}


def options(description):
    """Return a parser with the options that every benchmark takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data",
        type=Path,
        help="folder of NAME.csv.gz files, labels in the column 'class' or values "
        "in 'target' (default: fetch each set from OpenML)",
    )
    parser.add_argument(
        "--save", action="store_true", help="rewrite the tables in the manual's pages"
    )
    return parser


def load_frame(name, folder=None):
    """Return a frame whose text columns are categorical, and labels or values."""
    if name == "digits":
        X, y = load_digits(return_X_y=True, as_frame=True)
    elif folder is not None:
        X = pd.read_csv(Path(folder) / f"{name}.csv.gz")
        y = X.pop("target" if name in REGRESSION_SETS else "class")
    elif name in IMBALANCED_SETS + REGRESSION_SETS:
        raise SystemExit(f"Give --data: doc/benchmarks.rst says where {name} is from.")
    else:
        title, version = _OPENML.get(name, (name, 1))
        X, y = fetch_openml(title, version=version, return_X_y=True, as_frame=True)
    text = X.select_dtypes(exclude=["number", "bool"])
    X = X.astype(dict.fromkeys(text, "category"))
    return X, np.asarray(y).astype(float if name in REGRESSION_SETS else str)


def load(name, folder=None):
    """Return a data set as a float array, with categories as their codes."""
    X, y = load_frame(name, folder)
    for column in X.select_dtypes("category"):
        X[column] = X[column].cat.codes.where(X[column].notna())
    return np.ascontiguousarray(X, dtype=np.float64), y


def best_time(function, repeat=5):
    """Return the shortest of ``repeat`` one-thread wall times, and the result."""
    times = []
    with threadpool_limits(1):
        for _ in range(repeat):
            start = time.perf_counter()
            result = function()
            times.append(time.perf_counter() - start)
    return min(times), result


def table(rows):
    """Return rows (dicts) as a simple table of reStructuredText."""
    lines = [list(rows[0]), *([row[key] for key in rows[0]] for row in rows)]
    lines = [[str(cell) for cell in line] for line in lines]
    for line in lines:
        line[0] = line[0] or "\\"  # an empty first cell would continue the row above
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rule = ["=" * width for width in widths]
    return "\n".join(
        "  ".join(map(str.ljust, line, widths)).rstrip()
        for line in [rule, lines[0], rule, *lines[1:], rule]
    )


def show(name, rows, save):
    """Print rows (dicts) and, if ``save``, put them under ``.. table-of: name``."""
    text = table(rows)
    print(f"\n{name}\n{text}", flush=True)
    if not save:
        return
    place = re.compile(rf"(?m)^(\.\. table-of: {name}\n)(\n=.*\n(.+\n)*)?")
    pages = [p for p in MANUAL.glob("*.rst") if place.search(p.read_text("utf-8"))]
    if not pages:
        raise LookupError(f"No page of the manual has the line '.. table-of: {name}'.")
    for page in pages:
        new = place.sub(lambda found: f"{found[1]}\n{text}\n", page.read_text("utf-8"))
        page.write_text(new, "utf-8")
