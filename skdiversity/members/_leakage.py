"""The one check for rows that an ensemble has learnt from.

High accuracy proves nothing, as the task may be easy. Each test here looks for a trace
that the training rows leave inside a fitted model. None is proof, so all only warn.
"""

import warnings
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import pdtr
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import BaseDecisionTree

from skdiversity._core.validation import check_rows, count_rows, take_rows
from skdiversity._predictions import check_predictions
from skdiversity._sklearn_compat import tree_structure
from skdiversity.members._adapters import needs_held_out_rows, transformers, unwrap
from skdiversity.members._cross_fitting import as_in_fit
from skdiversity.members._members import Members, get_members
from skdiversity.members._oob import can_be_training_rows, drawn_rows

_MOST_MEMBERS, _MOST_ROWS = 50, 200


def check_unseen(
    estimator: Any, X: Any, y: np.ndarray, advice: str, codes: np.ndarray | None = None
) -> str | None:
    """Warn if the rows look like training rows, and return the warning."""
    if (why := why_seen(estimator, X, y, codes)) is None:
        return None
    message = f"These rows look like the members' training rows: {why}. {advice}"
    warnings.warn(message, UserWarning, stacklevel=3)
    return message


def check_refit_rows(estimator: Any, X: Any, y: np.ndarray, *, known: bool) -> None:
    """Warn if a wrapper will be refitted on training rows, ``known`` or suspected."""
    if not needs_held_out_rows(estimator):
        return
    advice = (
        "A calibration or threshold that is refitted on them will be far off. Use "
        "held-out rows: validation=0.25, or X_val and y_val."
    )
    if known:
        warnings.warn(f"These are the members' training rows. {advice}", stacklevel=3)
    else:
        check_unseen(estimator, X, y, advice)


def why_seen(
    estimator: Any, X: Any, y: np.ndarray, codes: np.ndarray | None = None
) -> str | None:
    """Say why the rows look like training rows; ``codes`` are any known outputs."""
    members = get_members(estimator)
    if members.is_regression:
        y = check_rows(X, y, regression=True, warn=False)[1]
        values = members.predict_members(X) if codes is None else codes
        wrong = ~_are_close(values, y[:, None], y, 2)
        truth = members._inner_target(y)
    else:
        codes = members.predict_codes(X) if codes is None else codes
        some_votes = members.classes[codes[:, [0, -1]]]
        truth = check_predictions(y, some_votes, labels=members.classes).truth
        wrong = codes != truth[:, None]
    if found := _search(members, X, truth):
        return found
    if as_in_fit(members, X, y)[0] is not members:
        return "a step that is fitted to them again learns just what it knows"
    try:
        drawn = drawn_rows(estimator, members)
    except ValueError:
        return None
    is_deep = members._packed and members.estimators[0].get_n_leaves() >= 16
    if is_deep and can_be_training_rows(members, X, drawn, np.full(len(y), True)):
        return "they fill the leaves of the trees as their bootstrap samples did"
    # Classifiers that memorise are never outvoted on a training row.
    outvoted = np.mean(2 * wrong.sum(axis=1) > len(drawn)) > 0.005
    if (members.is_regression or not outvoted) and _err_only_out_of_bag(drawn, wrong):
        return "members err on a row only where their bootstrap sample left a row out"
    return None


def _are_close(values: np.ndarray, y: np.ndarray, scale: Any, axes: int) -> np.ndarray:
    """Tell where values equal y, in every output, up to rounding."""
    close = np.abs(values - y) <= 1e-9 * np.ptp(scale, axis=0)
    return close.reshape(*close.shape[:axes], -1).all(axis=-1)


def warn_if_perfect(errors: np.ndarray, n_rows: int) -> None:
    """Warn of members whose error rates on the selecting rows are too good to use."""
    perfect = int((errors < 1e-12).sum())
    if 4 * perfect > len(errors) or (perfect and np.median(errors) * n_rows >= 10):
        warnings.warn(
            f"{perfect} of {len(errors)} members make no error on the selecting "
            "rows, so they look alike, and best. If these are their training rows, "
            "select on others: validation=0.25, or fresh rows for a frozen pool.",
            UserWarning,
            stacklevel=3,
        )


def _search(members: Members, X: Any, truth: np.ndarray) -> str | None:
    """Look into the members, through Pipelines and ensembles within the ensemble."""
    X, trees, asked = members._prepare(X), _LeafCensus(truth, members), set()
    for member in members._outputs.members[:_MOST_MEMBERS]:
        steps, model = unwrap(member.estimator)
        is_tree = isinstance(model, BaseDecisionTree)
        if trees.refuted if is_tree else type(model) in asked:
            continue
        asked.add(type(model))  # one of a kind is enough
        rows = member.own_columns(X)
        for _, step in transformers(steps):
            rows = step.transform(rows)
        if is_tree:
            found = trees.add(model, rows)
        elif (inner := _as_ensemble(model)) is not None:
            found = _search(inner, rows, truth)
        else:
            found = _stored_rows(model, rows)
        if found:
            return found
    return None


def _as_ensemble(model: Any) -> Members | None:
    try:
        members = get_members(model)
    except (TypeError, ValueError):
        return None
    # A member of LightGBM's forest is a forest of one: itself again.
    is_itself = type(members.estimators[0]) is type(model) and len(members) == 1
    return None if is_itself else members


