"""Estimate how much score a student loses relative to its teacher.

The validation set gives an unbiased but noisy estimate. Synthetic rows, with labels
sampled from the teacher's predictions, give one that has low variance but assumes that
the teacher is right. We use the synthetic estimate, clipped to within one standard
error of the validation estimate.

If the teacher may have been trained on the validation set, its labels are not used.
That leaves only the synthetic estimate, which is the student's fidelity in the units of
the metric.

Outliers and very rare classes count in the reported scores, but not in the loss.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skdiversity._core.splitting import Rows
from skdiversity._core.validation import take_rows
from skdiversity._sklearn_compat import scorer_parts
from skdiversity._synthetic import draw_labels
from skdiversity.compression._link import (
    default_scoring,
    deviance,
    least_positive,
    scorer_power,
)
from skdiversity.compression._outliers import (
    answer_range,
    stray_classes,
    usual_range,
    within,
)
from skdiversity.compression._teacher import Teacher
from skdiversity.compression._transfer_set import Source
from skdiversity.scoring._shared import CLEAR, Estimate, Metric, get_metrics
from skdiversity.tree import CompactModel

_MAX_ROWS = 50_000
_SIMULATED_ROWS, _LABELS_A_ROW = 4000, 4
_OUTLIERS = 0.02  # the largest fraction of rows that may be excluded as outliers
# The assumed noise of a regressor whose errors are unknown, as a fraction of the
# standard deviation of its predictions.
_NOMINAL_NOISE = 0.3
# The fraction of a regressor's simulated loss that is taken to be real. The rest is the
# teacher's own noise.
_REAL_SHARE = 0.5
# Under a log link, a point is this share of the teacher's deviance or relative error.
# That error is taken to be at least _LEAST_ERROR of a constant prediction's.
_RELATIVE_POINT, _LEAST_ERROR = 0.05, 0.01
_UNKNOWN = Estimate(np.nan, np.empty(0))


@dataclass
class Scored:
    """A model's scores on the validation set and on simulated data, computed lazily."""

    model: CompactModel | Teacher
    validation: "Validation"

    def __str__(self) -> str:
        score = f"{self.validation.metrics[0].name} {self.scores[0].value:.4g}, "
        known = not self.validation.may_have_seen
        return score * known + f"fidelity {self.fidelity.value:.4g}"

    @cached_property
    def predictions(self) -> tuple[np.ndarray, Any]:
        return _predict(self.model, self.validation.rows.X)

    @cached_property
    def scores(self) -> list[Estimate]:
        """The scores to report: NaN where they could be inflated."""
        metrics = self.validation.metrics
        if self.validation.may_have_seen:
            return [_UNKNOWN] * len(metrics)
        return [metric.estimate(*self.predictions) for metric in metrics]

    @cached_property
    def fidelity(self) -> Estimate:
        """Accuracy or R² on the validation rows, against the teacher's predictions."""
        return self.validation.agreement.estimate(*self.predictions)

    @cached_property
    def measured(self) -> list[Estimate]:
        """The scores without the outliers."""
        if (usual := self.validation.usual).all():
            return self.scores
        return [m.estimate(*self.predictions, usual) for m in self.validation.metrics]

    @cached_property
    def simulated(self) -> list[Estimate]:
        X, repeats, metrics = self.validation.simulation
        y_score, winners = _predict(self.model, X)
        winners = None if winners is None else winners[repeats]
        return [metric.estimate(y_score[repeats], winners) for metric in metrics]

    def lead_over(self, other: "Scored") -> np.ndarray:
        """Return the score lost in each metric by replacing this model with another."""
        lead = _differences(self.simulated, other.simulated)[0]
        if not self.validation.may_have_seen:
            measured, error = self._measured_lead_over(other)
            lead = np.fmin(np.fmax(lead, measured - error), measured + error)
        elif self is not self.validation.teacher:
            lead = lead * self.validation.real_share
        return np.nan_to_num(lead)

    def lost_by(self, other: "Scored", limits: np.ndarray) -> np.ndarray:
        """Return the other model's loss in each metric, or 0 if not clearly too large.

        ``limits`` has the acceptable loss in each metric.
        """
        if self.validation.may_have_seen:
            lost = self.lead_over(other) * self.validation.real_share
            return np.where(lost > limits * self.validation.slack, lost, 0)
        if not (_differences(self.measured, other.measured)[0] > limits).any():
            return np.zeros(len(limits))
        lost, (measured, error) = self.lead_over(other), self._measured_lead_over(other)
        return np.where((lost > limits) & (measured > CLEAR * error), lost, 0)

    def _measured_lead_over(self, other: "Scored") -> tuple[np.ndarray, np.ndarray]:
        measured, error = _differences(self.measured, other.measured)
        simulated_error = _differences(self.simulated, other.simulated)[1]
        # Two models can agree on a few rows by chance, which underestimates the error.
        ratio = len(self.validation.simulation[1]) / len(self.validation.rows.y)
        return measured, np.fmax(error, simulated_error * np.sqrt(ratio))


