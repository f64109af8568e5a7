"""The methods that all of our ensembles and selectors share."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_regressor
from sklearn.utils import InputTags, Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skdiversity._core.docs import shared_docs
from skdiversity._core.fitting import is_native_booster, seeded_clone, unfrozen
from skdiversity._core.storage import Versioned
from skdiversity._core.validation import check_columns
from skdiversity.members._adapters import peel
from skdiversity.members._export import to_native, to_sklearn
from skdiversity.members._member_predictions import diversity
from skdiversity.members._members import Members
from skdiversity.members._wrappers import is_calibrated

_documented = shared_docs(
    rows="""
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, with the same columns as in ``fit``.
    """,
    unseen_rows="""
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Held-out samples that the members were not fitted on.
        y : array-like of shape (n_samples,), default=None
            True labels or targets. Required by measures based on the members' errors.
    """,
    weights_returns="""
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights.

        Returns
        -------
        float
            The value of the measure. For some measures, lower means more diverse.
    """,
)


def _classifies(estimator: Any) -> bool:
    if "_members" in vars(estimator):
        return not estimator._members.is_regression
    return not is_regressor(estimator)


def combines_proba(estimator: Any) -> bool:
    """Return whether ``predict_proba`` is available; a final estimator may lack it."""
    if "_members" in vars(estimator):
        return estimator._members.combines_proba
    if is_regressor(estimator):
        return False
    layers: list[Any] = []
    stack = estimator
    if hasattr(estimator, "n_members") and getattr(estimator, "combiner", 0) == "auto":
        layers, stack = peel(estimator.estimator, fitted=False)
    final = getattr(stack, "final_estimator", None)
    return final is None or hasattr(final, "predict_proba") or is_calibrated(layers)


class SharesNativeBooster(Versioned):
    """Mixin for estimators whose ``estimator`` may be a native Booster."""

    def __sklearn_clone__(self) -> Any:
        # A native booster is shared, as a frozen model is. Cloning would drop
        # CatBoost's trees, and LightGBM's best iteration.
        pool = vars(self).get("estimator")
        if not is_native_booster(pool):
            try:
                return super().__sklearn_clone__()  # type: ignore[misc]
            except RuntimeError:  # as from a CatBoost with a list of cat_features
                if pool is None:
                    raise
                pool = seeded_clone(pool, None)
        draft: Any = copy.copy(self)
        draft.estimator = None
        return clone(draft).set_params(estimator=pool)


class MembersMixin(SharesNativeBooster):
    """Mixin that provides prediction methods once ``fit`` has called ``_adopt``."""

    def _adopt(self, members: Members) -> None:
        if not members.steps:
            # Scorers and reports call the members directly, so these must validate X.
            names, width = map(vars(self).get, ("feature_names_in_", "n_features_in_"))
            members = replace(
                members,
                feature_names=members.feature_names if names is None else names,
                n_features=members.n_features or width,
            )
        self._members = members
        self.estimators_ = members.estimators
        if not members.is_regression:
            self.classes_ = members.classes

    def __skdiversity_members__(self) -> Members:
        if "_members" not in vars(self):
            check_is_fitted(self, "_members")
        return self._members

    def _members_for(self, X: Any) -> Members:
        """Return the members, first validating X's columns if they will not do so."""
        members = self.__skdiversity_members__()
        if members.steps:
            schema = map(vars(self).get, ("feature_names_in_", "n_features_in_"))
            check_columns(X, *schema)
        return members

    @property
    def _n_jobs(self) -> int | None:
        return vars(self).get("n_jobs")

    @_documented
    def predict(self, X: Any) -> np.ndarray:
        """Predict with the ensemble.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Predicted values or labels, using the decision threshold if there is one.
            Otherwise, a tie goes to the first class.
        """
        return self._members_for(X).predict(X, n_jobs=self._n_jobs)

    @_documented
    def predict_members(self, X: Any) -> np.ndarray:
        """Predict with each member.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of shape (n_samples, n_members) or (n_samples, n_members, n_outputs)
            Labels or values; columns follow ``estimators_``.
        """
        return self._members_for(X).predict_members(X, n_jobs=self._n_jobs)

    @_documented
    def diversity(
        self,
        X: Any,
        y: ArrayLike | None = None,
        measure: Any = "auto",
        *,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Measure the diversity of the members' predictions on X.

        Parameters
        ----------
        $unseen_rows
        measure : str or callable, default="auto"
            A measure in :data:`~skdiversity.metrics.MEASURES`, its name, or a function
            ``f(y_true, y_pred)`` of your own. For regressors, name one of
            :data:`~skdiversity.metrics.REGRESSION_MEASURES`. "auto" is as in
            :func:`skdiversity.members.diversity`.
        $weights_returns
        """
        members = self._members_for(X)
        return diversity(
            members, X, y, measure, sample_weight=sample_weight, n_jobs=self._n_jobs
        )

    def to_sklearn(self) -> Any:
        """Return a plain scikit-learn model with the same predictions.

        Returns
        -------
        estimator
            A fitted, independent copy that loads without skdiversity. See
            :func:`skdiversity.members.to_sklearn` for its type and the limitations.
        """
        return to_sklearn(self)

    def to_native(self) -> Any:
        """Export a pruned gradient booster as its library's native Booster.

        Returns
        -------
        Booster
            An independent copy. See :func:`skdiversity.members.to_native` for its type
            and the limitations.
        """
        return to_native(self)


class EnsembleMixin(MembersMixin, ClassifierMixin):
    """Mixin that adds classifier methods, hidden if the tags indicate a regressor."""

    @available_if(combines_proba)
    @_documented
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities, or vote fractions if the members vote.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        return self._members_for(X).predict_proba(X, n_jobs=self._n_jobs)

    @available_if(lambda self: _classifies(self) and not combines_proba(self))
    @_documented
    def decision_function(self, X: Any) -> np.ndarray:
        """Return decision scores, if the final estimator has no ``predict_proba``.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The final estimator's ``decision_function``.
        """
        return self._members_for(X).decision_function(X)

    @available_if(_classifies)
    @_documented
    def predict_members_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities with each member.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of shape (n_samples, n_members, n_classes)
            The axes follow the rows, ``estimators_`` and ``classes_``.
        """
        return self._members_for(X).predict_members_proba(X, n_jobs=self._n_jobs)


class RegressorEnsembleMixin(MembersMixin, RegressorMixin):
    """For ensembles that are always regressors."""

    @_documented
    def diversity(
        self,
        X: Any,
        y: ArrayLike | None = None,
        measure: Any = "error_correlation",
        *,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Measure the diversity of the members' predictions on X.

        Parameters
        ----------
        $unseen_rows
        measure : str or callable, default="error_correlation"
            A measure in :data:`~skdiversity.metrics.REGRESSION_MEASURES`, its name, or
            a function ``f(y_true, y_pred)`` of your own.
        $weights_returns
        """
        return super().diversity(X, y, measure, sample_weight=sample_weight)


def inherit_input_tags(tags: Tags, estimators: Iterable[Any]) -> Tags:
    """Accept sparse input or NaN only if all of ``estimators`` do."""
    inner = [_input_tags(estimator) for estimator in estimators]
    tags.input_tags.sparse = all(t is not None and t.sparse for t in inner)
    tags.input_tags.allow_nan = all(t is not None and t.allow_nan for t in inner)
    return tags


def _input_tags(estimator: Any) -> Any:
    estimator = unfrozen(estimator)
    if is_native_booster(estimator):
        return InputTags(sparse=True, allow_nan=True)
    try:
        return get_tags(estimator).input_tags
    except (AttributeError, TypeError):  # not an estimator, which fit reports
        return None
