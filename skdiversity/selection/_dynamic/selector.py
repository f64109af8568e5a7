"""The estimator that chooses members anew for each row."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted

from skdiversity._core.fitting import atomic, is_frozen, metadata_router, seeded_clone
from skdiversity._core.parallel import draw_seeds
from skdiversity._core.row_dependence import originals
from skdiversity._core.splitting import Rows, Split
from skdiversity._core.storage import Versioned
from skdiversity._core.validation import (
    as_rows,
    check_columns,
    check_count,
    check_option,
    count_rows,
    take_rows,
)
from skdiversity._core.warn import warn
from skdiversity._predictions import Predictions
from skdiversity._sklearn_compat import forget_row_weights
from skdiversity.members._shared import (
    as_in_fit,
    check_is_ensemble,
    check_members_are_models,
    fitted_wrappers,
    holds_fitted,
    inherit_input_tags,
    peel,
    refuse_seen,
    regresses,
    unwrap,
    why_seen,
    why_seen_frozen,
)
from skdiversity.selection._docs import with_shared_docs
from skdiversity.selection._dynamic.comparison import (
    compare_with_pool,
    needs_y,
    region_splits,
    scoring_splits,
)
from skdiversity.selection._dynamic.competence import N_PROFILES
from skdiversity.selection._dynamic.features import fit_scaling, scale, used_columns
from skdiversity.selection._dynamic.methods import Method
from skdiversity.selection._dynamic.record import Points, Record, asked_rows
from skdiversity.selection._dynamic.regions import SPACES
from skdiversity.selection._fit_pool import (
    check_fit_rows,
    check_validation,
    fit_pool,
    learns_nothing,
)
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._scores import Candidate, answering, metrics_on

_HOLD_OUT = 0.25


class Validation(NamedTuple):
    """Validation rows, their X after the pool's steps, and the members' outputs.

    ``used`` are the columns of that X on which members depend, for "scale".
    """

    rows: Rows
    inner: Any
    outputs: Predictions
    used: Any

    def take(self, at: np.ndarray) -> Validation:
        inner = take_rows(self.inner, at)
        return Validation(self.rows.take(at), inner, self.outputs.take(at), self.used)


@with_shared_docs
class DynamicSelector(Versioned, ClassifierMixin, BaseEstimator):
    """Choose, for each row, the members that do best on similar validation rows.

    Dynamic selection helps when the members are weak or specialise in different
    regions, and rarely improves a forest. The whole pool is kept, and every member is
    evaluated at prediction time. See :ref:`dynamic_selection`.

    Parameters
    ----------
    estimator : ensemble of classifiers, default=None
        The pool to select from: any ensemble that
        :func:`~skdiversity.members.get_members` supports. The default is a random
        forest of 100 trees. It is cloned and fitted. To use a fitted model, wrap it in
        :class:`~sklearn.frozen.FrozenEstimator`. The data passed to ``fit`` is then the
        validation set, and ``fit`` raises ``ValueError`` if the pool was fitted on it.
        A threshold or calibration must wrap the selector, not the pool.
    method : str or tuple of three str, default="knora_u"
        "ola", "lca", "mcb", "a_priori", "a_posteriori" and "rank" choose one member.
        "knora_e", "knora_u", "knop", "des_p", "des_knn" and "meta_des" choose several.
        A tuple specifies a (region, competence, rule); see :ref:`dynamic_methods`. If
        no member is selected for a row, all of them are used.
    n_neighbors : int, default=7
        Number of validation rows in each region of competence.
    preprocessor : {"scale", "passthrough"} or transformer, default="scale"
        Produces the features for the neighbour search; the members never see them.
        "scale" keeps the columns that at least one member depends on, standardises
        numbers, imputes missing numbers with the mean and one-hot encodes text.
        "passthrough" uses all columns unchanged. Both start from the output of the
        pool's Pipeline steps, if any. A transformer is cloned, and fitted on the
        validation set as it was passed, before those steps.
    neighbors : estimator, default=None
        The neighbour search, by default :class:`~sklearn.neighbors.NearestNeighbors`.
        It is cloned, and must implement ``fit(X)`` and ``kneighbors(X, n_neighbors)``,
        which returns distances and indices, nearest first.
    combiner : {"auto", "plurality", "mean"}, default="auto"
        Whether the chosen members vote, or average their probabilities. "auto" votes
        if the pool does. The pool's own weights and final estimator are not used.
    validation : {"auto", "train"}, float, int or splitter, default="auto"
        The validation set, on which competence is estimated. "train" uses the data
        passed to ``fit``, and is allowed only for a frozen pool. A float holds out that
        fraction of the rows, and a splitter holds out its test set. "auto" means
        "train" for a frozen pool, and 0.25 otherwise.

        A voting ensemble of named models also accepts a number of folds, or any
        splitter. It is then fitted on all rows, and competence is estimated from its
        out-of-fold predictions.
    scoring : str, scorer, callable, list or dict, default=None
        The scores reported in `validation_scores_`. They do not affect the selection.
        None means accuracy, AUC and balanced accuracy. ``fit`` warns if a score is
        clearly below the pool's, by more than 0.01. For the default AUC and balanced
        accuracy, the limit is 0.05 unless a class is rare.
    memory : str, joblib.Memory or None, default=None
        Used to cache the fitted pool, so that a grid search over methods fits the pool
        only once per fold. If rows are held out, caching requires an integer
        `random_state`.
    n_jobs : int, default=None
        Number of joblib workers for the members' predictions and the default search.
    random_state : int, RandomState or None, default=None
        Controls the validation split. It also seeds the pool, if the pool's own
        ``random_state`` is None. The selection itself is deterministic.

    Attributes
    ----------
    estimator_ : ensemble
        The fitted pool.
    member_names_ : list of str
        Names of the members, in the order of the columns of :meth:`member_weights`.
    method_ : tuple of str
        The region, the competence and the rule.
    n_neighbors_ : int
        The number of neighbours used: `n_neighbors`, or fewer if the validation set is
        too small.
    validation_scores_ : dict
        The selector's scores (such as ``"accuracy"``) and the whole pool's
        (``"pool_accuracy"``), on up to 5,000 validation rows. The selection is
        cross-validated on five folds that keep groups and duplicate rows together. Its
        scores are NaN if there are too few rows or groups for that.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    n_features_in_ : int
        Number of features seen during ``fit``.
    feature_names_in_ : ndarray of str
        Names of the features seen during ``fit``. Only defined if X has them.

    References
    ----------
    The methods and their constants are our reading of DESlib 0.3.7,
    https://github.com/scikit-learn-contrib/DESlib, which names the papers.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn.ensemble import BaggingClassifier
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skdiversity.selection import DynamicSelector
    >>> X, y = make_circles(1000, noise=0.1, factor=0.4, random_state=0)
    >>> lines = BaggingClassifier(LogisticRegression(), 30, max_samples=10)
    >>> model = DynamicSelector(lines, "knora_e", random_state=0).fit(X[:800], y[:800])
    >>> model.score(X[800:], y[800:]) > 0.9 > model.estimator_.score(X[800:], y[800:])
    True
    >>> model.member_weights(X[800:]).shape
    (200, 30)
    """

    def __init__(
        self,
        estimator: Any = None,
        method: Any = "knora_u",
        *,
        n_neighbors: int = 7,
        preprocessor: Any = "scale",
        neighbors: Any = None,
        combiner: str = "auto",
        validation: Any = "auto",
        scoring: Any = None,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.n_neighbors = n_neighbors
        self.preprocessor = preprocessor
        self.neighbors = neighbors
        self.combiner = combiner
        self.validation = validation
        self.scoring = scoring
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    @with_shared_docs
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        **metadata: Any,
    ) -> DynamicSelector:
        """Fit the pool, unless it is frozen, and evaluate it on the validation set.

        The sample weight of a validation row sets its influence within a region, but
        does not affect which rows are nearest. Rows of weight zero are dropped.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Training data, passed to the pool unchanged.
        y : array-like of shape (n_samples,)
            Class labels.
        $fit_arguments

        Returns
        -------
        self
            The fitted selector.
        """
        method = self._check_parameters()
        rows = check_fit_rows(self, X, y, sample_weight, groups, metadata)
        validation = check_validation(self, X_val, y_val, sample_weight_val)
        pool = self._fit_pool(rows, validation)
        members, rows = pool.members, pool.selecting
        self.estimator_, self.classes_ = pool.estimator, members.classes
        self.member_names_, self.method_ = list(members.names), tuple(method)
        # The user may later refit the steps of a frozen Pipeline.
        self._members = replace(members, steps=copy.deepcopy(members.steps))
        outputs = self._validation_outputs(pool, method)
        fed, X = members, rows.X
        if pool.cross_validated:  # so the pool's steps were fitted on these rows
            fed, X = as_in_fit(members, X, rows.y, rows.groups)
        inner = as_rows(fed._inputs._preprocess(X))
        if rows.weights is not None:
            counted = rows.counted
            rows, inner = rows.take(counted), take_rows(inner, counted)
        self.n_neighbors_ = self._count_neighbors(outputs.n_samples)
        scales = SPACES[method.region] == "features" and self.preprocessor == "scale"
        used = used_columns(members, inner) if scales else None
        seen = Validation(rows, inner, outputs, used)
        self._learn(seen)
        splits = scoring_splits(rows, pool.splits, self.n_neighbors_ + 1)
        if pool.cross_validated and any(needs_y(step) for _, step in fed.steps):
            splits = []  # the features themselves leak the labels
        self.validation_scores_ = self._compare(pool, seen, splits)
        return self

    def _check_parameters(self) -> Method:
        if regresses(self._pool()):
            check_is_ensemble(unwrap(self._pool(), fitted=False)[1])
            raise ValueError(
                "DynamicSelector supports only classifiers, but "
                f"{type(unwrap(self._pool(), fitted=False)[1]).__name__} holds "
                "regressors. Use BlendRegressor or OverproduceAndSelect."
            )
        check_count(self.n_neighbors, "n_neighbors")
        check_option(self.combiner, "combiner", ("auto", "plurality", "mean"))
        if not hasattr(self.preprocessor, "transform"):
            check_option(self.preprocessor, "preprocessor", ("scale", "passthrough"))
        if not (self.neighbors is None or hasattr(self.neighbors, "kneighbors")):
            raise ValueError(
                "neighbors must be an estimator with kneighbors, such as "
                f"NearestNeighbors(metric='cosine'); got {self.neighbors!r}. Set the "
                "number of neighbours with n_neighbors."
            )
        return Method.named(self.method)

    def _pool(self) -> Any:
        if self.estimator is None:
            return RandomForestClassifier(n_jobs=self.n_jobs)
        return self.estimator

    def _fit_pool(self, rows: Rows, validation: Any) -> FittedPool:
        pool, (pool_seed, seed) = self._pool(), draw_seeds(self.random_state, 2)
        layers, core = peel(pool, fitted=is_frozen(pool))
        check_members_are_models(core, "dynamic selection")
        _refuse_wrappers([layer for layer in layers if not isinstance(layer, Pipeline)])
        if validation == "oob":
            raise ValueError(
                "validation='oob' is not supported, because the members would be "
                "compared on different rows of each region. Hold rows out instead, for "
                "example with validation=0.25."
            )
        if not (fixed := learns_nothing(pool)) and validation == "train":
            raise ValueError(
                "validation='train' would evaluate the members on their training set, "
                "which favours those that overfit. Hold rows out, for example with "
                "validation=0.25, or pass a number of folds for a voting ensemble of "
                "named models."
            )
        if validation == "auto" and not fixed:
            validation = _HOLD_OUT
            if rows.weights is not None and rows.groups is None:  # a region needs two
                validation = max(_HOLD_OUT, 2 / np.count_nonzero(rows.weights))
        if not is_frozen(pool):
            if self.scoring is not None:  # fail before the slow fit
                metrics_on(rows, self.scoring, np.unique(rows.y))
            pool = seeded_clone(pool, None if self.random_state is None else pool_seed)
        fitted = fit_pool(
            pool,
            rows,
            validation,
            hold_back=False,
            seed=seed,
            memory=self.memory,
            refits=False,
        )
        _refuse_wrappers(fitted_wrappers(fitted.members.wrappers))
        held, given = fitted.selecting, fixed or isinstance(validation, Rows)
        refuse_seen(
            why_seen(fitted.estimator, held.X, held.y)
            if given
            else why_seen_frozen(pool, rows.X, rows.y),
            "Members that overfit would look the most competent. Pass held-out data, "
            "or pass an unfitted pool so that the selector holds out a validation set.",
        )
        if not holds_fitted(pool):  # so it is ours to change
            forget_row_weights(fitted.members.parent)
        return fitted

    def _validation_outputs(self, pool: FittedPool, method: Method) -> Predictions:
        """Predict the validation set; decide if ``predict`` needs probabilities."""
        members = pool.members
        if self.combiner == "mean" and not members.has_proba:
            raise ValueError(
                "combiner='mean' needs predict_proba from every member. Use "
                "combiner='plurality'."
            )
        outputs = pool.predict(self.n_jobs)  # without probabilities if they are votes
        soft = (
            members.needs_proba if self.combiner == "auto" else self.combiner == "mean"
        )
        self._soft = soft and outputs.has_proba
        profiles = SPACES[method.region] == "outputs" or method.competence == "meta"
        self._reads_proba = outputs.has_proba and (soft or profiles)
        outputs = outputs.with_proba() if self._reads_proba else outputs
        return outputs.without_zero_weights()

    def _count_neighbors(self, n_rows: int) -> int:
        fix = "Pass more data, or hold out a larger fraction with validation."
        if n_rows < 2:
            raise ValueError(
                "The validation set has only 1 sample, but at least two are needed. "
                f"{fix}"
            )
        if n_rows <= self.n_neighbors:
            warn(
                f"There are only {n_rows} validation rows, so n_neighbors is cut to "
                f"{n_rows - 1}. {fix}"
            )
        return min(self.n_neighbors, n_rows - 1)

    def _learn(self, seen: Validation) -> None:
        """Fit all that depends on the validation rows."""
        method, rows, k = Method(*self.method_), seen.rows, self.n_neighbors_
        # None for no features, "passthrough", our scaling or the user's transformer.
        self._preprocessor: Any = self.preprocessor
        if SPACES[method.region] != "features":
            self._preprocessor = None
        elif not isinstance(self.preprocessor, str):
            self._preprocessor = clone(self.preprocessor).fit(rows.X, rows.y)
        elif self.preprocessor == "scale":
            self._preprocessor = fit_scaling(seen.inner, seen.used)
        points, search = self._placed(seen), (self.neighbors, self.n_jobs)
        record = Record.fit(method, k, points, *search)
        if method.competence == "meta":
            record.known["meta"] = record.fit_meta(
                points, _meta_splits(rows, k), *search
            )
        self._known, self._indexes = record.known, record.indexes

    def _placed(self, seen: Validation) -> Points:
        return Points(self._features(seen.rows.X, seen.inner), seen.outputs)

    def _features(self, X: Any, inner: Any) -> Any:
        """Return the features for the search; ``inner`` is X after the pool's steps."""
        if (preprocessor := self._preprocessor) is None:
            return None
        if isinstance(preprocessor, dict):
            return scale(preprocessor, inner)
        return as_rows(
            inner if isinstance(preprocessor, str) else preprocessor.transform(X)
        )

    @property
    def _record(self) -> Record:
        check_is_fitted(self, "_known")
        method = Method(*self.method_)
        return Record(method, self.n_neighbors_, self._known, self._indexes)

    def _compare(
        self, pool: FittedPool, seen: Validation, splits: list[Split]
    ) -> dict[str, float]:
        asked = asked_rows(len(seen.rows.y))
        try:
            ours = self._cross_validate(seen, splits, asked) if splits else None
        except ValueError:
            if isinstance(self.preprocessor, str):
                raise
            ours = None  # the user's transformer needs more rows, or every category
        rows, _, outputs, _ = seen.take(asked)
        answer = answering(pool, rows.X, outputs, self.n_jobs)
        pools = answer(Candidate(np.arange(len(pool.members)), pool.members))
        return compare_with_pool(rows, self.classes_, ours, pools, self.scoring)

    def _cross_validate(
        self, seen: Validation, splits: list[Split], asked: np.ndarray
    ) -> np.ndarray:
        """Return the probabilities of the ``asked`` rows, each out of fold."""
        shares, fold = np.empty((len(asked), len(self.classes_))), copy.copy(self)
        for others, held in splits:
            fold._learn(seen.take(others))
            held = np.intersect1d(held, asked)
            for batch in fold._record.batches(len(held), len(self.classes_)):
                points = fold._placed(seen.take(held[batch]))
                shares[asked.searchsorted(held[batch])] = fold._shares(points)
        return shares

    def _points(self, X: Any) -> Iterator[Points]:
        """Yield the rows in batches, so that memory does not grow with them."""
        record, X = self._record, as_rows(X)
        check_columns(X, *map(vars(self).get, ("feature_names_in_", "n_features_in_")))
        if not (n_rows := count_rows(X)):
            raise ValueError("Found X with 0 sample(s). Pass at least one row.")
        parts = record.batches(n_rows, len(self.classes_))
        for batch in parts:
            given = X if len(parts) == 1 else take_rows(X, batch)
            inner = self._members._inputs._preprocess(given)
            outputs = self._members._bare.predictions(inner, n_jobs=self.n_jobs)
            if not self._reads_proba:
                outputs.read_proba = None
            yield Points(self._features(given, inner), outputs.with_proba())

    def _shares(self, points: Points) -> np.ndarray:
        record, codes = self._record, points.outputs.codes
        if self._soft:
            return record.method.combine(record.region(points), soft=True)
        # Where all members agree, the selection does not matter.
        shares = (codes[:, :1] == np.arange(len(self.classes_))) * 1.0
        if len(split := np.flatnonzero((codes != codes[:, :1]).any(axis=1))):
            region = record.region(points.take(split))
            shares[split] = record.method.combine(region, soft=False)
        return shares

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the selected members' mean probabilities, or their vote fractions.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Samples to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Class probabilities, with columns in the order of ``classes_``.
        """
        return np.vstack([*map(self._shares, self._points(X))])

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class; a tie goes to the first of ``classes_``.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Samples to classify.

        Returns
        -------
        ndarray of shape (n_samples,)
            Predicted class labels.
        """
        shares = map(self._shares, self._points(X))
        codes = np.concatenate([batch.argmax(axis=1) for batch in shares])
        return self.classes_.take(codes)

    def member_weights(self, X: Any) -> np.ndarray:
        """Return each member's weight for each row, which is 0 if it is not selected.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Samples to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_members)
            Rows sum to 1; columns follow ``member_names_``.
        """
        record = self._record
        regions = map(record.region, self._points(X))
        return np.vstack([*map(record.method.weights, regions)])

    def competence(self, X: Any) -> np.ndarray:
        """Return each member's competence in each row's region.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Samples to classify.

        Returns
        -------
        ndarray of shape (n_samples, n_members)
            Values from 0 to 1; columns follow ``member_names_``.
        """
        record = self._record
        regions = map(record.region, self._points(X))
        return np.vstack([*map(record.method.competences, regions)])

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
        return inherit_input_tags(super().__sklearn_tags__(), inner)


def _refuse_wrappers(wrappers: list[Any]) -> None:
    if wrappers:
        name = type(wrappers[0]).__name__
        raise ValueError(
            f"The pool is inside a {name}, which applies to the prediction of all the "
            "members, not of those selected for a row. Pass the pool itself, and put "
            "the threshold or calibration around the selector: "
            f"{name}(DynamicSelector(pool))."
        )


def _meta_splits(rows: Rows, n_neighbors: int) -> list[Split]:
    """Return splits that keep a row's group and duplicates out of its region.

    There are no splits if the rows are independent.
    """
    independent = rows.groups is None and not rows.ordered
    if independent and (originals(rows.X, rows.y) == np.arange(len(rows.y))).all():
        return []
    return region_splits(rows, max(n_neighbors, N_PROFILES) + 1)
