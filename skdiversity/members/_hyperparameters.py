"""The members' types and hyperparameters."""

import math
from numbers import Real
from typing import Any

import numpy as np

from skdiversity._core.docs import shared_docs
from skdiversity._core.fitting import unfrozen
from skdiversity.members._adapters import unwrap
from skdiversity.members._members import Members, get_members

_NOT_GENES = {"random_state", "seed", "n_jobs", "verbose", "verbosity", "cache_size"}


def member_kinds(members: Members) -> np.ndarray:
    """Return the name of each member's type of model."""
    if members.booster:
        return np.full(len(members), type(members.parent).__name__)
    finals = [unwrap(member, fitted=False)[1] for member in members.estimators]
    return np.array([type(final).__name__ for final in finals])


@shared_docs()
def member_genotypes(estimator: Any) -> np.ndarray:
    """Return the hyperparameters that differ between members, scaled to [0, 1].

    Genotype and swarm ensembles are scaled by their own search space. For other pools,
    each numeric parameter that differs (except seeds and job counts) is scaled by its
    range in the pool, on a log scale if it is positive and spans a factor of 100. A
    non-numeric value, such as ``max_depth=None``, is placed one step above the largest.

    Parameters
    ----------
    estimator : fitted ensemble or list of fitted models
        Anything that :func:`get_members` accepts.

    Returns
    -------
    ndarray of shape (n_members, n_genes)
        Input for :func:`~skdiversity.metrics.genotype_diversity`.

    References
    ----------
    $connolly

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skdiversity.members import member_genotypes
    >>> models = [LogisticRegression(C=C).fit([[0], [1]], [0, 1]) for C in (0.1, 1, 10)]
    >>> member_genotypes(models).round(2).tolist()
    [[0.0], [0.5], [1.0]]
    """
    members = get_members(estimator)
    if members.genotypes is not None:
        return members.genotypes
    models = [] if members.booster else members.estimators  # Rounds share settings.
    settings = [_parameters(member) for member in models]
    genes = []
    for name in sorted(set().union(*settings)):
        if len(np.unique([own[name] for own in settings if name in own])) > 1:
            genes.append(_scale(np.array([own.get(name, np.nan) for own in settings])))
    if not genes:
        raise ValueError(
            "The members have no genotype: no numeric hyperparameter differs between "
            "them. Use a pool whose members have different hyperparameters, such as a "
            "GenotypeEnsembleClassifier."
        )
    return np.column_stack(genes)


def _parameters(member: Any) -> dict[str, float]:
    """Return a member's hyperparameters, with NaN for each that is not a number."""
    member = unfrozen(member)
    parameters = member.get_params() if hasattr(member, "get_params") else {}
    return {
        name: float(value) if _is_number(value) else np.nan
        for name, value in parameters.items()
        if name.split("__")[-1] not in _NOT_GENES
    }


def _is_number(value: Any) -> bool:
    return (
        isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    )


def _scale(values: np.ndarray) -> np.ndarray:
    """Map values to [0, 1], with NaN one average step beyond the largest."""
    if 0 < 100 * np.nanmin(values) <= np.nanmax(values):
        values = np.log(values)
    levels = np.unique(values[~np.isnan(values)])
    step = np.diff(levels).mean() if len(levels) > 1 else 1.0
    values = np.where(np.isnan(values), levels[-1] + step, values)
    return (values - values.min()) / np.ptp(values)
