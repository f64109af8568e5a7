"""Base classes of the selectors, for both classification and regression."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.ensemble import BaggingRegressor, RandomForestClassifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import RegressorTags, Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter

from skdiversity._core.fitting import atomic, is_frozen, metadata_router, seeded_clone
from skdiversity._core.parallel import draw_seeds
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import (
    check_n_members,
    check_option,
    check_real,
    is_auto,
)
from skdiversity._predictions import RULES, VALUE_RULES
from skdiversity.members import Members
from skdiversity.members._shared import (
    check_is_ensemble,
    inherit_input_tags,
    refitting,
    regresses,
    thawed,
    unwrap,
)
from skdiversity.selection._docs import with_shared_docs
from skdiversity.selection._fit_pool import (
    check_fit_rows,
    check_validation,
    fit_pool,
    planned_size,
)
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._scores import (
    Candidate,
    answering,
    metrics_on,
    warn_if_class_lost,
    warn_if_much_worse,
)
from skdiversity.selection._size import (
    choose_n_members,
    ladder,
    path_sizes,
    without_outliers,
)
from skdiversity.selection._transform import EnsembleTransformerMixin, are_unchanged

Pruner = TypeVar("Pruner", bound="BasePruner")
Selector = TypeVar("Selector", bound="BaseSelector")


class BasePruner(EnsembleTransformerMixin, BaseEstimator):
    """Base class of the estimators that shrink a pool. Subclasses implement ``fit``."""

    size_search_: dict[str, Any]
    estimator: Any
    n_members: Any
    scoring: Any = None
    tolerance: float
    validation: Any
    combiner: str
    memory: Any
    n_jobs: int | None
    random_state: Any
    verbose: int

    def _pool(self) -> Any:
        if self.estimator is None:
            return RandomForestClassifier(n_jobs=self.n_jobs)
        return self.estimator

    def _fit_pool(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        X_val: Any,
        y_val: Any,
        sample_weight_val: Any,
        metadata: dict[str, Any],
        *,
        hold_back: bool,
        auto_validation: Any = "auto",
        min_size: int = 1,
        refits: bool = True,
    ) -> FittedPool:
        """Check the input and the shared settings, and fit the pool unless frozen."""
        pool = self._pool()
        check_is_ensemble(unwrap(pool, fitted=is_frozen(pool))[1])
        rows = check_fit_rows(self, X, y, sample_weight, groups, metadata)
        validation = check_validation(self, X_val, y_val, sample_weight_val)
        pool_seed, seed = draw_seeds(self.random_state, 2)
        check_real(self.tolerance, "tolerance", 0, 1)
        if regression := is_regressor(self):
            check_option(
                self.combiner, "combiner for regressors", ("auto", *VALUE_RULES)
            )
            check_option(self.output, "output for regressors", ("auto",))
        else:
            check_option(self.combiner, "combiner", ("auto", *RULES))
            check_option(self.output, "output", ("auto", "proba", "label"))
        is_fixed = not (is_auto(self.n_members, "n_members") or self.n_members is None)
        if is_fixed and (planned := planned_size(pool) or 0) > 1:
            check_n_members(self.n_members, planned, min_size)
        if not is_frozen(pool):
            if self.scoring is not None:  # fail before the slow fit
                metrics_on(
                    rows, self.scoring, None if regression else np.unique(rows.y)
                )
            pool = seeded_clone(pool, None if self.random_state is None else pool_seed)
            self._say(f"Fitting the pool, {type(pool).__name__}")
        fitted = fit_pool(
            pool,
            rows,
            auto_validation if validation == "auto" else validation,
            hold_back=hold_back,
            seed=seed,
            memory=self.memory,
            refits=refits,
            has_scoring=self.scoring is not None,
        )
        if self.combiner == "auto":
            return fitted
        members = fitted.members.with_rule(self.combiner)
        return replace(fitted, members=fitted.refit(members))

    def _keep(self, pool: FittedPool, indices: np.ndarray, members: Members) -> None:
        """End a fit: check any wrapper, and set the fitted attributes."""
        warn_if_class_lost(pool, members, self.tolerance, self.n_jobs)
        self._store(pool, indices, members)

    def _store(self, pool: FittedPool, indices: np.ndarray, members: Members) -> None:
        if self.output == "proba" and not members.has_proba:
            raise ValueError(
                "output='proba' needs predict_proba from every member. Use "
                "output='label'."
            )
        if members.steps:  # The user may later refit the steps of a frozen Pipeline.
            members = replace(members, steps=copy.deepcopy(members.steps))
        self._adopt(members)
        self._cached_unchanged = are_unchanged(pool.members, members)
        self.selected_ = np.array(list(dict.fromkeys(indices.tolist())), dtype=np.intp)
        self.weights_ = members.total_weights
        self.pool_size_ = len(pool.members)
        self._say(f"Kept {len(members)} of {self.pool_size_} members")

    def _fit_like(
        self: Pruner, rows: Rows, seed: int, *, thaw: bool, **params: Any
    ) -> Pruner:
        """Fit a copy of this selector; ``thaw`` refits its frozen models too."""
        twin = self._unfitted_copy()
        params = {"n_members": self.n_members, "verbose": 0} | params
        if self.random_state is not None and not isinstance(self.random_state, int):
            params["random_state"] = seed
        if not isinstance(self.validation, str | float):  # it splits other data
            params["validation"] = "auto"
        twin.__dict__.update(params)
        with refitting(thaw):
            twin.estimator = thawed(self.estimator) if thaw else self.estimator
            data = rows.X, rows.y, rows.weights
            return twin.fit(*data, groups=rows.groups, **rows.metadata)

    def _unfitted_copy(self: Pruner) -> Pruner:
        """Return an unfitted copy for ``fit_path``, which shares the parameters."""
        draft = copy.copy(self)
        for name in ("_learnt", "_members", *vars(self).get("_learnt", ())):
            draft.__dict__.pop(name, None)
        draft.n_members = 1.0
        return draft

    def _copy_keeping(
        self: Pruner, size: int, pool: FittedPool, indices: np.ndarray, members: Members
    ) -> Pruner:
        """Return a copy that is as if fitted with ``n_members=size``."""
        fitted = copy.copy(self)
        fitted.n_members = size
        fitted._store(pool, indices, members)
        fitted._learnt = sorted(name for name in vars(fitted) if name.endswith("_"))
        return fitted

    def _say(self, message: str) -> None:
        if self.verbose:
            print(f"[{type(self).__name__}] {message}", flush=True)

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor.

        The `scoring` parameter does not affect this method.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Test samples.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            True class labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights.

        Returns
        -------
        float
            The score.
        """
        predicted = self.predict(X)
        metric = r2_score if self._members.is_regression else accuracy_score
        return metric(y, predicted, sample_weight=sample_weight)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata from ``fit`` to the pool and the splitter.

        Returns
        -------
        MetadataRouter
            See :ref:`routing`.
        """
        return metadata_router(
            self, estimator=(self._pool(), "fit"), splitter=(self.validation, "split")
        )

    def __sklearn_tags__(self) -> Tags:
        pool = self._pool()
        inner = pool if isinstance(pool, list | tuple) else [pool]
        tags = inherit_input_tags(super().__sklearn_tags__(), inner)
        tags.transformer_tags.preserves_dtype = []
        if regresses(pool):
            tags.estimator_type, tags.classifier_tags = "regressor", None
            tags.regressor_tags = RegressorTags()
            core = unwrap(pool, fitted=False)[1]
            # Bagging takes several outputs, though its tags do not say so.
            tags.target_tags.multi_output = (
                is_frozen(pool)
                or isinstance(core, BaggingRegressor)
                or get_tags(core).target_tags.multi_output
            )
        return tags


class BaseSelector(BasePruner):
    """Base class of the selectors: ``_choose`` selects, and ``_refiner`` refits."""

    def _check_method(self) -> int:
        """Validate the subclass's parameters, and return the minimum size."""
        raise NotImplementedError

    def _choose(self, pool: FittedPool, sizes: list[Any]) -> Iterator[np.ndarray]:
        """Yield the positions chosen for each of the ascending sizes, or for [None]."""
        raise NotImplementedError

    def _refiner(self, pool: FittedPool) -> Callable[[np.ndarray], Members]:
        """Return a function that builds an ensemble from the members' indices."""
        return pool.members.take

    def _imitates(self, pool: FittedPool) -> bool:
        """Tell whether the kept rounds are fitted to the booster's predictions."""
        return False

    def _positions(
        self, pool: FittedPool, sizes: list[Any], refine: Any
    ) -> Iterator[np.ndarray]:
        """Yield as ``_choose`` does, for a search that works with the refiner."""
        return self._choose(pool, sizes)

    @atomic
    @with_shared_docs
    def fit(
        self: Selector,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        **metadata: Any,
    ) -> Selector:
        """Fit the pool, unless it is frozen, and select from its members.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Training data, passed to the pool unchanged.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Class labels or regression targets.
        $fit_arguments

        Returns
        -------
        self
            The fitted selector.
        """
        least, size = self._check_method(), self.n_members
        data = X, y, sample_weight, groups, X_val, y_val, sample_weight_val, metadata
        pool = self._fit_pool(*data, hold_back=isinstance(size, str), min_size=least)
        if not pool.members.booster:  # Per-round outputs cannot score an ensemble.
            pool = replace(pool, outputs=pool.predict(self.n_jobs, compares=False))
        everyone = np.arange(len(pool.members))
        if pool.needs_stand_in:
            twin = self._fit_like(pool.training, pool.seed, thaw=True)
            self.size_search_, size = twin.size_search_, twin._members.counts.sum()
            kept = Candidate(everyone, pool.members.take(everyone))
            if size < min(twin.pool_size_, len(everyone)):
                kept = next(self._candidates(pool, [int(size)]))
            self._keep(pool, *kept)
            return self
        if pool.held_back is None:
            size = None if size is None else check_n_members(size, len(everyone), least)
            kept = next(self._candidates(pool, [size]))
            settings = self.scoring, self.tolerance, self.n_jobs
            warn_if_much_worse(pool, kept, *settings, imitates=self._imitates(pool))
            self._keep(pool, *kept)
            return self
        sizes = ladder(len(everyone), least)
        chosen, self.size_search_ = choose_n_members(
            sizes,
            self._candidates(without_outliers(pool, self.scoring), sizes),
            pool.members,
            pool.held_back,
            tolerance=self.tolerance,
            scoring=self.scoring,
            n_jobs=self.n_jobs,
            say=self._say,
            answer=answering(
                pool, pool.held_back.X, pool.held_back_outputs, self.n_jobs
            ),
        )
        if pool.redrawn:  # The scores were computed on synthetic targets.
            found = self.size_search_.items()
            self.size_search_ = {
                k: v if k == "n_members" else v * np.nan for k, v in found
            }
        self._keep(pool, *(chosen or (everyone, pool.members.take(everyone))))
        return self

    @with_shared_docs
    def fit_path(
        self: Selector,
        X: Any,
        y: ArrayLike,
        sizes: Sequence[float],
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        **metadata: Any,
    ) -> dict[int, Selector]:
        """Fit the pool once, and return a fitted copy of the selector for each size.

        This selector is not modified, and its own `n_members` is ignored. The copies do
        not warn about a drop in score, since a path is meant for comparing sizes.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Training data, passed to the pool unchanged.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Class labels or regression targets.
        sizes : list of int or float
            The sizes, as numbers of members or as fractions of the pool.
        $fit_arguments

        Returns
        -------
        dict of int to selector
            The fitted selectors, keyed by size in ascending order. Sizes larger than
            the pool are omitted, as is size 1 for a method that compares members.
        """
        draft = self._unfitted_copy()
        least = draft._check_method()
        path_sizes(sizes, 2)  # refuses a bad list before the pool is fitted
        data = X, y, sample_weight, groups, X_val, y_val, sample_weight_val, metadata
        pool = draft._fit_pool(*data, hold_back=False)
        counts = path_sizes(sizes, len(pool.members), least)
        # With no counts, zip never starts the search.
        path = zip(counts, draft._candidates(pool, counts), strict=False)
        return {size: draft._copy_keeping(size, pool, *kept) for size, kept in path}

    def _candidates(self, pool: FittedPool, sizes: list[Any]) -> Iterator[Candidate]:
        refine = self._refiner(pool)
        for indices in self._positions(pool, sizes, refine):
            yield Candidate(indices, pool.refit(refine(indices)))
