"""Grow one tree, best split first, to fit real targets with leaves in [0, 1]."""

import math
from typing import Any, NamedTuple

import numpy as np

from skdiversity._core.jit import helper, inline, lean_kernel
from skdiversity.tree._shared import Binned, Nodes

_N_GROUPS = 16
_SAMPLE_ROWS = 384
_MAX_STRIDE = 6
_MIN_SPLIT_ROWS = 4
_FEATURES = 2.5  # tried at a node, times the square root of their number
_ROWS_PER_CALL = 2**22

_NODE = np.dtype(
    [
        ("start", np.int64),  # the node's rows are order[start:stop]
        ("stop", np.int64),
        ("depth", np.int64),
        ("left", np.int64),  # the right child is next; 0 at a leaf
        ("feature", np.int64),
        ("cut", np.int64),  # the last bin that goes left
        ("missing_left", np.int64),
        ("gain", np.float64),
    ]
)


@helper
def _table_width(n_outputs: int) -> int:
    """Return the columns for a weight and these outputs, rounded up to be even."""
    return n_outputs + 2 - n_outputs % 2


class _Scratch(NamedTuple):
    """Room to search one node at a time."""

    features: np.ndarray  # all of them, in the order last drawn
    rows: np.ndarray  # the rows searched, or those that go right
    codes: np.ndarray  # their bins of one feature
    moments: np.ndarray  # each output's sum and spread
    outputs: np.ndarray  # those that vary most
    table: np.ndarray  # each row's weight, then its weighted targets of those outputs
    groups: np.ndarray  # the table's sums by adjacent bins, then for missing values
    sums: np.ndarray  # the table's sums in all, and left of a cut

    @classmethod
    def of(cls, bins: np.ndarray, n_outputs: int, max_outputs: int) -> "_Scratch":
        """Return room for these rows."""
        most_rows = max(_SAMPLE_ROWS, len(bins) // _MAX_STRIDE + 1)
        n_kept = min(n_outputs, max_outputs)
        width = _table_width(n_kept)
        return cls(
            features=np.arange(bins.shape[1]),
            rows=np.empty(len(bins), np.uint32),
            codes=np.empty(most_rows, bins.dtype),
            moments=np.empty((2, n_outputs), np.float32),
            outputs=np.empty(n_kept, np.uint32),
            table=np.empty((most_rows, width)),
            groups=np.empty((_N_GROUPS + 2, width)),
            sums=np.empty((2, width)),
        )


def grow_tree(
    binned: Binned,
    targets: np.ndarray,
    weights: np.ndarray,
    max_leaves: int,
    max_depth: int | None,
    rng: np.random.Generator,
    max_outputs: int,
    min_gain: float,
) -> tuple[Nodes, np.ndarray]:
    """Return a tree whose leaves are yet to be filled, and the leaf of each row.

    A split is searched on the ``max_outputs`` columns of the targets that vary most in
    its node, and must cut their mean squared error there by ``min_gain``.
    """
    bins, cuts = binned
    nodes = np.zeros(2 * max_leaves - 1, (np.record, _NODE))
    nodes["stop"][0] = len(bins)
    order = np.arange(len(bins), dtype=np.uint32)
    # A tree with few splits can spare none for a poor draw of features.
    width = bins.shape[1]
    n_tried = math.ceil(max(_FEATURES * math.sqrt(width), 4 * width / max_leaves))
    allowance = 1 + _ROWS_PER_CALL // n_tried
    missing = np.iinfo(bins.dtype).max
    limits = n_tried, max_depth or max_leaves, missing, allowance, min_gain
    queue = np.zeros(2 * len(nodes), np.int64)
    searched, count = 0, 1
    while searched < count < len(nodes):
        room = _Scratch.of(bins, targets.shape[1], max_outputs)
        searched, count = _grow(
            bins,
            targets,
            weights,
            order,
            nodes,
            queue,
            searched,
            count,
            limits,
            room,
            rng,
        )

    nodes = nodes[:count]
    is_leaf = nodes["left"] == 0
    ends = nodes[is_leaf]
    by_start = np.argsort(ends["start"])
    leaves = np.empty(len(bins), np.int32)
    leaves[order] = np.repeat(by_start, (ends["stop"] - ends["start"])[by_start])
    tree = Nodes(
        np.where(is_leaf[:, None], -1, nodes["left"][:, None] + [0, 1]),
        nodes["feature"].copy(),
        cuts[nodes["feature"], np.minimum(nodes["cut"], cuts.shape[1] - 1)],
        nodes["missing_left"] != 0,
        np.zeros((len(ends), targets.shape[1]), np.float32),
        np.bincount(leaves, weights),
    )
    return tree, leaves


@lean_kernel
def _grow(
    bins: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    queue: np.ndarray,
    searched: int,
    count: int,
    limits: tuple[int, int, int, int, float],
    room: _Scratch,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Split leaves for a while; return how many nodes are searched, and exist."""
    n_tried, max_depth, missing, allowance, min_gain = limits
    while count < len(nodes) and allowance > 0:
        for index in range(searched, count):
            node = nodes[index]
            size = node.stop - node.start
            if node.depth < max_depth and size >= _MIN_SPLIT_ROWS:
                # A large node is judged on a regular sample of its rows.
                stride = min(_MAX_STRIDE, 1 + size // _SAMPLE_ROWS)
                first = node.start + int(rng.random() * stride)
                rows = room.rows[: (node.stop - first + stride - 1) // stride]
                for i in range(len(rows)):
                    rows[i] = order[first + i * stride]
                width = _tabulate(targets, weights, rows, room)
                if width:
                    _search(
                        bins, rows, width, missing, n_tried, min_gain, node, room, rng
                    )
                node.gain *= stride
                allowance -= len(rows)
                _enter(queue, nodes, index)
        searched, index = count, queue[1]
        node = nodes[index]
        if node.gain <= 0:
            break
        node.gain = 0
        _enter(queue, nodes, index)
        middle = _partition(bins, order, room.rows, missing, node)
        node.left, left, right = count, nodes[count], nodes[count + 1]
        left.start, left.stop, right.start, right.stop = (
            node.start,
            middle,
            middle,
            node.stop,
        )
        left.depth = right.depth = node.depth + 1
        count += 2
    return searched, count


@helper
def _enter(queue: np.ndarray, nodes: np.ndarray, index: int) -> None:
    """Replay a node's matches in a knockout by gain, whose winner is ``queue[1]``.

    It serves as a heap, which numba is slow to compile. A tie goes to the earlier node.
    """
    at = len(nodes) + index
    queue[at] = index
    while at > 1:
        at //= 2
        a, b = queue[2 * at], queue[2 * at + 1]
        queue[at] = a if (nodes[a].gain, b) > (nodes[b].gain, a) else b


@helper
def _partition(
    bins: np.ndarray, order: np.ndarray, spare: np.ndarray, missing: int, node: Any
) -> int:
    """Move the rows that go left to the front of the node's, keeping their order."""
    rows, column = order[node.start : node.stop], bins[:, node.feature]
    cut, missing = node.cut, missing if node.missing_left else -1
    n_left = n_right = 0
    for i in range(len(rows)):
        row = rows[i]
        goes_left = (column[row] <= cut) | (column[row] == missing)
        rows[np.uint32(n_left)] = spare[np.uint32(n_right)] = row
        n_left += goes_left
        n_right += 1 - goes_left
    for i in range(n_right):
        rows[n_left + i] = spare[i]
    return node.start + n_left


@inline
def _tabulate(
    targets: np.ndarray, weights: np.ndarray, rows: np.ndarray, room: _Scratch
) -> int:
    """Fill in the table, and return its width, or 0 if no output varies."""
    n_outputs, outputs, table = targets.shape[1], room.outputs, room.table
    sums, spread = room.moments[0], room.moments[1]
    for c in range(n_outputs):
        sums[c] = spread[c] = 0
    total = 0.0
    for row in rows:
        weight = weights[row]
        total += weight
        for c in range(n_outputs):
            change = targets[row, c] - targets[rows[0], c]
            sums[c] += weight * change
            spread[c] += weight * change * change
    for c in range(n_outputs):
        spread[c] -= sums[c] * sums[c] / total
    count, floor = 0, 0.0
    while count < len(outputs):
        most = 0
        for c in range(n_outputs):
            most = c if spread[c] > spread[most] else most
        if spread[most] <= floor:
            break
        floor = floor if count else 0.05 * spread[most]
        outputs[count], spread[most] = most, -np.inf
        count += 1
    if count == 0:
        return 0
    width = _table_width(count)
    for i in range(len(rows)):
        row = rows[i]
        table[i, 0], table[i, width - 1] = weights[row], 0
        for c in range(count):
            table[i, c + 1] = weights[row] * targets[row, outputs[c]]
    return width


@inline
def _search(
    bins: np.ndarray,
    rows: np.ndarray,
    width: int,
    missing: int,
    n_tried: int,
    min_gain: float,
    node: Any,
    room: _Scratch,
    rng: np.random.Generator,
) -> None:
    """Give the node its best split on ``n_tried`` random features that vary in it."""
    features, table, groups = room.features, room.table, room.groups
    codes = room.codes[: len(rows)]
    total, left = room.sums[0][:width], room.sums[1][:width]
    for c in range(width):
        total[c] = 0
    for i in range(len(rows)):
        for c in range(width):
            total[c] += table[i, c]
    unsplit = _merit(total, total, 1, 0)
    best = unsplit + min_gain * total[0]
    for drawn in range(len(features)):
        pick = drawn + int(rng.random() * (len(features) - drawn))
        feature = features[pick]
        features[pick], features[drawn] = features[drawn], feature
        column = bins[:, feature]
        for i in range(len(rows)):
            codes[i] = column[rows[i]]
        low, high, top = missing, 0, 0
        for i in range(len(rows)):
            code: Any = np.int64(codes[i])
            low, top = min(low, code), max(top, code)
            high = max(high, (code + 1) & missing)  # missing wraps round to 0
        if low == top:
            continue
        high, shift = high - 1, 0
        while (high - low) >> shift >= _N_GROUPS:
            shift += 1
        low -= int(rng.random() * (1 << shift))  # trees differ in where groups begin
        n_groups = ((high - low) >> shift) + 1
        _sum_groups(codes, missing, low, shift, table, width, groups)
        has_missing = top == missing
        for missing_left in range(1 + has_missing):
            for c in range(width):
                left[c] = missing_left * groups[-1, c]
            # With missing values on the right, the last group may go left too.
            for group in range(n_groups - 1 + has_missing - missing_left):
                if groups[group, 0] == 0:
                    continue
                for c in range(width):
                    left[c] += groups[group, c]
                if min(left[0], total[0] - left[0]) < 1e-9 * total[0]:
                    continue
                merit = _merit(left, total, 1, 0) + _merit(left, total, -1, 1)
                if merit > best:
                    best, node.gain, node.feature = merit, merit - unsplit, feature
                    # The cut falls midway across any empty groups that follow.
                    after = group + 1
                    while after < n_groups and groups[after, 0] == 0:
                        after += 1
                    cut = low + ((group + 1 + after) << shift) // 2 - 1
                    node.cut = missing - 1 if after == n_groups else cut
                    larger_left = 2 * left[0] > total[0]
                    node.missing_left = missing_left if has_missing else larger_left
        n_tried -= 1
        if n_tried <= 0:
            break


@helper
def _sum_groups(
    codes: np.ndarray,
    missing: int,
    low: int,
    shift: int,
    table: np.ndarray,
    width: int,
    groups: np.ndarray,
) -> None:
    """Sum the table's rows by group; ``codes`` is overwritten with the groups."""
    for i in range(len(codes)):
        group = np.int32(codes[i] - low) >> np.int32(shift)
        codes[i] = _N_GROUPS + 1 if codes[i] == missing else group
    # Two columns a pass: a short loop of unknown length would be much slower.
    for pair in range(width // 2):
        first, second = np.uint32(2 * pair), np.uint32(2 * pair + 1)
        for g in range(_N_GROUPS + 2):
            groups[g, first] = groups[g, second] = 0
        for i in range(len(codes)):
            group = codes[i]
            groups[group, first] += table[i, first]
            groups[group, second] += table[i, second]


@helper
def _merit(part: np.ndarray, total: np.ndarray, sign: int, whole: int) -> float:
    """How far a leaf with the sums ``sign * part + whole * total`` cuts squared error.

    Its value for each output is its mean target, clipped to [0, 1].
    """
    weight = sign * part[0] + whole * total[0]
    merit = 0.0
    for c in range(1, len(part)):
        target = sign * part[c] + whole * total[c]
        value = min(max(target, 0.0), weight)
        merit += value * (2 * target - value)
    return merit / weight
