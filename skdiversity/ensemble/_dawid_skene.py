"""The Dawid-Skene model for label aggregation: a confusion matrix per member."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from skdiversity._core.fitting import atomic
from skdiversity._core.labels import encode, show_labels
from skdiversity._core.memory import check_fits
from skdiversity._core.storage import Versioned
from skdiversity._core.validation import check_count, check_real, take_rows
from skdiversity._predictions import (
    VoteList,
    check_row_order,
    read_truth,
    read_votes,
    winners,
)

_FEWEST_LABELS = 20  # with fewer, the calibration is too noisy


def _is_calibrated(model: DawidSkeneClassifier) -> bool:
    if getattr(model, "temperature_", 1) is None:
        raise AttributeError(
            f"predict_proba needs at least {_FEWEST_LABELS} true labels for "
            "calibration, because errors that members share make the raw probabilities "
            "overconfident. Pass y to fit, with labels for about 100 rows drawn at "
            "random and NaN for the others."
        )
    return True


class DawidSkeneClassifier(Versioned, ClassifierMixin, BaseEstimator):
    """Aggregate votes, weighting each member by its estimated confusion matrix.

    ``X`` is the table of votes, with one row per item, one column per member, and NaN
    or None where a member abstained. True labels are optional, and may be given for any
    subset of the rows. The EM algorithm alternates between estimating the classes of
    the unlabelled rows and the members' confusion matrices, starting from the vote
    fractions.

    The model assumes that the members' errors are independent, so its raw posteriors
    are very overconfident when they are not. :meth:`predict_proba` is therefore only
    available after fitting with at least 20 true labels, which are used to calibrate
    it. See :ref:`dawid_skene`.

    Parameters
    ----------
    labels : array-like of shape (n_classes,), default=None
        All the classes; a tie goes to the first. By default they are those found in
        ``X`` and ``y``, sorted.
    max_iter : int, default=100
        Maximum number of EM iterations.
    tol : float, default=1e-4
        EM stops when the posteriors change by less than this, on average over rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    class_prior_ : ndarray of shape (n_classes,)
        The estimated prior probability of each class.
    confusion_matrices_ : ndarray of shape (n_members, n_classes, n_classes)
        At ``[j, k, v]``, the probability that member j votes for class v when the true
        class is k.
    temperature_ : float or None
        The temperature by which :meth:`predict_proba` divides the log-posteriors, or
        None if ``fit`` had too few labels. A value well above 1 means that the members'
        errors are correlated.
    member_names_ : list or None
        The columns or keys of ``X``, if it had any.
    n_features_in_ : int
        The number of members.
    n_iter_ : int
        The number of EM iterations run.

    See Also
    --------
    skdiversity.members.combine : A plain or weighted vote, which needs no fitting.

    References
    ----------
    Our reading of Dawid and Skene (1979), compared with ``DawidSkene`` in crowd-kit.

    Examples
    --------
    The last member always predicts "spam", so the model learns to ignore its vote.

    >>> from skdiversity.ensemble import DawidSkeneClassifier
    >>> votes = 10 * [["ham", "ham", "spam"], ["spam", "spam", "spam"]]
    >>> model = DawidSkeneClassifier().fit(votes)
    >>> model.predict([["ham", None, "spam"]]).tolist()
    ['ham']
    """

    def __init__(
        self, *, labels: ArrayLike | None = None, max_iter: int = 100, tol: float = 1e-4
    ) -> None:
        self.labels = labels
        self.max_iter = max_iter
        self.tol = tol

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> DawidSkeneClassifier:
        """Estimate the members' confusion matrices and the class priors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_members)
            The label from each member, or NaN or None where it abstained. A DataFrame
            or a dict is also accepted.
        y : array-like of shape (n_samples,), default=None
            True labels, with NaN or None where there is none. For calibrated
            probabilities, the labelled rows must be a random sample of the rows.

        Returns
        -------
        DawidSkeneClassifier
            The fitted estimator.
        """
        max_iter = check_count(self.max_iter, "max_iter")
        tol = check_real(self.tol, "tol", 0)
        votes = read_votes(y, X, self.labels, "X")
        if np.asarray(y).ndim == 2:
            column_or_1d(y, warn=True)
        if not len(votes.rows):
            raise ValueError(
                "X holds no votes: every entry is missing. Pass a table with at least "
                "one label."
            )
        (n_rows, n_members), n_classes = votes.shape, len(votes.classes)
        shape = (n_rows + n_members * n_classes, n_classes)
        check_fits(shape, 40, "The confusion matrices", "Merge rare classes.")
        known, truth = read_truth(y, n_rows, "y")
        table = _one_hot(votes, votes.members, n_members)
        answered = np.diff(table.indptr) > 0  # rows without votes are uninformative
        truth = encode(truth[answered[known]], votes.classes, "y")
        table, known = table[answered], known[answered]

        counts, sizes, self.n_iter_ = _expectation_maximization(
            table, n_classes, known, truth, max_iter, tol
        )
        self.classes_ = votes.classes.copy()
        self.class_prior_ = sizes / sizes.sum()
        self.confusion_matrices_ = (counts / counts.sum(axis=1)[:, None]).swapaxes(1, 2)
        self.member_names_, self.n_features_in_ = votes.names, n_members
        self.temperature_ = None
        if len(truth) >= _FEWEST_LABELS:
            scores = _left_out(table[known], truth, counts, sizes)
            self.temperature_ = _temperature(scores, truth)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class of each row, given its votes.

        A row without votes gets the most common class. Only the votes are used, so the
        prediction for a row may differ from the true label that it had in ``fit``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_members)
            The votes. Named members are matched by name, and some may be absent.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted labels.
        """
        posterior = self._posterior(X)
        return self.classes_[winners(posterior, 0)]

    @available_if(_is_calibrated)
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return calibrated probabilities; available only after a fit with labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_members)
            The votes. Named members are matched by name, and some may be absent.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The posteriors, scaled by ``temperature_``.
        """
        return self._posterior(X)

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy on the rows that have a true label.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_members)
            The votes.
        y : array-like of shape (n_samples,)
            True labels, with NaN or None where there is none.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights.

        Returns
        -------
        float
            The fraction of the labelled rows that :meth:`predict` gets right.
        """
        check_row_order(X=X, y=y, sample_weight=sample_weight)
        said = self.predict(X)
        known, truth = read_truth(y, len(said), "y")
        if not known.any():
            raise ValueError("y holds no true label. Score on rows that have one.")
        weights = take_rows(sample_weight, known)
        return float(accuracy_score(truth, said[known], sample_weight=weights))

    def _posterior(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        votes = read_votes(None, X, self.classes_, "X")
        members = self._find_members(votes)[votes.members]
        table = _one_hot(votes, members, self.n_features_in_)
        prior = self.class_prior_
        scores = _joint(table, self.confusion_matrices_.swapaxes(1, 2), prior)
        scores[np.diff(table.indptr) > 0] /= self.temperature_ or 1
        return softmax(scores, axis=1)

    def _find_members(self, votes: VoteList) -> np.ndarray:
        """Return, for each column of ``votes``, its position in the table of fit."""
        if votes.names is None or self.member_names_ is None:
            if votes.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {votes.shape[1]} features, but {type(self).__name__} is "
                    f"expecting {self.n_features_in_} features as input. Pass a column "
                    "for each member, with NaN for those that abstained."
                )
            return np.arange(self.n_features_in_)
        places = {str(name): j for j, name in enumerate(self.member_names_)}
        if new := [name for name in votes.names if str(name) not in places]:
            raise ValueError(
                f"X has the members {show_labels(new)}, which fit did not see. Drop "
                "those columns, or fit again with their votes."
            )
        return np.array([places[str(name)] for name in votes.names], np.intp)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        tags.input_tags.string = True
        tags.target_tags.required = False
        return tags


