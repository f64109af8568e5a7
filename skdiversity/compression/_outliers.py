"""Find outliers and rare classes that would dominate a score and the size search."""

import numpy as np

_GAP = 5  # times as far from the median as any other value
_FEWEST_ROWS = 5  # of a class, for its recall to count


def usual_range(values: np.ndarray, most: int) -> tuple[float, float]:
    """Return limits that exclude up to ``most`` outliers beyond a wide gap.

    A long tail has no such gap, and then the limits are infinite.
    """
    centre = np.median(values)
    distances = np.sort(np.abs(values - centre))[::-1]
    distances = distances[: min(most, len(values) // 20) + 1]
    gaps = np.flatnonzero((distances[:-1] > _GAP * distances[1:]) & (distances[1:] > 0))
    reach = 2 * distances[gaps[-1] + 1] if len(gaps) else np.inf
    return centre - reach, centre + reach


def answer_range(answers: np.ndarray, y: np.ndarray, most: int) -> tuple[float, float]:
    """Return the range of a regressor's predictions, excluding outliers.

    A teacher may spread an outlying target over nearby rows, leaving no gap. So the
    range of y also applies, if nearly all the predictions are within it.
    """
    own, targets = usual_range(answers, most), usual_range(y, most)
    if within(answers, targets).mean() < 0.9:
        return own
    return max(own[0], targets[0]), min(own[1], targets[1])


def within(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """Tell which values are within the limits."""
    return (limits[0] <= values) & (values <= limits[1])


def stray_classes(proba: np.ndarray) -> np.ndarray:
    """Return which classes are expected in very few rows, unlike the others."""
    counts = proba.sum(axis=0)
    stray = counts < min(_FEWEST_ROWS, counts.mean() / 4)
    return stray & ((~stray).sum() > 1)
