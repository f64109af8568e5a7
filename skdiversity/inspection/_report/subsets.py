"""What the ensemble predicts with only its first members, and without each one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from skdiversity._core.labels import encode
from skdiversity._core.memory import batches
from skdiversity._predictions import (
    TIE_TOLERANCE,
    VOTE_RULES,
    Predictions,
    combine_probas,
    combine_values,
)
from skdiversity.inspection._ensemble import Ensemble, best_guess, outputs

# The rules under which the ensemble's output is a weighted mean over the members.
_LINEAR = (*VOTE_RULES, "mean")


def growth_sizes(weights: np.ndarray) -> list[int]:
    """Return 1, 2, 3, 5, 10, ... and the number of members."""
    ladder = (step * 10**power for power in range(7) for step in (1, 2, 3, 5))
    fewest = np.flatnonzero(weights)[0] + 1  # a subset of no weight predicts nothing
    return [k for k in ladder if fewest <= k < len(weights)] + [len(weights)]


def subset_predictions(
    ensemble: Ensemble, with_proba: bool
) -> tuple[Predictions, Predictions]:
    """Return a column for each of the growth sizes, and one without each member."""
    predictions, classes = ensemble.predictions, ensemble.predictions.classes
    if not (with_proba or ensemble.is_regression):
        votes = _subset_votes(ensemble)
        return Predictions(votes[0], classes), Predictions(votes[1], classes)
    guess = best_guess(predictions)
    first = _first_shares(ensemble, predictions, guess)

    def table(parts: Iterable[np.ndarray], n_columns: int) -> Predictions:
        shares, start = np.empty((len(first), n_columns, first.shape[2])), 0
        for part in parts:
            shares[:, start : start + part.shape[1]] = part
            start += part.shape[1]
        if ensemble.is_regression:
            return Predictions(shares if first.shape[2] > 1 else shares[..., 0], None)
        codes = ensemble.decide(shares).astype(predictions.codes.dtype)
        # Rounding errors must not break ties, which would change ranking scores.
        shares.round(12, out=shares)
        return Predictions(codes, classes, read_proba=shares.__getitem__)

    without = _shares_without(ensemble, predictions, first[:, -1], guess)
    return table([first], first.shape[1]), table(without, predictions.n_members)


def first_rounds(ensemble: Ensemble) -> Predictions:
    """Return a column for each of the growth sizes, as the booster's library predicts.

    No calibration is applied. Under a threshold, the first rounds predict the second
    class from the lowest probability at which the whole booster does on these rows.
    """
    members: Any = ensemble.members
    X, classes, order = ensemble.X, members.classes, members.positions.argsort()
    bare = members if classes is None else replace(members, wrappers=[])
    said, probas = [], []
    for size in growth_sizes(ensemble.counts):
        first = bare if size == len(bare) else bare.take(order[:size])
        said.append(first.predict(X))
        if first.combines_proba:
            probas.append(first.predict_proba(X))
    if classes is None:
        return Predictions(np.stack(said, axis=1).astype(np.float64), None)
    codes = np.column_stack([encode(labels, classes) for labels in said])
    if not probas:
        return Predictions(codes, classes)
    proba = np.stack(probas, axis=1).astype(np.float64)
    if ensemble.threshold is not None:
        second = members.predict(X) == classes[1]
        least = proba[second, -1, 1].min(initial=np.inf)
        codes = (proba[:, :, 1] >= least).astype(codes.dtype)
    return Predictions(codes, classes, read_proba=proba.__getitem__)


def _subset_votes(ensemble: Ensemble) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes predicted at the growth sizes, and without each member."""
    predictions, w = ensemble.predictions, ensemble.weights
    guess = best_guess(predictions)
    first = np.empty(
        (predictions.n_samples, len(growth_sizes(w))), predictions.codes.dtype
    )
    without = np.empty_like(predictions.codes)
    is_bounded = ensemble.rule in _LINEAR and ensemble.threshold is None
    is_bounded &= predictions.mask is None
    reach = 1.1 * w.max() / w.sum() if is_bounded else np.inf
    for rows in predictions.chunks():
        chunk = predictions.take(rows)
        chunk = chunk if ensemble.rule in VOTE_RULES else chunk.with_proba()
        shares = _first_shares(ensemble, chunk, guess)
        first[rows], whole = ensemble.decide(shares), shares[:, -1]
        without[rows] = first[rows, -1:]
        # Dropping a member changes a label only if the margin is below its weight.
        rivals = whole >= whole.max(axis=1, keepdims=True) - reach
        if len(close := np.flatnonzero(rivals.sum(axis=1) > 1)):
            parts = _shares_without(ensemble, chunk.take(close), whole[close], guess)
            without[rows][close] = np.hstack([ensemble.decide(part) for part in parts])
    return first, without


