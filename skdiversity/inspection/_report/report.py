"""The diversity report's public class and function."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from skdiversity._core.memory import check_fits
from skdiversity._core.storage import Versioned
from skdiversity._core.validation import check_flag
from skdiversity._predictions import VOTE_RULES
from skdiversity.inspection._docs import with_shared_docs
from skdiversity.inspection._ensemble import Ensemble, read_estimator, warn_if_seen
from skdiversity.inspection._from_predictions import read_panel
from skdiversity.inspection._report.advice import advise
from skdiversity.inspection._report.blend import find_blend, is_quick, why_no_blend
from skdiversity.inspection._report.findings import Findings, find, withhold_scores
from skdiversity.inspection._report.html import as_fragment, as_images, as_page
from skdiversity.inspection._report.migration import migrate
from skdiversity.inspection._report.notes import notes
from skdiversity.inspection._report.panel import find_panel
from skdiversity.inspection._report.plots import draw_plots
from skdiversity.inspection._report.text import as_text
from skdiversity.members._shared import unwrap, up_to_ensemble


@with_shared_docs
class DiversityReport(Findings, Versioned):
    """The result of :func:`diversity_report` or of :meth:`from_predictions`.

    Print it, display it in a notebook, or :meth:`save` it. It stores neither the data
    nor the ensemble. Each table is a dict of columns, which ``pandas.DataFrame``
    accepts. :ref:`report` explains the numbers.

    Anything that does not apply is empty, NaN or left out: label-based results for
    regressors, single members' scores for :ref:`gradient boosting <report_rounds>`,
    all scores if there are no true labels, and intervals that cannot be estimated.

    Attributes
    ----------
    name, combiner : str
        The ensemble's name, and how it combines its members.
    n_samples, n_labelled : int
        Number of rows with non-zero weight, and how many of them have a true label.
        Scores use the labelled rows.
    warning : str or None
        If the rows look like the members' training set, the evidence for it. Every
        score is then NaN.
    advice, notes : list of str
        Suggested next steps, and caveats on the numbers.
    scoring : str
        The main score, which the advice, tables and plots use.
    scores : dict of str to dict
        Three tables for each score that was computed, where greater is better.
        "summary" has "of", "value" and the 95% interval "low" and "high", for the
        ensemble, the mean member, the best member and a constant guess. "members" and
        "growth" are like those below, with the column "score".
    classes : dict of str to list
        For each "class": its "n_samples" and "share", the ensemble's "recall", the
        members' mean recall ("member_recall"), and the share of its rows that at least
        one member gets right ("oracle_recall").
    accuracy : dict of str to list
        Of the ensemble, the mean member, the best member and the oracle. Columns:
        "of", "value", and the 95% interval "low" and "high".
    measures : dict of str to list
        "measure", "value", "low", "high", "more_diverse" ("higher" or "lower"), and
        the "n_samples" and "n_members" that went into the value.
    good_diversity, bad_diversity : float
        See :func:`~skdiversity.metrics.good_bad_diversity`.
    members : dict of str to list
        In the ensemble's order: "member", "weight", "accuracy", "contribution" (the
        accuracy lost without it) and "beyond_chance" (whether that is significant). For
        regressors, or if `scoring` was passed, the last two use the main score, which
        is also added as the column "score". With a mask, "coverage" is the share of
        rows answered, and "error_if_answered" the error rate or squared error on them.
        A member's scores also use only those rows.
    growth : dict of str to list
        The ensemble cut to its first members: "n_members", "accuracy", the "shortfall"
        from the full ensemble, and "beyond_chance". `scoring` applies as in `members`.
    pairs : dict of str to list
        The ten most similar pairs: "first", "second" and "label_disagreement". If the
        main score uses probabilities, they are ranked by a further column,
        "proba_correlation". Regressors have "rms_difference", and are ranked by
        "error_correlation". Gradient boosting regressors have only "value_correlation".
    duplicates : list of list of str
        Groups of members that predict the same label or value on every row, or the same
        probabilities if the main score uses them. Members with a constant label are
        included only if they share the same non-constant probabilities.
    constant : list of str
        The members that give one label or value for every row.
    blend : dict
        Empty unless :meth:`from_predictions` blended the table. Then: the "scoring"
        and the "method"; the cross-validated "score" of the best blend, the
        "single_score" of the best member and the "standard_error" of the gain; the
        groups of "near_copies"; and the table "members", with "member", "weight",
        "score", "contribution", and the "closest" other member with its "correlation".
    panel : dict
        Empty unless :meth:`from_predictions` got votes, a mask or missing labels; see
        :ref:`panel_report`. Then: Krippendorff's "alpha"; the outlying members
        ("strays"); the "nearly_constant" members; the pairs of "near_copies"; and the
        table "members", with "member", "n_answers", its disagreement with the others
        ("dissent"), their disagreement with each other on its rows ("among_others"),
        and the share of its most frequent answer ("commonest"). A vote with true labels
        also has the table "worth", with "of", "value", "low" and "high", and the name
        of its "scoring".

    References
    ----------
    $kuncheva

    The advice rules and their significance tests are our own.

    Examples
    --------
    >>> from skdiversity.inspection import DiversityReport
    >>> y_pred = [[0, 0, 1], [0, 0, 1], [1, 1, 1], [0, 0, 1]]
    >>> report = DiversityReport.from_predictions([0, 0, 1, 1], y_pred)
    >>> report.accuracy["value"][0], report.duplicates
    (0.75, [['0', '1']])
    """

    @classmethod
    @with_shared_docs
    def from_predictions(
        cls,
        y_true: ArrayLike | None,
        y_pred: ArrayLike,
        *,
        scoring: Any = None,
        rule: str | None = None,
        weights: ArrayLike | None = None,
        y_ensemble: ArrayLike | None = None,
        names: Any = None,
        sample_weight: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        pos_label: Any = None,
        mask: Any = None,
        blend: bool | str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> DiversityReport:
        """Build the report from a table of the members' predictions.

        Use held-out or out-of-fold predictions. Unlike :func:`diversity_report`, this
        method cannot detect that the rows were in the training set.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,) or None
            True labels or targets, with NaN or None where there is none. The rows
            that have one are scored, and should be a random sample of the rows.
        $y_pred
        $scoring
        rule : str, default=None
            As in :func:`~skdiversity.members.combine`. By default labels vote, and
            probabilities and values are averaged.
        weights : array-like of shape (n_members,), Series or dict, default=None
            The members' weights under that rule, matched by name if they have names.
        y_ensemble : array-like of shape (n_samples[, n_classes]), default=None
            The ensemble's own predictions, if no rule reproduces them. `rule` is then
            used only to score subsets of the members.
        $names
        $sample_weight
        $labels
        $mask
        blend : bool or "auto", default="auto"
            Whether to find the best weights too; see :ref:`report_blend`. "auto" does
            so for probabilities and values if it is fast, unless `rule`, `weights` or
            `y_ensemble` is given.
        n_jobs : int, default=None
            Number of threads.
        random_state : int, RandomState or None, default=0
            Seeds the bootstrap, and any sample of members or rows.

        Returns
        -------
        DiversityReport
            The report.
        """
        whole, labelled = read_panel(
            y_true,
            y_pred,
            sample_weight=sample_weight,
            labels=labels,
            pos_label=pos_label,
            mask=mask,
            scoring=scoring,
            names=names,
            rule=rule,
            weights=weights,
            y_ensemble=y_ensemble,
        )
        ensemble = labelled or whole
        why, is_slow = why_no_blend(ensemble), False
        if blend == "auto":
            blend = not why and all(v is None for v in (rule, weights, y_ensemble))
            is_slow = blend and not is_quick(ensemble, scoring)
        elif check_flag(blend, "blend") and why:
            raise ValueError(f"This table cannot be blended: {why}. Pass blend=False.")
        report = _build(
            whole,
            labelled,
            "predictions",
            scoring,
            random_state,
            n_jobs,
            blend=bool(blend) and not is_slow,
        )
        if is_slow:
            report.notes.append("Blending was skipped as slow. Pass blend=True for it.")
        return report

    def to_html(self, *, plots: bool = True) -> str:
        """Return one self-contained HTML page.

        Parameters
        ----------
        plots : bool, default=True
            Whether to draw the plots. Without matplotlib, a line says how to get them.

        Returns
        -------
        str
            The page.
        """
        return as_page(self, as_fragment(self, self._plots() if plots else ""))

    def save(self, path: str | PathLike[str], *, plots: bool = True) -> None:
        """Write the page of :meth:`to_html` to a file.

        Parameters
        ----------
        path : str or path
            The file, which is replaced if it exists.
        plots : bool, default=True
            Whether to draw the plots.
        """
        Path(path).write_bytes(self.to_html(plots=plots).encode(errors="replace"))

    def _migrate(self, found: int) -> None:
        migrate(self.__dict__, found)

    def _plots(self) -> str:
        if "_cached_plots" not in vars(self):
            try:
                self._cached_plots = as_images(draw_plots(self))
            except ImportError as error:
                return f"<p>{error}</p>"
        return self._cached_plots

    def _repr_html_(self) -> str:
        return as_fragment(self, self._plots())

    def __repr__(self) -> str:
        return as_text(self)


@with_shared_docs
def diversity_report(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    scoring: Any = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> DiversityReport:
    """Report whether an ensemble is redundant, which members matter, and what to try.

    If the rows look like the members' training set, it warns and gives no scores. If
    the ensemble is a middle step of a Pipeline, the later steps are its combiner. If
    you have only the members' predictions, use
    :meth:`DiversityReport.from_predictions`.

    Parameters
    ----------
    $estimator
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        Held-out data, used neither to fit nor to select the members.
    y : array-like of shape (n_samples,)
        True labels or targets. A regressor may have several outputs.
    $scoring
    sample_weight : array-like of shape (n_samples,), default=None
        Sample weights. Intervals and tests count each row as one observation.
    $n_jobs
    random_state : int, RandomState or None, default=0
        Seeds the bootstrap, and any sample of members or rows.

    Returns
    -------
    DiversityReport
        Tables and advice, which print as text and render as HTML with plots.

    References
    ----------
    $kuncheva

    The advice rules and their significance tests are our own.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skdiversity.inspection import diversity_report
    >>> X, y = load_digits(return_X_y=True)
    >>> forest = RandomForestClassifier(random_state=0).fit(X[::2], y[::2])
    >>> print(diversity_report(forest, X[1::2], y[1::2]))
    Diversity report: RandomForestClassifier
    100 members, 898 rows, rule 'mean'
    <BLANKLINE>
    What to do next
    ---------------
    * Combining pays: the ensemble beats its best member ...
    """
    ensemble = read_estimator(estimator, X, y, sample_weight, n_jobs)
    head = up_to_ensemble(estimator)
    is_list = isinstance(estimator, list | tuple)
    name = "a list of models" if is_list else type(unwrap(head)[1]).__name__
    if head is not estimator and not ensemble.is_own_rule:
        name += f", then {type(unwrap(estimator)[1]).__name__}"
    warning = warn_if_seen(estimator, ensemble)
    return _build(ensemble, ensemble, name, scoring, random_state, n_jobs, warning)


def _build(
    whole: Ensemble,
    labelled: Ensemble | None,
    name: str,
    scoring: Any,
    random_state: Any,
    n_jobs: int | None,
    warning: str | None = None,
    blend: bool = False,
) -> DiversityReport:
    ensemble = labelled or whole
    p, cell_bytes = whole.predictions, 40 if ensemble.is_regression else 5
    shape = p.values.shape if ensemble.is_regression else p.codes.shape
    check_fits(shape, cell_bytes, "The report's tables", "Pass a sample of the rows.")
    is_weighted = bool(np.ptp(ensemble.weights))
    own_rule = f"rule {ensemble.rule!r}" + " with weights" * is_weighted
    if ensemble.threshold is not None:
        own_rule += " and a threshold"
    if not ensemble.is_own_rule:
        own_rule = "its own combiner"
    rng = check_random_state(random_state)
    report = DiversityReport(
        name=name,
        combiner="gradient boosting" if ensemble.has_rounds else own_rule,
        warning=warning,
        **find(whole, labelled, scoring, rng, n_jobs),
        blend=find_blend(ensemble, scoring, rng) if blend else {},
    )
    if warning is not None:
        withhold_scores(report)
    is_panel = whole.rule in VOTE_RULES or p.mask is not None or labelled is not whole
    if is_panel and whole.members is None:
        report.panel = find_panel(report, whole, labelled, rng)
    report.notes = list(notes(report, ensemble))
    report.advice = advise(report, ensemble)
    return report
