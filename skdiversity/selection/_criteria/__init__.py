"""Criteria: each gives a loss to a subset of the pool, and to every move from it."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.metrics import get_scorer, get_scorer_names

from skdiversity._sklearn_compat import scorer_parts
from skdiversity.metrics import MEASURES, Measure, get_measure
from skdiversity.scoring import DiversityScorer
from skdiversity.selection._criteria import direct
from skdiversity.selection._criteria.accuracy import Accuracy
from skdiversity.selection._criteria.base import Criterion
from skdiversity.selection._criteria.brier import brier
from skdiversity.selection._criteria.diversity import by_measure
from skdiversity.selection._criteria.log_loss import LogLoss
from skdiversity.selection._criteria.space import SearchSpace

Factory = Callable[[SearchSpace], Criterion]

# Each loss twice: incrementally for a weighted sum, and row by row for other rules.
_LOSSES: dict[str, tuple[Factory, direct.RowLoss]] = {
    "accuracy": (Accuracy, direct.row_error),
    "brier": (brier, direct.row_brier),
    "log_loss": (LogLoss, direct.row_log_loss),
}


def get_criterion(criterion: Any) -> tuple[Factory, bool]:
    """Return what builds the user's criterion, and whether that measures diversity."""
    if isinstance(criterion, DiversityScorer):
        criterion = criterion.measure
    if isinstance(criterion, str) and criterion in _LOSSES:
        return partial(_by_loss, name=criterion), False
    if isinstance(criterion, str) and criterion in get_scorer_names():
        criterion = get_scorer(criterion)
    kind = _kind(criterion)
    if kind == "measure":
        return partial(by_measure, measure=get_measure(criterion)), True
    if kind == "subset":
        return partial(direct.Scored, score=criterion), False
    methods = parts[3] if (parts := scorer_parts(criterion)) else ()
    reads_members = any(name.startswith("predict_members") for name in methods)
    return partial(direct.by_scorer, scorer=criterion), reads_members


def _by_loss(space: SearchSpace, name: str) -> Criterion:
    incremental, row_loss = _LOSSES[name]
    return incremental(space) if space.is_additive else direct.MeanLoss(space, row_loss)


def _kind(criterion: Any) -> str:
    """Tell a measure, a scorer and f(subset) apart, by the arguments they require."""
    named = isinstance(criterion, str) and criterion in MEASURES
    if named or isinstance(criterion, Measure):
        return "measure"
    if not callable(criterion):
        raise ValueError(
            f"Unknown criterion {criterion!r}. Choose 'auto', one of {list(_LOSSES)}, "
            f"a diversity measure {list(MEASURES)}, a name in "
            "sklearn.metrics.get_scorer_names(), a scorer, or a callable f(subset)."
        )
    parameters = inspect.signature(criterion).parameters.values()
    required = [
        p.name
        for p in parameters
        if p.default is p.empty
        and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    # The scorers of check_scoring take (estimator, *args).
    forwards = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    if (
        len(required) == 3
        or required[1:] == ["X"]
        or (required == ["estimator"] and forwards)
    ):
        return "scorer"
    if len(required) == 1:
        return "subset"
    # scikit-learn's metrics take one column of predictions, and not the members'.
    if len(required) == 2 and not criterion.__module__.startswith("sklearn."):
        return "measure"
    raise ValueError(
        f"The criterion {criterion!r} is neither a function of (subset), nor a "
        "diversity measure of (y_true, y_pred), nor a scorer of (estimator, X, y). "
        "Wrap a metric in sklearn.metrics.make_scorer, which says whether greater is "
        "better."
    )
