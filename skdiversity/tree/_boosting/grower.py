"""Grow one tree, best leaf first, on binned rows and their gradients.

A row has a gradient g and a Hessian h for each output. A leaf with sums G and H lowers
the loss by G² / (H + l2) / 2 in each output that it holds. A split is worth what it
adds to that, less the price of what it adds to the file.

Under monotone constraints, a leaf's value is bounded by those of the leaves that lie
before and after it along a constrained feature, and a split is worth what it gains
within those bounds.

numba leaves out the code for an argument that is None: the loops over ``n_outputs`` if
there is one, the search for sets without categories, and ``order`` without constraints.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from skdiversity._core.jit import helper, inline, intrinsic, lean_kernel

LANES = 8  # rows of several outputs are padded to a multiple of this many numbers
L2 = 1.0
# How a feature's bins may be divided. Its last bin is that of missing values. Among
# categories, the one before is that of all levels without a bin, and always goes left.
ORDERED, ORDERED_OR_MISSING, CATEGORIES = range(3)


class Prices(NamedTuple):
    """What splits cost, in units of the loss."""

    features: np.ndarray  # of using each feature at all
    bins: np.ndarray  # of the threshold above each bin, or of naming each level
    sets: np.ndarray  # of a new set of each feature's levels
    members: np.ndarray  # and of each level in it
    known_features: np.ndarray  # the sets in use, which are free: their features,
    known_sets: np.ndarray  # and which of their bins go right


class Splits(NamedTuple):
    """Split s sends the rows of leaf ``parents[s]`` to leaf s + 1 if ``right``."""

    parents: np.ndarray
    features: np.ndarray
    right: np.ndarray  # (n_splits, most bins)
    gains: np.ndarray
    sums: np.ndarray  # of the gradients in each leaf


class Order(NamedTuple):
    """Monotone constraints, and what they ask of the leaves of one tree."""

    signs: np.ndarray  # of each feature: 1 for increasing, -1 for decreasing, or 0
    reach: np.ndarray  # (n_leaves, all bins): which bins a leaf's rows can be in
    # (n_leaves, n_leaves): 1 + the feature along which a must not exceed b, or 0
    below: np.ndarray

    @classmethod
    def of_root(
        cls, signs: np.ndarray, offsets: np.ndarray, kinds: np.ndarray, n_leaves: int
    ) -> "Order":
        """Return the order of a tree that has no split yet; empty if there is none."""
        n_leaves *= bool(signs.any())
        reach = np.ones((n_leaves, offsets[-1]), bool)
        reach[:, offsets[1:][kinds == ORDERED] - 1] = False  # missing is some number
        return cls(signs, reach, np.zeros((n_leaves, n_leaves), np.int32))


_LEAF = np.dtype(
    [
        ("start", np.intp),  # the leaf's rows are rows[start:stop]
        ("stop", np.intp),
        ("slot", np.intp),  # of its histogram
        ("searched", np.intp),  # whether the next two are those of its best split
        ("gain", np.float64),
        ("feature", np.intp),
        ("value", np.float64),  # and its bounds, under monotone constraints
        ("low", np.float64),
        ("high", np.float64),
    ],
    align=True,
)


class _Scratch(NamedTuple):
    """Room for the search of one leaf's best split."""

    total: np.ndarray  # the sums of the leaf's gradients,
    part: np.ndarray  # and of some of its bins
    effects: np.ndarray  # two numbers for each bin of a feature
    ranked: np.ndarray  # a feature's bins, in order


