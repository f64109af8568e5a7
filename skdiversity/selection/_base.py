"""What all selectors share: the pool, the rows, the size, and the fitted result."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_memory

from skdiversity._core.fitting import atomic, fit_weighted, is_frozen, seeded_clone
from skdiversity._core.parallel import draw_seeds
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import (
    check_fit_input,
    check_held_out,
    check_n_members,
    check_option,
    check_real,
    check_weights,
)
from skdiversity._predictions import RULES
from skdiversity.members import Members
from skdiversity.members._adapters import (
    check_is_ensemble,
    selects_on_training_rows,
    unwrap,
)
from skdiversity.members._mixin import EnsembleMixin, inherit_input_tags
from skdiversity.selection._task import (
    HOLD_OUT,
    PoolFitter,
    Task,
    check_validation,
    learns_nothing,
    make_task,
    planned_size,
)

Selector = TypeVar("Selector", bound="BaseSelector")
Candidate = tuple[np.ndarray, Members]


class BaseSelector(EnsembleMixin, TransformerMixin, BaseEstimator):
    """Fit a pool, and keep what a subclass's ``_candidates`` makes of it."""

    estimator: Any
    n_members: Any
    tolerance: float
    validation: Any
    combiner: str
    output: str
    memory: Any
    n_jobs: int | None
    random_state: Any
    verbose: int

    # What a subclass may change.
    _has_own_size = False  # whether n_members=None is allowed

    def _candidates(
        self, task: Task, sizes: Sequence[int | None]
    ) -> Iterator[Candidate]:
        """Yield the pool indices and the ensemble for each of the ascending sizes."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        """Refuse bad values of the subclass's own parameters, before any fitting."""

    def _min_size(self) -> int:
        return 1

    def _is_nested(self) -> bool:
        """Tell whether each size extends the last, so that trying all is cheap."""
        return True

    def _auto_validation(self, pool: Any) -> Any:
        return "train" if selects_on_training_rows(pool) else HOLD_OUT

    @atomic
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
    ) -> Selector:
        """Fit the pool, unless it is frozen, and choose among its members.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows, which the pool receives as they are.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, for both fitting and selecting.
        groups : array-like of shape (n_samples,), default=None
            Groups of rows that a hold-out must keep together.
        X_val : array-like, sparse matrix or frame, default=None
            Rows to select on, in place of `validation`.
        y_val : array-like, default=None
            Their labels.
        sample_weight_val : array-like, default=None
            Their weights.

        Returns
        -------
        self
            This selector.
        """
        rows = self._check_rows(X, y, sample_weight, groups)
        held_out = self._check_held_out(X_val, y_val, sample_weight_val)
        self._prune(self._make_task(rows, held_out))
        return self

    def _check_rows(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Rows:
        X, y, weights = check_fit_input(self, X, y, sample_weight)
        if groups is not None and (groups := np.asarray(groups)).shape != y.shape:
            raise ValueError(
                f"groups has shape {groups.shape}, expected {y.shape}. Pass one a row."
            )
        return Rows(X, y, weights, groups)

    def _check_held_out(self, X_val: Any, y_val: Any, weights: Any) -> Rows | None:
        if X_val is None and y_val is None and weights is None:
            return None
        X_val, y_val = check_held_out(self, X_val, y_val)
        if not (isinstance(self.validation, str) and self.validation == "auto"):
            raise ValueError(
                f"X_val and validation={self.validation!r} both say which rows select. "
                "Drop X_val, or leave validation='auto'."
            )
        return Rows(
            X_val, y_val, check_weights(weights, len(y_val), "sample_weight_val")
        )

    def _make_task(
        self,
        rows: Rows,
        held_out: Rows | None = None,
        fit_pool: PoolFitter | None = None,
    ) -> Task:
        pool_seed, seed = draw_seeds(self.random_state, 2)
        pool = self._pool()
        self._check_shared_settings(pool)
        self._check_settings()
        validation = self.validation if held_out is None else held_out
        if isinstance(validation, str) and validation == "auto":
            validation = (
                "train" if learns_nothing(pool) else self._auto_validation(pool)
            )
        if not is_frozen(pool):
            pool = seeded_clone(pool, None if self.random_state is None else pool_seed)
            self._say(f"Fitting the pool, {type(pool).__name__}")
        return make_task(
            pool,
            rows,
            validation,
            judged=self._sizes_itself(),
            seed=seed,
            fit_pool=fit_pool or check_memory(self.memory).cache(fit_weighted),
        )

    def _pool(self) -> Any:
        if self.estimator is None:
            return RandomForestClassifier(n_jobs=self.n_jobs)
        return self.estimator

    def _check_shared_settings(self, pool: Any) -> None:
        ensemble = unwrap(pool, fitted=is_frozen(pool))[1]
        check_is_ensemble(ensemble)
        check_validation(self.validation)
        check_real(self.tolerance, "tolerance", 0, 1)
        check_option(self.combiner, "combiner", ("auto", *RULES))
        check_option(self.output, "output", ("auto", "proba", "label"))
        if isinstance(self.n_members, str):
            check_option(self.n_members, "n_members", ("auto",))
        elif (planned := planned_size(pool)) is not None and planned > 1:
            self._size(planned)

    def _combined(self, pool: Members) -> Members:
        return pool if self.combiner == "auto" else pool.with_rule(self.combiner)

    def _sizes_itself(self) -> bool:
        return isinstance(self.n_members, str)

    def _size(self, pool_size: int) -> int | None:
        if self.n_members is None and self._has_own_size:
            return None
        return check_n_members(self.n_members, pool_size, self._min_size())

    def _prune(self, task: Task) -> None:
        if task.judging is not None:
            candidate = self._smallest_within_tolerance(task, task.judging)
        else:
            candidate = next(self._candidates(task, [self._size(len(task.pool))]))
        self._keep(task, candidate)

    def _keep(self, task: Task, candidate: Candidate) -> None:
        """Set the fitted attributes."""
        indices, members = candidate
        if members.steps:  # The user may refit a frozen Pipeline, steps and all.
            members = replace(members, steps=copy.deepcopy(members.steps))
        self._adopt(members)
        self.selected_ = np.array(list(dict.fromkeys(indices.tolist())), dtype=np.intp)
        self.weights_ = members.total_weights
        self.pool_size_ = len(task.pool)
        if self.output == "proba" and not members.has_proba:
            raise ValueError(
                "output='proba' needs predict_proba from every member. Use 'label'."
            )
        self._say(f"Kept {len(members)} of {len(task.pool)} members")

    def _smallest_within_tolerance(self, task: Task, judging: Rows) -> Candidate:
        def accuracy(members: Members) -> float:
            predicted = members.predict(judging.X, n_jobs=self.n_jobs)
            return accuracy_score(judging.y, predicted, sample_weight=judging.weights)

        pool = self._combined(task.pool)
        pool_score = accuracy(pool)
        sizes = list(self._ladder(len(pool)))
        scores: list[float] = []
        best: tuple[int, Candidate] | None = None
        # The first size to pass is often just lucky, so it must hold up to twice that.
        for size, candidate in zip(sizes, self._candidates(task, sizes), strict=False):
            scores.append(accuracy(candidate[1]))
            self._say(f"{size} members: {scores[-1]:.4f} against {pool_score:.4f}")
            passes = scores[-1] >= pool_score - self.tolerance - 1e-12
            best = (best or (size, candidate)) if passes else None
            if best and size >= 2 * best[0]:
                break
        self.size_search_ = {
            "n_members": np.array(sizes[: len(scores)]),
            "accuracy": np.array(scores),
            "pool_accuracy": pool_score,
        }
        everyone = np.arange(len(pool))
        return best[1] if best else (everyone, pool.take(everyone))

    def _ladder(self, pool_size: int) -> Iterator[int]:
        size = self._min_size()
        while size < pool_size:
            yield size
            size += 1 if self._is_nested() else max(1, size // 5)

    def _say(self, message: str) -> None:
        if self.verbose:
            print(f"[{type(self).__name__}] {message}", flush=True)

    def transform(self, X: Any) -> np.ndarray:
        """Return the kept members' outputs, as features for a later step.

        On the rows that the members learnt from, these are too good. Freeze a pool
        that was fitted on other rows, or stack, as the manual's pitfalls page shows.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows to transform.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            Each member's probabilities in turn (with two classes, only the second's),
            or each member's label as its position in ``classes_``.
        """
        members = self._members_for(X)
        if not self._gives_probas():
            return members.predict_codes(X, n_jobs=self.n_jobs).astype(np.float64)
        probas = members.predict_members_proba(X, n_jobs=self.n_jobs)
        return probas[:, :, self._output_classes()].reshape(len(probas), -1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns of :meth:`transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked against the columns seen in ``fit``.

        Returns
        -------
        ndarray of str
            ``<selector>_<member>_<class>`` for probabilities, and
            ``<selector>_<member>`` for labels.
        """
        members = self.__skdiversity_members__()
        if input_features is not None and hasattr(self, "n_features_in_"):
            OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        names = [f"{type(self).__name__.lower()}_{name}" for name in members.names]
        if self._gives_probas():
            classes = self.classes_[self._output_classes()]
            names = [f"{name}_{label}" for name in names for label in classes]
        return np.array(names, dtype=object)

    def _gives_probas(self) -> bool:
        return self.output != "label" and self._members.has_proba

    def _output_classes(self) -> slice:
        return slice(1 if len(self.classes_) == 2 else 0, None)

    def __sklearn_tags__(self) -> Tags:
        pool = self._pool()
        inner = pool if isinstance(pool, list | tuple) else [pool]
        tags = inherit_input_tags(super().__sklearn_tags__(), inner)
        tags.transformer_tags.preserves_dtype = []
        return tags
