"""A pairwise measure as a heat map."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from skdiversity._core.storage import Versioned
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
    MOST_NAMED,
    fit_labels,
    get_axes,
    literal,
    measure_label,
    require_matplotlib,
    short_names,
)
from skdiversity.metrics import get_measure

_MOST_VALUES, _MOST_OPTIMAL = 8, 300


@with_shared_docs
class DiversityMatrixDisplay(Versioned):
    """A pairwise measure for every pair, with similar members side by side.

    Whatever the measure's direction, bright cells are diverse pairs, and dark blocks
    on the diagonal are groups of members that do the same job. Build it with
    :meth:`from_estimator` or :meth:`from_predictions`.

    Parameters
    ----------
    matrix : array-like of shape (n_members, n_members)
        As :func:`~skdiversity.metrics.pairwise_diversity` returns it.
    measure : str or callable, default="q_statistic"
        The measure that it holds.
    names : list of str, default=None
        The members' names, shown for up to 50; by default their positions. A long
        name is shortened.

    Attributes
    ----------
    order_ : ndarray of shape (n_members,)
        The members in the order drawn.
    image_ : matplotlib AxesImage
        The heat map. Infinite values take the colour at the end of its scale, and NaN
        is blank.
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    References
    ----------
    $kuncheva

    The measures are those of the slides; the ordering of the members is our own.

    Examples
    --------
    >>> from skdiversity.inspection import DiversityMatrixDisplay
    >>> display = DiversityMatrixDisplay.from_predictions(
    ...     None, [["a", "b", "a"], ["a", "a", "a"]], measure="label_disagreement"
    ... )
    >>> display.matrix[0].tolist()
    [0.0, 0.5, 0.0]
    """

    def __init__(
        self, matrix: ArrayLike, *, measure: Any = "q_statistic", names: Any = None
    ) -> None:
        self.matrix = check_square(matrix, "matrix")
        self.measure = get_measure(measure).key
        self.names = check_names(names, len(self.matrix))

    @with_shared_docs
    def plot(
        self,
        ax: Any = None,
        *,
        cluster: bool = True,
        cmap: Any = None,
        colorbar: bool = True,
    ) -> DiversityMatrixDisplay:
        """Draw the matrix, with a blank diagonal.

        Parameters
        ----------
        $ax
        cluster : bool, default=True
            Order the members by average-linkage clustering, or keep their order.
        cmap : str or matplotlib Colormap, default=None
            By default viridis, oriented so that bright is diverse.
        colorbar : bool, default=True
            Whether to add the scale.

        Returns
        -------
        DiversityMatrixDisplay
            This display.
        """
        ax = get_axes(ax, len(self.names))
        measure, size = get_measure(self.measure), len(self.matrix)
        pairs = squareform(self.matrix, checks=False)
        finite = pairs[np.isfinite(pairs)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
        self.order_ = np.arange(size)
        if cluster:
            pairs = np.nan_to_num(pairs.clip(low, high), nan=(low + high) / 2)
            gaps = pairs - low if measure.ascending else high - pairs
            tree = linkage(gaps, "average", optimal_ordering=size <= _MOST_OPTIMAL)
            self.order_ = leaves_list(tree)
        ordered = self.matrix[np.ix_(self.order_, self.order_)]
        if cmap is None:
            cmap = "viridis" if measure.ascending else "viridis_r"
        cells = np.ma.array(
            ordered.clip(low, high), mask=np.eye(size, dtype=bool) | np.isnan(ordered)
        )
        if low == high:  # one value sets no scale
            low, high = np.clip([low - 2, high + 1 + abs(high)], *measure.range)
        self.image_ = ax.imshow(cells, cmap=cmap, vmin=low, vmax=high, aspect="auto")
        bar = None
        if colorbar:
            bar = ax.figure.colorbar(self.image_, ax=ax, label=measure_label(measure))
        if size <= _MOST_VALUES:
            style = ".3g" if measure.name == "error_covariance" else ".2f"
            for i, j in np.argwhere(~cells.mask):
                is_dark = np.dot(self.image_.to_rgba(cells[i, j]), [3, 6, 1, 0]) < 5
                text, color = f"{ordered[i, j]:{style}}", "w" if is_dark else "k"
                ax.text(j, i, text, ha="center", va="center", color=color)
        if size <= MOST_NAMED:
            names = [literal(n) for n in np.take(short_names(self.names), self.order_)]
            # The names take part of the axes' room, and share the rest.
            font = min(8.5, 0.75 * ax.bbox.size.min() * 72 / ax.figure.dpi / size)
            crowded = max(map(len, names)) * size > 40
            slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
            turn = slant if size <= _MOST_VALUES else {"rotation": 90}
            ax.set_xticks(range(size), names, size=font, **turn if crowded else {})
            ax.set_yticks(range(size), names, size=font)
        elif cluster:  # numbers on the axes would look like the members' positions
            ax.set(xticks=[], yticks=[])
        label = f"{size:,} members" + ", ordered by clustering" * bool(cluster)
        ax.set(xlabel=label, ylabel="Member")
        fit_labels(ax, bar)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @classmethod
    @with_shared_docs
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | None = None,
        *,
        measure: Any = "q_statistic",
        sample_weight: ArrayLike | None = None,
        n_jobs: int | None = None,
        **plot_options: Any,
    ) -> DiversityMatrixDisplay:
        """Draw the matrix of a fitted ensemble.

        Parameters
        ----------
        $estimator
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Held-out data, which the members were not fitted on.
        y : array-like of shape (n_samples,), default=None
            True labels or targets, if the measure needs them.
        measure : str or callable, default="q_statistic"
            Any pairwise measure, or an ``f(y_true, y_pred)`` to call on each pair.
            For regressors, the default means "error_correlation", or
            "value_correlation" for gradient boosting.
        $sample_weight
        $n_jobs
        $plot_options

        Returns
        -------
        DiversityMatrixDisplay
            The display, drawn.
        """
        require_matplotlib()
        ensemble = read_estimator(estimator, X, y, sample_weight, n_jobs, needs_y=False)
        return cls._from_ensemble(ensemble, measure, n_jobs).plot(**plot_options)

    @classmethod
    @with_shared_docs
    def from_predictions(
        cls,
        y_true: ArrayLike | None,
        y_pred: ArrayLike,
        *,
        measure: Any = "q_statistic",
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        pos_label: Any = None,
        mask: Any = None,
        names: Any = None,
        **plot_options: Any,
    ) -> DiversityMatrixDisplay:
        """Draw the matrix from a table of the members' predictions.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,) or None
            True labels or targets, if the measure needs them.
        $y_pred
        measure : str or callable, default="q_statistic"
            Any pairwise measure, or an ``f(y_true, y_pred)`` to call on each pair.
            For regressors, the default means "error_correlation".
        $sample_weight
        $labels
        $mask
        $names
        $plot_options

        Returns
        -------
        DiversityMatrixDisplay
            The display, drawn.
        """
        require_matplotlib()
        ensemble = read_predictions(
            y_true,
            y_pred,
            needs_y=False,
            measure=measure,
            sample_weight=sample_weight,
            labels=labels,
            pos_label=pos_label,
            mask=mask,
            names=names,
        )
        return cls._from_ensemble(ensemble, measure).plot(**plot_options)

    @classmethod
    def _from_ensemble(
        cls, ensemble: Ensemble, measure: Any, n_jobs: int | None = None
    ) -> DiversityMatrixDisplay:
        measure = measure_of(ensemble, measure, "q_statistic")
        return cls(
            pair_matrix(ensemble, measure, n_jobs),
            measure=measure,
            names=ensemble.names,
        )
