"""Fits that happen wholly or not at all."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic(method: Method) -> Method:
    """Run a method that returns ``self`` on a draft, and adopt the draft on success.

    After an error or Ctrl-C the object is as it was. The draft is a shallow
    copy, so the method must rebind attributes and never change one in place.
    A method named ``fit`` starts without the fitted attributes that earlier calls
    added, which ``_learnt`` lists. Those that a subclass set itself stay.
    """
    starts_afresh = method.__name__ == "fit"

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        draft = object.__new__(type(self))
        state = vars(self).copy()
        learnt = state.get("_learnt", [])
        stale = learnt if starts_afresh else []
        for name, value in state.items():
            if not (name in stale or name.startswith("_cached_")):
                vars(draft)[name] = value
        foreign = state.keys() - learnt
        method(draft, *args, **kwargs)
        added = vars(draft).keys() - foreign
        draft._learnt = sorted(name for name in added if name.endswith("_"))
        self.__dict__ = vars(draft)
        return self

    return cast(Method, wrapper)
