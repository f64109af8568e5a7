"""The estimator that distils a pool of trees into a small stock forest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skdiversity._core.fitting import atomic
from skdiversity._core.labels import encode
from skdiversity._core.memory import check_fits
from skdiversity._core.validation import (
    as_rows,
    check_columns,
    check_n_members,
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
from skdiversity.selection import select_members
from skdiversity.selection._base import BasePruner
from skdiversity.selection._docs import with_shared_docs
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._size import choose_size, ladder, path_sizes

# Sparse rows up to this width are treated as dense ones.
_NARROW = 256
_MIN_COVERAGE = 0.9
_ROWS_TO_FILL_A_LEAF = 50
# The share of a synthetic row's target that comes from the real rows around it.
_INHERITED = 0.5
_INHERITED_LABELS = 0.8
_SELECTING_ROWS = 2000
_SELECTING_CELLS = 2**22


class _Distilled(NamedTuple):
    """An ensemble, with the trees that it started from and how it was made."""

    indices: np.ndarray
    members: Members
    regrown: bool = False
    contrast: float = 1.0


@with_shared_docs
class ForestCompressor(BasePruner):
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
        **metadata: Any,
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
        **metadata : dict
            With :ref:`metadata routing <routing>` on, what the pool requests.

        Returns
        -------
        self
            This compressor.
        """
        self._check_settings()
        data = X, y, sample_weight, groups, X_val, y_val, sample_weight_val, metadata
        auto = isinstance(self.n_members, str)
        task = self._fit_pool(*data, hold_back=auto, auto_validation="train")
        unlabeled, pool = self._check_unlabeled(X_unlabeled), task.members
        if task.held_back is None:
            size = check_n_members(self.n_members, len(pool))
            kept = next(self._candidates(task, [size], unlabeled))
        else:
            sizes, everyone = ladder(len(pool)), np.arange(len(pool))
            kept, self.size_search_ = choose_size(
                sizes,
                self._candidates(task, sizes, unlabeled),
                pool,
                task.held_back,
                tolerance=self.tolerance,
                n_jobs=self.n_jobs,
                say=self._say,
            )
            kept = kept or _Distilled(everyone, pool.take(everyone))
        self._keep(task, kept.indices, kept.members)
        self.regrown_, self.contrast_ = kept.regrown, kept.contrast
        return self

    @with_shared_docs
    def fit_path(
        self,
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
    ) -> dict[int, "ForestCompressor"]:
        """Fit the pool once, and return a fitted copy of the compressor for each size.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows, which the pool receives as they are.
        y : array-like of shape (n_samples,)
            Their labels.
        sizes : list of int or float
            Counts, or fractions of the pool.
        $fit_arguments

        Returns
        -------
        dict of int to ForestCompressor
            Keyed by the count, ascending. A count above the pool's size is left out.
        """
        draft, path = self._unfitted_copy(), {}
        draft._check_settings()
        data = X, y, sample_weight, groups, X_val, y_val, sample_weight_val, metadata
        task = draft._fit_pool(*data, hold_back=False, auto_validation="train")
        counts = path_sizes(sizes, len(task.members))
        for k, kept in zip(counts, draft._candidates(task, counts), strict=False):
            draft.regrown_, draft.contrast_ = kept.regrown, kept.contrast
            path[k] = draft._copy_keeping(k, task, kept.indices, kept.members)
        return path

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

    def _candidates(
        self, task: FittedPool, sizes: list[int], unlabeled: Any = None
    ) -> Iterator[_Distilled]:
        check_rebuildable(pool := task.members)
        # The bare pool reads the arrays that come out of any preprocessing.
        bare = replace(pool, steps=[], feature_names=None, parent=None)
        X, weights, labels = _gather_rows(task, unlabeled)
        regrows = self._regrows(bare, X)
        self._say(f"Labelling synthetic rows around {X.shape[0]} real ones")
        rng = np.random.default_rng(task.seed)
        if self.target == "labels":
            known, inherited = labels, _INHERITED_LABELS
        else:
            known, inherited = None, _INHERITED if regrows else 0.0
        data = augment(bare, X, weights, known, inherited, rng, self.n_jobs)
        binned = bin_rows(bare, data) if regrows else None
        order = self._select(task, bare, data, sizes[-1])
        for indices in (order[:size] for size in sizes):
            if self.target == "pool" and len(indices) == len(pool):
                yield _Distilled(indices, pool.take(indices))  # its own best likeness
                continue
            kept = replace(pool, parent=None).take(indices)
            self._say(f"Fitting {len(kept)} trees to {len(data)} rows")
            # A size gets the same trees whichever sizes came before it.
            rng = np.random.default_rng([task.seed, len(kept)])
            trees, contrast = distil(kept, data, binned, self._fixed_contrast(), rng)
            yield _Distilled(indices, build_forest(trees, kept), regrows, contrast)

    def _select(
        self, task: FittedPool, bare: Members, data: Augmented, size: int
    ) -> np.ndarray:
        """Order the trees to start from, by forward selection on the Brier score."""
        pure = bare._packed is not None and bare._packed.is_pure
        if task.selecting is not task.training or task.mask is not None:
            rows, members = task.selecting, task.members
            X, y, weights = rows.X, rows.y, rows.weights
        elif bare.boosting:  # its first trees were grown to complement one another
            return np.arange(size)
        else:  # on synthetic rows, no tree is right by rote
            affordable = max(200, _SELECTING_CELLS // (len(bare) * len(bare.classes)))
            count = min(_SELECTING_ROWS, affordable, len(data.step))
            X, members, weights = data.synthetic(slice(0, count)), bare, None
            y = bare.classes[data.targets[data.X.shape[0] :][:count].argmax(axis=1)]
            pure = True  # they are compared by their votes
        outputs = (members.predict_members if pure else members.predict_members_proba)(
            X, n_jobs=self.n_jobs
        )
        return select_members(
            y, outputs, size, labels=bare.classes, sample_weight=weights, mask=task.mask
        )

    def _regrows(self, pool: Members, X: Any) -> bool:
        if isinstance(self.regrow, str):
            return not sparse.issparse(X) and _coverage(pool, X) >= _MIN_COVERAGE
        if self.regrow and sparse.issparse(X):
            raise ValueError(
                f"regrow=True needs dense rows, and these are sparse with more than "
                f"{_NARROW} columns. Pass X.toarray(), or use regrow='auto'."
            )
        return bool(self.regrow)


def _gather_rows(
    task: FittedPool, unlabeled: Any
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return the real rows, their weights, and the labels of those that come first."""
    parts = [task.training]
    if task.selecting is not task.training:
        parts.append(task.selecting)
    blocks = [task.members._prepare(part.X) for part in parts]
    labels = np.concatenate([encode(p.y, task.members.classes, "y") for p in parts])
    weights = np.concatenate(
        [np.ones(len(p.y)) if p.weights is None else p.weights for p in parts]
    )
    weights /= weights.max()
    # Weights that float32 sums would lose count as zero.
    present = weights > 1e-12
    labels = labels[present]
    if unlabeled is not None:
        blocks.append(task.members._prepare(unlabeled))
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
