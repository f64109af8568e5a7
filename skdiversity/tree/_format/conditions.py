"""The table of conditions in a model's file, which all its trees share."""

import math
from itertools import pairwise

from skdiversity.tree._format.bits import BitReader, BitWriter, require
from skdiversity.tree._format.thresholds import Grid
from skdiversity.tree._model.columns import CATEGORY, DURATION, TIME_OF_DAY, Column
from skdiversity.tree._model.trees import Condition

MAX_CONDITIONS = 2**20
_MAX_CATEGORIES = 2**20


def write_column(out: BitWriter, column: Column, conditions: list[Condition]) -> None:
    """Write a column's kind, its categories and its sorted conditions."""
    out.count(column.kind)
    out.count(len(conditions) - 1)
    if column.kind == CATEGORY:
        out.count(len(column.categories))
        out.texts(column.categories)
        write_sets(out, conditions, len(column.categories))
    else:
        write_thresholds(out, conditions)


def read_column(
    source: BitReader, position: int, name: str | None, version: int
) -> tuple[Column, list[Condition]]:
    """Read what ``write_column`` wrote."""
    kind, n_conditions = source.count(), source.length(MAX_CONDITIONS, "conditions") + 1
    last = DURATION if version == 1 else TIME_OF_DAY
    require(kind <= last, "a column is of an unknown kind")
    if kind != CATEGORY:
        return Column(name, kind), _read_thresholds(source, position, n_conditions)
    categories = tuple(source.texts(source.length(_MAX_CATEGORIES, "categories")))
    require(len(set(categories)) == len(categories), "a category is listed twice")
    conditions = [
        Condition(position, math.inf, source.flag(), _read_set(source, len(categories)))
        for _ in range(n_conditions)
    ]
    return Column(name, kind, categories), conditions


def write_thresholds(out: BitWriter, conditions: list[Condition]) -> None:
    """Write where missing values go, then the thresholds as steps along a grid."""
    right = [condition.missing_right for condition in conditions]
    if out.flag(right == sorted(right, reverse=True)):
        out.below(sum(right), len(right) + 1)
    else:
        for flag in right:
            out.flag(flag)
    finite = [c.threshold for c in conditions if c.threshold < math.inf]
    out.count(len(conditions) - len(finite))
    if not finite:
        return
    grid = Grid.holding(finite)
    points = [grid.point(threshold) for threshold in finite]
    out.signed(grid.exponent, 1)
    out.count(grid.digits - 1, 1)
    out.signed(points[0], grid.digits - 1)
    if gaps := [high - low for low, high in pairwise(points)]:
        order = _best_order(gaps)
        out.count(order, 1)
        for gap in gaps:
            out.count(gap, order)


def _best_order(counts: list[int]) -> int:
    """Return the order of the Golomb code in which ``counts`` are shortest."""
    return min(
        range(min(max(counts).bit_length(), 62) + 1),
        key=lambda k: sum(2 * (n + (1 << k)).bit_length() - k for n in counts),
    )


def _read_thresholds(source: BitReader, position: int, n: int) -> list[Condition]:
    if source.flag():
        n_right = source.below(n + 1)
        right = [i < n_right for i in range(n)]
    else:
        right = [source.flag() for _ in range(n)]
    n_infinite, thresholds = source.count(), []
    require(n_infinite <= min(n, 2), "a column has too many infinite thresholds")
    if n_finite := n - n_infinite:
        grid = Grid(source.signed(1), source.count(1) + 1)
        require(
            -1074 <= grid.exponent <= 1023 and grid.digits <= 53,
            "its thresholds are not float64",
        )
        points = [source.signed(grid.digits - 1)]
        order = source.count(1) if n_finite > 1 else 0
        require(order <= 62, "its thresholds are not float64")
        for _ in range(n_finite - 1):
            points.append(points[-1] + source.count(order))
        thresholds = [grid.value(point) for point in points]
    thresholds += [math.inf] * n_infinite
    return [Condition(position, *pair) for pair in zip(thresholds, right, strict=True)]


def write_sets(out: BitWriter, conditions: list[Condition], n_categories: int) -> None:
    """Write each set as a list of gaps or as a bit a category, whichever is shorter."""
    for condition in conditions:
        members, listed = condition.categories, BitWriter()
        listed.count(len(members))
        for last, code in pairwise((-1, *members)):
            listed.count(code - last - 1, _gap_order(n_categories, len(members)))
        out.flag(condition.missing_right)
        if out.flag(len(listed) < n_categories):
            out.parts += listed.parts
        else:
            out.bits(sum(1 << (n_categories - 1 - c) for c in members), n_categories)


def _read_set(source: BitReader, n_categories: int) -> tuple[int, ...]:
    if not source.flag():
        return tuple(code for code in range(n_categories) if source.flag())
    n_members, codes = source.length(n_categories, "members in a set"), [-1]
    for _ in range(n_members):
        codes.append(codes[-1] + 1 + source.count(_gap_order(n_categories, n_members)))
    require(codes[-1] < n_categories, "a set holds a category that is not listed")
    return tuple(codes[1:])


def _gap_order(n_categories: int, n_members: int) -> int:
    return (n_categories // n_members // 4).bit_length()
