"""Estimate the size in bits of a set of trees, and of each additional split."""

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from skdiversity.tree._boosting.candidates import Candidates, Split
from skdiversity.tree._boosting.grower import CATEGORIES, Prices, find_leaves
from skdiversity.tree._boosting.leaves import LeafValues

# Approximate sizes in bits. Errors in them cost a little accuracy, but cannot make the
# file exceed the budget.
TREE_BITS, _FEATURE_BITS, _SET_BITS, _CONDITION_BITS = 6, 25, 12, 6


class GrownTree(NamedTuple):
    """A tree, with the typical gain of its last splits."""

    parents: np.ndarray
    splits: list[Split]
    leaves: LeafValues
    last_gain: float

    @property
    def n_leaves(self) -> int:
        return len(self.splits) + 1

    def find_leaves(self, bins: np.ndarray) -> np.ndarray:
        """Return the leaf of each binned row."""
        features = np.array([split.feature for split in self.splits], np.intp)
        return find_leaves(bins, self.parents, features, _stack(self.splits))


def _stack(splits: Collection[Split]) -> np.ndarray:
    """Return which bins go right, with a row for each split."""
    width = max((len(split.right) for split in splits), default=0)
    right = np.zeros((len(splits), width), bool)
    for row, split in zip(right, splits, strict=True):
        row[: len(split.right)] = split.right
    return right


class Usage:
    """Count the conditions that the trees use, which share one table in the file."""

    def __init__(self, candidates: Candidates, n_outputs: int) -> None:
        self.candidates, self.n_outputs = candidates, n_outputs
        self.uses: Counter[Split] = Counter()
        self.sets: dict[Split, Any] = {}  # as an ordered set
        self.bin_uses = np.zeros(candidates.offsets[-1], np.intp)
        self.ordered = np.repeat(candidates.kinds != CATEGORIES, candidates.sizes)
        self.n_splits, self.n_leaves, self.leaf_bits = 0, 0, 0.0

    def count(self, tree: GrownTree, sign: int) -> None:
        """Add a tree to the counts if ``sign`` is 1, or remove it if -1."""
        self.n_splits += sign * len(tree.splits)
        self.n_leaves += sign * tree.n_leaves
        self.leaf_bits += sign * tree.n_leaves * tree.leaves.bits(self.n_outputs)
        for split in tree.splits:
            self.uses[split] += sign
            if self.uses[split] == (sign > 0):  # its first use, or its last
                self.bin_uses[split.places] += sign
                if sign < 0:
                    del self.uses[split]
                    self.sets.pop(split, None)
                elif self.candidates.kinds[split.feature] == CATEGORIES:
                    self.sets[split] = None

    def split_bits(self) -> float:
        """Return the bits that encode a split's position and its table index."""
        return 2 + np.log2(max(len(self.uses), 4))

    def bits(self) -> float:
        """Return the bits of all the trees, and of their table."""
        table = float(self.candidates.bits @ (self.bin_uses > 0))
        table += _SET_BITS * len(self.sets)
        headers = TREE_BITS * (self.n_leaves - self.n_splits)
        return headers + self.n_splits * self.split_bits() + self.leaf_bits + table

    def added_bits(self, tree: GrownTree) -> float:
        """Return the bits that one more tree would add."""
        new = [split for split in dict.fromkeys(tree.splits) if split not in self.uses]
        bits = tree.n_leaves * (tree.leaves.bits(self.n_outputs) + self.split_bits())
        return bits + len(new) * (_CONDITION_BITS + self._crowding_bits())

    def new_names(self, splits: list[Split]) -> np.ndarray:
        """Return a mask of the category bins that these splits add to the file."""
        named = np.zeros_like(self.ordered)
        for split in splits:
            named[split.places] = True
        return named & ~self.ordered & (self.bin_uses == 0)

    def prices(self, bit_price: float, name_price: float) -> Prices:
        """Return the grower's penalties for items that are not yet in the file.

        A bit of a category's name costs ``name_price`` more than other bits.
        """
        candidates, crowding = self.candidates, self._crowding_bits()
        used = self.bin_uses > 0
        n_used = np.add.reduceat(used, candidates.offsets[:-1], dtype=np.intp)
        bins = bit_price * (candidates.bits + crowding * self.ordered)
        bins += name_price * candidates.bits * ~self.ordered
        # A set is a bit for each level of its column, or a list if that is shorter.
        listed = n_used > _SET_BITS
        return Prices(
            features=bit_price * _FEATURE_BITS * (n_used == 0),
            bins=bins * ~used,
            sets=bit_price * (2 + crowding + np.minimum(n_used, _SET_BITS)),
            members=bit_price * listed * np.log2(1 + n_used) * 0.7,
            known_features=np.array([split.feature for split in self.sets], np.intp),
            known_sets=_stack(self.sets),
        )

    def _crowding_bits(self) -> float:
        """Return the bits that one more condition adds to all the table's indices."""
        return self.n_splits / max(len(self.uses), 1) / np.log(2)
