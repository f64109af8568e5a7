"""Sum a compact model's trees, for blocks of rows or for a single row.

A block's columns are first converted to *channels* of one byte per row, so that every
condition becomes ``byte > cut``. A numeric column has one channel per 255 thresholds,
and each set of categories has its own. One more byte per row holds the row's current
leaf, and each split updates all the rows of the block at once.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from skdiversity._core.jit import helper, intrinsic, lean_kernel, spread
from skdiversity.tree._model.columns import CATEGORY
from skdiversity.tree._model.trees import Condition, Contents

BLOCK = 256
_CUTS = 255  # in a channel
_FEW_ROWS = 6  # up to this many rows, traversing the trees row by row is faster


class Tables(NamedTuple):
    """A model laid out for the kernels. Column indices refer to the used columns."""

    # Rows of (column, channel, start, size, byte if missing). ``size`` thresholds are
    # at ``start``, padded with infinity to one less than a power of two.
    numbers: np.ndarray
    thresholds: np.ndarray
    # Rows of (column, first channel, channels, start, categories). The sets that hold
    # code c are ``members[ends[start + c]:ends[start + c + 1]]``, and missing is last.
    categories: np.ndarray
    ends: np.ndarray
    members: np.ndarray
    # Rows of (first split, end of splits, first value, values a leaf).
    trees: np.ndarray
    # Rows of (channel, cut, leaf divided), and of the two children.
    splits: np.ndarray
    children: np.ndarray
    values: np.ndarray
    outputs: np.ndarray
    bias: np.ndarray
    n_channels: int
    double: bool


def build_tables(contents: Contents) -> Tables:
    """Build the kernels' tables from a model that the file reader has validated."""
    numbers, categories, ends, members = [], [], [0], []
    thresholds: list[float] = []
    coded: dict[Condition, tuple[int, int]] = {}  # its channel and cut
    channel = 0
    for place, (j, own) in enumerate(contents.by_column().items()):
        column = contents.columns.read[j]
        if column.kind == CATEGORY:
            size = len(column.categories)
            categories.append((place, channel, len(own), len(ends) - 1, size))
            holders: list[list[int]] = [[] for _ in range(size + 1)]
            for condition in own:
                for code in condition.categories + (size,) * condition.missing_right:
                    holders[code].append(channel)
                coded[condition] = channel, 0
                channel += 1
            for sets in holders:
                members += sets
                ends.append(len(members))
            continue
        for run in _share_channels(own):
            size = 2 ** len(run).bit_length() - 1
            missing = sum(condition.missing_right for condition in run)
            numbers.append((place, channel, len(thresholds), size, missing))
            thresholds += [c.threshold for c in run] + [np.inf] * (size - len(run))
            coded |= {condition: (channel, cut) for cut, condition in enumerate(run)}
            channel += 1

    trees, children, outputs = [], [], []
    splits: list[tuple[int, int, int]] = []
    values: list[float] = []
    for tree in contents.trees:
        end = len(splits) + len(tree.parents)
        trees.append((len(splits), end, len(values), tree.values.shape[1]))
        for condition, parent in zip(tree.conditions, tree.parents, strict=True):
            splits.append((*coded[condition], parent))
        children += tree.children()
        values += (tree.step * tree.values).ravel().tolist()
        outputs += tree.leaf_outputs().ravel().tolist()
    return Tables(
        np.array(numbers, np.int64).reshape(-1, 5),
        np.array(thresholds, np.float64),
        np.array(categories, np.int64).reshape(-1, 5),
        np.array(ends, np.int64),
        np.array(members, np.int64),
        np.array(trees, np.int64).reshape(-1, 4),
        np.array(splits, np.uint32).reshape(-1, 3),
        np.array(children, np.int16).reshape(-1, 2),
        np.array(values, np.float64),
        np.array(outputs, np.uint32),
        contents.bias,
        channel,
        bool(contents.double_columns()),
    )


