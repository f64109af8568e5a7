"""One pass over the rows that fills any number of tallies."""

from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from skdiversity._core.parallel import run_threads
from skdiversity.metrics._pieces import (
    CheckedRows,
    Piece,
    check_labels,
    join_labels,
    no_labels,
    note_confusion,
)
from skdiversity.metrics._tallies import Overlap, Tally

_STRIP_CELLS = 2**16


def summarize(
    rows: CheckedRows, tallies: list[Tally], n_jobs: int | None
) -> dict[str, Any]:
    """Add the rows to each tally, and return the record of the labels seen."""
    seen = no_labels()

    def read(part: slice) -> tuple[dict[str, Any], list[Any]]:
        piece = Piece(rows, part)
        terms = (
            [tally.prepare(piece) for tally in tallies] if piece.outputs.size else []
        )
        return piece.seen, terms

    slices = rows.slices()
    step = _pieces_per_round(rows, slices[0], n_jobs)
    for start in range(0, len(slices), step):
        pieces = run_threads(read, slices[start : start + step], n_jobs)
        for labels, _ in pieces:
            seen = join_labels(seen, labels)
        by_tally = zip(*(terms for _, terms in pieces if terms), strict=True)
        for tally, parts in zip(tallies, by_tally, strict=False):
            tally.add(list(parts), n_jobs)
    note_confusion(seen, rows)
    return seen


def count(rows: CheckedRows, kind: type[Tally], n_jobs: int | None) -> Any:
    """Return one tally of a whole input, after the checks that need all its rows."""
    tally, overlap = kind(rows.n_members), Overlap(rows.n_members)
    seen = summarize(rows, [tally] if rows.mask is None else [tally, overlap], n_jobs)
    check_labels(seen, rows.labels)
    if rows.mask is not None:
        overlap.check()
    return tally


def _pieces_per_round(rows: CheckedRows, first: slice, n_jobs: int | None) -> int:
    """Starting threads takes time, so each round gives them plenty to do."""
    n_threads = effective_n_jobs(n_jobs)
    if n_threads == 1:
        return 1
    cells = 2**24 if rows.proba or rows.mask is not None else 2**27
    return max(n_threads, min(64, cells // rows.outputs[first].size))


def over_pairs(
    function: Callable[[slice, slice], Any], n_members: int, n_jobs: int | None
) -> list[Any]:
    """Call ``function(i, j)`` on strips that cover the pairs with j >= i."""
    step = max(4, _STRIP_CELLS // n_members)
    return run_threads(
        lambda start: function(slice(start, start + step), slice(start, None)),
        range(0, n_members, step),
        n_jobs,
    )


def mirror(
    table: np.ndarray, i: slice, j: slice, upper: np.ndarray, lower: np.ndarray
) -> None:
    """Write a strip at (i, j) and another, transposed, at (j, i)."""
    table[j, i] = lower.T
    strip, n = table[i, j], len(upper)
    strip[:, n:] = upper[:, n:]
    np.copyto(strip[:, :n], upper[:, :n], where=~np.tri(n, k=-1, dtype=bool))
