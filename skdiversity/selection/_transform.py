"""The kept members' outputs as features for a later step."""

from __future__ import annotations

import copy
import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.model_selection import TimeSeriesSplit

from skdiversity._core.fitting import final_step, fit_rows, seeded_clone
from skdiversity._core.parallel import draw_seeds
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_rows, check_weights, take_rows
from skdiversity.members import Members, get_members
from skdiversity.members._shared import (
    EnsembleMixin,
    refitting,
    thawed,
    why_seen_frozen,
)
from skdiversity.selection._fit_pool import learns_nothing
from skdiversity.selection._folds import Fold, member_outputs, out_of_fold
from skdiversity.selection._pool import is_named

_N_FOLDS = 5
_MATCHING_ROWS = 1000
_NOT_METADATA = ("X_val", "y_val", "sample_weight_val", "X_unlabeled")


def are_unchanged(pool: Members, kept: Members) -> bool:
    """Tell whether the kept members are the pool's own models, not refitted ones."""
    if pool.boosting == "gradient":
        return False
    models = {id(final_step(model)[1]) for model in pool.estimators}
    return all(id(final_step(model)[1]) in models for model in kept.estimators)


class EnsembleTransformerMixin(EnsembleMixin, TransformerMixin):
    """Adds ``transform`` and a cross-fitted ``fit_transform`` to a selector."""

    output: str

    def fit_transform(
        self: Any,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> np.ndarray:
        """Fit the selector, and return the kept members' out-of-fold predictions.

        As with :class:`~sklearn.preprocessing.TargetEncoder`, this differs from
        ``fit(X, y).transform(X)``: it cross-fits, so that a later step does not overfit
        to the members' predictions on their training set. It costs five more fits,
        unless the kept members are frozen and were not fitted on X. See
        :ref:`middle_step`.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Training data, passed to the pool unchanged.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Class labels or regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights.
        groups : array-like of shape (n_samples,), default=None
            Group labels. Rows of the same group are kept in the same fold.
        **params : dict
            The other arguments of ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The same features as :meth:`transform` returns, computed out-of-fold.
        """
        # The selector itself changes only if the folds succeed too.
        draft = copy.copy(self).fit(X, y, sample_weight, groups=groups, **params)
        regression = draft._members.is_regression
        X, y = check_rows(X, y, regression=regression, warn=False)
        rows = Rows(
            X,
            y,
            check_weights(sample_weight, len(y)),
            None if groups is None else np.asarray(groups),
            {name: params[name] for name in params if name not in _NOT_METADATA},
            ordered=isinstance(self.validation, TimeSeriesSplit),
            regression=regression,
        )
        features = draft._cross_fitted(rows)
        self.__dict__ = vars(draft)
        return features

    def _cross_fitted(self: Any, rows: Rows) -> np.ndarray:
        kept, pool = self._members, self._pool()
        features = self._features(rows.X)  # Zero-weight rows are in no fold.
        thaw = why_seen_frozen(pool, rows.X, rows.y) is not None
        if self._cached_unchanged and learns_nothing(pool) and not thaw:
            return features
        splits = rows.shuffled_folds(_N_FOLDS, draw_seeds(self.random_state, 2)[1])
        fits = [partial(self._stand_ins, thaw)]
        held, values, votes = out_of_fold(fits, len(kept), rows, kept.classes, splits)
        features[held] = self._columns(values, votes)
        return features

    def _stand_ins(self: Any, thaw: bool, rows: Rows) -> Fold:
        """Return a counterpart of each kept member, fitted only on ``rows``."""
        kept, pool = self._members, self._pool()
        seed = (
            None if self.random_state is None else draw_seeds(self.random_state, 2)[0]
        )
        if self._cached_unchanged and is_named(pool):
            with refitting(thaw):
                fold = get_members(
                    _fit_pool(thawed(pool) if thaw else pool, rows, seed)
                )
            return Fold(fold, [fold.names.index(name) for name in kept.names])
        share = min(1.0, float(kept.counts.sum() / self.pool_size_))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # fit has already warned
            fold = self._fit_like(rows, seed, thaw=thaw, n_members=share)._members
        sample = np.arange(0, len(rows.y), -(-len(rows.y) // _MATCHING_ROWS))
        return Fold(fold, _most_alike(kept, fold, take_rows(rows.X, sample)))

    def transform(self, X: Any) -> np.ndarray:
        """Return the kept members' predictions, as features for a later step.

        For the training set, use :meth:`fit_transform` to avoid data leakage.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Samples to transform.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The columns of each member in turn. These are its class probabilities (only
            the second class's, if there are two), its predicted label as an index into
            ``classes_``, or a regressor's predicted values.
        """
        return self._features(X)

    def _features(self, X: Any) -> np.ndarray:
        members = self._members_for(X)
        if members.is_regression:
            return self._columns(members.predict_members(X, n_jobs=self._n_jobs), None)
        if not self._gives_probas():
            return self._columns(None, members.predict_codes(X, n_jobs=self._n_jobs))
        return self._columns(
            members.predict_members_proba(X, n_jobs=self._n_jobs), None
        )

    def _columns(self, values: Any, votes: Any) -> np.ndarray:
        if self._gives_probas():
            values = values[:, :, self._output_classes()]
        elif not self._members.is_regression:
            return votes.astype(np.float64)
        return values.reshape(len(values), -1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output features of :meth:`transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only used to validate the feature names against those seen in ``fit``.

        Returns
        -------
        ndarray of str
            ``<selector>_<member>_<class>`` for probabilities, and likewise for a
            regressor's several outputs; otherwise ``<selector>_<member>``.
        """
        members = self.__skdiversity_members__()
        if input_features is not None and hasattr(self, "n_features_in_"):
            OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = [f"{type(self).__name__.lower()}_{name}" for name in members.names]
        if self._gives_probas():
            classes = self.classes_[self._output_classes()]
            names = [f"{name}_{label}" for name in names for label in classes]
        elif (width := members.n_outputs or 1) > 1:
            names = [f"{name}_{output}" for name in names for output in range(width)]
        return np.array(names, dtype=object)

    def _gives_probas(self) -> bool:
        return self.output != "label" and self._members.has_proba

    def _output_classes(self) -> slice:
        return slice(1 if len(self.classes_) == 2 else 0, None)


def _fit_pool(pool: Any, rows: Rows, seed: int | None) -> Any:
    """Fit a clone of a pool, or of each model in a list."""
    if isinstance(pool, list | tuple):
        return type(pool)(_fit_pool(item, rows, seed) for item in pool)
    return pool if isinstance(pool, str) else fit_rows(seeded_clone(pool, seed), rows)


def _most_alike(kept: Members, fold: Members, X: Any) -> np.ndarray:
    """Pair each kept member with one of a fold's, so that their outputs differ least.

    In a random pool, member j of one fit has nothing to do with member j of another.
    """
    ours, theirs = (_profiles(members, X, kept.classes) for members in (kept, fold))
    # If the fold kept fewer members, some of them are matched more than once.
    distances = np.tile(cdist(ours, theirs, "sqeuclidean"), -(-len(kept) // len(fold)))
    return linear_sum_assignment(distances)[1] % len(fold)


def _profiles(members: Members, X: Any, classes: Any) -> np.ndarray:
    """Return each member's outputs as one row."""
    values, votes = member_outputs(members, X, classes, not members.has_proba)
    if values is None:
        values = votes[:, :, None] == np.arange(len(classes))
    return values.swapaxes(0, 1).reshape(len(members), -1)
