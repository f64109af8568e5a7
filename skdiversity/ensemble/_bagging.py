"""Bagging that can measure its own diversity out of bag."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import BaggingClassifier
from sklearn.tree import DecisionTreeClassifier

from skdiversity._core.fitting import atomic, fit_rows, for_codes, seeded_clone
from skdiversity._core.labels import keys
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_columns, check_flag
from skdiversity.ensemble._base import BaseEnsemble, documented
from skdiversity.members import Members, get_members, out_of_bag_mask
from skdiversity.members._mixin import EnsembleMixin
from skdiversity.metrics import get_measure, pairwise_diversity


@documented
class DiversityBaggingClassifier(EnsembleMixin, BaseEnsemble):
    """Bagging that shows its members and measures their diversity out of bag.

    It fits a :class:`sklearn.ensemble.BaggingClassifier`, and predicts as that does.

    Parameters
    ----------
    estimator : classifier, default=None
        The model to bag; by default a decision tree. It learns positions in
        `classes_`, but :ref:`its settings <member_labels>` name y's own labels.
    n_estimators : int, default=10
        Number of members.
    max_samples : int or float, default=None
        Rows drawn for each member; by default as many as there are.
    max_features : int or float, default=1.0
        Columns drawn for each member.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement.
    bootstrap_features : bool, default=False
        Whether columns are drawn with replacement.
    oob_score : bool, default=False
        Whether to estimate accuracy out of bag.
    oob_diversity : bool, default=False
        Whether to estimate diversity out of bag: each pair of members is measured on
        the rows that neither saw, about 13.5% of them.
    measure : str or callable, default="disagreement"
        The pairwise measure for `oob_diversity`. A function ``f(y_true, y_pred)`` of
        your own is called on each pair.
    warm_start : bool, default=False
        Whether ``fit`` adds members to those of the last fit. The columns and the
        classes must stay the same.
    n_jobs : int, default=None
        Number of joblib workers.
    random_state : int, RandomState or None, default=None
        Seeds the draws and the members.
    verbose : int, default=0
        How much the fit reports.

    Attributes
    ----------
    estimators_ : list of classifiers
        The members. They predict positions in `classes_`.
    estimators_features_ : list of ndarray
        The columns that each member reads.
    estimators_samples_ : list of ndarray
        The rows that each member drew.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    oob_score_ : float
        Out-of-bag accuracy, if `oob_score`.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Out-of-bag probabilities, if `oob_score`.
    oob_diversity_ : float
        The mean of `measure` over pairs, if `oob_diversity`.
    oob_diversity_matrix_ : ndarray of shape (n_estimators, n_estimators)
        Its value for each pair, if `oob_diversity`.
    n_features_in_ : int
        Number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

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
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **metadata: Any,
    ) -> "DiversityBaggingClassifier":
        """Fit the members.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.
        $metadata_returns
        """
        self._check_measure()
        rows = self._check_rows(X, y, sample_weight, metadata)
        bagging = fit_rows(self._bagging(rows.X, np.unique(rows.y)), rows)
        members = get_members(bagging)
        self._adopt(members)
        self.estimators_features_ = bagging.estimators_features_
        if self.oob_score:
            self.oob_score_ = bagging.oob_score_
            self.oob_decision_function_ = bagging.oob_decision_function_
        if self.oob_diversity:
            self._measure_out_of_bag(members, rows)
        return self

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member drew."""
        return self.__skdiversity_members__().parent.estimators_samples_

    def _check_measure(self) -> None:
        check_flag(self.oob_diversity, "oob_diversity", "Name the measure in measure=.")
        get_measure(self.measure).check_pairwise()  # no row is out of every bag

    def _bagging(self, X: Any, classes: np.ndarray) -> BaggingClassifier:
        bagging = BaggingClassifier()
        # Their default for max_samples differs between releases.
        parameters = bagging.get_params()
        for name in parameters:
            if (value := getattr(self, name, None)) is not None:
                parameters[name] = value
        if self.estimator is not None:
            # Bagging reseeds each member, but sees only those seeds that are listed.
            member = seeded_clone(self.estimator, 0)
            parameters["estimator"] = for_codes(member, classes)
        if self.warm_start and "_members" in vars(self):
            last = self._members
            check_columns(X, last.feature_names, last.n_features)
            if keys(classes) != keys(last.classes):
                raise ValueError(
                    f"y holds {classes[:20].tolist()}, but the members so far learnt "
                    f"{last.classes[:20].tolist()}. Pass rows of just those classes, "
                    "or set warm_start=False."
                )
            bagging = copy.copy(last.parent)
            bagging.estimators_ = list(bagging.estimators_)
            bagging.estimators_features_ = list(bagging.estimators_features_)
        return bagging.set_params(**parameters)

    def _measure_out_of_bag(self, members: Members, rows: Rows) -> None:
        X, y, weights = rows.X, rows.y, rows.weights
        mask = out_of_bag_mask(members, X, y, sample_weight=weights)
        soft = get_measure(self.measure).output == "proba"
        predict = members.predict_members_proba if soft else members.predict_members
        self.oob_diversity_matrix_ = pairwise_diversity(
            y,
            predict(X, n_jobs=self.n_jobs),
            measure=self.measure,
            sample_weight=weights,
            labels=members.classes,
            mask=mask,
            n_jobs=self.n_jobs,
        )
        pairs = np.triu_indices(len(members), 1)
        self.oob_diversity_ = float(self.oob_diversity_matrix_[pairs].mean())
