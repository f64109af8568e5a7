"""Functions that compute a fitted ensemble's member predictions and diversity."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.docs import shared_docs
from skdiversity._core.labels import as_array
from skdiversity._core.validation import count_rows, take_rows
from skdiversity.members._members import Members, get_members
from skdiversity.members._middle_step import up_to_ensemble
from skdiversity.metrics import Measure
from skdiversity.metrics._shared import (
    REGRESSION_MEASURES,
    measure_batches,
    measure_for,
)


@shared_docs()
def predict_members(estimator: Any, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
    """Return every member's predictions, in the labels or units of y.

    Parameters
    ----------
    estimator : fitted ensemble or list of fitted models
        Anything that :func:`get_members` accepts.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        Input samples, in the format that the estimator's ``predict`` accepts.
    n_jobs : int, default=None
        Number of joblib workers.

    Returns
    -------
    ndarray of shape (n_samples, n_members) or (n_samples, n_members, n_outputs)
        One column of labels or values per member. A round of gradient boosting gives
        the class whose score it raises most, or its contribution to the raw score.

    References
    ----------
    $kuncheva

    Examples
    --------
    >>> from sklearn.ensemble import ExtraTreesClassifier
    >>> from skdiversity.members import predict_members
    >>> forest = ExtraTreesClassifier(3).fit([[0], [1]], ["no", "yes"])
    >>> predict_members(forest, [[1]]).tolist()
    [['yes', 'yes', 'yes']]
    """
    return get_members(up_to_ensemble(estimator)).predict_members(X, n_jobs=n_jobs)


@shared_docs()
def predict_members_proba(
    estimator: Any, X: Any, *, n_jobs: int | None = None
) -> np.ndarray:
    """Return every member's class probabilities.

    Parameters
    ----------
    estimator : fitted ensemble or list of fitted models
        Anything that :func:`get_members` accepts, if its members give probabilities.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        Input samples, in the format that the estimator's ``predict`` accepts.
    n_jobs : int, default=None
        Number of joblib workers.

    Returns
    -------
    ndarray of shape (n_samples, n_members, n_classes)
        The last axis follows the ensemble's ``classes_``. A member assigns zero
        probability to a class that was not in its training set.

    References
    ----------
    $kuncheva

    Examples
    --------
    >>> from sklearn.ensemble import ExtraTreesClassifier
    >>> from skdiversity.members import predict_members_proba
    >>> forest = ExtraTreesClassifier(3).fit([[0], [1]], ["no", "yes"])
    >>> predict_members_proba(forest, [[1]]).shape
    (1, 3, 2)
    """
    return get_members(up_to_ensemble(estimator)).predict_members_proba(
        X, n_jobs=n_jobs
    )


def measure_of(members: Members, measure: Any) -> Measure:
    """Look up a measure, and raise an error if it does not apply to these members."""
    adds_up = members.is_regression and members.boosting == "gradient"
    if isinstance(measure, str) and measure == "auto":
        usual = "error_correlation" if members.is_regression else "disagreement"
        measure = "value_correlation" if adds_up else usual
    found = measure_for(measure, members.is_regression)
    if adds_up and found.needs_y_true and found.key is not found:
        usable = [name for name, m in REGRESSION_MEASURES.items() if not m.needs_y_true]
        raise ValueError(
            f"{found.name} compares each member with y, but a round of gradient "
            "boosting only adds a correction to the others, so it has no error of its "
            f"own. Choose one of: {', '.join(map(repr, usable))}."
        )
    return found


@shared_docs()
def diversity(
    estimator: Any,
    X: Any,
    y: ArrayLike | None = None,
    measure: Any = "auto",
    *,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> float:
    """Measure the diversity of a fitted ensemble.

    Parameters
    ----------
    estimator : fitted ensemble or list of fitted models
        Anything that :func:`get_members` accepts.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        Held-out samples that the members were not fitted on.
    y : array-like of shape (n_samples,), default=None
        True labels or targets. Required by measures based on the members' errors.
    measure : str or callable, default="auto"
        A measure in :data:`~skdiversity.metrics.MEASURES`, its name, or a function
        ``f(y_true, y_pred)`` of your own. For regressors, name one of
        :data:`~skdiversity.metrics.REGRESSION_MEASURES`. "auto" is "disagreement" for
        classifiers, "error_correlation" for regressors, and "value_correlation" for
        the rounds of a gradient-boosted regressor.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights.
    n_jobs : int, default=None
        Number of joblib workers.

    Returns
    -------
    float
        The value of the measure. For some measures, lower means more diverse.

    References
    ----------
    $kuncheva

    Examples
    --------
    >>> from sklearn.ensemble import ExtraTreesClassifier
    >>> from skdiversity.members import diversity
    >>> forest = ExtraTreesClassifier(3).fit([[0], [1]], ["no", "yes"])
    >>> diversity(forest, [[0], [1]], ["no", "yes"], "double_fault")
    0.0
    """
    members = get_members(up_to_ensemble(estimator))
    found = measure_of(members, measure)
    if len(members) < 2:
        raise ValueError(
            "This ensemble has one member, and diversity needs at least two. Increase "
            "n_members or n_estimators."
        )
    if y is not None and (column := as_array(y, "y_true")).shape[1:] == (1,):
        y = column[:, 0]
    # Preprocessing sees all the rows at once, as it does in the ensemble's predict.
    X = members._prepare(X)
    n_rows = count_rows(X)
    readers: dict[str, Any] = {"proba": members._probas, "regression": members._values}
    read = readers.get(found.output, members._codes)

    def predict(rows: slice) -> np.ndarray:
        whole = rows.stop - rows.start >= n_rows
        return read(X if whole else take_rows(X, rows), n_jobs)

    shape = n_rows, len(members)
    return measure_batches(
        found, y, predict, shape, members.classes, sample_weight, n_jobs
    )
