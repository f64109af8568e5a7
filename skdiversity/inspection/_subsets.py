"""What the ensemble predicts with only its first members, and without each one."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import softmax

from skdiversity._core.memory import batches
from skdiversity._predictions import (
    TIE_TOLERANCE,
    VOTE_RULES,
    Predictions,
    combine_probas,
)
from skdiversity.inspection._ensemble import Ensemble

# The rules under which a class's share is a weighted mean over the members.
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
    if not with_proba:
        votes = _subset_votes(ensemble)
        return Predictions(votes[0], classes), Predictions(votes[1], classes)

    def table(parts: Iterable[np.ndarray], n_columns: int) -> Predictions:
        shares = np.empty((predictions.n_samples, n_columns, predictions.n_classes))
        codes, start = np.empty(shares.shape[:2], predictions.codes.dtype), 0
        for part in parts:
            some = slice(start, start := start + part.shape[1])
            # Sums in another order must not split the ties that a ranking sees.
            shares[:, some], codes[:, some] = part.round(12), ensemble.decide(part)
        return Predictions(codes, classes, read_proba=shares.__getitem__)

    first = _first_shares(ensemble, predictions)
    without = _shares_without(ensemble, predictions, first[:, -1])
    return table([first], first.shape[1]), table(without, predictions.n_members)


def _subset_votes(ensemble: Ensemble) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes predicted at the growth sizes, and without each member."""
    predictions, w = ensemble.predictions, ensemble.weights
    first = np.empty(
        (predictions.n_samples, len(growth_sizes(w))), predictions.codes.dtype
    )
    without = np.empty_like(predictions.codes)
    is_bounded = ensemble.rule in _LINEAR and ensemble.threshold is None
    reach = 1.1 * w.max() / w.sum() if is_bounded else np.inf
    for rows in predictions.chunks():
        chunk = predictions.take(rows)
        chunk = chunk if ensemble.rule in VOTE_RULES else chunk.with_proba()
        shares = _first_shares(ensemble, chunk)
        first[rows], whole = ensemble.decide(shares), shares[:, -1]
        without[rows] = first[rows, -1:]
        # One member can turn a row only if the runner-up is within its reach.
        rivals = whole >= whole.max(axis=1, keepdims=True) - reach
        if len(close := np.flatnonzero(rivals.sum(axis=1) > 1)):
            parts = _shares_without(ensemble, chunk.take(close), whole[close])
            without[rows][close] = np.hstack([ensemble.decide(part) for part in parts])
    return first, without


def _first_shares(ensemble: Ensemble, predictions: Predictions) -> np.ndarray:
    """Return the (n_samples, n_sizes, n_classes) shares at the growth sizes."""
    rule, w, sizes = ensemble.rule, ensemble.weights, growth_sizes(ensemble.weights)
    if rule not in VOTE_RULES:  # so that a span of members is a view
        predictions = Predictions(predictions.proba(), predictions.classes)
    if rule in _LINEAR:  # each size adds its new members to the last
        spans = [slice(*ends) for ends in zip([0, *sizes], sizes, strict=False)]
        added = np.zeros((predictions.n_samples, len(sizes), predictions.n_classes))
        for k, span in enumerate(spans):
            if w[span].any():
                shares = predictions.take(members=span).combine(rule, w[span])
                added[:, k] = w[span].sum() * shares
        return added.cumsum(axis=1) / w.cumsum()[np.subtract(sizes, 1), None]
    proba = predictions.proba().repeat(ensemble.counts, axis=1)
    each = (w / ensemble.counts).repeat(ensemble.counts)
    ends = ensemble.counts.cumsum()[np.subtract(sizes, 1)]
    return np.stack(
        [combine_probas(proba[:, :k], rule, each[:k]) for k in ends], axis=1
    )


def _shares_without(
    ensemble: Ensemble, predictions: Predictions, whole: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield the (n_samples, n_batch, n_classes) shares without each member in turn.

    Combining the others anew would take quadratic time, so each member is taken out
    of the ``whole`` ensemble's sums or ranks.
    """
    rule, n_classes = ensemble.rule, predictions.n_classes
    if rule not in VOTE_RULES:
        proba = predictions.proba()
    if rule == "product":
        logs = np.log(np.maximum(proba, np.finfo(float).tiny))
        total = ensemble.weights @ logs
    elif rule not in _LINEAR:
        ranked = np.sort(proba.repeat(ensemble.counts, axis=1), axis=1)
    for some in batches(predictions.n_members, 4 * whole.nbytes):
        w = ensemble.weights[some, None]
        if rule in VOTE_RULES:
            own = predictions.codes[:, some, None] == np.arange(n_classes)
        else:
            own = proba[:, some]
        if rule in _LINEAR:
            yield _normalized(whole[:, None] - w / ensemble.weights.sum() * own)
        elif rule == "product":
            yield softmax(total[:, None] - w * logs[:, some], axis=2)
        else:
            yield _normalized(_rank_without(rule, ranked, own, ensemble.counts[some]))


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


def _normalized(support: np.ndarray) -> np.ndarray:
    """Scale to shares. Where no weight is left, all classes tie."""
    support = support.clip(0)
    support[support.sum(axis=2) < TIE_TOLERANCE] = 1
    return support / support.sum(axis=2, keepdims=True)
