"""Measures on the labels that the members predict.

Pairwise formulas take the ``observed`` and the ``chance`` disagreement, out of a
``total``. The others take how ``often`` per row a class gets each ``share`` of the L
votes, and each class's ``overall`` share.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from scipy.special import entr

from skdiversity._core.jit import kernel
from skdiversity._core.memory import check_fits
from skdiversity._predictions import lazy
from skdiversity.metrics._bits import Count, pack
from skdiversity.metrics._coincidences import Coincidences
from skdiversity.metrics._register import measure
from skdiversity.metrics._statistics import (
    FEWER_MEMBERS,
    ByRow,
    Chunk,
    Formula,
    Statistic,
    Sums,
    rescaled,
)


class Votes(ByRow):
    """How often a class gets 0, 1, ... L votes on a row, and each class's votes."""

    name, output = "votes", "label"

    @staticmethod
    def terms(chunk: Chunk) -> Sums:
        codes = np.ascontiguousarray(chunk.outputs)
        sizes, totals = np.zeros(chunk.n_members + 1), np.zeros(len(chunk.classes))
        _count_votes(codes, chunk.row_weights, sizes, totals)
        names = [("class", label) for label in chunk.classes]
        # The weight of pairing a vote with itself; see krippendorff_alpha.
        own = chunk.row_weights @ np.minimum(chunk.row_weights, 1) * chunk.n_members
        return {"sizes": sizes, "own": own, **dict(zip(names, totals, strict=True))}

    def totals(self, by_row: bool) -> np.ndarray:
        """Return each class's votes; ``by_row``, as if all answered every row."""
        totals: dict[Any, float] = defaultdict(float)
        for size, sums in self.groups().items():
            for key, total in sums.items():
                if key[0] == "class":
                    totals[key] += total * (self.n_members / size if by_row else 1)
        return np.array([*totals.values()])

    def read(self) -> tuple[Any, ...]:
        (sizes, votes, L), totals = self.histogram("sizes"), self.totals(by_row=True)
        return sizes / (sizes @ (votes / L)), votes / L, totals / totals.sum(), L


class PooledVotes(Votes):
    """The same sums, read with each vote, and not each row, counting once."""

    def read(self) -> tuple[Any, ...]:
        """Return the observed and the expected disagreement of two votes."""
        (sizes, votes, L), totals = self.histogram("sizes"), self.totals(by_row=False)
        n, own = totals.sum(), sum(sums["own"] for sums in self.groups().values())
        observed = sizes / n @ (votes * (L - votes) / (L - 1))
        return observed, totals / n @ others(totals / n) / (1 - own / n / n)


class LabelPairs(Statistic):
    """The weight of the rows on which a pair differs, and members' class totals."""

    name, output = "label_pairs", "label"

    @staticmethod
    def prepare(chunk: Chunk) -> Sums:
        valid, weights, classes = chunk.valid_bits, chunk.weights, chunk.classes
        terms: Sums = {"differ": Count(valid, valid, weights, chunk.planes)}
        if chunk.mask is None:
            codes = np.ascontiguousarray(chunk.outputs)
            totals = _count_classes(codes, chunk.row_weights, len(classes))
            for label, total in zip(classes, totals, strict=True):
                terms["class", label] = total
        else:  # a member's totals depend on its partner's rows
            check_fits(
                (len(classes), *valid.shape), 8, "A mask by class", FEWER_MEMBERS
            )
            for code, label in enumerate(classes):
                said = pack(chunk.outputs == code) & valid
                terms["class", label] = Count(said, valid, weights, full=True)
        return terms

    @lazy
    def _totals(self) -> tuple[np.ndarray, np.ndarray, float]:
        totals = np.array(self.by_class("class"))
        n = totals[:, 0].sum()
        (totals,) = rescaled((totals,), n)
        return totals, others(totals), n

    def read_pairs(self, i: slice, j: slice) -> tuple[Any, ...]:
        """Return the observed and the chance disagreement, and their common total."""
        differ, tables = self.sums["differ"][i, j], self.by_class("class")
        if tables[0].ndim == 1:
            totals, rest, scale = self._totals
            n, chance = totals[:, i].sum(axis=0)[:, None], totals[:, i].T @ rest[:, j]
        else:
            first = np.array([table[i, j] for table in tables])
            second = np.array([table[j, i].T for table in tables])
            first, second = rescaled((first, second), scale := first.max())
            n, chance = first.sum(axis=0), (first * others(second)).sum(axis=0)
        return rescaled((differ,), scale)[0] * n, chance, n * n


