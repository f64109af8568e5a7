"""The plots in a report's page."""

import io
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from skdiversity.inspection._column_scorer import (
    RMSE,
    as_errors,
    score_sign,
    score_title,
)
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

_MATRIX = "Similarity of each pair"
_MOST_MAPPED, _FEW_GAPS = 300, 0.95


class Plot(NamedTuple):
    """A drawn plot. If it names many members, it ``is_wide`` and takes a whole row."""

    title: str
    caption: str
    png: bytes
    is_wide: bool


def draw_plots(report: Findings) -> list[Plot]:
    """Draw the report's plots. pyplot and its state are left alone."""
    require_matplotlib()
    drawn = []
    for title, caption, plot, n_names in _plots(report):
        if report.warning is not None and title != _MATRIX:  # the others show scores
            continue
        size = np.multiply((5.6, 4.2), room_for(n_names))
        figure = import_module("matplotlib.figure").Figure(size, layout="constrained")
        plot(figure.add_subplot())
        figure.savefig(png := io.BytesIO(), format="png", dpi=130)
        drawn.append(Plot(title, caption, png.getvalue(), room_for(n_names) > 1.3))
    return drawn


def _plots(report: Findings) -> Iterator[tuple[str, str, Any, int]]:
    """Yield each plot's title, caption, drawing function and number of names."""
    paired, distances = report._paired, report._distances
    size = len(report.members["member"])
    names = [report.members["member"][i] for i in paired]

    def sampled(count: int) -> str:
        return f" It shows {count:,} of the {size:,} members." * (count < size)

    kind = "rounds" if report._has_rounds else "members"
    growth = (
        "Score curve",
        f"Where the line is flat, more {kind} add little.",
        partial(_plot_growth, report),
        0,
    )
    if report._has_rounds or report.n_labelled < report.n_samples:
        if report.n_labelled:
            yield growth
        alike = DiversityMatrixDisplay(
            report._similarity, measure=report._likeness, names=names
        )
        caption = f"Dark blocks are groups of similar {kind}." + sampled(len(names))
        yield _MATRIX, caption, alike.plot, len(names)
        return
    shown = RMSE if report.scoring == "r2" and RMSE in report.scores else report.scoring
    scores = np.array(report.scores[shown]["members"]["score"])[paired]
    error, error_name = distances[-1, :-2], "error" if report.accuracy else "RMSE"
    if np.isfinite(scores).all():
        error, error_name = as_errors(shown, scores)
    # The distances count abstentions as constant predictions, so many would mislead.
    coverage = np.mean(report.members.get("coverage", 1))
    has_errors = coverage >= _FEW_GAPS or np.isfinite(scores).all()
    if report.blend:
        caption = "The members with a non-zero weight, up to the twenty largest."
        yield "Blend weights", caption, partial(_plot_blend, report), 0
    else:
        yield growth
    kappa, kind = report._similarity, report._likeness
    title, apart = "Correlation and error", "RMS difference"
    matrix, measure = kappa, kind
    if kind == "label_kappa":
        title, apart = "Kappa and error", "disagreement"
        if "coverage" not in report.members:
            matrix, measure = distances[:-2, :-2], "label_disagreement"
    cloud = KappaErrorDisplay(
        kappa, error, measure=kind, names=names, error_name=error_name
    )
    if has_errors and np.triu(~np.isnan(kappa), 1).any():
        caption = "Accurate, diverse pairs lie at the lower left." + sampled(len(names))
        yield title, caption, partial(cloud.plot, bound=False), 0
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
    ax.plot(sizes, score, "o-", color=COLOURS[0], label=f"First {kind}")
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
    # The horizontal lines span the axes, so the legend goes above them.
    above = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "columnspacing": 1}
    ax.legend(fontsize="small", ncols=4, frameon=False, **above)
    fit_labels(ax)
