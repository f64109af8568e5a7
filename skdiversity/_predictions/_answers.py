"""A user's table in which some members did not answer some rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skdiversity._core.labels import are_missing, as_array
from skdiversity._core.validation import check_mask, check_option


def read_answers(outputs: Any, mask: Any, name: str) -> tuple[np.ndarray, Any]:
    """Return the outputs as an array, and the mask of the answers or None.

    ``mask="notna"`` takes every cell that is not missing for an answer. A dict holds
    each member's outputs under its name.
    """
    if isinstance(outputs, Mapping):
        values = as_array(list(outputs.values()), name, gaps=mask is not None)
        values = values.swapaxes(0, min(1, values.ndim - 1))
    else:
        values = as_array(outputs, name, gaps=mask is not None)
    if mask is None or values.ndim < 2:
        return values, None
    if not isinstance(mask, str):
        return values, check_mask(mask, values.shape[:2])
    check_option(mask, "mask", ("notna",))
    return values, ~are_missing(values).all(axis=tuple(range(2, values.ndim)))


def first_answer(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return an answer that can stand in the gaps: it brings no class of its own."""
    row = mask.any(axis=1).argmax()
    if not mask[row].any():
        raise ValueError(
            "No member answered any row. The mask must be True where one answered."
        )
    return values[row, [mask[row].argmax()]]


def filled(values: np.ndarray, mask: np.ndarray, filler: np.ndarray) -> np.ndarray:
    """Return a copy with ``filler`` in the gaps, which may have held anything."""
    return np.where(mask if values.ndim == 2 else mask[:, :, None], values, filler)
