"""The ``Measure`` class, the registry, and evaluation of built-in and custom ones."""

from __future__ import annotations

import copyreg
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, update_wrapper
from itertools import combinations, combinations_with_replacement
from numbers import Real
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.docs import shared_docs
from skdiversity._core.memory import check_fits
from skdiversity._core.validation import check_flag, check_option, check_weights
from skdiversity._predictions import (
    Predictions,
    Table,
    by_name,
    either_task_error,
    has_fractions,
    look_like_values,
    read_answers,
)
from skdiversity.metrics._dissent import alpha_on_scale, read_at_level
from skdiversity.metrics._statistics import (
    FEWER_MEMBERS,
    ByRow,
    Formula,
    RightCounts,
    Statistic,
    count,
    no_common_row,
    no_two_answers,
)


@shared_docs()
@dataclass(frozen=True)
class Measure:
    """A diversity measure and its properties. It can be called like its function.

    The built-in measures are in ``MEASURES`` for classifiers and in
    ``REGRESSION_MEASURES`` for regressors. Use :func:`make_measure` to create a custom
    one.

    Attributes
    ----------
    name : str
        The name of the function.
    function : callable
        The measure, ``function(y_true, y_pred, ...)``.
    ascending : bool
        True if greater means more diverse.
    range : tuple of float
        The lowest and highest value, over any number of members and classes.
    symmetric : bool
        True if the value is unchanged when correct and incorrect predictions are
        swapped, as it is for every measure that ignores ``y_true``.
    output : {"oracle", "label", "proba", "regression"}
        What the measure compares: whether the predictions are correct, the predicted
        labels, probabilities, or regression values.
    pairwise : bool
        True if the measure is a mean over pairs of members, whose individual values
        :func:`pairwise_diversity` returns.
    title : str
        A short name for tables and axes.
    needs_y_true : bool
        False if ``y_true`` may be None.

    References
    ----------
    Oracle and label outputs, direction and symmetry are the terms of:

    $kuncheva

    Examples
    --------
    >>> from skdiversity.metrics import MEASURES
    >>> MEASURES["q_statistic"].ascending, MEASURES["q_statistic"].range
    (False, (-1.0, 1.0))
    """

    name: str
    function: Callable[..., float]
    ascending: bool
    range: tuple[float, float]
    symmetric: bool
    output: str
    pairwise: bool
    title: str
    needs_y_true: bool

    def __call__(
        self,
        y_true: ArrayLike | None,
        y_pred: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        undefined: str = "convention",
        n_jobs: int | None = None,
    ) -> float:
        options = sample_weight, labels, mask, undefined, n_jobs
        return _evaluate(self, y_true, y_pred, *options)

    @property
    def key(self) -> str | Measure:
        """The key for :func:`get_measure`: a built-in's name, or else the measure."""
        return self.name if REGISTRY.get(self.name) == self else self

    def check_pairwise(self) -> None:
        """Raise ValueError if :func:`pairwise_diversity` does not support it."""
        if not (self.pairwise or self.key is self):
            alike = BY_TASK[self.output == "regression"].values()
            known = ", ".join(repr(m.name) for m in alike if m.pairwise)
            raise ValueError(
                f"{self.name} is not a pairwise measure: it describes a whole "
                f"ensemble. Choose one of: {known}."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        if self.key is self:
            return copyreg.__newobj__, (Measure,), vars(self)  # type: ignore[attr-defined]
        # Only the name is stored, so a later release may change the other fields.
        return get_measure, (self.name,)


def as_function(formula: Callable[..., Any], without: list[str]) -> Any:
    """Return the public function of the measure that is registered for a formula."""
    name, call = formula.__name__, inspect.signature(_evaluate)
    _, y_true, y_pred, *rest = call.parameters.values()
    known = {
        p.name: p.replace(kind=p.KEYWORD_ONLY) for p in rest if p.name not in without
    }

    def function(y_true: Any, y_pred: Any, **options: Any) -> float:
        for option in options.keys() - known.keys():
            raise TypeError(f"{name}() got an unexpected keyword argument {option!r}")
        return _evaluate(REGISTRY[name], y_true, y_pred, **options)

    public: Any = update_wrapper(function, formula, ("__name__", "__qualname__"))
    public.__signature__ = call.replace(parameters=[y_true, y_pred, *known.values()])
    return public


REGISTRY: dict[str, Measure] = {}
# Separate, so that every measure in MEASURES accepts classifier predictions.
BY_TASK: dict[bool, dict[str, Measure]] = {False: {}, True: {}}
MEASURES: Mapping[str, Measure] = MappingProxyType(BY_TASK[False])
REGRESSION_MEASURES: Mapping[str, Measure] = MappingProxyType(BY_TASK[True])
# Each measure's defining formula, and the fastest formula for its ensemble value.
FORMULAS: dict[str, tuple[Formula, Formula]] = {}


def get_measure(measure: str | Callable[..., Any] | Measure) -> Measure:
    """Look up a built-in measure, or wrap a custom function as a :class:`Measure`.

    Parameters
    ----------
    measure : str, callable or Measure
        The name or function of a built-in measure, or a :class:`Measure`. Any other
        ``function(y_true, y_pred)`` is wrapped with the defaults of
        :func:`make_measure`.

    Returns
    -------
    Measure
        The measure and its properties.

    References
    ----------
    Each measure documents its own source.

    Examples
    --------
    >>> from skdiversity.metrics import double_fault, get_measure
    >>> get_measure(double_fault).title
    'Double fault'
    """
    if isinstance(measure, Measure):
        return REGISTRY[measure.name] if measure.key == measure.name else measure
    if not callable(measure):
        return REGISTRY[check_option(measure, "measure", REGISTRY)]
    for known in REGISTRY.values():
        if measure is known.function:
            return known
        if isinstance(measure, partial) and measure.func is known.function:
            return replace(known, function=measure)
    return make_measure(measure)


def make_measure(
    function: Callable[..., float],
    *,
    ascending: bool = True,
    output: str = "label",
    pairwise: bool = False,
    needs_y_true: bool = True,
    title: str | None = None,
) -> Measure:
    """Make a custom measure, for use wherever the name of a measure is accepted.

    A plain function is accepted in those places too, and gets the defaults below.

    Parameters
    ----------
    function : callable
        A function ``function(y_true, y_pred)`` that returns a number. It receives
        arrays of the original labels, not encoded ones. It is passed ``sample_weight=``
        only if there are weights, and ``mask=`` only if members abstain and it is not
        pairwise.
    ascending : bool, default=True
        True if greater means more diverse, and False if lower does.
    output : {"label", "proba", "regression"}, default="label"
        Whether ``y_pred`` is labels of shape (n_samples, n_members), probabilities of
        shape (n_samples, n_members, n_classes), or regression values. A plain function
        receives values from an ensemble of regressors, and otherwise labels.
    pairwise : bool, default=False
        True if the function compares exactly two members. The ensemble's value is then
        the mean over all pairs, and a selector only needs to compute one matrix of
        pairwise values.
    needs_y_true : bool, default=True
        False if ``y_true`` may be None.
    title : str, default=None
        A short name for tables and axes; by default the function's name.

    Returns
    -------
    Measure
        The measure. It can be called like the built-in measures, and can be pickled if
        ``function`` can.

    References
    ----------
    The design is our own, after :func:`sklearn.metrics.make_scorer`.

    Examples
    --------
    >>> from skdiversity.metrics import make_measure
    >>> def all_wrong(y_true, y_pred):
    ...     return (y_pred != y_true[:, None]).all(axis=1).mean()
    >>> measure = make_measure(all_wrong, ascending=False)
    >>> measure(["a", "b"], [["a", "b"], ["a", "a"]])
    0.5
    """
    name = getattr(getattr(function, "func", function), "__name__", None)
    name = name or type(function).__name__
    if not _accepts(function):
        raise ValueError(
            f"Unknown measure {function!r}. Pass a function that can be called as "
            f"function(y_true, y_pred), or one of: {', '.join(map(repr, REGISTRY))}."
        )
    return Measure(
        name=name,
        function=function,
        ascending=check_flag(ascending, "ascending"),
        range=(-math.inf, math.inf),
        symmetric=not check_flag(needs_y_true, "needs_y_true"),
        output=check_option(output, "output", ("label", "proba", "regression")),
        pairwise=check_flag(pairwise, "pairwise"),
        title=name if title is None else str(title),
        needs_y_true=bool(needs_y_true),
    )


def measure_for(measure: Any, regression: bool) -> Measure:
    """Look up a measure and check its task. A plain function suits either task."""
    found = get_measure(measure)
    if regression == (found.output == "regression"):
        return found
    if found.key is found and found == make_measure(found.function):
        return replace(found, output="regression")
    members = "regressors" if regression else "classifiers"
    raise _other_task(found, f"these members are {members}")


def _other_task(measure: Measure, evidence: str) -> ValueError:
    regression = measure.output == "regression"
    task, other = ("classifiers", "regressors")[:: -1 if regression else 1]
    names = ", ".join(map(repr, BY_TASK[not regression]))
    if measure.key is measure:
        output = "label" if regression else "regression"
        names += f", or your own with make_measure(function, output={output!r})"
    return ValueError(
        f"{measure.name} is a measure for {task}, but {evidence}. For {other}, choose "
        f"one of: {names}."
    )


def table_for(
    measure: Measure,
    y_true: Any,
    y_pred: Any,
    labels: Any,
    sample_weight: Any,
    mask: Any,
) -> Table:
    """Check a user's arrays for a measure."""
    check_truth(measure, y_true)
    answers = read_answers(
        y_true,
        y_pred,
        mask=mask,
        labels=labels,
        regression=measure.output == "regression",
        sample_weight=sample_weight,
    )
    values, mask = answers.values, answers.mask
    head = np.atleast_1d(values)[:64]  # the rest is checked as it is read
    head = head if mask is None else head[mask[:64]]
    if measure.output == "regression":
        if head.dtype.kind in "OUST" and str in map(type, head.ravel().tolist()):
            raise _other_task(measure, "y_pred holds text")
    elif measure.output != "proba" and values.ndim == 2 and has_fractions(head):
        evidence = "y_pred holds continuous values. Turn any probabilities into labels"
        raise _other_task(measure, evidence)
    table = Table(y_true, answers, measure.output, sample_weight=sample_weight)
    # Skip this check for integers, including those that became floats through NaNs.
    if (
        measure.output in ("oracle", "label")
        and values.dtype.kind == "f"
        and mask is None
        and table.labels is None
        and look_like_values(table.y_true, values, None)
    ):
        raise either_task_error("use a measure such as error_correlation")
    return table


def _evaluate(
    measure: Measure,
    y_true: ArrayLike | None,
    y_pred: ArrayLike,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    undefined: str = "convention",
    n_jobs: int | None = None,
    weights: ArrayLike | None = None,
    level: str = "nominal",
) -> float:
    """Evaluate a measure. The public functions take their signature from this one."""
    check_undefined(undefined)
    if level != "nominal":
        scale = read_at_level(y_true, y_pred, level, labels, sample_weight, mask)
        if not math.isnan(alpha := alpha_on_scale(scale)) or undefined == "nan":
            return alpha
        return 1.0
    table = table_for(measure, y_true, y_pred, labels, sample_weight, mask)
    if table.mask is not None and table.mask.all():
        table.mask = None
    n_members = table.values.shape[1]
    weights = by_name(weights, table.names, "weights")
    table.member_weights = check_weights(weights, n_members, "weights", "member")
    return measure_value(measure, table, n_jobs, undefined)


def check_undefined(undefined: str) -> None:
    check_option(undefined, "value for undefined", ("convention", "nan"))


def check_truth(measure: Measure, y_true: Any) -> None:
    if y_true is None and measure.needs_y_true:
        alike = BY_TASK[measure.output == "regression"].values()
        free = ", ".join(m.name for m in alike if not m.needs_y_true)
        raise ValueError(
            f"{measure.name} needs y_true. Pass it, or use a measure that does not "
            f"need it: {free}."
        )


def measure_value(
    measure: Measure,
    predictions: Predictions | Table,
    n_jobs: int | None = None,
    undefined: str = "convention",
) -> float:
    """Compute a measure for the whole ensemble."""
    measure = measure_for(measure, predictions.kind == "regression")
    check_truth(measure, predictions.y_true)
    if measure.key is not measure:
        formula = formula_for(measure.name, predictions.mask is not None)
        sums = count(predictions, formula.statistic, n_jobs)
        return formula.value(sums, undefined, n_jobs)
    own = _OwnFunction(measure, predictions, undefined)
    if not measure.pairwise:
        return own.whole()
    pairs = combinations(range(predictions.values.shape[1]), 2)
    if not (values := [own.pair(i, j) for i, j in pairs if own.overlap(i, j)]):
        raise no_two_answers()
    return float(np.mean(values))


def measure_matrix(
    measure: Measure,
    predictions: Predictions | Table,
    n_jobs: int | None = None,
    undefined: str = "convention",
) -> np.ndarray:
    """Compute a measure for each pair of members, on the rows that both answered."""
    measure = measure_for(measure, predictions.kind == "regression")
    measure.check_pairwise()
    check_truth(measure, predictions.y_true)
    shape = (predictions.values.shape[1],) * 2
    check_fits(shape, 16, "A matrix of all pairs", FEWER_MEMBERS)
    if measure.key is not measure:
        formula = FORMULAS[measure.name][0]
        sums = count(predictions, formula.statistic, n_jobs)
        return formula.matrix(sums, undefined, n_jobs)
    own, matrix = _OwnFunction(measure, predictions, undefined), np.empty(shape)
    for i, j in combinations_with_replacement(range(len(matrix)), 2):
        if not (overlap := own.overlap(i, j)) and undefined == "convention":
            raise no_common_row(i, j)
        matrix[i, j] = matrix[j, i] = own.pair(i, j) if overlap else np.nan
    return matrix


def formula_for(name: str, masked: bool) -> Formula:
    """Return the fastest formula. With a mask, pairwise measures need every pair."""
    return FORMULAS[name][0 if masked else 1]


def statistic_of(measure: Measure) -> type[Statistic] | None:
    """Return the statistic that a measure is computed from, or None if it is custom."""
    return None if measure.key is measure else FORMULAS[measure.name][1].statistic


def forms_pairs(measure: Measure) -> bool:
    """Return whether computing the measure requires work for each pair of members."""
    statistic = statistic_of(measure)
    return measure.pairwise if statistic is None else not issubclass(statistic, ByRow)


def from_right_counts(measure: Measure, rows: np.ndarray) -> float:
    """Compute a measure from the weight of the rows with 0, 1, ... L members right."""
    return FORMULAS[measure.name][1].value(RightCounts(len(rows) - 1, {"rows": rows}))


def from_pairs(measure: Measure, *cells: np.ndarray) -> np.ndarray:
    """Compute a pairwise oracle measure from arrays of the cells a, b, c and d."""
    return FORMULAS[measure.name][0].apply(cells, "convention")


class _OwnFunction:
    """Call a custom function on the original labels, and check its return value."""

    def __init__(
        self, measure: Measure, predictions: Predictions | Table, undefined: str
    ) -> None:
        rows = predictions.read() if isinstance(predictions, Table) else predictions
        self.measure, self.rows, self.undefined = measure, rows, undefined
        if measure.output == "regression":
            self.outputs = rows.values
        else:
            proba = measure.output == "proba"
            self.outputs = rows.proba() if proba else rows.classes[rows.codes]
        if rows.sample_weight is not None and not _accepts(
            measure.function, sample_weight=None
        ):
            raise ValueError(
                f"The samples have weights, but the measure {measure.name} takes none. "
                "Give it a sample_weight parameter, or pass no weights."
            )

    def whole(self) -> float:
        if (mask := self.rows.mask) is None:
            return self._call(slice(None), slice(None))
        if not _accepts(self.measure.function, mask=None):
            raise ValueError(
                f"Some members abstain, but the measure {self.measure.name} takes no "
                "mask. Give it a mask parameter or, if it compares two members, "
                "declare that with make_measure(function, pairwise=True)."
            )
        return self._call(slice(None), slice(None), mask=mask)

    def overlap(self, i: int, j: int) -> bool:
        if (mask := self.rows.mask) is None:
            return True
        return bool(self.rows.row_weights[mask[:, i] & mask[:, j]].any())

    def pair(self, i: int, j: int) -> float:
        mask = self.rows.mask
        return self._call(
            slice(None) if mask is None else mask[:, i] & mask[:, j], [i, j]
        )

    def _call(self, rows: Any, members: Any, **options: Any) -> float:
        y, weights = self.rows.y_true, self.rows.sample_weight
        value = self.measure.function(
            None if y is None else y[rows],
            self.outputs[:, members][rows],
            **({} if weights is None else {"sample_weight": weights[rows]}),
            **options,
        )
        if not isinstance(value, Real) or (value != value and self.undefined != "nan"):
            raise ValueError(
                f"The measure {self.measure.name} returned {value!r}. It must return "
                "one number that is not NaN, even for identical members."
            )
        return float(value)


def _accepts(function: Any, **keywords: Any) -> bool:
    """Tell if ``function(y_true, y_pred, **keywords)`` is a valid call."""
    try:
        inspect.signature(function).bind(None, None, **keywords)
    except TypeError:
        return False
    return True
