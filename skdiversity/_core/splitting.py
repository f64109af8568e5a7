"""The one way to hold rows out."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.model_selection import GroupShuffleSplit
from sklearn.utils import check_random_state

from skdiversity._core.validation import as_rows, take_rows


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows of X as the user gave them, with their targets, weights and groups.

    ``metadata`` holds fit's other arguments. As in scikit-learn, those that have one
    entry a row are sliced with the rows.
    """

    X: Any
    y: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    def take(self, rows: np.ndarray) -> "Rows":
        parts = (self.X, self.y, self.weights, self.groups)
        X, y, weights, groups = (take_rows(part, rows) for part in parts)
        metadata = {
            key: take_rows(as_rows(value), rows) if self._per_row(value) else value
            for key, value in self.metadata.items()
        }
        return Rows(X, y, weights, groups, metadata)

    def _per_row(self, value: Any) -> bool:
        shape = (len(value),) if isinstance(value, list | tuple) else ()
        return tuple(getattr(value, "shape", shape))[:1] == (len(self.y),)

    def split(self, fraction: float, random_state: Any) -> tuple["Rows", "Rows"]:
        kept, held = hold_out(self.y, fraction, random_state, self.groups)
        return self.take(kept), self.take(held)


def hold_out(
    y: np.ndarray, fraction: float, random_state: Any, groups: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted positions of the rows kept and of the rows held out.

    The split is stratified, and keeps at least one row of each class, however
    rare (scikit-learn's stratified splitters refuse such classes). With
    ``groups``, whole groups are held out, and it is not stratified.
    """
    if groups is not None:
        splitter = GroupShuffleSplit(50, test_size=fraction, random_state=random_state)
        for kept, held in splitter.split(y, y, groups):
            if len(lost := np.setdiff1d(y, y[kept])) == 0:
                return kept, held
        raise ValueError(
            f"Holding out {fraction:.0%} of the groups leaves no rows of a class, such "
            f"as {lost.tolist()[0]!r}. Hold out fewer, or pass rows as X_val and y_val."
        )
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
