"""Time and memory at ten times the usual rows, members and classes; and Ctrl-C.

Memory is the peak of what numpy and Python allocate beyond the input, by tracemalloc,
in a second run. Pools are fitted beforehand and frozen, so their fit is not counted.
"""

import _thread
import signal
import time
import tracemalloc
from functools import cache, partial
from threading import Timer

import numpy as np
from harness import best_time, options, show
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator

from skdiversity import metrics
from skdiversity.artmap import FuzzyARTMAPClassifier
from skdiversity.ensemble import SwarmEnsembleClassifier
from skdiversity.selection import (
    ForestCompressor,
    KappaPruner,
    OverproduceAndSelect,
    ParetoKappaErrorSelector,
)

USUAL = {"rows": 5_000, "members": 100, "classes": 5}


@cache
def data(rows, classes):
    return make_classification(
        rows, 16, n_informative=10, n_classes=classes, class_sep=2, random_state=0
    )


@cache
def pool(rows, members, classes):
    forest = RandomForestClassifier(members, random_state=0, n_jobs=-1)
    return FrozenEstimator(forest.fit(*data(rows, classes)))


def measuring(measure, rows, members, classes):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    noise = rng.integers(classes, size=(rows, members))
    outputs = np.where(rng.random((rows, members)) < 0.7, y[:, None], noise)
    if metrics.get_measure(measure).output == "proba":
        outputs = rng.dirichlet(np.ones(classes), size=(rows, members))
    return partial(metrics.get_measure(measure).function, y, outputs)


def selecting(selector, rows, members, classes):
    model = selector(pool(rows, members, classes), 20, random_state=0)
    return partial(model.fit, *data(rows, classes))


def learning(rows, members, classes):
    return partial(FuzzyARTMAPClassifier(random_state=0).fit, *data(rows, classes))


MEASURED = (
    "q_statistic",
    "label_kappa",
    "label_mutual_information",
    "entropy",
    "jensen_shannon",
)
JOBS = {name: partial(measuring, name) for name in MEASURED} | {
    "KappaPruner": partial(selecting, KappaPruner),
    "ParetoKappaErrorSelector": partial(selecting, ParetoKappaErrorSelector),
    "forward search": partial(selecting, OverproduceAndSelect),
    "tabu search": partial(selecting, partial(OverproduceAndSelect, search="tabu")),
    "ForestCompressor": partial(selecting, ForestCompressor),
    "FuzzyARTMAPClassifier": learning,
}


def cost(job, repeat):
    seconds, _ = best_time(job, repeat)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def growth():
    rows = []
    for name, make in JOBS.items():
        usual, megabytes = cost(make(**USUAL), 3)
        row = {"Job": name, "Usual": f"{1e3 * usual:,.1f} ms, {megabytes:.0f} MB"}
        for axis, size in USUAL.items():
            row[f"10x {axis}"] = ""
            if not (make is learning and axis == "members"):
                seconds, megabytes = cost(make(**USUAL | {axis: 10 * size}), 2)
                row[f"10x {axis}"] = f"{seconds / usual:.1f}x, {megabytes:,.0f} MB"
        rows.append(row)
    return rows


def slowest_stop(job):
    """Return the longest wait after Ctrl-C, pressed at several moments of a job."""
    waits = []
    for moment in (0.3, 1.0, 2.5):
        ctrl_c = Timer(moment, _thread.interrupt_main)
        start = time.perf_counter()
        try:
            ctrl_c.start()
            while True:
                job()
        except KeyboardInterrupt:
            waits.append(time.perf_counter() - start - moment)
    return max(waits)


def stopping():
    # A job started in the background inherits a SIGINT that is ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    large = USUAL | {"rows": 10 * USUAL["rows"]}
    jobs = {
        "q_statistic, 10,000 members": measuring("q_statistic", 5_000, 10_000, 5),
        **{name: JOBS[name](**large) for name in list(JOBS)[-3:]},
        "SwarmEnsembleClassifier": partial(
            SwarmEnsembleClassifier().fit, *data(50_000, 5)
        ),
    }
    return [
        {"Job": name, "Longest wait after Ctrl-C, s": f"{slowest_stop(job):.2f}"}
        for name, job in jobs.items()
    ]


if __name__ == "__main__":
    save = options(__doc__).parse_args().save
    show("scale", growth(), save)
    show("interrupt", stopping(), save)
