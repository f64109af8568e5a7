"""Handle steps, such as TargetEncoder, whose ``fit_transform`` cross-fits."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import get_tags

from skdiversity._core.encoders import encoding_by_group
from skdiversity._core.validation import count_rows, take_rows
from skdiversity.members._members import Members
from skdiversity.members._wrappers import transform_target


def as_in_fit(
    members: Members, X: Any, y: np.ndarray, groups: Any = None
) -> tuple[Members, Any]:
    """Return the members without steps, and X as cross-fitted during ``fit``.

    On its training set, a cross-fitting step's ``transform`` leaks the target. X is
    taken to be that training set if refitting the step on X reproduces its state.
    Otherwise, or if no step cross-fits, the members and X are returned unchanged.
    """
    if not any(_may_cross_fit(step) for _, step in members.steps):
        return members, X
    rows, found = X, False
    for number, (_, step) in enumerate(members.steps):
        plain = step.transform(rows)
        if _may_cross_fit(step):
            again = clone(step)
            try:
                with encoding_by_group(again, groups):
                    in_fit = again.fit_transform(rows, _target_of(number, members, y))
            except ValueError:  # too few rows for its folds, so not its training set
                return members, X
            if are_equal(again.transform(rows), plain) and not are_equal(in_fit, plain):
                plain, found = in_fit, True
        rows = plain
    return (replace(members, steps=[]), rows) if found else (members, X)


def _target_of(step: int, members: Members, y: np.ndarray) -> np.ndarray:
    """Return y as a step saw it: after the target transforms around its Pipeline."""
    counts = [w[0] if isinstance(w, tuple) else 0 for w in members.wrappers]
    depth = np.searchsorted(np.cumsum(counts), step, side="right")
    return transform_target(members.wrappers[:depth], y)


def _may_cross_fit(step: Any) -> bool:
    """Return whether a step has a supervised part with a custom ``fit_transform``."""
    parts = [step, *step.get_params().values()] if hasattr(step, "get_params") else []
    return any(
        isinstance(part, BaseEstimator)
        and any(
            "fit_transform" in vars(base) and base is not TransformerMixin
            for base in type(part).__mro__
        )
        and get_tags(part).target_tags.required
        for part in parts
    )


def are_equal(first: Any, second: Any) -> bool:
    """Return whether two tables agree up to rounding on a subsample of their rows."""
    rows = np.arange(0, count_rows(first), max(1, count_rows(first) // 200))
    tables = (take_rows(t.tocsr() if issparse(t) else t, rows) for t in (first, second))
    a, b = (t.toarray() if issparse(t) else np.asarray(t) for t in tables)
    if a.shape != b.shape:
        return False
    if a.dtype.kind in "biuf":
        return np.allclose(a, b, rtol=1e-9, atol=1e-12, equal_nan=True)
    return np.array_equal(a.astype(str), b.astype(str))
