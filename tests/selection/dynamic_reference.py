"""Dynamic selection for one row at a time, in exact fractions and plain loops."""

import math
from fractions import Fraction

import numpy as np
from sklearn.naive_bayes import MultinomialNB


def nearest(known, point, k, without=()):
    """Return k (distance, row) pairs; of equally near rows, the earlier comes first."""
    squares = ((known - point) ** 2).sum(axis=1).round(9)
    rows = [r for r in np.argsort(squares, kind="stable") if r not in without][:k]
    return [math.dist(known[r], point) for r in rows], rows


def share(parts, weights):
    total = sum(weights)
    return (
        sum(p * w for p, w in zip(parts, weights, strict=True)) / total if total else 0
    )


class Reference:
    """The validation rows' features, (n, L, C) probabilities, votes and labels."""

    def __init__(self, features, probas, votes, y, weights=None, k=7, groups=None):
        self.groups = np.arange(len(y)) if groups is None else groups
        self.features, self.probas, self.votes, self.y = features, probas, votes, y
        self.right, self.k = (votes == y[:, None]).tolist(), k
        self.weights = [
            Fraction(int(w)) for w in (y * 0 + 1 if weights is None else weights)
        ]
        self.members = range(votes.shape[1])
        self.profiles = probas.reshape(len(y), -1)
        self.meta = None

    def accuracy(self, j, rows):
        return share([self.right[r][j] for r in rows], [self.weights[r] for r in rows])

    def support(self, j, rows, distances):
        nearness = [
            self.weights[r] / max(d, 1e-10)
            for r, d in zip(rows, distances, strict=True)
        ]
        return share([self.probas[r, j, self.y[r]] for r in rows], nearness)

    def streak(self, j, rows):
        return next((i for i, r in enumerate(rows) if not self.right[r][j]), len(rows))

    def meta_features(self, point, proba, without=()):
        rows = nearest(self.features, point, self.k, without)[1]
        alike = nearest(self.profiles, proba.ravel(), 5, without)[1]
        lines = [
            [self.right[r][j] for r in rows + alike]
            + [self.probas[r, j, self.y[r]] for r in rows]
            + [self.accuracy(j, rows), proba[j].max()]
            for j in self.members
        ]
        return np.floor(np.array(lines, float) * 10 + 1e-9)

    def meta_competence(self, point, proba):
        if self.meta is None:
            own = [np.flatnonzero(self.groups == group) for group in self.groups]
            rows = zip(self.features, self.probas, own, strict=True)
            table = np.vstack([self.meta_features(*row) for row in rows])
            weights = np.repeat(np.array(self.weights, float), len(self.members))
            weights /= weights.max()
            self.meta = MultinomialNB().fit(table, np.ravel(self.right), weights)
        return self.meta.predict_proba(self.meta_features(point, proba))[:, 1]

    def choose(self, method, point, proba, said):
        """Return the members' weights on one row."""
        weights = np.array(self._choose(method, point, proba, said), float)
        return weights / weights.sum() if weights.any() else weights + 1 / len(weights)

    def _choose(self, method, point, proba, said):
        distances, rows = nearest(self.features, point, self.k)
        if method == "knop":
            rows = nearest(self.profiles, proba.ravel(), self.k)[1]
        if method == "mcb":
            rows = [r for r in rows if np.mean(self.votes[r] == said) > 0.7] or rows
            distances = [math.dist(self.features[r], point) for r in rows]
        accuracy = [self.accuracy(j, rows) for j in self.members]
        if method in ("knora_u", "knop"):
            return accuracy
        if method == "des_p":
            return [a > Fraction(1, proba.shape[1]) for a in accuracy]
        if method == "meta_des":
            return self.meta_competence(point, proba) > 0.5
        if method == "knora_e":  # shrink the region until someone gets all of it right
            for size in range(self.k, -1, -1):
                oracles = [self.streak(j, rows) >= size for j in self.members]
                if any(oracles):
                    return oracles
        if method == "des_knn":
            return self._accurate_and_diverse(accuracy, rows)
        merits = []
        for j in self.members:
            own = [i for i, r in enumerate(rows) if self.y[r] == said[j]]
            own_rows, own_distances = ([of[i] for i in own] for of in (rows, distances))
            merit = {
                "ola": accuracy[j],
                "mcb": accuracy[j],
                "lca": self.accuracy(j, own_rows),
                "rank": self.streak(j, rows),
                "a_priori": self.support(j, rows, distances),
                "a_posteriori": self.support(j, own_rows, own_distances),
            }
            merits.append(round(merit[method], 11))
        return [j == merits.index(max(merits)) for j in self.members]

    def _accurate_and_diverse(self, accuracy, rows):
        def double_faults(j):
            return sum(
                self.weights[r] * (not self.right[r][j] and not self.right[r][other])
                for other in self.members
                for r in rows
                if other != j
            )

        size = len(self.members)
        accurate = sorted(self.members, key=lambda j: -accuracy[j])[: size // 2]
        kept = sorted(accurate, key=double_faults)[: -(-3 * size // 10)]
        return [j in kept for j in self.members]
