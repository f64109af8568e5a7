"""Gradient boosting: a member is one round, whose trees add to the raw score."""

from typing import Any, cast

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from skdiversity._core.fitting import class_names, is_native_booster
from skdiversity.members._adapters import Adapter
from skdiversity.members._families.boosters.base import (
    READERS,
    Booster,
    booster_view,
    reader_of,
)
from skdiversity.members._members import Members


class Rounds(Adapter, of=list(READERS)):
    combines_itself, follows_rule = True, False

    def is_gradient_boosting(self) -> bool:
        return True

    def planned_size(self) -> int | None:
        overruled = reader_of(self.ensemble).overrules_n_estimators(self.ensemble)
        return None if overruled else super().planned_size()

    def check(self) -> None:
        model = self.ensemble
        if any(name.endswith("Ranker") for name in class_names(type(model))):
            raise TypeError(
                f"{type(model).__name__} is a ranker, which is not supported. Pass a "
                "classifier or a regressor."
            )
        if not (
            is_native_booster(model) or is_classifier(model) or is_regressor(model)
        ):
            raise self.refusal()

    def _view(self, offset: np.ndarray | None = None) -> Booster:
        return cast(Booster, booster_view(self.ensemble, offset))

    def regresses(self) -> bool:
        try:
            return self._view().classes is None
        except NotFittedError:  # fit reports this error
            return False

    def booster(self, offset: np.ndarray | None = None) -> Booster:
        self.check()
        if not is_native_booster(self.ensemble):
            check_is_fitted(self.ensemble)
        booster = self._view(offset)
        booster.check()
        return booster

    def members(self) -> Any:
        booster = self.booster()
        regression = booster.classes is None
        members = Members(
            list(range(len(booster.rounds))),
            booster.classes,
            # Only searches read the rule. The predictions are the library's own.
            rule="mean" if regression else "plurality",
            boosting="gradient",
            parent=self.ensemble,
            n_outputs=booster.n_scores if regression else None,
        )
        vars(members)["_cached_booster"] = booster
        return members
