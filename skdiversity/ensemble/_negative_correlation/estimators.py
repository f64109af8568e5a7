"""Forests whose trees are trained against each other's errors."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array, issparse
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_sample_weight

from skdiversity._core.docs import shared_docs
from skdiversity._core.fitting import atomic
from skdiversity._core.memory import check_fits
from skdiversity._core.parallel import draw_seeds
from skdiversity._core.validation import (
    as_tree_input,
    check_count,
    check_fit_input,
    check_option,
    check_real,
    check_weights,
)
from skdiversity._sklearn_compat import build_tree, forget_drawn_rows
from skdiversity.ensemble._negative_correlation.forest import (
    N_PILOT_TREES,
    SPLITTERS,
    Grower,
)
from skdiversity.ensemble._negative_correlation.grower import Limits
from skdiversity.members import get_members
from skdiversity.members._shared import EnsembleMixin, RegressorEnsembleMixin

_BEST_CUTS = 16

documented = shared_docs(
    first_parameters="""
        n_estimators : int, default=100
            Number of trees.
        strength : float in [0, 1] or "auto", default="auto"
            How strongly each tree corrects the errors of the earlier trees; 0 gives a
            plain forest. "auto" :ref:`chooses it out of bag <choosing_strength>`, and
            gives 0 if the errors look like noise.
        splitter : {"auto", "random", "best", "mixed"}, default="auto"
            "random" tries one random threshold on each feature, as ExtraTrees does;
            "best" tries 16 across the node's range; "mixed" alternates the two kinds of
            tree. "auto" chooses out of bag.
    """,
    limits="""
        max_depth : int, default=None
            The maximum depth of a tree.
        min_samples_leaf : int, default=1
            The minimum number of distinct samples in a leaf.
    """,
    last_parameters="""
        n_jobs : int, default=None
            Number of threads. The result does not depend on it. At most a twelfth of
            the trees are grown in parallel.
        random_state : int, RandomState or None, default=None
            Controls the bootstrap samples and the splits.
    """,
    fitted="""
        strength_ : float
            The strength used.
        splitter_ : str
            The splitter used. Passing `strength_` and `splitter_` back as parameters
            gives the same forest faster.
        feature_importances_ : ndarray of shape (n_features,)
            Impurity-based importances: each feature's fraction of the total decrease in
            impurity.
        n_features_in_ : int
            Number of features seen in ``fit``.
        feature_names_in_ : ndarray of str
            Names of the features seen in ``fit``. Only set if X had feature names.
    """,
    references="""
        The form for trees and the choice of strength are our own, after our reading of
        Liu and Yao's negative correlation learning (1999).
    """,
)


class BaseNegativeCorrelation(BaseEstimator):
    """Base class that grows the trees and stores them in a scikit-learn forest."""

    _errs_on_training_rows = True
    _forest_type: type
    _draws_per_row: ClassVar[dict[str, float]]  # by splitter
    _strength_per_step: float  # for 100 trees
    _longest_step: float

    @atomic
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Any:
        """Choose any parameters that are "auto", and grow the trees.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The training samples, which must be numeric and may contain NaN. A sparse
            matrix is converted to dense.
        y : array-like of shape (n_samples,)
            The class labels or regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights. Each tree draws samples with probability proportional to
            them.

        Returns
        -------
        self
            This estimator.
        """
        n_trees = check_count(self.n_estimators, "n_estimators")
        check_option(self.splitter, "splitter", ["auto", *SPLITTERS])
        if isinstance(self.strength, str):
            check_option(self.strength, "strength", ["auto"])
        else:
            check_real(self.strength, "strength", 0, 1)
        X, y, weights = check_fit_input(self, X, y, sample_weight)
        names = vars(self).get("feature_names_in_")
        X = as_tree_input(X, names, vars(self).get("n_features_in_"), allow_nan=True)
        forest = self._blank_forest(X.shape[1], y)
        (blank,) = forest.estimators_
        grower = self._grower(
            X, y, np.ones(len(y)) if weights is None else weights, blank
        )

        seeds = draw_seeds(self.random_state, N_PILOT_TREES + n_trees)
        self.splitter_, self.strength_ = self._choose(grower, seeds[:N_PILOT_TREES])
        trees = grower.forest(self.splitter_, self.strength_, seeds[N_PILOT_TREES:])
        forest.estimators_ = [_as_sklearn(blank, *tree) for tree in trees]
        forest.n_estimators = n_trees
        if names is not None:
            forest.feature_names_in_ = names
        self._adopt(get_members(forest))
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's fraction of the total decrease in impurity."""
        return self.__skdiversity_members__().parent.feature_importances_

    def _blank_forest(self, n_features: int, y: np.ndarray) -> Any:
        """Return a fitted one-tree forest, as a template for the grown trees."""
        if self.max_depth is not None:
            check_count(self.max_depth, "max_depth")
        forest = self._forest_type(
            1,
            max_depth=self.max_depth,
            min_samples_leaf=check_count(self.min_samples_leaf, "min_samples_leaf"),
            random_state=0,
        )
        if self.max_features != "auto":
            forest.set_params(max_features=self.max_features)
        y = (
            np.unique(y).repeat(2)
            if self._forest_type is RandomForestClassifier
            else y[:1]
        )
        forest.fit(csc_array((len(y), n_features), dtype=np.float32), y)
        forget_drawn_rows(forest)
        return forest.set_params(random_state=None)

    def _grower(self, X: Any, y: np.ndarray, weights: np.ndarray, blank: Any) -> Grower:
        if issparse(X):
            fix = "Select or reduce the columns first, or use a random forest."
            check_fits(X.shape, 16, "X as a dense array", fix)
            X = X.toarray()
        outputs, targets, weights = self._encode(y, weights / weights.max())
        kept = slice(None) if weights.all() else weights > 0
        X, n_outputs = X[kept], int(outputs.max()) + 1
        n_tried = self._auto_features(X.shape[1])
        if self.max_features != "auto":
            n_tried = (blank.max_features_,) * 2
        shape = int(self.min_samples_leaf), int(self.max_depth or len(X))
        limits = {
            "random": Limits(int(n_tried[0]), 1, *shape),
            "best": Limits(int(n_tried[1]), _BEST_CUTS, *shape),
        }
        rows = X, outputs.astype(np.uint32)[kept], targets[kept], weights[kept]
        return Grower(*rows, n_outputs, self._draws_per_row, limits, self.n_jobs)

    def _choose(self, grower: Grower, seeds: list[int]) -> tuple[str, float]:
        """Return the splitter and the strength, with a pilot forest if need be."""
        splitter, strength = self.splitter, self.strength
        if "auto" not in (splitter, strength):
            return splitter, float(strength)
        mates = grower.pilot("mixed" if splitter == "auto" else splitter, seeds)
        step, error = grower.correction(mates)
        if splitter == "auto":
            for_random, for_best = self._handicaps(step)
            errors = {
                "random": grower.correction(mates[:, ::2])[1] * for_random,
                "mixed": error,
                "best": grower.correction(mates[:, 1::2])[1] * for_best,
            }
            splitter = min(errors, key=errors.__getitem__)
        if strength == "auto":  # errors add up, so more trees need less strength
            step = min(step, self._longest_step) * min(2, 100 / self.n_estimators)
            strength = self._strength_per_step * step
        return splitter, float(strength)

    def _handicaps(self, step: float) -> tuple[float, float]:
        """Return multipliers for the pilot errors of random and of best splits."""
        return 1, 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _as_sklearn(blank: Any, nodes: np.ndarray, table: np.ndarray) -> Any:
    left = nodes["left"].astype(np.intp)
    splits = left > 0
    fields = {
        "left_child": np.where(splits, left, -1),
        "right_child": np.where(splits, left + 1, -1),
        "feature": np.where(splits, nodes["feature"].astype(np.intp), -2),
        "threshold": np.where(splits, nodes["threshold"], -2),
        "missing_go_to_left": splits * nodes["missing_left"],
        "n_node_samples": nodes["stop"] - nodes["start"],
        "weighted_n_node_samples": table[:, 0],
        "impurity": table[:, 1],
    }
    return build_tree(blank, fields, table[:, 2:].copy(), int(nodes["depth"][-1]))


