"""Base classes and checks shared by the classification and regression ensembles."""

from collections.abc import Iterable, Sequence
from typing import Any

from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter

from skdiversity._core.docs import shared_docs
from skdiversity._core.fitting import check_metadata, is_frozen, metadata_router
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_fit_input, check_option
from skdiversity._predictions import RULES, VOTE_RULES
from skdiversity.members._shared import inherit_input_tags, natural_rule, regresses

DOCS = {
    "training": """
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The training samples, which are passed to each member unchanged.
        y : array-like of shape (n_samples,)
            The class labels or regression targets.
    """,
    "metadata_returns": """
        **metadata : dict
            Metadata for the inner estimators that request it. Only accepted if
            :ref:`metadata routing <routing>` is enabled.

        Returns
        -------
        self
            This estimator.
    """,
    "columns": """
        n_features_in_ : int
            Number of features seen in ``fit``.
        feature_names_in_ : ndarray of str
            Names of the features seen in ``fit``. Only set if X had feature names.
    """,
}
DOCS["fitted"] = f"""
        classes_ : ndarray of shape (n_classes,)
            The class labels.{DOCS["columns"]}"""
documented = shared_docs(**DOCS)


class BaseEnsemble(BaseEstimator):
    """An ensemble of copies of ``estimator``, unless a subclass lists other members."""

    _default_estimator: Any  # only ever cloned

    def _member(self) -> Any:
        return self._default_estimator if self.estimator is None else self.estimator

    def _check_rows(self, X: Any, y: Any, weights: Any, metadata: Any) -> Rows:
        X, y, weights = check_fit_input(self, X, y, weights)
        return Rows(X, y, weights, metadata=check_metadata(self, metadata))

    def _children(self) -> dict[str, tuple[Any, str]]:
        """Return the objects that ``fit`` routes metadata to, and the methods used."""
        return {"estimator": (self._member(), "fit")}

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the metadata routing of ``fit``. See :ref:`routing`.

        Returns
        -------
        MetadataRouter
            The requests of this ensemble, and of the estimators inside it.
        """
        return metadata_router(self, **self._children())

    def _inherit_input_tags(self, tags: Tags) -> Tags:
        return inherit_input_tags(tags, [self._member()])

    def __sklearn_tags__(self) -> Tags:
        return self._inherit_input_tags(super().__sklearn_tags__())


class BasePool(BaseEnsemble):
    """An ensemble of named ``estimators``, which ``set_params`` can set by name."""

    estimators: list[tuple[str, Any]]

    def _named(self) -> dict[str, Any]:
        """Return the members by name, or nothing if ``estimators`` is malformed."""
        pairs = self.estimators if isinstance(self.estimators, list | tuple) else []
        well_formed = all(
            isinstance(pair, tuple | list)
            and len(pair) == 2
            and isinstance(pair[0], str)
            for pair in pairs
        )
        return dict(pairs) if well_formed else {}

    def _active(self) -> dict[str, Any]:
        return {name: model for name, model in self._named().items() if model != "drop"}

    def _check_estimators(self) -> dict[str, Any]:
        """Return the members that are not dropped, by name."""
        named = self._named()
        if not named or len(named) != len(self.estimators):
            raise ValueError(
                "estimators must be a list of (name, estimator) pairs with distinct "
                f"names; got {self.estimators!r}."
            )
        for name in named:
            if "__" in name or name in self.get_params(deep=False):
                raise ValueError(
                    f"The member name {name!r} contains '__' or is one of the pool's "
                    "parameters, which conflicts with set_params. Rename it."
                )
        active = self._active()
        regression = is_regressor(self)
        for name, model in active.items():
            # A frozen classifier need not be scikit-learn's.
            if not isinstance(model, FrozenEstimator) or regresses(model) != regression:
                check_task(model, f"Member {name!r}", regression)
        if len(active) < 2:
            raise ValueError(f"A pool needs at least two members; got {len(active)}.")
        return active

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include each member and its parameters.

        Returns
        -------
        dict
            Parameter names mapped to their values.
        """
        parameters = super().get_params(deep=False)
        for name, model in self._named().items() if deep else ():
            parameters[name] = model
            inner = model.get_params() if hasattr(model, "get_params") else {}
            parameters.update({f"{name}__{key}": value for key, value in inner.items()})
        return parameters

    def set_params(self, **params: Any) -> Any:
        """Set parameters, members, or members' parameters.

        Parameters
        ----------
        **params : dict
            The new values, keyed by the names that :meth:`get_params` lists.

        Returns
        -------
        self
            This estimator.
        """
        self.estimators = params.pop("estimators", self.estimators)
        if not params.keys().isdisjoint(self._named()):
            self.estimators = [(n, params.pop(n, m)) for n, m in self.estimators]
        return super().set_params(**params)

    def _children(self) -> dict[str, tuple[Any, str]]:
        return {name: (model, "fit") for name, model in self._active().items()}

    def _inherit_input_tags(self, tags: Tags) -> Tags:
        return inherit_input_tags(tags, self._active().values())


def inherit_outputs(tags: Tags, estimators: Iterable[Any]) -> Tags:
    """Accept several outputs only if all of ``estimators`` do."""
    try:
        several = all(get_tags(e).target_tags.multi_output for e in estimators)
    except (AttributeError, TypeError):  # no tags: leave any error to fit
        several = False
    tags.target_tags.multi_output = several
    return tags


def check_task(estimator: Any, name: str, regression: bool = False) -> None:
    """Refuse anything but an instance of a classifier, or of a regressor."""
    suits = regresses(estimator) == regression and hasattr(type(estimator), "fit")
    tagged = hasattr(type(estimator), "__sklearn_tags__")
    if not (suits and (regression or (tagged and is_classifier(estimator)))):
        task = "regressor" if regression else "classifier"
        raise TypeError(
            f"{name} is not a {task}: {estimator!r}. Pass an instance of a "
            f"scikit-learn {task}."
        )


def check_member(
    estimator: Any, name: str = "estimator", regression: bool = False
) -> Any:
    """Return ``estimator`` if it suits the task, and can be cloned and fitted."""
    if is_frozen(estimator) and not isinstance(estimator, list | tuple):
        raise ValueError(
            "A FrozenEstimator cannot be refitted, so every member would be the same "
            "model. Pass the estimator unfrozen."
        )
    check_task(estimator, name, regression)
    return estimator


def check_combiner(
    combiner: Any, models: Sequence[Any], rules: Sequence[str] = RULES
) -> str:
    """Return the rule that ``combiner`` means for these members."""
    natural = natural_rule(models)
    if check_option(combiner, "combiner", ("auto", *rules)) == "auto":
        return natural
    if combiner not in VOTE_RULES and natural in VOTE_RULES:
        raise ValueError(
            f"combiner={combiner!r} needs predict_proba from every member. Use "
            "combiner='plurality', or members that have predict_proba."
        )
    return combiner
