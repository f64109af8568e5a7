"""AdaBoost: a weighted vote or median of members fitted on the original y."""

import numpy as np

from skdiversity.members._adapters import Adapter
from skdiversity.members._members import Members


class AdaBoost(Adapter, of=["sklearn.AdaBoostClassifier"]):
    combines_itself = True
    rule, algorithm = "weighted_vote", "SAMME"

    def members(self) -> Members:
        shared = self.shared_fields()
        # Early stopping pads the weights with zeros. The first regressor is kept even
        # if its weight is zero.
        weights = self.ensemble.estimator_weights_[: len(shared["estimators"])]
        return Members(
            **shared,
            rule=self.rule,
            weights=weights if weights.any() else np.ones(len(weights)),
            as_array=True,
            allow_nan=False,
            boosting=self.algorithm,
            parent=self.ensemble,
        )


class AdaBoostR2(AdaBoost, of=["sklearn.AdaBoostRegressor"]):
    combines_itself = False
    rule, algorithm = "weighted_median", "R2"
