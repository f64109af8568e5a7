"""Which sizes to try, and the rule of ``n_members="auto"``."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_count, check_n_members, take_rows
from skdiversity._core.warn import warn
from skdiversity.members import Members
from skdiversity.scoring._shared import LIKELY, Estimate, Metric, smallest_size
from skdiversity.selection._fidelity import Fidelity, can_calibrate
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._scores import SAFE_SIZE, Candidate, answers, metrics_on

_SPAN = 2  # a size is accepted only if all sizes up to this multiple of it pass
# Safety factor on a loss estimated from fidelity, which depends on a calibration.
_CAUTION = 1.5
_MEANS_OVER_ROWS = ("accuracy", "brier", "log_loss")
# An outlier lies beyond the middle 96% of the targets by _FENCE times that range.
_FENCE, _MOST_OUTLIERS = 2, 0.1


def path_sizes(sizes: Any, pool_size: int, min_size: int = 1) -> list[int]:
    """Turn counts and fractions into the ascending counts that a pool can give."""
    if np.ndim(sizes) != 1:
        raise ValueError(f"sizes must be a list of counts or fractions; got {sizes!r}.")
    counts = {
        check_count(size, "A size")
        if isinstance(size, Integral)
        else check_n_members(size, pool_size, min_size)
        for size in sizes
    }
    return sorted(count for count in counts if min_size <= count <= pool_size)


def ladder(pool_size: int, min_size: int = 1) -> list[int]:
    """Return the sizes to try: every one up to 10, and then steps of a fifth."""
    sizes = [min_size]
    while sizes[-1] < pool_size:
        sizes.append(sizes[-1] + max(1, sizes[-1] // 5))
    return sizes[:-1]


def choose_n_members(
    sizes: list[int],
    candidates: Iterable[Any],
    pool: Members,
    rows: Rows,
    *,
    tolerance: float,
    scoring: Any = None,
    n_jobs: int | None,
    say: Callable[[str], None],
    answer: Callable[[Any], Any] | None = None,
) -> tuple[Any, dict[str, Any]]:
    """Return the smallest candidate shown to be within ``tolerance``, and the scores.

    There is one candidate per size, with its ensemble in ``members``. None is returned
    if the whole pool is to be kept. Fidelity to the pool decides for any score that is
    too noisy on ``rows``, and a warning is given if there are too few rows even for
    that. ``answer`` returns a candidate's predictions on ``rows``, in the form of
    ``answers``, for when its members cannot be used to predict them.
    """
    answer = answer or (lambda candidate: answers(candidate.members, rows.X, n_jobs))
    trials = _Trials(pool, rows, scoring, answer)
    thin, one_row = _thin_classes(trials.metrics, trials.rows, pool.classes, tolerance)
    least = min(SAFE_SIZE, len(pool) // 2) if thin else 1

    def attempts() -> Iterator[tuple[int, bool, tuple[int, Any]]]:
        for size, candidate in zip(sizes, candidates, strict=False):
            trials.add(candidate)
            say(f"{size} members lose {trials.describe(-1)}")
            ok = size >= least and _within(trials.bounds(tolerance, one_row), tolerance)
            yield size, ok, (size, candidate)

    kept, chosen = smallest_size(attempts(), _SPAN) or (None, None)
    if one_row > tolerance:
        why = (
            f"a single row can change a score by more than that ({', '.join(thin[:5])})"
        )
    else:
        why = _why_noise_decided(trials, sizes, kept, tolerance)
    if why and sizes and not np.isfinite(trials.expected()).all():
        warn(
            f"n_members='auto' kept {kept or len(pool)} of {len(pool)} members, but "
            f"its {len(rows.y)} validation rows are too few to detect a score drop of "
            f"{tolerance:g}: {why}. Pass more data, increase tolerance, or set "
            "n_members to a number."
        )
    tried = np.array(sizes[: len(trials.losses)])
    return chosen, {"n_members": tried, **trials.table()}


class _Trials:
    """Each candidate's loss against the pool in each metric, and its standard error.

    Both are in the units of a tolerance.
    """

    def __init__(
        self, pool: Members, rows: Rows, scoring: Any, answer: Callable[[Any], Any]
    ) -> None:
        self._answer, self._scoring, self._classes = answer, scoring, pool.classes
        self._typical = typical_rows(pool, rows)
        self.rows = rows = rows.take(self._typical)
        self.metrics = metrics_on(rows, scoring, pool.classes)
        also = [] if pool.is_regression else metrics_on(rows, "accuracy", pool.classes)
        self._listed = {metric.name: metric for metric in also + self.metrics}
        self._scores: list[list[float]] = []  # the pool's come first
        self.goals = self._estimates(Candidate(np.arange(len(pool)), pool))
        self._of_pool = self._latest
        pairs = zip(self.metrics, self.goals, strict=True)
        # Against a pool with no error at all, any loss is too much.
        self._units = np.array([m.unit(goal.value) or 1e-100 for m, goal in pairs])
        self.losses = self.errors = np.zeros((0, len(self.metrics)))

    def _estimates(self, candidate: Any) -> list[Estimate]:
        answer = tuple(take_rows(a, self._typical) for a in self._answer(candidate))
        self._latest = answer
        self._scores.append([metric(*answer) for metric in self._listed.values()])
        return [metric.estimate(*answer) for metric in self.metrics]

    def add(self, candidate: Any) -> None:
        pairs = zip(self.goals, self._estimates(candidate), strict=True)
        found = [((loss := a - b).value, loss.standard_error) for a, b in pairs]
        losses, errors = np.transpose(found) / self._units
        self.losses = np.vstack([self.losses, losses])
        self.errors = np.vstack([self.errors, errors])

    @cached_property
    def _fidelity(self) -> Fidelity | None:
        if can_calibrate(self.rows, self._classes):
            with suppress(ValueError):  # as from a scorer that takes no weights
                return Fidelity(self.rows, self._scoring, self._classes, self._of_pool)
        return None

    def expected(self) -> np.ndarray:
        """Return the losses that the latest candidate's fidelity predicts, or NaN."""
        if self._fidelity is None:
            return np.full(len(self.metrics), np.nan)
        return self._fidelity.losses(self._latest) / self._units

    def bounds(self, tolerance: float, least_noise: float) -> np.ndarray:
        """Return how much the latest candidate may lose in each metric."""
        losses = self.losses[-1]
        noise = np.maximum(LIKELY * self.errors[-1], least_noise)
        bounds = losses + noise
        # Use fidelity where the labels can neither confirm the loss nor rule it out.
        unsure = (noise > tolerance / 2) & (losses - noise <= tolerance)
        if not (unsure & (bounds > tolerance)).any():
            return bounds
        return np.where(unsure, np.fmin(bounds, _CAUTION * self.expected()), bounds)

    def describe(self, step: int) -> str:
        found = zip(self.metrics, self.losses[step], self.errors[step], strict=True)
        return ", ".join(f"{d:.3f} +/- {se:.3f} of {m.name}" for m, d, se in found)

    def table(self) -> dict[str, Any]:
        table = {}
        for name, scores in zip(self._listed, np.transpose(self._scores), strict=True):
            table[name], table[f"pool_{name}"] = scores[1:], float(scores[0])
        errors = (self.errors * self._units).T
        return table | {
            f"se_{m.name}": e for m, e in zip(self.metrics, errors, strict=True)
        }


