"""Candidate splits for a compact model's trees, and the binning that they define."""

from dataclasses import dataclass

import numpy as np

from skdiversity._core.memory import batches
from skdiversity.tree._boosting.grower import (
    CATEGORIES,
    ORDERED,
    ORDERED_OR_MISSING,
    Order,
    divide_order,
)
from skdiversity.tree._format.bits import BitWriter
from skdiversity.tree._format.thresholds import shortest_between
from skdiversity.tree._model.columns import CATEGORY, Columns
from skdiversity.tree._model.trees import Condition

_MAX_LEVELS = 4096  # rarer categories of a column are treated as unseen
_THRESHOLD_BITS = 6.0


@dataclass(frozen=True, eq=False)
class Split:
    """A condition as the grower knows it: which bins of which feature go right."""

    feature: int
    right: np.ndarray
    condition: Condition
    places: np.ndarray  # global indices of the bins whose thresholds or names it needs


class Candidates:
    """The cheaply encoded thresholds, or the categories, of each used column.

    ``values`` are rows as ``columns.encode`` returns them. Feature j is the j-th used
    column, and has the global bin indices ``offsets[j]:offsets[j + 1]``. ``bits`` is
    the approximate size in the file of each bin's upper threshold or category name.

    A missing number is imputed with its feature's entry in ``stand_ins``. If that is
    NaN, each split learns where missing values go. ``signs`` are the features' monotone
    constraints.
    """

    def __init__(
        self,
        columns: Columns,
        values: np.ndarray,
        max_bins: int,
        stand_ins: np.ndarray,
        signs: np.ndarray,
    ) -> None:
        self.columns, self.positions = columns, list(columns.read)
        self.edges: list[np.ndarray] = []  # thresholds, or the codes of the levels
        self.stand_ins, self.signs = stand_ins, signs
        self.kinds = np.empty(len(self.positions), np.intp)
        self._splits: dict[tuple[int, bytes], Split] = {}
        bits: list[float] = []
        for feature, column in enumerate(columns.read.values()):
            own = values[:, feature].astype(np.float64)
            if column.kind == CATEGORY:
                codes, counts = np.unique(own[own >= 0], return_counts=True)
                edges = np.sort(codes[np.argsort(-counts, kind="stable")[:_MAX_LEVELS]])
                self.kinds[feature] = CATEGORIES
                bits += [7 + 6 * len(column.categories[int(code)]) for code in edges]
            else:
                finite = np.sort(own[np.isfinite(own)])
                edges = _thresholds(finite, max_bins)
                missing = np.isnan(stand_ins[feature])
                self.kinds[feature] = ORDERED_OR_MISSING if missing else ORDERED
                bits += [_THRESHOLD_BITS] * len(edges)
            self.edges.append(edges)
            bits += [0, 0]
        self.bits = np.array(bits, np.float64)
        self.sizes = np.array([len(edges) + 2 for edges in self.edges])
        self.offsets = np.append(0, np.cumsum(self.sizes))

    def bin(self, values: np.ndarray) -> np.ndarray:
        """Return the bins of encoded rows."""
        bins = np.empty(values.shape, np.uint16)
        for rows in batches(len(values), 8 * values.shape[1]):
            for feature, edges in enumerate(self.edges):
                own = values[rows, feature]
                if self.kinds[feature] == ORDERED:
                    own = np.where(np.isnan(own), self.stand_ins[feature], own)
                found = np.searchsorted(edges, own)
                if self.kinds[feature] == CATEGORIES:
                    found[np.append(edges, np.nan)[found] != own] = len(edges)
                bins[rows, feature] = np.where(np.isnan(own), len(edges) + 1, found)
        return bins

    def root_order(self, n_leaves: int) -> Order:
        """Return the initial constraints for a tree of up to ``n_leaves`` leaves."""
        return Order.of_root(self.signs, self.offsets, self.kinds, n_leaves)

    def leaf_order(self, parents: np.ndarray, splits: list[Split]) -> np.ndarray:
        """Return which leaves of a tree must not exceed which, as a square table."""
        order = self.root_order(len(splits) + 1)
        for s, split in enumerate(splits):
            right = split.right.copy()  # writable, as the kernel is compiled for that
            divide_order(order, self.offsets, parents[s], s + 1, split.feature, right)
        return order.below

    def name_bits(self, named: np.ndarray) -> int:
        """Return the size in bits of the category names among these bins."""
        out = BitWriter()
        for feature in np.flatnonzero(self.kinds == CATEGORIES):
            edges, start = self.edges[feature], self.offsets[feature]
            levels = self.columns.read[self.positions[feature]].categories
            codes = edges[named[start : start + len(edges)]]
            out.texts(levels[int(code)] for code in codes)
        return len(out)

    def split(self, feature: int, right: np.ndarray) -> Split:
        """Return the split that sends these bins right, cached so that it is unique."""
        right = right[: self.sizes[feature]]
        if (key := (feature, right.tobytes())) not in self._splits:
            self._splits[key] = self._make_split(feature, np.frombuffer(key[1], bool))
        return self._splits[key]

    def _make_split(self, feature: int, right: np.ndarray) -> Split:
        edges, position = self.edges[feature], self.positions[feature]
        named, missing_right = right[: len(edges)], bool(right[-1])
        if self.kinds[feature] == CATEGORIES:
            codes = tuple(edges[named].astype(int).tolist())
            condition = Condition(position, np.inf, missing_right, codes)
            places = np.flatnonzero(named)
        else:
            places = np.flatnonzero(~right[:-1])[-1:]
            threshold = np.append(edges, np.inf)[places].item()
            if self.kinds[feature] == ORDERED:
                missing_right = bool(threshold < self.stand_ins[feature])
            condition = Condition(position, threshold, missing_right)
        return Split(feature, right, condition, self.offsets[feature] + places)


def _thresholds(values: np.ndarray, max_bins: int) -> np.ndarray:
    """Return thresholds between sorted values: in each gap, if there are few."""
    distinct = np.unique(values)
    with np.errstate(over="ignore"):
        single = np.unique(distinct.astype(np.float32)).astype(np.float64)
    # The C and ONNX exports are simplest in float32, so use float64 only if float32
    # merges too many values.
    in_single = np.isfinite(single).all() and (
        len(single) >= min(0.9 * len(distinct), 4 * max_bins)
    )
    distinct = single if in_single else distinct
    if len(distinct) > max_bins:
        # Quantiles follow the data, and even steps keep some thresholds in a long tail.
        places = np.linspace(0, len(values) - 1, max_bins * 3 // 4).astype(np.intp)
        steps = np.linspace(distinct[0], distinct[-1], max_bins // 4)
        wanted = np.searchsorted(distinct, np.append(values[places], steps))
        distinct = distinct[np.unique(wanted.clip(max=len(distinct) - 1))]
    low, high = distinct[:-1], distinct[1:]
    margin = high / 4 - low / 4
    if (distinct == np.round(distinct)).all():
        margin = np.floor(margin)
    thresholds = shortest_between(low + margin, np.maximum(high - margin, low + margin))
    if in_single:
        rounded = thresholds.astype(np.float32)
        thresholds = np.where(rounded < high, rounded, low)
    return np.unique(thresholds)
