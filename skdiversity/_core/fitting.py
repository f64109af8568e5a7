"""Shared fitting helpers: atomic updates, seeded clones and metadata routing."""

import functools
import inspect
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, TypeVar, cast

import numpy as np
from sklearn import clone, config_context, get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
)

from skdiversity._core.encoders import encoding_by_group, unfitted_encoders
from skdiversity._core.labels import keys
from skdiversity._core.splitting import Rows
from skdiversity._sklearn_compat import seed_target_encoder

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic(method: Method) -> Method:
    """Run a method that returns ``self`` on a copy, and keep its state on success.

    After an error or Ctrl-C the object is unchanged. The copy is shallow, so the method
    must rebind attributes and never modify one in place. A method named ``fit`` starts
    without the fitted attributes that earlier calls added, which are listed in
    ``_learnt``. Attributes that a subclass set itself are kept.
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


# Classes, as "library.Name". The reader of each library adds its own.
NATIVE_BOOSTERS: set[str] = set()
_KEYED_BY_LABEL = ("class_weight", "sampling_strategy")
_ONE_LABEL = ("pos_label", "constant")
_SCORERS_OF_LABEL_1 = ("average_precision", "f1", "jaccard", "precision", "recall")


def seeded_clone(estimator: Any, seed: int | None, *, override: bool = False) -> Any:
    """Clone, and seed each nested ``random_state`` that is None (all, if ``override``).

    Frozen estimators are returned unchanged.
    """
    copy = _clone(estimator)
    if seed is not None and copy is not estimator:
        seeds = _find_seeds(copy)
        names = sorted(name for name in seeds if override or seeds[name] is None)
        copy.set_params(**{name: (seed + i) % 2**31 for i, name in enumerate(names)})
        _seed_folds(copy, seed % 2**31)
    return copy


def _seed_folds(estimator: Any, seed: int) -> None:
    """Seed the encoders and splitters in a clone, which ``set_params`` cannot reach."""
    for encoder in unfitted_encoders(estimator):
        seed_target_encoder(encoder, seed, is_classifier(estimator))
    for part in estimator.get_params().values():
        if (
            hasattr(part, "get_n_splits")
            and getattr(part, "shuffle", True)
            and getattr(part, "random_state", seed) is None
        ):
            part.random_state = seed


def _clone(estimator: Any) -> Any:
    """Clone even CatBoost, which fails ``clone`` if it has a list of cat_features."""
    try:
        return clone(estimator)
    except RuntimeError:
        params = estimator.get_params()
        if _derives_from(estimator, "CatBoost"):
            return type(estimator)(**params)
        if any(_derives_from(part, "CatBoost") for part in params.values()):
            return deepcopy(estimator)
        raise


def all_params(estimator: Any) -> dict[str, Any]:
    """Return ``get_params()``, with None for those that CatBoost omits until set."""
    params = estimator.get_params()
    for prefix, part in [("", estimator), *((f"{k}__", v) for k, v in params.items())]:
        if _derives_from(part, "CatBoost"):
            for name in inspect.signature(type(part)).parameters:
                params.setdefault(prefix + name, None)
    return params


def _find_seeds(estimator: Any) -> dict[str, Any]:
    """Return the seeds inside an estimator, keyed by parameter name."""
    params, seeds = all_params(estimator), {}
    for name in params:
        if name.split("__")[-1] == "random_state":
            synonym = name.removesuffix("state") + "seed"  # CatBoost rejects both
            used = name if params.get(synonym) is None else synonym
            if not (isinstance(params[used], str) and params[used] == "deprecated"):
                seeds[used] = params[used]
    return seeds


def _derives_from(item: Any, name: str) -> bool:
    """Recognise a class of a library that we do not import."""
    return any(base.__name__ == name for base in type(item).__mro__)


def class_names(kind: type) -> list[str]:
    """Return a class and its bases, each as "library.Name"."""
    return [f"{b.__module__.partition('.')[0]}.{b.__name__}" for b in kind.__mro__]


def unfrozen(estimator: Any) -> Any:
    """Return what a FrozenEstimator holds, or any other estimator as it is."""
    while isinstance(estimator, FrozenEstimator):
        estimator = estimator.estimator
    return estimator


def is_frozen(estimator: Any) -> bool:
    """Return whether a model is prefitted: frozen, a list, or a native booster."""
    if isinstance(estimator, Pipeline):
        steps = [s for _, s in estimator.steps if s not in (None, "passthrough")]
        return all(map(is_frozen, steps))
    frozen = isinstance(estimator, FrozenEstimator | list | tuple)
    return frozen or is_native_booster(estimator)


def is_native_booster(model: Any) -> bool:
    """Return whether this is a boosting library's native (not scikit-learn) model."""
    names = class_names(type(model))
    libraries = tuple(name.partition(".")[0] + "." for name in NATIVE_BOOSTERS)
    # CatBoost's estimators derive from its native model, so the nearest class decides.
    nearest = next((n for n in names if n.startswith(libraries)), None)
    return nearest in NATIVE_BOOSTERS


