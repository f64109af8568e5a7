"""Compress any classifier or regressor to a byte budget."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skdiversity._core.docs import shared_docs
from skdiversity._core.fitting import atomic, metadata_router
from skdiversity._core.storage import Versioned
from skdiversity._core.validation import (
    check_columns,
    check_count,
    check_flag,
    check_option,
    check_real,
    is_auto,
)
from skdiversity._core.warn import warn
from skdiversity.compression._distillation import CompressionPath, Run
from skdiversity.compression._docs import BLOCKS
from skdiversity.compression._inputs import check_inputs, check_teacher
from skdiversity.compression._link import LINKS
from skdiversity.compression._size import choose_max_bytes
from skdiversity.compression._teacher import with_methods
from skdiversity.compression._validation import Scored
from skdiversity.members._shared import inherit_input_tags
from skdiversity.scoring._shared import get_metrics
from skdiversity.tree._shared import as_table

Compressed = TypeVar("Compressed", bound="_BaseCompressed")

# In points, which are about 0.01 of accuracy, AUC or R².
_USUAL_TOLERANCE, _MUCH_LOST = 0.5, 2.0


class _BaseCompressed(Versioned, BaseEstimator):
    """Base class that distils ``estimator`` into ``model_`` and predicts with it."""

    def __init__(
        self,
        estimator: Any,
        max_bytes: int | str = "auto",
        *,
        scoring: Any = None,
        tolerance: float | None = None,
        monotonic_cst: Any = None,
        validation: Any = 0.2,
        refit: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.max_bytes = max_bytes
        self.scoring = scoring
        self.tolerance = tolerance
        self.monotonic_cst = monotonic_cst
        self.validation = validation
        self.refit = refit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(
        self: Compressed,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        X_unlabeled: Any = None,
        groups: ArrayLike | None = None,
        **metadata: Any,
    ) -> Compressed:
        """Fit the teacher, unless it is frozen, and compress it.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Training data, in the format that the teacher accepts. It should cover the
            inputs expected in use, because the student matches the teacher only near
            it.
        y : array-like of shape (n_samples,), default=None
            Target values. The student is fitted to the teacher's predictions, so y is
            optional if the teacher is fitted. Without y, the teacher is used without
            refitting, whether or not it is frozen.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights, used for the teacher, the student and the scores.
        X_val : array-like, sparse matrix or frame, default=None
            A validation set that replaces the `validation` split. Neither model is
            fitted on it. Pass it with a frozen teacher if you can, because the scores
            are NaN otherwise. If most of its rows are duplicates of rows of X, it is
            ignored and `validation` is used.
        y_val : array-like, default=None
            Target values of the validation set.
        sample_weight_val : array-like, default=None
            Sample weights of the validation set.
        X_unlabeled : array-like, sparse matrix or frame, default=None
            Additional unlabelled samples, on which the student is also fitted to the
            teacher's predictions. Each gets the mean sample weight of X.
        groups : array-like of shape (n_samples,), default=None
            Group labels. The `validation` split keeps each group on one side.
        **metadata : dict
            Metadata that the teacher requests, if :ref:`metadata routing <routing>` is
            enabled.

        Returns
        -------
        self
            This estimator.
        """
        searches = is_auto(self.max_bytes, "max_bytes")
        sizes = [] if searches else [self.max_bytes]
        held = X_val, y_val, sample_weight_val
        run = self._start(
            sizes, X, y, sample_weight, groups, held, X_unlabeled, metadata
        )
        validation = run.validation
        tolerance = _USUAL_TOLERANCE * validation.points
        if self.tolerance is not None:
            tolerance = np.full(len(tolerance), float(self.tolerance))
        self.size_search_: dict[str, np.ndarray] | None = None
        if searches:
            self._search(run, tolerance)
        else:
            run.student.grow_to(int(self.max_bytes))

        scored = None
        if self.refit and run.held is None:
            scored = validation.score(run.model())
            run.learn_from_all_rows()
        run.student.polish()
        self.model_ = run.model()
        self.n_bytes_ = len(self.model_.to_bytes())
        if run.may_have_seen or not searches:
            tolerance = np.maximum(tolerance, _MUCH_LOST * validation.points)
        self._report(run, scored or validation.score(self.model_), tolerance)
        return self

    def _fit_path(
        self,
        X: Any,
        y: ArrayLike | None,
        sizes: Iterable[int],
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        X_unlabeled: Any = None,
        **metadata: Any,
    ) -> CompressionPath:
        """Grow one student through several budgets, without modifying ``self``."""
        sizes, held = list(sizes), (X_val, y_val, sample_weight_val)
        data = X, y, sample_weight, groups, held, X_unlabeled, metadata
        return copy.copy(self)._start(sizes, *data).path(sorted(set(map(int, sizes))))

    def _start(self, sizes: list[Any], X: Any, y: Any, *data: Any) -> Run:
        """Validate the parameters and data, then fit the teacher."""
        for size in sizes:
            check_count(size, "max_bytes")
        if self.tolerance is not None:
            check_real(self.tolerance, "tolerance", 0)
        if isinstance(self.validation, Real | str | None):
            check_real(self.validation, "validation", 0, 1, ends="()")
        check_flag(self.refit, "refit")
        link = check_option(getattr(self, "link", "auto"), "link", LINKS)
        teacher = check_teacher(self.estimator, is_classifier(self), y is not None)
        rows, held, X_unlabeled, classes = check_inputs(self, teacher, X, y, *data)
        scored = held or rows
        get_metrics(self.scoring, scored.y, classes, sample_weight=scored.weights)
        settings = self.monotonic_cst, link, self.n_jobs, self._say
        run = Run(teacher, rows, held, X_unlabeled, classes, *settings)
        for size in sizes:
            run.check_budget(size)
        run.start(self.validation, self.scoring, self.random_state)
        return run

    def _search(self, run: Run, tolerance: np.ndarray) -> None:
        """Search for the size for ``max_bytes="auto"``, and set ``run.student``."""
        chosen, trials = choose_max_bytes(
            run.student,
            run.validation,
            len(run.constant),
            tolerance,
            self._say,
        )
        run.student = chosen.student
        scores = [trial.scored.scores[0] for trial in trials]
        self.size_search_ = {
            "max_bytes": np.array([trial.student.size for trial in trials]),
            "score": np.array([score.value for score in scores]),
            "standard_error": np.array([score.standard_error for score in scores]),
            "fidelity": np.array([trial.scored.fidelity.value for trial in trials]),
        }

    def _report(self, run: Run, scored: Scored, limits: np.ndarray) -> None:
        """Set the fitted attributes, and warn if the student is clearly worse."""
        teacher, metrics = run.validation.teacher, run.validation.metrics
        self.teacher_score_ = teacher.scores[0].value
        self.student_score_ = scored.scores[0].value
        self.fidelity_ = scored.fidelity.value
        self.teacher_may_have_seen_ = run.may_have_seen
        self.monotonic_cst_ = None
        if signs := run.student.signs:
            self.monotonic_cst_ = np.zeros(run.columns.n_features, np.int8)
            self.monotonic_cst_[list(signs)] = list(signs.values())
        if run.classes is None:
            self.link_ = "identity" if run.student.power is None else "log"
        else:
            self.classes_ = run.classes
        summary = f"{self.n_bytes_:,} bytes, {self.model_.n_trees} trees: {scored}"
        if not run.may_have_seen:
            summary += f". The teacher's {metrics[0].name} is {self.teacher_score_:.4g}"
        self._say(summary)
        lost = teacher.lost_by(scored, limits)
        if losses := [
            f"{metric.name} by about {loss:.2g}"
            for metric, loss in zip(metrics, lost, strict=True)
            if loss
        ]:
            fix = "Increase max_bytes, or set it to 'auto'."
            if self.size_search_ is not None or 2 * self.n_bytes_ < int(self.max_bytes):
                fix = (
                    "More bytes would help little. Pass more rows as X_unlabeled, or "
                    "convert any free text to numeric features before this estimator."
                )
            if run.may_have_seen:
                fix += (
                    " This is a rough estimate. To measure the loss, pass data that "
                    "the teacher was not fitted on as X_val and y_val."
                )
            warn(
                f"At {self.n_bytes_:,} bytes the student falls short of its teacher: "
                f"{', '.join(losses)}. {fix}"
            )
        for message in run.cautions():
            warn(message)

    def _migrate(self, found: int) -> None:
        super()._migrate(found)
        if found < 3 and hasattr(self, "model_"):
            added: dict[str, Any] = {"fidelity_": np.nan, "monotonic_cst_": None}
            if not is_classifier(self):
                added["link_"] = "identity"
            self.__dict__.update(added)
            self._learnt: list[str] = sorted([*vars(self).get("_learnt", []), *added])
            if self.teacher_may_have_seen_:
                self.teacher_score_ = self.student_score_ = np.nan

    def _say(self, message: str) -> None:
        if self.verbose:
            print(f"[{type(self).__name__}] {message}", flush=True)

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        return check_columns(as_table(X), names, self.n_features_in_)

    def predict(self, X: Any) -> np.ndarray:
        """Predict with the compact model.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, with the same columns as in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels or values.
        """
        X = self._checked(X)
        return self.model_.predict(X, n_jobs=self.n_jobs)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the metadata routing from ``fit`` to the teacher and the splitter.

        Returns
        -------
        MetadataRouter
            See :ref:`routing`.
        """
        return metadata_router(
            self, estimator=(self.estimator, "fit"), splitter=(self.validation, "split")
        )

    def __sklearn_tags__(self) -> Tags:
        return inherit_input_tags(super().__sklearn_tags__(), [self.estimator])


