"""Selection from the kappa-error diagram: the pairs on its lower left edge."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import squareform

from skdiversity._core.jit import kernel
from skdiversity._core.labels import as_labels
from skdiversity._core.memory import check_fits, row_slices
from skdiversity._core.validation import check_n_members, check_option, check_weights
from skdiversity._predictions import check_predictions
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._search.ties import TOLERANCE, levels

FRONTIERS = ("pareto", "hull")
# Pairs are sorted in pieces, so that Ctrl-C is seen.
_PIECE_PAIRS = 2**18


def kappa_error_front(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    frontier: str = "pareto",
    n_members: int | float | None = None,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> np.ndarray:
    """Keep the members of the pairs that best trade diversity against error.

    Each pair is a point: Cohen's kappa between its labels, and the mean of its two
    error rates (Margineantu and Dietterich). Low is good on both axes.

    A front's pairs are taken from the lowest error up, tied pairs in order of their
    indices, and the more accurate member of a pair first.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples, pool_size)
        The members' labels.
    frontier : {"pareto", "hull"}, default="pareto"
        The pairs that no other pair dominates, or only those of them on the convex
        hull, edges included.
    n_members : int, float or None, default=None
        None keeps the whole first front. A count or a fraction of the pool peels off
        one front after another until there are that many members.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.
    labels : array-like, default=None
        All the classes, if the data alone leave them in doubt.

    Returns
    -------
    ndarray of int
        Indices of the members, in order of choice.

    Examples
    --------
    >>> from skdiversity.selection import kappa_error_front
    >>> y_true = [0, 0, 0, 1, 1, 1]
    >>> y_pred = [[1, 1, 0], [1, 0, 0], [0, 0, 0], [1, 1, 0], [1, 1, 1], [1, 1, 1]]
    >>> kappa_error_front(y_true, y_pred, n_members=2).tolist()
    [1, 2]
    """
    given = check_predictions(as_labels(y_true, "y_true"), y_pred, labels=labels)
    y, codes, classes = given.truth, given.codes, given.classes
    assert y is not None
    weights = check_weights(sample_weight, len(y))
    evidence = Evidence(y=y, classes=classes, codes=codes, sample_weight=weights)
    return select_by_front(evidence, n_members, frontier)


def select_by_front(
    evidence: Evidence, n_members: int | float | None, frontier: str
) -> np.ndarray:
    """Return the first front's members, or ``n_members`` from successive fronts."""
    check_option(frontier, "frontier", FRONTIERS)
    pool_size, errors = evidence.pool_size, evidence.errors
    size = None if n_members is None else check_n_members(n_members, pool_size)
    check_fits((pool_size, pool_size), 56, "The table of pairs", "Use a smaller pool.")
    evidence.check_overlap()
    kappa = squareform(evidence.pairwise("label_kappa"), checks=False)
    error = np.concatenate([(e + errors[i + 1 :]) / 2 for i, e in enumerate(errors)])
    merit = levels(errors)
    chosen: dict[int, None] = {}  # an ordered set
    for front in _fronts(kappa, error, frontier):
        ranked = front[np.lexsort((front, levels(error[front])))]
        for part in row_slices(len(ranked), 1, _PIECE_PAIRS):  # ties make long fronts
            best = _pairs(ranked[part], pool_size)
            swap = merit[best[:, 1]] < merit[best[:, 0]]
            best[swap] = best[swap, ::-1]
            chosen.update(dict.fromkeys(best.ravel().tolist()))
        if size is None or len(chosen) >= size:
            break
    return np.array(list(chosen)[:size], np.intp)


def _pairs(positions: np.ndarray, pool_size: int) -> np.ndarray:
    """Return the two members at each position in the list of pairs (0, 1), (0, 2)..."""
    ends = np.arange(pool_size - 1, 0, -1).cumsum()
    first = ends.searchsorted(positions, side="right")
    return np.column_stack([first, pool_size + positions - ends[first]])


def front_pairs(kappa: np.ndarray, error: np.ndarray, frontier: str) -> np.ndarray:
    """Return the positions of the points on the first front, by ascending kappa."""
    check_option(frontier, "frontier", FRONTIERS)
    return next(_fronts(kappa, error, frontier), np.zeros(0, np.intp))


def _fronts(
    kappa: np.ndarray, error: np.ndarray, frontier: str
) -> Iterator[np.ndarray]:
    """Peel off one front after another. Points that coincide share their fate."""
    x, y, order = np.empty(len(kappa)), np.empty(len(kappa)), np.arange(len(kappa))
    parts = row_slices(len(order), 1, _PIECE_PAIRS)
    for part in parts:
        # Rounded, so that values which differ only by rounding errors are equal.
        a, b = (np.round(np.asarray(v[part], np.float64), 12) for v in (kappa, error))
        own = np.lexsort((b, a))
        x[part], y[part], order[part] = a[own], b[own], part.start + own
    remaining = len(order)
    while remaining:
        # A point that is dominated within its piece is dominated in the whole.
        front = np.concatenate([p.start + _staircase(x[p], y[p]) for p in parts])
        if len(parts) > 1:
            front = front[np.lexsort((y[front], x[front]))]
            front = front[_staircase(x[front], y[front])]
        if frontier == "hull":
            front = front[_on_hull(x[front], y[front])]
        y[front] = np.inf
        remaining -= len(front)
        yield order[front]


@kernel
def _staircase(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the undominated ones among the finite points, sorted by x and then y."""
    found = np.empty(len(x), np.intp)
    count, corner_x, corner_y = 0, np.nan, np.finfo(np.float64).max
    for i in range(len(x)):
        if y[i] <= corner_y and (y[i] < corner_y or x[i] == corner_x):
            found[count], corner_x, corner_y = i, x[i], y[i]
            count += 1
    return found[:count]


def _on_hull(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Tell which points of a staircase lie on its lower convex hull."""
    corners: list[int] = []
    for c in np.unique(x, return_index=True)[1]:
        while len(corners) > 1:
            a, b = corners[-2:]
            if (y[b] - y[a]) * (x[c] - x[a]) < (y[c] - y[a]) * (x[b] - x[a]):
                break
            corners.pop()
        corners.append(c)
    # On an edge, or within the tolerance of one along both axes.
    return y <= np.interp(x - TOLERANCE, x[corners], y[corners]) + TOLERANCE
