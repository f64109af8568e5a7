"""Bootstrap intervals for the report's main measures.

The members are held fixed. Rows are the independent units, whatever their weights.
"""

import numpy as np
from scipy.special import ndtri, stdtrit

from skdiversity.metrics import MEASURES
from skdiversity.metrics._shared import (
    RightCounts,
    forms_pairs,
    from_pairs,
    from_right_counts,
)
from skdiversity.scoring._shared import ALPHA

MAIN_MEASURES = (
    "q_statistic",
    "disagreement",
    "double_fault",
    "kappa",
    "entropy",
    "generalized_diversity",
)
_RESAMPLES, _BATCHES, _PAIRED_MEMBERS = 300, 128, 80
# The fewest occurrences from which to estimate how often an event happens.
FEWEST_CASES = 20


def bootstrap_margins(
    wrong: np.ndarray, weights: np.ndarray, rng: np.random.RandomState
) -> dict[str, float]:
    """Return half-widths for the main measures and "mean member", if rows allow.

    This is the symmetric bootstrap: the margin is the 95th percentile of the distance
    from the sample's value, so it covers a measure's bias as well as its spread.
    Rows are split at random into batches, which are counted once and then resampled.
    """
    n_samples, n_members = wrong.shape
    right = n_members - wrong.sum(axis=1)
    # Rows with a double fault are the rarest kind that the measures depend on.
    if np.count_nonzero(right < n_members - 1) < FEWEST_CASES:
        return {}
    order, n_batches = rng.permutation(n_samples), min(n_samples, _BATCHES)
    batches = [order[start::n_batches] for start in range(n_batches)]
    draws = np.ones((1 + _RESAMPLES, n_batches))  # first, the sample itself
    draws[1:] = rng.multinomial(n_batches, draws[0] / n_batches, _RESAMPLES)

    counts = [np.bincount(right[b], weights[b], n_members + 1) for b in batches]
    statistics = [RightCounts(n_members, {"rows": rows}) for rows in draws @ counts]
    paired = wrong[:, rng.permutation(n_members)[:_PAIRED_MEMBERS]]
    cells = _pair_cells(paired, weights, batches, draws)
    values = {
        "mean member": [t.read()[0] @ t.read()[1] / n_members for t in statistics]
    }
    for name in MAIN_MEASURES:
        if forms_pairs(measure := MEASURES[name]):
            by_pair = from_pairs(measure, *cells)
            values[name] = by_pair.mean(axis=1)
        else:
            values[name] = [
                from_right_counts(measure, t.sums["rows"]) for t in statistics
            ]
    widen = _widening((n_members - right) ** 2.0, weights, n_batches)
    return {
        name: widen * float(np.quantile(np.abs(np.subtract(v[1:], v[0])), 1 - ALPHA))
        for name, v in values.items()
    }


def _widening(terms: np.ndarray, weights: np.ndarray, n_batches: int) -> float:
    """Return the ratio of Student's t to the normal quantile, to widen the margins.

    A few hard rows often make most of the spread, so the degrees of freedom are
    Satterthwaite's, from the rows' ``terms``.
    """
    squares = (weights * (terms - np.average(terms, weights=weights))) ** 2
    if not squares.any():
        return 1.0
    squares /= squares.max()
    freedom = np.clip(squares.sum() ** 2 / (squares @ squares), 3, n_batches - 1)
    return float(stdtrit(freedom, 1 - ALPHA / 2) / ndtri(1 - ALPHA / 2))


def _pair_cells(
    wrong: np.ndarray, weights: np.ndarray, batches: list[np.ndarray], draws: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the a, b, c, d of every pair in every resample."""
    i, j = np.triu_indices(wrong.shape[1], 1)
    # Sums of whole numbers are exact, so an empty cell comes out as zero.
    weights = np.ceil(weights / weights.sum() * 2.0**40)
    both = np.array([(wrong[b].T * weights[b]) @ wrong[b] for b in batches])
    errors = draws @ both.diagonal(axis1=1, axis2=2)
    d = draws @ both[:, i, j]
    b, c = errors[:, j] - d, errors[:, i] - d
    total = draws @ [weights[batch].sum() for batch in batches]
    return total[:, None] - b - c - d, b, c, d
