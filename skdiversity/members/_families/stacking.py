"""Stacking: named members, and a final estimator that is refitted after pruning."""

import copy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from skdiversity._core.fitting import fit_rows
from skdiversity._core.splitting import Rows
from skdiversity.members._adapters import Adapter, unique_names, without_drawn_rows
from skdiversity.members._families.models import (
    check_are_fitted,
    natural_rule,
)
from skdiversity.members._members import Members


class Stacking(Adapter, of=["sklearn.StackingClassifier", "sklearn.StackingRegressor"]):
    combines_itself, follows_rule = True, False

    def members(self) -> Members:
        stack, shared = self.ensemble, self.shared_fields()
        fitted = stack.estimators_
        check_are_fitted(fitted)
        prefit = isinstance(stack.cv, str)
        return Members(
            **shared,
            encoded=[not (prefit or isinstance(m, FrozenEstimator)) for m in fitted],
            rule=natural_rule(fitted),  # approximates the final estimator in searches
            names=[name for name, model in stack.estimators if model != "drop"],
            parent=stack,
        )

    def cut(self, slots: np.ndarray) -> Any:
        stack, cut = self.ensemble, copy.copy(self.ensemble)
        if np.array_equal(slots, np.arange(len(stack.estimators_))):
            return cut
        named = [pair for pair in stack.estimators if pair[1] != "drop"]
        names = unique_names([named[slot][0] for slot in slots])
        cut.estimators = [(n, named[s][1]) for n, s in zip(names, slots, strict=True)]
        cut.estimators_ = [without_drawn_rows(stack.estimators_[s]) for s in slots]
        cut.named_estimators_ = Bunch(**dict(zip(names, cut.estimators_, strict=True)))
        cut.stack_method_ = [stack.stack_method_[slot] for slot in slots]
        cut.final_estimator_ = clone(stack.final_estimator_)
        return cut

    def is_outdated(self) -> bool:
        try:
            check_is_fitted(self.ensemble.final_estimator_)
        except NotFittedError:
            return True
        return False

    def refit(self, rows: Rows) -> Any:
        stack = copy.copy(self.ensemble)
        outputs = Rows(stack.transform(rows.X), rows.y, rows.weights)
        stack.final_estimator_ = fit_rows(clone(stack.final_estimator_), outputs)
        return stack
