"""The report's notes: caveats on how its numbers were computed."""

from collections.abc import Iterator

import numpy as np

from skdiversity._predictions import VOTE_RULES
from skdiversity.inspection._column_scorer import score_title
from skdiversity.inspection._ensemble import Ensemble
from skdiversity.inspection._formatting import joined, listed
from skdiversity.inspection._report.bootstrap import FEWEST_CASES
from skdiversity.inspection._report.findings import Findings
from skdiversity.inspection._report.measures import MOST_PAIRED
from skdiversity.inspection._report.panel import MOST_SIMULATED

_FEW_ROWS, _FEW_OF_A_CLASS = 100, 20


def notes(report: Findings, ensemble: Ensemble) -> Iterator[str]:
    """Yield each caveat that applies."""
    if report.n_labelled:
        yield from _on_scores(report, ensemble)
    if len(ensemble.names) > MOST_PAIRED:
        yield (
            f"Pairs are compared among {MOST_PAIRED:,} members drawn at random. "
            "All members are checked for duplicates."
        )
    p = ensemble.predictions
    is_scale = p.kind == "label" and p.n_classes > 2 and p.classes.dtype.kind in "iuf"
    if is_scale and report.n_labelled < report.n_samples:
        yield (
            "The predictions are treated as unordered classes. If they are ratings, "
            "pass a scoring such as 'r2', so that a near miss counts for less."
        )


def _on_scores(report: Findings, ensemble: Ensemble) -> Iterator[str]:
    if report.n_labelled < report.n_samples:
        yield (
            f"Scores use the {report.n_labelled:,} labelled rows, and generalise only "
            "if those are a random sample. Agreement is measured on all rows."
        )
    if not ensemble.is_regression:
        yield from _on_rows(report, ensemble)
    if not ensemble.has_rounds:
        yield from _on_combining(report, ensemble)
    elif report._is_postprocessed:
        yield (
            "The first rounds are scored without the calibration or the pipeline steps "
            "after the booster, so their scores differ from the full model's."
        )
    if (mask := ensemble.predictions.mask) is not None:
        yield (
            "Each member is scored on the rows that it answered, which may be the easy "
            "ones. The best member has the largest lead over the ensemble on its rows, "
            "and must answer at least half as many rows as the most active member."
        )
        guess = "mean" if ensemble.is_regression else "majority class"
        yield (
            f"Where all of its members abstain, the ensemble or a subset predicts the "
            f"{guess}. Rows that no member answered: {(~mask.any(axis=1)).sum():,}."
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
            f"To save memory, a sample of {tests[sampled[0]]['n_samples']:,} rows is "
            f"used for {joined(map(score_title, sampled))}, with the common classes "
            "subsampled. Pass scoring to use every row."
        )
    if not np.isnan(report.good_diversity) and np.isnan(report.measures["low"]).all():
        yield "The members make too few errors for the measures to have intervals."
    if report.n_labelled < _FEW_ROWS:
        yield (
            f"The scores are noisy, as the sample size is only {report.n_labelled}. "
            "Use more rows if you can."
        )


def _on_rows(report: Findings, ensemble: Ensemble) -> Iterator[str]:
    predictions = ensemble.predictions
    if report.warning is None and report.accuracy["value"][0] == 1:
        yield (
            "The ensemble makes no error on these rows, so they show little. Either "
            "the task is easy, or the rows were in the training set."
        )
    if unknown := np.count_nonzero(predictions.truth == predictions.n_classes):
        yield (
            f"No member can predict the label of {unknown:,} of the rows. Check that y "
            "holds the labels that the members were fitted on."
        )
    counts = zip(report.classes["class"], report.classes["n_samples"], strict=True)
    few = [f"{label!r} ({count})" for label, count in counts if count < _FEW_OF_A_CLASS]
    if few and report._is_imbalanced:
        yield (
            f"There are few rows of class {listed(few)}, so scores that depend on rare "
            "classes are noisy."
        )
    if report._is_imbalanced and not (report._is_own_scoring or report.warning):
        own, _, _, majority = report.scores["accuracy"]["summary"]["value"]
        yield (
            "The classes are imbalanced: always predicting the majority class has an "
            f"accuracy of {majority:.3f}, and the ensemble {own:.3f}. So this report "
            f"uses {joined(map(score_title, report._read))}. Pass scoring to use your "
            "own metric."
        )


def _on_combining(report: Findings, ensemble: Ensemble) -> Iterator[str]:
    tests = report._tests
    reads_proba = any(test["reads_proba"] for test in tests.values())
    if not ensemble.is_own_rule:
        yield (
            "The ensemble's combiner cannot run with members missing, so subsets of "
            f"members are scored with the rule {ensemble.rule!r} instead. To test "
            "smaller ensembles, use pruning_curve, which refits the combiner."
        )
    if ensemble.threshold is not None:
        yield (
            "Like the ensemble, members and subsets predict class "
            f"{ensemble.predictions.classes.tolist()[1]!r} at a decision threshold of "
            f"{ensemble.threshold:.3g}."
        )
    if ensemble.rule not in VOTE_RULES:
        return
    if reads_proba:
        yield (
            "The members vote, so shares of the vote are used where probabilities are "
            "missing. They rank the rows coarsely, and are not calibrated."
        )
    if not np.ptp(ensemble.weights) and any(
        report.scores[report.scoring]["members"]["beyond_chance"]
    ):
        yield (
            "A tied vote goes to the first class, so even a weak member can show a "
            "large contribution just by breaking ties."
        )
