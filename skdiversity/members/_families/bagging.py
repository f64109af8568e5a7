"""Bagging: members that learnt codes, each from its own rows and columns."""

from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags

from skdiversity.members._adapters import Adapter
from skdiversity.members._members import Members


class Bagging(Adapter, of=["sklearn.BaggingClassifier"]):
    def members(self) -> Members:
        shared = self.shared_fields()
        first = self.ensemble.estimators_[0]
        if isinstance(first, FrozenEstimator):
            raise ValueError(
                "Bagging a FrozenEstimator repeats one model. Pass the estimator "
                "unfrozen, or put several frozen models in a PoolClassifier."
            )
        is_tree = isinstance(first, DecisionTreeClassifier)
        return Members(
            **shared,
            encoded=True,
            rule="mean" if hasattr(first, "predict_proba") else "plurality",
            features=list(self.ensemble.estimators_features_),
            as_array=True,
            # Other members check for themselves; a Pipeline may impute.
            allow_nan=not is_tree or get_tags(first).input_tags.allow_nan,
            parent=self.ensemble,
        )
