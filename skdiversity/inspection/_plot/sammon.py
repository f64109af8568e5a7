"""Sammon's mapping of distances to points in the plane."""

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import minimize
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

# Local minima matter among few points, where more starts also cost little.
_FEW_POINTS, _RESTARTS = 30, 8


def sammon(distances: np.ndarray) -> tuple[np.ndarray, float]:
    """Return (n, 2) points, and their stress ``sum((d - e)**2 / d) / sum(d)``.

    ``d`` is a pair's given distance and ``e`` its distance in the plane. Points at
    distance zero are mapped together. The result depends on the distances alone.
    """
    n_distinct, group = connected_components(distances == 0, directed=False)
    if n_distinct == 1:
        return np.zeros((len(distances), 2)), 0.0
    _, first, sizes = np.unique(group, return_index=True, return_counts=True)
    scale = distances.max()
    d = distances[np.ix_(first, first)] / scale
    pairs = np.outer(sizes, sizes)
    weight = np.divide(pairs, d * (pairs * d).sum(), out=np.zeros_like(d), where=d > 0)

    def stress(flat: np.ndarray) -> tuple[float, np.ndarray]:
        points = flat.reshape(-1, 2)
        e = cdist(points, points)
        gap = e - d
        pull = weight * gap
        value = np.vdot(pull, gap)
        pull /= np.maximum(e, 1e-12, out=e)
        return value, 4 * (pull.sum(axis=1)[:, None] * points - pull @ points).ravel()

    rng = np.random.RandomState(0)
    # Jitter separates points that classical scaling puts on one spot or line.
    starts = [_classical_scaling(d) + rng.normal(0, 1e-4, (n_distinct, 2))]
    if n_distinct <= _FEW_POINTS:
        starts += list(rng.normal(0, 0.3, (_RESTARTS, n_distinct, 2)))
    options = {"maxiter": 200, "gtol": 1e-9}
    fits = [
        minimize(stress, start.ravel(), jac=True, method="L-BFGS-B", options=options)
        for start in starts
    ]
    best = min(fits, key=lambda fit: round(fit.fun, 7))
    return scale * best.x.reshape(-1, 2)[group], float(best.fun)


def _classical_scaling(d: np.ndarray) -> np.ndarray:
    gram = -0.5 * d**2
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    values, vectors = eigh(gram, driver="evd")
    return (vectors[:, -2:] * np.sqrt(values[-2:].clip(0)))[:, ::-1]