def without_outliers(pool: FittedPool, scoring: Any) -> FittedPool:
    """Give a regression's outliers no weight in the search for members."""
    outputs = pool.outputs
    takes_weights = scoring is None or isinstance(scoring, str)
    if outputs is None or not takes_weights or not _has_own_values(pool.members):
        return pool
    if (typical := _are_typical(pool.selecting.y, outputs.values)).all():
        return pool
    weights = typical * (
        1.0 if outputs.sample_weight is None else outputs.sample_weight
    )
    return replace(pool, outputs=replace(outputs, sample_weight=weights))


def _has_own_values(pool: Members) -> bool:
    """Tell whether each member predicts the target, and not a correction to it."""
    return pool.is_regression and pool.boosting != "gradient"


def typical_rows(pool: Members, rows: Rows) -> np.ndarray:
    """Return the indices of the rows, excluding regression outliers."""
    if not pool.is_regression:
        return np.arange(len(rows.y))
    predict = pool.predict_members if _has_own_values(pool) else pool.predict
    return np.flatnonzero(_are_typical(rows.y, predict(rows.X)))


def are_outliers(table: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Tell which rows of a table hold a value far beyond nearly all of y."""
    low, high = np.quantile(y, [0.02, 0.98], axis=0)
    reach = np.where(high > low, (_FENCE + 0.5) * (high - low), np.inf)
    far = np.abs(table - (low + high) / 2) > reach
    return far.reshape(len(table), -1).any(axis=1)


def _are_typical(y: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Mask the rows with no target or prediction that dominates the squared error."""
    typical = np.full(len(y), True)
    for table in (y, values):
        far = are_outliers(table, y)
        if far.mean() <= _MOST_OUTLIERS:
            typical &= ~far
    return typical


def _why_noise_decided(
    trials: _Trials, sizes: list[int], kept: int | None, tolerance: float
) -> str:
    """Explain if noise alone ruled out a much smaller size, or else return ''."""
    for metric, goal in zip(trials.metrics, trials.goals, strict=True):
        if np.isnan(goal.value):
            return f"{metric.name} is undefined on them"
    passed = [_within(row, tolerance) for row in trials.losses]
    hoped = smallest_size(zip(sizes, passed, range(len(passed)), strict=False), _SPAN)
    if (
        hoped is None
        or (kept is not None and kept < 2 * sizes[hoped])
        or _within(LIKELY * trials.errors[hoped], tolerance)
    ):
        return ""
    return f"size {sizes[hoped]} may be enough, with a drop of {trials.describe(hoped)}"


def _within(losses: np.ndarray, tolerance: float) -> bool:
    return bool((losses <= tolerance + 1e-12).all())


def _thin_classes(
    metrics: list[Metric], rows: Rows, classes: np.ndarray | None, tolerance: float
) -> tuple[list[str], float]:
    """Describe the classes in which one row changes a score by over the tolerance.

    So few rows show no variance if they happen to be easy. Also return the effect of
    one row of the median-sized class, which is the minimum margin for noise.
    """
    y = rows.y if rows.weights is None else rows.y[rows.weights > 0]
    if classes is None or all(metric.kind in _MEANS_OVER_ROWS for metric in metrics):
        counts = {"rows": len(y)}
    else:
        counts = {f"rows of class {c!r}": np.sum(y == c) for c in classes.tolist()}
        if np.count_nonzero(list(counts.values())) > 1:  # Absent ones are stray labels.
            counts = {name: n for name, n in counts.items() if n}
    worth = {name: 1 / max(n * len(counts), 1) for name, n in counts.items()}
    thin = [f"{name}: {n}" for name, n in counts.items() if worth[name] > tolerance]
    return thin, sorted(worth.values())[len(worth) // 2]
