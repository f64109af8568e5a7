"""Random forests: the mean of trees that learnt codes."""

import numpy as np
from sklearn.utils import get_tags

from skdiversity.members._adapters import Adapter
from skdiversity.members._members import Members


class Forest(
    Adapter, of=["sklearn.RandomForestClassifier", "sklearn.ExtraTreesClassifier"]
):
    def members(self) -> Members:
        return Members(
            **self.shared_fields(),
            encoded=True,
            rule="mean",
            as_array=True,
            allow_nan=get_tags(self.ensemble.estimators_[0]).input_tags.allow_nan,
            parent=self.ensemble,
        )

    def drawn_rows(self) -> list[np.ndarray]:
        if hasattr(self.ensemble, "samplers_"):
            raise LookupError("a balanced forest does not record the rows of each tree")
        return super().drawn_rows()
