"""Scorers that measure the diversity of any supported ensemble."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRequest

from skdiversity._core.storage import Versioned
from skdiversity._sklearn_compat import AcceptsSampleWeight
from skdiversity.members import diversity
from skdiversity.metrics import MEASURES, REGRESSION_MEASURES, get_measure


class DiversityScorer(AcceptsSampleWeight, Versioned):
    """A diversity scorer, as returned by :func:`make_diversity_scorer`.

    Call it as ``scorer(estimator, X, y_true, sample_weight=None)``.

    Parameters
    ----------
    measure : str or callable
        One of the :doc:`measures </measures>`, its name, or a custom measure.

    References
    ----------
    The design is our own, after :func:`sklearn.metrics.make_scorer`.
    """

    def __init__(self, measure: Any) -> None:
        self.measure = get_measure(measure).key
        self._weight_request: bool | str | None = None

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y_true: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        value = diversity(
            estimator, X, y_true, self.measure, sample_weight=sample_weight
        )
        return value if get_measure(self.measure).ascending else -value

    def __repr__(self) -> str:
        return f"make_diversity_scorer({self.measure!r})"

    def set_score_request(
        self, *, sample_weight: bool | str | None = None
    ) -> DiversityScorer:
        """Set whether metadata routing should pass sample weights to this scorer.

        Parameters
        ----------
        sample_weight : bool, str or None, default=None
            True, False, or the name under which the weights are passed.

        Returns
        -------
        DiversityScorer
            This scorer.
        """
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "set_score_request needs metadata routing. Turn it on with "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        self._routing(sample_weight)
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return this scorer's request for metadata.

        Returns
        -------
        MetadataRequest
            The request that :meth:`set_score_request` made.
        """
        return self._routing(self._weight_request)

    def _routing(self, alias: bool | str | None) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=alias)
        return request


def make_diversity_scorer(measure: Any) -> DiversityScorer:
    """Make a scorer for which greater always means more diverse.

    The scorer works on every ensemble that :func:`~skdiversity.members.get_members`
    accepts, including plain scikit-learn ensembles and Pipelines, in which the ensemble
    may be an intermediate step. A classification measure raises an error for
    regressors, whatever values they predict, and vice versa. For a gradient boosting
    model, or a selector that wraps one, it measures the
    :ref:`boosting rounds <boosters>`.

    Parameters
    ----------
    measure : str or callable
        One of the :doc:`measures </measures>`, its name, or a custom function
        ``f(y_true, y_pred)``. A measure for which lower means more diverse, such as the
        Q statistic, is negated. For a custom function, declare the direction with
        :func:`~skdiversity.metrics.make_measure`.

    Returns
    -------
    DiversityScorer
        A picklable value for ``scoring=``.

    References
    ----------
    The design is our own, after :func:`sklearn.metrics.make_scorer`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from sklearn.model_selection import cross_val_score
    >>> from skdiversity.scoring import make_diversity_scorer
    >>> X, y = load_digits(return_X_y=True)
    >>> forest = RandomForestClassifier(10, random_state=0)
    >>> scorer = make_diversity_scorer("disagreement")
    >>> print(cross_val_score(forest, X, y, scoring=scorer).mean().round(1))
    0.3
    """
    return DiversityScorer(measure)


def diversity_scorers(
    measures: Iterable[Any] | str | None = None,
) -> dict[str, DiversityScorer]:
    """Make a dict of scorers, for multimetric scoring.

    Parameters
    ----------
    measures : str or list of str or callable, default=None
        Measures or their names. The default is every classification measure that does
        not need probabilities. "regression" selects the measures for regressors that
        each predict y. For the rounds of a gradient-boosted regressor, pass
        "value_correlation".

    Returns
    -------
    dict of str to DiversityScorer
        Keyed by the measure's name, with ``neg_`` before those that are negated.

    References
    ----------
    The ``neg_`` follows the names of scikit-learn's scorers.

    Examples
    --------
    >>> from skdiversity.scoring import diversity_scorers
    >>> list({"accuracy": "accuracy", **diversity_scorers(["q_statistic", "entropy"])})
    ['accuracy', 'neg_q_statistic', 'entropy']
    """
    if measures is None:
        measures = [m.name for m in MEASURES.values() if m.output != "proba"]
    elif isinstance(measures, str) and measures == "regression":
        measures = [name for name in REGRESSION_MEASURES if name != "value_correlation"]
    elif isinstance(measures, str) or callable(measures):
        measures = [measures]
    scorers: dict[str, DiversityScorer] = {}
    for scorer in map(DiversityScorer, measures):
        name = score_name(scorer.measure)
        if scorers.setdefault(name, scorer).measure != scorer.measure:
            raise ValueError(
                f"Two measures are named {name!r}. Rename one, or build the dict "
                "yourself with make_diversity_scorer."
            )
    return scorers


def score_name(measure: Any) -> str:
    """Return the key under which a measure's score is reported."""
    found = get_measure(measure)
    return found.name if found.ascending else f"neg_{found.name}"