def _first_shares(
    ensemble: Ensemble, predictions: Predictions, guess: np.ndarray
) -> np.ndarray:
    """Return the (n_samples, n_sizes, n_outputs) shares or values at each size."""
    rule, w, sizes = ensemble.rule, ensemble.weights, growth_sizes(ensemble.weights)
    if rule in _LINEAR:  # each size adds its new members to the last
        p = predictions
        own = None if rule in VOTE_RULES else outputs(p)
        sums = np.zeros((p.n_samples, len(sizes), len(guess)))
        says = _says(ensemble, p)
        for k, span in enumerate(map(slice, [0, *sizes], sizes)):
            if own is not None:
                sums[:, k] = (says[:, None, span] @ own[:, span])[:, 0]
            elif w[span].any():
                shares = p.take(members=span).combine(rule, w[span])
                sums[:, k] = shares * says[:, span].sum(axis=1, keepdims=True)
        totals = says.cumsum(axis=1)[:, np.subtract(sizes, 1), None]
        return _ratio(sums.cumsum(axis=1), totals, guess)
    if ensemble.is_regression:
        values = outputs(predictions)
        return np.stack([combine_values(values[:, :k], rule, w[:k]) for k in sizes], 1)
    proba = predictions.proba().repeat(ensemble.counts, axis=1)
    each = (w / ensemble.counts).repeat(ensemble.counts)
    ends = ensemble.counts.cumsum()[np.subtract(sizes, 1)]
    return np.stack(
        [combine_probas(proba[:, :k], rule, each[:k]) for k in ends], axis=1
    )


def _shares_without(
    ensemble: Ensemble, predictions: Predictions, whole: np.ndarray, guess: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the (n_samples, n_batch, n_outputs) shares or values without each member.

    Recombining the others would take quadratic time, so each member is taken out
    of the ``whole`` ensemble's sums or ranks.
    """
    rule = ensemble.rule
    if rule not in VOTE_RULES:
        proba = outputs(predictions)
    if rule in _LINEAR:
        says = _says(ensemble, predictions)[:, :, None]
        says = _ratio(says, says.sum(axis=1, keepdims=True), np.zeros(1))
    elif ensemble.is_regression:
        each = [_medians_without(v, ensemble.weights, rule) for v in proba.T]
        yield np.stack(each, axis=2)
        return
    elif rule == "product":
        logs = np.log(np.maximum(proba, np.finfo(float).tiny))
        total = ensemble.weights @ logs
    else:
        ranked = np.sort(proba.repeat(ensemble.counts, axis=1), axis=1)
    for some in batches(predictions.n_members, 4 * whole.nbytes):
        if rule in VOTE_RULES:
            own = predictions.codes[:, some, None] == np.arange(len(guess))
        else:
            own = proba[:, some]
        if rule in _LINEAR:
            left = (1 - says[:, some]) * (1 - says[:, some] > TIE_TOLERANCE)
            rest = _ratio(whole[:, None] - says[:, some] * own, left, guess)
            yield rest if ensemble.is_regression else rest.clip(0, 1)
        elif rule == "product":
            w = ensemble.weights[some, None]
            yield softmax(total[:, None] - w * logs[:, some], axis=2)
        else:
            support = _rank_without(rule, ranked, own, ensemble.counts[some]).clip(0)
            yield _ratio(support, support.sum(axis=2, keepdims=True), guess)


def _says(ensemble: Ensemble, predictions: Predictions) -> np.ndarray:
    """Return each member's weight on each row, or one row if there is no mask."""
    mask = predictions.mask
    return ensemble.weights[None] if mask is None else ensemble.weights * mask


def _ratio(sums: np.ndarray, totals: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Divide by the weight in the sums, or use ``guess`` where that is zero."""
    ratio = sums / np.where(totals > 0, totals, 1)
    return ratio if totals.all() else np.where(totals > 0, ratio, guess)


def _medians_without(values: np.ndarray, w: np.ndarray, rule: str) -> np.ndarray:
    """Return each row's median without each member, from (n_members, n_samples)."""
    half, medians = (w.sum() - w) / 2, np.zeros(values.T.shape)
    sides: Any = ("left", "right") if rule == "median" else ("left",)
    for row, median in zip(values.T, medians, strict=True):
        order = row.argsort()
        below, rank = w[order].cumsum(), order.argsort()
        for side in sides:
            # From a member's own rank on, the weight below is too great by its own.
            at, past = below.searchsorted([half, half + w], side)
            median += row[order.take(np.where(at < rank, at, past), mode="clip")]
    return medians / len(sides)


def _rank_without(
    rule: str, ranked: np.ndarray, own: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Take an order statistic of ``ranked`` without ``counts`` copies of ``own``."""
    last = ranked.shape[1] - counts - 1
    ranks = {"min": [0 * last], "max": [last], "median": [last // 2, (last + 1) // 2]}
    # Taking a value out moves those above it down.
    support = np.sum(
        [
            np.where(own > ranked[:, k], ranked[:, k], ranked[:, k + counts])
            for k in ranks[rule]
        ],
        axis=0,
    )
    rest = ranked.sum(axis=1, keepdims=True) - counts[:, None] * own
    return np.where(support.any(axis=2, keepdims=True), support, rest)
