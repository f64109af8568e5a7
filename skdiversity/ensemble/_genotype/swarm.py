"""An ensemble drawn from a particle swarm, which can adapt to new data."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from skdiversity._core.fitting import atomic, check_metadata
from skdiversity._core.labels import as_labels, union
from skdiversity._core.parallel import draw_seeds, run_jobs
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_count, check_fit_input, check_option
from skdiversity.ensemble._genotype.base import BaseGenotypeEnsemble, documented
from skdiversity.ensemble._genotype.member_factory import Candidate, MemberFactory
from skdiversity.ensemble._genotype.particles import Swarm, local_bests, optimise
from skdiversity.ensemble._genotype.space import spread


@documented
class SwarmEnsembleClassifier(BaseGenotypeEnsemble):
    """An ensemble of accurate particles that lie far apart in hyperparameter space.

    This uses particle swarm optimisation. Each particle has its own model, and searches
    for the hyperparameters that score best on a validation set. Subswarms gather around
    the local bests, while free particles explore. From the fitter half of the
    particles, the ensemble takes the local bests, and then those that most increase its
    genotype diversity.

    Read more in the :ref:`user guide <swarm>`.

    Parameters
    ----------
    estimator : classifier, default=None
        The base estimator; by default fuzzy ARTMAP.
    space : dict, default=None
        The ranges to search, as in :class:`GenotypeEnsembleClassifier`.
    n_estimators : int or "auto", default="auto"
        Number of members. "auto" adds members for as long as the genotype diversity
        increases.
    indicator : str, default="pairwise"
        The genotype diversity used to choose the members: an indicator of
        :func:`~skdiversity.metrics.genotype_diversity`, or "local", the mean of
        `local_diversity_`. See :ref:`how they compare <genotype_indicators>`.
    n_particles : int, default=30
        Number of particles in the swarm.
    n_subswarms : int, default=6
        Maximum number of subswarms, each of which follows one local best.
    max_iter : int, default=10
        Number of iterations in each call to :meth:`fit` or :meth:`partial_fit`. Each
        particle tries one setting per iteration.
    scoring : str or scorer, default="accuracy"
        The score that the particles maximise, known as their fitness.
    validation_fraction : float, default=0.25
        The fraction of samples held out to score the particles. The final members are
        fitted on all the samples.
    n_remembered : int or "auto", default="auto"
        Number of held-out samples to store per class, if the members have
        ``partial_fit``. They are added to the validation set of later batches, so that
        forgetting earlier data lowers the fitness. "auto" is 20 in :meth:`partial_fit`,
        and 0 in :meth:`fit`, which therefore stores no samples itself.
    $combiner
    n_jobs : int, default=None
        Number of joblib workers.
    random_state : int, RandomState or None, default=None
        Seeds the validation split, the swarm and the members.
    verbose : int, default=0
        Whether to print the best fitness after each iteration.

    Attributes
    ----------
    estimators_ : list of classifiers
        The fitted members in the order chosen, starting with the fittest. They predict
        indices into `classes_`, or the original labels if they have ``partial_fit``, a
        scorer or a parameter grid.
    member_params_ : list of dict
        Each member's hyperparameters.
    genotypes_ : ndarray of shape (n_members, len(space))
        Each member's hyperparameters scaled to [0, 1].
    genotype_diversity_ : float
        The `indicator` of `genotypes_`; by default their mean pairwise distance.
    optima_ : ndarray of shape (n_optima, len(space))
        The genotypes of the local bests among the members, fittest first.
    local_diversity_ : ndarray of shape (n_optima,)
        The mean pairwise distance between the members nearest to each optimum, or 0 if
        there is only one.
    fitness_ : ndarray of shape (n_members,)
        Each member's validation score in the search. It is optimistically biased,
        because it was used to select the members.
    n_iter_ : int
        Number of iterations in the last search.
    $fitted

    References
    ----------
    Our reading of Connolly, Granger and Sabourin (2012), from its summary in:

    $connolly

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdiversity.ensemble import SwarmEnsembleClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> swarm = SwarmEnsembleClassifier(n_particles=10, max_iter=3, random_state=0)
    >>> swarm.fit(X[y > 0], y[y > 0]).classes_.tolist()
    [1, 2]
    >>> swarm.partial_fit(X[y == 0], y[y == 0]).predict(X[::50]).tolist()
    [0, 1, 2]
    """

    def __init__(
        self,
        estimator: Any = None,
        space: Mapping[str, Any] | None = None,
        *,
        n_estimators: int | str = "auto",
        indicator: str = "pairwise",
        n_particles: int = 30,
        n_subswarms: int = 6,
        max_iter: int = 10,
        scoring: Any = "accuracy",
        validation_fraction: float = 0.25,
        n_remembered: int | str = "auto",
        combiner: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.n_estimators = n_estimators
        self.indicator = indicator
        self.n_particles = n_particles
        self.n_subswarms = n_subswarms
        self.max_iter = max_iter
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_remembered = n_remembered
        self.combiner = combiner
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _can_adapt(self) -> bool:
        return hasattr(self._member(), "partial_fit")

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
    ) -> SwarmEnsembleClassifier:
        """Search with a new swarm, and fit the members that it finds.

        Parameters
        ----------
        $training
        $validation
        $metadata_returns
        """
        rows = self._check_rows(X, y, None, metadata)
        factory = self._factory(np.unique(rows.y))
        rng = check_random_state(self.random_state)
        split = self._split(rows, X_val, y_val, rng)
        return self._evolve(factory, rows, split, rng, None, self._memory_size(0))

    @available_if(_can_adapt)
    @atomic
    @documented
    def partial_fit(
        self, X: Any, y: ArrayLike, classes: ArrayLike | None = None, **metadata: Any
    ) -> SwarmEnsembleClassifier:
        """Continue the search on a new batch, and select the members again.

        Each particle's model is updated with the batch, using the hyperparameters that
        now score best. This method is only available if the estimator has
        ``partial_fit``.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The batch of training samples.
        y : array-like of shape (n_samples,)
            The class labels. They may include a new class if the members support that.
        classes : array-like, default=None
            Labels that later batches will contain, for members that need all the
            classes in the first call.
        $metadata_returns
        """
        first = not hasattr(self, "classes_")
        metadata = check_metadata(self, metadata, "partial_fit")
        rows = Rows(*check_fit_input(self, X, y, reset=first), metadata=metadata)
        known = [np.unique(rows.y)] + ([] if first else [self.classes_])
        known += [] if classes is None else [as_labels(classes, "classes")]
        labels = union(known, "y, with the classes known so far,")
        factory = self._factory(labels, incremental=True)
        state = None if first else self._resume(factory)
        rng = check_random_state(state["seed"] if state else self.random_state)
        memory = Rows(*state["memory"]) if state and state["memory"] else None
        if memory and len(known[0]) == len(rows.y):  # no row can be held out
            split = rows, memory
        else:
            training, held = self._split(rows, None, None, rng)
            split = training, _join(memory, held) if memory else held
        return self._evolve(factory, rows, split, rng, state, self._memory_size(20))

    def _evolve(
        self,
        factory: MemberFactory,
        rows: Rows,
        split: tuple[Rows, Rows],
        rng: np.random.RandomState,
        state: dict[str, Any] | None,
        n_remembered: int,
    ) -> SwarmEnsembleClassifier:
        count = check_count(self.n_particles, "n_particles", 2)
        size = self._size(count)
        self.n_iter_ = check_count(self.max_iter, "max_iter")
        positions = state["bests"] if state else spread(len(factory.space), count, rng)
        starts = state["models"] if state else [None] * count
        swarm = Swarm(positions, check_count(self.n_subswarms, "n_subswarms"), rng)
        seeds, fitness = draw_seeds(rng, count), partial(factory.score, *split)
        progress = optimise(swarm, fitness, seeds, starts, self.n_iter_, self.n_jobs)
        for iteration, best in enumerate(progress, 1):
            if self.verbose:
                print(f"Iteration {iteration}/{self.n_iter_}: best fitness {best:.4f}")

        ranking = swarm.ranking()
        if len(ranking) < (size or 2):
            raise ValueError(
                f"Only {len(ranking)} particle(s) found settings that can be fitted, "
                f"but the ensemble needs {size or 2}. Narrow the ranges in space."
            )
        chosen = swarm.ensemble(
            factory.space.realise(swarm.bests), size, self.indicator
        )
        kept = ranking.tolist() if self._can_adapt() else chosen
        candidates = [Candidate(swarm.bests[i], seeds[i], starts[i]) for i in kept]
        fitted = run_jobs(partial(factory.fit, rows), candidates, self.n_jobs)
        models = dict(zip(kept, fitted, strict=True))
        self.fitness_ = swarm.scores[chosen]
        self._keep(factory, [models[i] for i in chosen], swarm.bests[chosen])
        self._state: dict[str, Any] | None = None
        if self._can_adapt():
            # A particle that never got a fitness continues as a copy of the best.
            sources = [i if i in models else chosen[0] for i in range(count)]
            self._state = {
                "bests": swarm.bests[sources],
                "models": [models[i] for i in sources],
                "memory": _remember(split[1], n_remembered, rng),
                "setup": self._setup(factory),
                "seed": draw_seeds(rng, 1)[0],
            }
        return self

    def _optima(self) -> list[int]:
        ranking = np.argsort(-self.fitness_, kind="stable")
        return local_bests(self.genotypes_, ranking, self.n_subswarms)

    def _size(self, n_particles: int) -> int | None:
        if isinstance(self.n_estimators, str):
            check_option(self.n_estimators, "n_estimators", ["auto"])
            return None
        if check_count(self.n_estimators, "n_estimators", 2) > n_particles:
            raise ValueError(
                f"n_estimators={self.n_estimators} exceeds n_particles={n_particles}, "
                "but each member is a particle. Increase n_particles."
            )
        return self.n_estimators

    def _memory_size(self, auto: int) -> int:
        if isinstance(self.n_remembered, str):
            check_option(self.n_remembered, "n_remembered", ["auto"])
            return auto
        return check_count(self.n_remembered, "n_remembered", 0)

    def _setup(self, factory: MemberFactory) -> list[Any]:
        genes = [(g.name, g.low, g.high, g.log, g.whole) for g in factory.space.genes]
        return [type(factory.estimator).__name__, genes, self.n_particles]

    def _resume(self, factory: MemberFactory) -> dict[str, Any]:
        """Return the swarm's state from the last call, if the search can continue."""
        if not self._state or self._state["setup"] != self._setup(factory):
            raise ValueError(
                "estimator, space or n_particles has changed, so partial_fit cannot "
                "continue the search. Restore the previous value, or call fit to start "
                "again."
            )
        if nested := [gene.name for gene in factory.space.genes if "__" in gene.name]:
            raise ValueError(
                f"partial_fit cannot vary {nested}: a fitted meta-estimator keeps the "
                "settings of the models inside it. Use the inner estimator directly."
            )
        return self._state


def _remember(rows: Rows, count: int, rng: np.random.RandomState) -> Any:
    """Return up to ``count`` random rows of each class as (X, y), or None for none."""
    order = rng.permutation(len(rows.y))
    order = order[np.argsort(rows.y[order], kind="stable")]
    labels = rows.y[order]
    place_in_class = np.arange(len(order)) - np.searchsorted(labels, labels)
    kept = rows.take(np.sort(order[place_in_class < count]))
    return (kept.X, kept.y) if count else None


def _join(old: Rows, new: Rows) -> Rows:
    """Concatenate two sets of rows, in the container type of ``new``."""
    if sparse.issparse(new.X):
        X = sparse.vstack([sparse.csr_array(old.X), new.X], format="csr")
    else:
        before = old.X.toarray() if sparse.issparse(old.X) else old.X
        X = np.concatenate([np.asarray(before), np.asarray(new.X)])
        if hasattr(new.X, "iloc"):
            X = type(new.X)(X, columns=new.X.columns).infer_objects()
        elif hasattr(new.X, "get_columns"):
            X = type(new.X)(X, schema=new.X.columns, orient="row")
    return Rows(X, np.concatenate([old.y, new.y]))
