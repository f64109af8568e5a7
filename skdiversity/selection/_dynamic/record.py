"""The members' record on the validation rows, and the regions that it gives."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skdiversity._core.memory import BATCH, batches
from skdiversity._core.splitting import Split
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

_MOST_ROWS = 2**11  # per batch, so that its arrays stay in the CPU cache
_MOST_ASKED = 5000  # validation rows that train META-DES, or that give a score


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
        """Record which members are correct on each validation row, and index them."""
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
        if method.competence == "meta":
            known["support"] = in_tenths(known["support"])
        return cls(method, k, known, indexes)

    def fit_meta(self, points: Points, splits: list[Split], *search: Any) -> np.ndarray:
        """Train META-DES on validation rows, with regions built as for unseen rows.

        A row's neighbours come from the training side of its split or, without
        ``splits``, from all the other rows. ``search`` is as for ``fit``.
        """
        asked, n_classes = (
            asked_rows(points.outputs.n_samples),
            points.outputs.n_classes,
        )

        def regions() -> Iterator[Region]:
            for batch in [] if splits else self.batches(len(asked), n_classes):
                yield self.region(points.take(asked[batch]), asked[batch])
            for others, held in splits:
                held = np.intersect1d(held, asked)
                fold = self.fit(
                    self.method, self.n_neighbors, points.take(others), *search
                )
                for batch in self.batches(len(held), n_classes):
                    yield fold.region(points.take(held[batch]))

        return fit_meta(regions())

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

    def batches(self, n_rows: int, n_classes: int) -> list[slice]:
        cells = self.known["right"].shape[1] * (self.n_neighbors + n_classes)
        return batches(n_rows, max(16 * cells, BATCH // _MOST_ROWS))


def asked_rows(n_rows: int) -> np.ndarray:
    """Return the sorted positions of all validation rows, or of enough of them."""
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:_MOST_ASKED])


def _support(outputs: Predictions) -> np.ndarray:
    """Return the probability that each member gives to each row's true class."""
    true = outputs.truth[:, None] == np.arange(outputs.n_classes)  # maybe none of them
    return np.vstack(
        [
            np.einsum("nlc,nc->nl", outputs.proba(part), true[part])
            for part in outputs.chunks()
        ]
    )
