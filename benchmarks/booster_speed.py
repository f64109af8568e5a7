"""What pruning a booster to a tenth costs in time and memory, and what it saves."""

import threading

import psutil
from boosters import LIBRARIES, file_bytes, make
from harness import best_time, load, options, show
from sklearn.datasets import make_friedman1
from sklearn.frozen import FrozenEstimator

from skdiversity.selection import OverproduceAndSelect


def peak_megabytes(function):
    """Return how far the process grows while the function runs, and its result."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = function()
    finally:
        done.set()
        watcher.join()
    return (max(sizes) - sizes[0]) / 1e6, result


def measure(name, X, y, n_trees, repeat):
    booster = make("LightGBM", True, n_trees, 0.03, 0)
    fit = best_time(lambda: booster.fit(X, y), repeat)[0]
    selector = OverproduceAndSelect(FrozenEstimator(booster), 0.1, random_state=0)
    peak, (prune, _) = peak_megabytes(
        lambda: best_time(lambda: selector.fit(X, y), repeat)
    )
    return {
        "Data": f"{name}, {len(X):,} x {X.shape[1]}",
        "Trees": f"{n_trees:,}",
        "Fit (s)": f"{fit:.1f}",
        "Pruning (s)": f"{prune:.1f}",
        "Ratio": f"{prune / fit:.1f}",
        "Memory (MB)": f"{peak:,.0f}",
    }


def savings(library, X, y):
    """Compare 600 rounds with the 60 that are kept, in the library's own predict."""
    full = make(library, True, 600, 0.03, 0).fit(X[::4], y[::4])
    selector = OverproduceAndSelect(FrozenEstimator(full), 60, random_state=0)
    small = selector.fit(X[::4], y[::4]).to_sklearn()
    row = {"Library": library}
    for name, model in [("Full", full), ("Pruned", small)]:
        seconds = best_time(lambda model=model: model.predict(X), 3)[0]
        row[f"{name}, kB"] = f"{file_bytes(library, model) / 1e3:,.0f}"
        row[f"{name}, ms"] = f"{1e3 * seconds:,.1f}"
    return row


def main():
    args = options(__doc__).parse_args()
    houses = load("california", args.data)
    show("boosters_savings", [savings(name, *houses) for name in LIBRARIES], args.save)
    X, y = make_friedman1(1_000_000, 30, noise=1, random_state=0)
    rows = [measure("california", *houses, 600, 3)]
    rows += [measure("Friedman", X[:n], y[:n], 1000, 1) for n in (10**4, 10**5, 10**6)]
    show("boosters_speed", rows, args.save)


if __name__ == "__main__":
    main()
