"""Choose the report's metrics, and score the ensemble, its members and its subsets."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypedDict

import numpy as np

from skdiversity._core.memory import BATCH
from skdiversity._predictions import VOTE_RULES, Predictions
from skdiversity.inspection._column_scorer import (
    RMSE,
    AccuracyScorer,
    Scorer,
    get_scorers,
)
from skdiversity.inspection._ensemble import (
    Ensemble,
    answers_enough,
    constant_guess,
    tie_order,
)
from skdiversity.inspection._report.bootstrap import FEWEST_CASES
from skdiversity.inspection._report.subsets import (
    first_rounds,
    growth_sizes,
    subset_predictions,
)
from skdiversity.scoring._shared import ALPHA

Table = dict[str, list[Any]]
# The tables "summary", "members" and "growth" of one score.
Scores = dict[str, Table]

# Classes are imbalanced if the largest has this many times the weight of the smallest.
_IMBALANCE = 2
_FEWEST_ROWS, _N_FOLDS = 200, 5


class ScoreTest(TypedDict, total=False):
    """How the ensemble compares with its best member, in one score."""

    n_samples: int
    reads_proba: bool
    verdict: str | None  # "pays", "worse" or "unclear"; None for a booster's rounds
    best: str
    picked: float  # the score of a member chosen out-of-fold, if the verdict uses it
    coverage: float  # under a mask, the share of rows that the best member answers,
    beside: float  # and the ensemble's score on those


def batch_size(predictions: Predictions, cell_bytes: int) -> int:
    """Return a sample size: the number of rows whose probabilities fill one batch."""
    row_bytes = cell_bytes * predictions.n_members * predictions.n_classes
    return max(_FEWEST_ROWS, BATCH // row_bytes)


def is_imbalanced(predictions: Predictions) -> bool:
    if predictions.classes is None:
        return False
    shares = np.bincount(predictions.truth, predictions.row_weights)[
        : predictions.n_classes
    ]
    shares = shares[shares > 0]
    return len(shares) > 1 and bool(shares.max() >= (_IMBALANCE - 1e-9) * shares.min())


def score_ensemble(
    ensemble: Ensemble, scoring: Any, row_order: np.ndarray
) -> tuple[dict[str, Scores], list[str], dict[str, ScoreTest]]:
    """Return each score's tables, the names of the main scores, and each score's test.

    The first main score leads the report. Classifiers always get accuracy too.
    """
    scores: dict[str, Scores] = {}
    tests: dict[str, ScoreTest] = {}
    subsets: dict[bool, tuple[Predictions, Predictions]] = {}
    prefixes = cache(lambda: first_rounds(ensemble))

    def add(scoring: Any, read_proba: Any = None) -> list[str]:
        own = read_proba(ensemble) if read_proba and not has_rounds else ensemble
        scorers = get_scorers(own, scoring)
        for scorer in scorers:
            if scorer.name == "accuracy" != scorer.metric.kind:
                raise ValueError(
                    "The report reserves the name 'accuracy' for plain accuracy. Give "
                    "your scorer another name, as in scoring={'mine': scorer}."
                )
            if has_rounds:
                found = _score_rounds(own, scorer, prefixes())
                scores[scorer.name], tests[scorer.name] = found
                continue
            if (soft := scorer.reads_proba) not in subsets:
                subsets[soft] = subset_predictions(own, soft)
            scores[scorer.name], tests[scorer.name] = _score(
                own, scorer, *subsets[soft], row_order
            )
        return [scorer.name for scorer in scorers]

    predictions, has_rounds = ensemble.predictions, ensemble.has_rounds
    votes = ensemble.rule in VOTE_RULES and not has_rounds
    has_proba = not votes and ensemble.predict_proba is not None
    sample = partial(_sample, row_order=row_order)
    if scoring is not None:
        soft = any(scorer.reads_proba for scorer in get_scorers(ensemble, scoring))
        read = add(scoring, Ensemble.with_proba if soft else None)
    elif ensemble.is_regression:
        read = add(["r2", RMSE])[:1]
    elif is_imbalanced(predictions):
        ranks = has_proba and predictions.n_classes == 2
        read = [] if ranks and ensemble.threshold is None else add("balanced_accuracy")
        if has_proba:
            read += add(["roc_auc"] * ranks + ["neg_log_loss"], sample)
    else:
        read = add("accuracy")
        # Labels can hide a gain that the probabilities show.
        if has_proba and tests["accuracy"]["verdict"] != "pays":
            add("neg_log_loss", sample)
    if not ("accuracy" in scores or ensemble.is_regression):
        add("accuracy")
    return scores, read, tests


def _sample(ensemble: Ensemble, row_order: np.ndarray) -> Ensemble:
    """Subsample the common classes of a large table, and reweight them to match."""
    p = ensemble.predictions
    most = batch_size(p, 8)
    if p.n_samples <= most:
        return ensemble.with_proba()
    turn = np.empty(p.n_samples, np.intp)  # each row's place within its class
    for code in np.unique(p.truth):
        own = row_order[p.truth[row_order] == code]
        turn[own] = np.arange(len(own))
    rows = np.sort(np.argsort(turn, kind="stable")[: max(most, p.n_classes + 1)])
    truth, w = p.truth[rows], p.row_weights[rows]
    w = w * np.bincount(p.truth, p.row_weights)[truth] / np.bincount(truth, w)[truth]
    return replace(
        ensemble,
        predictions=replace(p.take(rows), sample_weight=w),
        predict=lambda: ensemble.predict()[rows],
        predict_proba=lambda: ensemble.combined().proba(rows)[:, 0],
        X=None,
    ).with_proba()


def _score(
    ensemble: Ensemble,
    scorer: Scorer,
    first: Predictions,
    without: Predictions,
    row_order: np.ndarray,
) -> tuple[Scores, ScoreTest]:
    predictions, combined = ensemble.predictions, ensemble.combined()
    active, order = answers_enough(predictions), tie_order(ensemble.names)
    if predictions.mask is None:
        merit = members = scorer.scores(predictions)
        mean = members.mean()
    else:
        members, beside = _on_own_rows(scorer, predictions, combined)
        merit, coverage = members - beside, predictions.row_weights @ predictions.mask
        scored = ~np.isnan(members)
        mean = (
            np.average(members[scored], 0, coverage[scored]) if any(scored) else np.nan
        )
    merit, order = np.nan_to_num(merit, nan=-np.inf), order[active[order]]
    best = int(order[merit[order].argmax()])
    summary = _summary(ensemble, scorer, mean, members[best])
    contribution, p_member = scorer.compare(first.take(members=[-1]), without)
    tables: Scores = {
        "summary": summary,
        "members": {
            "member": ensemble.names,
            "score": members.tolist(),
            "contribution": contribution.tolist(),
            "beyond_chance": (p_member < ALPHA / len(p_member)).tolist(),
        },
        "growth": _growth(scorer, first, growth_sizes(ensemble.weights)),
    }
    tests: ScoreTest = {
        "best": ensemble.names[best],
        "n_samples": predictions.n_samples,
        "verdict": "unclear",
        "reads_proba": scorer.reads_proba,
    }
    rival = predictions.take(members=[best])
    if rival.mask is not None:
        tests |= {"coverage": float(coverage[best]), "beside": float(beside[best])}
        if np.isnan(members[best]):
            return tables, tests
        rows = np.flatnonzero(rival.mask)
        combined, rival = combined.take(rows), rival.take(rows)
        scorer = scorer.on(rival)
    (lead,), (p_best,) = scorer.compare(combined, rival)
    if lead > 0 and p_best < ALPHA:
        tests["verdict"] = "pays"
    # The best member was chosen on these rows, so correct for multiple comparisons.
    elif lead < 0 and p_best < ALPHA / len(members):
        tests["verdict"] = "worse"
    elif isinstance(scorer, AccuracyScorer) and rival.mask is None:
        picked = _picked_member(scorer, predictions, row_order, order)
        (lead,), (p_picked,) = scorer.compare(combined, picked)
        if lead > 0 and p_picked < ALPHA:
            tests |= {"verdict": "pays", "picked": summary["value"][0] - float(lead)}
    return tables, tests


def _on_own_rows(
    scorer: Scorer, p: Predictions, combined: Predictions
) -> tuple[np.ndarray, np.ndarray]:
    """Return each member's score on the rows that it answered, and the ensemble's.

    Filling the gaps with the majority class would reward abstaining on imbalanced data.
    """
    answered: Any = p.mask
    scores = np.full((2, p.n_members), np.nan)
    for k in np.flatnonzero(answers_enough(p) | (answered.sum(axis=0) >= FEWEST_CASES)):
        rows = np.flatnonzero(answered[:, k])
        parts = p.take(members=[k]).take(rows), combined.take(rows)
        own = scorer.on(parts[0])
        with suppress(ValueError):  # some scorers refuse rows that lack a class
            scores[:, k] = [own.scores(part)[0] for part in parts]
    return scores[0], scores[1]


def _score_rounds(
    ensemble: Ensemble, scorer: Scorer, first: Predictions
) -> tuple[Scores, ScoreTest]:
    """Score a booster and its first rounds. A round alone has no score."""
    size = len(ensemble.names)
    tables: Scores = {
        "summary": _summary(ensemble, scorer, np.nan, np.nan),
        "members": {
            "member": ensemble.names,
            "score": [np.nan] * size,
            "contribution": [np.nan] * size,
            "beyond_chance": [False] * size,
        },
        "growth": _growth(scorer, first, growth_sizes(ensemble.counts)),
    }
    return tables, {"n_samples": first.n_samples, "verdict": None, "reads_proba": False}


def _summary(ensemble: Ensemble, scorer: Scorer, mean: float, best: float) -> Table:
    value = scorer.own_score(ensemble)
    constant = scorer.scores(constant_guess(ensemble.predictions))[0]
    low, high = scorer.interval(ensemble.combined())
    return {
        "of": ["ensemble", "mean member", "best member", "constant guess"],
        "value": [value, float(mean), float(best), float(constant)],
        "low": [low, np.nan, np.nan, np.nan],
        "high": [high, np.nan, np.nan, np.nan],
    }


def _growth(scorer: Scorer, first: Predictions, sizes: list[int]) -> Table:
    shortfall, p_values = scorer.compare(first.take(members=[-1]), first)
    return {
        "n_members": sizes,
        "score": scorer.scores(first).tolist(),
        "shortfall": shortfall.tolist(),
        "beyond_chance": (p_values < ALPHA).tolist(),
    }


def _picked_member(
    scorer: AccuracyScorer,
    predictions: Predictions,
    order: np.ndarray,
    members: np.ndarray,
) -> Predictions:
    """Predict each fold with the member that is most accurate on the other folds."""
    folds, w = np.array_split(order, _N_FOLDS), scorer.weights / scorer.weights.sum()
    errors = np.array(
        [np.einsum("i,ij->j", w[rows], predictions.wrong[rows]) for rows in folds]
    )
    picks = members[(errors.sum(axis=0) - errors)[:, members].round(12).argmin(axis=1)]
    codes = np.empty_like(predictions.codes[:, :1])
    for rows, pick in zip(folds, picks, strict=True):
        codes[rows, 0] = predictions.codes[rows, pick]
    return Predictions(codes, predictions.classes)
