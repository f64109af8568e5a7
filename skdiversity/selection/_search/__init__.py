"""Searches, which decide the subsets of the pool that a criterion evaluates.

Every module here is imported, so a new search is one file that uses ``register``.
"""

import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skdiversity._core.validation import check_option
from skdiversity._predictions import VOTE_RULES, WEIGHTED_RULES
from skdiversity.members import Members
from skdiversity.members._shared import measure_of
from skdiversity.metrics import Measure
from skdiversity.metrics._shared import REGISTRY
from skdiversity.selection._criteria import by_scoring, get_criterion
from skdiversity.selection._criteria.space import SearchSpace
from skdiversity.selection._search.budget import within_budget
from skdiversity.selection._search.registry import SEARCHES
from skdiversity.selection._search.run import SearchRun, Sizes

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

_NOT_FOR_ROUNDS: dict[str | None, str] = {
    "repeats": "are summed, so one that is selected twice overshoots",
    "kinds": "are all of the same model type",
    "genotypes": "all have the same hyperparameters",
    "distributions": "fit gradients, and have no sample distributions",
}


class Method:
    """A search with its criterion and options, all checked before any data is read."""

    def __init__(
        self,
        search: Any,
        criterion: Any = "auto",
        params: Any = None,
        regression: bool = False,
    ) -> None:
        self.name = check_option(search, "search", SEARCHES)
        self.search = SEARCHES[search]
        self._options = self._check_options({} if params is None else params)
        is_auto = isinstance(criterion, str) and criterion == "auto"
        natural = "r2" if regression else self.search.criterion
        self._criterion = natural if is_auto else criterion
        self._factory, is_diversity = get_criterion(self._criterion, regression)
        self.min_size = 2 if is_diversity else 1
        self.takes_scoring = is_auto and self.search.accepts != "none"
        if regression and self.search.needs_classes:
            raise ValueError(
                f"search={search!r} counts correct and incorrect votes, but these "
                "members are regressors. Use search='forward'."
            )
        if self.search.accepts == "none" and not is_auto:
            raise ValueError(
                f"search={search!r} is a fixed ordering and takes no criterion; got "
                f"{criterion!r}. Leave criterion='auto', or use search='forward'."
            )
        if self.search.accepts == "scores" and is_diversity:
            raise ValueError(
                f"search={search!r} needs a criterion of predictive performance, but "
                f"{criterion!r} measures diversity. Use criterion='auto' or a scorer, "
                "or one of the searches 'forward', 'backward', 'backfitting' and "
                "'tabu'."
            )

    def _check_options(self, params: Any) -> dict[str, Any]:
        checks = self.search.options
        if not isinstance(params, Mapping) or any(key not in checks for key in params):
            fix = f"Pass a dict with keys among {list(checks)}."
            raise ValueError(
                f"search_params={params!r} is not valid for search={self.name!r}. "
                + (fix if checks else "This search has no parameters.")
            )
        return {k: checks[k](v, f"search_params[{k!r}]") for k, v in params.items()}

    def check_stops(self) -> None:
        """Raise if the search cannot choose a size, as ``n_members=None`` requires."""
        if not self.search.stops:
            raise ValueError(
                f"search={self.name!r} has no stopping rule. Set n_members."
            )
        if self.min_size > 1:
            raise ValueError(
                f"The criterion {self._criterion!r} gives no stopping rule: the most "
                "diverse subset is nearly always one pair. Set n_members."
            )

    def check_suits(self, members: Members) -> None:
        """Refuse a search or a criterion that means nothing for a booster's rounds."""
        if not members.booster:
            return
        if cause := _NOT_FOR_ROUNDS.get(
            "repeats" if self.search.repeats else self.search.needs
        ):
            raise ValueError(
                f"search={self.name!r} does not support gradient boosting, whose "
                f"rounds {cause}. Use search='auto'."
            )
        measure = getattr(self._criterion, "measure", self._criterion)  # of a scorer
        if isinstance(measure, Measure) or (
            isinstance(measure, str) and measure in REGISTRY
        ):
            measure_of(members, measure)

    def select(
        self,
        space: SearchSpace,
        sizes: Sizes,
        member_info: Any = None,
        random_state: Any = None,
        verbose: int = 0,
        scoring: Any = None,
        X: Any = None,
    ) -> Iterator[np.ndarray]:
        """Yield the members chosen at each of the ascending ``sizes``, on demand.

        ``scoring``, which may read the rows ``X``, replaces a criterion of "auto".
        """
        weighted = (*VOTE_RULES, *WEIGHTED_RULES, "weighted_median")
        if self.search.repeats and space.rule not in weighted:
            raise ValueError(
                f"search={self.name!r} weights members by how often they are selected, "
                f"but the rule {space.rule!r} takes no weights. Use the rule 'mean', "
                "or search='forward'."
            )
        run = self._start(space, member_info, random_state, verbose, scoring, X)
        for members in self.search.function(run, sizes, **self._options):
            yield np.array(members, np.intp)

    def select_within(
        self,
        space: SearchSpace,
        costs: np.ndarray,
        budget: float,
        most: int | None,
        verbose: int,
        scoring: Any,
    ) -> np.ndarray:
        """Return the best members found whose costs add up to at most ``budget``."""
        if self.name != "forward" or self._options:
            raise ValueError(
                "Selection within a budget uses its own search. Leave search and "
                "search_params at their defaults."
            )
        if self.min_size > 1:
            raise ValueError(
                "Selection within a budget needs a criterion of predictive "
                f"performance, but {self._criterion!r} measures diversity. Use "
                "criterion='auto' or a scorer."
            )
        if scoring is None and space.rule in VOTE_RULES:
            # The Brier score of a vote's shares favours many weak members over a few
            # good ones, which only a fixed size keeps in check.
            scoring = "accuracy"
        run = self._start(space, None, None, verbose, scoring, None)
        members = within_budget(run, costs, budget, most or space.pool_size)
        return np.array(members, np.intp)

    def _start(
        self,
        space: SearchSpace,
        member_info: Any,
        random_state: Any,
        verbose: int,
        scoring: Any,
        X: Any,
    ) -> SearchRun:
        factory = self._factory
        if scoring is not None and self.takes_scoring:
            factory = partial(by_scoring, scoring=scoring, X=X)
        rng = check_random_state(random_state)
        return SearchRun(
            self.name, space, factory, self.min_size, member_info, rng, verbose
        )
