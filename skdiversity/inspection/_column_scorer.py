"""Score and compare the columns of a table of predictions: members, or subsets."""

from typing import Any

import numpy as np

from skdiversity._core.labels import factorize
from skdiversity._predictions import Predictions
from skdiversity._sklearn_compat import scorer_parts
from skdiversity.inspection._ensemble import Ensemble
from skdiversity.scoring._shared import Metric, get_metrics, share_interval, sign_test

# A jackknife scores a column twenty times over, so only the largest gaps get one.
MOST_TESTED = 30
# With fewer differing rows than this, a sign test cannot reach the 5% level.
_FEWEST_ROWS = 6
RMSE = "neg_root_mean_squared_error"
_TITLES = {
    "log_loss": "log-loss",
    "brier_score": "Brier score",
    "roc_auc": "ROC AUC",
    "f1": "F1",
    "r2": "R²",
    "root_mean_squared_error": "RMSE",
    "mean_squared_error": "MSE",
    "mean_absolute_error": "MAE",
}


class Scorer:
    """Any metric on the rows of ``predictions``, with the jackknife's uncertainty."""

    def __init__(self, metric: Metric, predictions: Predictions) -> None:
        self.metric, self.name = metric, metric.name
        parts = scorer_parts(metric.scorer)
        self.reads_proba = predictions.classes is not None and (
            parts is None or tuple(parts[3]) != ("predict",)
        )

    def on(self, part: Predictions) -> "Scorer":
        """Return the same scorer for a part of a table's rows."""
        own = self.metric
        metric = Metric(
            own.name, own.scorer, part.y_true, own.classes, part.sample_weight
        )
        return type(self)(metric, part)

    def scores(self, table: Predictions) -> np.ndarray:
        """Return the score of each column."""
        table = table.with_proba() if self.reads_proba else table
        return np.array(
            [self.metric(*self._column(table, k)) for k in range(table.n_members)]
        )

    def own_score(self, ensemble: Ensemble) -> float:
        """Return the score of the ensemble's own predictions."""
        if (
            self.reads_proba
            and ensemble.predict_proba is None
            and scorer_parts(self.metric.scorer)
        ):
            raise ValueError(
                f"The scorer {self.name} needs probabilities, and the ensemble gives "
                "only labels. Use a label-based scoring, or pass an ensemble (or a "
                "y_ensemble) with probabilities."
            )
        return float(self.scores(ensemble.combined())[0])

    def interval(self, single: Predictions) -> tuple[float, float]:
        """Return the 95% interval of one column's score, or NaNs."""
        estimate = self.metric.estimate(*self._column(single, 0))
        if not estimate.standard_error > 1e-12 * abs(estimate.value):
            return np.nan, np.nan
        margin = estimate.margin
        low, high = float(estimate.value - margin), float(estimate.value + margin)
        if score_sign(self.name) < 0:
            return low, min(high, 0) if estimate.value <= 0 else high
        if self.metric.classes is None:
            return low, min(high, 1) if self.name == "r2" else high
        return (max(low, 0), min(high, 1)) if self.metric.kind else (low, high)

    def compare(
        self, single: Predictions, table: Predictions
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the lead of ``single`` over each column, and its two-sided p-value."""
        own = self._column(single, 0)
        estimate = self.metric.estimate(*own)
        scores = self.scores(table)
        is_even = np.isclose(scores, estimate.value, rtol=1e-12, atol=0)
        leads = np.where(is_even, 0.0, estimate.value - scores)
        p_values = np.ones(len(leads))
        for k in np.argsort(-np.abs(leads), kind="stable")[:MOST_TESTED]:
            other = self._column(table, k)
            differ = (own[0] != other[0]).reshape(len(own[0]), -1).any(axis=1)
            differ |= own[1] != other[1]
            if abs(leads[k]) > 0 and differ.sum() >= _FEWEST_ROWS:
                p_values[k] = (estimate - self.metric.estimate(*other)).p_value
        return leads, p_values

    def _column(self, table: Predictions, k: int) -> tuple[np.ndarray, Any]:
        if table.classes is None:
            return table.values[:, k], None
        codes = table.codes[:, k].astype(np.intp)
        if self.reads_proba and table.has_proba:
            return table.take(members=[k]).proba()[:, 0], codes
        return (codes[:, None] == np.arange(table.n_classes)).astype(float), codes


class AccuracyScorer(Scorer):
    """Accuracy, plain or balanced: a share of the rows, which has exact tests."""

    def __init__(self, metric: Metric, predictions: Predictions) -> None:
        super().__init__(metric, predictions)
        self.truth, w = predictions.truth, predictions.sample_weight
        w = np.ones(len(self.truth)) if w is None else w
        if metric.kind == "balanced_accuracy":
            true_class = factorize(predictions.y_true, "y_true")[0]
            w = w / np.bincount(true_class, w)[true_class]
        self.weights = w

    def right(self, table: Predictions) -> np.ndarray:
        return table.codes == self.truth[:, None]

    def share(self, right: np.ndarray) -> Any:
        """Average over the rows without a float copy; all right gives exactly 1."""
        total = np.einsum("i,i...->...", self.weights, right) / self.weights.sum()
        return np.where(right.all(axis=0), 1.0, total.clip(0, 1))

    def scores(self, table: Predictions) -> np.ndarray:
        return self.share(self.right(table))

    def interval(self, single: Predictions) -> tuple[float, float]:
        return share_interval(self.scores(single)[0], self.weights)

    def compare(
        self, single: Predictions, table: Predictions
    ) -> tuple[np.ndarray, np.ndarray]:
        shares = self.weights / self.weights.sum()
        return sign_test(self.right(single)[:, 0], self.right(table), shares)


def get_scorers(ensemble: Ensemble, scoring: Any) -> list[Scorer]:
    """Return a scorer for each score that ``scoring`` names."""
    p = ensemble.predictions
    metrics = get_metrics(
        scoring, p.y_true, p.classes, sample_weight=p.sample_weight, X=ensemble.X
    )
    exact = ("accuracy", "balanced_accuracy")
    return [(AccuracyScorer if m.kind in exact else Scorer)(m, p) for m in metrics]


def one_scorer(ensemble: Ensemble, scoring: Any, for_values: str = "r2") -> Scorer:
    """Return the scorer of a display; by default accuracy, or ``for_values``."""
    default = for_values if ensemble.is_regression else "accuracy"
    first, *others = get_scorers(ensemble, default if scoring is None else scoring)
    if others:
        raise ValueError("A display shows one score. Draw it once for each scorer.")
    return first


def member_errors(ensemble: Ensemble, scorer: Scorer) -> tuple[np.ndarray, str]:
    """Return each member's loss under ``scorer``, and the name of that loss."""
    scores = scorer.scores(ensemble.as_models().predictions)
    title = score_title(scorer.name)
    if not np.isfinite(scores).all():
        raise ValueError(
            f"The {title} is undefined on these rows. Pass rows of every class."
        )
    errors, name = as_errors(scorer.name, scores)
    if ensemble.has_rounds:
        alone = "rescaled to fit y" if ensemble.is_regression else "voting alone"
        name += f" (each round {alone})"
    has_gaps = ensemble.predictions.mask is not None
    return errors, name + " (abstentions imputed)" * has_gaps


def as_errors(name: str, scores: np.ndarray) -> tuple[np.ndarray, str]:
    """Convert scores to losses, and return those with their name."""
    if score_sign(name) < 0:
        return -scores, score_title(name)
    return 1 - scores, "error" if name == "accuracy" else f"(1 - {score_title(name)})"


def score_title(name: str) -> str:
    """Return a score's display name. A "neg_" score is shown as its loss."""
    name = name.removeprefix("neg_")
    name = name if name in _TITLES else name.removesuffix("_score")
    return _TITLES.get(name, name.replace("_", " "))


def score_sign(name: str) -> int:
    """Return the factor that turns a score into what ``score_title`` names."""
    return -1 if name.startswith("neg_") else 1
