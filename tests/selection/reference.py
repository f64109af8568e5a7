"""Slow, obvious versions of the selection algorithms, sharing no code with them."""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from sklearn.metrics import cohen_kappa_score

from skdiversity._predictions import Predictions
from skdiversity.selection import select_members
from skdiversity.selection._criteria.space import SearchSpace

CLASSES = np.array(["ant", "bee", "cat", "dog"])
EPS = 1e-10


@dataclass
class Pool:
    """A pool's outputs, with everything that select_members can be told."""

    y: np.ndarray
    probas: np.ndarray
    soft: bool
    rule: str
    member_weights: np.ndarray | None = None
    sample_weight: np.ndarray | None = None
    mask: np.ndarray | None = None

    def __post_init__(self):
        self.n, self.size, self.n_classes = self.probas.shape
        self.codes = self.probas.argmax(axis=2)
        self.right = self.codes == self.y[:, None]
        self.w = np.ones(self.n) if self.sample_weight is None else self.sample_weight
        self.seen = np.ones_like(self.right) if self.mask is None else self.mask
        self.strength = self.member_weights
        if self.strength is None:
            self.strength = np.ones(self.size)

    @property
    def data(self):
        return CLASSES[self.y], self.probas if self.soft else CLASSES[self.codes]

    @property
    def options(self):
        return {
            "rule": self.rule,
            "member_weights": self.member_weights,
            "sample_weight": self.sample_weight,
            "mask": self.mask,
            "labels": CLASSES[: self.n_classes],
        }

    def outputs(self, votes):
        votes = votes or self.rule in ("plurality", "weighted_vote")
        return np.eye(self.n_classes)[self.codes] if votes else self.probas

    def shared_mean(self, values, i, j):
        return np.average(values, weights=self.w * self.seen[:, i] * self.seen[:, j])

    def error(self, i):
        return self.shared_mean(~self.right[:, i], i, i)

    def predict(self, members):
        """Return the rows that have a voter, and the combined probabilities there."""
        outputs, rows, combined = self.outputs(False), [], []
        for row in range(self.n):
            voters = [m for m in members if self.seen[row, m] and self.strength[m]]
            if not voters:
                continue
            p, weights = outputs[row, voters], self.strength[voters]
            if self.rule == "product":
                support = np.prod(p ** weights[:, None], axis=0)
            elif self.rule in ("min", "max", "median"):
                support = getattr(np, self.rule)(p, axis=0)
            else:
                support = weights @ p
            rows.append(row)
            combined.append(support / support.sum())
        return np.array(rows, int), np.array(combined)

    def vote(self, members):
        rows, p = self.predict(members)
        return rows, (p >= p.max(axis=1, keepdims=True) - EPS).argmax(axis=1)

    def accuracy(self, members):
        if not self.strength[members].any():
            return math.inf
        rows, said = self.vote(members)
        return np.average(said != self.y[rows], weights=self.w[rows])

    def log_loss(self, members):
        if not self.strength[members].any():
            return math.inf
        rows, p = self.predict(members)
        true = (p * self._truth()[rows, :-1]).sum(axis=1)
        return np.average(-np.log(np.maximum(true, 1e-12)), weights=self.w[rows])

    def brier(self, members, votes=False):
        if not self.strength[members].any():
            return math.inf
        additive = votes or self.rule in ("plurality", "weighted_vote", "mean")
        if not additive:
            rows, p = self.predict(members)
            squares = (np.pad(p, [(0, 0), (0, 1)]) - self._truth()[rows]) ** 2
            return np.average(squares.sum(axis=1), weights=self.w[rows])
        outputs = np.pad(self.outputs(votes), [(0, 0), (0, 0), (0, 1)])
        misses = outputs - self._truth()[:, None]
        share = self.strength / self.strength[members].sum()
        if self.mask is None:
            miss = sum(share[m] * misses[:, m] for m in members)
            return np.average((miss**2).sum(axis=1), weights=self.w)
        return sum(
            share[i] * share[j] * self.shared_mean(products, i, j)
            for i in members
            for j in members
            for products in [(misses[:, i] * misses[:, j]).sum(axis=1)]
        )

    def _truth(self):
        return np.eye(self.n_classes + 1)[self.y]

    def pair_mean(self, members, per_row):
        return np.mean(
            [
                self.shared_mean(per_row(self.right[:, i], self.right[:, j]), i, j)
                for i, j in combinations(members, 2)
            ]
        )

    def double_fault(self, members):
        return self.pair_mean(members, lambda a, b: ~a & ~b)

    def disagreement(self, members):
        return -self.pair_mean(members, lambda a, b: a != b)

    def kappa(self, i, j):
        weights = self.w * self.seen[:, i] * self.seen[:, j]
        return cohen_kappa_score(*self.codes[:, [i, j]].T, sample_weight=weights)


