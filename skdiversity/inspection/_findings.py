"""The numbers in a report."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skdiversity.inspection._ensemble import Ensemble, all_pairs
from skdiversity.inspection._measures import (
    MEMBERS_TIMES_CLASSES,
    MOST_PAIRED,
    of_classifiers,
    of_regressors,
)
from skdiversity.inspection._redundancy import (
    closest_pairs,
    disagreements,
    find_copies,
    rms_differences,
    standardised,
)
from skdiversity.inspection._scores import (
    Scores,
    Table,
    batch_size,
    is_imbalanced,
    score_ensemble,
)
from skdiversity.metrics import get_measure

_NOT_SCORES = {"of", "member", "weight", "n_members", "class", "n_samples", "share"}


@dataclass(eq=False, repr=False, kw_only=True)
class Findings:
    """The fields of a ``DiversityReport``, which its advice, text and HTML read."""

    name: str
    combiner: str
    n_samples: int
    warning: str | None
    advice: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    accuracy: Table = field(default_factory=dict)
    measures: Table
    good_diversity: float = np.nan
    bad_diversity: float = np.nan
    members: Table
    growth: Table
    pairs: Table
    duplicates: list[list[str]]
    _details: dict[str, Any]
    scoring: str = "accuracy"
    scores: dict[str, Scores] = field(default_factory=dict)
    classes: Table = field(default_factory=dict)
    constant: list[str] = field(default_factory=list)
    blend: dict[str, Any] = field(default_factory=dict)

    @property
    def _has_rounds(self) -> bool:
        return self._details["boosting"] == "gradient"


def find(
    ensemble: Ensemble, scoring: Any, rng: np.random.RandomState, n_jobs: int | None
) -> dict[str, Any]:
    """Return the fields of a report that hold numbers."""
    p, names = ensemble.predictions, ensemble.names
    orders = rng.permutation(p.n_members), rng.permutation(p.n_samples)
    paired = np.sort(orders[0][:MOST_PAIRED])
    scores, details = score_ensemble(ensemble, scoring, orders[1])
    lead = details["read"][0]
    if ensemble.is_regression:
        fields = of_regressors(ensemble, paired, n_jobs)
    else:
        fields = of_classifiers(
            ensemble, scores["accuracy"]["summary"], orders, rng, n_jobs
        )

    # These tables' gaps are in what the caller asked for, whichever score leads.
    asked = lead if scoring is not None or ensemble.is_regression else None

    def columns(table: str, gap: str) -> Table:
        own = scores[asked or "accuracy"][table]
        return {
            **(
                {}
                if ensemble.is_regression
                else {"accuracy": scores["accuracy"][table]["score"]}
            ),
            **{key: own[key] for key in (gap, "beyond_chance")},
            **({"score": own["score"]} if asked else {}),
        }

    soft = details["tests"][lead]["reads_proba"] and ensemble.has_proba
    compared, copies_by = p, "probabilities" if soft else "labels"
    if ensemble.is_regression:
        copies_by = "values"
    if ensemble.has_rounds and ensemble.is_regression:
        compared = replace(p, values=standardised(p.values))
        copies_by = "values, up to scale,"
    elif ensemble.has_rounds:
        copies_by = "votes"
    original, constant, flat = find_copies(compared, soft)
    matrices, pair_columns = _compare_pairs(ensemble, paired, soft, orders[1], n_jobs)
    gaps, skip = -matrices["kappa"].round(12), flat
    if matrices["likeness"] == "label_kappa":
        gaps, skip = pair_columns["label_disagreement"], constant
    return fields | {
        "n_samples": p.n_samples,
        "scoring": lead,
        "scores": scores,
        "members": {
            "member": names,
            "weight": ensemble.weights.tolist(),
            **columns("members", "contribution"),
            **(
                {}
                if p.mask is None
                else {
                    "coverage": (p.row_weights @ p.mask).tolist(),
                    "error_if_answered": p.errors.tolist(),
                }
            ),
        },
        "growth": {
            "n_members": scores[lead]["growth"]["n_members"],
            **columns("growth", "shortfall"),
        },
        "pairs": closest_pairs(
            pair_columns,
            gaps,
            original[paired],
            [names[k] for k in paired],
            skip[paired],
        ),
        "duplicates": [
            [names[k] for k in np.flatnonzero(original == first)]
            for first in np.flatnonzero(np.bincount(original) > 1)
        ],
        "constant": [names[k] for k in np.flatnonzero(constant)],
        "_details": {
            **details,
            **matrices,
            "kappa": matrices["kappa"].astype(np.float32),
            "copies_by": copies_by,
            "boosting": ensemble.members and ensemble.members.boosting,
            "paired": paired,
            "is_imbalanced": is_imbalanced(p),
            "flat": [names[k] for k in np.flatnonzero(flat)],
        },
    }


def withhold_scores(report: Findings) -> None:
    """Replace with NaN every figure that says how well something predicts."""
    tables = [report.accuracy, report.members, report.growth, report.classes]
    tables += [table for own in report.scores.values() for table in own.values()]
    for table in tables:
        for key in table.keys() - _NOT_SCORES:
            table[key] = [False if key == "beyond_chance" else np.nan] * len(table[key])
    report.good_diversity = report.bad_diversity = np.nan


def _compare_pairs(
    ensemble: Ensemble,
    paired: np.ndarray,
    soft: bool,
    row_order: np.ndarray,
    n_jobs: int | None,
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the matrices for the plots, and those for the table of pairs.

    "kappa" is the matrix of the measure that "likeness" names.
    """
    some, combined = ensemble.predictions.take(members=paired), ensemble.combined()
    if ensemble.is_regression and ensemble.has_rounds:
        likeness, distances, columns = "value_correlation", np.empty((0, 0)), {}
    elif ensemble.is_regression:
        likeness, distances = "error_correlation", rms_differences(some, combined)
        columns = {"rms_difference": distances}
    else:
        likeness, distances = "label_kappa", disagreements(some, combined)
        columns = {"label_disagreement": distances}
        if some.mask is not None:
            columns = {
                name: all_pairs(get_measure(name), some, n_jobs) for name in columns
            }
    if soft and len(paired) * some.n_classes <= MEMBERS_TIMES_CLASSES:
        rows = np.sort(row_order[: batch_size(ensemble.predictions, 16)])
        likeness, some = "proba_correlation", some.take(rows).with_proba()
        distances = rms_differences(some, combined.take(rows))
    kappa = all_pairs(get_measure(likeness), some, n_jobs)
    if likeness != "label_kappa":
        columns[likeness] = kappa
    return {
        "likeness": likeness,
        "kappa": kappa,
        "distances": distances.astype(np.float32),
    }, columns
