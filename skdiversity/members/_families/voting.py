"""Voting: named members of any type, which receive X unchanged."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from skdiversity._core.labels import keys
from skdiversity.members._adapters import Adapter
from skdiversity.members._members import Members


class Voting(Adapter, of=["sklearn.VotingClassifier", "sklearn.VotingRegressor"]):
    def members(self) -> Members:
        voting, shared = self.ensemble, self.shared_fields()
        active = [i for i, (_, m) in enumerate(voting.estimators) if m != "drop"]
        weights = None if voting.weights is None else np.asarray(voting.weights)[active]
        vote = "plurality" if weights is None else "weighted_vote"
        return Members(
            **shared,
            encoded=[_learnt_codes(m, shared["classes"]) for m in voting.estimators_],
            rule=vote if getattr(voting, "voting", None) == "hard" else "mean",
            weights=weights,
            names=[voting.estimators[i][0] for i in active],
        )


def _learnt_codes(member: Any, classes: Any) -> bool:
    """Return whether a member was fitted on class indices.

    Members that the voting ensemble fitted itself were. Frozen members and those of an
    exported ensemble can have the original labels.
    """
    if isinstance(member, FrozenEstimator):
        return False
    known = keys(np.asarray(getattr(member, "classes_", [])))
    return known == list(range(len(known))) or known != keys(np.asarray(classes))
