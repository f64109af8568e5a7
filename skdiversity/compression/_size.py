"""``max_bytes="auto"``: find the smallest student within tolerance of the teacher."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from skdiversity.compression._student import Student
from skdiversity.compression._validation import Scored, Validation
from skdiversity.scoring._shared import smallest_size

_FIRST_STEP, _LARGEST = 128, 2**20  # bytes
_LEAST_LEVEL_SIZE = 2048  # bytes; below this, a plateau in the score may be temporary
# Fit time is proportional to bytes times outputs. Above this product, a doubling must
# gain more to be worthwhile.
_MUCH_WORK = 2**18


class Trial(NamedTuple):
    """A snapshot of the student at one size, which can grow further, and its scores."""

    student: Student
    scored: Scored
    n_bytes: int


def choose_max_bytes(
    student: Student,
    validation: Validation,
    least: int,
    tolerance: np.ndarray,
    say: Callable[[str], None],
) -> tuple[Trial, list[Trial]]:
    """Double the size until within tolerance; return the choice and all trials.

    Trees may never match the teacher. So the search also ends when the scores level
    off, and smaller students are then compared with the largest.
    """
    trials: list[Trial] = []
    best, margin = validation.teacher, tolerance

    def attempt(student: Student, size: int) -> Trial:
        student.grow(size)
        model = student.model()
        trial = Trial(student.copy(), validation.score(model), len(model.to_bytes()))
        say(f"{size:,} bytes: {trial.scored}")
        return trial

    def doublings() -> Iterator[Trial]:
        while not (trials and _has_levelled(trials, validation, tolerance)):
            size = 2 * student.size if trials else least + _FIRST_STEP
            trials.append(attempt(student, size))
            yield trials[-1]

    def search(tried: Iterable[Trial], span: float) -> Trial | None:
        passes = (
            (t.student.size, bool((best.lead_over(t.scored) <= margin).all()), t)
            for t in tried
        )
        return smallest_size(passes, span)

    if (chosen := search(doublings(), span=1)) is None:
        # Simulated gains shrink by a factor of about 0.7 per doubling, so the remaining
        # gains sum to about the last two. Real gains halve, which leaves a third of
        # that.
        to_come = _recent_gain(trials) / (1 if validation.may_have_seen else 3)
        best, margin = trials[-1].scored, (tolerance - to_come).clip(0)
        chosen = search(trials, span=np.inf) or trials[-1]
    index = sum(trial.student.size < chosen.student.size for trial in trials)
    if index and _effort(chosen.student) <= 1:  # try an intermediate size
        smaller = trials[index - 1].student.copy()
        trials.insert(index, attempt(smaller, int(smaller.size * np.sqrt(2))))
        chosen = search([trials[index]], span=1) or chosen
    return chosen, trials


def _has_levelled(
    trials: list[Trial], validation: Validation, tolerance: np.ndarray
) -> bool:
    """Return whether the scores have plateaued, so that doubling should stop.

    A larger gain is required if fitting is slow, or if a rare class makes the scores
    noisy.
    """
    student, scored, n_bytes = trials[-1]
    if 2 * n_bytes < student.size or 2 * student.size > _LARGEST:
        return True
    if student.size < _LEAST_LEVEL_SIZE or len(trials) < 3:
        return False
    worthwhile = max(validation.slack, _effort(student))
    worthwhile -= 0 if validation.may_have_seen else 0.5
    is_level = _recent_gain(trials) <= worthwhile * tolerance
    return bool((is_level | (validation.teacher.lead_over(scored) <= tolerance)).all())


def _recent_gain(trials: list[Trial]) -> np.ndarray:
    """Return what the last two doublings gained in each metric."""
    return trials[-1].scored.lead_over(trials[-3:][0].scored).clip(0)


def _effort(student: Student) -> float:
    return student.size * student.source.answers.shape[1] / _MUCH_WORK
