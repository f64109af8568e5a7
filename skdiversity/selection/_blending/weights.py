"""Blend models from their predictions alone."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from skdiversity._core.docs import shared_docs
from skdiversity._predictions import (
    Predictions,
    check_row_order,
    has_fractions,
    read_answers,
    read_numbers,
)
from skdiversity.scoring._shared import task_of
from skdiversity.selection._blending.search import Blender

DOCS = {
    "table": """
        y_true : array-like of shape (n_samples,)
            True class labels or regression targets.
        y_pred : array-like, frame or dict
            The models' held-out or out-of-fold predictions. With shape (n_samples,
            n_members), these are regression values or probabilities of the positive
            class. With shape (n_samples, n_members, n_classes), they are class
            probabilities. A dict maps each model's name to its predictions.
    """,
    "search": """
        scoring : str or callable, default=None
            The score to maximise, as a scikit-learn scorer or its name. The default is
            "neg_log_loss" for classification and "r2" for regression.
        method : str, default="greedy"
            "greedy" repeatedly adds the model that most improves the mean, with
            replacement. "exact" finds the optimal weights for log-loss, the Brier
            score, squared error or absolute error. "signed" also allows negative
            weights. It supports only the squared error of a regression, and is
            available in the functions but not in the estimators.
        max_members : int, default=None
            The maximum number of models with non-zero weight.
        n_steps : int, default=100
            The number of picks, counting repeats, at which the greedy search stops. The
            best blend seen up to then is kept.
        n_start : int or "auto", default=1
            The greedy search starts from this many of the best individual models.
            "auto" uses the number whose mean scores best.
        n_bags : int, default=1
            If greater than 1, the weights are averaged over this many searches, each on
            a random subset (a bag) of the models.
        bag_fraction : float, default=0.5
            The fraction of the models in each bag.
    """,
    "caruana": """
        The greedy search, its sorted start and its bags are our reading of the ensemble
        selection of Caruana, Niculescu-Mizil, Crew and Ksikes. The exact solvers are
        our own.
    """,
}
documented = shared_docs(**DOCS)


@documented
def blend_weights(
    y_true: ArrayLike,
    y_pred: Any,
    *,
    scoring: Any = None,
    method: str = "greedy",
    max_members: int | None = None,
    n_steps: int = 100,
    n_start: int | str = 1,
    n_bags: int = 1,
    bag_fraction: float = 0.5,
    rank: bool = False,
    pos_label: Any = None,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    random_state: Any = None,
) -> Any:
    """Find the weighted mean of several models' predictions that scores best.

    Read more in :doc:`/blending`.

    Parameters
    ----------
    $table
    $search
    rank : bool, default=False
        Whether to blend the ranks of each model's predictions, for binary
        classification. `y_pred` may then hold scores on any scale, and `scoring` must
        be "roc_auc" (the default) or "average_precision". The resulting weights must
        also be applied to ranks.
    pos_label : label, default=None
        The class whose probability a 2D `y_pred` holds. The default is the greater
        label. It does not change which class a scorer treats as positive.
    labels : array-like of shape (n_classes,), default=None
        The classes along the last axis of a 3D `y_pred`. The default is the sorted
        labels of `y_true`.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights.
    random_state : int, RandomState or None, default=None
        Controls the sampling of the bags. Nothing else is random.

    Returns
    -------
    ndarray of shape (n_members,), Series or dict
        Weights that sum to 1. They are returned by model name, as a Series if `y_pred`
        is a pandas frame, and as a dict if it is a polars frame or a dict.

    References
    ----------
    $caruana

    Examples
    --------
    >>> from skdiversity.selection import blend_weights
    >>> y = [1.0, 2.0, 3.0]
    >>> table = {"high": [2, 3, 4], "low": [-2, -1, 0], "wild": [9, 0, 9]}
    >>> blend_weights(y, table, scoring="neg_root_mean_squared_error")
    {'high': 0.75, 'low': 0.25, 'wild': 0.0}
    """
    blender, table, names = _prepare(**locals())
    weights = blender.weights(table)
    if hasattr(y_pred, "iloc"):
        import pandas as pd

        return pd.Series(weights, y_pred.columns, name="weight")
    return weights if names is None else dict(zip(names, weights.tolist(), strict=True))


@documented
def blend_gain(
    y_true: ArrayLike,
    y_pred: Any,
    *,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    **options: Any,
) -> Bunch:
    """Estimate what a blend gains over the best single model, on new rows.

    A blend's score on the predictions that its weights were fitted on is optimistic.
    This function therefore cross-validates: the weights and the best single model are
    both chosen on the training folds, and scored on the test fold.

    Parameters
    ----------
    $table
    cv : int, splitter or iterable of splits, default=5
        The cross-validation strategy. With an integer, the folds are stratified for
        classification, keep `groups` together, and are not shuffled.
    groups : array-like of shape (n_samples,), default=None
        Group labels, passed to `cv`.
    **options : dict
        Parameters of :func:`blend_weights`, such as ``scoring`` and ``sample_weight``.

    Returns
    -------
    Bunch
        ``blend_scores`` and ``single_scores`` have a score for each fold. ``gain`` is
        the mean of their differences, and ``standard_error`` comes from their spread.

    References
    ----------
    The estimate is our own.

    Examples
    --------
    >>> import numpy as np
    >>> from skdiversity.selection import blend_gain
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=1000)
    >>> result = blend_gain(y, y[:, None] + rng.normal(0, 0.5, (1000, 5)))
    >>> round(result.gain, 1)  # from an R² of 0.75 to 0.95
    0.2
    """
    check_row_order(y_true=y_true, y_pred=y_pred, groups=groups)
    blender, table, _ = _prepare(y_true, y_pred, **options)
    return blender.gain(table, cv, None if groups is None else np.asarray(groups))


def _prepare(
    y_true: Any,
    y_pred: Any,
    *,
    scoring: Any = None,
    rank: bool = False,
    pos_label: Any = None,
    labels: Any = None,
    sample_weight: Any = None,
    **search: Any,
) -> tuple[Blender, Predictions, list[Any] | None]:
    task = task_of(scoring)
    answers = read_answers(
        y_true,
        y_pred,
        labels=labels,
        regression=task == "values" or has_fractions(np.atleast_1d(y_true)),
        sample_weight=sample_weight,
    )
    table = read_numbers(
        y_true,
        answers,
        task,
        pos_label=pos_label,
        sample_weight=sample_weight,
        rank=rank,
    )
    blender = Blender("roc_auc" if rank and scoring is None else scoring, **search)
    if rank and blender.metric(table).kind not in ("roc_auc", "average_precision"):
        raise ValueError(
            "Ranks are not probabilities. With rank=True, use scoring='roc_auc' or "
            "'average_precision'."
        )
    return blender, table, answers.names
