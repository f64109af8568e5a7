"""Read an ensemble from a table of its members' labels, probabilities or values."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from skdiversity._core.labels import are_missing, as_array, as_labels, encode, keys
from skdiversity._core.validation import check_proba, check_weights, take_rows
from skdiversity._predictions import (
    VOTE_RULES,
    Predictions,
    as_reals,
    by_name,
    check_rule,
    filled,
    has_fractions,
    in_column_order,
    known_rows,
    read_answers,
    read_table,
    winners,
)
from skdiversity.inspection._ensemble import Ensemble, best_guess, check_names
from skdiversity.metrics import get_measure
from skdiversity.scoring._shared import task_of


def read_panel(
    y_true: Any,
    y_pred: Any,
    *,
    mask: Any,
    labels: Any,
    scoring: Any,
    sample_weight: Any,
    y_ensemble: Any,
    **options: Any,
) -> tuple[Ensemble, Ensemble | None]:
    """Return the ensemble on all rows, and on those that have a true label, if any."""
    task = task_of(scoring)
    answers = read_answers(
        y_true,
        y_pred,
        mask=mask,
        labels=labels,
        regression=task == "values",
        y_ensemble=y_ensemble,
        sample_weight=sample_weight,
    )
    read: Any = partial(read_predictions, scoring=scoring, **options)
    if y_true is not None and not (
        are_missing(as_array(y_true, "y_true", gaps=True)).any()
    ):
        whole = read(
            y_true, answers, y_ensemble=y_ensemble, sample_weight=sample_weight
        )
        return whole, whole
    values, mask = np.atleast_1d(answers.values), answers.mask
    known, truth = known_rows(y_true, len(values), "y_true")
    labelled, w = None, check_weights(sample_weight, len(values))
    if known.any():
        part = replace(answers, values=values[known], mask=take_rows(mask, known))
        labelled = read(
            truth,
            part,
            y_ensemble=take_rows(y_ensemble, known),
            sample_weight=take_rows(w, known),
        )
        task = "values" if labelled.is_regression else task
    elif values.ndim == 2 and has_fractions(
        said := values[... if mask is None else mask]
    ):
        said = as_reals(said, "y_pred")
        task = task if 0 <= said.min() <= said.max() <= 1 else "values"
    whole = read(None, answers, sample_weight=w, task=task, needs_y=False)
    return whole, labelled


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
    scoring: Any = None,
    measure: Any = None,
    labels: Any = None,
    sample_weight: Any = None,
    needs_y: bool = True,
    task: str | None = None,
) -> Ensemble:
    """Validate a table of predictions and its combination rule."""
    if y_true is None and needs_y:
        as_labels(y_true, "y_true")  # raises the usual error
    task = task or task_of(scoring)
    if measure is not None and get_measure(measure).output == "regression":
        task = "values"
    answers = read_answers(
        y_true,
        y_pred,
        mask=mask,
        labels=labels,
        regression=task == "values",
        sample_weight=sample_weight,
        y_ensemble=y_ensemble,
    )
    names, mask = answers.names if names is None else names, answers.mask
    given = read_table(
        y_true, answers, task, pos_label=pos_label, sample_weight=sample_weight
    )
    given.mask = None
    if mask is not None and not mask.all():
        given = _with_gaps(given, mask)
    predictions, size = given.without_zero_weights(), given.n_members
    regression = given.classes is None
    shown = None if names is None else check_names(names, size)
    if rule is None:
        vote = "plurality" if weights is None else "weighted_vote"
        rule = "mean" if given.has_proba or regression else vote
    weights = by_name(weights, answers.names or shown, "weights")
    weights = check_rule(rule, weights, size, regression)
    if not (given.has_proba or regression or rule in VOTE_RULES):
        raise ValueError(
            f"rule={rule!r} needs probabilities or values, and y_pred holds labels. "
            "Pass those, or use rule='plurality'. If the members are regressors, "
            "pass a scoring such as 'r2'."
        )
    if given.mask is not None and rule not in (*VOTE_RULES, "mean"):
        raise ValueError(
            f"rule={rule!r} does not support a mask here. Use a vote or 'mean'."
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


def _with_gaps(given: Predictions, mask: np.ndarray) -> Predictions:
    """Fill abstentions with the best constant prediction, and keep the mask."""
    if given.y_true is None:
        return replace(given, mask=mask)
    guess = best_guess(given)
    if given.kind == "label":
        guess = winners(guess).astype(given.values.dtype)
    return replace(given, values=filled(given.values, mask, guess), mask=mask)


def _own_answers(
    y_ensemble: Any, given: Predictions, pos_label: Any
) -> tuple[np.ndarray, Any]:
    """Validate ``y_ensemble``; return its codes or values, and any probabilities."""
    if given.classes is not None:
        y_ensemble = in_column_order(y_ensemble, keys(given.classes))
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
    if said.ndim == 1 and given.n_classes == 2 and has_fractions(said):
        positive = as_reals(said, "y_ensemble")
        said = np.column_stack([1 - positive, positive])
        said = said[:, ::-1] if pos_label == keys(given.classes)[0] else said
    if said.shape[1:] == (given.n_classes,) and given.n_classes > 1:
        check_proba(said, "y_ensemble")
        return winners(said, 0), said.astype(np.float64)
    return encode(
        as_labels(y_ensemble, "y_ensemble"), given.classes, "y_ensemble"
    ), proba
