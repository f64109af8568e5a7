"""Measure, tune and prune the diversity of scikit-learn ensembles."""

import importlib
from types import ModuleType

__version__ = "0.1.0"

__all__ = [
    "artmap",
    "ensemble",
    "inspection",
    "members",
    "metrics",
    "scoring",
    "selection",
    "theory",
]


def __getattr__(name: str) -> ModuleType:
    # Packages load on first use, which keeps numba out of ``import skdiversity``.
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
