"""The estimator that distils a pool of trees into a small random forest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.docs import shared_docs
from skdiversity._core.fitting import atomic
from skdiversity._core.validation import (
    as_rows,
    check_columns,
    check_n_members,
    check_option,
    check_real,
    count_rows,
)
from skdiversity.compression._distiller import Distilled, Distiller
from skdiversity.selection._base import BasePruner
from skdiversity.selection._docs import with_shared_docs
from skdiversity.selection._size import choose_size, ladder, path_sizes

_with_arguments = shared_docs(
    compressing_arguments="""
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
            Rows to select on, in place of `validation`. The trees learn from them too.
        y_val : array-like, default=None
            Their labels.
        sample_weight_val : array-like, default=None
            Their weights.
        **metadata : dict
            With :ref:`metadata routing <routing>` on, what the pool requests.
    """
)


@with_shared_docs
class ForestCompressor(BasePruner):
    """Distil a pool of trees into a small forest that keeps most of its accuracy.

    Some trees are selected, regrown within their own number of leaves so that each
    corrects the others, and their leaves are refitted jointly. They learn from
    ``fit``'s rows and from synthetic rows between neighbours. Every leaf holds valid
    probabilities, so :meth:`to_sklearn` gives a plain ``RandomForestClassifier``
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
        The trees are fitted to ``contrast * targets + (1 - contrast) / n_classes``.
        "auto" is 1, or 0.25 where trees are too small to reach sharp targets and answer
        clearly better so. Set 1 if you need probabilities that are not flattened.
    $tolerance
    validation : {"auto", "train", "oob"}, float or splitter, default="auto"
        Which rows select the trees. "auto" and "train" hold nothing out, and select on
        synthetic rows (of a boosted pool, the first trees are taken). Rows that are
        held out from the pool are still used to fit the kept trees.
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

    References
    ----------
    The method is our own. Labelling synthetic rows by the large model is our reading
    of Bucila, Caruana and Niculescu-Mizil, "Model Compression" (2006), and refitting
    all leaves jointly of Ren, Cao, Wei and Sun, "Global Refinement of Random Forest"
    (2015).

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
    @_with_arguments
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
        $compressing_arguments

        Returns
        -------
        self
            This compressor.
        """
        distiller, is_auto = self._distiller(), isinstance(self.n_members, str)
        data = X, y, sample_weight, groups, X_val, y_val, sample_weight_val, metadata
        pool = self._fit_pool(*data, hold_back=is_auto, auto_validation="train")
        unlabeled, n_trees = self._check_unlabeled(X_unlabeled), len(pool.members)
        if pool.held_back is None:
            sizes = [check_n_members(self.n_members, n_trees)]
            kept = next(distiller.path(pool, unlabeled, sizes))
        else:
            sizes, everyone = ladder(n_trees), np.arange(n_trees)
            kept, self.size_search_ = choose_size(
                sizes,
                distiller.path(pool, unlabeled, sizes),
                pool.members,
                pool.held_back,
                tolerance=self.tolerance,
                n_jobs=self.n_jobs,
                say=self._say,
            )
            kept = kept or Distilled(everyone, pool.members.take(everyone))
        self._keep(pool, kept.indices, kept.members)
        self.regrown_, self.contrast_ = kept.regrown, kept.contrast
        return self

    @_with_arguments
    def fit_path(
        self,
        X: Any,
        y: ArrayLike,
        sizes: Sequence[float],
        sample_weight: ArrayLike | None = None,
        *,
        X_unlabeled: Any = None,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        **metadata: Any,
    ) -> dict[int, "ForestCompressor"]:
        """Fit the pool once, and return a fitted copy of the compressor for each size.

        This compressor is not changed, and its own `n_members` plays no part.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows, which the pool receives as they are.
        y : array-like of shape (n_samples,)
            Their labels.
        sizes : list of int or float
            Counts, or fractions of the pool.
        $compressing_arguments

        Returns
        -------
        dict of int to ForestCompressor
            Keyed by the count, ascending. A count above the pool's size is left out.
        """
        draft, path = self._unfitted_copy(), {}
        distiller = draft._distiller()
        path_sizes(sizes, 2)  # refuses a bad list before the pool is fitted
        data = X, y, sample_weight, groups, X_val, y_val, sample_weight_val, metadata
        pool = draft._fit_pool(*data, hold_back=False, auto_validation="train")
        counts = path_sizes(sizes, len(pool.members))
        forests = distiller.path(pool, draft._check_unlabeled(X_unlabeled), counts)
        for size, kept in zip(counts, forests, strict=False):
            draft.regrown_, draft.contrast_ = kept.regrown, kept.contrast
            path[size] = draft._copy_keeping(size, pool, kept.indices, kept.members)
        return path

    def _check_unlabeled(self, X: Any) -> Any:
        if X is None or count_rows(X := as_rows(X)) == 0:
            return None
        schema = map(vars(self).get, ("feature_names_in_", "n_features_in_"))
        try:
            return check_columns(X, *schema)
        except ValueError as error:
            raise ValueError(f"X_unlabeled must have X's columns. {error}") from error

    def _distiller(self) -> Distiller:
        """Check the compressor's own settings."""
        check_option(self.target, "target", ("pool", "labels"))
        regrow = contrast = None
        if isinstance(self.regrow, bool | np.bool_):
            regrow = bool(self.regrow)
        elif not (isinstance(self.regrow, str) and self.regrow == "auto"):
            raise ValueError(
                f"regrow must be 'auto', True or False; got {self.regrow!r}."
            )
        if isinstance(self.contrast, str):
            check_option(self.contrast, "contrast", ("auto",))
        else:
            contrast = check_real(self.contrast, "contrast", 0, 1, ends="(]")
        to_labels = self.target == "labels"
        return Distiller(to_labels, regrow, contrast, self.n_jobs, self._say)
