"""The estimators around the selection functions."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skdiversity._core.validation import check_option
from skdiversity.selection._docs import with_shared_docs
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._front import select_by_front
from skdiversity.selection._kappa import select_by_kappa
from skdiversity.selection._select import (
    check_pair,
    check_stops,
    is_nested,
    iter_selections,
    min_size,
)
from skdiversity.selection._subset import SubsetSelector


@with_shared_docs
class KappaPruner(SubsetSelector):
    """Keep the members of the pairs that agree least (Margineantu and Dietterich).

    Pairs are taken in ascending order of label kappa, as in :func:`kappa_pruning`.
    Accuracy plays no part, so on boosted pools this can lose badly.

    Parameters
    ----------
    $estimator
    n_members : int, float or "auto", default=0.1
        How many members to keep (two or more), or what fraction of the pool.
    $tolerance
    $validation
    $combiner
    $running

    Attributes
    ----------
    $attributes

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdiversity.selection import KappaPruner
    >>> X, y = load_digits(return_X_y=True)
    >>> KappaPruner(n_members=20, random_state=0).fit(X, y).to_sklearn()
    RandomForestClassifier(n_estimators=20, random_state=...)
    """

    def __init__(
        self,
        estimator: Any = None,
        n_members: float | str = 0.1,
        *,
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
        self.tolerance = tolerance
        self.validation = validation
        self.combiner = combiner
        self.output = output
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _min_size(self) -> int:
        return 2

    def _choose(
        self, evidence: Evidence, sizes: Sequence[Any], seed: int
    ) -> Iterator[np.ndarray]:
        order = select_by_kappa(evidence, sizes[-1])
        return (order[:size] for size in sizes)


@with_shared_docs
class ParetoKappaErrorSelector(SubsetSelector):
    """Keep the members of the pairs on the front of the kappa-error plot.

    These are the pairs that no other beats on both agreement and mean error, as in
    :func:`kappa_error_front`.

    Parameters
    ----------
    $estimator
    n_members : int, float, "auto" or None, default=None
        None keeps the first front, whatever its size. With a count (two or more) or a
        fraction of the pool, successive fronts are taken until it is reached.
    frontier : {"pareto", "hull"}, default="pareto"
        All the pairs that are not dominated, or only those on the convex hull.
    $tolerance
    $validation
    $combiner
    $running

    Attributes
    ----------
    $attributes

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdiversity.selection import ParetoKappaErrorSelector
    >>> X, y = load_digits(return_X_y=True)
    >>> len(ParetoKappaErrorSelector(n_members=20).fit(X, y).estimators_)
    20
    """

    _has_own_size = True

    def __init__(
        self,
        estimator: Any = None,
        n_members: float | str | None = None,
        *,
        frontier: str = "pareto",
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
        self.tolerance = tolerance
        self.validation = validation
        self.combiner = combiner
        self.output = output
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_settings(self) -> None:
        check_option(self.frontier, "frontier", ("pareto", "hull"))

    def _min_size(self) -> int:
        return 2

    def _choose(
        self, evidence: Evidence, sizes: Sequence[int | None], seed: int
    ) -> Iterator[np.ndarray]:
        order = select_by_front(evidence, sizes[-1], self.frontier)
        return (order[:size] for size in sizes)


@with_shared_docs
class OverproduceAndSelect(SubsetSelector):
    """Fit a large pool, and search it for a small ensemble.

    Any search of :func:`select_members` combines with any criterion that makes
    sense for it.

    Parameters
    ----------
    $estimator
    n_members : int, float, "auto" or None, default=0.1
        How many members to pick, or what fraction of the pool. None leaves it to the
        search's own stopping rule. For searches that must start anew at each size,
        "auto" tries every size up to 10, and then steps of a fifth.
    search : str, default="forward"
        A search or an ordering; see :func:`select_members`.
    criterion : str, scorer or callable, default="auto"
        What the search optimises; see :func:`select_members`. "auto" is the search's
        natural criterion: for forward search, the Brier score.
    search_params : dict, default=None
        The search's own options.
    $tolerance
    $validation
    $combiner
    $running

    Attributes
    ----------
    $attributes

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdiversity.selection import OverproduceAndSelect
    >>> X, y = load_digits(return_X_y=True)
    >>> selector = OverproduceAndSelect(n_members=10, criterion="brier").fit(X, y)
    >>> selector.predict_members(X[:5]).shape
    (5, 10)
    """

    _has_own_size = True

    def __init__(
        self,
        estimator: Any = None,
        n_members: float | str | None = 0.1,
        *,
        search: str = "forward",
        criterion: Any = "auto",
        search_params: dict[str, Any] | None = None,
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
        self.search = search
        self.criterion = criterion
        self.search_params = search_params
        self.tolerance = tolerance
        self.validation = validation
        self.combiner = combiner
        self.output = output
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_settings(self) -> None:
        check_pair(self.search, self.criterion, self.search_params)
        if self.n_members is None:
            check_stops(self.search, self.criterion)

    def _min_size(self) -> int:
        return min_size(self.search, self.criterion)

    def _is_nested(self) -> bool:
        return is_nested(self.search)

    def _needs_genotypes(self) -> bool:
        return self.search == "genotype"

    def _compares_outputs(self) -> bool:
        return self.search not in ("early_stopping", "kl")

    def _choose(
        self, evidence: Evidence, sizes: Sequence[int | None], seed: int
    ) -> Iterator[np.ndarray]:
        return iter_selections(
            evidence,
            sizes,
            search=self.search,
            criterion=self.criterion,
            search_params=self.search_params,
            random_state=seed,
            verbose=self.verbose,
        )
