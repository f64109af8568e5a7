"""Rules that combine the members' predictions into the ensemble's prediction."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from skdiversity._core.jit import kernel, lean_kernel
from skdiversity._core.labels import as_classes, code_dtype, encode, factorize, family
from skdiversity._core.memory import batches, check_fits
from skdiversity._core.validation import (
    SUM_TOLERANCE,
    check_option,
    check_proba,
    check_weights,
)
from skdiversity._predictions._answers import (
    Answers,
    filled,
    first_answer,
    read_answers,
)
from skdiversity._predictions._mixups import check_spelling
from skdiversity._predictions._names import by_name, is_named
from skdiversity._predictions._values import (
    VALUE_RULES,
    WEIGHTED_VALUE_RULES,
    as_reals,
    combine_values,
)

VOTE_RULES = ("plurality", "weighted_vote")
WEIGHTED_RULES = ("weighted_vote", "mean", "product")
RULES = (*VOTE_RULES, "mean", "product", "min", "max", "median")

# Two classes are tied if their support differs by less than this fraction of the total
# weight.
TIE_TOLERANCE = 1e-12


def combine(
    outputs: ArrayLike,
    rule: str = "plurality",
    *,
    weights: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    unanswered: Any = "raise",
) -> np.ndarray:
    """Combine the members' predictions into the ensemble's prediction.

    Parameters
    ----------
    outputs : array-like of shape (n_samples, n_members) or \
            (n_samples, n_members, n_classes)
        Labels, regression values or class probabilities. A DataFrame, or a dict with an
        entry per member, is also accepted.
    rule : {"plurality", "weighted_vote", "mean", "product", "min", "max", \
            "median", "weighted_median"}, default="plurality"
        How to combine the predictions. "plurality" and "weighted_vote" accept labels
        or probabilities. "mean" and "median" accept probabilities, or regression
        values as floats. "weighted_median" is the rule of AdaBoostRegressor: the
        lowest value with at least half the weight at or below it. The other rules
        require probabilities.

        With "product", a probability of zero is replaced by the smallest positive
        float, so the class with the fewest zeros wins. If "min" or "median" gives
        zero for every class of a sample, that sample falls back to "mean".
    weights : array-like of shape (n_members,), Series or dict, default=None
        Member weights. Required by "weighted_vote", optional for "mean",
        "weighted_median" and "product" (as exponents), and rejected by the other rules.
        Named weights, such as those from :func:`~skdiversity.selection.blend_weights`,
        are matched to the members by name. Negative weights are only allowed for the
        mean of regression values without a mask.
    labels : array-like of shape (n_classes,), default=None
        The classes in order of precedence: a tied vote goes to the first, regardless of
        floating-point error in the summed weights. By default, the classes are sorted.
    mask : array-like of bool of shape (n_samples, n_members) or "notna", default=None
        True where a member made a prediction and False where it abstained. "notna"
        treats missing values as abstentions. Each sample is combined from the members
        that predicted it.
    unanswered : "raise" or scalar, default="raise"
        What to do for a sample on which every member with non-zero weight abstained:
        raise an error, or return this value, such as None, NaN or a default label.

    Returns
    -------
    ndarray of shape (n_samples,) or (n_samples, n_classes)
        The combined labels or regression values. For probability input, each row sums
        to one and holds the vote fractions or the rule's normalised values.

    References
    ----------
    The rules on probabilities are our reading of Kittler and others (1998).

    Examples
    --------
    >>> from skdiversity.members import combine
    >>> combine([["cat", "dog", "dog"]]).tolist()
    ['dog']
    >>> combine([["cat", "dog", "dog"]], "weighted_vote", weights=[3, 1, 1]).tolist()
    ['cat']
    >>> combine([[[0.9, 0.1], [0.4, 0.6]]], "mean")
    array([[0.65, 0.35]])
    >>> combine([[1.0, 2.0, 9.0]], "mean")
    array([4.])
    >>> votes = [[None, None, "dog"], [None, None, None]]
    >>> combine(votes, mask="notna", unanswered="?").tolist()
    ['dog', '?']
    """
    answers = read_answers(
        None,
        outputs,
        mask=mask,
        labels=labels,
        regression=rule in VALUE_RULES,
        name="outputs",
    )
    values, answered = answers.values, answers.mask
    is_blend = rule == "mean" and is_named(weights)
    if is_blend and values.shape[2:] == (1,):  # neural networks predict a column
        values = values[:, :, 0]
    if values.ndim not in (2, 3) or values.size == 0:
        raise ValueError(
            f"outputs has shape {values.shape}. Pass labels of shape (n_samples, "
            "n_members) or probabilities of shape (n_samples, n_members, n_classes)."
        )
    kinds = "iufO" if is_blend else "fO"
    real = values.ndim == 2 and values.dtype.kind in kinds and labels is None
    regression = rule == "weighted_median" or (real and rule in VALUE_RULES)
    weights = by_name(weights, answers.names, "weights")
    signed = regression and rule == "mean" and answered is None
    checked = check_rule(rule, weights, values.shape[1], regression, signed=signed)
    if answered is None:
        return _combine(replace(answers, values=values), rule, checked, regression)
    nobody = ~(answered if checked is None else answered[:, checked > 0]).any(axis=1)
    if nobody.any() and isinstance(unanswered, str) and unanswered == "raise":
        raise ValueError(
            f"No member answered {nobody.sum()} of the rows, first row "
            f"{nobody.argmax()}. Drop those rows, or set their result with unanswered=."
        )
    if not answered.any():
        return np.full((len(values), *values.shape[2:]), unanswered)
    values = filled(values, answered, first_answer(values, answered))
    combined = _combine(replace(answers, values=values), rule, checked, regression)
    if not nobody.any():
        return combined
    if family(unanswered) != family(combined.flat[0]):  # or numpy may cast to str
        combined = combined.astype(object)
    return np.where(nobody, unanswered, combined.T).T


def _combine(
    answers: Answers, rule: str, weights: np.ndarray | None, regression: bool
) -> np.ndarray:
    values, labels, mask = answers.values, answers.labels, answers.mask
    if regression:
        return combine_values(as_reals(values, "outputs"), rule, weights, mask)
    if values.ndim == 3:
        check_proba(values, "outputs")
        return combine_probas(
            values.astype(np.float64, copy=False), rule, weights, mask
        )
    if rule not in VOTE_RULES:
        raise ValueError(
            f"rule={rule!r} needs probabilities of shape (n_samples, n_members, "
            f"n_classes), got shape {values.shape}. Use predict_members_proba, or "
            "rule='plurality'. For regression, pass the values as floats and use one "
            f"of {VALUE_RULES}."
        )
    classes = factorize(values, "outputs")[1] if labels is None else as_classes(labels)
    if labels is None:
        check_spelling(None, classes, values, answers.names)
    codes = encode(values, classes, "outputs")
    return classes[winners(vote_shares(codes, len(classes), weights, mask))]


def check_rule(
    rule: Any,
    weights: Any,
    n_members: int,
    regression: bool = False,
    signed: bool = False,
) -> np.ndarray | None:
    """Validate a rule and its weights, and return the weights."""
    weighted = WEIGHTED_VALUE_RULES if regression else WEIGHTED_RULES
    name = "rule for regression" if regression else "rule"
    check_option(rule, name, VALUE_RULES if regression else RULES)
    if weights is None and rule == "weighted_vote":
        raise ValueError(
            "rule='weighted_vote' needs weights. Pass one per member, or use "
            "rule='plurality'."
        )
    if weights is not None and rule not in weighted:
        raise ValueError(
            f"rule={rule!r} takes no weights. Drop them, or use one of {weighted}."
        )
    return check_weights(weights, n_members, "weights", per="member", signed=signed)


def winners(shares: np.ndarray, tolerance: float = TIE_TOLERANCE) -> np.ndarray:
    """Return the argmax along the last axis, breaking ties in favour of the first.

    ``tolerance`` stops the order of floating-point summation from deciding a tie. Only
    a fitted model's ``predict`` passes zero, because it must agree with its own
    probabilities, and with the scikit-learn model that it came from or is exported to.
    """
    if tolerance:
        shares = shares >= shares.max(axis=-1, keepdims=True) - tolerance
    return shares.argmax(axis=-1)


def plurality(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the plurality vote along the last axis, without a table of vote counts."""
    flat = np.ascontiguousarray(codes).reshape(-1, codes.shape[-1])
    return _row_modes(flat, n_classes).reshape(codes.shape[:-1])


