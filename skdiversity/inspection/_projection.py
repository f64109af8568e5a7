"""The classifier projection space."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.storage import Versioned
from skdiversity._predictions import Predictions
from skdiversity.inspection._docs import with_shared_docs
from skdiversity.inspection._ensemble import (
    Ensemble,
    check_names,
    check_pairs_fit,
    check_square,
    read_estimator,
    read_predictions,
)
from skdiversity.inspection._plotting import (
    COLOURS,
    FEW_MEMBERS,
    get_axes,
    name_points,
    require_matplotlib,
)
from skdiversity.inspection._sammon import sammon
from skdiversity.metrics import pairwise_diversity


@with_shared_docs
class ProjectionSpaceDisplay(Versioned):
    """Members, their ensemble and the truth as points, as far apart as they disagree.

    This is our reading of Pekalska, Duin and Skurichina's classifier projection space:
    label disagreement, laid out by Sammon's mapping. A point's distance from the truth
    stands for its error. Many points cannot keep their distances in a plane, and the
    ensemble is then drawn much too near the truth. So members are coloured by their
    exact error, and the ensemble's is written beside the stress. Build it with
    :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    distances : array-like of shape (n_members + 2, n_members + 2)
        Disagreement among the members, then the ensemble, then the truth.
    names : list of str, default=None
        The members' names, shown for up to 12; by default their positions.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_members + 2, 2)
        The points, with the truth at the origin.
    stress_ : float
        Sammon's stress, ``sum((d - e)**2 / d) / sum(d)`` for distances ``d`` drawn as
        ``e``. It is 0 for a faithful picture.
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

    def __init__(self, distances: ArrayLike, *, names: Any = None) -> None:
        d = self.distances = check_square(distances, "distances")
        if len(d) < 4 or d.min() < 0 or d.diagonal().any() or np.isinf(d).any():
            raise ValueError(
                "distances must be finite, not negative and zero on the diagonal, for "
                "at least two members, the ensemble and the truth."
            )
        self.names = check_names(names, len(d) - 2)

    @with_shared_docs
    def plot(
        self, ax: Any = None, *, cmap: Any = "viridis", colorbar: bool = True
    ) -> "ProjectionSpaceDisplay":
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
        ax = get_axes(ax)
        points, self.stress_ = sammon(self.distances)
        self.embedding_ = points - points[-1]
        members, (ensemble, truth) = self.embedding_[:-2], self.embedding_[-2:]
        errors, size = (
            self.distances[-1, :-2],
            np.clip(300 / len(members) ** 0.5, 9, 60),
        )
        limits = {"vmin": 0, "vmax": 1} if np.ptp(errors) == 0 else {}
        self.scatter_ = ax.scatter(
            *members.T, size, errors, cmap=cmap, lw=0, zorder=3, **limits
        )
        ax.plot([], [], "o", color="0.5", label="Members")
        ax.plot(
            *ensemble, "D", ms=10, mfc="none", mew=2, c=COLOURS[1], label="Ensemble"
        )
        ax.plot(*truth, "k*", ms=14, label="Truth")
        if colorbar:
            ax.figure.colorbar(self.scatter_, ax=ax, label="Member's error")
        ax.set_xlabel("Sammon axis 1 (distance is disagreement)")
        ax.set_ylabel("Sammon axis 2")
        low, high = self.embedding_.min(axis=0), self.embedding_.max(axis=0)
        (x, y), reach = (low + high) / 2, 0.6 * (high - low).max() or 0.1
        ax.set_xlim(x - 1.1 * reach, x + 1.1 * reach)
        ax.set_ylim(y - reach, y + 1.2 * reach)  # with room for the legend
        ax.set_aspect("equal")
        if len(members) <= FEW_MEMBERS:
            name_points(ax, self.embedding_, self.names)
        ax.legend(fontsize="small", loc="upper center", ncols=3, markerscale=0.75)
        note = f"Ensemble's error {self.distances[-1, -2]:.3f}, "
        note += f"stress {self.stress_:.3f}"
        ax.text(0.98, 0.02, note, size="small", ha="right", transform=ax.transAxes)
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
        sample_weight: ArrayLike | None = None,
        n_jobs: int | None = None,
        **plot_options: Any,
    ) -> "ProjectionSpaceDisplay":
        """Draw the members of a fitted ensemble, and its own predictions.

        Parameters
        ----------
        $estimator
        $rows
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
        return cls._from_ensemble(ensemble).plot(**plot_options)

    @classmethod
    @with_shared_docs
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        y_ensemble: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        names: Any = None,
        **plot_options: Any,
    ) -> "ProjectionSpaceDisplay":
        """Draw members whose predictions you have.

        Parameters
        ----------
        $predictions
        y_ensemble : array-like of shape (n_samples,), default=None
            The ensemble's labels; by default the plurality vote, or the class of
            highest mean probability.
        $sample_weight
        $labels
        $names
        $plot_options

        Returns
        -------
        ProjectionSpaceDisplay
            The display, drawn.
        """
        require_matplotlib()
        options = {"sample_weight": sample_weight, "labels": labels, "names": names}
        ensemble = read_predictions(y_true, y_pred, y_ensemble=y_ensemble, **options)
        return cls._from_ensemble(ensemble).plot(**plot_options)

    @classmethod
    def _from_ensemble(cls, ensemble: Ensemble) -> "ProjectionSpaceDisplay":
        check_pairs_fit(ensemble)
        return cls(
            disagreements(ensemble.predictions, ensemble.predict()),
            names=ensemble.names,
        )


def disagreements(predictions: Predictions, combined: np.ndarray) -> np.ndarray:
    """Return the label disagreement among the members, the ensemble and the truth."""
    truth = predictions.truth
    points = np.column_stack([predictions.codes, combined.astype(truth.dtype), truth])
    return pairwise_diversity(
        None, points, "label_disagreement", sample_weight=predictions.sample_weight
    )
