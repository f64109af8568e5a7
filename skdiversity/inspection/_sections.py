"""A report's wording and layout, from which both its text and its HTML are made."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skdiversity.inspection._advice import listed
from skdiversity.inspection._findings import Findings
from skdiversity.metrics import MEASURES

_WIDTH, _ENDS = 79, 5


class Section(NamedTuple):
    """A title, bullet points, a table (header first) and a caption."""

    title: str
    points: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()
    caption: str = ""
    n_text_columns: int = 1  # the others hold numbers


def summary(report: Findings) -> str:
    size = len(report.members["member"])
    return f"{size:,} members, {report.n_samples:,} rows, {report.combiner}"


def sections(report: Findings) -> list[Section]:
    notes = [Section("Notes", report.notes)] if report.notes else []
    return [
        Section("What to do next", report.advice),
        *notes,
        _accuracy(report),
        _growth(report),
        _members(report),
        _pairs(report),
        _measures(report),
    ]


def as_text(report: Findings) -> str:
    lines = [f"Diversity report: {report.name}", summary(report)]
    if report.warning is not None:
        lines += ["", *_wrap(f"WARNING: {report.warning}")]
    for section in sections(report):
        lines += ["", section.title, "-" * len(section.title)]
        for point in section.points:
            lines += _wrap(point, initial_indent="* ", subsequent_indent="  ")
        widths = [max(map(len, column)) for column in zip(*section.table, strict=True)]
        for row in section.table:
            cells = (
                cell.ljust(width) if k < section.n_text_columns else cell.rjust(width)
                for k, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            lines.append("  ".join(cells).rstrip())
        lines += _wrap(section.caption)
    return "\n".join(lines)


def _accuracy(report: Findings) -> Section:
    rows = [
        (name.capitalize(), f"{value:.3f}", _span(low, high))
        for name, value, low, high in _rows(report.accuracy)
    ]
    ensemble, mean = report.accuracy["value"][:2]
    return Section(
        "Accuracy",
        table=[("", "Accuracy", "95% interval"), *rows],
        caption="The oracle is right when any member is. The ensemble's error "
        f"{1 - ensemble:.3f} is the mean member's {1 - mean:.3f}, less good diversity "
        f"{report.good_diversity:.3f}, plus bad diversity {report.bad_diversity:.3f}.",
    )


def _growth(report: Findings) -> Section:
    rows = [
        (f"{size:,}", f"{accuracy:.3f}", _marked(0.0 - shortfall, clear))
        for size, accuracy, shortfall, clear in _rows(report.growth)
    ]
    return Section(
        "The first members alone",
        table=[("Members", "Accuracy", "Against all"), *rows],
        caption="* marks a gap beyond chance.",
        n_text_columns=0,
    )


def _members(report: Findings) -> Section:
    table = report.members
    order = np.lexsort(np.negative([table["accuracy"], table["contribution"]]))
    every = _rows(table)
    rows = [
        (name, f"{weight:.3g}", f"{accuracy:.3f}", _marked(adds, clear))
        for name, weight, accuracy, adds, clear in (every[i] for i in order)
    ]
    if len(rows) > 2 * _ENDS + 2:
        rows[_ENDS:-_ENDS] = [(f"({len(rows) - 2 * _ENDS:,} more)", "", "", "")]
    rows.insert(0, ("Member", "Weight", "Accuracy", "Adds"))
    is_weighted = len(set(table["weight"])) > 1
    return Section(
        "What each member adds",
        table=rows if is_weighted else [row[:1] + row[2:] for row in rows],
        caption="Adds: the ensemble's accuracy less its accuracy without that member. "
        "* marks an effect beyond chance.",
    )


def _pairs(report: Findings) -> Section:
    rows = [(a, b, f"{value:.1%}") for a, b, value in _rows(report.pairs)[:_ENDS]]
    groups = [f"({listed(group)})" for group in report.duplicates]
    return Section(
        "Most redundant pairs",
        table=[("Member", "Member", "Labels differ on"), *rows],
        caption=f"Duplicates, with the same label on every row: {listed(groups)}."
        if groups
        else "No two members give the same label on every row.",
        n_text_columns=2,
    )


def _measures(report: Findings) -> Section:
    everything = report.n_samples, len(report.members["member"])
    rows, is_sampled = [], False
    for name, value, low, high, direction, *used in _rows(report.measures):
        mark = "~" * (tuple(used) != everything)
        is_sampled |= bool(mark)
        title = MEASURES[name].title
        rows.append((title, direction, f"{mark}{value:.3f}", _span(low, high)))
    return Section(
        "Diversity measures",
        table=[("Measure", "More diverse", "Value", "95% interval"), *rows],
        caption="Intervals are over rows, for these members."
        + " ~ marks a value from a random sample of members or rows." * is_sampled,
        n_text_columns=2,
    )


def _rows(table: dict[str, list[Any]]) -> list[tuple[Any, ...]]:
    return list(zip(*table.values(), strict=True))


def _span(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"{low:.3f} to {high:.3f}"


def _marked(value: float, clear: bool) -> str:
    return "* " * clear + (f"{value:+.4f}" if value else "0.0000")


def _wrap(text: str, **indents: Any) -> Iterable[str]:
    return textwrap.wrap(
        text, _WIDTH, break_long_words=False, break_on_hyphens=False, **indents
    )
