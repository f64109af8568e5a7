"""Overproduce and select: choose members by a search and a criterion."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from skdiversity._core.validation import check_count, check_n_members
from skdiversity._predictions import VOTE_RULES, WEIGHTED_RULES
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._search.criteria import criterion_factory, judges_diversity
from skdiversity.selection._search.inputs import read_evidence
from skdiversity.selection._search.searches import check_search_params, get_search
from skdiversity.selection._search.task import SearchTask


def select_members(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    n_members: int | float | None,
    *,
    search: str = "forward",
    criterion: Any = "auto",
    search_params: Mapping[str, Any] | None = None,
    rule: str = "auto",
    member_weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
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
        "accuracy", "brier", "log_loss", a diversity measure, a scikit-learn scorer or
        its name, or a callable ``f(subset)`` for which greater is better. "auto" is
        the Brier score for the greedy searches and tabu, and otherwise accuracy.
    search_params : dict, default=None
        The search's own options, such as ``{"tenure": 10}`` for tabu.
    rule : str, default="auto"
        How a subset predicts, as in :func:`~skdiversity.members.combine`. "auto" is
        the mean for probabilities, and a vote for labels.
    member_weights : array-like of shape (pool_size,), default=None
        The members' weights under that rule.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights.
    labels : array-like of shape (n_classes,), default=None
        The classes, in the order of the probabilities' columns; a tied vote goes to
        the first. By default they are sorted.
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
    check_pair(search, criterion, search_params)
    evidence = read_evidence(
        y_true,
        y_pred,
        rule=rule,
        member_weights=member_weights,
        sample_weight=sample_weight,
        labels=labels,
        mask=mask,
        kinds=kinds,
        genotypes=genotypes,
        distributions=distributions,
        n_jobs=n_jobs,
    )
    size = None
    if get_search(search).repeats and isinstance(n_members, Integral):
        size = check_count(n_members, "n_members")
    elif n_members is not None:
        size = check_n_members(
            n_members, evidence.pool_size, min_size(search, criterion)
        )
    selections = iter_selections(
        evidence,
        [size],
        search=search,
        criterion=criterion,
        search_params=search_params,
        random_state=random_state,
        verbose=verbose,
    )
    return next(selections)


def iter_selections(
    evidence: Evidence,
    sizes: Iterable[int | None],
    *,
    search: str,
    criterion: Any = "auto",
    search_params: Mapping[str, Any] | None = None,
    random_state: Any = None,
    verbose: int = 0,
) -> Iterator[np.ndarray]:
    """Yield the members chosen at each of the ascending ``sizes``, on demand.

    ``sizes=[None]`` asks for the search's own stopping rule.
    """
    check_pair(search, criterion)
    options = check_search_params(search, search_params)
    spec = get_search(search)
    checked = _check_sizes(list(sizes), evidence.pool_size, search, criterion)
    if spec.repeats and evidence.rule not in (*VOTE_RULES, *WEIGHTED_RULES):
        raise ValueError(
            f"search={search!r} weighs members by their picks, and the rule "
            f"{evidence.rule!r} takes no weights. Combine by 'mean', or use 'forward'."
        )
    evidence.check_overlap()
    task = SearchTask(
        evidence,
        criterion_factory(spec.criterion if _is_auto(criterion) else criterion),
        name=search,
        min_size=min_size(search, criterion),
        rng=check_random_state(random_state),
        verbose=verbose,
    )
    for members in spec.run(task, checked, **options):
        yield np.array(members, np.intp)


def is_nested(search: str) -> bool:
    """Tell if the search's choice at each size begins with its choice at the last."""
    return get_search(search).nested


def min_size(search: str, criterion: Any = "auto") -> int:
    """Return the fewest members that can be asked for: diversity needs two."""
    get_search(search)
    return 2 if judges_diversity(criterion) else 1


def check_pair(search: Any, criterion: Any = "auto", search_params: Any = None) -> None:
    """Refuse unknown names and options, and a criterion that the search cannot use."""
    spec = get_search(search)
    check_search_params(search, search_params)
    if _is_auto(criterion):
        return
    criterion_factory(criterion)
    if spec.accepts == "none":
        raise ValueError(
            f"search={search!r} is a fixed ordering and takes no criterion; got "
            f"{criterion!r}. Leave criterion='auto', or use search='forward'."
        )
    if spec.accepts == "scores" and judges_diversity(criterion):
        raise ValueError(
            f"search={search!r} needs a criterion of how well members predict, and "
            f"{criterion!r} measures diversity. Use 'accuracy' or 'brier', or one of "
            "the searches 'forward', 'backward', 'backfitting' and 'tabu'."
        )


def check_stops(search: str, criterion: Any = "auto") -> None:
    """Refuse a search and criterion that cannot choose their own size."""
    if not get_search(search).stops:
        raise ValueError(f"search={search!r} has no stopping rule. Set n_members.")
    if judges_diversity(criterion):
        raise ValueError(
            f"The criterion {criterion!r} gives no stopping rule: the most diverse "
            "subset is nearly always one pair. Set n_members."
        )


def _check_sizes(
    sizes: list[Any], pool_size: int, search: str, criterion: Any
) -> list[int | None]:
    if sizes == [None]:
        check_stops(search, criterion)
        return sizes
    low = min_size(search, criterion)
    counts = [check_count(size, "n_members", low) for size in sizes]
    if any(a >= b for a, b in pairwise(counts)):
        raise ValueError(
            f"The sizes must be in ascending order, each once; got {sizes}."
        )
    if counts and not get_search(search).repeats:
        check_n_members(counts[-1], pool_size, low)
    return list(counts)


def _is_auto(criterion: Any) -> bool:
    return isinstance(criterion, str) and criterion == "auto"
