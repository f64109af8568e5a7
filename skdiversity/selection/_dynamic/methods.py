"""The named methods, each a combination of a region, a competence and a rule."""

import math
from typing import Any, NamedTuple

import numpy as np

from skdiversity._core.validation import check_option
from skdiversity.selection._dynamic.competence import COMPETENCES
from skdiversity.selection._dynamic.regions import SPACES, Region
from skdiversity.selection._dynamic.rules import RULES
from skdiversity.selection._ties import TOLERANCE

METHODS = {
    "ola": ("features", "accuracy", "best"),
    "lca": ("features", "class_accuracy", "best"),
    "mcb": ("similar", "accuracy", "best"),
    "a_priori": ("features", "support", "best"),
    "a_posteriori": ("features", "class_support", "best"),
    "rank": ("features", "streak", "best"),
    "knora_e": ("features", "streak", "all_best"),
    "knora_u": ("features", "accuracy", "weighted"),
    "knop": ("outputs", "accuracy", "weighted"),
    "des_p": ("features", "accuracy", "above_chance"),
    "des_knn": ("features", "accuracy", "diverse"),
    "meta_des": ("features", "meta", "above_half"),
}


class Method(NamedTuple):
    """The names of the three pieces."""

    region: str
    competence: str
    rule: str

    @classmethod
    def named(cls, method: Any) -> "Method":
        """Check the user's ``method``: a name, or the three pieces."""
        if not (isinstance(method, tuple | list) and len(method) == 3):
            return cls(*METHODS[check_option(method, "method", METHODS)])
        pieces: list[Any] = [SPACES, COMPETENCES, RULES]
        return cls(*map(check_option, method, cls._fields, pieces))

    def competences(self, region: Region) -> np.ndarray:
        return COMPETENCES[self.competence](region)

    def weights(self, region: Region) -> np.ndarray:
        """Return the members' weights; if none is selected for a row, all are used."""
        weights = RULES[self.rule](self.competences(region), region) * 1.0
        weights[~weights.any(axis=1)] = 1
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    def combine(self, region: Region, soft: bool) -> np.ndarray:
        """Return the chosen members' mean probabilities, or shares of their vote."""
        weights, outputs = self.weights(region), region.query
        if soft:
            shares = np.einsum("nl,nlc->nc", weights, outputs.proba())
        else:
            shape = outputs.n_samples, outputs.n_classes
            cells = outputs.codes + shape[1] * np.arange(shape[0])[:, None]
            shares = np.bincount(cells.ravel(), weights.ravel(), math.prod(shape))
            shares = shares.reshape(shape)
        # Classes that tie but for rounding get equal shares, so that the first wins.
        top = shares.max(axis=1, keepdims=True)
        return np.where(shares >= top - TOLERANCE, np.minimum(top, 1), shares)
