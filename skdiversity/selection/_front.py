"""Selection from the kappa-error diagram: the pairs on its lower left edge."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import squareform

from skdiversity._core.memory import IN_CACHE, batches, check_fits
from skdiversity._core.validation import check_n_members, check_option
from skdiversity._predictions import Predictions
from skdiversity.metrics import get_measure
from skdiversity.metrics._shared import measure_matrix
from skdiversity.selection._criteria import by_scoring
from skdiversity.selection._criteria.space import SearchSpace
from skdiversity.selection._docs import with_shared_docs
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._refine.selector import RefiningSelector
from skdiversity.selection._select import check_table
from skdiversity.selection._ties import TOLERANCE, levels

FRONTIERS = ("pareto", "hull")


@with_shared_docs
def kappa_error_front(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    frontier: str = "pareto",
    n_members: int | float | None = None,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    scoring: Any = None,
    regression: bool = False,
) -> np.ndarray:
    """Keep the members of the pairs that best trade diversity against error.

    Each pair is a point whose coordinates are Cohen's kappa between its predicted
    labels and the mean of its two error rates (Margineantu and Dietterich). Lower is
    better on both axes. For regressors, the axes are the correlation of the two
    members' errors and their mean squared error.

    The pairs of a front are taken in ascending order of error, and tied pairs in order
    of their indices. Within a pair, the more accurate member comes first.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples, pool_size) or \
            (n_samples, pool_size, n_classes)
        The members' predicted labels or class probabilities.
    frontier : {"pareto", "hull"}, default="pareto"
        "pareto" takes the pairs that no other pair dominates. "hull" takes only those
        of them that lie on the convex hull, including its edges.
    n_members : int, float or None, default=None
        None keeps the whole first front. With a number of members or a fraction of the
        pool, successive fronts are taken until that size is reached.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights.
    labels : array-like, default=None
        All the class labels, if they cannot be inferred from the data.
    scoring : str, scorer or callable, default=None
        A score, in any form that :func:`~sklearn.metrics.check_scoring` accepts, whose
        negative replaces each member's error rate.
    $regression

    Returns
    -------
    ndarray of int
        Indices of the selected members, in order of selection.

    References
    ----------
    $kappa_sources

    $kuncheva

    Examples
    --------
    >>> from skdiversity.selection import kappa_error_front
    >>> y_true = [0, 0, 0, 1, 1, 1]
    >>> y_pred = [[1, 1, 0], [1, 0, 0], [0, 0, 0], [1, 1, 0], [1, 1, 1], [1, 1, 1]]
    >>> kappa_error_front(y_true, y_pred, n_members=2).tolist()
    [1, 2]
    """
    predictions = check_table(
        y_true, y_pred, regression, scoring, labels=labels, sample_weight=sample_weight
    )
    check_option(frontier, "frontier", FRONTIERS)
    pool_size = predictions.n_members
    size = None if n_members is None else check_n_members(n_members, pool_size)
    errors = _errors(predictions, scoring)
    return _peel(predictions, likeness(predictions), errors, size, frontier)


@with_shared_docs
class ParetoKappaErrorSelector(RefiningSelector):
    """Keep the members of the pairs on the front of the kappa-error plot.

    These are the pairs that no other pair beats on both agreement and mean error, as in
    :func:`kappa_error_front`. If `scoring` is set, it replaces the error. For
    regressors, the axes are the correlation of errors and the squared error. For the
    rounds of a gradient-boosted regressor, they are the correlation of the two rounds'
    contributions, and the squared error of each when rescaled to fit y.

    Parameters
    ----------
    $estimator
    n_members : int, float, "auto" or None, default=None
        None keeps the first front, whatever its size. With a number of members (at
        least two) or a fraction of the pool, successive fronts are taken until that
        size is reached. "auto" chooses the smallest size within `tolerance`.
    frontier : {"pareto", "hull"}, default="pareto"
        All the pairs that are not dominated, or only those on the convex hull.
    $refine
    $scoring
    $tolerance
    $validation
    $combiner
    $running

    Attributes
    ----------
    $attributes

    References
    ----------
    $kappa_sources

    $kuncheva

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdiversity.selection import ParetoKappaErrorSelector
    >>> X, y = load_digits(return_X_y=True)
    >>> len(ParetoKappaErrorSelector(n_members=20).fit(X, y).estimators_)
    20
    """

    def __init__(
        self,
        estimator: Any = None,
        n_members: float | str | None = None,
        *,
        frontier: str = "pareto",
        refine: str | None = "auto",
        scoring: Any = None,
        tolerance: float = 0.01,
        validation: Any = "auto",
        combiner: str = "auto",
        output: str = "auto",
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_members = n_members
        self.frontier = frontier
        self.refine = refine
        self.scoring = scoring
        self.tolerance = tolerance
        self.validation = validation
        self.combiner = combiner
        self.output = output
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_method(self) -> int:
        self._check_refine()
        check_option(self.frontier, "frontier", FRONTIERS)
        return 2

    def _choose(self, pool: FittedPool, sizes: list[Any]) -> Iterator[np.ndarray]:
        predictions = pool.predict(self.n_jobs)
        errors = _errors(predictions, self.scoring, pool.selecting.X)
        alike = likeness(predictions, rounds=pool.members.booster is not None)
        order = _peel(predictions, alike, errors, sizes[-1], self.frontier, self.n_jobs)
        return (order[:size] for size in sizes)


def likeness(predictions: Predictions, *, rounds: bool = False) -> str:
    """Name the measure on the plot's kappa axis; ``rounds`` are gradient boosting's."""
    if predictions.kind != "regression":
        return "label_kappa"
    return "value_correlation" if rounds else "error_correlation"


def _errors(predictions: Predictions, scoring: Any, X: Any = None) -> np.ndarray:
    """Return each member's error rate, or its loss by ``scoring``, or else by R²."""
    votes = predictions.kind == "label" and not predictions.has_proba
    if scoring is None and predictions.kind != "regression":
        return predictions.errors
    space = SearchSpace(predictions, "plurality" if votes else "mean")
    losses = by_scoring(space, scoring, X).losses([], np.arange(space.pool_size), 1)
    if not np.isfinite(losses).all():
        raise ValueError(
            f"scoring={scoring!r} is undefined for member {np.argmax(losses)} on the "
            "validation set. Use a larger validation set or another score."
        )
    return losses


