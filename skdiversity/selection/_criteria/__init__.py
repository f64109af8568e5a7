"""Selection criteria: the loss of a subset, and of adding or removing each member."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from skdiversity._sklearn_compat import scorer_parts
from skdiversity.metrics import Measure
from skdiversity.metrics._shared import BY_TASK, REGISTRY, measure_for
from skdiversity.scoring import DiversityScorer
from skdiversity.scoring._shared import get_metrics, recognise
from skdiversity.selection._criteria import direct
from skdiversity.selection._criteria.accuracy import Accuracy
from skdiversity.selection._criteria.base import Criterion
from skdiversity.selection._criteria.brier import brier
from skdiversity.selection._criteria.confusion import Confusion
from skdiversity.selection._criteria.diversity import by_measure
from skdiversity.selection._criteria.log_loss import LogLoss
from skdiversity.selection._criteria.ranking import Ranking
from skdiversity.selection._criteria.regression import UnitFree, by_regression_metric
from skdiversity.selection._criteria.space import SearchSpace

Factory = Callable[[SearchSpace], Criterion]

_LOSSES = ("accuracy", "brier", "log_loss")


def get_criterion(criterion: Any, regression: bool = False) -> tuple[Factory, bool]:
    """Return a factory for the user's criterion, and whether it measures diversity."""
    factory, is_diversity = _factory(criterion, regression)
    if regression:
        return lambda space: UnitFree(factory(space)), is_diversity
    return factory, is_diversity


def _factory(criterion: Any, regression: bool) -> tuple[Factory, bool]:
    if isinstance(criterion, DiversityScorer):
        criterion = criterion.measure
    if isinstance(criterion, str) and criterion in _LOSSES:
        if regression:
            raise ValueError(
                f"criterion={criterion!r} is for classifiers, but the members are "
                "regressors. Use 'auto', or a scorer such as "
                "'neg_mean_absolute_error'."
            )
        return partial(_by_loss, name=criterion), False
    if isinstance(criterion, str) and criterion in get_scorer_names():
        criterion = get_scorer(criterion)
    kind = _kind(criterion, regression)
    if kind == "measure":
        return partial(by_measure, measure=measure_for(criterion, regression)), True
    if kind == "subset":
        return partial(direct.Scored, score=criterion), False
    methods = parts[3] if (parts := scorer_parts(criterion)) else ()
    reads_members = any(name.startswith("predict_members") for name in methods)
    return partial(_by_scorer, scorer=criterion), reads_members


def by_scoring(space: SearchSpace, scoring: Any, X: Any = None) -> Criterion:
    """Return the fastest criterion that ranks subsets like the first scoring metric."""
    given = space.predictions
    metric = get_metrics(
        scoring, given.y_true, given.classes, sample_weight=given.sample_weight, X=X
    )[0]
    if space.is_regression:
        build = by_regression_metric if space.guesses is None else direct.ByMetric
        return UnitFree(build(space, metric))
    kind = metric.kind
    if kind in ("roc_auc", "average_precision"):
        guess = np.ones((given.n_samples, given.n_classes))
        if np.isnan(metric(guess)):
            raise ValueError(
                f"{metric.name} is undefined because the rows used for selection lack "
                "a class. Select on more rows, so that every class is present, or use "
                "another metric."
            )
    if kind is None or not space.is_additive or space.guesses is not None:
        return direct.ByMetric(space, metric)
    if kind in ("roc_auc", "average_precision"):
        return Ranking(space, kind, metric.positive)
    if kind == "log_loss":
        return LogLoss(space, float(np.finfo(float).eps))  # as scikit-learn clips
    if kind == "brier":
        return brier(space)
    if kind == "accuracy" and space.threshold is None:
        return Accuracy(space)
    return Confusion(space, kind, metric.positive)


def _by_loss(space: SearchSpace, name: str) -> Criterion:
    if name == "accuracy":
        return by_scoring(space, name)
    if space.is_additive and space.guesses is None:
        return brier(space) if name == "brier" else LogLoss(space)
    row_loss = direct.row_brier if name == "brier" else direct.row_log_loss
    return direct.MeanLoss(space, row_loss)


def _by_scorer(space: SearchSpace, scorer: Any) -> Criterion:
    """Use the fast criterion for a known scorer, and call any other on each subset."""
    is_known = recognise(scorer, space.predictions.classes)[0] is not None
    return by_scoring(space, scorer) if is_known else direct.by_scorer(space, scorer)


def _kind(criterion: Any, regression: bool) -> str:
    """Distinguish a measure, a scorer and f(subset) by their required arguments."""
    named = isinstance(criterion, str) and criterion in REGISTRY
    if named or isinstance(criterion, Measure):
        return "measure"
    if not callable(criterion):
        names = ["auto", *(() if regression else _LOSSES)]
        raise ValueError(
            f"Unknown criterion {criterion!r}. Choose one of {names}, "
            f"a diversity measure {list(BY_TASK[regression])}, a name in "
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
    # scikit-learn's metrics take a single model's predictions, not one column per
    # member.
    if len(required) == 2 and not criterion.__module__.startswith("sklearn."):
        return "measure"
    raise ValueError(
        f"The criterion {criterion!r} is neither a function f(subset), a diversity "
        "measure f(y_true, y_pred), nor a scorer f(estimator, X, y). If it is a "
        "metric, wrap it in sklearn.metrics.make_scorer, which specifies whether "
        "greater is better."
    )
