"""What compressing a frozen LightGBM to 16 kB costs in time and in memory.

Times are processor seconds on one thread, asking the teacher included. Memory is how
far the process's resident size rises during fit, which is read from Linux's /proc.
"""

import re
import time
from pathlib import Path

from compression_peers import fit_teacher, split
from harness import options, show
from lightgbm import LGBMRegressor
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from threadpoolctl import threadpool_limits

from skdiversity.compression import CompressedRegressor


def megabytes(field):
    """Return the process's resident size now ("VmRSS") or at its peak ("VmHWM")."""
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def cost(title, model, X, y):
    """Return a row with the time and the memory of a fit."""
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, start = megabytes("VmRSS"), time.process_time()
    model.fit(X, y)
    return {
        "Fit": title,
        "Rows x columns": f"{len(X):,} x {X.shape[1]}",
        "Seconds": f"{time.process_time() - start:.1f}",
        "Memory (MB)": f"{megabytes('VmHWM') - before:.0f}",
    }


def compressor(teacher, max_bytes=16_000):
    """Return the estimator that is measured."""
    return CompressedRegressor(FrozenEstimator(teacher), max_bytes, random_state=1000)


def measure(folder):
    """Yield the rows of the table."""
    X, _, y, _ = split("california", folder, 1000)
    teacher = fit_teacher("lightgbm", "california", X, y, 1000)
    compressor(teacher, 200).fit(X[:200], y[:200])  # loads the kernels
    yield cost("california: compressing", compressor(teacher), X, y)
    forest = RandomForestRegressor(200, random_state=1000)
    yield cost("california: a forest of 200", forest, X, y)
    del forest

    X, y = make_friedman1(1_000_000, 30, noise=1, random_state=1000)
    teacher = LGBMRegressor(n_jobs=1, verbose=-1).fit(X[:100_000], y[:100_000])
    for n in (10_000, 100_000, 1_000_000):
        yield cost("Friedman 1: compressing", compressor(teacher), X[:n], y[:n])


if __name__ == "__main__":
    arguments = options(__doc__).parse_args()
    with threadpool_limits(1):
        show("compression_cost", list(measure(arguments.data)), arguments.save)
