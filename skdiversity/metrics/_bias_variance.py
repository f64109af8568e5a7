"""The bias-variance-diversity decomposition of an ensemble's expected loss."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from skdiversity._core.labels import as_array, as_labels, encode
from skdiversity._core.memory import batches
from skdiversity._core.validation import check_option, check_proba, check_weights
from skdiversity._predictions import (
    Answers,
    as_reals,
    check_predictions,
    column_classes,
    plurality,
)
from skdiversity.metrics._statistics import check_sums

_AXES = {"zero_one": (3,), "squared": (3, 4), "cross_entropy": (4,)}
_SHAPES = {
    3: "(n_trials, n_samples, n_members)",
    4: "(n_trials, n_samples, n_members, n_classes)",
}


class BiasVarianceDiversity(NamedTuple):
    """The result of :func:`bias_variance_diversity`.

    Attributes
    ----------
    loss : float
        The ensemble's expected loss: ``bias + variance - diversity``.
    bias : float
        The members' mean bias, which includes the noise in the targets.
    variance : float
        The members' mean variance over the trials.
    diversity : float
        The spread of the members around the ensemble's prediction.

    References
    ----------
    Our reading of Wood and others (2023).
    """

    loss: float
    bias: float
    variance: float
    diversity: float


def bias_variance_diversity(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    loss: str = "zero_one",
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> BiasVarianceDiversity:
    """Decompose an ensemble's expected loss into bias, variance and diversity.

    ``loss = bias + variance - diversity``, following Wood and others. A trial is the
    ensemble fitted on one random training set. Each loss has its own centroid, which is
    used both to combine the members within a trial and to average a member over the
    trials:

    - ``"squared"``: the arithmetic mean.
    - ``"cross_entropy"``: the normalised geometric mean. Note that soft voting uses
      the arithmetic mean instead.
    - ``"zero_one"``: the plurality vote, with ties going to the class that is first in
      ``labels``, or else in sorted order. For this loss, variance and diversity are
      measured by their effect on the loss, and can be negative.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_outputs)
        True labels, or the targets of a regression.
    y_pred : array-like of shape (n_trials, n_samples, n_members[, n_classes])
        The members' predictions in each trial. Pass labels for ``"zero_one"``, and
        strictly positive probabilities for ``"cross_entropy"``. For ``"squared"``, pass
        regression values, or probabilities to get the Brier score summed over the
        classes. For multi-output regression, the last axis holds the outputs, and the
        loss is averaged over them.
    loss : {"zero_one", "squared", "cross_entropy"}, default="zero_one"
        The loss to decompose.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights.
    labels : array-like of shape (n_classes,), default=None
        All the labels that the members can predict. For probabilities, the class of
        each column; by default, the sorted labels of ``y_true``.

    Returns
    -------
    BiasVarianceDiversity
        The named tuple ``(loss, bias, variance, diversity)``.

    References
    ----------
    Our reading of Wood and others (2023).

    Examples
    --------
    >>> from skdiversity.metrics import bias_variance_diversity
    >>> bias_variance_diversity([2], [[[1, 3]], [[2, 6]]], loss="squared")
    BiasVarianceDiversity(loss=2.0, bias=3.25, variance=1.25, diversity=2.5)
    """
    check_option(loss, "loss", _AXES)
    outputs = as_array(y_pred, "y_pred")
    if outputs.ndim not in _AXES[loss] or 0 in outputs.shape:
        shapes = " or ".join(_SHAPES[ndim] for ndim in _AXES[loss])
        raise ValueError(
            f"y_pred has shape {outputs.shape}, but loss={loss!r} needs {shapes}."
        )
    several = np.ndim(y_true) == 2
    regression = loss == "squared" and (outputs.ndim == 3 or several)
    y = (as_reals if regression else as_labels)(y_true, "y_true")
    if several and outputs.ndim == 3:
        outputs = outputs[..., None]
    expected = (outputs.shape[1], outputs.shape[3]) if several else outputs.shape[1:2]
    if y.shape != expected or outputs.shape[2] < 2:
        raise ValueError(
            f"y_pred has shape {outputs.shape} and y_true {y.shape}. Pass "
            f"{_SHAPES[outputs.ndim]}, with at least two members."
        )
    check_sums(weights := check_weights(sample_weight, len(y)))
    split: Callable[..., np.ndarray] = _squared if loss == "squared" else _cross_entropy
    if loss == "zero_one":
        n_trials, n_samples, n_members = outputs.shape
        wide = outputs.transpose(1, 0, 2).reshape(n_samples, -1)
        votes = check_predictions(y, Answers(wide, labels=labels))
        y, codes = votes.truth, votes.codes.reshape(-1, n_trials, n_members)
        outputs = codes.transpose(1, 0, 2)
        split = partial(_zero_one, n_classes=votes.n_classes)
    elif not regression:
        y = encode(y, column_classes(y, labels, outputs.shape[3]), "y_true")
    parts = batches(len(y), 64 * outputs[:, 0].size)  # eight temporary arrays
    terms = np.hstack([split(y[part], outputs[:, part]) for part in parts])
    return BiasVarianceDiversity(*np.average(terms, axis=1, weights=weights).tolist())


def _squared(y: np.ndarray, q: np.ndarray) -> np.ndarray:
    q = as_reals(q, "y_pred")
    if q.ndim == 3:
        y, q = y[:, None], q[..., None]
    if y.ndim == 2:
        target, n_outputs = y[:, None], y.shape[1]
    else:
        check_proba(q)
        target, n_outputs = y[:, None, None] == np.arange(q.shape[3]), 1
    member, ensemble = q.mean(axis=0, keepdims=True), q.mean(axis=2, keepdims=True)
    gaps = ensemble - target, member - target, q - member, q - ensemble
    return _row_means([np.square(gap).sum(axis=3) for gap in gaps]) / n_outputs


def _cross_entropy(y: np.ndarray, q: np.ndarray) -> np.ndarray:
    check_proba(q)
    if not q.all():
        raise ValueError(
            "y_pred holds probabilities of zero, whose cross-entropy is infinite. "
            "Smooth them, for example to (1 - 1e-3) * y_pred + 1e-3 / n_classes."
        )
    log_q = log_softmax(np.log(q, dtype=np.float64), axis=3)
    member = log_softmax(log_q.mean(axis=0, keepdims=True), axis=3)
    ensemble = log_softmax(log_q.mean(axis=2, keepdims=True), axis=3)
    true = y[None, :, None, None].astype(np.intp)
    losses = [-np.take_along_axis(p, true, axis=3)[..., 0] for p in (ensemble, member)]
    spreads = [(np.exp(p) * (p - log_q)).sum(axis=3) for p in (member, ensemble)]
    return _row_means(losses + spreads)


def _zero_one(y: np.ndarray, q: np.ndarray, n_classes: int) -> np.ndarray:
    member = plurality(q.transpose(1, 2, 0), n_classes)[None]
    ensemble = plurality(q, n_classes)[:, :, None]
    loss, bias, mean = _row_means([p != y[:, None] for p in (ensemble, member, q)])
    return np.array([loss, bias, mean - bias, mean - loss])


def _row_means(terms: list[np.ndarray]) -> np.ndarray:
    """Average (n_trials, n_samples, n_members) terms over trials and members."""
    return np.array([term.mean(axis=(0, 2)) for term in terms])
