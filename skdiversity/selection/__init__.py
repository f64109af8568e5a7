"""Choose a small ensemble from a large pool."""

import importlib
from typing import Any

from skdiversity._core.storage import publish
from skdiversity.selection._blend import BlendClassifier, BlendRegressor
from skdiversity.selection._blend_weights import blend_gain, blend_weights
from skdiversity.selection._dynamic.selector import DynamicSelector
from skdiversity.selection._front import ParetoKappaErrorSelector, kappa_error_front
from skdiversity.selection._kappa import KappaPruner, kappa_pruning
from skdiversity.selection._overproduce import OverproduceAndSelect
from skdiversity.selection._select import select_members

__all__ = [
    "BlendClassifier",
    "BlendRegressor",
    "DynamicSelector",
    "KappaPruner",
    "OverproduceAndSelect",
    "ParetoKappaErrorSelector",
    "blend_gain",
    "blend_weights",
    "kappa_error_front",
    "kappa_pruning",
    "select_members",
]

publish(globals())

# It lives in, and is pickled under, a package that imports this one.
__all__ += ["ForestCompressor"]


def __getattr__(name: str) -> Any:
    if name == "ForestCompressor":
        return importlib.import_module("skdiversity.compression").ForestCompressor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
