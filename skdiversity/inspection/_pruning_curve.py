"""Cross-validated score and size against the number of members kept."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import joblib
import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.fitting import is_frozen
from skdiversity._core.parallel import draw_seeds, run_jobs
from skdiversity._core.splitting import Rows
from skdiversity._core.storage import Versioned
from skdiversity._core.validation import check_n_members
from skdiversity.members import get_members
from skdiversity.members._shared import (
    needs_held_out_rows,
    refuse_seen,
    regresses,
    unwrap,
    why_seen,
)
from skdiversity.scoring import DiversityScorer
from skdiversity.scoring._shared import named_scorers
from skdiversity.selection import KappaPruner, OverproduceAndSelect
from skdiversity.selection._shared import check_fit_rows, planned_size

FIRST_K = "first-k"
FULL_POOL = "full pool"
_LADDER = (2, 3, 5, 10, 20, 50, 100, 200, 500, 1000)

# An outcome is each score, and then the bytes. A fold has the pool's size and outcome,
# and the outcome of each method at each size.
Fold = tuple[int, list[float], dict[tuple[str, int], list[float]]]


@dataclass(eq=False, kw_only=True)
class PruningCurve(Versioned):
    """The result of :func:`pruning_curve`.

    Parameters
    ----------
    n_members : ndarray of shape (n_sizes,)
        The sizes tried, ascending.
    scores : dict of str to ndarray of shape (n_sizes, n_folds)
        Test scores for "first-k" and for each selector. NaN marks a size that a
        selector cannot give, or that a fold's pool did not reach.
    n_bytes : dict of str to ndarray of shape (n_sizes, n_folds)
        The pickled size of the kept members, or of the booster that holds them, in the
        same layout.
    pool_size : int
        Number of members in the full pool (the largest, if folds differ).
    pool_scores : ndarray of shape (n_folds,)
        The full pool's test scores.
    pool_bytes : ndarray of shape (n_folds,)
        The pickled size of its members.
    score_name : str
        The name of the score, or of the first if there are several.
    by_score : dict of str to PruningCurve, default=None
        If several scores were asked for, the curve of each.

    References
    ----------
    This class is our own; :func:`pruning_curve` names the source of first-k.
    """

    n_members: np.ndarray
    scores: dict[str, np.ndarray]
    n_bytes: dict[str, np.ndarray]
    pool_size: int
    pool_scores: np.ndarray
    pool_bytes: np.ndarray
    score_name: str
    by_score: dict[str, PruningCurve] | None = None

    def _migrate(self, found: int) -> None:
        if found < 2:
            self.by_score = None

    def to_table(self) -> dict[str, list[Any]]:
        """Summarise the folds, in a form that ``pandas.DataFrame`` takes.

        Returns
        -------
        dict of str to list
            The columns "method", "n_members", "mean_score", "std_score" and
            "mean_bytes": a row for the full pool, and one for each method and size.
        """
        rows = [(FULL_POOL, self.pool_size, self.pool_scores, self.pool_bytes)]
        for name, scores in self.scores.items():
            by_size = zip(
                self.n_members.tolist(), scores, self.n_bytes[name], strict=True
            )
            rows += [(name, *row) for row in by_size]
        return {
            "method": [row[0] for row in rows],
            "n_members": [row[1] for row in rows],
            "mean_score": [float(row[2].mean()) for row in rows],
            "std_score": [float(row[2].std()) for row in rows],
            "mean_bytes": [float(row[3].mean()) for row in rows],
        }


def pruning_curve(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    selectors: Mapping[str, Any] | Sequence[Any] | None = None,
    n_members: Sequence[float] | None = None,
    cv: Any = None,
    scoring: Any = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> PruningCurve:
    """Cross-validate selectors at several sizes, against first-k and the full pool.

    The baseline "first-k" keeps the pool's first k members, which is the same as
    training a smaller pool. A selector is only worth using where it beats that. The
    pool is fitted once per fold, and once more for each distinct validation split that
    the selectors need.

    For a boosted pool, selectors refit the members that they keep, unless their
    ``refine`` is None. First-k refits nothing.

    Parameters
    ----------
    estimator : ensemble
        The pool, as a selector's ``estimator`` takes it. A frozen pool is not refitted,
        so X must be held-out data.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        Input data.
    y : array-like of shape (n_samples,)
        Labels or targets.
    selectors : dict of str to selector, or list of selectors, default=None
        Selectors with no ``estimator`` of their own; their ``n_members`` and
        ``random_state`` are set here. By default, forward search and, for classifiers,
        kappa pruning. For boosted trees, that forward search is matching pursuit.
    n_members : list of int or float, default=None
        Counts, or fractions of the pool. By default 2, 3, 5, 10, 20, 50 and so on.
    cv : int or splitter, default=None
        As in :func:`~sklearn.model_selection.cross_validate`; by default five
        folds, stratified for classifiers. With an integer, duplicate rows stay in one
        fold, and it is an error if the row order makes unshuffled folds differ.
    scoring : str, callable, list or dict, default=None
        As :func:`~sklearn.metrics.check_scoring` takes it; by default accuracy, or R².
        The default forward search optimises it, or the first of several.
    groups : array-like of shape (n_samples,), default=None
        Groups, for `cv` and for the selectors' validation splits.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights, for fitting, selecting and scoring.
    n_jobs : int, default=None
        Number of folds to run at once.
    random_state : int, RandomState or None, default=None
        Seeds the selectors, and a pool that has no seed of its own.

    Returns
    -------
    PruningCurve
        Scores and sizes, which :class:`PruningCurveDisplay` draws.

    References
    ----------
    The comparison is our own. First-k is Margineantu and Dietterich's (1997) early
    stopping, as we read it.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skdiversity.inspection import pruning_curve
    >>> X, y = load_wine(return_X_y=True)
    >>> curve = pruning_curve(RandomForestClassifier(30), X, y, n_members=[3, 10], cv=3)
    >>> {name: scores.shape for name, scores in curve.scores.items()}
    {'first-k': (2, 3), 'forward': (2, 3), 'kappa': (2, 3)}
    """
    # A pruned stack, a calibration and a tuned threshold are refitted on held-out rows.
    is_stack = hasattr(unwrap(estimator, fitted=False)[1], "final_estimator")
    refits = is_stack or needs_held_out_rows(estimator)
    prefix = partial(OverproduceAndSelect, search="early_stopping", refine=None)
    whole = prefix(estimator, validation="train")
    first_k = prefix(validation="auto" if refits else "train")
    default = "r2" if (regression := regresses(estimator)) else "accuracy"
    scorers = named_scorers(default if scoring is None else scoring)
    leading = next(iter(scorers.values()))
    goal = None if scoring is None or isinstance(leading, DiversityScorer) else leading
    methods = {FIRST_K: first_k, **_named(selectors, goal, regression)}
    if n_members is not None and (np.ndim(n_members) != 1 or len(n_members) == 0):
        raise ValueError(f"n_members must be a list of sizes; got {n_members!r}.")
    if planned := planned_size(estimator):
        n_members = curve_sizes(n_members, planned)

    rows = check_fit_rows(whole, X, y, sample_weight, groups, {})
    if is_frozen(estimator):
        refuse_seen(
            why_seen(estimator, rows.X, rows.y),
            "Every score would be too good. Pass held-out data, or an unfrozen pool.",
        )
    splits = rows.folds(5 if cv is None else cv)
    jobs = zip(splits, draw_seeds(random_state, len(splits)), strict=True)
    fold = partial(
        _run_fold, whole, methods, rows, n_members, planned, [*scorers.values()]
    )
    folds = run_jobs(fold, jobs, n_jobs)

    if not isinstance(scoring, Mapping | list | tuple | set):
        name = "score" if callable(scoring) else scoring or default
        return _make_curve(folds, list(methods), 0, name)
    curves = {
        name: _make_curve(folds, list(methods), column, name)
        for column, name in enumerate(scorers)
    }
    return replace(next(iter(curves.values())), by_score=curves)


def _make_curve(
    folds: list[Fold], methods: list[str], column: int, score_name: str
) -> PruningCurve:
    """Gather one score, and the bytes, from each fold's outcomes."""
    sizes = sorted({size for _, _, outcomes in folds for _, size in outcomes})
    tables = {name: np.full((2, len(sizes), len(folds)), np.nan) for name in methods}
    for fold, (_, _, outcomes) in enumerate(folds):
        for (name, size), outcome in outcomes.items():
            tables[name][:, sizes.index(size), fold] = outcome[column], outcome[-1]
    return PruningCurve(
        n_members=np.array(sizes),
        scores={name: table[0] for name, table in tables.items()},
        n_bytes={name: table[1] for name, table in tables.items()},
        pool_size=max(size for size, _, _ in folds),
        pool_scores=np.array([pool[column] for _, pool, _ in folds]),
        pool_bytes=np.array([pool[-1] for _, pool, _ in folds]),
        score_name=score_name,
    )


