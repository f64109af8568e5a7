"""Sparse storage for mostly zero probabilities, as trees predict with many classes.

A search then reads a tenth of the memory, and only the classes that matter on a row.
"""

from typing import NamedTuple

import numpy as np

from skdiversity._core.jit import kernel
from skdiversity._core.memory import batches
from skdiversity._predictions import Predictions

_MOST_DENSE, _FEWEST_CLASSES = 0.15, 6


class Residuals(NamedTuple):
    """The members' probabilities minus the one-hot true labels, and 0 where masked.

    ``true`` holds the residuals of the true class, by row and member. For any other
    class c, the non-zero entries are in ``members`` and ``values``, from ``starts[row,
    c]`` up to ``starts[row, c + 1]``.
    """

    true: np.ndarray
    starts: np.ndarray
    members: np.ndarray
    values: np.ndarray


def sparse_residuals(given: Predictions, probas: np.ndarray) -> Residuals | None:
    """Return the residuals, or None if too few of them are zero."""
    n_rows, n_members, n_classes = probas.shape
    if n_classes < _FEWEST_CLASSES or given.truth.max() == n_classes:
        return None
    row_size = n_members * n_classes
    room = int(_MOST_DENSE * probas.size) + row_size  # untouched pages take no memory
    true = np.empty((n_rows, n_members))
    starts = np.empty((n_rows, n_classes + 1), np.uint64)
    members, values = np.empty(room, np.uint32), np.empty(room)
    dtype = np.float32 if probas.dtype == np.float32 else np.float64
    count = 0
    for rows in batches(n_rows, 8 * row_size):
        block = np.ascontiguousarray(probas[rows], dtype)
        if given.mask is not None:
            block = np.where(given.mask[rows, :, None], block, dtype(0))
        limit = int(_MOST_DENSE * rows.stop * row_size)
        out = true[rows], starts[rows], members, values
        flat = block.reshape(len(block), row_size)
        count = _gather(flat, given.truth[rows], count, limit, *out)
        if count > limit:
            return None
    if given.mask is not None:
        true *= given.mask
    return Residuals(true, starts, members[:count], values[:count])


@kernel
def _gather(
    probas: np.ndarray,
    truth: np.ndarray,
    count: int,
    limit: int,
    true: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    values: np.ndarray,
) -> int:
    """Append the rows' entries, until there are more than ``limit``; count them."""
    size, n_classes = probas.shape[1], starts.shape[1] - 1
    # Unsigned indices let numba skip its check for negative indices.
    one, end = np.uint64(1), np.uint64(count)
    owners = (np.arange(size) // n_classes).astype(np.uint32)
    labels = (np.arange(size) % n_classes).astype(np.uint32)
    found, ends = np.empty(size, np.uint32), np.empty(n_classes, np.uint64)
    for row in range(len(probas)):
        flat, own, n_found = probas[row], truth[row], np.uint64(0)
        for at in range(size):  # writing unconditionally avoids branch mispredictions
            found[n_found] = at
            n_found += np.uint64(flat[at] != 0)
        for member in range(true.shape[1]):
            true[row, member] = np.float64(flat[member * n_classes + np.intp(own)]) - 1
        ends[:], n_kept = 0, np.uint64(0)
        for k in range(n_found):
            found[n_kept] = found[k]
            n_kept += np.uint64(labels[found[k]] != own)
        for k in range(n_kept):  # a counting sort by class
            ends[labels[found[k]]] += one
        for label in range(n_classes):
            starts[row, label], length = end, ends[label]
            ends[label] = end
            end += length
        starts[row, n_classes] = end
        for k in range(n_kept):
            cell = found[k]
            place = ends[labels[cell]]
            members[place], values[place] = owners[cell], flat[cell]
            ends[labels[cell]] = place + one
        if end > limit:
            break
    return int(end)
