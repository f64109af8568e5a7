"""The ensemble that a report or a display examines, from an estimator or a table."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from skdiversity._core.labels import as_array, as_labels, encode
from skdiversity._core.memory import check_fits
from skdiversity._core.validation import (
    as_rows,
    check_proba,
    check_rows,
    check_weights,
    count_rows,
    take_rows,
)
from skdiversity._predictions import (
    TIE_TOLERANCE,
    VOTE_RULES,
    Predictions,
    check_predictions,
    check_rule,
    winners,
)
from skdiversity.members import get_members
from skdiversity.members._adapters import adapter_of
from skdiversity.members._wrappers import (
    decision_threshold,
    fitted_wrappers,
    is_calibrated,
)
from skdiversity.metrics import Measure
from skdiversity.metrics._measure import measure_matrix


@dataclass(kw_only=True)
class Ensemble:
    """The members' predictions on the rows of positive weight, and how they combine.

    ``rule`` only stands in for the ensemble's own if ``is_own_rule`` is False.
    """

    predictions: Predictions
    names: list[str]
    rule: str
    is_own_rule: bool
    weights: np.ndarray  # of the members, times their ``counts``
    counts: np.ndarray
    predict: Callable[[], np.ndarray]  # the ensemble's own answers, as codes
    predict_proba: Callable[[], np.ndarray] | None
    threshold: float | None = None  # the second class's share that wins, of two
    X: Any = None

    @property
    def has_proba(self) -> bool:
        """Whether both the members and the ensemble give probabilities."""
        return self.predictions.has_proba and self.predict_proba is not None

    def combined(self) -> Predictions:
        """Return the ensemble's own answers, as a table of one column."""
        proba = self.predict_proba
        return Predictions(
            self.predict()[:, None],
            self.predictions.classes,
            read_proba=None if proba is None else lambda rows: proba()[rows, None],
        )

    def decide(self, shares: np.ndarray) -> np.ndarray:
        """Return the class that wins along the last axis."""
        if self.threshold is None:
            return winners(shares)
        return (shares[..., 1] >= self.threshold - TIE_TOLERANCE / 2).astype(np.uint8)

    def with_proba(self) -> "Ensemble":
        """Read the members' probabilities once, for scores that need them all."""
        p = self.predictions
        check_fits(
            (p.n_samples, p.n_members, p.n_classes),
            24,
            "Scoring the members' probabilities",
            "Pass a sample of the rows, or a scoring that reads labels.",
        )
        return replace(self, predictions=p.with_proba())


def read_estimator(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    n_jobs: int | None,
    *,
    needs_y: bool = True,
) -> Ensemble:
    """Run a fitted ensemble's members on X."""
    members = get_members(estimator)
    if len(members) < 2:
        raise ValueError(
            "This ensemble has one member, and diversity needs at least two. "
            "(Boosting stops at a member that makes no training error.)"
        )
    X, y = (as_rows(X), None) if y is None and not needs_y else check_rows(X, y)
    w = check_weights(sample_weight, count_rows(X))
    if w is not None and not w.all():
        X, y, w = (take_rows(part, np.flatnonzero(w)) for part in (X, y, w))
    predictions = members.predictions(X, y, w, n_jobs=n_jobs).without_zero_weights()
    # This refuses labels that cannot be the members', such as their codes.
    check_predictions(
        y, members.classes[predictions.codes[:, :2]], labels=members.classes
    )
    has_threshold = any(
        not is_calibrated([w]) for w in fitted_wrappers(members.wrappers)
    )
    threshold = decision_threshold(members, X) if has_threshold else None
    # Of all that can follow the rule, only a threshold applies to any subset as it is.
    is_thresholded = threshold is not None and not is_calibrated(members.wrappers)
    proba = cache(lambda: members.predict_proba(X, n_jobs=n_jobs))
    ensemble = Ensemble(
        predictions=predictions,
        names=[str(name) for name in members.names],
        rule=members.rule,
        is_own_rule=members.follows_rule
        or (is_thresholded and adapter_of(members.parent).follows_rule),
        weights=members.total_weights,
        counts=members.counts,
        predict=cache(
            lambda: encode(members.predict(X, n_jobs=n_jobs), members.classes)
        ),
        predict_proba=proba if members.combines_proba else None,
        threshold=threshold,
        X=X,
    )
    if threshold is not None and members.needs_proba:
        votes = [
            ensemble.decide(predictions.proba(rows)) for rows in predictions.chunks()
        ]
        ensemble.predictions = replace(predictions, values=np.concatenate(votes))
    return ensemble


