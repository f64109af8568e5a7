"""Sample labels from a model's probabilities, as a substitute for true labels."""

import numpy as np


def draw_labels(
    proba: np.ndarray, n_draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw ``n_draws`` labels for each row; return rows, classes and their counts.

    The draws are evenly spaced from a random start (systematic sampling), so a count
    is within one of its expectation. Counts of zero are left out.
    """
    start = rng.random((len(proba), 1))
    below = np.ceil(proba.cumsum(axis=1) * n_draws - start).clip(0, n_draws)
    below[:, -1] = n_draws  # regardless of rounding in the cumulative sum
    counts = np.diff(below.astype(np.intp), prepend=0)
    rows, classes = np.nonzero(counts)
    return rows, classes, counts[rows, classes]
