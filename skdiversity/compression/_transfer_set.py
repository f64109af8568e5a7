"""The transfer set: real and synthetic rows, labelled by the teacher."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skdiversity._core.memory import batches
from skdiversity._core.parallel import run_jobs
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import count_rows, take_rows
from skdiversity._synthetic import (
    Dependence,
    Synthesizer,
    concatenate,
    find_neighbours,
    guide_forest,
    origin_chances,
    sample_rows,
    with_blanks,
)
from skdiversity.compression._missing import (
    MissingProbe,
    MissingRules,
    absent_is_missing,
    try_asking,
)
from skdiversity.compression._outliers import answer_range
from skdiversity.compression._teacher import Teacher, at_cutoff, find_cutoff
from skdiversity.tree._shared import UNSEEN, Columns

MAX_COLUMNS = 512  # that a student may use
_MAX_REAL_ROWS, _MAX_REAL_CELLS = 250_000, 30_000_000
_PROBE_ROWS = 2000
_BATCH_BYTES = 2**24
_MOST_OUTLIERS = 2  # a class or an extreme prediction with more rows is not an outlier
_LEAST_SHARE = 0.2  # each class's minimum share of synthetic rows, times n_classes
# The fractions of synthetic rows with a missing value or an unseen category: per case,
# and in total.
_EACH_BLANK, _ALL_BLANKS = 0.015, 0.08


class Source:
    """The real rows, the teacher's predictions on them, and a synthetic row generator.

    ``columns`` are the columns that the student may use, and ``values`` the real rows
    encoded in them. The teacher's predictions depend on each of these columns, unless
    ``is_constant``. ``cutoff`` is a binary teacher's decision threshold as a logit, and
    ``departure`` the fraction of rows whose predicted label still disagrees with the
    probabilities. A regressor's predictions are clipped to ``limits``, which affects at
    most an outlier or two. ``missing`` has the rules for missing values and unseen
    categories. The columns and rules of an ``earlier`` source are reused if possible.
    """

    def __init__(
        self,
        teacher: Teacher,
        rows: Rows,
        X_unlabeled: Any,
        columns: Columns,
        rng: np.random.Generator,
        n_jobs: int | None,
        earlier: "Source | None" = None,
    ) -> None:
        self.teacher, self.rng, self.n_jobs = teacher, rng, n_jobs
        X, self.weights = self._real_rows(rows, X_unlabeled)
        self.X, self.n_rows, self.row_bytes = X, X.shape[0], 16 * _cells(X)
        parts = [take_rows(X, part) for part in self._batches(self.n_rows)]
        answers = np.vstack(self._in_threads(teacher.checked_answers, parts))
        self.limits = -np.inf, np.inf
        if teacher.classes is None:
            self.limits = answer_range(answers[:, 0], rows.y, _MOST_OUTLIERS)
        self.answers = answers.clip(*self.limits)

        batch = self._batches(max(self.n_rows, _PROBE_ROWS))[0].stop
        probe = Dependence(teacher.answers, X, answers, columns, batch, rng)
        used = self._used_columns(probe, earlier)
        self.is_constant = not len(used)
        self.columns = columns.subset([0] if self.is_constant else used)
        if absent_is_missing(teacher.answers, X, used):
            self.columns = replace(self.columns, absent_is_missing=True)
        self.values = self.columns.encode(X)
        self.missing = self._missing_rules(earlier, batch)
        leaves, _ = guide_forest(self.values, self.answers, rng, n_jobs)
        neighbours, self.order = find_neighbours(leaves, rng), np.argsort(leaves[0])
        self.synthesizer = Synthesizer(X, columns, neighbours)

        self.cutoff = self.departure = 0.0
        self.chances = self.usual = self.weights / self.weights.sum()
        if teacher.classes is not None:
            self._find_decision_rule()
            proba = at_cutoff(self.answers, self.cutoff)
            winners = proba.argmax(axis=1)
            chances = origin_chances(proba, self.weights, neighbours)
            shares = np.bincount(winners, chances)[winners]
            boosts = np.maximum(1, _LEAST_SHARE / proba.shape[1] / shares)
            chances *= np.where(
                np.bincount(winners)[winners] > _MOST_OUTLIERS, boosts, 1
            )
            self.chances = chances / chances.sum()

    @property
    def lowest(self) -> float:
        """A regressor's lowest prediction, less a margin if missing values lower it."""
        least, with_gaps = float(self.answers.min()), self.missing.lowest
        return least if with_gaps >= least else with_gaps - abs(with_gaps) / 2

    def reads_as(self, other: "Source") -> bool:
        """Return whether the used columns, and which contain NaN, are the same."""
        ours, theirs = (np.isnan(one.values).any(axis=0) for one in (self, other))
        return (
            self.columns.read == other.columns.read
            and self.columns.absent_is_missing == other.columns.absent_is_missing
            and np.array_equal(ours, theirs)
        )

    def _missing_rules(self, earlier: "Source | None", batch: int) -> MissingRules:
        if earlier is not None and self.reads_as(earlier):
            return earlier.missing
        rows, variance = (self.X, self.values, self.columns), self.answers.var(0).sum()
        settings = variance, batch, self.teacher.classes is None
        return MissingProbe(self.teacher.answers, *rows, *settings).rules()

    def _used_columns(self, probe: Dependence, earlier: "Source | None") -> np.ndarray:
        """Return the columns that the teacher reads, or those that matter most."""
        X, order = probe.X, np.arange(probe.X.shape[1])
        if len(order) > MAX_COLUMNS:
            if sparse.issparse(X):
                importances = _correlations(X, self.answers)
            else:
                values = probe.columns.encode(X)
                _, importances = guide_forest(
                    values, self.answers, self.rng, self.n_jobs
                )
            order = np.argsort(-importances, kind="stable")
        if earlier is None or earlier.is_constant:
            return probe.first_used(order, MAX_COLUMNS)
        known = np.array(list(earlier.columns.read))
        others = order[~np.isin(order, known)]
        if earlier.teacher.estimator is not self.teacher.estimator:
            known = probe.first_used(known, MAX_COLUMNS)
        return np.append(known, probe.first_used(others, MAX_COLUMNS - len(known)))

    def _real_rows(self, rows: Rows, X_unlabeled: Any) -> tuple[Any, np.ndarray]:
        """Return the rows with positive weight, subsampled if many, and the weights."""
        X, weights = rows.X, rows.weights
        if X_unlabeled is not None:
            X, extra = concatenate(X, X_unlabeled), np.ones(count_rows(X_unlabeled))
            if weights is not None:
                weights = np.append(weights, weights[weights > 0].mean() * extra)
        width = min(X.shape[1], MAX_COLUMNS) if sparse.issparse(X) else X.shape[1]
        most = min(_MAX_REAL_ROWS, max(_MAX_REAL_CELLS // width, 5000))
        labels = None if self.teacher.classes is None else rows.y
        kept, weights = sample_rows(X.shape[0], weights, labels, most, self.rng)
        return X if len(kept) == X.shape[0] else take_rows(X, kept), weights

    def _find_decision_rule(self) -> None:
        # Use synthetic rows, as a forest is rarely uncertain on its training set.
        X = self.draw_usual(min(_PROBE_ROWS, 10 * self.n_rows), self.rng)
        proba, winners = self.ask(X), self.teacher.winners(X)
        sound = np.isfinite(proba).all(axis=1)
        if proba.shape[1] == 2:
            self.cutoff = find_cutoff(proba[sound], winners[sound])
        proba = at_cutoff(proba, self.cutoff)
        behind = proba.max(axis=1) - proba[np.arange(len(proba)), winners]
        self.departure = float(np.mean(behind > 0.01))

    def ask(self, X: Any) -> np.ndarray:
        """Return the teacher's predictions on synthetic rows; NaN if not finite."""
        try:
            answers = self.teacher.answers(X)
        except (ValueError, LookupError, ArithmeticError) as error:
            raise ValueError(
                "The teacher accepts the real rows, but fails on synthetic ones, which "
                "mix values from several rows. If one of its steps needs columns to be "
                "consistent with each other, put that step before the compressor, or "
                f"have the teacher predict NaN for such rows. It raised {error!r}"
            ) from error
        return np.where(np.isfinite(answers), answers.clip(*self.limits), np.nan)

    def draw_usual(self, count: int, rng: np.random.Generator) -> Any:
        """Return synthetic rows that follow the distribution of the real ones."""
        return self.synthesizer.draw(rng.choice(self.n_rows, count, p=self.usual), rng)

    def draw(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield batches of encoded synthetic rows and the teacher's predictions."""
        share = min(_EACH_BLANK * len(self.missing.taught), _ALL_BLANKS)
        yield from self._draw_blanks(n_blanks := int(share * count))
        count -= n_blanks
        # Sample systematically, with similar rows adjacent, because trees predict
        # faster when consecutive rows take the same path.
        places = (np.arange(count) + self.rng.random()) / count
        limits = np.cumsum(self.chances[self.order])[:-1]
        origins = self.order[np.searchsorted(limits, places)]

        def label(job: tuple[slice, np.random.Generator]) -> tuple[Any, Any]:
            X = self.synthesizer.draw(origins[job[0]], job[1])
            answers = self.ask(X)
            sound = np.isfinite(answers).all(axis=1)  # some mixtures may be impossible
            return self.columns.encode(X)[sound], answers[sound]

        parts = self._batches(count)
        seeds = self.rng.integers(2**63, size=len(parts))
        jobs = list(zip(parts, map(np.random.default_rng, seeds), strict=True))
        for start in range(0, len(jobs), 8):
            yield from self._in_threads(label, jobs[start : start + 8])

    def _draw_blanks(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield synthetic rows that each have a missing value or an unseen category."""
        for part in self._batches(count) if count else ():
            turns = np.arange(count)[part] % len(self.missing.taught)
            positions, unseen = self.missing.taught[turns].T
            X = self.draw_usual(len(turns), self.rng)
            answers = try_asking(self.ask, with_blanks, X, positions, unseen == 1)
            if answers is not None:
                values = self.columns.encode(X).astype(float)
                features = np.searchsorted(list(self.columns.read), positions)
                values[np.arange(len(turns)), features] = np.where(
                    unseen, UNSEEN, np.nan
                )
                yield values, answers

    def _in_threads(self, function: Callable[[Any], Any], items: list) -> list:
        # Processes would each be sent the teacher and all the rows, for every batch.
        return run_jobs(function, items, self.n_jobs, require="sharedmem")

    def _batches(self, count: int) -> list[slice]:
        return batches(count, self.row_bytes + 1024, _BATCH_BYTES)


def _cells(X: Any) -> int:
    """Return the number of values per row in memory during synthesis and encoding."""
    if sparse.issparse(X):
        return X.nnz // X.shape[0] + min(X.shape[1], MAX_COLUMNS)
    return X.shape[1]


def _correlations(X: Any, answers: np.ndarray) -> np.ndarray:
    """Return a score proportional to the variance that each sparse column explains."""
    X = X.astype(np.float64)
    X.data = np.nan_to_num(X.data, posinf=0, neginf=0)
    means = np.ravel(X.mean(axis=0))
    variances = np.ravel(X.multiply(X).mean(axis=0)) - means**2
    products = X.T @ (answers - answers.mean(axis=0))
    return (products**2).sum(axis=1) / np.where(variances > 0, variances, np.inf)
