"""Count pairwise tables on bit-packed data, with 64 rows per word.

Bits are laid out as (n_words, n_members), so inner loops run along the members.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from skdiversity._core.jit import inline, intrinsic, kernel
from skdiversity._core.parallel import run_threads

_STRIP = 32  # members counted against all the others in one kernel call
_TILE = 256  # members whose bits stay in cache meanwhile
_UNROLL = 8  # words taken at a time; arrays of bits are padded to a multiple
BLOCK = 64 * _UNROLL  # rows
_WORTH_THREADS = 2**24  # word operations


class Count(NamedTuple):
    """For each pair (i, j), the weight of the rows set in ``left[i]`` and ``right[j]``.

    With ``planes``, the bit planes of label codes, only rows on which the two labels
    differ are counted, or only those on which they are the ``same``. The table is
    filled for j >= i, unless ``full``.
    """

    left: np.ndarray
    right: np.ndarray
    weights: np.ndarray | None
    planes: np.ndarray | None = None
    same: bool = False
    full: bool = False


def pack(flags: np.ndarray) -> np.ndarray:
    """Pack booleans of shape (n_rows, n_members) into words."""
    n_rows, n_members = flags.shape
    n_words = -(-n_rows // BLOCK) * _UNROLL
    if flags.flags.c_contiguous and flags.flags.writeable:
        words = np.zeros((n_words, n_members), np.uint64)
        _pack_rows(flags.view(np.uint8), words)
        return words
    octets = np.zeros((n_members, 8 * n_words), np.uint8)
    octets[:, : -(-n_rows // 8)] = np.packbits(flags.T, axis=1, bitorder="little")
    return np.ascontiguousarray(octets.view("<u8").T, dtype=np.uint64)


def pack_codes(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Pack each binary digit of the codes, as (n_planes, n_words, n_members)."""
    digits = range(max(1, (n_classes - 1).bit_length()))
    return np.stack([pack(codes & (1 << digit) != 0) for digit in digits])


def add_counts(jobs: list[tuple[Count, np.ndarray]], n_jobs: int | None) -> None:
    """Add each count to its table, in order, so that threads change no result."""
    n_members = len(jobs[0][1])

    def add_strip(start: int) -> None:
        stop = min(start + _STRIP, n_members)
        for (left, right, weights, planes, same, full), table in jobs:
            span = start, stop, 0 if full else start
            if planes is None and weights is None:
                _count_both(left, right, *span, table)
                continue
            if planes is None:
                planes, same = np.empty((0, 0, 0), np.uint64), True
            weights = np.empty(0) if weights is None else weights
            _count_any(left, right, planes, same, weights, *span, table)

    work = sum(count.left.size * n_members for count, _ in jobs)
    run_threads(
        add_strip, range(0, n_members, _STRIP), n_jobs if work > _WORTH_THREADS else 1
    )


def _lower_popcount(context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.uint64(types.uint64), generate


popcount = intrinsic(_lower_popcount, lambda word: np.uint64(int(word).bit_count()))


@kernel
def _pack_rows(flags: np.ndarray, words: np.ndarray) -> None:
    n_rows, n_members = flags.shape
    octet = np.empty(n_members, np.uint8)
    for start in range(0, n_rows, 8):
        octet[:] = 0
        for bit in range(min(8, n_rows - start)):
            row, value = flags[start + bit], np.uint8(1 << bit)
            for j in range(n_members):
                octet[j] |= value if row[j] else np.uint8(0)
        word, shift = words[start // 64], np.uint64(start % 64)
        for j in range(n_members):
            word[j] |= np.uint64(octet[j]) << shift


@kernel
def _count_both(
    left: np.ndarray,
    right: np.ndarray,
    start: int,
    stop: int,
    first: int,
    table: np.ndarray,
) -> None:
    """Count the common bits of members start:stop and members first:."""
    n_words, n_members = right.shape
    counts = np.empty(_TILE, np.uint64)
    for tile in range(first, n_members, _TILE):
        # Unsigned indices need no wrap-around, which lets the loops vectorize.
        offset, width = np.uint64(tile), np.uint64(min(_TILE, n_members - tile))
        for i in range(start, stop):
            counts[:] = 0
            for w in range(0, n_words, _UNROLL):
                x, y = left[w : w + _UNROLL, i], right[w : w + _UNROLL]
                mine = (x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7])
                for j in range(width):
                    counts[j] += _common_bits(mine, y, offset + j)
            for j in range(width):
                table[i, offset + j] += np.int32(counts[j])


@inline
def _common_bits(x: Any, y: np.ndarray, j: int) -> Any:
    """Count the bits of eight ANDs. Carry-save adders halve the popcounts needed."""
    ones, twos_a = _add_bits(x[0] & y[0, j], x[1] & y[1, j], x[2] & y[2, j])
    ones, twos_b = _add_bits(ones, x[3] & y[3, j], x[4] & y[4, j])
    ones, twos_c = _add_bits(ones, x[5] & y[5, j], x[6] & y[6, j])
    twos, fours = _add_bits(twos_a, twos_b, twos_c)
    return (
        popcount(ones)
        + popcount(x[7] & y[7, j])
        + np.uint64(2) * popcount(twos)
        + np.uint64(4) * popcount(fours)
    )


@inline
def _add_bits(a: Any, b: Any, c: Any) -> Any:
    return a ^ b ^ c, (a & b) | ((a ^ b) & c)


@kernel
def _count_any(
    left: np.ndarray,
    right: np.ndarray,
    planes: np.ndarray,
    same: bool,
    weights: np.ndarray,
    start: int,
    stop: int,
    first: int,
    table: np.ndarray,
) -> None:
    """Like ``_count_both``, with labels to compare and weights; either may be empty."""
    n_words, n_members = right.shape
    flip = ~np.uint64(0) if same else np.uint64(0)
    offset, width = np.uint64(first), np.uint64(n_members - first)
    rows = np.empty(n_members, np.uint64)
    sums = np.zeros((8, 256))
    for w in range(n_words):
        if len(weights):
            _sum_subsets(weights[64 * w : 64 * w + 64], sums)
        for i in range(start, stop):
            mine = left[w, i]
            if not mine:
                continue
            rows[:width] = 0
            for p in range(len(planes)):
                digit = planes[p, w, i]
                for j in range(width):
                    rows[j] |= digit ^ planes[p, w, offset + j]
            for j in range(width):
                rows[j] = (rows[j] ^ flip) & mine & right[w, offset + j]
            if len(weights):
                for j in range(width):
                    table[i, offset + j] += _weigh(rows[j], sums)
            else:
                for j in range(width):
                    table[i, offset + j] += np.int32(popcount(rows[j]))


@inline
def _sum_subsets(weights: np.ndarray, sums: np.ndarray) -> None:
    """For each byte of a word, tabulate the weight of its 256 subsets of rows."""
    for row in range(len(weights)):
        subsets, size, weight = sums[row // 8], np.uint64(1 << row % 8), weights[row]
        for subset in range(size):
            subsets[size + subset] = subsets[subset] + weight


@inline
def _weigh(word: Any, sums: np.ndarray) -> float:
    total = 0.0
    for octet in range(8):
        total += sums[octet, np.uint8(word >> np.uint64(8 * octet))]
    return total
