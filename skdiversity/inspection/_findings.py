"""The numbers in a report."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skdiversity._predictions import Predictions
from skdiversity.inspection._ensemble import Ensemble
from skdiversity.inspection._redundancy import (
    closest_pairs,
    disagreements,
    find_copies,
    rms_differences,
)
from skdiversity.inspection._scores import (
    Scores,
    Table,
    batch_size,
    is_imbalanced,
    score_ensemble,
)
from skdiversity.inspection._uncertainty import (
    bootstrap_margins,
    share_interval,
)
from skdiversity.metrics import (
    MEASURES,
    DiversityAccumulator,
    Measure,
    good_bad_diversity,
)
from skdiversity.metrics._measure import forms_pairs, measure_matrix

MOST_PAIRED = 1000
# These count a table by class for every pair, which costs far more than the rest.
_BY_CLASS = ("label_mutual_information", "proba_correlation")
_MEMBERS_TIMES_CLASSES = 2048


@dataclass(eq=False, repr=False, kw_only=True)
class Findings:
    """The fields of a ``DiversityReport``, which its advice, text and HTML read."""

    name: str
    combiner: str
    n_samples: int
    warning: str | None
    advice: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    accuracy: Table
    measures: Table
    good_diversity: float
    bad_diversity: float
    members: Table
    growth: Table
    pairs: Table
    duplicates: list[list[str]]
    _details: dict[str, Any]
    scoring: str = "accuracy"
    scores: dict[str, Scores] = field(default_factory=dict)
    classes: Table = field(default_factory=dict)
    constant: list[str] = field(default_factory=list)


def find(
    ensemble: Ensemble, scoring: Any, rng: np.random.RandomState, n_jobs: int | None
) -> dict[str, Any]:
    """Return the fields of a report that hold numbers."""
    predictions, names = ensemble.predictions, ensemble.names
    truth, w = predictions.truth, predictions.row_weights
    member_order, row_order = rng.permutation(len(names)), rng.permutation(len(w))
    scores, details = score_ensemble(ensemble, scoring, row_order)
    margins = bootstrap_margins(predictions.wrong, w, rng)
    lead, accuracy = details["read"][0], scores["accuracy"]
    # These tables' gaps are in what the caller asked for, whichever score leads.
    asked = accuracy if scoring is None else scores[lead]
    members, growth = (
        {} if scoring is None else {"score": asked[t]["score"]}
        for t in ("members", "growth")
    )

    options = {
        "sample_weight": predictions.sample_weight,
        "labels": np.arange(predictions.n_classes + 1),
    }
    good, bad = good_bad_diversity(
        truth, predictions.codes, y_ensemble=ensemble.predict(), **options
    )
    paired = np.sort(member_order[:MOST_PAIRED])
    some = predictions.take(members=paired)
    soft = details["tests"][lead]["reads_proba"] and ensemble.has_proba
    original, constant, flat = find_copies(predictions, soft)
    combined, likeness = ensemble.combined(), "label_kappa"
    distances = disagreements(some, combined)
    columns = {"label_disagreement": distances[:-2, :-2]}
    if soft and len(paired) * predictions.n_classes <= _MEMBERS_TIMES_CLASSES:
        rows, likeness = (
            np.sort(row_order[: batch_size(predictions, 16)]),
            "proba_correlation",
        )
        some = some.take(rows).with_proba()
        distances = rms_differences(some, combined.take(rows))
    kappa = measure_matrix(MEASURES[likeness], some, n_jobs)
    gaps, skip = distances, constant
    if likeness != "label_kappa":
        columns[likeness], gaps, skip = kappa, -kappa.round(12), flat
    return {
        "n_samples": len(truth),
        "scoring": lead,
        "scores": scores,
        "accuracy": _accuracy(predictions, accuracy["summary"], margins),
        "classes": _classes(ensemble),
        "measures": _measures(predictions, member_order, row_order, margins, n_jobs),
        "good_diversity": good,
        "bad_diversity": bad,
        "members": {
            "member": names,
            "weight": ensemble.weights.tolist(),
            "accuracy": accuracy["members"]["score"],
            **{key: asked["members"][key] for key in ("contribution", "beyond_chance")},
            **members,
        },
        "growth": {
            "n_members": accuracy["growth"]["n_members"],
            "accuracy": accuracy["growth"]["score"],
            **{key: asked["growth"][key] for key in ("shortfall", "beyond_chance")},
            **growth,
        },
        "pairs": closest_pairs(
            columns, gaps, original[paired], [names[k] for k in paired], skip[paired]
        ),
        "duplicates": [
            [names[k] for k in np.flatnonzero(original == first)]
            for first in np.flatnonzero(np.bincount(original) > 1)
        ],
        "constant": [names[k] for k in np.flatnonzero(constant)],
        "_details": {
            **details,
            "distances": distances.astype(np.float32),
            "likeness": likeness,
            "kappa": kappa.astype(np.float32),  # the matrix of that measure
            "copies_by": "probabilities" if soft else "labels",
            "paired": paired,
            "is_imbalanced": is_imbalanced(predictions),
            "flat": [names[k] for k in np.flatnonzero(flat)],
        },
    }


def _accuracy(
    predictions: Predictions, summary: Table, margins: dict[str, float]
) -> Table:
    ensemble, mean, best, _ = zip(*summary.values(), strict=True)
    w = predictions.row_weights
    oracle = float(np.average(~predictions.wrong.all(axis=1), weights=w))
    rows = [
        ensemble,
        ("mean member", *_interval(mean[1], margins.get("mean member"), (0, 1))),
        best,
        ("oracle", oracle, *share_interval(oracle, w)),
    ]
    return _table("of value low high", rows)


def _classes(ensemble: Ensemble) -> Table:
    """Tell how often each class is found: by the ensemble, a member, and any member."""
    p = ensemble.predictions
    present = np.unique(p.truth[p.truth < p.n_classes])
    shares, n_wrong = np.bincount(p.truth, p.row_weights)[present], p.wrong.sum(axis=1)
    found = {
        "recall": ensemble.predict() == p.truth,
        "member_recall": 1 - n_wrong / p.n_members,
        "oracle_recall": n_wrong < p.n_members,
    }
    return {
        "class": p.classes[present].tolist(),
        "n_samples": np.bincount(p.truth)[present].tolist(),
        "share": shares.tolist(),
        **{
            name: (
                np.bincount(p.truth, p.row_weights * right)[present] / shares
            ).tolist()
            for name, right in found.items()
        },
    }


def _measures(
    predictions: Predictions,
    member_order: np.ndarray,
    row_order: np.ndarray,
    margins: dict[str, float],
    n_jobs: int | None,
) -> Table:
    """Compute every measure; the costly ones on a sample of members or rows."""
    n_samples, n_members = predictions.codes.shape
    sample = np.sort(row_order[: batch_size(predictions, 16)])
    groups: dict[tuple[bool, int], list[Measure]] = {}
    for name, measure in MEASURES.items():
        most = MOST_PAIRED if forms_pairs(measure) else n_members
        if name in _BY_CLASS:
            most = min(most, max(20, _MEMBERS_TIMES_CLASSES // predictions.n_classes))
        if measure.output != "proba" or predictions.has_proba:
            key = measure.output == "proba", min(most, n_members)
            groups.setdefault(key, []).append(measure)

    totals = {
        key: DiversityAccumulator(
            measures,
            labels=None if key[0] else np.arange(predictions.n_classes + 1),
            n_jobs=n_jobs,
        )
        for key, measures in groups.items()
    }

    def add(soft: bool, truth: Any, values: np.ndarray, rows: Any) -> None:
        w = predictions.sample_weight
        for (is_soft, size), total in totals.items():
            if is_soft == soft:
                some = slice(None) if size == n_members else member_order[:size]
                total.update(
                    truth, values[:, some], sample_weight=w if w is None else w[rows]
                )

    add(False, predictions.truth, predictions.codes, slice(None))
    if predictions.has_proba:
        for block in predictions.chunks():
            if len(rows := sample[block]):
                add(True, None, predictions.proba(rows), rows)
    found = {
        m.name: (
            m.name,
            *_interval(totals[soft, size].result(m), margins.get(m.name), m.range),
            "higher" if m.ascending else "lower",
            len(sample) if soft else n_samples,
            size,
        )
        for (soft, size), measures in groups.items()
        for m in measures
    }
    columns = "measure value low high more_diverse n_samples n_members"
    return _table(columns, [found[name] for name in MEASURES if name in found])


def _interval(
    value: float, margin: float | None, limits: tuple[float, float]
) -> tuple[float, ...]:
    # Resamples that all agree show that the rows lack variety, not that all is certain.
    if margin is None or margin < 1e-12:
        return value, np.nan, np.nan
    return value, max(limits[0], value - margin), min(limits[1], value + margin)


def _table(columns: str, rows: list[tuple[Any, ...]]) -> Table:
    return {name: [row[k] for row in rows] for k, name in enumerate(columns.split())}
