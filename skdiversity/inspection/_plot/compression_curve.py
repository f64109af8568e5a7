"""The plot of a compression curve."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.storage import Versioned
from skdiversity._core.validation import check_option
from skdiversity.inspection._compression_curve import (
    CompressionCurve,
    compression_curve,
)
from skdiversity.inspection._docs import with_shared_docs
from skdiversity.inspection._plot.common import (
    get_axes,
    literal,
    next_series,
    require_matplotlib,
)


class CompressionCurveDisplay(Versioned):
    """Score against bytes for the students of a teacher, with the teacher's line.

    The band is one standard error of the gap to the teacher, on either side. Where it
    reaches the teacher's line, the gap is within the noise of the validation set.

    Parameters
    ----------
    curve : CompressionCurve
        As :func:`compression_curve` returns it.

    Attributes
    ----------
    lines_ : dict of str to matplotlib Line2D
        The lines of "student" and of "teacher".
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    References
    ----------
    The display is our own, after scikit-learn's ``ValidationCurveDisplay``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from skdiversity.inspection import CompressionCurveDisplay
    >>> X, y = load_diabetes(return_X_y=True)
    >>> display = CompressionCurveDisplay.from_estimator(
    ...     RandomForestRegressor(20), X, y, max_bytes=[100, 300]
    ... )
    >>> list(display.lines_)
    ['student', 'teacher']
    """

    def __init__(self, curve: CompressionCurve) -> None:
        if not isinstance(curve, CompressionCurve):
            raise TypeError(
                "curve must be what compression_curve returns; got "
                f"{type(curve).__name__}. For a model, use "
                "CompressionCurveDisplay.from_estimator."
            )
        self.curve = curve

    @with_shared_docs
    def plot(
        self,
        ax: Any = None,
        *,
        metric: str | None = None,
        name: str | None = None,
        bands: bool = True,
    ) -> CompressionCurveDisplay:
        """Draw the curve.

        Parameters
        ----------
        $ax
        metric : str, default=None
            Which of the curve's metrics to draw. By default the first, or "fidelity"
            if the teacher may have been fitted on the validation rows.
        name : str, default=None
            The teacher's name in the legend, to tell several curves apart.
        bands : bool, default=True
            Whether to show the standard errors.

        Returns
        -------
        CompressionCurveDisplay
            This display.
        """
        curve = self.curve
        if metric is None:
            metric = (
                "fidelity" if curve.teacher_may_have_seen else next(iter(curve.scores))
            )
        if curve.teacher_may_have_seen and metric != "fidelity":
            raise ValueError(
                f"This curve has no unbiased {metric}, as the teacher may have been "
                "fitted on the validation rows. Plot metric='fidelity', or compute the "
                "curve with held-out data as X_val and y_val."
            )
        scores = curve.scores[check_option(metric, "metric", curve.scores)]
        ax = get_axes(ax)
        from matplotlib import ticker

        style = next_series(ax)
        colour, size = style["color"], ticker.EngFormatter("B")
        student, teacher = "student", "teacher"
        if name is not None:
            student, teacher = f"student of {name}", name
        if np.isfinite(curve.teacher_bytes):
            teacher += f" ({size(float(f'{curve.teacher_bytes:.3g}'))} pickled)"

        (line,) = ax.plot(curve.n_bytes, scores, label=literal(student), **style)
        level = ax.axhline(
            curve.teacher_scores[metric], color=colour, ls="--", label=literal(teacher)
        )
        if bands:
            errors = curve.standard_errors[metric]
            edges = scores - errors, scores + errors
            ax.fill_between(curve.n_bytes, *edges, color=colour, alpha=0.12, lw=0)
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter(size)
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())
        ax.set_xlabel("Size of the student's file")
        ax.set_ylabel(literal(f"Validation {metric}"))
        ax.legend(fontsize="small")
        self.lines_ = {"student": line, "teacher": level}
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        ax: Any = None,
        name: str | None = None,
        bands: bool = True,
        **curve_options: Any,
    ) -> CompressionCurveDisplay:
        """Compute a model's compression curve and draw it.

        Parameters
        ----------
        estimator : classifier or regressor
            The teacher, which is fitted unless it is frozen.
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input data.
        y : array-like of shape (n_samples,)
            Labels or targets.
        ax, name, bands : as for :meth:`plot`
            Where and what to draw.
        **curve_options : dict
            Passed to :func:`compression_curve`, such as ``max_bytes`` and ``scoring``.

        Returns
        -------
        CompressionCurveDisplay
            The display, drawn.
        """
        require_matplotlib()
        curve = compression_curve(estimator, X, y, **curve_options)
        return cls(curve).plot(ax, name=name, bands=bands)
