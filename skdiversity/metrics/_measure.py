"""What a measure is, ours or the user's own, and how one is found and computed."""

import copyreg
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, combinations_with_replacement
from numbers import Real
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.docs import shared_docs
from skdiversity._core.memory import check_fits
from skdiversity._core.validation import check_flag, check_option
from skdiversity._predictions import Predictions, Table
from skdiversity.metrics._statistics import (
    FEWER_MEMBERS,
    Formula,
    RightCounts,
    Statistic,
    count,
    no_common_row,
)


@shared_docs()
@dataclass(frozen=True)
class Measure:
    """What is known about a diversity measure. Call it as you would its function.

    ``MEASURES`` holds one for each of ours, and :func:`make_measure` makes yours.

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
        True if the value stays the same when right and wrong are swapped, as it does
        for every measure that ignores ``y_true``.
    output : {"oracle", "label", "proba"}
        What it compares: right and wrong, labels, or probabilities.
    pairwise : bool
        True if it is a mean over pairs, which :func:`pairwise_diversity` can list.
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
        undefined: str = "convention",
        n_jobs: int | None = None,
    ) -> float:
        check_undefined(undefined)
        check_truth(self, y_true)
        table = Table(y_true, y_pred, self.output == "proba", labels, sample_weight)
        return measure_value(self, table, n_jobs, undefined)

    @property
    def key(self) -> "str | Measure":
        """What :func:`get_measure` finds it by: the name of one of ours, or itself."""
        return self.name if MEASURES.get(self.name) == self else self

    def check_pairwise(self) -> None:
        """Raise ValueError if :func:`pairwise_diversity` has no table of it."""
        if not (self.pairwise or self.key is self):
            known = ", ".join(repr(m.name) for m in MEASURES.values() if m.pairwise)
            raise ValueError(
                f"{self.name} is not a pairwise measure: it describes a whole "
                f"ensemble. Choose one of: {known}."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        if self.key is self:
            return copyreg.__newobj__, (Measure,), vars(self)  # type: ignore[attr-defined]
        # Only the name is stored, so a later release may change the other fields.
        return get_measure, (self.name,)


class MeasureFunction:
    """A built-in measure. To its callers, pickle and ``inspect`` it is a function."""

    def __init__(self, formula: Callable[..., Any]) -> None:
        self.__name__ = self.__qualname__ = formula.__name__
        self.__module__, self.__wrapped__ = "skdiversity.metrics", formula
        call = inspect.signature(Measure.__call__)
        self.__signature__ = call.replace(parameters=[*call.parameters.values()][1:])

    def __call__(self, y_true: Any, y_pred: Any, **options: Any) -> float:
        return MEASURES[self.__name__](y_true, y_pred, **options)

    def __get__(self, instance: Any, owner: Any = None) -> "MeasureFunction":
        return self  # makes it a routine for help() and Sphinx

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"<function {self.__name__}>"


REGISTRY: dict[str, Measure] = {}
MEASURES: Mapping[str, Measure] = MappingProxyType(REGISTRY)
# Each measure's formula, and the quickest one for its value.
FORMULAS: dict[str, tuple[Formula, Formula]] = {}


def get_measure(measure: str | Callable[..., Any] | Measure) -> Measure:
    """Look a measure up in ``MEASURES``, or describe a function of your own.

    Parameters
    ----------
    measure : str, callable or Measure
        A measure's name, its function, or its entry. Any other
        ``function(y_true, y_pred)`` gets the defaults of :func:`make_measure`.

    Returns
    -------
    Measure
        The entry.

    References
    ----------
    Each measure names its source.

    Examples
    --------
    >>> from skdiversity.metrics import double_fault, get_measure
    >>> get_measure(double_fault).title
    'Double fault'
    """
    if isinstance(measure, Measure):
        return MEASURES[measure.name] if measure.key == measure.name else measure
    if not callable(measure):
        return MEASURES[check_option(measure, "measure", MEASURES)]
    for known in MEASURES.values():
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
    """Describe a measure of your own, for use wherever a measure is named.

    The bare function works there too, with these defaults.

    Parameters
    ----------
    function : callable
        ``function(y_true, y_pred)`` returns a number. It gets arrays of your own
        labels, and ``sample_weight=`` only if the rows have weights.
    ascending : bool, default=True
        True if greater means more diverse, and False if lower does.
    output : {"label", "proba"}, default="label"
        Whether ``y_pred`` is labels of shape (n_samples, n_members), or probabilities
        of shape (n_samples, n_members, n_classes).
    pairwise : bool, default=False
        True if the function compares just two members. An ensemble's value is then
        the mean over its pairs, and selection needs only one table of them.
    needs_y_true : bool, default=True
        False if ``y_true`` may be None.
    title : str, default=None
        A short name for tables and axes; by default the function's name.

    Returns
    -------
    Measure
        It can be called as the built-in measures are, and pickled if `function` can.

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
            f"function(y_true, y_pred), or one of: {', '.join(map(repr, MEASURES))}."
        )
    return Measure(
        name=name,
        function=function,
        ascending=check_flag(ascending, "ascending"),
        range=(-math.inf, math.inf),
        symmetric=not check_flag(needs_y_true, "needs_y_true"),
        output=check_option(output, "output", ("label", "proba")),
        pairwise=check_flag(pairwise, "pairwise"),
        title=name if title is None else str(title),
        needs_y_true=bool(needs_y_true),
    )


