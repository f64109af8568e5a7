"""Cut one of scikit-learn's ensembles down to some of its members."""

import copy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch

# Lists with one entry per member. Bagging rebuilds ``estimators_samples_`` from
# ``_seeds``, which would otherwise describe the members that were dropped.
_PER_MEMBER = (
    "estimators_",
    "estimators_features_",
    "estimator_weights_",
    "estimator_errors_",
    "samplers_",
    "pipelines_",
    "_seeds",
)


def combines_itself(parent: Any) -> bool:
    """Tell whether no rule of ours gives this ensemble's probabilities."""
    return isinstance(parent, AdaBoostClassifier | StackingClassifier)


def cut_parent(parent: Any, slots: np.ndarray) -> Any:
    """Return a shallow copy of ``parent`` with the members at ``slots`` only.

    A cut stack has a final estimator that is not fitted yet.
    """
    if isinstance(parent, StackingClassifier):
        return _cut_stack(parent, slots)
    cut = copy.copy(parent)
    for name, values in vars(parent).items():
        if name.startswith("oob_") and name.endswith("_"):
            delattr(cut, name)
        elif name == "_sample_weight" and values is not None:
            # One weight a training row. Without it ``estimators_samples_`` is
            # unavailable, whereas None would make it give the wrong rows.
            delattr(cut, name)
        elif name in _PER_MEMBER and len(values) >= len(parent.estimators_):
            kept = [values[slot] for slot in slots]
            if name == "estimators_":
                kept = [without_drawn_rows(member) for member in kept]
            elif name in ("samplers_", "pipelines_"):
                # Fitted, they list the rows drawn. Prediction does not use them.
                kept = clone(kept)
            setattr(cut, name, kept if isinstance(values, list) else np.array(kept))
    cut.n_estimators = len(slots)
    return cut


def _cut_stack(parent: Any, slots: np.ndarray) -> Any:
    if np.array_equal(slots, np.arange(len(parent.estimators_))):
        return copy.copy(parent)
    cut = copy.copy(parent)
    named = [pair for pair in parent.estimators if pair[1] != "drop"]
    names = unique_names([named[slot][0] for slot in slots])
    cut.estimators = [(n, named[s][1]) for n, s in zip(names, slots, strict=True)]
    cut.estimators_ = [without_drawn_rows(parent.estimators_[slot]) for slot in slots]
    cut.named_estimators_ = Bunch(**dict(zip(names, cut.estimators_, strict=True)))
    cut.stack_method_ = [parent.stack_method_[slot] for slot in slots]
    cut.final_estimator_ = clone(parent.final_estimator_)
    return cut


def without_drawn_rows(member: Any) -> Any:
    """Return the member, or a shallow copy if it is a Pipeline with samplers.

    A fitted sampler keeps the rows that it drew, or their positions, though it takes
    no part in prediction.
    """
    if not isinstance(member, Pipeline):
        return member
    steps = [(name, _reset_sampler(step)) for name, step in member.steps[:-1]]
    if all(new[1] is old[1] for new, old in zip(steps, member.steps, strict=False)):
        return member
    light = copy.copy(member)
    light.steps = [*steps, member.steps[-1]]
    return light


def _reset_sampler(step: Any) -> Any:
    if not hasattr(step, "fit_resample") or hasattr(step, "transform"):
        return step
    fresh = clone(step, safe=False)
    # A Pipeline reads its own columns from its first step.
    for name in {"n_features_in_", "feature_names_in_"} & vars(step).keys():
        setattr(fresh, name, getattr(step, name))
    return fresh


def unique_names(names: list[str]) -> list[str]:
    """Number the repeats, as scikit-learn's lists of named estimators require."""
    unique: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in unique:
            number += 1
            candidate = f"{name}-{number}"
        unique[candidate] = None
    return list(unique)
