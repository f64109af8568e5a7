"""Grow one tree of a forest to its full depth, with best or random splits.

The library's other tree growers have a budget of leaves and use precomputed bins. Here
most nodes hold only a few rows, so each node uses its own grid of thresholds over the
range of its rows.

Each row has a target for one output (its class, or the single regression output) and
zero for the others. Splits minimise the squared error of these targets, which for
targets of one is the Gini impurity.
"""

from typing import Any, NamedTuple

import numpy as np

from skdiversity._core.jit import inline, kernel

NODE = np.dtype(
    [
        ("start", np.uint32),  # the node's rows are rows[start:stop]
        ("stop", np.uint32),
        ("depth", np.uint32),
        ("left", np.uint32),  # the right child is next; 0 at a leaf
        ("feature", np.uint32),
        ("threshold", np.float32),
        ("missing_left", np.uint32),
    ]
)


class Sample(NamedTuple):
    """A tree's bootstrap sample. Arrays other than ``rows`` cover every row."""

    rows: np.ndarray  # the distinct rows drawn; growing sorts them by leaf
    counts: np.ndarray  # how often each was drawn
    outputs: np.ndarray
    targets: np.ndarray


class Limits(NamedTuple):
    """How a tree is grown."""

    n_features: int  # tried at a node, of those that vary in it
    n_cuts: int  # tried on each, evenly spaced from a random start
    min_rows: int  # in a leaf
    max_depth: int


