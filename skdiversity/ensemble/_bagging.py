"""Bagging that can measure its own diversity out of bag."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import Tags

from skdiversity._core.docs import shared_docs
from skdiversity._core.fitting import atomic, fit_rows, for_codes, seeded_clone
from skdiversity._core.labels import keys
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_columns, check_flag
from skdiversity.ensemble._base import DOCS, BaseEnsemble, check_member, inherit_outputs
from skdiversity.members import Members, get_members, out_of_bag_mask
from skdiversity.members._shared import (
    EnsembleMixin,
    MembersMixin,
    RegressorEnsembleMixin,
)
from skdiversity.metrics import Measure, pairwise_diversity
from skdiversity.metrics._shared import measure_for

Bagging = TypeVar("Bagging", bound="_Bagging")
documented = shared_docs(
    **DOCS,
    draws="""
        n_estimators : int, default=10
            Number of members.
        max_samples : int or float, default=None
            The number or fraction of samples drawn for each member. By default, as many
            are drawn as there are in X.
        max_features : int or float, default=1.0
            The number or fraction of features drawn for each member.
        bootstrap : bool, default=True
            Whether samples are drawn with replacement.
        bootstrap_features : bool, default=False
            Whether features are drawn with replacement.
    """,
    oob_diversity="""
        oob_diversity : bool, default=False
            Whether to estimate diversity out of bag. Each pair of members is measured
            on the samples that neither was fitted on, about 13.5% of the training set.
    """,
    running="""
        warm_start : bool, default=False
            Whether ``fit`` adds members to those of the previous fit. The features, and
            any classes, must stay the same.
        n_jobs : int, default=None
            Number of joblib workers.
        random_state : int, RandomState or None, default=None
            Controls the random sampling and the members' seeds.
        verbose : int, default=0
            Controls the verbosity of fitting.
    """,
    drawn="""
        estimators_features_ : list of ndarray
            The indices of the features drawn for each member.
        estimators_samples_ : list of ndarray
            The indices of the samples drawn for each member.
    """,
    measured="""
        oob_diversity_ : float
            The out-of-bag mean of `measure` over all pairs. Only set if `oob_diversity`
            is True.
        oob_diversity_matrix_ : ndarray of shape (n_estimators, n_estimators)
            The out-of-bag value of `measure` for each pair. Only set if `oob_diversity`
            is True.
    """,
)


class _Bagging(MembersMixin, BaseEnsemble):
    """Base class that wraps the scikit-learn bagging class ``_inner``."""

    _inner: Any
    _oob_outputs: str  # the name of its attribute for out-of-bag predictions

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        oob_diversity: bool = False,
        measure: Any = "disagreement",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.bootstrap_features = bootstrap_features
        self.oob_score = oob_score
        self.oob_diversity = oob_diversity
        self.measure = measure
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    @documented
    def fit(
        self: Bagging,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **metadata: Any,
    ) -> Bagging:
        """Fit the members.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The class labels or regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights.
        $metadata_returns
        """
        check_flag(self.oob_diversity, "oob_diversity", "Name the measure in measure=.")
        measure = measure_for(self.measure, is_regressor(self))
        measure.check_pairwise()  # no sample is out of bag for every member
        rows = self._check_rows(X, y, sample_weight, metadata)
        bagging = fit_rows(self._bagging(rows), rows)
        width = rows.y[0].size if is_regressor(self) else None
        self._adopt(replace(get_members(bagging), n_outputs=width))
        self.estimators_features_ = bagging.estimators_features_
        for name in ("oob_score_", self._oob_outputs) if self.oob_score else ():
            setattr(self, name, getattr(bagging, name))
        if self.oob_diversity:
            self._measure_out_of_bag(measure, rows)
        return self

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The indices of the samples drawn for each member."""
        return self.__skdiversity_members__().parent.estimators_samples_

    def _prepare_member(self, member: Any, y: np.ndarray, last: Members | None) -> Any:
        """Return the estimator to bag. On a warm start, check y against ``last``."""
        raise NotImplementedError

    def _bagging(self, rows: Rows) -> Any:
        bagging = self._inner()
        # scikit-learn's default for max_samples differs between releases.
        parameters = bagging.get_params()
        for name in parameters:
            if (value := getattr(self, name, None)) is not None:
                parameters[name] = value
        last = vars(self).get("_members") if self.warm_start else None
        if last is not None:
            check_columns(rows.X, last.feature_names, last.n_features)
            bagging = copy.copy(last.parent)
            bagging.estimators_ = list(bagging.estimators_)
            bagging.estimators_features_ = list(bagging.estimators_features_)
        # Bagging reseeds each member, but only sees the seeds that get_params lists.
        member = self._prepare_member(seeded_clone(self._member(), 0), rows.y, last)
        if self.estimator is not None:
            parameters["estimator"] = member
        return bagging.set_params(**parameters)

    def _measure_out_of_bag(self, measure: Measure, rows: Rows) -> None:
        members, X, y, weights = self._members, rows.X, rows.y, rows.weights
        mask = out_of_bag_mask(members, X, y, sample_weight=weights)
        soft = measure.output == "proba"
        predict = members.predict_members_proba if soft else members.predict_members
        self.oob_diversity_matrix_ = pairwise_diversity(
            y,
            predict(X, n_jobs=self.n_jobs),
            measure=measure,
            sample_weight=weights,
            labels=members.classes,
            mask=mask,
            n_jobs=self.n_jobs,
        )
        pairs = np.triu_indices(len(members), 1)
        self.oob_diversity_ = float(self.oob_diversity_matrix_[pairs].mean())


