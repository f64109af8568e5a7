"""The search for a category, and the loops over rows that are built on it.

With A a complement-coded row of d features and w a category's weights, all turns on
the overlap ``|min(A, w)|``: the choice T is ``overlap / (alpha + |w|)`` and the match
is ``overlap / d``. Sums run left to right in float64, since another order would
break ties another way, so it is the categories that are vectorised, a block at a time.

A large network first bounds every overlap from above in 16-bit integers ("levels"),
four to a float64, and then scores only the blocks that could hold the winner. The
bounds decide what is computed, never what comes out.

Loops over a block take their length from an array, not from ``BLOCK``: the compiler
would unroll a constant length into scalar code.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from skdiversity._core.jit import inline, intrinsic, kernel

BLOCK = 32
MAX_WORK = 2**23  # vectors of BLOCK values read in one call: about a tenth of a second
_FEW_RESETS = 4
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


def _summer(lanes: int) -> Any:
    """Return a function of ``(row, block, out)`` for a block's first ``lanes`` lanes.

    It sets ``out[lane]`` to the sum over k of ``min(row[k], block[k, lane])``. The sums
    stay in vector registers, which numba does not manage for a plain loop. The arrays
    are contiguous, and all float64 or all uint16.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values, columns, sums = (
            context.make_array(kind)(context, builder, arg)
            for kind, arg in zip(signature.args, args, strict=True)
        )
        dtype = signature.args[0].dtype
        real = dtype == types.float64
        less = builder.fcmp_ordered if real else builder.icmp_unsigned
        add = builder.fadd if real else builder.add
        vector = ir.VectorType(context.get_data_type(dtype), lanes)
        zeros = ir.VectorType(cgutils.int32_t, lanes)(None)
        line = ir.ArrayType(vector, BLOCK // lanes)
        first = builder.bitcast(columns.data, line.as_pointer())
        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, values.nitems) as loop:
            a = builder.load(builder.gep(values.data, [loop.index]))
            a = builder.insert_element(vector(None), a, cgutils.int32_t(0))
            a = builder.shuffle_vector(a, a, zeros)
            w = builder.load(cgutils.gep(builder, first, loop.index, 0), align=2)
            least = builder.select(less("<", a, w), a, w)
            builder.store(add(builder.load(total), least), total)
        target = builder.bitcast(sums.data, vector.as_pointer())
        builder.store(builder.load(total), target, align=2)

    def lower(context: Any, row: Any, block: Any, out: Any) -> Any:
        return types.void(row, block, out), build

    def meaning(row: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
        out[:lanes] = np.minimum(row[:, None], block[:, :lanes]).cumsum(axis=0)[-1]

    return intrinsic(lower, meaning)


_sum_minima, _sum_half_minima = _summer(BLOCK), _summer(BLOCK // 2)


@inline
def _blocks(count: int) -> int:
    return (count + BLOCK - 1) // BLOCK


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
def _round_up(A: np.ndarray, levels: np.ndarray) -> None:
    scale = _scale(len(A) // 2)
    for k in range(len(A)):
        levels[k] = np.int32(np.ceil(A[k] * scale))


@inline
def _covers(net: Blocks, j: int, A: np.ndarray) -> bool:
    """Tell if the row lies in the box of category j."""
    b, lane, outside = np.uint64(j // BLOCK), np.uint64(j % BLOCK), False
    for k in range(len(A)):
        outside |= A[k] < net.weights[b, k, lane]
    return not outside


@inline
def _update(net: Blocks, j: int, A: np.ndarray, beta: float, alpha: float) -> None:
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
    if net.norms[b, BLOCK // 2] < 0:  # half is unused, as in a very small network
        for lane in range(BLOCK // 2, BLOCK):
            overlaps[lane] = 1.0
        _sum_half_minima(A, net.weights[b], overlaps)
    else:
        _sum_minima(A, net.weights[b], overlaps)
    for lane in range(net.norms.shape[1]):
        T[lane] = overlaps[lane] / net.norms[b, lane]


@inline
def _exact_peak(T: np.ndarray, overlaps: np.ndarray, least: float, cap: float) -> float:
    """Return the greatest choice up to ``cap`` whose overlap reaches ``least``."""
    # Floats from zero up order as their bits do, and an integer max vectorises.
    peak = none = np.float64(-1).view(np.int64)
    for lane in range(len(T)):
        bits = np.float64(T[lane]).view(np.int64)
        peak = max(peak, bits if (overlaps[lane] >= least) & (T[lane] <= cap) else none)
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
def _first_max(values: np.ndarray, start: int, stop: int) -> tuple[int, float]:
    where, greatest = start, -1.0
    for i in range(start, stop):
        if values[i] > greatest:
            where, greatest = i, values[i]
    return where, greatest


@inline
def _find(values: np.ndarray, value: float) -> int:
    where = 0
    while values[where] != value:
        where += 1
    return where


@kernel
def load(net: Blocks, weights: np.ndarray, alpha: float) -> None:
    """Commit one unused lane to each row of ``weights``."""
    for j in range(len(weights)):
        _update(net, j, weights[j], 1.0, alpha)


@kernel
def learn(
    X: np.ndarray,
    y: np.ndarray,
    bounds: np.ndarray,
    net: Blocks,
    count: int,
    limit: int,
    rule: Rule,
) -> tuple[int, int]:
    """Have each row learnt by the category that resonates with it, or by a new one.

    Stops early after ``MAX_WORK``, or before a row that needs more than ``limit``
    categories. Returns the rows done and the new count of categories. The search stays
    in this function because numba would count references on each call of a helper.
    """
    d, (room, lanes) = X.shape[1], net.norms.shape
    scale, work = _scale(d), 0
    A, levels = np.empty(2 * d), np.empty(2 * d, np.uint16)
    sums = np.empty((room, lanes), np.uint16)
    T, overlaps = np.empty((room, lanes)), np.empty((room, lanes))
    peaks, scored = np.empty(room), np.empty(room, np.bool_)
    tops, leaders = np.empty(room), np.empty(room, np.intp)
    for i in range(len(X)):
        if work > MAX_WORK:
            return i, count
        _code(X[i], bounds, A)
        blocks = _blocks(count)
        bounded = blocks > 1 and scale > 0
        scored[:blocks] = False
        if bounded:
            _round_up(A, levels)
            for b in range(blocks):
                _sum_minima(levels, net.levels[b], sums[b])
        work += (blocks + 1) * 2 * d

        # Visit categories by descending choice, then by index. Each block offers its
        # peak among matches of at least floor; a mere bound that leads is made exact.
        vigilance = floor = rule.vigilance
        winner, resets, peak, last = -1, 0, np.inf, (-np.inf, 0)
        start, stop = 0, blocks  # the peaks that are out of date
        while True:
            least = floor * d * (1 - _SLACK)
            for b in range(start, stop):
                if bounded and not scored[b]:
                    peaks[b] = _bound_peak(sums[b], net.gains[b], least * scale)
                    if peaks[b] < peak:
                        continue
                if not scored[b]:
                    _score(net, b, A, overlaps[b], T[b])
                    scored[b], work = True, work + 2 * d
                peaks[b] = _exact_peak(T[b], overlaps[b], least, peak)
            # Blocks compete in heats, so that a long search costs about as a sort does.
            for h in range(start // BLOCK, _blocks(stop)):
                leaders[h], tops[h] = _first_max(
                    peaks, h * BLOCK, min((h + 1) * BLOCK, blocks)
                )
            h, peak = _first_max(tops, 0, _blocks(blocks))
            work += 4 * (stop - start + BLOCK)
            if peak < rule.least_choice:
                break
            b = leaders[h]
            start, stop = b, b + 1
            if not scored[b]:
                continue
            lane = _find(T[b], peak)
            T[b, lane] = -1.0
            j, match = b * BLOCK + lane, overlaps[b, lane] / d
            if (-peak, j) < last:  # a lower floor uncovered it, but its turn has passed
                continue
            passed = match >= vigilance
            if passed:
                if y[i] == net.labels[b, lane]:
                    winner = j
                    break
                vigilance = match + rule.match_tracking
                resets, last = resets + 1, (-peak, j)
            # Moving the floor renews every peak, so long runs of resets go without.
            wanted = 0.0 if passed and resets > _FEW_RESETS else vigilance
            if wanted != floor:
                floor, start, stop = wanted, 0, blocks

        beta = rule.learning_rate
        if winner < 0:
            if count >= limit:
                return i, count
            winner, count, beta = count, count + 1, 1.0  # fast commit
            net.labels[winner // BLOCK, winner % BLOCK] = y[i]
        elif beta == 1 and _covers(net, winner, A):
            continue
        _update(net, winner, A, beta, rule.choice)
    return len(X), count


@kernel
def choose(
    X: np.ndarray, bounds: np.ndarray, net: Blocks, count: int, winners: np.ndarray
) -> None:
    """Find each row's first category of greatest choice."""
    d, blocks, lanes = X.shape[1], _blocks(count), net.norms.shape[1]
    A, levels = np.empty(2 * d), np.empty(2 * d, np.uint16)
    T, overlaps = np.empty(lanes), np.empty(lanes)
    sums, peaks = np.empty((blocks, lanes), np.uint16), np.empty(blocks)
    peaks[:] = np.inf
    for i in range(len(X)):
        _code(X[i], bounds, A)
        top = 0
        if blocks > 2 and _scale(d) > 0:
            _round_up(A, levels)
            for b in range(blocks):
                _sum_minima(levels, net.levels[b], sums[b])
            for b in range(blocks):
                peaks[b] = _bound_peak(sums[b], net.gains[b], 0.0)
            top, _ = _first_max(peaks, 0, blocks)
        greatest, winner = -1.0, 0
        for step in range(blocks):  # the likeliest block first, to rule out the others
            b = top if step == 0 else step - (step <= top)
            if peaks[b] >= greatest:
                _score(net, b, A, overlaps, T)
                peak = _exact_peak(T, overlaps, 0.0, np.inf)
                if peak > greatest or (peak == greatest and b * BLOCK < winner):
                    greatest, winner = peak, b * BLOCK + _find(T, peak)
        winners[i] = winner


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
    for b in range(_blocks(count)):
        for i in range(len(X)):
            _score(net, b, A[i], overlaps, T)
            for lane in range(min(BLOCK, count - b * BLOCK)):
                label = np.uint64(net.labels[b, lane])
                if T[lane] > scores[i, label]:
                    scores[i, label] = T[lane]
                    if T[lane] > greatest[i]:
                        greatest[i], winners[i] = T[lane], b * BLOCK + lane
