"""Fast implementations of the commonest scores, as functions of sample weights.

A standard error scores the same predictions about twenty times, and scikit-learn would
validate and sort them each time. Unlike its functions, these also accept samples in
which a class is absent: a mean over classes uses those that occur.

Each formula takes the true class indices ``y``, the probabilities, the predicted class
indices and the positive class's index, and returns ``score(weights)``. For regression,
the first two are the targets and the predicted values.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics

from skdiversity._sklearn_compat import scorer_parts

Array = np.ndarray
Weighted = Callable[[Array], float]


def _mean(values: Array) -> Weighted:
    return lambda weights: weights @ values / weights.sum()


def _true_share(y: Array, proba: Array) -> Array:
    known = y < proba.shape[1]
    return np.where(known, proba[np.arange(len(y)), y * known], 0)


def _accuracy(y: Array, proba: Array, winners: Array, positive: Any) -> Weighted:
    return _mean(winners == y)


def _log_loss(y: Array, proba: Array, winners: Array, positive: Any) -> Weighted:
    return _mean(np.log(np.maximum(_true_share(y, proba), np.finfo(float).eps)))


def _brier(y: Array, proba: Array, winners: Array, positive: Any) -> Weighted:
    loss = (proba**2).sum(axis=1) - 2 * _true_share(y, proba) + 1
    return _mean(-loss / 2 if proba.shape[1] == 2 else -loss)


def _balanced(y: Array, proba: Array, winners: Array, positive: Any) -> Weighted:
    def score(weights: Array) -> float:
        true, right = np.bincount(y, weights), np.bincount(y, weights * (winners == y))
        return float(np.mean(right[true > 0] / true[true > 0]))

    return score


def _f1(y: Array, proba: Array, winners: Array, positive: Any) -> Weighted:
    count = partial(np.bincount, minlength=max(y.max() + 1, proba.shape[1]))

    def score(weights: Array) -> float:
        right = count(y, weights * (winners == y))
        either = count(y, weights) + count(winners, weights)
        f1 = 2 * right / np.where(either > 0, either, 1)
        return f1[either > 0].mean() if positive is None else f1[positive]

    return score


def _ranking(
    area: Callable[[Array, Array], float], y: Array, proba: Array, _: Any, positive: Any
) -> Weighted:
    """Score each class one-vs-rest, from the weights at each threshold, ascending."""
    targets = range(proba.shape[1]) if positive is None else [positive]
    ranks = {c: np.unique(proba[:, c], return_inverse=True)[1] for c in targets}

    def score(weights: Array) -> float:
        areas = []
        for c, rank in ranks.items():
            own = weights * (y == c)
            if own.any() and (rest := weights - own).any():
                areas.append(area(np.bincount(rank, own), np.bincount(rank, rest)))
        return float(np.mean(areas)) if areas else np.nan

    return score


def _roc_area(own: Array, rest: Array) -> float:
    return own @ (rest.cumsum() - rest / 2) / (own.sum() * rest.sum())


def _precision_area(own: Array, rest: Array) -> float:
    own, rest = own[::-1], rest[::-1]
    found, flagged, steps = own.cumsum(), (own + rest).cumsum(), own > 0
    return own[steps] @ (found[steps] / flagged[steps]) / found[-1]


def _error(power: int, root: float, y: Array, values: Array, *_: Any) -> Weighted:
    errors = np.abs(values - y) ** power
    return lambda weights: -np.mean((weights @ errors / weights.sum()) ** root)


def _r2(y: Array, values: Array, *_: Any) -> Weighted:
    errors = (values - y) ** 2

    def score(weights: Array) -> float:
        lost = weights @ errors
        spread = weights @ (y - weights @ y / weights.sum()) ** 2
        varies = np.ptp(y[weights > 0], axis=0) > 0
        shares = np.where(varies, lost / np.where(varies, spread, 1), lost > 0)
        return 1 - shares.mean()

    return score


FORMULAS: dict[str, Callable[..., Weighted]] = {
    "r2": _r2,
    "mse": partial(_error, 2, 1),
    "rmse": partial(_error, 2, 0.5),
    "mae": partial(_error, 1, 1),
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced,
    "f1": _f1,
    "log_loss": _log_loss,
    "brier": _brier,
    "roc_auc": partial(_ranking, _roc_area),
    "average_precision": partial(_ranking, _precision_area),
}

# Maps a scikit-learn metric to its formula, scorer sign and response method.
_KNOWN = {
    metrics.accuracy_score: ("accuracy", 1, "predict"),
    metrics.balanced_accuracy_score: ("balanced_accuracy", 1, "predict"),
    metrics.f1_score: ("f1", 1, "predict"),
    metrics.log_loss: ("log_loss", -1, "predict_proba"),
    metrics.brier_score_loss: ("brier", -1, "predict_proba"),
    metrics.roc_auc_score: ("roc_auc", 1, "predict_proba"),
    metrics.average_precision_score: ("average_precision", 1, "predict_proba"),
}
_KNOWN_FOR_VALUES = {
    (metrics.r2_score, 1): "r2",
    (metrics.mean_squared_error, -1): "mse",
    (metrics.root_mean_squared_error, -1): "rmse",
    (metrics.mean_absolute_error, -1): "mae",
}


def recognise(scorer: Any, classes: Array | None) -> tuple[str | None, int | None]:
    """Return the formula that equals ``scorer``, if any, and its positive class."""
    function, sign, options, methods = scorer_parts(scorer) or (scorer, 0, {}, ())
    found = (row for known, row in _KNOWN.items() if sign and known is function)
    kind, known_sign, method = next(found, (None, 0, None))
    if kind is None:
        plain = classes is None and sign and not options
        kinds = (k for key, k in _KNOWN_FOR_VALUES.items() if key == (function, sign))
        return next(kinds, None) if plain else None, None
    if classes is None:
        raise ValueError(
            f"{function.__name__} scores classifiers, but this is a regression task. "
            "Use a scoring such as 'r2' or 'neg_mean_absolute_error'."
        )
    options, labels = dict(options), classes.tolist()
    label = options.pop("pos_label", 1)
    average = options.pop("average", "binary" if kind == "f1" else "macro")
    one_vs_rest = options.get("multi_class") == "ovr" and options.pop("multi_class")
    read = [name for name in methods if name != "decision_function"][:1]
    if options or (sign, read) != (known_sign, [method]):
        return None, None
    if average not in ("binary", "macro"):
        return None, None
    binary = len(labels) == 2
    if len(labels) > 2 and (
        average == "binary" or (kind == "roc_auc" and not one_vs_rest)
    ):
        fix = "f1_macro" if kind == "f1" else "roc_auc_ovr"
        raise ValueError(
            f"This {function.__name__} is for two classes, and there are "
            f"{len(labels)}. Use scoring={fix!r}."
        )
    if not (average == "binary" or (binary and kind == "average_precision")):
        return kind, 1 if binary and kind == "roc_auc" else None
    if label not in labels:
        raise ValueError(
            f"The scorer's positive class, pos_label={label!r}, is not among {labels}. "
            f"Set it to the class of interest with make_scorer({function.__name__}, "
            f"response_method={method!r}, pos_label=...)."
        )
    return kind, labels.index(label)