def _named(selectors: Any, scoring: Any, regression: bool) -> dict[str, Any]:
    if selectors is None:
        forward = {"forward": OverproduceAndSelect(scoring=scoring)}
        return forward if regression else forward | {"kappa": KappaPruner()}
    if not isinstance(selectors, Mapping):
        listed = selectors if isinstance(selectors, Sequence) else [selectors]
        selectors = {" ".join(repr(selector).split()): selector for selector in listed}
    for name, selector in selectors.items():
        if name in (FIRST_K, FULL_POOL):
            raise ValueError(f"The name {name!r} is taken by a baseline. Use another.")
        if not hasattr(selector, "fit_path") or selector.estimator is not None:
            raise ValueError(
                f"{name} must be a selector without an estimator of its own, such as "
                "KappaPruner(). The pool is pruning_curve's first argument."
            )
    return dict(selectors)


def curve_sizes(n_members: Sequence[float] | None, pool_size: int) -> list[int]:
    """Return the sizes to try, as ascending counts."""
    if n_members is None:
        return [size for size in _LADDER if size < pool_size] or [1]
    return sorted({check_n_members(size, pool_size) for size in n_members})


class _SharedPools:
    """A ``memory`` for one fold's selectors, which fits each distinct pool once."""

    def __init__(self, train: Rows) -> None:
        self._train = train
        self._pools: dict[str, Any] = {}

    def cache(self, fit: Callable[[Any, Rows], Any]) -> Callable[[Any, Rows], Any]:
        def fit_once(pool: Any, rows: Rows) -> Any:
            key = "all rows" if rows.X is self._train.X else joblib.hash(rows)
            if key not in self._pools:
                self._pools[key] = fit(pool, rows)
            return self._pools[key]

        return fit_once


