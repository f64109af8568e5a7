"""Align members and classes by name where they have names, and rows by position."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from skdiversity._core.labels import as_array, as_classes, factorize, keys, show_labels


def names_of(table: Any) -> list[Any] | None:
    """Return the keys of a dict or the columns of a frame, or else None."""
    names = table if isinstance(table, Mapping) else getattr(table, "columns", None)
    return None if names is None else list(names)


def is_named(values: Any) -> bool:
    """Return whether per-member values are given as a dict or a pandas Series."""
    return isinstance(values, Mapping) or (hasattr(values, "iloc") and values.ndim == 1)


def by_name(values: Any, names: list[Any] | None, what: str) -> Any:
    """Reorder a dict or Series of per-member values to match ``names``."""
    if not is_named(values):
        return values
    given, items = list(values.keys()), [item for _, item in values.items()]
    if names is None and set(given) == set(positions := list(range(len(given)))):
        names = positions  # Unnamed members are keyed by position.
    return [items[position] for position in name_order(given, names, what)]


def name_order(given: list[Any], names: list[Any] | None, what: str) -> list[int]:
    """Return the position in ``given`` of each of the members' ``names``.

    The order is unchanged if one side has no names, or has only integers, such as
    pandas' default column names, while the other has strings.
    """
    ours, theirs = ([str(name) for name in side] for side in (names or given, given))
    if ours == theirs:
        return list(range(len(given)))
    if sorted(ours) == sorted(set(theirs)) and len(ours) == len(theirs):
        return [theirs.index(name) for name in ours]
    if _are_numbers(given) != _are_numbers(names or given):
        return list(range(len(given)))
    raise ValueError(
        f"{what} must name each member once. It lacks "
        f"{show_labels([name for name in ours if name not in theirs])}, and names "
        f"{show_labels([name for name in theirs if name not in ours])}, which are not "
        "members. Use the same names, or pass an array to match by position."
    )


def _are_numbers(names: list[Any]) -> bool:
    return all(isinstance(name, Integral) for name in names)


def class_columns(frame: Any) -> list[Any] | None:
    """Return the column names of one model's output, or None if they are 0, 1, ..."""
    names = list(getattr(frame, "columns", ()))
    return None if names == list(range(len(names))) else names


def find_classes(outputs: list[Any], y_true: Any, labels: Any) -> np.ndarray | None:
    """Return the classes, if the columns of the models' frames are named after them."""
    names = next(filter(None, map(class_columns, outputs)), None)
    if names is None or len(names) < 2:
        return None
    if labels is not None:
        known = as_classes(labels)
    elif y_true is not None and np.shape(y_true)[1:] in ((), (1,)):
        known = factorize(as_array(y_true, "y_true").ravel(), "y_true")[1]
    else:
        return None
    if _spelt(keys(known)) == _spelt(names):
        return known
    # y_true may be missing some of the classes.
    return np.sort(names) if labels is None and set(keys(known)) < set(names) else None


def in_column_order(frame: Any, order: list[Any] | None) -> Any:
    """Reorder the columns of one model's frame, if ``order`` has the same names."""
    names = class_columns(frame)
    if names is None or order is None or _spelt(names) != _spelt(order):
        return frame
    return np.asarray(frame)[:, name_order(names, order, "A frame")]


def _spelt(names: list[Any]) -> list[str]:
    return sorted(map(str, names))  # polars can name a column only by a string


def check_row_order(**parts: Any) -> None:
    """Reject pandas objects that have the same index in different orders."""
    indexes = []
    for name, part in parts.items():
        named = part.items() if isinstance(part, Mapping) else [(None, part)]
        indexes += [
            (name if key is None else f"{name}[{key!r}]", item.index)
            for key, item in named
            if hasattr(item, "iloc")
        ]
    distinct: list[tuple[str, Any]] = []
    for name, index in indexes:
        if any(index.equals(other) for _, other in distinct):
            continue
        for first, other in distinct:
            if len(index) == len(other) and set(index) == set(other):
                raise ValueError(
                    f"{first} and {name} have the same index in different orders, and "
                    "rows are matched by position. If the index identifies the rows, "
                    "align them with .loc or sort_index(). If the positions match "
                    "already, drop the index with to_numpy()."
                )
        distinct.append((name, index))
