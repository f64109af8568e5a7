"""A report as HTML that needs no other file, and no script."""

import base64
import html
import io
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from skdiversity.inspection._plot.common import (
    COLOURS,
    fit_labels,
    literal,
    require_matplotlib,
    room_for,
    short_names,
)
from skdiversity.inspection._plot.kappa_error import KappaErrorDisplay
from skdiversity.inspection._plot.matrix import DiversityMatrixDisplay
from skdiversity.inspection._plot.projection import ProjectionSpaceDisplay
from skdiversity.inspection._report.findings import Findings
from skdiversity.inspection._report.sections import (
    Section,
    all_measures,
    sections,
    summary,
)
from skdiversity.inspection._scorers import RMSE, as_errors, score_sign, score_title

_MATRIX = "Who agrees with whom"
_MOST_MAPPED, _FEW_GAPS = 300, 0.95
# Scoped to the report and in inherited colours, so as to suit any notebook's theme.
_STYLE = """<style>
.skdiversity { max-width: 68rem; font: 15px/1.45 system-ui, sans-serif;
  overflow-wrap: anywhere }
.skdiversity h2 { margin: 0 }
.skdiversity h3 { margin: 1.2em 0 .4em; font-size: 1.1em }
.skdiversity .skd-grid { display: grid; gap: 0 2.5rem;
  grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)) }
.skdiversity table { border-collapse: collapse; width: 100%; margin: 0;
  table-layout: auto; font-variant-numeric: tabular-nums }
.skdiversity th, .skdiversity td { padding: .15em .5em; text-align: right;
  white-space: nowrap; border-bottom: 1px solid #8884 }
.skdiversity .skd-text { text-align: left; white-space: pre-wrap;
  overflow-wrap: break-word }
.skdiversity .skd-small { font-size: .87em; opacity: .8; margin: .4em 0 }
.skdiversity .skd-warning { padding: .6em 1em; border-left: 5px solid #D55E00;
  background: #D55E0022 }
.skdiversity .skd-grid > div { overflow-x: auto }
.skdiversity summary { cursor: pointer; margin-top: 1em }
.skdiversity img { width: 100%; height: auto }
</style>"""


def as_fragment(report: Findings, plots: str) -> str:
    """Return the report as an element of a page, such as a notebook."""
    parts = sections(report)
    warning = report.warning and f"<b>Warning.</b> {_escape(report.warning)}"
    tables = [_section(part) for part in parts if part.table]
    measures = _section(all_measures(report))
    return "\n".join(
        [
            '<div class="skdiversity tex2jax_ignore mathjax_ignore">',
            _STYLE,
            f"<h2>Diversity report: {_escape(report.name)}</h2>",
            f'<p class="skd-small">{_escape(summary(report))}</p>',
            f'<p class="skd-warning">{warning}</p>' if warning else "",
            *(_section(part) for part in parts if not part.table),
            f'<div class="skd-grid">{"".join(tables)}</div>',
            plots,
            f"<details><summary>All the measures</summary>{measures}</details>",
            "</div>",
        ]
    )


def as_page(report: Findings, fragment: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>Diversity report: {html.escape(report.name)}</title>\n</head>\n"
        f'<body style="max-width: 68rem; margin: 2rem auto; padding: 0 1rem">\n'
        f"{fragment}\n</body>\n</html>\n"
    )


def draw_plots(report: Findings) -> str:
    """Return the plots as inline images. pyplot and its state are left alone."""
    require_matplotlib()
    narrow: list[str] = []
    wide: list[str] = []  # plots of many names, which need the whole page
    for title, caption, plot, n_names in _plots(report):
        if report.warning is not None and title != _MATRIX:  # the others show scores
            continue
        size = np.multiply((5.6, 4.2), room_for(n_names))
        figure = import_module("matplotlib.figure").Figure(size, layout="constrained")
        plot(figure.add_subplot())
        figure.savefig(png := io.BytesIO(), format="png", dpi=130)
        source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
        (wide if room_for(n_names) > 1.3 else narrow).append(
            f'<div><h3>{title}</h3><img alt="{title}" src="{source}">'
            f'<p class="skd-small">{caption}</p></div>'
        )
    return f'<div class="skd-grid">{"".join(narrow)}</div>{"".join(wide)}'


