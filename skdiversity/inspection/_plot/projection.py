"""The classifier projection space."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.storage import Versioned
from skdiversity.inspection._column_scorer import RMSE, member_errors, one_scorer
from skdiversity.inspection._docs import with_shared_docs
from skdiversity.inspection._ensemble import (
    Ensemble,
    check_names,
    check_pairs_fit,
    check_square,
    read_estimator,
    warn_if_labels_say_little,
)
from skdiversity.inspection._formatting import listed, shown
from skdiversity.inspection._from_predictions import read_predictions
from skdiversity.inspection._plot.common import (
    COLOURS,
    MOST_NAMED,
    corner_note,
    fit_labels,
    get_axes,
    in_bulk,
    literal,
    name_points,
    require_matplotlib,
    short_names,
)
from skdiversity.inspection._plot.sammon import sammon
from skdiversity.inspection._redundancy import disagreements, rms_differences

_FEW = 15  # up to this many members, the truth is drawn at its real position


@with_shared_docs
class ProjectionSpaceDisplay(Versioned):
    """Map the members, the ensemble and the truth, with disagreement as distance.

    This is our reading of Pekalska, Duin and Skurichina's classifier projection space:
    label disagreement, laid out by Sammon's mapping. For regressors, or a ``scoring``
    that uses probabilities, the distance is the root mean square (RMS) difference.
    Build it with :meth:`from_estimator` or :meth:`from_predictions`.

    A point's distance from the truth approximates its error. With many points, a plane
    cannot preserve the distances, and the ensemble appears much too near the truth. So
    members are coloured by their exact error, and the ensemble's error is printed
    beside the stress. Members far worse than the rest are listed there and left out of
    view. If the truth lies far from many members, only its direction is shown.

    Gradient boosting rounds are drawn as standalone models: by their votes for a
    classifier, and rescaled to fit y for a regressor.

    Parameters
    ----------
    distances : array-like of shape (n_members + 2, n_members + 2)
        Disagreement among the members, then the ensemble, then the truth.
    names : list of str, default=None
        The members' names, shown for up to 50; by default their positions.
    error : array-like of shape (n_members,), default=None
        The values that colour the members; by default their distance from the truth.
    error_name : str, default="error"
        The name of the values in `error`.
    distance_name : str, default="disagreement"
        The name of the values in `distances`.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_members + 2, 2)
        The points, with the truth at the origin.
    stress_ : float
        Sammon's stress, ``sum((d - e)**2 / d) / sum(d)`` for distances ``d`` drawn as
        ``e``. It is 0 if all distances are exact.
    scatter_ : matplotlib PathCollection
        The members' points.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    References
    ----------
    $kuncheva

    Examples
    --------
    >>> from skdiversity.inspection import ProjectionSpaceDisplay
    >>> y_pred = [[0, 0, 1], [0, 1, 1], [1, 1, 1], [1, 1, 0]]
    >>> ProjectionSpaceDisplay.from_predictions([0, 0, 1, 1], y_pred).embedding_.shape
    (5, 2)
    """

    def __init__(
        self,
        distances: ArrayLike,
        *,
        names: Any = None,
        error: ArrayLike | None = None,
        error_name: str = "error",
        distance_name: str = "disagreement",
    ) -> None:
        d = self.distances = check_square(distances, "distances")
        if len(d) < 4 or d.min() < 0 or d.diagonal().any() or not np.isfinite(d).all():
            raise ValueError(
                "distances must be finite, not negative and zero on the diagonal, for "
                "at least two members, the ensemble and the truth."
            )
        self.names = check_names(names, len(d) - 2)
        self.error = None if error is None else np.asarray(error, dtype=np.float64)
        self.error_name, self.distance_name = error_name, distance_name

    def _migrate(self, found: int) -> None:
        if found < 2:
            self.error, self.error_name = None, "error"
            self.distance_name = "disagreement"

    @with_shared_docs
    def plot(
        self, ax: Any = None, *, cmap: Any = "viridis", colorbar: bool = True
    ) -> ProjectionSpaceDisplay:
        """Lay the points out and draw them.

        Parameters
        ----------
        $ax
        cmap : str or matplotlib Colormap, default="viridis"
            The colours of the members' errors.
        colorbar : bool, default=True
            Whether to add their scale.

        Returns
        -------
        ProjectionSpaceDisplay
            This display.
        """
        ax = get_axes(ax, len(self.names))
        points, self.stress_ = sammon(self.distances)
        self.embedding_ = points - points[-1]
        members, (ensemble, truth) = self.embedding_[:-2], self.embedding_[-2:]
        errors = self.distances[-1, :-2] if self.error is None else self.error
        size = np.clip(300 / len(members) ** 0.5, 9, 60)
        usual = errors[in_bulk(errors)]
        low, high = (usual.min(), usual.max()) if np.ptp(usual) else (0, 1)
        self.scatter_ = ax.scatter(
            *members.T, size, errors, cmap=cmap, lw=0, zorder=3, vmin=low, vmax=high
        )
        ax.plot([], [], "o", color="0.5", label="Members")
        ax.plot(
            *ensemble, "D", ms=10, mfc="none", mew=2, c=COLOURS[1], label="Ensemble"
        )
        near = np.append(in_bulk(self.distances[-1, :-2]), [True, True])
        points, key = self.embedding_[near], "Truth"
        width, away = np.ptp(points[:-1], axis=0).max(), truth - ensemble
        if len(members) > _FEW and 0 < width < np.hypot(*away):
            points[-1] = ensemble + 0.7 * width * away / np.hypot(*away)
            key = "Towards the truth"
        ax.plot(*points[-1], "k*", ms=14, label=key)
        bar, scale = None, literal(f"Member's {self.error_name}")
        if colorbar:
            extend = "max" if errors.max() > high else "neither"
            bar = ax.figure.colorbar(self.scatter_, ax=ax, label=scale, extend=extend)
        ax.set_xlabel(literal(f"Sammon axis 1 (distance is {self.distance_name})"))
        ax.set_ylabel("Sammon axis 2")
        low, high = points.min(axis=0), points.max(axis=0)
        (x, y), reach = (low + high) / 2, 0.6 * (high - low).max() or 0.1
        ax.set_xlim(x - 1.1 * reach, x + 1.1 * reach)
        ax.set_ylim(y - reach, y + 1.2 * reach)  # with room for the legend
        ax.set_aspect("equal")
        ax.legend(fontsize="small", loc="upper center", ncols=3, markerscale=0.75)
        own = self.distances[-1, -2]
        if self.distance_name != "disagreement":
            title = f"RMS error {shown(RMSE, -own)[0]}"
        else:
            title = f"error {own:.3f}"
        note = f"Ensemble's {title}, stress {self.stress_:.3f}"
        names = np.array(
            short_names(self.names) if len(members) <= MOST_NAMED else self.names
        )
        if not near.all():
            note = f"Out of view: {listed(names[~near[:-2]].tolist(), 2)}\n{note}"
        corner_note(ax, literal(note), 1, 0)
        fit_labels(ax, bar)
        if len(members) <= MOST_NAMED:
            name_points(ax, points, names[near[:-2]].tolist())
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
        scoring: Any = None,
        sample_weight: ArrayLike | None = None,
        n_jobs: int | None = None,
        **plot_options: Any,
    ) -> ProjectionSpaceDisplay:
        """Draw the members of a fitted ensemble, and its own predictions.

        Parameters
        ----------
        $estimator
        $rows
        $error_scoring
        $sample_weight
        $n_jobs
        $plot_options

        Returns
        -------
        ProjectionSpaceDisplay
            The display, drawn.
        """
        require_matplotlib()
        ensemble = read_estimator(estimator, X, y, sample_weight, n_jobs)
        return cls._from_ensemble(ensemble, scoring).plot(**plot_options)

    @classmethod
    @with_shared_docs
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        y_ensemble: ArrayLike | None = None,
        scoring: Any = None,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        pos_label: Any = None,
        mask: Any = None,
        names: Any = None,
        **plot_options: Any,
    ) -> ProjectionSpaceDisplay:
        """Draw the projection from a table of the members' predictions.

        Parameters
        ----------
        $predictions
        y_ensemble : array-like of shape (n_samples,), default=None
            The ensemble's own predictions; by default the members' vote or mean.
        $error_scoring
        $sample_weight
        $labels
        $mask
        $names
        $plot_options

        Returns
        -------
        ProjectionSpaceDisplay
            The display, drawn.
        """
        require_matplotlib()
        ensemble = read_predictions(
            y_true,
            y_pred,
            y_ensemble=y_ensemble,
            scoring=scoring,
            sample_weight=sample_weight,
            labels=labels,
            pos_label=pos_label,
            mask=mask,
            names=names,
        )
        return cls._from_ensemble(ensemble, scoring).plot(**plot_options)

    @classmethod
    def _from_ensemble(cls, ensemble: Ensemble, scoring: Any) -> ProjectionSpaceDisplay:
        check_pairs_fit(ensemble)
        scorer = one_scorer(ensemble, scoring, RMSE)
        error, name = member_errors(ensemble, scorer)
        ensemble = ensemble.as_models()
        soft = ensemble.is_regression or (scorer.reads_proba and ensemble.has_proba)
        if not soft:
            warn_if_labels_say_little(ensemble, "a scoring such as 'neg_log_loss'")
        between = rms_differences if soft else disagreements
        return cls(
            between(ensemble.predictions, ensemble.combined()),
            names=ensemble.names,
            error=error,
            error_name=name,
            distance_name="RMS difference" if soft else "disagreement",
        )
