"""Subsample a large data set while keeping its rare classes."""

import numpy as np

LEAST_SHARE = 0.2  # each class's minimum share of the sample, times n_classes


def sample_rows(
    n_rows: int,
    weights: np.ndarray | None,
    labels: np.ndarray | None,
    most: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and weights of about ``most`` rows with positive weight.

    Rare classes are oversampled, and downweighted to compensate. ``labels`` may cover
    only the first rows. The returned weights have a mean of 1.
    """
    weights = np.ones(n_rows) if weights is None else weights / weights.max()
    present = weights > 1e-12
    chances = np.full(n_rows, most / present.sum())
    if labels is not None:
        _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        least = LEAST_SHARE * most / (len(counts) * counts[codes])
        chances[: len(labels)] = np.maximum(chances[: len(labels)], least)
    kept = np.flatnonzero(present & (rng.random(n_rows) < chances))
    weights = (weights / chances.clip(max=1))[kept]
    return kept, weights / weights.mean()
