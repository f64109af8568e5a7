"""One adapter for each family of ensembles. Importing a file registers its adapter."""

from skdiversity.members._families import (
    adaboost,
    bagging,
    forest,
    models,
    stacking,
    voting,
)

__all__ = ["adaboost", "bagging", "forest", "models", "stacking", "voting"]
