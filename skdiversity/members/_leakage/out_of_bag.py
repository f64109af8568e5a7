"""Find the out-of-bag samples of each member."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_rows, check_weights, take_rows
from skdiversity._sklearn_compat import MISROUTES_MISSING_VALUES, tree_structure
from skdiversity.members._adapters import adapter_of, is_sampler, unwrap
from skdiversity.members._leakage.cross_fitting import are_equal, as_in_fit
from skdiversity.members._members import Members, get_members
from skdiversity.members._middle_step import up_to_ensemble
from skdiversity.members._wrappers import holds_folds
from skdiversity.metrics import pair_counts

_MIN_MEAN_OVERLAP = 10
_MIN_CLASS_RATE = 0.05


def out_of_bag_mask(
    estimator: Any, X: Any, y: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> np.ndarray:
    """Return a mask of the training samples that are out of bag for each member.

    Parameters
    ----------
    estimator : fitted forest or bagging
        The ensemble, optionally inside any wrapper that :func:`get_members` accepts.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The training set, in the same order as in ``fit``.
    y : array-like of shape (n_samples,)
        The training labels or targets.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights passed to ``fit``. Samples with zero weight are ignored when
        checking that there are enough out-of-bag samples.

    Returns
    -------
    ndarray of bool, of shape (n_samples, n_members)
        True where the row is out of bag for the member. Pass it as ``mask`` to
        :func:`~skdiversity.metrics.pairwise_diversity`.

    Raises
    ------
    ValueError
        If the bootstrap samples are unknown, if X is detectably not the training set,
        or if there are too few out-of-bag samples: a pair of members shares none, pairs
        share fewer than 10 on average, or a class is out of bag less than 5% of the
        time. Also if the ensemble follows a TargetEncoder, whose ``transform`` leaks
        the target of each training sample.

    References
    ----------
    The estimate is our reading of Breiman (1996), "Out-of-bag estimation"; the limits
    on coverage are our own.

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
    members = get_members(estimator := up_to_ensemble(estimator))
    X, labels = check_rows(X, y, regression=members.is_regression)
    weights = check_weights(sample_weight, len(labels))
    if as_in_fit(members, X, labels)[0] is not members:
        raise _refusal(
            "a step such as TargetEncoder leaks the target of every training sample, "
            "so even the members' out-of-bag predictions are too optimistic"
        )
    return left_out(estimator, Rows(X, labels, weights))


def left_out(estimator: Any, rows: Rows, *, trusted: bool = False) -> np.ndarray:
    """Return the out-of-bag mask, for predictions on X as ``as_in_fit`` returns it.

    ``trusted`` means that ``rows`` is known to be the ensemble's training set.
    """
    members, labels, weights = get_members(estimator), rows.y, rows.weights
    counted = np.full(len(labels), True) if weights is None else weights > 0
    drawn = drawn_rows(estimator, members)
    bare, X = as_in_fit(members, rows.X, labels, rows.groups if trusted else None)
    # An unseeded step reproduces its state, but with different folds than in fit.
    if not can_be_training_rows(bare, X, drawn, counted) and (
        bare is members
        or (not trusted and are_equal(X, as_in_fit(members, rows.X, labels)[1]))
    ):
        cause = "X is not the pool's training rows in their original order"
        if MISROUTES_MISSING_VALUES:
            cause += ", or has missing values, for which scikit-learn 1.8 is needed"
        raise _refusal(cause)
    mask = np.ones((len(members), len(labels)), dtype=bool)
    for row, own in zip(mask, drawn, strict=True):
        row[own] = False
    balanced = bool(adapter_of(members.parent).samplers())
    strata = np.zeros(len(labels)) if members.is_regression else labels
    _check_coverage(mask.T[counted], strata[counted], balanced)
    return mask.T


def drawn_rows(estimator: Any, members: Members) -> list[np.ndarray]:
    """Return each member's training indices, or raise an error if they are unknown."""
    if any(is_sampler(step) for _, step in unwrap(estimator)[0]):
        raise _refusal("a sampler in the Pipeline changed the training rows")
    if any(map(holds_folds, members.wrappers)):
        raise _refusal(
            "each fold of the calibration fitted its members on different rows"
        )
    try:
        drawn = adapter_of(members.parent).drawn_rows()
    except LookupError as cause:
        raise _refusal(str(cause)) from None
    order = np.argsort(members.positions)
    slots = np.cumsum(members.counts[order]) - 1
    return [drawn[slot] for slot in slots[np.argsort(order)]]


def can_be_training_rows(
    members: Members, X: Any, drawn: list[np.ndarray], counted: np.ndarray
) -> bool:
    """Return whether X is consistent with the members' bootstrap samples."""
    last = max(own.max() for own in drawn)
    balanced = bool(adapter_of(members.parent).samplers())
    never_drawn = 0 if balanced else counted[last + 1 :].sum()
    # With uniform sampling, a longer run of trailing rows that no member drew has a
    # probability below one in a billion.
    same = last < len(counted) and never_drawn * sum(map(len, drawn)) < 21 * last + 21
    if not (same and members._packed):
        return bool(same)
    X = members._prepare(X)
    for member, own in zip(members._outputs.members[:3], drawn, strict=False):
        # A tree's training samples must reach at least its recorded leaf counts, which
        # exclude samples with zero weight.
        rows = member.own_columns(take_rows(X, own if balanced else np.unique(own)))
        tree = tree_structure(member.estimator)
        found = np.bincount(member.estimator.apply(rows), minlength=tree.node_count)
        if (found < tree.n_node_samples)[tree.children_left < 0].any():
            return False
    return True


def _check_coverage(mask: np.ndarray, y: np.ndarray, balanced: bool) -> None:
    kept_whole = (
        "with a sampler that keeps the whole class (unlike one with "
        "sampling_strategy='all' and replacement=True)"
    )
    if not (mask.any() or balanced):
        raise _refusal(
            "every member was fitted on every row, as happens without bootstrap=True"
        )
    classes, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    cells = sizes * mask.shape[1]
    rates = np.bincount(codes, mask.sum(axis=1)) / cells
    thin = (rates < _MIN_CLASS_RATE) & (cells * _MIN_CLASS_RATE >= 1)
    if thin.any() and len(classes) > 1:
        cause = kept_whole if balanced else "with class weights"
        raise _refusal(
            f"class {classes[thin].tolist()[0]!r} is out of bag only "
            f"{rates[thin][0]:.1%} of the time, as happens {cause}"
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
        "selector, set validation=0.25)."
    )
