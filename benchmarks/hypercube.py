"""Connolly, Granger and Sabourin's experiment: does genotype diversity buy diversity?

Half of a data set (for vowel, about half of the speakers) is kept for testing, and the
rest is cut into ten folds. In each of ten trials, eight folds train, one decides the
number of epochs and one scores a particle swarm. Seventeen fuzzy ARTMAP networks then
stand on a cube around the swarm's optimum, and the cube grows.
"""

import numpy as np
import pandas as pd
from harness import best_time, load, options, show
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn.base import clone
from sklearn.model_selection import GroupShuffleSplit, StratifiedKFold, train_test_split

from skdiversity.artmap import FuzzyARTMAPClassifier
from skdiversity.ensemble import GenotypeEnsembleClassifier
from skdiversity.members import combine
from skdiversity.metrics import (
    correlation,
    genotype_diversity,
    pairwise_diversity,
    q_statistic,
)

N_FOLDS = 10
RADII = (0, 0.05, 0.1, 0.15, 0.2)
# Match tracking ranges over +/- this. The second is a control.
EPSILONS = (1, 0.01)
MEASURED = ("Mean Q", "Mean rho", "Member accuracy", "Vote accuracy")


class Network(FuzzyARTMAPClassifier):
    """Learns eight folds, and leaves the number of epochs to the ninth."""

    def fit(self, X, y):
        cut = len(y) - len(y) // (N_FOLDS - 1)
        return super().fit(X[:cut], y[:cut], X_val=X[cut:], y_val=y[cut:])


def design_and_test(name, folder):
    """Return X, y, ten equal folds of design rows, and the test rows."""
    X, y = load(name, folder)
    if name == "vowel":
        speakers, X = X[:, 0], X[:, 1:]
        splitter = GroupShuffleSplit(1, test_size=7, random_state=0)
        design, test = next(splitter.split(X, y, speakers))
    else:
        design, test = train_test_split(
            np.arange(len(y)), test_size=0.5, stratify=y, random_state=0
        )
    design = design[: len(design) // N_FOLDS * N_FOLDS]
    folds = StratifiedKFold(N_FOLDS, shuffle=True, random_state=0)
    return X, y, [design[rows] for _, rows in folds.split(design, y[design])], test


def trial(X, y, folds, test, epsilon, number):
    """Find the optimum, and yield what is measured at each size of the cube."""
    scoring, *others = folds[number:] + folds[:number]
    learning = np.concatenate(others)
    space = {
        "choice": (1e-3, 100, "log"),
        "learning_rate": (0, 1),
        "match_tracking": (-epsilon, epsilon),
        "vigilance": (0, 1),
    }
    # The search keeps the radius away from the ends, so it is within [0.2, 0.8].
    cube = GenotypeEnsembleClassifier(
        Network(), space, radius=RADII[-1], random_state=number
    )
    cube.fit(X[learning], y[learning], X_val=X[scoring], y_val=y[scoring])
    for radius in RADII:
        ensemble = clone(cube).set_params(center=cube.center_, radius=radius)
        ensemble.fit(X[learning], y[learning])
        yield {"Radius": radius, **measure(ensemble, X[test], y[test])}


def measure(ensemble, X, y):
    """Return both kinds of diversity, their costs, and accuracy."""
    genotypes = ensemble.genotypes_
    genotype_time, spread = best_time(lambda: genotype_diversity(genotypes), 1)
    predict_time, outputs = best_time(lambda: ensemble.predict_members(X), 1)
    q_time, q = best_time(lambda: q_statistic(y, outputs), 1)
    pair_q = pairwise_diversity(y, outputs, measure="q_statistic")
    pairs = pdist(genotypes).round(9), squareform(pair_q, checks=False)
    return {
        "Genotype diversity": spread,
        "Mean Q": q,
        "Mean rho": correlation(y, outputs),
        "Member accuracy": np.mean(outputs == y[:, np.newaxis]),
        "Vote accuracy": np.mean(combine(outputs) == y),
        "pair rank": stats.spearmanr(*pairs).statistic if spread else np.nan,
        "genotype time": genotype_time,
        "predict time": predict_time,
        "Q time": q_time,
    }


def interval(values, sign=""):
    """Format a mean over the trials with its 90% interval, by Student's t."""
    half = stats.t.ppf(0.95, len(values) - 1) * stats.sem(values)
    return f"{np.mean(values):{sign}.3f} ± {half:.3f}"


def curve(name, results):
    """One row for each size of the cube."""
    return [
        {
            "Data": name,
            "Radius": f"{radius:.2f}",
            "Genotype diversity": f"{trials['Genotype diversity'].mean():.3f}",
            **{column: interval(trials[column]) for column in MEASURED},
        }
        for radius, trials in results.groupby("Radius")
    ]


def change(name, epsilon, results):
    """The change within each trial, from the smallest cube to the largest."""
    before, after = (
        results[results["Radius"] == radius].reset_index()
        for radius in (RADII[0], RADII[-1])
    )
    moved = after - before
    return {
        "Data": name,
        "Match tracking": f"±{epsilon:g}",
        "Trials where Q fell": f"{(moved['Mean Q'] < 0).sum()} of {len(moved)}",
        **{column: interval(moved[column], "+") for column in MEASURED},
        "Pairs: distance against Q": interval(after["pair rank"], "+"),
    }


def cost(name, n_rows, results):
    """The median time of each kind of diversity."""
    times = results[["genotype time", "predict time", "Q time"]].median() * 1e3
    genotype, predict, q = times
    return {
        "Data": name,
        "Test rows": n_rows,
        "Genotype diversity (ms)": f"{genotype:.2f}",
        "Members' predictions (ms)": f"{predict:.2f}",
        "Mean Q from them (ms)": f"{q:.2f}",
        "Ratio": f"{(predict + q) / genotype:.0f}",
    }


def main():
    parser = options(__doc__)
    parser.add_argument(
        "--trials", type=int, default=N_FOLDS, choices=range(2, N_FOLDS + 1)
    )
    args = parser.parse_args()
    curves, changes, costs = [], [], []
    for name in ("digits", "vowel"):
        X, y, folds, test = design_and_test(name, args.data)
        for epsilon in EPSILONS:
            results = pd.DataFrame(
                row
                for number in range(args.trials)
                for row in trial(X, y, folds, test, epsilon, number)
            )
            changes.append(change(name, epsilon, results))
            if epsilon == EPSILONS[0]:
                curves += curve(name, results)
                costs.append(cost(name, len(test), results))
    show("hypercube", curves, args.save)
    show("hypercube_change", changes, args.save)
    show("hypercube_cost", costs, args.save)


if __name__ == "__main__":
    main()
