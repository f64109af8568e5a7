"""Write and read a compact model's file; doc/compact_model.rst specifies it.

Every model is created by the reader, so the kernels can rely on its checks.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from skdiversity.tree._format.bits import BitReader, BitWriter, damaged, require
from skdiversity.tree._format.conditions import (
    MAX_CONDITIONS,
    read_column,
    write_column,
)
from skdiversity.tree._format.labels import read_labels, write_labels
from skdiversity.tree._format.thresholds import Grid
from skdiversity.tree._model.columns import Columns
from skdiversity.tree._model.trees import (
    MAX_LEAVES,
    Condition,
    Contents,
    Tree,
    step_at,
    step_index,
)

MAGIC, VERSION = b"SKD", 2
MAX_BYTES = 2**24
MAX_WIDTH = 24  # bits of a leaf's value
MAX_TREES = 2**16
# An item takes a few bits in the file and hundreds of bytes in memory.
_MAX_OUTPUTS, _MAX_SPLITS, _MAX_FEATURES = 2**16, 2**22, 2**31 - 1
_EXTRA_DATA = "there is data after its last tree"


def write_model(
    columns: Columns,
    trees: Sequence[Tree],
    bias: ArrayLike,
    classes: np.ndarray | None = None,
    cutoff: float = 0.0,
    bounds: tuple[float, float] | None = None,
    names: bool = True,
    log_link: bool = False,
) -> bytes:
    """Return the file of a model, without the columns and categories that no tree uses.

    ``bias`` has one score per output, and is rounded to well within one quantisation
    step. Two ``classes`` have one output, and the second is predicted above ``cutoff``.
    Without classes, the prediction is the scores, or their exponentials if
    ``log_link``, clipped to ``bounds``. ``names`` determines whether the column names
    are stored, or only their fingerprint.
    """
    bias, out = np.array(bias, np.float64, ndmin=1), BitWriter()
    for tree in trees:
        if not len(tree.parents):
            np.add.at(bias, tree.leaf_outputs()[0], tree.step * tree.values[0])
    trees = [
        tree._replace(conditions=[_sort_set(c) for c in tree.conditions])
        for tree in trees
        if len(tree.parents)
    ]

    if out.flag(classes is not None):
        assert classes is not None
        out.count(len(classes) - 1)
        write_labels(out, np.asarray(classes))
        if len(classes) == 2:
            out.real(np.float32(np.clip(cutoff, -(2.0**127), 2.0**127)))
    else:
        out.count(len(bias) - 1)
        if out.flag(bounds):
            for bound in bounds or ():
                out.real(np.clip(bound, -(2.0**1023), 2.0**1023))
    _write_bias(out, bias, [tree.step for tree in trees], classes is not None)
    places = _write_columns(out, columns, trees, names)
    out.count(len(trees))
    last = (0, 0, 0)
    for tree in trees:
        last = write_tree_header(out, tree, last, len(bias))
        _write_nodes(out, tree, places, last[1], len(bias))
    if log_link or columns.absent_is_missing:
        out.flag(log_link)
        out.flag(columns.absent_is_missing)
    data = MAGIC + bytes([VERSION]) + out.to_bytes()
    return data + zlib.crc32(data).to_bytes(4, "little")


def read_model(data: bytes) -> Contents:
    """Return what a file holds, or raise ValueError."""
    if data[:3] != MAGIC[: len(data)]:
        raise ValueError(
            "This is not a compact model: it does not start with b'SKD'. Pass the "
            "output of to_bytes(), and read files in binary mode."
        )
    if len(data) < 8 or zlib.crc32(data[:-4]).to_bytes(4, "little") != data[-4:]:
        newer = data[3:4] > bytes([VERSION])
        raise ValueError(
            "This compact model is truncated or altered: its checksum is wrong. Copy "
            "it again, in binary mode."
            + " If a newer release wrote it, upgrade skdiversity."
            * newer
        )
    if data[3] > VERSION:
        raise ValueError(
            f"This compact model is in format version {data[3]}, and this release "
            f"reads up to {VERSION}. Upgrade skdiversity to load newer ones."
        )
    require(data[3] > 0, "there is no format version 0")
    try:
        return _read_contents(BitReader(data[4:-4]), data[3])
    except OverflowError:
        raise damaged("a number in it is too large") from None
    except UnicodeError:
        raise damaged("a text in it is wrongly encoded") from None


def _read_contents(source: BitReader, version: int) -> Contents:
    classes, cutoff, bounds = None, 0.0, None
    classifies, n_outputs = (
        source.flag(),
        source.length(_MAX_OUTPUTS - 1, "outputs") + 1,
    )
    if classifies:
        classes = read_labels(source, n_outputs)
        require(len(set(classes.tolist())) == n_outputs, "a label is listed twice")
        if n_outputs == 2:
            n_outputs, cutoff = 1, source.real()
    elif source.flag():
        bounds = (source.real(), source.real())
        require(bounds[0] <= bounds[1], "its bounds are in the wrong order")
    exponent, order = source.signed(1), source.count(1)
    require(order <= 62 and exponent >= -1074, "its bias is not float64")
    units = [source.signed(order) for _ in range(n_outputs)]
    require(max(map(abs, units)) <= 2**53, "its bias is not float64")
    bias = [math.ldexp(value, exponent) for value in units]
    columns, conditions = _read_columns(source, version)

    trees, step, width, n_entries = [], 0, 0, 0
    n_splits = 0
    for _ in range(source.length(MAX_TREES, "trees")):
        require(conditions, "it has trees and no conditions")
        step, width = step + source.signed(), width + source.signed()
        n_entries += source.signed() if n_outputs > 1 else 0
        require(step >= -4 * 1072, "a tree's step is too small")
        require(1 <= width <= MAX_WIDTH, "a tree's values have too few or many bits")
        require(0 <= n_entries <= n_outputs, "a leaf has more values than outputs")
        parents, leaves = _read_shape(source)
        n_splits += len(parents)
        require(n_splits <= _MAX_SPLITS, "it has too many splits")
        asked = [conditions[source.below(len(conditions))] for _ in parents]
        values, outputs = _read_leaves(source, leaves, width, n_entries, n_outputs)
        trees.append(Tree(parents, asked, values, step_at(step), outputs))
    log_link = False
    if version > 1 and not source.is_finished():
        log_link, columns.absent_is_missing = source.flag(), source.flag()
        require(log_link or columns.absent_is_missing, _EXTRA_DATA)
        require(not (log_link and classifies), "a classifier has a log link")
    require(source.is_finished(), _EXTRA_DATA)
    used = {condition for tree in trees for condition in tree.conditions}
    require(len(used) == len(conditions), "a condition is repeated or never used")
    contents = Contents(
        columns, conditions, trees, np.array(bias), classes, cutoff, bounds, log_link
    )
    require(contents.largest_score() < 2.0**1022, "its scores can overflow")
    return contents


def _write_bias(
    out: BitWriter, bias: np.ndarray, steps: list[float], classifies: bool
) -> None:
    largest = math.frexp(np.abs(bias).max())[1]
    exponent = -8 if classifies else largest - 53
    if steps:
        exponent = math.frexp(min(steps))[1] - 4
    exponent = max(exponent, largest - 53)
    write_exactly(out, np.ldexp(np.rint(np.ldexp(bias, -exponent)), exponent))


def write_exactly(out: BitWriter, bias: np.ndarray) -> None:
    """Write scores as multiples of one power of two."""
    exponent = Grid.holding(bias).exponent
    units = [int(value) for value in np.ldexp(bias, -exponent)]
    order = (sum(map(abs, units)) // len(units)).bit_length()
    out.signed(exponent, 1)
    out.count(order, 1)
    for value in units:
        out.signed(value, order)


def _write_columns(
    out: BitWriter, columns: Columns, trees: list[Tree], names: bool
) -> dict[Condition, int]:
    """Write the used columns, and return the table index of each condition."""
    groups: dict[int, set[Condition]] = {}
    for condition in {c for tree in trees for c in tree.conditions}:
        groups.setdefault(int(condition.column), set()).add(condition)
    used = sorted(groups)
    out.count(columns.n_features - 1)
    out.below(len(used), columns.n_features + 1)
    if out.flag(columns.fingerprint is not None):
        out.bits(columns.fingerprint or 0, 32)
        known = [name for j in used if (name := columns.read[j].name) is not None]
        if out.flag(names and known):
            out.texts(known)

    table: list[Condition] = []
    for last, j in pairwise([-1, *used]):
        own = sorted(groups[j], key=_table_order)
        kept = _listed(columns, j, own)
        codes = {old: new for new, old in enumerate(kept)}
        column = columns.read[j]
        out.count(j - last - 1)
        write_column(
            out,
            column._replace(categories=tuple(column.categories[c] for c in kept)),
            [c._replace(categories=tuple(codes[k] for k in c.categories)) for c in own],
        )
        table += own
    return {condition: place for place, condition in enumerate(table)}


def _listed(columns: Columns, j: int, conditions: list[Condition]) -> list[int]:
    """Return the categories used by a split, and those that normalise to the same."""
    codes = {code for condition in conditions for code in condition.categories}
    for alike in columns.spellings[j].values() if codes else ():
        if len(alike) > 1 and codes.intersection(alike):
            codes.update(alike)
    return sorted(codes)


def _sort_set(condition: Condition) -> Condition:
    if not condition.categories:
        return condition
    return condition._replace(categories=tuple(sorted(set(condition.categories))))


def _table_order(condition: Condition) -> tuple:
    return condition.threshold, not condition.missing_right, condition.categories


def _read_columns(source: BitReader, version: int) -> tuple[Columns, list[Condition]]:
    n_features = source.count() + 1
    require(n_features <= _MAX_FEATURES, "it has too many columns")
    n_used = source.below(n_features + 1)
    fingerprint = source.bits(32) if source.flag() else None
    names = source.texts(n_used) if fingerprint is not None and source.flag() else None
    read, conditions, position = {}, [], -1
    for i in range(n_used):
        position += source.count() + 1
        require(position < n_features, "it reads a column that it does not take")
        name = names[i] if names else None
        read[position], own = read_column(source, position, name, version)
        conditions += own
        require(len(conditions) <= MAX_CONDITIONS, "it has too many conditions")
    return Columns(n_features, fingerprint, read, lenient=version > 1), conditions


def write_tree_header(
    out: BitWriter, tree: Tree, last: tuple[int, int, int], n_outputs: int
) -> tuple[int, int, int]:
    """Write and return the step's index, the width and the entries of a sparse leaf."""
    step = step_index(tree.step)
    if not (tree.step > 0 and step_at(step) == tree.step):
        raise ValueError(f"A tree's step must come from step_at; got {tree.step}.")
    width = max(int(tree.values.max()), ~int(tree.values.min())).bit_length() + 1
    n_entries = 0 if tree.outputs is None or n_outputs == 1 else tree.values.shape[1]
    out.signed(step - last[0])
    out.signed(width - last[1])
    if n_outputs > 1:
        out.signed(n_entries - last[2])
    return step, width, n_entries