def _share_channels(conditions: list[Condition]) -> list[list[Condition]]:
    """Group ascending conditions so that, in a group, missing acts as some number."""
    right = [condition for condition in conditions if condition.missing_right]
    left = [condition for condition in conditions if not condition.missing_right]
    groups = [conditions] if right + left == conditions else [right, left]
    return [g[i : i + _CUTS] for g in groups for i in range(0, len(g), _CUTS)]


def add_trees(
    X: np.ndarray, positions: np.ndarray, scores: np.ndarray, tables: tuple
) -> None:
    """Fill ``scores`` for the rows of X, whose columns in use are at ``positions``.

    ``tables`` is a plain tuple, on which numba dispatches faster than on a named one.
    """
    channels = np.empty((tables[-2] + 1, BLOCK), np.uint8)  # the last is for leaves
    column, below = np.empty(BLOCK), np.empty(BLOCK, np.uint32)
    walk = np.empty((2, len(tables[5])), np.int64) if len(X) <= _FEW_ROWS else None
    _add_trees(X, positions, scores, tables, channels, column, below, walk)


@lean_kernel
def _add_trees(
    X: np.ndarray,
    positions: np.ndarray,
    scores: np.ndarray,
    tables: tuple,
    channels: np.ndarray,
    column: np.ndarray,
    below: np.ndarray,
    walk: np.ndarray | None,
) -> None:
    numbers, thresholds, categories, ends, members = tables[:5]
    trees, splits, children, values, outputs, bias, _, double = tables[5:]
    for start in range(0, len(X), BLOCK):
        rows, block = X[start : start + BLOCK], scores[start : start + BLOCK]
        n_rows = len(rows)
        for i in range(len(numbers)):
            place, channel, first = numbers[i, 0], numbers[i, 1], numbers[i, 2]
            size, missing = numbers[i, 3], numbers[i, 4]
            j = np.uint64(positions[place])
            for row in range(n_rows):
                column[row] = rows[row, j] if double else np.float32(rows[row, j])
            own = thresholds[first : first + size]
            _bin(column[:n_rows], own, missing, below, channels[channel])
        for i in range(len(categories)):
            place, channel, first = categories[i, 0], categories[i, 1], categories[i, 3]
            size = categories[i, 4]
            for own_channel in range(channel, channel + categories[i, 2]):
                for row in range(n_rows):
                    channels[own_channel, row] = 0
            for row in range(n_rows):
                value = rows[row, positions[place]]
                if np.isnan(value) or 0 <= value < size:
                    code = first + (size if np.isnan(value) else np.intp(value))
                    for k in range(ends[code], ends[code + 1]):
                        channels[members[k], row] = 1
        for row in range(n_rows):
            for k in range(len(bias)):
                block[row, k] = bias[k]
        if walk is not None:
            _walk_rows(channels, trees, splits, children, values, outputs, walk, block)
        else:
            _sweep_block(channels, trees, splits, values, outputs, block)


