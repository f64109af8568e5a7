"""Fit a sum of small trees whose file stays within a byte budget.

Trees are added, and each in turn is regrown with the others fixed (backfitting). Every
choice that enlarges the file, such as a new threshold, a category name or one more bit
per leaf, is penalised by its size in bits. The penalty per bit, ``bit_price``, is the
gain per bit of the recent trees' last splits. Leaves are quantised as they are fitted,
so other trees correct the rounding error.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skdiversity.tree._boosting.candidates import Candidates, Split
from skdiversity.tree._boosting.grower import L2, Splits, grow_tree
from skdiversity.tree._boosting.leaves import fit_values, newton_step, round_values
from skdiversity.tree._boosting.monotone import make_monotone
from skdiversity.tree._boosting.usage import TREE_BITS, GrownTree, Usage
from skdiversity.tree._model.trees import MAX_LEAVES, Tree

_SHAPE = 0.5  # leaves per tree, divided by the square root of the total leaves
_FIRST_RATE = 0.25  # learning rate of the first pass, so that no tree dominates
_TABLE_PRICE, _WIDTH_PRICE = 0.7, 0.8  # penalties, as multiples of bit_price
_NAMES_SHARE = 2 / 3  # the largest fraction of the file that category names may take
_N_KEPT = 2  # the number of classes that a leaf updates
_LEAST_GAIN = 1e-8  # the minimum gain of a split, per row
_ROWS_A_LEAF = 2  # minimum rows per leaf, counting the leaves of all the trees

Writer = Callable[[list[Tree], np.ndarray], bytes]


class _Placed(NamedTuple):
    """A tree, each row's leaf in it, and what it adds to the bias."""

    tree: GrownTree
    leaves: np.ndarray
    shift: float = 0.0


