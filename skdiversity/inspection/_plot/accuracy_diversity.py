"""Many ensembles' gain in accuracy against their diversity."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.storage import Versioned
from skdiversity._core.validation import check_option, check_real
from skdiversity._predictions import by_name
from skdiversity.inspection._column_scorer import Scorer, one_scorer, score_title
from skdiversity.inspection._docs import with_shared_docs
from skdiversity.inspection._ensemble import (
    Ensemble,
    answers_enough,
    check_names,
    constant_guess,
    measure_of,
    read_estimator,
    warn_if_seen,
)
from skdiversity.inspection._from_predictions import read_predictions
from skdiversity.inspection._plot.common import (
    MOST_NAMED,
    fit_labels,
    get_axes,
    literal,
    measure_label,
    name_points,
    next_series,
    require_matplotlib,
)
from skdiversity.metrics import get_measure
from skdiversity.metrics._shared import measure_value
from skdiversity.scoring._shared import score_name

_OVER = {"mean": "the mean member", "best": "the best member"}


@with_shared_docs
class AccuracyDiversityDisplay(Versioned):
    """Plot each ensemble's gain over a single model against its diversity.

    Draw several families on one ``ax`` to compare them. Build it with
    :meth:`from_estimator`, :meth:`from_predictions` or :meth:`from_cv_results`.

    Parameters
    ----------
    diversity : array-like of shape (n_ensembles,)
        Each ensemble's value of the measure.
    gain : array-like of shape (n_ensembles,)
        Its score minus that of the single model.
    measure : str or callable, default="q_statistic"
        The measure that `diversity` holds.
    gain_label : str, default="Gain in accuracy"
        The label of the vertical axis.
    names : list of str, default=None
        The ensembles' names, shown for up to 50.
    name : str, default=None
        The family's name in the legend.

    Attributes
    ----------
    scatter_ : matplotlib PathCollection
        The points. One that is not finite, such as a failed fit, is not drawn.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    References
    ----------
    $kuncheva

    Examples
    --------
    >>> from skdiversity.inspection import AccuracyDiversityDisplay
    >>> apart = [[0, 1], [0, 0], [1, 1], [1, 1]]
    >>> alike = [[0, 0], [1, 1], [1, 1], [1, 1]]
    >>> display = AccuracyDiversityDisplay.from_predictions(
    ...     [0, 0, 1, 1], [apart, alike], measure="disagreement"
    ... )
    >>> display.diversity.tolist(), display.gain.tolist()
    ([0.25, 0.0], [0.125, 0.0])
    """

    def __init__(
        self,
        diversity: ArrayLike,
        gain: ArrayLike,
        *,
        measure: Any = "q_statistic",
        gain_label: str = "Gain in accuracy",
        names: Any = None,
        name: str | None = None,
    ) -> None:
        self.diversity = np.asarray(diversity, dtype=np.float64)
        self.gain = np.asarray(gain, dtype=np.float64)
        if not (
            self.gain.size
            and self.diversity.shape == (self.gain.size,) == self.gain.shape
        ):
            raise ValueError(
                f"diversity has shape {self.diversity.shape} and gain "
                f"{self.gain.shape}. Pass one of each for at least one ensemble."
            )
        self.measure = get_measure(measure).key
        self.gain_label = gain_label
        self.names = None if names is None else check_names(names, len(self.gain))
        self.name = name

    @with_shared_docs
    def plot(self, ax: Any = None, **kwargs: Any) -> AccuracyDiversityDisplay:
        """Draw the points.

        Parameters
        ----------
        $ax
        **kwargs : dict
            Passed to matplotlib's ``scatter``.

        Returns
        -------
        AccuracyDiversityDisplay
            This display.
        """
        ax = get_axes(ax, len(self.names or ()))
        style = next_series(ax) | {"s": np.clip(300 / len(self.gain) ** 0.5, 4, 36)}
        style |= {"alpha": 0.75, "label": self.name and literal(self.name)}
        if "c" in kwargs:
            del style["color"]
        self.scatter_ = ax.scatter(self.diversity, self.gain, **style | kwargs)
        points = np.column_stack([self.diversity, self.gain])
        drawn = np.flatnonzero(np.isfinite(points).all(axis=1))
        if self.gain_label.startswith("Gain"):
            ax.axhline(0, color="0.45", ls="--", lw=1, zorder=0)
        ax.margins(0.08)
        ax.set_xlabel(measure_label(get_measure(self.measure)))
        ax.set_ylabel(literal(self.gain_label))
        if self.name:
            ax.legend(fontsize="small")
        fit_labels(ax)
        if self.names is not None and 0 < len(drawn) <= MOST_NAMED:
            name_points(ax, points[drawn], [self.names[i] for i in drawn])
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @classmethod
    @with_shared_docs
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        measure: Any = "q_statistic",
        baseline: str | float = "mean",
        scoring: Any = None,
        sample_weight: ArrayLike | None = None,
        n_jobs: int | None = None,
        name: str | None = None,
        **plot_options: Any,
    ) -> AccuracyDiversityDisplay:
        """Draw fitted ensembles, each under its own rule.

        If the rows look like an ensemble's training set, it warns, and the gain is NaN.

        Parameters
        ----------
        estimator : fitted ensemble, or list or dict of them
            A dict's keys name the points. A list is always several ensembles: nest a
            list of models that is to count as one.
        $rows
        measure : str or callable, default="q_statistic"
            Any measure, or your own ``f(y_true, y_pred)``. For regressors, the
            default means "error_correlation", or "value_correlation" for gradient
            boosting.
        baseline : {"mean", "best"} or float, default="mean"
            The single model: each ensemble's mean or best member, or the score
            of a model that you fitted. A gradient boosting round cannot predict alone,
            so for boosters the default means a constant prediction.
        scoring : str or callable, default=None
            The metric of the gain; by default accuracy, or R².
        $sample_weight
        $n_jobs
        name : str, default=None
            The family's name in the legend.
        $plot_options

        Returns
        -------
        AccuracyDiversityDisplay
            The display, drawn.
        """
        require_matplotlib()
        many = isinstance(estimator, list | tuple | Mapping)
        names, items = _split(estimator if many else [estimator])
        seen = []

        def read(item: Any) -> Ensemble:
            ensemble = read_estimator(item, X, y, sample_weight, n_jobs)
            seen.append(warn_if_seen(item, ensemble) is not None)
            return ensemble

        display = cls._from_ensemble(
            map(read, items), measure, baseline, scoring, names=names, name=name
        )
        display.gain[seen] = np.nan
        return display.plot(**plot_options)

    @classmethod
    @with_shared_docs
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_preds: Any,
        *,
        measure: Any = "q_statistic",
        baseline: str | float = "mean",
        scoring: Any = None,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        pos_label: Any = None,
        mask: Any = None,
        name: str | None = None,
        **plot_options: Any,
    ) -> AccuracyDiversityDisplay:
        """Draw ensembles whose members vote, or average their probabilities.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,)
            True labels or targets.
        y_preds : list or dict of array-like
            For each ensemble, the members' labels, probabilities or values, of shape
            (n_samples, n_members[, n_classes]).
        measure, baseline, scoring, sample_weight : as for :meth:`from_estimator`
            The horizontal axis, the single model, the score, and sample weights.
        $labels
        mask : "notna", or list or dict of masks, default=None
            Where the members answered, with one mask for each table in `y_preds`. See
            :ref:`report_mask`.
        name : str, default=None
            The family's name in the legend.
        $plot_options

        Returns
        -------
        AccuracyDiversityDisplay
            The display, drawn.
        """
        require_matplotlib()
        names, items = _split(y_preds)
        if hasattr(y_preds, "columns") or any(
            np.ndim(p) < 2 and not isinstance(p, Mapping) for p in items[:1]
        ):
            raise ValueError(
                "y_preds must hold one (n_samples, n_members) table for each ensemble. "
                "Put a single table in a list."
            )
        masks = [mask] * len(items)
        if not (mask is None or isinstance(mask, str)):
            masks = list(by_name(mask, names, "mask"))
        if len(masks) != len(items):
            raise ValueError(
                f"mask must be 'notna', or hold one mask for each of the {len(items)} "
                f"tables in y_preds; got {len(masks)}."
            )
        read = (
            read_predictions(
                y_true,
                item,
                measure=measure,
                scoring=scoring,
                sample_weight=sample_weight,
                labels=labels,
                pos_label=pos_label,
                mask=own,
            )
            for item, own in zip(items, masks, strict=True)
        )
        display = cls._from_ensemble(
            read, measure, baseline, scoring, names=names, name=name
        )
        return display.plot(**plot_options)

    @classmethod
    @with_shared_docs
    def from_cv_results(
        cls,
        cv_results: Any,
        *,
        measure: Any = "q_statistic",
        score: str = "accuracy",
        baseline: str | float | None = "mean",
        name: str | None = None,
        **plot_options: Any,
    ) -> AccuracyDiversityDisplay:
        """Draw the candidates of a search that scored accuracy and diversity.

        Parameters
        ----------
        cv_results : dict or frame
            The ``cv_results_`` of a search whose ``scoring`` includes
            :func:`~skdiversity.scoring.diversity_scorers`.
        measure : str or callable, default="q_statistic"
            A measure that was scored. A negated score gets its own sign back.
        score : str, default="accuracy"
            The key in ``scoring`` for the vertical axis.
        baseline : "mean", float or None, default="mean"
            The single model's score. "mean" is the mean member's accuracy, which
            follows from "disagreement" and "double_fault" if both were scored. None
            draws the score itself. Pass that or a number for gradient boosters, whose
            rounds cannot predict alone.
        name : str, default=None
            The family's name in the legend.
        $plot_options

        Returns
        -------
        AccuracyDiversityDisplay
            The display, drawn.
        """
        require_matplotlib()

        def column(key: str, fix: str = "") -> np.ndarray:
            if f"mean_test_{key}" not in cv_results:
                raise ValueError(
                    f"cv_results has no mean_test_{key}. Search with scoring="
                    f"{{{score!r}: ..., **diversity_scorers()}}{fix}."
                )
            return np.asarray(cv_results[f"mean_test_{key}"], dtype=np.float64)

        def value(measure: Any, fix: str = "") -> np.ndarray:
            sign = 1 if get_measure(measure).ascending else -1
            return sign * column(score_name(measure), fix)

        diversity, gain, label = value(measure), column(score), f"Mean test {score}"
        if isinstance(baseline, str):
            check_option(baseline, "baseline", ("mean",))
            fix = ", or pass a single model's score (or None) as baseline"
            if score != "accuracy":
                raise ValueError(f"baseline='mean' needs score='accuracy'{fix}.")
            error = value("double_fault", fix) + value("disagreement", fix) / 2
            gain, label = gain - (1 - error), f"Gain in accuracy over {_OVER['mean']}"
        elif baseline is not None:
            gain = gain - check_real(baseline, "baseline")
            label = f"Gain in {score} over the single model"
        names = None
        if "params" in cv_results:
            names = [
                ", ".join(f"{k.split('__')[-1]}={v}" for k, v in params.items())
                for params in cv_results["params"]
            ]
        return cls(
            diversity, gain, measure=measure, gain_label=label, names=names, name=name
        ).plot(**plot_options)

    @classmethod
    def _from_ensemble(
        cls,
        ensembles: Iterable[Ensemble],
        measure: Any,
        baseline: Any,
        scoring: Any,
        **names: Any,
    ) -> AccuracyDiversityDisplay:
        diversity, gain, title, over = [], [], "", ""
        if isinstance(baseline, str):
            check_option(baseline, "baseline", _OVER)
        for ensemble in ensembles:
            scorer = one_scorer(ensemble, scoring)
            single, own = _single_model(ensemble, scorer, baseline)
            if over not in ("", own) or (ensemble.has_rounds and baseline == "best"):
                raise ValueError(
                    "A gradient boosting round cannot predict alone, so a booster has "
                    f"no {baseline} member to compare with. Pass the score of a single "
                    "model as baseline."
                )
            over = own
            measure = measure_of(ensemble, measure, "q_statistic")
            title = score_title(scorer.name)
            gain.append(scorer.own_score(ensemble) - single)
            diversity.append(measure_value(measure, ensemble.predictions))
        label = f"Gain in {title} over {over}"
        return cls(diversity, gain, measure=measure, gain_label=label, **names)


def _single_model(
    ensemble: Ensemble, scorer: Scorer, baseline: Any
) -> tuple[float, str]:
    """Return the baseline's score, and its name for the axis label."""
    p = ensemble.predictions
    if not isinstance(baseline, str):
        limits = (0, 1) if scorer.name == "accuracy" else ()
        return check_real(baseline, "baseline", *limits), "the single model"
    if ensemble.has_rounds:
        return scorer.scores(constant_guess(p))[0], "a constant guess"
    members = scorer.scores(p)[answers_enough(p)]
    return members.mean() if baseline == "mean" else members.max(), _OVER[baseline]


def _split(items: Any) -> tuple[list[Any] | None, list[Any]]:
    if isinstance(items, Mapping):
        return list(items), list(items.values())
    return None, list(items)
