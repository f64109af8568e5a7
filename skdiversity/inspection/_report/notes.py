"""What limits a report's numbers."""

from collections.abc import Iterator

import numpy as np

from skdiversity._predictions import VOTE_RULES
from skdiversity.inspection._ensemble import Ensemble
from skdiversity.inspection._report.findings import Findings
from skdiversity.inspection._report.measures import MOST_PAIRED
from skdiversity.inspection._report.panel import MOST_SIMULATED
from skdiversity.inspection._scorers import score_title
from skdiversity.inspection._uncertainty import FEWEST_CASES
from skdiversity.inspection._wording import listed

_FEW_OF_A_CLASS = 20


def notes(report: Findings, ensemble: Ensemble) -> Iterator[str]:
    if report.n_labelled:
        yield from _on_scores(report, ensemble)
    if len(ensemble.names) > MOST_PAIRED:
        yield (
            f"Pairs are compared among {MOST_PAIRED:,} members drawn at random. "
            "Duplicates are sought among all."
        )
    p = ensemble.predictions
    is_scale = p.kind == "label" and p.n_classes > 2 and p.classes.dtype.kind in "iuf"
    if is_scale and report.n_labelled < report.n_samples:
        yield (
            "The answers are read as unordered classes. If they are ratings, pass a "
            "scoring such as 'r2', so that a near miss counts for less."
        )


def _on_scores(report: Findings, ensemble: Ensemble) -> Iterator[str]:
    if report.n_labelled < report.n_samples:
        yield (
            f"Scores rest on the {report.n_labelled:,} rows with a true label, and "
            "hold for the others only if those were drawn at random. Agreement is "
            "measured on all rows."
        )
    if not ensemble.is_regression:
        yield from _on_rows(report, ensemble)
    yield from (_on_rounds if ensemble.has_rounds else _on_combining)(report, ensemble)
    if (mask := ensemble.predictions.mask) is not None:
        yield (
            "Each member is scored on the rows that it answered, which may be the easy "
            "ones. The best is the one that does best against the ensemble there, "
            "among those that answer at least half as many rows as the most active."
        )
        guess = "mean" if ensemble.is_regression else "commonest class"
        yield (
            f"The ensemble, or a part of it, guesses the {guess} where none of it "
            f"answers. Rows that nobody answered: {(~mask.any(axis=1)).sum():,}."
        )
    if np.isnan(report.panel.get("worth", {}).get("value", [])).any():
        yield (
            "The panel is not compared with independent voters: that needs at most "
            f"{MOST_SIMULATED} members, and most votes must come from members with "
            f"{FEWEST_CASES} labelled answers."
        )
    tests = report._tests
    if sampled := [
        name for name in tests if tests[name]["n_samples"] < report.n_labelled
    ]:
        yield (
            f"To save memory, {tests[sampled[0]]['n_samples']:,} rows stand for all in "
            f"{' and '.join(map(score_title, sampled))}, with fewer of the common "
            "classes. A scoring that you pass is taken on every row."
        )
    if not np.isnan(report.good_diversity) and np.isnan(report.measures["low"]).all():
        yield "The members err on too few rows for the measures to get intervals."


def _on_rows(report: Findings, ensemble: Ensemble) -> Iterator[str]:
    predictions = ensemble.predictions
    if report.warning is None and report.accuracy["value"][0] == 1:
        yield (
            "The ensemble makes no error here. Either the task is easy or the members "
            "have learnt from these rows; in both cases the rows can show little."
        )
    if unknown := np.count_nonzero(predictions.truth == predictions.n_classes):
        yield (
            f"No member can predict the label of {unknown:,} of the rows. Check that y "
            "holds the labels that the members learnt."
        )
    counts = zip(report.classes["class"], report.classes["n_samples"], strict=True)
    few = [f"{label!r} ({count})" for label, count in counts if count < _FEW_OF_A_CLASS]
    if few and report._is_imbalanced:
        yield (
            f"There are few rows of the class {listed(few)}. A score that heeds rare "
            "classes swings with each of them."
        )


def _on_rounds(report: Findings, ensemble: Ensemble) -> Iterator[str]:
    if report.warning is not None:
        return
    for tables in report.scores.values():
        whole, bare = tables["summary"]["value"][0], tables["growth"]["score"][-1]
        if abs(whole - bare) > 1e-6 * abs(whole):
            yield (
                "The first rounds are scored without the calibration or the later "
                "steps that follow the booster, so all of them differ from the whole."
            )
            return


def _on_combining(report: Findings, ensemble: Ensemble) -> Iterator[str]:
    tests = report._tests
    reads_proba = any(test["reads_proba"] for test in tests.values())
    if not ensemble.is_own_rule:
        yield (
            "The ensemble's score is its own, but its combiner cannot run with "
            f"members missing. So the rule {ensemble.rule!r} stands in for it where "
            "members are left out: in what each adds, and for the first members alone."
        )
    if ensemble.threshold is not None:
        yield (
            "As the ensemble does, members and subsets of them name the class "
            f"{ensemble.predictions.classes.tolist()[1]!r} from a probability of "
            f"{ensemble.threshold:.3g}."
        )
    if ensemble.rule not in VOTE_RULES:
        return
    if reads_proba:
        yield (
            "The members vote, so shares of the vote stand for probabilities where "
            "there are none. They rank the rows coarsely, and are not calibrated."
        )
    if not np.ptp(ensemble.weights) and any(
        report.scores[report.scoring]["members"]["beyond_chance"]
    ):
        yield (
            "Votes can tie, with or without a member, and a tie goes to the first "
            "class. So even a weak member can seem to add much, by breaking ties."
        )
