"""Compress a pool, and keep the result only if a trial shows that it holds up."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skdiversity._core.splitting import Rows
from skdiversity._core.validation import as_rows
from skdiversity.members._cross_fitting import as_in_fit
from skdiversity.members._flatten import tree_members
from skdiversity.members._leakage import check_refit_rows, check_unseen, why_seen
from skdiversity.members._wrappers import is_outdated
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._refine.trees.distiller import Distilled, Distiller
from skdiversity.selection._refine.trees.real_rows import coverage, gather
from skdiversity.selection._refine.trees.trial import (
    Comparison,
    Trial,
    first_k,
    fit_stand_in,
    needs_fresh_rows,
    split_for_trial,
)
from skdiversity.selection._size import choose_size, ladder

_FEWEST_ROWS = 30  # on which a comparison is worth making


class Checked(NamedTuple):
    """The forest to keep, and what the trial showed, on which kind of rows."""

    forest: Distilled
    comparison: Comparison | None = None
    checked_on: str | None = None


class CheckedCompression:
    """One fitted pool, ready to be compressed to any size.

    All the work is done on the rows as they come out of the pool's preprocessing.
    """

    def __init__(
        self,
        distiller: Distiller,
        pool: FittedPool,
        unlabeled: Any,
        *,
        check: bool,
        scoring: Any,
        memory: Any,
        has_X_val: bool,
    ) -> None:
        self.distiller, self.check, self.scoring = distiller, check, scoring
        self.memory, self.has_X_val = memory, has_X_val
        self.given = replace(pool, members=tree_members(pool.members))
        self.pool, self.unlabeled = _after_steps(self.given, unlabeled)

    def at_sizes(self, sizes: list[int]) -> Iterator[Checked]:
        """Yield the forest to keep for each of the ascending sizes."""
        n_trees = len(self.pool.members)
        # Building the path refuses a job that is too large, before the trial's work.
        final = self.distiller.path(self.pool, self.unlabeled, sizes)
        changes = sizes[0] < n_trees or self.distiller.to_labels
        trial = self._optional_trial() if changes else None
        if trial is None:
            yield from (Checked(self._finish(forest, None, None)) for forest in final)
            return
        tried = self._path_of(trial, sizes)
        for size, forest in zip(sizes, tried, strict=True):
            own = None if trial.is_final else next(final)
            yield self._decide(trial, size, forest, own)

    def smallest(self, tolerance: float) -> tuple[Checked, dict[str, Any]]:
        """Return the smallest forest within ``tolerance``, and the search for it."""
        n_trees = len(self.pool.members)
        self.distiller.path(self.pool, self.unlabeled, [1])  # for its refusals
        trial = self._trial(*split_for_trial(self.pool))
        most = min(n_trees, len(trial.pool.members))
        sizes = [size for size in ladder(most) if 2 * size <= most]  # each is costly
        tried = self._path_of(trial, sizes)
        forest, search = choose_size(
            sizes,
            (forest._replace(members=trial.ready(forest.members)) for forest in tried),
            trial.ready(trial.pool.members),
            trial.scoring_rows,
            tolerance=tolerance,
            scoring=self.scoring,
            n_jobs=self.distiller.n_jobs,
            say=self.distiller.say,
        )
        if forest is None:
            everyone = np.arange(n_trees)
            whole = Distilled(everyone, self.pool.members.take(everyone))
            return Checked(self._finish(whole, None, None)), search
        size, final = len(forest.members), None
        if not trial.is_final:
            final = next(self.distiller.path(self.pool, self.unlabeled, [size]))
        return self._decide(trial, size, forest, final), search

    def _optional_trial(self) -> Trial | None:
        """Return the trial, if one is called for and the rows allow it."""
        wraps = needs_fresh_rows(self.pool.members)
        if not (self.check or wraps):
            return None
        try:
            rows, fresh = split_for_trial(self.pool)
            if len(fresh.y) >= _FEWEST_ROWS or wraps:
                return self._trial(rows, fresh)
            why = f"It would have only {len(fresh.y)} rows to score on."
        except (TypeError, ValueError) as error:  # a class too small to sample, say
            why = f"The trial on part of the rows failed: {error}"
        warnings.warn(
            f"The compressed forest was not compared with its pool. {why} Pass fresh "
            "rows as X_val and y_val, or set check=False.",
            stacklevel=5,
        )
        return None

    def _trial(self, rows: Rows, fresh: Rows) -> Trial:
        pool, given = self.pool, self.given
        is_held_out = pool.selecting is not pool.training
        if self.has_X_val:
            advice = "The scores on them will be far too high. Pass fresh rows."
            check_unseen(given.estimator, given.selecting.X, fresh.y, advice)
            seen = False
        elif pool.learnt:
            seen = not is_held_out
        else:
            # Small trees keep no trace of their rows, but any that fill them will do.
            real = gather(pool.members, [pool.training], None)
            seen = coverage(pool.members, real)[0] or bool(
                why_seen(given.estimator, given.training.X, given.training.y)
            )
        members = pool.members
        if seen:
            self.distiller.say(f"Fitting a stand-in for the pool on {len(rows.y)} rows")
            members = fit_stand_in(pool, rows, self.memory)
        pool = replace(pool, members=members, training=rows, selecting=rows, mask=None)
        is_final = is_held_out and not seen
        return Trial(pool, fresh, is_final, self.scoring, self.distiller.n_jobs)

    def _path_of(self, trial: Trial, sizes: list[int]) -> Iterator[Distilled]:
        most = len(trial.pool.members)  # boosting may stop sooner on fewer rows
        sizes = [min(size, most) for size in sizes]
        return self.distiller.path(trial.pool, self.unlabeled, sizes)

    def _decide(
        self, trial: Trial, size: int, tried: Distilled, final: Distilled | None
    ) -> Checked:
        """Keep ``final``, or else the forest that was tried, unless first-k beat it."""
        forest, twin = final or tried, tried.members
        if not self.check:
            return Checked(self._finish(forest, trial, twin))
        comparison = trial.compare(twin)
        if comparison.falls_back:
            warnings.warn(
                f"Compressing did worse than keeping the pool's first {size} trees "
                f"({comparison.describe('compressed', 'first_k')}), so those were "
                "kept. Another target or regrow may do better.",
                stacklevel=5,
            )
            forest = Distilled(np.arange(size), first_k(self.pool.members, size))
            twin = first_k(trial.pool.members, len(twin))
        checked_on = "validation" if trial.is_final else "trial"
        return Checked(self._finish(forest, trial, twin), comparison, checked_on)

    def _finish(self, forest: Distilled, trial: Trial | None, twin: Any) -> Distilled:
        """Put the pool's steps and wrappers back around the trees.

        As in scikit-learn's own cross-validated wrappers, a threshold or calibration
        is fitted to a ``twin`` of the model, on rows that the twin has not seen.
        """
        members = forest.members
        is_stale = any(map(is_outdated, members.wrappers))
        if is_stale and trial is not None:
            rows = trial.fresh
            twin = replace(twin, wrappers=members.wrappers)
            wrappers = twin.refit(rows.X, rows.y, rows.weights).wrappers
            members = replace(members, wrappers=wrappers)
        elif is_stale:
            given, rows = self.given, self.pool.selecting
            known = given.learnt and rows is self.pool.training
            check_refit_rows(given.estimator, given.selecting.X, rows.y, known=known)
            members = members.refit(rows.X, rows.y, rows.weights)
        return forest._replace(members=replace(members, steps=self.given.members.steps))


def _after_steps(pool: FittedPool, unlabeled: Any) -> tuple[FittedPool, Any]:
    """Return the pool without its steps, and all rows as those give them to it."""
    members, training = pool.members, pool.training
    if not members.steps:
        return pool, unlabeled

    def transform(X: Any) -> Any:
        return None if X is None else as_rows(members._inputs.for_ensemble(X))

    bare, X = as_in_fit(members, training.X, training.y)
    selecting = training = replace(
        training, X=transform(X) if bare.steps else as_rows(X)
    )
    if pool.selecting is not pool.training:
        selecting = replace(pool.selecting, X=transform(pool.selecting.X))
    bare = replace(members, steps=[])
    pool = replace(pool, members=bare, training=training, selecting=selecting)
    return pool, transform(unlabeled)