class ErrorPairs(Statistic):
    """The weight of the rows on which a pair makes different errors, and the same."""

    name, output, needs_y_true = "error_pairs", "label", True

    @staticmethod
    def prepare(chunk: Chunk) -> Sums:
        differ = Count(chunk.wrong_bits, chunk.wrong_bits, chunk.weights, chunk.planes)
        return {"differ": differ, "same": differ._replace(same=True)}

    def read_pairs(self, i: slice, j: slice) -> tuple[Any, ...]:
        return self.sums["differ"][i, j], self.sums["same"][i, j]


def others(totals: np.ndarray) -> np.ndarray:
    """Sum, for each class, all the other classes. Subtracting would lose small ones."""
    rest = np.zeros_like(totals)
    rest[1:] += totals[:-1].cumsum(axis=0)
    rest[:-1] += totals[:0:-1].cumsum(axis=0)[::-1]
    return rest


@kernel
def _count_votes(
    codes: np.ndarray, weights: np.ndarray, sizes: np.ndarray, totals: np.ndarray
) -> None:
    (n_rows, n_members), n_classes = codes.shape, len(totals)
    votes = np.zeros(n_classes, np.uint32)
    for row in range(n_rows):
        for j in range(n_members):
            votes[codes[row, j]] += 1
        for k in range(min(n_classes, n_members)):  # visit whichever are fewer
            code = k if n_classes <= n_members else np.int64(codes[row, k])
            if votes[code]:
                sizes[votes[code]] += weights[row]
                totals[code] += weights[row] * votes[code]
                votes[code] = 0


@kernel
def _count_classes(
    codes: np.ndarray, weights: np.ndarray, n_classes: int
) -> np.ndarray:
    n_rows, n_members = codes.shape
    totals = np.zeros((n_classes, n_members))
    for row in range(n_rows):
        weight = weights[row]
        for j in range(n_members):
            totals[codes[row, j], j] += weight
    return totals


def _two_differ(
    often: np.ndarray, share: np.ndarray, overall: np.ndarray, L: Any
) -> Any:
    """The chance that two members drawn at random give different labels."""
    if np.ndim(L):
        return often @ (share * (1 - share) * L / (L - 1))
    return often @ (share * (1 - share)) * L / (L - 1)


@measure(
    "Label disagreement",
    LabelPairs,
    ascending=True,
    range=(0, 1),
    mean=Formula(Votes, _two_differ),
)
def label_disagreement(observed: Any, chance: Any, total: Any) -> Any:
    """Fraction of samples on which two members predict different labels.

    This is one minus the trace of the pair's normalised :func:`coincidence_matrix`, and
    one minus Ho's tree agreement.

    Examples
    --------
    >>> from skdiversity.metrics import label_disagreement
    >>> label_disagreement(None, [["a", "a"], ["a", "b"], ["b", "b"], ["c", "c"]])
    0.25
    """
    return observed / total


@measure("Label kappa", LabelPairs, ascending=False, range=(-1, 1), otherwise=1)
def label_kappa(observed: Any, chance: Any, total: Any) -> Any:
    """Cohen's kappa between two members' labels.

    ``1 - observed disagreement / chance disagreement``, where chance is what two
    independent members with the same class frequencies would give. Margineantu and
    Dietterich's kappa pruning and kappa-error diagrams use this kappa.

    Examples
    --------
    >>> from skdiversity.metrics import label_kappa
    >>> label_kappa(None, [["a", "a"], ["a", "b"], ["b", "b"], ["c", "c"]])
    0.636...
    """
    return (chance - observed) / chance


@measure("Label mutual information", Coincidences, ascending=False, range=(0, math.inf))
def label_mutual_information(information: Any) -> Any:
    """Mutual information, in nats, between two members' labels.

    The sum of ``p ln(p / (row total * column total))`` over the pair's normalised
    :func:`coincidence_matrix`. It is at most ``ln(n_classes)``, and measures dependence
    of any kind, not only agreement.

    Examples
    --------
    >>> from skdiversity.metrics import label_mutual_information
    >>> label_mutual_information(None, [["a", "a"], ["a", "b"], ["b", "b"], ["c", "c"]])
    0.693...
    """
    return information


