"""The ensemble that a report or a display examines, from an estimator or a table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdiversity._core.labels import as_labels, encode
from skdiversity._core.memory import check_fits
from skdiversity._core.validation import (
    as_rows,
    check_rows,
    check_weights,
    count_rows,
    take_rows,
)
from skdiversity._predictions import (
    VOTE_RULES,
    Predictions,
    check_predictions,
    check_rule,
    winners,
)
from skdiversity.members import get_members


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
    X: Any = None

    def mean(self, values: np.ndarray) -> Any:
        """Average over the rows, without a float copy of ``values``."""
        w = self.predictions.sample_weight
        if w is None:
            return values.mean(axis=0)
        return np.minimum(np.einsum("i,i...->...", w, values) / w.sum(), values.max())

    def member_accuracy(self) -> np.ndarray:
        return self.mean(~self.predictions.wrong)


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
    return Ensemble(
        predictions=predictions,
        names=[str(name) for name in members.names],
        rule=members.rule,
        is_own_rule=not hasattr(members.parent, "final_estimator_"),
        weights=members.total_weights,
        counts=members.counts,
        predict=lambda: encode(members.predict(X, n_jobs=n_jobs), members.classes),
        X=X,
    )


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
    ensemble = Ensemble(
        predictions=predictions,
        names=check_names(names, size),
        rule=rule,
        is_own_rule=True,
        weights=np.ones(size) if weights is None else weights,
        counts=np.ones(size, dtype=np.intp),
        predict=lambda: winners(predictions.combine(rule, weights), 0),
    )
    if y_ensemble is None:
        return ensemble
    codes = encode(as_labels(y_ensemble, "y_ensemble"), given.classes, "y_ensemble")
    if len(codes) != given.n_samples:
        raise ValueError(
            f"y_ensemble has {len(codes)} rows, and y_pred has {given.n_samples}. "
            "Pass the ensemble's prediction for each row."
        )
    if given.sample_weight is not None:
        codes = codes[given.sample_weight > 0]
    return replace(ensemble, is_own_rule=False, predict=lambda: codes)


def check_pairs_fit(ensemble: Ensemble) -> None:
    """Refuse an ensemble with too many pairs to draw."""
    shape = (len(ensemble.names),) * 2
    check_fits(shape, 100, "A picture of all pairs", "Draw a sample of the members.")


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
