"""Choose a small ensemble from a large pool."""

from skdiversity._core.storage import publish
from skdiversity.selection._compressor import ForestCompressor
from skdiversity.selection._front import kappa_error_front
from skdiversity.selection._kappa import kappa_pruning
from skdiversity.selection._select import select_members
from skdiversity.selection._selectors import (
    KappaPruner,
    OverproduceAndSelect,
    ParetoKappaErrorSelector,
)

__all__ = [
    "ForestCompressor",
    "KappaPruner",
    "OverproduceAndSelect",
    "ParetoKappaErrorSelector",
    "kappa_error_front",
    "kappa_pruning",
    "select_members",
]

publish(globals())
