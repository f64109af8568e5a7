"""The split of an ensemble's error into good and bad diversity."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.jit import kernel
from skdiversity._core.labels import (
    as_labels,
    check_comparable,
    encode,
    factorize,
    positions,
    sample_confusion,
)
from skdiversity.metrics._pieces import (
    CheckedRows,
    Piece,
    check_labels,
    join_labels,
    no_labels,
    note_confusion,
)


class GoodBadDiversity(NamedTuple):
    """The result of :func:`good_bad_diversity`.

    Attributes
    ----------
    good : float
        Disagreement with the ensemble where it is right, which lowers its error.
    bad : float
        Right votes wasted where the ensemble is wrong, which raise its error.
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
) -> GoodBadDiversity:
    """Split diversity into the part that helps the ensemble and the part that hurts.

    ``ensemble error = mean member error - good + bad``. Good diversity is the share
    of wrong members on the rows that the ensemble gets right, and bad diversity the
    share of right members on the others, both averaged over all rows. This is our
    reading of Brown and Kuncheva's split, in a form that holds for any combiner and
    any number of classes.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples, n_members)
        The label from each member.
    y_ensemble : array-like of shape (n_samples,), default=None
        The ensemble's own predictions. By default, the plurality vote, with ties
        going to the class that is first in ``labels``, or else in sorted order.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.
    labels : array-like of shape (n_classes,), default=None
        All the labels that the members can predict; see :ref:`measure_input`.

    Returns
    -------
    GoodBadDiversity
        The named tuple ``(good, bad)``.

    Examples
    --------
    >>> from skdiversity.metrics import good_bad_diversity
    >>> good_bad_diversity([1, 0], [[1, 1, 1, 0], [0, 0, 0, 0]])
    GoodBadDiversity(good=0.125, bad=0.0)
    """
    y = as_labels(y_true, "y_true")
    rows = CheckedRows(
        y, y_pred, proba=False, sample_weight=sample_weight, labels=labels
    )
    combined = None if y_ensemble is None else _as_combined(y_ensemble, y, rows.labels)
    weights = np.broadcast_to(1.0, len(y)) if rows.weights is None else rows.weights
    rows.weights = None  # keep every row of a piece in its place
    good, bad, seen = 0.0, 0.0, no_labels()
    for part in rows.slices():
        piece = Piece(rows, part)
        seen = join_labels(seen, piece.seen)
        if combined is None:
            found = piece.seen["predicted"]
            ranks = (
                np.arange(len(found)) if labels is None else encode(found, rows.labels)
            )
            wins = plurality(piece.outputs, ranks) == piece.truth
        else:
            wins = combined[part] == y[part]
        wrong = piece.wrong.mean(axis=1)
        good += weights[part] @ (wins * wrong)
        bad += weights[part] @ (~wins * (1 - wrong))
    note_confusion(seen, rows)
    check_labels(seen, rows.labels)
    return GoodBadDiversity(float(good / weights.sum()), float(bad / weights.sum()))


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
        confusion = sample_confusion(y, combined[:, None])
        check_comparable(factorize(y, "y_true")[1], found, confusion)
    else:
        positions(found, labels, "y_ensemble")
    return combined


def plurality(codes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the commonest code along the last axis; of equals, the lowest in rank."""
    flat = np.ascontiguousarray(codes).reshape(-1, codes.shape[-1])
    return _row_modes(flat, ranks.astype(np.intp)).reshape(codes.shape[:-1])


@kernel
def _row_modes(codes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    modes = np.empty(len(codes), codes.dtype)
    votes = np.zeros(len(ranks), np.intp)
    for i, row in enumerate(codes):
        for code in row:
            votes[code] += 1
        best, most = row[0], 0
        for code in row:
            if votes[code] > most or (
                votes[code] == most and ranks[code] < ranks[best]
            ):
                best, most = code, votes[code]
            votes[code] = 0
        modes[i] = best
    return modes
