"""The scikit-learn estimator around the network."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from skdiversity._core.atomic import atomic
from skdiversity._core.checks import check_count, check_real
from skdiversity._core.parallel import run_threads
from skdiversity._core.storage import Versioned
from skdiversity.artmap import _calibration, _scaling
from skdiversity.artmap._kernels import Rule
from skdiversity.artmap._network import Network


class FuzzyARTMAPClassifier(Versioned, ClassifierMixin, BaseEstimator):
    """Fuzzy ARTMAP: an incremental classifier that learns labelled boxes."""

    def __init__(
        self,
        *,
        vigilance: float = 0.75,
        choice: float = 1.0,
        learning_rate: float = 1.0,
        match_tracking: float = 1e-10,
        uncommitted_node: bool = False,
        max_epochs: int | str = "auto",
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
        self.n_iter_no_change = n_iter_no_change
        self.shuffle = shuffle
        self.bounds = bounds
        self.max_categories = max_categories
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    def fit(self, X, y, *, X_val=None, y_val=None):
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, y = np.unique(y, return_inverse=True)
        self.bounds_ = _scaling.find_bounds(X, self.bounds, None)
        rule = self._rule()
        epochs = self.max_epochs
        if epochs == "auto":
            epochs = 1 if X_val is None else 100
        if X_val is None:
            X_val, y_val = X, self.classes_[y]
        else:
            X_val, y_val = validate_data(
                self, X_val, y_val, dtype=np.float64, reset=False
            )
        rng = check_random_state(self.random_state)
        network = Network(np.empty((0, 2 * X.shape[1])), y[:0], rule.choice)
        self._losses = _calibration.no_evidence()
        best = -1.0
        for epoch in range(1, epochs + 1):
            self._epoch(network, X, y, rule, rng, epoch == 1)
            score = 1.0
            if epochs > 1:
                score = np.mean(
                    self.classes_[self._map(network, network.predict, X_val)] == y_val
                )
            if score > best:
                best, self.n_epochs_ = score, epoch
                self._keep(network)
            if best == 1 or epoch - self.n_epochs_ >= self.n_iter_no_change:
                break
        return self

    @atomic
    def partial_fit(self, X, y, classes=None):
        first = not hasattr(self, "weights_")
        X, y = validate_data(self, X, y, dtype=np.float64, reset=first)
        check_classification_targets(y)
        rule = self._rule()
        known = (
            [y]
            + ([] if first else [self.classes_])
            + ([] if classes is None else [classes])
        )
        self.classes_ = np.unique(np.concatenate(known))
        y = np.searchsorted(self.classes_, y)
        bounds = _scaling.find_bounds(X, self.bounds, None if first else self.bounds_)
        if first:
            self._losses = _calibration.no_evidence()
            network = Network(np.empty((0, 2 * X.shape[1])), y[:0], rule.choice)
        else:
            network = Network(
                _scaling.rescale(self.weights_, self.bounds_, bounds),
                np.searchsorted(self.classes_, self.category_labels_),
                rule.choice,
            )
        self.bounds_ = bounds
        self._epoch(network, X, y, rule, check_random_state(self.random_state), True)
        self._keep(network)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        network = self._network()
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return self.classes_[self._map(network, network.predict, X)]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        network = self._network()
        X = validate_data(self, X, dtype=np.float64, reset=False)
        k = _calibration.exponent(self._losses)
        return self._map(
            network,
            lambda rows: _calibration.probabilities(
                *network.score(rows, len(self.classes_)), k
            ),
            X,
        )

    def _rule(self) -> Rule:
        d = self.n_features_in_
        choice = check_real(self.choice, "choice", 0, ends="()")
        return Rule(
            check_real(self.vigilance, "vigilance", 0, 1),
            choice,
            check_real(self.learning_rate, "learning_rate", 0, 1),
            check_real(self.match_tracking, "match_tracking", -1, 1),
            d / (choice + 2 * d) if self.uncommitted_node else 0.0,
        )

    def _epoch(self, network, X, y, rule, rng, calibrate):
        limit = check_count(self.max_categories, "max_categories")
        order = rng.permutation(len(X)) if self.shuffle else np.arange(len(X))
        tail = min(_calibration.WINDOW, (len(X) + 1) // 2) if calibrate else 0
        for part, scored in [(order[: len(X) - tail], False)] + [
            (p, True) for p in np.array_split(order[len(X) - tail :], 4)
        ]:
            while len(part):
                rows, part = np.split(part, [network.piece])
                unit = _scaling.to_unit(X[rows], self.bounds_)
                if scored and network.count:
                    scores, _ = network.score(unit, len(self.classes_))
                    self._losses = _calibration.add_evidence(
                        self._losses, scores, y[rows]
                    )
                network.learn(unit, y[rows], rule, limit)

    def _keep(self, network: Network) -> None:
        self.weights_ = network.weights.copy()
        self._labels = network.labels.copy()
        self._choice = network.choice
        self.category_labels_ = self.classes_[network.labels]
        self.n_categories_ = network.count

    def _network(self) -> Network:
        check_is_fitted(self)
        return Network(self.weights_, self._labels, self._choice)

    def _map(self, network: Network, function: Callable, X: np.ndarray) -> np.ndarray:
        return np.concatenate(
            run_threads(
                lambda rows: function(_scaling.to_unit(X[rows], self.bounds_)),
                gen_batches(len(X), network.piece),
                self.n_jobs,
            )
        )
