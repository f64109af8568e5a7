"""The one way to warn."""

import inspect
import warnings

# A call reaches us through these, as in a Pipeline or a decorated fit.
_LIBRARIES = {"skdiversity", "sklearn", "imblearn", "joblib", "contextlib", "functools"}


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the user's own call, however deep this is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
