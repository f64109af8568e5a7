"""The time and memory that pruning a LightGBM to a tenth takes, beside its own fit."""

import threading

import psutil
from harness import best_time, load, options, show
from lightgbm import LGBMRegressor
from sklearn.datasets import make_friedman1
from sklearn.frozen import FrozenEstimator

from skdiversity.selection import OverproduceAndSelect


def peak_megabytes(function):
    """Return the most that the process grows while the function runs, and its result."""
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
    booster = LGBMRegressor(
        n_estimators=n_trees, learning_rate=0.03, n_jobs=1, verbose=-1
    )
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


def main():
    args = options(__doc__).parse_args()
    X, y = make_friedman1(1_000_000, 30, noise=1, random_state=0)
    measure("to compile the kernels", X[:500], y[:500], 20, 1)
    rows = [measure("california", *load("california", args.data), 600, 3)]
    rows += [measure("Friedman", X[:n], y[:n], 1000, 1) for n in (10**4, 10**5, 10**6)]
    show("boosters_speed", rows, args.save)


if __name__ == "__main__":
    main()
