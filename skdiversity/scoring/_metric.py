"""Apply the user's ``scoring=`` to precomputed predictions."""

import inspect
from functools import cached_property
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring, r2_score

from skdiversity._core.labels import factorize
from skdiversity._sklearn_compat import safe_indexing, scorer_parts
from skdiversity.scoring._comparison import Estimate
from skdiversity.scoring._formulas import FORMULAS, Weighted, recognise

_N_GROUPS = 20  # of the jackknife


def get_metrics(
    scoring: Any,
    y_true: Any,
    classes: np.ndarray | None,
    *,
    sample_weight: np.ndarray | None = None,
    X: Any = None,
) -> list["Metric"]:
    """Return a metric for each score in ``scoring``. The first is the primary one.

    ``classes`` is None for regression. The default is R² for regression. For
    classification it is accuracy, plus AUC and balanced accuracy, which reveal errors
    on rare classes that accuracy hides.
    """
    if scoring is None and classes is None:
        scoring = "r2"
    elif scoring is None and classes is not None:
        ranking = "roc_auc" if len(classes) == 2 else "roc_auc_ovr"
        scoring = ["accuracy", ranking, "balanced_accuracy"]
    return [
        Metric(name, scorer, y_true, classes, sample_weight, X)
        for name, scorer in named_scorers(scoring).items()
    ]


def task_of(scoring: Any) -> str | None:
    """Return "classes" or "values" if the primary scorer is one of scikit-learn's."""
    if scoring is None:
        return None
    scorer = next(iter(named_scorers(scoring).values()))
    module = getattr((scorer_parts(scorer) or [scorer])[0], "__module__", None) or ""
    # d2_log_loss_score and d2_brier_score live among the classifiers' metrics.
    if module == r2_score.__module__:
        return "values"
    return "classes" if module.startswith("sklearn.metrics") else None


def named_scorers(scoring: Any) -> dict[str, Any]:
    """Return each scorer that ``scoring`` stands for, under its name."""
    check_scoring(scoring=scoring)
    if isinstance(scoring, set):
        scoring = sorted(scoring)
    if isinstance(scoring, list | tuple):
        scoring = {name: name for name in scoring}
    elif not isinstance(scoring, dict):
        scoring = {_name(scoring): scoring}
    scorers = {name: check_scoring(scoring=scorer) for name, scorer in scoring.items()}
    for name, scorer in scorers.items():
        try:
            inspect.signature(scorer).bind_partial("estimator", "X", "y")
        except TypeError:
            raise ValueError(
                f"The scorer {name} cannot be called as scorer(estimator, X, y). If it "
                "is a metric, f(y_true, y_pred), wrap it in "
                "sklearn.metrics.make_scorer."
            ) from None
    return scorers


def _name(scoring: Any) -> str:
    if isinstance(scoring, str):
        return scoring
    function, sign, _, _ = scorer_parts(scoring) or (scoring, 1, None, None)
    return ("neg_" if sign < 0 else "") + getattr(function, "__name__", "score")


