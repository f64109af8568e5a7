"""The one way to hold rows out."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.model_selection import GroupShuffleSplit, check_cv
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from skdiversity._core.validation import as_rows, take_rows

_MOST_SPLITS = 100  # so that leave-one-out is refused quickly


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows of X as the user gave them, with their targets, weights and groups.

    ``metadata`` holds fit's other arguments. As in scikit-learn, those that have one
    entry a row are sliced with the rows. ``ordered`` rows stand in order of time.
    A hold-out is stratified, unless the rows are for ``regression``.
    """

    X: Any
    y: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    ordered: bool = False
    regression: bool = False

    def take(self, rows: np.ndarray) -> "Rows":
        parts = (self.X, self.y, self.weights, self.groups)
        X, y, weights, groups = (take_rows(part, rows) for part in parts)
        metadata = {
            key: take_rows(as_rows(value), rows) if self._per_row(value) else value
            for key, value in self.metadata.items()
        }
        return Rows(X, y, weights, groups, metadata, self.ordered, self.regression)

    def _per_row(self, value: Any) -> bool:
        shape = (len(value),) if isinstance(value, list | tuple) else ()
        return tuple(getattr(value, "shape", shape))[:1] == (len(self.y),)

    def requested_by(self, child: Any, method: str) -> dict[str, Any]:
        """Return the arguments that routing, if it is on, gives to a child's method."""
        if not get_config()["enable_metadata_routing"]:
            return {}
        mapping = MethodMapping().add(caller="fit", callee=method)
        router = MetadataRouter("the ensemble").add(child=child, method_mapping=mapping)
        offered = {"sample_weight": self.weights, "groups": self.groups} | self.metadata
        offered = {key: value for key, value in offered.items() if value is not None}
        wanted = {key: offered[key] for key in router.consumes("fit", offered)}
        return dict(process_routing(router, "fit", **wanted)["child"][method])

    def split(self, fraction: float, random_state: Any) -> tuple["Rows", "Rows"]:
        """Return the rows kept and the rows held out: the latest, if ordered."""
        if self.ordered and (count := len(self.y)) > 1:
            n_held = min(count - 1, max(1, round(fraction * count)))
            kept, held = np.split(np.arange(count), [count - n_held])
        else:
            strata = np.zeros(len(self.y)) if self.regression else self.y
            kept, held = hold_out(strata, fraction, random_state, self.groups)
        return self.take(kept), self.take(held)

    def splits(self, splitter: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of the training and test rows of each split."""
        params = {"groups": self.groups} | self.requested_by(splitter, "split")
        positions = np.arange(len(self.y))
        for training, held in splitter.split(self.X, self.y, **params):
            yield positions[training], positions[held]

    def split_by(self, validation: Any, random_state: Any) -> tuple["Rows", "Rows"]:
        """Return the training and validation rows of a fraction, splitter or splits.

        Of several splits the last counts, which in a time series learns the most.
        """
        if isinstance(validation, Real):
            return self.split(float(validation), random_state)
        splits = self.splits(check_cv(validation))
        training, held, ordered = _last_split(splits, len(self.y), validation)
        rows = replace(self, ordered=ordered)
        return rows.take(training), rows.take(held)


def _last_split(splits: Any, n_rows: int, validation: Any) -> tuple[Any, Any, bool]:
    """Return its two sets of positions, and whether several all look forward."""
    tested = np.zeros(n_rows, dtype=np.intp)
    count, forward = 0, True
    for count, (training, held) in enumerate(splits, 1):
        forward &= training.max(initial=-1) < held.min(initial=n_rows)
        tested[held] += 1
        if count > _MOST_SPLITS and not forward:
            break
    else:
        if count == 1 or (count and (forward or not tested.all() or np.ptp(tested))):
            return training, held, bool(forward) and count > 1
    raise ValueError(
        f"validation={validation!r:.200} must give exactly one split, or splits of "
        "which the last can stand for all. Use a fraction, ShuffleSplit, "
        "PredefinedSplit or TimeSeriesSplit. Only a selector over an unfitted vote of "
        "named models can cross-validate: in other pools the members of one fold are "
        "unrelated to those of another, and a stack, calibration or tuned threshold "
        "needs rows that the final members have not seen."
    )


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
