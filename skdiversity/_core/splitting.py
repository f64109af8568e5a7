"""Train/validation splits and cross-validation folds.

A split given as a fraction or a number of folds keeps groups and duplicate rows on the
same side. A splitter passed by the user is used as it is. Rows with zero weight are
never held out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn import get_config
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from skdiversity._core.row_dependence import originals, why_ordered
from skdiversity._core.validation import as_rows, take_rows

_MOST_SPLITS = 100  # so that leave-one-out is rejected quickly
_LARGEST_GROUP = 0.1  # largest share of rows in groups merged through duplicates

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Rows:
    """X as the user passed it, with its targets, weights and groups.

    ``metadata`` holds the other arguments of ``fit``. As in scikit-learn, those with
    one entry per row are sliced with the rows. ``ordered`` means that the rows are in
    time order. Splits are stratified unless ``regression`` is True.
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
        """Return the training and held-out rows. If ordered, hold out the latest."""
        kept, held = self.hold_out(fraction, random_state)
        return self.take(kept), self.take(held)

    def hold_out(self, fraction: float, random_state: Any) -> Split:
        """Return the positions of the two parts of :meth:`split`."""
        if self.ordered and (count := len(counted := self.counted)) > 1:
            start = counted[-min(count - 1, max(1, round(fraction * count)))]
            return np.arange(start), counted[counted >= start]
        units, dealt = self._units()
        groups = None if self.groups is None else units[dealt]
        chosen = hold_out(self._strata[dealt], fraction, random_state, groups)[1]
        is_held = np.isin(units, units[dealt[chosen]])
        return np.flatnonzero(~is_held), self._weighted(np.flatnonzero(is_held))

    def split_by(self, validation: Any, random_state: Any) -> tuple["Rows", "Rows"]:
        """Return the training and validation rows of a fraction, splitter or splits.

        If there are several splits, the last is used, which for a time series has the
        largest training set.
        """
        if isinstance(validation, Real):
            return self.split(float(validation), random_state)
        splits = self.splits(check_cv(validation))
        training, held, ordered = _last_split(splits, len(self.y), validation)
        rows = replace(self, ordered=ordered)
        return rows.take(training), rows.take(self._weighted(held))

    def folds(self, cv: Any) -> list[Split]:
        """Return the training and test indices for a splitter or a number of folds.

        An integer gives unshuffled folds, because shuffling would leak data if the rows
        are in time order. An error is raised if the row order makes those folds differ
        systematically.
        """
        if isinstance(cv, Integral):
            return self._in_order(int(cv))
        splits = list(self.splits(check_cv(cv)))
        if not splits or any(np.isin(held, seen).any() for seen, held in splits):
            raise ValueError(
                "cv must give splits whose test rows are not among their training "
                "rows. If cv is an iterator, it is used up by one fit: pass a list or "
                "a splitter instead."
            )
        scored = self._weighted(np.concatenate([held for _, held in splits]))
        splits = [(seen, held[np.isin(held, scored)]) for seen, held in splits]
        return [split for split in splits if len(split[1])]

    def shuffled_folds(self, n_folds: int, random_state: Any) -> list[Split]:
        """Return up to ``n_folds`` folds, shuffled unless ordered.

        Classes may have fewer rows than there are folds.
        """
        units, dealt = self._units()
        dealt = dealt[np.sort(np.unique(units[dealt], return_index=True)[1])]
        places = np.arange(len(dealt))
        if self.ordered:
            return self._spread(units, dealt, places * n_folds // len(dealt))
        dealt = check_random_state(random_state).permutation(dealt)
        dealt = dealt[np.argsort(self._strata[dealt], kind="stable")]
        return self._spread(units, dealt, places % n_folds)

    def splits(self, splitter: Any) -> Iterator[Split]:
        """Yield the positions of the training and test rows of each split."""
        params = {"groups": self.groups} | self.requested_by(splitter, "split")
        positions = np.arange(len(self.y))
        for training, held in splitter.split(self.X, self.y, **params):
            yield positions[training], positions[held]

    def _in_order(self, n_folds: int) -> list[Split]:
        units, dealt = self._units()
        y, folds = self.y[dealt], np.zeros(len(dealt), np.intp)
        if self.groups is None:
            splits = (KFold if self.regression else StratifiedKFold)(n_folds).split(
                y, y
            )
        else:
            splitter = GroupKFold if self.regression else StratifiedGroupKFold
            splits = splitter(n_folds).split(y, y, units[dealt])
        for fold, (_, held) in enumerate(splits):
            folds[held] = fold
        if self.groups is None and (
            why := why_ordered(take_rows(self.X, dealt), y, folds, self.regression)
        ):
            name = "KFold" if self.regression else "StratifiedKFold"
            raise ValueError(
                f"The rows are in an order that distorts {n_folds} unshuffled folds: "
                f"{why}. Models would be evaluated on data that differs from their "
                f"training set. Instead of {n_folds}, pass {name}({n_folds}, "
                "shuffle=True, random_state=0) or, if the rows are in time order, "
                f"TimeSeriesSplit({n_folds})."
            )
        return self._spread(units, dealt, folds)

    def _spread(self, units: Any, dealt: np.ndarray, folds: np.ndarray) -> list[Split]:
        """Return the splits, giving each unit the fold of its rows in ``dealt``."""
        fold_of = np.zeros(units.max() + 1, np.intp)
        fold_of[units[dealt]] = folds
        rows = self.counted
        masks = (fold_of[units[rows]] == fold for fold in np.unique(folds))
        return [(rows[~is_held], rows[is_held]) for is_held in masks]

    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's unit, and the rows to assign to folds.

        A unit is a set of rows that must stay together. The rows to assign are those
        with non-zero weight and, if there are no groups, only the first of any
        duplicates.
        """
        counted, units = self.counted, np.arange(len(self.y))
        X = self.X if len(counted) == len(units) else take_rows(self.X, counted)
        units[counted] = counted[originals(X, self.y[counted])]
        if self.groups is None:
            return units, counted[units[counted] == counted]
        groups = np.unique(self.groups, return_inverse=True)[1]
        links = np.ones(len(units)), (groups, groups[units])
        graph = coo_array(links, shape=(groups.max() + 1,) * 2)
        joined = connected_components(graph, directed=False)[1][groups]
        largest = max(np.bincount(groups).max(), _LARGEST_GROUP * len(units))
        return joined if np.bincount(joined).max() <= largest else groups, counted

    @property
    def _strata(self) -> np.ndarray:
        return np.zeros(len(self.y)) if self.regression else self.y

    @property
    def counted(self) -> np.ndarray:
        """The indices of the rows with non-zero weight."""
        return self._weighted(np.arange(len(self.y)))

    def _weighted(self, held: np.ndarray) -> np.ndarray:
        """Return the indices in ``held`` with non-zero weight, or raise if none."""
        if self.weights is not None and not len(held := held[self.weights[held] > 0]):
            raise ValueError(
                "Every held-out row has a sample_weight of zero. Drop such rows first."
            )
        return held


def _last_split(splits: Any, n_rows: int, validation: Any) -> tuple[Any, Any, bool]:
    """Return the last split, and whether there are several, all forward in time."""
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
        "For this pool, validation must give exactly one split, or several of which "
        f"the last is representative; {validation!r:.200} does not. Pass a fraction "
        "such as 0.25, X_val and y_val, ShuffleSplit, PredefinedSplit or "
        "TimeSeriesSplit. Only a selector over an unfitted VotingClassifier, "
        "VotingRegressor, PoolClassifier or PoolRegressor can cross-validate, as other "
        "pools have different members in each fold, or need data held out from the "
        "final members."
    )


def hold_out(
    y: np.ndarray, fraction: float, random_state: Any, groups: Any = None
) -> Split:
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
            f"as {lost.tolist()[0]!r}, in the training set. Hold out fewer groups, or "
            "pass a validation set as X_val and y_val."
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
