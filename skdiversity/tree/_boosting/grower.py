"""Grow one tree, best leaf first, on binned rows and their gradients.

A row has a gradient g and a Hessian h for each output. A leaf with sums G and H lowers
the loss by G² / (H + l2) / 2 in each output that it holds. A split is worth what it
adds to that, less the price of what it adds to the file.

Under monotone constraints, a leaf's value is bounded by those of the leaves that lie
before and after it along a constrained feature, and a split is worth what it gains
within those bounds.

Every kernel takes ``n_outputs=None`` for a single output, which numba then compiles
apart, without the loops over outputs.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from skdiversity._core.jit import inline, intrinsic, kernel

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


@kernel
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
    n_leaves = len(splits.parents) + 1
    rows, spare = np.arange(len(bins), dtype=np.uint32), np.empty(len(bins), np.uint32)
    starts, stops = np.zeros(n_leaves, np.intp), np.full(n_leaves, len(bins))
    slots = np.arange(n_leaves)
    gains, features = np.zeros(n_leaves), np.zeros(n_leaves, np.intp)
    right = np.zeros((n_leaves, splits.right.shape[1]), np.bool_)

    values, bounds = np.zeros(n_leaves), np.empty((n_leaves, 2))
    bounds[:, 0], bounds[:, 1] = -np.inf, np.inf
    stale, monotone = np.ones(n_leaves, np.bool_), len(order.below) > 0

    _fill_histogram(bins, offsets, gradients, n_outputs, rows, histograms[0])
    parent = count = 0
    while count < n_leaves - 1:
        for leaf in range(count + 1):
            if stale[leaf]:
                sums, stale[leaf] = histograms[slots[leaf]], False
                limits = order.signs, bounds[leaf, 0], bounds[leaf, 1]
                gains[leaf], features[leaf] = _best_split(
                    sums, offsets, kinds, n_outputs, n_kept, prices, limits, right[leaf]
                )
        parent = int(gains.argmax())
        if monotone and _update_bounds(order.below, values, parent, bounds[parent]):
            stale[parent] = True  # its neighbours have split since it was looked at
            continue
        if gains[parent] <= least_gain:
            break
        splits.parents[count], splits.features[count] = parent, features[parent]
        splits.gains[count] = gains[parent]
        for b in range(right.shape[1]):
            splits.right[count, b] = right[parent, b]
        count += 1

        own = rows[starts[parent] : stops[parent]]
        n_left = _partition(bins, features[parent], right[parent], own, spare)
        stops[count] = stops[parent]
        starts[count] = stops[parent] = starts[parent] + n_left
        # The smaller child is counted, and the larger is the rest of its parent.
        whole, part = histograms[slots[parent]], histograms[count]
        if 2 * n_left < len(own):
            slots[parent], slots[count] = count, slots[parent]
        own = own[:n_left] if 2 * n_left < len(own) else own[n_left:]
        _fill_histogram(bins, offsets, gradients, n_outputs, own, part)
        _subtract(whole.reshape(-1), part.reshape(-1))
        stale[parent] = stale[count] = True
        if monotone:
            divide_order(order, offsets, parent, count, features[parent], right[parent])
            for leaf in (parent, count):
                g, h = 0.0, 0.0
                for place in range(offsets[1]):
                    g += histograms[slots[leaf], place, 0]
                    h += histograms[slots[leaf], place, 1]
                values[leaf] = _value(g, h, bounds[parent, 0], bounds[parent, 1])
            for leaf in (parent, count):
                _update_bounds(order.below, values, leaf, bounds[leaf])

    for leaf in range(count + 1):
        for place in range(offsets[1]):
            for i in range(gradients.shape[1]):
                splits.sums[leaf, i] += histograms[slots[leaf], place, i]
        for row in rows[starts[leaf] : stops[leaf]]:
            leaves[row] = leaf
    return count


@kernel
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


@kernel
def _update_bounds(
    below: np.ndarray, values: np.ndarray, leaf: int, bounds: np.ndarray
) -> bool:
    """Set the least and the greatest value of a leaf, and tell whether they changed."""
    low, high = -np.inf, np.inf
    for other in range(len(values)):
        if below[other, leaf]:
            low = max(low, values[other])
        if below[leaf, other]:
            high = min(high, values[other])
    changed = low != bounds[0] or high != bounds[1]
    bounds[0], bounds[1] = low, high
    return changed


@kernel
def find_leaves(
    bins: np.ndarray, parents: np.ndarray, features: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """Return each row's leaf in a tree whose splits are given as in ``Splits``."""
    rows, spare = np.arange(len(bins), dtype=np.uint32), np.empty(len(bins), np.uint32)
    starts = np.zeros(len(parents) + 1, np.intp)
    stops, leaves = starts + len(bins), np.empty(len(bins), np.uint8)
    for s, parent in enumerate(parents):
        own = rows[starts[parent] : stops[parent]]
        n_left = _partition(bins, features[s], right[s], own, spare)
        stops[s + 1] = stops[parent]
        starts[s + 1] = stops[parent] = starts[parent] + n_left
    for leaf in range(len(starts)):
        for row in rows[starts[leaf] : stops[leaf]]:
            leaves[row] = leaf
    return leaves


