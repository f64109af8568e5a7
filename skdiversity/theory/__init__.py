"""The theory of voting: limits, bounds, enumeration and synthetic outputs."""

from skdiversity._core.storage import publish
from skdiversity.theory._enumeration import enumerate_vote_distributions
from skdiversity.theory._kappa_error import kappa_error_bound
from skdiversity.theory._majority import (
    independent_vote_accuracy,
    majority_vote_limits,
)
from skdiversity.theory._patterns import pattern_of_failure, pattern_of_success
from skdiversity.theory._synthetic import make_member_outputs, pattern_with_q
from skdiversity.theory._tandem import tandem_bound, tandem_weights

__all__ = [
    "enumerate_vote_distributions",
    "independent_vote_accuracy",
    "kappa_error_bound",
    "majority_vote_limits",
    "make_member_outputs",
    "pattern_of_failure",
    "pattern_of_success",
    "pattern_with_q",
    "tandem_bound",
    "tandem_weights",
]

publish(globals())
