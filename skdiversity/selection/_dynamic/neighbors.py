"""The search for neighbours, among features or among the members' outputs.

scikit-learn's search is used, unless the outputs are only votes. Their distance is the
number of differing votes, which is several times faster to compute on packed bits than
as a product of one-hot rows.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack, issparse
from sklearn.base import clone
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_array
from sklearn.utils.sparsefuncs import mean_variance_axis

from skdiversity._core.jit import kernel
from skdiversity._core.memory import batches, check_fits
from skdiversity._predictions import Predictions
from skdiversity.metrics._shared import pack_codes, popcount

# Up to this many rows, brute force is no slower than a tree over a few columns.
_FEW_ROWS = 10_000
_TIED = 1e-9  # squared distances that differ by this share of the variance may tie


class Index(NamedTuple):
    """The validation rows in one space. It is stored as a plain tuple.

    ``search`` is a fitted search, or packed votes. ``step`` is set for our own search:
    it adds that much to a row's squared distance for each row before it. So a tie goes
    to the earlier row, whatever the rounding, the batch and the number of threads.
    """

    search: Any
    step: float | None = None
    slack: float = 0.0  # a squared distance below this is zero
    is_sparse: bool = False

    @classmethod
    def fit(cls, search: Any, points: Any, n_jobs: int | None) -> "Index":
        """Index features or Predictions, by the user's ``search`` or by default."""
        if isinstance(points, Predictions):
            if search is None and not points.has_proba:
                return cls(_bits(points))
            shape = *points.codes.shape, points.n_classes
            check_fits(shape, 16, "The members' outputs", "Use fewer validation rows.")
            points = _profiles(points)
        if search is not None:
            search = clone(search, safe=False)
            search.fit(points)
            return cls(search)
        points = _as_floats(points)
        n_rows, sparse = points.shape[0], issparse(points)
        variances = mean_variance_axis(points, 0)[1] if sparse else points.var(axis=0)
        spread = float(variances.sum()) or 1.0
        step = _TIED * spread / n_rows
        algorithm = "brute" if n_rows <= _FEW_ROWS else "auto"
        search = NearestNeighbors(algorithm=algorithm, n_jobs=n_jobs)
        search.fit(_with_column(points, np.sqrt(step * np.arange(n_rows)), sparse))
        return cls(search, step, _TIED * spread / 1000, sparse)

    def nearest(
        self, points: Any, k: int, own: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return k neighbours' positions and distances, never a point's ``own``."""
        if own is None:
            return self._nearest(points, k)
        rows, distances = self._nearest(points, k + 1)
        others = rows != own[:, None]
        others[others.all(axis=1), -1] = False  # it was crowded out by its duplicates
        return rows[others].reshape(-1, k), distances[others].reshape(-1, k)

    def _nearest(self, points: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.search, np.ndarray):
            rows, counts = np.empty((2, points.n_samples, k), np.intp)
            bits = _bits(points).transpose(2, 0, 1).copy()
            for part in batches(len(bits), self.search.size):
                _nearest_votes(self.search, bits[part], rows[part], counts[part])
            return rows, np.sqrt(counts * (1 if points.n_classes == 2 else 2))
        points = _profiles(points) if isinstance(points, Predictions) else points
        if self.step is None:
            distances, rows = self.search.kneighbors(points, n_neighbors=k)
            return np.asarray(rows), np.asarray(distances)
        points = _as_floats(points)
        points = _with_column(points, np.zeros(points.shape[0]), self.is_sparse)
        distances, rows = self.search.kneighbors(points, n_neighbors=k)
        squares = distances**2 - self.step * rows
        return rows, np.sqrt(np.where(squares < self.slack, 0, squares))


def _as_floats(points: Any) -> Any:
    try:
        return check_array(points, accept_sparse="csr", dtype=np.float64)
    except ValueError as error:
        raise ValueError(
            "The neighbour search needs finite numbers, but the preprocessor returned "
            f"other values: {str(error).splitlines()[0]} Use preprocessor='scale' or "
            "another transformer that imputes missing values and encodes text."
        ) from error


def _with_column(points: Any, column: np.ndarray, sparse: bool) -> Any:
    if sparse:
        return hstack([csr_array(points), csr_array(column[:, None])], format="csr")
    return np.column_stack([points.toarray() if issparse(points) else points, column])


def _profiles(outputs: Predictions) -> np.ndarray:
    """Return the members' probabilities on a row, or one-hot votes, as one vector."""
    n_classes = outputs.n_classes
    proba = outputs.proba() if outputs.has_proba else np.eye(n_classes)[outputs.codes]
    return proba[:, :, 0] if n_classes == 2 else proba.reshape(len(proba), -1)


def _bits(outputs: Predictions) -> np.ndarray:
    """Pack the votes as (n_planes, n_words, n_rows), with 64 members to a word."""
    planes = pack_codes(outputs.codes.T, outputs.n_classes)
    return planes[:, : -(-outputs.n_members // 64)].copy()


@kernel
def _nearest_votes(
    known: np.ndarray, queries: np.ndarray, rows: np.ndarray, counts: np.ndarray
) -> None:
    """Find the rows with the fewest differing votes; a tie goes to the earlier row."""
    (n_planes, n_words, n_known), last = known.shape, rows.shape[1] - 1
    differ, total = np.empty(n_known, np.uint64), np.empty(n_known, np.int32)
    for i in range(len(queries)):
        total[:] = 0
        for w in range(n_words):
            differ[:] = 0
            for p in range(n_planes):
                mine, theirs = queries[i, p, w], known[p, w]
                for j in range(n_known):
                    differ[j] |= mine ^ theirs[j]
            for j in range(n_known):
                total[j] += np.int32(popcount(differ[j]))
        counts[i] = worst = 64 * n_words + 1
        for j in range(n_known):
            if total[j] < worst:
                at = last
                while at and counts[i, at - 1] > total[j]:
                    rows[i, at], counts[i, at] = rows[i, at - 1], counts[i, at - 1]
                    at -= 1
                rows[i, at], counts[i, at] = j, total[j]
                worst = counts[i, last]
