"""Choose a small ensemble from a large pool."""

from skdiversity._core.storage import publish
from skdiversity.selection._blending.estimators import BlendClassifier, BlendRegressor
from skdiversity.selection._blending.weights import blend_gain, blend_weights
from skdiversity.selection._cascade.cascade import Cascade, plan_cascade
from skdiversity.selection._cascade.classifier import EarlyExitClassifier
from skdiversity.selection._dynamic.selector import DynamicSelector
from skdiversity.selection._front import ParetoKappaErrorSelector, kappa_error_front
from skdiversity.selection._kappa import KappaPruner, kappa_pruning
from skdiversity.selection._overproduce import OverproduceAndSelect
from skdiversity.selection._refine.compressor import ForestCompressor
from skdiversity.selection._select import select_members

__all__ = [
    "BlendClassifier",
    "BlendRegressor",
    "Cascade",
    "DynamicSelector",
    "EarlyExitClassifier",
    "ForestCompressor",
    "KappaPruner",
    "OverproduceAndSelect",
    "ParetoKappaErrorSelector",
    "blend_gain",
    "blend_weights",
    "kappa_error_front",
    "kappa_pruning",
    "plan_cascade",
    "select_members",
]

publish(globals())
