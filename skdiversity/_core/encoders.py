"""Make each TargetEncoder inside a model cross-fit by group.

An encoder whose internal folds split a group leaks that group's targets. Before
scikit-learn 1.9 it does not accept groups, and since then only through metadata
routing. For the duration of one fit, its class is therefore swapped for a subclass that
stores the groups and passes them to its clones.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.preprocessing import TargetEncoder

from skdiversity._core.splitting import Rows, Split
from skdiversity._core.validation import as_rows, take_rows


class _GroupedEncoder(TargetEncoder):
    _groups: np.ndarray

    def __sklearn_clone__(self) -> "_GroupedEncoder":
        copy = super().__sklearn_clone__()
        copy._groups = self._groups
        return copy

    def fit_transform(self, X: Any, y: Any, **params: Any) -> Any:
        # An inner cross-validation passes a subset of rows, which the groups do not
        # match.
        if params or len(y) != len(self._groups):
            return super().fit_transform(X, y, **params)
        X, y = as_rows(X), np.ravel(y)
        encoded = np.array(self.fit(X, y).transform(X))
        targets = [y]
        if self.target_type_ != "continuous":
            classes = self.classes_[self.target_type_ == "binary" :]
            targets = [y == label for label in classes]
        # Encode each class's indicator as a continuous target, which works even if a
        # fold lacks the class.
        plain = TargetEncoder(self.categories, "continuous", self.smooth)
        for training, held in self._folds(X, y):
            for k, target in enumerate(targets):
                fold = clone(plain).fit(take_rows(X, training), 1.0 * target[training])
                encoded[held, k :: len(targets)] = fold.transform(take_rows(X, held))
        return encoded

    def _folds(self, X: Any, y: np.ndarray) -> list[Split]:
        regression = self.target_type_ == "continuous"
        rows = Rows(X, y, groups=self._groups, regression=regression)
        if isinstance(self.cv, int | np.integer):
            return rows.shuffled_folds(int(self.cv), 0)
        if getattr(self.cv, "shuffle", False) and "Group" not in type(self.cv).__name__:
            return rows.shuffled_folds(self.cv.n_splits, 0)
        return rows.folds(self.cv)


def unfitted_encoders(estimator: Any) -> list[TargetEncoder]:
    """Return the encoders in a clone, except frozen ones, which belong to the user."""
    parts = [estimator, *getattr(estimator, "get_params", dict)().values()]
    return [
        p for p in parts if type(p) is TargetEncoder and not hasattr(p, "encodings_")
    ]


@contextmanager
def encoding_by_group(estimator: Any, groups: Any) -> Iterator[None]:
    """Make the encoders in an unfitted clone cross-fit by group while it is fitted."""
    encoders = [] if groups is None else unfitted_encoders(estimator)
    if not encoders or len(np.unique(groups)) < 2:
        yield
        return
    for encoder in encoders:
        encoder.__class__, encoder._groups = _GroupedEncoder, groups
    try:
        yield
    finally:
        _restore(estimator)


def _restore(item: Any) -> None:
    """Turn every ``_GroupedEncoder`` inside a model back into a ``TargetEncoder``."""
    if isinstance(item, _GroupedEncoder):
        del item._groups
        item.__class__ = TargetEncoder
    elif isinstance(item, dict | list | tuple):
        for part in item.values() if isinstance(item, dict) else item:
            _restore(part)
    elif not isinstance(item, type) and (
        hasattr(type(item), "fit") or hasattr(type(item), "predict_proba")
    ):
        _restore(getattr(item, "__dict__", None))
