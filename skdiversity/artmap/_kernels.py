"""The search for a category, and the loops over rows that are built on it.

With A a complement-coded row of d features and w a category's weights, all turns on
the overlap ``|min(A, w)|``: the choice T is ``overlap / (alpha + |w|)`` and the match
is ``overlap / d``. Sums run left to right in float64, since another order would
break ties another way, so it is the categories that are vectorised, a block at a time.

A large network first bounds every overlap from above in 16-bit integers ("levels"),
four to a float64, and then scores only the blocks that could hold the winner. The
bounds decide what is computed, never what comes out.

Operations on a whole block are written as vector instructions. As plain loops they run
slower, and take twice as long to compile. Conditionals stand in for ``min`` and
``max``, which numba compiles anew for each use.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from skdiversity._core.jit import helper, inline, intrinsic, lean_kernel, spread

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
    scale: float  # the level of a weight of 1, or 0 if rows are too wide for levels


class Rule(NamedTuple):
    """The hyperparameters that govern learning."""

    vigilance: float
    choice: float
    learning_rate: float
    match_tracking: float
    least_choice: float  # that of the uncommitted node if it competes, or else 0


class Scratch(NamedTuple):
    """Room for one thread's search: a coded row, and a few numbers for each block."""

    A: np.ndarray  # float64 (2 * d,)
    levels: np.ndarray  # uint16, the same shape
    sums: np.ndarray  # uint16 (n_blocks, BLOCK): sums of levels
    T: np.ndarray  # float64 (n_blocks, BLOCK)
    overlaps: np.ndarray  # the same, and positive in unused lanes
    peaks: np.ndarray  # float64 (n_blocks,): a block's greatest choice, or its bound
    scored: np.ndarray  # bool (n_blocks,): whether T is filled in
    tops: np.ndarray  # float64 (n_blocks,): the greatest peak of each BLOCK blocks
    leaders: np.ndarray  # intp (n_blocks,): and which block has it

    @classmethod
    def of(cls, net: Blocks) -> "Scratch":
        """Return room to search ``net``."""
        n, width, _ = net.weights.shape
        return cls(
            A=np.empty(width),
            levels=np.empty(width, np.uint16),
            sums=np.empty((n, BLOCK), np.uint16),
            T=np.empty((n, BLOCK)),
            overlaps=np.ones((n, BLOCK)),
            peaks=np.empty(n),
            scored=np.empty(n, bool),
            tops=np.empty(n),
            leaders=np.empty(n, np.intp),
        )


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
        line = ir.ArrayType(vector, BLOCK // lanes)
        first = builder.bitcast(columns.data, line.as_pointer())
        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, values.nitems) as loop:
            a = builder.load(builder.gep(values.data, [loop.index]))
            a = spread(builder, a, lanes)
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


def _as_vectors(context: Any, builder: Any, kinds: Any, arrays: Any) -> Iterator[Any]:
    """Yield a pointer to the first ``BLOCK`` numbers of each array, as one vector."""
    for kind, array in zip(kinds, arrays, strict=True):
        start = context.make_array(kind)(context, builder, array).data
        vector = ir.VectorType(context.get_data_type(kind.dtype), BLOCK)
        yield builder.bitcast(start, vector.as_pointer())


def _lower_divide(context: Any, a: Any, b: Any, out: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, b, out = _as_vectors(context, builder, signature.args, args)
        ratio = builder.fdiv(builder.load(a, align=2), builder.load(b, align=2))
        builder.store(ratio, out, align=2)

    return types.void(a, b, out), build


def _peak_finder(bound: bool) -> Any:
    """Return a function of a block's ``(choices, overlaps, least, cap)``.

    It gives the greatest choice up to ``cap`` whose overlap reaches ``least``, or -1.
    For a ``bound``, the arguments are the gains and the sums of levels, and their
    products are the choices.
    """
    real = ir.FloatType() if bound else ir.DoubleType()
    vector = ir.VectorType(real, BLOCK)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = _as_vectors(context, builder, signature.args[:2], args[:2])
        choices, overlaps = (builder.load(place, align=2) for place in places)
        least, cap = (
            spread(builder, builder.fptrunc(arg, real), BLOCK) for arg in args[2:]
        )
        if bound:
            overlaps = builder.uitofp(overlaps, vector)
            choices = builder.fmul(choices, overlaps)
        wanted = builder.and_(
            builder.fcmp_ordered(">=", overlaps, least),
            builder.fcmp_ordered("<=", choices, cap),
        )
        choices = builder.select(wanted, choices, vector([-1.0] * BLOCK))
        name = f"llvm.vector.reduce.fmax.v{BLOCK}{real.intrinsic_name}"
        greatest = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(real, [vector]), name
        )
        peak = builder.call(greatest, [choices], fastmath=["nnan"])
        return builder.fpext(peak, ir.DoubleType())

    def lower(context: Any, choices: Any, overlaps: Any, least: Any, cap: Any) -> Any:
        return types.float64(choices, overlaps, types.float64, types.float64), build

    def meaning(choices: Any, overlaps: Any, least: float, cap: float) -> float:
        choices = choices * overlaps if bound else choices
        return float(
            np.where((overlaps >= least) & (choices <= cap), choices, -1).max()
        )

    return intrinsic(lower, meaning)


