"""The report's diversity measures, and its results for classifiers only."""

from dataclasses import replace
from typing import Any

import numpy as np

from skdiversity._predictions import Predictions
from skdiversity.inspection._ensemble import Ensemble
from skdiversity.inspection._report.bootstrap import bootstrap_margins
from skdiversity.inspection._report.scores import Table, batch_size
from skdiversity.metrics import (
    MEASURES,
    REGRESSION_MEASURES,
    DiversityAccumulator,
    Measure,
    good_bad_diversity,
)
from skdiversity.metrics._shared import forms_pairs, measure_value
from skdiversity.scoring._shared import share_interval

MOST_PAIRED = 1000
# These count a table by class for every pair, which costs far more than the rest.
_BY_CLASS = ("label_mutual_information", "proba_correlation")
MEMBERS_TIMES_CLASSES = 2048
_COLUMNS = "measure value low high more_diverse n_samples n_members"


def of_regressors(
    ensemble: Ensemble, paired: np.ndarray, n_jobs: int | None
) -> dict[str, Any]:
    """Return the report's field of measures; pairs are among ``paired`` members."""
    whole = replace(ensemble.predictions, member_weights=ensemble.weights)
    names = ["error_correlation", "error_covariance", "regression_ambiguity"]
    if ensemble.has_rounds:
        names = ["value_correlation"]
    elif whole.y_true is None:
        names = ["value_correlation", "regression_ambiguity"]
    rows = []
    for name in names:
        m = REGRESSION_MEASURES[name]
        p = whole.take(members=paired) if m.pairwise else whole
        value, direction = (
            measure_value(m, p, n_jobs),
            "higher" if m.ascending else "lower",
        )
        rows.append((name, value, np.nan, np.nan, direction, p.n_samples, p.n_members))
    return {"measures": _table(_COLUMNS, rows)}


def without_truth(
    whole: Ensemble,
    labelled: Table,
    orders: tuple[np.ndarray, np.ndarray],
    n_jobs: int | None,
) -> Table:
    """Return the measures that need no truth, and the others from ``labelled``."""
    if whole.is_regression:
        table = of_regressors(whole, np.sort(orders[0][:MOST_PAIRED]), n_jobs)[
            "measures"
        ]
    else:
        as_given = replace(whole.predictions, sample_weight=whole.given_weights)
        table = _measures(as_given, *orders, {}, n_jobs)
    rows = (row for own in (labelled, table) for row in zip(*own.values(), strict=True))
    return _table(_COLUMNS, [*{row[0]: row for row in rows}.values()])


def of_classifiers(
    ensemble: Ensemble,
    accuracy: Table,
    orders: tuple[np.ndarray, np.ndarray],
    rng: np.random.RandomState,
    n_jobs: int | None,
) -> dict[str, Any]:
    """Return the fields that need labels. ``orders`` shuffle members and rows.

    The mean member's interval is written into the ``accuracy`` summary.
    """
    p = ensemble.predictions
    margins, good, bad = {}, np.nan, np.nan
    if p.mask is None:
        margins = bootstrap_margins(p.wrong, p.row_weights, rng)
    if p.mask is None and not ensemble.has_rounds:
        good, bad = good_bad_diversity(
            p.truth,
            p.codes,
            y_ensemble=ensemble.predict(),
            sample_weight=p.sample_weight,
            labels=np.arange(p.n_classes + 1),
        )
    # Krippendorff's alpha reads a weight above 1 as that many rows.
    as_given = replace(p, sample_weight=ensemble.given_weights)
    _, *ends = _interval(accuracy["value"][1], margins.get("mean member"), (0, 1))
    share = float(np.average(_hits(p).any(axis=1), weights=p.row_weights))
    oracle, classes = (share, *share_interval(share, p.row_weights)), _classes(ensemble)
    if ensemble.has_rounds:  # A round is neither right nor wrong.
        ends, oracle = [np.nan] * 2, (np.nan,) * 3
        for key in ("member_recall", "oracle_recall"):
            classes[key] = [np.nan] * len(classes[key])
    accuracy["low"][1], accuracy["high"][1] = ends
    return {
        "_oracle": oracle,
        "classes": classes,
        "measures": _measures(as_given, *orders, margins, n_jobs),
        "good_diversity": good,
        "bad_diversity": bad,
    }


def _hits(p: Predictions) -> np.ndarray:
    return ~p.wrong if p.mask is None else p.mask & ~p.wrong


def _classes(ensemble: Ensemble) -> Table:
    """Return each class's recall for the ensemble, the mean member and the oracle."""
    p = ensemble.predictions
    present = np.unique(p.truth[p.truth < p.n_classes])
    shares, n_right = np.bincount(p.truth, p.row_weights)[present], _hits(p).sum(axis=1)
    n_answers = p.n_members
    if p.mask is not None:  # the mean number on a row of that class
        answers = np.bincount(p.truth, p.row_weights * p.mask.sum(axis=1))
        n_answers = (
            answers[p.truth] / np.bincount(p.truth, p.row_weights)[p.truth]
        ).clip(1e-12)
    found = {
        "recall": ensemble.predict() == p.truth,
        "member_recall": n_right / n_answers,
        "oracle_recall": n_right > 0,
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
    has_truth = predictions.y_true is not None
    for name, measure in MEASURES.items():
        if measure.needs_y_true and not has_truth:
            continue
        most = MOST_PAIRED if forms_pairs(measure) else n_members
        if name in _BY_CLASS:
            most = min(most, max(20, MEMBERS_TIMES_CLASSES // predictions.n_classes))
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
        w, mask = predictions.sample_weight, predictions.mask
        for (is_soft, size), total in totals.items():
            if is_soft == soft:
                some = slice(None) if size == n_members else member_order[:size]
                total.update(
                    truth,
                    values[:, some],
                    sample_weight=w if w is None else w[rows],
                    mask=mask if mask is None else mask[rows][:, some],
                )

    add(False, predictions.truth if has_truth else None, predictions.codes, slice(None))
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
    return _table(_COLUMNS, [found[name] for name in MEASURES if name in found])


def _interval(
    value: float, margin: float | None, limits: tuple[float, float]
) -> tuple[float, ...]:
    # Identical resamples show that the rows vary little, not that the value is exact.
    if margin is None or margin < 1e-12:
        return value, np.nan, np.nan
    return value, max(limits[0], value - margin), min(limits[1], value + margin)


def _table(columns: str, rows: list[tuple[Any, ...]]) -> Table:
    return {name: [row[k] for row in rows] for k, name in enumerate(columns.split())}
