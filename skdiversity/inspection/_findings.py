"""The numbers in a report."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skdiversity._predictions import Predictions
from skdiversity.inspection._ensemble import Ensemble
from skdiversity.inspection._projection import disagreements
from skdiversity.inspection._subsets import growth_sizes, subset_votes
from skdiversity.inspection._uncertainty import (
    ALPHA,
    bootstrap_margins,
    compare,
    share_interval,
)
from skdiversity.metrics import (
    MEASURES,
    DiversityAccumulator,
    Measure,
    good_bad_diversity,
)
from skdiversity.metrics._measure import forms_pairs, measure_matrix

Table = dict[str, list[Any]]

MOST_PAIRED = 1000
# These count a table by class for every pair, which costs far more than the rest.
_BY_CLASS = ("label_mutual_information", "proba_correlation")
_MEMBERS_TIMES_CLASSES, _PROBA_CELLS, _FEWEST_ROWS = 2**11, 2**22, 200
_N_PAIRS, _N_FOLDS = 10, 5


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


def find(
    ensemble: Ensemble, rng: np.random.RandomState, n_jobs: int | None
) -> dict[str, Any]:
    """Return the fields of a report that hold numbers."""
    predictions, combined = ensemble.predictions, ensemble.predict()
    truth, codes, w = predictions.truth, predictions.codes, predictions.row_weights
    wrong = predictions.wrong
    member_order, row_order = rng.permutation(wrong.shape[1]), rng.permutation(len(w))
    paired = np.sort(member_order[:MOST_PAIRED])
    margins = bootstrap_margins(wrong, w, rng)
    accuracy = ensemble.member_accuracy()
    best = int(accuracy.argmax())

    def share(right: Any) -> tuple[float, ...]:
        value = float(ensemble.mean(right))
        return value, *share_interval(value, w)

    mean = float(accuracy.mean())
    accuracies = [
        ("ensemble", *share(combined == truth)),
        ("mean member", *_interval(mean, margins.get("mean member"), (0, 1))),
        ("best member", *_interval(float(accuracy[best]), None, (0, 1))),
        ("oracle", *share(~wrong.all(axis=1))),
    ]
    first, without = (votes == truth[:, None] for votes in subset_votes(ensemble))
    shortfall, p_first = compare(first[:, -1], first, w)
    contribution, p_member = compare(first[:, -1], without, w)
    singles = np.column_stack([~wrong[:, best], _picked_right(wrong, w, row_order)])
    _, (p_best, p_picked) = compare(combined == truth, singles, w)
    options = {
        "sample_weight": predictions.sample_weight,
        "labels": np.arange(predictions.n_classes + 1),
    }
    good, bad = good_bad_diversity(truth, codes, y_ensemble=combined, **options)
    twin = _first_twins(codes)
    distances = disagreements(predictions.take(members=paired), combined)
    kappa = measure_matrix(
        MEASURES["label_kappa"], predictions.take(members=paired), n_jobs
    )
    return {
        "n_samples": len(truth),
        "accuracy": _table("of value low high", accuracies),
        "measures": _measures(predictions, member_order, row_order, margins, n_jobs),
        "good_diversity": good,
        "bad_diversity": bad,
        "members": {
            "member": ensemble.names,
            "weight": ensemble.weights.tolist(),
            "accuracy": accuracy.tolist(),
            "contribution": contribution.tolist(),
            "beyond_chance": (p_member < ALPHA / len(p_member)).tolist(),
        },
        "growth": {
            "n_members": growth_sizes(ensemble.weights),
            "accuracy": ensemble.mean(first).tolist(),
            "shortfall": shortfall.tolist(),
            "beyond_chance": (p_first < ALPHA).tolist(),
        },
        "pairs": _closest_pairs(distances[:-2, :-2], paired, twin, ensemble.names),
        "duplicates": [
            [ensemble.names[i] for i in np.flatnonzero(twin == first)]
            for first in np.flatnonzero(np.bincount(twin) > 1)
        ],
        "_details": {
            "p_best": float(p_best),
            "picked": float(ensemble.mean(singles[:, 1])),
            "p_picked": float(p_picked),
            "commonest": float(np.bincount(truth, w).max()),
            "paired": paired,
            "distances": distances.astype(np.float32),
            "kappa": kappa.astype(np.float32),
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
    some_rows = max(_FEWEST_ROWS, _PROBA_CELLS // (n_members * predictions.n_classes))
    sample = np.sort(row_order[:some_rows])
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


def _picked_right(wrong: np.ndarray, w: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Tell for each row if the member that is best on the other folds is right."""
    folds = np.array_split(order, _N_FOLDS)
    errors = np.array([np.einsum("i,ij->j", w[rows], wrong[rows]) for rows in folds])
    picks = (errors.sum(axis=0) - errors).round(12).argmin(axis=1)
    right = np.empty(len(wrong), dtype=bool)
    for rows, pick in zip(folds, picks, strict=True):
        right[rows] = ~wrong[rows, pick]
    return right


def _first_twins(codes: np.ndarray) -> np.ndarray:
    """Return, for each member, the first one that gives the same label on every row."""
    first: dict[bytes, int] = {}
    digests = (hashlib.blake2b(column.tobytes()).digest() for column in codes.T)
    return np.array([first.setdefault(key, i) for i, key in enumerate(digests)])


def _closest_pairs(
    distances: np.ndarray, paired: np.ndarray, twin: np.ndarray, names: list[str]
) -> Table:
    """List the pairs that differ least. A copy pairs only with its original."""
    _, first, group = np.unique(twin[paired], return_index=True, return_inverse=True)
    i, j = np.triu_indices(len(paired), 1)
    original = first[group]
    wanted = (original[i] == i) & ((original[j] == j) | (original[j] == i))
    i, j = i[wanted], j[wanted]
    closest = np.argsort(distances[i, j], kind="stable")[:_N_PAIRS]
    rows = [
        (names[paired[a]], names[paired[b]], float(distances[a, b]))
        for a, b in zip(i[closest], j[closest], strict=True)
    ]
    return _table("first second label_disagreement", rows)


def _interval(
    value: float, margin: float | None, limits: tuple[float, float]
) -> tuple[float, ...]:
    # Resamples that all agree show that the rows lack variety, not that all is certain.
    if margin is None or margin < 1e-12:
        return value, np.nan, np.nan
    return value, max(limits[0], value - margin), min(limits[1], value + margin)


def _table(columns: str, rows: list[tuple[Any, ...]]) -> Table:
    return {name: [row[k] for row in rows] for k, name in enumerate(columns.split())}
