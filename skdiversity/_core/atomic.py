"""Fits that happen wholly or not at all."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic(method: Method) -> Method:
    """Run a method that returns ``self`` on a draft, and adopt the draft on success.

    After an error or Ctrl-C the object is as it was. The draft is a shallow
    copy, so the method must rebind attributes and never change one in place.
    A method named ``fit`` starts without the attributes of an earlier fit.
    """
    starts_afresh = method.__name__ == "fit"

    @functools.wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        draft = object.__new__(type(self))
        for name, value in vars(self).copy().items():
            stale = starts_afresh and name.endswith("_")
            if not (stale or name.startswith("_cached_")):
                vars(draft)[name] = value
        method(draft, *args, **kwargs)
        self.__dict__ = vars(draft)
        return self

    return cast(Method, wrapper)
