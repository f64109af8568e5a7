"""Masked predictions in a search, from out-of-bag rows or from members that abstain."""

import numpy as np

from skdiversity.selection._criteria.space import SearchSpace

_MOST_MEMBERS = 200


def looks_drawn(mask: np.ndarray) -> bool:
    """Return whether the mask looks like the result of random sampling.

    With bootstrap samples, all members have the same number of rows, up to sampling
    noise, and so do all pairs of members. If that holds, no member can gain an
    advantage from its missing rows, whatever their cause.
    """
    some = mask[:, :_MOST_MEMBERS].astype(np.float32)
    shared = (some.T @ some)[np.triu_indices(some.shape[1], 1)]
    for counts in (mask.sum(axis=0), shared):
        mean = float(counts.mean(dtype=np.float64))
        spread = np.sqrt(max(mean * (1 - mean / len(mask)), 0))  # of a binomial count
        if np.abs(counts - mean).max() > 6 * spread:
            return False
    return True


def first_strangers(mask: np.ndarray) -> tuple[int, int] | None:
    """Return the first two members that share no row, if there are any."""
    bits = np.packbits(mask.T, axis=1)
    for member, own in enumerate(bits):
        # Nearly every pair shares one of the first rows, so scan in full only for the
        # other pairs.
        doubtful = np.flatnonzero(~(bits[:, :16] & own[:16]).any(axis=1))
        if len(apart := doubtful[~(bits[doubtful] & own).any(axis=1)]):
            return member, int(apart[0])
    return None


def chance_guesses(space: SearchSpace) -> np.ndarray:
    """Return each row's fallback prediction, used if all of a subset's members abstain.

    For regression, it is the mean target. For classification, it cycles through the
    classes along the rows of each true class, which is a random guess without the
    noise. Predicting the majority class would reward abstention under class imbalance.
    In hard voting the guess is a one-hot vote, because uniform probabilities would have
    a better Brier score than the votes of a reasonably accurate member.
    """
    given = space.predictions
    if space.is_regression:
        return np.broadcast_to(given.row_weights @ given.y_true, given.y_true.shape)
    turn = np.argsort(np.argsort(given.truth, kind="stable"))
    votes = (turn[:, None] % given.n_classes == np.arange(given.n_classes)) * 1.0
    certainty = 1 if space.probas is None else 1e-6
    return certainty * votes + (1 - certainty) / given.n_classes
