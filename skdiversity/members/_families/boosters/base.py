"""A common interface to fitted gradient boosters from any library.

Every booster computes ``raw = offset + sum of the leaves that a row reaches``, and then
applies an inverse link. Each library's module reads those parts and writes them back.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.base import is_classifier

from skdiversity._core.fitting import (
    NATIVE_BOOSTERS,
    class_names,
    is_native_booster,
    unfrozen,
)
from skdiversity._core.labels import code_dtype
from skdiversity._core.memory import batches, check_fits
from skdiversity._core.validation import as_rows, count_rows, take_rows
from skdiversity.members._adapters import adapter_of

READERS: dict[str, type["Booster"]] = {}
LeafFinder = Callable[[Any], np.ndarray]


class Tree(NamedTuple):
    """What the leaves of one tree add to the raw score."""

    score: int | None  # the index of its raw score, or None for vector leaves
    # (n_leaves, 1) or (n_leaves, n_scores), with all scaling applied.
    values: np.ndarray
    cover: np.ndarray  # (n_leaves,) the training weight or count in each leaf

    @property
    def scores(self) -> slice:
        """The columns of the raw score that ``values`` add to."""
        return slice(None) if self.score is None else slice(self.score, self.score + 1)

    def mean(self) -> np.ndarray:
        """Return the tree's mean output on its training set."""
        weights = self.cover if self.cover.any() else None
        first = self.values[0]  # Centring on it makes a constant tree's mean exact.
        return first + np.average(self.values - first, axis=0, weights=weights)