class _LeafCensus:
    """Compare the rows that reach each leaf with the number that it was grown on."""

    def __init__(self, truth: np.ndarray, members: Members) -> None:
        # For regression, the rows are all of one class.
        self.targets = truth if members.is_regression else None
        self.truth = np.zeros(len(truth), np.intp)
        if self.targets is None:
            self.truth += truth
        self.refuted, self.all_full = False, True
        # A leaf is known by the sum of its rows' marks, so that it counts once.
        self.marks = np.random.RandomState(0).random_sample(len(truth))
        self.exact: set[float] = set()
        self.risks: dict[float, np.ndarray] = {}

    def add(self, tree: Any, X: Any) -> str | None:
        nodes, reached = tree_structure(tree), tree.apply(X)
        grown = nodes.n_node_samples
        # New rows often go wrong in leaves that were grown on one row.
        if len(np.unique(reached[grown[reached] == 1])) >= 25 and self._is_right(
            nodes, reached
        ):
            return "a tree with many one-row leaves gets every one of them right"
        leaves = np.flatnonzero(nodes.children_left < 0)
        found = np.bincount(reached, minlength=nodes.node_count)
        self.refuted = not found[leaves].all()
        # A tree that was grown on repeated rows counts more than there are.
        self.all_full &= bool((found >= grown)[leaves].all())
        if self.refuted:
            return None
        mark = np.bincount(reached, self.marks, nodes.node_count)
        if self.all_full and len(reached) == grown[0]:
            # Leaves that hold whole classes would match in any stratified half.
            cell = reached * (self.truth.max() + 1) + self.truth
            _, cells, sizes = np.unique(cell, return_inverse=True, return_counts=True)
            splits_class = sizes[cells] < np.bincount(self.truth)[self.truth]
            self.exact.update(mark[reached[splits_class]].tolist())
        # The chances that as many new rows would leave a small leaf empty, and short.
        small = leaves[grown[leaves] <= 5]
        expected = grown[small] * len(reached) / grown[0]
        # A leaf that many rows reach was small by accident, as with repeated rows.
        crowd = np.maximum(expected, found[small])
        risks = np.column_stack([pdtr(0, crowd), pdtr(grown[small] - 1, expected)])
        self.risks.update(zip(mark[small].tolist(), risks, strict=True))
        empty, short = sum(self.risks.values(), np.zeros(2))
        if len(self.exact) >= 12 or (short if self.all_full else empty) >= 10:
            return "they fill every leaf of the trees, as new rows would not"
        return None

    def _is_right(self, nodes: Any, reached: np.ndarray) -> bool:
        if (y := self.targets) is not None:
            values = nodes.value[reached]
            return values.size == y.size and bool(
                _are_close(values.reshape(y.shape), y, y, 1).all()
            )
        said = nodes.value[:, 0].argmax(axis=1)[reached]
        return _kinds(said, self.truth) == _kinds(said) == _kinds(self.truth)


def _kinds(*columns: np.ndarray) -> int:
    """Count the distinct combinations of some columns of small integers."""
    shape = [int(column.max()) + 1 for column in columns]
    return len(np.unique(np.ravel_multi_index(columns, shape)))


def _stored_rows(model: Any, X: Any) -> str | None:
    """Look for the rows among those that a model keeps."""
    is_knn = isinstance(model, KNeighborsClassifier | KNeighborsRegressor)
    is_knn = is_knn and model.metric != "precomputed"
    vectors = getattr(model, "support_vectors_", np.empty(0))
    if issparse(X) or issparse(vectors) or not (is_knn or len(vectors) >= 10):
        return None
    rows = np.ascontiguousarray(X, dtype=np.float64)
    distinct = {row.tobytes() for row in rows}
    # Where rows repeat one another, new ones repeat the training rows too.
    if len(rows) < 50 or len(distinct) < 0.98 * len(rows):
        return None
    if is_knn:
        sample = take_rows(X, np.arange(0, len(rows), -(-count_rows(X) // _MOST_ROWS)))
        gaps = model.kneighbors(sample, min(2, model.n_samples_fit_))[0]
        if np.mean(gaps[:, 0] < 1e-3 * gaps[:, -1]) > 0.5:
            return "a nearest-neighbour member has most of them stored"
    elif np.mean([row.tobytes() in distinct for row in vectors]) > 0.9:
        return "they include a member's support vectors"
    return None


def _err_only_out_of_bag(drawn: list[np.ndarray], wrong: np.ndarray) -> bool:
    """Tell if each contested row's errors are where one training row is out of bag.

    This finds any part of the training rows, in any order, if members memorise.
    """
    n_wrong = wrong.sum(axis=1)
    in_bag = np.zeros((len(drawn), max(own.max() for own in drawn) + 1), dtype=bool)
    for row, own in zip(in_bag, drawn, strict=True):
        row[own] = True
    chance = in_bag.shape[1] * (1 - in_bag.mean()) ** n_wrong
    contested = np.flatnonzero((n_wrong > 0) & (chance < 0.02))[:30]
    fits = [not in_bag[wrong[row]].any(axis=0).all() for row in contested]
    return len(fits) >= 10 and sum(fits) >= 0.95 * len(fits)
