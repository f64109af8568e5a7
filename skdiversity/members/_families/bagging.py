"""Bagging: members fitted on class indices or values, on subsets of X."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from skdiversity._core.warn import warn
from skdiversity.members._adapters import Adapter
from skdiversity.members._families.forest import mixed_classes
from skdiversity.members._families.models import natural_rule
from skdiversity.members._members import Members


class Bagging(Adapter, of=["sklearn.BaggingClassifier", "sklearn.BaggingRegressor"]):
    def members(self) -> Members:
        shared = self.shared_fields()
        first = self.ensemble.estimators_[0]
        if isinstance(first, FrozenEstimator):
            raise ValueError(
                "Bagging a FrozenEstimator gives identical copies of one model. Pass "
                "the estimator unfrozen, or put several frozen models in a list."
            )
        if shared["classes"] is not None:
            self._check_classes()
        is_tree = isinstance(first, BaseDecisionTree)
        return Members(
            **shared,
            encoded=True,
            rule=natural_rule([first]),
            features=list(self.ensemble.estimators_features_),
            as_array=True,
            # Other members validate their own input, and a Pipeline may impute.
            allow_nan=not is_tree or get_tags(first).input_tags.allow_nan,
            parent=self.ensemble,
        )

    def _check_classes(self) -> None:
        """Check for warm-started members that were fitted on a different class set."""
        bagging, n_classes = self.ensemble, len(self.ensemble.classes_)
        known = [len(getattr(m, "classes_", bagging.classes_)) for m in bagging]
        if not bagging.warm_start or set(known) == {n_classes}:
            return
        first = next(i for i, n in enumerate(known) if n != n_classes)
        message = mixed_classes(first, bagging[first], bagging)
        # A member that accepts sample_weight is fitted on all rows, so sees every
        # class.
        if max(known) > n_classes or has_fit_parameter(bagging[0], "sample_weight"):
            raise ValueError(message)
        warn(
            f"{message} You can ignore this warning if the member's sample merely "
            "missed a class."
        )

    def samplers(self) -> list[Any]:
        firsts = [m[0] if isinstance(m, Pipeline) else None for m in self.ensemble]
        # Other samplers inspect the rows that they drop, so those are not out of bag.
        at_random = type(firsts[0]).__name__ == "RandomUnderSampler"
        return firsts if at_random and not self.ensemble.bootstrap else []

    def sampled_rows(self) -> list[np.ndarray]:
        drawn, samplers = super().sampled_rows(), self.samplers()
        if len(samplers) != len(drawn):
            return drawn
        pairs = zip(drawn, samplers, strict=True)
        return [own[getattr(sampler, "sample_indices_", [])] for own, sampler in pairs]
