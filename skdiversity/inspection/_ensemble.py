"""The ensemble that a report or a display examines."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor

from skdiversity._core.labels import encode, keys
from skdiversity._core.memory import check_fits
from skdiversity._core.validation import (
    as_rows,
    check_rows,
    check_weights,
    count_rows,
    take_rows,
)
from skdiversity._core.warn import warn
from skdiversity._predictions import (
    TIE_TOLERANCE,
    Predictions,
    as_models_of_y,
    check_predictions,
    winners,
)
from skdiversity.members import Members, get_members
from skdiversity.members._shared import (
    adapter_of,
    decision_threshold,
    fitted_wrappers,
    is_calibrated,
    unwrap,
    up_to_ensemble,
    why_seen,
)
from skdiversity.members._shared import measure_of as measure_of_members
from skdiversity.metrics import Measure
from skdiversity.metrics._shared import measure_for, measure_matrix


@dataclass(kw_only=True)
class Ensemble:
    """The members' predictions on the rows of positive weight, and how they combine.

    If ``is_own_rule`` is False, as for a stack, ``rule`` only approximates the
    ensemble's combiner, and is used to score subsets of the members.
    """

    predictions: Predictions
    names: list[str]
    rule: str
    is_own_rule: bool
    weights: np.ndarray  # of the members, times their ``counts``
    counts: np.ndarray
    predict: Callable[[], np.ndarray]  # the ensemble's class codes or values
    predict_proba: Callable[[], np.ndarray] | None
    threshold: float | None = None  # on the probability of the second of two classes
    X: Any = None
    given_weights: np.ndarray | None = None  # of the rows, on the user's own scale
    members: Members | None = None  # None if there are only predictions
    is_pruned: bool = False  # whether a selector chose the members

    @property
    def has_rounds(self) -> bool:
        """Whether the members are rounds of gradient boosting."""
        return self.members is not None and self.members.boosting == "gradient"

    def as_models(self) -> "Ensemble":
        """Treat each boosting round as a model of y, as the selectors do."""
        p = self.predictions
        if not self.has_rounds:
            return self
        p = as_models_of_y(p) if self.is_regression else replace(p, read_proba=None)
        return replace(self, predictions=p)

    @property
    def is_regression(self) -> bool:
        return self.predictions.classes is None

    @property
    def has_proba(self) -> bool:
        """Whether both the members and the ensemble give probabilities."""
        return self.predictions.has_proba and self.predict_proba is not None

    def combined(self) -> Predictions:
        """Return the ensemble's own predictions, as a table of one column."""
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
        """Load the members' probabilities once, for scores that need them all."""
        p = self.predictions
        check_fits(
            (p.n_samples, p.n_members, p.n_classes),
            24,
            "Scoring the members' probabilities",
            "Pass a sample of the rows, or a scoring that needs only labels.",
        )
        return replace(self, predictions=p.with_proba())


def outputs(predictions: Predictions, rows: Any = slice(None)) -> np.ndarray:
    """Return the members' probabilities or values, always with three axes."""
    if predictions.classes is None:
        return np.atleast_3d(predictions.values[rows])
    return predictions.proba(rows)


def best_guess(predictions: Predictions) -> np.ndarray:
    """Return the best constant prediction: the class priors, or the mean target."""
    p = predictions
    if p.classes is None:
        return np.atleast_1d(p.row_weights @ p.y_true)
    shares = np.bincount(p.truth, p.row_weights, p.n_classes)[: p.n_classes]
    return shares / shares.sum() if shares.any() else np.ones_like(shares) / len(shares)


def constant_guess(predictions: Predictions) -> Predictions:
    """Return a table of one column that predicts ``best_guess`` on every row."""
    guess = best_guess(predictions)
    same = np.broadcast_to(guess, (predictions.n_samples, 1, len(guess)))
    if predictions.classes is None:
        return Predictions(same if len(guess) > 1 else same[..., 0], None)
    codes = np.full((len(same), 1), winners(guess))
    return Predictions(codes, predictions.classes, read_proba=same.__getitem__)


def read_estimator(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    n_jobs: int | None,
    *,
    needs_y: bool = True,
) -> Ensemble:
    """Run a fitted ensemble's members on X.

    If later steps of a Pipeline predict from the members, they are its combiner.
    """
    members = get_members(head := up_to_ensemble(estimator))
    if len(members) < 2:
        raise ValueError(
            "This ensemble has one member, and diversity needs at least two."
            + _why_one_member(unwrap(head)[1])
        )
    if y is None and not needs_y:
        X = as_rows(X)
    else:
        X, y = check_rows(X, y, regression=members.is_regression)
    w = check_weights(sample_weight, count_rows(X))
    if w is not None and not w.all():
        X, y, w = (take_rows(part, np.flatnonzero(w)) for part in (X, y, w))
    predictions = members.predictions(X, y, w, n_jobs=n_jobs).without_zero_weights()
    # Reject a y that cannot hold the members' labels, such as their encoded form.
    if not members.is_regression:
        said = members.classes[predictions.codes[:, :2]]
        check_predictions(y, said, labels=members.classes)
    has_threshold = any(
        not is_calibrated([w]) for w in fitted_wrappers(members.wrappers)
    )
    threshold = decision_threshold(members, X) if has_threshold else None
    # A threshold applies to any subset of members unchanged; a calibration does not.
    is_thresholded = threshold is not None and not is_calibrated(members.wrappers)
    proba = cache(lambda: members.predict_proba(X, n_jobs=n_jobs))

    def predict() -> np.ndarray:
        said = members.predict(X, n_jobs=n_jobs)
        return said if members.is_regression else encode(said, members.classes)

    ensemble = Ensemble(
        predictions=predictions,
        names=[str(name) for name in members.names],
        rule=members.rule,
        is_own_rule=members.follows_rule
        or (is_thresholded and adapter_of(members.parent).follows_rule),
        weights=members.total_weights,
        counts=members.counts,
        predict=cache(predict),
        predict_proba=proba if members.combines_proba else None,
        threshold=threshold,
        X=X,
        given_weights=w,
        members=members,
        is_pruned=hasattr(unwrap(head)[1], "selected_"),
    )
    if head is not estimator and _predicts_like(estimator, members):
        ensemble = _combined_by(estimator, ensemble)
    if threshold is not None and members.needs_proba:
        votes = [
            ensemble.decide(predictions.proba(rows)) for rows in predictions.chunks()
        ]
        ensemble.predictions = replace(predictions, values=np.concatenate(votes))
    return ensemble


