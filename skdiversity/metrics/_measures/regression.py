"""Measures on the values that regressors predict.

For multi-output regression, each measure is averaged over the outputs, like
scikit-learn's squared error.
"""

import math
from typing import Any

import numpy as np

from skdiversity.metrics._measures.proba import Moments, RowMean, pearson, same_constant
from skdiversity.metrics._register import measure
from skdiversity.metrics._statistics import Chunk, Sums


class ErrorMoments(Moments):
    """The moments of the members' errors, with outputs in place of classes."""

    name, output, needs_y_true = "error_moments", "regression", True

    @staticmethod
    def prepare(chunk: Chunk) -> Any:
        return np.atleast_3d(chunk.rows.residuals), chunk.row_weights, chunk.mask


class ValueMoments(Moments):
    """The moments of the members' values, with outputs in place of classes."""

    name, output = "value_moments", "regression"

    @staticmethod
    def prepare(chunk: Chunk) -> Any:
        return np.atleast_3d(chunk.outputs), chunk.row_weights, chunk.mask


class ValueSpread(RowMean):
    """The mean over rows of the members' weighted variance."""

    name, output = "value_spread", "regression"

    @classmethod
    def prepare(cls, chunk: Chunk) -> Sums:
        values, w = np.atleast_3d(chunk.outputs), chunk.rows.member_weights
        w, rows = np.ones(chunk.n_members) if w is None else w, chunk.row_weights
        if chunk.mask is not None:
            kept = (chunk.mask.sum(axis=1) > 1) & (chunk.mask @ w > 0)
            values, rows, w = values[kept], rows[kept], w * chunk.mask[kept]
        w = np.broadcast_to(w / w.sum(axis=-1, keepdims=True), values.shape[:2])
        # Subtract one member first, so that identical members have exactly zero
        # variance.
        gaps = values - values[np.arange(len(w)), w.argmax(axis=1), None]
        gaps -= np.einsum("rjk,rj->rk", gaps, w)[:, None]
        variances = np.einsum("rjk,rjk,rj->r", gaps, gaps, w) / values.shape[2]
        return {"total": rows @ variances, "n": rows.sum()} if len(rows) else {}


@measure(
    "Error correlation",
    ErrorMoments,
    ascending=False,
    range=(-1, 1),
    otherwise=same_constant,
    source="Our reading of Perrone and Cooper (1993).",
)
def error_correlation(covariance: Any, first: Any, second: Any, gap: Any) -> Any:
    """Pearson correlation between two regressors' errors.

    A member's error on a sample is ``f - y``. The predictions of any two good models
    are correlated, because both follow y. This measure uses the errors instead, since
    those are what averaging can cancel.

    Examples
    --------
    >>> from skdiversity.metrics import error_correlation
    >>> round(error_correlation([1, 2, 3], [[2, 1], [2, 3], [2, 2]]), 2)
    0.5
    """
    return pearson(covariance, first, second)


@measure(
    "Error covariance",
    ErrorMoments,
    ascending=False,
    range=(-math.inf, math.inf),
    source="Our reading of Ueda and Nakano (1996).",
)
def error_covariance(covariance: Any, first: Any, second: Any, gap: Any) -> Any:
    """Covariance between two regressors' errors, in the target's units squared.

    ``mean((e_i - mean(e_i)) (e_j - mean(e_j)))`` over the samples, where ``e = f - y``.
    The denominator is ``n_samples``, not ``n_samples - 1``. As members are added, the
    error variance of their average falls towards this value.

    Examples
    --------
    >>> from skdiversity.metrics import error_covariance
    >>> error_covariance([1, 2, 3], [[2, 1], [2, 3], [2, 2]])
    0.333...
    """
    return covariance


@measure(
    "Value correlation",
    ValueMoments,
    ascending=False,
    range=(-1, 1),
    otherwise=same_constant,
    source="Pearson's coefficient; its use on boosting's rounds is our own.",
)
def value_correlation(covariance: Any, first: Any, second: Any, gap: Any) -> Any:
    """Pearson correlation between two members' predicted values.

    Use this measure for gradient boosting rounds, whose values are their contributions
    to the raw score. For members that each predict y, it is close to 1 whenever they
    are accurate, so use :func:`error_correlation` instead.

    Examples
    --------
    >>> from skdiversity.metrics import value_correlation
    >>> round(value_correlation(None, [[1, 0], [0, 1], [-1, -1]]), 2)
    0.5
    """
    return pearson(covariance, first, second)


@measure(
    "Regression ambiguity",
    ValueSpread,
    ascending=True,
    range=(0, math.inf),
    options=("weights",),
    source="Our reading of Krogh and Vedelsby (1995).",
)
def regression_ambiguity(mean: float) -> float:
    """Krogh and Vedelsby's ambiguity: the spread of regressors about their mean.

    ``A = mean(sum(w_i (f_i - f)**2))`` over the rows, where f is the members' mean
    under the weights w. The squared error of f is exactly the members' mean squared
    error, under the same weights, minus A.

    Examples
    --------
    >>> from skdiversity.metrics import regression_ambiguity
    >>> regression_ambiguity(None, [[1.0, 5.0]])
    4.0
    >>> regression_ambiguity(None, [[1.0, 5.0]], weights=[3, 1])
    3.0
    """
    return mean
