"""A sample of the real rows that is small enough to work on."""

import numpy as np

LEAST_SHARE = 0.2  # of an equal share: what each class gets of a sample


def sample_rows(
    n_rows: int,
    weights: np.ndarray | None,
    labels: np.ndarray | None,
    most: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of about ``most`` rows of some weight, and their weights.

    Rows of a rare class are drawn more often, and weigh less for it. Only the first
    rows may have ``labels``. The weights that are returned have a mean of 1.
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
