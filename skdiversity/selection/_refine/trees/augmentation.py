"""The rows that the small forest learns from, real and synthetic, with targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from scipy.stats import rankdata
from sklearn.utils import gen_batches

from skdiversity._core.memory import IN_CACHE, batches
from skdiversity._synthetic.neighbours import N_TREES, find_neighbours
from skdiversity._synthetic.rows import cross_sparse, origin_chances
from skdiversity.members import Members
from skdiversity.members._rebuild import find_leaves, value_range
from skdiversity.selection._refine.trees.leaves import Scale
from skdiversity.selection._refine.trees.real_rows import RealRows, stays_sparse

# Synthetic rows: a fixed number, which small sets can afford, and some per real row.
_BASE_ROWS = 11_000
_BASE_CELLS = 1_000_000
_PER_ROW = 4
_TAPER = 60_000
_STEP = 0.5  # the largest
_JITTER = 0.5  # a standard deviation
# An average real row's weight, a synthetic row's being 1.
_REAL_WEIGHT = 3.0
_LABELED_WEIGHT = 6.0
_TRUSTED = 0.55, 0.7  # squared correlations
_SAMPLE = 10_000
_NOISY = 0.05  # the share of y's variance that a pool leaves on its own rows
_LEAN, _LEANS_MOST_AT = 0.35, 2.5  # an exponent, and a ratio of the classes' shares
_ALIKE = 1.25  # shares within this ratio differ by the chance of a bootstrap
_SPARSE_BLOCK_ROWS = 4096  # fixed, as each block is seeded by its start


@dataclass(eq=False)
class Augmented:
    """Real rows X, followed by synthetic ones that are made anew when asked for.

    A synthetic row is ``x + step * (a - x) + jitter * (b - c)``, for a real row x
    and three of its neighbours. ``parents`` holds x, a, b and c as four rows.
    ``unmixed`` is the pool's own answers, of which ``targets`` may be only a part.
    ``lacking`` marks the classes that the pool knows and the rows do not show. All
    targets are on the unit ``scale``. With ``ranks``, the formula is applied to X's
    ranks, and gives a place in each of the ``ordered`` columns.
    """

    X: Any
    parents: np.ndarray
    step: np.ndarray
    jitter: np.ndarray
    weights: np.ndarray
    targets: np.ndarray
    unmixed: np.ndarray
    lacking: np.ndarray
    scale: Scale
    ranks: np.ndarray | None = None
    ordered: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.weights)

    def blocks(self) -> Iterator[tuple[slice, Any]]:
        """Yield every row once, in blocks, each with its place among them all."""
        for rows in _slices(self.X, self.X.shape[0]):
            yield rows, self.X[rows]
        yield from self.synthetic_blocks()

    def synthetic_blocks(self) -> Iterator[tuple[slice, Any]]:
        """Yield the synthetic rows only, as ``blocks`` does."""
        n_real = self.X.shape[0]
        for rows in _slices(self.X, len(self.step)):
            yield slice(n_real + rows.start, n_real + rows.stop), self.synthetic(rows)

    def synthetic(self, rows: slice) -> Any:
        """Return some of the synthetic rows."""
        if sparse.issparse(self.X):
            parents = self.parents[:2, rows]
            return cross_sparse(self.X, parents, self.step[rows], rows.start)
        source = self.X if self.ranks is None else self.ranks
        x, a, b, c = (source.take(p, axis=0) for p in self.parents[:, rows])
        with np.errstate(over="ignore", invalid="ignore"):
            a -= x
            a *= self.step[rows, None]
            b -= c
            b *= self.jitter[rows, None]
            a += b
            a += x
        # A row lacks just the values that x lacks.
        np.copyto(a, x, where=~np.isfinite(a))
        if self.ordered is None:
            return a
        # Missing values are ordered last.
        places = np.where(np.isnan(a), -1, np.rint(a).clip(0, self._last_known))
        return np.take_along_axis(self.ordered, places.astype(np.intp), axis=0)

    @cached_property
    def _last_known(self) -> np.ndarray:
        return np.count_nonzero(~np.isnan(self.X), axis=0) - 1


def augment(
    pool: Members,
    real: RealRows,
    lacking: np.ndarray,
    label_share: float,
    inherited: float,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Augmented:
    """Draw the synthetic rows, and set every row's target and weight.

    A labelled row takes the share ``label_share`` of its target from its label.
    A synthetic row takes up to the share ``inherited`` of its target from x and a, in
    proportion, and the rest from the pool. Without a ``label_share``, a regression's
    targets take some of the pool's errors instead.
    """
    X, weights, truth = real
    n_real, width, scale = X.shape[0], pool._outputs.width, Scale()
    if pool.is_regression:
        ends = np.vstack([value_range(pool), truth[: len(truth) * (label_share > 0)]])
        span = np.ptp(ends, axis=0)
        scale = Scale(ends.min(axis=0), np.where(span > 0, span, 1), sums_to_one=False)
    n_synthetic = count_synthetic(n_real, cells_per_row(X))
    targets = np.empty((n_real + n_synthetic, width), np.float32)
    guides = pool.take(np.arange(min(N_TREES, len(pool))))
    leaves = np.empty((len(guides), n_real), np.int32)
    for rows in _slices(X, n_real):
        targets[rows] = scale.to_unit(_ask(pool, X[rows], n_jobs))
        leaves[:, rows] = find_leaves(guides, X[rows])
    neighbours = find_neighbours(leaves, rng)

    chances = weights / weights.sum()
    if not pool.is_regression:
        chances = origin_chances(targets[:n_real], weights, neighbours)
    origins = rng.choice(n_real, n_synthetic, p=chances)
    others = neighbours[
        origins, rng.integers(neighbours.shape[1], size=(3, n_synthetic))
    ]
    real_weight = _LABELED_WEIGHT if label_share == 1 else _REAL_WEIGHT
    real_weights = weights * (real_weight / weights.mean())
    data = Augmented(
        X,
        parents=np.vstack([origins, others]),
        step=_STEP * rng.random(n_synthetic, np.float32),
        jitter=_JITTER * rng.standard_normal(n_synthetic, np.float32),
        weights=np.concatenate([real_weights, np.ones(n_synthetic)], dtype=np.float32),
        targets=targets,
        unmixed=targets,
        lacking=lacking,
        scale=scale,
    )
    if pool.is_regression and not sparse.issparse(X):
        # Steps as long as a column's outliers would lead where no rows are, and the
        # pool's wild answers there would rule a squared error.
        data.ranks = (rankdata(X, axis=0, nan_policy="omit") - 1).astype(np.float32)
        data.ordered = np.sort(X, axis=0)

    for rows, block in data.synthetic_blocks():
        targets[rows] = scale.to_unit(_ask(pool, block, n_jobs))
    data.unmixed = targets.copy()

    if pool.is_regression and not label_share:
        _add_residuals(data, scale.to_unit(truth))
        return data
    if not (label_share or pool.boosting):  # boosting is sharp on its rows by design
        inherited *= _trust(targets[origins[:_SAMPLE]], targets[n_real:][:_SAMPLE])
    labelled = targets[: len(truth)]
    labelled *= 1 - label_share
    if not pool.is_regression:
        labelled[np.arange(len(truth)), truth] += label_share
    else:
        labelled += label_share * scale.to_unit(truth)
    for rows in batches(n_synthetic, 16 * width, IN_CACHE):
        x, a = targets[data.parents[:2, rows]]
        own = targets[n_real:][rows]
        own += inherited * (x + data.step[rows, None] * (a - x) - own)
    return data


def _add_residuals(data: Augmented, truth: np.ndarray) -> None:
    """Move the targets by a share of the pool's errors on the real rows around them.

    A forest's mean falls short of the peaks of a clean target, and its errors show
    where. The noisier the target, the less they are worth.
    """
    n_real, known = data.X.shape[0], slice(len(truth))
    errors, weights = np.zeros_like(data.targets[:n_real]), data.weights[known]
    errors[known] = truth - data.targets[known]
    left = weights @ np.square(errors[known])
    total = weights @ np.square(truth - np.average(truth, 0, weights))
    errors *= np.maximum(1 - left / np.where(total > 0, _NOISY * total, np.inf), 0)
    x, a = errors[data.parents[:2]]
    data.targets += np.vstack([errors, x + data.step[:, None] * (a - x)])


def _trust(at_origins: np.ndarray, nearby: np.ndarray) -> float:
    """Return 1 if the pool's answers on real rows hold nearby, down to 0 if not.

    Those that do not are noise learnt by rote, which must not be spread.
    """
    a, b = (part - part.mean(axis=0, dtype=float) for part in (at_origins, nearby))
    explained = np.vdot(a, b) ** 2 / (np.vdot(a, a) * np.vdot(b, b) or 1)
    return float(np.interp(explained, _TRUSTED, [0, 1]))


def lean(targets: np.ndarray, prior: np.ndarray) -> None:
    """Give the near-ties among the targets to the rarer class, in place.

    Near a tie, a shift costs next to no accuracy, and wins back the rare classes' rows
    that a mean of many trees, being smoother than one of a few, gives away.
    """
    odds = np.maximum(prior / prior.max(), 1 / _LEANS_MOST_AT) ** -_LEAN
    for rows in batches(len(targets), 32 * len(prior), IN_CACHE):
        own = targets[rows]
        second, top = np.sort(own, axis=1)[:, -2:].T
        tilted = own * odds / (own @ odds)[:, None]
        own += np.square(second / top)[:, None] * (tilted - own)


def class_factors(
    codes: np.ndarray, weights: np.ndarray, prior: np.ndarray, floor: float = 0.0
) -> np.ndarray:
    """Return the factor for each class that brings the rows' weights to ``prior``.

    ``prior`` is the classes' shares as the large model saw them, after any class
    weights or resampling. If it merely repeats the rows' own, with or without their
    weights, it is not applied. Either way, a class gets at least ``floor`` times an
    equal share.
    """
    counted, weighed = (np.bincount(codes, w, len(prior)) for w in (None, weights))
    met = counted > 0
    prior, shares = prior[met] / prior[met].sum(), weighed[met] / weighed.sum()
    if any((prior < _ALIKE * own).all() for own in (shares, counted[met] / len(codes))):
        prior = shares
    factors = np.ones(len(met))
    factors[met] = np.maximum(prior, floor / len(met)) / shares
    return factors


def _ask(pool: Members, X: Any, n_jobs: int | None) -> np.ndarray:
    """Return the answers of a pool that has no parent to speak for it."""
    if pool.is_regression:
        return pool.predict(X, n_jobs=n_jobs)
    answers = pool.predict_proba(X, n_jobs=n_jobs)
    if pool.boosting == "SAMME" and pool.rule == "weighted_vote":
        # Its summed votes estimate log-probabilities; as shares, all look like ties.
        return softmax(answers * pool.total_weights.sum(), axis=1)
    return answers


def cells_per_row(X: Any) -> float:
    """Return how many values a row is stored with."""
    return X.nnz / X.shape[0] + 1 if stays_sparse(X) else X.shape[1]


def count_synthetic(n_rows: int, cells: float) -> int:
    """Dozens for each row of a small set, falling towards one for a large set."""
    base = min(_BASE_ROWS, int(_BASE_CELLS / cells), 64 * n_rows)
    return base + min(_PER_ROW * n_rows, _TAPER + n_rows)


def _slices(X: Any, count: int) -> list[slice]:
    if sparse.issparse(X):
        return list(gen_batches(count, _SPARSE_BLOCK_ROWS))
    return batches(count, 4 * X.shape[1] + 128, IN_CACHE)
