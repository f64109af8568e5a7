"""The members' record on the validation rows, and the regions that it gives."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold

from skdiversity._core.memory import BATCH, batches
from skdiversity._core.validation import take_rows
from skdiversity._predictions import Predictions
from skdiversity.selection._dynamic.competence import (
    N_PROFILES,
    NEED_SUPPORT,
    fit_meta,
    in_tenths,
)
from skdiversity.selection._dynamic.methods import Method
from skdiversity.selection._dynamic.neighbors import Index
from skdiversity.selection._dynamic.regions import SPACES, Region

_MOST_ROWS = 2**11  # of a batch, so that its tables stay near the processor
_GROUP_FOLDS = 5


class Points(NamedTuple):
    """Rows in both spaces. ``features`` is None for a method that reads none."""

    features: Any
    outputs: Predictions

    def take(self, rows: np.ndarray) -> "Points":
        return Points(take_rows(self.features, rows), self.outputs.take(rows))


class Record(NamedTuple):
    """What finds a region. ``known`` is as in Region, and ``indexes`` go by space."""

    method: Method
    n_neighbors: int
    known: dict[str, Any]
    indexes: dict[str, tuple]

    @classmethod
    def fit(
        cls, method: Method, k: int, points: Points, search: Any, n_jobs: int | None
    ) -> "Record":
        """Note who is right on the validation rows, and index those."""
        outputs = points.outputs
        weights = outputs.sample_weight
        known = {
            "truth": outputs.truth,
            "weights": np.ones(outputs.n_samples) if weights is None else weights,
            "right": np.ascontiguousarray(~outputs.wrong),
        }
        if method.region == "similar":
            known["votes"] = np.ascontiguousarray(outputs.codes)
        if method.competence in NEED_SUPPORT:
            known["support"] = (
                _support(outputs) if outputs.has_proba else known["right"]
            )
        searches = {SPACES[method.region]: search}
        if method.competence == "meta":
            searches.setdefault("outputs", None)
        indexes = {
            space: tuple(Index.fit(given, getattr(points, space), n_jobs))
            for space, given in searches.items()
        }
        record = cls(method, k, known, indexes)
        if method.competence == "meta":
            known["support"] = in_tenths(known["support"])
            everyone = np.arange(outputs.n_samples)
            known["meta"] = fit_meta(record.left_out(points, everyone))
        return record

    def region(self, points: Points, own: np.ndarray | None = None) -> Region:
        """Find the rows' regions; ``own`` are their places among validation rows."""

        def nearest(space: str, k: int) -> tuple[np.ndarray, np.ndarray]:
            return Index(*self.indexes[space]).nearest(getattr(points, space), k, own)

        known = self.known
        rows, distances = nearest(SPACES[self.method.region], self.n_neighbors)
        region = Region(known, points.outputs, rows, distances, known["weights"][rows])
        if self.method.competence == "meta":
            n_profiles = min(N_PROFILES, len(known["truth"]) - 1)
            region.profiles = nearest("outputs", n_profiles)[0]
        return region.similar() if self.method.region == "similar" else region

    def left_out(self, points: Points, own: np.ndarray) -> Iterator[Region]:
        """Yield the regions of some validation rows, each without the row itself."""
        for batch in self.batches(len(own), points.outputs.n_classes):
            yield self.region(points.take(own[batch]), own[batch])

    def across_groups(
        self, points: Points, own: np.ndarray, groups: np.ndarray, *search: Any
    ) -> Iterator[tuple[np.ndarray, Region]]:
        """Yield some validation rows, with regions that hold none of their groups.

        ``groups`` are codes from 0, and ``search`` is as for ``fit``.
        """
        folds = GroupKFold(min(_GROUP_FOLDS, groups.max() + 1))
        for others, held in folds.split(groups, groups=groups):
            k = min(self.n_neighbors, len(others) - 1)
            held = np.intersect1d(held, own)
            record = self.fit(self.method, k, points.take(others), *search)
            for batch in self.batches(len(held), points.outputs.n_classes):
                yield held[batch], record.region(points.take(held[batch]))

    def batches(self, n_rows: int, n_classes: int) -> list[slice]:
        cells = self.known["right"].shape[1] * (self.n_neighbors + n_classes)
        return batches(n_rows, max(16 * cells, BATCH // _MOST_ROWS))


def _support(outputs: Predictions) -> np.ndarray:
    """Return the probability that each member gives to each row's true class."""
    true = outputs.truth[:, None] == np.arange(outputs.n_classes)  # maybe none of them
    return np.vstack(
        [
            np.einsum("nlc,nc->nl", outputs.proba(part), true[part])
            for part in outputs.chunks()
        ]
    )