@inline
def _subtract(whole: np.ndarray, part: np.ndarray) -> None:
    for i in range(len(whole)):
        whole[i] -= part[i]


@kernel
def _partition(
    bins: np.ndarray,
    feature: int,
    right: np.ndarray,
    rows: np.ndarray,
    spare: np.ndarray,
) -> int:
    """Put the rows that go left first, in their order, and return their number."""
    n_left = n_right = np.uint64(0)
    for row in rows:
        goes = np.uint64(right[bins[row, np.uint64(feature)]])
        rows[n_left] = spare[n_right] = row
        n_left += np.uint64(1) - goes
        n_right += goes
    for i in range(n_right):
        rows[n_left + np.uint64(i)] = spare[i]
    return int(np.intp(n_left))


@kernel
def _fill_histogram(
    bins: np.ndarray,
    offsets: np.ndarray,
    gradients: np.ndarray,
    n_outputs: int | None,
    rows: np.ndarray,
    histogram: np.ndarray,
) -> None:
    histogram[:] = 0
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


@inline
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


@inline
def _value(g: float, h: float, low: float, high: float) -> float:
    return min(max(-g / (abs(h) + L2), low), high)


@inline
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


@kernel
def _best_split(
    histogram: np.ndarray,
    offsets: np.ndarray,
    kinds: np.ndarray,
    n_outputs: int | None,
    n_kept: int,
    prices: Prices,
    limits: tuple[np.ndarray, float, float],
    right: np.ndarray,
) -> tuple[float, int]:
    """Return the best split's net gain and feature, and mark its bins in ``right``.

    ``limits`` are each feature's monotone constraint, and the leaf's bounds.
    """
    signs, low, high = limits
    bounded = n_outputs is None and (low > -np.inf or high < np.inf)
    k = 1 if n_outputs is None else n_outputs
    total, left = np.zeros(histogram.shape[1]), np.zeros(histogram.shape[1])
    for place in range(offsets[1]):
        _add_bin(total, histogram, place, k)
    unsplit = best = _worth(left, total, k, n_kept)
    if bounded:
        unsplit = best = _bounded_worth(left, total, 0, low, high)
    best_feature, best_cut, best_missing_left = 0, -1, 0

    for feature in range(len(kinds)):
        start, missing = offsets[feature], offsets[feature + 1] - 1
        price = prices.features[feature]
        if kinds[feature] == CATEGORIES:
            own = histogram[start : missing + 1]
            floor = best + price
            worth = _best_set(
                own, total, feature, start, k, n_kept, prices, floor, low, high, right
            )
            if worth > floor:
                best, best_feature, best_cut = worth - price, feature, -1
            continue
        for missing_left in range(1 + (kinds[feature] == ORDERED_OR_MISSING)):
            left[:] = 0
            if missing_left:
                _add_bin(left, histogram, missing, k)
            for place in range(start, missing - missing_left):
                _add_bin(left, histogram, place, k)
                worth = _worth(left, total, k, n_kept)
                worth -= price + prices.bins[np.uint64(place)]
                if worth > best and (bounded or signs[feature]):
                    sign = signs[feature] * (place < missing - 1)
                    worth = _bounded_worth(left, total, sign, low, high)
                    worth -= price + prices.bins[np.uint64(place)]
                if worth > best:
                    best, best_feature = worth, feature
                    best_cut, best_missing_left = place - start, missing_left

    if best_cut >= 0:
        missing = offsets[best_feature + 1] - offsets[best_feature] - 1
        for b in range(missing):
            right[b] = b > best_cut
        right[missing] = not best_missing_left
    return best - unsplit, best_feature