def check_undefined(undefined: str) -> None:
    check_option(undefined, "value for undefined", ("convention", "nan"))


def check_truth(measure: Measure, y_true: Any) -> None:
    if y_true is None and measure.needs_y_true:
        free = ", ".join(name for name, m in MEASURES.items() if not m.needs_y_true)
        raise ValueError(
            f"{measure.name} needs y_true. These measures do without: {free}."
        )


def measure_value(
    measure: Measure,
    predictions: Predictions | Table,
    n_jobs: int | None = None,
    undefined: str = "convention",
) -> float:
    """Compute a measure for the whole ensemble, where there is no mask."""
    check_truth(measure, predictions.y_true)
    if measure.key is not measure:
        formula = FORMULAS[measure.name][1]
        sums = count(predictions, formula.statistic, n_jobs)
        return formula.value(sums, undefined, n_jobs)
    own = _OwnFunction(measure, predictions, undefined)
    if not measure.pairwise:
        return own.call(slice(None), slice(None))
    pairs = combinations(range(predictions.values.shape[1]), 2)
    return float(np.mean([own.pair(i, j) for i, j in pairs]))


def measure_matrix(
    measure: Measure,
    predictions: Predictions | Table,
    n_jobs: int | None = None,
    undefined: str = "convention",
) -> np.ndarray:
    """Compute a measure for each pair of members, on the rows that both answered."""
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
        matrix[i, j] = matrix[j, i] = own.pair(i, j)
    return matrix


def statistic_of(measure: Measure) -> type[Statistic] | None:
    """Return the kind of sums behind a measure's value; a user's own has none."""
    return None if measure.key is measure else FORMULAS[measure.name][1].statistic


def forms_pairs(measure: Measure) -> bool:
    """Tell if a measure's value takes time for each pair of members."""
    own = measure.key is measure
    return measure.pairwise if own else FORMULAS[measure.name][1].pairwise


def from_right_counts(measure: Measure, rows: np.ndarray) -> float:
    """Compute a measure from the weight of the rows with 0, 1, ... L members right."""
    return FORMULAS[measure.name][1].value(RightCounts(len(rows) - 1, {"rows": rows}))


def from_pairs(measure: Measure, *cells: np.ndarray) -> np.ndarray:
    """Compute a pairwise oracle measure from arrays of the cells a, b, c and d."""
    return FORMULAS[measure.name][0].apply(cells, "convention")


class _OwnFunction:
    """Calls a user's function on their own labels, and checks what it returns."""

    def __init__(
        self, measure: Measure, predictions: Predictions | Table, undefined: str
    ) -> None:
        rows = predictions.read() if isinstance(predictions, Table) else predictions
        self.measure, self.rows, self.undefined = measure, rows, undefined
        proba = measure.output == "proba"
        self.outputs = rows.proba() if proba else rows.classes[rows.codes]
        if rows.sample_weight is not None and not _accepts(
            measure.function, sample_weight=None
        ):
            raise ValueError(
                f"The rows have weights, and the measure {measure.name} takes none. "
                "Give it a sample_weight parameter, or pass no weights."
            )

    def pair(self, i: int, j: int) -> float:
        mask, weights = self.rows.mask, self.rows.sample_weight
        if mask is None:
            return self.call(slice(None), [i, j])
        shared = mask[:, i] & mask[:, j]
        if not (shared if weights is None else weights[shared]).any():
            raise no_common_row(i, j)
        return self.call(shared, [i, j])

    def call(self, rows: Any, members: Any) -> float:
        y, weights = self.rows.y_true, self.rows.sample_weight
        value = self.measure.function(
            None if y is None else y[rows],
            self.outputs[:, members][rows],
            **({} if weights is None else {"sample_weight": weights[rows]}),
        )
        if not isinstance(value, Real) or (value != value and self.undefined != "nan"):
            raise ValueError(
                f"The measure {self.measure.name} returned {value!r}. It must return "
                "one number, and not NaN, even for members that are the same."
            )
        return float(value)


def _accepts(function: Any, **keywords: Any) -> bool:
    """Tell if ``function(y_true, y_pred, **keywords)`` is a valid call."""
    try:
        inspect.signature(function).bind(None, None, **keywords)
    except TypeError:
        return False
    return True
