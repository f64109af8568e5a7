"""The kappa-error diagram."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.storage import Versioned
from skdiversity._core.validation import check_option
from skdiversity.inspection._column_scorer import RMSE, member_errors, one_scorer
from skdiversity.inspection._docs import with_shared_docs
from skdiversity.inspection._ensemble import (
    Ensemble,
    check_names,
    check_square,
    measure_of,
    pair_matrix,
    read_estimator,
)
from skdiversity.inspection._from_predictions import read_predictions
from skdiversity.inspection._plot.common import (
    corner_note,
    fit_labels,
    get_axes,
    in_bulk,
    literal,
    measure_label,
    name_points,
    next_series,
    require_matplotlib,
    short_names,
)
from skdiversity.members._shared import unwrap, up_to_ensemble
from skdiversity.metrics import Measure, get_measure
from skdiversity.selection._shared import front_pairs
from skdiversity.theory import kappa_error_bound

_MOST_DOTS, _MOST_NAMED_PAIRS = 10_000, 10
_KAPPAS = ("label_kappa", "kappa")
_CORRELATIONS = ("proba_correlation", "error_correlation", "value_correlation")
_BOUND = "Kuncheva's bound"


@with_shared_docs
class KappaErrorDisplay(Versioned):
    """Margineantu and Dietterich's diagram: each pair's kappa against its mean error.

    Accurate, diverse pairs lie at the lower left. The Pareto front is circled, a line
    follows its convex hull, and no pair can lie left of Kuncheva's bound. Draw several
    ensembles on one ``ax`` to compare them. Build it with :meth:`from_estimator` or
    :meth:`from_predictions`.

    A round of gradient boosting has no error of its own. For a classifier, the plot
    uses the error of the round's votes. For a regressor, it uses 1 - R² after rescaling
    the round to fit y. :class:`~skdiversity.selection.ParetoKappaErrorSelector` selects
    on the same axes.

    Parameters
    ----------
    kappa : array-like of shape (n_members, n_members)
        The kappa of each pair of members.
    error : array-like of shape (n_members,)
        Each member's error rate.
    measure : str or callable, default="label_kappa"
        "label_kappa" compares the predicted labels, and "kappa" whether they are right.
        Under strong class imbalance, use "proba_correlation". Regressors use
        "error_correlation", and gradient boosting regressors "value_correlation". Your
        own ``f(y_true, y_pred)`` is called on each pair.
    selected : array-like of int, or fitted selector, default=None
        Members whose pairs are marked, or a selector that chose from this pool.
    names : list of str, default=None
        The members' names. Unless they are just numbers, they label every pair if there
        are up to five members, and otherwise three pairs along the hull.
    name : str, default=None
        The ensemble's name in the legend.
    error_name : str, default="error"
        The name of the loss in `error`, if it is not the error rate.

    Attributes
    ----------
    pareto_, hull_ : ndarray of shape (n_pairs, 2)
        The members of the pairs on each front, by ascending kappa.
    cloud_ : matplotlib collection
        The dots, or the density.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    References
    ----------
    $kuncheva

    The diagram is our reading of Margineantu and Dietterich (1997), as those slides
    show it.

    Examples
    --------
    >>> from skdiversity.inspection import KappaErrorDisplay
    >>> y_pred = [[0, 0, 1], [0, 1, 1], [1, 1, 1], [1, 1, 0]]
    >>> KappaErrorDisplay.from_predictions([0, 0, 1, 1], y_pred).pareto_.tolist()
    [[0, 2], [0, 1]]
    """

    def __init__(
        self,
        kappa: ArrayLike,
        error: ArrayLike,
        *,
        measure: Any = "label_kappa",
        selected: Any = None,
        names: Any = None,
        name: str | None = None,
        error_name: str = "error",
    ) -> None:
        self.error, self.error_name = np.asarray(error, dtype=np.float64), error_name
        are_rates = ((self.error >= 0) & (self.error <= 1)).all()
        if self.error.ndim != 1 or (error_name == "error" and not are_rates):
            raise ValueError("error must hold one rate in [0, 1] for each member.")
        self.kappa = check_square(kappa, "kappa", max(2, len(self.error)))
        self.measure = _kappa(measure).key
        self.selected = _as_indices(selected, len(self.error))
        self.names = check_names(names, len(self.error))
        self.name = name

    def _migrate(self, found: int) -> None:
        if found < 2:
            self.error_name = "error"

    @with_shared_docs
    def plot(
        self,
        ax: Any = None,
        *,
        density: bool | None = None,
        bound: bool = True,
        color: Any = None,
    ) -> KappaErrorDisplay:
        """Draw the diagram.

        Parameters
        ----------
        $ax
        density : bool, default=None
            Shade by the logarithm of the number of pairs, instead of drawing a dot for
            each. By default, this is done for more than 10,000 pairs.
        bound : bool, default=True
            Whether to draw the bound, which only kappa and the error rate have. If it
            lies far from the cloud, it stays out of view and a note says where.
        color : matplotlib colour, default=None
            By default the next of a colour-blind-safe palette.

        Returns
        -------
        KappaErrorDisplay
            This display.
        """
        ax = get_axes(ax)
        pairs = np.column_stack(np.triu_indices(len(self.error), 1))
        pairs = pairs[~np.isnan(self.kappa[tuple(pairs.T)])]  # as abstentions can give
        if not len(pairs):
            raise ValueError(
                "kappa is NaN for every pair, so there is nothing to draw."
            )
        x, y = self.kappa[pairs[:, 0], pairs[:, 1]], self.error[pairs].mean(axis=1)
        measure = get_measure(self.measure)
        likeness = -x if measure.ascending else x
        pareto = front_pairs(likeness, y, "pareto")
        hull = pareto[front_pairs(likeness[pareto], y[pareto], "hull")]
        self.pareto_, self.hull_ = pairs[pareto], pairs[hull]

        style, top = next_series(ax), ax.dataLim.y1
        style["color"] = style["color"] if color is None else color
        label = literal("Pairs" if self.name is None else self.name)
        if len(x) > _MOST_DOTS if density is None else density:
            self.cloud_ = _shade(ax, x, y, style["color"])
            # Invisible dots keep the legend off the cloud.
            step = 1 + len(x) // 1000
            ax.scatter(x[::step], y[::step], s=0, lw=0)
            ax.scatter([], [], label=label, **style)
        else:
            size, alpha = np.clip(400 / len(x) ** 0.5, 6, 30), min(1, len(x) ** -0.15)
            self.cloud_ = ax.scatter(x, y, size, alpha=alpha, lw=0, **style)
            ax.scatter(
                [], [], color=style["color"], marker=style["marker"], label=label
            )
        if self.selected is not None:
            kept = np.isin(pairs, self.selected).all(axis=1)
            size = np.clip(200 / max(1, kept.sum()) ** 0.5, 3, 50)
            key = _once(ax, "Selected pairs")
            ax.scatter(x[kept], y[kept], size, "k", marker="x", lw=0.9, label=key)
        # Coinciding pairs, of which identical members make many, are drawn once.
        ring, line = (np.unique([x[f], y[f]], axis=1) for f in (pareto, hull))
        ax.plot(
            *ring,
            "ko",
            ms=9 if len(x) < 100 else 6,
            mfc="none",
            mew=0.7,
            label=_once(ax, "Pareto front"),
        )
        ax.plot(*line, "k-", lw=1, label=_once(ax, "Convex hull"))
        ax.dataLim.y1 = top = max(top, y[in_bulk(y)].max())
        ax.margins(0.07)
        if n_above := np.count_nonzero(y > ax.get_ylim()[1]):
            corner_note(ax, f"↑ {n_above:,} pairs, up to {y.max():.3g}", 0, 1)
        if bound and measure.key in _KAPPAS and self.error_name == "error":
            _draw_bound(ax, measure)
        ax.set_xlabel(measure_label(measure))
        loss, *remark = self.error_name.partition(" (")
        ax.set_ylabel(literal(f"Mean {loss} of the pair{''.join(remark)}"))
        ax.legend(fontsize="small", loc="best")
        fit_labels(ax)
        if not all(map(str.isdigit, self.names)):
            named = np.arange(len(x))
            if len(x) > _MOST_NAMED_PAIRS:
                named = hull[np.linspace(0, len(hull) - 1, 3).round().astype(int)]
                named = np.unique(named)
            named, short = named[y[named] <= top], short_names(self.names)
            names = [f"{short[i]} +\n{short[j]}" for i, j in pairs[named]]
            others = np.arange(0, len(x), 1 + len(x) // 1000)
            name_points(ax, np.column_stack([x, y])[[*named, *others]], names)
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
        measure: Any = "label_kappa",
        selected: Any = None,
        scoring: Any = None,
        sample_weight: ArrayLike | None = None,
        n_jobs: int | None = None,
        name: str | None = None,
        **plot_options: Any,
    ) -> KappaErrorDisplay:
        """Draw the pairs of a fitted ensemble.

        Parameters
        ----------
        estimator : fitted ensemble or list of fitted models
            Anything that :func:`~skdiversity.members.get_members` accepts. A selector
            shows its kept members; to see them in their pool, pass the pool here and
            the selector as `selected`.
        $rows
        measure, selected : as for the class
            The kind of kappa, and the members to mark.
        $error_scoring
        $sample_weight
        $n_jobs
        name : str, default=None
            The name in the legend; by default the ensemble's type.
        $plot_options

        Returns
        -------
        KappaErrorDisplay
            The display, drawn.
        """
        require_matplotlib()
        ensemble = read_estimator(estimator, X, y, sample_weight, n_jobs)
        if name is None and not isinstance(estimator, list | tuple):
            name = type(unwrap(up_to_ensemble(estimator))[1]).__name__
        return cls._from_ensemble(
            ensemble, measure, scoring, selected, name, n_jobs
        ).plot(**plot_options)

    @classmethod
    @with_shared_docs
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        measure: Any = "label_kappa",
        selected: Any = None,
        scoring: Any = None,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        pos_label: Any = None,
        mask: Any = None,
        names: Any = None,
        name: str | None = None,
        **plot_options: Any,
    ) -> KappaErrorDisplay:
        """Draw the diagram from a table of the members' predictions.

        Parameters
        ----------
        $predictions
        measure, selected : as for the class
            The kind of kappa, and the members to mark.
        $error_scoring
        $sample_weight
        $labels
        $mask
        names, name : as for the class
            The members' names (by default a frame's columns), and the ensemble's.
        $plot_options

        Returns
        -------
        KappaErrorDisplay
            The display, drawn.
        """
        require_matplotlib()
        ensemble = read_predictions(
            y_true,
            y_pred,
            measure=measure,
            scoring=scoring,
            sample_weight=sample_weight,
            labels=labels,
            pos_label=pos_label,
            mask=mask,
            names=names,
        )
        return cls._from_ensemble(ensemble, measure, scoring, selected, name).plot(
            **plot_options
        )

    @classmethod
    def _from_ensemble(
        cls,
        ensemble: Ensemble,
        measure: Any,
        scoring: Any,
        selected: Any,
        name: str | None,
        n_jobs: int | None = None,
    ) -> KappaErrorDisplay:
        measure = _kappa(measure_of(ensemble, measure, "label_kappa"))
        compared = ensemble.as_models() if ensemble.is_regression else ensemble
        kappa = pair_matrix(compared, measure, n_jobs)
        scorer = one_scorer(ensemble, scoring, "r2" if ensemble.has_rounds else RMSE)
        error, error_name = member_errors(ensemble, scorer)
        return cls(
            kappa,
            error,
            measure=measure,
            selected=selected,
            names=ensemble.names,
            name=name,
            error_name=error_name,
        )


def _kappa(measure: Any) -> Measure:
    found = get_measure(measure)
    if isinstance(found.key, str):
        check_option(found.key, "kind of kappa", (*_KAPPAS, *_CORRELATIONS))
    return found


def _as_indices(selected: Any, n_members: int) -> np.ndarray | None:
    if selected is None:
        return None
    selector = unwrap(up_to_ensemble(selected))[1]
    if getattr(selector, "pool_size_", n_members) != n_members:
        raise ValueError(
            f"The selector chose from a pool of {selector.pool_size_}, and this "
            f"ensemble has {n_members} members. Draw the pool that it was given."
        )
    indices = np.asarray(getattr(selector, "selected_", selected))
    if not (
        indices.ndim == 1
        and indices.dtype.kind in "iu"
        and ((indices >= 0) & (indices < n_members)).all()
    ):
        raise ValueError(
            f"selected must be a fitted selector, or integers from 0 to "
            f"{n_members - 1}; got {selected!r}."
        )
    return indices


def _draw_bound(ax: Any, measure: Measure) -> None:
    """Draw one bound for all the clouds on the axes, without squeezing them."""
    for old in [
        a for a in (*ax.lines, *ax.texts) if _BOUND in (a.get_label(), a.get_gid())
    ]:
        old.remove()
    clouds = ax.dataLim
    error = np.linspace(max(0, clouds.y0 - 0.01), min(1, clouds.y1 + 0.01), 200)
    kappa = kappa_error_bound(error, output=measure.output)
    line = import_module("matplotlib.lines").Line2D
    # Unlike plot, add_artist leaves the limits alone.
    ax.add_artist(line(kappa, error, ls="--", color="0.45", lw=1.2, label=_BOUND))
    nearest = kappa.max()
    if clouds.x0 - nearest <= clouds.width / 4:
        ax.update_datalim([(min(nearest, clouds.x0), clouds.y0)])
        ax.autoscale_view()
    else:
        corner_note(ax, f"← bound at {nearest:.2f}", 0, 0, gid=_BOUND)


def _once(ax: Any, label: str) -> str | None:
    """Return a label, unless the legend has it already."""
    return None if label in ax.get_legend_handles_labels()[1] else label


def _shade(ax: Any, x: np.ndarray, y: np.ndarray, color: Any) -> Any:
    """Draw the density in one see-through colour, so that clouds can overlap."""
    colors = require_matplotlib().colors
    ends = [colors.to_rgba(color, alpha) for alpha in (0.15, 0.95)]
    cmap = colors.LinearSegmentedColormap.from_list("density", ends)
    # Errors come in steps of half a row, which finer cells would show as stripes.
    unit = np.abs(y).max() or 1
    n_rows = int(np.clip(len(np.unique((y / unit).round(9))) // 4, 3, 35))
    extent = (
        x.min() - 0.002,
        x.max() + 0.002,
        y.min() - unit / 500,
        y.max() + unit / 500,
    )
    return ax.hexbin(
        x, y, gridsize=(45, n_rows), extent=extent, bins="log", cmap=cmap, lw=0
    )
