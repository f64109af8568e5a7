"""What a mask means to a search: rows out of bag, or members that abstain."""

import numpy as np

from skdiversity.selection._criteria.space import SearchSpace

_MOST_MEMBERS = 200


def looks_drawn(mask: np.ndarray) -> bool:
    """Tell whether members, and pairs of them, have as many rows as any others do.

    Bootstrap samples give such a mask, up to chance. No member can then gain by its
    gaps, whatever caused them.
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
        # Nearly every pair meets within the first rows; read on for the rest.
        doubtful = np.flatnonzero(~(bits[:, :16] & own[:16]).any(axis=1))
        if len(apart := doubtful[~(bits[doubtful] & own).any(axis=1)]):
            return member, int(apart[0])
    return None


def chance_guesses(space: SearchSpace) -> np.ndarray:
    """Return, for each row, what a subset is taken to say if none of it answers.

    That is the mean target, or each class in turn along the rows of every true class:
    a random guess without its noise. Naming the commonest class would reward silence
    under class imbalance. Among votes the guess is a vote, as an even spread would
    have a better Brier score than the votes of a fair member.
    """
    given = space.predictions
    if space.is_regression:
        return np.broadcast_to(given.row_weights @ given.y_true, given.y_true.shape)
    turn = np.argsort(np.argsort(given.truth, kind="stable"))
    votes = (turn[:, None] % given.n_classes == np.arange(given.n_classes)) * 1.0
    certainty = 1 if space.probas is None else 1e-6
    return certainty * votes + (1 - certainty) / given.n_classes
