"""The plot of a pruning curve."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.splitting import Rows
from skdiversity._core.storage import Versioned
from skdiversity._core.validation import check_option
from skdiversity.inspection._column_scorer import one_scorer
from skdiversity.inspection._docs import with_shared_docs
from skdiversity.inspection._ensemble import best_guess
from skdiversity.inspection._from_predictions import read_predictions
from skdiversity.inspection._plot.common import (
    fit_labels,
    get_axes,
    literal,
    next_series,
    require_matplotlib,
)
from skdiversity.inspection._pruning_curve import (
    FIRST_K,
    FULL_POOL,
    PruningCurve,
    curve_sizes,
    pruning_curve,
)
from skdiversity.selection import select_members


class PruningCurveDisplay(Versioned):
    """Cross-validated score against size, for selectors, first-k and the full pool.

    Lines are means over the folds, and bands one standard deviation either side.

    Parameters
    ----------
    curve : PruningCurve
        As :func:`pruning_curve` returns it.

    Attributes
    ----------
    lines_ : dict of str to matplotlib Line2D
        The line of each selector, of "first-k" and of "full pool".
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    References
    ----------
    The display is our own, after scikit-learn's ``LearningCurveDisplay``.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skdiversity.inspection import PruningCurveDisplay
    >>> X, y = load_wine(return_X_y=True)
    >>> display = PruningCurveDisplay.from_estimator(
    ...     RandomForestClassifier(20), X, y, cv=2
    ... )
    >>> list(display.lines_)
    ['full pool', 'first-k', 'forward', 'kappa']
    """

    def __init__(self, curve: PruningCurve) -> None:
        if not isinstance(curve, PruningCurve):
            raise TypeError(
                f"curve must be what pruning_curve returns; got {type(curve).__name__}."
                " For an ensemble, use PruningCurveDisplay.from_estimator."
            )
        self.curve = curve

    @with_shared_docs
    def plot(
        self, ax: Any = None, *, x: str = "n_members", bands: bool = True
    ) -> PruningCurveDisplay:
        """Draw the curves.

        Parameters
        ----------
        $ax
        x : {"n_members", "n_bytes"}, default="n_members"
            The size on the horizontal axis.
        bands : bool, default=True
            Whether to show the spread over the folds.

        Returns
        -------
        PruningCurveDisplay
            This display.
        """
        curve = self.curve
        by_bytes = check_option(x, "x", ("n_members", "n_bytes")) == "n_bytes"
        if by_bytes and np.isnan(curve.pool_bytes).any():
            raise ValueError("This curve has no sizes in bytes. Use x='n_members'.")
        ax = get_axes(ax)
        full, label = curve.pool_scores.mean(), f"{FULL_POOL} ({curve.pool_size:,})"
        self.lines_ = {FULL_POOL: ax.axhline(full, color="k", lw=1, label=label)}
        ax.plot(curve.pool_bytes.mean() if by_bytes else curve.pool_size, full, "k*")
        for name, scores in curve.scores.items():
            size = curve.n_bytes[name].mean(axis=1) if by_bytes else curve.n_members
            mean, spread = scores.mean(axis=1), scores.std(axis=1)
            baseline = {"color": "0.45", "ls": "--", "marker": "."}
            style = baseline if name == FIRST_K else next_series(ax)
            (self.lines_[name],) = ax.plot(size, mean, label=literal(name), **style)
            if bands:
                edges = mean - spread, mean + spread
                ax.fill_between(size, *edges, color=style["color"], alpha=0.12, lw=0)
        ax.set_xscale("log")
        if not by_bytes and len(curve.n_members) <= 12:
            ticks = sorted({*curve.n_members.tolist(), curve.pool_size})
            ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
            ax.set_xticks([], minor=True)
        ax.set_xlabel("Pickled size in bytes" if by_bytes else "Members kept")
        ax.set_ylabel(literal(f"Cross-validated {curve.score_name}"))
        ax.legend(fontsize="small")
        fit_labels(ax)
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
        x: str = "n_members",
        bands: bool = True,
        **curve_options: Any,
    ) -> PruningCurveDisplay:
        """Compute a pool's pruning curve and draw it.

        Parameters
        ----------
        estimator : ensemble
            The pool, which is fitted in each fold unless it is frozen.
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Input data.
        y : array-like of shape (n_samples,)
            Labels or targets.
        ax, x, bands : as for :meth:`plot`
            Where and what to draw.
        **curve_options : dict
            Passed to :func:`pruning_curve`, such as ``selectors`` and ``cv``.

        Returns
        -------
        PruningCurveDisplay
            The display, drawn.
        """
        require_matplotlib()
        check_option(x, "x", ("n_members", "n_bytes"))
        curve = pruning_curve(estimator, X, y, **curve_options)
        return cls(curve).plot(ax, x=x, bands=bands)

    @classmethod
    @with_shared_docs
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        searches: Sequence[str] = ("forward",),
        n_members: Sequence[float] | None = None,
        cv: Any = None,
        scoring: Any = None,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        pos_label: Any = None,
        mask: Any = None,
        **plot_options: Any,
    ) -> PruningCurveDisplay:
        """Cross-validate member selection on a table of predictions, and plot it.

        Members are combined by plurality vote, or by their mean.

        Parameters
        ----------
        $predictions
        searches : list of str, default=("forward",)
            Searches of :func:`~skdiversity.selection.select_members`.
        n_members : list of int or float, default=None
            Counts, or fractions of the pool. By default 2, 3, 5, 10, 20, 50 and so on.
        cv : int or splitter, default=None
            How to split the rows; by default five folds, stratified for classes.
        scoring : str or callable, default=None
            The metric to optimise and to plot; by default accuracy, or R².
        $sample_weight
        $labels
        $mask
        $plot_options

        Returns
        -------
        PruningCurveDisplay
            The display, drawn.
        """
        require_matplotlib()
        read = read_predictions(
            y_true,
            y_pred,
            scoring=scoring,
            sample_weight=sample_weight,
            labels=labels,
            pos_label=pos_label,
            mask=mask,
        )
        predictions, pool_size = read.predictions, len(read.names)
        regression, scorer = read.is_regression, one_scorer(read, scoring)
        y = predictions.y_true if regression else predictions.truth
        sizes = curve_sizes(n_members, pool_size)
        rows = Rows(np.arange(len(y)), y, regression=regression)
        folds = rows.folds(5 if cv is None else cv)

        def score(search: str | None, size: int, train: Any, test: Any) -> float:
            kept: Any = np.arange(size)
            if search is not None:
                rows = predictions.take(train)
                kept = select_members(
                    rows.y_true,
                    rows.classes[rows.codes] if rows.kind == "label" else rows.values,
                    size,
                    search=search,
                    scoring=scoring,
                    sample_weight=rows.sample_weight,
                    labels=rows.classes,
                    regression=regression,
                    mask=rows.mask,
                    out_of_bag=False,
                )
            chosen = predictions.take(members=kept)
            shares = chosen.combine(read.rule)
            if chosen.mask is not None:
                shares[~chosen.mask.any(axis=1)] = best_guess(predictions.take(train))
            return scorer.metric(shares, rows=np.isin(np.arange(len(y)), test))

        listed = [searches] if isinstance(searches, str) else searches
        scores = {
            name: np.array([[score(search, k, *fold) for fold in folds] for k in sizes])
            for name, search in {FIRST_K: None, **{s: s for s in listed}}.items()
        }
        curve = PruningCurve(
            n_members=np.array(sizes),
            scores=scores,
            n_bytes={name: np.full_like(s, np.nan) for name, s in scores.items()},
            pool_size=pool_size,
            pool_scores=np.array([score(None, pool_size, *fold) for fold in folds]),
            pool_bytes=np.full(len(folds), np.nan),
            score_name=scorer.name,
        )
        return cls(curve).plot(**plot_options)
