"""Diversity as a score, for cross-validation and parameter searches."""

from skdiversity._core.storage import publish
from skdiversity.scoring._refit import RefitWithin, refit_within
from skdiversity.scoring._scorer import (
    DiversityScorer,
    diversity_scorers,
    make_diversity_scorer,
)

__all__ = [
    "DiversityScorer",
    "RefitWithin",
    "diversity_scorers",
    "make_diversity_scorer",
    "refit_within",
]

publish(globals())
