"""Boosting that exposes each round's sample distribution and diversity."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_regressor
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor, VotingClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import Tags, check_array, check_random_state

from skdiversity._core.fitting import (
    atomic,
    declines_weights,
    fit_rows,
    for_codes,
    needs_codes,
    predicts_a_column,
    seeded_clone,
)
from skdiversity._core.labels import keys
from skdiversity._core.memory import check_fits
from skdiversity._core.parallel import draw_seeds
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_count, check_option, check_real
from skdiversity.ensemble._base import BaseEnsemble, check_member, documented
from skdiversity.ensemble._distributions import arc_x4_emphasis, replay_boosting
from skdiversity.members import Members, get_members, to_sklearn
from skdiversity.members._shared import (
    EnsembleMixin,
    MembersMixin,
    RegressorEnsembleMixin,
)
from skdiversity.metrics import pairwise_diversity
from skdiversity.metrics._shared import measure_for

Boosting = TypeVar("Boosting", bound="_Boosting")


class _Boosting(MembersMixin, BaseEnsemble):
    """Base class that records the rounds fitted by a subclass's ``_boost``."""

    _errs_on_training_rows = True
    n_estimators: int

    def _boost(self, rows: Rows) -> Members:
        raise NotImplementedError

    @atomic
    @documented
    def fit(
        self: Boosting,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **metadata: Any,
    ) -> Boosting:
        """Fit the members, one round after another.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The class labels or regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The sample weights of the first round.
        $metadata_returns
        """
        rounds = check_count(self.n_estimators, "n_estimators")
        rows = self._check_rows(X, y, sample_weight, metadata)
        check_fits(
            (rounds, len(rows.y)), 32, "sample_distributions_", "Reduce n_estimators."
        )
        self._adopt(members := self._boost(rows))
        self.estimator_weights_ = members.total_weights
        self.sample_distributions_, self.estimator_errors_ = replay_boosting(
            members, rows.X, rows.y, rows.weights, getattr(self, "exponent", 4)
        )
        return self

    def staged_diversity(
        self,
        X: Any,
        y: ArrayLike | None = None,
        measure: Any = "disagreement",
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Iterator[float]:
        """Yield the diversity of the first two members, the first three, and so on.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples to measure diversity on.
        y : array-like of shape (n_samples,), default=None
            True labels or targets. Required by measures that use the members' errors.
        measure : str or callable, default="disagreement"
            A measure in :data:`~skdiversity.metrics.MEASURES`, its name, or a
            function ``f(y_true, y_pred)``.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights.

        Yields
        ------
        float
            The measure after each round from the second on.
        """
        members = self._members_for(X)
        found = measure_for(measure, is_regressor(self))
        soft = found.output == "proba"
        read = members.predict_members_proba if soft else members.predict_members
        outputs = read(X)
        options: dict = {"sample_weight": sample_weight, "labels": members.classes}
        sizes = np.arange(2, outputs.shape[1] + 1)
        if found.pairwise:
            matrix = pairwise_diversity(y, outputs, measure=found, **options)
            totals = np.tril(matrix, -1).sum(axis=1).cumsum()[1:]
            yield from (totals / (sizes * (sizes - 1) / 2)).tolist()
        else:
            yield from (found(y, outputs[:, :n], **options) for n in sizes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags


@documented
class DiversityBoostingClassifier(EnsembleMixin, _Boosting):
    """A boosting classifier that exposes each round's sample weights and diversity.

    Parameters
    ----------
    estimator : classifier, default=None
        The base estimator; by default a decision stump. SAMME requires one that accepts
        ``sample_weight``, and fits it on the original labels in y.
    n_estimators : int, default=50
        Number of boosting rounds. SAMME stops early if a member is perfect, or no
        better than chance.
    algorithm : {"SAMME", "arc-x4"}, default="SAMME"
        "SAMME" fits a :class:`sklearn.ensemble.AdaBoostClassifier`, and makes the same
        predictions. Breiman's "arc-x4", in our reading, resamples the training set in
        each round with probability proportional to ``1 + m**exponent``, where ``m`` is
        the number of earlier members that misclassified the sample. It predicts by
        unweighted vote.
    learning_rate : float, default=1.0
        Scales SAMME's member weights. It must be 1 for arc-x4, which has no member
        weights.
    exponent : float, default=4.0
        How strongly arc-x4 favours misclassified samples, from 0 to 32. At 0 all
        samples are equally likely, which is bagging. Higher values give members that
        are more diverse and less accurate; see :ref:`arcing`. It must be left at 4 for
        SAMME.
    random_state : int, RandomState or None, default=None
        Controls the members' seeds and the resampling.

    Attributes
    ----------
    estimators_ : list of classifiers
        The fitted members, in the order of their rounds. XGBoost only accepts the
        labels 0, 1, 2, ..., so an XGBoost member fitted on other labels is wrapped in a
        ``VotingClassifier`` of its own.
    estimator_weights_ : ndarray of shape (n_members,)
        The members' weights in the vote.
    estimator_errors_ : ndarray of shape (n_members,)
        Each member's training error, weighted by its round's sample distribution.
    sample_distributions_ : ndarray of shape (n_members, n_samples)
        The weight of each training sample in each round. Each round's weights sum to 1.
    $fitted

    References
    ----------
    arc-x4 is our reading of Breiman (1998). SAMME is scikit-learn's. For Skalak's call
    for boosting with a tunable mix of accuracy and diversity, see:

    $kuncheva

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skdiversity.ensemble import DiversityBoostingClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> boosting = DiversityBoostingClassifier(n_estimators=10).fit(X, y)
    >>> boosting.sample_distributions_.shape
    (10, 569)
    >>> by_round = list(boosting.staged_diversity(X, y))
    >>> by_round[-1] > by_round[0]
    True
    """

    _default_estimator = DecisionTreeClassifier(max_depth=1)

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        algorithm: str = "SAMME",
        learning_rate: float = 1.0,
        exponent: float = 4.0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.algorithm = algorithm
        self.learning_rate = learning_rate
        self.exponent = exponent
        self.random_state = random_state

    def _boost(self, rows: Rows) -> Members:
        check_option(self.algorithm, "algorithm", ("SAMME", "arc-x4"))
        check_real(self.exponent, "exponent", 0, 32)  # so that no weight overflows
        return self._samme(rows) if self.algorithm == "SAMME" else self._arc_x4(rows)

    def _children(self) -> dict[str, tuple[Any, str]]:
        # AdaBoost passes nothing on but the weights of each round.
        return {} if self.algorithm == "SAMME" else super()._children()

    def _samme(self, rows: Rows) -> Members:
        if self.exponent != 4:
            raise ValueError(
                f"SAMME has no exponent; got {self.exponent!r}. Leave it at 4, or use "
                "algorithm='arc-x4'."
            )
        if declines_weights(self._member()):
            raise ValueError(
                "SAMME boosts by weighting the samples, but estimator declines "
                "sample_weight through metadata routing. Remove that request, or use "
                "algorithm='arc-x4'."
            )
        classes, codes = np.unique(rows.y, return_inverse=True)
        if len(classes) > 2 and predicts_a_column(self.estimator):
            raise ValueError(
                "With more than two classes, CatBoost predicts a column vector, which "
                "scikit-learn's AdaBoost misreads. Use algorithm='arc-x4'."
            )
        if self._member().get_params().get("cat_features") is not None:
            raise ValueError(
                "scikit-learn's AdaBoost cannot clone a CatBoost model that has "
                "cat_features. Use algorithm='arc-x4'."
            )
        boosting = AdaBoostClassifier(
            # AdaBoost reseeds each member, but only sees seeds that get_params lists.
            seeded_clone(self._member(), 0),
            n_estimators=self.n_estimators,
            learning_rate=self.learning_rate,
            random_state=self.random_state,
        )
        if not needs_codes(self._member()) or keys(classes) == [*range(len(classes))]:
            return get_members(fit_rows(boosting, rows))
        for_codes(boosting.estimator, classes)
        fit_rows(boosting, replace(rows, y=codes))
        # AdaBoost treats its members' predictions as labels.
        boosting.classes_ = classes
        boosting.estimators_ = [
            to_sklearn(Members([member], classes, encoded=True, rule="mean"))
            for member in boosting.estimators_
        ]
        return get_members(boosting)

    def _arc_x4(self, rows: Rows) -> Members:
        if self.learning_rate != 1:
            raise ValueError(
                f"arc-x4 has no learning rate; got {self.learning_rate!r}. Leave it "
                "at 1, or use algorithm='SAMME'."
            )
        X = check_array(rows.X, accept_sparse="csr", dtype=None, input_name="X")
        rng = check_random_state(self.random_state)
        classes, codes = np.unique(rows.y, return_inverse=True)
        prior = np.ones(len(codes)) if rows.weights is None else rows.weights
        # Resampling applies the weights.
        rows = replace(rows, X=X, y=codes, weights=None)
        mistakes = np.zeros(len(codes))
        fitted, template = [], seeded_clone(self._member(), None)
        if (columns := template.get_params().get("cat_features")) is not None:
            # CatBoost's cat_features may be names, but members are fitted on an array.
            names = getattr(self, "feature_names_in_", ())
            places = {name: j for j, name in enumerate(names)}
            template.set_params(cat_features=[places.get(c, c) for c in columns])
        for seed in draw_seeds(rng, self.n_estimators):
            emphasis = prior * arc_x4_emphasis(mistakes, self.exponent)
            draw = rng.choice(len(codes), len(codes), p=emphasis / emphasis.sum())
            member = seeded_clone(template, seed, override=True)
            drawn = classes[np.flatnonzero(np.bincount(codes[draw]))]
            if len(drawn) < len(classes) and needs_codes(member):
                alone = [("member", for_codes(member, drawn))]
                member = VotingClassifier(alone, voting="soft")
            else:
                for_codes(member, classes)
            fitted.append(fit_rows(member, rows.take(draw)))
            votes = Members([member], classes, encoded=True).predict_codes(X)
            mistakes += votes[:, 0] != codes
        return Members(
            fitted,
            classes,
            encoded=True,
            as_array=True,
            allow_nan=False,
            n_features=X.shape[1],
            feature_names=getattr(self, "feature_names_in_", None),
            boosting="arc-x4",
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Unweighted stumps cannot tell three classes apart.
        tags.classifier_tags.poor_score = self.algorithm == "arc-x4"
        return tags


@documented
class DiversityBoostingRegressor(RegressorEnsembleMixin, _Boosting):
    """AdaBoost.R2 that exposes each round's sample weights and diversity.

    It fits a :class:`sklearn.ensemble.AdaBoostRegressor`, and makes the same
    predictions: the weighted median of the members.

    Parameters
    ----------
    estimator : regressor, default=None
        The base estimator; by default a tree of depth 3. Each round resamples the
        training set, so the estimator need not accept ``sample_weight``.
    n_estimators : int, default=50
        Number of boosting rounds. Boosting stops early if a member is perfect, or has a
        mean loss of at least 0.5.
    learning_rate : float, default=1.0
        Scales the members' weights, and therefore each update of the sample
        distribution.
    loss : {"linear", "square", "exponential"}, default="linear"
        The loss of a sample: ``e``, ``e**2`` or ``1 - exp(-e)``, where ``e`` is its
        absolute error divided by the member's largest absolute error.
    random_state : int, RandomState or None, default=None
        Controls the members' seeds and the resampling.

    Attributes
    ----------
    estimators_ : list of regressors
        The fitted members, in the order of their rounds.
    estimator_weights_ : ndarray of shape (n_members,)
        The members' weights in the median.
    estimator_errors_ : ndarray of shape (n_members,)
        Each member's mean training loss, weighted by its round's sample distribution.
    sample_distributions_ : ndarray of shape (n_members, n_samples)
        The weight of each training sample in each round. Each round's weights sum to 1.
    $columns

    References
    ----------
    AdaBoost.R2 is Drucker's (1997), as scikit-learn implements it.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdiversity.ensemble import DiversityBoostingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> boosting = DiversityBoostingRegressor(n_estimators=10, random_state=0).fit(X, y)
    >>> boosting.sample_distributions_.shape
    (10, 442)
    >>> len(list(boosting.staged_diversity(X, y)))
    9
    """

    _default_estimator = DecisionTreeRegressor(max_depth=3)

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.random_state = random_state

    def staged_diversity(
        self,
        X: Any,
        y: ArrayLike | None = None,
        measure: Any = "error_correlation",
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Iterator[float]:
        """Yield the diversity of the first two members, the first three, and so on.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples to measure diversity on.
        y : array-like of shape (n_samples,), default=None
            True targets. Required by measures that use the members' errors.
        measure : str or callable, default="error_correlation"
            A measure in :data:`~skdiversity.metrics.REGRESSION_MEASURES`, its name, or
            a function ``f(y_true, y_pred)``.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights.

        Returns
        -------
        iterator of float
            The measure after each round from the second on.
        """
        return super().staged_diversity(X, y, measure, sample_weight=sample_weight)

    def _children(self) -> dict[str, tuple[Any, str]]:
        return {}  # AdaBoost passes nothing on.

    def _boost(self, rows: Rows) -> Members:
        member = seeded_clone(check_member(self._member(), regression=True), 0)
        boosting = AdaBoostRegressor(
            member,
            n_estimators=self.n_estimators,
            learning_rate=self.learning_rate,
            loss=self.loss,
            random_state=self.random_state,
        )
        return get_members(fit_rows(boosting, rows))
