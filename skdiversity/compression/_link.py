"""Choose the link function and the loss of a regression student.

A log link is paired with a Tweedie deviance, whose *power* ranges from 1 (Poisson) to 2
(gamma). The higher the power, the more the loss measures relative error.
"""

from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor, VotingRegressor
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor

from skdiversity._sklearn_compat import scorer_parts
from skdiversity.compression._teacher import innermost
from skdiversity.members._shared import booster_view, transform_target
from skdiversity.scoring._shared import named_scorers

LINKS = ("auto", "identity", "log")
_BETWEEN = 1.5  # the default power, also used when zeros rule out 2
_POWERS = {
    metrics.mean_poisson_deviance: 1.0,
    metrics.mean_gamma_deviance: 2.0,
    metrics.mean_absolute_percentage_error: 2.0,
    metrics.mean_squared_log_error: 2.0,
    metrics.root_mean_squared_log_error: 2.0,
}
# Largest ratio of the negative predictions' sum to the positive's.
_MOST_NEGATIVE = 0.01
_LEAST_RATIO = 1.1  # if max / min of the predictions is below this, the links are alike


def choose_power(
    link: str, teacher: Any, scoring: Any, answers: np.ndarray, y: np.ndarray
) -> float | None:
    """Return the power of the student's deviance, or None for the identity link."""
    if link == "identity":
        return None
    is_positive = -answers.clip(max=0).sum() < _MOST_NEGATIVE * answers.clip(0).sum()
    if link == "log" and not is_positive:
        raise ValueError(
            "link='log' needs positive predictions, and the teacher's go down to "
            f"{answers.min():.3g}. Pass link='identity'."
        )
    is_narrow = answers.max() <= _LEAST_RATIO * answers.min()
    if link == "auto" and (is_narrow or not is_positive):
        return None
    scorers = [] if scoring is None else named_scorers(scoring).values()
    power = next(filter(None, map(scorer_power, scorers)), None)
    power = power or _teacher_power(teacher, answers)
    is_wide = scoring is None and y.min() >= 0 and _spans_magnitudes(answers)
    if power is None and not (link == "log" or is_wide):
        return None
    if power is None or (power >= 2 and min(answers.min(), y.min()) <= 0):
        return _BETWEEN
    return float(np.clip(power, 1, 2))


def scorer_power(scorer: Any) -> float | None:
    """Return the Tweedie power that matches a deviance or relative error, or None."""
    function, _, options, _ = scorer_parts(scorer) or (None, 0, {}, [])
    if function in (metrics.mean_tweedie_deviance, metrics.d2_tweedie_score, _d2):
        return power if (power := options.get("power", 0)) >= 1 else None
    return next((power for known, power in _POWERS.items() if known is function), None)


def default_scoring(power: float, answers: np.ndarray) -> dict[str, Any]:
    """Return scorers for R² and for the fraction of deviance explained."""
    scorer = metrics.make_scorer(_d2, power=power, floor=least_positive(answers))
    return {"r2": "r2", "d2_tweedie_score": scorer}


def least_positive(answers: np.ndarray) -> float:
    """Return the positive floor to which predictions are clipped before a log."""
    mean = answers.mean()
    return float(max(answers.min(), 1e-12 * mean) if answers.min() > 0 else 1e-4 * mean)


def deviance(
    y: np.ndarray, values: np.ndarray, power: float, floor: float, weights: Any = None
) -> float:
    """Return the mean Tweedie deviance, after clipping its inputs to its domain."""
    y = y.clip(0) if power < 2 else np.where(y > 0, y, floor)
    return metrics.mean_tweedie_deviance(
        y, values.clip(floor), power=power, sample_weight=weights
    )


def _d2(
    y: Any, values: Any, power: float, floor: float, sample_weight: Any = None
) -> float:
    mean = np.full(len(y), np.average(y, weights=sample_weight))
    null = deviance(y, mean, power, floor, sample_weight)
    return (
        1 - deviance(y, values, power, floor, sample_weight) / null if null else np.nan
    )


def _teacher_power(teacher: Any, answers: np.ndarray) -> float | None:
    """Return the teacher's Tweedie power, if it has a log link or a log target."""
    layers, model = innermost(teacher)
    if any(isinstance(layer, TransformedTargetRegressor) for layer in layers):
        values = np.linspace(least_positive(answers), answers.max(), 50)
        inner = transform_target(layers, values)

        def misfit(curve: np.ndarray) -> float:
            with np.errstate(all="ignore"):
                return 1 - np.corrcoef(inner, curve)[0, 1] ** 2

        # Box-Cox, Yeo-Johnson and log1p count if closer to a log than to a square root.
        if min(misfit(np.log(values)), misfit(np.log1p(values))) < misfit(values**0.5):
            return 2.0
    if (booster := booster_view(model)) is not None:
        return booster.power if booster.link == "log" else None
    if isinstance(model, VotingRegressor | BaggingRegressor):
        powers = {_teacher_power(member, answers) for member in model.estimators_}
        return powers.pop() if len(powers) == 1 else None
    if isinstance(model, TweedieRegressor):
        is_log = model.link == "log" or (model.link == "auto" and model.power > 0)
        return max(model.power, 1.0) if is_log else None
    if isinstance(model, GammaRegressor):
        return 2.0
    is_poisson = getattr(model, "criterion", None) == "poisson"
    return 1.0 if is_poisson or isinstance(model, PoissonRegressor) else None


def _spans_magnitudes(answers: np.ndarray) -> bool:
    """Detect positive, right-skewed predictions that span a factor of 100."""
    low, middle, high = np.quantile(answers, [0.01, 0.5, 0.99])
    return bool(answers.min() > 0 and high >= 100 * low and high >= 4 * middle)