@helper
def _bin(
    column: np.ndarray,
    thresholds: np.ndarray,
    missing: int,
    below: np.ndarray,
    channel: np.ndarray,
) -> None:
    """Count the thresholds that each value exceeds, by binary search in lockstep."""
    for row in range(len(column)):
        below[row] = 0
    step = np.uint32((len(thresholds) + 1) // 2)
    while step:
        for row in range(len(column)):
            middle = thresholds[np.uint32(below[row] + step - 1)]
            below[row] += step * (column[row] > middle)
        step = np.uint32(step // 2)
    for row in range(len(column)):
        channel[row] = missing if np.isnan(column[row]) else below[row]


@helper
def _walk_rows(
    channels: np.ndarray,
    trees: np.ndarray,
    splits: np.ndarray,
    children: np.ndarray,
    values: np.ndarray,
    outputs: np.ndarray,
    room: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Take each row down all the trees a level at a time, so that the loads overlap."""
    nodes, walking = room[0], room[1]
    for row in range(len(scores)):
        for t in range(len(trees)):
            nodes[t], walking[t] = 0, t
        n_walking = len(trees)
        while n_walking:
            n_left = 0
            for i in range(n_walking):
                tree = np.uint64(walking[i])
                s = np.uint64(trees[tree, 0] + nodes[tree])
                node = children[s, np.uint8(channels[splits[s, 0], row] > splits[s, 1])]
                nodes[tree], walking[np.uint64(n_left)] = node, tree
                n_left += node >= 0
            n_walking = n_left
        for t in range(len(trees)):
            first = trees[t, 2] + ~nodes[t] * trees[t, 3]
            for entry in range(first, first + trees[t, 3]):
                k = np.uint64(entry)
                scores[row, outputs[k]] += values[k]


@helper
def _sweep_block(
    channels: np.ndarray,
    trees: np.ndarray,
    splits: np.ndarray,
    values: np.ndarray,
    outputs: np.ndarray,
    scores: np.ndarray,
) -> None:
    leaves, flat = channels[-1], scores.flat
    n_rows, n_outputs = scores.shape
    for t in range(len(trees)):
        root, end, first, n_entries = trees[t, 0], trees[t, 1], trees[t, 2], trees[t, 3]
        _find_leaves(channels, splits, root, end, leaves)
        if n_outputs == 1:
            for row in range(n_rows):
                flat[row] += values[np.uint64(first + leaves[row])]
        else:
            for entry in range(first, first + n_entries):
                for row in range(n_rows):
                    k = np.uint64(entry + leaves[row] * n_entries)
                    flat[np.uint64(row * n_outputs + outputs[k])] += values[k]


def _apply_splits(
    channels: np.ndarray, splits: np.ndarray, root: int, end: int, leaves: np.ndarray
) -> None:
    leaves[:] = 0
    for s, (channel, cut, parent) in enumerate(splits[root:end]):
        leaves[(leaves == parent) & (channels[channel] > cut)] = s + 1


def _lower_apply_splits(
    context: Any, channels: Any, splits: Any, root: Any, end: Any, leaves: Any
) -> Any:
    """Compile the above, with ``leaves`` held in vector registers throughout.

    As a numba loop, it would load and store the leaves at every split.
    """
    byte = ir.IntType(8)
    vector = ir.VectorType(byte, BLOCK)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        channels, splits, leaves = (
            context.make_array(signature.args[i])(context, builder, values[i]).data
            for i in (0, 1, 4)
        )
        root, end = values[2:4]
        whole = root.type

        def bytes_of(number: Any) -> Any:
            return spread(builder, builder.trunc(number, byte), BLOCK)

        def as_vector(pointer: Any) -> Any:
            return builder.bitcast(pointer, vector.as_pointer())

        current = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, builder.sub(end, root)) as loop:
            row = builder.mul(builder.add(root, loop.index), whole(3))
            channel, cut, parent = (
                builder.load(builder.gep(splits, [builder.add(row, whole(field))]))
                for field in range(3)
            )
            offset = builder.mul(builder.zext(channel, whole), whole(BLOCK))
            bins = builder.load(as_vector(builder.gep(channels, [offset])), align=1)
            before = builder.load(current)
            moves = builder.and_(
                builder.icmp_unsigned("==", before, bytes_of(parent)),
                builder.icmp_unsigned(">", bins, bytes_of(cut)),
            )
            new = bytes_of(builder.add(loop.index, whole(1)))
            builder.store(builder.select(moves, new, before), current)
        builder.store(builder.load(current), as_vector(leaves), align=1)

    return types.void(channels, splits, root, end, leaves), generate


_find_leaves = intrinsic(_lower_apply_splits, _apply_splits)


@lean_kernel
def softmax(scores: np.ndarray) -> None:
    """Turn each row of scores into probabilities, in place."""
    for row in scores:
        largest, total = row[0], 0.0
        for value in row:
            largest = value if value > largest else largest
        for k in range(len(row)):
            row[k] = np.exp(row[k] - largest)
            total += row[k]
        for k in range(len(row)):
            row[k] /= total