def _one_hot(votes: VoteList, members: np.ndarray, n_members: int) -> csr_array:
    """One-hot encode the votes, with a sparse column for each member and class."""
    n_classes = len(votes.classes)
    cells = votes.rows, members * n_classes + votes.codes
    shape = votes.shape[0], n_members * n_classes
    return csr_array((np.ones(len(members)), cells), shape)


def _joint(table: csr_array, counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return ``log P(k) + sum_j log P(vote of j | k)``, up to a constant."""
    chances = counts / counts.sum(axis=1, keepdims=True)
    return table @ np.log(chances).reshape(-1, len(sizes)) + np.log(sizes)


def _expectation_maximization(
    table: csr_array,
    n_classes: int,
    known: np.ndarray,
    truth: np.ndarray,
    max_iter: int,
    tol: float,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the expected counts by (member, vote, class) and by class, and n_iter.

    Each row of a confusion matrix gets one pseudo-count, distributed like the pooled
    votes of all members. A member with few votes is therefore treated as typical, and
    cannot veto a class.
    """
    identity = np.eye(n_classes)
    posterior = table @ np.tile(identity, (table.shape[1] // n_classes, 1))
    posterior /= posterior.sum(axis=1, keepdims=True)
    posterior[known] = identity[truth]
    for step in range(1, max_iter + 1):  # noqa: B007
        counts = (table.T @ posterior).reshape(-1, *identity.shape)
        pooled = counts.sum(axis=0) + 1 / n_classes
        counts += pooled / pooled.sum(axis=0)
        sizes = posterior.sum(axis=0) + 1 / n_classes
        # In Fortran order, reductions over a few classes are many times faster.
        scores = np.asfortranarray(_joint(table, counts, sizes))
        previous, posterior = posterior, softmax(scores, axis=1)
        posterior[known] = identity[truth]
        if np.abs(posterior - previous).sum() <= tol * (~known).sum():
            break
    return counts, sizes, step


def _left_out(
    table: csr_array, truth: np.ndarray, counts: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Return the leave-one-out scores of the labelled rows."""
    scores = _joint(table, counts, sizes)
    rows, columns = table.nonzero()
    members, said = np.divmod(columns, len(sizes))
    own = (counts[members, said, truth[rows]] - 1).clip(1e-12)
    own /= counts.sum(axis=1)[members, truth[rows]] - 1
    logs = np.bincount(rows, np.log(own), len(truth)) + np.log(sizes[truth] - 1)
    scores[np.arange(len(truth)), truth] = logs
    return scores


def _temperature(scores: np.ndarray, truth: np.ndarray) -> float:
    """Return the temperature that minimises the log loss.

    The targets are smoothed with a total weight of one row, so that a few labels that
    are all predicted correctly do not give probabilities of 0 and 1.
    """
    n_rows, n_classes = scores.shape
    targets = (n_rows * np.eye(n_classes)[truth] + 1 / n_classes) / (n_rows + 1)

    def loss(log_temperature: float) -> float:
        return -(targets * log_softmax(scores / np.exp(log_temperature), axis=1)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=(-1, 10)).x))
