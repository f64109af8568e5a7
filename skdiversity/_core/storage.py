"""Pickle objects under their public name, with a format version."""

import copyreg
import inspect
from functools import partial
from typing import Any

from skdiversity import _new

FORMAT_VERSION = 3
_FORMAT_KEY = "_skdiversity_format"


class Versioned:
    """Mixin that stamps pickles with the format version and checks it on load.

    State holds only plain data, arrays, other libraries' objects and our public
    classes, so that private modules can move. Attributes named ``_cached_*``
    are left out and must be rebuilt on demand.
    """

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()  # copy first: another thread may be filling a cache
        kept = {k: v for k, v in state.items() if not k.startswith("_cached_")}
        return kept | {_FORMAT_KEY: FORMAT_VERSION}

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
        if found < FORMAT_VERSION:
            self._migrate(found)

    def _migrate(self, found: int) -> None:
        """Upgrade state from the older format ``found``. Subclasses extend this.

        An estimator gets the default value of each parameter that it lacks.
        """
        if hasattr(self, "get_params"):
            for name, parameter in inspect.signature(type(self)).parameters.items():
                if parameter.default is not parameter.empty:
                    vars(self).setdefault(name, parameter.default)


def publish(namespace: dict[str, Any]) -> None:
    """Make a package's ``__all__`` pickle under the package's name, not their file's.

    Call it last in a public ``__init__``, as ``publish(globals())``.
    """
    package = namespace["__name__"]
    for name in namespace["__all__"]:
        item = namespace[name]
        if isinstance(item, type):
            if item not in copyreg.dispatch_table:  # keep its first public name
                copyreg.pickle(item, partial(_reduce, f"{package}:{name}"))
        elif inspect.isfunction(item):
            # Pickle has no hook for functions, and only reads __module__. Unlike for a
            # class, changing it does not stop inspect from finding the source.
            item.__module__ = package


def _reduce(public_name: str, item: Any) -> Any:
    create, arguments, *state = item.__reduce_ex__(2)
    if create.__name__ == "__newobj__":  # the default, which names the class's file
        create, arguments = _new, (public_name, *arguments[1:])
    return create, arguments, *state
