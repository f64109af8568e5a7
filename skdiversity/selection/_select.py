"""Select members from their predictions alone, with a search and a criterion."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer_names

from skdiversity._core.labels import as_array, as_labels
from skdiversity._core.validation import (
    check_count,
    check_flag,
    check_n_members,
    check_option,
    check_weights,
)
from skdiversity._predictions import (
    RULES,
    VALUE_RULES,
    VOTE_RULES,
    Predictions,
    by_name,
    check_predictions,
    check_rule,
    has_fractions,
    names_of,
    read_answers,
    read_classes,
)
from skdiversity.scoring._shared import task_of
from skdiversity.selection._costs import check_budget
from skdiversity.selection._criteria.gaps import (
    chance_guesses,
    first_strangers,
    looks_drawn,
)
from skdiversity.selection._criteria.space import SearchSpace
from skdiversity.selection._docs import with_shared_docs
from skdiversity.selection._search import Method


@with_shared_docs
def select_members(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    n_members: int | float | None = None,
    *,
    costs: ArrayLike | None = None,
    budget: float | None = None,
    search: str = "forward",
    criterion: Any = "auto",
    scoring: Any = None,
    search_params: Mapping[str, Any] | None = None,
    rule: str = "auto",
    member_weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    regression: bool = False,
    mask: ArrayLike | None = None,
    out_of_bag: bool | str = "auto",
    kinds: ArrayLike | None = None,
    genotypes: ArrayLike | None = None,
    distributions: ArrayLike | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> np.ndarray:
    """Select members of a pool from their predictions, with a search and a criterion.

    :ref:`searches` describes each search and criterion, and the rule for ties.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples, pool_size) or \
            (n_samples, pool_size, n_classes)
        The members' predicted labels or class probabilities.
    n_members : int, float or None, default=None
        The number of members to select, a fraction of the pool, or None to use the
        search's own stopping rule. With ``search="replacement"``, repeats are counted,
        so it may exceed the pool's size. With a `budget`, it is the maximum number of
        members.
    costs : array-like of shape (pool_size,), Series or dict, default=None
        The cost of each member, in any unit. If the members have names, a Series or
        dict is matched by name.
    budget : float, default=None
        The maximum total cost of the selected members. Part of the budget is left
        unused if spending it would not help. Requires the default `search`; see
        :ref:`panel_budget`.
    search : str, default="forward"
        "best", "best_in_class", "forward", "backward", "backfitting", "replacement",
        "tabu", "clustering" or "genotype"; or an ordering, which takes no criterion:
        "early_stopping", "kl", "complementariness", "margin_distance", "orientation"
        or "drep".
    criterion : str or callable, default="auto"
        What the search optimises: "accuracy", "brier", "log_loss", a diversity measure
        (including your own ``f(y_true, y_pred)``), a scikit-learn scorer or its name,
        or a callable ``f(subset)`` for which greater is better. "auto" means the Brier
        score for the greedy searches and tabu, accuracy for other searches, and R² for
        regression. Under a `budget`, it means accuracy for a vote.
    scoring : str, scorer or callable, default=None
        An alternative to `criterion`, in any form that
        :func:`~sklearn.metrics.check_scoring` accepts. If there are several scores, the
        first is used. Pass only one of `scoring` and `criterion`.
    search_params : dict, default=None
        Additional parameters of the search, such as ``{"tenure": 10}`` for tabu.
    rule : str, default="auto"
        How a subset's predictions are combined, as in
        :func:`~skdiversity.members.combine`. "auto" means the mean for probabilities
        and regression values, and a vote for labels.
    member_weights : array-like of shape (pool_size,), Series or dict, default=None
        The members' weights under that rule, matched by name if they have names.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights.
    labels : array-like of shape (n_classes,), default=None
        The classes, in the order of the probabilities' columns; a tied vote goes to
        the first. By default they are sorted.
    $regression
    mask : array-like of bool of shape (n_samples, pool_size) or "notna", default=None
        True where a member made a prediction, or where a row is out-of-bag for it. The
        other predictions are ignored. "notna" treats missing values as abstentions.
    out_of_bag : bool or "auto", default="auto"
        How to interpret `mask`. If True, the members could have predicted every row, so
        a subset is scored only on the rows where at least one of its members is
        unmasked. If False, the members abstained, and the remaining rows count as
        guesses at chance level. "auto" means True only if the mask looks randomly
        drawn, in the same way for every member. See :ref:`search_mask`.
    kinds : array-like of shape (pool_size,), default=None
        Each member's model type, for "best_in_class".
    genotypes : array-like of shape (pool_size, n_hyperparameters), default=None
        Each member's hyperparameters, scaled to [0, 1], for "genotype".
    distributions : array-like of shape (pool_size, n_train), default=None
        The sample weights of each round of boosting, for "kl".
    random_state : int, RandomState or None, default=None
        Used only by a forward search from a random member.
    n_jobs : int, default=None
        Number of threads used to compute pairwise measures.
    verbose : int, default=0
        1 prints progress about once a second, 2 at every step.

    Returns
    -------
    ndarray of int
        Indices of the selected members, in order of selection. With replacement, they
        may repeat.

    References
    ----------
    $search_sources

    $kuncheva

    $connolly

    Examples
    --------
    The first two members make the same mistake, so the second is left out.

    >>> from skdiversity.selection import select_members
    >>> y_true = ["a", "a", "b", "b"]
    >>> y_pred = [
    ...     ["b", "b", "a", "a"],
    ...     ["a", "a", "b", "a"],
    ...     ["b", "b", "b", "a"],
    ...     ["b", "b", "b", "b"],
    ... ]
    >>> select_members(y_true, y_pred, 3).tolist()
    [0, 2, 3]
    >>> select_members(y_true, y_pred, costs=[1, 1, 9, 9], budget=5).tolist()
    [0]
    """
    predictions = check_table(
        y_true,
        y_pred,
        regression,
        scoring,
        criterion=criterion,
        labels=labels,
        sample_weight=sample_weight,
        mask=mask,
    )
    method = Method(search, criterion, search_params, predictions.kind == "regression")
    if scoring is not None and not method.takes_scoring:
        raise ValueError(
            f"scoring={scoring!r} would be ignored with search={search!r} and "
            f"criterion={criterion!r}. Use search='forward' and criterion='auto'."
        )
    names = names_of(y_pred)
    member_weights = by_name(member_weights, names, "member_weights")
    space = _make_space(predictions, rule, member_weights, n_jobs)
    if predictions.mask is not None and not _is_out_of_bag(predictions, out_of_bag):
        space = replace(space, guesses=chance_guesses(space))
    pool_size, size = space.pool_size, None
    member_info: dict[str | None, Any] = {
        "kinds": _check_kinds(by_name(kinds, names, "kinds"), pool_size),
        "genotypes": _check_genotypes(genotypes, pool_size),
        "distributions": _check_distributions(distributions, pool_size),
    }
    if costs is not None or budget is not None:
        prices = check_budget(costs, budget, names, pool_size)
        most = None if n_members is None else check_n_members(n_members, pool_size)
        return method.select_within(space, *prices, most, verbose, scoring)
    if n_members is None:
        method.check_stops()
    elif method.search.repeats and isinstance(n_members, Integral):
        size = check_count(n_members, "n_members")
    else:
        size = check_n_members(n_members, pool_size, method.min_size)
    info = member_info.get(method.search.needs)
    return next(method.select(space, [size], info, random_state, verbose, scoring))


def check_table(
    y_true: Any,
    y_pred: Any,
    regression: Any,
    scoring: Any,
    *,
    criterion: Any = "auto",
    sample_weight: Any = None,
    **options: Any,
) -> Predictions:
    """Validate the predictions that a user passes to select from.

    A regression scoring or criterion implies ``regression=True``.
    """
    if y_true is None:
        as_labels(y_true, "y_true")  # refuses it
    y, task = np.atleast_1d(as_array(y_true, "y_true")), task_of(scoring)
    if isinstance(criterion, str) and criterion != "auto":
        task = task_of(criterion) if criterion in get_scorer_names() else "classes"
    is_continuous = has_fractions(y)
    answers = read_answers(
        y_true,
        y_pred,
        regression=check_flag(regression, "regression") or is_continuous,
        sample_weight=sample_weight,
        **options,
    )
    if regression or (task == "values" and answers.labels is None):
        return check_predictions(
            y, answers, sample_weight=sample_weight, regression=True
        )
    if is_continuous:
        raise ValueError(
            "y_true holds continuous values where class labels are expected. For "
            "regressors, set regression=True."
        )
    return read_classes(
        y, answers, task, sample_weight=sample_weight, for_values="set regression=True"
    )


def _make_space(
    predictions: Predictions, rule: Any, weights: Any, n_jobs: int | None
) -> SearchSpace:
    regression = predictions.kind == "regression"
    check_option(rule, "rule", ("auto", *(VALUE_RULES if regression else RULES)))
    if predictions.kind != "label":
        rule = "mean" if rule == "auto" else rule
        if predictions.is_one_hot:  # votes are far quicker to search
            predictions = replace(predictions, values=predictions.codes)
    elif rule == "auto":
        rule = "plurality" if weights is None else "weighted_vote"
    elif rule not in VOTE_RULES:
        raise ValueError(
            f"rule={rule!r} needs probabilities of shape (n_samples, n_members, "
            f"n_classes), got shape {predictions.values.shape}. Pass probabilities, "
            "use a voting rule, or for regressors set regression=True."
        )
    pool_size = predictions.n_members
    weights = check_weights(weights, pool_size, "member_weights", "member")
    weights = check_rule(rule, weights, pool_size, regression)
    return SearchSpace(predictions, rule, weights, n_jobs)


def _is_out_of_bag(predictions: Predictions, out_of_bag: Any) -> bool:
    """Tell if the mask marks out-of-bag rows, of which every pair must share some."""
    assert predictions.mask is not None
    mask = predictions.mask[predictions.row_weights > 0]
    if isinstance(out_of_bag, str) and out_of_bag == "auto":
        return looks_drawn(mask) and first_strangers(mask) is None
    if check_flag(out_of_bag, "out_of_bag") and (pair := first_strangers(mask)):
        raise ValueError(
            f"Members {pair[0]} and {pair[1]} share no out-of-bag row of positive "
            "weight, so they cannot be compared. Select on more rows, or on "
            "held-out rows without a mask."
        )
    return bool(out_of_bag)


def _check_kinds(kinds: Any, pool_size: int) -> np.ndarray | None:
    if kinds is None:
        return None
    kinds = np.asarray(kinds, dtype=object)
    if kinds.shape != (pool_size,) or (kinds != kinds).any():
        raise ValueError(
            f"kinds must name one model type for each of the {pool_size} members, "
            f"none of them NaN; got shape {kinds.shape}."
        )
    return kinds


def _check_genotypes(genotypes: Any, pool_size: int) -> np.ndarray | None:
    if genotypes is None:
        return None
    table = _member_table(genotypes, "genotypes", pool_size)
    if table.min() < -1e-9 or table.max() > 1 + 1e-9:
        raise ValueError(
            "genotypes must lie in [0, 1], so that no hyperparameter outweighs the "
            "others. Scale each column by its bounds."
        )
    return table


def _check_distributions(distributions: Any, pool_size: int) -> np.ndarray | None:
    if distributions is None:
        return None
    table = _member_table(distributions, "distributions", pool_size)
    if table.min() < 0 or not table.any(axis=1).all():
        raise ValueError(
            "distributions must hold each round's sample weights: none negative, and "
            "not all zero."
        )
    return table


def _member_table(values: Any, name: str, pool_size: int) -> np.ndarray:
    table = as_array(values, name)
    shaped = table.ndim == 2 and len(table) == pool_size and table.size
    if not (shaped and table.dtype.kind in "biuf" and np.isfinite(table).all()):
        raise ValueError(
            f"{name} must be finite numbers in {pool_size} rows, one for each member; "
            f"got {table.dtype} of shape {table.shape}."
        )
    return table.astype(np.float64, copy=False)
