"""Refuse predictions that cannot be the true labels, such as a tree's codes.

What is ``seen`` of some rows is plain data, which the accumulator stores: the sorted
"true" and "predicted" classes, and a "confusion" that counts how they met.
"""

import math
import warnings
from collections import Counter
from typing import Any

import numpy as np

from skdiversity._core.labels import SAMPLE_CELLS, family, keys, show_labels, union

Seen = dict[str, Any]

_MANY_CLASSES = 10


def seen_in(
    true: np.ndarray | None,
    predicted: np.ndarray | None,
    y: np.ndarray | None = None,
    outputs: Any = None,
    classes: np.ndarray | None = None,
    mask: np.ndarray | None = None,
) -> Seen:
    """Record some rows, with a sample of the ``outputs`` (codes of any ``classes``)."""
    confusion: Counter[tuple[Any, Any]] = Counter()
    if y is not None:
        n_cells = min(outputs.size, SAMPLE_CELLS)
        rows = np.arange(n_cells) * len(y) // n_cells
        members = np.arange(n_cells) % outputs.shape[1]
        if mask is not None:
            answered = mask[rows, members]
            rows, members = rows[answered], members[answered]
        said = outputs[rows, members]
        said = said if classes is None else classes[said]
        for pair, n in Counter(zip(keys(y[rows]), keys(said), strict=True)).items():
            confusion[pair] = n * len(y) / n_cells  # type: ignore[assignment]
    return {"true": true, "predicted": predicted, "confusion": confusion}


def join_seen(parts: list[Seen]) -> Seen:
    """Return the record of several sets of rows together."""
    joined: Seen = {"confusion": sum((seen["confusion"] for seen in parts), Counter())}
    for side, name in (("true", "y_true"), ("predicted", "y_pred")):
        joined[side] = union([seen[side] for seen in parts], name)
    return joined


def check_seen(seen: Seen, labels: np.ndarray | None) -> None:
    """Refuse a record whose predicted labels cannot be the true ones."""
    if seen["true"] is None:
        return
    if labels is not None:
        check_comparable(seen["true"], labels)
    if not (are_listed(seen["true"], labels) or seen["predicted"] is None):
        check_comparable(seen["true"], seen["predicted"], seen["confusion"])


def warn_if_values(predicted: np.ndarray) -> None:
    """Warn of many classes held as floats, which is how a regressor predicts counts."""
    if predicted.dtype.kind == "f" and len(predicted) > _MANY_CLASSES:
        warnings.warn(
            f"y_pred holds {len(predicted)} different whole numbers as floats, which "
            "are read as classes. If regressors predicted them, use a measure for "
            "regression, such as error_correlation. If they are classes, pass them as "
            "integers or list them in labels=.",
            stacklevel=2,
        )


def are_listed(truth: np.ndarray, labels: np.ndarray | None) -> bool:
    """Tell if ``labels`` holds every true class, which rules out a mix-up of codes."""
    return labels is not None and set(keys(truth)) <= set(keys(labels))


def check_comparable(
    truth: np.ndarray, predicted: np.ndarray, confusion: Counter | None = None
) -> None:
    """Refuse predicted classes that cannot be the truth's, such as codes for labels.

    Without a ``confusion``, ``predicted`` is the user's own list of labels, and only
    what is certain is refused.
    """
    true, said = keys(truth), keys(predicted)
    wrong = family(true[0]) != family(said[0])
    wrong |= len(true) > 1 and set(true).isdisjoint(said)
    if not wrong and confusion is not None and family(true[0]) == "numbers":
        swapped = Counter({(b, a): n for (a, b), n in confusion.items()})
        wrong = _are_codes(said, true, confusion) or _are_codes(true, said, swapped)
        # A long run of one class that lies far from everything predicted.
        wrong |= confusion.total() > 9.5 and said[0] >= 0 and true[0] > said[-1] + 1
    if wrong:
        raise ValueError(
            f"The members' labels {show_labels(said)} cannot be those of y_true, "
            f"{show_labels(true)}. If one side holds codes, decode it with "
            "classes_[codes]; "
            "skdiversity.members.predict_members does so for an ensemble. If they are "
            "the same kind of label, call the measure on those predictions, with all "
            "the classes in labels=."
        )


def _are_codes(codes: list[Any], names: list[Any], confusion: Counter) -> bool:
    """Tell if ``codes`` match ``names`` clearly better when read as positions."""
    if len(names) < 2 or codes[0] < 0 or set(codes) <= set(names):
        return False
    readings = []
    if codes[-1] < len(names):
        readings.append({code: names[int(code)] for code in codes})
    if codes[0] == 0 < names[0] and codes[-1] < names[-1]:  # from 1, some absent
        readings.append({code: code + 1 for code in codes})
    cells = confusion.items()
    hits = sum(n for (name, code), n in cells if name == code)
    # One lucky row proves nothing in a small fold, nor do a few in a large one.
    enough = hits + max(1.5, math.sqrt(hits) / 2)
    return any(
        sum(n for (name, code), n in cells if name == reading[code]) > enough
        for reading in readings
    )
