"""The estimator that distils a pool of trees into a small random forest."""

import warnings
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
            Row weights, for both fitting and compressing. A row of weight zero plays
            no part in compressing.
        X_unlabeled : array-like, sparse matrix or frame, default=None
            More rows, with X's columns, on which the trees learn the pool's answers.
            Each weighs as much as an average row of X. A Pipeline around the
            compressor transforms them only with ``transform_input=["X_unlabeled"]``.
        groups : array-like of shape (n_samples,), default=None
            Groups of rows that a hold-out must keep together.
        X_val : array-like, sparse matrix or frame, default=None
            Rows that the pool has not seen, in place of `validation`.
        y_val : array-like, default=None
            Their labels or targets.
        sample_weight_val : array-like, default=None
            Their weights.
        **metadata : dict
            With :ref:`metadata routing <routing>` on, what the pool requests.
    """
)


@with_shared_docs
class ForestCompressor(BasePruner):
    """Distil a pool of trees into a small forest that keeps most of its score.

    Some trees are selected, regrown within their own number of leaves so that each
    corrects the others, and their leaves are refitted jointly. They learn from
    ``fit``'s rows and from synthetic rows between neighbours. Every leaf holds valid
    probabilities, or values within the pool's range, so :meth:`to_sklearn` gives a
    plain ``RandomForestClassifier`` or ``RandomForestRegressor``, within the pool's own
    steps and wrappers. If the pool's first trees score better, they are kept instead.
    The task is the pool's. To prune a gradient booster, use
    :class:`OverproduceAndSelect`. See :doc:`/compressor`.

    Parameters
    ----------
    estimator : ensemble of trees or list of fitted forests, default=None
        The pool: a random forest (by default, a classifier of 100 trees), ExtraTrees,
        or bagging or AdaBoost of decision trees; also inside Pipelines, thresholds,
        calibrations and target transforms. It is cloned and fitted. Wrap a fitted one
        in :class:`~sklearn.frozen.FrozenEstimator` to use it as it is, and fit on its
        training rows if you have them.
    n_members : int, float or "auto", default=0.1
        How many trees to keep, or what fraction of the pool.
    target : {"pool", "labels"}, default="pool"
        What the trees are fitted to. "pool" is the pool's values or probabilities (for
        AdaBoost, the softmax of its summed votes), and resists wrong labels; a forest
        of trees too small to fit its rows takes a quarter from y (AdaBoost of such
        regression trees, a half), and a regression with little noise a share of its
        errors. "labels" is y, and can beat a pool that underfits by far more.
    regrow : "auto" or bool, default="auto"
        Whether to grow new splits. If False, the selected trees keep theirs, and only
        their leaves change. "auto" regrows if the rows fill the pool's leaves in every
        class, as its training rows do, unless they are sparse with more than 256
        columns, or the new trees end much further from the pool than the old. Deep
        regression trees keep their splits.
    contrast : "auto" or float, default="auto"
        The trees are fitted to ``contrast * targets + (1 - contrast) / n_classes``.
        "auto" is 1, or 0.25 where trees are too small to reach sharp targets and answer
        clearly better so. Set 1 if you need probabilities that are not flattened.
        For classifiers only.
    check : bool, default=True
        Whether to compare the result with the pool and with its first trees, on rows
        that none of them has learnt. Without validation rows, this takes a trial on
        two thirds of the rows, which fits a clone of the pool, even of a frozen one,
        unless the rows are new to it. See :ref:`compressor_check`.
    scoring : str, scorer, callable, list or dict, default=None
        The scores of that comparison and of ``n_members="auto"``, as
        :func:`~sklearn.metrics.check_scoring` takes them. The first decides against
        the first trees. None is accuracy, AUC and balanced accuracy, decided by their
        sum; for regressors, it is R².
    tolerance : float, default=0.01
        How much of each of the pool's scores may be lost. ``n_members="auto"`` keeps
        within it, as in :ref:`auto_size`; another size warns if it clearly loses more.
    validation : {"auto", "train", "oob"}, float or splitter, default="auto"
        "auto" and "train" hold nothing out from the pool, and select trees on
        synthetic rows (of a boosted pool, the first are taken); "oob" selects out of
        bag. A fraction or a splitter holds rows out, to score the result on.
    combiner : str, default="auto"
        The rule, as in :func:`~skdiversity.members.combine`, that gives the pool's
        answers; "auto" is its own. The kept trees are always averaged.
    $running

    Attributes
    ----------
    scores_ : dict or None
        For ``"compressed"``, ``"first_k"`` and ``"pool"``, a dict of scores by name.
        None if nothing was compared.
    checked_on_ : {"validation", "trial"} or None
        Whether these scores are of the final models, on the validation rows, or of
        clones that were fitted on two thirds of the rows.
    fell_back_ : bool
        Whether the pool's first trees were kept, as they scored better.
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
    ) -> "ForestCompressor":
        """Fit the pool, unless it is frozen, and compress it.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows, which the pool receives as they are.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels or targets.
        $compressing_arguments

        Returns
        -------
        self
            This compressor.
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
            warnings.warn(
                f"The {len(self.estimators_)} trees score clearly less than their "
                f"pool: {loss}. Keep more (n_members='auto' finds how many), or "
                "accept the loss by raising tolerance.",
                stacklevel=3,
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
    ) -> dict[int, "ForestCompressor"]:
        """Fit the pool once, and return a fitted copy of the compressor for each size.

        This compressor is not changed, and its own `n_members` plays no part. No copy
        warns of its loss against the pool: a path is for comparing sizes.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Rows, which the pool receives as they are.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels or targets.
        sizes : list of int or float
            Counts, or fractions of the pool.
        $compressing_arguments

        Returns
        -------
        dict of int to ForestCompressor
            Keyed by the count, ascending. A count above the pool's size is left out.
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
        # A boosted stand-in may have stopped sooner than its pool.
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
            # Boosting's first trees complement one another. Where the rows lack a
            # class, the trees that forget it would look best.
            return np.arange(size)
        else:  # No tree has learnt the synthetic rows.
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
            why = f"It would have only {len(fresh.y)} rows to score on."
        except (TypeError, ValueError) as error:  # a class too small to sample, say
            if has_X_val:
                raise
            why = f"The trial on part of the rows failed: {error}"
        warnings.warn(
            f"The compressed forest was not compared with its pool. {why} Pass fresh "
            "rows as X_val and y_val, or set check=False.",
            stacklevel=5,
        )
        return None

    def _trial(
        self, pool: FittedPool, rows: Rows, fresh: Rows, has_X_val: bool
    ) -> Trial:
        """Return the pool or, if it may have learnt the ``fresh`` rows, a stand-in."""
        members, is_final = pool.members, fresh is pool.selecting
        if has_X_val:
            advice = "X_val and y_val must be rows that it has not learnt."
            refuse_seen(why_seen(pool.estimator, fresh.X, fresh.y), advice)
        elif (not is_final) if pool.learnt else may_have_learnt(pool):
            self._say(f"Fitting a stand-in for the pool on {len(rows.y)} rows")
            members, is_final = fit_stand_in(pool, rows, self.memory), False
            members._prepare(fresh.X)  # Its steps may refuse rows that they lacked.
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
                "contrast flattens probabilities, and a regressor has none. Leave it "
                "at 'auto'."
            )
        first = next(iter(named_scorers(self.scoring or "balanced_accuracy")))
        return {
            "to_labels": self.target == "labels",
            "regrow": regrow,
            "contrast": contrast,
            "favours_rare": any(word in first for word in _SEE_RARE_LABELS),
        }
