"""A common representation of any ensemble: its members, their inputs and its rule."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.docs import shared_docs
from skdiversity._core.labels import as_classes, code_dtype
from skdiversity._core.memory import check_fits
from skdiversity._core.storage import Versioned
from skdiversity._core.validation import (
    count_rows,
    take_rows,
)
from skdiversity._predictions import (
    VOTE_RULES,
    WEIGHTED_RULES,
    WEIGHTED_VALUE_RULES,
    Predictions,
    as_reals,
    check_rule,
    winners,
)
from skdiversity._sklearn_compat import safe_indexing
from skdiversity.members._adapters import (
    adapter_of,
    check_is_ensemble,
    custom_reader,
    peel,
    transformers,
    unwrap,
    without_drawn_rows,
)
from skdiversity.members._outputs import (
    Inputs,
    Member,
    Outputs,
    RoundOutputs,
    as_values,
)
from skdiversity.members._refit import refit_outdated
from skdiversity.members._wrappers import (
    describe,
    fitted_wrappers,
    is_calibrated,
    outdated,
    restore_target,
    transform_target,
    wrap_all,
)
from skdiversity.tree._shared import PackedTrees

Value = TypeVar("Value")


def _cached(compute: Callable[[Any], Value]) -> Callable[[Any], Value]:
    """Cache a property's value under a name that is excluded from pickles."""
    name = f"_cached{compute.__name__}"

    def get(self: Any) -> Value:
        if name not in self.__dict__:
            self.__dict__[name] = compute(self)
        return self.__dict__[name]

    return get