def holds_frozen_classifier(estimator: Any) -> bool:
    """Return whether the classifier, or one nested in it, is frozen and fitted."""
    return any(
        isinstance(part, FrozenEstimator) and hasattr(part, "classes_")
        for part in _parts(estimator)
    )


def needs_codes(estimator: Any) -> bool:
    """Return whether the classifier only accepts labels 0, 1, 2, ..., like XGBoost."""
    return any(_derives_from(part, "XGBClassifier") for part in _parts(estimator))


def predicts_a_column(estimator: Any) -> bool:
    """Return whether ``predict`` may return a column, like multiclass CatBoost."""
    return _derives_from(final_step(estimator)[1], "CatBoost")


def needs_labels(estimator: Any) -> bool:
    """Return whether a member must be fitted on the original labels of y.

    Other members are fitted on class indices, which every library accepts and which
    VotingClassifier expects.
    """
    opaque = any(_hides_label(*item) for item in estimator.get_params().items())
    return holds_frozen_classifier(estimator) or (opaque and not needs_codes(estimator))


def _hides_label(name: str, value: Any) -> bool:
    """Return whether a parameter may refer to a label that cannot be re-encoded."""
    setting = name.split("__")[-1]
    if setting == "scoring":
        return value in _SCORERS_OF_LABEL_1 if isinstance(value, str) else bool(value)
    if setting not in ("param_grid", "param_distributions"):
        return False
    return any(
        key.split("__")[-1] in (*_KEYED_BY_LABEL, *_ONE_LABEL, "scoring")
        or (np.iterable(options) and any(hasattr(option, "fit") for option in options))
        for grid in ([value] if hasattr(value, "items") else value)
        for key, options in grid.items()
    )


def _parts(estimator: Any) -> list[Any]:
    """Return the final step, and every parameter value and estimator nested in it."""
    final = final_step(estimator)[1]
    return [
        final,
        *(final.get_params() if hasattr(final, "get_params") else {}).values(),
    ]


def for_codes(estimator: Any, classes: np.ndarray) -> Any:
    """Replace the labels in a clone's parameters with class indices, in place."""
    code = {label: position for position, label in enumerate(keys(classes))}
    if holds_frozen_classifier(estimator) and list(code) != list(code.values()):
        raise ValueError(
            "This ensemble fits its members on positions in classes_ (class indices), "
            "but a frozen classifier predicts the labels that it was fitted on. Pass "
            "it unfrozen, or put it in a PoolClassifier."
        )
    for name, value in estimator.get_params().items():
        setting, coded = name.split("__")[-1], value
        try:
            if setting in _KEYED_BY_LABEL and isinstance(value, dict):
                # As in scikit-learn, class_weight may name a class that a fold lacks,
                # provided that all the fold's classes have weights.
                spare = setting == "class_weight" and code.keys() <= value.keys()
                coded = {code[k]: value[k] for k in (code if spare else value)}
            elif setting in _ONE_LABEL and value is not None:
                coded = code[keys(np.ravel(value))[0]]
        except KeyError:
            raise ValueError(
                f"{name}={value!r} names a class that y lacks. Use the labels in y: "
                f"{list(code)[:20]}."
            ) from None
        if coded is not value:
            estimator.set_params(**{name: coded})
    return estimator


def final_step(estimator: Any) -> tuple[str, Any]:
    """Return the prefix of the last step's parameters, and that step."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def metadata_router(owner: Any, **children: tuple[Any, str]) -> MetadataRouter:
    """Return a meta-estimator's ``get_metadata_routing()``.

    Each child is a pair of an estimator, scorer or splitter and the name of its method
    that ``fit`` calls. Only requests that a child has set explicitly are included. If
    the children leave ``sample_weight`` unset, the owner's own request therefore
    decides whether it receives weights.
    """
    router = MetadataRouter(owner=type(owner).__name__)
    for name, (child, method) in children.items():
        if (routing := _routing(child)) is None:
            continue
        mapping = MethodMapping().add(caller="fit", callee=method)
        if hasattr(owner, "fit_transform"):
            mapping.add(caller="fit_transform", callee=method)
        if hasattr(owner, "partial_fit") and method == "fit":
            mapping.add(caller="partial_fit", callee="partial_fit")
        for _, callee in mapping:
            for requests in _requests(routing, callee):
                for unset in [key for key in requests if requests[key] is None]:
                    del requests[unset]
        router.add(method_mapping=mapping, **{name: routing})
    own = BaseEstimator.get_metadata_routing(owner)
    for key in router.consumes("fit", own.fit.requests):
        if own.fit.requests[key] is None:  # a child's request is sufficient
            own.fit.add_request(param=key, alias=True)
    return router.add_self_request(own)


def check_metadata(
    owner: Any, metadata: dict[str, Any], method: str = "fit"
) -> dict[str, Any]:
    """Return a method's extra arguments, or raise if nothing requests one of them."""
    metadata = {key: value for key, value in metadata.items() if value is not None}
    unknown = set(metadata)
    if unknown and get_config()["enable_metadata_routing"]:
        unknown -= owner.get_metadata_routing().consumes(method, metadata)
    if unknown:
        raise TypeError(
            f"{type(owner).__name__}.{method} got unexpected argument(s) "
            f"{sorted(unknown)}. To pass metadata on, call "
            "sklearn.set_config(enable_metadata_routing=True), and request it on the "
            f"inner estimator with set_{method}_request."
        )
    return metadata