def level_order(tree: Tree) -> list[int]:
    """Return a tree's nodes, level by level: splits, and ``~leaf`` for leaves."""
    children, nodes = tree.children(), [0]
    for node in nodes:
        if node >= 0:
            nodes += children[node]
    return nodes


def _write_nodes(
    out: BitWriter, tree: Tree, places: dict[Condition, int], width: int, n_outputs: int
) -> None:
    nodes, n_conditions = level_order(tree), len(places)
    for node in nodes[1:]:
        out.flag(node >= 0)
    for node in nodes:
        if node >= 0:
            out.below(places[tree.conditions[node]], n_conditions)
    leaves = [~node for node in nodes if node < 0]
    for value in tree.values[leaves].ravel().tolist():
        out.bits(value + (1 << (width - 1)), width)
    if tree.outputs is not None:
        for output in tree.outputs[leaves].ravel().tolist():
            out.below(output, n_outputs)


def _read_shape(source: BitReader) -> tuple[list[int], list[int]]:
    """Return the leaf that each split divides, and the leaves in the file's order."""
    parents, leaves, nodes = [0], [], [0, 1]
    for leaf in nodes:
        if source.flag():
            parents.append(leaf)
            nodes += [leaf, len(parents)]
            require(len(parents) < MAX_LEAVES, "a tree has too many leaves")
        else:
            leaves.append(leaf)
    return parents, leaves


def _read_leaves(
    source: BitReader, leaves: list[int], width: int, n_entries: int, n_outputs: int
) -> tuple[np.ndarray, np.ndarray | None]:
    def table(cells: list[int]) -> np.ndarray:
        return np.reshape(cells, (len(leaves), -1))[np.argsort(leaves)]

    cells = range(len(leaves) * (n_entries or n_outputs))
    values = table([source.bits(width) for _ in cells]) - (1 << (width - 1))
    return values, table(
        [source.below(n_outputs) for _ in cells]
    ) if n_entries else None
