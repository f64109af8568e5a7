"""A report as plain text."""

import textwrap
from collections.abc import Iterable
from typing import Any

from skdiversity.inspection._report.findings import Findings
from skdiversity.inspection._report.sections import sections, summary

_WIDTH = 79


def as_text(report: Findings) -> str:
    lines = [f"Diversity report: {report.name}", *_wrap(summary(report))]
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
    count = len(report.measures["measure"])
    if count > 1:
        lines += ["", f"All {count} diversity measures are in .measures."]
    return "\n".join(lines)


def _wrap(text: str, **indents: Any) -> Iterable[str]:
    return textwrap.wrap(
        text, _WIDTH, break_long_words=False, break_on_hyphens=False, **indents
    )
