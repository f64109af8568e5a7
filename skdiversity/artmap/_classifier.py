"""The scikit-learn estimator around the network."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from skdiversity._core.docs import shared_docs
from skdiversity._core.fitting import atomic
from skdiversity._core.labels import as_labels, encode, factorize, union
from skdiversity._core.splitting import Rows
from skdiversity._core.storage import Versioned
from skdiversity._core.validation import (
    check_count,
    check_flag,
    check_held_out,
    check_learnable,
    check_option,
    check_real,
    check_rows,
)
from skdiversity.artmap import _calibration, _scaling
from skdiversity.artmap._kernels import Rule
from skdiversity.artmap._network import Network
from skdiversity.artmap._training import Trainer

_FLOATS = [np.float64, np.float32]


@shared_docs()
class FuzzyARTMAPClassifier(Versioned, ClassifierMixin, BaseEstimator):
    """Fuzzy ARTMAP: an incremental classifier that learns labelled hyperboxes.

    Each sample is scaled to ``a`` in [0, 1] and complement coded as ``A = (a, 1 - a)``.
    Categories, with weights ``w``, are tried in descending order of the choice function
    ``|min(A, w)| / (alpha + |w|)``, oldest first if tied. The first category whose
    match ``|min(A, w)| / n_features`` reaches the vigilance is updated, if it has the
    sample's label. Otherwise the vigilance is set to that match plus epsilon, and the
    search continues. If no category is left, the sample creates a new one. The
    prediction is the label of the category with the greatest choice value.

    This is the network's classifier form. Read more in the :ref:`user guide <artmap>`.

    Parameters
    ----------
    vigilance : float in [0, 1], default=0.85
        The baseline vigilance, rho. A box's sides average at most ``1 - vigilance`` of
        the features' ranges, so higher values make more and smaller boxes.
    choice : float above 0, default=0.01
        The choice parameter, alpha. Higher values favour a small box near the sample
        over a large box that contains it.
    learning_rate : float in [0, 1], default=1.0
        The learning rate, beta, in ``w = beta * min(A, w) + (1 - beta) * w``. A new
        category always starts at ``w = A`` (fast commit, slow recode).
    match_tracking : float in [-1, 1], default=-0.001
        The match tracking parameter, epsilon. A positive value gives MT+. A negative
        value gives MT-, which creates fewer categories, and does not create one for
        each repeat of a sample that occurs with conflicting labels.
    uncommitted_node : bool, default=False
        Whether an uncommitted category, with ``w`` all ones, competes in the search, as
        in the original network. It only matters when `choice` is large.
    max_epochs : int or "auto", default="auto"
        Maximum number of passes that `fit` makes over the training set. "auto" is 1, or
        100 if there is a validation set. Training stops early when the error on the
        validation set (or the training set, if there is none) reaches zero or stops
        improving. The network from the earliest best epoch is kept.
    validation_fraction : float in (0, 1), default=None
        The fraction of samples that `fit` holds out as a stratified validation set, to
        choose the epoch. Each class keeps at least one training sample. Ignored if
        `fit` is given `X_val`.
    n_iter_no_change : int, default=3
        The number of epochs without improvement after which `fit` stops.
    shuffle : bool, default=True
        Whether to shuffle the samples in each epoch, and in each call to `partial_fit`.
    bounds : (low, high), default=None
        The values that map to 0 and 1: two numbers, or two arrays with one number per
        feature. If None, they are the range of the training set. Values outside the
        bounds are clipped.
    max_categories : int, default=100_000
        Maximum number of categories. Training raises ValueError if it needs more.
    n_jobs : int, default=None
        Number of threads used for prediction. Training is sequential.
    random_state : int, RandomState or None, default=None
        Controls the shuffling and the validation split.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    n_categories_ : int
        The number of categories.
    weights_ : ndarray of shape (n_categories, 2 * n_features)
        The categories' weights, oldest first.
    category_labels_ : ndarray of shape (n_categories,)
        The label of each category.
    boxes_ : ndarray of shape (n_categories, 2, n_features)
        Each category's lower and upper corner, in the units of `X`.
    bounds_ : ndarray of shape (2, n_features)
        The values of each feature that map to 0 and to 1.
    n_epochs_ : int
        The epoch whose network was kept; 1 after `partial_fit`.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names, if `X` had any.

    References
    ----------
    Our reading of Carpenter, Grossberg, Markuzon, Reynolds and Rosen (1992). The
    probabilities are our own. Its four hyperparameters are the genotype of:

    $connolly

    Examples
    --------
    >>> from skdiversity.artmap import FuzzyARTMAPClassifier
    >>> X, y = [[150], [160], [185], [200]], ["short", "short", "tall", "tall"]
    >>> model = FuzzyARTMAPClassifier(vigilance=0.5, shuffle=False).fit(X, y)
    >>> model.boxes_[:, :, 0]
    array([[150., 160.],
           [185., 200.]])
    >>> model.predict([[155], [230]]).tolist()
    ['short', 'tall']
    """

    def __init__(
        self,
        *,
        vigilance: float = 0.85,
        choice: float = 0.01,
        learning_rate: float = 1.0,
        match_tracking: float = -0.001,
        uncommitted_node: bool = False,
        max_epochs: int | str = "auto",
        validation_fraction: float | None = None,
        n_iter_no_change: int = 3,
        shuffle: bool = True,
        bounds: Any = None,
        max_categories: int = 100_000,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.vigilance = vigilance
        self.choice = choice
        self.learning_rate = learning_rate
        self.match_tracking = match_tracking
        self.uncommitted_node = uncommitted_node
        self.max_epochs = max_epochs
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.shuffle = shuffle
        self.bounds = bounds
        self.max_categories = max_categories
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> FuzzyARTMAPClassifier:
        """Fit a new network.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples, which must be dense and finite.
        y : array-like of shape (n_samples,)
            The class labels.
        X_val : array-like of shape (n_val, n_features), default=None
            A validation set, used to choose the number of epochs and to calibrate the
            probabilities. The categories are not fitted on it.
        y_val : array-like of shape (n_val,), default=None
            The labels of the validation set.

        Returns
        -------
        self : FuzzyARTMAPClassifier
            The fitted classifier.
        """
        X, y = self._check_rows(X, y, reset=True)
        codes, self.classes_ = factorize(y, "y")
        self.bounds_ = self._find_bounds(X, None)
        trainer = self._trainer(np.empty((0, 2 * X.shape[1])), codes[:0])
        patience = check_count(self.n_iter_no_change, "n_iter_no_change")
        validation = None
        if X_val is not None or y_val is not None:
            validation = self._check_validation(X_val, y_val)
        elif (share := self.validation_fraction) is not None:
            share = check_real(share, "validation_fraction", 0, 1, ends="()")
            kept, held = Rows(X, codes).hold_out(share, trainer.rng)
            validation, X, codes = (X[held], codes[held]), X[kept], codes[kept]
        if isinstance(self.max_epochs, str):
            check_option(self.max_epochs, "max_epochs", ["auto"])
            epochs = 1 if validation is None else 100
        else:
            epochs = check_count(self.max_epochs, "max_epochs")
        self.n_epochs_ = trainer.train(X, codes, epochs, patience, validation)
        return self._adopt(trainer)

    @atomic
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None
    ) -> FuzzyARTMAPClassifier:
        """Train on one more batch, for one epoch, with the current hyperparameters.

        A batch may contain new classes. With ``bounds=None`` it may also widen the
        features' ranges, in which case the existing boxes are unchanged in the units of
        `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples, which must be dense and finite.
        y : array-like of shape (n_samples,)
            The class labels.
        classes : array-like, default=None
            Labels to add to `classes_`. Each has probability 0 until it is seen.

        Returns
        -------
        self : FuzzyARTMAPClassifier
            The updated classifier.
        """
        first = not hasattr(self, "weights_")
        X, y = self._check_rows(X, y, reset=first)
        known = [factorize(y, "y")[1]] + ([] if first else [self.classes_])
        if classes is not None:
            known.append(as_labels(classes, "classes"))
        self.classes_ = union(known, "y, with the classes known so far,")
        codes = encode(y, self.classes_, "y")
        before = None if first else self.bounds_
        self.bounds_ = self._find_bounds(X, before)
        if before is None:
            trainer = self._trainer(np.empty((0, 2 * X.shape[1])), codes[:0])
        else:
            trainer = self._trainer(
                _scaling.rescale(self.weights_, before, self.bounds_),
                encode(self.category_labels_, self.classes_),
                self._losses,
            )
        self.n_epochs_ = trainer.train(X, codes)
        return self._adopt(trainer)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the label of the category with the greatest choice value.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The input samples. Values outside `bounds_` are clipped.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,)
            The predicted labels. A tie goes to the oldest category.
        """
        X, network = self._prepare(X)
        codes = np.empty(len(X), np.intp)
        return self.classes_[network.map(network.predict, X, codes, self.n_jobs)]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return class probabilities, calibrated during training.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The input samples. Values outside `bounds_` are clipped.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            The class probabilities, in the order of `classes_`. The most probable class
            is always the one that `predict` returns.
        """
        X, network = self._prepare(X)
        shape = (len(X), len(self.classes_))

        def proba(rows: np.ndarray) -> np.ndarray:
            scores, winners = network.score(rows, shape[1])
            return _calibration.probabilities(scores, winners, self._exponent)

        return network.map(proba, X, np.empty(shape), self.n_jobs)

    @property
    def boxes_(self) -> np.ndarray:
        """Each category's lower and upper corner, in the units of `X`."""
        check_is_fitted(self)
        return _scaling.to_boxes(self.weights_, self.bounds_)

    def _check_X(self, X: Any, reset: bool) -> np.ndarray:
        # The full check of an array can take as long as a small network's prediction.
        plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOATS
        clean = plain and X.size > 0 and np.isfinite(X).all()
        return validate_data(
            self, X, reset=reset, skip_check_array=clean, dtype=_FLOATS
        )

    def _check_rows(self, X: Any, y: Any, reset: bool) -> tuple[np.ndarray, np.ndarray]:
        X, y = check_rows(self._check_X(X, reset), y)
        check_learnable(y)
        return X, y

    def _find_bounds(self, X: np.ndarray, before: np.ndarray | None) -> np.ndarray:
        _scaling.check_order(self.bounds, getattr(self, "feature_names_in_", []))
        return _scaling.find_bounds(X, self.bounds, before)

    def _check_validation(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the validation rows whose class is in y, and their class indices."""
        X, y = check_held_out(self, X, y)
        X = check_array(X, dtype=_FLOATS, input_name="X_val")
        both = union([self.classes_, factorize(y, "y_val")[1]], "y_val, with y,")
        known = np.isin(encode(y, both), encode(self.classes_, both))
        if not known.any():
            raise ValueError(
                "y_val has no label in common with y. Use the same labels in both."
            )
        return X[known], encode(y[known], self.classes_)

    def _trainer(
        self, weights: np.ndarray, codes: np.ndarray, losses: np.ndarray | None = None
    ) -> Trainer:
        competes = check_flag(self.uncommitted_node, "uncommitted_node")
        alpha, d = check_real(self.choice, "choice", 0, ends="()"), self.n_features_in_
        rule = Rule(
            vigilance=check_real(self.vigilance, "vigilance", 0, 1),
            choice=alpha,
            learning_rate=check_real(self.learning_rate, "learning_rate", 0, 1),
            match_tracking=check_real(self.match_tracking, "match_tracking", -1, 1),
            least_choice=d / (alpha + 2 * d) if competes else 0.0,
        )
        return Trainer(
            network=Network(weights, codes, self.bounds_, alpha),
            rule=rule,
            limit=check_count(self.max_categories, "max_categories"),
            n_classes=len(self.classes_),
            shuffle=check_flag(self.shuffle, "shuffle"),
            rng=check_random_state(self.random_state),
            losses=_calibration.no_losses() if losses is None else losses,
        )

    def _adopt(self, trainer: Trainer) -> FuzzyARTMAPClassifier:
        self.weights_: np.ndarray = trainer.network.weights
        self._codes = trainer.network.labels
        self.category_labels_: np.ndarray = self.classes_[self._codes]
        self.n_categories_ = trainer.network.count
        self._choice = trainer.network.choice  # set_params alone changes no prediction
        self._losses: np.ndarray = trainer.losses
        self._exponent = _calibration.exponent(trainer.losses)
        return self

    def _prepare(self, X: ArrayLike) -> tuple[np.ndarray, Network]:
        check_is_fitted(self)
        X = self._check_X(X, reset=False)
        return X, Network(self.weights_, self._codes, self.bounds_, self._choice)