def top_classes(probas: np.ndarray) -> tuple[np.ndarray, bool, bool]:
    """Return the argmax codes, and whether all rows are distributions, and one-hot."""
    codes = np.zeros(probas.shape[:2], code_dtype(probas.shape[2]))
    if probas.dtype.kind not in "biuf":
        return codes, False, False
    dtype = np.float32 if probas.dtype == np.float32 else np.float64
    valid, one_hot = np.all(
        [
            _scan(np.asarray(probas[rows], dtype), SUM_TOLERANCE, codes[rows])
            for rows in batches(len(probas), 8 * probas[0].size)
        ],
        axis=0,
    )
    return codes, valid, one_hot


def combine_probas(
    probas: np.ndarray,
    rule: str,
    weights: np.ndarray | None,
    mask: np.ndarray | None = None,
) -> np.ndarray:
    """Combine valid probabilities of shape (n_samples, n_members, n_classes).

    With a ``mask``, a row gets zeros if every member with non-zero weight abstained.
    """
    if rule in VOTE_RULES:
        return vote_shares(probas.argmax(axis=2), probas.shape[2], weights, mask)
    w = np.ones(probas.shape[1]) if weights is None else weights
    if mask is not None:
        return _combine_answers(probas, rule, w, mask & (w > 0))
    members = zip(w, probas.swapaxes(0, 1), strict=True)
    if rule == "mean":
        # Sum member by member, as scikit-learn does, so that ties break the same way.
        return sum(weight * proba for weight, proba in members) / w.sum()
    if rule == "product":
        tiny = np.finfo(np.float64).tiny
        logs = sum(weight * np.log(np.maximum(p, tiny)) for weight, p in members)
        return softmax(logs, axis=1)
    support = getattr(np, rule)(probas, axis=1)
    vetoed = ~support.any(axis=1)
    support[vetoed] = probas[vetoed].mean(axis=1)
    return support / support.sum(axis=1, keepdims=True)


