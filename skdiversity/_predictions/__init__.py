"""Read, validate and combine the members' predictions."""

from skdiversity._predictions._answers import Answers, filled, read_answers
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
    as_truth,
    check_ensemble_shape,
    check_predictions,
    column_classes,
    lazy,
    match_outputs,
)
from skdiversity._predictions._mixups import (
    are_listed,
    check_comparable,
    check_seen,
    either_task_error,
    join_seen,
    look_like_values,
    seen_in,
)
from skdiversity._predictions._names import (
    by_name,
    check_row_order,
    in_column_order,
    name_order,
    names_of,
)
from skdiversity._predictions._read import read_classes, read_numbers, read_table
from skdiversity._predictions._rounds import as_models_of_y
from skdiversity._predictions._values import (
    VALUE_RULES,
    WEIGHTED_VALUE_RULES,
    as_reals,
    combine_values,
    has_fractions,
)
from skdiversity._predictions._votes import VoteList, known_rows, read_truth, read_votes
