"""Gradient boosters, one file for each library. Importing a file registers it."""

from skdiversity.members._families.boosters import (  # noqa: F401
    catboost,
    gradient_boosting,
    hist_gradient_boosting,
    lightgbm,
    xgboost,
)
from skdiversity.members._families.boosters.base import Booster, Tree, read_booster

__all__ = ["Booster", "Tree", "read_booster"]
