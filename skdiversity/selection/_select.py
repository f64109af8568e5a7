"""Choose members from their outputs alone, by a search and a criterion."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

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
    check_predictions,
    check_rule,
)
from skdiversity.selection._criteria.space import SearchSpace
from skdiversity.selection._docs import with_shared_docs
from skdiversity.selection._search import Method


@with_shared_docs
def select_members(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    n_members: int | float | None,
    *,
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
    kinds: ArrayLike | None = None,
    genotypes: ArrayLike | None = None,
    distributions: ArrayLike | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> np.ndarray:
    """Choose members of a pool from their outputs, by a search and a criterion.

    :ref:`searches` describes each search and criterion, and the rule for ties.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        True labels.
    y_pred : array-like of shape (n_samples, pool_size) or \
            (n_samples, pool_size, n_classes)
        The members' labels, or their class probabilities.
    n_members : int, float or None
        A count, a fraction of the pool, or None for the search's own stopping rule.
        With replacement it counts picks, and may exceed the pool.
    search : str, default="forward"
        "best", "best_in_class", "forward", "backward", "backfitting", "replacement",
        "tabu", "clustering" or "genotype"; or an ordering, which takes no criterion:
        "early_stopping", "kl", "complementariness", "margin_distance", "orientation"
        or "drep".
    criterion : str or callable, default="auto"
        "accuracy", "brier", "log_loss", a diversity measure (also your own
        ``f(y_true, y_pred)``), a scikit-learn scorer or its name, or a callable
        ``f(subset)`` for which greater is better. "auto" is the Brier score for the
        greedy searches and tabu, and otherwise accuracy; for regression it is R².
    scoring : str, scorer or callable, default=None
        The criterion, as :func:`~sklearn.metrics.check_scoring` takes it; of several
        scores, the first. Give this or `criterion`.
    search_params : dict, default=None
        The search's own options, such as ``{"tenure": 10}`` for tabu.
    rule : str, default="auto"
        How a subset predicts, as in :func:`~skdiversity.members.combine`. "auto" is
        the mean for probabilities and values, and a vote for labels.
    member_weights : array-like of shape (pool_size,), default=None
        The members' weights under that rule.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.
    labels : array-like of shape (n_classes,), default=None
        The classes, in the order of the probabilities' columns; a tied vote goes to
        the first. By default they are sorted.
    $regression
    mask : array-like of bool of shape (n_samples, pool_size), default=None
        True where a row is out of bag for a member. Other outputs are not used.
    kinds : array-like of shape (pool_size,), default=None
        Each member's model type, for "best_in_class".
    genotypes : array-like of shape (pool_size, n_hyperparameters), default=None
        Each member's hyperparameters, scaled to [0, 1], for "genotype".
    distributions : array-like of shape (pool_size, n_train), default=None
        The sample weights of each round of boosting, for "kl".
    random_state : int, RandomState or None, default=None
        Used only by a forward search from a random member.
    n_jobs : int, default=None
        Threads for pairwise measures.
    verbose : int, default=0
        1 prints progress about once a second, 2 at every step.

    Returns
    -------
    ndarray of int
        Indices of the members, in order of choice. With replacement they may repeat.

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
    """
    method = Method(
        search, criterion, search_params, check_flag(regression, "regression")
    )
    if scoring is not None and not method.takes_scoring:
        raise ValueError(
            f"scoring={scoring!r} would go unused with search={search!r} and "
            f"criterion={criterion!r}. Use search='forward' and criterion='auto'."
        )
    predictions = check_table(
        y_true,
        y_pred,
        regression,
        labels=labels,
        sample_weight=sample_weight,
        mask=mask,
    )
    space = _make_space(predictions, rule, member_weights, n_jobs)
    pool_size, size = space.pool_size, None
    member_info: dict[str | None, Any] = {
        "kinds": _check_kinds(kinds, pool_size),
        "genotypes": _check_genotypes(genotypes, pool_size),
        "distributions": _check_distributions(distributions, pool_size),
    }
    if n_members is None:
        method.check_stops()
    elif method.search.repeats and isinstance(n_members, Integral):
        size = check_count(n_members, "n_members")
    else:
        size = check_n_members(n_members, pool_size, method.min_size)
    info = member_info.get(method.search.needs)
    return next(method.select(space, [size], info, random_state, verbose, scoring))


def check_table(
    y_true: Any, y_pred: Any, regression: Any, **options: Any
) -> Predictions:
    """Check the outputs that a user passes to select from."""
    y = None if y_true is None else as_array(y_true, "y_true")
    if y is None or not check_flag(regression, "regression"):
        if y is not None and y.dtype.kind == "f" and np.nansum(np.modf(y)[0] ** 2):
            raise ValueError(
                "y_true holds continuous values where class labels are expected. For "
                "regressors, set regression=True."
            )
        y_true = as_labels(y_true, "y_true")
    return check_predictions(y_true, y_pred, regression=regression, **options)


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
            f"n_classes), got shape {predictions.values.shape}. Pass those, use a "
            "vote, or for regressors set regression=True."
        )
    if (mask := predictions.mask) is not None:
        _check_overlap(mask & (predictions.row_weights > 0)[:, None])
    pool_size = predictions.n_members
    weights = check_weights(weights, pool_size, "member_weights", "member")
    weights = check_rule(rule, weights, pool_size, regression)
    return SearchSpace(predictions, rule, weights, n_jobs)


def _check_overlap(mask: np.ndarray) -> None:
    """Refuse a mask under which some pair of members shares no row."""
    bits = np.packbits(mask.T, axis=1)
    for member, own in enumerate(bits):
        # Nearly every pair meets within the first rows; read on for the rest.
        doubtful = np.flatnonzero(~(bits[:, :16] & own[:16]).any(axis=1))
        apart = doubtful[~(bits[doubtful] & own).any(axis=1)]
        if len(apart):
            raise ValueError(
                f"Members {member} and {apart[0]} share no out-of-bag row of positive "
                "weight, so they cannot be compared. Select on more rows, or on "
                "held-out rows without a mask."
            )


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
