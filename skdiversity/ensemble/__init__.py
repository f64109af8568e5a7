"""Estimators that build pools of diverse members."""

from skdiversity._core.storage import publish
from skdiversity.ensemble._bagging import DiversityBaggingClassifier
from skdiversity.ensemble._boosting import DiversityBoostingClassifier
from skdiversity.ensemble._pool import PoolClassifier

__all__ = [
    "DiversityBaggingClassifier",
    "DiversityBoostingClassifier",
    "PoolClassifier",
]

publish(globals())
