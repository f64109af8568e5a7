"""The training set of a small forest: real and synthetic rows, and their targets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from skdiversity._core.memory import IN_CACHE, batches
from skdiversity._synthetic import N_TREES, Synthesizer, find_neighbours, origin_chances
from skdiversity.members import Members
from skdiversity.members._shared import find_leaves, value_range
from skdiversity.selection._refine.trees.leaves import Scale
from skdiversity.selection._refine.trees.real_rows import RealRows
from skdiversity.tree._shared import Columns

# Synthetic rows: a fixed number, which small sets can afford, and some per real row.
_BASE_ROWS, _BASE_CELLS = 11_000, 1_000_000
_PER_ROW, _TAPER = 4, 60_000
_BLOCK_CELLS = 2**21  # fixed, so that the rows do not depend on working_memory
_REAL_WEIGHT = 3.0  # of an average real row, a synthetic row's being 1
_TRUSTED, _SAMPLE = (0.55, 0.7), 10_000  # squared correlations, on so many rows
_NOISY = 0.05  # the fraction of y's variance left unexplained on the training set
_LEAN, _LEANS_MOST_AT = 0.35, 2.5  # an exponent, and a ratio of the classes' shares


@dataclass(eq=False)
class TrainingSet:
    """``n_real`` real rows, then synthetic ones, with targets on a unit ``scale``.

    ``answers`` are the pool's predictions, which ``targets`` may mix with the labels.
    """

    X: Any
    n_real: int
    weights: np.ndarray
    answers: np.ndarray
    targets: np.ndarray
    scale: Scale


def count_synthetic(X: Any) -> int:
    """Return the number of synthetic rows: dozens per row if X is small, else fewer.

    For a large set, it falls to about one per row.
    """
    n_rows = X.shape[0]
    base = min(_BASE_ROWS, _BASE_CELLS // cells_per_row(X), 64 * n_rows)
    return base + min(_PER_ROW * n_rows, _TAPER + n_rows)


def cells_per_row(X: Any) -> int:
    """Return how many values a row is stored with."""
    return X.nnz // X.shape[0] + 1 if sparse.issparse(X) else X.shape[1]


def training_set(
    pool: Members,
    real: RealRows,
    label_share: float,
    inherited: float,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> TrainingSet:
    """Draw the synthetic rows, and set every row's target and weight.

    A labelled row takes ``label_share`` of its target from its label, and the rest from
    the pool. A synthetic row takes the share ``inherited`` from the two real rows that
    it lies between. Without a ``label_share``, a regression's targets take some of the
    pool's residuals instead.
    """
    X, weights, truth = real
    n_real, count, scale = X.shape[0], count_synthetic(X), Scale()
    if pool.is_regression:
        ends = np.vstack([value_range(pool), truth[: len(truth) * (label_share > 0)]])
        span = np.ptp(ends, axis=0)
        scale = Scale(ends.min(axis=0), np.where(span > 0, span, 1), sums_to_one=False)
        truth = scale.to_unit(truth)
    else:
        truth = (truth[:, None] == np.arange(len(pool.classes))).astype(np.float32)

    def ask(X: Any) -> np.ndarray:
        parts = batches(X.shape[0], 32 * truth.shape[1] + 4 * cells_per_row(X))
        return np.vstack([scale.to_unit(_ask(pool, X[p], n_jobs)) for p in parts])

    answers = ask(X)
    guides = pool.take(np.arange(min(N_TREES, len(pool))))
    neighbours = find_neighbours(find_leaves(guides, X), rng)
    chances = weights / weights.sum()
    if not pool.is_regression:
        chances = origin_chances(answers, weights, neighbours)
    origins = rng.choice(n_real, count, p=chances)
    # Extreme predictions far from any real row would dominate the squared error.
    synthesizer = Synthesizer(X, Columns.from_data(X), neighbours, pool.is_regression)
    X, partners, steps = _with_synthetic(synthesizer, origins, rng)
    answers = np.vstack([answers, ask(X[n_real:])])

    def between(values: np.ndarray) -> np.ndarray:
        return (1 - steps[:, None]) * values[origins] + steps[:, None] * values[
            partners
        ]

    targets, labelled = answers.copy(), slice(len(truth))
    residuals = np.zeros_like(answers[:n_real])
    residuals[labelled] = truth - answers[labelled]
    if pool.is_regression and not label_share:
        residuals *= _signal_share(residuals[labelled], truth, weights[labelled])
        targets += np.vstack([residuals, between(residuals)])
    else:
        if not (
            label_share or pool.boosting
        ):  # boosting is sharp on its rows by design
            inherited *= _trust(answers[origins[:_SAMPLE]], answers[n_real:][:_SAMPLE])
        targets[:n_real] += label_share * residuals
        targets[n_real:] += inherited * (between(targets) - targets[n_real:])
    weights = weights * (_REAL_WEIGHT / weights.mean())
    weights = np.concatenate([weights, np.ones(count)], dtype=np.float32)
    return TrainingSet(X, n_real, weights, answers, targets, scale)


def _with_synthetic(
    synthesizer: Synthesizer, origins: np.ndarray, rng: np.random.Generator
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return X and a row near each origin, with the rows it moved to and how far."""
    X = synthesizer.X
    n_blocks = 1 + len(origins) * cells_per_row(X) // _BLOCK_CELLS
    drawn = [
        synthesizer.move(own, rng, swaps=0) for own in np.array_split(origins, n_blocks)
    ]
    blocks, partners, steps = zip(*drawn, strict=True)
    X = sparse.vstack([X, *blocks]) if sparse.issparse(X) else np.vstack([X, *blocks])
    return X, np.concatenate(partners), np.concatenate(steps, dtype=np.float32)


