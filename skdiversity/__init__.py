"""Measure the diversity of ensembles; tune, blend, prune and compress them."""

import importlib
import pkgutil
from types import ModuleType
from typing import Any

__version__ = "0.1.0"

__all__ = [
    "artmap",
    "compression",
    "ensemble",
    "inspection",
    "members",
    "metrics",
    "scoring",
    "selection",
    "theory",
    "tree",
]


def __getattr__(name: str) -> ModuleType:
    # Packages load on first use, which keeps numba out of ``import skdiversity``.
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _new(public_name: str, *args: Any) -> Any:
    # Pickles call this to make our objects, so it keeps its name and place for ever.
    cls = pkgutil.resolve_name(public_name)
    return cls.__new__(cls, *args)
