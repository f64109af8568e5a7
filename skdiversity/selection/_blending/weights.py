"""Blend models of which there are only the predictions."""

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
            The labels or targets.
        y_pred : array-like, frame or dict
            What the models predicted for rows that they did not learn from. Of shape
            (n_samples, n_members): the probability of the positive class, or values.
            Of shape (n_samples, n_members, n_classes): class probabilities. A dict
            holds each model's predictions under its name.
    """,
    "search": """
        scoring : str or callable, default=None
            The score to raise, as scikit-learn names it. By default "neg_log_loss" for
            classes, and "r2" for values.
        method : str, default="greedy"
            "greedy" adds, step by step, the model that helps the mean most, and a model
            may be added again. "exact" finds the best weights for log-loss, the Brier
            score, squared error or absolute error. "signed", for tables only, also
            allows negative weights, for a regression's squared error.
        max_members : int, default=None
            The most models that get weight.
        n_steps : int, default=100
            The size at which the greedy search ends. The best blend so far is kept.
        n_start : int or "auto", default=1
            It starts from this many of the best single models; with "auto", from as
            many as have the best mean.
        n_bags : int, default=1
            If over 1, the weights are the mean of this many searches, each among a
            random part of the models.
        bag_fraction : float, default=0.5
            The share of the models in a bag.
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
        Whether to blend each model's ranks of the rows, for two classes. The table may
        then hold scores on any scale, and `scoring` is "roc_auc", the default, or
        "average_precision". Apply the weights to ranks too.
    pos_label : label, default=None
        The class whose probability a table with two axes holds. By default, the
        greater label. It does not change which class a scorer takes as positive.
    labels : array-like of shape (n_classes,), default=None
        The classes along a third axis. By default, those of `y_true`, sorted.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.
    random_state : int, RandomState or None, default=None
        Draws the bags. Nothing else is random.

    Returns
    -------
    ndarray of shape (n_members,), Series or dict
        Weights that sum to 1. They come by name for a pandas frame, as a Series, and
        for a polars frame or a dict, as a dict.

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

    A blend's score on its own table is too high. Here the weights and the best model
    are both chosen on some folds of the table, and scored on another.

    Parameters
    ----------
    $table
    cv : int, splitter or iterable of splits, default=5
        How to split the table's rows. A number of folds is stratified for classes,
        keeps `groups` whole, and is not shuffled.
    groups : array-like of shape (n_samples,), default=None
        The rows' groups.
    **options : dict
        Those of :func:`blend_weights`, such as ``scoring`` and ``sample_weight``.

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