@measure(
    "Label ratio of errors",
    ErrorPairs,
    ascending=True,
    range=(0, math.inf),
    symmetric=False,
    otherwise=lambda differ, same: np.where(differ > 0, np.inf, 0),
    source="Our reading of Aksela (2003).",
)
def label_ratio_of_errors(differ: Any, same: Any) -> Any:
    """Ratio of different to identical errors, where two members are both wrong.

    With two classes it is always 0. The mean is infinite if any pair is sometimes wrong
    together but never with the same label.

    Examples
    --------
    >>> from skdiversity.metrics import label_ratio_of_errors
    >>> label_ratio_of_errors([0, 1, 2], [[1, 2], [0, 0], [1, 1]])
    0.5
    """
    return differ / same


@measure(
    "Fleiss kappa",
    Votes,
    ascending=False,
    range=(-1, 1),
    otherwise=1,
    source="Our reading of Fleiss (1971).",
)
def fleiss_kappa(
    often: np.ndarray, share: np.ndarray, overall: np.ndarray, L: Any
) -> Any:
    """Fleiss's kappa of the members' labels.

    ``1 - D / (1 - sum(v**2))``, where D is :func:`label_disagreement` and v holds
    each class's share of all the votes. It is at least ``-1 / (n_members - 1)``.

    Examples
    --------
    >>> from skdiversity.metrics import fleiss_kappa
    >>> fleiss_kappa(None, [["a", "a"], ["a", "b"], ["b", "b"], ["c", "c"]])
    0.619...
    """
    return 1 - _two_differ(often, share, overall, L) / (overall @ others(overall))


@measure(
    "Vote entropy",
    Votes,
    ascending=True,
    range=(0, math.inf),
    source="Our reading of Dagan and Engelson (1995).",
)
def vote_entropy(
    often: np.ndarray, share: np.ndarray, overall: np.ndarray, L: Any
) -> Any:
    """Shannon entropy, in nats, of the votes on a sample, averaged over the samples.

    ``mean(-sum(v ln v))``, where v holds each class's fraction of a sample's votes. It
    is at most ``ln(min(n_members, n_classes))``.

    Examples
    --------
    >>> from skdiversity.metrics import vote_entropy
    >>> vote_entropy(None, [["a", "a"], ["a", "b"], ["b", "b"], ["c", "c"]])
    0.173...
    """
    return often @ entr(share)


@measure(
    "Krippendorff alpha",
    PooledVotes,
    ascending=False,
    range=(-1, 1),
    otherwise=1,
    options=("level",),
    source="The ``krippendorff`` package, whose alpha this equals at each level.",
)
def krippendorff_alpha(observed: float, expected: float) -> Any:
    """Krippendorff's alpha: agreement on labels among members that may abstain.

    ``1 - D_o / D_e``. D_o is the probability that a vote differs from another vote on
    the same sample, and D_e that it differs from another vote on any sample. Samples
    with only one vote are ignored. If no member abstains, it tends to
    :func:`fleiss_kappa` as the number of samples grows.

    By default, all pairs of different labels are equally far apart. For ratings,
    ``level="interval"`` uses the squared difference of two votes, which need not be
    integers, and ``"ordinal"`` uses the squared difference of their ranks among all the
    votes.

    No vote is compared with itself, so on small data sets the scale of
    ``sample_weight`` matters. A weight above 1 represents that many samples, and a
    weight below 1 represents a single sample that counts less.

    Examples
    --------
    >>> from skdiversity.metrics import krippendorff_alpha
    >>> votes = [["a", "a", None], ["a", "b", "b"], [None, "b", "b"], ["c", None, None]]
    >>> round(krippendorff_alpha(None, votes, mask="notna"), 2)
    0.5
    >>> stars = [[1, 2], [2, 2], [4, 5], [5, 4]]
    >>> round(krippendorff_alpha(None, stars, level="interval"), 2)
    0.84
    """
    return 1 - observed / expected
