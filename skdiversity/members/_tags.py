"""What input a meta-estimator accepts follows from the estimators inside it."""

from collections.abc import Iterable
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags


def inherit_input_tags(tags: Tags, estimators: Iterable[Any]) -> Tags:
    """Accept sparse input or NaN only if all of ``estimators`` do."""
    inner = [_input_tags(estimator) for estimator in estimators]
    tags.input_tags.sparse = all(t is not None and t.sparse for t in inner)
    tags.input_tags.allow_nan = all(t is not None and t.allow_nan for t in inner)
    return tags


def _input_tags(estimator: Any) -> Any:
    while isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    try:
        return get_tags(estimator).input_tags
    except (AttributeError, TypeError):  # not an estimator: fit will say so
        return None
