"""Early exit for members that the user calls, planned from a table of their votes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.labels import is_missing, keys, show_labels
from skdiversity._core.memory import check_fits
from skdiversity._core.storage import Versioned
from skdiversity._core.validation import check_real, check_weights
from skdiversity._core.warn import warn
from skdiversity._predictions import (
    by_name,
    has_fractions,
    name_order,
    read_answers,
    read_table,
    winners,
)
from skdiversity.selection._cascade.learnt_limits import (
    folds,
    learn_plan,
    rows_needed,
    warn_of_rare_classes,
)
from skdiversity.selection._cascade.plan import Plan, certain_plan, follow_table
from skdiversity.selection._costs import check_costs


class Cascade(Versioned):
    """A plan that gives the next member to call for an item, and when to stop.

    Create one with :func:`plan_cascade`. It does not call the members itself and keeps
    no state, so one cascade can serve any number of items at once. See :ref:`cascades`.

    Attributes
    ----------
    members : list
        The members' names, or their indices, in the order of the table's columns.
    order : list
        The members in the order in which they are called, excluding those with zero
        weight.
    classes : ndarray of shape (n_classes,)
        The labels that a member may return. A tied vote goes to the first.
    costs : ndarray of shape (n_members,)
        The cost of one call to each of `members`.
    weights : ndarray of shape (n_members,)
        The voting weight of each of `members`.
    full_cost : float
        The cost of calling every member for one item.
    expected_cost : float
        The mean cost per item. It is estimated by five-fold cross-validation of the
        whole planning procedure, so each item is evaluated with a plan that was fitted
        without it.
    expected_disagreement : float
        The fraction of items whose label differs from the full panel's, estimated in
        the same way.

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
        """The members in the order in which they are called."""
        return [self.members[i] for i in self._voters[self._plan["order"]]]

    @property
    def full_cost(self) -> float:
        """The cost of calling every member for one item."""
        return float(self.costs.sum())

    @property
    def _voters(self) -> np.ndarray:
        """The index in ``members`` of each stage of the plan."""
        return np.flatnonzero(self.weights)

    def next_member(self, answers: Mapping[Any, Any]) -> Any:
        """Return the next member to call for an item, or None if it is decided.

        Parameters
        ----------
        answers : dict
            The label returned by each member called so far, keyed by the member's name
            or index. Record a failed call as None or NaN, which counts as an
            abstention.

        Returns
        -------
        name, int or None
            The member to call. Test the result with ``is None``, because 0 is a valid
            index.
        """
        return self._consult(answers)[0]

    def decide(self, answers: Mapping[Any, Any]) -> Any:
        """Return the label for one item.

        Parameters
        ----------
        answers : dict
            As for :meth:`next_member`. If that method would still return a member, the
            result is the vote of the labels given so far, and the `max_disagreement`
            limit does not apply. If every member has been called, the result is the
            full panel's vote.

        Returns
        -------
        label
            The element of `classes` that the full panel is expected to predict.
        """
        scores = self._consult(answers)[1]
        if not scores.any():
            raise ValueError(
                "answers has no label from a member with non-zero weight, so there is "
                "no vote to count. Call the members that next_member returns, or "
                "retry the calls that failed."
            )
        return keys(self.classes)[self._winners(scores)]

    def replay(
        self, y_pred: Any, *, mask: Any = "notna"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Evaluate the cascade on items for which every member's label is known.

        Parameters
        ----------
        y_pred : array-like, frame or dict of shape (n_samples, n_members)
            The members' labels.
        mask : array-like of bool or "notna", default="notna"
            As in :func:`plan_cascade`.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The result of :meth:`decide` for each item, or the first class if every
            member abstained.
        costs : ndarray of shape (n_samples,)
            The total cost of the calls that the cascade makes for each item.
        """
        votes, _, names = _read_votes(y_pred, mask, self.classes)
        if len(votes) != len(self.members):
            raise ValueError(
                f"y_pred has {len(votes)} columns, but the cascade has "
                f"{len(self.members)} members. Pass one column per member."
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
        """Return the next member or None, and the scores that determine the label."""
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
        """Return one item's labels as one-hot votes, as ``_read_votes`` would."""
        if not isinstance(answers, Mapping):
            raise TypeError(
                "answers must be a dict that maps each member called so far to its "
                f"label; got {type(answers).__name__}. Pass an empty dict before the "
                "first call."
            )
        votes = np.zeros((len(self.members), 1, len(self.classes)))
        classes = keys(self.classes)
        for name, label in answers.items():
            if name not in self.members:
                raise ValueError(
                    f"{name!r} is not among the members {show_labels(self.members)}. "
                    "Use the values that next_member returns as the keys of answers."
                )
            if is_missing(label):
                continue
            if label not in classes:
                raise ValueError(
                    f"Member {name!r} returned {label!r}, which is not among the "
                    f"classes {show_labels(self.classes)}. Record an unusable response "
                    "as None, or list every class in the labels parameter of "
                    "plan_cascade."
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
    """Plan the order in which to call a panel's members, and when to stop.

    The cascade aims to reproduce the full panel's vote at a fraction of its cost, so no
    true labels are needed. Members are ordered by how much of the final vote they
    explain per unit of cost. An item stops once the final vote, as estimated from the
    labels so far, is far enough from a tie. See :ref:`cascades`.

    Parameters
    ----------
    y_pred : array-like, frame or dict of shape (n_samples, n_members)
        Every member's label for a random sample of the items on which the cascade will
        be used. With fewer than about ``3 / max_disagreement`` items, the cascade stops
        only when the remaining members cannot change the vote.
    costs : array-like of shape (n_members,), Series or dict, default=None
        The cost of one call to each member, in any unit. The default is 1 per call.
        A failed call costs the same as a successful one.
    max_disagreement : float, default=0.01
        The maximum fraction of new items whose label may differ from the full panel's.
        Within each class that the panel predicts, the limit is four times this
        fraction. Each limit is set with 90% confidence. With 0, the label never
        differs.
    weights : array-like of shape (n_members,), Series or dict, default=None
        The members' voting weights. By default, they are equal.
    mask : array-like of bool of shape (n_samples, n_members) or "notna", \
            default="notna"
        True where a member returned a label. With "notna", missing values are treated
        as failed calls. The full panel's label is the vote of the members that returned
        one.
    labels : array-like of shape (n_classes,), default=None
        The classes in order of precedence: a tied vote goes to the first. By default,
        they are the sorted labels in `y_pred`.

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
        raise ValueError(
            "y_pred has duplicate column names. Give each member a unique name."
        )
    cascade.costs = check_costs(costs, cascade.members, len(cascade.members))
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
        fix = " If the label marks a failed call, replace it with None or NaN."
        warn_of_rare_classes(plan, classes, rate, fix)
    cascade._plan = plan._asdict()
    cascade.expected_cost = float(spent.mean())
    cascade.expected_disagreement = float(np.mean(codes != answers))
    return cascade


def _has_enough(n_items: int, rate: float) -> bool:
    """Return whether four of five folds have enough items for the rate, or warn."""
    if n_items < (needed := math.ceil(rows_needed(rate) * 5 / 4)):
        warn(
            f"{n_items} items are too few to plan for max_disagreement={rate:g}, so "
            "the cascade stops only when the remaining members cannot change the vote. "
            f"To save more, pass at least {needed} items, or raise max_disagreement."
        )
    return n_items >= needed


def _read_votes(y_pred: Any, mask: Any, labels: Any) -> tuple[np.ndarray, Any, Any]:
    """Return one-hot (n_members, n_rows, n_classes) votes, the classes and names."""
    answers = read_answers(None, y_pred, mask=mask, labels=labels)
    values = answers.values if answers.mask is None else answers.values[answers.mask]
    if answers.values.ndim > 2 or has_fractions(values):
        raise ValueError(
            "A cascade counts votes, but y_pred holds probabilities or scores. "
            "Convert them to class labels first, for example with scores > 0.5."
        )
    table = read_table(None, answers, "classes")
    shape = table.n_members, table.n_samples, table.n_classes
    check_fits(shape, 40, "The table of votes", "Pass fewer rows.")
    votes = table.codes.T[:, :, None] == np.arange(table.n_classes)
    if table.mask is not None:
        votes &= table.mask.T[:, :, None]
    return votes, table.classes, answers.names
