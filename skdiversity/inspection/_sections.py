"""A report's wording and layout, from which both its text and its HTML are made."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from skdiversity.inspection._findings import Findings
from skdiversity.inspection._scorers import score_sign, score_title
from skdiversity.inspection._wording import listed, percent, shown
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
    scoring = f", scoring {report.scoring!r}" * (report.scoring != "accuracy")
    return f"{size:,} members, {report.n_samples:,} rows, {report.combiner}{scoring}"


def sections(report: Findings) -> list[Section]:
    notes = [Section("Notes", report.notes)] if report.notes else []
    return [
        Section("What to do next", report.advice),
        Section("How the members differ", list(_readings(report))),
        *notes,
        _scores(report),
        *([_classes(report)] if report._details["is_imbalanced"] else []),
        _growth(report),
        _members(report),
        _pairs(report),
    ]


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
    return "\n".join([*lines, "", f"All {count} diversity measures are in .measures."])


def _readings(report: Findings) -> Iterator[str]:
    """Yield the few measures that matter, each with what its value means."""
    found = {name: row for name, *row in _rows(report.measures)}

    def point(name: str, reading: str) -> str:
        value, low, high, _, *used = found[name]
        about = "~" * _is_sampled(report, used)
        span = "" if math.isnan(low) else f" ({_span(low, high)})"
        return f"{MEASURES[name].title} {about}{shown('', value)[0]}{span}: {reading}."

    value = {name: row[0] for name, row in found.items()}
    if is_soft := report._details["likeness"] == "proba_correlation":
        moves = _pick(
            value["proba_correlation"],
            {
                0.9: "are nearly the same, so averaging changes little",
                0.5: "move together, but leave some noise to average out",
                -math.inf: "have little in common, so averaging changes much",
            },
        )
        yield point("proba_correlation", f"two members' probabilities {moves}")
        yield point(
            "ambiguity",
            "what averaging takes off the mean member's Brier score (summed over the "
            "classes)",
        )
    yield point(
        "label_disagreement",
        f"two members give different labels on "
        f"{percent(value['label_disagreement'])} of the rows",
    )
    if is_soft:
        return
    errors = 1 - np.array(report.members["accuracy"])
    apart = (errors.sum() ** 2 - errors @ errors) / (len(errors) * (len(errors) - 1))
    yield point(
        "double_fault",
        f"two members are both wrong on {percent(value['double_fault'])} of the rows; "
        f"independent errors would give {percent(apart)}",
    )
    if not report._details["is_imbalanced"]:  # or else Q only says that a class is rare
        errs = _pick(
            value["q_statistic"],
            {
                0.8: "mostly on the same rows",
                0.2: "on the same rows more often than by chance",
                -0.2: "almost independently",
                -math.inf: "on different rows",
            },
        )
        yield point(
            "q_statistic", f"members err {errs} (0 is independent, and 1 alike)"
        )


def _pick(value: float, readings: dict[float, str]) -> str:
    return next(text for least, text in readings.items() if not value < least)


def _scores(report: Findings) -> Section:
    rows = []
    for name, tables in report.scores.items():
        summary = tables["summary"]
        ends = sorted(
            score_sign(name) * summary[end][0] + 0.0 for end in ("low", "high")
        )
        own, *others = (shown(name, value)[0] for value in summary["value"])
        rows.append((_heading(name), own, _span(*ends), *others))
    header = ("", "Ensemble", "95% interval", "Mean", "Best", "Constant")
    ensemble, mean, _, oracle = report.accuracy["value"]
    losses = [score_title(name) for name in report.scores if score_sign(name) < 0]
    return Section(
        "Scores",
        table=[header, *rows],
        caption="Mean and Best are of the members; Constant guesses the same for "
        "every row. "
        + f"Lower is better in {listed(losses)}. "
        * bool(losses)
        + f"The ensemble's error {1 - ensemble:.3f} is the mean member's "
        f"{1 - mean:.3f}, less good diversity "
        f"{report.good_diversity:.3f}, plus bad diversity {report.bad_diversity:.3f}. "
        f"Some member is right on {percent(oracle)} of the rows.",
    )


def _classes(report: Findings) -> Section:
    every = sorted(_rows(report.classes), key=lambda row: row[2])
    rows = [
        (str(label), f"{count:,}", *(percent(share) for share in shares))
        for label, count, *shares in every
    ]
    return Section(
        "Rows found of each class",
        table=[
            ("Class", "Rows", "Share", "Ensemble", "Mean member", "Any member"),
            *_ends(rows),
        ],
        caption="The recall of each class, the rarest first.",
    )


def _growth(report: Findings) -> Section:
    name = report.scoring
    rows = [
        (
            f"{size:,}",
            *shown(name, score),
            _marked(0.0 - score_sign(name) * shortfall, clear),
        )
        for size, score, shortfall, clear in _rows(report.scores[name]["growth"])
    ]
    return Section(
        "The first members alone",
        table=[("Members", _heading(name), "Against all"), *rows],
        caption="* marks a gap beyond chance.",
        n_text_columns=0,
    )


def _members(report: Findings) -> Section:
    name, weights = report.scoring, report.members["weight"]
    table = report.scores[name]["members"]
    order = np.lexsort(np.negative([table["score"], table["contribution"]]))
    every = [
        (member, f"{weight:.3g}", *shown(name, score), _marked(adds, clear))
        for (member, score, adds, clear), weight in zip(
            _rows(table), weights, strict=True
        )
    ]
    rows = [
        ("Member", "Weight", _heading(name), "Adds"),
        *_ends([every[i] for i in order]),
    ]
    return Section(
        "What each member adds",
        table=rows if len(set(weights)) > 1 else [row[:1] + row[2:] for row in rows],
        caption=f"Adds: how much better the ensemble's {score_title(name)} is with "
        "that member than without. * marks an effect beyond chance.",
    )


def _pairs(report: Findings) -> Section:
    rows = [
        (a, b, percent(differ), *(f"{r:.3f}" for r in correlation))
        for a, b, differ, *correlation in _rows(report.pairs)[:_ENDS]
    ]
    header = ("Member", "Member", "Labels differ on", "Probabilities correlate")
    groups = [f"({listed(group)})" for group in report.duplicates]
    caption = "No member duplicates another."
    if groups:
        same = report._details["copies_by"]
        caption = f"Duplicates, with the same {same} on every row: {listed(groups)}."
    return Section(
        "Most redundant pairs",
        table=[header[: len(report.pairs)], *rows],
        caption=caption,
        n_text_columns=2,
    )


def all_measures(report: Findings) -> Section:
    rows, is_sampled = [], False
    for name, value, low, high, direction, *used in _rows(report.measures):
        mark = "~" * _is_sampled(report, used)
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


def _is_sampled(report: Findings, used: list[int]) -> bool:
    return used != [report.n_samples, len(report.members["member"])]


def _heading(name: str) -> str:
    title = score_title(name)
    return title[:1].upper() + title[1:]


def _ends(rows: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Leave out the middle of a long table."""
    if len(rows) <= 2 * _ENDS + 2:
        return rows
    gap = (f"({len(rows) - 2 * _ENDS:,} more)", *[""] * (len(rows[0]) - 1))
    return [*rows[:_ENDS], gap, *rows[-_ENDS:]]


def _rows(table: dict[str, list[Any]]) -> list[tuple[Any, ...]]:
    return list(zip(*table.values(), strict=True))


def _span(low: float, high: float) -> str:
    return "" if math.isnan(low) else " to ".join(shown("", low, high))


def _marked(value: float, clear: bool) -> str:
    return "* " * clear + (f"{value:+.4f}" if value else "0.0000")


def _wrap(text: str, **indents: Any) -> Iterable[str]:
    return textwrap.wrap(
        text, _WIDTH, break_long_words=False, break_on_hyphens=False, **indents
    )
