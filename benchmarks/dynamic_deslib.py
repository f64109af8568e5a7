"""DynamicSelector beside DESlib: the same labels row by row, speed and memory.

The task is california's houses in three classes of price, by eight columns. A forest of
100 trees learns from 5,000 rows; 5,000 others validate, and 5,000 are predicted.
"""

import tracemalloc
import warnings
from functools import partial

import harness
import numpy as np
from deslib import dcs, des
from deslib.base import BaseDS
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import validate_data

from skdiversity.selection import DynamicSelector

BaseDS._validate_data = validate_data  # scikit-learn has dropped the method

N_ROWS, N_COMPARED = 5000, 1000
TREES = {"fully grown": 1, "5 rows a leaf": 5}
# Three of them draw among the near-best members unless they are told to take the best.
PEERS = {
    "ola": dcs.OLA,
    "lca": dcs.LCA,
    "mcb": partial(dcs.MCB, selection_method="best"),
    "a_priori": partial(dcs.APriori, selection_method="best"),
    "a_posteriori": partial(dcs.APosteriori, selection_method="best"),
    "rank": dcs.Rank,
    "knora_e": des.KNORAE,
    "knora_u": des.KNORAU,
    "knop": des.KNOP,
    "des_p": des.DESP,
    "des_knn": des.DESKNN,
    "meta_des": des.METADES,
}


class Task:
    def __init__(self, folder):
        X, price = harness.load("california", folder)
        y = np.digitize(price, np.quantile(price, [1 / 3, 2 / 3]))
        order = np.random.default_rng(1000).permutation(len(y))
        train, val, test = order[: 3 * N_ROWS].reshape(3, -1)
        X = np.nan_to_num(StandardScaler().fit(X[val]).transform(X))
        self.validation, self.X_test = (X[val], y[val]), X[test]
        self.forests = {
            trees: RandomForestClassifier(min_samples_leaf=size, random_state=0).fit(
                X[train], y[train]
            )
            for trees, size in TREES.items()
        }

    def ours(self, method, trees):
        pool = FrozenEstimator(self.forests[trees])  # it votes, as DESlib's members do
        return DynamicSelector(pool, method, combiner="plurality").fit(*self.validation)

    def theirs(self, method, trees, **options):
        peer = PEERS[method](self.forests[trees], n_jobs=1, **options)
        return peer.fit(*self.validation)


class EarlierFirst:
    """A search for DESlib in which a tie goes to the earlier row.

    META-DES asks for the validation rows' own neighbours, and drops the first of each.
    Here that is the row itself, even among its duplicates.
    """

    def __init__(self, n_neighbors):
        pass

    def fit(self, X, y):
        self.X = X

    def kneighbors(self, X, n_neighbors, return_distance=True):
        distances = cdist(X, self.X)
        keys = distances.round(10)
        if np.array_equal(X, self.X):
            np.fill_diagonal(keys, -1)
        rows = np.argsort(keys, axis=1, kind="stable")[:, :n_neighbors]
        return np.take_along_axis(distances, rows, 1), rows


def prefer_earlier_members(peer):
    """Nudge the figures that DESlib selects by, so that its ties fall as ours do."""
    select, later = peer.select, 1e-13 * np.arange(peer.n_classifiers_)
    if isinstance(peer, des.DESKNN):
        peer.select = lambda accuracy, diversity: select(
            accuracy - later, diversity + 1e-6 * accuracy - later
        )
    elif isinstance(peer, dcs.BaseDCS):
        peer.select = lambda competence: select(competence - later)
    return peer


def agreement(task):
    """Count the rows on which labels differ, as each cause in turn is taken away."""
    X = task.X_test[:N_COMPARED]
    for method in PEERS:
        counts = []
        for trees in TREES:
            labels = task.ours(method, trees).predict(X)
            alike = task.theirs(method, trees, knn_classifier=EarlierFirst)
            theirs = [task.theirs(method, trees).predict(X), alike.predict(X)]
            theirs.append(prefer_earlier_members(alike).predict(X))
            counts.append((labels != theirs).sum(axis=1))
        titles = "rows that differ", "with our tie of neighbours", "and of members"
        cells = [", ".join(map(str, pair)) for pair in zip(*counts, strict=True)]
        yield {"method": method} | dict(zip(titles, cells, strict=True))


def speed(task):
    def time(model, share=1):
        X = task.X_test[: N_ROWS // share]
        return (
            share
            * harness.best_time(partial(model.predict, X), 3 if share == 1 else 1)[0]
        )

    for method in PEERS:
        row = {"method": method}
        for trees in TREES:
            ours = time(task.ours(method, trees))
            theirs = time(task.theirs(method, trees), 10 if method == "des_knn" else 1)
            times = f"{1e3 * ours:.0f} ms against {1e3 * theirs:,.0f}"
            row[trees] = f"{times}: {theirs / ours:.1f} times"
        yield row


def memory(task):
    """The peak of numpy's and Python's allocations in predict, the answer included."""

    def peak(model, n_rows):
        X = np.tile(task.X_test, (n_rows // N_ROWS, 1))
        tracemalloc.start()
        model.predict(X)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"{used / 1e6:,.0f}"

    for method in ("knora_u", "a_posteriori", "meta_des"):
        models = {"ours": task.ours, "DESlib": task.theirs}
        row = {"method": method}
        for name, make in models.items():
            model = make(method, "fully grown")
            row |= {f"{name}, {n:,} rows": peak(model, n) for n in (5000, 50_000)}
        yield row


TABLES = {
    "dynamic_agreement": agreement,
    "dynamic_speed": speed,
    "dynamic_memory": memory,
}

if __name__ == "__main__":
    parser = harness.options(__doc__)
    parser.add_argument("--only", choices=TABLES, help="make just this table")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "On the validation rows")
    task = Task(arguments.data)
    for name in [arguments.only] if arguments.only else TABLES:
        harness.show(name, list(TABLES[name](task)), arguments.save)
