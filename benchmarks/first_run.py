"""What the first run costs, when no kernel is compiled yet.

Each job runs in a new process, with an empty kernel cache and then with the cache that
this left. The difference is the time spent compiling. Times are the least of --repeat.
"""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from harness import MANUAL, options, show

SETUP = """
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
X, y = load_breast_cancer(return_X_y=True)
forest = RandomForestClassifier(random_state=0)
"""
JOBS = {
    "``plot_main_job.py``": (MANUAL / "examples" / "plot_main_job.py").read_text(),
    "``CompressedClassifier.fit``": SETUP
    + "from skdiversity.compression import CompressedClassifier\n"
    + "CompressedClassifier(forest, max_bytes=2000, random_state=0).fit(X, y)",
    "``ForestCompressor.fit``": SETUP
    + "from skdiversity.selection import ForestCompressor\n"
    + "ForestCompressor(forest, n_members=8, random_state=0).fit(X, y)",
    "``FuzzyARTMAPClassifier.fit``": SETUP
    + "from skdiversity.artmap import FuzzyARTMAPClassifier\n"
    + "FuzzyARTMAPClassifier().fit(X, y)",
}


def cold_and_warm(code):
    """Return the seconds that the code takes with an empty cache, and then again."""
    times = []
    with TemporaryDirectory() as cache:
        settings = os.environ | {"NUMBA_CACHE_DIR": cache, "MPLBACKEND": "Agg"}
        for _ in range(2):
            start, command = time.perf_counter(), [sys.executable, "-c", code]
            subprocess.run(
                command, env=settings, cwd=cache, check=True, capture_output=True
            )
            times.append(time.perf_counter() - start)
    return times


def measure(repeat):
    """Yield the rows of the table."""
    unit = min(min(cold_and_warm("import sklearn.ensemble")) for _ in range(repeat))
    for title, code in JOBS.items():
        runs = [cold_and_warm(code) for _ in range(repeat)]
        cold, warm = map(min, zip(*runs, strict=True))
        yield {
            "Job, imports included": title,
            "First run (s)": f"{cold:.1f}",
            "Later runs (s)": f"{warm:.1f}",
            "Compiling (s)": f"{cold - warm:.1f}",
            "First run / ``import sklearn.ensemble``": f"{cold / unit:.1f}",
        }


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--repeat", type=int, default=3)
    arguments = parser.parse_args()
    show("first_run", list(measure(arguments.repeat)), arguments.save)
