"""Overproduce and select: fit a large pool, and search it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skdiversity._core.validation import check_option
from skdiversity.ensemble._shared import sample_distributions
from skdiversity.members import get_members, member_genotypes
from skdiversity.members._shared import member_kinds, regresses, unwrap
from skdiversity.selection._docs import with_shared_docs
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._refine import Refiner
from skdiversity.selection._refine.rounds import RoundRefiner
from skdiversity.selection._refine.selector import RefiningSelector
from skdiversity.selection._search import SEARCHES, Method

_PURSUIT = "matching_pursuit"
_MAY_PURSUE = ("auto", _PURSUIT)


@with_shared_docs
class OverproduceAndSelect(RefiningSelector):
    """Fit a large pool, and search it for a small ensemble.

    The selector is a classifier or a regressor, depending on its pool. Any search of
    :func:`select_members` can be combined with any criterion that the search supports.

    Parameters
    ----------
    $estimator
    n_members : int, float, "auto" or None, default=0.1
        The number of members to select, or a fraction of the pool. "auto" chooses the
        smallest size within `tolerance`, and None uses the search's own stopping rule.
    search : str, default="auto"
        A search or an ordering of :func:`select_members`, or "matching_pursuit".
        Matching pursuit is for boosted trees that are refined: it adds the round whose
        refitted leaves best explain the residual of the rounds selected so far. "auto"
        means "matching_pursuit" for such pools, unless `criterion` or `search_params`
        is set or `n_members` is None, and "forward" otherwise.
    criterion : str, scorer or callable, default="auto"
        What the search optimises; see :func:`select_members`. "auto" uses `scoring` if
        it is set, and otherwise the search's default criterion, such as the Brier score
        for forward search. The default for regressors is R², which is equivalent to
        minimising the squared error.
    search_params : dict, default=None
        Additional parameters of the search.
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
    $search_sources

    $kuncheva

    $connolly

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdiversity.selection import OverproduceAndSelect
    >>> X, y = load_digits(return_X_y=True)
    >>> selector = OverproduceAndSelect(n_members=10, criterion="brier").fit(X, y)
    >>> selector.predict_members(X[:5]).shape
    (5, 10)
    """

    def __init__(
        self,
        estimator: Any = None,
        n_members: float | str | None = 0.1,
        *,
        search: str = "auto",
        criterion: Any = "auto",
        search_params: dict[str, Any] | None = None,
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
        self.search = search
        self.criterion = criterion
        self.search_params = search_params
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

    def _method(self) -> Method:
        search = "forward" if self.search in _MAY_PURSUE else self.search
        regression = regresses(self._pool())
        return Method(search, self.criterion, self.search_params, regression)

    def _check_method(self) -> int:
        self._check_refine()
        check_option(self.search, "search", (*_MAY_PURSUE, *SEARCHES))
        method = self._method()
        if self.n_members is None:
            method.check_stops()
        if self.search == _PURSUIT and not self._leaves_search_free():
            raise ValueError(
                f"search={_PURSUIT!r} takes no criterion or search_params, and has no "
                "stopping rule. Leave both at their defaults, and set n_members to a "
                "size or 'auto'."
            )
        return method.min_size

    def _leaves_search_free(self) -> bool:
        is_auto = isinstance(self.criterion, str) and self.criterion == "auto"
        return is_auto and not self.search_params and self.n_members is not None

    def _positions(
        self, pool: FittedPool, sizes: list[Any], refine: Refiner
    ) -> Iterator[np.ndarray]:
        pursues = self.search in _MAY_PURSUE and self._leaves_search_free()
        if pursues and isinstance(refine, RoundRefiner):
            return refine.matching_pursuit(sizes)
        if self.search == _PURSUIT:
            raise ValueError(
                f"search={_PURSUIT!r} needs a gradient booster with refinement "
                "enabled, or AdaBoost of trees with refine='leaves'. Use "
                "search='auto'."
            )
        return self._choose(pool, sizes)

    def _choose(self, pool: FittedPool, sizes: list[Any]) -> Iterator[np.ndarray]:
        method, X = self._method(), pool.selecting.X
        method.check_suits(pool.members)
        compares = self.search not in ("early_stopping", "kl")
        space = pool.space(pool.predict(self.n_jobs, compares=compares), self.n_jobs)
        info = _member_info(pool, method.search.needs)
        return method.select(
            space, sizes, info, pool.seed, self.verbose, self.scoring, X
        )


def _member_info(pool: FittedPool, name: str | None) -> Any:
    """Return what a search needs to know of each member, apart from its outputs."""
    if name == "kinds":
        return member_kinds(pool.members)
    if name == "genotypes":
        return member_genotypes(pool.members)
    if name != "distributions" or not pool.members.boosting:
        return None
    kept = getattr(unwrap(pool.estimator)[1], "sample_distributions_", None)
    if kept is not None:
        return kept
    rows = pool.training
    return sample_distributions(
        get_members(pool.estimator), rows.X, rows.y, rows.weights
    )
