"""Random forests: the mean of trees fitted on class indices or values."""

from typing import Any

import numpy as np
from sklearn.utils import get_tags

from skdiversity.members._adapters import Adapter
from skdiversity.members._members import Members


class Forest(
    Adapter,
    of=[
        f"sklearn.{kind}{task}"
        for kind in ("RandomForest", "ExtraTrees")
        for task in ("Classifier", "Regressor")
    ],
):
    def members(self) -> Members:
        shared = self.shared_fields()
        classes = shared["classes"]
        for position, tree in enumerate(shared["estimators"]):
            if classes is not None and tree.n_classes_ != len(classes):
                raise ValueError(mixed_classes(position, tree, self.ensemble))
        return Members(
            **shared,
            encoded=True,
            rule="mean",
            as_array=True,
            allow_nan=get_tags(self.ensemble.estimators_[0]).input_tags.allow_nan,
            parent=self.ensemble,
        )

    def samplers(self) -> list[Any]:
        return getattr(self.ensemble, "samplers_", [])

    def sampled_rows(self) -> list[np.ndarray]:
        # A balanced forest may bootstrap from these. All of them count as in-bag.
        rows: list[Any] = [getattr(s, "sample_indices_", []) for s in self.samplers()]
        return rows or super().sampled_rows()


def mixed_classes(position: int, member: Any, ensemble: Any) -> str:
    """Explain why a member of a warm-started ensemble cannot be decoded."""
    return (
        f"Member {position} was fitted on {len(member.classes_)} classes, but the "
        f"ensemble has {len(ensemble.classes_)}. After a warm start on batches with "
        "different classes, the labels of the earlier members are lost. Include every "
        "class in every batch, or fit one ensemble per batch and pass them as a list."
    )
