"""A space of hyperparameters, its map to the unit cube of genotypes, and layouts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import qmc
from sklearn.utils.random import sample_without_replacement

from skdiversity._core.fitting import all_params, final_step
from skdiversity._core.validation import check_option, check_real
from skdiversity.artmap import FuzzyARTMAPClassifier

_DISTINCT_BITS = 30
_SCALES = ("linear", "log", "int", "log-int")
_ARTMAP = {
    "choice": (1e-3, 100.0, "log"),
    "learning_rate": (0.0, 1.0),
    "match_tracking": (-1.0, 1.0),
    "vigilance": (0.0, 1.0),
}


@dataclass(frozen=True)
class Gene:
    """One hyperparameter, whose range from ``low`` to ``high`` maps to [0, 1]."""

    name: str
    low: float
    high: float
    log: bool
    whole: bool

    def decode(self, position: float) -> float:
        low, high = self.low, self.high
        if self.log:
            value = low ** (1 - position) * high**position
        else:
            value = low * (1 - position) + high * position
        value = float(min(max(value, low), high))
        return round(value) if self.whole else value

    def encode(self, value: float) -> float:
        points = np.array([value, self.low, self.high], dtype=np.float64)
        value, low, high = np.log(points) if self.log else points
        return (value - low) / (high - low)


class Space:
    """A validated search space, with genes in the order that the user listed them."""

    def __init__(self, space: Any, estimator: Any) -> None:
        space = _default_space(estimator) if space is None else space
        if not isinstance(space, Mapping) or not space:
            raise ValueError(
                "space must be a dict of one or more ranges, such as "
                f"{{'C': (0.01, 100, 'log'), 'degree': (2, 5, 'int')}}; got {space!r}."
            )
        self._own = all_params(estimator)
        if unknown := [name for name in space if name not in self._own]:
            raise ValueError(
                f"space names {unknown}, which {type(estimator).__name__} does not "
                f"have. Its parameters are {sorted(self._own)}."
            )
        self.genes = [_gene(name, entry) for name, entry in space.items()]

    def __len__(self) -> int:
        return len(self.genes)

    def decode(self, genotype: np.ndarray) -> dict[str, Any]:
        """Return the settings at a point of the unit cube."""
        pairs = zip(self.genes, genotype, strict=True)
        return {gene.name: gene.decode(position) for gene, position in pairs}

    def realise(self, points: np.ndarray) -> np.ndarray:
        """Return the points after clipping, and rounding of integer parameters."""
        points = points.clip(0, 1)
        for column, gene in zip(points.T, self.genes, strict=True):
            if gene.whole:
                column[:] = [gene.encode(gene.decode(position)) for position in column]
        return points

    def locate(self, center: Mapping[str, Any]) -> np.ndarray:
        """Return the genotype of ``center``, with defaults from the estimator."""
        names = [gene.name for gene in self.genes]
        if unknown := [name for name in center if name not in names]:
            raise ValueError(
                f"center names {unknown}, but the space has only {names}. Set other "
                "parameters on the estimator."
            )
        genotype = []
        for gene in self.genes:
            value = center.get(gene.name, self._own[gene.name])
            name = f"center[{gene.name!r}]"
            name += "" if gene.name in center else ", by default the estimator's own,"
            genotype.append(gene.encode(check_real(value, name, gene.low, gene.high)))
        return np.array(genotype)


def corners(n_genes: int, count: int, rng: np.random.RandomState) -> np.ndarray:
    """Return ``count`` distinct corners of [-1, 1]^n_genes, without listing them all.

    They come in opposite pairs, so each gene is as often high as low.
    """
    n_pairs, n_bits = (count + 1) // 2, min(n_genes - 1, _DISTINCT_BITS)
    numbers = np.sort(sample_without_replacement(2**n_bits, n_pairs, random_state=rng))
    bits = rng.randint(2, size=(n_pairs, n_genes))
    bits[:, : n_bits + 1] = (2 * numbers[:, np.newaxis] >> np.arange(n_bits + 1)) & 1
    return 2.0 * np.stack([bits, 1 - bits], axis=1).reshape(-1, n_genes)[:count] - 1


def spread(n_genes: int, count: int, rng: np.random.RandomState) -> np.ndarray:
    """Return a Latin hypercube sample: each gene's ``count`` strata hold a point."""
    return qmc.LatinHypercube(n_genes, seed=rng.randint(2**31 - 1)).random(count)


def _default_space(estimator: Any) -> dict[str, Any]:
    prefix, estimator = final_step(estimator)
    if not isinstance(estimator, FuzzyARTMAPClassifier):
        raise ValueError(
            f"Only fuzzy ARTMAP has a default space. For {type(estimator).__name__}, "
            "pass space={name: (low, high)} or {name: (low, high, scale)}, with a "
            f"scale among {_SCALES}."
        )
    return {prefix + name: entry for name, entry in _ARTMAP.items()}


def _gene(name: str, entry: Any) -> Gene:
    where = f"space[{name!r}]"
    # A list reads as a grid of values, as in GridSearchCV, unless it names a scale.
    named = isinstance(entry, list) and len(entry) == 3 and isinstance(entry[2], str)
    if not (named or (isinstance(entry, tuple) and len(entry) in (2, 3))):
        raise ValueError(
            f"{where} must be a tuple (low, high) or (low, high, scale), with a scale "
            f"among {_SCALES}; got {entry!r}."
        )
    scale = check_option((*entry, "linear")[2], f"scale in {where}:", _SCALES)
    log, whole = "log" in scale, "int" in scale
    least = 0 if log else -np.inf
    low = check_real(entry[0], f"The low end of {where}", least, ends="()")
    high = check_real(entry[1], f"The high end of {where}", low, ends="()")
    if whole and not (low.is_integer() and high.is_integer()):
        raise ValueError(f"{where} needs whole numbers as its ends; got {entry!r}.")
    return Gene(name, low, high, log, whole)
