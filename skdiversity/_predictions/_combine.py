"""Rules that turn the members' outputs into the ensemble's."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from skdiversity._core.jit import kernel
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

# Supports closer than this share of the total weight are tied.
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
    """Combine the members' outputs into the ensemble's.

    Parameters
    ----------
    outputs : array-like of shape (n_samples, n_members) or \
            (n_samples, n_members, n_classes)
        Labels or regression values, or class probabilities; also as a frame or a dict.
    rule : {"plurality", "weighted_vote", "mean", "product", "min", "max", \
            "median", "weighted_median"}, default="plurality"
        The two votes take labels or probabilities. "mean" and "median" take
        probabilities, or regression values as floats. "weighted_median" is
        AdaBoostRegressor's: the lowest value with half the weight at or below it.
        The others need probabilities.
        Under "product", a probability of zero counts as the smallest float, so the
        class with the fewest vetoes wins. Where "min" or "median" is zero for every
        class, the row falls back to "mean".
    weights : array-like of shape (n_members,), Series or dict, default=None
        Required by "weighted_vote", optional for "mean", "weighted_median" and
        "product" (as exponents), and refused by the other rules. Weights with names,
        as :func:`~skdiversity.selection.blend_weights` returns them, are matched to
        the table's names. Only a mean of values without gaps takes negative ones.
    labels : array-like of shape (n_classes,), default=None
        The classes in order of precedence: a tied vote goes to the first, whatever
        the rounding of its weights. By default they are sorted.
    mask : array-like of bool of shape (n_samples, n_members) or "notna", default=None
        True where a member answered; "notna" takes missing values for abstentions.
        Each row is combined from the members that answered it.
    unanswered : "raise" or scalar, default="raise"
        What a row gets if no member with any weight answered it: an error, or this
        value, such as None, NaN or a default label.

    Returns
    -------
    ndarray of shape (n_samples,) or (n_samples, n_classes)
        Labels for labels, and values for values. For probabilities, rows that sum to
        one: the shares of the vote, or the rule's normalised values.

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
    if is_blend and values.shape[2:] == (1,):  # as networks predict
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
            f"{nobody.argmax()}. Drop them, or say what they get with unanswered=."
        )
    if not answered.any():
        return np.full((len(values), *values.shape[2:]), unanswered)
    values = filled(values, answered, first_answer(values, answered))
    combined = _combine(replace(answers, values=values), rule, checked, regression)
    if not nobody.any():
        return combined
    if family(unanswered) != family(combined.flat[0]):  # numpy might make all text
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
            "rule='plurality'. Pass regression values as floats, to one of "
            f"{VALUE_RULES}."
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
    """Check a rule with its weights, and return the weights."""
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
    """Return the class of most support along the last axis; a tie goes to the first.

    The ``tolerance`` keeps the order in which shares were summed from deciding. Only a
    fitted model's prediction takes none: it must agree with its own probabilities, and
    with the scikit-learn model that it came from or is exported to.
    """
    if tolerance:
        shares = shares >= shares.max(axis=-1, keepdims=True) - tolerance
    return shares.argmax(axis=-1)


def plurality(codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the winners of the vote along the last axis, with no table of shares."""
    flat = np.ascontiguousarray(codes).reshape(-1, codes.shape[-1])
    return _row_modes(flat, n_classes).reshape(codes.shape[:-1])


def top_classes(probas: np.ndarray) -> tuple[np.ndarray, bool, bool]:
    """Return the votes; tell if all rows are distributions, and if all one-hot."""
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

    Under a ``mask``, a row on which no member of any weight answered gets zeros.
    """
    if rule in VOTE_RULES:
        return vote_shares(probas.argmax(axis=2), probas.shape[2], weights, mask)
    w = np.ones(probas.shape[1]) if weights is None else weights
    if mask is not None:
        return _combine_answers(probas, rule, w, mask & (w > 0))
    members = zip(w, probas.swapaxes(0, 1), strict=True)
    if rule == "mean":
        # Summed member by member, as scikit-learn does, so that ties fall alike.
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
    if mask is not None:  # absent members vote for a spare class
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


@kernel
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