class Metric:
    """One scorer on one set of rows. Greater is better.

    ``kind`` is the scorer's key in ``FORMULAS``, or None if the scorer itself must be
    called. For a formula, ``positive`` is the index in ``classes`` of the positive
    class, or None if the score is averaged over classes.
    """

    def __init__(
        self,
        name: str,
        scorer: Any,
        y_true: Any,
        classes: np.ndarray | None,
        sample_weight: np.ndarray | None = None,
        X: Any = None,
    ) -> None:
        self.name, self.scorer, self.classes = name, scorer, classes
        self.y_true, self.sample_weight, self.X = np.asarray(y_true), sample_weight, X
        self.kind, self.positive = recognise(scorer, classes)
        if sample_weight is not None:
            function = (scorer_parts(scorer) or [scorer])[0]
            try:
                inspect.signature(function).bind_partial(sample_weight=None)
            except TypeError as error:
                raise ValueError(
                    f"The samples have weights, but the scorer {scorer!r} takes none. "
                    "Give it a sample_weight parameter, or pass no weights."
                ) from error

    def __call__(
        self, y_score: np.ndarray, winners: np.ndarray | None = None, rows: Any = None
    ) -> float:
        """Score class probabilities, or regression values, given for every row.

        ``winners`` are the predicted indices into ``classes``, by default the argmax of
        the probabilities. ``rows`` is a boolean mask of the rows to score.
        """
        return self._on_rows(y_score, winners)(self._mask(rows))

    def estimate(
        self, y_score: np.ndarray, winners: np.ndarray | None = None, rows: Any = None
    ) -> Estimate:
        """Return the score with the jackknife replicates for its standard error."""
        score, rows = self._on_rows(y_score, winners), self._mask(rows)
        groups = self._groups
        kept = (rows & (groups != group) for group in range(groups.max() + 1))
        return Estimate(score(rows), np.array([score(mask) for mask in kept]))

    def unit(self, score: float) -> float:
        """Return the scale of a relative tolerance: a regression error, or else 1."""
        parts = scorer_parts(self.scorer)
        return abs(score) if self.classes is None and parts and parts[1] < 0 else 1.0

    def _mask(self, rows: np.ndarray | None) -> np.ndarray:
        return np.ones(len(self.y_true), bool) if rows is None else rows

    @cached_property
    def _codes(self) -> np.ndarray:
        """Each row's index into ``classes``. Unknown labels get higher indices."""
        if self.classes is None:
            return np.zeros(len(self.y_true), np.intp)
        places = {label: place for place, label in enumerate(self.classes.tolist())}
        codes, labels = factorize(self.y_true, "y_true")
        found = [places.setdefault(label, len(places)) for label in labels.tolist()]
        return np.array(found, np.intp)[codes]

    @cached_property
    def _groups(self) -> np.ndarray:
        """Stratified jackknife groups, with -1 (none) for a class's only row."""
        codes = self._codes
        shuffled = np.random.default_rng(0).permutation(len(codes))
        shuffled = shuffled[np.bincount(codes)[codes[shuffled]] > 1]
        groups = np.full(len(codes), -1)
        dealt = shuffled[np.argsort(codes[shuffled], kind="stable")]
        groups[dealt] = np.arange(len(dealt)) % _N_GROUPS
        return groups

    def _on_rows(self, y_score: np.ndarray, winners: np.ndarray | None) -> Weighted:
        """Return the score of these predictions as a function of a mask of rows."""
        if winners is None and self.classes is not None:
            winners = y_score.argmax(axis=1)
        if self.kind is None:
            return lambda rows: self._call_scorer(y_score, winners, rows)
        y = self.y_true if self.classes is None else self._codes
        score = FORMULAS[self.kind](y, y_score, winners, self.positive)
        weights = 1.0 if self.sample_weight is None else self.sample_weight
        return lambda rows: (
            float(score(counted)) if (counted := rows * weights).any() else np.nan
        )

    def _call_scorer(self, y_score: np.ndarray, winners: Any, rows: Any) -> float:
        X, y_true, weights = self.X, self.y_true[rows], self.sample_weight
        if X is None:
            X = _NoFeatures()
        elif not (rows.all() or scorer_parts(self.scorer)):
            X = safe_indexing(X, np.flatnonzero(rows))
        if self.classes is None:
            model: _Stored = _StoredRegressor(X, y_score[rows])
        else:
            labels = self.classes[winners[rows]]
            model = _StoredClassifier(X, labels, y_score[rows], self.classes)
        options = {} if weights is None else {"sample_weight": weights[rows]}
        value = self.scorer(model, X, y_true, **options)
        if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
            raise ValueError(
                f"The scorer {self.name} returned {value!r}. It must return one "
                "number; pass several scorers as a dict."
            )
        return float(value)


class _NoFeatures:
    """A placeholder for X when only predictions are available."""

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(
            "The scorer reads X, but only predictions are available here. Use a scorer "
            "from sklearn.metrics.make_scorer, which needs no features."
        )

    __getitem__ = __array__ = __len__ = _refuse


class _Stored(BaseEstimator):
    """A stand-in estimator that gives a scorer the stored predictions for ``X``."""

    def __init__(
        self, X: Any, y_pred: np.ndarray, proba: Any = None, classes: Any = None
    ) -> None:
        self.X, self.y_pred, self.proba = X, y_pred, proba
        self.classes = self.classes_ = classes

    def predict(self, X: Any) -> np.ndarray:
        return self._answer(X, self.y_pred)

    def _answer(self, X: Any, answer: np.ndarray) -> np.ndarray:
        if X is not self.X and _digest(X) != _digest(self.X):
            raise ValueError(
                "The scorer asked for predictions on other rows than it was given. "
                "Make it predict on all of X, and select rows from the result."
            )
        return answer


class _StoredRegressor(RegressorMixin, _Stored):
    pass


class _StoredClassifier(ClassifierMixin, _Stored):
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._answer(X, self.proba)


def _digest(X: Any) -> str:
    return joblib.hash(np.ascontiguousarray(X))
