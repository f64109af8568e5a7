"""The estimator that distils a pool of trees into a small stock forest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skdiversity._core.fitting import atomic
from skdiversity._core.labels import encode
from skdiversity._core.memory import check_fits
from skdiversity._core.validation import (
    as_rows,
    check_columns,
    check_option,
    check_real,
    count_rows,
)
from skdiversity.compression._augmentation import Augmented, augment
from skdiversity.compression._distillation import bin_rows, distil
from skdiversity.members import Members
from skdiversity.members._rebuild import (
    build_forest,
    check_rebuildable,
    find_leaves,
    leaf_sizes,
)
from skdiversity.selection._base import BaseSelector, Candidate
from skdiversity.selection._docs import with_shared_docs
from skdiversity.selection._evidence import Evidence
from skdiversity.selection._select import iter_selections
from skdiversity.selection._subset import gather_evidence
from skdiversity.selection._task import Task

# Sparse rows up to this width are treated as dense ones.
_NARROW = 256
_MIN_COVERAGE = 0.9
_ROWS_TO_FILL_A_LEAF = 50
# The share of a synthetic row's target that comes from the real rows around it.
_INHERITED = 0.5
_INHERITED_LABELS = 0.8
_SELECTING_ROWS = 2000
_SELECTING_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class _TaskWithUnlabeled(Task):
    unlabeled: Any


class _Distilled(Candidate):
    """A candidate that remembers how its trees were made."""

    regrown: bool
    contrast: float


@with_shared_docs
class ForestCompressor(BaseSelector):
    """Distil a pool of trees into a small forest that keeps most of its accuracy.

    Some trees are selected, regrown within their own number of leaves so that each
    corrects the others, and their leaves are refitted jointly. They learn from
    ``fit``'s rows and from synthetic rows between neighbours. Every leaf holds valid
    probabilities, so :meth:`to_sklearn` gives a stock ``RandomForestClassifier``
    (or the pool itself, if every tree is kept). See :doc:`/compressor`.

    Parameters
    ----------
    estimator : ensemble of trees, default=None
        The pool: a random forest (by default, of 100 trees), ExtraTrees, or bagging
        or AdaBoost of decision trees; also at the end of a Pipeline. It is cloned and
        fitted. Wrap a fitted one in :class:`~sklearn.frozen.FrozenEstimator` to use it
        as it is, and fit on its training rows if you have them.
    n_members : int, float or "auto", default=0.1
        How many trees to keep, or what fraction of the pool.
    target : {"pool", "labels"}, default="pool"
        What the trees are fitted to. "pool" is the pool's probabilities (for AdaBoost,
        the softmax of its summed votes), and resists wrong labels. "labels" can beat a
        pool that underfits, such as one of small trees.
    regrow : "auto" or bool, default="auto"
        Whether to grow new splits. If False, the selected trees keep theirs, and only
        their leaves change. "auto" regrows if the rows fill the pool's leaves, as its
        training rows do, unless they are sparse with more than 256 columns.
    contrast : "auto" or float, default="auto"
        The trees aim at ``contrast * targets + (1 - contrast) / n_classes``. "auto" is
        1, or 0.25 where trees are too small to reach sharp targets and answer clearly
        better so. Set 1 if you need probabilities that are not flattened.
    $tolerance
    validation : {"auto", "train", "oob"}, float or splitter, default="auto"
        Which rows select the trees. "auto" and "train" hold nothing out, and select on
        synthetic rows (of a boosted pool, the first trees are taken). Rows that are
        held out from the pool still teach the kept trees.
    combiner : str, default="auto"
        The rule, as in :func:`~skdiversity.members.combine`, that gives the pool's
        probabilities; "auto" is its own. The kept trees are always averaged.
    $running

    Attributes
    ----------
    regrown_ : bool
        Whether the trees have new splits. If so, each has from its place in
        `selected_` only the limit on its leaves.
    contrast_ : float
        The contrast that was used. Below 1, the probabilities are as much flatter.
    $attributes

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skdiversity.compression import ForestCompressor
    >>> X, y = load_wine(return_X_y=True)
    >>> ForestCompressor(n_members=10, random_state=0).fit(X, y).to_sklearn()
    RandomForestClassifier(n_estimators=10)
    """

    def __init__(
        self,
        estimator: Any = None,
        n_members: float | str = 0.1,
        *,
        target: str = "pool",
        regrow: bool | str = "auto",
        contrast: float | str = "auto",
        tolerance: float = 0.01,
        validation: Any = "auto",
        combiner: str = "auto",
        output: str = "auto",
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_members = n_members
        self.target = target
        self.regrow = regrow
        self.contrast = contrast
        self.tolerance = tolerance
        self.validation = validation
        self.combiner = combiner
        self.output = output
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_unlabeled: Any = None,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> "ForestCompressor":
        """Fit the pool, unless it is frozen, and compress it.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows, which the pool receives as they are.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights, for both fitting and compressing. A row of weight zero plays
            no part in compressing.
        X_unlabeled : array-like, sparse matrix or frame, default=None
            More rows, with X's columns, on which the trees learn the pool's answers.
            Each weighs as much as an average row of X. A Pipeline around the
            compressor transforms them only with ``transform_input=["X_unlabeled"]``.
        groups : array-like of shape (n_samples,), default=None
            Groups of rows that a hold-out must keep together.
        X_val : array-like, sparse matrix or frame, default=None
            Rows to select on, in place of `validation`. They also teach the trees.
        y_val : array-like, default=None
            Their labels.
        sample_weight_val : array-like, default=None
            Their weights.

        Returns
        -------
        self
            This compressor.
        """
        rows = self._check_rows(X, y, sample_weight, groups)
        held_out = self._check_held_out(X_val, y_val, sample_weight_val)
        unlabeled = self._check_unlabeled(X_unlabeled)
        task = self._make_task(rows, held_out)
        self._prune(_TaskWithUnlabeled(**vars(task), unlabeled=unlabeled))
        return self

    def _check_unlabeled(self, X: Any) -> Any:
        if X is None or count_rows(X := as_rows(X)) == 0:
            return None
        schema = map(vars(self).get, ("feature_names_in_", "n_features_in_"))
        try:
            return check_columns(X, *schema)
        except ValueError as error:
            raise ValueError(f"X_unlabeled must have X's columns. {error}") from error

    def _check_settings(self) -> None:
        check_option(self.target, "target", ("pool", "labels"))
        self._fixed_contrast()
        if not isinstance(self.regrow, bool | np.bool_ | str) or (
            isinstance(self.regrow, str) and self.regrow != "auto"
        ):
            raise ValueError(
                f"regrow must be 'auto', True or False; got {self.regrow!r}."
            )

    def _fixed_contrast(self) -> float | None:
        if isinstance(self.contrast, str):
            check_option(self.contrast, "contrast", ("auto",))
            return None
        return check_real(self.contrast, "contrast", 0, 1, ends="(]")

    def _is_nested(self) -> bool:
        return False

    def _auto_validation(self, pool: Any) -> Any:
        return "train"

    def _candidates(
        self, task: Task, sizes: Sequence[int | None]
    ) -> Iterator[Candidate]:
        check_rebuildable(task.pool)
        pool = self._combined(task.pool)
        # The bare pool reads the arrays that come out of any preprocessing.
        bare = replace(pool, steps=[], feature_names=None, parent=None)
        X, weights, labels = _gather_rows(task)
        regrows = self._regrows(bare, X)
        self._say(f"Labelling synthetic rows around {X.shape[0]} real ones")
        rng = np.random.default_rng(task.seed)
        if self.target == "labels":
            known, inherited = labels, _INHERITED_LABELS
        else:
            known, inherited = None, _INHERITED if regrows else 0.0
        data = augment(bare, X, weights, known, inherited, rng, self.n_jobs)
        binned = bin_rows(bare, data) if regrows else None
        for indices in self._select(task, pool, bare, data, sizes):
            if self.target == "pool" and len(indices) == len(pool):
                yield indices, pool.take(indices)  # its own best likeness
                continue
            kept = replace(pool, parent=None).take(indices)
            self._say(f"Fitting {len(kept)} trees to {len(data)} rows")
            # A size gets the same trees whichever sizes came before it.
            rng = np.random.default_rng([task.seed, len(kept)])
            trees, contrast = distil(kept, data, binned, self._fixed_contrast(), rng)
            candidate = _Distilled((indices, build_forest(trees, kept)))
            candidate.regrown, candidate.contrast = regrows, contrast
            yield candidate

    def _select(
        self,
        task: Task,
        pool: Members,
        bare: Members,
        data: Augmented,
        sizes: Sequence[Any],
    ) -> Iterator[np.ndarray]:
        """Yield the trees to start from, by forward selection on the Brier score."""
        if task.selecting is not task.training or task.mask is not None:
            evidence = gather_evidence(task, pool, self.n_jobs)
            evidence = replace(evidence, rule="mean", member_weights=None)
        elif pool.boosting:  # its first trees were grown to complement one another
            return (np.arange(size) for size in sizes)
        else:
            evidence = _synthetic_evidence(bare, data)
        return iter_selections(evidence, sizes, search="forward", criterion="brier")

    def _keep(self, task: Task, candidate: Candidate) -> None:
        super()._keep(task, candidate)
        self.regrown_ = getattr(candidate, "regrown", False)
        self.contrast_ = getattr(candidate, "contrast", 1.0)

    def _regrows(self, pool: Members, X: Any) -> bool:
        if isinstance(self.regrow, str):
            return not sparse.issparse(X) and _coverage(pool, X) >= _MIN_COVERAGE
        if self.regrow and sparse.issparse(X):
            raise ValueError(
                f"regrow=True needs dense rows, and these are sparse with more than "
                f"{_NARROW} columns. Pass X.toarray(), or use regrow='auto'."
            )
        return bool(self.regrow)


def _gather_rows(task: Task) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return the real rows, their weights, and the labels of those that come first."""
    parts = [task.training]
    if task.selecting is not task.training:
        parts.append(task.selecting)
    blocks = [task.pool._prepare(part.X) for part in parts]
    labels = np.concatenate([encode(p.y, task.pool.classes, "y") for p in parts])
    weights = np.concatenate(
        [np.ones(len(p.y)) if p.weights is None else p.weights for p in parts]
    )
    weights /= weights.max()
    # Weights that float32 sums would lose count as zero.
    present = weights > 1e-12
    labels = labels[present]
    if (unlabeled := getattr(task, "unlabeled", None)) is not None:
        blocks.append(task.pool._prepare(unlabeled))
        weights = np.append(
            weights, np.full(blocks[-1].shape[0], weights[present].mean())
        )
        present = np.append(present, np.ones(blocks[-1].shape[0], bool))
    if sparse.issparse(blocks[0]) and blocks[0].shape[1] > _NARROW:
        X = as_rows(sparse.vstack(list(map(sparse.csr_matrix, blocks)), format="csr"))
    else:
        if len(blocks) > 1 or sparse.issparse(blocks[0]):
            shape = (len(weights), blocks[0].shape[1])
            check_fits(shape, 8, "A dense copy of the rows", "Compress on fewer rows.")
        dense = [b.toarray() if sparse.issparse(b) else b for b in blocks]
        X = dense[0] if len(dense) == 1 else np.concatenate(dense)
    return X if present.all() else X[present], weights[present], labels


def _coverage(pool: Members, X: np.ndarray) -> float:
    """Return how far X refills a few trees' leaves: 1 for their own training rows.

    What the pool learnt where X has no rows would be lost in regrowing.
    """
    few = pool.take(np.arange(min(4, len(pool))))
    shares = []
    for index, leaves in enumerate(find_leaves(few, X)):
        needed = np.minimum(leaf_sizes(few, index), _ROWS_TO_FILL_A_LEAF)
        found = np.bincount(leaves, minlength=len(needed))
        shares.append(np.minimum(found / needed, 1).mean())
    return float(np.mean(shares))


def _synthetic_evidence(pool: Members, data: Augmented) -> Evidence:
    """Judge the trees on synthetic rows, where none is right by rote."""
    affordable = max(200, _SELECTING_CELLS // (len(pool) * len(pool.classes)))
    count = min(_SELECTING_ROWS, affordable, len(data.step))
    X = data.synthetic(slice(0, count))
    pure = pool._packed is not None and pool._packed.is_pure
    return Evidence(
        y=data.targets[data.X.shape[0] :][:count].argmax(axis=1),
        classes=pool.classes,
        codes=pool.predict_codes(X),
        get_probas=None if pure else partial(pool.predict_members_proba, X),
    )
