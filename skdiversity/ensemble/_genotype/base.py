"""The search space, scoring and attributes shared by genotype and swarm ensembles."""

from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from skdiversity._core.docs import shared_docs
from skdiversity._core.labels import encode
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import check_held_out, check_option, check_real
from skdiversity._predictions import RULES
from skdiversity.artmap import FuzzyARTMAPClassifier
from skdiversity.ensemble._base import DOCS, BaseEnsemble, check_combiner, check_member
from skdiversity.ensemble._genotype.member_factory import MemberFactory
from skdiversity.ensemble._genotype.particles import diversity_of
from skdiversity.ensemble._genotype.space import Space
from skdiversity.members import Members
from skdiversity.members._shared import EnsembleMixin
from skdiversity.metrics._shared import INDICATORS, around_optima

documented = shared_docs(
    **DOCS,
    combiner="""
        combiner : str, default="auto"
            An unweighted rule of :func:`~skdiversity.members.combine`. "auto" is "mean"
            if the members give probabilities, and otherwise "plurality".
    """,
    validation="""
        X_val : array-like, sparse matrix or frame, default=None
            A validation set to score the search on, instead of holding out part of X.
            No member is fitted on it.
        y_val : array-like, default=None
            The labels of the validation set.
    """,
)


class BaseGenotypeEnsemble(EnsembleMixin, BaseEnsemble):
    """An ensemble of one estimator at several points of a space of hyperparameters."""

    _default_estimator = FuzzyARTMAPClassifier()

    def _children(self) -> dict[str, tuple[Any, str]]:
        return super()._children() | {"scorer": (self.scoring, "score")}

    def _factory(self, classes: np.ndarray, incremental: bool = False) -> MemberFactory:
        check_option(self.indicator, "indicator", [*INDICATORS, "local"])
        estimator = check_member(self._member())
        space = Space(self.space, estimator)
        rules = [rule for rule in RULES if rule != "weighted_vote"]
        rule = check_combiner(self.combiner, [estimator], rules)
        if not (isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(
                f"scoring must be one scorer or its name; got {self.scoring!r}."
            )
        scorer = get_scorer(self.scoring)
        return MemberFactory(estimator, space, classes, rule, scorer, incremental)

    def _split(self, rows: Rows, X_val: Any, y_val: Any, rng: Any) -> tuple[Rows, Rows]:
        """Return the training and validation sets for the search."""
        share = self.validation_fraction
        share = check_real(share, "validation_fraction", 0, 1, ends="()")
        if X_val is None and y_val is None:
            return rows.split(share, rng)
        X_val, y_val = check_held_out(self, X_val, y_val)
        encode(y_val, np.unique(rows.y), "y_val")  # refuses labels that y lacks
        return rows, Rows(X_val, y_val)

    def _keep(self, factory: MemberFactory, fitted: list, points: np.ndarray) -> None:
        """Adopt the members, and set the attributes that describe them."""
        self.genotypes_ = factory.space.realise(points)
        self._measure()
        self.member_params_ = [factory.space.decode(point) for point in points]
        members = Members(
            fitted,
            factory.classes,
            encoded=factory.encoded,
            rule=factory.rule,
            genotypes=self.genotypes_,
        )
        self._adopt(members)

    def _optima(self) -> list[int]:
        """Return the indices of the members that are optima of the search."""
        raise NotImplementedError

    def _measure(self) -> None:
        points = self.genotypes_
        self.optima_ = optima = points[self._optima()]
        self.local_diversity_ = (
            around_optima(points, optima) if len(optima) else np.empty(0)
        )
        self.genotype_diversity_ = diversity_of(points, optima, self.indicator)

    def _migrate(self, found: int) -> None:
        super()._migrate(found)
        if found < 2 and "genotypes_" in vars(self):
            self._measure()
