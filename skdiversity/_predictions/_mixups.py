"""Detect predictions that would be misread, such as class indices taken as labels.

A ``Seen`` summarises some rows as plain data, so that the accumulator can store it: the
sorted "true" and "predicted" classes, and "confusion", the estimated count of each
(true, predicted) pair.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.stats import rankdata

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
    """Summarise some rows from a sample of ``outputs``, which index any ``classes``."""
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
    """Merge the summaries of several sets of rows."""
    joined: Seen = {"confusion": sum((seen["confusion"] for seen in parts), Counter())}
    for side, name in (("true", "y_true"), ("predicted", "y_pred")):
        joined[side] = union([seen[side] for seen in parts], name)
    return joined


def check_seen(seen: Seen, labels: np.ndarray | None) -> None:
    """Raise if the summary's predicted labels cannot correspond to the true ones."""
    if seen["true"] is None:
        return
    if labels is not None:
        check_comparable(seen["true"], labels)
    if not (are_listed(seen["true"], labels) or seen["predicted"] is None):
        check_comparable(seen["true"], seen["predicted"], seen["confusion"])


def check_spelling(
    true: np.ndarray | None,
    predicted: np.ndarray,
    values: np.ndarray,
    names: list[Any] | None,
) -> None:
    """Reject labels that differ only in case or whitespace.

    They are accepted as distinct classes, like the letters "a" and "A", if the true
    labels include such a pair, or if most members use both spellings of several labels.
    """
    if not isinstance(predicted[0], str):
        return
    truth = [] if true is None else [t for t in keys(true) if isinstance(t, str)]
    twins = _twins([*truth, *keys(predicted)])
    if not twins or _twins(truth):
        return
    used = [{v for v in own.tolist() if isinstance(v, str)} for own in values.T]
    if 2 * sum(len(_twins(own)) > 2 for own in used) > len(used):
        return
    usual, *_, odd = sorted(
        twins[0], key=lambda t: (t not in truth, -sum(t in own for own in used))
    )
    members = [names[j] if names else j for j, own in enumerate(used) if odd in own]
    raise ValueError(
        f"The members {show_labels(members)} have {odd!r}, spelt {usual!r} elsewhere. "
        "Labels that differ in case or whitespace would count as different classes. "
        "Spell them alike, for example with .str.strip().str.lower(), or list both in "
        "labels=."
    )


def _twins(labels: Iterable[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for label in sorted(set(labels)):
        groups[" ".join(label.casefold().split())].append(label)
    return [group for group in groups.values() if len(group) > 1]


def look_like_values(y: Any, values: np.ndarray, mask: np.ndarray | None) -> bool:
    """Return whether whole-number predictions look like regression output.

    They do if they have many distinct values, are seldom exactly right, and are close
    to the target when wrong. Without ``y``, each member is compared with the next.
    """
    n_rows, n_members = values.shape
    turns = np.arange(SAMPLE_CELLS * (1 if mask is None else 16))  # most may be masked
    cells = np.unique(turns * n_rows // len(turns) * n_members + turns % n_members)
    rows, members = np.divmod(cells, n_members)
    others = (members + 1) % n_members
    said, true = values[rows, members], values[rows, others] if y is None else y[rows]
    if mask is not None:
        answered = mask[rows, members] & (mask[rows, others] | (y is not None))
        said, true = said[answered], true[answered]
    if any(family(label) != "numbers" for label in [*said[:1], *true[:1]]):
        return False
    found, counts = np.unique([said, true], return_counts=True)
    if len(found) <= _MANY_CLASSES:
        return False
    wrong = said != true
    # Counts and ratings are often zero, so ignore agreement on the most common value.
    if wrong.sum() < 0.6 * (wrong | (true != found[counts.argmax()])).sum():
        return False
    a, b = (rankdata(side[wrong]) - (wrong.sum() + 1) / 2 for side in (said, true))
    least = max(0.25, 3 / np.sqrt(min(wrong.sum(), n_rows)))
    return bool(a @ b > least * np.linalg.norm(a) * np.linalg.norm(b))


def either_task_error(fix: str) -> ValueError:
    return ValueError(
        "y_pred holds many different whole numbers that are seldom equal but often "
        "close, so they could be either class labels or regression values. For values, "
        f"{fix}. For classes, list them in labels=."
    )


def are_listed(truth: np.ndarray, labels: np.ndarray | None) -> bool:
    """Return whether ``labels`` has every true class, ruling out an index mix-up."""
    return labels is not None and set(keys(truth)) <= set(keys(labels))


def check_comparable(
    truth: np.ndarray, predicted: np.ndarray, confusion: Counter | None = None
) -> None:
    """Reject predicted classes that cannot match the true ones, such as indices.

    Without ``confusion``, ``predicted`` is the user's own list of labels, and only a
    definite mismatch is rejected.
    """
    true, said = keys(truth), keys(predicted)
    wrong = family(true[0]) != family(said[0])
    wrong |= len(true) > 1 and set(true).isdisjoint(said)
    if not wrong and confusion is not None and family(true[0]) == "numbers":
        swapped = Counter({(b, a): n for (a, b), n in confusion.items()})
        wrong = _are_codes(said, true, confusion) or _are_codes(true, said, swapped)
        # Also catch many rows whose true classes lie well above every predicted one.
        wrong |= confusion.total() > 9.5 and said[0] >= 0 and true[0] > said[-1] + 1
    if wrong:
        raise ValueError(
            f"The members' labels {show_labels(said)} cannot be those of y_true, "
            f"{show_labels(true)}. If one side holds class indices, decode them with "
            "classes_[codes], as skdiversity.members.predict_members does for an "
            "ensemble. If both use the same labels, call the measure on those "
            "predictions with all the classes in labels=."
        )


def _are_codes(codes: list[Any], names: list[Any], confusion: Counter) -> bool:
    """Return whether ``codes`` match ``names`` clearly better when read as indices."""
    if len(names) < 2 or codes[0] < 0 or set(codes) <= set(names):
        return False
    readings = []
    if codes[-1] < len(names):
        readings.append({code: names[int(code)] for code in codes})
    if codes[0] == 0 < names[0] and codes[-1] < names[-1]:  # 1-based, some absent
        readings.append({code: code + 1 for code in codes})
    cells = confusion.items()
    hits = sum(n for (name, code), n in cells if name == code)
    # Require a margin that grows with the fold, so that chance matches do not count.
    enough = hits + max(1.5, math.sqrt(hits) / 2)
    return any(
        sum(n for (name, code), n in cells if name == reading[code]) > enough
        for reading in readings
    )