def _plots(report: Findings) -> Iterator[tuple[str, str, Any, int]]:
    """Yield each plot's title, caption, drawing function and number of names."""
    paired, distances = report._details["paired"], report._details["distances"]
    size = len(report.members["member"])
    names = [report.members["member"][i] for i in paired]

    def sampled(count: int) -> str:
        return f" It shows {count:,} of the {size:,} members." * (count < size)

    kind = "rounds" if report._has_rounds else "members"
    if report._has_rounds or report.n_labelled < report.n_samples:
        if report.n_labelled:
            caption = f"Where the line is flat, more {kind} add little."
            yield f"The score as {kind} join", caption, partial(_plot_growth, report), 0
        alike = DiversityMatrixDisplay(
            report._details["kappa"], measure=report._details["likeness"], names=names
        )
        caption = f"Dark blocks are groups of similar {kind}." + sampled(len(names))
        yield _MATRIX, caption, alike.plot, len(names)
        return
    shown = RMSE if report.scoring == "r2" and RMSE in report.scores else report.scoring
    scores = np.array(report.scores[shown]["members"]["score"])[paired]
    error, error_name = distances[-1, :-2], "error" if report.accuracy else "RMSE"
    if np.isfinite(scores).all():
        error, error_name = as_errors(shown, scores)
    # The distances count the guesses in the gaps, so what rests on them is left out.
    coverage = np.mean(report.members.get("coverage", 1))
    has_errors = coverage >= _FEW_GAPS or np.isfinite(scores).all()
    if report.blend:
        caption = "The members that get weight, or the twenty that get most."
        yield "The best blend", caption, lambda ax: _plot_blend(report, ax), 0
    else:
        caption = "Where the line is flat, more members add little."
        yield (
            "The score as members join",
            caption,
            lambda ax: _plot_growth(report, ax),
            0,
        )
    kappa, kind = report._details["kappa"], report._details["likeness"]
    title, matrix, measure, apart = (
        "Correlation and error",
        kappa,
        kind,
        "RMS difference",
    )
    if kind == "label_kappa":
        title, matrix, measure = (
            "Kappa and error",
            distances[:-2, :-2],
            "label_disagreement",
        )
        apart = "disagreement"
    if "coverage" in report.members:  # those distances count the guesses in the gaps
        matrix, measure = kappa, kind
    cloud = KappaErrorDisplay(
        kappa, error, measure=kind, names=names, error_name=error_name
    )
    if has_errors and np.triu(~np.isnan(kappa), 1).any():
        caption = "A pair that is accurate and diverse lies low and left."
        yield (
            title,
            caption + sampled(len(names)),
            lambda ax: cloud.plot(ax, bound=False),
            0,
        )
    yield (
        _MATRIX,
        "Dark blocks are groups of similar members." + sampled(len(names)),
        DiversityMatrixDisplay(matrix, measure=measure, names=names).plot,
        len(names),
    )
    if coverage < _FEW_GAPS:
        return
    some = (
        np.linspace(0, len(names) - 1, min(len(names), _MOST_MAPPED))
        .round()
        .astype(int)
    )
    points = np.append(some, [-2, -1])
    yield (
        "Projection space",
        "Points lie about as far apart as their outputs differ. Among many members, "
        "the ensemble looks nearer the truth than it is." + sampled(len(some)),
        ProjectionSpaceDisplay(
            distances[np.ix_(points, points)],
            names=[names[i] for i in some],
            error=error[some],
            error_name=error_name,
            distance_name=apart,
        ).plot,
        len(names),
    )


def _plot_blend(report: Findings, ax: Any) -> None:
    table = report.blend["members"]
    weights, names = np.array(table["weight"]), short_names(table["member"])
    order = np.argsort(-weights, kind="stable")[: min(20, np.count_nonzero(weights))]
    places = -np.arange(len(order))
    ax.barh(places, weights[order], color=COLOURS[0])
    ax.set_yticks(places, [literal(names[k]) for k in order], size="small")
    ax.set_xlabel("Weight")


def _plot_growth(report: Findings, ax: Any) -> None:
    tables, sign = report.scores[report.scoring], score_sign(report.scoring)
    sizes, score = (
        tables["growth"]["n_members"],
        np.multiply(sign, tables["growth"]["score"]),
    )
    ensemble, mean, best, _ = np.multiply(sign, tables["summary"]["value"])
    kind = "rounds" if report._has_rounds else "members"
    ax.plot(sizes, score, "o-", color=COLOURS[0], label=f"The first {kind}")
    ax.axhline(ensemble, color="k", lw=1, label="Ensemble")
    if not report._has_rounds:
        ax.axhline(best, color=COLOURS[1], ls="--", label="Best member")
        ax.axhline(mean, color="0.45", ls=":", label="Mean member")
    ax.autoscale()
    ax.set(
        xscale="log", xlabel=kind.title(), ylabel=literal(score_title(report.scoring))
    )
    ticks = [size for size in sizes if 1.45 * size < sizes[-1]][:: 1 + len(sizes) // 12]
    ax.set_xticks([*ticks, sizes[-1]], [f"{size:,}" for size in [*ticks, sizes[-1]]])
    ax.set_xticks([], minor=True)
    ax.legend(fontsize="small")
    fit_labels(ax)


def _section(section: Section) -> str:
    parts = [f"<h3>{_escape(section.title)}</h3>"]
    if section.points:
        points = "".join(f"<li>{_escape(point)}</li>" for point in section.points)
        parts.append(f"<ul>{points}</ul>")
    if section.table:
        header, *body = section.table
        rows = [_row(header, "th", section), *(_row(r, "td", section) for r in body)]
        parts.append(f"<table>{''.join(rows)}</table>")
        parts.append(f'<p class="skd-small">{_escape(section.caption)}</p>')
    return f"<div>{''.join(parts)}</div>"


def _row(cells: Any, tag: str, section: Section) -> str:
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