def warn_if_seen(estimator: Any, ensemble: Ensemble) -> str | None:
    """Warn if the rows look like the members' training rows, and return the text."""
    given = ensemble.predictions
    votes = given.values if ensemble.threshold is None else None  # as they were fitted
    if not (
        why := why_seen(up_to_ensemble(estimator), ensemble.X, given.y_true, votes)
    ):
        return None
    warning = (
        f"These rows look like the members' training rows: {why}. Scores would be "
        "too optimistic, so they are NaN, and diversity may differ on new data."
    )
    warn(warning)
    return warning


def answers_enough(predictions: Predictions) -> np.ndarray:
    """Flag the members that answer at least half as many rows as the most active one.

    The others cannot replace the ensemble, however accurate their few answers are.
    """
    if predictions.mask is None:
        return np.ones(predictions.n_members, bool)
    coverage = (predictions.row_weights @ predictions.mask).round(12)
    return 2 * coverage >= coverage.max() - 1e-9


def _why_one_member(model: Any) -> str:
    if isinstance(model, AdaBoostClassifier | AdaBoostRegressor):
        return " Boosting stops at a member that makes no training error."
    if hasattr(model, "selected_") or hasattr(model, "weights_"):
        return " Examine the models that it chose from, as a list or an ensemble."
    return ""


def _predicts_like(pipeline: Any, members: Members) -> bool:
    """Return whether a Pipeline's last step predicts the members' target."""
    if members.is_regression:
        return is_regressor(pipeline)
    return is_classifier(pipeline) and set(keys(pipeline.classes_)) == set(
        keys(members.classes)
    )


def _combined_by(pipeline: Any, ensemble: Ensemble) -> Ensemble:
    """Use the whole Pipeline's predictions as the ensemble's."""
    X, p = ensemble.X, ensemble.predictions

    def predict() -> np.ndarray:
        said = np.asarray(pipeline.predict(X))
        if p.classes is None:
            return said.reshape(p.values[:, 0].shape)
        return encode(said, p.classes)

    def predict_proba() -> np.ndarray:
        columns = encode(p.classes, pipeline.classes_)
        return np.asarray(pipeline.predict_proba(X))[:, columns]

    has_proba = hasattr(pipeline, "predict_proba")
    return replace(
        ensemble,
        is_own_rule=False,
        predict=cache(predict),
        predict_proba=cache(predict_proba) if has_proba else None,
    )


def check_pairs_fit(ensemble: Ensemble) -> None:
    """Refuse an ensemble with too many pairs to draw."""
    shape = (len(ensemble.names),) * 2
    check_fits(shape, 100, "A plot of all pairs", "Plot a sample of the members.")


def measure_of(ensemble: Ensemble, measure: Any, default: str) -> Measure:
    """Look up a display's measure. For regressors, ``default`` is a correlation."""
    if ensemble.is_regression and measure == default:
        measure = "value_correlation" if ensemble.has_rounds else "error_correlation"
    if ensemble.has_rounds:
        return measure_of_members(cast(Members, ensemble.members), measure)
    return measure_for(measure, ensemble.is_regression)


def pair_matrix(ensemble: Ensemble, measure: Measure, n_jobs: int | None) -> np.ndarray:
    """Compute the measure that a display draws for each pair of members."""
    check_pairs_fit(ensemble)
    if measure.output != "proba":
        warn_if_labels_say_little(ensemble, "measure='proba_correlation'")
    return all_pairs(measure, ensemble.predictions, n_jobs)


def all_pairs(measure: Measure, p: Predictions, n_jobs: int | None) -> np.ndarray:
    """Return a measure's matrix, with NaN for a pair that answered no common row."""
    return measure_matrix(measure, p, n_jobs, "convention" if p.mask is None else "nan")


def warn_if_labels_say_little(ensemble: Ensemble, fix: str) -> None:
    p = ensemble.predictions
    if (
        p.has_proba
        and p.mask is None
        and 2 * (n := (p.codes == p.codes[0]).all(0).sum()) > p.n_members
    ):
        warn(
            f"{n:,} of the {p.n_members:,} members predict one label on every row, so "
            f"labels are uninformative. Compare their probabilities with {fix}."
        )


def are_named(names: list[str]) -> bool:
    """Return whether members have names, in which case their order is arbitrary."""
    return not all(map(str.isdigit, names))


def tie_order(names: list[str]) -> np.ndarray:
    """Return the order in which members win ties: by name, or else by position."""
    return (
        np.argsort(names, kind="stable") if are_named(names) else np.arange(len(names))
    )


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
    if not np.allclose(values, values.T, equal_nan=True):
        raise ValueError(f"{name} must be symmetric.")
    return values
