"""Turn members back into a plain scikit-learn model."""

import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skdiversity._core.fitting import seeded_clone, unfrozen
from skdiversity._core.labels import keys
from skdiversity._predictions import VOTE_RULES
from skdiversity._sklearn_compat import (
    forget_row_weights,
    mark_vote_fitted,
    mend_drawn_rows,
)
from skdiversity.members._adapters import (
    adapter_of,
    learnt_a_table,
    unique_names,
    unwrap,
)
from skdiversity.members._members import Members, get_members
from skdiversity.members._wrappers import (
    NO_DECISIONS,
    fitted_wrappers,
    holds_folds,
    wrap,
)


def to_sklearn(estimator: Any) -> Any:
    """Export an ensemble as a plain scikit-learn model with the same predictions.

    The result is an independent copy that can be loaded without skdiversity.

    Parameters
    ----------
    estimator : fitted ensemble or Members
        Anything that :func:`get_members` accepts, such as a Pipeline that ends in a
        selector.

    Returns
    -------
    estimator
        An ensemble of the same class as the pool if possible, and otherwise a
        ``VotingClassifier`` or ``VotingRegressor``. Any Pipelines, thresholds,
        calibrations and target transforms around the pool are kept.

    Raises
    ------
    ValueError
        If no such model can give exactly the same predictions.

    References
    ----------
    The export is our own; the models are scikit-learn's.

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
    if members.booster and members.booster.is_native:
        # Copying a LightGBM Booster would lose its best iteration.
        members = members.take(np.arange(len(members)))
    copies: dict[int, Any] = {}
    model = copy.deepcopy(plain_model(members), copies)
    for part in copies.values():
        if type(part).__module__.split(".")[0] == "skdiversity":
            raise _refusal(
                f"it contains a {type(part).__name__}, which needs skdiversity to load",
                "Pickle the estimator itself",
            )
        if isinstance(part, BaseEstimator):
            _forget_training_rows(part)
    mend_drawn_rows(unwrap(model)[1])
    return model


def to_native(estimator: Any) -> Any:
    """Export a gradient booster, pruned or not, as its library's native Booster.

    The result is an independent copy with the same raw scores. It has the native
    prediction API, so XGBoost and LightGBM Boosters return probabilities, not labels.

    Parameters
    ----------
    estimator : fitted booster, selector or Members
        Anything that :func:`get_members` reads as rounds of gradient boosting.

    Returns
    -------
    Booster
        A ``lightgbm.Booster`` or an ``xgboost.Booster``. CatBoost and scikit-learn have
        no separate Booster class, so a model of the original class is returned.

    Raises
    ------
    ValueError
        If the pool is not a gradient booster, or is wrapped in preprocessing, a
        threshold, a calibration or a target transform, which a Booster cannot store.

    References
    ----------
    The export is our own; the models are their libraries'.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import GradientBoostingClassifier
    >>> from skdiversity.members import get_members, to_native
    >>> model = GradientBoostingClassifier(n_estimators=10)
    >>> to_native(get_members(model.fit(*load_iris(return_X_y=True))).take([0, 4]))
    GradientBoostingClassifier(n_estimators=2)
    """
    members = get_members(estimator)
    if not (booster := members.booster):
        raise ValueError(
            "Only gradient boosting has a native Booster, and this pool is not a "
            "gradient booster. Use to_sklearn()."
        )
    around = [step for _, step in members.steps] + fitted_wrappers(members.wrappers)
    if around:
        names = ", ".join(type(part).__name__ for part in around)
        raise ValueError(
            "A native Booster would lose the preprocessing and wrappers around it: "
            f"{names}. Use to_sklearn(), which keeps them. To apply them yourself, "
            "export only the booster with to_native(get_members(estimator).parent)."
        )
    # Rebuilding the model drops any rounds that early stopping left unused.
    model = booster.keeping(range(len(booster.rounds)))
    return type(booster)(model).native()


def plain_model(members: Members) -> Any:
    """Return the model that ``to_sklearn`` copies. It shares the members' objects."""
    if adapter_of(members.parent).is_outdated():
        raise _refusal(
            "a pruned stacking model needs a new final estimator",
            "Prune it with a selector, which fits one",
        )
    return _assemble(members, members.wrappers, members.steps)


def _forget_training_rows(model: Any) -> None:
    """Delete the per-sample training attributes that prediction does not need."""
    forget_row_weights(model)
    for name in ("oob_decision_function_", "oob_prediction_", "sample_indices_"):
        vars(model).pop(name, None)


