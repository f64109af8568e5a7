"""Compute the members' predictions and align them with the ensemble's classes."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from skdiversity._core.labels import code_dtype, encode
from skdiversity._core.memory import batches
from skdiversity._core.parallel import run_jobs
from skdiversity._core.validation import (
    as_rows,
    as_tree_input,
    check_columns,
    count_rows,
    take_rows,
)
from skdiversity._predictions import (
    VOTE_RULES,
    combine_probas,
    combine_values,
    vote_shares,
)
from skdiversity._sklearn_compat import safe_indexing
from skdiversity.tree._shared import PackedTrees, are_trees


def as_values(predicted: Any, *shape: int) -> np.ndarray:
    """Return floats of ``shape``, with one more axis if there are several outputs."""
    values = np.asarray(predicted, dtype=np.float64).reshape(*shape, -1)
    return values[..., 0] if values.shape[-1] == 1 else values


class Inputs(NamedTuple):
    """The preprocessing and validation that an ensemble applies to X."""

    steps: list[tuple[str, Any]]
    feature_names: np.ndarray | None
    n_features: int | None
    as_array: bool
    allow_nan: bool

    def for_ensemble(self, X: Any) -> Any:
        """Return X as the ensemble itself takes it."""
        X = self._preprocess(X)
        if self.feature_names is not None:
            check_columns(X, self.feature_names, self.n_features)
        return X

    def for_members(self, X: Any, *, trees: bool) -> Any:
        """Return X as the members take it, validated once for all of them."""
        X, schema = self._preprocess(X), (self.feature_names, self.n_features)
        if not self.as_array:
            X = as_rows(X)
            checked = schema[0] is not None or schema[1] is not None
            return check_columns(X, *schema) if checked else X
        if trees:
            return as_tree_input(X, *schema, self.allow_nan)
        return check_columns(
            X,
            *schema,
            accept_sparse="csr",
            allow_nd=True,
            dtype=None,
            ensure_all_finite=not self.allow_nan,
        )

    def _preprocess(self, X: Any) -> Any:
        for _, step in self.steps:
            X = step.transform(X)
        return as_rows(X) if X is None or issparse(X) else X


class Member(NamedTuple):
    """One member, with its feature subset and label encoding."""

    estimator: Any
    features: np.ndarray | None
    encoded: bool
    name: str
    classes: Any  # the ensemble's, or None for regression

    def own_columns(self, X: Any) -> Any:
        if self.features is None:
            return X
        X = np.asarray(X) if isinstance(X, list) else X
        return safe_indexing(X, self.features, axis=1)

    def class_codes(self) -> np.ndarray:
        """Return the index of each of the member's classes among the ensemble's."""
        if self.classes is None:  # a tree's outputs
            return np.arange(self.estimator.n_outputs_)
        return self._encode(np.asarray(self.estimator.classes_))

    def codes(self, X: Any) -> np.ndarray:
        predicted = np.asarray(self.estimator.predict(self.own_columns(X)))
        return self._encode(predicted.reshape(count_rows(X)))  # CatBoost's is a column

    def values(self, X: Any) -> np.ndarray:
        return as_values(self.estimator.predict(self.own_columns(X)), count_rows(X))

    def probas(self, X: Any) -> np.ndarray:
        aligned = np.zeros((count_rows(X), len(self.classes)))
        own = self.estimator.predict_proba(self.own_columns(X))
        aligned[:, self.class_codes()] = own
        return aligned

    def _encode(self, values: np.ndarray) -> np.ndarray:
        if not self.encoded:
            return encode(values, self.classes, f"The output of member {self.name}")
        n = len(self.classes)
        if values.dtype.kind not in "biuf" or not 0 <= values.min() <= values.max() < n:
            raise ValueError(
                f"Member {self.name} should predict indices into {n} classes, but "
                f"predicted {np.unique(values)[:6]}. If it was fitted on the original "
                "labels, pass encoded=False to Members."
            )
        return values.astype(code_dtype(n))


class Outputs:
    """Predict with all members: trees in one kernel, and other models one by one."""

    def __init__(self, members: list[Member], inputs: Inputs, width: int) -> None:
        self.members, self.width = members, width  # classes, or outputs
        self.packed = None
        trees = [member.estimator for member in members]
        if inputs.as_array and inputs.n_features and are_trees(trees):
            features = [member.features for member in members]
            columns = [member.class_codes() for member in members]
            if members[0].classes is None:
                self.width = len(columns[0])
            self.packed = PackedTrees(trees, features, columns, self.width)

    def codes(self, X: Any, n_jobs: int | None) -> np.ndarray:
        if self.packed and not issparse(X):
            return self.packed.codes(X, n_jobs)
        return np.stack(self._ask_each(Member.codes, X, n_jobs)).T

    def values(self, X: Any, n_jobs: int | None) -> np.ndarray:
        if self.packed and not issparse(X):
            return as_values(self.packed.probas(X, n_jobs), len(X), len(self.members))
        each = self._ask_each(Member.values, X, n_jobs)
        for member, own in zip(self.members, each, strict=True):
            if own.shape != each[0].shape:
                raise ValueError(
                    f"Members {self.members[0].name} and {member.name} predict "
                    f"different numbers of outputs: shapes {each[0].shape} and "
                    f"{own.shape}. Fit them on the same columns of y."
                )
        return np.stack(each, axis=1)

    def probas(self, X: Any, n_jobs: int | None) -> np.ndarray:
        if self.packed and not issparse(X):
            return self.packed.probas(X, n_jobs)
        if not all(hasattr(m.estimator, "predict_proba") for m in self.members):
            raise ValueError(
                "Not every member has predict_proba. Use their predicted labels "
                "instead (predict_members, a label or oracle measure, or a voting "
                "rule), or use members that predict probabilities."
            )
        return np.stack(self._ask_each(Member.probas, X, n_jobs), axis=1)

    def combine(
        self,
        X: Any,
        order: np.ndarray,
        rule: str,
        weights: np.ndarray,
        n_jobs: int | None,
    ) -> np.ndarray:
        """Return the combined probabilities or values of the members in ``order``."""
        votes = rule in VOTE_RULES
        if self.packed and not issparse(X) and (votes or rule == "mean"):
            return self.packed.average(X, order, weights, votes=votes, n_jobs=n_jobs)
        if votes:
            return vote_shares(self.codes(X, n_jobs)[:, order], self.width, weights)
        parts = batches(count_rows(X), 8 * len(order) * self.width)
        blocks = (take_rows(X, part) for part in parts) if len(parts) > 1 else [X]
        regression = self.members[0].classes is None
        read = self.values if regression else self.probas
        merge = combine_values if regression else combine_probas
        return np.concatenate(
            [merge(read(block, n_jobs)[:, order], rule, weights) for block in blocks]
        )

    def _ask_each(self, method: Callable[..., Any], X: Any, n_jobs: int | None) -> Any:
        return run_jobs(partial(method, X=X), self.members, n_jobs, prefer="threads")


class RoundOutputs(Outputs):
    """Predict with all rounds of a gradient booster at once, using its own threads."""

    def __init__(self, members: list[Member], booster: Any, width: int) -> None:
        self.members, self.width, self.packed = members, width, None
        self.booster, self.rounds = booster, [member.estimator for member in members]

    def codes(self, X: Any, n_jobs: int | None) -> np.ndarray:
        return self.booster.votes(X, self.rounds)

    def values(self, X: Any, n_jobs: int | None) -> np.ndarray:
        added = self.booster.contributions(X, self.rounds)
        return added[..., 0] if self.width == 1 else added

    def probas(self, X: Any, n_jobs: int | None) -> np.ndarray:
        return self.booster.probas(X, self.rounds)
