"""Read an ensemble from a table of its members' labels, probabilities or values."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from skdiversity._core.labels import as_array, as_labels, encode, keys
from skdiversity._core.validation import check_proba
from skdiversity._predictions import (
    VOTE_RULES,
    Predictions,
    as_reals,
    check_predictions,
    check_rule,
    read_answers,
    winners,
)
from skdiversity._predictions._answers import filled, first_answer
from skdiversity.inspection._ensemble import Ensemble, best_guess, check_names
from skdiversity.metrics import get_measure
from skdiversity.selection._blend_table import read_table, scores_values


def read_predictions(
    y_true: Any,
    y_pred: Any,
    *,
    names: Any = None,
    rule: str | None = None,
    weights: Any = None,
    y_ensemble: Any = None,
    pos_label: Any = None,
    mask: Any = None,
    **options: Any,
) -> Ensemble:
    """Check a table, and how to combine it. The ``options`` are those of ``_read``."""
    if names is None:
        names = (
            y_pred if isinstance(y_pred, Mapping) else getattr(y_pred, "columns", None)
        )
    if mask is not None or isinstance(y_pred, Mapping):
        y_pred, mask = read_answers(y_pred, mask, "y_pred")
    if mask is not None:
        y_pred = filled(y_pred, mask, first_answer(y_pred, mask))
    given = _read(y_true, y_pred, pos_label, **options)
    if mask is not None and not mask.all():
        given = _with_gaps(given, mask)
    predictions, size = given.without_zero_weights(), given.n_members
    regression = given.classes is None
    if rule is None:
        vote = "plurality" if weights is None else "weighted_vote"
        rule = "mean" if given.has_proba or regression else vote
    weights = check_rule(rule, weights, size, regression)
    if not (given.has_proba or regression or rule in VOTE_RULES):
        raise ValueError(
            f"rule={rule!r} needs probabilities or values, and y_pred holds labels. "
            "Pass those, or use rule='plurality'. If the members are regressors, say "
            "so with a scoring such as 'r2'."
        )
    if given.mask is not None and rule not in (*VOTE_RULES, "mean"):
        raise ValueError(
            f"rule={rule!r} cannot go with a mask here. Use a vote or 'mean'."
        )

    @cache
    def combined() -> np.ndarray:
        said = predictions.combine(rule, weights)
        if predictions.mask is not None:
            says = predictions.mask if weights is None else predictions.mask * weights
            said[~says.any(axis=1)] = best_guess(predictions)
        return said

    w = given.sample_weight
    rows = slice(None) if w is None else w > 0
    ensemble = Ensemble(
        predictions=predictions,
        names=check_names(names, size),
        rule=rule,
        is_own_rule=True,
        weights=np.ones(size) if weights is None else weights,
        counts=np.ones(size, dtype=np.intp),
        predict=combined if regression else lambda: winners(combined()),
        predict_proba=None if regression else combined,
        given_weights=None if w is None else w[rows],
    )
    if y_ensemble is None:
        return ensemble
    said, proba = _own_answers(y_ensemble, given, pos_label)
    return replace(
        ensemble,
        is_own_rule=False,
        predict=lambda: said[rows],
        predict_proba=None if proba is None else lambda: proba[rows],
    )


def _read(
    y_true: Any,
    y_pred: Any,
    pos_label: Any,
    *,
    scoring: Any = None,
    measure: Any = None,
    labels: Any = None,
    sample_weight: Any = None,
    needs_y: bool = True,
) -> Predictions:
    """Whole numbers are labels, unless the ``scoring`` or ``measure`` is for values."""
    values = as_array(y_pred, "y_pred")
    options = {"labels": labels, "sample_weight": sample_weight}
    if y_true is None and needs_y:
        as_labels(y_true, "y_true")  # refuses it
    if (
        scores_values(scoring)
        or (measure is not None and get_measure(measure).output == "regression")
        or (
            values.ndim == 3
            and np.shape(y_true)[1:] == values.shape[2:] != (1,)
            and not _are_shares(values)
        )
    ):
        return check_predictions(y_true, values, regression=True, **options)
    if values.ndim == 2 and _has_fractions(values):
        if y_true is not None:
            return read_table(
                y_true, y_pred, scoring=scoring, pos_label=pos_label, **options
            )[0]
        values = as_reals(values, "y_pred")
        if values.min() < 0 or values.max() > 1:
            raise ValueError(
                "y_pred holds regression values, whose errors need y_true."
            )
        values = np.stack([1 - values, values], axis=2)
    y = None if y_true is None else as_labels(y_true, "y_true")
    return check_predictions(y, values, **options)


def _with_gaps(given: Predictions, mask: np.ndarray) -> Predictions:
    """Put the best guess in the gaps: that is what a member alone would leave there."""
    if given.y_true is None:
        return replace(given, mask=mask)
    guess = best_guess(given)
    if given.kind == "label":
        guess = winners(guess).astype(given.values.dtype)
    return replace(given, values=filled(given.values, mask, guess), mask=mask)


def _has_fractions(values: np.ndarray) -> bool:
    if values.dtype == object:  # as a frame with columns of several types gives
        return any(isinstance(v, float) and v % 1 > 0 for v in values[:1000].flat)
    return values.dtype.kind == "f" and bool((np.modf(values)[0] ** 2 > 0).any())


def _are_shares(values: np.ndarray) -> bool:
    return values.dtype.kind in "biuf" and np.allclose(values[:100].sum(axis=2), 1)


def _own_answers(
    y_ensemble: Any, given: Predictions, pos_label: Any
) -> tuple[np.ndarray, Any]:
    """Check an ensemble's answers; return codes or values, and any probabilities."""
    said, proba = np.atleast_1d(as_array(y_ensemble, "y_ensemble")), None
    if len(said) != given.n_samples:
        raise ValueError(
            f"y_ensemble has {len(said)} rows, and y_pred has {given.n_samples}. "
            "Pass the ensemble's prediction for each row."
        )
    if given.classes is None:
        if said.size != given.y_true.size:
            raise ValueError(
                f"y_ensemble has shape {said.shape}, and y_true {given.y_true.shape}. "
                "Pass one value for each target."
            )
        return as_reals(said, "y_ensemble").reshape(given.y_true.shape), None
    if said.ndim == 1 and given.n_classes == 2 and _has_fractions(said):
        positive = as_reals(said, "y_ensemble")
        said = np.column_stack([1 - positive, positive])
        said = said[:, ::-1] if pos_label == keys(given.classes)[0] else said
    if said.shape[1:] == (given.n_classes,) and given.n_classes > 1:
        check_proba(said, "y_ensemble")
        return winners(said, 0), said.astype(np.float64)
    return encode(
        as_labels(y_ensemble, "y_ensemble"), given.classes, "y_ensemble"
    ), proba
