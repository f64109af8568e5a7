"""Kappa pruning: keep the members of the pairs that agree least."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.labels import as_array
from skdiversity._core.validation import check_flag, check_n_members
from skdiversity.members._shared import check_is_ensemble, regresses, unwrap
from skdiversity.metrics import get_measure, pairwise_diversity
from skdiversity.metrics._shared import measure_matrix
from skdiversity.selection._docs import with_shared_docs
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._refine.selector import RefiningSelector
from skdiversity.selection._ties import levels, lowest, ranking


@with_shared_docs
def kappa_pruning(
    y_pred: ArrayLike,
    n_members: int | float,
    *,
    precomputed: bool = False,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> np.ndarray:
    """Keep the members of the pairs with the lowest kappa.

    This is Margineantu and Dietterich's method. Pairs are visited in ascending order of
    Cohen's kappa between their predicted labels, and their members are added until
    there are enough. Accuracy is ignored, so the method favours weak members.

    Tied pairs are taken in order of their indices. If both members of a pair are new,
    the one with the lower mean kappa to the selected members comes first, and then the
    one with the lower index.

    Parameters
    ----------
    y_pred : array-like of shape (n_samples, pool_size) or (pool_size, pool_size)
        The members' predicted labels, or their kappa matrix if ``precomputed``.
    n_members : int or float
        The number of members to keep, or a fraction of the pool.
    precomputed : bool, default=False
        Whether ``y_pred`` is a symmetric matrix of kappas. Its diagonal is ignored.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights.
    labels : array-like, default=None
        All the class labels, if they cannot be inferred from the data.

    Returns
    -------
    ndarray of int
        Indices of the selected members, in order of selection.

    References
    ----------
    $kappa_sources

    $kuncheva

    Examples
    --------
    >>> from skdiversity.selection import kappa_pruning
    >>> kappas = [
    ...     [1.0, 0.9, 0.8, 0.6],
    ...     [0.9, 1.0, 0.3, 0.1],
    ...     [0.8, 0.3, 1.0, 0.9],
    ...     [0.6, 0.1, 0.9, 1.0],
    ... ]
    >>> kappa_pruning(kappas, 3, precomputed=True).tolist()
    [1, 3, 2]
    """
    if not check_flag(precomputed, "precomputed"):
        kappas = pairwise_diversity(
            None, y_pred, "label_kappa", sample_weight=sample_weight, labels=labels
        )
    elif sample_weight is None:
        kappas = _check_kappas(y_pred)
    else:
        raise ValueError(
            "sample_weight cannot be applied to a precomputed kappa matrix. Remove "
            "sample_weight, or pass the members' predictions instead."
        )
    return _prune(
        kappas, np.zeros(len(kappas)), check_n_members(n_members, len(kappas))
    )


@with_shared_docs
class KappaPruner(RefiningSelector):
    """Keep the members of the pairs that agree least (Margineantu and Dietterich).

    Pairs are taken in ascending order of label kappa, as in :func:`kappa_pruning`.
    Accuracy is ignored, so the members kept from a boosted pool need `refine` to work
    well together. Regressors are not supported, as kappa compares class labels.

    Parameters
    ----------
    $estimator
    n_members : int, float or "auto", default=0.1
        The number of members to keep (at least two), or a fraction of the pool. "auto"
        chooses the smallest size within `tolerance`.
    $refine
    $scoring
    $tolerance
    $validation
    $combiner
    $running

    Attributes
    ----------
    $attributes

    References
    ----------
    $kappa_sources

    $kuncheva

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdiversity.selection import KappaPruner
    >>> X, y = load_digits(return_X_y=True)
    >>> KappaPruner(n_members=20, random_state=0).fit(X, y).to_sklearn()
    RandomForestClassifier(n_estimators=20, random_state=...)
    """

    def __init__(
        self,
        estimator: Any = None,
        n_members: float | str = 0.1,
        *,
        refine: str | None = "auto",
        scoring: Any = None,
        tolerance: float = 0.01,
        validation: Any = "auto",
        combiner: str = "auto",
        output: str = "auto",
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_members = n_members
        self.refine = refine
        self.scoring = scoring
        self.tolerance = tolerance
        self.validation = validation
        self.combiner = combiner
        self.output = output
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_method(self) -> int:
        self._check_refine()
        if regresses(self._pool()):
            check_is_ensemble(unwrap(self._pool(), fitted=False)[1])
            raise ValueError(
                "Kappa compares class labels, but this pool holds regressors. Use "
                "OverproduceAndSelect or ParetoKappaErrorSelector. Unless the pool is "
                "gradient boosting, you can also use ForestCompressor, or select for "
                "diversity alone with "
                "OverproduceAndSelect(criterion='error_correlation')."
            )
        if self.n_members is None:
            raise ValueError(
                "n_members=None is not supported, because kappa pruning has no "
                "stopping rule. Pass a number of members, a fraction of the pool or "
                "'auto'."
            )
        return 2

    def _choose(self, pool: FittedPool, sizes: list[Any]) -> Iterator[np.ndarray]:
        predictions = pool.predict(self.n_jobs)
        kappas = measure_matrix(get_measure("label_kappa"), predictions, self.n_jobs)
        order = _prune(kappas, predictions.errors, sizes[-1])
        return (order[:size] for size in sizes)


def _prune(kappas: np.ndarray, errors: np.ndarray, size: int) -> np.ndarray:
    """Take pairs by kappa. Within a pair, ``errors`` break ties before the index."""
    # A member enters with its own lowest pair, so no other pair needs sorting.
    np.fill_diagonal(kappas, np.inf)
    everyone = np.arange(len(kappas))
    partners = np.array([lowest(row)[0] for row in kappas])
    pairs = np.sort([everyone, partners], axis=0)
    order = np.lexsort((pairs[1], pairs[0], levels(kappas[everyone, partners])))
    chosen: list[int] = []
    taken = np.zeros(len(kappas), bool)
    for pair in pairs.T[order]:
        new = pair[~taken[pair]]
        if len(new) == 2:
            closeness = kappas[np.ix_(new, chosen)].sum(axis=1)
            new = new[ranking(closeness, errors[new])]
        chosen.extend(new)
        taken[new] = True
        if len(chosen) >= size:
            break
    return np.array(chosen[:size], np.intp)


def _check_kappas(matrix: ArrayLike) -> np.ndarray:
    values = as_array(matrix, "y_pred")
    square = values.ndim == 2 and values.shape[0] == values.shape[1] > 1
    if square and values.dtype.kind in "iuf":
        kappas = values.astype(np.float64)
        np.fill_diagonal(kappas, 1)
        if (np.abs(kappas) < 1 + 1e-6).all() and np.allclose(
            kappas, kappas.T, atol=1e-6
        ):
            return (kappas + kappas.T) / 2
    raise ValueError(
        "With precomputed=True, y_pred must be a square, symmetric matrix of kappas in "
        f"[-1, 1], of two members or more and without NaN; got shape {values.shape}. "
        "Build it with pairwise_diversity(None, y_pred, measure='label_kappa')."
    )