@kernel
def _set_worth(
    part: np.ndarray, total: np.ndarray, k: int, n_kept: int, low: float, high: float
) -> float:
    if low > -np.inf or high < np.inf:
        return _bounded_worth(part, total, 0, low, high)
    return _worth(part, total, k, n_kept)


@kernel
def _best_set(
    histogram: np.ndarray,
    total: np.ndarray,
    feature: int,
    start: int,
    k: int,
    n_kept: int,
    prices: Prices,
    best: float,
    low: float,
    high: float,
    right: np.ndarray,
) -> float:
    """Mark in ``right`` a set of levels that is worth more than ``best``, if any is.

    The sets tried are those in use, and the lighter ends of the levels in the order
    of their effect on one output. Unseen levels so go with the greater part. Where some
    rows have unseen levels, all the levels but one such end are tried too.
    """
    n_bins, part = len(histogram), np.zeros(len(total))
    for known in range(len(prices.known_features)):
        if prices.known_features[known] == feature:
            part[:] = 0
            for b in range(n_bins):
                if prices.known_sets[known, b]:
                    _add_bin(part, histogram, b, k)
            worth = _set_worth(part, total, k, n_kept, low, high)
            if worth > best:
                best = worth
                for b in range(n_bins):
                    right[b] = prices.known_sets[known, b]

    # The output that the levels tell most about. A level's effect is shrunk by what
    # it costs, so that those not worth naming stand in the middle.
    effects, trial = np.zeros(n_bins), np.zeros(n_bins)
    most, weight, output = 0.0, 0.0, 0
    for c in range(k):
        mean, spread = total[2 * c] / (abs(total[2 * c + 1]) + L2), 0.0
        for b in range(n_bins):
            h = abs(histogram[b, 2 * c + 1])
            g = histogram[b, 2 * c] - mean * h
            price = prices.members[feature] + prices.bins[start + b]
            excess = max(abs(g) - np.sqrt(price * h) / 2, 0.0) * (h > 1e-3)
            trial[b] = np.sign(g) * excess / (h + L2) * (b != n_bins - 2)
            spread += excess * abs(trial[b])
        if spread > most:
            most, weight, output = spread, total[2 * c + 1], c
            effects, trial = trial, effects
    for sign in (1.0, -1.0):
        part[:] = 0
        heap = [(sign * effects[b], b) for b in range(n_bins) if effects[b]]
        heapq.heapify(heap)
        order, price, size = np.empty(n_bins, np.intp), prices.sets[feature], 0
        for i in range(len(heap)):
            order[i] = heapq.heappop(heap)[1]
            _add_bin(part, histogram, order[i], k)
            if part[2 * output + 1] > 0.6 * weight:
                break
            price += prices.members[feature] + prices.bins[start + order[i]]
            worth = _set_worth(part, total, k, n_kept, low, high) - price
            if worth > best:
                best, size = worth, i + 1
        if size:
            right[:] = False
            for i in range(size):
                right[order[i]] = True

    unseen = n_bins - 2
    if histogram[unseen, 2 * output + 1] > 1e-3:
        # The unseen levels are at one end, and each other level is named or joins them.
        mean = total[2 * output] / (abs(total[2 * output + 1]) + L2)
        lead = histogram[unseen, 2 * output] - mean * histogram[unseen, 2 * output + 1]
        heap, price = [(-np.inf, unseen)], prices.sets[feature]
        for b in range(n_bins):
            g, h = histogram[b, 2 * output], histogram[b, 2 * output + 1]
            if b != unseen and h > 1e-3:
                heap.append((-np.sign(lead) * (g - mean * h) / (h + L2), b))
                price += prices.members[feature] + prices.bins[start + b]
        heapq.heapify(heap)
        order, size, n_present = np.empty(n_bins, np.intp), 0, len(heap)
        part[:] = 0
        for i in range(n_present):
            order[i] = heapq.heappop(heap)[1]
            _add_bin(part, histogram, order[i], k)
            if i:
                price -= prices.members[feature] + prices.bins[start + order[i]]
            worth = _set_worth(part, total, k, n_kept, low, high) - price
            if worth > best and i + 1 < n_present:
                best, size = worth, i + 1
        if size:
            right[:] = False
            for i in range(size, n_present):
                right[order[i]] = True
    return best
