"""Feed one member of any kind, and align its outputs with the ensemble's classes.

A job is the member, the columns that it reads, whether it learnt codes, and its name.
"""

from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from skdiversity._core.labels import code_dtype, encode
from skdiversity._core.validation import count_rows


def member_codes(X: Any, classes: np.ndarray, job: tuple[Any, ...]) -> np.ndarray:
    member, features, encoded, name = job
    predicted = np.asarray(member.predict(take_columns(X, features)))
    return to_codes(predicted.reshape(count_rows(X)), classes, encoded, name)


def member_probas(X: Any, classes: np.ndarray, job: tuple[Any, ...]) -> np.ndarray:
    member, features, encoded, name = job
    aligned = np.zeros((count_rows(X), len(classes)))
    columns = to_codes(np.asarray(member.classes_), classes, encoded, name)
    aligned[:, columns] = member.predict_proba(take_columns(X, features))
    return aligned


def take_columns(X: Any, features: np.ndarray | None) -> Any:
    if features is None:
        return X
    return _safe_indexing(np.asarray(X) if isinstance(X, list) else X, features, axis=1)


def to_codes(
    values: np.ndarray, classes: np.ndarray, encoded: bool, name: str
) -> np.ndarray:
    if not encoded:
        return encode(values, classes, f"The output of member {name}")
    if values.dtype.kind not in "biuf" or not (
        0 <= values.min() <= values.max() < len(classes)
    ):
        raise ValueError(
            f"Member {name} should predict positions among {len(classes)} classes, "
            f"but gave {np.unique(values)[:6]}. If it learnt the labels themselves, "
            "describe it with encoded=False."
        )
    return values.astype(code_dtype(len(classes)))
