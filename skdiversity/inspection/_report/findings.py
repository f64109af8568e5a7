"""The numbers in a report."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skdiversity.inspection._ensemble import Ensemble, all_pairs
from skdiversity.inspection._redundancy import (
    closest_pairs,
    common_rows,
    disagreements,
    find_copies,
    rms_between_answers,
    rms_differences,
    standardised,
)
from skdiversity.inspection._report.measures import (
    MEMBERS_TIMES_CLASSES,
    MOST_PAIRED,
    of_classifiers,
    of_regressors,
    without_truth,
)
from skdiversity.inspection._report.scores import (
    Scores,
    ScoreTest,
    Table,
    batch_size,
    is_imbalanced,
    score_ensemble,
)
from skdiversity.metrics import get_measure

FEWEST_SHARED = 50
_NOT_SCORES = {"of", "member", "weight", "n_members", "class", "n_samples", "share"}


@dataclass(eq=False, repr=False, kw_only=True)
class Findings:
    """The fields of a ``DiversityReport``, which its advice, text and HTML read.

    ``accuracy``, ``members`` and ``growth`` are views of ``scores``.
    """

    name: str
    combiner: str
    n_samples: int
    n_labelled: int = 0
    warning: str | None
    advice: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    scoring: str = "accuracy"
    scores: dict[str, Scores] = field(default_factory=dict)
    classes: Table = field(default_factory=dict)
    measures: Table
    good_diversity: float = np.nan
    bad_diversity: float = np.nan
    pairs: Table
    duplicates: list[list[str]]
    constant: list[str]
    blend: dict[str, Any] = field(default_factory=dict)
    panel: dict[str, Any] = field(default_factory=dict)

    # Each member's name and weight and, with a mask, its coverage and error.
    _roster: Table
    _boosting: str | None
    # The main scores, which the advice uses, and each score's test of the best member.
    _read: list[str] = field(default_factory=list)
    _tests: dict[str, ScoreTest] = field(default_factory=dict)
    _is_own_scoring: bool = False  # the views then show the main score
    _is_imbalanced: bool = False
    # The share of rows on which some member is right, and its interval.
    _oracle: tuple[float, ...] = (np.nan,) * 3
    # What duplicates have in common, and the members whose output never varies at all.
    _copies_by: str
    _flat: list[str]
    # The measure ``_likeness`` among the ``_paired`` members. ``_distances`` has two
    # more rows, for the ensemble and the truth, and is empty without true labels.
    _paired: np.ndarray
    _likeness: str
    _similarity: np.ndarray
    _distances: np.ndarray

    @property
    def accuracy(self) -> Table:
        """The accuracy of the ensemble, the mean and best member, and the oracle."""
        if "accuracy" not in self.scores:
            return {}
        summary = self.scores["accuracy"]["summary"].items()
        last = "oracle", *self._oracle
        return {k: [*v[:3], end] for (k, v), end in zip(summary, last, strict=True)}

    @property
    def members(self) -> Table:
        """Each member's weight, score and contribution."""
        first = {key: self._roster[key] for key in ("member", "weight")}
        return first | self._view("members", "contribution") | self._roster

    @property
    def growth(self) -> Table:
        """The scores of the first members alone."""
        if not self.scores:
            return {}
        sizes = self.scores[self.scoring]["growth"]["n_members"]
        return {"n_members": sizes} | self._view("growth", "shortfall")

    def _view(self, table: str, gap: str) -> Table:
        if not self.scores:
            return {}
        own = self.scores[self.scoring if self._is_own_scoring else "accuracy"][table]
        view = {key: own[key] for key in (gap, "beyond_chance")}
        if not self._is_regression:
            view = {"accuracy": self.scores["accuracy"][table]["score"]} | view
        return view | ({"score": own["score"]} if self._is_own_scoring else {})

    @property
    def _is_regression(self) -> bool:
        return self._copies_by.startswith("values")

    @property
    def _has_rounds(self) -> bool:
        return self._boosting == "gradient"

    @property
    def _is_postprocessed(self) -> bool:
        """Whether a later step, such as a calibration, changes the members' score."""
        ends = [
            (tables["growth"]["score"][-1], tables["summary"]["value"][0])
            for tables in self.scores.values()
        ]
        return any(abs(whole - bare) > 1e-6 * abs(whole) for bare, whole in ends)


