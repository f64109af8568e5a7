"""Input descriptions and precision checks shared by the C and ONNX exports."""

from typing import Any

import numpy as np

from skdiversity.tree._model.columns import CATEGORY
from skdiversity.tree._model.trees import Contents

_FEWEST_STEPS = 1000  # of float32, across the range of the scores
_CODINGS = (
    "number",
    "category",
    "seconds since 1970-01-01 00:00 on the column's own clock",
    "seconds since 1970-01-01 00:00 UTC",
    "seconds",
    "seconds since midnight",
)


def describe_columns(contents: Contents) -> list[dict[str, Any]]:
    """Return the position, name and coding of each column that is read."""
    return [
        {"position": j, "name": column.name, "coding": _CODINGS[column.kind]}
        | ({"categories": column.categories} if column.kind == CATEGORY else {})
        for j, column in contents.columns.read.items()
    ]


def spell_labels(classes: np.ndarray) -> list[Any]:
    """Return the labels as numbers or text."""
    return [
        label.decode("latin-1") if isinstance(label, bytes) else label
        for label in (
            classes.astype(str) if classes.dtype.kind in "Mm" else classes
        ).tolist()
    ]


def check_float32_scores(contents: Contents) -> None:
    """Raise an error if the model's scores would overflow or underflow in float32."""
    largest, limits = contents.largest_score(), np.finfo(np.float32)
    if contents.log_link:  # the sum of the largest leaves is far beyond any prediction
        largest = np.exp(contents.bias[np.abs(contents.bias).argmax()].clip(-700, 700))
    if largest > float(limits.max) or 0 < largest < float(limits.tiny):
        raise ValueError(
            f"This model's scores are of the order of {largest:.0e}, and exports "
            "work in float32. Rescale the target and fit again."
        )


def needs_double_output(contents: Contents) -> bool:
    """Return whether float32 is too coarse for the range of a regressor's output."""
    offset = float(np.abs(contents.bias).max())
    spread = contents.largest_score() - offset
    step = float(np.finfo(np.float32).eps) * (offset + contents.log_link)
    return contents.classes is None and 0 < spread < _FEWEST_STEPS * step
