"""Boosting that shows each round's sample distribution and diversity."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import AdaBoostClassifier, VotingClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Tags, check_array, check_random_state

from skdiversity._core.fitting import (
    atomic,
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
from skdiversity._core.validation import check_count, check_option
from skdiversity.ensemble._base import BaseEnsemble, documented
from skdiversity.members import Members, get_members, to_sklearn
from skdiversity.members._distributions import arc_x4_emphasis, sample_distributions
from skdiversity.members._mixin import EnsembleMixin
from skdiversity.metrics import get_measure, pairwise_diversity


@documented
class DiversityBoostingClassifier(EnsembleMixin, BaseEnsemble):
    """Boosting that shows each round's sample distribution and diversity.

    Parameters
    ----------
    estimator : classifier, default=None
        The model to boost; by default a decision stump. SAMME needs one that takes
        ``sample_weight``, and gives it y's own labels.
    n_estimators : int, default=50
        Number of rounds. SAMME stops early at a perfect or a useless member.
    algorithm : {"SAMME", "arc-x4"}, default="SAMME"
        "SAMME" fits a :class:`sklearn.ensemble.AdaBoostClassifier`, and predicts as
        that does. Breiman's "arc-x4", in our reading, draws each round's rows with
        probability proportional to ``1 + m**4``, where ``m`` earlier members got the
        row wrong, and takes an unweighted vote.
    learning_rate : float, default=1.0
        Scales SAMME's member weights. It must stay 1 for arc-x4, which has none.
    random_state : int, RandomState or None, default=None
        Seeds the members and the draws.

    Attributes
    ----------
    estimators_ : list of classifiers
        The members, in the order of their rounds. XGBoost takes only the labels 0, 1,
        2, ..., so one that met others stands alone in a ``VotingClassifier``.
    estimator_weights_ : ndarray of shape (n_members,)
        Their weights in the vote.
    estimator_errors_ : ndarray of shape (n_members,)
        Their training errors, each under its own round's distribution.
    sample_distributions_ : ndarray of shape (n_members, n_samples)
        The weight of each training row in each round; every round sums to 1.
    $fitted

    References
    ----------
    arc-x4 is our reading of Breiman (1998). SAMME is scikit-learn's. For diversity in
    boosted ensembles, see:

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
    _is_boosted = True

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        algorithm: str = "SAMME",
        learning_rate: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.algorithm = algorithm
        self.learning_rate = learning_rate
        self.random_state = random_state

    @atomic
    @documented
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **metadata: Any,
    ) -> "DiversityBoostingClassifier":
        """Fit the members, one round after another.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The first round's row weights.
        $metadata_returns
        """
        check_option(self.algorithm, "algorithm", ("SAMME", "arc-x4"))
        rounds = check_count(self.n_estimators, "n_estimators")
        rows = self._check_rows(X, y, sample_weight, metadata)
        X, labels, weights = rows.X, rows.y, rows.weights
        check_fits((rounds, len(labels)), 32, "sample_distributions_", "Boost less.")
        members = self._samme(rows) if self.algorithm == "SAMME" else self._arc_x4(rows)
        self._adopt(members)
        self.estimator_weights_ = members.total_weights
        self.sample_distributions_ = sample_distributions(members, X, labels, weights)
        wrong = members.predict_members(X).T != labels
        self.estimator_errors_ = (self.sample_distributions_ * wrong).sum(axis=1)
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
            Rows to measure on.
        y : array-like of shape (n_samples,), default=None
            True labels. Only oracle measures need them.
        measure : str or callable, default="disagreement"
            A measure in :data:`~skdiversity.metrics.MEASURES`, its name, or a
            function ``f(y_true, y_pred)``.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.

        Yields
        ------
        float
            The measure after each round from the second on.
        """
        found = get_measure(measure)
        soft = found.output == "proba"
        outputs = self.predict_members_proba(X) if soft else self.predict_members(X)
        options: dict = {"sample_weight": sample_weight, "labels": self.classes_}
        sizes = np.arange(2, outputs.shape[1] + 1)
        if found.pairwise:
            matrix = pairwise_diversity(y, outputs, measure=measure, **options)
            totals = np.tril(matrix, -1).sum(axis=1).cumsum()[1:]
            yield from (totals / (sizes * (sizes - 1) / 2)).tolist()
        else:
            yield from (found(y, outputs[:, :n], **options) for n in sizes)

    def _children(self) -> dict[str, tuple[Any, str]]:
        # AdaBoost passes nothing on but the weights of each round.
        return {} if self.algorithm == "SAMME" else super()._children()

    def _samme(self, rows: Rows) -> Members:
        classes, codes = np.unique(rows.y, return_inverse=True)
        if len(classes) > 2 and predicts_a_column(self.estimator):
            raise ValueError(
                "Of more than two classes CatBoost predicts a column, which "
                "scikit-learn's AdaBoost misreads. Use algorithm='arc-x4'."
            )
        boosting = AdaBoostClassifier(
            # AdaBoost reseeds each member, but sees only those seeds that are listed.
            seeded_clone(self._member(), 0),
            n_estimators=self.n_estimators,
            learning_rate=self.learning_rate,
            random_state=self.random_state,
        )
        if not needs_codes(self._member()) or keys(classes) == [*range(len(classes))]:
            return get_members(fit_rows(boosting, rows))
        for_codes(boosting.estimator, classes)
        fit_rows(boosting, replace(rows, y=codes))
        # AdaBoost counts its members' predictions as labels.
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
        rows = replace(rows, X=X, y=codes, weights=None)  # the draws stand for them
        mistakes = np.zeros(len(codes))
        fitted = []
        for seed in draw_seeds(rng, self.n_estimators):
            emphasis = prior * arc_x4_emphasis(mistakes)
            draw = rng.choice(len(codes), len(codes), p=emphasis / emphasis.sum())
            member = seeded_clone(self._member(), seed, override=True)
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
        tags.input_tags.allow_nan = False
        # Unweighted stumps cannot tell three classes apart.
        tags.classifier_tags.poor_score = self.algorithm == "arc-x4"
        return tags
