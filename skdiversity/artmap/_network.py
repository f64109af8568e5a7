"""A fuzzy ARTMAP network over validated rows and integer labels."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from skdiversity._core.memory import batches
from skdiversity._core.parallel import run_threads
from skdiversity.artmap import _kernels
from skdiversity.artmap._kernels import BLOCK, MAX_WORK, Blocks, Rule, Scratch

_MAX_ROWS = 4096
_CACHE_LINE = 64
_NO_VIGILANCE = Rule(0.0, 0.0, 0.0, 0.0, 0.0)


class Network:
    """Own a working copy of the categories, and call the kernels on it.

    ``learn``, ``predict`` and ``score`` take one batch of rows. Only ``learn`` changes
    anything, so threads may share the others.
    """

    def __init__(
        self, weights: np.ndarray, labels: np.ndarray, bounds: np.ndarray, choice: float
    ) -> None:
        self.count = len(weights)
        self.choice = choice
        self._bounds = _plain(bounds)
        self._net = _empty_blocks(self.count + 1, self._bounds.size)
        if self.count:
            self._net.labels.ravel()[: self.count] = labels
            _kernels.load(self._net, _plain(weights), choice)

    @property
    def weights(self) -> np.ndarray:
        """A copy of the weights, one row per category."""
        j = np.arange(self.count)
        return np.ascontiguousarray(self._net.weights[j // BLOCK, :, j % BLOCK])

    @property
    def labels(self) -> np.ndarray:
        """A copy of the categories' labels."""
        return self._net.labels.ravel()[: self.count].copy()

    @property
    def batch_size(self) -> int:
        """How many rows take a fraction of a second and little memory to score."""
        work = (self.count // BLOCK + 8) * (self._bounds.size + BLOCK)
        return min(max(MAX_WORK // work, 1), _MAX_ROWS)

    def batches(self, n_rows: int) -> list[slice]:
        """Cut ``n_rows`` rows into batches."""
        return batches(n_rows, 1, self.batch_size)

    def map(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        X: np.ndarray,
        out: np.ndarray,
        n_jobs: int | None = 1,
    ) -> np.ndarray:
        """Fill ``out`` with ``function`` of each batch of ``X``, in threads."""

        def fill(rows: slice) -> None:
            out[rows] = function(X[rows])

        run_threads(fill, self.batches(len(X)), n_jobs)
        return out

    def copy(self) -> "Network":
        """Return an independent network with the same categories."""
        twin = copy.copy(self)
        twin._make_room(self._net.labels.size)
        return twin

    def learn(self, X: np.ndarray, y: np.ndarray, rule: Rule, limit: int) -> None:
        """Learn the rows in order, with at most ``limit`` categories."""
        X, winners = _plain(X), np.empty(len(X), np.intp)
        while len(X):
            if self.count == self._net.labels.size:
                self._make_room(min(2 * self.count, limit))
            room = min(self._net.labels.size, limit)
            done, self.count = self._present(X, y, room, rule, winners)
            if not done:
                raise ValueError(
                    f"The network needs more than max_categories={limit:,} categories. "
                    "Lower vigilance, make match_tracking negative if the labels are "
                    "noisy, or raise max_categories."
                )
            X, y = X[done:], y[done:]

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the label of each row's first category of greatest choice."""
        X, winners, done = _plain(X), np.empty(len(X), np.intp), 0
        while done < len(X):
            rest = winners[done:]
            done += self._present(X[done:], winners[:0], 0, _NO_VIGILANCE, rest)[0]
        return self._net.labels.take(winners)

    def score(self, X: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each class's greatest choice (-inf without one), and ``predict``."""
        scores = np.full((len(X), n_classes), -np.inf)
        winners = np.empty(len(X), np.intp)
        room = (
            np.empty((len(X), self._bounds.size)),
            np.empty((2, BLOCK)),
            np.empty(len(X)),
        )
        _kernels.score_classes(
            _plain(X), self._bounds, self._net, self.count, *room, scores, winners
        )
        return scores, self._net.labels.take(winners)

    def _present(
        self, X: np.ndarray, y: np.ndarray, limit: int, rule: Rule, winners: np.ndarray
    ) -> tuple[int, int]:
        # numba recognises a plain tuple much sooner than a named one.
        net, scratch = self._net, tuple(Scratch.of(self._net))
        return _kernels.present(
            X, y, self._bounds, net, self.count, limit, rule, scratch, winners
        )

    def _make_room(self, room: int) -> None:
        """Copy the categories into new arrays, which hold at least ``room``."""
        old, self._net = (
            self._net,
            _empty_blocks(max(room, self.count), self._bounds.size),
        )
        for source, target in zip(old[:-1], self._net[:-1], strict=True):
            target[: len(source)] = source


def _empty_blocks(room: int, width: int) -> Blocks:
    blocks = math.ceil(room / BLOCK)
    return Blocks(
        weights=_aligned((blocks, width, BLOCK), 1, np.float64),
        levels=_aligned((blocks, width, BLOCK), 0, np.uint16),
        labels=np.zeros((blocks, BLOCK), np.intp),
        norms=np.full((blocks, BLOCK), -1.0),
        gains=np.zeros((blocks, BLOCK), np.float32),
        # A row's levels add up to at most d * (scale + 2), which must fit in 16 bits.
        scale=float(max(65535 // (width // 2) - 2, 0)),
    )


def _plain(array: np.ndarray) -> np.ndarray:
    """Return the one kind of array that the kernels are compiled for."""
    return np.require(array, np.float64, ["C", "ALIGNED", "WRITEABLE", "ENSUREARRAY"])


def _aligned(shape: tuple[int, ...], fill: int, dtype: Any) -> np.ndarray:
    """Like ``np.full``, but no vector straddles two cache lines."""
    size = math.prod(shape)
    padded = np.full(size + _CACHE_LINE, fill, dtype)
    start = -padded.ctypes.data % _CACHE_LINE // padded.itemsize
    return padded[start : start + size].reshape(shape)
