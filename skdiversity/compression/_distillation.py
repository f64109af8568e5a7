"""One distillation run, from validated inputs to a student and its scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skdiversity._core.fitting import is_frozen
from skdiversity._core.labels import encode
from skdiversity._core.parallel import draw_seeds
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import take_rows
from skdiversity.compression._constraints import check_constraints, teacher_constraints
from skdiversity.compression._link import choose_power
from skdiversity.compression._student import Student, constant_model
from skdiversity.compression._teacher import fit_teacher, knows_targets
from skdiversity.compression._transfer_set import Source
from skdiversity.compression._validation import Validation
from skdiversity.members._shared import why_seen
from skdiversity.scoring._shared import Estimate
from skdiversity.tree import CompactModel
from skdiversity.tree._shared import Columns

_MUCH_DEPARTURE = 0.02
# Minimum rows per stored category; a rarer one could identify a person.
_LEAST_NAMED = 5


class CompressionPath(NamedTuple):
    """Students at increasing byte budgets, with their scores and fidelity."""

    max_bytes: list[int]
    models: list[CompactModel]
    metric_names: list[str]
    teacher_scores: list[Estimate]
    scores: list[list[Estimate]]
    teacher_may_have_seen: bool
    teacher: Any


@dataclass
class Run:
    """The inputs and state of a compression. ``held`` is the user's validation set."""

    estimator: Any
    rows: Rows
    held: Rows | None
    X_unlabeled: Any
    classes: np.ndarray | None
    monotonic_cst: Any
    link: str
    n_jobs: int | None
    say: Callable[[str], None]

    def __post_init__(self) -> None:
        rows = self.rows
        counted = rows.X
        if rows.weights is not None:
            counted = take_rows(counted, rows.counted)
        tables = [X for X in (counted, self.X_unlabeled) if X is not None]
        self.columns = Columns.from_data(rows.X).without_rare(tables, _LEAST_NAMED)
        self.signs = None
        if self.monotonic_cst is not None:
            self.signs = check_constraints(
                self.monotonic_cst, rows.X, self.columns, self.classes
            )
        if self.classes is None:
            self.codes = np.zeros(len(rows.y), np.intp)
            mean = np.average(rows.y, weights=rows.weights, keepdims=True)
        else:
            self.codes = encode(rows.y, self.classes, "y").astype(np.intp)
            mean = np.bincount(self.codes, rows.weights, len(self.classes))
            mean = mean / mean.sum()
        self.constant = constant_model(self.columns, self.classes, mean)

    def check_budget(self, max_bytes: int) -> None:
        """Raise an error if even a constant model exceeds the budget."""
        if max_bytes < (least := len(self.constant)):
            raise ValueError(
                f"max_bytes={max_bytes} is too small: a model without any tree takes "
                f"{least} bytes for this data. Pass at least {least}, and a few "
                "hundred more for a useful model."
            )

    def start(self, validation: Any, scoring: Any, random_state: Any) -> None:
        """Hold out a validation set, fit the teacher, and initialise the student."""
        teacher_seed, split_seed, seed, simulation_seed = draw_seeds(random_state, 4)
        self.teacher_seed = None if random_state is None else teacher_seed
        self.rng = np.random.default_rng(seed)
        training, held = self.rows, self.held
        if held is None:
            training, held = self.rows.split_by(validation, split_seed)
        source = self._source(training, None)
        self.may_have_seen = self._may_have_seen(source.teacher.estimator)
        power = None
        if self.classes is None:
            teacher, answers = source.teacher.estimator, source.answers[:, 0]
            power = choose_power(self.link, teacher, scoring, answers, self.rows.y)
        self.validation = Validation(
            scoring,
            held,
            source,
            training.y,
            power,
            self.may_have_seen,
            simulation_seed,
        )
        if self.held is None and not is_frozen(self.estimator):
            self._ask_about_held_out_rows()
        self.student = Student(source, self._signs(source), power, self.say)

    def learn_from_all_rows(self) -> None:
        """Refit the teacher and continue the student with the validation set added."""
        earlier, size = self.student.source, self.student.size
        source = self._source(self.rows, earlier)
        signs = self._signs(source)
        same = source.reads_as(earlier) and signs == self.student.signs
        if same and not source.is_constant:
            self.student.learn_from(source, keep_synthetic=is_frozen(self.estimator))
        else:
            self.student = Student(source, signs, self.student.power, self.say)
            self.student.grow(size)

    def model(self) -> CompactModel:
        """Return the current student, or the constant model if only that fits."""
        model = self.student.model()
        fits = len(model.to_bytes()) <= self.student.size
        return model if fits else CompactModel.from_bytes(self.constant)

    def path(self, sizes: list[int]) -> CompressionPath:
        """Grow the student through ascending sizes."""
        models, validation = [], self.validation
        for size in sizes:
            self.student.grow_to(size)
            models.append(self.model())
            self.say(f"{size:,} bytes: {models[-1].n_trees} trees")
        each = [validation.teacher, *map(validation.score, models)]
        teacher, *students = ([*one.scores, one.fidelity] for one in each)
        return CompressionPath(
            sizes,
            models,
            [*(metric.name for metric in validation.metrics), "fidelity"],
            teacher,
            students,
            self.may_have_seen,
            self.student.source.teacher.estimator,
        )

    def cautions(self) -> Iterator[str]:
        """Yield warnings about the student that do not concern its scores."""
        source = self.student.source
        if source.departure > _MUCH_DEPARTURE:
            yield (
                f"For {source.departure:.0%} of rows, the teacher's predict is not the "
                "most probable class, and a compact model cannot represent that "
                "decision rule. The student follows predict_proba, so apply your rule "
                "to its probabilities."
            )
        if self.classes is not None:
            counts = np.bincount(self.codes, self.rows.weights, len(self.classes))
            counts[source.answers.argmax(axis=1)] += 1
            if absent := self.classes[counts == 0].tolist():
                yield (
                    f"The data has no samples of the teacher's classes {absent[:10]}, "
                    "so the student may never predict them. Add some to X or "
                    "X_unlabeled."
                )

    def _signs(self, source: Source) -> dict[int, int]:
        return teacher_constraints(source) if self.signs is None else self.signs

    def _may_have_seen(self, teacher: Any) -> bool:
        """Return whether the teacher may have been trained on the validation set."""
        if not knows_targets(self.estimator):
            return False
        held = self.held
        return held is None or why_seen(teacher, held.X, held.y) is not None

    def _ask_about_held_out_rows(self) -> None:
        try:
            _ = self.validation.teacher.predictions
        except ValueError as error:
            raise ValueError(
                "The teacher was fitted without the validation set, and fails to "
                "predict on it. If that set contains a rare category, set the "
                "encoder's handle_unknown, or pass a fitted teacher in a "
                f"FrozenEstimator. It raised {error!r}"
            ) from error

    def _source(self, rows: Rows, earlier: Source | None) -> Source:
        if not is_frozen(self.estimator):
            self.say(f"Fitting the teacher on {len(rows.y):,} rows")
        teacher = fit_teacher(self.estimator, rows, self.classes, self.teacher_seed)
        self.say(f"Predicting with the teacher on {len(rows.y):,} real rows")
        return Source(
            teacher,
            rows,
            self.X_unlabeled,
            self.columns,
            self.rng,
            self.n_jobs,
            earlier,
        )
