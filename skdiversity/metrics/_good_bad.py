"""The decomposition of an ensemble's error into good and bad diversity."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.labels import as_labels, encode, factorize, positions, recode
from skdiversity._core.validation import check_weights
from skdiversity._predictions import (
    Table,
    check_row_order,
    check_seen,
    plurality,
    seen_in,
    vote_shares,
    winners,
)
from skdiversity.metrics._statistics import check_sums, row_chunks


class GoodBadDiversity(NamedTuple):
    """The result of :func:`good_bad_diversity`.

    Attributes
    ----------
    good : float
        Disagreement with the ensemble where it is right, which lowers its error.
    bad : float
        Correct votes on samples that the ensemble gets wrong, which raise its error
        relative to the members' mean.

    References
    ----------
    Our reading of Brown and Kuncheva (2010).
    """

    good: float
    bad: float


def good_bad_diversity(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    y_ensemble: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> GoodBadDiversity:
    """Split diversity into the part that helps the ensemble and the part that hurts.

    ``ensemble error = mean member error - good + bad``. Good diversity is the fraction
    of members that are wrong on samples that the ensemble gets right. Bad diversity is
    the fraction that are right on samples that it gets wrong. Both are averaged over
    all samples. This form holds for any combination rule and any number of classes.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples, n_members)
        The label predicted by each member.
    y_ensemble : array-like of shape (n_samples,), default=None
        The ensemble's own predictions. By default, the plurality vote, with ties
        going to the class that is first in ``labels``, or else in sorted order.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights.
    labels : array-like of shape (n_classes,), default=None
        All the labels that the members can predict; see :ref:`measure_input`.
    mask : array-like of bool of shape (n_samples, n_members) or "notna", default=None
        True where a member made a prediction and False where it abstained. "notna"
        treats missing values as abstentions. Fractions are then taken over the members
        that made a prediction, and samples with no prediction are ignored.

    Returns
    -------
    GoodBadDiversity
        The named tuple ``(good, bad)``.

    References
    ----------
    Our reading of Brown and Kuncheva (2010).

    Examples
    --------
    >>> from skdiversity.metrics import good_bad_diversity
    >>> good_bad_diversity([1, 0], [[1, 1, 1, 0], [0, 0, 0, 0]])
    GoodBadDiversity(good=0.125, bad=0.0)
    """
    y = as_labels(y_true, "y_true")
    check_row_order(y_true=y_true, y_pred=y_pred, y_ensemble=y_ensemble)
    table = Table(y_true, y_pred, "label", labels, sample_weight, mask)
    combined = None if y_ensemble is None else _as_combined(y_ensemble, y, table.labels)
    check_sums(weights := table.sample_weight)
    weights = np.broadcast_to(1.0, len(y)) if weights is None else weights
    if table.mask is not None:
        weights = weights * table.mask.any(axis=1)
        check_weights(weights, len(y), "sample_weight, on the rows with an answer,")
    good, bad = 0.0, 0.0
    for rows in row_chunks(table.values):
        chunk = table.take(rows)
        if combined is not None:
            wins = combined[rows] == y[rows]
        elif table.labels is None:
            wins = _vote(chunk.codes, chunk.n_classes, chunk.mask) == chunk.truth
        else:  # ties follow the order of labels
            ranks = encode(chunk.classes, table.labels)
            truth = np.append(ranks, -1)[chunk.truth]
            codes = recode(chunk.codes, ranks)
            wins = _vote(codes, len(table.labels), chunk.mask) == truth
        if (answered := chunk.mask) is None:
            wrong = chunk.wrong.mean(axis=1)
        else:
            wrong = (chunk.wrong & answered).sum(axis=1) / answered.sum(axis=1).clip(1)
        good += weights[rows] @ (wins * wrong)
        bad += weights[rows] @ (~wins * (1 - wrong))
    table.check_labels()
    return GoodBadDiversity(float(good / weights.sum()), float(bad / weights.sum()))


def _vote(codes: np.ndarray, n_classes: int, mask: np.ndarray | None) -> np.ndarray:
    if mask is None:
        return plurality(codes, n_classes)
    return winners(vote_shares(codes, n_classes, None, mask))


def _as_combined(
    y_ensemble: Any, y: np.ndarray, labels: np.ndarray | None
) -> np.ndarray:
    combined = as_labels(y_ensemble, "y_ensemble")
    if len(combined) != len(y):
        raise ValueError(
            f"y_ensemble has {len(combined)} rows, but y_true has {len(y)}. Pass the "
            "ensemble's prediction for each row."
        )
    found = factorize(combined, "y_ensemble")[1]
    if labels is None:
        check_seen(
            seen_in(factorize(y, "y_true")[1], found, y, combined[:, None]), None
        )
    else:
        positions(found, labels, "y_ensemble")
    return combined
