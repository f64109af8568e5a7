"""Read a table with abstentions as a sparse list of votes, with partial labels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from skdiversity._core.labels import (
    are_missing,
    as_array,
    as_classes,
    as_labels,
    factorize,
    positions,
    union,
)
from skdiversity._core.memory import IN_CACHE, batches
from skdiversity._core.validation import as_rows, count_rows, take_rows
from skdiversity._predictions._answers import Answers, read_answers
from skdiversity._predictions._mixups import (
    check_seen,
    check_spelling,
    either_task_error,
    look_like_values,
    seen_in,
)
from skdiversity._predictions._names import check_row_order


@dataclass(frozen=True, eq=False)
class VoteList:
    """The row, the member and the index into ``classes`` of each vote in a table."""

    rows: np.ndarray
    members: np.ndarray
    codes: np.ndarray
    classes: np.ndarray
    shape: tuple[int, int]
    names: list[Any] | None


def known_rows(y: Any, n_rows: int, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the labelled rows, and their values. ``y`` may be None."""
    values = np.full(n_rows, np.nan) if y is None else as_array(y, name, gaps=True)
    if values.shape[:1] != (n_rows,):
        raise ValueError(
            f"{name} has shape {values.shape}, but the table has {n_rows} rows. Pass "
            "one label for each row, with NaN or None where it is unknown, for example "
            f"with {name}.reindex(table.index) in pandas."
        )
    known: Any = ~are_missing(values).all(axis=tuple(range(1, values.ndim)))
    return known, values[known]


def read_truth(y: Any, n_rows: int, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the labelled rows, and their validated labels."""
    known, truth = known_rows(y, n_rows, name)
    return known, as_labels(truth[:, 0] if truth.shape[1:] == (1,) else truth, name)


def read_votes(y: Any, table: Any, labels: Any, name: str) -> VoteList:
    """Validate a table of labels with abstentions, in memory proportional to the votes.

    The classes are ``labels``, or else those of the votes and of ``y``, sorted.
    """
    check_row_order(**{name: table, "y": y})
    parts = []
    for start, answers in _in_batches(y, table, labels, name):
        is_guessed = start == 0 and labels is None
        if is_guessed and look_like_values(None, answers.values, answers.mask):
            raise either_task_error("average them with combine(votes, 'mean')")
        rows, members = np.divmod(np.flatnonzero(answers.mask), answers.mask.shape[1])
        parts.append((start + rows, members, answers.values[rows, members]))
    shape = start + len(answers.values), answers.values.shape[1]
    # A batch without votes may have any type.
    parts = [part for part in parts if len(part[0])] or parts
    rows, members, said = map(np.concatenate, zip(*parts, strict=True))
    codes, found = factorize(said, name)
    known, truth = read_truth(y, shape[0], "y")
    true = factorize(truth, "y")[1] if len(truth) else None
    classes = None if labels is None else as_classes(labels)
    if (
        labels is None
        and true is not None
        and -1 in {*true.tolist()} - {*found.tolist()}
    ):
        raise ValueError(
            "y holds -1, which no member predicts. If it marks unlabelled rows, use "
            "NaN or None instead. If it is a class, list the classes in labels=."
        )
    if true is not None and len(found):
        beside = truth[known.cumsum()[rows[known[rows]]] - 1]
        votes = said[known[rows], None]
        check_seen(seen_in(true, found, beside if len(votes) else None, votes), classes)
    if classes is None and len(found):
        used = np.full((len(found), shape[1]), None)
        used[codes, members] = found[codes]
        check_spelling(true, found, used, answers.names)
    classes = union([found, true], name) if classes is None else classes
    codes = positions(found, classes, name)[codes]
    return VoteList(rows, members, codes, classes, shape, answers.names)


def _in_batches(
    y: Any, table: Any, labels: Any, name: str
) -> Iterator[tuple[int, Answers]]:
    """Yield the index of the first row and the ``Answers`` of each batch of rows."""
    if issparse(table):
        raise ValueError(
            f"{name} is sparse, so its zeros could be either abstentions or votes. "
            "Pass a dense table with NaN for abstentions, or a pandas DataFrame with "
            "sparse columns."
        )
    if isinstance(table, Mapping):
        if any(column is None or np.isscalar(column) for column in table.values()):
            raise ValueError(
                f"{name} must map each member to a list of its predictions. For a "
                f"single item, pass lists of one element: {{member: [label] for "
                "member, label in ...}}."
            )
        table = {member: as_rows(column) for member, column in table.items()}
        shape = max(map(count_rows, table.values()), default=0), len(table)
    else:
        table = table if hasattr(table, "shape") else as_array(table, name, gaps=True)
        shape = table.shape
    if shape[1:] == (0,):
        raise ValueError(
            f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is "
            "required. Pass a column for each member."
        )
    if len(shape) != 2 or 0 in shape:
        raise ValueError(
            f"{name} has shape {shape}. Pass a table of labels, with a row for each "
            "item and a column for each member. Reshape your data if it is one item."
        )
    read_truth(y, shape[0], "y")
    # A DataFrame has overhead per column and batch, so use at least a few hundred rows.
    for rows in batches(shape[0], min(8 * shape[1], 2**14), 2 * IN_CACHE):
        if isinstance(table, Mapping):
            part = {member: take_rows(column, rows) for member, column in table.items()}
        else:
            part = take_rows(table, rows)
        target = y.iloc[rows] if hasattr(y, "iloc") else y
        yield (
            rows.start,
            read_answers(target, part, mask="notna", labels=labels, name=name),
        )
        y, labels = None, ()  # the layout is only checked on the first batch
