"""The base of the selectors that keep some members unchanged."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from skdiversity._core.labels import look_up
from skdiversity.members import Members, member_genotypes
from skdiversity.members._adapters import unwrap
from skdiversity.members._distributions import sample_distributions
from skdiversity.members._hyperparameters import member_kinds
from skdiversity.members._leakage import warn_if_perfect
from skdiversity.selection._base import BaseSelector, Candidate
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._task import Task


class SubsetSelector(BaseSelector):
    """Put a pure selection function, the subclass's ``_choose``, to work on a pool."""

    def _choose(
        self, evidence: Evidence, sizes: Sequence[int | None], seed: int
    ) -> Iterator[np.ndarray]:
        """Yield the indices chosen for each of the ascending sizes."""
        raise NotImplementedError

    def _needs_genotypes(self) -> bool:
        return False

    def _compares_outputs(self) -> bool:
        return True

    def _candidates(
        self, task: Task, sizes: Sequence[int | None]
    ) -> Iterator[Candidate]:
        pool = self._combined(task.pool)
        evidence = gather_evidence(task, pool, self.n_jobs)
        if self._needs_genotypes():
            evidence.genotypes = member_genotypes(pool)
        on_training_rows = task.selecting is task.training and task.mask is None
        if on_training_rows and self._compares_outputs():
            warn_if_perfect(evidence.errors, len(evidence.y))
        rows = task.selecting
        for indices in self._choose(evidence, sizes, task.seed):
            yield indices, pool.take(indices).refit(rows.X, rows.y, rows.weights)


def gather_evidence(task: Task, pool: Members, n_jobs: int | None) -> Evidence:
    """Collect the pool's outputs on the selecting rows."""
    rows = task.selecting
    if pool.needs_proba and not pool.has_proba:
        raise ValueError(
            f"combiner={pool.rule!r} needs predict_proba from every member. Use "
            "combiner='auto' or 'plurality'."
        )
    present, inverse = np.unique(rows.y, return_inverse=True)
    get_probas = get_distributions = None
    if pool.has_proba and not (pool._packed and pool._packed.is_pure):
        get_probas = partial(pool.predict_members_proba, rows.X, n_jobs=n_jobs)
    if pool.boosting:
        get_distributions = partial(_distributions, task)
    weighted = pool.weights is not None or pool.counts.max() > 1
    return Evidence(
        y=look_up(present, pool.classes, -1)[inverse],
        classes=pool.classes,
        codes=pool.predict_codes(rows.X, n_jobs=n_jobs),
        get_probas=get_probas,
        rule=pool.rule,
        member_weights=pool.total_weights if weighted else None,
        sample_weight=rows.weights,
        mask=task.mask,
        kinds=member_kinds(pool),
        get_distributions=get_distributions,
        n_jobs=n_jobs,
    )


def _distributions(task: Task) -> np.ndarray:
    kept = getattr(unwrap(task.estimator)[1], "sample_distributions_", None)
    if kept is not None:
        return kept
    rows = task.training
    return sample_distributions(task.pool, rows.X, rows.y, rows.weights)
