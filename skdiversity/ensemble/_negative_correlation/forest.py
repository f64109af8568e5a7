"""Grow trees against each other's errors, and choose the strength out of bag."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from skdiversity._core.jit import kernel
from skdiversity._core.memory import IN_CACHE, batches
from skdiversity._core.parallel import run_threads
from skdiversity.ensemble._negative_correlation.grower import (
    Limits,
    Sample,
    find_leaves,
    grow_tree,
    summarise,
)

# The kinds of tree that alternate in a forest.
SPLITTERS = {"random": ["random"], "mixed": ["random", "best"], "best": ["best"]}
N_PILOT_TREES = 96
# Trees in one batch do not see each other's errors, so they can grow in parallel.
_N_BATCHES = 12


class Grower:
    """Grow trees on rows with positive weights.

    For classification, a row's output is its class and its target is 1. For regression
    there is a single output.
    """

    def __init__(
        self,
        X: np.ndarray,
        outputs: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        n_outputs: int,
        draws_per_row: dict[str, float],
        limits: dict[str, Limits],
        n_jobs: int | None,
    ) -> None:
        self.columns = np.array(X.T, order="C")
        self.keys = {"random": self.columns, "best": np.empty_like(self.columns)}
        for key, column in zip(self.keys["best"], self.columns, strict=True):
            key[:] = _spread(column)
        self.outputs, self.targets, self.weights = outputs, targets, weights
        self.n_outputs, self.draws_per_row = n_outputs, draws_per_row
        self.limits, self.n_jobs = limits, n_jobs
        self.target_range = targets.min(), targets.max()

    def forest(
        self, splitter: str, strength: float, seeds: list[int]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each tree's nodes and their summary."""
        draws = self.draws_per_row[splitter] if strength else 1

        def grow(push: np.ndarray, job: tuple[str, int]) -> tuple[np.ndarray, ...]:
            nodes, sample, out, leaves = self._tree(*job, draws, push)
            table = summarise(nodes, sample, self.n_outputs)
            if self.n_outputs == 1:  # or rounding turns a mean of zeros negative
                table[:, 2] = table[:, 2].clip(*self.target_range)
            return nodes, table, out, table[leaves, 2 + self.outputs[out]]

        jobs, errors = _take_turns(splitter, seeds), np.zeros(len(self.targets))
        size = max(1, len(jobs) // _N_BATCHES)
        for start in range(0, len(jobs), size):
            batch = partial(grow, strength * errors), jobs[start : start + size]
            for nodes, table, out, predicted in run_threads(*batch, self.n_jobs):
                errors[out] += self.targets[out] - predicted
                yield nodes, table

    def pilot(self, splitter: str, seeds: list[int]) -> np.ndarray:
        """Grow plain trees; return each row's mate in each tree, or -1 if in the bag.

        The result has shape (n_rows, n_trees). A mate is a random training row from the
        same leaf, so its target is an unbiased draw of the tree's prediction.
        """
        mates = np.full((len(self.targets), len(seeds)), -1, np.int32)
        jobs, no_push = _take_turns(splitter, seeds), np.zeros(len(mates))
        draws = min(self.draws_per_row.values())  # leaves the most rows out of bag

        def fill(t: int) -> None:
            nodes, sample, out, leaves = self._tree(*jobs[t], draws, no_push)
            rng = np.random.default_rng([seeds[t], 1])
            places = rng.integers(nodes["start"][leaves], nodes["stop"][leaves])
            mates[out, t] = sample.rows[places]

        run_threads(fill, range(len(seeds)), self.n_jobs)
        return mates

    def correction(self, mates: np.ndarray) -> tuple[float, float]:
        """Return the step s at which neighbours' errors d best predict a row's own, r.

        s is the slope of r on d, minus one standard error and clipped at zero. The
        squared error of r - s d is returned with it.
        """
        targets = self.targets
        if self.n_outputs == 1:  # normalise, to avoid overflow and rounding
            targets = (targets - targets[0]) / (np.ptp(targets) or 1)
        mates, products = np.ascontiguousarray(mates), np.zeros((len(mates), 3))
        fill = partial(_error_products, mates, self.outputs, targets, products)
        parts = batches(len(mates), self.n_outputs, IN_CACHE // 64)
        run_threads(lambda part: fill(part.start, part.stop), parts, self.n_jobs)
        products *= self.weights[:, np.newaxis]
        rr, rd, dd = products.sum(axis=0)
        if dd <= 0:
            return 0.0, rr
        doubt = np.linalg.norm(products[:, 1] - rd / dd * products[:, 2])
        step = max(0.0, (rd - doubt) / dd)
        return step, rr - 2 * step * rd + step**2 * dd

    def _tree(
        self, kind: str, seed: int, draws: float, push: np.ndarray
    ) -> tuple[np.ndarray, Sample, np.ndarray, np.ndarray]:
        """Return a tree, its sample, the rows that it left out, and their leaves."""
        rng, chances, targets = np.random.default_rng(seed), self.weights, self.targets
        if self.n_outputs == 1:
            targets = (targets + push).clip(*self.target_range)
        else:  # probabilities cannot overshoot, so sample the row more often instead
            chances = chances * (1 + push)
        counts = rng.multinomial(round(draws * len(chances)), chances / chances.sum())
        drawn, out = np.flatnonzero(counts), np.flatnonzero(counts == 0)
        sample = Sample(drawn.astype(np.uint32), counts, self.outputs, targets)
        nodes = grow_tree(self.columns, self.keys[kind], sample, self.limits[kind], rng)
        return nodes, sample, out, find_leaves(nodes, self.columns, out)


def _take_turns(splitter: str, seeds: list[int]) -> list[tuple[str, int]]:
    kinds = SPLITTERS[splitter]
    return [(kinds[t % len(kinds)], seed) for t, seed in enumerate(seeds)]


def _spread(column: np.ndarray) -> np.ndarray:
    """Return rank plus scaled value, so even cuts resolve dense regions and tails."""
    values, ranks = np.unique(column, return_inverse=True)
    above = values.astype(np.float64) - values[0]  # NaN sorts last, and stays NaN
    span = np.nanmax(above, initial=np.finfo(np.float64).tiny)
    return ranks / len(values) + above[ranks] / span


@kernel
def _error_products(
    mates: np.ndarray,
    outputs: np.ndarray,
    targets: np.ndarray,
    products: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write r.r, r.d and d.d for some rows: r is a row's error, and d its mates'.

    A mate's error is computed from the trees for which both rows are out of bag, as it
    would otherwise leak the row's own target. Only products between different trees are
    summed, so that the noise of a small forest cancels.
    """
    n_outputs = np.int64(outputs.max()) + 1
    trees = np.empty(mates.shape[1], np.uint32)
    r, d, guess = np.zeros(n_outputs), np.zeros(n_outputs), np.zeros(n_outputs)
    for row in range(start, stop):
        n_out = 0
        for t in range(mates.shape[1]):
            trees[n_out] = t
            n_out += int(mates[row, t] >= 0)
        r[:], d[:] = 0, 0
        n, rr, rd, dd = 0, 0.0, 0.0, 0.0
        for t in range(n_out):
            mate, n_both = mates[row, trees[t]], 0
            guess[:] = 0
            for u in range(n_out):
                other = mates[mate, trees[u]]
                if other >= 0:
                    guess[outputs[other]] += targets[other]
                    n_both += 1
            if n_both == 0:
                continue
            n += 1
            for c in range(n_outputs):
                theirs = targets[mate] * (c == outputs[mate])
                own_error = targets[row] * (c == outputs[row]) - theirs
                mate_error = theirs - guess[c] / n_both
                rr += 2 * own_error * r[c]
                rd += own_error * d[c] + mate_error * r[c]
                dd += 2 * mate_error * d[c]
                r[c] += own_error
                d[c] += mate_error
        products[row, 0], products[row, 1], products[row, 2] = rr, rd, dd
        products[row] /= max(n * (n - 1), 1)
