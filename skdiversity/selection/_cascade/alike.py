"""The plan for members that are alike, as a forest's trees are, which needs no rows.

On one row such members are independent draws, so their tally is a random walk. It
misleads most where it has no drift: on a row whose members toss a coin. The limits are
those at which even that row changes its answer only with a given chance.
"""

from functools import lru_cache

import numpy as np
from scipy.stats import binom

from skdiversity.selection._cascade.plan import CLASS_FACTOR, ROUNDING, Plan

_GROWTH = 0.15  # of the members asked from check to check; more checks cost time
# Ratios of chances of a changed answer to that of a coin-tossing row: for a row that is
# not close, and for one of which it is known that it ends next to a tie.
_FAR, _TIED = 0.1, 3
_MOST_SLACK = 4


def alike_plan(
    n_members: int, n_classes: int, threshold: float, rate: float, slack: np.ndarray
) -> tuple[Plan, np.ndarray]:
    """Return the plan, and the number of members that have been asked at each check.

    ``threshold`` is the share from which the second of two classes wins. A coin-tossing
    row is taken from class ``c`` with half the chance ``slack[c] * rate``.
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
    """Return for each class how many times the rate a coin-tossing row may risk.

    ``shares`` are the pool's on rows that it has not learnt. Only close rows change
    their answers, so the fewer those are, the more each may risk. Without rows it is 1.
    """
    n_classes = shares.shape[1]
    top = np.sort(shares, axis=1)[:, -2:]
    answers, lead = shares.argmax(axis=1), top[:, -1] - top[:, 0]
    if n_classes == 2:
        answers, lead = shares[:, 1] > threshold, 2 * np.abs(shares[:, 1] - threshold)
    spread = 2 * np.sqrt(threshold * (1 - threshold) * top.sum(axis=1))  # of one member
    is_close = lead <= spread * max(0.2, 3 / np.sqrt(n_members))
    # Each class starts with three close rows, so that a few far ones prove little.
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
    """Return the estimated leads that stop a class which wins with over ``share``.

    A row whose members give it that share by chance stops for it, and would have ended
    otherwise, with a chance of at most ``risk``. Early checks get most of the risk, as
    they save most.
    """
    ends, chance = _checks(n_members), np.clip(share, 1 / n_members, 1 - 1 / n_members)
    walking, spent, limits = np.ones(1), 0.0, np.full(len(ends), np.inf)
    for check, asked in enumerate(ends):
        new, votes = asked + 1 - len(walking), np.arange(asked + 1)
        walking = np.convolve(walking, binom.pmf(np.arange(new + 1), new, chance))
        short = share * n_members + ROUNDING - votes
        wrong = walking * binom.cdf(short, n_members - asked, chance)
        wrong = wrong[::-1].cumsum()[::-1]  # if so many votes or more were to stop
        allowed = risk * (asked / n_members) ** (1 / 3) - spent
        if (stops := (wrong <= allowed) & (votes > share * asked + ROUNDING)).any():
            fewest = stops.argmax()
            walking[fewest:], spent = 0, spent + wrong[fewest]
            limits[check] = 2 * n_members * (fewest / asked - share) * (1 - ROUNDING)
    return limits
