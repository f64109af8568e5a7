"""Evaluate a pool in blocks of members, and convert summed scores to predictions."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from scipy.special import expit, logit, softmax

from skdiversity._core.jit import kernel
from skdiversity._core.memory import BATCH, batches
from skdiversity._core.parallel import run_jobs, run_threads
from skdiversity._core.validation import as_rows, count_rows, take_rows
from skdiversity._predictions import VOTE_RULES, winners
from skdiversity.members import Members
from skdiversity.members._shared import (
    Member,
    adapter_of,
    fitted_wrappers,
    is_calibrated,
    positive_class,
)

_BLOCK_ROWS = 2048  # few enough to stay in the CPU cache from tree to tree
_LINKS = {"logit": "softmax", "softmax": "softmax", "ovr": "ovr"}


class Link(NamedTuple):
    """The mapping from scores to probabilities and labels. It is stored as a dict.

    The probabilities are the function ``kind`` ("identity", "softmax" or "ovr") of
    ``scores / divisor``. If ``kind`` is None, as for a stack, they are not a function
    of a sum and only the pool itself can compute them; the scores are then estimates of
    its probabilities. If there is a ``threshold``, class ``positive`` is predicted when
    its probability is at least that.
    """

    kind: str | None
    divisor: float = 1.0
    threshold: float | None = None
    positive: int = 1

    @property
    def tie(self) -> float:
        """The probability of the second of two classes at which the label changes."""
        if self.threshold is None:
            return 0.5
        tie = self.threshold if self.positive else 1 - self.threshold
        return min(max(tie, 1e-15), 1 - 1e-15)

    def bias(self, n_classes: int) -> np.ndarray:
        """Return the offsets that make the predicted class the one of highest score."""
        lead = logit(self.tie) if self.kind == "softmax" else 2 * self.tie - 1
        return -lead * self.divisor * (np.arange(n_classes) == 1)

    def probas(self, scores: np.ndarray) -> np.ndarray:
        """Convert exact or estimated scores to probabilities."""
        values = scores / self.divisor
        if self.kind in ("softmax", "ovr"):
            return softmax(values, axis=1) if self.kind == "softmax" else expit(values)
        if self.kind is None:
            values += 1 / values.shape[1] - values.mean(axis=1, keepdims=True)
        if values.min() < 0:
            clipped = values[outside := (values < 0).any(axis=1)].clip(0)
            values[outside] = clipped / clipped.sum(axis=1, keepdims=True)
        return values

    def codes(self, probas: np.ndarray) -> np.ndarray:
        """Return the index of each row's predicted class."""
        if self.threshold is None:
            return winners(probas, 0)
        reached = probas[:, self.positive] >= self.threshold
        return np.where(reached, self.positive, 1 - self.positive)


def read_link(members: Members) -> Link:
    """Return the link of a fitted pool, including any decision threshold."""
    adapter, booster = adapter_of(members.parent), members.booster
    total, n_classes = members.total_weights.sum(), len(members.classes)
    if is_calibrated(members.wrappers):
        link = Link(None)
    elif booster:
        link = Link(_LINKS.get(booster.link), 1 / booster.link_scale)
        cutoff = getattr(booster.model, "get_probability_threshold", None)  # CatBoost's
        if n_classes == 2 and cutoff and cutoff() != 0.5:
            link = link._replace(threshold=cutoff())
    elif not adapter.follows_rule or members.rule not in (*VOTE_RULES, "mean"):
        link = Link(None)
    elif adapter.combines_itself:  # AdaBoost
        link = Link("softmax", total * max(n_classes - 1, 1) ** 2 / n_classes)
    else:
        link = Link("identity", total)

    outer = fitted_wrappers(members.wrappers)[:1]
    if not outer or is_calibrated(outer):
        return link if link.kind else Link(None)
    value = getattr(outer[0], "best_threshold_", None)
    value = outer[0].threshold if value is None else value
    if outer[0].response_method == "decision_function" or not members.combines_proba:
        if link.kind != "softmax":
            return Link(None)
        value = (
            value
            if value == "auto"
            else expit(value / link.divisor if booster else value)
        )
    link = link if link.kind else Link(None)
    positive = positive_class(outer[0], members.classes)
    return link._replace(threshold=0.5 if value == "auto" else value, positive=positive)


class Stages:
    """Evaluates blocks of a pool's members, each on only the rows requested."""

    def __init__(self, members: Members, blocks: list[np.ndarray]) -> None:
        self.members, self.blocks = members, blocks
        self.weights, self.votes = members.total_weights, not members.needs_proba
        if members.booster:
            self.boosters = [members._bare.take(block).booster for block in blocks]

    def prepare(self, X: Any) -> Any:
        """Convert X to the form that ``add`` expects."""
        if self.members.booster:
            return as_rows(self.members._inputs.for_ensemble(X))
        return self.members._prepare(X)

    def add(
        self, X: Any, n_jobs: int | None, stage: int, rows: np.ndarray, out: np.ndarray
    ) -> None:
        """Add a block's class scores for ``X[rows]`` to ``out[rows]``."""
        block = self.blocks[stage]
        if self.members._packed and not issparse(X):
            self._add_trees(X, n_jobs, block, rows, out)
            return
        X = X if len(rows) == count_rows(X) else take_rows(X, rows)
        if booster := self.members.booster:
            # Every block includes the booster's offset, which must be counted only
            # once.
            raw = self.boosters[stage].raw(X)
            raw = raw - booster.offset if stage else raw
            out[rows, -booster.n_scores :] += raw[:, : out.shape[1]]
            return
        ask = partial(Member.codes if self.votes else Member.probas, X=X)
        members = [self.members._outputs.members[i] for i in block]
        outputs = run_jobs(ask, members, n_jobs, prefer="threads")
        for weight, output in zip(self.weights[block], outputs, strict=True):
            if self.votes:
                out[rows, output] += weight
            else:
                out[rows] += weight * output

    def _add_trees(
        self, X: Any, n_jobs: int | None, block: Any, rows: np.ndarray, out: np.ndarray
    ) -> None:
        trees: Any = self.members._packed
        values = np.empty((0, 0)) if self.votes or trees.is_pure else trees.leaf_values
        weights = self.weights[block]

        def add(part: slice) -> None:
            leaves = trees.apply(X.take(rows[part], axis=0), block)
            _add_leaves(leaves, weights, trees.leaf_codes, values, rows[part], out)

        row_bytes = max(4 * len(block) + 4 * X.shape[1], BATCH // _BLOCK_ROWS)
        run_threads(add, batches(len(rows), row_bytes), n_jobs)


@kernel
def _add_leaves(
    leaves: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each tree's values or, if there are none, its vote."""
    for tree in range(len(leaves)):
        weight = weights[tree]
        for i in range(len(rows)):
            row, leaf = np.uintp(rows[i]), np.uint32(leaves[tree, i])
            if len(values):
                for c in range(values.shape[1]):
                    out[row, c] += weight * values[leaf, c]
            else:
                out[row, codes[leaf]] += weight
