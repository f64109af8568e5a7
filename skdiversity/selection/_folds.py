"""Out-of-fold predictions, shared by selectors, blends and ``fit_transform``."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_memory

from skdiversity._core.labels import positions
from skdiversity._core.memory import check_fits
from skdiversity._core.parallel import run_jobs
from skdiversity._core.splitting import Rows, Split
from skdiversity._core.validation import count_rows, take_rows
from skdiversity._predictions import Predictions
from skdiversity.members import Members


class Fold(NamedTuple):
    """What was fitted on one fold, and which of its members fill the columns."""

    members: Members
    columns: Any = slice(None)


Fit = Callable[[Rows], Fold]


class OutOfFold(NamedTuple):
    """Members' outputs on the rows at the ascending positions ``held``.

    ``values`` are the predictions of regressors, or the probabilities of classifiers
    that have them. ``votes`` are indices into the classes.
    """

    held: np.ndarray
    values: Any
    votes: Any

    def merged(self) -> "OutOfFold":
        """Give a row that was held out repeatedly its mean values and last votes."""
        held, starts, times = np.unique(self.held, True, return_counts=True)
        values = self.values
        if values is not None:
            values = (np.add.reduceat(values, starts).T / times).T
        return OutOfFold(held, values, take_rows(self.votes, starts + times - 1))

    def predictions(self, rows: Rows, classes: np.ndarray | None) -> Predictions:
        """Return the outputs as ``Members.predictions`` would."""
        y, weights = rows.y[self.held], take_rows(rows.weights, self.held)
        if classes is None:
            return Predictions(self.values, None, y, weights)
        reader = None if self.values is None else self.values.__getitem__
        return replace(Predictions(self.votes, classes, y, weights), read_proba=reader)


def out_of_fold(
    fits: Sequence[Fit],
    n_members: int,
    rows: Rows,
    classes: np.ndarray | None,
    splits: list[Split],
    n_jobs: int | None = 1,
    memory: Any = None,
    *,
    with_votes: bool = True,
) -> OutOfFold:
    """Call each of ``fits`` on each split, and collect the test-set predictions.

    Together they give ``n_members`` members, which must correspond across the folds. A
    row appears once for each split that holds it out.
    """
    held = np.concatenate([held for _, held in splits])
    width = rows.y[0].size if classes is None else len(classes)
    shape = len(held), n_members, width
    check_fits(shape, 24, "The out-of-fold table", "Pass fewer rows or models.")
    predict = partial(
        check_memory(memory).cache(_predict_fold), rows, classes, with_votes
    )
    jobs = [(fit, *split) for split in splits for fit in fits]
    values, votes = zip(*run_jobs(predict, jobs, n_jobs), strict=True)
    order = np.argsort(held, kind="stable")

    def gather(parts: tuple[Any, ...]) -> np.ndarray | None:
        if any(part is None for part in parts):
            return None
        starts = range(0, len(parts), len(fits))
        return np.vstack([np.hstack(parts[i : i + len(fits)]) for i in starts])[order]

    return OutOfFold(held[order], gather(values), gather(votes))


def member_outputs(members: Members, X: Any, classes: Any, with_votes: bool) -> tuple:
    """Return values and votes, over ``classes`` that the members may partly lack."""
    if classes is None:
        return members.predict_members(X), None
    known, values = positions(members.classes, classes, "y"), None
    if members.has_proba:
        values = np.zeros((count_rows(X), len(members), len(classes)))
        values[:, :, known] = members.predict_members_proba(X)
    return values, known[members.predict_codes(X)] if with_votes else None


def _predict_fold(rows: Rows, classes: Any, with_votes: bool, job: tuple) -> tuple:
    fit, training, held = job
    members, columns = fit(rows.take(training))
    values, votes = member_outputs(
        members, take_rows(rows.X, held), classes, with_votes
    )
    if values is not None and not np.isfinite(values).all():
        name = members.names[np.argwhere(~np.isfinite(values))[0, 1]]
        raise ValueError(
            f"The model {name!r} predicted NaN or infinite values on a "
            "cross-validation fold. Fix the model, or remove it with "
            f"set_params({name}='drop')."
        )
    return tuple(None if part is None else part[:, columns] for part in (values, votes))