def fit_rows(estimator: Any, rows: Rows) -> Any:
    """Fit ``estimator`` in place, passing it the appropriate metadata.

    With routing enabled, it receives what it requests. If it has no request set for
    ``sample_weight``, the weights go to its last step, as they do with routing
    disabled. Groups are passed to any TargetEncoder.
    """
    with encoding_by_group(estimator, rows.groups):
        return _fit_routed(estimator, rows)


def _fit_routed(estimator: Any, rows: Rows) -> Any:
    if get_config()["enable_metadata_routing"] and (routing := _routing(estimator)):
        params = rows.requested_by(routing, "fit")
        last = _routing(_weighted_step(estimator)[1])
        answers = {r.get("sample_weight", UNUSED) for r in _requests(last, "fit")}
        answers.discard(UNUSED)
        declines = bool(answers) and None not in answers
        takes = routing.consumes("fit", ["sample_weight"])
        if rows.weights is None or declines or takes:
            estimator.fit(rows.X, rows.y, **params)
            return estimator
        if answers - {None} or params.keys() - {"groups"}:
            # Routing must stay enabled. A meta-estimator raises its own error for unset
            # requests.
            estimator.fit(rows.X, rows.y, sample_weight=rows.weights, **params)
            return estimator
    elif get_config()["enable_metadata_routing"] and rows.weights is not None:
        _check_requests_can_be_met(estimator)
    with config_context(enable_metadata_routing=False):
        estimator.fit(rows.X, rows.y, **_unrouted(estimator, rows))
    return estimator


def _check_requests_can_be_met(estimator: Any) -> None:
    """Raise if a model without routing support would violate a weight request."""
    weighted = _parts(_weighted_step(estimator)[1])
    for part in [] if is_frozen(estimator) else estimator.get_params().values():
        is_weighted = any(part is other for other in weighted)
        for requests in _requests(_routing(part), "fit"):
            if requests.get("sample_weight") is (not is_weighted):
                raise ValueError(
                    f"This {type(estimator).__name__} is or contains an estimator that "
                    "cannot route metadata, such as AdaBoost, so the request of its "
                    f"{type(part).__name__}, sample_weight={not is_weighted}, cannot "
                    "be met. Remove the request, and the weights will go to the last "
                    "step."
                )


def declines_weights(estimator: Any) -> bool:
    """Return whether routing is on and some part requests ``sample_weight=False``."""
    routing = _routing(estimator) if get_config()["enable_metadata_routing"] else None
    return any(r.get("sample_weight") is False for r in _requests(routing, "fit"))


def _routing(child: Any) -> Any:
    """Return a copy of a child's requests, or None if it cannot receive metadata."""
    try:
        return None if is_frozen(child) else get_routing_for_object(child)
    except NotImplementedError:  # AdaBoost, and whatever holds it
        return None


def _requests(routing: Any, method: str) -> Iterator[dict[str, Any]]:
    """Yield the requests of every consumer that a call of ``method`` reaches."""
    if isinstance(routing, MetadataRouter):
        for _, route in routing:
            for caller, callee in route.mapping:
                if caller == method:
                    yield from _requests(route.router, callee)
    elif routing is not None:
        for part in method.split("_") if method == "fit_transform" else [method]:
            yield getattr(routing, part).requests


def _weighted_step(estimator: Any) -> tuple[str, Any]:
    """Return the last step inside Pipelines and searches, and its arguments' prefix."""
    prefix, last = final_step(estimator)
    if hasattr(last, "param_grid") or hasattr(last, "param_distributions"):
        inner, last = _weighted_step(last.estimator)
        prefix += inner
    return prefix, last


def _unrouted(estimator: Any, rows: Rows) -> dict[str, Any]:
    """Return weights for the last step, and groups for one whose ``cv`` needs them."""
    params = {}
    if rows.groups is not None:
        prefix, last = final_step(estimator)
        splitter = get_routing_for_object(getattr(last, "cv", None))
        if splitter.consumes("split", ["groups"]):
            params[f"{prefix}groups"] = rows.groups
    if rows.weights is not None:
        prefix, last = _weighted_step(estimator)
        if not any(
            p.name == "sample_weight" or p.kind is p.VAR_KEYWORD
            for p in inspect.signature(last.fit).parameters.values()
        ):
            raise ValueError(
                f"{type(last).__name__} does not accept sample_weight. Fit without "
                "weights, or use an estimator that takes them."
            )
        params[f"{prefix}sample_weight"] = rows.weights
    return params
