"""Tables over pairs of members."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.docs import shared_docs
from skdiversity._core.labels import as_classes, as_labels, encode, union
from skdiversity._core.memory import check_fits
from skdiversity._core.validation import check_weights
from skdiversity._predictions import Table, check_row_order
from skdiversity.metrics._measure import (
    Measure,
    check_undefined,
    get_measure,
    measure_matrix,
    table_for,
)
from skdiversity.metrics._measures.oracle_pairs import OraclePairs
from skdiversity.metrics._statistics import (
    FEWER_MEMBERS,
    check_overlap,
    count,
    mirror,
    over_pairs,
)


@shared_docs()
class PairCounts(NamedTuple):
    """The result of :func:`pair_counts`: four (n_members, n_members) arrays.

    Attributes
    ----------
    a : ndarray
        Rows on which members i and j are both right.
    b : ndarray
        Rows on which i is right and j is wrong.
    c : ndarray
        Rows on which i is wrong and j is right: the transpose of ``b``.
    d : ndarray
        Rows on which both are wrong.

    References
    ----------
    $kuncheva
    """

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray


@shared_docs()
def pairwise_diversity(
    y_true: ArrayLike | None,
    y_pred: ArrayLike,
    measure: str | Callable[..., Any] | Measure = "q_statistic",
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    undefined: str = "convention",
    n_jobs: int | None = None,
) -> np.ndarray:
    """Compute a pairwise measure for every pair of members.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or None
        True labels or targets. May be None if the measure does not use them.
    y_pred : array-like of shape (n_samples, n_members)
        The label or value predicted by each member. Class probabilities, or multiple
        outputs, go on a third axis.
    measure : str or callable, default="q_statistic"
        A pairwise measure in ``MEASURES`` or ``REGRESSION_MEASURES``, by name or
        function. A custom function is called on the two columns of each pair.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights.
    labels : array-like of shape (n_classes,), default=None
        All the labels that the members can predict; see :ref:`measure_input`.
    mask : array-like of bool of shape (n_samples, n_members) or "notna", default=None
        True where a member made a prediction, or where the sample is out of bag for it.
        "notna" treats missing values as abstentions. Each pair is scored on the samples
        that are True for both. A pair with no such sample raises an error, or gets NaN
        if ``undefined="nan"``.
    undefined : {"convention", "nan"}, default="convention"
        What to return where the measure is undefined: the value listed in
        :ref:`undefined_values`, or NaN.
    n_jobs : int, default=None
        Number of threads. The result does not depend on it.

    Returns
    -------
    ndarray of shape (n_members, n_members)
        A symmetric matrix. Its diagonal compares each member with itself.

    References
    ----------
    $kuncheva

    Examples
    --------
    >>> from skdiversity.metrics import pairwise_diversity
    >>> y_pred = [["a", "a", "b"], ["b", "a", "a"]]
    >>> pairwise_diversity(["a", "b"], y_pred, measure="disagreement")
    array([[0. , 0.5, 1. ],
           [0.5, 0. , 0.5],
           [1. , 0.5, 0. ]])
    """
    entry = get_measure(measure)
    entry.check_pairwise()
    check_undefined(undefined)
    table = table_for(entry, y_true, y_pred, labels, sample_weight, mask)
    return measure_matrix(entry, table, n_jobs, undefined)


@shared_docs()
def pair_counts(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> PairCounts:
    """Count, for every pair of members, the rows that both, one or neither get right.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples, n_members)
        The label predicted by each member.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights. If given, the tables hold sums of weights instead of counts.
    labels : array-like of shape (n_classes,), default=None
        All the labels that the members can predict; see :ref:`measure_input`.
    mask : array-like of bool of shape (n_samples, n_members) or "notna", default=None
        True where a member's prediction is used, as in :func:`pairwise_diversity`.
    n_jobs : int, default=None
        Number of threads. The result does not depend on it.

    Returns
    -------
    PairCounts
        The float arrays ``a, b, c, d``. Divide by their sum to get fractions of the
        samples.

    References
    ----------
    $kuncheva

    Examples
    --------
    >>> from skdiversity.metrics import pair_counts
    >>> counts = pair_counts([1, 1, 0, 0], [[1, 1], [1, 0], [0, 0], [1, 1]])
    >>> [int(cell[0, 1]) for cell in counts]
    [2, 1, 0, 1]
    """
    as_labels(y_true, "y_true")  # refuses None
    rows = Table(y_true, y_pred, "label", labels, sample_weight, mask)
    shape = (rows.values.shape[1],) * 2
    n_tables = 5 if sample_weight is None and mask is None else 8
    check_fits(shape, 8 * n_tables, "The tables of all pairs", FEWER_MEMBERS)
    check_overlap(sums := count(rows, OraclePairs, n_jobs))
    counts = PairCounts(*(np.empty(shape) for _ in range(4)))

    def fill(i: slice, j: slice) -> None:
        a, b, c, d = sums.cells(i, j)
        for table, upper, lower in zip(counts, (a, b, c, d), (a, c, b, d), strict=True):
            mirror(table, i, j, upper, lower)

    over_pairs(fill, shape[0], n_jobs)
    return counts


@shared_docs()
def coincidence_matrix(
    y_first: ArrayLike,
    y_second: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    normalize: bool = False,
) -> np.ndarray:
    """Compute the contingency table of two members' predicted labels.

    Parameters
    ----------
    y_first : array-like of shape (n_samples,)
        The labels predicted by the first member.
    y_second : array-like of shape (n_samples,)
        The labels predicted by the second member.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights. If given, the table holds sums of weights instead of counts.
    labels : array-like of shape (n_classes,), default=None
        The order of the table's rows and columns. It must include every label that
        occurs. By default, those labels are used in sorted order.
    normalize : bool, default=False
        If True, return fractions of the samples instead of counts.

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        The first member's labels are on the rows, the second's on the columns.

    References
    ----------
    $kuncheva

    Examples
    --------
    >>> from skdiversity.metrics import coincidence_matrix
    >>> coincidence_matrix(["a", "a", "b"], ["a", "b", "b"])
    array([[1., 1.],
           [0., 1.]])
    """
    check_row_order(y_first=y_first, y_second=y_second, sample_weight=sample_weight)
    first, second = as_labels(y_first, "y_first"), as_labels(y_second, "y_second")
    if not 0 < len(first) == len(second):
        raise ValueError(
            f"y_first has {len(first)} rows and y_second has {len(second)}. Pass two "
            "members' labels for the same rows, with at least one row."
        )
    weights = check_weights(sample_weight, len(first))
    classes = (
        union([first, second], "the pair") if labels is None else as_classes(labels)
    )
    shape = (len(classes),) * 2
    check_fits(shape, 16, "The coincidence matrix", "Merge rare classes.")
    codes = encode(first, classes, "y_first"), encode(second, classes, "y_second")
    table = np.bincount(np.ravel_multi_index(codes, shape), weights, len(classes) ** 2)
    return table.reshape(shape) / (table.sum() if normalize else 1)