@shared_docs()
@dataclass(eq=False, repr=False)
class Members(Versioned):
    """The fitted members of an ensemble, with their inputs and combination rule.

    :func:`get_members` returns one for any supported ensemble. Build one yourself
    only to describe a new type to :func:`register_ensemble`. Treat it as read-only.

    Parameters
    ----------
    estimators : list of fitted classifiers or regressors
        The members. A round of gradient boosting is not a standalone model, so it is
        represented by its index in `parent`.
    classes : array-like of shape (n_classes,), or None
        The ensemble's labels, or None if the members are regressors.
    encoded : bool or list of bool, default=False
        Whether the members were fitted on indices into `classes` instead of on the
        labels. A list gives one value per member.
    rule : str, default="plurality"
        The combination rule, as in :func:`combine`. Regressors accept "mean", "median"
        or "weighted_median".
    weights : array-like of shape (n_members,), default=None
        The members' weights under that rule.
    features : list of arrays of int, default=None
        The indices of the columns that each member uses.
    names : list of str, default=None
        The members' names; by default their positions.
    as_array : bool, default=False
        Whether the members were fitted on a plain array, even if X was a DataFrame.
    allow_nan : bool, default=True
        Whether to accept NaN in X, for members that take plain arrays.
    n_features : int, default=None
        The number of input features. If None, it is not checked.
    feature_names : ndarray of str, default=None
        The names of the input features. If None, they are not checked.
    steps : list of (str, transformer), default=[]
        Fitted preprocessing that comes before the members.
    genotypes : ndarray of shape (n_members, n_genes), default=None
        The members' hyperparameters, scaled to [0, 1].
    boosting : {"SAMME", "arc-x4", "R2", "gradient"}, default=None
        The algorithm, if the members were boosted.
    parent : estimator, default=None
        The scikit-learn ensemble that contains exactly these members, if any.
    positions : ndarray of shape (n_members,), default=None
        Set by :meth:`take`: each member's position in the original pool.
    counts : ndarray of shape (n_members,), default=None
        Set by :meth:`take`: how many times each member was selected.
    wrappers : list, default=[]
        Set by :func:`get_members`: the Pipelines, thresholds, calibrations and target
        transforms around the ensemble.
    n_outputs : int, default=None
        The number of outputs of each regressor, if known.
    offset : ndarray of shape (n_scores,), default=None
        Set by :meth:`take`: a gradient booster's raw score before its first round.

    References
    ----------
    $kuncheva

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skdiversity.members import get_members
    >>> X, y = load_iris(return_X_y=True)
    >>> members = get_members(RandomForestClassifier(10).fit(X, y))
    >>> members.take([7, 2, 4])
    <Members: 3 members, 3 classes, rule 'mean'>
    """

    estimators: list[Any]
    classes: Any
    _: KW_ONLY
    encoded: Any = False
    rule: str = "plurality"
    weights: Any = None
    features: list[np.ndarray] | None = None
    names: Any = None
    as_array: bool = False
    allow_nan: bool = True
    n_features: int | None = None
    feature_names: np.ndarray | None = None
    steps: list[tuple[str, Any]] = field(default_factory=list)
    genotypes: np.ndarray | None = None
    boosting: str | None = None
    parent: Any = None
    positions: Any = None
    counts: Any = None
    wrappers: list[Any] = field(default_factory=list)
    n_outputs: int | None = None
    offset: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.estimators = list(self.estimators)
        size = len(self.estimators)
        if size == 0:
            raise ValueError("The ensemble has no members. Pass at least two models.")
        if not self.is_regression:
            self.classes = as_classes(self.classes, "classes")
        self.weights = check_rule(self.rule, self.weights, size, self.is_regression)
        if np.ndim(self.encoded) == 0:
            self.encoded = [bool(self.encoded)] * size
        if self.positions is None:
            self.positions, self.counts = np.arange(size), np.ones(size, dtype=np.intp)
        if self.boosting == "gradient":
            self.estimators = self._first_slots().tolist()
        if self.names is None:
            self.names = [str(position) for position in self.positions]
        for name in ("encoded", "features", "names", "genotypes"):
            if (values := getattr(self, name)) is not None and len(values) != size:
                raise ValueError(
                    f"{name} has {len(values)} entries for {size} members. "
                    "Pass one per member."
                )

    def _migrate(self, found: int) -> None:
        vars(self).setdefault("wrappers", [])
        vars(self).setdefault("n_outputs", None)
        vars(self).setdefault("offset", None)

    def __len__(self) -> int:
        return len(self.estimators)

    def __repr__(self) -> str:
        task = "regression" if self.is_regression else f"{len(self.classes)} classes"
        if self.boosting == "gradient":
            return f"<Members: {len(self)} rounds of gradient boosting, {task}>"
        return f"<Members: {len(self)} members, {task}, rule {self.rule!r}>"

    @property
    def is_regression(self) -> bool:
        """Whether the members are regressors."""
        return self.classes is None

    @property
    def booster(self) -> Any:
        """A read-only view of a gradient booster's trees, or None for other pools."""
        return self._booster if self.boosting == "gradient" else None

    @property
    @_cached
    def _booster(self) -> Any:
        return adapter_of(self.parent).booster(self.offset)

    @property
    def has_proba(self) -> bool:
        """Whether every member gives probabilities."""
        return not self.is_regression and (
            self.boosting == "gradient"
            or all(hasattr(member, "predict_proba") for member in self.estimators)
        )

    @property
    def needs_proba(self) -> bool:
        """Whether the rule combines probabilities rather than votes."""
        return not self.is_regression and self.rule not in VOTE_RULES

    @property
    def follows_rule(self) -> bool:
        """Whether the rule alone gives the predictions, with no stacking or wrapper."""
        return adapter_of(self.parent).follows_rule and not self._is_wrapped

    @property
    def combines_proba(self) -> bool:
        """Whether :meth:`predict_proba` works; a final estimator may lack it."""
        return not self.is_regression and (
            not adapter_of(self.parent).combines_itself
            or (
                self.booster.has_proba
                if self.booster
                else hasattr(self.parent, "predict_proba")
            )
            or is_calibrated(self.wrappers)
        )

    @property
    def total_weights(self) -> np.ndarray:
        """Each member's weight, multiplied by the number of times it was selected."""
        return self.counts * (1.0 if self.weights is None else self.weights)

    def take(self, indices: ArrayLike) -> Members:
        """Return the members at ``indices``, keeping no reference to the others.

        Parameters
        ----------
        indices : array-like of int
            Indices into these members. A member that is listed twice has double weight.

        Returns
        -------
        Members
            The selected members, in order of first appearance. If any were dropped, a
            stacking model, a calibration or a tuned threshold needs :meth:`refit`.
        """
        chosen = np.asarray(indices)
        if not (
            chosen.ndim == 1
            and chosen.dtype.kind in "iu"
            and len(chosen) > 0
            and 0 <= chosen.min() <= chosen.max() < len(self)
        ):
            raise ValueError(
                f"indices must be integers from 0 to {len(self) - 1}; got {indices!r}."
            )
        kept = np.array(list(dict.fromkeys(chosen.tolist())))

        def pick(values: Any) -> Any:
            return None if values is None else safe_indexing(values, kept)

        repeats = np.bincount(chosen.astype(np.intp), minlength=len(self))
        return replace(
            self,
            estimators=[without_drawn_rows(self.estimators[i]) for i in kept],
            encoded=pick(self.encoded),
            weights=pick(self.weights),
            features=pick(self.features),
            names=pick(self.names),
            genotypes=pick(self.genotypes),
            parent=self._cut_parent(repeats * self.counts),
            positions=pick(self.positions),
            counts=pick(repeats * self.counts),
            wrappers=self.wrappers if (repeats == 1).all() else self._outdated_wrappers,
            offset=self.booster and self.booster.offset,
        )

    def _cut_parent(self, counts: np.ndarray) -> Any:
        if self.parent is None:
            return None
        order = np.argsort(self.positions)
        slots = np.repeat(self._first_slots()[order], counts[order])
        if self.booster:
            return self.booster.keeping(slots)
        return adapter_of(self.parent).cut(slots)

    def _first_slots(self) -> np.ndarray:
        """Return the index of each member's first occurrence in the parent.

        The parent lists its members in pool order, each repeated ``counts`` times.
        """
        order = np.argsort(self.positions)
        slots = np.empty(len(order), dtype=np.intp)
        slots[order] = np.cumsum(self.counts[order]) - self.counts[order]
        return slots

    def with_model(
        self, model: Any, positions: ArrayLike, names: list[str] | None = None
    ) -> Members:
        """Return the members of another model, inside these steps and wrappers.

        Parameters
        ----------
        model : fitted ensemble
            An unwrapped model with the same inputs and classes as these members. Its
            own members must be in ascending order of `positions`.
        positions : array-like of int of shape (n_members,)
            The position in the original pool that each member corresponds to, without
            repeats, in the order in which the result should list them.
        names : list of str, default=None
            Their names; by default their positions.

        Returns
        -------
        Members
            The model's members. A calibration or a tuned threshold needs :meth:`refit`.
        """
        own, positions = get_members(model), np.asarray(positions, dtype=np.intp)
        if positions.shape != (len(own),) or len(set(positions.tolist())) < len(own):
            raise ValueError(
                f"The model has {len(own)} members. Pass as many distinct positions; "
                f"got {positions.tolist()}."
            )
        slots = positions.argsort().argsort()
        each = ("estimators", "encoded", "weights", "features", "genotypes")
        ordered = {
            name: safe_indexing(values, slots)
            for name in each
            if (values := getattr(own, name)) is not None
        }
        return replace(
            own,
            **ordered,
            names=names,
            positions=positions,
            steps=self.steps + own.steps,
            wrappers=self._outdated_wrappers + own.wrappers,
        )

    def with_rule(self, rule: str) -> Members:
        """Return the same members under another rule.

        Parameters
        ----------
        rule : str
            As in :func:`combine`. Rules that take weights keep the members' own.

        Returns
        -------
        Members
            The members, combined by `rule`.
        """
        if self.booster:
            raise ValueError(
                "The rounds of gradient boosting are summed, and cannot be combined by "
                f"{rule!r}. Use combiner='auto'."
            )
        if rule == self.rule and adapter_of(self.parent).follows_rule:
            return self
        weighted = WEIGHTED_VALUE_RULES if self.is_regression else WEIGHTED_RULES
        weights = self.weights if rule in weighted else None
        if rule == "weighted_vote" and weights is None:
            weights = np.ones(len(self))
        wrappers = self._outdated_wrappers
        return replace(self, rule=rule, weights=weights, parent=None, wrappers=wrappers)

    def refit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Members:
        """Refit a final estimator, calibration or tuned threshold after pruning.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Validation data that the members were not fitted on.
        y : array-like of shape (n_samples,)
            The true labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights.

        Returns
        -------
        Members
            The same members, ready to predict.
        """
        if self._is_wrapped or adapter_of(self.parent).is_outdated():
            return refit_outdated(self, X, y, sample_weight)
        return self

    def predict_members(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Predict with each member.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, in the format that the ensemble accepts.
        n_jobs : int, default=None
            Number of joblib workers.

        Returns
        -------
        ndarray of shape (n_samples, n_members) or (n_samples, n_members, n_outputs)
            Labels, or values in the units of y. A round of gradient boosting gives the
            class whose score it raises most, or its contribution to the raw score.
        """
        if self.is_regression:
            return self._values(self._prepare(X), n_jobs)
        codes = self._codes(self._prepare(X), n_jobs, self.classes.itemsize)
        return self.classes.take(codes.T).T

    def predict_codes(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Predict class indices with each member, which uses less memory than labels.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, in the format that the ensemble accepts.
        n_jobs : int, default=None
            Number of joblib workers.

        Returns
        -------
        ndarray of shape (n_samples, n_members)
            Indices into `classes`.
        """
        return self._codes(self._prepare(X), n_jobs)

    def predict_members_proba(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Predict probabilities with each member.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, in the format that the ensemble accepts.
        n_jobs : int, default=None
            Number of joblib workers.

        Returns
        -------
        ndarray of shape (n_samples, n_members, n_classes)
            The last axis follows `classes`.
        """
        return self._probas(self._prepare(X), n_jobs)

    def predictions(
        self,
        X: Any,
        y: np.ndarray | None = None,
        sample_weight: np.ndarray | None = None,
        mask: np.ndarray | None = None,
        *,
        n_jobs: int | None = None,
    ) -> Predictions:
        """Collect the members' predictions for a search or a report.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, in the format that the ensemble accepts.
        y : ndarray of shape (n_samples,), default=None
            The true labels or targets. The caller must validate `y`, `sample_weight`
            and `mask`.
        sample_weight : ndarray of shape (n_samples,), default=None
            Sample weights.
        mask : ndarray of bool, of shape (n_samples, n_members), default=None
            True where a sample is used to evaluate a member.
        n_jobs : int, default=None
            Number of joblib workers.

        Returns
        -------
        Predictions
            The predicted values or classes. Probabilities are computed on demand.
        """
        X = self._prepare(X)
        if self.is_regression:
            values = as_reals(self._values(X, n_jobs), "The members' output")
            if y is not None and y.shape[1:] != values.shape[2:]:
                raise ValueError(
                    f"y has shape {y.shape}, but each member predicts "
                    f"{values[:, 0].shape}. Pass a y with the same outputs as in fit."
                )
            return Predictions(values, None, y, sample_weight, mask)
        codes = self._codes(X, n_jobs)

        def read_proba(rows: Any) -> np.ndarray:
            if self._packed and self._packed.is_pure:  # votes give the probabilities
                self._check_room(codes[rows], 9 * len(self.classes))
                return (codes[rows, :, None] == np.arange(len(self.classes))) * 1.0
            whole = isinstance(rows, slice) and rows == slice(None)
            return self._probas(X if whole else take_rows(X, rows), n_jobs)

        reader = read_proba if self.has_proba else None
        return Predictions(codes, self.classes, y, sample_weight, mask, reader)

    def predict_proba(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Predict the ensemble's probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, in the format that the ensemble accepts.
        n_jobs : int, default=None
            Number of joblib workers.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Class probabilities, or vote fractions if the members vote.
        """
        self._check_classifies()
        if (combiner := self._combiner(n_jobs)) is not None:
            return combiner.predict_proba(self._inputs.for_ensemble(X))
        return self._by_rule(X, n_jobs)

    def predict(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Predict with the ensemble.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, in the format that the ensemble accepts.
        n_jobs : int, default=None
            Number of joblib workers.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Labels or values. Without a threshold, a tie goes to the first of `classes`.
        """
        if (combiner := self._combiner(n_jobs)) is not None:
            predicted = combiner.predict(self._inputs.for_ensemble(X))
        elif self.is_regression:
            predicted = self._by_rule(X, n_jobs)
        else:
            predicted = self.classes.take(winners(self._by_rule(X, n_jobs), 0))
        if not self.is_regression:
            return predicted
        return restore_target(self.wrappers, as_values(predicted, len(predicted)), 1)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the decision function of the parent ensemble, if it has one.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input samples, in the format that the ensemble accepts.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            Scores before any calibration. With two classes, the score of the second.
        """
        X = self._inputs.for_ensemble(X)
        if self.booster:
            return as_values(self.booster.raw(X), count_rows(X))
        return self.parent.decision_function(X)

    def _by_rule(self, X: Any, n_jobs: int | None) -> np.ndarray:
        order, weights = self._pool_order
        return self._outputs.combine(
            self._prepare(X), order, self.rule, weights, n_jobs
        )

    @property
    @_cached
    def _pool_order(self) -> tuple[np.ndarray, np.ndarray]:
        """The members and weights in the parent's order, for identical rounding."""
        order = self.positions.argsort()
        order = order.repeat(self.counts[order])
        return order, np.ones(len(order)) if self.weights is None else self.weights[
            order
        ]

    def _combiner(self, n_jobs: int | None) -> Any:
        """Return the model that predicts in place of the rule, if there is one."""
        if self._is_wrapped and not self.is_regression:
            return wrap_all(self.wrappers, self._bare, n_jobs)
        return self._combining_parent

    @property
    @_cached
    def _combining_parent(self) -> Any:
        if self.booster:
            return self.booster
        return self.parent if adapter_of(self.parent).combines_itself else None

    @property
    def _is_wrapped(self) -> bool:
        return bool(self.wrappers and fitted_wrappers(self.wrappers))

    @property
    def _outdated_wrappers(self) -> list[Any]:
        return self.wrappers and outdated(self.wrappers)

    @property
    @_cached
    def _bare(self) -> Members:
        bare = replace(self, steps=[], wrappers=[])
        vars(bare)["_cached_outputs"] = self._outputs
        return bare

    @property
    @_cached
    def _inputs(self) -> Inputs:
        schema = self.feature_names, self.n_features
        return Inputs(self.steps, *schema, self.as_array, self.allow_nan)

    @property
    @_cached
    def _outputs(self) -> Outputs:
        features: Any = [None] * len(self) if self.features is None else self.features
        each = zip(self.estimators, features, self.encoded, self.names, strict=True)
        members = [Member(*fields, self.classes) for fields in each]
        width = (self.n_outputs or 1) if self.is_regression else len(self.classes)
        if self.booster:
            return RoundOutputs(members, self.booster, width)
        return Outputs(members, self._inputs, width)

    @property
    def _packed(self) -> PackedTrees | None:
        """The members as packed trees, if they are trees that read plain arrays."""
        return self._outputs.packed

    def _prepare(self, X: Any) -> Any:
        return self._inputs.for_members(X, trees=self._packed is not None)

    def _inner_target(self, y: np.ndarray) -> np.ndarray:
        """Return y after the target transforms, as the members saw it in ``fit``."""
        return transform_target(self.wrappers, y)

    def _values(self, X: Any, n_jobs: int | None) -> np.ndarray:
        self._check_room(X, 16 * self._outputs.width)
        values = self._outputs.values(X, n_jobs)
        return values if self.booster else restore_target(self.wrappers, values, 2)

    def _check_classifies(self) -> None:
        if self.is_regression:
            raise ValueError(
                "These members are regressors, so they have neither classes nor "
                "probabilities. Use predict_members or predict."
            )

    def _probas(self, X: Any, n_jobs: int | None) -> np.ndarray:
        self._check_classifies()
        self._check_room(X, len(self.classes) * (8 if self._packed else 16))
        return self._outputs.probas(X, n_jobs)

    def _codes(self, X: Any, n_jobs: int | None, label_bytes: int = 0) -> np.ndarray:
        self._check_classifies()
        self._check_room(X, 2 * code_dtype(len(self.classes)).itemsize + label_bytes)
        return self._outputs.codes(X, n_jobs)

    def _check_room(self, X: Any, cell_bytes: int) -> None:
        fix = "Pass X in batches. A DiversityAccumulator combines the results."
        shape = count_rows(X), len(self)
        check_fits(shape, cell_bytes, "The table of the members' outputs", fix)


@shared_docs()
def get_members(estimator: Any) -> Members:
    """Return the members of any supported fitted ensemble.

    Parameters
    ----------
    estimator : fitted ensemble or list of fitted models
        A forest, bagging, boosting, voting or stacking classifier or regressor; an
        ensemble from imbalanced-learn or skdiversity; a model or native Booster from
        XGBoost, LightGBM or CatBoost; or a registered type. It may be wrapped in a
        Pipeline, a fitted search, FrozenEstimator, a threshold, CalibratedClassifierCV
        or TransformedTargetRegressor. A list may contain models or (name, model) pairs.

    Returns
    -------
    Members
        The members, with their preprocessing, weights and combination rule.

    References
    ----------
    $kuncheva

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import AdaBoostClassifier
    >>> from skdiversity.members import get_members
    >>> get_members(AdaBoostClassifier(n_estimators=5).fit(*load_iris(return_X_y=True)))
    <Members: 5 members, 3 classes, rule 'weighted_vote'>
    """
    if isinstance(estimator, Members):
        return estimator
    layers, ensemble = peel(estimator)
    check_is_ensemble(ensemble)
    reader = custom_reader(ensemble)
    members = reader(ensemble) if reader else adapter_of(ensemble).members()
    if not isinstance(members, Members):
        raise TypeError(
            f"The adapter for {type(ensemble).__name__} returned "
            f"{type(members).__name__}. It must return skdiversity.members.Members."
        )
    if not layers:
        return members
    steps = transformers(unwrap(estimator)[0]) + members.steps
    return replace(members, steps=steps, wrappers=describe(layers, ensemble, members))
