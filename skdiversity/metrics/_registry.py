"""The registry of measures, and the step from a formula to a public function."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.validation import check_option
from skdiversity.metrics._pieces import CheckedRows
from skdiversity.metrics._summary import count, over_pairs
from skdiversity.metrics._tallies import Tally

Formula = Callable[..., Any]


class MeasureFunction(Protocol):
    """The signature that all measures share."""

    __name__: str

    def __call__(
        self,
        y_true: ArrayLike | None,
        y_pred: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        undefined: str = "convention",
        n_jobs: int | None = None,
    ) -> float: ...


@dataclass(frozen=True)
class Measure:
    """What is known about a diversity measure. ``MEASURES`` holds one for each.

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

    Examples
    --------
    >>> from skdiversity.metrics import MEASURES
    >>> MEASURES["q_statistic"].ascending, MEASURES["q_statistic"].range
    (False, (-1.0, 1.0))
    """

    name: str
    function: MeasureFunction
    ascending: bool
    range: tuple[float, float]
    symmetric: bool
    output: str
    pairwise: bool
    title: str
    needs_y_true: bool

    def __reduce__(self) -> tuple[Any, ...]:
        # Only the name is stored, so a later release may change the other fields.
        return get_measure, (get_measure(self).name,)


class Recipe(NamedTuple):
    """A formula, the tally that feeds it, and its value where it is not finite."""

    tally: type[Tally]
    formula: Formula
    otherwise: Formula | float = np.nan

    @property
    def pairwise(self) -> bool:
        return self.tally.read_pairs is not Tally.read_pairs

    def apply(
        self, arguments: tuple[Any, ...], measure: Measure, undefined: str
    ) -> Any:
        with np.errstate(all="ignore"):
            values = self.formula(*arguments)
        defined = np.isfinite(values)
        if not defined.all():
            fill = np.nan if undefined == "nan" else self.otherwise
            values = np.where(
                defined, values, fill(*arguments) if callable(fill) else fill
            )
        values = np.clip(values, *measure.range)  # against rounding
        return values.mean(axis=0) if values.ndim == 3 else values  # over classes


_MEASURES: dict[str, Measure] = {}
MEASURES: Mapping[str, Measure] = MappingProxyType(_MEASURES)
# How to get each measure's value, and each pairwise measure's matrix.
VALUE_RECIPES: dict[str, Recipe] = {}
PAIR_RECIPES: dict[str, Recipe] = {}


def get_measure(measure: str | Callable[..., Any] | Measure) -> Measure:
    """Look a measure up in ``MEASURES``.

    Parameters
    ----------
    measure : str, callable or Measure
        A measure's name, its function, or its entry.

    Returns
    -------
    Measure
        The entry.

    Examples
    --------
    >>> from skdiversity.metrics import double_fault, get_measure
    >>> get_measure(double_fault).title
    'Double fault'
    """
    for known in MEASURES.values():
        if measure is known.function or (
            isinstance(measure, Measure) and measure == known
        ):
            return known
    return MEASURES[check_option(measure, "measure", MEASURES)]


def measure(
    title: str,
    tally: type[Tally],
    *,
    ascending: bool,
    range: tuple[float, float],
    symmetric: bool = True,
    otherwise: Formula | float = np.nan,
    mean: Recipe | None = None,
) -> Callable[[Formula], MeasureFunction]:
    """Register a formula over a ``tally``, and replace it by the public function.

    ``otherwise`` is the value where the formula is undefined. ``mean`` is a way to
    the mean of a pairwise formula that forms no pairs.
    """

    def register(formula: Formula) -> MeasureFunction:
        name, recipe = formula.__name__, Recipe(tally, formula, otherwise)

        def function(
            y_true: ArrayLike | None,
            y_pred: ArrayLike,
            *,
            sample_weight: ArrayLike | None = None,
            labels: ArrayLike | None = None,
            undefined: str = "convention",
            n_jobs: int | None = None,
        ) -> float:
            check_undefined(undefined)
            rows = rows_for(
                name, y_true, y_pred, sample_weight=sample_weight, labels=labels
            )
            filled = count(rows, VALUE_RECIPES[name].tally, n_jobs)
            return value_of(name, filled, undefined, n_jobs)

        function.__name__ = function.__qualname__ = name
        function.__module__ = formula.__module__
        function.__doc__ = _document(formula, recipe, ascending, range)
        _MEASURES[name] = Measure(
            name=name,
            function=function,
            ascending=ascending,
            range=(float(range[0]), float(range[1])),
            symmetric=symmetric,
            output=tally.output,
            pairwise=recipe.pairwise,
            title=title,
            needs_y_true=tally.needs_y_true,
        )
        VALUE_RECIPES[name] = mean or recipe
        if recipe.pairwise:
            PAIR_RECIPES[name] = recipe
        return function

    return register


def check_undefined(undefined: str) -> None:
    check_option(undefined, "value for undefined", ("convention", "nan"))


def check_truth(name: str, y_true: Any) -> None:
    if y_true is None and MEASURES[name].needs_y_true:
        free = ", ".join(key for key, m in MEASURES.items() if not m.needs_y_true)
        raise ValueError(f"{name} needs y_true. These measures do without: {free}.")


def rows_for(name: str, y_true: Any, y_pred: Any, **options: Any) -> CheckedRows:
    """Check the arguments of the measure called ``name``."""
    check_truth(name, y_true)
    return CheckedRows(
        y_true, y_pred, proba=MEASURES[name].output == "proba", **options
    )


def value_of(name: str, tally: Tally, undefined: str, n_jobs: int | None) -> float:
    """Compute a measure from its tally."""
    recipe, entry, n_members = VALUE_RECIPES[name], MEASURES[name], tally.n_members
    if not recipe.pairwise:
        return float(recipe.apply(tally.read(), entry, undefined))

    def total(i: slice, j: slice) -> float:
        return np.triu(recipe.apply(tally.read_pairs(i, j), entry, undefined), 1).sum()

    n_pairs = n_members * (n_members - 1) // 2
    mean = sum(over_pairs(total, n_members, n_jobs)) / n_pairs
    return float(np.clip(mean, *entry.range))


_SECTIONS = """\
{direction} means more diverse. The range is [{low:.3g}, {high:.3g}].

