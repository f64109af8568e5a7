"""What the ensemble gets right without each member, and with only its first ones."""

from typing import NamedTuple

import numpy as np

from skdiversity._predictions import VOTE_RULES, combine_probas, vote_shares
from skdiversity.inspection._outputs import Outputs

# Supports this close, as a share of the total weight, are a tie but for rounding.
_TIE = 1e-11


class Subsets(NamedTuple):
    """Whether each row is right, for the first k members and for all but one."""

    sizes: list[int]  # ascending, and ending in the whole ensemble
    first: np.ndarray  # (n_samples, n_sizes)
    without: np.ndarray  # (n_samples, n_members)


def judge_subsets(outputs: Outputs) -> Subsets:
    """Combine subsets under the ensemble's rule. A tie goes to the first class."""
    n_samples, n_members = outputs.codes.shape
    ladder = (step * 10**power for power in range(7) for step in (1, 2, 3, 5))
    # A subset of no weight predicts nothing.
    fewest = np.flatnonzero(outputs.weights)[0] + 1
    sizes = [k for k in ladder if fewest <= k < n_members] + [n_members]
    first = np.empty((n_samples, len(sizes)), dtype=bool)
    without = np.empty((n_samples, n_members), dtype=bool)
    judge = _by_rank if outputs.rule in ("min", "max", "median") else _by_sum
    for rows in outputs.blocks():
        truth = outputs.truth[rows, None]
        first[rows], without[rows] = (c == truth for c in judge(outputs, rows, sizes))
    return Subsets(sizes, first, without)


def _by_sum(outputs: Outputs, rows: slice, sizes: list[int]) -> tuple[np.ndarray, ...]:
    """Handle the rules under which each member adds a term to each class."""
    w, codes = outputs.weights / outputs.weights.sum(), outputs.codes[rows]
    spans = [slice(*ends) for ends in zip([0, *sizes], sizes, strict=False)]
    votes, reach = outputs.rule in VOTE_RULES, w.max()
    if votes:
        sums = [
            vote_shares(codes[:, s], outputs.n_classes, w[s]) * w[s].sum()
            if w[s].any()
            else np.zeros((len(codes), outputs.n_classes))
            for s in spans
        ]
    else:
        terms = outputs.proba(rows)
        if outputs.rule == "product":
            terms, reach = np.log(np.maximum(terms, np.finfo(float).tiny)), np.inf
        sums = [w[s] @ terms[:, s] for s in spans]
    totals = np.cumsum(sums, axis=0)
    first, total = _winners(totals).T, totals[-1]
    # One member can turn a row only if the runner-up is within its reach.
    rivals = total >= total.max(axis=1, keepdims=True) - 1.1 * reach - _TIE
    close = np.flatnonzero(rivals.sum(axis=1) > 1)
    own = codes[close, :, None] == np.arange(total.shape[1]) if votes else terms[close]
    without = np.repeat(first[:, -1:], len(w), axis=1)
    without[close] = _winners(total[close, None] - w[:, None] * own)
    return first, without


def _by_rank(outputs: Outputs, rows: slice, sizes: list[int]) -> tuple[np.ndarray, ...]:
    """Handle the rules that take an order statistic of each class's probabilities."""
    proba, counts, rule = outputs.proba(rows), outputs.counts, outputs.rule
    repeated, ends = proba.repeat(counts, axis=1), counts.cumsum()
    first = [combine_probas(repeated[:, : ends[k - 1]], rule, None) for k in sizes]
    ranked, last = np.sort(repeated, axis=1), ends[-1] - counts - 1
    ranks = {"min": [0 * last], "max": [last], "median": [last // 2, (last + 1) // 2]}
    # Taking a value out moves those above it down.
    support = np.sum(
        [
            np.where(proba > ranked[:, k], ranked[:, k], ranked[:, k + counts])
            for k in ranks[rule]
        ],
        axis=0,
    )
    rest = repeated.sum(axis=1, keepdims=True) - counts[:, None] * proba
    top = support.max(axis=2, keepdims=True)
    support = np.where(top > 0, support / np.where(top > 0, top, 1), rest)
    return _winners(np.array(first)).T, _winners(support)


def _winners(support: np.ndarray) -> np.ndarray:
    return (support >= support.max(axis=-1, keepdims=True) - _TIE).argmax(axis=-1)
