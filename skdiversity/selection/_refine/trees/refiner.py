"""Turn any positions in a pool of trees into a small random forest."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skdiversity.members import Members
from skdiversity.members._flatten import tree_members
from skdiversity.members._rebuild import build_forest
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._refine.trees.checking import _after_steps
from skdiversity.selection._refine.trees.distiller import Distiller
from skdiversity.selection._refine.trees.real_rows import gather


def forest_refiner(
    pool: FittedPool,
    *,
    regrow: bool | None,
    n_jobs: int | None,
    say: Callable[[str], None],
) -> Callable[[np.ndarray], Members]:
    """Return what fits the trees at some positions to answer as the whole pool does."""
    trees = tree_members(pool.members)
    pool = _after_steps(replace(pool, members=trees), None)[0]
    distiller = Distiller(False, regrow, None, False, n_jobs, say)
    bare = replace(pool.members, wrappers=[], feature_names=None, parent=None)
    real = gather(pool.members, [pool.training], None)
    data, binned, _ = distiller._prepare(bare, real, pool.seed)

    def refine(indices: np.ndarray) -> Members:
        kept = replace(trees, parent=None).take(indices)
        if len(kept) == len(trees):
            return trees.take(indices)
        rng = np.random.default_rng([pool.seed, len(kept)])
        fit = distiller._distil(kept, data, binned, rng)
        for tree in fit.trees:
            tree.value = data.scale.from_unit(tree.value)
        return build_forest(fit.trees, kept)

    return refine
