"""Estimators that build pools of diverse members."""

from skdiversity._core.storage import publish
from skdiversity.ensemble._bagging import (
    DiversityBaggingClassifier,
    DiversityBaggingRegressor,
)
from skdiversity.ensemble._boosting import (
    DiversityBoostingClassifier,
    DiversityBoostingRegressor,
)
from skdiversity.ensemble._dawid_skene import DawidSkeneClassifier
from skdiversity.ensemble._genotype.ensemble import GenotypeEnsembleClassifier
from skdiversity.ensemble._genotype.swarm import SwarmEnsembleClassifier
from skdiversity.ensemble._negative_correlation.estimators import (
    NegativeCorrelationClassifier,
    NegativeCorrelationRegressor,
)
from skdiversity.ensemble._pool import PoolClassifier, PoolRegressor
from skdiversity.ensemble._skalak import (
    CoarseReclassificationClassifier,
    DeliberateMisclassificationClassifier,
)
from skdiversity.ensemble._subspace import RandomSubspaceClassifier

__all__ = [
    "CoarseReclassificationClassifier",
    "DawidSkeneClassifier",
    "DeliberateMisclassificationClassifier",
    "DiversityBaggingClassifier",
    "DiversityBaggingRegressor",
    "DiversityBoostingClassifier",
    "DiversityBoostingRegressor",
    "GenotypeEnsembleClassifier",
    "NegativeCorrelationClassifier",
    "NegativeCorrelationRegressor",
    "PoolClassifier",
    "PoolRegressor",
    "RandomSubspaceClassifier",
    "SwarmEnsembleClassifier",
]

publish(globals())