SETTINGS = {
    "votes": {},
    "row weights": {"rows": True},
    "weighted vote": {"rule": "weighted_vote", "members": True},
    "out of bag": {"masked": True},
    "votes, everything": {
        "rule": "weighted_vote",
        "members": True,
        "rows": True,
        "masked": True,
    },
    "mean": {"soft": True, "rule": "mean"},
    "mean, everything": {
        "soft": True,
        "rule": "mean",
        "members": True,
        "rows": True,
        "masked": True,
        "stranger": True,
    },
    "votes of probabilities": {"soft": True, "stranger": True},
}


def make_pool(
    seed,
    *,
    size=7,
    n=40,
    soft=False,
    rule="plurality",
    members=False,
    rows=False,
    masked=False,
    stranger=False,
):
    """Draw a pool with many ties. A ``stranger`` is a class that no member knows."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    counts = rng.integers(1, 4, size=(n, size, 3)) + np.eye(3)[y][:, None] * (
        rng.random((n, size, 1)) < rng.uniform(0.4, 0.9, (size, 1))
    ) * rng.integers(1, 4, size=(n, size, 1))
    if stranger:
        y[-3:] = 3
    return Pool(
        y,
        counts / counts.sum(axis=2, keepdims=True),
        soft,
        rule,
        rng.choice([0.1, 0.2, 0.3, 0.5], size) if members else None,
        rng.choice([0, 0.1, 0.2, 0.3, 0.7], n) if rows else None,
        rng.random((n, size)) < 0.7 if masked else None,
    )


def least(items, *keys):
    """Return the first item of the lowest first key, then the lowest second, ..."""
    items = list(items)
    for key in keys:
        if len(items) > 1:
            values = [key(item) for item in items]
            low = min(values)
            items = [i for i, v in zip(items, values, strict=True) if v <= low + EPS]
    return items[0]


def ordered(items, *keys):
    items, order = list(items), []
    while items:
        order.append(least(items, *keys))
        items.remove(order[-1])
    return order


def others(pool, members):
    return [m for m in range(pool.size) if m not in members]


def without(members, member):
    return [m for m in members if m != member]


def best_addition(pool, members, candidates, loss):
    return least(
        sorted(candidates),
        lambda m: loss([*members, m]),
        lambda m: pool.brier([*members, m], votes=True),
    )


def best_removal(pool, members, candidates, loss):
    return least(
        sorted(candidates),
        lambda m: loss(without(members, m)),
        lambda m: pool.brier(without(members, m), votes=True),
    )


def most_accurate(pool):
    return least(range(pool.size), pool.error)


def forward(pool, loss, size, start=(), repeats=False):
    members = list(start)
    while len(members) < size:
        candidates = others(pool, [] if repeats else members)
        members.append(best_addition(pool, members, candidates, loss))
    return members


def until_worse(subsets, loss):
    """Return the first best subset before the loss first rises."""
    seen = []
    for members in subsets:
        if seen and loss(members) > loss(seen[-1]) + EPS:
            break
        seen.append(members)
    return least(seen, loss, len)


def backward(pool, loss, smallest=1):
    members, order = list(range(pool.size)), []
    while len(members) > smallest:
        order.insert(0, best_removal(pool, members, members, loss))
        members.remove(order[0])
    return members + order


def backfitting(pool, loss, size, start=()):
    members = list(start)
    while len(members) < size:
        members = forward(pool, loss, len(members) + 1, members)
        changed = len(members) > 2
        while changed:
            changed = False
            for place in range(len(members)):
                rest = without(members, members[place])
                rival = best_addition(pool, rest, others(pool, rest), loss)
                if loss([*rest, rival]) < loss(members) - EPS:
                    members[place], changed = rival, True
    return members


def tabu(pool, loss, start, size, tenure, n_steps):
    members, history, seen = list(start), [], [list(start)]
    for step in range(n_steps):
        frozen = history[max(0, step - tenure) :]
        inside = [m for m in members if m not in frozen]
        outside = [m for m in others(pool, members) if m not in frozen]
        moves = []
        if inside and len(members) > 1 and (size is None or len(members) >= size):
            member = best_removal(pool, members, inside, loss)
            moves.append((member, without(members, member)))
        if outside and (size is None or len(members) <= size):
            member = best_addition(pool, members, outside, loss)
            moves.append((member, [*members, member]))
        moved, members = least(moves or [(None, members)], lambda move: loss(move[1]))
        history.append(moved)
        seen.append(members)
    return least([s for s in seen if size in (None, len(s))], loss)


def clustering(pool, size):
    def distance(i, j):
        return 1 - pool.double_fault([i, j])

    def remoteness(member, cluster):
        return np.mean([distance(member, m) for m in others(pool, cluster)] or [0])

    clusters = [[m] for m in range(pool.size)]
    while len(clusters) > size:
        a, b = least(
            combinations(clusters, 2),
            lambda pair: max(distance(i, j) for i in pair[0] for j in pair[1]),
        )
        clusters = [c for c in clusters if c not in (a, b)] + [sorted(a + b)]
    return sorted(
        least(c, lambda m, c=c: -remoteness(m, c), pool.error) for c in clusters
    )


def complementariness(pool, size):
    members = [most_accurate(pool)]
    while len(members) < size:
        rows, said = pool.vote(members)
        wrong = rows[said != pool.y[rows]]

        def cost(subset, wrong=wrong):
            return -rate(pool, subset[-1], wrong, pool.y[wrong])

        members.append(best_addition(pool, members, others(pool, members), cost))
    return members


def rate(pool, member, rows, labels):
    weights = pool.w[rows] * pool.seen[rows, member]
    return weights @ (pool.codes[rows, member] == labels) / (weights.sum() or 1)


def margin_distance(pool, size, p):
    signatures = np.where(pool.right, 1, -1)

    def distance(members):
        margins = signatures[:, members].sum(axis=1) / pool.size
        return np.average((margins - p) ** 2, weights=pool.w)

    return forward(pool, distance, size)


def orientation(pool):
    """Return the whole order, and how many lie below the mean acute angle."""
    scale = np.sqrt(pool.w)
    signatures = np.where(pool.right, 1, -1).T * scale
    mean = signatures.mean(axis=0)
    reference = scale - (scale @ mean) / (mean @ mean) * mean
    cosines = signatures @ reference / np.linalg.norm(signatures, axis=1)
    angles = np.arccos(cosines / np.linalg.norm(reference))
    order = ordered(range(pool.size), lambda m: angles[m], pool.error)
    return order, (angles < angles[angles < np.pi / 2].mean() - EPS).sum() or 1


def drep(pool, size, ratio):
    members = [most_accurate(pool)]
    while len(members) < size:
        rows, said = pool.vote(members)
        agreement = [rate(pool, m, rows, said) for m in range(pool.size)]
        ranked = ordered(others(pool, members), agreement.__getitem__, pool.error)
        shortlist = ranked[: math.ceil(ratio * len(ranked))]
        members.append(best_addition(pool, members, shortlist, pool.accuracy))
    return members


def kappa_pruning(kappas, errors):
    """Return the whole order of choice."""
    members = []

    def closeness(member):
        return sum(kappas[member, other] for other in members)

    for pair in ordered(combinations(range(len(kappas)), 2), lambda p: kappas[p]):
        newcomers = [m for m in pair if m not in members]
        members.extend(ordered(newcomers, closeness, errors.__getitem__))
    return members


def front(points, frontier, eps=EPS):
    """Return the keys of the points (a dict of x, y) that nothing dominates."""

    def dominates(a, b):
        no_worse = a[0] <= b[0] + eps and a[1] <= b[1] + eps
        return no_worse and (a[0] < b[0] - eps or a[1] < b[1] - eps)

    def above_chord(p, a, b):
        if not a[0] + eps < p[0] < b[0] - eps:
            return False
        return p[1] > a[1] + (b[1] - a[1]) * (p[0] - a[0]) / (b[0] - a[0]) + eps

    values = points.values()
    kept = {k: p for k, p in points.items() if not any(dominates(q, p) for q in values)}
    chords = [(a, b) for a in kept.values() for b in kept.values()]
    return [
        key
        for key, p in kept.items()
        if frontier == "pareto" or not any(above_chord(p, *ends) for ends in chords)
    ]


def fronts(pool, frontier):
    """Return the members chosen after each front."""
    points = {
        (i, j): (pool.kappa(i, j), (pool.error(i) + pool.error(j)) / 2)
        for i, j in combinations(range(pool.size), 2)
    }
    members, stages = [], []
    while points:
        for pair in ordered(front(points, frontier), lambda pair: points[pair][1]):
            members += [m for m in ordered(pair, pool.error) if m not in members]
            del points[pair]
        stages.append(list(members))
    return stages


def space_of(pool):
    """Return the pool as the selectors hand it to the functions under test."""
    predictions = Predictions(
        np.asfortranarray(pool.codes, np.uint8),
        CLASSES[: pool.n_classes],
        CLASSES[pool.y],
        pool.sample_weight,
        pool.mask,
        pool.probas.__getitem__ if pool.soft else None,
    )
    return SearchSpace(predictions, pool.rule, pool.member_weights)


def select(pool, n_members, **options):
    """Run the function under test on a pool, and return a list."""
    return select_members(*pool.data, n_members, **pool.options | options).tolist()