@documented
class DiversityBaggingClassifier(EnsembleMixin, _Bagging):
    """A bagging classifier that exposes its members and their out-of-bag diversity.

    It fits a :class:`sklearn.ensemble.BaggingClassifier`, and makes the same
    predictions.

    Parameters
    ----------
    estimator : classifier, default=None
        The base estimator; by default a decision tree. It is fitted on indices into
        `classes_`, but :ref:`its parameters <member_labels>` refer to the original
        labels in y.
    $draws
    oob_score : bool, default=False
        Whether to estimate accuracy out of bag.
    $oob_diversity
    measure : str or callable, default="disagreement"
        The pairwise measure for `oob_diversity`. A custom function
        ``f(y_true, y_pred)`` is called on each pair.
    $running

    Attributes
    ----------
    estimators_ : list of classifiers
        The fitted members. They predict indices into `classes_`.
    $drawn
    oob_score_ : float
        Out-of-bag accuracy. Only set if `oob_score` is True.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Out-of-bag probabilities. Only set if `oob_score` is True.
    $measured
    $fitted

    References
    ----------
    Bagging is Breiman's (1996). Measuring diversity out of bag is our own addition; the
    measures are those of the survey:

    $kuncheva

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdiversity.ensemble import DiversityBaggingClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> bagging = DiversityBaggingClassifier(oob_diversity=True, random_state=0)
    >>> round(bagging.fit(X, y).oob_diversity_, 1)
    0.2
    """

    _default_estimator = DecisionTreeClassifier()
    _inner, _oob_outputs = BaggingClassifier, "oob_decision_function_"

    def _prepare_member(self, member: Any, y: np.ndarray, last: Members | None) -> Any:
        classes = np.unique(y)
        if last is not None and keys(classes) != keys(last.classes):
            raise ValueError(
                f"y holds {classes[:20].tolist()}, but the existing members were "
                f"fitted on {last.classes[:20].tolist()}. Pass data with exactly those "
                "classes, or set warm_start=False."
            )
        return for_codes(member, classes)


@documented
class DiversityBaggingRegressor(RegressorEnsembleMixin, _Bagging):
    """A bagging regressor that exposes its members and their out-of-bag diversity.

    It fits a :class:`sklearn.ensemble.BaggingRegressor`, and makes the same
    predictions. It supports multi-output targets if `estimator` does.

    Parameters
    ----------
    estimator : regressor, default=None
        The base estimator; by default a decision tree.
    $draws
    oob_score : bool, default=False
        Whether to estimate R² out of bag. Only supported for a single output.
    $oob_diversity
    measure : str or callable, default="error_correlation"
        The pairwise measure for `oob_diversity`, such as "error_correlation" or
        "error_covariance". A custom function ``f(y_true, y_pred)`` is called on each
        pair.
    $running

    Attributes
    ----------
    estimators_ : list of regressors
        The fitted members.
    $drawn
    oob_score_ : float
        Out-of-bag R². Only set if `oob_score` is True.
    oob_prediction_ : ndarray of shape (n_samples,)
        Out-of-bag predictions. Only set if `oob_score` is True.
    $measured
    $columns

    References
    ----------
    Bagging is Breiman's (1996), as scikit-learn implements it. Measuring diversity out
    of bag is our own addition.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdiversity.ensemble import DiversityBaggingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> bagging = DiversityBaggingRegressor(oob_diversity=True, random_state=0)
    >>> round(bagging.fit(X, y).oob_diversity_, 1)
    0.5
    """

    _default_estimator = DecisionTreeRegressor()
    _inner, _oob_outputs = BaggingRegressor, "oob_prediction_"

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        oob_diversity: bool = False,
        measure: Any = "error_correlation",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            estimator,
            n_estimators,
            max_samples=max_samples,
            max_features=max_features,
            bootstrap=bootstrap,
            bootstrap_features=bootstrap_features,
            oob_score=oob_score,
            oob_diversity=oob_diversity,
            measure=measure,
            warm_start=warm_start,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )

    def _prepare_member(self, member: Any, y: np.ndarray, last: Members | None) -> Any:
        if self.oob_score and y.ndim > 1:
            raise ValueError(
                "scikit-learn's bagging has no out-of-bag score for several outputs. "
                "Set oob_score=False. oob_diversity does support several outputs."
            )
        if last is not None and y[0].size != last.n_outputs:
            raise ValueError(
                f"y has {y[0].size} outputs, but the existing members were fitted on "
                f"{last.n_outputs}. Pass the same number of outputs, or set "
                "warm_start=False."
            )
        return check_member(member, regression=True)

    def __sklearn_tags__(self) -> Tags:
        return inherit_outputs(super().__sklearn_tags__(), [self._member()])