@documented
class NegativeCorrelationRegressor(RegressorEnsembleMixin, BaseNegativeCorrelation):
    """A forest in which each tree compensates for the errors of the earlier trees.

    Each tree is fitted, on its bootstrap sample, to ``y + strength * sum(y - f(x))``
    clipped to the range of y. The sum is over the earlier trees f for which the sample
    is out of bag. The forest predicts the mean of the trees, so it also stays within
    that range. Read more in the :ref:`user guide <negative_correlation>`.

    Parameters
    ----------
    $first_parameters
    max_features : int, float, str or None, default="auto"
        The number of features to consider at each split, as in a random forest. "auto"
        is all of them for random splits, and 60% for best splits.
    $limits
    $last_parameters

    Attributes
    ----------
    estimators_ : list of DecisionTreeRegressor
        The trees, in the order in which they were grown.
    $fitted

    References
    ----------
    $references

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from skdiversity.ensemble import NegativeCorrelationRegressor
    >>> forest = NegativeCorrelationRegressor(random_state=0)
    >>> forest.fit(*make_friedman1(500, random_state=0)).strength_ > 0.03
    True
    >>> forest.fit(*make_friedman1(500, noise=20, random_state=0)).strength_
    0.0
    """

    _forest_type = RandomForestRegressor
    _draws_per_row: ClassVar = dict.fromkeys(SPLITTERS, 1.0)
    _strength_per_step, _longest_step = 0.05, 1.5

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        strength: float | str = "auto",
        splitter: str = "auto",
        max_features: float | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.strength = strength
        self.splitter = splitter
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _encode(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.zeros(len(y)), y.copy(), weights

    def _auto_features(self, width: int) -> tuple[float, float]:
        return width, max(round(0.6 * width), 1)


@documented
class NegativeCorrelationClassifier(EnsembleMixin, BaseNegativeCorrelation):
    """A forest in which each tree focuses on the errors of the earlier trees.

    Each tree draws samples with probability proportional to
    ``1 + strength * sum(1 - p)``, where p is the predicted probability of the sample's
    true class. The sum is over the earlier trees for which the sample is out of bag.
    The forest predicts the mean of the trees' probabilities. Read more in the
    :ref:`user guide <negative_correlation>`.

    Parameters
    ----------
    $first_parameters
    max_features : int, float, str or None, default="auto"
        The number of features to consider at each split, as in a random forest. "auto"
        is "sqrt" for best splits. For random splits it is a third of the features,
        clipped to between one and two times "sqrt".
    $limits
    class_weight : dict or "balanced", default=None
        Class weights, by which the sample weights are multiplied.
    $last_parameters

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
        The trees, in the order in which they were grown. They predict indices into
        `classes_`.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    $fitted

    References
    ----------
    $references

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdiversity.ensemble import NegativeCorrelationClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> forest = NegativeCorrelationClassifier(random_state=0).fit(X[::2], y[::2])
    >>> forest.score(X[1::2], y[1::2]) > 0.96
    True
    """

    _forest_type = RandomForestClassifier
    _draws_per_row: ClassVar = {"random": 2.5, "mixed": 1.5, "best": 1.5}
    _strength_per_step, _longest_step = 2.0, 0.2

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        strength: float | str = "auto",
        splitter: str = "auto",
        max_features: float | str | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.strength = strength
        self.splitter = splitter
        self.max_features = max_features
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _encode(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        if self.class_weight is not None:
            weights = weights * compute_sample_weight(self.class_weight, y)
            check_weights(weights, len(y), "class_weight")
        return np.unique(y, return_inverse=True)[1], np.ones(len(y)), weights

    def _auto_features(self, width: int) -> tuple[float, float]:
        root = math.sqrt(width)
        return min(max(width / 3, root), 2 * root), root

    def _handicaps(self, step: float) -> tuple[float, float]:
        # Pilot errors for classification have up to 10% noise, so require a clear
        # difference. Otherwise prefer random splits on clean data, and mixed splits on
        # the rest.
        return 1 + 0.6 * (0.75 - min(step, 1.25)), 1.15