def grow_tree(
    columns: np.ndarray,
    keys: np.ndarray,
    sample: Sample,
    limits: Limits,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a tree's nodes, with children after their parent.

    ``columns`` is X transposed, in float32. Cuts are spaced evenly in ``keys``, which
    order the rows as ``columns`` do.
    """
    nodes = np.zeros(2 * len(sample.rows) - 1, (np.record, NODE))
    nodes["stop"][0] = len(sample.rows)
    done, count = 0, 1
    while done < count:
        done, count = _grow(columns, keys, sample, limits, rng, nodes, done, count)
    return nodes[:count]


@kernel
def _grow(
    columns: np.ndarray,
    keys: np.ndarray,
    sample: Sample,
    limits: Limits,
    rng: np.random.Generator,
    nodes: np.ndarray,
    done: int,
    count: int,
) -> tuple[int, int]:
    """Split nodes up to a work limit; return how many are processed, and exist."""
    rows, counts, outputs, targets = sample
    n_outputs = np.int64(outputs.max()) + 1
    features, spare = np.arange(len(keys)), np.empty_like(rows)
    values, table = np.empty(len(rows), np.float32), np.empty((len(rows), 2))
    # Sums are of rows, of their counts, then of targets for each output in the node.
    slots, slot_of = np.empty_like(rows), np.empty(n_outputs, np.uint32)
    total, left = np.empty(n_outputs + 2), np.empty(n_outputs + 2)
    groups = np.zeros((limits.n_cuts + 2, n_outputs + 2))  # between cuts; then missing
    allowance = 2**26
    while done < count and allowance > 0:
        node, done = nodes[done], done + 1
        start, size = np.uint64(node.start), np.int64(node.stop - node.start)
        if size < 2 * limits.min_rows or node.depth >= limits.max_depth:
            continue
        origin = targets[rows[start]] if n_outputs == 1 else 0.0  # for precision
        width, perfect, weight = 2, 0.0, 0.0
        for c in range(n_outputs):
            total[c + 2], slot_of[c] = 0, 0
        for i in range(size):
            row = rows[start + np.uint64(i)]
            if slot_of[outputs[row]] == 0:
                slot_of[outputs[row]] = width
                width += 1
            target, slots[i] = targets[row] - origin, slot_of[outputs[row]]
            table[i, 0], table[i, 1] = counts[row], counts[row] * target
            total[slots[i]] += table[i, 1]
            weight += table[i, 0]
            perfect += table[i, 1] * target
        if perfect == 0 or (n_outputs > 1 and width == 3):
            continue

        n_cuts, n_tried = min(limits.n_cuts, int(size)), 0
        best, best_low, best_scale, best_group = -1.0, 0.0, 0.0, 0.0
        for drawn in range(len(features)):
            pick = np.uint64(drawn + int(rng.random() * (len(features) - drawn)))
            feature = np.uint64(features[pick])
            features[pick], features[drawn] = features[drawn], feature
            least, most, has_missing = np.float32(np.inf), np.float32(-np.inf), False
            for i in range(size):
                x = values[i] = keys[feature, rows[start + np.uint64(i)]]
                least, most = x if x < least else least, x if x > most else most
                has_missing |= x != x
            allowance -= int(size)
            if not (least < most or (has_missing and least == most)):
                continue
            low, jitter = np.float64(least), 0.001 + 0.998 * rng.random()
            scale = n_cuts / (np.float64(most) - low) if least < most else 0.0
            for g in range(n_cuts + 2):
                for c in range(width):
                    groups[g, c] = 0
            for i in range(size):
                x = values[i]
                at = np.uint32((x - low) * scale + jitter if x == x else n_cuts + 1)
                groups[at, 0] += 1
                groups[at, 1] += table[i, 0]
                groups[at, slots[i]] += table[i, 1]
            for missing_left in range(1 + has_missing):
                for c in range(width):
                    left[c] = missing_left * groups[n_cuts + 1, c]
                # With missing values on the right, the last group may go left too.
                for g in range(n_cuts + has_missing - missing_left):
                    if groups[g, 0] == 0:
                        continue
                    left[0] += groups[g, 0]
                    left[1] += groups[g, 1]
                    one = other = 0.0
                    for c in range(2, width):
                        left[c] += groups[g, c]
                        one += left[c] ** 2
                        other += (total[c] - left[c]) ** 2
                    merit = one / left[1] + other / (weight - left[1])
                    if (
                        min(left[0], size - left[0]) >= limits.min_rows
                        and merit > best + 1e-12 * perfect
                    ):
                        best, node.feature = merit, feature
                        best_low, best_scale, best_group = low, scale, g + 1 - jitter
                        larger_left = 2 * left[0] > size
                        node.missing_left = missing_left if has_missing else larger_left
            n_tried += 1
            if best >= (0 if n_tried >= limits.n_features else 0.999999 * perfect):
                break
        if best < 0:
            continue

        cut = best_low + best_group / best_scale if best_scale else np.inf
        middle = _partition(columns, keys, rows, spare, node, cut, rng.random())
        if node.start < middle < node.stop:
            node.left, first, second = count, nodes[count], nodes[count + 1]
            first.start, first.stop = node.start, middle
            second.start, second.stop = middle, node.stop
            first.depth = second.depth = node.depth + 1
            count += 2
    return done, count


@inline
def _partition(
    columns: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
    spare: np.ndarray,
    node: Any,
    cut: float,
    share: float,
) -> int:
    """Put the rows with keys below ``cut`` first; return where the others start.

    The threshold is placed a fraction ``share`` of the way between the two sides.
    """
    below, above = np.float32(-np.inf), np.float32(np.inf)
    middle, n_right = np.int64(node.start), np.int64(0)
    for i in range(np.uint64(node.start), np.uint64(node.stop)):
        row = rows[i]
        key, x = keys[node.feature, row], columns[node.feature, row]
        lower = x if key < cut else np.float32(-np.inf)
        upper = x if key >= cut else np.float32(np.inf)
        below, above = (
            lower if lower > below else below,
            upper if upper < above else above,
        )
        goes_left = np.int64((key < cut) | ((key != key) & (node.missing_left != 0)))
        rows[np.uint64(middle)] = spare[np.uint64(n_right)] = row
        middle, n_right = middle + goes_left, n_right + 1 - goes_left
    for i in range(n_right):
        rows[np.uint64(middle + i)] = spare[i]
    node.threshold = below + share * (np.float64(above) - below)
    if node.threshold >= above and above < np.inf:  # by rounding
        node.threshold = below
    return int(middle)


@kernel
def find_leaves(nodes: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the node at which each of ``rows`` ends."""
    leaves = np.zeros(len(rows), np.uint32)
    moving, count = np.arange(len(rows), dtype=np.uint32), len(rows) * (len(nodes) > 1)
    while count:  # all rows descend together, so that the CPU overlaps memory loads
        left_over = 0
        for i in moving[:count]:
            node = nodes[leaves[i]]
            x = columns[node.feature, rows[i]]
            right = (x > node.threshold) | ((x != x) & (node.missing_left == 0))
            leaves[i], moving[np.uint64(left_over)] = node.left + right, i
            left_over += int(nodes[leaves[i]].left != 0)
        count = left_over
    return leaves


@kernel
def summarise(nodes: np.ndarray, sample: Sample, n_outputs: int) -> np.ndarray:
    """Return each node's count, mean squared error, and then its mean targets."""
    rows, counts, outputs, targets = sample
    table = np.zeros((len(nodes), n_outputs + 2))
    origin = targets[rows[0]] if n_outputs == 1 else 0.0
    for i in range(len(nodes) - 1, -1, -1):
        node = nodes[i]
        if node.left:
            for c in range(n_outputs + 2):
                table[i, c] = table[node.left, c] + table[node.left + 1, c]
            continue
        for at in range(node.start, node.stop):
            row = rows[at]
            table[i, 0] += counts[row]
            table[i, 1] += counts[row] * (targets[row] - origin) ** 2
            table[i, 2 + outputs[row]] += counts[row] * (targets[row] - origin)
    for i in range(len(nodes)):
        error = table[i, 1] / table[i, 0]
        for c in range(2, n_outputs + 2):
            mean = table[i, c] / table[i, 0]
            table[i, c], error = origin + mean, error - mean**2
        table[i, 1] = max(error, 0.0)
    return table