def find(
    whole: Ensemble,
    labelled: Ensemble | None,
    scoring: Any,
    rng: np.random.RandomState,
    n_jobs: int | None,
) -> dict[str, Any]:
    """Return the fields of a report that hold numbers.

    Scores use the ``labelled`` rows, which are usually the ``whole`` table.
    """
    p, names = whole.predictions, whole.names
    orders = rng.permutation(p.n_members), rng.permutation(p.n_samples)
    paired = np.sort(orders[0][:MOST_PAIRED])
    fields: dict[str, Any] = {}
    soft = whole.has_proba
    if labelled is not None:
        own = orders[0], orders[1][orders[1] < labelled.predictions.n_samples]
        fields = _find_scores(labelled, scoring, own, rng, n_jobs)
        soft = fields["_tests"][fields["scoring"]]["reads_proba"] and labelled.has_proba
    if labelled is not whole:
        fields["measures"] = without_truth(
            whole, fields.get("measures", {}), orders, n_jobs
        )
    members = {"member": names, "weight": whole.weights.tolist()}
    if p.mask is not None:
        members["coverage"] = (p.row_weights @ p.mask).tolist()
    if p.mask is not None and labelled is not None:
        known = labelled.predictions
        is_heard = True if known.mask is None else known.mask.any(axis=0)
        members["error_if_answered"] = np.where(is_heard, known.errors, np.nan).tolist()

    compared, copies_by = p, "probabilities" if soft else "labels"
    if whole.is_regression:
        copies_by = "values"
    if whole.has_rounds and whole.is_regression:
        compared = replace(p, values=standardised(p.values))
        copies_by = "values, up to scale,"
    elif whole.has_rounds:
        copies_by = "votes"
    original, constant, flat = find_copies(compared, soft)
    matrices, pair_columns = _compare_pairs(whole, paired, soft, orders[1], n_jobs)
    gaps, skip = -matrices["_similarity"].round(12), flat
    if matrices["_likeness"] == "label_kappa":
        gaps, skip = pair_columns["label_disagreement"], constant
    if p.mask is not None:  # any two members can agree on a few rows
        shared = np.triu(common_rows(p.take(members=paired)), 1)
        gaps = np.where(shared >= min(FEWEST_SHARED, shared.max() / 2), gaps, np.nan)
    return (
        fields
        | matrices
        | {
            "n_samples": p.n_samples,
            "_roster": members,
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
            "_similarity": matrices["_similarity"].astype(np.float32),
            "_copies_by": copies_by,
            "_boosting": whole.members and whole.members.boosting,
            "_paired": paired,
            "_flat": [names[k] for k in np.flatnonzero(flat)],
        }
    )


def _find_scores(
    ensemble: Ensemble,
    scoring: Any,
    orders: tuple[np.ndarray, np.ndarray],
    rng: np.random.RandomState,
    n_jobs: int | None,
) -> dict[str, Any]:
    """Return the fields that need true labels."""
    scores, read, tests = score_ensemble(ensemble, scoring, orders[1])
    if ensemble.is_regression:
        fields = of_regressors(ensemble, np.sort(orders[0][:MOST_PAIRED]), n_jobs)
    else:
        fields = of_classifiers(
            ensemble, scores["accuracy"]["summary"], orders, rng, n_jobs
        )
    return fields | {
        "n_labelled": ensemble.predictions.n_samples,
        "scoring": read[0],
        "scores": scores,
        "_read": read,
        "_tests": tests,
        "_is_own_scoring": scoring is not None or ensemble.is_regression,
        "_is_imbalanced": is_imbalanced(ensemble.predictions),
    }


def withhold_scores(report: Findings) -> None:
    """Replace with NaN every number that measures predictive performance."""
    tables = [report._roster, report.classes]
    tables += [table for own in report.scores.values() for table in own.values()]
    for table in tables:
        for key in table.keys() - _NOT_SCORES:
            table[key] = [False if key == "beyond_chance" else np.nan] * len(table[key])
    report.good_diversity = report.bad_diversity = np.nan
    report._oracle = (np.nan,) * 3


def _compare_pairs(
    ensemble: Ensemble,
    paired: np.ndarray,
    soft: bool,
    row_order: np.ndarray,
    n_jobs: int | None,
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the matrices for the plots, and those for the table of pairs."""
    some = ensemble.predictions.take(members=paired)
    has_truth, distances = some.y_true is not None, np.empty((0, 0))
    is_complete = has_truth and some.mask is None
    if ensemble.is_regression and ensemble.has_rounds:
        likeness, columns = "value_correlation", {}
    elif ensemble.is_regression:
        likeness = "error_correlation" if has_truth else "value_correlation"
        if has_truth:
            distances = rms_differences(some, ensemble.combined())
        apart = distances if is_complete else rms_between_answers(some)
        columns = {"rms_difference": apart}
    else:
        likeness, name = "label_kappa", "label_disagreement"
        if has_truth:
            distances = disagreements(some, ensemble.combined())
        apart = distances if is_complete else all_pairs(get_measure(name), some, n_jobs)
        columns = {name: apart}
    if soft and len(paired) * some.n_classes <= MEMBERS_TIMES_CLASSES:
        rows = np.sort(row_order[: batch_size(ensemble.predictions, 16)])
        likeness, some = "proba_correlation", some.take(rows).with_proba()
        if has_truth:
            distances = rms_differences(some, ensemble.combined().take(rows))
    kappa = all_pairs(get_measure(likeness), some, n_jobs)
    if likeness != "label_kappa":
        columns[likeness] = kappa
    return {
        "_likeness": likeness,
        "_similarity": kappa,
        "_distances": distances.astype(np.float32),
    }, columns
