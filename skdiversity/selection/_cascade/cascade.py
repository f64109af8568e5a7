"""Early exit for a panel whose members the user calls, planned on a table of votes."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.labels import is_missing, keys, show_labels
from skdiversity._core.memory import check_fits
from skdiversity._core.storage import Versioned
from skdiversity._core.validation import check_real, check_weights
from skdiversity._predictions import (
    by_name,
    has_fractions,
    name_order,
    read_answers,
    read_table,
    winners,
)
from skdiversity.selection._cascade.learning import (
    folds,
    learn_plan,
    rows_needed,
    warn_of_rare_classes,
)
from skdiversity.selection._cascade.plan import Plan, certain_plan, follow_table
from skdiversity.selection._costs import check_costs


class Cascade(Versioned):
    """Tells which member of a panel to ask next about an item, and when to stop.

    :func:`plan_cascade` makes one. It calls no member and keeps no state between
    calls, so one cascade serves any number of items at once. See :ref:`cascades`.

    Attributes
    ----------
    members : list
        The members' names, or positions, in the order of the table's columns.
    order : list
        The same in the order in which they are asked, without those of weight zero.
    classes : ndarray of shape (n_classes,)
        The answers that a member may give. A tied vote goes to the first.
    costs : ndarray of shape (n_members,)
        The cost of asking each of `members`.
    weights : ndarray of shape (n_members,)
        Their weights in the vote.
    full_cost : float
        The cost of asking them all about one item.
    expected_cost : float
        The mean cost of an item. The whole planning is cross-validated in five folds,
        so each item is priced by a plan that it did not shape.
    expected_disagreement : float
        The share of items on which the answer is not the full panel's, likewise.

    Examples
    --------
    >>> from skdiversity.selection import plan_cascade
    >>> votes = {"a": ["yes", "no"], "b": ["yes", "no"], "c": ["no", "no"]}
    >>> costs = {"a": 9, "b": 1, "c": 2}
    >>> cascade = plan_cascade(votes, costs=costs, max_disagreement=0)
    >>> cascade.next_member({"b": "yes"})
    'c'
    >>> cascade.next_member({"b": "yes", "c": "yes"}) is None
    True
    >>> cascade.decide({"b": "yes", "c": "yes"})
    'yes'
    """

    members: list[Any]
    classes: np.ndarray
    costs: np.ndarray
    weights: np.ndarray
    expected_cost: float
    expected_disagreement: float
    _plan: dict[str, Any]

    def __repr__(self) -> str:
        return (
            f"<Cascade: {len(self.members)} members, expected cost "
            f"{self.expected_cost:.3g} of {self.full_cost:.3g}, expected disagreement "
            f"{self.expected_disagreement:.2%}>"
        )

    @property
    def order(self) -> list[Any]:
        """The members in the order in which they are asked."""
        return [self.members[i] for i in self._voters[self._plan["order"]]]

    @property
    def full_cost(self) -> float:
        """The cost of asking every member about one item."""
        return float(self.costs.sum())

    @property
    def _voters(self) -> np.ndarray:
        """The position among the members of each stage of the plan."""
        return np.flatnonzero(self.weights)

    def next_member(self, answers: Mapping[Any, Any]) -> Any:
        """Return the member to ask next about one item, or None if it is decided.

        Parameters
        ----------
        answers : dict
            The label that each member asked so far gave, by its name or position. For
            a member that failed to answer, put None or NaN: it abstains from the vote.

        Returns
        -------
        name, int or None
            The member. Test the result with ``is None``, as 0 is a position.
        """
        return self._consult(answers)[0]

    def decide(self, answers: Mapping[Any, Any]) -> Any:
        """Return the label for one item.

        Parameters
        ----------
        answers : dict
            As for :meth:`next_member`. If that would still name a member, the result
            is the vote of these answers, and `max_disagreement` does not hold for it.
            If all members were asked, it is the full panel's vote.

        Returns
        -------
        label
            One of `classes`: the one that the full panel is expected to give.
        """
        scores = self._consult(answers)[1]
        if not scores.any():
            raise ValueError(
                "No member with any weight has answered, so there is nothing to decide "
                "from. Ask those that next_member names, or retry those that failed."
            )
        return keys(self.classes)[self._winners(scores)]

    def replay(
        self, y_pred: Any, *, mask: Any = "notna"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Run the cascade on items whose answers are all known, to check it.

        Parameters
        ----------
        y_pred : array-like, frame or dict of shape (n_samples, n_members)
            The members' labels.
        mask : array-like of bool or "notna", default="notna"
            As in :func:`plan_cascade`.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            What :meth:`decide` gives; the first class where no member answered.
        costs : ndarray of shape (n_samples,)
            What each item costs.
        """
        votes, _, names = _read_votes(y_pred, mask, self.classes)
        if len(votes) != len(self.members):
            raise ValueError(
                f"y_pred has {len(votes)} columns, and the cascade {len(self.members)} "
                "members. Pass a column for each."
            )
        if names is not None:
            votes = votes[name_order(names, self.members, "y_pred")]
        codes, costs = self._replay(Plan(**self._plan), self._weighted(votes))
        return self.classes[codes], costs

    def _weighted(self, votes: np.ndarray) -> np.ndarray:
        return votes[self._voters] * self.weights[self._voters, None, None]

    def _winners(self, scores: np.ndarray) -> Any:
        return winners(scores / self.weights.sum())

    def _replay(self, plan: Plan, votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outcome = follow_table(plan, votes)
        spent = self.costs[self._voters[plan.order]].cumsum()
        return self._winners(outcome.scores), spent[outcome.steps - 1]

    def _consult(self, answers: Mapping[Any, Any]) -> tuple[Any, np.ndarray]:
        """Return the next member or None, and the scores to decide by."""
        plan, votes = Plan(**self._plan), self._weighted(self._read(answers))
        order = self.order
        waiting = [step for step, name in enumerate(order) if name not in answers]
        if waiting:
            outcome = follow_table(plan.first(waiting[0]), votes)
            if len(outcome.undecided):
                return order[waiting[0]], votes.sum(axis=0)[0]
            return None, outcome.scores[0]
        return None, votes.sum(axis=0)[0]

    def _read(self, answers: Mapping[Any, Any]) -> np.ndarray:
        """Return one item's answers as ``_read_votes`` would."""
        if not isinstance(answers, Mapping):
            raise TypeError(
                "answers must be a dict from each member asked to its label; got "
                f"{type(answers).__name__}. Start with {{}}."
            )
        votes = np.zeros((len(self.members), 1, len(self.classes)))
        classes = keys(self.classes)
        for name, label in answers.items():
            if name not in self.members:
                raise ValueError(
                    f"{name!r} is not among the members {show_labels(self.members)}. "
                    "Use the names that next_member gives."
                )
            if is_missing(label):
                continue
            if label not in classes:
                raise ValueError(
                    f"Member {name!r} answered {label!r}, which is not among the "
                    f"classes {show_labels(self.classes)}. Pass None for an answer "
                    "that cannot be used, or plan with every class in labels=."
                )
            votes[self.members.index(name), 0, classes.index(label)] = 1
        return votes


def plan_cascade(
    y_pred: Any,
    *,
    costs: Any = None,
    max_disagreement: float = 0.01,
    weights: Any = None,
    mask: Any = "notna",
    labels: ArrayLike | None = None,
) -> Cascade:
    """Plan in which order to ask a panel's members, and when to stop.

    The aim is the full panel's vote at a fraction of its cost, so no true labels are
    needed. Members are ordered by how much of the final tally each explains for its
    cost. An item stops once the tally that its answers predict is far enough from a
    tie. See :ref:`cascades`.

    Parameters
    ----------
    y_pred : array-like, frame or dict of shape (n_samples, n_members)
        The label that every member gave to each of some items, which must be a random
        sample of those to come. With fewer than about ``3 / max_disagreement`` items,
        the cascade stops only when the remaining members cannot change the vote.
    costs : array-like of shape (n_members,), Series or dict, default=None
        The cost of one call to each member, in any unit; by default 1. A call that
        fails is paid for too.
    max_disagreement : float, default=0.01
        The share of new items on which the answer may differ from the full panel's.
        Of the items that the panel gives to any one class, four times that share may.
        Each limit is set with 90% confidence. With 0, no answer ever differs.
    weights : array-like of shape (n_members,), Series or dict, default=None
        The members' weights in the vote; by default equal.
    mask : array-like of bool of shape (n_samples, n_members) or "notna", \
            default="notna"
        True where a member answered; "notna" takes missing values for failures. The
        full panel's answer is the vote of those that answered.
    labels : array-like of shape (n_classes,), default=None
        The classes in order of precedence: a tied vote goes to the first. By default
        they are those in `y_pred`, sorted.

    Returns
    -------
    Cascade
        The plan, with its expected cost and disagreement.

    References
    ----------
    The method is our own.

    Examples
    --------
    >>> import numpy as np
    >>> from skdiversity.selection import plan_cascade
    >>> rng = np.random.default_rng(0)
    >>> votes = (rng.normal(0, 3, (2000, 1)) + rng.normal(size=(2000, 15)) > 0) * 1
    >>> cascade = plan_cascade(votes)
    >>> cascade.expected_cost < cascade.full_cost / 2
    True
    >>> answers = {}
    >>> while (member := cascade.next_member(answers)) is not None:
    ...     answers[member] = votes[0, member]  # your call to the member goes here
    >>> bool(cascade.decide(answers) == np.median(votes[0]))
    True
    """
    rate = check_real(max_disagreement, "max_disagreement", 0, 1, ends="[)")
    votes, classes, names = _read_votes(y_pred, mask, labels)
    cascade = Cascade()
    cascade.members, cascade.classes = names or list(range(len(votes))), classes
    if len(set(cascade.members)) < len(votes):
        raise ValueError("y_pred has two columns of one name. Name each member once.")
    cascade.costs = check_costs(costs, cascade.members)
    weights = by_name(weights, cascade.members, "weights")
    weights = check_weights(weights, len(votes), "weights", per="member")
    cascade.weights = np.ones(len(votes)) if weights is None else weights.copy()
    votes = cascade._weighted(votes)
    final = votes.sum(axis=0)
    answers, voters = cascade._winners(final), cascade._voters
    settings = cascade.costs[voters], cascade.weights[voters], np.zeros(len(classes))

    def learn(rows: Any) -> Plan:
        return learn_plan(votes[:, rows], final[rows], answers[rows], *settings, rate)

    if not (rate and _has_enough(len(answers), rate)):
        plan = certain_plan(*settings)
        codes, spent = cascade._replay(plan, votes)
    else:
        plan = learn(slice(None))
        codes, spent = np.empty_like(answers), np.empty(len(answers))
        for known, held in folds(answers):
            codes[held], spent[held] = cascade._replay(learn(known), votes[:, held])
        fix = " If the answer stands for a failed call, make it missing."
        warn_of_rare_classes(plan, classes, rate, fix)
    cascade._plan = plan._asdict()
    cascade.expected_cost = float(spent.mean())
    cascade.expected_disagreement = float(np.mean(codes != answers))
    return cascade


def _has_enough(n_items: int, rate: float) -> bool:
    """Tell whether four folds of five can show the rate, and warn if they cannot."""
    if n_items < (needed := math.ceil(rows_needed(rate) * 5 / 4)):
        warnings.warn(
            f"{n_items} items are too few to plan for max_disagreement={rate:g}, so "
            "the cascade stops only when the remaining members cannot change the vote. "
            f"To save more, pass at least {needed} items, or raise max_disagreement.",
            stacklevel=3,
        )
    return n_items >= needed


def _read_votes(y_pred: Any, mask: Any, labels: Any) -> tuple[np.ndarray, Any, Any]:
    """Return one-hot (n_members, n_rows, n_classes) votes, the classes and names."""
    answers = read_answers(None, y_pred, mask=mask, labels=labels)
    values = answers.values if answers.mask is None else answers.values[answers.mask]
    if answers.values.ndim > 2 or has_fractions(values):
        raise ValueError(
            "A cascade counts votes, and y_pred holds probabilities or scores. Pass "
            "the label that each member gave, such as scores > 0.5."
        )
    table = read_table(None, answers, "classes")
    shape = table.n_members, table.n_samples, table.n_classes
    check_fits(shape, 40, "The table of votes", "Pass fewer rows.")
    votes = table.codes.T[:, :, None] == np.arange(table.n_classes)
    if table.mask is not None:
        votes &= table.mask.T[:, :, None]
    return votes, table.classes, answers.names
