"""Measures on the members' class probabilities.

The names of statistics and the keys of their sums are part of the stored format.
"""

import math
from typing import Any

import numpy as np
from scipy.special import entr

from skdiversity._core.memory import IN_CACHE, batches, check_fits
from skdiversity._core.parallel import run_threads
from skdiversity.metrics._register import measure
from skdiversity.metrics._statistics import FEWER_MEMBERS, ByRow, Chunk, Statistic, Sums

_STRIP = 256  # members per thread
# A variance below this share of the sum it was subtracted from is rounding error.
_ROUNDING = 1e-12


class RowMean(ByRow):
    """The mean over rows of a value that compares each member with their mean."""

    output = "proba"

    @staticmethod
    def per_row(proba: np.ndarray, mean: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @classmethod
    def terms(cls, chunk: Chunk) -> Sums:
        values = np.empty(len(chunk.outputs))
        for part in batches(len(values), 64 * chunk.outputs[0].size, IN_CACHE):
            proba = np.asarray(chunk.outputs[part], dtype=np.float64)
            # Subtract the first member, so that the mean of identical members is exact.
            shifts = np.ones((1, chunk.n_members)) @ (proba - proba[:, :1])
            mean = (proba[:, :1] + shifts / chunk.n_members).clip(min=0)
            values[part] = cls.per_row(proba, mean)
        weights = chunk.row_weights
        return {"total": weights @ values / chunk.n_members, "n": weights.sum()}

    def read(self) -> tuple[Any, ...]:
        groups = self.groups().values()
        return (sum(g["total"] for g in groups) / sum(g["n"] for g in groups),)


class Spread(RowMean):
    name = "spread"

    @staticmethod
    def per_row(proba: np.ndarray, mean: np.ndarray) -> np.ndarray:
        deviations = proba - mean
        return np.einsum("rjk,rjk->r", deviations, deviations)


class EntropyGap(RowMean):
    name = "entropy_gap"

    @staticmethod
    def per_row(proba: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return (entr(mean) - entr(proba)).sum(axis=(1, 2))


class Moments(Statistic):
    """Sums of z, z**2 and z_i z_j for each class, where z = probability - origin.

    The origin is a row of the data, so a constant column gives exact zeros. Without a
    mask, a member's own sums are the same in every pair, and are stored once.
    """

    name, output = "moments", "proba"

    @staticmethod
    def prepare(chunk: Chunk) -> Any:
        return chunk.outputs, chunk.row_weights, chunk.mask

    def add(self, parts: list[Any], n_jobs: int | None) -> None:
        for proba, weights, mask in parts:
            self._add(proba, weights, mask, n_jobs)

    def _add(
        self,
        proba: np.ndarray,
        weights: np.ndarray,
        mask: np.ndarray | None,
        n_jobs: int | None,
    ) -> None:
        sums, n_members, n_classes = self.sums, *proba.shape[1:]
        if mask is not None:
            proba = np.where(mask[:, :, None], proba, 0)
        if not sums:
            n_tables = n_classes * (1 if mask is None else 5)
            shape = n_tables, n_members, n_members
            check_fits(shape, 8, "Correlating all pairs", FEWER_MEMBERS)
            self.reserve(["zz"], (n_classes,))
            votes = weights[:, None] * (True if mask is None else mask)
            origin = proba[votes.argmax(axis=0), np.arange(n_members)]
            sums.update(origin=origin.T.astype(np.float64), n=0, z=0, z2=0)
        z = np.subtract(proba.transpose(2, 0, 1), sums["origin"][:, None], order="C")
        valid = np.ones((len(proba), 1)) if mask is None else mask.astype(np.float64)
        if mask is not None:
            z *= valid
        weighted = (z * weights[:, None]).transpose(0, 2, 1)
        sums["n"] += (valid.T * weights) @ valid
        sums["z"] += weighted @ valid
        sums["z2"] += (weighted * z.transpose(0, 2, 1)) @ valid

        def add_strip(start: int) -> None:
            i, j = slice(start, start + _STRIP), slice(start, None)
            sums["zz"][:, i, j] += weighted[:, i] @ z[:, :, j]

        run_threads(add_strip, range(0, n_members, _STRIP), n_jobs)

    def merged(self, other: Sums) -> Sums:
        sums = self.sums
        # Move the other's sums to our origin: its z becomes z + step.
        step = (other["origin"] - sums["origin"])[:, :, None]
        z = other["z"] + other["n"] * step
        zz = sums["zz"] + other["zz"]
        for k, table in enumerate(zz):
            table += step[k] * z[k].T
            table += other["z"][k] * step[k].T
        z2 = sums["z2"] + other["z2"] + step * (z + other["z"])
        return sums | {
            "n": sums["n"] + other["n"],
            "z": sums["z"] + z,
            "z2": z2,
            "zz": zz,
        }

    def read_pairs(self, i: slice, j: slice) -> tuple[Any, ...]:
        """Return, per class, the covariance, the variances and the gap of the means."""
        sums = self.sums
        masked = sums["n"].size > 1
        n = sums["n"][i, j] if masked else sums["n"]
        every = slice(None)
        mine, theirs = ((i, j), (j, i)) if masked else ((i, every), (j, every))
        means, variances = [], []
        for z, z2 in (
            (sums["z"][(every, *mine)], sums["z2"][(every, *mine)]),
            (sums[key][(every, *theirs)].swapaxes(1, 2) for key in ("z", "z2")),
        ):
            means.append(z / n)
            variance = z2 / n - means[-1] ** 2
            variances.append(np.where(variance > _ROUNDING * (z2 / n), variance, 0))
        covariance = sums["zz"][:, i, j] / n - means[0] * means[1]
        origin = sums["origin"]
        gap = (origin[:, i, None] + means[0]) - (origin[:, None, j] + means[1])
        return covariance, *variances, gap


def pearson(covariance: Any, first: Any, second: Any) -> Any:
    return covariance / (np.sqrt(first) * np.sqrt(second))


def same_constant(covariance: Any, first: Any, second: Any, gap: Any) -> Any:
    return (first == 0) & (second == 0) & (np.abs(gap) <= _ROUNDING)


@measure(
    "Probability correlation",
    Moments,
    ascending=False,
    range=(-1, 1),
    otherwise=same_constant,
    source="The average over classes is our own choice.",
)
def proba_correlation(covariance: Any, first: Any, second: Any, gap: Any) -> Any:
    """Pearson correlation between two members' probabilities.

    It is computed over the samples for each class, and averaged over the classes.

    Examples
    --------
    >>> from skdiversity.metrics import proba_correlation
    >>> proba = [[[1.0, 0.0], [0.5, 0.5]], [[0.0, 1.0], [1.0, 0.0]]]
    >>> proba_correlation(None, proba)
    -1.0
    """
    return pearson(covariance, first, second)


@measure(
    "Ambiguity",
    Spread,
    ascending=True,
    range=(0, 1),
    source="Our reading of Krogh and Vedelsby (1995).",
)
def ambiguity(mean: float) -> float:
    """Krogh and Vedelsby's ambiguity: the spread of the members about their mean.

    ``A = mean(|q - mean(q)|**2)`` over rows and members, where q is a member's vector
    of probabilities. The Brier score of the averaged ensemble is the members' mean
    Brier score minus A.

    Examples
    --------
    >>> from skdiversity.metrics import ambiguity
    >>> ambiguity(None, [[[1.0, 0.0], [0.5, 0.5]]])
    0.125
    """
    return mean


@measure(
    "Jensen-Shannon divergence",
    EntropyGap,
    ascending=True,
    range=(0, math.inf),
    source="Our reading of Lin (1991).",
)
def jensen_shannon(mean: float) -> float:
    """Jensen-Shannon divergence, in nats, among the members' probabilities.

    ``H(mean(q)) - mean(H(q))`` averaged over the rows, where H is Shannon's entropy
    and q a member's vector of probabilities. It is at most
    ``ln(min(n_members, n_classes))``.

    Examples
    --------
    >>> from skdiversity.metrics import jensen_shannon
    >>> jensen_shannon(None, [[[1.0, 0.0], [0.0, 1.0]]])
    0.693...
    """
    return mean
