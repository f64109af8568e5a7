"""Compress any classifier or regressor to a budget of bytes."""

import copy
import warnings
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
)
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
    """Distils ``estimator`` into ``model_``, and stands in for it."""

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
            Rows as the teacher takes them. They should cover what the model will meet:
            the student learns nothing of the teacher far from them.
        y : array-like of shape (n_samples,), default=None
            Their targets. The student learns the teacher's answers, not these, so a
            fitted teacher needs none. Without them it is used as it is, frozen or not.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, for the teacher, the student and the scores.
        X_val : array-like, sparse matrix or frame, default=None
            Rows to score on, in place of `validation`. Nothing learns from them. Pass
            them with a frozen teacher if you can: without them its scores are NaN. If
            most of them are copies of rows of X, `validation` is used after all.
        y_val : array-like, default=None
            Their targets.
        sample_weight_val : array-like, default=None
            Their weights.
        X_unlabeled : array-like, sparse matrix or frame, default=None
            More rows like X's, on which the student learns the teacher's answers. Each
            weighs as much as an average row of X.
        groups : array-like of shape (n_samples,), default=None
            Groups of rows that `validation` must keep together.
        **metadata : dict
            With :ref:`metadata routing <routing>` on, what the teacher requests.

        Returns
        -------
        self
            This estimator.
        """
        if searches := isinstance(self.max_bytes, str):
            check_option(self.max_bytes, "max_bytes", ("auto",))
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
            self._say(f"Growing trees to {self.max_bytes:,} bytes")
            run.student.grow_to(int(self.max_bytes))

        scored = None
        if self.refit and run.held is None:
            scored = validation.score(run.model())
            run.learn_from_all_rows()
        self._say("Growing each tree again against the others")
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
        """Grow one student through several budgets, leaving this estimator as is."""
        sizes, held = list(sizes), (X_val, y_val, sample_weight_val)
        data = X, y, sample_weight, groups, held, X_unlabeled, metadata
        return copy.copy(self)._start(sizes, *data).path(sorted(set(map(int, sizes))))

    def _start(self, sizes: list[Any], X: Any, y: Any, *data: Any) -> Run:
        """Check all that can be checked at once, then fit the teacher."""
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
        """Leave the run with the student of the size that "auto" chooses."""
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
        """Record the scores, and warn of what the user would not expect."""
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
            fix = "Raise max_bytes, or pass 'auto'."
            if self.size_search_ is not None or 2 * self.n_bytes_ < int(self.max_bytes):
                fix = (
                    "More bytes would help little. Pass more rows, as X_unlabeled, or "
                    "turn free text into columns of numbers before this estimator."
                )
            if run.may_have_seen:
                fix += (
                    " This is a rough guess: to measure it, pass rows that the "
                    "teacher has not learnt as X_val and y_val."
                )
            warnings.warn(
                f"At {self.n_bytes_:,} bytes the student falls short of its teacher: "
                f"{', '.join(losses)}. {fix}",
                stacklevel=4,
            )
        for message in run.cautions():
            warnings.warn(message, stacklevel=4)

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
            Rows with the columns of fit's X.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels or values.
        """
        X = self._checked(X)
        return self.model_.predict(X, n_jobs=self.n_jobs)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return what ``fit`` passes on to the teacher and to a splitter.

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
    """Compress any classifier into a few small trees, within a budget of bytes.

    $summary

    A teacher of two classes that decides at a threshold other than a half passes it on.
    One without ``predict_proba`` is learnt from its ``decision_function`` or its
    labels, and the student then has no ``predict_proba`` either.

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
        """Return the student's likeness of the teacher's probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows with the columns of fit's X.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        X = self._checked(X)
        return self.model_.predict_proba(X, n_jobs=self.n_jobs)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the student's raw scores.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows with the columns of fit's X.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one score that is positive where the second is predicted.
        """
        X = self._checked(X)
        return self.model_.decision_function(X, n_jobs=self.n_jobs)


@shared_docs(**BLOCKS)
class CompressedRegressor(RegressorMixin, _BaseCompressed):
    """Compress any regressor into a few small trees, within a budget of bytes.

    $summary

    If the teacher predicts no negative value for the rows given, nor does the student.

    Parameters
    ----------
    $parameters
    link : {"auto", "identity", "log"}, default="auto"
        With "log", the student predicts the exponential of its trees' sum and minimises
        a Tweedie deviance, which keeps small values accurate. "auto" takes "log" if
        `scoring` is a deviance or a relative error, if the teacher has a log in its
        objective or its target transform, or if `scoring` is None and the teacher's
        predictions are positive, skewed and span a factor of 100.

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
