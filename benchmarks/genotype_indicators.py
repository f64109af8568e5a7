"""Which indicator of genotype diversity tracks classifier diversity, and accuracy?

Each trial splits a data set in half (vowel by speaker) and runs a swarm of fuzzy ARTMAP
networks on one half. Random teams from the whole swarm and from its fitter half are
measured on the other, and so is the team that the swarm chooses by each indicator.
"""

import numpy as np
import pandas as pd
from harness import load, options, show
from hypercube import interval
from sklearn.model_selection import GroupShuffleSplit

from skdiversity.ensemble import SwarmEnsembleClassifier
from skdiversity.members import combine
from skdiversity.metrics import (
    disagreement,
    genotype_diversity,
    local_genotype_diversity,
    q_statistic,
)

INDICATORS = ["pairwise", "centroid", "nearest", "diameter", "local"]
N_PARTICLES, N_SUBSWARMS, TEAM, N_TEAMS = 40, 3, 7, 200


def indicate(name, genotypes, optima):
    if name == "local":
        return local_genotype_diversity(genotypes, optima).mean()
    return genotype_diversity(genotypes, indicator=name)


def measure(y, outputs):
    return {
        "Mean Q": q_statistic(y, outputs),
        "Disagreement": disagreement(y, outputs),
        "Member accuracy": np.mean(outputs == y[:, np.newaxis]),
        "Vote accuracy": np.mean(combine(outputs) == y),
    }


def fit(X, y, groups, seed, **settings):
    """Return a swarm, the test labels and its members' outputs for them.

    The settings only choose among the particles: one seed gives one search.
    """
    halves = GroupShuffleSplit(1, test_size=0.5, random_state=seed)
    train, test = next(halves.split(X, y, groups))
    swarm = SwarmEnsembleClassifier(
        n_particles=N_PARTICLES, n_subswarms=N_SUBSWARMS, max_iter=5, random_state=seed
    )
    swarm.set_params(**settings).fit(X[train], y[train])
    return swarm, y[test], swarm.predict_members(X[test])


def random_teams(X, y, groups, seed, n_fittest):
    """Return each indicator's rank correlations, and the teams' mean figures."""
    pool, truth, outputs = fit(X, y, groups, seed, n_estimators=n_fittest)
    rng, teams = np.random.default_rng(seed), []
    for _ in range(N_TEAMS):
        team = rng.choice(n_fittest, TEAM, replace=False)
        points = pool.genotypes_[team]
        spread = {name: indicate(name, points, pool.optima_) for name in INDICATORS}
        teams.append(spread | measure(truth, outputs[:, team]))
    teams = pd.DataFrame(teams)
    figures = teams.columns.drop(INDICATORS)
    return teams.corr("spearman").loc[INDICATORS, figures], teams[figures].mean()


def trial(*data):
    """Return tables by indicator: two of correlations, and its own team's figures."""
    among_all, _ = random_teams(*data, N_PARTICLES)
    among_fit, usual = random_teams(*data, N_PARTICLES // 2)
    chosen = {"random team": usual}
    for name in INDICATORS:
        chosen[name] = measure(*fit(*data, n_estimators=TEAM, indicator=name)[1:])
    return among_all, among_fit, pd.DataFrame(chosen).T


def summary(name, tables, sign="+"):
    return [
        {"Data": name, "Indicator": indicator}
        | {column: interval(trials[column].dropna(), sign) for column in trials}
        for indicator, trials in pd.concat(tables).groupby(level=0, sort=False)
    ]


def main():
    parser = options(__doc__)
    parser.add_argument("--trials", type=int, default=10)
    args = parser.parse_args()
    rows = {"all": [], "fittest": [], "choosing": []}
    for name in ("digits", "vowel"):
        X, y = load(name, args.data)
        groups, X = (X[:, 0], X[:, 1:]) if name == "vowel" else (np.arange(len(y)), X)
        trials = [trial(X, y, groups, 1000 + seed) for seed in range(args.trials)]
        among_all, among_fit, chosen = zip(*trials, strict=True)
        rows["all"] += summary(name, among_all)
        rows["fittest"] += summary(name, among_fit)
        rows["choosing"] += summary(name, [t[:1] for t in chosen], "")
        rows["choosing"] += summary(name, [t[1:] - t.iloc[0] for t in chosen])
    for name, table in rows.items():
        show(f"indicators_{name}", table, args.save)


if __name__ == "__main__":
    main()
