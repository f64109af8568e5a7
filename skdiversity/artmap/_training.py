"""The training loop: shuffling, early stopping and probability calibration."""

from dataclasses import dataclass

import numpy as np

from skdiversity._core.row_dependence import originals
from skdiversity.artmap import _calibration
from skdiversity.artmap._kernels import Rule
from skdiversity.artmap._network import Network

_STAGES = 2  # calibration rows are scored, then trained on, in this many stages
_FEW_REPEATS = 0.1  # a smaller fraction of duplicates does not affect the calibration


@dataclass
class Trainer:
    """A network in training, with the losses that calibrate its probabilities."""

    network: Network
    rule: Rule
    limit: int
    n_classes: int
    shuffle: bool
    rng: np.random.RandomState
    losses: np.ndarray

    def train(
        self,
        X: np.ndarray,
        y: np.ndarray,
        epochs: int = 1,
        patience: int = 1,
        validation: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> int:
        """Run up to ``epochs`` epochs; keep the first best, and return its number."""
        self._first_epoch(X, y)
        best_epoch = 1
        if epochs > 1:
            scoring = validation or (X, y)
            fewest, best = self._count_errors(*scoring), self.network.copy()
            for epoch in range(2, epochs + 1):
                if fewest == 0 or epoch > best_epoch + patience:
                    break
                self._learn(X, y, self._order(len(X)))
                if (errors := self._count_errors(*scoring)) < fewest:
                    fewest, best, best_epoch = errors, self.network.copy(), epoch
            self.network = best
        if validation:
            n = len(validation[0])
            spread = np.linspace(0, n - 1, min(n, _calibration.WINDOW), dtype=np.intp)
            self._calibrate(*validation, spread)
        return best_epoch

    def _first_epoch(self, X: np.ndarray, y: np.ndarray) -> None:
        """Train on every row, calibrating on the last ones before training on them."""
        order = self._order(len(X))
        new = _first_sightings(X, y, order)
        held, start = new[max(len(new) // 2, len(new) - _calibration.WINDOW) :], 0
        for places in np.array_split(held, min(_STAGES, len(held))):
            self._learn(X, y, order[start : places[0]])
            start = places[0]
            if self.network.count:
                self._calibrate(X, y, order[places])
        self._learn(X, y, order[start:])

    def _order(self, n: int) -> np.ndarray:
        return self.rng.permutation(n) if self.shuffle else np.arange(n)

    def _learn(self, X: np.ndarray, y: np.ndarray, order: np.ndarray) -> None:
        while len(order):
            rows, order = np.split(order, [self.network.batch_size])
            self.network.learn(X[rows], y[rows].astype(np.intp), self.rule, self.limit)

    def _calibrate(self, X: np.ndarray, y: np.ndarray, rows: np.ndarray) -> None:
        for batch in self.network.batches(len(rows)):
            scores, _ = self.network.score(X[rows[batch]], self.n_classes)
            self.losses = _calibration.add_losses(self.losses, scores, y[rows[batch]])

    def _count_errors(self, X: np.ndarray, y: np.ndarray) -> int:
        predicted = self.network.map(self.network.predict, X, np.empty_like(y))
        return int(np.count_nonzero(predicted != y))


def _first_sightings(X: np.ndarray, y: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return the positions in ``order`` of the first of each set of duplicates."""
    # Telling duplicates from natural repeats is as slow as training, so count first.
    keys = np.einsum("nd,d->n", X, np.random.RandomState(0).random_sample(X.shape[1]))
    if len(np.unique(keys)) > (1 - _FEW_REPEATS) * len(X):
        return np.arange(len(X))
    return np.sort(np.unique(originals(X, y)[order], return_index=True)[1])