class Validation:
    """Score models on a validation set that the student is not fitted on.

    ``y`` is the training target, which is used to identify outliers. ``power`` is the
    Tweedie power of a student with a log link, or None.
    """

    def __init__(
        self,
        scoring: Any,
        rows: Rows,
        source: Source,
        y: np.ndarray,
        power: float | None,
        may_have_seen: bool,
        seed: int,
    ) -> None:
        if scoring is None and power is not None:
            scoring = default_scoring(power, source.answers)
        self.power = power
        self.scoring, self.source, self.may_have_seen = scoring, source, may_have_seen
        self.rng = np.random.default_rng(seed)
        if len(rows.y) > _MAX_ROWS:
            rows = rows.take(np.sort(self.rng.permutation(len(rows.y))[:_MAX_ROWS]))
        self.rows, self.classes = rows, source.teacher.classes
        self.metrics = get_metrics(
            scoring, rows.y, self.classes, sample_weight=rows.weights, X=rows.X
        )
        self.teacher = self.score(source.teacher)
        if self.classes is None:
            y = np.append(y, rows.y)
            most = max(2, int(_OUTLIERS * len(y)))
            self.y_limits = usual_range(y, most)
            self.limits = answer_range(source.answers[:, 0], y, most)
            self.real_share = _REAL_SHARE
        else:
            self.usual_classes = self.classes[~stray_classes(source.answers)]
            self.real_share = 1.0

    def score(self, model: CompactModel | Teacher) -> Scored:
        """Return a model's scores, which are computed on first access."""
        return Scored(model, self)

    @cached_property
    def agreement(self) -> Metric:
        """The metric that treats the teacher's predictions as the ground truth."""
        values, winners = self.teacher.predictions
        name, y = "r2", values
        if self.classes is not None:
            name, y = "accuracy", self.classes[winners]
        return get_metrics(name, y, self.classes, sample_weight=self.rows.weights)[0]

    @cached_property
    def usual(self) -> np.ndarray:
        """Mask of the validation rows that are not outliers or in very rare classes."""
        y, values = self.rows.y, self.teacher.predictions[0]
        if self.classes is None:
            most = max(2, int(_OUTLIERS * len(y)))
            usual = within(y, self.y_limits) & within(values, self.limits)
            usual &= within(values, usual_range(values, most))
        else:
            known = set(self.usual_classes.tolist())
            usual = np.array([label in known for label in y.tolist()])
        return usual if 2 * usual.sum() > len(y) else np.full(len(y), True)

    @cached_property
    def points(self) -> np.ndarray:
        """One point of each metric: 1% of the teacher's or a constant model's score.

        That is about 0.01 for accuracy or AUC, and 0.01 of R² for squared error. A
        deviance or a relative error can double within that, so its point is smaller.
        """
        if self.may_have_seen:
            scores, (X, repeats, metrics) = self.teacher.simulated, self.simulation
            answers = _predict(self.source.teacher, X)[0]
            usual = np.full(len(repeats), True)
        else:
            scores, metrics, usual = self.teacher.measured, self.metrics, self.usual
            answers = self.teacher.predictions[0][usual]
        mean = np.repeat(answers.mean(axis=0, keepdims=True), len(usual), axis=0)
        constant = [metric(mean, rows=usual) for metric in metrics]
        sizes = np.nan_to_num(np.abs(constant), posinf=0)
        points = np.fmax(np.abs([score.value for score in scores]), sizes) / 100
        for i, metric in enumerate(metrics if self.power else ()):
            if scorer_power(metric.scorer) and (parts := scorer_parts(metric.scorer)):
                best = max(parts[1], 0)  # 1 for D², and 0 for a negated error
                null, own = best - constant[i], best - scores[i].value
                error = np.fmax(own, _LEAST_ERROR * null)
                points[i] = np.fmin(np.fmax(null, own) / 100, _RELATIVE_POINT * error)
        return points

    @cached_property
    def slack(self) -> float:
        """The factor, at least 1, by which rare classes make scores less certain.

        If a class has few rows, matching the teacher more closely only fits its noise.
        The factor is the variance of balanced accuracy relative to that with balanced
        classes, capped at its standard error in half points.
        """
        if self.classes is None:
            return 1.0
        answers = self.source.answers
        counts = answers.sum(axis=0)[~stray_classes(answers)].clip(1)
        imbalance = counts.mean() * np.mean(1 / counts)
        error = 0.5 * np.sqrt(np.sum(1 / counts)) / len(counts)
        return float(np.clip(error / 0.005, 1, imbalance))

    @cached_property
    def simulation(self) -> tuple[Any, np.ndarray, list[Metric]]:
        """Synthetic rows, a row index per sampled label, and metrics on the labels."""
        source, rng, classes = self.source, self.rng, self.classes
        X = source.draw_usual(min(_SIMULATED_ROWS, 10 * source.n_rows), rng)
        answers = source.ask(X)
        sound = np.isfinite(answers).all(axis=1)
        if classes is None:
            # Also exclude predictions at the limits, to which the source clipped them.
            sound &= within(answers[:, 0], self.limits) & ~np.isin(
                answers[:, 0], source.limits
            )
        if not sound.all():
            X, answers = take_rows(X, np.flatnonzero(sound)), answers[sound]
        repeats = np.repeat(np.arange(len(answers)), _LABELS_A_ROW)
        if classes is None:
            y = self._simulated_targets(answers[repeats, 0])
        else:
            _, codes, counts = draw_labels(answers, _LABELS_A_ROW, rng)
            codes = np.repeat(codes, counts)
            usual = ~stray_classes(source.answers)[codes]
            y, repeats = classes[codes[usual]], repeats[usual]
        metrics = get_metrics(self.scoring, y, classes, X=take_rows(X, repeats))
        return X, repeats, metrics

    def _simulated_targets(self, values: np.ndarray) -> np.ndarray:
        """Add the teacher's residuals with both signs, and clip from below."""
        count, least = len(values) // 2, values.min()
        if self.power is not None:
            return self._simulated_positive_targets(values, self.power)
        if self.may_have_seen:
            errors = self.rng.normal(0, _NOMINAL_NOISE * values.std(), count)
        else:
            y, predicted = self.rows.y, self.teacher.predictions[0]
            errors = self.rng.choice((y - predicted)[self.usual], count)
            least = min(least, y[self.usual].min())
        return (values + np.outer(errors, [1, -1]).ravel()).clip(least, None)

    def _simulated_positive_targets(self, values: np.ndarray, power: float) -> Any:
        """Add errors of variance φ·value^power, where φ is the teacher's deviance.

        On the teacher's training set φ is underestimated, which is conservative.
        """
        floor, usual = least_positive(self.source.answers), self.usual
        values, y = values.clip(floor), self.rows.y[usual]
        null = deviance(values, np.full(len(values), values.mean()), power, floor)
        dispersion = deviance(y, self.teacher.predictions[0][usual], power, floor)
        spread = np.sqrt(max(dispersion, _LEAST_ERROR * null))
        errors = np.outer(self.rng.normal(0, spread, len(values) // 2), [1, -1]).ravel()
        return values * (1 + (errors * values ** (power / 2 - 1)).clip(-0.95, 0.95))


def _predict(model: CompactModel | Teacher, X: Any) -> tuple[np.ndarray, Any]:
    """Return a Metric's input: probabilities and class indices, or values and None."""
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
