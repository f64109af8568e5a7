"""The search for a category, and the loops over rows that are built on it.

With A a complement-coded row and w a category's weights, everything turns on the
overlap ``|min(A, w)|``. Sums run left to right in float64, since another order
would break ties another way. That is slow, so each row first gets an upper bound
on all its overlaps, in 16-bit integers that vectorise across categories. Only the
few categories whose bound could win are then scored exactly: the bounds decide
what is computed, never what comes out.
"""

from heapq import heappop, heappush
from typing import Any, NamedTuple

import numpy as np

from skdiversity._core.jit import inline, kernel

BLOCK = 64  # categories are stored and ranked in blocks of this many
UNROLL = 8  # columns are padded to a multiple of this
_SPAN = 32  # columns summed in 16 bits
_LEVELS = 65535 // _SPAN  # what a weight of 1 is rounded to
_MAX_RANKINGS = 16


class Categories(NamedTuple):
    """Arrays with room for a whole number of blocks of categories."""

    weights: np.ndarray  # float64 (room, 2 * n_features)
    labels: np.ndarray  # intp
    norms: np.ndarray  # float64: alpha + |w|
    levels: np.ndarray  # uint16 (padded columns, room): weights rounded up
    gains: np.ndarray  # float32: turns a bound on overlap into one on choice


class Rule(NamedTuple):
    """The hyperparameters that govern learning."""

    vigilance: float
    choice: float
    learning_rate: float
    match_tracking: float
    least_choice: float  # that of the uncommitted node if it competes, or 0


@inline
def _level(value: float) -> Any:
    return np.uint16(np.int32(value * _LEVELS + 0.999999))


@inline
def _refresh(net: Categories, j: int, choice: float) -> None:
    """Derive all that the search reads from the weights of category ``j``."""
    size = 0.0
    for k in range(net.weights.shape[1]):
        size += net.weights[j, k]
        net.levels[k, j] = _level(net.weights[j, k])
    net.norms[j] = choice + size
    # The margin covers float32 rounding and the bits that _peak overwrites.
    net.gains[j] = min(max(1.00002 / (_LEVELS * net.norms[j]), 1e-30), 1e20)


@inline
def _overlap(A: np.ndarray, weights: np.ndarray, j: int) -> float:
    total = 0.0
    for k in range(len(A)):
        total += min(A[k], weights[j, k])
    return total


@kernel
def _bound_overlaps(a, A, levels, count, q, part, bounds):
    d = len(a)
    for k in range(d):
        A[k] = a[k]
        A[d + k] = 1.0 - a[k]
    for k in range(2 * d):
        q[k] = _level(A[k])
    width = (count + BLOCK - 1) // BLOCK * BLOCK
    for j in range(width):
        bounds[j] = 1 + d // 100000
        part[j] = 0
    for k in range(0, len(q), UNROLL):
        q0, q1, q2, q3 = q[k], q[k + 1], q[k + 2], q[k + 3]
        q4, q5, q6, q7 = q[k + 4], q[k + 5], q[k + 6], q[k + 7]
        for j in range(width):
            part[j] += (
                min(q0, levels[k, j])
                + min(q1, levels[k + 1, j])
                + min(q2, levels[k + 2, j])
                + min(q3, levels[k + 3, j])
                + min(q4, levels[k + 4, j])
                + min(q5, levels[k + 5, j])
                + min(q6, levels[k + 6, j])
                + min(q7, levels[k + 7, j])
            )
        if (k + UNROLL) % _SPAN == 0 or k + UNROLL == len(q):
            for j in range(width):
                bounds[j] += part[j]
                part[j] = 0
    for j in range(count, width):
        bounds[j] = 0


@inline
def _peak(bounds: np.ndarray, gains: np.ndarray, block: int, least: Any) -> Any:
    peak = np.int32(0)
    for lane in range(BLOCK):
        j = np.uint64(block * BLOCK + lane)
        bits = np.float32(np.float32(bounds[j]) * gains[j]).view(np.int32)
        key = np.int32((bits & -BLOCK) | lane)
        peak = max(peak, key if bounds[j] >= least else np.int32(0))
    return peak


@kernel
def _search(A, label, net, count, rule, bounds, peaks, heap):
    d = len(A) // 2
    blocks = (count + BLOCK - 1) // BLOCK
    vigilance = rule.vigilance
    last = (-np.inf, 0, 0.0)
    least = np.int32(1)
    heap.clear()
    for resets in range(count):
        if resets <= _MAX_RANKINGS:
            least = np.int32(
                max(1.0, vigilance * d * _LEVELS * (resets < _MAX_RANKINGS))
            )
            for block in range(blocks):
                peaks[block] = _peak(bounds, net.gains, block, least)
        while True:
            top = 0
            for block in range(blocks):
                if peaks[block] > peaks[top]:
                    top = block
            bound = np.int32(peaks[top]).view(np.float32)
            if bound > 0 and (len(heap) == 0 or bound >= -heap[0][0]):
                j = top * BLOCK + peaks[top] % BLOCK
                overlap = _overlap(A, net.weights, j)
                heappush(heap, (-overlap / net.norms[j], j, overlap / d))
                bounds[j] = 0
                peaks[top] = _peak(bounds, net.gains, top, least)
            elif len(heap) == 0:
                return -1
            else:
                entry = heappop(heap)
                if entry > last and entry[2] >= vigilance:
                    break
        last = entry
        if -entry[0] < rule.least_choice:
            return -1
        if label < 0 or net.labels[entry[1]] == label:
            return entry[1]
        vigilance = entry[2] + rule.match_tracking
    return -1


@kernel
def refresh(net, count, choice):
    for j in range(count):
        _refresh(net, j, choice)


@kernel
def present(X, y, net, count, limit, rule, winners, A, q, part, bounds, peaks):
    heap = [(0.0, 0, 0.0)]
    beta = rule.learning_rate
    for i in range(len(X)):
        _bound_overlaps(X[i], A, net.levels, count, q, part, bounds)
        j = _search(A, y[i], net, count, rule, bounds, peaks, heap)
        winners[i] = j
        if y[i] < 0:
            continue
        if j >= 0:
            for k in range(len(A)):
                w = net.weights[j, k]
                net.weights[j, k] = beta * min(A[k], w) + (1.0 - beta) * w
        elif count == limit:
            return i, count
        else:
            j = count
            count += 1
            net.labels[j] = y[i]
            for k in range(len(A)):
                net.weights[j, k] = A[k]
        _refresh(net, j, rule.choice)
    return len(X), count


@kernel
def score_classes(X, net, count, scores, winners, A, q, part, bounds, tops):
    for i in range(len(X)):
        _bound_overlaps(X[i], A, net.levels, count, q, part, bounds)
        best = scores[i]
        for j in range(count):
            bound = np.float32(bounds[j]) * net.gains[j]
            if bound > best[net.labels[j]]:
                best[net.labels[j]] = bound
                tops[net.labels[j]] = j
        for c in range(len(best)):
            if best[c] >= 0:
                best[c] = _overlap(A, net.weights, tops[c]) / net.norms[tops[c]]
        greatest = -1.0
        for j in range(count):
            c = net.labels[j]
            if np.float32(bounds[j]) * net.gains[j] >= best[c]:
                T = best[c]
                if j != tops[c] or True:
                    T = _overlap(A, net.weights, j) / net.norms[j]
                best[c] = max(best[c], T)
                if T > greatest:
                    greatest, winners[i] = T, j