@shared_docs(**BLOCKS)
class CompressedClassifier(ClassifierMixin, _BaseCompressed):
    """Compress any classifier into a few small trees, within a byte budget.

    $summary

    If a binary teacher has a decision threshold other than 0.5, the student keeps it.
    If the teacher has no ``predict_proba``, the student is fitted to its
    ``decision_function`` or its predicted labels, and has no ``predict_proba`` either.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $attributes
    classes_ : ndarray of shape (n_classes,)
        The teacher's labels.

    See Also
    --------
    CompressedRegressor : The same for regression.
    ForestCompressor : Compress a forest into a plain scikit-learn forest.

    References
    ----------
    $references

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skdiversity.compression import CompressedClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> small = CompressedClassifier(RandomForestClassifier(), 500, random_state=0)
    >>> small.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.92
    True
    >>> len(small.model_.to_bytes()) <= 500
    True
    """

    @available_if(lambda self: hasattr(with_methods(self.estimator), "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities, which approximate the teacher's.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, with the same columns as in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        X = self._checked(X)
        return self.model_.predict_proba(X, n_jobs=self.n_jobs)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the student's raw scores.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, with the same columns as in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one score that is positive where the second is predicted.
        """
        X = self._checked(X)
        return self.model_.decision_function(X, n_jobs=self.n_jobs)


@shared_docs(**BLOCKS)
class CompressedRegressor(RegressorMixin, _BaseCompressed):
    """Compress any regressor into a few small trees, within a byte budget.

    $summary

    If the teacher's predictions on the given data are non-negative, so are the
    student's.

    Parameters
    ----------
    $parameters
    link : {"auto", "identity", "log"}, default="auto"
        With "log", the student predicts the exponential of the sum of its trees and
        minimises a Tweedie deviance, which keeps small values accurate. "auto" selects
        "log" if the teacher's predictions are positive and any of these holds:
        `scoring` is a deviance or a relative error; the teacher has a log link or
        log-transforms its target; or `scoring` is None and the predictions are
        right-skewed and span a factor of 100.

    Attributes
    ----------
    $attributes
    link_ : {"identity", "log"}
        The link in use.

    See Also
    --------
    CompressedClassifier : The same for classification.

    References
    ----------
    $references

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn.ensemble import GradientBoostingRegressor
    >>> from skdiversity.compression import CompressedRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> small = CompressedRegressor(GradientBoostingRegressor(), 1000, random_state=0)
    >>> small.fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.85
    True
    """

    def __init__(
        self,
        estimator: Any,
        max_bytes: int | str = "auto",
        *,
        scoring: Any = None,
        tolerance: float | None = None,
        monotonic_cst: Any = None,
        validation: Any = 0.2,
        refit: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        link: str = "auto",
    ) -> None:
        super().__init__(
            estimator,
            max_bytes,
            scoring=scoring,
            tolerance=tolerance,
            monotonic_cst=monotonic_cst,
            validation=validation,
            refit=refit,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.link = link
