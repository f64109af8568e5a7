"""One adapter for each family of ensembles. Importing a file registers its adapter."""

from skdiversity.members._families import (  # noqa: F401
    adaboost,
    bagging,
    folds,
    forest,
    log_odds,
    models,
    rounds,
    stacking,
    voting,
)
