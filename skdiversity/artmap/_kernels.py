"""The search for a category, and the loops over rows that are built on it.

With A a complement-coded row of d features and w a category's weights, all turns on
the overlap ``|min(A, w)|``: the choice T is ``overlap / (alpha + |w|)`` and the match
is ``overlap / d``. Sums run left to right in float64, since another order would
break ties another way, so it is the categories that are vectorised, a block at a time.

A large network first bounds every overlap from above in 16-bit integers ("levels"),
four to a float64, and then scores only the blocks that could hold the winner. The
bounds decide what is computed, never what comes out.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from skdiversity._core.jit import inline, kernel

BLOCK = 32
MAX_WORK = 2**23  # vectors of BLOCK values read in one call: about a tenth of a second
NO_LABEL = -1
_MAX_REFILTERS = 64
_SLACK = 1e-6  # more than any rounding between a bound and what it bounds


class Blocks(NamedTuple):
    """Categories in blocks: category j is lane ``j % BLOCK`` of block ``j // BLOCK``.

    An unused lane has weights 1, levels 0, gain 0 and a negative norm, so a negative
    choice. Throughout, a negative choice means "no candidate".
    """

    weights: np.ndarray  # float64 (n_blocks, 2 * d, BLOCK)
    levels: np.ndarray  # uint16, the same shape: weights, scaled and rounded up
    labels: np.ndarray  # intp (n_blocks, BLOCK)
    norms: np.ndarray  # float64 (n_blocks, BLOCK): alpha + |w|
    gains: np.ndarray  # float32 (n_blocks, BLOCK): from a sum of levels to a choice


class Rule(NamedTuple):
    """The hyperparameters that govern learning."""

    vigilance: float
    choice: float
    learning_rate: float
    match_tracking: float
    least_choice: float  # that of the uncommitted node if it competes, or else 0


def _emit_sum_minima(_: Any, row: Any, block: Any, out: Any) -> Any:
    """Set ``out[lane]`` to the sum over k of ``min(row[k], block[k, lane])``.

    The sums stay in vector registers, which numba does not manage for a plain loop.
    The arrays are contiguous, and all float64 or all uint16.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values, columns, sums = (
            context.make_array(kind)(context, builder, arg)
            for kind, arg in zip(signature.args, args, strict=True)
        )
        real = row.dtype == types.float64
        less = builder.fcmp_ordered if real else builder.icmp_unsigned
        add = builder.fadd if real else builder.add
        vector = ir.VectorType(context.get_data_type(row.dtype), BLOCK)
        zeros = ir.VectorType(cgutils.int32_t, BLOCK)(None)
        first = builder.bitcast(columns.data, vector.as_pointer())
        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, values.nitems) as loop:
            a = builder.load(builder.gep(values.data, [loop.index]))
            a = builder.insert_element(vector(None), a, cgutils.int32_t(0))
            a = builder.shuffle_vector(a, a, zeros)
            w = builder.load(builder.gep(first, [loop.index]), align=2)
            least = builder.select(less("<", a, w), a, w)
            builder.store(add(builder.load(total), least), total)
        target = builder.bitcast(sums.data, vector.as_pointer())
        builder.store(builder.load(total), target, align=2)

    return types.void(row, block, out), build


_sum_minima: Any = intrinsic(_emit_sum_minima)


