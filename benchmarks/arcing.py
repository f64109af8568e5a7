"""The mix of accuracy and diversity that each exponent of arc-x4 gives."""

import numpy as np
from harness import CLASSIFICATION_SETS, load, options, show
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.tree import DecisionTreeClassifier

from skdiversity.ensemble import DiversityBoostingClassifier
from skdiversity.metrics import disagreement

EXPONENTS = (0, 1, 2, 4, 8)


def mix(X, y, exponent):
    """Return the vote's and the members' accuracy, and their disagreement, in %."""
    size = min(len(y) // 2, 1500)
    splits = StratifiedShuffleSplit(5, train_size=size, test_size=size, random_state=1)
    results = []
    for seed, (train, test) in enumerate(splits.split(X, y)):
        model = DiversityBoostingClassifier(
            DecisionTreeClassifier(max_leaf_nodes=32),
            algorithm="arc-x4",
            exponent=exponent,
            random_state=seed,
        ).fit(X[train], y[train])
        votes, truth = model.predict_members(X[test]), y[test]
        members = np.mean(votes == truth[:, None])
        results.append(
            [model.score(X[test], truth), members, disagreement(truth, votes)]
        )
    return 100 * np.mean(results, axis=0)


def main():
    args = options(__doc__).parse_args()
    sets = (load(name, args.data) for name in CLASSIFICATION_SETS)
    found = np.array([[mix(X, y, exponent) for exponent in EXPONENTS] for X, y in sets])
    means = ("Vote, mean", "Members, mean", "Disagreement, mean")
    names = [f"Vote, {name}" for name in CLASSIFICATION_SETS] + list(means)
    lines = [*found[:, :, 0], *found.mean(axis=0).T]
    rows = [
        {"Exponent": name}
        | {e: f"{v:.1f}" for e, v in zip(EXPONENTS, line, strict=True)}
        for name, line in zip(names, lines, strict=True)
    ]
    show("arcing", rows, args.save)


if __name__ == "__main__":
    main()