def _combine_answers(
    probas: np.ndarray, rule: str, weights: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    voters = mask.sum(axis=1)
    if rule in WEIGHTED_RULES:  # a term of 0 or a factor of 1 changes nothing
        terms = np.where(mask[:, :, None], probas, float(rule == "product"))
        shares = combine_probas(terms, rule, weights) * (voters > 0)[:, None]
        return _normalized(shares) if rule == "mean" else shares
    shares = np.zeros((len(probas), probas.shape[2]))
    for count in np.unique(voters[voters > 0]):
        alike = voters == count
        answers = probas[alike][mask[alike]].reshape(-1, count, probas.shape[2])
        shares[alike] = combine_probas(answers, rule, None)
    return shares


def vote_shares(
    codes: np.ndarray,
    n_classes: int,
    weights: np.ndarray | None,
    mask: np.ndarray | None = None,
) -> np.ndarray:
    """Return each class's share of the vote, from (n_samples, n_members) codes."""
    if mask is not None:  # abstentions count as votes for an extra class
        spare = np.array([n_classes], code_dtype(n_classes + 1))
        shares = vote_shares(np.where(mask, codes, spare), n_classes + 1, weights)
        return _normalized(shares[:, :-1])
    shape = (len(codes), n_classes)
    check_fits(shape, 8, "The table of votes", "Pass the rows in batches.")
    w = np.ones(codes.shape[1]) if weights is None else weights
    votes = np.zeros(shape)
    _add_votes(codes, w, votes)
    votes /= w.sum()
    return votes


def _normalized(support: np.ndarray) -> np.ndarray:
    totals = support.sum(axis=1, keepdims=True)
    return support / np.where(totals > 0, totals, 1)


@lean_kernel
def _add_votes(codes: np.ndarray, weights: np.ndarray, votes: np.ndarray) -> None:
    n_samples, n_members = codes.shape
    for start in range(0, n_samples, 256):
        for member in range(n_members):
            for row in range(start, min(start + 256, n_samples)):
                votes[row, codes[row, member]] += weights[member]


@kernel
def _row_modes(codes: np.ndarray, n_classes: int) -> np.ndarray:
    modes = np.empty(len(codes), codes.dtype)
    votes = np.zeros(n_classes, np.intp)
    for i, row in enumerate(codes):
        for code in row:
            votes[code] += 1
        best, most = row[0], 0
        for code in row:
            if votes[code] > most or (votes[code] == most and code < best):
                best, most = code, votes[code]
            votes[code] = 0
        modes[i] = best
    return modes


@kernel
def _scan(probas: np.ndarray, tolerance: float, codes: np.ndarray) -> tuple[bool, bool]:
    valid = one_hot = True
    for row in range(probas.shape[0]):
        for member in range(probas.shape[1]):
            total, top, code = 0.0, 0.0, 0
            for label in range(probas.shape[2]):  # a branch here is often mispredicted
                value: Any = np.float64(probas[row, member, label])
                total += value
                valid &= value >= 0
                code = max(code, label * (value > top))
                top = value if value > top else top
            codes[row, member] = code
            valid &= abs(total - 1) <= tolerance
            one_hot &= top == 1 and total == 1
    return valid, one_hot
