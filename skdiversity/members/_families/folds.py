"""Pool the members of a calibration that has one ensemble per fold."""

import copy
from dataclasses import replace

import numpy as np

from skdiversity._core.labels import keys
from skdiversity._sklearn_compat import wrapped_models
from skdiversity.members._adapters import (
    Adapter,
    check_is_ensemble,
    unwrap,
)
from skdiversity.members._export import after, plain_model
from skdiversity.members._families.models import natural_rule
from skdiversity.members._flatten import join
from skdiversity.members._members import Members, get_members


class Folds(Adapter, of=["sklearn.CalibratedClassifierCV"]):
    def check(self) -> None:
        if not (folds := wrapped_models(self.ensemble)):
            raise self.refusal()
        check_is_ensemble(unwrap(folds[0])[1])

    def members(self) -> Members:
        # A frozen model is shared by all the folds, so count it once.
        models = {id(model): model for model in wrapped_models(self.ensemble)}
        folds = [replace(get_members(m), wrappers=[]) for m in models.values()]
        if folds[0].boosting == "gradient":
            raise TypeError(
                "This calibration has a gradient booster for each fold, and rounds of "
                "different boosters cannot be summed. Fit the CalibratedClassifierCV "
                "with ensemble=False."
            )
        pool = join(folds) or _side_by_side(folds, self.ensemble.classes_)
        return replace(pool, wrappers=[copy.copy(self.ensemble)])


def _side_by_side(folds: list[Members], classes: np.ndarray) -> Members:
    """Pool members that cannot share one ensemble, each with its own preprocessing."""
    models, encoded, names = [], [], []
    for number, fold in enumerate(folds):
        if keys(fold.classes) != keys(classes):
            raise ValueError(
                f"Fold {number} of the calibration lacked a class, so its members "
                "encode the classes differently. Use a stratified cv, or set "
                "ensemble=False."
            )
        reads_X = not fold.as_array and fold.features is None
        for i, member in enumerate(fold.estimators):
            if reads_X:
                models.append(after(fold.steps, "member", member))
            else:  # A one-member ensemble selects its columns and decodes its labels.
                models.append(plain_model(fold.take([i])))
            encoded.append(reads_X and fold.encoded[i])
            names.append(f"fold{number}_{fold.names[i]}")
    weights = np.concatenate([fold.total_weights for fold in folds])
    soft = natural_rule(models) == "mean"
    rule = "mean" if soft else "weighted_vote"
    return Members(
        models, classes, encoded=encoded, rule=rule, weights=weights, names=names
    )
