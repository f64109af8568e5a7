"""Validate the user's monotone constraints, or infer them from the teacher."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.pipeline import Pipeline

from skdiversity._sklearn_compat import wrapped_models
from skdiversity._synthetic import with_cells
from skdiversity.compression._teacher import innermost
from skdiversity.compression._transfer_set import Source
from skdiversity.members._shared import (
    booster_view,
    by_position,
    transform_target,
    transformers,
)
from skdiversity.tree._shared import CATEGORY, Columns, as_table

_PROBE_ROWS = 100
_ASK = (
    "Pass monotonic_cst, with 1, -1 or 0 for each column of X or as a dict keyed by "
    "column name. An empty dict means no constraints."
)


class _Part(NamedTuple):
    """A model's constraints, and the Pipelines and wrappers around it."""

    layers: list[Any]
    signs: dict[int, int]


def check_constraints(
    given: Any, X: Any, columns: Columns, classes: np.ndarray | None
) -> dict[int, int]:
    """Validate ``monotonic_cst`` and return it as a dict from column index to sign."""
    names = list(getattr(X, "columns", ()))
    if hasattr(given, "iloc") and all(isinstance(key, str) for key in given.index):
        given = dict(given)
    if isinstance(given, dict):
        if unknown := [name for name in given if name not in names]:
            raise ValueError(
                f"monotonic_cst names {unknown[:10]}, which are not columns of X. Use "
                "the column names of a DataFrame, or a list with one entry per column."
            )
        given = [given.get(name, 0) for name in names] or [0] * columns.n_features
    if np.shape(given) != (columns.n_features,) or any(
        sign not in (-1, 0, 1) for sign in given
    ):
        raise ValueError(
            f"monotonic_cst must hold 1, -1 or 0 for each of X's {columns.n_features} "
            "columns, or be a dict of these values keyed by column name; got "
            f"{given!r:.200}."
        )
    signs = by_position(given)
    if signs and classes is not None and len(classes) > 2:
        raise ValueError(
            "monotonic_cst is supported only for regression or two classes, but there "
            f"are {len(classes)} classes. Set monotonic_cst=None."
        )
    for j in signs:
        if columns.read[j].kind == CATEGORY:
            raise ValueError(
                f"monotonic_cst constrains {columns.describe(j)}, which holds "
                "categories and so has no order. Convert that column to numbers."
            )
    return signs


def teacher_constraints(source: Source) -> dict[int, int]:
    """Return the constraints on a teacher's predictions or positive-class probability.

    A multiclass teacher has none, because monotone raw scores do not imply monotone
    probabilities.
    """
    if source.answers.shape[1] > 2 or source.is_constant:
        return {}
    parts = list(_parts(source.teacher.estimator, []))
    if not all(part.signs for part in parts):
        return {}
    first, *others = (_on_columns_of_X(part, source) for part in parts)
    signs = {j: s for j, s in first.items() if all(o.get(j) == s for o in others)}
    for j in signs:
        if source.columns.read[j].kind == CATEGORY:
            raise ValueError(
                "The teacher is monotone in the codes of "
                f"{source.columns.describe(j)}, but the student treats that column as "
                "unordered categories. Encode it before the compressor, or drop the "
                f"constraint. {_ASK}"
            )
    return signs


def _parts(estimator: Any, outer: list[Any]) -> Iterator[_Part]:
    """Yield the models that the teacher averages, or usually just the teacher."""
    layers, model = innermost(estimator)
    layers = outer + layers
    if isinstance(model, CalibratedClassifierCV):
        for fold in wrapped_models(model):
            yield from _parts(fold, layers)
    elif isinstance(model, VotingClassifier | VotingRegressor):
        for member in model.estimators_:
            yield from _parts(member, layers)
    else:
        yield _Part(layers, _stated(model))


def _stated(model: Any) -> dict[int, int]:
    """Return the constraints of an unwrapped model, on its own input features."""
    if (booster := booster_view(model)) is not None:
        return booster.constraints
    for name in ("monotonic_cst_", "monotonic_cst"):
        if hasattr(model, name):
            names = getattr(model, "feature_names_in_", None)
            return by_position(getattr(model, name), names)
    members: Any = ()
    with suppress(TypeError):
        members = list(getattr(model, "estimators_", ()))
    is_hidden = members and all(p.signs for one in members for p in _parts(one, []))
    if getattr(model, "passthrough", False):  # The final estimator also sees X.
        is_hidden = is_hidden or any(
            p.signs for p in _parts(model.final_estimator_, [])
        )
    if is_hidden:
        raise ValueError(
            f"The models inside the teacher's {type(model).__name__} have monotone "
            "constraints, but it is not possible to infer which of them hold for the "
            f"whole teacher. {_ASK}"
        )
    return {}


def _on_columns_of_X(part: _Part, source: Source) -> dict[int, int]:
    """Trace a model's constraints back through preprocessing and target transforms."""
    signs, steps = part.signs, []
    for layer in part.layers:
        if isinstance(layer, Pipeline):
            steps += [step for _, step in transformers(layer.steps[:-1])]
    if steps:
        signs = {j: _through(steps, signs, j, source) for j in source.columns.read}
    direction = 1
    if source.teacher.classes is None:
        ends = np.quantile(source.answers, [0, 1])
        low, high = transform_target(part.layers, ends)
        direction = -1 if high < low else 1
    return {
        j: s * direction for j, s in signs.items() if s and j in source.columns.read
    }


def _through(steps: list[Any], signs: dict[int, int], j: int, source: Source) -> int:
    """Infer the constraint on column ``j`` of X by increasing it in a few rows.

    The column is constrained if every model input that changes as a result is
    constrained, and all of them move the prediction in the same direction.
    """
    values = source.values[:, list(source.columns.read).index(j)]
    present = np.flatnonzero(~np.isnan(values))
    if not len(present):
        return 0
    present = present[np.argsort(values[present], kind="stable")]
    rng = np.random.default_rng(0)
    ranks = np.sort(rng.integers(len(present), size=(4, _PROBE_ROWS)), axis=0)
    ranks[0], ranks[-1] = 0, len(present) - 1
    rows = np.tile(rng.integers(source.n_rows, size=_PROBE_ROWS), len(ranks))
    X = with_cells(source.X, rows, np.full(len(rows), j), present[ranks.ravel()])
    for step in steps:
        X = step.transform(X)
    X = as_table(X)
    inputs = np.unique(X.indices) if sparse.issparse(X) else np.arange(X.shape[1])
    cells = Columns.from_data(X).subset(inputs).encode(X).astype(float)
    with np.errstate(invalid="ignore"):
        moves = np.diff(cells.reshape(len(ranks), _PROBE_ROWS, -1), axis=0)
    own = np.array([signs.get(k, 0) for k in inputs.tolist()])
    pushes = set((np.sign(moves) * own)[np.abs(moves) > 0].tolist())
    if len(pushes) > 1 and source.columns.read[j].kind != CATEGORY:
        raise ValueError(
            "The teacher has monotone constraints, but they cannot be traced through "
            f"its Pipeline to the columns of X: {source.columns.describe(j)} affects a "
            "constrained input of the model, yet may move the prediction in either "
            f"direction. {_ASK}"
        )
    return int(max(pushes, key=abs, default=0))