Parameters
----------
y_true : array-like of shape (n_samples,){or_none}
    True labels{use}.
y_pred : array-like of shape {shape}
    {outputs}
sample_weight : array-like of shape (n_samples,), default=None
    Weights of the rows. A whole weight is the same as repeating the row.
labels : array-like of shape (n_classes,), default=None
    {labels}
undefined : {{"convention", "nan"}}, default="convention"
    What an undefined value becomes: that of :ref:`undefined_values`, or NaN.
n_jobs : int, default=None
    Number of threads. The result does not depend on it.

Returns
-------
float
    {result}

Examples
"""


def _document(
    formula: Formula, recipe: Recipe, ascending: bool, range: tuple[float, float]
) -> str:
    """Put the sections that all measures share before a formula's examples."""
    proba, truth = recipe.tally.output == "proba", recipe.tally.needs_y_true
    sections = _SECTIONS.format(
        direction="Higher" if ascending else "Lower",
        low=range[0],
        high=range[1],
        or_none="" if truth else " or None",
        use="" if truth else ", only checked against ``y_pred``",
        shape="(n_samples, n_members, n_classes)"
        if proba
        else "(n_samples, n_members)",
        outputs=f"The {'class probabilities' if proba else 'label'} from each member.",
        labels="The class of each column of probabilities."
        if proba
        else "All the labels that the members can predict. If given, ``y_pred`` is\n"
        "    checked against it. If it lists every true class too, there is no guess\n"
        "    whether either side holds codes.",
        result="The mean over all pairs of members."
        if recipe.pairwise
        else "The value for the whole ensemble.",
    )
    return (inspect.getdoc(formula) or "").replace("Examples\n", sections)