def _vector_adder(width: int) -> Any:
    """Return ``add(total, i, part, j)``: total[i : i + width] += part[j : j + width].

    numba vectorises no loop that is as short as these.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), width)
        places = []
        for at in (0, 2):
            array = context.make_array(signature.args[at])
            start = array(context, builder, arguments[at]).data
            place = builder.gep(start, [arguments[at + 1]])
            places.append(builder.bitcast(place, vector.as_pointer()))
        total, part = (builder.load(place, align=4) for place in places)
        builder.store(builder.fadd(total, part), places[0], align=4)

    def lower(typing_context: Any, total: Any, i: Any, part: Any, j: Any) -> Any:
        return types.void(total, types.intp, part, types.intp), generate

    def add(total: np.ndarray, i: int, part: np.ndarray, j: int) -> None:
        total.ravel()[i : i + width] += part.ravel()[j : j + width]

    return intrinsic(lower, add)


_add_pair, _add_lanes = _vector_adder(2), _vector_adder(LANES)


def grow_tree(
    bins: np.ndarray,
    offsets: np.ndarray,
    kinds: np.ndarray,
    gradients: np.ndarray,
    n_outputs: int | None,
    n_kept: int,
    prices: Prices,
    least_gain: float,
    order: Order,
    histograms: np.ndarray,
    splits: Splits,
    leaves: np.ndarray,
) -> int:
    """Fill ``splits`` while they pay, and each row's leaf; return how many there are.

    ``gradients`` is float32, with g and h of each output side by side. Feature j has
    the places ``offsets[j]:offsets[j + 1]`` in a histogram, and there is room for one
    histogram a leaf. A leaf holds values for its ``n_kept`` best outputs.
    """
    n_leaves, most_bins = len(splits.parents) + 1, splits.right.shape[1]
    tips = np.zeros(n_leaves, (np.record, _LEAF))
    tips["stop"], tips["slot"] = len(bins), np.arange(n_leaves)
    tips["low"], tips["high"] = -np.inf, np.inf
    total, part = np.empty((2, gradients.shape[1]))
    effects, ranked = np.empty((2, most_bins)), np.empty(most_bins, np.intp)
    return _grow(
        bins,
        offsets,
        kinds,
        gradients,
        n_outputs,
        n_kept,
        prices[:2],
        prices if (kinds == CATEGORIES).any() else None,
        least_gain,
        order if len(order.below) else None,
        histograms,
        splits,
        leaves,
        tips,
        np.zeros((n_leaves, most_bins), bool),
        *_row_lists(len(bins)),
        _Scratch(total, part, effects, ranked),
    )


def find_leaves(
    bins: np.ndarray, parents: np.ndarray, features: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """Return each row's leaf in a tree whose splits are given as in ``Splits``."""
    tips = np.zeros(len(parents) + 1, (np.record, _LEAF))
    tips["stop"][0], leaves = len(bins), np.empty(len(bins), np.uint8)
    _descend(bins, parents, features, right, tips, *_row_lists(len(bins)), leaves)
    return leaves