def _peel(
    predictions: Predictions,
    alike: str,
    errors: np.ndarray,
    size: int | None,
    frontier: str,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Return the first front's members, or ``size`` from successive fronts."""
    pool_size = predictions.n_members
    check_fits((pool_size, pool_size), 56, "The table of pairs", "Use a smaller pool.")
    kappa = squareform(
        measure_matrix(get_measure(alike), predictions, n_jobs), checks=False
    )
    error = np.concatenate([(e + errors[i + 1 :]) / 2 for i, e in enumerate(errors)])
    merit = levels(errors)
    chosen: dict[int, None] = {}  # an ordered set
    for front in _fronts(kappa, error, frontier):
        ranked = front[np.lexsort((front, levels(error[front])))]
        for part in batches(len(ranked), 8, IN_CACHE):  # ties make long fronts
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
    """Yield successive fronts. Identical points are always in the same front."""
    x, y, order = np.empty(len(kappa)), np.empty(len(kappa)), np.arange(len(kappa))
    parts = batches(len(order), 8, IN_CACHE)  # sorted one by one, so Ctrl-C is seen
    for part in parts:
        # Rounded, so that values which differ only by rounding errors are equal.
        a, b = (np.round(np.asarray(v[part], np.float64), 12) for v in (kappa, error))
        own = np.lexsort((b, a))
        x[part], y[part], order[part] = a[own], b[own], part.start + own
    remaining = len(order)
    while remaining:
        # A point that is dominated within its batch is dominated in the whole.
        front = np.concatenate([p.start + _staircase(x[p], y[p]) for p in parts])
        if len(parts) > 1:
            front = front[np.lexsort((y[front], x[front]))]
            front = front[_staircase(x[front], y[front])]
        if frontier == "hull":
            front = front[_on_hull(x[front], y[front])]
        y[front] = np.inf
        remaining -= len(front)
        yield order[front]


def _staircase(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the undominated ones among the finite points, sorted by x and then y."""
    lowest = np.flatnonzero((y == np.fmin.accumulate(y)) & (y < np.inf))
    # Of those at one height, only the leftmost are undominated.
    first = np.searchsorted(-y[lowest], -y[lowest])
    return lowest[x[lowest] == x[lowest[first]]]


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