@inline
def _scale(d: int) -> int:
    """The level of a weight of 1. A row's levels add up to at most d * (scale + 2)."""
    return max(65535 // d - 2, 0)


@inline
def _code(x: np.ndarray, bounds: np.ndarray, A: np.ndarray) -> None:
    """Clip, scale to [0, 1] and complement code. A constant feature maps to 0."""
    complement = A[len(x) :]
    for k in range(len(x)):
        low, high = bounds[0, k], bounds[1, k]
        a = (min(max(x[k], low), high) - low) / (high - low if high > low else 1.0)
        A[k], complement[k] = a, 1.0 - a


@inline
def _learn(net: Blocks, j: int, A: np.ndarray, beta: float, alpha: float) -> None:
    """Move category j towards ``min(A, w)``, and update what derives from w."""
    b, lane = np.uint64(j // BLOCK), np.uint64(j % BLOCK)
    scale, size = _scale(len(A) // 2), 0.0
    for k in range(len(A)):
        w = net.weights[b, k, lane]
        w = beta * min(A[k], w) + (1.0 - beta) * w
        net.weights[b, k, lane] = w
        net.levels[b, k, lane] = np.int32(np.ceil(w * scale))
        size += w
    net.norms[b, lane] = alpha + size
    gain = (1 + _SLACK) / (scale * (alpha + size))
    net.gains[b, lane] = min(max(gain, 1e-30), 1e30)  # within float32's range


@inline
def _score(net: Blocks, b: int, A: np.ndarray, overlaps: Any, T: Any) -> None:
    """Fill in the exact overlaps and choices of block b."""
    _sum_minima(A, net.weights[b], overlaps)
    for lane in range(net.norms.shape[1]):  # a constant count would be left scalar
        T[lane] = overlaps[lane] / net.norms[b, lane]


@inline
def _exact_peak(T: np.ndarray, overlaps: np.ndarray, least: float) -> float:
    """Return a block's greatest choice among overlaps of at least ``least``."""
    # Floats from zero up order as their bits do, and an integer max vectorises.
    peak = none = np.float64(-1).view(np.int64)
    for lane in range(len(T)):
        bits = np.float64(T[lane]).view(np.int64)
        peak = max(peak, bits if overlaps[lane] >= least else none)
    return float(np.int64(peak).view(np.float64))


@inline
def _bound_peak(sums: np.ndarray, gains: np.ndarray, least: float) -> float:
    """Bound ``_exact_peak`` from above, given a block's sums of levels."""
    peak = none = np.float32(-1).view(np.int32)
    for lane in range(len(sums)):
        total = np.int32(sums[lane])
        bits = np.float32(np.float32(total) * gains[lane]).view(np.int32)
        peak = max(peak, bits if total >= np.int32(least) else none)
    return float(np.int32(peak).view(np.float32))


@inline
def _first_max(values: np.ndarray, count: int) -> tuple[int, float]:
    where, greatest = 0, -1.0
    for i in range(count):
        if values[i] > greatest:
            where, greatest = i, values[i]
    return where, greatest


@kernel
def load(net: Blocks, weights: np.ndarray, alpha: float) -> None:
    """Commit one unused lane to each row of ``weights``."""
    for j in range(len(weights)):
        _learn(net, j, weights[j], 1.0, alpha)


@kernel
def present(
    X: np.ndarray,
    y: np.ndarray,
    bounds: np.ndarray,
    net: Blocks,
    count: int,
    limit: int,
    rule: Rule,
    winners: np.ndarray,
) -> tuple[int, int]:
    """Find the category that resonates with each row; learn the rows that have a label.

    Stops early after ``MAX_WORK``, or before a row that needs more than ``limit``
    categories. Returns the rows done and the new count of categories. The search stays
    in this function because numba would count references on each call of a helper.
    """
    d, room = X.shape[1], len(net.labels)
    scale, work = _scale(d), 0
    A, levels = np.empty(2 * d), np.empty(2 * d, np.uint16)
    sums = np.empty((room, BLOCK), np.uint16)
    T, overlaps = np.empty((room, BLOCK)), np.empty((room, BLOCK))
    peaks, scored = np.empty(room), np.empty(room, np.bool_)
    for i in range(len(X)):
        if work > MAX_WORK:
            return i, count
        _code(X[i], bounds, A)
        blocks = (count + BLOCK - 1) // BLOCK
        bounded = blocks > 1 and scale > 0
        scored[:blocks] = False
        if bounded:
            for k in range(2 * d):
                levels[k] = np.int32(np.ceil(A[k] * scale))
            for b in range(blocks):
                _sum_minima(levels, net.levels[b], sums[b])
        work += (blocks + 1) * 2 * d

        # Visit categories by descending choice, then by index. Each block offers its
        # peak, and is scored exactly when a mere bound comes out on top.
        vigilance = floor = rule.vigilance
        winner, resets, last = -1, 0, (-np.inf, 0)
        start, stop = 0, blocks  # the peaks that are out of date
        while True:
            least = floor * d * (1 - _SLACK)
            for b in range(start, stop):
                if scored[b]:
                    peaks[b] = _exact_peak(T[b], overlaps[b], least)
                elif bounded:
                    peaks[b] = _bound_peak(sums[b], net.gains[b], least * scale)
                else:
                    peaks[b] = np.inf
            b, peak = _first_max(peaks, blocks)
            start, stop, work = b, b + 1, work + blocks + 2 * d + BLOCK
            if peak < rule.least_choice:
                break
            if not scored[b]:
                _score(net, b, A, overlaps[b], T[b])
                scored[b] = True
                continue
            lane = 0
            while T[b, lane] != peak:
                lane += 1
            T[b, lane] = -1.0
            j, match = b * BLOCK + lane, overlaps[b, lane] / d
            # MT- lowers the floor, which uncovers categories whose turn has passed.
            if match < vigilance or (-peak, j) < last:
                continue
            if y[i] == NO_LABEL or y[i] == net.labels[b, lane]:
                winner = j
                break
            vigilance, resets, last = (
                match + rule.match_tracking,
                resets + 1,
                (-peak, j),
            )
            if resets <= _MAX_REFILTERS:  # after that, visiting them all costs less
                floor = vigilance if resets < _MAX_REFILTERS else 0.0
                start, stop = 0, blocks

        winners[i], beta = winner, rule.learning_rate
        if y[i] == NO_LABEL:
            continue
        if winner < 0:
            if count >= limit:
                return i, count
            winner, count, beta = count, count + 1, 1.0  # fast commit
            net.labels[winner // BLOCK, winner % BLOCK] = y[i]
        _learn(net, winner, A, beta, rule.choice)
    return len(X), count


@kernel
def score_classes(
    X: np.ndarray,
    bounds: np.ndarray,
    net: Blocks,
    count: int,
    scores: np.ndarray,
    winners: np.ndarray,
) -> None:
    """Raise ``scores`` to each class's greatest choice, and find each row's winner."""
    A, greatest = np.empty((len(X), 2 * X.shape[1])), np.empty(len(X))
    T, overlaps = np.empty(BLOCK), np.empty(BLOCK)
    for i in range(len(X)):
        _code(X[i], bounds, A[i])
        greatest[i] = -1.0
    for b in range((count + BLOCK - 1) // BLOCK):
        for i in range(len(X)):
            _score(net, b, A[i], overlaps, T)
            for lane in range(min(BLOCK, count - b * BLOCK)):
                label = np.uint64(net.labels[b, lane])
                if T[lane] > scores[i, label]:
                    scores[i, label] = T[lane]
                    if T[lane] > greatest[i]:
                        greatest[i], winners[i] = T[lane], b * BLOCK + lane
