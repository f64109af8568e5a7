"""The one way to hold rows out."""

from typing import Any

import numpy as np
from sklearn.model_selection import GroupShuffleSplit
from sklearn.utils import check_random_state


def hold_out(
    y: np.ndarray, fraction: float, random_state: Any, groups: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted positions of the rows kept and of the rows held out.

    The split is stratified, and keeps at least one row of each class, however
    rare (scikit-learn's stratified splitters refuse such classes). With
    ``groups``, whole groups are held out instead.
    """
    if groups is not None:
        splitter = GroupShuffleSplit(1, test_size=fraction, random_state=random_state)
        return next(splitter.split(y, y, groups))
    order = check_random_state(random_state).permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    spare = order[1:][y[order[1:]] == y[order[:-1]]]
    if len(spare) == 0:
        raise ValueError(
            f"Cannot hold out any of {len(y)} sample(s): no class has a second row. "
            "Pass more rows."
        )
    count = min(len(spare), max(1, round(fraction * len(y))))
    held = np.sort(spare[np.arange(count) * len(spare) // count])
    return np.setdiff1d(np.arange(len(y)), held), held