def _trust(at_origins: np.ndarray, nearby: np.ndarray) -> float:
    """Return how well the predictions on real rows hold nearby, from 0 to 1.

    Predictions that do not hold are overfitted noise, which must not be spread.
    """
    a, b = (part - part.mean(axis=0, dtype=float) for part in (at_origins, nearby))
    explained = np.vdot(a, b) ** 2 / (np.vdot(a, a) * np.vdot(b, b) or 1)
    return float(np.interp(explained, _TRUSTED, [0, 1]))


def _signal_share(
    residuals: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the share of the pool's residuals to learn, for each output.

    A forest's mean falls short of the peaks of a clean target, and its residuals show
    where. The noisier the target, the less they are worth.
    """
    left = weights @ np.square(residuals)
    total = weights @ np.square(truth - np.average(truth, 0, weights))
    return np.maximum(1 - left / np.where(total > 0, _NOISY * total, np.inf), 0)


def favour_rare_classes(targets: np.ndarray, prior: np.ndarray) -> None:
    """Give the near-ties among the targets to the rarer class, in place.

    Near a tie, a shift costs almost no accuracy. It recovers the rows of rare classes
    that a mean of many trees loses by being smoother than a mean of a few.
    """
    odds = np.maximum(prior / prior.max(), 1 / _LEANS_MOST_AT) ** -_LEAN
    for rows in batches(len(targets), 32 * len(prior), IN_CACHE):
        own = targets[rows]
        second, top = np.sort(own, axis=1)[:, -2:].T
        tilted = own * odds / (own @ odds)[:, None]
        own += np.square(second / top)[:, None] * (tilted - own)


def _ask(pool: Members, X: Any, n_jobs: int | None) -> np.ndarray:
    """Return the pool's values or probabilities, by its rule alone."""
    if pool.is_regression:
        return pool.predict(X, n_jobs=n_jobs)
    answers = pool.predict_proba(X, n_jobs=n_jobs)
    if pool.boosting == "SAMME" and pool.rule == "weighted_vote":
        # Its summed votes estimate log-probabilities; as shares, all look like ties.
        return softmax(answers * pool.total_weights.sum(), axis=1)
    return answers
