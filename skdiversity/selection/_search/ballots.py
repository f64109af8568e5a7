"""The members' votes, laid out so that one row is read for all members at once."""

import numpy as np

from skdiversity._core.jit import kernel
from skdiversity._core.memory import check_fits, row_slices

_PIECE_CELLS = 2**26
_TILE = 64


def pieces(n_rows: int, row_cells: int, cells: int = _PIECE_CELLS) -> list[slice]:
    """Cut rows into slices of about ``cells`` cells, so that each call is short."""
    return row_slices(n_rows, row_cells, cells)


class Ballots:
    """A row-major copy of the codes, with ``absent`` wherever the mask is False."""

    def __init__(
        self, codes: np.ndarray, mask: np.ndarray | None, n_classes: int
    ) -> None:
        self.absent = n_classes + 1  # n_classes itself is a class that no member knows
        self._masked = mask is not None
        dtype = np.min_scalar_type(self.absent)
        check_fits(codes.shape, dtype.itemsize, "Selection", "Select on fewer rows.")
        self.table = np.empty(codes.shape, dtype)
        for rows in pieces(*codes.shape):
            if codes.flags.f_contiguous:
                _transpose(codes.T, rows.start, self.table[rows])
            else:
                self.table[rows] = codes[rows]
            if mask is not None:
                np.copyto(self.table[rows], self.absent, where=~mask[rows])

    def matches(
        self, rows: np.ndarray, labels: np.ndarray | int, row_weights: np.ndarray
    ) -> np.ndarray:
        """Return, per member, the weight of the ``rows`` where it votes ``labels``."""
        n_members = self.table.shape[1]
        wanted = np.full(len(rows), labels, self.table.dtype)
        amounts, totals = row_weights[rows], np.zeros(n_members)
        for part in pieces(len(rows), n_members):
            _add_matches(self.table, rows[part], wanted[part], amounts[part], totals)
        return totals

    def presence(self, rows: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
        """Return, per member, the weight of the ``rows`` where it may vote."""
        present = np.full(self.table.shape[1], row_weights[rows].sum())
        if self._masked:
            present -= self.matches(rows, self.absent, row_weights)
        return present


@kernel
def _transpose(columns: np.ndarray, first_row: int, out: np.ndarray) -> None:
    n_rows, n_members = out.shape
    for top in range(0, n_rows, _TILE):
        for left in range(0, n_members, _TILE):
            source = columns[left : left + _TILE, first_row + top :]
            target = out[top : top + _TILE, left : left + _TILE]
            for row in range(target.shape[0]):
                for member in range(target.shape[1]):
                    target[row, member] = source[member, row]


@kernel
def _add_matches(
    table: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    amounts: np.ndarray,
    totals: np.ndarray,
) -> None:
    # A run of rows of equal weight is counted in bytes, which vectorise best.
    counts = np.zeros(len(totals), np.uint8)
    run = 0
    for k in range(len(rows)):
        votes, label, amount = table[rows[k]], labels[k], amounts[k]
        for member in range(len(counts)):
            counts[member] += votes[member] == label
        run += 1
        if run == 255 or k + 1 == len(rows) or amounts[k + 1] != amount:
            for member in range(len(counts)):
                totals[member] += amount * counts[member]
                counts[member] = 0
            run = 0
