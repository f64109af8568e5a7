"""Reject tables whose columns are not all members: long format, ids or the target.

The checks for long format and ids inspect a sample of the rows and, if the columns have
no names, only the first and last few columns.
"""

import re
from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np

from skdiversity._core.labels import are_missing

_MOST_ROWS, _MOST_COLUMNS, _FEWEST_IDS = 4096, 8, 10
_ID_NAME = re.compile(r"(?i:(.*[_ ])?(id|idx|index)|unnamed: 0|)|.*[a-z]I[dD]")


def check_layout(
    values: np.ndarray, names: Any, mask: np.ndarray | None, regression: bool, name: str
) -> None:
    """Reject a table in long format (one row per vote), or with an id column."""
    n_rows, n_columns = values.shape
    if n_rows < 4 or n_columns < 2:
        return
    members = np.arange(n_columns)
    if names is None and n_columns > _MOST_COLUMNS:
        members = np.r_[members[: _MOST_COLUMNS // 2], members[-_MOST_COLUMNS // 2 :]]
    rows = np.arange(min(n_rows, _MOST_ROWS))
    if n_rows > _MOST_ROWS:  # sample blocks, as an item's votes are often adjacent
        starts = np.linspace(0, n_rows - 256, _MOST_ROWS // 256).astype(np.intp)
        rows = (starts[:, None] + np.arange(256)).ravel()
    if n_columns > _MOST_COLUMNS:  # not long format, and ids need fewer rows to detect
        rows = rows[:: -(-len(rows) // 256)]
    sample = values[np.ix_(rows, members)]
    if sample.dtype.kind in "biu":
        n_values = int(sample.max()) - int(sample.min()) + 1
        if 2 * n_values**2 < len(rows):  # too few values for two columns to be a key
            return
    answered = ~are_missing(sample)
    if mask is not None:
        answered &= mask[np.ix_(rows, members)]
    try:
        columns = {
            j: column[present].tolist()
            for j, column, present in zip(members, sample.T, answered.T, strict=True)
        }
        counts = {j: Counter(column) for j, column in columns.items()}
    except TypeError:  # unhashable cells, which are rejected later
        return
    whole = [j for j in members if not any(map(_is_fraction, counts[j]))]
    full = [j for j in whole if len(columns[j]) == len(rows)]
    names = list(range(n_columns)) if names is None else names
    for pair in combinations(full if 2 < n_columns <= _MOST_COLUMNS else (), 2):
        item, member = sorted(pair, key=lambda j: -len(counts[j]))
        if _are_keys(columns[item], columns[member], counts[item], counts[member]):
            answer = next(j for j in members if j not in pair)
            raise ValueError(
                f"{name} seems to be in long format, with a row for each vote: its "
                f"columns {names[item]!r} and {names[member]!r} identify the rows. "
                "Reshape it to one row per item and one column per member, for example "
                f"with table.pivot(index={names[item]!r}, columns={names[member]!r}, "
                f"values={names[answer]!r}) in pandas, and pass mask='notna' if that "
                "leaves missing values. If every column is a member, list the classes "
                "in labels=."
            )
    are_labels = not regression and len(whole) == len(members)
    for j in full:
        if len(counts[j]) == len(rows) and (
            _ID_NAME.fullmatch(str(names[j]))
            or (are_labels and _are_strangers(j, counts))
        ):
            raise ValueError(
                f"The column {names[j]!r} of {name} has a different value on every "
                "row, like an id, and would be treated as a member. Drop it, or make "
                "it the index. If it is a classifier, list its classes in labels=. If "
                "it is a regressor, pass the values as an array, and use a regression "
                "measure or scoring."
            )


def check_no_target(values: np.ndarray, names: Any, y_true: Any, name: str) -> None:
    """Reject a table that still contains the column that ``y_true`` came from."""
    target = getattr(y_true, "name", None)
    if not (isinstance(target, str) and target in (names or ())):
        return
    column, truth = values[:, names.index(target)], np.asarray(y_true)[: len(values)]
    known = ~are_missing(truth)  # the user may have kept only some of the labels
    if (
        column.shape == truth.shape
        and known.any()
        and not are_missing(column[known]).any()
        and column[known].tolist() == truth[known].tolist()
    ):
        raise ValueError(
            f"The column {target!r} of {name} is y_true itself, and would be treated "
            "as a member. Drop it from the table. If it really is a member, pass "
            "y_true as an array."
        )


def _is_fraction(value: Any) -> bool:
    return isinstance(value, float) and not value.is_integer()


def _are_keys(
    items: list, members: list, per_item: Counter, per_member: Counter
) -> bool:
    """Return whether two columns look like the (item, member) key of long format.

    Each key column repeats its values, but the pair almost never repeats. Two real
    members that repeat their predictions also repeat them jointly, and more often than
    by chance.
    """
    n_rows = len(items)
    if len(per_member) < 2 or per_item.keys() == per_member.keys():
        return False
    if 2 * len(per_item) * len(per_member) < n_rows:
        return False
    together = _repeats(Counter(zip(items, members, strict=True)))
    if isinstance(members[0], str) and per_item.keys().isdisjoint(per_member):
        return not together and 2 * len(per_item) <= n_rows
    by_chance = _repeats(per_item) * _repeats(per_member) / (n_rows * (n_rows - 1) / 2)
    return 10 * (together + 1) <= by_chance


def _repeats(counts: Counter) -> int:
    """Count the pairs of rows that hold the same value."""
    return sum(count * (count - 1) for count in counts.values()) // 2


def _are_strangers(column: Any, counts: dict[Any, Counter]) -> bool:
    """Return whether a column has far more distinct values than all others together."""
    others = set().union(*(own for j, own in counts.items() if j != column))
    return len(counts[column]) >= max(_FEWEST_IDS, 2 * len(others))
