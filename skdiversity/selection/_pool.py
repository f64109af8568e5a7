"""A fitted pool, with its training set and the validation sets used to prune it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skdiversity._core.splitting import Rows, Split
from skdiversity._core.warn import warn
from skdiversity._predictions import Predictions, as_models_of_y
from skdiversity.members import Members
from skdiversity.members._shared import (
    as_in_fit,
    decision_threshold,
    refit_outdated,
    refuse_seen,
    selects_on_training_rows,
    unwrap,
    why_seen,
)
from skdiversity.selection._criteria.space import SearchSpace

_HOLD_SOME_OUT = "Use validation='auto' to select on held-out data."


@dataclass(frozen=True, eq=False)
class FittedPool:
    """A fitted pool, and the data used at each stage of pruning it.

    ``training`` is the pool's training set or, for a frozen pool, the data passed to
    ``fit``. ``selecting`` is the validation set, which is that same object unless rows
    were held out. ``mask`` marks its out-of-bag entries, if only those may be used.
    ``held_back`` is used only to choose the size. ``learnt`` is True if the pool was
    fitted here, and False if it is frozen.

    ``outputs`` are the members' predictions on the validation set, once computed. A
    ``cross_validated`` pool was fitted on every row, so it may be scored only through
    ``outputs`` and ``held_back_outputs``, which are out-of-fold.

    A frozen pool that was fitted on all the rows has none to hold back, so it
    ``needs_stand_in``: a clone with which to choose the size. A gradient booster often
    cannot be refitted, so the targets of its held-back rows are ``redrawn`` from its
    own predictions instead. If it explains little or none of y, those predictions
    themselves are the targets.

    ``mean_proba`` is the pool's mean predicted probability, if it was calibrated for
    class proportions that differ from those of the validation set.
    """

    estimator: Any
    members: Members
    training: Rows
    selecting: Rows
    mask: np.ndarray | None
    held_back: Rows | None
    seed: int
    learnt: bool
    outputs: Predictions | None = None
    held_back_outputs: Predictions | None = None
    cross_validated: bool = False
    splits: Sequence[Split] = ()  # of the training rows, if cross-validated
    needs_stand_in: bool = False
    redrawn: bool = False
    mean_proba: np.ndarray | None = None

    def refit(self, kept: Members, rows: Rows | None = None) -> Members:
        """Fit the wrappers of ``kept``, by default on the validation set."""
        rows = self.selecting if rows is None else rows
        if self.mean_proba is None:
            return kept.refit(rows.X, rows.y, rows.weights)
        return refit_outdated(kept, rows.X, rows.y, rows.weights, self.mean_proba)

    def predict(
        self, n_jobs: int | None = None, *, compares: bool = True
    ) -> Predictions:
        """Return the members' predictions on the validation set.

        Set ``compares`` if the predictions will be used to compare members. Members
        that make no errors then cause an error if the pool was fitted here on these
        rows, and a warning if it is frozen.
        """
        members, rows = self.members, self.selecting
        if members.needs_proba and not members.has_proba:
            raise ValueError(
                f"combiner={members.rule!r} needs predict_proba from every member. Use "
                "combiner='auto' or 'plurality'."
            )
        if (predictions := self.outputs) is None:
            X = rows.X
            if rows is self.training:
                members, X = as_in_fit(members, X, rows.y, rows.groups)
            predictions = members.predictions(
                X, rows.y, rows.weights, self.mask, n_jobs=n_jobs
            )
            if members.booster and members.is_regression:
                predictions = as_models_of_y(predictions)
            # The probabilities of pure leaves add nothing to their votes, and boosting
            # rounds are compared by their votes.
            if members.booster or (members._packed and members._packed.is_pure):
                predictions.read_proba = None
        # A bagged member that never errs is right out of bag too.
        is_bagged = selects_on_training_rows(self.estimator)
        compares &= rows is self.training and not is_bagged
        if compares and self.learnt and has_unlike_members(self.estimator):
            fault = (
                "Selection would favour the member that overfits most. "
                f"{_HOLD_SOME_OUT}"
            )
            refuse_seen(why_seen(self.estimator, rows.X, rows.y), fault)
        if compares and self.mask is None and (perfect := perfect_members(predictions)):
            fault = f"{perfect}. Such members look alike, and would be preferred."
            if self.learnt:
                refuse_seen("the pool was fitted on them", f"{fault} {_HOLD_SOME_OUT}")
            warn(f"{fault} Select on more rows, none of which the pool was fitted on.")
        return predictions

    def space(self, outputs: Predictions, n_jobs: int | None = None) -> SearchSpace:
        """Return how subsets of the members predict, given their ``outputs``."""
        members = self.members
        threshold = decision_threshold(members, self.selecting.X)
        return SearchSpace(
            outputs,
            members.rule,
            members.total_weights,
            n_jobs,
            threshold,
            has_rounds=members.booster is not None,
        )


def has_unlike_members(pool: Any) -> bool:
    """Tell whether a pool lists models that differ in more than their seeds."""
    if not is_named(pool):
        return False
    core = unwrap(pool, fitted=False)[1]
    listed = getattr(core, "estimators", core)
    models = [item[1] if isinstance(item, tuple) else item for item in listed]
    models = [unwrap(model, fitted=False)[1] for model in models if model != "drop"]

    def recipe(model: Any) -> str:
        params: dict[str, Any] = getattr(model, "get_params", dict)()
        return repr(
            [type(model), *(v for k, v in params.items() if "random_" not in k)]
        )

    return hasattr(core, "final_estimator") or len(set(map(recipe, models))) > 1


def perfect_members(predictions: Predictions) -> str:
    """Describe the members whose errors on some rows are too few to select by."""
    errors = predictions.errors
    if predictions.classes is None:
        errors = errors / (predictions.y_true.var(axis=0).mean() or 1)
    perfect = int((errors < 1e-12).sum())
    stands_out = perfect and np.median(errors) * predictions.n_samples >= 10
    if 4 * perfect > len(errors) or stands_out:
        return f"The validation error is zero for {perfect} of {len(errors)} members"
    return ""


def is_named(pool: Any) -> bool:
    """Tell whether the pool's members are listed by the user, one by one."""
    core = unwrap(pool, fitted=False)[1]
    return isinstance(getattr(core, "estimators", core), list | tuple)
