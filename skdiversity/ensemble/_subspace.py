"""Ho's random subspace method."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import BaggingClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import check_array, check_random_state

from skdiversity._core.fitting import atomic, fit_rows, for_codes, seeded_clone
from skdiversity._core.parallel import draw_seeds, run_jobs
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_count, check_real
from skdiversity.ensemble._base import BaseEnsemble, check_member, documented
from skdiversity.members import get_members
from skdiversity.members._shared import EnsembleMixin


@documented
class RandomSubspaceClassifier(EnsembleMixin, BaseEnsemble):
    """An ensemble whose members are fitted on all samples but only some features.

    This is our reading of Ho's random subspace method: fully grown trees, each fitted
    on a random half of the features, whose class probabilities are averaged. Members
    without ``predict_proba`` are combined by vote. Read more in the
    :ref:`user guide <generators>`.

    Parameters
    ----------
    estimator : classifier, default=None
        The model to fit in each subspace; by default a decision tree.
    n_estimators : int, default=100
        Number of members.
    max_features : int or float, default=0.5
        The number of features drawn for each member, or the fraction of them (rounded
        down, but at least one).
    n_jobs : int, default=None
        Number of joblib workers.
    random_state : int, RandomState or None, default=None
        Seeds the subspaces and the members.

    Attributes
    ----------
    estimators_ : list of classifiers
        The fitted members. They predict indices into `classes_`.
    estimators_features_ : list of ndarray
        The indices of the features drawn for each member.
    $fitted

    References
    ----------
    Our reading of Ho (1998), whom the survey cites:

    $kuncheva

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdiversity.ensemble import RandomSubspaceClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> forest = RandomSubspaceClassifier(n_estimators=10, random_state=0).fit(X, y)
    >>> len(forest.estimators_features_[0])
    32
    """

    _default_estimator = DecisionTreeClassifier()

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 100,
        *,
        max_features: float = 0.5,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    @documented
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **metadata: Any,
    ) -> RandomSubspaceClassifier:
        """Draw the subspaces, and fit a member in each.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The training samples. The members receive them as an array or a sparse
            matrix.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights, which the estimator must accept.
        $metadata_returns
        """
        member = check_member(self._member())
        size = check_count(self.n_estimators, "n_estimators", 2)
        rows = self._check_rows(X, y, sample_weight, metadata)
        classes, codes = np.unique(rows.y, return_inverse=True)
        array = check_array(rows.X, "csc", dtype=None, ensure_all_finite=False)
        rng = check_random_state(self.random_state)
        member = for_codes(seeded_clone(member, None), classes)
        fresh = [seeded_clone(member, s, override=True) for s in draw_seeds(rng, size)]

        # scikit-learn's bagging draws the subspaces, and holds the members for export.
        # It cannot fit them: without a bootstrap, recent releases ignore the weights.
        bagging = BaggingClassifier(
            DummyClassifier(),
            size,
            max_features=self._width(array.shape[1]),
            bootstrap=False,
            random_state=draw_seeds(rng, 1)[0],
        ).fit(rows.X, codes)
        rows = replace(rows, X=array, y=codes)
        jobs = zip(fresh, bagging.estimators_features_, strict=True)
        bagging.estimators_ = run_jobs(partial(_fit_member, rows), jobs, self.n_jobs)
        bagging.estimator = bagging.estimator_ = seeded_clone(member, None)
        bagging.classes_ = classes
        self._adopt(get_members(bagging))
        self.estimators_features_ = bagging.estimators_features_
        return self

    def _width(self, n_features: int) -> int:
        if not isinstance(self.max_features, Integral):
            share = check_real(self.max_features, "max_features", 0, 1, ends="(]")
            return max(1, int(share * n_features))
        if check_count(self.max_features, "max_features") > n_features:
            raise ValueError(
                f"max_features={self.max_features}, but X has {n_features} feature(s). "
                "Reduce max_features, or pass a fraction such as 0.5."
            )
        return int(self.max_features)


def _fit_member(rows: Rows, job: tuple[Any, np.ndarray]) -> Any:
    member, columns = job
    return fit_rows(member, replace(rows, X=rows.X[:, columns]))