def _assemble(members: Members, wrappers: list[Any], steps: list[Any]) -> Any:
    """Put the ensemble back in ``wrappers``, giving each Pipeline its ``steps``."""
    if not wrappers:
        if members.parent is not None:
            return after(steps, "ensemble", members.parent)
        to_array = [("array", _to_array(members))] * members.as_array
        return after(steps + to_array, "ensemble", _as_voting(members))
    outer, *inner = wrappers
    if isinstance(outer, tuple):
        count, name = outer
        return after(steps[:count], name, _assemble(members, inner, steps[count:]))
    if holds_folds(outer):
        return outer
    model = _assemble(members, inner, steps)
    return _alone(model) if outer == NO_DECISIONS else wrap(outer, model)


def after(steps: list[tuple[str, Any]], name: str, model: Any) -> Any:
    """Return the model, in a Pipeline if there are steps."""
    names, parts = zip(*steps, (name, model), strict=True)
    named = zip(unique_names(list(names)), parts, strict=True)
    return Pipeline(list(named)) if steps else model


def _alone(model: Any) -> VotingClassifier:
    """Wrap a model in a one-member soft vote, which predicts the likeliest class."""
    return _vote({"model": model}, model.classes_, "soft", None)


def _vote(fitted: dict[str, Any], classes: Any, voting: str, weights: Any) -> Any:
    named = [(name, _unfitted(model)) for name, model in fitted.items()]
    vote = VotingRegressor(named, weights=weights)
    if classes is not None:
        # skl2onnx converts a vote only with these two: an array, and no flattening.
        vote = VotingClassifier(
            named, voting=voting, weights=weights, flatten_transform=False
        )
    # Frozen members stay frozen in ``named``, for refitting. skl2onnx reads the fitted
    # ones, so those are unwrapped.
    mark_vote_fitted(vote, [unfrozen(model) for model in fitted.values()], classes)
    return vote


def _unfitted(model: Any) -> Any:
    return seeded_clone(model, None) if hasattr(model, "get_params") else model


def _check_votes(members: Members) -> None:
    """Raise an error if a voting ensemble would combine the members differently."""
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
    if members.is_regression:
        if (members.n_outputs or 1) > 1 or any(map(learnt_a_table, members.estimators)):
            raise _refusal(
                "VotingRegressor supports only members fitted on a 1d y, and these "
                "predict a 2D table of outputs",
                "Pickle the estimator itself",
            )
        return
    codes = list(range(len(members.classes)))
    for i, member in enumerate(members.estimators):
        positions = members._outputs.members[i].class_codes().tolist()
        if hard and (
            keys(np.asarray(member.classes_)) != positions
            or np.asarray(member.classes_).dtype.kind not in "iu"
        ):
            raise _refusal(
                f"member {members.names[i]} predicts labels other than the integers 0, "
                "1, ..., which a hard VotingClassifier requires",
                "Fit on the labels 0, 1, ..., or use the rule 'mean'",
            )
        if not hard and positions != codes:
            raise _refusal(
                f"member {members.names[i]} was not fitted on every class, and "
                "VotingClassifier cannot align its probabilities",
                "Fit every model on all the classes",
            )


def _as_voting(members: Members) -> Any:
    _check_votes(members)
    hard, order = members.rule in VOTE_RULES, np.argsort(members.positions)
    names = unique_names([members.names[i].replace("__", "_") for i in order])
    fitted = [members.estimators[i] for i in order]
    if hard:
        fitted = [_alone(m) if _predicts_a_column(m) else m for m in fitted]
    weights = members.total_weights[order]
    # With weights, VotingRegressor raises an error on undetected multi-output members
    # instead of silently mixing up their outputs.
    plain = (weights == 1).all() and not members.is_regression
    voting = _vote(
        dict(zip(names, fitted, strict=True)),
        members.classes,
        "hard" if hard else "soft",
        None if plain else weights,
    )
    if members.feature_names is not None and not members.as_array:
        voting.feature_names_in_ = members.feature_names
    return voting


def _predicts_a_column(member: Any) -> bool:
    """Detect CatBoost, whose 2D multiclass labels a hard vote cannot stack."""
    bases = type(unwrap(member, fitted=False)[1]).__mro__
    return any(base.__name__ == "CatBoostClassifier" for base in bases)


def _to_array(members: Members) -> FunctionTransformer:
    """Return a step that checks a DataFrame's columns and converts it to an array."""
    step = FunctionTransformer(validate=True, accept_sparse=True)
    if members.feature_names is not None:
        step.feature_names_in_ = members.feature_names
    return step


def _refusal(cause: str, fix: str) -> ValueError:
    return ValueError(f"Cannot export to plain scikit-learn: {cause}. {fix}.")
