"""Turn the user's ``criterion`` into a way to build a :class:`Criterion`."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.metrics import get_scorer, get_scorer_names

from skdiversity.metrics import MEASURES
from skdiversity.scoring import DiversityScorer
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._search import direct
from skdiversity.selection._search.accuracy import Accuracy
from skdiversity.selection._search.brier import ProbaBrier, VoteBrier
from skdiversity.selection._search.criterion import Criterion
from skdiversity.selection._search.diversity import by_measure
from skdiversity.selection._search.log_loss import LogLoss

Factory = Callable[[Evidence], Criterion]


def _brier(evidence: Evidence) -> Criterion:
    probas = evidence.soft_outputs
    return VoteBrier(evidence) if probas is None else ProbaBrier(evidence, probas)


# Each loss twice: incrementally for a weighted sum, and row by row for other rules.
_LOSSES: dict[str, tuple[Factory, direct.RowLoss]] = {
    "accuracy": (Accuracy, direct.row_error),
    "brier": (_brier, direct.row_brier),
    "log_loss": (LogLoss, direct.row_log_loss),
}


def judges_diversity(criterion: Any) -> bool:
    """Tell if ``criterion`` compares members with each other, and so needs two."""
    # A stock scorer shows its response method only in its repr.
    shown = repr(criterion)
    stock = shown.startswith("make_scorer(") and "'predict_members" in shown
    return stock or _measure_name(criterion) is not None


def _measure_name(criterion: Any) -> str | None:
    """Return the diversity measure that ``criterion`` stands for, if it is one."""
    if isinstance(criterion, DiversityScorer):
        return criterion.measure
    if isinstance(criterion, str):
        return criterion if criterion in MEASURES else None
    return next((n for n, m in MEASURES.items() if m.function is criterion), None)


def criterion_factory(criterion: Any) -> Factory:
    """Return a function from evidence to ``criterion``, or refuse an unknown one."""
    if (measure := _measure_name(criterion)) is not None:
        return partial(by_measure, name=measure)
    if isinstance(criterion, str):
        if criterion in _LOSSES:
            return partial(_by_loss, name=criterion)
        if criterion in get_scorer_names():
            return partial(direct.by_scorer, scorer=get_scorer(criterion))
    elif callable(criterion):
        return _by_callable(criterion)
    raise ValueError(
        f"Unknown criterion {criterion!r}. Choose 'auto', one of {list(_LOSSES)}, a "
        f"diversity measure {list(MEASURES)}, a name in "
        "sklearn.metrics.get_scorer_names(), a scorer, or a callable f(subset)."
    )


def _by_loss(evidence: Evidence, name: str) -> Criterion:
    incremental, row_loss = _LOSSES[name]
    if evidence.is_additive:
        return incremental(evidence)
    return direct.MeanLoss(evidence, row_loss)


def _by_callable(function: Callable[..., Any]) -> Factory:
    """Tell f(subset) from a scorer, and both from a metric, by what they require."""
    parameters = inspect.signature(function).parameters.values()
    required = [
        p.name
        for p in parameters
        if p.default is p.empty
        and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    # The scorers of check_scoring take (estimator, *args).
    forwards = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    if (
        (required == ["estimator"] and forwards)
        or required[1:] == ["X"]
        or (len(required) == 3 and required[0][0] != "y")
    ):
        return partial(direct.by_scorer, scorer=function)
    if len(required) == 1:
        return partial(direct.Scored, score=function)
    raise ValueError(
        f"A callable criterion takes (subset), or (estimator, X, y) as a scorer does; "
        f"{function!r} takes ({', '.join(required)}). Wrap a metric of labels "
        "in sklearn.metrics.make_scorer, which says whether greater is better."
    )
