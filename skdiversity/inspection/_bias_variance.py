"""Bias, variance and diversity of an estimator, by refitting it on resampled rows."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from skdiversity._core.fitting import fit_rows, is_frozen, seeded_clone
from skdiversity._core.labels import factorize
from skdiversity._core.memory import check_fits
from skdiversity._core.parallel import draw_seeds, run_jobs
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import (
    check_count,
    check_option,
    check_real,
    check_rows,
    check_weights,
    take_rows,
)
from skdiversity._core.warn import warn
from skdiversity.members import get_members
from skdiversity.members._shared import check_members_are_models, regresses, unwrap
from skdiversity.metrics import BiasVarianceDiversity, bias_variance_diversity


def estimate_bias_variance_diversity(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    loss: str = "zero_one",
    n_trials: int = 20,
    test_size: float = 0.3,
    smoothing: float = 1e-3,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> BiasVarianceDiversity:
    """Estimate an ensemble's bias, variance and diversity by refitting it many times.

    A test set is held out. Each trial fits a clone with a new seed on a bootstrap
    sample of the other rows, stratified for classifiers, and
    :func:`~skdiversity.metrics.bias_variance_diversity` decomposes the test loss.

    The members are combined with equal weights, by the rule that belongs to the loss.
    That may differ from the estimator's own rule, so there is a warning if it weights
    or stacks its members. A bootstrap sample holds about 63% of the distinct rows, so
    the loss is slightly pessimistic. With few trials, some variance is counted as bias.

    Parameters
    ----------
    estimator : ensemble
        Any ensemble that can be cloned and fitted. It is not changed.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        Input data.
    y : array-like of shape (n_samples,)
        Labels or targets.
    loss : {"zero_one", "squared", "cross_entropy"}, default="zero_one"
        The loss to decompose. The last two use the members' probabilities. For a
        regressor, the default means "squared".
    n_trials : int, default=20
        Number of fits.
    test_size : float, default=0.3
        The share of the rows to hold out.
    smoothing : float, default=1e-3
        For "cross_entropy", the share of each prediction that is spread evenly over
        the classes. Where members give zeros, as trees do, the terms depend on it.
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights, for fitting and for the loss.
    n_jobs : int, default=None
        Number of trials to run at once.
    random_state : int, RandomState or None, default=None
        Seeds the hold-out, the samples and the clones, in place of their own seeds.

    Returns
    -------
    BiasVarianceDiversity
        The named tuple ``(loss, bias, variance, diversity)``.

    References
    ----------
    The decomposition is our reading of Wood and others (2023); the resampling that
    estimates it is our own.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skdiversity.inspection import estimate_bias_variance_diversity
    >>> X, y = load_wine(return_X_y=True)
    >>> terms = estimate_bias_variance_diversity(
    ...     RandomForestClassifier(10), X, y, loss="squared", n_trials=5, random_state=0
    ... )
    >>> terms.variance > terms.bias
    True
    """
    check_option(loss, "loss", ("zero_one", "squared", "cross_entropy"))
    check_count(n_trials, "n_trials", 2)
    check_real(test_size, "test_size", 0, 1, ends="()")
    check_real(smoothing, "smoothing", 0, 1, ends="[)")
    if is_frozen(estimator):
        raise ValueError(
            "Estimating variance needs members that can be fitted again, so they "
            "cannot be frozen or prefitted. Pass the unfrozen ensemble, or a "
            "PoolClassifier or PoolRegressor."
        )
    check_members_are_models(unwrap(estimator, fitted=False)[1], "the decomposition")
    if regression := regresses(estimator):
        if loss == "cross_entropy":
            raise ValueError("A regressor has no cross-entropy. Use loss='squared'.")
        loss = "squared"
    X, labels = check_rows(X, y, regression=regression)
    weights = check_weights(sample_weight, len(labels))
    codes, classes = factorize(np.zeros(len(labels)) if regression else labels, "y")
    split_seed, *seeds = draw_seeds(random_state, 1 + n_trials)
    rows = Rows(X, labels, weights, regression=regression)
    train, test = rows.hold_out(test_size, split_seed)
    strata = [train[codes[train] == code] for code in range(len(classes))]
    data = (X, labels, weights, strata, test)
    trial = partial(_trial, estimator, data, loss != "zero_one")

    first, is_equal = trial(seeds[0])
    shape = (n_trials, *first.shape)
    check_fits(shape, 4 * first.itemsize, "The trials' outputs", "Hold out fewer rows.")
    others = [outputs for outputs, _ in run_jobs(trial, seeds[1:], n_jobs)]
    if len(sizes := {outputs.shape[1] for outputs in (first, *others)}) > 1:
        raise ValueError(
            f"The trials have from {min(sizes)} to {max(sizes)} members, and the terms "
            "need the same number in each. Fix the size; for boosting that stops "
            "early, use fewer rounds or weaker members."
        )
    if not is_equal:
        warn(
            "This ensemble weights or stacks its members, or wraps them. The terms are "
            "those of the same members combined equally, so the loss is not the "
            "ensemble's own."
        )
    outputs = np.stack([first, *others])
    if loss == "cross_entropy":
        outputs = (1 - smoothing) * outputs + smoothing / len(classes)
    return bias_variance_diversity(
        (labels if regression else codes)[test],
        outputs,
        loss=loss,
        sample_weight=take_rows(weights, test),
        labels=None if regression else np.arange(len(classes)),
    )


def _trial(
    estimator: Any, data: tuple[Any, ...], soft: bool, seed: int
) -> tuple[np.ndarray, bool]:
    """Return the members' held-out outputs, and whether they weigh equally."""
    X, y, weights, strata, test = data
    rng = check_random_state(seed)
    rows = rng.permutation(np.concatenate([rng.choice(s, len(s)) for s in strata]))
    model = seeded_clone(estimator, draw_seeds(rng, 1)[0], override=True)
    fit_rows(model, Rows(X, y, weights).take(rows))
    members = get_members(model)
    if members.is_regression:
        predict = members.predict_members
    elif len(members.classes) == len(strata):
        predict = members.predict_members_proba if soft else members.predict_codes
    else:
        raise ValueError(
            f"The ensemble knows {len(members.classes)} classes, and y has "
            f"{len(strata)}. Its members must be fitted on these labels."
        )
    is_equal = members.follows_rule and not np.ptp(members.total_weights)
    is_equal &= members.rule == "mean" or not members.is_regression
    return predict(take_rows(X, test)), is_equal
