"""Gradient boosters, one file for each library. Importing a file registers it."""

from skdiversity.members._families.boosters import lightgbm  # noqa: F401
from skdiversity.members._families.boosters.base import Booster, Tree, read_booster

__all__ = ["Booster", "Tree", "read_booster"]
