"""Refit a final estimator, calibration or threshold after the members have changed."""

import copy
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import get_routing_for_object

from skdiversity._core.labels import encode
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_rows, check_weights
from skdiversity._core.warn import warn
from skdiversity._sklearn_compat import scorer_parts, with_model
from skdiversity.members._adapters import adapter_of
from skdiversity.members._class_prior import prior_factors
from skdiversity.members._wrappers import (
    check_response,
    is_calibrated,
    is_outdated,
    positive_class,
    wrap_all,
)

_FEW_ROWS = 10  # samples in the rarest class, below which we warn


def refit_outdated(
    members: Any, X: Any, y: Any, sample_weight: Any, mean_proba: Any = None
) -> Any:
    """Implement ``Members.refit``. A calibration matches ``mean_proba``, if given."""
    adapter = adapter_of(members.parent)
    rewrap = any(map(is_outdated, members.wrappers))
    if rewrap or adapter.is_outdated():
        rows = _inner_rows(members, X, y, sample_weight)
        if adapter.is_outdated():
            members = replace(members, parent=adapter.refit(rows))
        if rewrap:
            rows = replace(rows, y=members.classes[rows.y])
            fitted = _refit_wrappers(members.wrappers, members._bare, rows, mean_proba)
            members = replace(members, wrappers=fitted)
    members._combiner(None)  # Fail now if a threshold's response method is missing.
    return members


def _inner_rows(members: Any, X: Any, y: Any, sample_weight: Any) -> Rows:
    X, y = check_rows(X, y, regression=members.is_regression)
    weights = check_weights(sample_weight, len(y))
    if members.is_regression:
        return Rows(members._inputs.for_ensemble(X), members._inner_target(y), weights)
    codes = encode(y, members.classes, "y").astype(np.intp)
    if not (totals := np.bincount(codes, weights, len(members.classes))).all():
        raise ValueError(
            "A pruned pool refits its final estimator, calibration or threshold on the "
            "validation rows, but they lack a class, "
            f"{members.classes.tolist()[totals.argmin()]!r}. Use a validation set that "
            "contains every class or, for stacking, set combiner='mean'."
        )
    return Rows(members._inputs.for_ensemble(X), codes, weights)


def _refit_wrappers(
    wrappers: list[Any], bare: Any, rows: Rows, mean_proba: Any
) -> list[Any]:
    """Fit the outdated wrappers, from the inside out."""
    if (fewest := np.unique(rows.y, return_counts=True)[1].min()) < _FEW_ROWS:
        warn(
            f"The pool's threshold or calibration is refitted on {fewest} rows of its "
            "rarest class, and will be noisy. Pass more data, or increase the "
            "validation parameter."
        )
    inner: list[Any] = []
    for wrapper in reversed(wrappers):
        if is_outdated(wrapper):
            model = wrap_all(inner, bare)
            if is_calibrated([wrapper]):
                wrapper = _calibrate(wrapper, model, rows, mean_proba)
            else:
                wrapper = _tune(wrapper, model, rows)
            wrapper = with_model(wrapper, None)
        inner.insert(0, wrapper)
    return inner


def _calibrate(wrapper: Any, model: Any, rows: Rows, mean_proba: Any) -> Any:
    everything = np.arange(len(rows.y))
    fresh = clone(wrapper).set_params(
        estimator=_Frozen(model), cv=[(everything, everything)], n_jobs=None
    )
    with config_context(enable_metadata_routing=False):
        fresh.fit(rows.X, rows.y, sample_weight=rows.weights)
        if mean_proba is not None:
            given = np.ones(len(rows.y)) if rows.weights is None else rows.weights
            factors = prior_factors(fresh.predict_proba(rows.X), given, mean_proba)
            weights = given * factors[encode(rows.y, model.classes_)]
            weights *= given.sum() / weights.sum()
            fresh.fit(rows.X, rows.y, sample_weight=weights)
    return fresh.set_params(cv=wrapper.cv, n_jobs=wrapper.n_jobs)


class _Frozen(FrozenEstimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "_Frozen":
        """Accept ``sample_weight``, so the calibration does not warn it is ignored."""
        return self


def _tune(wrapper: Any, model: Any, rows: Rows) -> Any:
    check_response(wrapper, model)
    scorer = copy.deepcopy(check_scoring(model, wrapper.scoring))
    requests = get_routing_for_object(scorer).score.requests
    tuned = copy.copy(wrapper)
    if needed := [k for k, asked in requests.items() if asked and k != "sample_weight"]:
        raise ValueError(
            "The pool's threshold must be tuned again for the selected members, but "
            f"its scorer needs {needed}, which cannot be passed to it. Put the "
            "TunedThresholdClassifierCV around the selector, not around its pool."
        )
    fresh = clone(wrapper).set_params(estimator=model, cv="prefit", refit=False)
    fresh.set_params(
        scoring=scorer, n_jobs=None, thresholds=_thresholds(wrapper, model, rows.X)
    )
    parts = scorer_parts(scorer)
    takes_weights = parts and "sample_weight" in signature(parts[0]).parameters
    declines = requests.get("sample_weight") is False
    with config_context(enable_metadata_routing=True):
        if rows.weights is not None and takes_weights and not declines:
            scorer.set_score_request(sample_weight=True)
            fresh.fit(rows.X, rows.y, sample_weight=rows.weights)
        else:
            fresh.fit(rows.X, rows.y)
    for name in {"best_threshold_", "best_score_", "cv_results_"} & vars(fresh).keys():
        setattr(tuned, name, getattr(fresh, name))
    return tuned


def _thresholds(wrapper: Any, model: Any, X: Any) -> Any:
    """Return candidate thresholds: midpoints of the distinct scores, if they are few.

    A small ensemble of trees gives few distinct scores. On an evenly spaced grid,
    scikit-learn interpolates the metric between them, and may choose a threshold just
    past the best score.
    """
    if np.ndim(wrapper.thresholds):
        return wrapper.thresholds
    sign = 1 if positive_class(wrapper, model.classes_) else -1
    if wrapper.response_method != "decision_function" and hasattr(
        model, "predict_proba"
    ):
        scores = model.predict_proba(X)[:, max(sign, 0)]
    else:
        scores = sign * model.decision_function(X)
    levels = np.unique(scores.round(12))
    if len(levels) > wrapper.thresholds:
        return wrapper.thresholds
    # The first threshold classifies every sample as positive.
    return np.r_[levels[0] - 1, (levels[1:] + levels[:-1]) / 2, levels[-1]]
