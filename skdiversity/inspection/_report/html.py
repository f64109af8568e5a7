"""A report as HTML that needs no other file, and no script."""

import base64
import html
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from skdiversity.inspection._report.findings import Findings
from skdiversity.inspection._report.plots import Plot
from skdiversity.inspection._report.sections import (
    Section,
    all_measures,
    sections,
    summary,
)


def as_fragment(report: Findings, plots: str) -> str:
    """Return the report as an element of a page, such as a notebook."""
    parts, warning = sections(report), report.warning
    return _render(
        "report.html",
        style=_render("style.css"),
        name=_escape(report.name),
        summary=_escape(summary(report)),
        warning=_render("warning.html", text=_escape(warning)) if warning else "",
        lists="".join(_list(part) for part in parts if not part.table),
        tables="".join(_table(part) for part in parts if part.table),
        plots=plots,
        measures=_table(all_measures(report)),
    )


def as_page(report: Findings, fragment: str) -> str:
    """Return a whole page around the result of ``as_fragment``."""
    return _render("page.html", name=html.escape(report.name), report=fragment) + "\n"


def as_images(plots: list[Plot]) -> str:
    """Return the plots as inline images."""
    narrow = "".join(_image(plot) for plot in plots if not plot.is_wide)
    wide = "".join(_image(plot) for plot in plots if plot.is_wide)
    return _render("plots.html", narrow=narrow, wide=wide)


def _render(file: str, /, **parts: str) -> str:
    """Fill a template with parts that are HTML already."""
    text = (files(__package__) / "templates" / file).read_text("utf-8")
    return Template(text.rstrip()).substitute(parts)


def _image(plot: Plot) -> str:
    png = base64.b64encode(plot.png).decode()
    return _render("plot.html", title=plot.title, caption=plot.caption, png=png)


def _list(section: Section) -> str:
    items = "".join(f"<li>{_escape(point)}</li>" for point in section.points)
    return _render("list.html", title=_escape(section.title), items=items)


def _table(section: Section) -> str:
    header, *body = section.table
    rows = _row(header, "th", section) + "".join(_row(r, "td", section) for r in body)
    title, caption = _escape(section.title), _escape(section.caption)
    return _render("table.html", title=title, rows=rows, caption=caption)


def _row(cells: Sequence[str], tag: str, section: Section) -> str:
    kinds = [
        ' class="skd-text"' * (k < section.n_text_columns) for k in range(len(cells))
    ]
    tags = (
        f"<{tag}{kind}>{_escape(c)}</{tag}>"
        for kind, c in zip(kinds, cells, strict=True)
    )
    return f"<tr>{''.join(tags)}</tr>"


def _escape(text: str) -> str:
    """Escape markup, and set dollars apart so that notebooks see no formula."""
    return html.escape(text).replace("$", "<span>$</span>")
