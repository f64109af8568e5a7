"""Which training rows each member left out."""

from typing import Any

import numpy as np
import sklearn
from numpy.typing import ArrayLike
from sklearn.ensemble import AdaBoostClassifier

from skdiversity._core.validation import (
    check_rows,
    check_weights,
    count_rows,
    take_rows,
)
from skdiversity.members._members import Members
from skdiversity.members._read import get_members, unwrap
from skdiversity.metrics import pair_counts

_MIN_MEAN_OVERLAP = 10
_MIN_CLASS_RATE = 0.05


def out_of_bag_mask(
    estimator: Any, X: Any, y: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> np.ndarray:
    """Tell which of its training rows each member of an ensemble never saw.

    Parameters
    ----------
    estimator : fitted forest or bagging classifier
        Bare, or wrapped as :func:`get_members` allows.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The training rows, in the order in which ``fit`` saw them.
    y : array-like of shape (n_samples,)
        Their labels.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights given to ``fit``. Rows of weight zero do not count as coverage.

    Returns
    -------
    ndarray of bool, of shape (n_samples, n_members)
        True where the row is out of the member's bag. Pass it as ``mask`` to
        :func:`~skdiversity.metrics.pairwise_diversity`.

    Raises
    ------
    ValueError
        If the bags are unknown, the rows are visibly not the training rows, or
        coverage is thin: a pair of members shares no row, pairs share fewer than 10
        on average, or a class is out of bag less than 5% of the time.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skdiversity.members import out_of_bag_mask
    >>> X, y = load_digits(return_X_y=True)
    >>> forest = RandomForestClassifier(10, random_state=0).fit(X, y)
    >>> print(out_of_bag_mask(forest, X, y).mean().round(1))
    0.4
    """
    X, labels = check_rows(X, y)
    weights = check_weights(sample_weight, len(labels))
    counted = np.full(len(labels), True) if weights is None else weights > 0
    members = get_members(estimator)
    bags = bags_of(estimator, members)
    if not _fill_the_bags(members, X, bags, counted):
        cause = "X is not the pool's training rows in their original order"
        if sklearn.__version__.startswith(("1.6.", "1.7.")):
            # Its trees send some such rows to another leaf than they did in fit.
            cause += ", or has missing values, for which scikit-learn 1.8 is needed"
        raise _refusal(cause)
    mask = np.ones((len(members), len(labels)), dtype=bool)
    for row, bag in zip(mask, bags, strict=True):
        row[bag] = False
    _check_coverage(mask.T[counted], labels[counted])
    return mask.T


def is_training_data(estimator: Any, X: Any) -> bool:
    """Tell if X is provably an ensemble's training rows, which deep trees can show."""
    members = get_members(estimator)
    if not members._packed or members.estimators[0].get_n_leaves() < 16:
        return False
    try:
        bags = bags_of(estimator, members)
    except ValueError:
        return False
    return _fill_the_bags(members, X, bags, np.full(count_rows(X), True))


def selects_on_training_rows(estimator: Any) -> bool:
    """Tell if a pool, once fitted, will have members that err on its training rows."""
    pool = unwrap(estimator, fitted=False)[1]
    share = getattr(pool, "max_samples", None)
    return (
        bool(getattr(pool, "bootstrap", False))
        or (isinstance(share, float) and share <= 0.8)
        or isinstance(pool, AdaBoostClassifier)
        or getattr(pool, "_is_boosted", False)
    )


def bags_of(estimator: Any, members: Members) -> list[np.ndarray]:
    """Return the training rows that each member drew, or raise if they are unknown."""
    parent = members.parent
    if any(hasattr(step, "fit_resample") for _, step in unwrap(estimator)[0]):
        raise _refusal("a sampler in the Pipeline changed the training rows")
    if hasattr(parent, "samplers_"):
        raise _refusal("a balanced forest does not record the rows of each tree")
    if (bags := getattr(parent, "estimators_samples_", None)) is None:
        raise _refusal(
            "only forests and bagging record each member's rows, and weighted ones "
            "forget them when pruned"
        )
    if len(bags) != len(parent.estimators_):
        raise _refusal("warm-started bagging forgets the rows of its earlier members")
    order = np.argsort(members.positions)
    slots = np.cumsum(members.counts[order]) - 1
    return [bags[slot] for slot in slots[np.argsort(order)]]


def _fill_the_bags(
    members: Members, X: Any, bags: list[np.ndarray], counted: np.ndarray
) -> bool:
    """Tell whether X can be the rows that the bags point to."""
    last = max(bag.max() for bag in bags)
    never_drawn = counted[last + 1 :].sum()
    # So long a tail of rows in no bag would be a chance in a billion.
    same = last < len(counted) and never_drawn * sum(map(len, bags)) < 21 * last + 21
    if not (same and members._packed):
        return bool(same)
    X = members._prepare(X)
    for index, tree in enumerate(members.estimators[:3]):
        # A tree's own rows fill its leaves as in fit, which skipped weightless ones.
        rows = take_rows(X, np.unique(bags[index]))
        rows = rows if members.features is None else rows[:, members.features[index]]
        found = np.bincount(tree.apply(rows), minlength=tree.tree_.node_count)
        if (found < tree.tree_.n_node_samples)[tree.tree_.children_left < 0].any():
            return False
    return True


def _check_coverage(mask: np.ndarray, y: np.ndarray) -> None:
    if not mask.any():
        raise _refusal("every member saw every row, as happens without bootstrap=True")
    classes, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    cells = sizes * mask.shape[1]
    rates = np.bincount(codes, mask.sum(axis=1)) / cells
    if (thin := (rates < _MIN_CLASS_RATE) & (cells * _MIN_CLASS_RATE >= 1)).any():
        raise _refusal(
            f"class {classes[thin].tolist()[0]!r} is out of bag only "
            f"{rates[thin][0]:.1%} of the time, as happens with class weights"
        )
    if mask.shape[1] > 1:
        both = pair_counts(np.full(len(y), True), mask, labels=[False, True]).a
        shared = np.rint(both / both.diagonal().max() * mask.sum(axis=0).max())
        shared = shared[np.triu_indices(len(shared), 1)]
        if shared.min() < 1 or shared.mean() < _MIN_MEAN_OVERLAP:
            raise _refusal(
                f"pairs of members share {shared.mean():.0f} of them on average and "
                f"{shared.min():.0f} at worst, which is too few"
            )


def _refusal(cause: str) -> ValueError:
    return ValueError(
        f"Cannot use out-of-bag rows: {cause}. Use held-out rows instead (in a "
        "selector, validation=0.25)."
    )
