"""Compute diversity measures incrementally over chunks of data."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.labels import as_classes, keys, show_labels
from skdiversity._core.storage import Versioned
from skdiversity._predictions import (
    Answers,
    check_seen,
    join_seen,
    name_order,
    read_answers,
)
from skdiversity.metrics._measure import (
    FORMULAS,
    MEASURES,
    REGISTRY,
    Measure,
    check_truth,
    check_undefined,
    formula_for,
    get_measure,
    table_for,
)
from skdiversity.metrics._statistics import Overlap, Statistic, add_rows

# Chunks with at least this many rows are also validated on their own, so that valid
# chunks cannot hide an invalid one.
_TELLING_ROWS = 20


class DiversityAccumulator(Versioned):
    """Compute several measures in one pass over chunks of data.

    The accumulator stores running sums, so its memory use does not grow with the number
    of samples. Accumulators that were updated separately, even in other processes, can
    be merged. A call that raises an error leaves the accumulator unchanged.

    Parameters
    ----------
    measures : iterable of str or callable, default=None
        The built-in measures to compute. They must be all on labels, all on
        probabilities, or all for regression. The default is every classification
        measure that the first chunk supports, except ``label_mutual_information``,
        which stores the encoded rows until they take more memory than its
        ``(n_members * n_classes) ** 2`` sums. Listing only the measures that you need
        saves time and memory. For regressors, list the measures or pass
        ``REGRESSION_MEASURES``.
    labels : array-like of shape (n_classes,), default=None
        All the labels that the members can predict; see :ref:`measure_input`. By
        default, any chunk may introduce new labels.
    n_jobs : int, default=None
        Number of threads. The results do not depend on it.

    Attributes
    ----------
    measures : tuple of str or None
        The names of the requested measures.
    n_samples_seen_ : int
        The number of samples seen so far, excluding chunks whose weights are all zero.

    References
    ----------
    The running sums are our own design. Each measure documents its own source.

    Examples
    --------
    >>> from skdiversity.metrics import DiversityAccumulator
    >>> first = DiversityAccumulator().update([1, 1], [[1, 1], [1, 0]])
    >>> second = DiversityAccumulator().update([0, 0], [[0, 0], [1, 1]])
    >>> first.merge(second).result("disagreement")
    0.25
    """

    def __init__(
        self,
        measures: Iterable[str | Callable[..., Any] | Measure] | None = None,
        *,
        labels: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.measures = None if measures is None else _as_names(measures)
        self.labels = None if labels is None else as_classes(labels).copy()
        self.n_jobs = n_jobs
        # Never changed in place, so accumulators can share its arrays.
        self._state: dict[str, Any] = {}

    def _migrate(self, found: int) -> None:
        if found < 2 and self._state:
            self._state = {"masked": False} | self._state
        if found < 3 and self._state:
            self._state = {"members": None} | self._state

    @property
    def n_samples_seen_(self) -> int:
        return self._state.get("n_samples", 0)

    def update(
        self,
        y_true: ArrayLike | None,
        y_pred: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
    ) -> DiversityAccumulator:
        """Add a chunk of samples. Empty chunks and chunks of zero weight are ignored.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,) or None
            True labels or targets. May be None if none of the measures uses them.
        y_pred : array-like of shape (n_samples, n_members)
            The label or value predicted by each member. Class probabilities, or
            multiple outputs, go on a third axis. Members are matched between chunks by
            name for a DataFrame or a dict, and otherwise by position.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights, which must be on the same scale in every chunk.
        mask : array-like of bool of shape (n_samples, n_members) or "notna", \
                default=None
            True where a member made a prediction; see :ref:`abstention`. Pass it with
            every chunk or with none. A fully masked chunk is ignored.

        Returns
        -------
        DiversityAccumulator
            This accumulator.
        """
        names = self.measures or self._state.get("measures")
        answers = read_answers(
            y_true,
            y_pred,
            mask=mask,
            labels=self.labels,
            regression=names is not None and REGISTRY[names[0]].output == "regression",
            sample_weight=sample_weight,
        )
        answers = _in_order(answers, self._state.get("members"))
        outputs, answered = answers.values, answers.mask
        if _adds_nothing(y_true, outputs, sample_weight, answered):
            return self
        if names is None:
            names = _allowed(y_true is not None, proba=outputs.ndim == 3)
        for name in names:
            check_truth(REGISTRY[name], y_true)
        first = REGISTRY[names[0]]
        rows = table_for(first, y_true, answers, None, sample_weight, None)
        self._check_alike(outputs.shape[1:], masked := answered is not None)
        statistics = [kind(outputs.shape[1]) for kind in _kinds(names, masked).values()]
        add_rows(rows, statistics, self.n_jobs)
        rows.check_spelling()
        seen = rows.seen()
        if len(outputs) >= _TELLING_ROWS and self.labels is None:
            check_seen(seen, None)
        return self._absorb(
            {
                "measures": names,
                "shape": outputs.shape[1:],
                "members": answers.names and [str(name) for name in answers.names],
                "masked": masked,
                "n_samples": len(outputs),
                "seen": seen,
                "sums": {sums.name: sums.sums for sums in statistics},
            }
        )

    def merge(self, other: DiversityAccumulator) -> DiversityAccumulator:
        """Add the samples seen by another accumulator, which is left unchanged.

        Parameters
        ----------
        other : DiversityAccumulator
            An accumulator with the same members, measures and ``labels``.

        Returns
        -------
        DiversityAccumulator
            This accumulator.
        """
        if not isinstance(other, DiversityAccumulator):
            raise TypeError(
                f"Expected a DiversityAccumulator; got {type(other).__name__}."
            )
        if not other._state:
            return self
        mine, theirs = (
            self.measures or self._state.get("measures"),
            other._state["measures"],
        )
        # An older release's default lacks these measures, so the merged result will
        # too.
        newer = {"krippendorff_alpha", "effective_members"}
        spare = set() if self.measures or other.measures else newer
        if mine is not None and (set(mine) ^ set(theirs)) - spare:
            raise ValueError(
                f"Only one of the accumulators has {sorted(set(mine) ^ set(theirs))}. "
                "Create both with the same measures."
            )
        if self.labels is not None and (
            other.labels is None or keys(self.labels) != keys(other.labels)
        ):
            raise ValueError(
                "The accumulators differ in labels. Create both with the same labels."
            )
        self._check_alike(other._state["shape"], other._state["masked"])
        members = self._state.get("members"), other._state["members"]
        if all(members) and members[0] != members[1]:
            raise ValueError(
                f"The accumulators have the members {show_labels(members[0])} and "
                f"{show_labels(members[1])}. Give both the same columns, in the same "
                "order."
            )
        return self._absorb(other._state)

    def result(
        self,
        measure: str | Callable[..., Any] | Measure,
        *,
        undefined: str = "convention",
    ) -> float:
        """Compute a measure over all the samples seen so far.

        Parameters
        ----------
        measure : str or callable
            One of the accumulated measures, by name or function.
        undefined : {"convention", "nan"}, default="convention"
            What to return where the measure is undefined: the value listed in
            :ref:`undefined_values`, or NaN.

        Returns
        -------
        float
            The value that the measure's function returns for all the samples at once.
        """
        name, state = _name(measure), self._state
        check_undefined(undefined)
        if not state:
            raise ValueError("The accumulator has no rows yet. Call update first.")
        if name not in state["measures"]:
            raise ValueError(
                f"{name} was not accumulated, only {', '.join(state['measures'])}. "
                f"Create the accumulator with {name!r} in measures=, and pass the "
                "input that it needs."
            )
        formula = formula_for(name, state["masked"])
        sums = formula.statistic(
            state["shape"][0], state["sums"][formula.statistic.name]
        )
        if state["masked"] and formula.pairwise:
            sums.overlap = state["sums"][Overlap.name]["rows"]
        return formula.value(sums, undefined, self.n_jobs)

    def _check_alike(self, shape: tuple[int, ...], masked: bool) -> None:
        if masked != self._state.get("masked", masked):
            raise ValueError(
                "Some chunks were passed with mask= and some without, and their sums "
                'cannot be combined. Pass a mask, or mask="notna", with every chunk.'
            )
        if shape != self._state.get("shape", shape):
            raise ValueError(
                f"These rows have outputs of shape {shape}, and earlier rows "
                f"{self._state['shape']}. Pass the same members in every chunk."
            )

    def _absorb(self, new: dict[str, Any]) -> DiversityAccumulator:
        old = self._state
        seen = join_seen([old["seen"], new["seen"]]) if old else new["seen"]
        check_seen(seen, self.labels)
        if old:
            names = tuple(name for name in old["measures"] if name in new["measures"])
            sums = {
                name: kind(old["shape"][0], old["sums"][name]).merged(new["sums"][name])
                for name, kind in _kinds(names, old["masked"]).items()
            }
            n_samples = old["n_samples"] + new["n_samples"]
            new = old | {
                "measures": names,
                "n_samples": n_samples,
                "seen": seen,
                "sums": sums,
            }
        self._state = new
        return self


def _in_order(answers: Answers, members: list[str] | None) -> Answers:
    """Put a chunk's named members in the order of the first chunk's."""
    if answers.names is None or members is None:
        return answers
    order = name_order([str(name) for name in answers.names], members, "y_pred")
    if order == sorted(order):
        return answers
    mask = None if answers.mask is None else answers.mask[:, order]
    return replace(answers, values=answers.values[:, order], mask=mask, names=members)


def _name(measure: Any) -> str:
    found = get_measure(measure)
    if found.key is found:
        raise ValueError(
            f"{found.name} is a custom function, which needs all the rows at once and "
            "cannot be accumulated. Call it on the whole of y_pred."
        )
    return found.name


def _as_names(measures: Any) -> tuple[str, ...]:
    if isinstance(measures, str) or callable(measures):
        measures = [measures]
    names = tuple(dict.fromkeys(map(_name, measures)))
    if len({REGISTRY[name].output.replace("oracle", "label") for name in names}) != 1:
        raise ValueError(
            "measures must name at least one measure, and be all on labels, all on "
            f"probabilities or all for regression; got {list(names)}. Use one "
            "accumulator for each kind."
        )
    return names


def _allowed(has_truth: bool, proba: bool) -> tuple[str, ...]:
    return tuple(
        name
        for name, entry in MEASURES.items()
        if (entry.output == "proba") == proba
        and (has_truth or not entry.needs_y_true)
        and not FORMULAS[name][1].statistic.keeps_rows
    )


def _kinds(names: Iterable[str], masked: bool) -> dict[str, type[Statistic]]:
    formulas = [formula_for(name, masked) for name in names]
    kinds = [formula.statistic for formula in formulas]
    if masked and any(formula.pairwise for formula in formulas):
        kinds.append(Overlap)
    return {kind.name: kind for kind in kinds}


def _adds_nothing(
    y_true: Any, outputs: np.ndarray, sample_weight: Any, mask: Any
) -> bool:
    rows = outputs.shape[:1]
    if any(
        np.shape(given)[:1] != rows
        for given in (y_true, sample_weight)
        if given is not None
    ):
        return False
    if mask is not None and not mask.any():
        return True
    return rows == (0,) or (
        sample_weight is not None and bool((np.asarray(sample_weight) == 0).all())
    )
