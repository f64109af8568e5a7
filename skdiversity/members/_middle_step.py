"""Find an ensemble that is an intermediate step of a Pipeline."""

from typing import Any

from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline

from skdiversity.members._adapters import check_is_ensemble, peel, unwrap


def up_to_ensemble(estimator: Any) -> Any:
    """Truncate a fitted Pipeline after its last ensemble; leave other models as is.

    The result no longer gives the Pipeline's predictions. Use it only to inspect the
    members, never to prune, compress or export the model.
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
