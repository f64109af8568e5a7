"""How our objects are pickled: under a public path, with a format version."""

from typing import Any

FORMAT_VERSION = 1
_FORMAT_KEY = "_skdiversity_format"


class Versioned:
    """Mixin that stamps pickles with the format version and checks it on load.

    State holds only plain data, arrays, other libraries' objects and our public
    classes, so that private modules can move. Attributes named ``_cached_*``
    are left out and must be rebuilt on demand.
    """

    def __getstate__(self) -> dict[str, Any]:
        state = {k: v for k, v in vars(self).copy().items() if not _is_cache(k)}
        return {**state, _FORMAT_KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        found = state.pop(_FORMAT_KEY)
        if found > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {found}, and this "
                f"release of skdiversity reads formats up to {FORMAT_VERSION}. "
                "Upgrade skdiversity to load it."
            )
        vars(self).update(state)


def _is_cache(name: str) -> bool:
    return name.startswith("_cached_")


def publish(namespace: dict[str, Any]) -> None:
    """Make a package's ``__all__`` pickle under the package's own name.

    Call it last in a public ``__init__``, as ``publish(globals())``.
    """
    package = namespace["__name__"]
    for name in namespace["__all__"]:
        item = namespace[name]
        if callable(item) and item.__module__.startswith(package + "."):
            item.__module__ = package
