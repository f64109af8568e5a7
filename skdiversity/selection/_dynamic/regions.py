"""Regions of competence: the validation rows nearest to a query row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdiversity._predictions import Predictions

_SIMILAR = 0.7  # the share of members that must vote alike on two rows
# Each kind of region, and the space in which its neighbours are found.
SPACES = {"features": "features", "outputs": "outputs", "similar": "features"}


@dataclass(eq=False)
class Region:
    """The k neighbours of each of n rows, nearest first, for a pool of L members.

    Parameters
    ----------
    known : of the validation rows, their "truth" and "weights"; the members' "votes",
        whether those are "right", and their "support", the probability given to the
        truth. META-DES adds its model, "meta".
    query : the members' outputs on the n rows.
    rows, distances, weights : (n, k) of the neighbours. A weight of 0 leaves one out.
    profiles : (n, 5) the neighbours by the members' outputs, for META-DES.
    """

    known: dict[str, Any]
    query: Predictions
    rows: np.ndarray
    distances: np.ndarray
    weights: np.ndarray
    profiles: Any = None

    def right(self) -> np.ndarray:
        """Return (n, k, L): whether each member is right on each neighbour."""
        return self.known["right"][self.rows]

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum (n, k, L) values over the neighbours, by weight."""
        return np.einsum("nk,nkl->nl", self.weights, values)

    def mean(self, values: np.ndarray, where: np.ndarray | None = None) -> np.ndarray:
        """Average (n, k, L) values over the neighbours, or some; over none it is 0."""
        if where is None:
            return self.total(values) / self.weights.sum(axis=1, keepdims=True)
        top, bottom = self.total(values * where), self.total(where)
        return np.divide(top, bottom, out=top, where=bottom > 0)

    def of_predicted_class(self) -> np.ndarray:
        """Return (n, k, L): whether a neighbour's class is a member's vote."""
        return self.known["truth"][self.rows][:, :, None] == self.query.codes[:, None]

    def by_nearness(self) -> "Region":
        """Return the region with each neighbour weighted by 1 / distance."""
        return replace(self, weights=self.weights / np.maximum(self.distances, 1e-10))

    def similar(self) -> "Region":
        """Keep the neighbours on which the pool votes much as on the row, if any."""
        alike = self.known["votes"][self.rows] == self.query.codes[:, None]
        kept = alike.mean(axis=2) > _SIMILAR
        kept[~kept.any(axis=1)] = True
        return replace(self, weights=self.weights * kept)
