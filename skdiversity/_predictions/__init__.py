"""The members' outputs, and the one way to combine them."""

from skdiversity._predictions._combine import (
    RULES,
    TIE_TOLERANCE,
    VOTE_RULES,
    WEIGHTED_RULES,
    check_rule,
    combine,
    combine_probas,
    vote_shares,
    winners,
)
from skdiversity._predictions._container import (
    Predictions,
    check_predictions,
    column_classes,
)

__all__ = [
    "RULES",
    "TIE_TOLERANCE",
    "VOTE_RULES",
    "WEIGHTED_RULES",
    "Predictions",
    "check_predictions",
    "check_rule",
    "column_classes",
    "combine",
    "combine_probas",
    "vote_shares",
    "winners",
]