def _run_fold(
    whole: OverproduceAndSelect,
    methods: dict[str, Any],
    rows: Rows,
    n_members: Any,
    planned: int | None,
    scorers: list[Any],
    job: tuple[tuple[np.ndarray, np.ndarray], int],
) -> Fold:
    (train, test), seed = (rows.take(part) for part in job[0]), job[1]
    weights = {} if test.weights is None else {"sample_weight": test.weights}
    memory = _SharedPools(train)

    def run(selector: Any, sizes: list[Any], **given: Any) -> dict[int, list[float]]:
        selector = copy.copy(selector).set_params(
            estimator=whole.estimator, memory=memory, random_state=seed
        )
        path = selector.fit_path(
            train.X, train.y, sizes, train.weights, groups=train.groups, **given
        )
        return {size: outcome_of(kept) for size, kept in path.items()}

    def outcome_of(kept: Any) -> list[float]:
        scores = [scorer(kept, test.X, test.y, **weights) for scorer in scorers]
        members = get_members(kept)  # Rounds exist only inside their booster.
        model = members.parent if members.booster else members.estimators
        return [*scores, pickled_bytes(model)]

    # A wrapped pool requires a validation set, but fits nothing on it when it keeps all
    # its members, so the test rows do not leak.
    unseen = {}
    if needs_held_out_rows(whole.estimator):
        whole = copy.copy(whole).set_params(validation="auto")
        unseen = {"X_val": test.X, "y_val": test.y}
    [(pool_size, pool_outcome)] = run(whole, [1.0], **unseen).items()
    sizes = n_members if planned else curve_sizes(n_members, pool_size)
    if any(isinstance(scorer, DiversityScorer) for scorer in scorers):
        sizes = [size for size in sizes if size > 1]
    outcomes = {
        (name, size): outcome
        for name, selector in methods.items()
        for size, outcome in run(selector, sizes).items()
    }
    return pool_size, pool_outcome, outcomes


def pickled_bytes(model: Any) -> float:
    """Return the size of a pickle, or NaN if the model cannot be pickled."""
    try:
        return len(pickle.dumps(model))
    except (pickle.PicklingError, AttributeError):  # such as a member with a lambda
        return np.nan
