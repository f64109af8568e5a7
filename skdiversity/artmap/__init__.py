"""The fuzzy ARTMAP classifier."""

from skdiversity._core.storage import publish
from skdiversity.artmap._classifier import FuzzyARTMAPClassifier

__all__ = ["FuzzyARTMAPClassifier"]

publish(globals())
