"""An ensemble of one model at several settings of its hyperparameters."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from skdiversity._core.fitting import atomic
from skdiversity._core.parallel import draw_seeds, run_jobs
from skdiversity._core.validation import check_count, check_option, check_real
from skdiversity._core.warn import warn
from skdiversity.ensemble._genotype.base import BaseGenotypeEnsemble, documented
from skdiversity.ensemble._genotype.member_factory import Candidate
from skdiversity.ensemble._genotype.particles import Swarm, optimise
from skdiversity.ensemble._genotype.space import corners, spread

_USUAL_SIZE = 17  # the centre and the corners of a four-dimensional cube


@documented
class GenotypeEnsembleClassifier(BaseGenotypeEnsemble):
    """An ensemble whose members differ in their hyperparameters, or genotypes.

    Each hyperparameter's range is scaled to [0, 1]. As in Connolly, Granger and
    Sabourin, the members are placed at the centre and corners of a hypercube around the
    best hyperparameters. Alternatively, they can be spread over the whole space. Each
    member has its own seed. Read more in the :ref:`user guide <genotypes>`.

    Parameters
    ----------
    estimator : classifier, default=None
        The base estimator; by default fuzzy ARTMAP.
    space : dict, default=None
        Maps each parameter name to ``(low, high)`` or ``(low, high, scale)``, where the
        scale is "linear", "log", "int" or "log-int". The default is
        :ref:`the space for fuzzy ARTMAP <genotype_spaces>`.
    layout : {"hypercube", "spread"}, default="hypercube"
        How the members are placed. "spread" is a Latin hypercube sample of the whole
        space, and has no centre.
    n_estimators : int or "auto", default="auto"
        Number of members. "auto" is 17, or the cube's centre and all its corners if
        those are fewer. If the cube has more corners than are needed, distinct ones are
        drawn in opposite pairs.
    center : "search" or dict, default="search"
        The centre of the cube. With "search", it is found by particle swarm
        optimisation, at least `radius` from the ends of each range. A dict gives its
        hyperparameter values; any that are omitted are taken from the estimator.
    radius : float in [0, 0.5], default=0.1
        The cube's half-width, as a fraction of each range. Corners that fall outside
        the space are clipped to it.
    indicator : str, default="pairwise"
        The indicator that `genotype_diversity_` reports: one of those of
        :func:`~skdiversity.metrics.genotype_diversity`, or "local". A cube has one
        optimum, so "local" equals "pairwise". It does not affect the members.
    $combiner
    n_particles : int, default=20
        Number of particles in the search for the centre.
    max_iter : int, default=10
        Number of search iterations. Each particle tries one setting per iteration.
    scoring : str or scorer, default="accuracy"
        The score that the search maximises.
    validation_fraction : float, default=0.25
        The fraction of samples held out to score the search. The final members are
        fitted on all the samples.
    n_jobs : int, default=None
        Number of joblib workers.
    random_state : int, RandomState or None, default=None
        Seeds the search, the layout and the members.

    Attributes
    ----------
    estimators_ : list of classifiers
        The fitted members; in a cube, the centre comes first. They predict indices into
        `classes_`, or the original labels if they have ``partial_fit``, a scorer or a
        parameter grid.
    member_params_ : list of dict
        Each member's hyperparameters.
    genotypes_ : ndarray of shape (n_members, len(space))
        Each member's hyperparameters scaled to [0, 1], after any clipping and rounding.
    genotype_diversity_ : float
        The `indicator` of `genotypes_`; by default their mean pairwise distance.
    optima_ : ndarray of shape (n_optima, len(space))
        The genotype of the cube's centre. With "spread" there is none.
    local_diversity_ : ndarray of shape (n_optima,)
        The mean pairwise distance between the members around that optimum.
    center_ : dict or None
        The hyperparameters at the cube's centre, or None with "spread".
    n_iter_ : int
        Number of search iterations, or 1 if there was no search.
    $fitted

    References
    ----------
    $connolly

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from skdiversity.ensemble import GenotypeEnsembleClassifier
    >>> space = {"C": (0.01, 100, "log"), "gamma": (0.001, 10, "log")}
    >>> ensemble = GenotypeEnsembleClassifier(
    ...     SVC(), space, center={"C": 1, "gamma": 0.1}, radius=0.25
    ... ).fit(*load_iris(return_X_y=True))
    >>> ensemble.genotypes_.round(2).tolist()
    [[0.5, 0.5], [0.25, 0.25], [0.75, 0.75], [0.25, 0.75], [0.75, 0.25]]
    """

    def __init__(
        self,
        estimator: Any = None,
        space: Mapping[str, Any] | None = None,
        *,
        layout: str = "hypercube",
        n_estimators: int | str = "auto",
        center: str | Mapping[str, float] = "search",
        radius: float = 0.1,
        indicator: str = "pairwise",
        combiner: str = "auto",
        n_particles: int = 20,
        max_iter: int = 10,
        scoring: Any = "accuracy",
        validation_fraction: float = 0.25,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.layout = layout
        self.n_estimators = n_estimators
        self.center = center
        self.radius = radius
        self.indicator = indicator
        self.combiner = combiner
        self.n_particles = n_particles
        self.max_iter = max_iter
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    @documented
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        **metadata: Any,
    ) -> GenotypeEnsembleClassifier:
        """Place the members in the space, and fit them.

        Parameters
        ----------
        $training
        $validation
        $metadata_returns
        """
        cube = check_option(self.layout, "layout", ("hypercube", "spread")) != "spread"
        radius = check_real(self.radius, "radius", 0, 0.5)
        searches = self._searches(cube, X_val is not None or y_val is not None)
        rows = self._check_rows(X, y, None, metadata)
        factory = self._factory(np.unique(rows.y))
        n_genes = len(factory.space)
        size = self._size(n_genes, cube)
        # The search uses rng last, so passing center_ back in gives the same members.
        rng = check_random_state(self.random_state)
        seeds = draw_seeds(rng, size)
        self.n_iter_ = self.max_iter if searches else 1
        if cube:
            steps = np.vstack([np.zeros(n_genes), corners(n_genes, size - 1, rng)])
            if isinstance(self.center, Mapping):
                center = factory.space.locate(self.center)
            else:
                fitness = partial(factory.score, *self._split(rows, X_val, y_val, rng))
                center = self._search(fitness, n_genes, rng)
            points = factory.space.realise(center[np.newaxis]) + radius * steps
        else:
            points = spread(n_genes, size, rng)
        points = factory.space.realise(points)
        if cube and radius and not np.ptp(points, axis=0).any():
            warn(
                f"At radius={radius}, every corner rounds to the centre, so all "
                "members have the same settings. Increase radius, or widen the ranges "
                "in space.",
            )
        candidates = map(Candidate, points, seeds)
        fitted = run_jobs(partial(factory.fit, rows), candidates, self.n_jobs)
        self.center_ = factory.space.decode(points[0]) if cube else None
        self._keep(factory, fitted, points)
        return self

    def _optima(self) -> list[int]:
        return [] if self.center_ is None else [0]

    def _searches(self, cube: bool, has_validation: bool) -> bool:
        given = isinstance(self.center, Mapping)
        if not (given or (isinstance(self.center, str) and self.center == "search")):
            raise ValueError(
                f"center must be 'search' or a dict of settings; got {self.center!r}."
            )
        if given and not cube:
            raise ValueError(
                "layout='spread' has no centre. Drop center, or use layout='hypercube'."
            )
        if self.indicator == "local" and not cube:
            raise ValueError(
                "layout='spread' has no optimum for indicator='local' to measure "
                "around. Use another indicator, or SwarmEnsembleClassifier."
            )
        if has_validation and (given or not cube):
            raise ValueError(
                "X_val and y_val are only used to score a search for the centre, and "
                "these parameters run no search. Drop them, or use layout='hypercube' "
                "with center='search'."
            )
        return cube and not given

    def _size(self, n_genes: int, cube: bool) -> int:
        places = 2**n_genes + 1
        if isinstance(self.n_estimators, str):
            check_option(self.n_estimators, "n_estimators", ["auto"])
            return min(_USUAL_SIZE, places) if cube else _USUAL_SIZE
        size = check_count(self.n_estimators, "n_estimators", 2)
        if cube and size > places:
            raise ValueError(
                f"A cube in {n_genes} dimension(s) has {places} places (its centre and "
                f"corners), which is too few for n_estimators={size}. Reduce "
                "n_estimators, or use layout='spread'."
            )
        return size

    def _search(self, fitness: Any, n_genes: int, rng: Any) -> np.ndarray:
        count = check_count(self.n_particles, "n_particles", 2)
        max_iter = check_count(self.max_iter, "max_iter")
        margin = self.radius
        positions = margin + (1 - 2 * margin) * spread(n_genes, count, rng)
        swarm, seeds = Swarm(positions, 1, rng, margin), draw_seeds(rng, count)
        list(optimise(swarm, fitness, seeds, [None] * count, max_iter, self.n_jobs))
        return swarm.bests[swarm.ranking()[0]]