_sum_minima, _sum_half_minima = _summer(BLOCK), _summer(BLOCK // 2)
_divide = intrinsic(_lower_divide, np.divide)
_exact_peak, _bound_peak = _peak_finder(bound=False), _peak_finder(bound=True)


@inline
def _blocks(count: int) -> int:
    return (count + BLOCK - 1) // BLOCK


@helper
def _code(x: np.ndarray, bounds: np.ndarray, A: np.ndarray) -> None:
    """Clip, scale to [0, 1] and complement code. A constant feature maps to 0."""
    complement = A[len(x) :]
    for k in range(len(x)):
        low, high = bounds[0, k], bounds[1, k]
        a = low if x[k] < low else high if x[k] > high else x[k]
        a = (a - low) / (high - low if high > low else 1.0)
        A[k], complement[k] = a, 1.0 - a


@inline
def _round_up(A: np.ndarray, scale: float, levels: np.ndarray) -> None:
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
    scale, size = net.scale, 0.0
    for k in range(len(A)):
        w = net.weights[b, k, lane]
        w = beta * (w if w < A[k] else A[k]) + (1.0 - beta) * w
        net.weights[b, k, lane] = w
        net.levels[b, k, lane] = np.int32(np.ceil(w * scale))
        size += w
    net.norms[b, lane] = alpha + size
    gain = (1 + _SLACK) / (scale * (alpha + size))
    # Kept within float32's range.
    net.gains[b, lane] = 1e-30 if gain < 1e-30 else 1e30 if gain > 1e30 else gain


@inline
def _score(net: Blocks, b: int, A: np.ndarray, overlaps: Any, T: Any) -> None:
    """Fill in the exact overlaps and choices of block b."""
    if net.norms[b, BLOCK // 2] < 0:  # half is unused, as in a very small network
        _sum_half_minima(A, net.weights[b], overlaps)
    else:
        _sum_minima(A, net.weights[b], overlaps)
    _divide(overlaps, net.norms[b], T)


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


@lean_kernel
def load(net: Blocks, weights: np.ndarray, alpha: float) -> None:
    """Commit one unused lane to each row of ``weights``."""
    for j in range(len(weights)):
        _update(net, j, weights[j], 1.0, alpha)


@lean_kernel
def present(
    X: np.ndarray,
    y: np.ndarray,
    bounds: np.ndarray,
    net: Blocks,
    count: int,
    limit: int,
    rule: Rule,
    scratch: tuple,
    winners: np.ndarray,
) -> tuple[int, int]:
    """Find the category that resonates with each row, and have it learn the row.

    A row that finds none gets a new category. With an empty ``y``, any class will do
    and nothing is learnt. Stops early after ``MAX_WORK``, or before a row that needs
    more than ``limit`` categories. Returns the rows done and the count of categories.
    """
    A, levels, sums, T, overlaps, peaks, scored, tops, leaders = scratch
    d, scale, work = X.shape[1], net.scale, 0
    for i in range(len(X)):
        if work > MAX_WORK:
            return i, count
        _code(X[i], bounds, A)
        blocks = _blocks(count)
        # Bounds cost more than they save on very few blocks, most of all to predict.
        bounded = blocks > (1 if len(y) else 2) and scale > 0
        if bounded:
            _round_up(A, scale, levels)
        for b in range(blocks):
            scored[b] = False
            if bounded:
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
                    peaks[b] = _bound_peak(net.gains[b], sums[b], least * scale, np.inf)
                    if peaks[b] < peak:
                        continue
                if not scored[b]:
                    _score(net, b, A, overlaps[b], T[b])
                    scored[b], work = True, work + 2 * d
                peaks[b] = _exact_peak(T[b], overlaps[b], least, peak)
            # Blocks compete in heats, so that a long search costs about as a sort does.
            for h in range(start // BLOCK, _blocks(stop)):
                end = blocks if blocks < (h + 1) * BLOCK else (h + 1) * BLOCK
                leaders[h], tops[h] = _first_max(peaks, h * BLOCK, end)
            h, peak = _first_max(tops, 0, _blocks(blocks))
            work += 4 * (stop - start + BLOCK)
            if peak < rule.least_choice:
                break
            b = leaders[h]
            start, stop = b, b + 1
            if not scored[b]:
                continue
            lane = _find(T[b], peak)
            j = b * BLOCK + lane
            if not len(y):
                winner = j
                break
            T[b, lane], match = -1.0, overlaps[b, lane] / d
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

        winners[i] = winner
        if not len(y):
            continue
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


@lean_kernel
def score_classes(
    X: np.ndarray,
    bounds: np.ndarray,
    net: Blocks,
    count: int,
    A: np.ndarray,
    lanes: np.ndarray,
    greatest: np.ndarray,
    scores: np.ndarray,
    winners: np.ndarray,
) -> None:
    """Raise ``scores`` to each class's greatest choice, and find each row's winner.

    ``A`` is room for the coded rows, ``lanes`` for two numbers a lane, and ``greatest``
    for one number a row.
    """
    T, overlaps = lanes[0], lanes[1]
    for i in range(len(X)):
        _code(X[i], bounds, A[i])
        greatest[i] = -1.0
    for b in range(_blocks(count)):
        used = count - b * BLOCK if count < (b + 1) * BLOCK else BLOCK
        for i in range(len(X)):
            _score(net, b, A[i], overlaps, T)
            for lane in range(used):
                label = np.uint64(net.labels[b, lane])
                if T[lane] > scores[i, label]:
                    scores[i, label] = T[lane]
                    if T[lane] > greatest[i]:
                        greatest[i], winners[i] = T[lane], b * BLOCK + lane