def _row_lists(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(n_rows, dtype=np.uint32), np.empty(n_rows, np.uint32)


@lean_kernel
def _grow(
    bins: np.ndarray,
    offsets: np.ndarray,
    kinds: np.ndarray,
    gradients: np.ndarray,
    n_outputs: int | None,
    n_kept: int,
    prices: tuple[np.ndarray, np.ndarray],
    set_prices: Prices | None,
    least_gain: float,
    order: Order | None,
    histograms: np.ndarray,
    splits: Splits,
    leaves: np.ndarray,
    tips: np.ndarray,
    right: np.ndarray,
    rows: np.ndarray,
    spare: np.ndarray,
    scratch: _Scratch,
) -> int:
    """``tips`` describes each leaf, and ``right`` has the bins of its best split."""
    count: Any = np.intp(0)  # a plain 0 would compile its callees twice
    _fill_histogram(bins, offsets, gradients, n_outputs, rows, histograms[0])
    while count < len(tips) - 1:
        parent: Any = np.intp(0)
        for leaf in range(count + 1):
            tip = tips[leaf]
            if not tip.searched:
                _best_split(
                    histograms[tip.slot],
                    offsets,
                    kinds,
                    n_outputs,
                    n_kept,
                    prices,
                    set_prices,
                    order,
                    scratch,
                    tip,
                    right[leaf],
                )
            parent = leaf if tip.gain > tips[parent].gain else parent
        old = tips[parent]
        if order is not None and _update_bounds(order.below, tips, parent):
            old.searched = False  # its neighbours have split since
            continue
        if old.gain <= least_gain:
            break
        splits.parents[count], splits.features[count] = parent, old.feature
        splits.gains[count] = old.gain
        for b in range(right.shape[1]):
            splits.right[count, b] = right[parent, b]
        count += 1

        new, old.searched = tips[count], False
        _partition(bins, old.feature, right[parent], old, new, rows, spare)
        # The smaller child is counted, and the larger is the rest of its parent.
        whole, part, smaller = histograms[old.slot], histograms[count], new
        if old.stop - old.start < new.stop - new.start:
            old.slot, new.slot, smaller = count, old.slot, old
        own = rows[smaller.start : smaller.stop]
        _fill_histogram(bins, offsets, gradients, n_outputs, own, part)
        _subtract(whole, part)
        if order is not None:
            divide_order(order, offsets, parent, count, old.feature, right[parent])
            for tip in (old, new):
                _add_bins(scratch.total, histograms[tip.slot], offsets[1])
                g, h = scratch.total[0], scratch.total[1]
                tip.value = _value(g, h, old.low, old.high)
            for leaf in (parent, count):
                _update_bounds(order.below, tips, leaf)

    for leaf in range(count + 1):
        _add_bins(splits.sums[leaf], histograms[tips[leaf].slot], offsets[1])
    _mark_leaves(tips[: count + 1], rows, leaves)
    return count


@lean_kernel
def divide_order(
    order: Order,
    offsets: np.ndarray,
    parent: int,
    new: int,
    feature: int,
    right: np.ndarray,
) -> None:
    """Update ``order`` for a split that moves rows from leaf ``parent`` to ``new``.

    Two leaves are in order if a split on a constrained feature parted them, and a row
    can get from one to the other by a change in that feature alone.
    """
    signs, reach, below = order
    start, missing = offsets[feature], offsets[feature + 1] - 1
    for place in range(reach.shape[1]):
        reach[new, place] = reach[parent, place]
    for place in range(start, missing + 1):
        reach[parent if right[place - start] else new, place] = False
    for other in range(new):
        below[new, other], below[other, new] = (
            below[parent, other],
            below[other, parent],
        )
    if signs[feature] > 0:
        below[parent, new] = feature + 1
    elif signs[feature] < 0:
        below[new, parent] = feature + 1
    for leaf in (parent, new):
        for other in range(new + 1):
            along = max(below[leaf, other], below[other, leaf]) - 1
            if along < 0:
                continue
            holds = False
            for place in range(start, missing + 1):
                if reach[leaf, place]:
                    holds |= (
                        place < missing if along == feature else reach[other, place]
                    )
            if not holds:
                below[leaf, other] = below[other, leaf] = 0


@helper
def _update_bounds(below: np.ndarray, tips: np.ndarray, leaf: int) -> bool:
    """Set the least and the greatest value of a leaf, and tell whether they changed."""
    low, high, tip = -np.inf, np.inf, tips[leaf]
    for other in range(len(tips)):
        if below[other, leaf]:
            low = max(low, tips[other].value)
        if below[leaf, other]:
            high = min(high, tips[other].value)
    changed = low != tip.low or high != tip.high
    tip.low, tip.high = low, high
    return changed


@lean_kernel
def _descend(
    bins: np.ndarray,
    parents: np.ndarray,
    features: np.ndarray,
    right: np.ndarray,
    tips: np.ndarray,
    rows: np.ndarray,
    spare: np.ndarray,
    leaves: np.ndarray,
) -> None:
    for s in range(len(parents)):
        old, new = tips[parents[s]], tips[s + 1]
        _partition(bins, features[s], right[s], old, new, rows, spare)
    _mark_leaves(tips, rows, leaves)


@helper
def _mark_leaves(tips: np.ndarray, rows: np.ndarray, leaves: np.ndarray) -> None:
    for leaf in range(len(tips)):
        for row in rows[tips[leaf].start : tips[leaf].stop]:
            leaves[row] = leaf


@helper
def _subtract(whole: np.ndarray, part: np.ndarray) -> None:
    for i in range(whole.size):
        whole.flat[i] -= part.flat[i]


@helper
def _partition(
    bins: np.ndarray,
    feature: int,
    right: np.ndarray,
    old: Any,
    new: Any,
    rows: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Move the old leaf's rows that go right to the new one, keeping their order."""
    own, n_left, n_right = rows[old.start : old.stop], np.uint64(0), np.uint64(0)
    for row in own:
        goes = np.uint64(right[bins[row, np.uint64(feature)]])
        own[n_left] = spare[n_right] = row
        n_left += np.uint64(1) - goes
        n_right += goes
    for i in range(n_right):
        own[n_left + np.uint64(i)] = spare[i]
    new.stop = old.stop
    new.start = old.stop = old.start + np.intp(n_left)


@helper
def _fill_histogram(
    bins: np.ndarray,
    offsets: np.ndarray,
    gradients: np.ndarray,
    n_outputs: int | None,
    rows: np.ndarray,
    histogram: np.ndarray,
) -> None:
    histogram.fill(0)
    width = gradients.shape[1]
    for row in rows:
        for feature in range(bins.shape[1]):
            place = offsets[feature] + bins[row, feature]
            if n_outputs is None:
                _add_pair(histogram, 2 * place, gradients, 2 * row)
            else:
                for at in range(0, width, LANES):
                    _add_lanes(
                        histogram, width * place + at, gradients, width * row + at
                    )


@helper
def _worth(left: np.ndarray, total: np.ndarray, k: int, n_kept: int) -> float:
    """Return the fall in loss from two leaves: ``left``, and the rest of ``total``."""
    summed = first = second = other_first = other_second = 0.0
    for c in range(k):
        g, h = left[2 * c], left[2 * c + 1]
        one = g * g / (abs(h) + L2)
        g, h = total[2 * c] - g, total[2 * c + 1] - h
        other = g * g / (abs(h) + L2)
        summed += one + other
        if k > 1:
            first, second = max(first, one), max(second, min(first, one))
            other_second = max(other_second, min(other_first, other))
            other_first = max(other_first, other)
    if k == 1:
        return summed / 2
    return (first + other_first + (n_kept - 1) * (second + other_second)) / 2


@helper
def _value(g: float, h: float, low: float, high: float) -> float:
    return min(max(-g / (abs(h) + L2), low), high)


@helper
def _bounded_worth(
    left: np.ndarray, total: np.ndarray, sign: int, low: float, high: float
) -> float:
    """Return ``_worth`` for one output and values within bounds, in a given order."""
    g, h = total[0] - left[0], abs(total[1] - left[1])
    a, b = _value(left[0], left[1], low, high), _value(g, h, low, high)
    if sign * (b - a) < 0:
        return -np.inf
    return -a * (left[0] + a * (abs(left[1]) + L2) / 2) - b * (g + b * (h + L2) / 2)


@inline
def _add_bin(sums: np.ndarray, histogram: np.ndarray, place: int, k: int) -> None:
    for i in range(2 * k):
        sums[i] += histogram[np.uint64(place), i]


@helper
def _add_bins(sums: np.ndarray, histogram: np.ndarray, n_bins: int) -> None:
    """Set ``sums`` to those of the first bins."""
    for i in range(len(sums)):
        total = 0.0
        for place in range(n_bins):
            total += histogram[place, i]
        sums[i] = total


@helper
def _best_split(
    histogram: np.ndarray,
    offsets: np.ndarray,
    kinds: np.ndarray,
    n_outputs: int | None,
    n_kept: int,
    prices: tuple[np.ndarray, np.ndarray],
    set_prices: Prices | None,
    order: Order | None,
    scratch: _Scratch,
    tip: Any,
    right: np.ndarray,
) -> None:
    """Give a leaf the net gain and feature of its best split, and fill ``right``."""
    total, left = scratch.total, scratch.part
    feature_prices, bin_prices = prices
    k = 1 if n_outputs is None else n_outputs
    _add_bins(total, histogram, offsets[1])
    left.fill(0)
    unsplit = best = _set_worth(left, total, k, n_kept, tip)
    best_feature, best_cut, best_missing_left = 0, -1, 0

    for feature in range(len(kinds)):
        start, missing = offsets[feature], offsets[feature + 1] - 1
        price = feature_prices[feature]
        if set_prices is not None and kinds[feature] == CATEGORIES:
            own, floor = histogram[start : missing + 1], best + price
            worth = _best_set(
                own, feature, start, k, n_kept, set_prices, floor, scratch, tip, right
            )
            if worth > floor:
                best, best_feature, best_cut = worth - price, feature, -1
            continue
        for missing_left in range(1 + (kinds[feature] == ORDERED_OR_MISSING)):
            left.fill(0)
            if missing_left:
                _add_bin(left, histogram, missing, k)
            for place in range(start, missing - missing_left):
                _add_bin(left, histogram, place, k)
                worth = _worth(left, total, k, n_kept)
                worth -= price + bin_prices[np.uint64(place)]
                if order is not None and worth > best:
                    sign = order.signs[feature] * (place < missing - 1)
                    if sign or tip.low > -np.inf or tip.high < np.inf:
                        worth = _bounded_worth(left, total, sign, tip.low, tip.high)
                        worth -= price + bin_prices[np.uint64(place)]
                if worth > best:
                    best, best_feature = worth, feature
                    best_cut, best_missing_left = place - start, missing_left

    if best_cut >= 0:
        missing = offsets[best_feature + 1] - offsets[best_feature] - 1
        for b in range(missing):
            right[b] = b > best_cut
        right[missing] = not best_missing_left
    tip.gain, tip.feature, tip.searched = best - unsplit, best_feature, True


@helper
def _set_worth(
    part: np.ndarray, total: np.ndarray, k: int, n_kept: int, tip: Any
) -> float:
    if tip.low > -np.inf or tip.high < np.inf:
        return _bounded_worth(part, total, 0, tip.low, tip.high)
    return _worth(part, total, k, n_kept)


@helper
def _best_set(
    histogram: np.ndarray,
    feature: int,
    start: int,
    k: int,
    n_kept: int,
    prices: Prices,
    best: float,
    scratch: _Scratch,
    tip: Any,
    right: np.ndarray,
) -> float:
    """Mark in ``right`` a set of levels that is worth more than ``best``, if any is.

    The sets tried are those in use, and the lighter ends of the levels in the order
    of their effect on one output. Unseen levels so go with the greater part. Where some
    rows have unseen levels, all the levels but one such end are tried too.
    """
    total, part, both, ranked = scratch
    n_bins, unseen = len(histogram), len(histogram) - 2
    naming, member = prices.bins[start:], prices.members[feature]
    for known in range(len(prices.known_features)):
        if prices.known_features[known] == feature:
            part.fill(0)
            for b in range(n_bins):
                if prices.known_sets[known, b]:
                    _add_bin(part, histogram, b, k)
            worth = _set_worth(part, total, k, n_kept, tip)
            if worth > best:
                best = worth
                for b in range(n_bins):
                    right[b] = prices.known_sets[known, b]

    # The output that the levels tell most about. A level's effect is shrunk by what
    # it costs, so that those not worth naming stand in the middle.
    effects, keys, most, output = both[0], both[1], 0.0, 0
    for c in range(k):
        mean, spread = total[2 * c] / (abs(total[2 * c + 1]) + L2), 0.0
        for b in range(n_bins):
            h = abs(histogram[b, 2 * c + 1])
            g = histogram[b, 2 * c] - mean * h
            excess = max(abs(g) - np.sqrt((member + naming[b]) * h) / 2, 0.0)
            keys[b] = np.sign(g) * excess / (h + L2) * (h > 1e-3) * (b != unseen)
            spread += excess * abs(keys[b])
        if spread > most:
            most, output, effects, keys = spread, c, keys, effects
    G, H = histogram[:, 2 * output], histogram[:, 2 * output + 1]
    mean = total[2 * output] / (abs(total[2 * output + 1]) + L2)
    lead = np.sign(G[unseen] - mean * H[unseen])

    # Ends 0 and 1 are named. End 2 starts at the unseen levels, and the rest are named.
    for end in range(0 if most else 2, 3 if H[unseen] > 1e-3 else 2):
        inverse, count, size, price = end == 2, 0, 0, prices.sets[feature]
        for b in range(n_bins):
            if H[b] > 1e-3 if inverse else effects[b] != 0:
                ranked[count], keys[b] = b, (1 - 2 * end) * effects[b]
                count += 1
                if inverse:
                    keys[b] = -lead * (G[b] - mean * H[b]) / (H[b] + L2)
                    price += member + naming[b]
        keys[unseen] = -np.inf
        _sort(ranked[:count], keys)
        part.fill(0)
        for i in range(count - inverse):
            _add_bin(part, histogram, ranked[i], k)
            if not inverse and part[2 * output + 1] > 0.6 * total[2 * output + 1]:
                break
            price += (1 - 2 * inverse) * (member + naming[ranked[i]])
            worth = _set_worth(part, total, k, n_kept, tip) - price
            if worth > best:
                best, size = worth, i + 1
        if size:
            right.fill(False)
            for i in range(count):
                right[ranked[i]] = (i < size) != inverse
    return best


@helper
def _sort(items: np.ndarray, keys: np.ndarray) -> None:
    """Order items by their keys, then by themselves, with Shell's sort.

    numba takes seconds to compile its own sorts and heaps.
    """
    gap = len(items)
    while gap > 1:
        gap = gap // 3 + 1
        for i in range(gap, len(items)):
            item, j = items[i], i
            while j >= gap:
                other = items[j - gap]
                if (keys[other], other) < (keys[item], item):
                    break
                items[j] = other
                j -= gap
            items[j] = item
