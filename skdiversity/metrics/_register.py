"""The decorator that turns a formula into a public, documented measure."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from skdiversity._core.docs import shared_docs
from skdiversity.metrics._measure import (
    BY_TASK,
    FORMULAS,
    REGISTRY,
    Measure,
    as_function,
    forms_pairs,
)
from skdiversity.metrics._statistics import Formula, Statistic

_SECTIONS = """\
{direction} means more diverse. The range is [{low:.3g}, {high:.3g}].

Parameters
----------
y_true : array-like of shape (n_samples,){or_none}
    {truth}{use}.
y_pred : array-like of shape {shape}
    {outputs}
sample_weight : array-like of shape (n_samples,), default=None
    Sample weights. An integer weight is equivalent to repeating the sample.
{labels}\
mask : array-like of bool of shape (n_samples, n_members) or "notna", default=None
    True where a member made a prediction and False where it abstained. "notna"
    treats missing values as abstentions; see :ref:`abstention`.
    {mask}
undefined : {{"convention", "nan"}}, default="convention"
    What to return where the measure is undefined: the value listed in
    :ref:`undefined_values`, or NaN.
n_jobs : int, default=None
    Number of threads. The result does not depend on it.
{own}
Returns
-------
float
    {result}

References
----------
{source}

Examples
"""
_LABELS = "labels : array-like of shape (n_classes,), default=None\n    {}\n"
# The parameters that only some measures take.
_OPTIONS = {
    "weights": """\
weights : array-like of shape (n_members,), default=None
    Weights of the members, on any scale. By default they are equal.
""",
    "level": """\
level : {"nominal", "ordinal", "interval"}, default="nominal"
    Whether the predictions are unordered labels, ordered labels, or numbers whose
    differences are meaningful. For ordered strings, pass ``labels`` from lowest to
    highest.
""",
}
_ON_LABELS = {
    "truth": "True labels",
    "shape": "(n_samples, n_members)",
    "outputs": "The label predicted by each member.",
    "labels": _LABELS.format("""\
All the labels that the members can predict. If given, ``y_pred`` is
    checked against it. If it also includes every class in ``y_true``, the
    heuristic check for class indices passed in place of labels is skipped."""),
}
_ON = {
    "proba": {
        "truth": "True labels",
        "shape": "(n_samples, n_members, n_classes)",
        "outputs": "The class probabilities predicted by each member.",
        "labels": _LABELS.format("The class of each column of probabilities."),
    },
    "regression": {
        "truth": "True targets",
        "shape": "(n_samples, n_members)",
        "outputs": """\
The value predicted by each member. For multi-output regression, put the outputs
    on the last axis, here and in ``y_true``; the result is averaged over them.""",
        "labels": "",
    },
}


def measure(
    title: str,
    statistic: type[Statistic],
    *,
    ascending: bool,
    range: tuple[float, float],
    symmetric: bool = True,
    otherwise: Callable[..., Any] | float = np.nan,
    mean: Formula | None = None,
    options: tuple[str, ...] = (),
    source: str = "$kuncheva",
) -> Callable[[Callable[..., Any]], Callable[..., float]]:
    """Register a formula over a ``statistic``, and replace it with the public measure.

    ``otherwise`` is the value where the formula is undefined. ``mean`` computes the
    mean of a pairwise formula without visiting each pair. ``source`` is the text of the
    References section. ``options`` names the measure's parameters beyond those that
    every measure takes.
    """

    def register(function: Callable[..., Any]) -> Callable[..., float]:
        formula = Formula(statistic, function, otherwise, range)
        regression = statistic.output == "regression"
        without = ["labels"] * regression + [*_OPTIONS.keys() - options]
        entry = Measure(
            name=function.__name__,
            function=(public := as_function(function, without)),
            ascending=ascending,
            range=(float(range[0]), float(range[1])),
            symmetric=symmetric,
            output=statistic.output,
            pairwise=formula.pairwise,
            title=title,
            needs_y_true=statistic.needs_y_true,
        )
        REGISTRY[entry.name] = BY_TASK[regression][entry.name] = entry
        FORMULAS[entry.name] = formula, (mean or formula)._replace(range=range)
        own = inspect.getdoc(function) or ""
        sections = _shared_sections(entry, source, options)
        public.__doc__ = own.replace("Examples\n", sections)
        return shared_docs()(public)

    return register


def _shared_sections(entry: Measure, source: str, options: tuple[str, ...]) -> str:
    return _SECTIONS.format(
        direction="Higher" if entry.ascending else "Lower",
        low=entry.range[0],
        high=entry.range[1],
        or_none="" if entry.needs_y_true else " or None",
        use="" if entry.needs_y_true else ", only checked against ``y_pred``",
        result="The mean over all pairs of members."
        if entry.pairwise
        else "The value for the whole ensemble.",
        mask="Each pair is scored on the samples that both members predicted."
        if entry.pairwise or forms_pairs(entry)
        else "Each sample is scored on the members that predicted it, if at least two "
        "did.",
        source=source,
        own="".join(_OPTIONS[name] for name in options),
        **_ON.get(entry.output, _ON_LABELS),
    )
