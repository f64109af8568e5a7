"""``max_bytes="auto"``: the smallest student that is as good as the teacher."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skdiversity.compression._student import Student
from skdiversity.compression._validation import Scored, Validation

_FIRST_STEP, _LARGEST = 128, 2**20  # bytes
_LEAST_LEVEL_SIZE = 2048  # below this, a student that stops gaining may yet start again
# Bytes times outputs, to which time is proportional. More work must gain more.
_MUCH_WORK = 2**18


class Trial(NamedTuple):
    """A student of one size, which can go on from there, and its scores."""

    student: Student
    scored: Scored
    n_bytes: int


def choose_size(
    student: Student,
    validation: Validation,
    least: int,
    tolerance: np.ndarray,
    say: Callable[[str], None],
) -> tuple[Trial, list[Trial]]:
    """Double the student until it is within tolerance; return the choice and all tried.

    It may never be, as the teacher may be beyond trees. So the search also ends when
    doubling stops paying, and the largest student then stands in for the teacher. To
    pay, it must gain more if it takes long, or if a rare class makes the scores noisy.
    """
    may_have_seen = validation.may_have_seen

    def attempt(student: Student, size: int) -> Trial:
        student.grow(size)
        model = student.model()
        trial = Trial(student.copy(), validation.score(model), len(model.to_bytes()))
        say(f"{size:,} bytes: {trial.scored}")
        return trial

    def is_within(trial: Trial, best: Scored, margin: np.ndarray) -> bool:
        return bool((best.lead_over(trial.scored) <= margin).all())

    trials = [attempt(student, least + _FIRST_STEP)]
    best, margin = validation.teacher, tolerance
    while not is_within(trials[-1], best, margin):
        size, last = student.size, trials[-1].scored
        is_full = 2 * trials[-1].n_bytes < size or 2 * size > _LARGEST
        if is_full or (size >= _LEAST_LEVEL_SIZE and len(trials) > 2):
            # Simulated gains fall by about 0.7 with each doubling, so those to come add
            # up to the last two. Real ones halve, which leaves a third of that.
            to_come = last.lead_over(trials[-3:][0].scored).clip(0)
            worthwhile = max(validation.slack, _effort(student))
            worthwhile -= 0 if may_have_seen else 0.5
            level = to_come <= worthwhile * tolerance
            if is_full or (level | (best.lead_over(last) <= tolerance)).all():
                to_come /= 1 if may_have_seen else 3
                best, margin = last, (tolerance - to_come).clip(0)
                break
        trials.append(attempt(student, 2 * size))

    # Counting from the largest, so that one lucky size is not taken.
    index = len(trials) - 1
    while index and is_within(trials[index - 1], best, margin):
        index -= 1
    if index and _effort(trials[index].student) <= 1:
        smaller = trials[index - 1].student.copy()
        trials.insert(index, attempt(smaller, int(smaller.size * np.sqrt(2))))
        index += not is_within(trials[index], best, margin)
    return trials[index], trials


def _effort(student: Student) -> float:
    return student.size * student.source.answers.shape[1] / _MUCH_WORK