def read_predictions(
    y_true: Any,
    y_pred: Any,
    *,
    names: Any = None,
    rule: str | None = None,
    weights: Any = None,
    y_ensemble: Any = None,
    needs_y: bool = True,
    **options: Any,
) -> Ensemble:
    """Check the members' labels, or their probabilities."""
    y = as_labels(y_true, "y_true") if needs_y else y_true
    given = check_predictions(y, y_pred, **options)
    predictions, size = given.without_zero_weights(), given.n_members
    if rule is None:
        vote = "plurality" if weights is None else "weighted_vote"
        rule = "mean" if given.has_proba else vote
    weights = check_rule(rule, weights, size)
    if not given.has_proba and rule not in VOTE_RULES:
        raise ValueError(
            f"rule={rule!r} needs probabilities of shape (n_samples, n_members, "
            "n_classes). Pass those, or use rule='plurality'."
        )
    if names is None:
        names = getattr(y_pred, "columns", None)
    shares = cache(lambda: predictions.combine(rule, weights))
    ensemble = Ensemble(
        predictions=predictions,
        names=check_names(names, size),
        rule=rule,
        is_own_rule=True,
        weights=np.ones(size) if weights is None else weights,
        counts=np.ones(size, dtype=np.intp),
        predict=lambda: winners(shares(), 0),
        predict_proba=shares,
    )
    if y_ensemble is None:
        return ensemble
    codes, proba = _own_answers(y_ensemble, given)
    rows = slice(None) if given.sample_weight is None else given.sample_weight > 0
    return replace(
        ensemble,
        is_own_rule=False,
        predict=lambda: codes[rows],
        predict_proba=None if proba is None else lambda: proba[rows],
    )


def _own_answers(y_ensemble: Any, given: Predictions) -> tuple[np.ndarray, Any]:
    """Check an ensemble's labels or probabilities; return codes, and any of those."""
    values, proba = as_array(y_ensemble, "y_ensemble"), None
    if values.shape[1:] == (given.n_classes,) and given.n_classes > 1:
        check_proba(values, "y_ensemble")
        codes, proba = winners(values, 0), values.astype(np.float64)
    else:
        codes = encode(as_labels(y_ensemble, "y_ensemble"), given.classes, "y_ensemble")
    if len(codes) != given.n_samples:
        raise ValueError(
            f"y_ensemble has {len(codes)} rows, and y_pred has {given.n_samples}. "
            "Pass the ensemble's prediction for each row."
        )
    return codes, proba


def check_pairs_fit(ensemble: Ensemble) -> None:
    """Refuse an ensemble with too many pairs to draw."""
    shape = (len(ensemble.names),) * 2
    check_fits(shape, 100, "A picture of all pairs", "Draw a sample of the members.")


def pair_matrix(ensemble: Ensemble, measure: Measure, n_jobs: int | None) -> np.ndarray:
    """Compute the measure that a display draws for each pair of members."""
    check_pairs_fit(ensemble)
    p = ensemble.predictions
    n_constant = (p.codes == p.codes[0]).all(axis=0).sum()
    if p.has_proba and measure.output != "proba" and 2 * n_constant > p.n_members:
        warnings.warn(
            f"{n_constant:,} of the {p.n_members:,} members give one label for every "
            f"row, so {measure.name} shows little. Compare their probabilities, with "
            "measure='proba_correlation'.",
            stacklevel=4,
        )
    return measure_matrix(measure, p, n_jobs)


def check_names(names: Any, count: int) -> list[str]:
    """Return one string for each of ``count`` things; by default their positions."""
    listed = [str(name) for name in (range(count) if names is None else names)]
    if isinstance(names, str) or len(listed) != count:
        raise ValueError(f"names must be a list of {count} names; got {names!r}.")
    return listed


def check_square(matrix: Any, name: str, size: int | None = None) -> np.ndarray:
    """Return a symmetric matrix over at least two members, as floats."""
    values = np.asarray(matrix, dtype=np.float64)
    side = max(2, len(np.atleast_1d(values))) if size is None else size
    if values.shape != (side, side):
        raise ValueError(f"{name} has shape {values.shape}, expected {(side, side)}.")
    if not np.allclose(values, values.T):
        raise ValueError(f"{name} must be symmetric and hold no NaN.")
    return values
