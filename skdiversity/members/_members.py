"""One description of any ensemble: its members, and how they are fed and combined."""

from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing

from skdiversity._core.labels import as_classes, code_dtype
from skdiversity._core.memory import check_fits, row_slices
from skdiversity._core.parallel import run_jobs
from skdiversity._core.storage import Versioned
from skdiversity._core.validation import (
    as_rows,
    as_tree_input,
    check_columns,
    count_rows,
    take_rows,
)
from skdiversity._predictions import (
    VOTE_RULES,
    WEIGHTED_RULES,
    check_rule,
    combine_probas,
    vote_shares,
)
from skdiversity.members._cut import combines_itself, cut_parent, without_drawn_rows
from skdiversity.members._outputs import member_codes, member_probas, to_codes
from skdiversity.members._trees import PackedTrees, are_trees

_BATCH_CELLS = 2**25


@dataclass(eq=False, repr=False)
class Members(Versioned):
    """The fitted members of an ensemble, and how they are fed and combined.

    :func:`get_members` returns one for any supported ensemble. Build one yourself
    only to describe a new type to :func:`register_ensemble`. Treat it as read-only.

    Parameters
    ----------
    estimators : list of fitted classifiers
        The members.
    classes : array-like of shape (n_classes,)
        The ensemble's labels.
    encoded : bool or list of bool, default=False
        Whether the members (or each one) learnt positions in `classes`, not labels.
    rule : str, default="plurality"
        The ensemble's rule, as in :func:`combine`.
    weights : array-like of shape (n_members,), default=None
        The members' weights under that rule.
    features : list of arrays of int, default=None
        The positions of the columns that each member reads.
    names : list of str, default=None
        The members' names; by default their positions.
    as_array : bool, default=False
        Whether the members learnt from a plain array, even if X was a frame.
    allow_nan : bool, default=True
        Whether to let NaN through to members that read plain arrays.
    n_features : int, default=None
        The width of the members' input, if it is to be checked.
    feature_names : ndarray of str, default=None
        Its column names, if they are to be checked.
    steps : list of (str, transformer), default=[]
        Fitted preprocessing that comes before the members.
    genotypes : ndarray of shape (n_members, n_genes), default=None
        The members' hyperparameters, scaled to [0, 1].
    boosting : {"SAMME", "arc-x4"}, default=None
        The algorithm, if the members were boosted.
    parent : estimator, default=None
        The scikit-learn ensemble that holds exactly these members, if any.
    positions : ndarray of shape (n_members,), default=None
        Set by :meth:`take`: each member's position in the original pool.
    counts : ndarray of shape (n_members,), default=None
        Set by :meth:`take`: how many times each member takes part.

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

    def __post_init__(self) -> None:
        self.estimators = list(self.estimators)
        size = len(self.estimators)
        if size == 0:
            raise ValueError("The ensemble has no members. Pass at least two models.")
        self.classes = as_classes(self.classes, "classes")
        self.weights = check_rule(self.rule, self.weights, size)
        if np.ndim(self.encoded) == 0:
            self.encoded = [bool(self.encoded)] * size
        if self.positions is None:
            self.positions, self.counts = np.arange(size), np.ones(size, dtype=np.intp)
        if self.names is None:
            self.names = [str(position) for position in self.positions]
        for name in ("encoded", "features", "names", "genotypes"):
            if (values := getattr(self, name)) is not None and len(values) != size:
                raise ValueError(
                    f"{name} has {len(values)} entries for {size} members. "
                    "Pass one per member."
                )

    def __len__(self) -> int:
        return len(self.estimators)

    def __repr__(self) -> str:
        return (
            f"<Members: {len(self)} members, {len(self.classes)} classes, "
            f"rule {self.rule!r}>"
        )

    @property
    def has_proba(self) -> bool:
        """Whether every member has ``predict_proba``."""
        return all(hasattr(member, "predict_proba") for member in self.estimators)

    @property
    def needs_proba(self) -> bool:
        """Whether the rule combines probabilities rather than votes."""
        return self.rule not in VOTE_RULES

    @property
    def total_weights(self) -> np.ndarray:
        """Each member's weight, times the number of times that it takes part."""
        return self.counts * (1.0 if self.weights is None else self.weights)

    def take(self, indices: ArrayLike) -> "Members":
        """Return the members at ``indices``, with no trace of the others.

        Parameters
        ----------
        indices : array-like of int
            Positions among these members. One that is given twice counts double.

        Returns
        -------
        Members
            The chosen members, in order of first mention.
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
            return None if values is None else _safe_indexing(values, kept)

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
        )

    def _cut_parent(self, counts: np.ndarray) -> Any:
        if self.parent is None:
            return None
        # The parent lists its members in pool order, each as often as it counts.
        order = np.argsort(self.positions)
        first_slot = np.cumsum(self.counts[order]) - self.counts[order]
        return cut_parent(self.parent, np.repeat(first_slot, counts[order]))

    def with_rule(self, rule: str) -> "Members":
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
        if rule == self.rule and not hasattr(self.parent, "final_estimator_"):
            return self
        weights = self.weights if rule in WEIGHTED_RULES else None
        if rule == "weighted_vote" and weights is None:
            weights = np.ones(len(self))
        return replace(self, rule=rule, weights=weights, parent=None)

    def predict_members(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Predict with each member.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows, as the ensemble takes them.
        n_jobs : int, default=None
            Number of joblib workers.

        Returns
        -------
        ndarray of shape (n_samples, n_members)
            Labels.
        """
        codes = self.predict_codes(X, n_jobs=n_jobs)
        check_fits(codes.shape, self.classes.itemsize, *_TOO_BIG)
        return self.classes.take(codes.T).T

    def predict_codes(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Predict with each member, in the least memory.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows, as the ensemble takes them.
        n_jobs : int, default=None
            Number of joblib workers.

        Returns
        -------
        ndarray of shape (n_samples, n_members)
            Positions in `classes`.
        """
        return self._codes(self._prepare(X), n_jobs)

    def predict_members_proba(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Predict probabilities with each member.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows, as the ensemble takes them.
        n_jobs : int, default=None
            Number of joblib workers.

        Returns
        -------
        ndarray of shape (n_samples, n_members, n_classes)
            The last axis follows `classes`.
        """
        return self._probas(self._prepare(X), n_jobs)

    def predict_proba(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Predict the ensemble's probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows, as the ensemble takes them.
        n_jobs : int, default=None
            Number of joblib workers.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities, or shares of the vote.
        """
        if combines_itself(self.parent):
            return self.parent.predict_proba(self._for_parent(X))
        X = self._prepare(X)
        # Summing in pool order makes rounding, and so ties, the parent's own.
        order = self.positions.argsort()
        order = order.repeat(self.counts[order])
        weights = np.ones(len(order)) if self.weights is None else self.weights[order]
        votes = self.rule in VOTE_RULES
        if (trees := self._trees_for(X)) and (votes or self.rule == "mean"):
            return trees.average(X, order, weights, votes=votes, n_jobs=n_jobs)
        n_rows, n_classes = count_rows(X), len(self.classes)
        if votes:
            return vote_shares(self._codes(X, n_jobs)[:, order], n_classes, weights)
        batches = row_slices(max(n_rows, 1), len(order) * n_classes, _BATCH_CELLS)
        parts = []
        for batch in batches:
            rows = X if len(batches) == 1 else take_rows(X, batch)
            probas = self._probas(rows, n_jobs)[:, order]
            parts.append(combine_probas(probas, self.rule, weights))
        return np.concatenate(parts)

    def predict(self, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
        """Predict with the ensemble.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows, as the ensemble takes them.
        n_jobs : int, default=None
            Number of joblib workers.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels; a tie goes to the first of `classes`.
        """
        if combines_itself(self.parent):
            return self.parent.predict(self._for_parent(X))
        return self.classes.take(self.predict_proba(X, n_jobs=n_jobs).argmax(axis=1))

    @property
    def _packed(self) -> PackedTrees | None:
        """The members as packed trees, if they are trees that read plain arrays."""
        if "_cached_trees" not in vars(self):
            trees = None
            if self.as_array and self.n_features and are_trees(self.estimators):
                columns = [self._columns(i) for i in range(len(self))]
                trees = PackedTrees(
                    self.estimators, self.features, columns, len(self.classes)
                )
            self._cached_trees = trees
        return self._cached_trees

    def _trees_for(self, X: Any) -> PackedTrees | None:
        return None if issparse(X) else self._packed

    def _columns(self, index: int) -> np.ndarray:
        """Return where each class of a member stands among the ensemble's."""
        learnt = np.asarray(self.estimators[index].classes_)
        return to_codes(learnt, self.classes, self.encoded[index], self.names[index])

    def _preprocess(self, X: Any) -> Any:
        for _, step in self.steps:
            X = step.transform(X)
        return as_rows(X) if X is None or issparse(X) else X

    def _for_parent(self, X: Any) -> Any:
        X = self._preprocess(X)
        if self.feature_names is not None:
            check_columns(X, self.feature_names, self.n_features)
        return X

    def _prepare(self, X: Any) -> Any:
        """Turn the user's X into the members' input, validating it once."""
        X, schema = self._preprocess(X), (self.feature_names, self.n_features)
        if not self.as_array:
            X = as_rows(X)
            checked = schema[0] is not None or schema[1] is not None
            return check_columns(X, *schema) if checked else X
        if self._packed:
            return as_tree_input(X, *schema, self.allow_nan)
        return check_columns(
            X,
            *schema,
            accept_sparse="csr",
            allow_nd=True,
            dtype=None,
            ensure_all_finite=not self.allow_nan,
        )

    def _codes(self, X: Any, n_jobs: int | None) -> np.ndarray:
        dtype = code_dtype(len(self.classes))
        check_fits((count_rows(X), len(self)), 2 * dtype.itemsize, *_TOO_BIG)
        if trees := self._trees_for(X):
            return trees.codes(X, n_jobs)
        job = partial(member_codes, X, self.classes)
        return np.stack(run_jobs(job, self._jobs(), n_jobs, prefer="threads")).T

    def _probas(self, X: Any, n_jobs: int | None) -> np.ndarray:
        if not self.has_proba:
            raise ValueError(
                "Not every member has predict_proba. Use their labels "
                "(predict_members, a label or oracle measure, a vote as the rule), or "
                "members that give probabilities."
            )
        shape = (count_rows(X), len(self), len(self.classes))
        trees = self._trees_for(X)
        check_fits(shape, 8 if trees else 16, *_TOO_BIG)
        if trees:
            return trees.probas(X, n_jobs)
        job = partial(member_probas, X, self.classes)
        return np.stack(run_jobs(job, self._jobs(), n_jobs, prefer="threads"), axis=1)

    def _jobs(self) -> list[tuple[Any, ...]]:
        features: Any = [None] * len(self) if self.features is None else self.features
        return list(
            zip(self.estimators, features, self.encoded, self.names, strict=True)
        )


_TOO_BIG = (
    "The table of the members' outputs",
    "Pass the rows in batches; a DiversityAccumulator adds batches up.",
)
