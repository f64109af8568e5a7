"""A plain list of fitted models, or of (name, model) pairs."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from skdiversity._core.labels import as_labels, keys, union
from skdiversity.members._adapters import Adapter, regresses, stated_outputs
from skdiversity.members._members import Members


class Models(Adapter, of=["builtins.list", "builtins.tuple"]):
    def members(self) -> Members:
        models = self.ensemble
        named = len(models) > 0 and all(isinstance(item, tuple) for item in models)
        names = [str(name) for name, _ in models] if named else None
        estimators = [model for _, model in models] if named else list(models)
        if len(estimators) == 0:
            raise ValueError("The list of models is empty. Pass at least two.")
        check_are_fitted(estimators)
        if regresses(estimators):
            width = stated_outputs(estimators)
            return Members(estimators, None, rule="mean", names=names, n_outputs=width)
        learnt = [as_labels(model.classes_, "classes_") for model in estimators]
        classes = union(learnt, "The list of models")
        if len(classes) > max(map(len, learnt)) and any(
            keys(own) == list(range(len(own))) for own in learnt
        ):
            raise ValueError(
                f"No model was fitted on all of the labels {classes.tolist()}, so some "
                "may predict integer codes while others predict the original labels. "
                "Fit them on the same labels. If they really have different classes, "
                "wrap each in FrozenEstimator and pass them to a PoolClassifier."
            )
        return Members(estimators, classes, rule=natural_rule(estimators), names=names)


def natural_rule(estimators: Any) -> str:
    """Return the default combination rule for a list of models."""
    soft = all(hasattr(model, "predict_proba") for model in estimators)
    return "mean" if soft or regresses(estimators[0]) else "plurality"


def check_are_fitted(estimators: Any) -> None:
    """Check that the members are all fitted classifiers or all fitted regressors."""
    regression = [regresses(model) for model in estimators]
    for position, model in enumerate(estimators):
        classifies = hasattr(model, "classes_") and not regression[position]
        if hasattr(model, "__sklearn_tags__") and not classifies:
            check_is_fitted(
                model,
                msg=f"Member {position} (%(name)s) is not fitted. Fit it first, and "
                "wrap it in FrozenEstimator if it must survive cloning, as in a "
                "search. A PoolClassifier or PoolRegressor fits its models for you.",
            )
        if not (hasattr(model, "predict") and (classifies or regression[position])):
            raise TypeError(
                f"Member {position} ({type(model).__name__}) lacks predict or "
                "classes_. Every member must be a fitted classifier or regressor."
            )
    if len(set(regression)) > 1:
        raise TypeError(
            f"Member {regression.index(True)} is a regressor and member "
            f"{regression.index(False)} a classifier. Pass only classifiers or only "
            "regressors."
        )
