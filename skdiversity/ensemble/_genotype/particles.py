"""Particle swarm search in the unit cube, with subswarms around the local bests."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.exceptions import FitFailedWarning

from skdiversity._core.parallel import run_jobs
from skdiversity._core.warn import warn
from skdiversity.ensemble._genotype.member_factory import Candidate
from skdiversity.metrics._shared import INDICATORS, around_optima

# The constriction coefficients of Clerc and Kennedy.
_INERTIA, _PULL = 0.7298, 1.4962
_NICHE = 0.1  # minimum distance between local bests, as a fraction of the diagonal
_FOLLOWERS = 0.75  # the fraction of the particles that can join subswarms
_PATIENCE = 2  # a free particle restarts after this many moves without a gain


class Swarm:
    """Particles that maximise a fitness, staying ``margin`` inside the unit cube.

    ``bests`` and ``scores`` hold each particle's best position and its fitness, which
    is -inf until it has one. Every tie goes to the lower index.
    """

    def __init__(
        self,
        positions: np.ndarray,
        n_subswarms: int,
        rng: np.random.RandomState,
        margin: float = 0.0,
    ) -> None:
        self.n_subswarms, self.rng, self.limits = n_subswarms, rng, (margin, 1 - margin)
        self.positions, self.bests = positions.copy(), positions.copy()
        self.velocities = (self._anywhere() - positions) / 2
        self.scores = np.full(len(positions), -np.inf)
        self.stalls = np.zeros(len(positions), dtype=int)

    def tell(self, scores: np.ndarray) -> None:
        """Record the fitness at the current positions."""
        better = scores > self.scores
        self.bests[better], self.scores[better] = self.positions[better], scores[better]
        self.stalls = np.where(better, 0, self.stalls + 1)

    def ranking(self) -> np.ndarray:
        """Return the particles that have a fitness, best first."""
        order = np.argsort(-self.scores, kind="stable")
        return order[np.isfinite(self.scores[order])]

    def leaders(self) -> list[int]:
        """Return the particles that lead the subswarms."""
        return local_bests(self.bests, self.ranking(), self.n_subswarms)

    def guides(self) -> np.ndarray:
        """Return the leader that each particle follows, or -1 for a free particle."""
        leaders, guides = self.leaders(), np.full(len(self.bests), -1)
        guides[leaders] = leaders
        followers = max(0, int(_FOLLOWERS * len(guides)) // self.n_subswarms - 1)
        for leader in leaders:
            free = np.flatnonzero(guides < 0)
            distances = cdist(self.bests[[leader]], self.bests[free])[0]
            guides[free[np.argsort(distances, kind="stable")[:followers]]] = leader
        return guides

    def move(self) -> None:
        """Pull each particle to its own best and its leader's; restart the stalled."""
        guides, x = self.guides(), self.positions
        free = guides < 0
        own, social = self.rng.uniform(0, _PULL, (2, *x.shape))
        social[free] = 0
        v = (
            _INERTIA * self.velocities
            + own * (self.bests - x)
            + social * (self.bests[guides] - x)
        )
        self.positions = (x + v).clip(*self.limits)
        self.velocities = np.where(self.positions == x + v, v, -v / 2)  # walls bounce
        restart = free & (self.stalls >= _PATIENCE)
        self.positions[restart] = self._anywhere()[restart]
        self.velocities[restart], self.stalls[restart] = 0, 0

    def ensemble(
        self, points: np.ndarray, size: int | None, indicator: str = "pairwise"
    ) -> list[int]:
        """Choose from the fitter half: local bests first, then to maximise diversity.

        Diversity is the ``indicator`` of the chosen ``points``. Without a ``size``,
        stop when it would no longer rise.
        """
        ranking = self.ranking()
        eligible = ranking[: max(size or 2, (len(ranking) + 1) // 2)].tolist()
        chosen = [leader for leader in self.leaders() if leader in eligible][:size]
        optima = points[chosen]
        while len(chosen) < (size or len(eligible)):
            others = [particle for particle in eligible if particle not in chosen]
            best, rises = _best_addition(
                points[chosen], points[others], optima, indicator
            )
            if size is None and len(chosen) > 1 and not rises:
                break
            chosen.append(others[best])
        return chosen

    def _anywhere(self) -> np.ndarray:
        return self.rng.uniform(*self.limits, self.positions.shape)


def local_bests(points: np.ndarray, ranking: np.ndarray, most: int) -> list[int]:
    """Return the local bests: each is the fittest outside all earlier niches."""
    radius = _NICHE * np.sqrt(points.shape[1])
    found: list[int] = []
    while len(ranking) and len(found) < most:
        found.append(int(ranking[0]))
        ranking = ranking[cdist(points[ranking[:1]], points[ranking])[0] > radius]
    return found


def diversity_of(points: np.ndarray, optima: Any, indicator: str) -> float:
    """Return an indicator of two or more points; "local" is a mean over the optima."""
    if indicator == "local":
        return float(around_optima(points, optima).mean())
    return INDICATORS[indicator](points)


def _best_addition(
    chosen: np.ndarray, others: np.ndarray, optima: np.ndarray, indicator: str
) -> tuple[int, bool]:
    """Return which of ``others`` makes the indicator highest, and whether it rises."""
    n_pairs = len(chosen) * (len(chosen) - 1)
    if indicator == "pairwise":  # a mean rises if the new distances are above it
        after = cdist(others, chosen).mean(axis=1)
        before = cdist(chosen, chosen).sum() / max(n_pairs, 1)
    else:
        grown = (np.vstack([chosen, other]) for other in others)
        after = np.round([diversity_of(g, optima, indicator) for g in grown], 12)
        before = np.round(n_pairs and diversity_of(chosen, optima, indicator), 12)
    return int(after.argmax()), bool(after.max() > before)


def optimise(
    swarm: Swarm,
    fitness: Callable[[Candidate], float],
    seeds: list[int],
    starts: list[Any],
    max_iter: int,
    n_jobs: int | None,
) -> Iterator[float]:
    """Score and move the swarm; yield the best fitness after each iteration.

    Settings that fail are skipped with a warning, unless all fail in the first
    iteration.
    """
    failures = []
    for iteration in range(max_iter):
        if iteration:
            swarm.move()
        candidates = list(map(Candidate, swarm.positions, seeds, starts))
        results = run_jobs(partial(_attempt, fitness), candidates, n_jobs)
        failures += [failure for _, failure in results if failure]
        swarm.tell(np.array([score for score, _ in results]))
        if not len(swarm.ranking()):
            fitness(candidates[0])  # raises the error here, with its own traceback
            raise ValueError(f"Every particle failed. The first error: {failures[0]}")
        yield float(swarm.scores.max())
    if failures:
        warn(
            f"{len(failures)} of {max_iter * len(seeds)} settings failed and were "
            "skipped. Narrow the ranges in space to avoid them. The first error: "
            f"{failures[0]}",
            FitFailedWarning,
        )


def _attempt(
    fitness: Callable[[Candidate], float], candidate: Candidate
) -> tuple[float, str]:
    try:
        return fitness(candidate), ""
    except Exception as error:
        return -np.inf, f"{type(error).__name__}: {error}"
