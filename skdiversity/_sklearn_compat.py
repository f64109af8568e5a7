"""Every use of scikit-learn's private state, and every switch on its version."""

from typing import Any

from sklearn.metrics import make_scorer

_Scorer = type(make_scorer(len))


def scorer_parts(scorer: Any) -> tuple[Any, int, dict[str, Any], list[str]] | None:
    """Return what ``make_scorer`` was given: function, sign, options and methods.

    A scorer shows these only in its repr, where a user's function could pass for
    scikit-learn's of the same name. Any other kind of scorer gives None.
    """
    if type(scorer) is not _Scorer:
        return None
    methods = scorer._response_method
    methods = [methods] if isinstance(methods, str) else list(methods)
    return scorer._score_func, scorer._sign, scorer._kwargs, methods
