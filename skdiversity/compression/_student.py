"""The student during training, which gets more synthetic rows as its budget grows."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from skdiversity._core.memory import check_fits
from skdiversity.compression._link import least_positive
from skdiversity.compression._transfer_set import Source
from skdiversity.tree import CompactModel
from skdiversity.tree._shared import (
    Booster,
    Candidates,
    Columns,
    LogLoss,
    SquaredLoss,
    Tree,
    TweedieLoss,
    write_model,
)

_REAL_WEIGHT = 3.0  # mean weight of a real row, relative to a synthetic one
_ROWS = 800  # synthetic rows per square root of the budget in bytes
_MANY_CLASSES = 30  # time per row grows with the classes, so above this use fewer rows
_PASSES = 2
_LEAST_VARIANCE = 0.01  # under a log link, of targets whose mean is 1
_SMOOTHING = 1e-5  # keeps the logit of a certain teacher finite
_NAMES_SHARE = 0.04  # column names are stored if they fit in this fraction of the file
_LARGEST_USEFUL = 2**22  # bytes


def constant_model(
    columns: Columns, classes: np.ndarray | None, mean: np.ndarray
) -> bytes:
    """Return the file of a model that predicts the class frequencies or the mean."""
    if classes is not None:
        logits = np.log(mean.clip(_SMOOTHING))
        mean = np.diff(logits) if len(mean) == 2 else logits - logits.mean()
    return write_model(columns, [], mean, classes, names=False)


class Student:
    """Fit trees to the teacher's predictions, within a budget of ``size`` bytes.

    ``signs`` are the monotone constraints, by column of X. If ``power`` is not None,
    the student uses a log link and the Tweedie deviance with that power.
    """

    def __init__(
        self,
        source: Source,
        signs: dict[int, int],
        power: float | None,
        say: Callable[[str], None],
    ) -> None:
        self.signs, self.power, self.say, self.size = signs, power, say, 0
        n_features, n_outputs = source.values.shape[1], source.answers.shape[1]
        # Keep a histogram small enough for the CPU cache.
        max_bins = int(np.clip(2**16 // (n_features * n_outputs), 24, 255))
        self.candidates = Candidates(
            source.columns,
            source.values,
            max_bins,
            source.missing.stand_ins,
            np.array([signs.get(j, 0) for j in source.columns.read], np.intp),
        )
        self.centre, self.unit = 0.0, 1.0
        if power is not None:
            self.floor = least_positive(source.answers)
            self.floor = (
                min(self.floor, source.lowest) if source.lowest > 0 else self.floor
            )
            self.centre = float(np.log(source.answers.clip(self.floor).mean()))
        elif source.teacher.classes is None:
            self.centre = float(
                np.average(source.answers[:, 0], weights=source.weights)
            )
            spread = np.abs(source.answers - self.centre).mean() or 1
            self.unit = 2.0 ** np.round(np.log2(spread))  # steps stay on their grid
        self.booster = Booster(self.candidates)
        self.parts: list[tuple[np.ndarray, np.ndarray]] = []  # real rows come first
        self.learn_from(source, keep_synthetic=False)

    def learn_from(self, source: Source, keep_synthetic: bool) -> None:
        """Switch to another source's real rows, optionally keeping synthetic ones."""
        real = (
            self.candidates.bin(source.values),
            self._targets(source, source.answers),
        )
        self.parts = [real, *(self.parts[1:] if keep_synthetic else [])]
        self.source, self._stale = source, True

    def grow(self, size: int, share: float = 0.6) -> None:
        """Grow every tree once, to ``size`` bytes, on a ``share`` of synthetic rows."""
        self.size = size
        self._add_rows(int(share * self._rows_due()))
        if not self.source.is_constant:
            self.booster.grow(min(size, _LARGEST_USEFUL), self._write)

    def grow_to(self, size: int) -> None:
        """Grow the trees to ``size`` bytes, then run one pass of backfitting."""
        for number in 1, 2:
            self.say(f"Growing trees to {size:,} bytes, pass {number} of 2")
            self.grow(size)

    def polish(self) -> None:
        """Backfit the trees at their current size, on all the synthetic rows."""
        for number in range(1, _PASSES + 1):
            self.say(f"Backfitting the trees, pass {number} of {_PASSES}")
            self.grow(self.size, share=1.0)

    def model(self) -> CompactModel:
        """Return the current model, which fits in ``size`` unless it has no trees."""
        self._add_rows(0)
        return CompactModel.from_bytes(self.booster.finish(self.size, self._write))

    def copy(self) -> "Student":
        """Return a copy that can continue training independently."""
        twin = copy.copy(self)
        twin.booster, twin._stale = self.booster.without_rows(), True
        return twin

    def _rows_due(self) -> float:
        """Return the number of synthetic rows to use, which grows with the budget."""
        n_real, n_features = self.source.values.shape
        wanted = _ROWS * np.sqrt(self.size) * min(1, np.sqrt(30 / n_features))
        wanted *= min(1, _MANY_CLASSES / self.source.answers.shape[1]) ** 1.5
        return min(wanted, n_real * min(n_real, 400), 500_000)

    def _add_rows(self, n_synthetic: int) -> None:
        source = self.source
        lacking = n_synthetic - sum(len(bins) for bins, _ in self.parts[1:])
        if lacking > n_synthetic // 20:
            shape = (source.n_rows + n_synthetic, source.answers.shape[1])
            check_fits(shape, 32, "The table of targets", "Compress on fewer rows.")
            self.say(f"Predicting with the teacher on {lacking:,} synthetic rows")
            self.parts = self.parts + [
                (self.candidates.bin(values), self._targets(source, answers))
                for values, answers in source.draw(lacking)
            ]
        elif not self._stale:
            return
        bins, targets = map(np.concatenate, zip(*self.parts, strict=True))
        weights = np.ones(len(bins), np.float32)
        weights[: source.n_rows] = _REAL_WEIGHT * source.weights
        loss: Any = SquaredLoss if source.teacher.classes is None else LogLoss
        if self.power is not None:
            # Gains scale with the targets' variance, so keep them above the minimum
            # gain.
            weights *= max(1, _LEAST_VARIANCE / (self.parts[0][1].var() or 1))
            loss = partial(TweedieLoss, power=self.power)
        self.booster.use_rows(bins, loss(targets, weights))
        self._stale = False

    def _targets(self, source: Source, answers: np.ndarray) -> np.ndarray:
        if self.power is not None:
            return answers.clip(self.floor) / np.exp(self.centre)
        if source.teacher.classes is None:
            return ((answers - self.centre) / self.unit).astype(np.float32)
        answers = answers.clip(0) + _SMOOTHING
        answers /= answers.sum(axis=1, keepdims=True)
        return answers[:, answers.shape[1] == 2 :].astype(np.float32)

    def _write(self, trees: list[Tree], bias: np.ndarray) -> bytes:
        source, classes = self.source, self.source.teacher.classes
        letters = sum(len(column.name or "") for column in source.columns.read.values())
        positive = classes is None and source.lowest >= 0
        return write_model(
            source.columns,
            [tree._replace(step=tree.step * self.unit) for tree in trees],
            bias * self.unit + self.centre,
            classes,
            cutoff=source.cutoff,
            bounds=(source.lowest, np.inf) if positive else None,
            names=letters <= _NAMES_SHARE * self.size,
            log_link=self.power is not None,
        )
