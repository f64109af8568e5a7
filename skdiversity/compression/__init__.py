"""Distil a large model into a small one."""

from skdiversity._core.storage import publish
from skdiversity.compression._estimators import (
    CompressedClassifier,
    CompressedRegressor,
)
from skdiversity.selection import ForestCompressor

__all__ = ["CompressedClassifier", "CompressedRegressor", "ForestCompressor"]

publish(globals())
