"""The estimator that distils a pool of trees into a small random forest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor

from skdiversity._core.docs import shared_docs
from skdiversity._core.fitting import atomic
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import (
    as_rows,
    check_columns,
    check_n_members,
    check_option,
    check_real,
    count_rows,
)
from skdiversity._core.warn import warn
from skdiversity.members._shared import (
    as_in_fit,
    check_refit_rows,
    is_outdated,
    refuse_seen,
    tree_members,
    why_seen,
)
from skdiversity.scoring._shared import named_scorers
from skdiversity.selection._base import BasePruner
from skdiversity.selection._docs import with_shared_docs
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._refine.trees.refiner import ForestRefiner, Refined
from skdiversity.selection._refine.trees.stand_in import fit_stand_in
from skdiversity.selection._refine.trees.trial import (
    Comparison,
    Trial,
    first_k,
    may_have_learnt,
    needs_fresh_rows,
    split_for_trial,
)
from skdiversity.selection._scores import Candidate
from skdiversity.selection._select import select_members
from skdiversity.selection._size import (
    choose_n_members,
    ladder,
    path_sizes,
    typical_rows,
)

_FEWEST_ROWS = 30  # on which a comparison is worth making
_SELECTING_ROWS, _SELECTING_CELLS = 2000, 2**22
_SEE_RARE_LABELS = "balanced_accuracy", "f1", "recall"

_with_arguments = shared_docs(
    compressing_arguments="""
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights, used both to fit the pool and to compress it. Rows of weight
            zero are ignored during compression.
        X_unlabeled : array-like, sparse matrix or frame, default=None
            Unlabelled data with the same features as X, on which the trees are also
            fitted to the pool's predictions. Each row has the mean weight of the rows
            of X. A Pipeline around the compressor transforms this data only with
            ``transform_input=["X_unlabeled"]``.
        groups : array-like of shape (n_samples,), default=None
            Group labels. Rows of the same group are never divided between the training
            and validation sets.
        X_val : array-like, sparse matrix or frame, default=None
            An explicit validation set, used instead of `validation`. The pool must not
            have been fitted on it.
        y_val : array-like, default=None
            Class labels or targets of the validation set.
        sample_weight_val : array-like, default=None
            Sample weights of the validation set.
        **metadata : dict
            Metadata that the pool requests, if :ref:`metadata routing <routing>` is
            enabled.
    """
)


@with_shared_docs
class ForestCompressor(BasePruner):
    """Distil a pool of trees into a small forest that keeps most of its score.

    Some trees are selected and regrown, each with no more leaves than before, so that
    they correct one another's errors. Their leaves are then refitted jointly. The trees
    are fitted on the data passed to ``fit``, and on synthetic rows interpolated between
    neighbours. If the pool's first trees score better than the result, they are kept
    instead.

    Every leaf holds valid probabilities, or values within the pool's range, so
    :meth:`to_sklearn` returns a plain ``RandomForestClassifier`` or
    ``RandomForestRegressor``, inside any Pipeline steps and wrappers of the pool. The
    compressor is a classifier or a regressor, depending on its pool. To prune a
    gradient booster, use :class:`OverproduceAndSelect`. See :doc:`/compressor`.

    Parameters
    ----------
    estimator : ensemble of trees or list of fitted forests, default=None
        The pool to compress: a random forest (by default, a classifier of 100 trees),
        ExtraTrees, or bagging or AdaBoost of decision trees. It may be inside a
        Pipeline, threshold, calibration or target transform. It is cloned and fitted.
        To compress a fitted model, wrap it in :class:`~sklearn.frozen.FrozenEstimator`,
        and pass its training set to ``fit`` if you have it.
    n_members : int, float or "auto", default=0.1
        The number of trees to keep, or a fraction of the pool. "auto" chooses the
        smallest size within `tolerance`.
    target : {"pool", "labels"}, default="pool"
        What the trees are fitted to. "pool" uses the pool's predicted values or
        probabilities (for AdaBoost, the softmax of its summed votes), and is robust to
        label noise. If the pool's trees are so small that they underfit, a quarter of
        the target comes from y for a forest, and half for an AdaBoost regressor. In a
        regression with little noise, part of the pool's residuals is added. "labels"
        uses y itself, and can improve far more on a pool that underfits.
    regrow : "auto" or bool, default="auto"
        Whether to grow new splits. If False, the selected trees keep their splits, and
        only their leaves are refitted. "auto" regrows the trees if the data fills the
        pool's leaves for every class, as the pool's training set does. It still keeps
        the splits if the data is sparse with more than 256 features, if the new trees
        are much further from the pool's predictions than the old ones, or if the trees
        are deep regression trees.
    contrast : "auto" or float, default="auto"
        The trees are fitted to ``contrast * targets + (1 - contrast) / n_classes``.
        "auto" means 1, or 0.25 if the trees are too small to fit confident targets and
        predict clearly better with flatter ones. Set it to 1 if the probabilities must
        not be flattened. Only for classifiers.
    check : bool, default=True
        Whether to compare the result with the pool and with its first trees, on data
        that none of them was fitted on. Without a validation set, this needs a trial
        run, in which a clone of the pool is fitted on two thirds of the data. A frozen
        pool is cloned too, unless the data is new to it and too small to fill its
        leaves. See :ref:`compressor_check`.
    scoring : str, scorer, callable, list or dict, default=None
        The scores used by `check` and by ``n_members="auto"``, in any form that
        :func:`~sklearn.metrics.check_scoring` accepts. The first score decides whether
        to keep the pool's first trees instead. None means R² for regressors. For
        classifiers it means accuracy, AUC and balanced accuracy, and their sum decides.
    tolerance : float, default=0.01
        The largest acceptable drop in each score, compared with the pool.
        ``n_members="auto"`` chooses a size within it, as in :ref:`auto_size`. With a
        fixed size, ``fit`` warns if the drop is clearly larger.
    validation : {"auto", "train", "oob"}, float or splitter, default="auto"
        With "auto" or "train", the pool is fitted on all the data and the trees are
        selected on synthetic rows (for a boosted pool, the first trees are taken).
        "oob" selects them on out-of-bag rows. A fraction or a splitter holds out a
        validation set, on which the result is scored.
    combiner : str, default="auto"
        The rule of :func:`~skdiversity.members.combine` that gives the pool's
        predictions. "auto" uses the pool's own rule. The kept trees are always
        averaged.
    $running

    Attributes
    ----------
    scores_ : dict or None
        Maps each of ``"compressed"``, ``"first_k"`` and ``"pool"`` to a dict of its
        scores by name. None if no comparison was made.
    checked_on_ : {"validation", "trial"} or None
        "validation" if `scores_` are those of the final models on the validation set,
        and "trial" if they are those of clones fitted on two thirds of the data.
    fell_back_ : bool
        Whether the pool's first trees were kept, as they scored better.
    regrown_ : bool
        Whether the trees have new splits. If so, each inherits only its maximum number
        of leaves from the corresponding tree in `selected_`.
    contrast_ : float
        The contrast that was used. Below 1, the probabilities are flattened by that
        factor.
    $attributes

    References
    ----------
    The method is our own. Labelling synthetic rows with the large model is our reading
    of Bucila, Caruana and Niculescu-Mizil, "Model Compression" (2006). Refitting all
    leaves jointly is our reading of Ren, Cao, Wei and Sun, "Global Refinement of Random
    Forest" (2015).

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skdiversity.selection import ForestCompressor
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
        check: bool = True,
        scoring: Any = None,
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
        self.check = check
        self.scoring = scoring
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
    ) -> ForestCompressor:
        """Fit the pool, unless it is frozen, and compress it.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Training data, passed to the pool unchanged.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Class labels or regression targets.
        $compressing_arguments

        Returns
        -------
        self
            The fitted compressor.
        """
        data = X, y, sample_weight, groups, X_val, y_val, sample_weight_val, metadata
        pool, options = self._start(data, X_unlabeled)
        size, trial, has_X_val = self.n_members, None, X_val is not None
        if isinstance(size, str):
            options["ignores_outliers"] = True  # as the search's scores do
            trial = self._trial(pool, *split_for_trial(pool), has_X_val)
            typical = typical_rows(trial.pool.members, trial.fresh)
            trial = replace(trial, fresh=trial.fresh.take(typical))
            size = self._smallest(trial, options)
        if size is None:
            everyone = np.arange(len(pool.members))
            forest, comparison = Refined(everyone, pool.members.take(everyone)), None
            self._record(forest, None, None)
        else:
            sizes = [check_n_members(size, len(pool.members))]
            forest, comparison = next(
                self._checked(pool, sizes, options, has_X_val, trial)
            )
        self._keep(pool, forest.indices, forest.members)
        if comparison and (loss := comparison.loss(self.tolerance)):
            warn(
                f"The {len(self.estimators_)} trees score clearly less than their "
                f"pool: {loss}. Increase n_members (or set it to 'auto'), or increase "
                "tolerance to accept the drop."
            )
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
    ) -> dict[int, ForestCompressor]:
        """Fit the pool once, and return a fitted copy of the compressor for each size.

        This compressor is not modified, and its own `n_members` is ignored. The copies
        do not warn about a drop in score, since a path is meant for comparing sizes.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Training data, passed to the pool unchanged.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Class labels or regression targets.
        sizes : list of int or float
            The sizes, as numbers of trees or as fractions of the pool.
        $compressing_arguments

        Returns
        -------
        dict of int to ForestCompressor
            The fitted compressors, keyed by size in ascending order. Sizes larger than
            the pool are omitted.
        """
        draft, path = self._unfitted_copy(), {}
        path_sizes(sizes, 2)  # refuses a bad list before the pool is fitted
        data = X, y, sample_weight, groups, X_val, y_val, sample_weight_val, metadata
        pool, options = draft._start(data, X_unlabeled)
        counts = path_sizes(sizes, len(pool.members))
        checked = draft._checked(pool, counts, options, X_val is not None)
        for size, (forest, _) in zip(counts, checked, strict=False):
            path[size] = draft._copy_keeping(size, pool, forest.indices, forest.members)
        return path

    def _start(
        self, data: tuple[Any, ...], X_unlabeled: Any
    ) -> tuple[FittedPool, dict[str, Any]]:
        """Return the pool, fitted unless frozen, and the options of its refiner."""
        options = self._check_options()
        pool = self._fit_pool(
            *data, hold_back=False, auto_validation="train", refits=False
        )
        options["unlabeled"] = self._check_unlabeled(X_unlabeled)
        return replace(pool, members=tree_members(pool.members)), options

    def _forests(
        self, pool: FittedPool, sizes: list[int], options: dict[str, Any]
    ) -> Iterator[Refined]:
        """Choose trees and refine them, for each of the ascending sizes."""
        refiner = ForestRefiner(pool, n_jobs=self.n_jobs, say=self._say, **options)
        # A clone of a boosted pool may have stopped earlier than the original.
        order = self._choose(pool, refiner, min(sizes[-1], len(pool.members)))
        for size in sizes:
            yield refiner.refine(order[:size])

    def _choose(
        self, pool: FittedPool, refiner: ForestRefiner, size: int
    ) -> np.ndarray:
        """Order the trees to start from, by forward selection on squared error."""
        trees, data = refiner.bare, refiner.data
        if pool.mask is not None:
            rows, trees = pool.training, pool.members
            trees, X = as_in_fit(trees, rows.X, rows.y)
            y, weights = rows.y, rows.weights
        elif trees.boosting or refiner.lacking.any():
            # Boosting's first trees complement one another. If a class is missing from
            # the data, selection would favour the trees that never predict it.
            return np.arange(size)
        else:  # No tree was fitted on the synthetic rows.
            affordable = _SELECTING_CELLS // (len(trees) * data.targets.shape[1])
            count = min(_SELECTING_ROWS, max(200, affordable))
            sample = slice(data.n_real, data.n_real + count)
            X, y = data.X[sample], data.scale.from_unit(data.targets[sample])
            weights = data.weights[sample]
            y = y if trees.is_regression else trees.classes[y.argmax(axis=1)]
        return select_members(
            y,
            trees.predict_members(X, n_jobs=self.n_jobs),
            size,
            criterion="auto" if trees.is_regression else "brier",
            regression=trees.is_regression,
            labels=trees.classes,
            sample_weight=weights,
            mask=pool.mask,
        )

    def _smallest(self, trial: Trial, options: dict[str, Any]) -> int | None:
        """Return the least size within the tolerance, or None for the whole pool."""
        members = trial.pool.members
        sizes = [n for n in ladder(len(members)) if 2 * n <= len(members)]
        forests = self._forests(trial.pool, sizes, options)
        chosen, self.size_search_ = choose_n_members(
            sizes,
            (Candidate(f.indices, trial.ready(f.members)) for f in forests),
            trial.ready(members),
            trial.scoring_rows,
            tolerance=self.tolerance,
            scoring=self.scoring,
            n_jobs=self.n_jobs,
            say=self._say,
        )
        return chosen and len(chosen.members)

    def _checked(
        self,
        pool: FittedPool,
        sizes: list[int],
        options: dict[str, Any],
        has_X_val: bool,
        trial: Trial | None = None,
    ) -> Iterator[tuple[Refined, Comparison | None]]:
        """Yield each size's forest, or first-k if that beats it, and record how."""
        twins = forests = list(self._forests(pool, sizes, options))
        if trial is None and (sizes[0] < len(pool.members) or options["to_labels"]):
            trial = self._optional_trial(pool, has_X_val)
        if trial and not trial.is_final:
            twins = list(self._forests(trial.pool, sizes, options))
        for forest, (indices, twin, *_) in zip(forests, twins, strict=True):
            comparison = trial.compare(twin) if trial and self.check else None
            if trial and comparison and comparison.falls_back:
                scores = comparison.describe("first_k", "compressed")
                self._say(f"Keeping the first trees, which score {scores}")
                size = len(forest.members)
                forest = Refined(np.arange(size), first_k(pool.members, size))
                twin = first_k(trial.pool.members, len(indices))
            members, rows = forest.members, pool.selecting
            if trial:
                members = trial.calibrate(members, twin)
            elif any(map(is_outdated, members.wrappers)):
                known = pool.learnt and rows is pool.training
                check_refit_rows(pool.estimator, rows.X, rows.y, known=known)
                members = pool.refit(members)
            self._record(forest, trial, comparison)
            yield forest._replace(members=members), comparison

    def _optional_trial(self, pool: FittedPool, has_X_val: bool) -> Trial | None:
        """Return the trial, if one is called for and the rows allow it."""
        wraps = needs_fresh_rows(pool.members)
        if not (self.check or wraps):
            return None
        try:
            rows, fresh = split_for_trial(pool)
            if len(fresh.y) >= _FEWEST_ROWS or wraps:
                return self._trial(pool, rows, fresh, has_X_val)
            why = f"There are only {len(fresh.y)} rows to score on."
        except (TypeError, ValueError) as error:  # a class too small to sample, say
            if has_X_val:
                raise
            why = f"The trial run on part of the data failed: {error}"
        warn(
            f"The compressed forest was not compared with its pool. {why} Pass "
            "held-out rows as X_val and y_val, or set check=False."
        )
        return None

    def _trial(
        self, pool: FittedPool, rows: Rows, fresh: Rows, has_X_val: bool
    ) -> Trial:
        """Set up a trial, with a clone if the pool may have seen ``fresh``."""
        members, is_final = pool.members, fresh is pool.selecting
        if has_X_val:
            advice = "X_val and y_val must be data that the pool was not fitted on."
            refuse_seen(why_seen(pool.estimator, fresh.X, fresh.y), advice)
        elif (not is_final) if pool.learnt else may_have_learnt(pool):
            self._say(f"Fitting a clone of the pool on {len(rows.y)} rows")
            members, is_final = fit_stand_in(pool, rows, self.memory), False
            members._prepare(fresh.X)  # Fail early if the steps reject unseen values.
        pool = replace(pool, members=members, training=rows, selecting=rows, mask=None)
        return Trial(pool, fresh, is_final, self.scoring, self.n_jobs)

    def _record(
        self, forest: Refined, trial: Trial | None, comparison: Comparison | None
    ) -> None:
        self.regrown_, self.contrast_ = forest.regrown, forest.contrast
        self.scores_, self.checked_on_, self.fell_back_ = None, None, False
        if trial and comparison:
            self.scores_, self.fell_back_ = comparison.scores(), comparison.falls_back
            self.checked_on_ = "validation" if trial.is_final else "trial"

    def _migrate(self, found: int) -> None:
        super()._migrate(found)
        if found < 2 and hasattr(self, "regrown_"):
            added = {"scores_": None, "checked_on_": None, "fell_back_": False}
            self.__dict__ = vars(self) | added
            self._learnt = sorted({*vars(self).get("_learnt", ()), *added})

    def _check_unlabeled(self, X: Any) -> Any:
        if X is None or count_rows(X := as_rows(X)) == 0:
            return None
        schema = map(vars(self).get, ("feature_names_in_", "n_features_in_"))
        try:
            return check_columns(X, *schema)
        except ValueError as error:
            raise ValueError(f"X_unlabeled must have X's columns. {error}") from error

    def _check_options(self) -> dict[str, Any]:
        """Check the compressor's own settings, and return them as the refiner's."""
        if not isinstance(self.check, bool | np.bool_):
            raise ValueError(f"check must be True or False; got {self.check!r}.")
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
        if is_regressor(self) and contrast not in (None, 1):
            raise ValueError(
                "contrast applies to class probabilities, and a regressor has none. "
                "Leave contrast='auto'."
            )
        first = next(iter(named_scorers(self.scoring or "balanced_accuracy")))
        return {
            "to_labels": self.target == "labels",
            "regrow": regrow,
            "contrast": contrast,
            "favours_rare": any(word in first for word in _SEE_RARE_LABELS),
        }