class Booster:
    """A read-only view of a fitted booster, which is never changed.

    A subclass lists the estimators that it reads, as ``of=["library.Name"]``, and the
    library's own model class, which lacks scikit-learn's interface, as ``native``. Its
    ``__init__`` sets the attributes below and must be fast. ``trees`` is parsed lazily,
    because prediction alone does not need it.

    Attributes
    ----------
    model : the user's model
    n_scores : int
        The number of raw scores per sample, usually 1 for binary classification.
    rounds : list of list of int
        The ``trees`` of each round that the model's own ``predict`` uses. Within a
        round they are ordered by score.
    link : {"identity", "log", "logit", "softmax", "ovr", "other"}
        The prediction is its inverse, applied to ``link_scale * raw``. "ovr" is one
        logit for each class.
    classes : ndarray or None
        The labels, or None for a regressor.
    has_true_cover : bool
        Whether, at prediction time, training samples reach the leaves whose ``cover``
        counted them.
    constraints : dict of int to int
        The monotone constraint, 1 or -1, on each column that has one.
    power : float
        With a log link, the power of the Tweedie deviance that the model minimises.
    """

    n_scores: int
    rounds: list[list[int]]
    link: str
    link_scale: float = 1.0
    classes: Any
    has_true_cover: bool = True
    constraints: dict[int, int]
    power: float = 1.0
    is_ranker: bool = False

    def __init_subclass__(
        cls, *, of: Sequence[str], native: Sequence[str] = ()
    ) -> None:
        READERS.update(dict.fromkeys([*of, *native], cls))
        NATIVE_BOOSTERS.update(native)

    def __init__(self, model: Any, offset: np.ndarray | None = None) -> None:
        """Store the model. Pass ``offset`` if known and the library stores none."""
        self.model, self._known_offset = model, offset
        self.is_native = is_native_booster(model)
        self.classes = None
        if not self.is_native and is_classifier(model):
            self.classes = np.asarray(model.classes_)

    # Implemented by each library's subclass.

    @staticmethod
    def overrules_n_estimators(model: Any) -> bool:
        """Return whether another parameter overrides the model's ``n_estimators``."""
        return False

    def check(self) -> None:
        """Raise ``self.refusal`` for a model that is not a sum of constant leaves."""

    @cached_property
    def trees(self) -> list[Tree]:
        """The trees of ``rounds``."""
        raise NotImplementedError

    @cached_property
    def offset(self) -> np.ndarray:
        """The (n_scores,) raw score before the first round."""
        raise NotImplementedError

    def raw(self, X: Any) -> np.ndarray:
        """Return the library's own (n_rows, n_scores) raw score."""
        raise NotImplementedError

    def native(self) -> Any:
        """Return the library's own Booster, which the model may share."""
        return self.model

    def _leaf_finder(self, trees: list[int]) -> LeafFinder:
        """Return a function that maps X to its (n_rows, n_trees) leaf indices."""
        raise NotImplementedError

    def _write(
        self, rounds: list[list[int]], values: list[list[np.ndarray]], offset: Any
    ) -> Any:
        """Do the work of ``rebuilt``, whose arguments have been checked."""
        raise NotImplementedError

    def _response(self, X: Any) -> np.ndarray:
        """Return a native Booster's values or probabilities, after the inverse link."""
        raise NotImplementedError

    # Shared by all libraries.

    @property
    def is_monotone(self) -> bool:
        """Whether the model has monotone constraints."""
        return bool(self.constraints)

    def leaves(self, X: Any, trees: Sequence[int] | None = None) -> np.ndarray:
        """Return the (n_rows, n_trees) leaf indices, as positions in ``Tree.values``.

        The array is in Fortran order, and of the smallest unsigned type.
        """
        X = as_rows(X)
        chosen = [*map(int, range(len(self.trees)) if trees is None else trees)]
        most = max((len(self.trees[tree].values) for tree in chosen), default=1)
        shape, dtype = (count_rows(X), len(chosen)), np.min_scalar_type(most - 1)
        check_fits(shape, dtype.itemsize, "The table of leaves", "Pass fewer rows.")
        leaves = np.empty(shape, dtype, order="F")
        for rows, found in self._leaves_in_batches(X, chosen) if chosen else ():
            leaves[rows] = found
        return leaves

    def _leaves_in_batches(
        self, X: Any, trees: list[int]
    ) -> Iterator[tuple[slice, np.ndarray]]:
        find, n_rows = self._leaf_finder(trees), count_rows(X)
        n_columns = X.shape[-1] if isinstance(X, np.ndarray) else 0
        parts = batches(n_rows, 16 * len(trees) + 8 * n_columns)
        for rows in parts:
            yield rows, find(X if len(parts) == 1 else take_rows(X, rows))

    def rebuilt(self, rounds: Any, values: Any, offset: Any) -> Any:
        """Return a new model of the same class, with other trees and leaves.

        ``rounds`` lists the indices of the trees in each new round, and ``values``
        their new ``Tree.values``. Any tree may be used in any slot, and more than once.
        It then contributes to the raw score of that slot.
        """
        rounds = [[int(tree) for tree in own] for own in rounds]
        values = [[np.asarray(v, dtype=np.float64) for v in own] for own in values]
        offset = np.asarray(offset, dtype=np.float64).reshape(self.n_scores)
        widths = {len(own) for own in self.rounds} | {self._trees_in_a_plain_round}
        shapes = [[self.trees[tree].values.shape for tree in own] for own in rounds]
        if not rounds or any(len(own) not in widths for own in rounds):
            raise ValueError(f"Pass at least one round, each of {max(widths)} trees.")
        if shapes != [[v.shape for v in own] for own in values]:
            raise ValueError(
                "Each tree's new values must have the shape of its old ones."
            )
        if not all(np.isfinite(v).all() for own in [[offset], *values] for v in own):
            raise ValueError("The new leaves and offset must be finite.")
        return self._write(rounds, values, offset)

    @property
    def _trees_in_a_plain_round(self) -> int:
        return 1 if self.trees[0].score is None else self.n_scores

    def keeping(self, rounds: Any) -> Any:
        """Return a new model with only these rounds, and their leaves unchanged."""
        kept = [self.rounds[number] for number in rounds]
        values = [[self.trees[tree].values for tree in own] for own in kept]
        return self._write(kept, values, self.offset)

    def _only(self, trees: list[int], *, anew: bool = False) -> Any:
        """Return a model whose first trees are ``trees``, to find their leaves."""
        if not anew and trees == list(range(len(self.trees))):
            return self.model
        width = self._trees_in_a_plain_round
        rounds = np.reshape(trees + trees[:1] * (-len(trees) % width), (-1, width))
        values = [[self.trees[tree].values for tree in own] for own in rounds]
        return self._write(rounds.tolist(), values, self.offset)

    def _with_shift(
        self, values: list[list[np.ndarray]], shift: np.ndarray
    ) -> list[list[np.ndarray]]:
        """Return ``values`` with a constant for each score added to the first round."""
        first = list(values[0])
        if self.trees[0].score is None:
            first[0] = first[0] + shift
        else:
            for score, slot in enumerate(
                range(0, len(first), len(first) // len(shift))
            ):
                first[slot] = first[slot] + shift[score]
        return [first, *values[1:]]

    def contributions(self, X: Any, rounds: Sequence[int]) -> np.ndarray:
        """Return the (n_rows, n_rounds, n_scores) that the rounds add to raw scores."""
        added = np.empty((len(rounds), count_rows(X), self.n_scores))
        for rows, column, own in self._added(X, rounds, centred=False):
            added[column, rows] = own
        return added.transpose(1, 0, 2)

    def votes(self, X: Any, rounds: Sequence[int]) -> np.ndarray:
        """Return the (n_rows, n_rounds) class whose score each round raises most.

        Each tree is centred on its training rows first. A tie goes to the first class.
        """
        n_classes = len(self.classes)
        votes = np.empty((len(rounds), count_rows(X)), code_dtype(n_classes))
        for rows, column, own in self._added(X, rounds, centred=True):
            several = self.n_scores > 1
            votes[column, rows] = own[:, :n_classes].argmax(1) if several else own.T > 0
        return votes.T

    def probas(self, X: Any, rounds: Sequence[int]) -> np.ndarray:
        """Return the (n_rows, n_rounds, n_classes) softmax of what each round adds.

        These are the probabilities that the round alone would give, starting from a
        uniform distribution. The largest is the round's vote.
        """
        n_classes = len(self.classes)
        logits = np.zeros((count_rows(X), len(rounds), n_classes))
        for rows, column, own in self._added(X, rounds, centred=True):
            logits[rows, column, -self.n_scores :] = (
                self.link_scale * own[:, :n_classes]
            )
        return softmax(logits, axis=2)

    def _added(
        self, X: Any, rounds: Sequence[int], *, centred: bool
    ) -> Iterator[tuple[slice, int, np.ndarray]]:
        """Yield a batch of rows, a position in ``rounds``, and what that round adds."""
        numbers = [tree for number in rounds for tree in self.rounds[number]]
        trees = [self.trees[tree] for tree in numbers]
        if centred:
            trees = [tree._replace(values=tree.values - tree.mean()) for tree in trees]
        for rows, leaves in self._leaves_in_batches(X, numbers):
            each = zip(trees, np.ascontiguousarray(leaves.T), strict=True)
            for column, number in enumerate(rounds):
                added = np.zeros((len(leaves), self.n_scores))
                for _ in self.rounds[number]:
                    tree, reached = next(each)
                    added[:, tree.scores] += tree.values.take(reached, axis=0)
                yield rows, column, added

    @property
    def has_proba(self) -> bool:
        """Whether the library gives probabilities."""
        linked = self.link in ("logit", "softmax", "ovr")
        return self.classes is not None and (linked or not self.is_native)

    def predict(self, X: Any) -> np.ndarray:
        """Return the library's own labels or values."""
        if self.classes is None:
            return self._response(X) if self.is_native else self.model.predict(X)
        if self.has_proba and not self.is_native:
            return self.model.predict(X)
        raw = self.raw(X)
        return self.classes[raw.argmax(1) if self.n_scores > 1 else (raw[:, 0] > 0) * 1]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the library's own probabilities."""
        if not self.has_proba:
            raise ValueError(
                f"The objective of this {type(self.model).__name__} gives raw scores "
                "and no probabilities. Use decision_function, or calibrate it."
            )
        if not self.is_native:
            return self.model.predict_proba(X)
        proba = self._response(X)
        return proba if proba.ndim == 2 else np.column_stack([1 - proba, proba])

    def refusal(self, cause: str, fix: str = "") -> TypeError:
        """Return the error for a model that cannot be read as rounds of trees."""
        return TypeError(
            f"This {type(self.model).__name__} {cause}, so its rounds cannot be read "
            f"as members. {fix}".strip()
        )


def reader_of(model: Any) -> Any:
    """Return the subclass of ``Booster`` that reads a model, or None."""
    return next((READERS[n] for n in class_names(type(model)) if n in READERS), None)


def booster_view(model: Any, offset: np.ndarray | None = None) -> Booster | None:
    """Return the view of a fitted booster without checking that it is supported."""
    reader = reader_of(model)
    return reader(model, offset) if reader else None


def read_booster(model: Any) -> Booster | None:
    """Return the view of a fitted gradient booster, or None for any other model."""
    adapter = adapter_of(unfrozen(model))
    return adapter.booster() if adapter.is_gradient_boosting() else None


def by_position(signs: Any, names: Any = None) -> dict[int, int]:
    """Convert None, a list, a string or a dict by name to ``Booster.constraints``."""
    if isinstance(signs, dict):
        signs = [signs.get(name, 0) for name in (() if names is None else names)]
    elif isinstance(signs, str):
        signs = re.findall(r"-?\d+", signs)
    signs = map(int, () if signs is None else signs)
    return {column: sign for column, sign in enumerate(signs) if sign}


def equal_rounds(n_rounds: int, width: int) -> list[list[int]]:
    """Return ``Booster.rounds`` for trees that are stored round after round."""
    return np.arange(n_rounds * width).reshape(n_rounds, width).tolist()


def node_means(
    left: Any, right: Any, leaves: np.ndarray, values: np.ndarray, cover: np.ndarray
) -> np.ndarray:
    """Return each node's mean of the ``values`` below it, weighted by their ``cover``.

    Node 0 is the root. ``leaves`` are the leaves' nodes, whose children are not read.
    """
    means, weights = np.zeros((len(left), values.shape[1])), np.zeros(len(left))
    means[leaves], weights[leaves] = values, cover
    ends, nodes = set(leaves.tolist()), [0]
    for node in nodes:
        if node not in ends:
            nodes += left[node], right[node]
    for node in reversed(nodes):
        if node not in ends:
            a, b = left[node], right[node]
            weights[node] = weights[a] + weights[b]
            share = weights[a] / weights[node] if weights[node] else 0.5
            means[node] = share * means[a] + (1 - share) * means[b]
    return means