class Booster:
    """Trees and a bias, fitted to the data most recently passed to ``use_rows``.

    ``write(trees, bias)`` serialises a model, which gives its exact size.
    """

    def __init__(self, candidates: Candidates) -> None:
        self.candidates, self.bias = candidates, np.zeros(1)
        self.trees: list[GrownTree] = []
        self.bit_price = 0.0

    def without_rows(self) -> "Booster":
        """Return a copy that holds only the model."""
        twin = Booster(self.candidates)
        twin.trees, twin.bias = list(self.trees), self.bias
        twin.bit_price = self.bit_price
        return twin

    def use_rows(self, bins: np.ndarray, loss: Any) -> None:
        """Continue training on these binned rows, with a loss on their targets."""
        self.bins, self.loss = bins, loss
        self.n_kept = min(_N_KEPT, loss.n_outputs)
        self.usage = Usage(self.candidates, loss.n_outputs)
        if not self.trees:
            self.bias = loss.constant
        loss.reset(self.bias)
        trees, self.trees = self.trees, []
        self.leaves: list[np.ndarray] = []
        for index, tree in enumerate(trees):
            self._insert(index, _Placed(tree, tree.find_leaves(bins)))

    def _to_bytes(self, write: Writer) -> bytes:
        """Serialise the current model."""
        trees = [
            Tree(
                tree.parents,
                [split.condition for split in tree.splits],
                tree.leaves.integers,
                tree.leaves.step,
                tree.leaves.outputs if self.loss.n_outputs > 1 else None,
            )
            for tree in self.trees
        ]
        return write(trees, self.bias)

    def grow(self, max_bytes: int, write: Writer) -> None:
        """Add as many trees as the budget calls for, and regrow every tree once."""
        k, n_old = self.loss.n_outputs, len(self.trees)
        leaf_bits = self.n_kept * (3 + np.log2(k))
        bits = 8 * (max_bytes - len(write([], self.bias)))
        self.name_room, self.name_price = _NAMES_SHARE * bits, 0.0
        most = max(2, len(self.bins) // _ROWS_A_LEAF)
        n_leaves = np.clip(bits / (leaf_bits + 12), 1, most)
        tree_size = np.clip(_SHAPE * np.sqrt(n_leaves), 2, MAX_LEAVES / 2)
        n_trees = max(round(n_leaves / tree_size), n_old, 1)

        # Allocate more leaves to the trees whose last splits gained most.
        shares = np.ones(n_trees)
        if self.trees:
            gains = np.array([tree.last_gain for tree in self.trees])
            gains = np.sqrt(gains / np.median(gains)).clip(0.5, 2)
            sizes = gains * [tree.n_leaves for tree in self.trees]
            shares[:n_old] = (sizes / sizes.mean()).clip(0.4, 3)
        room = min(MAX_LEAVES, int(4 * tree_size))
        shape = (room, self.candidates.offsets[-1], self.loss.gradients.shape[1])
        histograms = np.empty(shape, np.float32)

        budget = 8 * (max_bytes - len(self._to_bytes(write))) + self.usage.bits()
        index = 0
        for turn in range(n_trees):
            later = self.trees[index:]
            if self.trees:
                leaf_bits = self.usage.leaf_bits / self.usage.n_leaves
            split_bits = leaf_bits + self.usage.split_bits()
            free = (
                budget - self.usage.bits() - TREE_BITS * (n_trees - turn - len(later))
            )
            free = min(free / split_bits, most - self.usage.n_splits)
            n_leaves = free + sum(len(tree.parents) + 1 for tree in later)
            n_leaves = round(n_leaves * shares[turn] / shares[turn:].sum())
            rate = 1.0 if n_old or n_trees < 3 else _FIRST_RATE
            own = histograms[: max(n_leaves, 2)]
            index += self._regrow(index, own, rate, split_bits)

    def finish(self, max_bytes: int, write: Writer) -> bytes:
        """Refit the leaves, prune splits until the file fits, and return the file."""
        self._cut_to(max_bytes, write)
        for index in range(len(self.trees)):
            old = self._remove(index)
            self._insert(index, min(old, self._refit(old), key=self._cost))
        return self._cut_to(max_bytes, write)

    def _regrow(
        self, index: int, histograms: np.ndarray, rate: float, split_bits: float
    ) -> bool:
        """Regrow the tree at ``index``, with at most one leaf per histogram.

        The old tree is kept if it is better. Return whether a tree was inserted.
        """
        options = []
        if index < len(self.trees):
            old = self._remove(index)
            if old.tree.n_leaves <= 1.25 * len(histograms) + 1:
                options.append(old)
        loss, candidates, size = self.loss, self.candidates, len(histograms) - 1
        found = Splits(
            parents=np.zeros(size, np.intp),
            features=np.zeros(size, np.intp),
            right=np.zeros((size, candidates.sizes.max()), bool),
            gains=np.zeros(size),
            sums=np.zeros((size + 1, histograms.shape[2])),
        )
        leaves = np.empty(len(self.bins), np.uint8)
        least_gain = _LEAST_GAIN * len(self.bins)
        loss.update_gradients()
        # A single set of categories can exceed the whole budget, and cannot be partly
        # pruned. So increase the penalty on category names until they fit.
        while True:
            count = grow_tree(
                self.bins,
                candidates.offsets,
                candidates.kinds,
                loss.gradients,
                None if loss.n_outputs == 1 else loss.n_outputs,
                self.n_kept,
                self.usage.prices(_TABLE_PRICE * self.bit_price, self.name_price),
                least_gain,
                candidates.root_order(size + 1),
                histograms,
                found,
                leaves,
            )
            splits = list(map(candidates.split, found.features[:count], found.right))
            new = self.usage.new_names(splits)
            named = new | (self.usage.bin_uses > 0)
            if not new.any() or candidates.name_bits(named) <= self.name_room:
                break
            worth = found.gains[:count].sum() / candidates.bits[new].sum()
            self.name_price = max(1.5 * self.name_price, worth / 16)
        last_gain = (
            np.median(found.gains[count * 2 // 3 : count]) if count else least_gain
        )
        price = max(last_gain / split_bits * rate, self.bit_price / 100)
        self.bit_price = price**0.3 * (self.bit_price or price) ** 0.7
        if count:
            sums = found.sums[: count + 1]
            outputs, values, H = fit_values(loss, leaves, sums, self.n_kept)
            self._constrain(found.parents, splits, values, H)
            shift = self._centre(rate * values, H)
            price = _WIDTH_PRICE * self.bit_price
            rounded = round_values(outputs, rate * values - shift, H, price)
            tree = GrownTree(found.parents[:count], splits, rounded, last_gain)
            options.append(_Placed(tree, leaves, shift))
        if len(options) > 1:
            options.sort(key=self._cost)
        if options:
            self._insert(index, options[0])
        return bool(options)

    def _constrain(
        self, parents: np.ndarray, splits: list[Split], values: Any, H: np.ndarray
    ) -> None:
        """Project a tree's leaf values onto the monotone constraints, in place."""
        if self.candidates.signs.any():
            below = self.candidates.leaf_order(parents, splits)
            make_monotone(values[:, 0], H[:, 0] + L2, below)

    def _centre(self, values: np.ndarray, H: np.ndarray) -> float:
        """Return the common offset of the leaves, which can be moved to the bias."""
        if self.loss.n_outputs > 1:
            return 0.0
        return float(np.average(values, weights=np.sqrt(H + 1)))

    def _cost(self, placed: _Placed) -> float:
        """Return the change in loss from adding a tree, plus its size penalty."""
        tree, leaves, shift = placed
        _, _, change = self.loss.sums(
            leaves, tree.leaves.outputs, tree.leaves.values + shift
        )
        return change.sum() + self.bit_price * self.usage.added_bits(tree)

    def _refit(self, placed: _Placed) -> _Placed:
        """Refit the leaves of a removed tree, keeping their bit width."""
        tree, leaves, _ = placed
        outputs, values = tree.leaves.outputs, tree.leaves.values
        G, H, _ = self.loss.sums(leaves, outputs, values)
        values = newton_step(self.loss, values, G, H)
        self._constrain(tree.parents, tree.splits, values, H)
        shift = self._centre(values, H)
        rounded = round_values(outputs, values - shift, H, 0, tree.leaves.width)
        return _Placed(tree._replace(leaves=rounded), leaves, shift)

    def _cut_to(self, max_bytes: int, write: Writer) -> bytes:
        """Undo the trees' last splits, the least useful first, until the file fits."""
        while len(data := self._to_bytes(write)) > max_bytes and self.trees:
            goal = self.usage.bits() - 8 * (len(data) - max_bytes)
            while self.trees and self.usage.bits() > goal:
                index = int(np.argmin([tree.last_gain for tree in self.trees]))
                (parents, splits, values, gain), leaves, _ = self._remove(index)
                if len(splits) > 1:
                    leaves[leaves == len(splits)] = parents[-1]
                    values = values._replace(
                        outputs=values.outputs[:-1], integers=values.integers[:-1]
                    )
                    gain *= (1 + 1 / len(splits)) ** 2
                    tree = GrownTree(parents[:-1], splits[:-1], values, gain)
                    self._insert(index, self._refit(_Placed(tree, leaves)))
        if not self.trees:
            self.bias = self.loss.constant
            self.loss.reset(self.bias)
            return self._to_bytes(write)
        return data

    def _remove(self, index: int) -> _Placed:
        tree, leaves = self.trees.pop(index), self.leaves.pop(index)
        self.loss.add(leaves, tree.leaves.outputs, -tree.leaves.values)
        self.usage.count(tree, -1)
        return _Placed(tree, leaves)

    def _insert(self, index: int, placed: _Placed) -> None:
        tree, leaves, shift = placed
        self.trees.insert(index, tree)
        self.leaves.insert(index, leaves)
        self.loss.add(leaves, tree.leaves.outputs, tree.leaves.values + shift)
        self.bias = self.bias + shift
        self.usage.count(tree, 1)
