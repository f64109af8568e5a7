"""Dawid and Skene's model of a panel: a confusion matrix for each member."""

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

_FEWEST_LABELS = 20  # with fewer, the calibration is mostly luck


def _is_calibrated(model: "DawidSkeneClassifier") -> bool:
    if getattr(model, "temperature_", 1) is None:
        raise AttributeError(
            f"predict_proba needs at least {_FEWEST_LABELS} true labels: without them, "
            "the errors that members share look like certainty. Pass y to fit, with "
            "labels for about 100 rows drawn at random and NaN for the others."
        )
    return True


class DawidSkeneClassifier(Versioned, ClassifierMixin, BaseEstimator):
    """Combine a panel's votes, weighing each member by its estimated confusion matrix.

    ``X`` is the table of votes: a row for each item, a column for each member, and
    NaN or None where a member gave no answer. True labels are optional, and may cover
    any part of the rows. The EM algorithm estimates the other rows' classes and the
    members' confusion matrices in turn, starting from the shares of the vote.

    The model takes the members' errors to be independent, so its raw posteriors are
    far too confident where they are not. :meth:`predict_proba` is therefore available
    only after a fit with at least 20 true labels, which calibrate it. See
    :ref:`dawid_skene`.

    Parameters
    ----------
    labels : array-like of shape (n_classes,), default=None
        All the classes; a tie goes to the first. By default they are those found in
        ``X`` and ``y``, sorted.
    max_iter : int, default=100
        The most steps of EM.
    tol : float, default=1e-4
        EM stops when the posteriors change by less than this, on average over rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    class_prior_ : ndarray of shape (n_classes,)
        The estimated share of each class.
    confusion_matrices_ : ndarray of shape (n_members, n_classes, n_classes)
        At ``[j, k, v]``, the probability that member j votes for class v when the true
        class is k.
    temperature_ : float or None
        What :meth:`predict_proba` divides the log-posteriors by, or None if ``fit`` had
        too few labels. A value well above 1 means that the members share their errors.
    member_names_ : list or None
        The columns or keys of ``X``, if it had any.
    n_features_in_ : int
        The number of members.
    n_iter_ : int
        The number of EM steps made.

    See Also
    --------
    skdiversity.members.combine : A plain or weighted vote, which needs no fitting.

    References
    ----------
    Our reading of Dawid and Skene (1979), compared with ``DawidSkene`` in crowd-kit.

    Examples
    --------
    The last member always says "spam", so its vote comes to count for nothing.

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
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> "DawidSkeneClassifier":
        """Estimate the members' confusion matrices and the classes' shares.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_members)
            The label from each member, or NaN or None; also as a frame or a dict.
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
            raise ValueError("X holds no vote. Pass a table with some answers in it.")
        (n_rows, n_members), n_classes = votes.shape, len(votes.classes)
        shape = (n_rows + n_members * n_classes, n_classes)
        check_fits(shape, 40, "The confusion matrices", "Merge rare classes.")
        known, truth = read_truth(y, n_rows, "y")
        table = _one_hot(votes, votes.members, n_members)
        answered = np.diff(table.indptr) > 0  # the other rows say nothing of members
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

        A row without votes gets the most common class. Only the votes are read, so a
        row that had a true label in ``fit`` may get another.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_members)
            The votes. Named members are matched by name, and some may be absent.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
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
            Weights of the rows.

        Returns
        -------
        float
            The share of those rows that :meth:`predict` gets right.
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
        """Return the position in fit's table of each column of another."""
        if votes.names is None or self.member_names_ is None:
            if votes.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"X has {votes.shape[1]} features, but {type(self).__name__} is "
                    f"expecting {self.n_features_in_} features as input. Pass a column "
                    "for each member, with NaN for those that gave no answer."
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
    """Return a sparse table with a column for each member and class that it may say."""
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
    """Return the expected counts by (member, vote, class) and by class, and the steps.

    Each row of a confusion matrix gets one pseudo-count, spread as the whole panel's
    votes are. So a seldom seen member is taken to be typical, and cannot veto a class.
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
    """Return the scores of labelled rows, each with its own label out of the counts."""
    scores = _joint(table, counts, sizes)
    rows, columns = table.nonzero()
    members, said = np.divmod(columns, len(sizes))
    own = (counts[members, said, truth[rows]] - 1).clip(1e-12)
    own /= counts.sum(axis=1)[members, truth[rows]] - 1
    logs = np.bincount(rows, np.log(own), len(truth)) + np.log(sizes[truth] - 1)
    scores[np.arange(len(truth)), truth] = logs
    return scores


def _temperature(scores: np.ndarray, truth: np.ndarray) -> float:
    """Return the temperature of least log-loss.

    The targets are smoothed by one row in all, so that a few labels that are all
    predicted right do not lead to certainty.
    """
    n_rows, n_classes = scores.shape
    targets = (n_rows * np.eye(n_classes)[truth] + 1 / n_classes) / (n_rows + 1)

    def loss(log_temperature: float) -> float:
        return -(targets * log_softmax(scores / np.exp(log_temperature), axis=1)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=(-1, 10)).x))
