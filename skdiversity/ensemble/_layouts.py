"""Ways to place points in the unit cube."""

import numpy as np
from scipy.stats import qmc
from sklearn.utils.random import sample_without_replacement

_DISTINCT_BITS = 30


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
