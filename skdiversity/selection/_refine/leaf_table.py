"""The leaves that some rows reach in every tree, and sums over those leaves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skdiversity._core.jit import kernel


@dataclass(frozen=True, eq=False)
class LeafTable:
    """A booster on some rows: ``raw[score] = sum of values[leaves[tree]]``.

    A round is a few terms, each of which is one tree's share of one score. A tree whose
    leaves hold every score makes a term for each. Raw scores, and everything else with
    a value for each row, have the shape (n_scores, n_rows).

    Attributes
    ----------
    leaves : ndarray of shape (n_trees, n_rows)
    trees : ndarray of shape (n_rounds, n_terms)
        Each term's row in ``leaves``.
    scores : ndarray of shape (n_terms,)
        The score that each term of a round adds to.
    values : ndarray of shape (n_rounds, n_terms, n_leaves)
        The booster's own leaves, less each term's mean, and padded with zeros.
    offset : ndarray of shape (n_scores,)
        The booster's raw score, less the part that ``values`` account for.
    """

    leaves: np.ndarray
    trees: np.ndarray
    scores: np.ndarray
    values: np.ndarray
    offset: np.ndarray

    @classmethod
    def of(cls, booster: Any, leaves: np.ndarray) -> "LeafTable":
        """Return the table of a booster's trees on rows that reach these leaves."""
        trees = np.array(booster.rounds)
        if booster.trees[0].score is None:
            scores = np.tile(np.arange(booster.n_scores), trees.shape[1])
            trees, columns = trees.repeat(booster.n_scores, axis=1), scores
        else:
            scores = np.array([booster.trees[tree].score for tree in trees[0]])
            columns = np.zeros_like(scores)
        values = np.zeros((*trees.shape, max(len(t.values) for t in booster.trees)))
        means, offset = [tree.mean() for tree in booster.trees], booster.offset.copy()
        for (number, term), tree in np.ndenumerate(trees):
            own, mean = booster.trees[tree].values, means[tree][columns[term]]
            values[number, term, : len(own)] = own[:, columns[term]] - mean
            offset[scores[term]] += mean
        return cls(leaves, trees, scores, values, offset)

    def __len__(self) -> int:
        return len(self.trees)

    def sums(self, rounds: Any, per_row: np.ndarray) -> np.ndarray:
        """Return the sum of ``per_row`` in each leaf of some rounds."""
        trees = self.trees[rounds]
        sums = np.zeros((*trees.shape, self.values.shape[2]))
        _sum_by_leaf(self.leaves, trees, self.scores, per_row, sums)
        return sums

    def add(self, rounds: Any, values: np.ndarray, raw: np.ndarray) -> None:
        """Add to ``raw`` what some rounds give with these ``values``."""
        _add_leaves(self.leaves, self.trees[rounds], self.scores, values, raw)

    def raw(self, rounds: Any, values: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Return the raw score of some rounds with these ``values`` and ``offset``."""
        raw = np.repeat(offset[:, None], self.leaves.shape[1], axis=1)
        self.add(rounds, values, raw)
        return raw

    def full_raw(self) -> np.ndarray:
        """Return the whole booster's raw score."""
        return self.raw(slice(None), self.values, self.offset)

    def to_trees(self, booster: Any, number: int, values: np.ndarray) -> list[Any]:
        """Turn the ``values`` of one round into those of its trees, for the booster."""
        trees = booster.rounds[number]
        each = zip(trees, np.split(values, len(trees)), strict=True)
        return [own.T[: len(booster.trees[tree].values)] for tree, own in each]


@kernel
def _sum_by_leaf(
    leaves: np.ndarray,
    trees: np.ndarray,
    scores: np.ndarray,
    per_row: np.ndarray,
    out: np.ndarray,
) -> None:
    # Consecutive rows often share a leaf. Four partial sums let the additions overlap.
    sums = np.zeros((out.shape[2], 4))
    for number in range(trees.shape[0]):
        for term in range(trees.shape[1]):
            reached, source = leaves[trees[number, term]], per_row[scores[term]]
            for row in range(len(reached)):
                sums[reached[row], row & 3] += source[row]
            for leaf in range(len(sums)):
                for part in range(4):
                    out[number, term, leaf] += sums[leaf, part]
                    sums[leaf, part] = 0


@kernel
def _add_leaves(
    leaves: np.ndarray,
    trees: np.ndarray,
    scores: np.ndarray,
    values: np.ndarray,
    raw: np.ndarray,
) -> None:
    for number in range(trees.shape[0]):
        for term in range(trees.shape[1]):
            reached, own = leaves[trees[number, term]], values[number, term]
            total = raw[scores[term]]
            for row in range(len(reached)):
                total[row] += own[reached[row]]
