"""AdaBoost: a weighted vote of members that learnt the labels themselves."""

from skdiversity.members._adapters import Adapter
from skdiversity.members._members import Members


class AdaBoost(Adapter, of=["sklearn.AdaBoostClassifier"]):
    combines_itself = True

    def members(self) -> Members:
        shared = self.shared_fields()
        return Members(
            **shared,
            rule="weighted_vote",
            # Boosting that stops early pads its weights.
            weights=self.ensemble.estimator_weights_[: len(shared["estimators"])],
            as_array=True,
            allow_nan=False,
            boosting="SAMME",
            parent=self.ensemble,
        )
