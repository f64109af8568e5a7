"""How much a student loses, in the user's metric.

Validation rows give an estimate that is fair but noisy. Synthetic rows, with labels
drawn from the teacher's answers, give one that is steady but takes the teacher at its
word. The loss is taken to be the second, kept within a standard error of the first.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skdiversity._core.splitting import Rows
from skdiversity._core.validation import count_rows, take_rows
from skdiversity.compression._source import Source
from skdiversity.compression._teacher import Teacher
from skdiversity.scoring._metric import Estimate, Metric, get_metrics
from skdiversity.tree._compact import CompactModel

_MAX_ROWS = 50_000
_SIMULATED_ROWS, _LABELS_A_ROW = 4000, 4
# Of a regressor's simulated loss: the rest is the teacher's own noise.
_REAL_SHARE = 0.5


class Loss(NamedTuple):
    """One model's score less another's, for each metric."""

    measured: np.ndarray
    error: np.ndarray
    simulated: np.ndarray

    @property
    def estimate(self) -> np.ndarray:
        low, high = self.measured - self.error, self.measured + self.error
        return np.nan_to_num(np.fmin(np.fmax(self.simulated, low), high))


@dataclass
class Scored:
    """A model's scores on the validation rows and, when asked, on simulated ones."""

    model: CompactModel | Teacher
    validation: "Validation"

    @cached_property
    def predictions(self) -> tuple[np.ndarray, Any]:
        return _predict(self.model, self.validation.rows.X)

    @cached_property
    def scores(self) -> list[Estimate]:
        return [
            metric.estimate(*self.predictions) for metric in self.validation.metrics
        ]

    @cached_property
    def simulated(self) -> list[Estimate]:
        X, repeats, metrics = self.validation.simulation
        y_score, winners = _predict(self.model, X)
        winners = None if winners is None else winners[repeats]
        return [metric.estimate(y_score[repeats], winners) for metric in metrics]

    def lead_over(self, other: "Scored") -> Loss:
        """Return what is lost by taking the other model in place of this one."""
        measured, error = _differences(self.scores, other.scores)
        simulated, simulated_error = _differences(self.simulated, other.simulated)
        # A few rows on which two models happen to agree do not show them to be equal.
        ratio = len(self.validation.simulation[1]) / len(self.validation.rows.y)
        return Loss(
            measured, np.fmax(error, simulated_error * np.sqrt(ratio)), simulated
        )

    def simulated_lead_over(self, other: "Scored") -> np.ndarray:
        """Return the same without the validation rows, which the teacher may know."""
        lead = _differences(self.simulated, other.simulated)[0]
        regresses = self.validation.source.teacher.classes is None
        return np.nan_to_num(lead * (_REAL_SHARE if regresses else 1))

    def lost_by(
        self, other: "Scored", limits: np.ndarray, inflated: bool
    ) -> np.ndarray:
        """Return the other's loss in each metric where it clearly passes the limit.

        Elsewhere it is 0. If this score may be ``inflated``, simulation must agree.
        """
        measured, _ = _differences(self.scores, other.scores)
        if not (measured > limits).any():
            return np.zeros(len(limits))
        loss = self.lead_over(other)
        lost = loss.estimate
        if inflated:
            lost = np.fmin(self.simulated_lead_over(other), measured)
        return np.where((lost > limits) & (measured > 2 * loss.error), lost, 0)


class Validation:
    """Scores models on rows that the student does not learn from."""

    def __init__(
        self,
        scoring: Any,
        rows: Rows,
        source: Source,
        constant: CompactModel,
        seed: int,
    ) -> None:
        self.scoring, self.source = scoring, source
        self.rng = np.random.default_rng(seed)
        if len(rows.y) > _MAX_ROWS:
            rows = rows.take(np.sort(self.rng.permutation(len(rows.y))[:_MAX_ROWS]))
        self.rows, classes = rows, source.teacher.classes
        self.metrics = get_metrics(
            scoring, rows.y, classes, sample_weight=rows.weights, X=rows.X
        )
        self.teacher, self.constant = self.score(source.teacher), self.score(constant)

    def score(self, model: CompactModel | Teacher) -> Scored:
        """Return a model's scores, which are worked out when they are read."""
        return Scored(model, self)

    @cached_property
    def points(self) -> np.ndarray:
        """A point of each metric: a hundredth of the teacher's or a constant's score.

        That is about 0.01 for accuracy or AUC, and 0.01 of R² for squared error.
        """
        teacher = np.array([score.value for score in self.teacher.scores])
        constant = [metric(*self.constant.predictions) for metric in self.metrics]
        sizes = np.nan_to_num(np.abs(constant), posinf=0)
        return np.fmax(np.abs(teacher), sizes) / 100

    @cached_property
    def simulation(self) -> tuple[Any, np.ndarray, list[Metric]]:
        """Synthetic rows, their positions repeated, and metrics on labels for those."""
        source, rng = self.source, self.rng
        X = source.draw_usual(min(_SIMULATED_ROWS, 10 * source.n_rows), rng)
        answers, classes = source.ask(X), source.teacher.classes
        repeats = np.flatnonzero(np.isfinite(answers).all(axis=1))
        if len(repeats) < count_rows(X):
            X, answers = take_rows(X, repeats), answers[repeats]
        repeats = np.repeat(np.arange(len(answers)), _LABELS_A_ROW)
        if classes is None:
            # The teacher's errors, as often up as down, within the range of y.
            errors = rng.choice(
                self.rows.y - self.teacher.predictions[0], len(repeats) // 2
            )
            y = answers[repeats, 0] + np.outer(errors, [1, -1]).ravel()
            y = y.clip(min(self.rows.y.min(), answers.min()), None)
        else:
            turns = np.tile(np.arange(_LABELS_A_ROW), len(answers))
            draws = (rng.random(len(answers))[repeats] + turns) / _LABELS_A_ROW
            codes = (answers.cumsum(axis=1)[repeats, :-1] < draws[:, None]).sum(axis=1)
            y = classes[codes]
        metrics = get_metrics(self.scoring, y, classes, X=take_rows(X, repeats))
        return X, repeats, metrics


def _predict(model: CompactModel | Teacher, X: Any) -> tuple[np.ndarray, Any]:
    """Return what a Metric takes: probabilities and winners, or values and None."""
    if isinstance(model, Teacher):
        answers = model.checked_answers(X)
        return (
            (answers[:, 0], None)
            if model.classes is None
            else (answers, model.winners(X))
        )
    if not hasattr(model, "classes_"):
        return model.predict(X), None
    scores = model.decision_function(X)
    winners = (
        (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
    )
    return model.predict_proba(X), winners


def _differences(first: list[Estimate], second: list[Estimate]) -> np.ndarray:
    """Return the differences, and their standard errors."""
    differences = [a - b for a, b in zip(first, second, strict=True)]
    return np.array([(d.value, d.standard_error) for d in differences]).T
