"""Distances between the predictions for one sample, as labels or as ratings."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.labels import show_labels
from skdiversity._core.validation import check_option
from skdiversity._predictions import (
    Predictions,
    as_reals,
    check_predictions,
    read_answers,
    vote_shares,
)
from skdiversity.metrics._statistics import no_two_answers

LEVELS = ("nominal", "ordinal", "interval")


def row_disagreement(
    y_pred: ArrayLike,
    *,
    level: str = "nominal",
    labels: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> np.ndarray:
    """Return the members' disagreement on each sample, to find uncertain samples.

    This is the mean distance between the predictions of two different members. For
    labels, it is the probability that the two differ and, if no member abstains, its
    mean over the samples is :func:`label_disagreement`. No true labels are needed.

    Parameters
    ----------
    y_pred : array-like, frame or dict of shape (n_samples, n_members)
        The label or rating from each member.
    level : {"nominal", "ordinal", "interval"}, default="nominal"
        The distance between two predictions. With "nominal" it is 1 if they differ.
        With "ordinal" it is the squared difference of their ranks among all the
        predictions, scaled to at most 1. With "interval" it is the squared difference
        of their values.
    labels : array-like of shape (n_classes,), default=None
        All the labels that the members can predict. For "ordinal", list them from
        lowest to highest; they are then required unless the labels are numbers.
    mask : array-like of bool of shape (n_samples, n_members) or "notna", default=None
        True where a member made a prediction and False where it abstained. "notna"
        treats missing values as abstentions.

    Returns
    -------
    ndarray of shape (n_samples,)
        0 where the members are unanimous, and NaN where fewer than two answered.

    References
    ----------
    The distances are those of the ``krippendorff`` package.

    Examples
    --------
    >>> from skdiversity.metrics import row_disagreement
    >>> votes = [["a", "a", "a"], ["a", "a", "b"], ["a", None, "b"], ["a", None, None]]
    >>> row_disagreement(votes, mask="notna").round(2).tolist()
    [0.0, 0.67, 1.0, nan]
    """
    return _row_means(read_at_level(None, y_pred, level, labels, None, mask))


def read_at_level(
    y_true: Any, y_pred: Any, level: str, labels: Any, sample_weight: Any, mask: Any
) -> Predictions:
    """Validate a table, and return it as labels or as numbers on the level's scale."""
    is_scale = check_option(level, "level", LEVELS) != "nominal"
    answers = read_answers(
        y_true,
        y_pred,
        mask=mask,
        labels=labels,
        regression=is_scale,
        sample_weight=sample_weight,
    )
    if answers.values.ndim > 2:
        raise ValueError(
            f"y_pred has shape {answers.values.shape}, expected (n_samples, "
            "n_members). For probabilities, take classes[proba.argmax(axis=2)]."
        )
    is_values = is_scale and labels is None
    said = answers.values if answers.mask is None else answers.values[answers.mask]
    if is_values and said.size and isinstance(said.flat[0], str):
        raise ValueError(
            f"y_pred holds text, such as {str(said.flat[0])!r}, which has no order of "
            "its own. Pass level='ordinal' with labels= listed from lowest to highest, "
            "or convert the predictions to numbers."
        )
    p = check_predictions(
        y_true, answers, sample_weight=sample_weight, regression=is_values
    )
    if not is_scale:
        return p
    values = p.values
    if level == "ordinal":
        values = _ranks(values, _vote_weights(p))
    elif not is_values:
        if isinstance(p.classes[0], str):
            raise ValueError(
                f"The labels {show_labels(p.classes)} are not numbers, so "
                "level='interval' does not apply. Pass level='ordinal', or convert "
                "them to numbers."
            )
        values = as_reals(p.classes, "labels")[values]
    return replace(p, values=values, classes=None)


def dissent(p: Predictions) -> np.ndarray:
    """Return each prediction's mean distance to the others on its row, or NaN if none.

    The distance is 1 between different labels, and the squared difference for values.
    """
    answered = np.ones((p.n_samples, p.n_members), bool) if p.mask is None else p.mask
    size = answered.sum(axis=1, keepdims=True)
    if p.classes is None:
        values, present = (
            np.atleast_3d(p.values).astype(np.float64),
            answered[..., None],
        )
        # Subtract one prediction first, so that a unanimous row has exactly zero
        # spread.
        values -= values[np.arange(len(size)), answered.argmax(axis=1), None]
        values -= _mean(values, present)
        apart = (values**2 + _mean(values**2, present)).mean(axis=2)
    else:
        shares = vote_shares(p.codes, p.n_classes, None, p.mask)
        apart = 1 - np.take_along_axis(shares, p.codes.astype(np.intp), axis=1)
    return np.where(answered & (size > 1), apart * size / (size - 1).clip(1), np.nan)


def alpha_on_scale(p: Predictions) -> float:
    """Return Krippendorff's alpha under squared differences; NaN if all are equal."""
    weights = _vote_weights(p)
    if not (counted := weights > 0).any():
        raise no_two_answers()
    values, w = p.values[counted].astype(np.float64), weights[counted]
    if not np.ptp(values):
        return np.nan
    n, by_row = w.sum(), weights.sum(axis=1)
    observed = by_row / n @ np.nan_to_num(_row_means(p))
    variance = w / n @ (values - w / n @ values) ** 2
    own = w / n @ np.minimum(w, 1) / n  # the chance of pairing a vote with itself
    return float(1 - observed * (1 - own) / (2 * variance))


def _mean(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    total = values.sum(axis=1, where=present, keepdims=True)
    return total / present.sum(axis=1, keepdims=True).clip(1)


def _row_means(p: Predictions) -> np.ndarray:
    means = np.full(p.n_samples, np.nan)
    for rows in p.chunks():
        counted = ~np.isnan(apart := dissent(p.take(rows)))
        means[rows] = np.where(counted.any(axis=1), _mean(apart, counted)[:, 0], np.nan)
    return means


def _vote_weights(p: Predictions) -> np.ndarray:
    """Return each prediction's weight, or 0 if it is masked or alone on its row."""
    w = np.ones(p.n_samples) if p.sample_weight is None else p.sample_weight
    if p.mask is None:
        return np.broadcast_to(w[:, None], p.values.shape)
    return p.mask * (w * (p.mask.sum(axis=1) > 1))[:, None]


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Replace values with their weighted mid-ranks, scaled to [0, 1]."""
    ranks, counted = np.zeros(values.shape), weights > 0
    codes = np.unique(values[counted], return_inverse=True)[1]
    shares = np.bincount(codes, weights[counted]) / (weights.sum() or 1)
    ranks[counted] = (shares.cumsum() - shares / 2)[codes]
    return ranks
