"""Choose among the candidates of a search that score about as well as the best."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler

from skdiversity._core.storage import Versioned
from skdiversity._core.validation import check_real
from skdiversity.metrics import MEASURES, REGRESSION_MEASURES
from skdiversity.scoring._scorer import score_name

_SCORE = "mean_test_"


class RefitWithin(Versioned):
    """A callable for a search's ``refit=``, as returned by :func:`refit_within`.

    Call it on a search's ``cv_results_`` to get the index of the chosen candidate.

    Parameters
    ----------
    metric : str
        The name of the score that must stay close to the best.
    tolerance : float
        How far below the best score a candidate may be.
    prefer : str
        How to choose among the candidates within the tolerance.

    References
    ----------
    The rule is our own; see :func:`refit_within`.
    """

    def __init__(self, metric: str, tolerance: float, prefer: str) -> None:
        if not (isinstance(metric, str) and isinstance(prefer, str)):
            raise ValueError(
                "metric and prefer must be strings, such as keys of the scoring dict; "
                f"got {metric!r} and {prefer!r}."
            )
        self.metric = metric
        self.tolerance = check_real(tolerance, "tolerance", 0)
        self.prefer = prefer

    def __repr__(self) -> str:
        return (
            f"refit_within({self.metric!r}, {self.tolerance}, prefer={self.prefer!r})"
        )

    def __call__(self, cv_results: Mapping[str, Any]) -> int:
        scores = _scores(cv_results, self.metric)
        merit = self._merit(cv_results)
        if np.isnan(scores).all():
            raise ValueError(
                f"Every candidate scored NaN on {self.metric!r}. Run the search with "
                "error_score='raise' to see why."
            )
        # The slack stops rounding from excluding a score exactly at the tolerance.
        near = scores >= np.nanmax(scores) - self.tolerance - 1e-12
        candidates = np.flatnonzero(near & ~np.isnan(merit))
        if len(candidates) == 0:
            raise ValueError(
                f"No candidate near the best has a value for prefer={self.prefer!r}. "
                "Run the search with error_score='raise' to see why."
            )
        return int(max(candidates, key=lambda i: (merit[i], scores[i])))

    def check(self, search: Any) -> Any:
        """Check this rule against a search before fitting it.

        A search only calls ``refit`` after every candidate has been fitted. This method
        raises any configuration error up front instead.

        Parameters
        ----------
        search : GridSearchCV or RandomizedSearchCV
            The search, which need not be fitted. If its ``scoring`` is a single
            callable, which may return any keys, the score names are not checked.

        Returns
        -------
        GridSearchCV or RandomizedSearchCV
            The same search, unchanged.
        """
        if hasattr(search, "min_resources"):
            raise ValueError(
                f"{type(search).__name__} never calls refit_within: it takes the best "
                "score of its last round. Use GridSearchCV or RandomizedSearchCV."
            )
        candidates = list(
            ParameterGrid(search.param_grid)
            if hasattr(search, "param_grid")
            else ParameterSampler(
                search.param_distributions, search.n_iter, random_state=0
            )
        )
        names = search.scoring
        if callable(names):
            by_size = self.prefer == "smallest" or self.prefer.startswith("param_")
            names = [self.metric] if by_size else [self.metric, self.prefer]
        elif names is None or isinstance(names, str):
            names = ["score"]
        searched = [f"param_{name}" for params in candidates for name in params]
        columns = [_SCORE + name for name in names] + searched
        self(dict.fromkeys(columns, np.zeros(len(candidates))) | {"params": candidates})
        return search

    def _merit(self, results: Mapping[str, Any]) -> np.ndarray:
        if _SCORE + self.prefer in results:
            return _scores(results, self.prefer)
        if self.prefer == "diverse":
            names = {*map(score_name, [*MEASURES, *REGRESSION_MEASURES]), "diversity"}
            found = [key for key in _score_names(results) if key in names]
            return _scores(results, _only(found, "diversity score", "its key"))
        if self.prefer == "smallest":
            return -_sizes(results, _size_parameter(results))
        if self.prefer.startswith("param_") and self.prefer in results:
            return -_sizes(results, self.prefer)
        raise ValueError(
            f"Unknown prefer={self.prefer!r}. Use 'diverse', 'smallest', a score among "
            f"{_score_names(results)}, or 'param_' and a searched parameter's name."
        )


def refit_within(metric: str, tolerance: float, prefer: str = "diverse") -> RefitWithin:
    """Make a ``refit=`` rule that picks the most diverse or smallest near-best model.

    Maximising diversity alone picks the worst model, because members that guess at
    random are the most diverse. Use :meth:`RefitWithin.check` to detect an ambiguous
    setting before fitting the search. Successive halving searches never call ``refit``,
    so the rule has no effect on them.

    Parameters
    ----------
    metric : str
        The key, in the scoring dict, of the score that must stay close to the best. Use
        "score" if the search has a single scorer.
    tolerance : float
        How far below the best mean test score a candidate may fall, in the metric's
        own units.
    prefer : str, default="diverse"
        How to choose among the candidates within the tolerance. Ties go to the better
        score, then to the earlier candidate.

        - "diverse": the highest value of the search's only diversity score, whose key
          must be one from :func:`diversity_scorers` or, as is required for a custom
          measure, "diversity";
        - "smallest": the lowest searched ``n_members``, or else ``n_estimators``;
        - any key of the scoring dict: its highest value;
        - ``"param_<name>"``: the lowest value of that searched parameter.

    Returns
    -------
    RefitWithin
        A picklable callable from ``cv_results_`` to a candidate's index.

    References
    ----------
    The rule is our own, after our reading of the one-standard-error rule of Breiman
    and others (1984).

    Examples
    --------
    >>> from skdiversity.scoring import refit_within
    >>> results = {
    ...     "mean_test_accuracy": [0.950, 0.945, 0.700],
    ...     "mean_test_disagreement": [0.10, 0.20, 0.45],
    ... }
    >>> refit_within("accuracy", 0.01)(results)
    1
    """
    return RefitWithin(metric, tolerance, prefer)


def _score_names(results: Mapping[str, Any]) -> list[str]:
    return [key.removeprefix(_SCORE) for key in results if key.startswith(_SCORE)]


def _scores(results: Mapping[str, Any], name: str) -> np.ndarray:
    if _SCORE + name not in results:
        raise ValueError(
            f"The search has no score {name!r}. Use one of {_score_names(results)}."
        )
    return np.asarray(results[_SCORE + name], dtype=np.float64)


def _size_parameter(results: Mapping[str, Any]) -> str:
    searched = [key for key in results if key.startswith("param_")]
    found = [key for key in searched if key.endswith("_n_members")]
    found = found or [key for key in searched if key.endswith("_n_estimators")]
    return _only(found, "searched n_members or n_estimators", "'param_<name>'")


def _only(found: list[str], what: str, fix: str) -> str:
    if len(found) != 1:
        raise ValueError(
            f"refit_within expected one {what} and found {found or 'none'}. Include "
            f"one in the search, or specify which to use by setting prefer to {fix}."
        )
    return found[0]


def _sizes(results: Mapping[str, Any], key: str) -> np.ndarray:
    # Read params, as the param_ column does not distinguish the count 1 from the
    # fraction 1.0.
    values = [params.get(key.removeprefix("param_")) for params in results["params"]]
    numbers = [value for value in values if isinstance(value, Real)]
    mixed = len({isinstance(value, Integral) for value in numbers}) > 1
    if len(numbers) < len(values) or (mixed and key.endswith("_n_members")):
        raise ValueError(
            f"Cannot tell the smallest of {key} = {values}. Give every candidate a "
            "number: all counts, or all fractions."
        )
    return np.array(values, dtype=np.float64)
