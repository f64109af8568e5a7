"""The members' outputs, and the one way to combine them."""

from skdiversity._predictions._answers import Answers, read_answers
from skdiversity._predictions._combine import (
    RULES,
    TIE_TOLERANCE,
    VOTE_RULES,
    WEIGHTED_RULES,
    check_rule,
    combine,
    combine_probas,
    plurality,
    vote_shares,
    winners,
)
from skdiversity._predictions._container import (
    Predictions,
    Table,
    check_ensemble_shape,
    check_predictions,
    column_classes,
)
from skdiversity._predictions._mixups import check_comparable
from skdiversity._predictions._names import by_name, names_of
from skdiversity._predictions._read import read_classes, read_numbers, read_table
from skdiversity._predictions._values import (
    VALUE_RULES,
    WEIGHTED_VALUE_RULES,
    as_reals,
    combine_values,
    has_fractions,
)
from skdiversity._predictions._votes import VoteList, known_rows, read_truth, read_votes

__all__ = [
    "RULES",
    "TIE_TOLERANCE",
    "VALUE_RULES",
    "VOTE_RULES",
    "WEIGHTED_RULES",
    "WEIGHTED_VALUE_RULES",
    "Answers",
    "Predictions",
    "Table",
    "VoteList",
    "as_reals",
    "by_name",
    "check_comparable",
    "check_ensemble_shape",
    "check_predictions",
    "check_rule",
    "column_classes",
    "combine",
    "combine_probas",
    "combine_values",
    "has_fractions",
    "known_rows",
    "names_of",
    "plurality",
    "read_answers",
    "read_classes",
    "read_numbers",
    "read_table",
    "read_truth",
    "read_votes",
    "vote_shares",
    "winners",
]
