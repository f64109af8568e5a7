"""A report's wording and layout, from which both its text and its HTML are made."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from skdiversity.inspection._column_scorer import score_sign, score_title
from skdiversity.inspection._formatting import gap, listed, percent, shown
from skdiversity.inspection._report.blend import N_STEPS
from skdiversity.inspection._report.bootstrap import FEWEST_CASES
from skdiversity.inspection._report.findings import Findings
from skdiversity.metrics import get_measure

_ENDS = 5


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
    rows = f"{report.n_samples:,} rows"
    if report.n_labelled < report.n_samples:
        rows += (
            f" ({f'{report.n_labelled:,}' if report.n_labelled else 'none'} labelled)"
        )
    kind = "rounds" if report._has_rounds else "members"
    return f"{size:,} {kind}, {rows}, {report.combiner}{scoring}"


def sections(report: Findings) -> list[Section]:
    notes = [Section("Notes", report.notes)] if report.notes else []
    scores = []
    if report.warning is None and report.n_labelled:
        scores = [
            _scores(report),
            *([_worth(report)] if "worth" in report.panel else []),
            *([_classes(report)] if report._is_imbalanced else []),
            _blend(report) if report.blend else _growth(report),
            *([] if report.blend or report._has_rounds else [_members(report)]),
        ]
    return [
        Section("What to do next", report.advice),
        Section(f"How the {_noun(report)}s differ", list(_readings(report))),
        *notes,
        *scores,
        *([_dissent(report)] if report.panel else []),
        _pairs(report),
    ]


def _noun(report: Findings) -> str:
    return "round" if report._has_rounds else "member"


def _readings(report: Findings) -> Iterator[str]:
    """Yield the main measures, kappa first, each with an interpretation."""
    found = {name: row for name, *row in _rows(report.measures)}

    def point(name: str, reading: str) -> str:
        value, low, high, _, *used = found[name]
        about = "~" * _is_sampled(report, used)
        span = "" if math.isnan(low) else f" ({_span(low, high)})"
        title = get_measure(name).title
        return f"{title} {about}{_measured(name, value)}{span}: {reading}."

    value = {name: row[0] for name, row in found.items()}
    if not math.isnan(value.get("label_kappa", math.nan)):
        yield point(
            "label_kappa",
            f"the agreement between two {_noun(report)}s, where 1 is full agreement "
            "and 0 is chance",
        )
    if report._has_rounds and report._is_regression:
        yield point(
            "value_correlation",
            "the mean correlation between two rounds' contributions to the raw score. "
            "Near 1 they repeat one correction, and near 0 they make different ones",
        )
        return
    if report._has_rounds:
        yield point(
            "label_disagreement",
            f"two rounds vote differently on {percent(value['label_disagreement'])} "
            "of the rows. A round votes for the class whose score it raises most",
        )
        return
    abstain = "coverage" in report.members
    is_partial = report.n_labelled < report.n_samples
    meaning = "1 is full agreement among all answers, and 0 is chance"
    if (abstain or is_partial) and "krippendorff_alpha" in value:
        yield point("krippendorff_alpha", meaning)
    elif report._is_regression and not math.isnan(report.panel.get("alpha", math.nan)):
        yield f"Krippendorff's interval alpha {report.panel['alpha']:.3f}: {meaning}."
    if report._is_regression and not report.n_labelled:
        yield point("regression_ambiguity", "the variance of the members' values")
        return
    if "error_correlation" in value:
        errs = _pick(
            value["error_correlation"],
            {
                0.9: "are nearly the same, so averaging cancels little",
                0.2: "are partly shared, and averaging cancels only the rest",
                -math.inf: "have little in common, so averaging cancels most",
            },
        )
        yield point("error_correlation", f"two members' errors {errs}")
        if abstain or is_partial or report.warning:
            return
        errors = report._distances[-1, :-2].astype(np.float64) ** 2
        weights = np.take(report.members["weight"], report._paired)
        share = value["regression_ambiguity"] / (
            np.average(errors, weights=weights) or 1
        )
        yield point(
            "regression_ambiguity",
            "averaging reduces the mean member's squared error by this much, or "
            f"{share:.0%}",
        )
        return
    if is_soft := report._likeness == "proba_correlation":
        moves = _pick(
            value["proba_correlation"],
            {
                0.9: "are nearly the same, so averaging changes little",
                0.5: "move together, but leave some noise to average out",
                -math.inf: "have little in common, so averaging changes them a lot",
            },
        )
        yield point("proba_correlation", f"two members' probabilities {moves}")
        yield point(
            "ambiguity",
            "averaging reduces the mean member's Brier score (summed over the classes) "
            "by this much",
        )
    yield point(
        "label_disagreement",
        f"two members give different labels on "
        f"{percent(value['label_disagreement'])} of the rows",
    )
    if is_soft or report.warning or not report.n_labelled:
        return
    errors = 1 - np.array(report.members["accuracy"])
    if abstain:
        errors = np.array(report.members["error_if_answered"])
        errors = errors[~np.isnan(errors)]
    apart = (errors.sum() ** 2 - errors @ errors) / (len(errors) * (len(errors) - 1))
    yield point(
        "double_fault",
        f"two members are both wrong on {percent(value['double_fault'])} of the rows; "
        f"independent errors would give {percent(apart)}",
    )
    if not report._is_imbalanced:  # under imbalance, Q mostly reflects the rare class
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
            "q_statistic", f"members make errors {errs} (0 is independent, 1 identical)"
        )


def _pick(value: float, readings: dict[float, str]) -> str:
    """Return the first text whose lower limit the value reaches."""
    return next(text for least, text in readings.items() if not value < least)


def _scores(report: Findings) -> Section:
    rows = []
    for name, tables in report.scores.items():
        summary = tables["summary"]
        low, high = [summary[end][0] for end in ("low", "high")][:: score_sign(name)]
        own, *others = (shown(name, value)[0] for value in summary["value"])
        rows.append((_heading(name), own, _span(low, high, name), *others))
    header = ("", "Ensemble", "95% interval", "Mean", "Best", "Constant")
    table, caption = [header, *rows], "Constant: the same prediction for every row."
    if report._has_rounds:
        table = [row[:3] + row[5:] for row in table]
    else:
        caption = f"Mean, Best: the mean and the best single member. {caption}"
    if losses := [score_title(name) for name in report.scores if score_sign(name) < 0]:
        caption += f" Lower is better in {listed(losses)}."
    if not math.isnan(report.good_diversity):
        ensemble, mean, _, oracle = report.accuracy["value"]
        caption += (
            f" The ensemble's error {1 - ensemble:.3f} is the mean member's "
            f"{1 - mean:.3f}, minus good diversity {report.good_diversity:.3f}, plus "
            f"bad diversity {report.bad_diversity:.3f}. At least one member is right "
            f"on {percent(oracle)} of the rows."
        )
    return Section("Scores", table=table, caption=caption)


def _worth(report: Findings) -> Section:
    title = score_title(report.panel["scoring"])
    headings = {
        "panel": (f"The panel's {title}", "{:.3f}"),
        "lead over the best member": ("Its lead over the best member", "{:+.3f}"),
        "independent voters": (f"Independent voters' {title}", "{:.3f}"),
        "effective members": ("Effective members", "{:.1f}"),
    }
    rows = []
    for name, value, *ends in _rows(report.panel["worth"]):
        heading, style = headings[name]
        span = "" if math.isnan(ends[0]) else " to ".join(map(style.format, ends))
        rows += [(heading, style.format(value), span)] * (not math.isnan(value))
    return Section(
        "Evaluation of the panel",
        table=[("", "Value", "95% interval"), *rows],
        caption="Independent voters are simulated, with the members' confusion "
        "matrices but independent errors." * (len(rows) > 2),
    )


def _dissent(report: Findings) -> Section:
    is_regression, strays = report._is_regression, report.panel["strays"]
    every = [row for row in _rows(report.panel["members"]) if not math.isnan(row[2])]
    least = min(FEWEST_CASES, max(row[1] for row in every) / 2)
    every = sorted((row for row in every if row[1] >= least), key=lambda row: -row[2])
    write, rows = _in_units if is_regression else percent, []
    for name, count, *values in every:
        own, *rest = _cells(values, write)
        rows.append((name, f"{count:,}", "* " * (name in strays) + own, *rest))
    if len(rows) > 2 * _ENDS + 2:
        rows[_ENDS:] = [(f"({len(rows) - _ENDS:,} more)", "", "", "", "")]
    header = ("Member", "Answers", "Dissent", "Among others", "Top label")
    differs = "the RMS difference of its answers from another member's"
    if not is_regression:
        differs = "how often its answer differs from another member's"
    return Section(
        "Disagreement by member",
        table=[row[: 5 - is_regression] for row in [header, *rows]],
        caption=f"Dissent: {differs}. Among others: the same for two other members, "
        "on its rows. * marks an outlier."
        + " Top label: the share of its most frequent answer."
        * (not is_regression),
    )


def _classes(report: Findings) -> Section:
    width = 4 if report._has_rounds else 6
    every = sorted(
        (row[:width] for row in _rows(report.classes)), key=lambda row: row[2]
    )
    rows = [
        (str(label), f"{count:,}", *(percent(share) for share in shares))
        for label, count, *shares in every
    ]
    header = ("Class", "Rows", "Share", "Ensemble", "Mean member", "Any member")
    return Section(
        "Recall by class",
        table=[header[:width], *_ends(rows)],
        caption="The rarest class comes first.",
    )


def _growth(report: Findings) -> Section:
    name = report.scoring
    rows = [
        (
            f"{size:,}",
            *shown(name, score),
            _marked(report, 0.0 - score_sign(name) * shortfall, clear),
        )
        for size, score, shortfall, clear in _rows(report.scores[name]["growth"])
    ]
    return Section(
        f"Score by number of {_noun(report)}s",
        table=[(f"{_noun(report).title()}s", _heading(name), "Difference"), *rows],
        caption=f"The first {_noun(report)}s alone, and their difference from all of "
        "them. * marks a significant difference.",
        n_text_columns=0,
    )


def _members(report: Findings) -> Section:
    name, members = report.scoring, report.members
    table = report.scores[name]["members"]
    columns = {"Member": table["member"]}
    if len(set(members["weight"])) > 1:
        columns["Weight"] = [f"{weight:.3g}" for weight in members["weight"]]
    columns[_heading(name)] = _cells(table["score"], lambda v: shown(name, v)[0])
    columns["Adds"] = [_marked(report, *row[2:]) for row in _rows(table)]
    if "coverage" in members:
        columns["Answers"] = _cells(members["coverage"], percent)
        heading, write = ("Error", percent) if report.accuracy else ("MSE", _in_units)
        columns[heading] = _cells(members["error_if_answered"], write)
    rows = _rows(columns)
    order = np.lexsort(np.negative([table["score"], table["contribution"]]))
    return Section(
        "Contribution of each member",
        table=[tuple(columns), *_ends([rows[i] for i in order])],
        caption=f"Adds: how much better the ensemble's {score_title(name)} is with "
        "that member than without. * marks a significant effect.",
    )


def _blend(report: Findings) -> Section:
    name, table = report.blend["scoring"], report.blend["members"]
    every = sorted(_rows(table), key=lambda row: (-row[1], -row[2]))
    rows = [
        (
            member,
            f"{weight:.3f}",
            *shown(name, score),
            gap(name, report.blend["score"], adds),
        )
        for member, weight, score, adds, *_ in every
        if weight
    ]
    options = (
        "method='exact'" if report.blend["method"] == "exact" else f"n_steps={N_STEPS}"
    )
    return Section(
        "The best blend",
        table=[("Member", "Weight", _heading(name), "Adds"), *rows],
        caption=f"The weights are those of blend_weights with {options}. Adds: how "
        f"much better its {score_title(name)} is on these rows than that of the best "
        "blend without that member.",
    )


def _pairs(report: Findings) -> Section:
    apart, likeness = [*report.pairs][2], report._likeness
    rows = [
        (
            a,
            b,
            _measured(apart, differ) if report._is_regression else percent(differ),
            *(f"{r:.3f}" for r in correlation),
        )
        for a, b, differ, *correlation in _rows(report.pairs)[:_ENDS]
    ]
    differ_on = "RMS difference" if report._is_regression else "Labels differ on"
    if report._has_rounds:
        differ_on = "Votes differ on" if report.accuracy else "Value correlation"
    member = _noun(report).title()
    header = (member, member, differ_on, get_measure(likeness).title)
    groups = [f"({listed(group)})" for group in report.duplicates]
    caption = f"No {_noun(report)} is an exact duplicate of another."
    if groups:
        same = report._copies_by
        caption = f"Duplicates, with the same {same} on every row: {listed(groups)}."
    if "coverage" in report.members:
        caption += (
            " Pairs are compared on the rows that both answered, if there are enough."
        )
    return Section(
        "Most redundant pairs",
        table=[header[: len(report.pairs)], *rows],
        caption=caption,
        n_text_columns=2,
    )


def all_measures(report: Findings) -> Section:
    """Return the table of every measure, with kappa first."""
    rows, is_sampled = [], False
    ordered = sorted(_rows(report.measures), key=lambda row: row[0] != "label_kappa")
    for name, value, low, high, direction, *used in ordered:
        mark = "~" * _is_sampled(report, used)
        is_sampled |= bool(mark)
        title = get_measure(name).title
        rows.append((title, direction, mark + _measured(name, value), _span(low, high)))
    table = [("Measure", "More diverse", "Value", "95% interval"), *rows]
    has_intervals = any(row[-1] for row in rows)
    return Section(
        "Diversity measures",
        table=table if has_intervals else [row[:-1] for row in table],
        caption="Intervals cover the sampling of rows, not the refitting of members."
        * has_intervals
        + " Measures use the rounds' votes, not the booster's predictions."
        * (report._has_rounds and bool(report.accuracy))
        + " ~ marks a value from a random sample of members or rows." * is_sampled,
        n_text_columns=2,
    )


def _is_sampled(report: Findings, used: list[int]) -> bool:
    rows, members = used
    has_all_rows = rows in (report.n_samples, report.n_labelled)
    return not has_all_rows or members != len(report.members["member"])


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


def _cells(values: Sequence[float], write: Callable[[float], str]) -> list[str]:
    """Format numbers, and leave NaN blank."""
    return ["" if math.isnan(value) else write(value) for value in values]


def _span(low: float, high: float, name: str = "") -> str:
    return "" if math.isnan(low) else " to ".join(shown(name, low, high))


def _marked(report: Findings, value: float, clear: bool) -> str:
    score = report.scores[report.scoring]["summary"]["value"][0]
    return "* " * clear + gap(report.scoring, score, value)


def _measured(name: str, value: float) -> str:
    """Format the value of a measure, which for regression may have units."""
    has_units = name in ("rms_difference", "error_covariance", "regression_ambiguity")
    return _in_units(value) if has_units else f"{value:.3f}"


def _in_units(value: float) -> str:
    """Format a value of any scale to three significant digits, like a loss."""
    return shown("neg_", -value)[0]
