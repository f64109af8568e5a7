"""Find an ensemble whose outputs a Pipeline hands to later steps."""

from typing import Any

from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from skdiversity.members._adapters import check_is_ensemble, peel, unwrap


def up_to_ensemble(estimator: Any) -> Any:
    """Cut a fitted Pipeline after its last ensemble; return anything else as it is.

    The result no longer predicts as the Pipeline does. So this is for code that only
    reads the members, and never for code that prunes, compresses or exports the model.
    """
    layers, model = peel(estimator)
    # Members inside a target transform would be compared with y in other units.
    if _is_ensemble(model) or any(
        isinstance(layer, TransformedTargetRegressor) for layer in layers
    ):
        return estimator
    steps = unwrap(estimator)[0]
    for end in reversed(range(len(steps))):
        name, step = steps[end]
        if _is_ensemble(unwrap(head := up_to_ensemble(step))[1]):
            return Pipeline([*steps[:end], (name, head)]) if end else head
    return estimator


def _is_ensemble(model: Any) -> bool:
    try:
        check_is_ensemble(model)
    except TypeError:
        return False
    return True
