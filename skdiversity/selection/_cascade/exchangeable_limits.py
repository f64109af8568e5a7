"""Stopping limits for exchangeable members, such as the trees of a forest.

For a given row, such members are independent draws, so their vote count is a random
walk and no validation set is needed. Stopping early is most often wrong when the walk
has no drift, that is, on a tied row, where each member in effect tosses a coin. The
limits are chosen so that even this row changes its label only with a given probability.
"""

from functools import lru_cache

import numpy as np
from scipy.stats import binom

from skdiversity.selection._cascade.plan import CLASS_FACTOR, ROUNDING, Plan

# Relative growth in the number of evaluated members from one check to the next. More
# frequent checks cost time.
_GROWTH = 0.15
# The probability that the label changes, relative to that of a tied row: for a row that
# is not a near-tie, and for one whose final vote is known to be next to a tie.
_FAR, _TIED = 0.1, 3
_MOST_SLACK = 4


def alike_plan(
    n_members: int, n_classes: int, threshold: float, rate: float, slack: np.ndarray
) -> tuple[Plan, np.ndarray]:
    """Return the plan, and the number of members evaluated by each check.

    ``threshold`` is the vote share at which the second of two classes wins. A tied row
    wrongly stops for class ``c`` with probability at most ``slack[c] * rate / 2``.
    """
    ends = _checks(n_members)
    needed = [1 - threshold, threshold] if n_classes == 2 else [0.5] * n_classes
    limits = np.column_stack(
        [
            _limits(n_members, 1 - own, rate * factor / 2)
            for own, factor in zip(needed, slack, strict=True)
        ]
    )
    if rate:  # A check at which no row can stop only costs time.
        useful = np.isfinite(limits).any(axis=1)
        ends, limits = ends[useful], limits[useful]
    else:
        limits = limits + np.inf
    sizes = np.diff([0, *ends, n_members]).astype(float)
    bias = n_members * (0.5 - np.array(needed))
    slopes = n_members / ends[:, None]
    order = np.arange(len(sizes))
    return Plan(order, sizes, bias, slopes, np.zeros(limits.shape), limits), ends


def slack_from(shares: np.ndarray, n_members: int, threshold: float) -> np.ndarray:
    """Return, for each class, the multiple of the rate that a tied row may risk.

    ``shares`` are the pool's vote shares on held-out or out-of-bag rows. Almost only
    near-ties change their label, so the rarer they are, the more risk each can take.
    Without any rows, the multiple is 1.
    """
    n_classes = shares.shape[1]
    top = np.sort(shares, axis=1)[:, -2:]
    answers, lead = shares.argmax(axis=1), top[:, -1] - top[:, 0]
    if n_classes == 2:
        answers, lead = shares[:, 1] > threshold, 2 * np.abs(shares[:, 1] - threshold)
    spread = 2 * np.sqrt(threshold * (1 - threshold) * top.sum(axis=1))  # of one member
    is_close = lead <= spread * max(0.2, 3 / np.sqrt(n_members))
    # A prior of three near-ties per class keeps a few clear rows from loosening the
    # limits much.
    close = np.bincount(answers, is_close, n_classes) + 3
    count = np.bincount(answers, minlength=n_classes) + 3
    overall = 1 / (close.sum() / count.sum() + _FAR)
    own = CLASS_FACTOR / (_TIED * (close / count + _FAR))
    return np.floor(2 * np.minimum(own, overall)).clip(2, 2 * _MOST_SLACK) / 2


def _checks(n_members: int) -> np.ndarray:
    ends = [1]
    while ends[-1] < n_members:
        ends.append(ends[-1] + max(1, round(_GROWTH * ends[-1])))
    return np.array(ends[:-1], np.intp)


@lru_cache(64)
def _limits(n_members: int, share: float, risk: float) -> np.ndarray:
    """Return the estimated lead at which a row stops for a class, at each check.

    The class wins if its final vote share exceeds ``share``. If each member votes for
    it with that probability, the probability that the row stops for it but would have
    ended otherwise is at most ``risk``. Most of the risk is spent on the early checks,
    because they save the most.
    """
    ends, chance = _checks(n_members), np.clip(share, 1 / n_members, 1 - 1 / n_members)
    walking, spent, limits = np.ones(1), 0.0, np.full(len(ends), np.inf)
    for check, asked in enumerate(ends):
        new, votes = asked + 1 - len(walking), np.arange(asked + 1)
        walking = np.convolve(walking, binom.pmf(np.arange(new + 1), new, chance))
        short = share * n_members + ROUNDING - votes
        wrong = walking * binom.cdf(short, n_members - asked, chance)
        # The risk of stopping at each number of votes or more.
        wrong = wrong[::-1].cumsum()[::-1]
        allowed = risk * (asked / n_members) ** (1 / 3) - spent
        if (stops := (wrong <= allowed) & (votes > share * asked + ROUNDING)).any():
            fewest = stops.argmax()
            walking[fewest:], spent = 0, spent + wrong[fewest]
            limits[check] = 2 * n_members * (fewest / asked - share) * (1 - ROUNDING)
    return limits
