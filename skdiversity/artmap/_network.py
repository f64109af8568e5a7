"""A fuzzy ARTMAP network over rows in the unit cube and integer labels."""

import numpy as np

from skdiversity._core.memory import check_fits
from skdiversity.artmap import _kernels
from skdiversity.artmap._kernels import BLOCK, UNROLL, Categories, Rule

_MAX_ROWS = 2048
_MAX_WORK = 2**28


class Network:
    """Own the arrays of the categories, and hand the kernels their work in pieces."""

    def __init__(self, weights: np.ndarray, labels: np.ndarray, choice: float) -> None:
        self.count = len(weights)
        self.choice = choice
        self._store(weights, labels, room=self.count + 1)

    @property
    def weights(self) -> np.ndarray:
        return self._net.weights[: self.count]

    @property
    def labels(self) -> np.ndarray:
        return self._net.labels[: self.count]

    @property
    def piece(self) -> int:
        """How many rows a kernel gets through in well under a second, at worst."""
        work = (self.count + _MAX_ROWS) * (self.weights.shape[1] + BLOCK)
        return min(max(_MAX_WORK // work, 1), _MAX_ROWS)

    def learn(self, X: np.ndarray, y: np.ndarray, rule: Rule, limit: int) -> None:
        """Learn the rows in order, with at most ``limit`` categories."""
        while len(X):
            room = len(self._net.labels)
            done, self.count = _kernels.present(
                X,
                y,
                self._net,
                self.count,
                max(min(room, limit), self.count),
                rule,
                np.empty(len(X), np.intp),
                *self._scratch(room // BLOCK, np.int32),
            )
            X, y = X[done:], y[done:]
            if len(X) and self.count >= limit:
                raise ValueError(
                    f"The network needs more than max_categories={limit:,} categories. "
                    "Lower vigilance, make match_tracking negative if the labels are "
                    "noisy, or raise max_categories."
                )
            if len(X):
                self._store(self.weights, self.labels, room=min(2 * room, limit))

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the label of each row's category of greatest choice."""
        winners = np.empty(len(X), np.intp)
        _kernels.present(
            X,
            np.full(len(X), -1),
            self._net,
            self.count,
            self.count,
            Rule(0.0, self.choice, 0.0, 0.0, 0.0),
            winners,
            *self._scratch(len(self._net.labels) // BLOCK, np.int32),
        )
        return self.labels[winners]

    def score(self, X: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each class's greatest choice (-inf if it has none), and the label."""
        scores = np.full((len(X), n_classes), -np.inf)
        winners = np.empty(len(X), np.intp)
        _kernels.score_classes(
            X,
            self._net,
            self.count,
            scores,
            winners,
            *self._scratch(n_classes, np.intp),
        )
        return scores, self.labels[winners]

    def _scratch(self, n, dtype):
        columns, room = self._net.levels.shape
        return (
            np.empty(self.weights.shape[1]),
            np.zeros(columns, np.uint16),
            np.empty(room, np.uint16),
            np.empty(room, np.int32),
            np.empty(n, dtype),
        )

    def _store(self, weights: np.ndarray, labels: np.ndarray, room: int) -> None:
        room = (-(-room // BLOCK) | 1) * BLOCK
        width = weights.shape[1]
        check_fits((room, width), 18, "The table of categories", "Lower vigilance.")
        self._net = net = Categories(
            weights=np.empty((room, width)),
            labels=np.empty(room, np.intp),
            norms=np.empty(room),
            levels=np.zeros((-(-width // UNROLL) * UNROLL, room), np.uint16),
            gains=np.zeros(room, np.float32),
        )
        net.weights[: self.count] = weights
        net.labels[: self.count] = labels
        _kernels.refresh(net, self.count, self.choice)
