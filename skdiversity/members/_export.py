"""Turn members back into a plain scikit-learn model."""

import copy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skdiversity._core.labels import keys
from skdiversity._predictions import VOTE_RULES
from skdiversity._sklearn_compat import mark_vote_fitted
from skdiversity.members._adapters import adapter_of
from skdiversity.members._families.models import unique_names
from skdiversity.members._members import Members, get_members


def to_sklearn(estimator: Any) -> Any:
    """Return a plain scikit-learn model that predicts as an ensemble does.

    The result is an independent copy, and loads where skdiversity is not installed.

    Parameters
    ----------
    estimator : fitted ensemble or Members
        Anything that :func:`get_members` accepts, such as a Pipeline that ends in a
        selector.

    Returns
    -------
    estimator
        An ensemble of the pool's own class, or else a ``VotingClassifier``; in a
        ``Pipeline`` if preprocessing comes first.

    Raises
    ------
    ValueError
        If no such model can give exactly the same predictions.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skdiversity.members import get_members, to_sklearn
    >>> forest = RandomForestClassifier(10).fit(*load_iris(return_X_y=True))
    >>> to_sklearn(get_members(forest).take([7, 2, 4]))
    RandomForestClassifier(n_estimators=3)
    """
    members = get_members(estimator)
    if adapter_of(members.parent).is_outdated():
        raise _refusal(
            "a stack that lost members needs a new final estimator",
            "Prune it with a selector, which fits one",
        )
    model = _as_voting(members) if members.parent is None else members.parent
    before = list(members.steps)
    if members.parent is None and members.as_array:
        before.append(("array", _to_array(members)))
    if before:
        names, steps = zip(*before, ("ensemble", model), strict=True)
        model = Pipeline(list(zip(unique_names(list(names)), steps, strict=True)))
    copies: dict[int, Any] = {}
    model = copy.deepcopy(model, copies)
    for part in copies.values():
        if type(part).__module__.split(".")[0] == "skdiversity":
            raise _refusal(
                f"it holds a {type(part).__name__}, which needs skdiversity to load",
                "Pickle the estimator itself",
            )
    return model


def _as_voting(members: Members) -> VotingClassifier:
    hard = members.rule in VOTE_RULES
    if (members.as_array and members.allow_nan) or members.features is not None:
        raise _refusal(
            f"no scikit-learn ensemble of this kind combines by {members.rule!r}",
            "Use the pool's own rule (combiner='auto'), or pickle the estimator itself",
        )
    if not hard and members.rule != "mean":
        raise _refusal(
            f"no scikit-learn ensemble combines by {members.rule!r}",
            "Use the rule 'mean' or a vote",
        )
    codes = list(range(len(members.classes)))
    for i, member in enumerate(members.estimators):
        positions = members._outputs.members[i].class_codes().tolist()
        if hard and (
            keys(np.asarray(member.classes_)) != positions
            or np.asarray(member.classes_).dtype.kind not in "iu"
        ):
            raise _refusal(
                f"member {members.names[i]} predicts labels other than the integers "
                "0, 1, ..., which are all that VotingClassifier can count",
                "Fit on the labels 0, 1, ..., or use the rule 'mean'",
            )
        if not hard and positions != codes:
            raise _refusal(
                f"member {members.names[i]} does not know every class, and "
                "VotingClassifier cannot align its probabilities",
                "Fit every model on all the classes",
            )
    order = np.argsort(members.positions)
    names = unique_names([members.names[i].replace("__", "_") for i in order])
    fitted = [members.estimators[i] for i in order]
    weights = members.total_weights[order]
    voting = VotingClassifier(
        [(n, clone(m, safe=False)) for n, m in zip(names, fitted, strict=True)],
        voting="hard" if hard else "soft",
        weights=None if (weights == 1).all() else weights.tolist(),
    )
    mark_vote_fitted(voting, fitted, members.classes)
    if members.feature_names is not None and not members.as_array:
        voting.feature_names_in_ = members.feature_names
    return voting


def _to_array(members: Members) -> FunctionTransformer:
    """Return a step that checks a frame's columns, and hands on a plain array."""
    step = FunctionTransformer(validate=True, accept_sparse=True)
    if members.feature_names is not None:
        step.feature_names_in_ = members.feature_names
    return step


def _refusal(cause: str, fix: str) -> ValueError:
    return ValueError(f"Cannot export to plain scikit-learn: {cause}. {fix}.")
