"""One call that says how an ensemble's members differ, and what to do about it."""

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
from skdiversity.inspection._report.advice import advise
from skdiversity.inspection._report.blend import find_blend, is_quick, why_no_blend
from skdiversity.inspection._report.findings import Findings, find, withhold_scores
from skdiversity.inspection._report.html import as_fragment, as_images, as_page
from skdiversity.inspection._report.migration import migrate
from skdiversity.inspection._report.notes import notes
from skdiversity.inspection._report.panel import find_panel
from skdiversity.inspection._report.plots import draw_plots
from skdiversity.inspection._report.text import as_text
from skdiversity.inspection._tables import read_panel
from skdiversity.members._shared import unwrap, up_to_ensemble


@with_shared_docs
class DiversityReport(Findings, Versioned):
    """The result of :func:`diversity_report` or of :meth:`from_predictions`.

    Print it, show it in a notebook, or :meth:`save` it. It keeps neither the rows nor
    the ensemble. Each table is a dict of columns, which ``pandas.DataFrame`` takes;
    an interval that is not given is NaN. :ref:`report` explains the numbers. For
    regressors, what rests on labels is empty or NaN, or is no column. So is every
    score of a single member, for :ref:`rounds of gradient boosting <report_rounds>`.
    Without true labels, so is everything that needs them.

    Attributes
    ----------
    name, combiner : str
        What was examined, and how it combines its members.
    n_samples, n_labelled : int
        Number of rows, without those of weight zero, and of those with a true label.
        Scores are taken on the latter.
    warning : str or None
        Why the rows look like the members' training rows, if they do. Every score is
        then NaN.
    advice, notes : list of str
        What the numbers suggest, and what limits them.
    scoring : str
        The score that leads the advice, and that the tables and plots show.
    scores : dict of str to dict
        Three tables for each score that was taken, where greater is better.
        "summary" has "of", "value" and the 95% interval "low" and "high", for the
        ensemble, the mean member, the best member and a constant guess. "members" and
        "growth" are like those below, with the column "score".
    classes : dict of str to list
        For each "class", its "n_samples" and "share", and the share of its rows that
        are found by the ensemble ("recall"), by a member on average ("member_recall")
        and by any member ("oracle_recall").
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
        accuracy lost without it) and "beyond_chance". If a scoring was passed, or
        for regressors, the last two are in the leading score, as is a column "score".
        Under a mask, "coverage" is the share of rows answered, and "error_if_answered"
        the error rate or squared error on them. Scores too are taken on those rows.
    growth : dict of str to list
        For the first members alone: "n_members", "accuracy", "shortfall" from all
        members, and "beyond_chance". A scoring acts as it does on `members`.
    pairs : dict of str to list
        The ten most redundant: "first", "second" and "label_disagreement". If the
        leading score reads probabilities, "proba_correlation" follows, and ranks them.
        Regressors have "rms_difference", and "error_correlation" ranks them.
        Their gradient-boosted rounds have only "value_correlation".
    duplicates : list of list of str
        Groups of members that give the same label or value on every row or, if the
        leading score reads them, the same probabilities. Constant members are among
        them only if they share probabilities that vary.
    constant : list of str
        The members that give one label or value for every row.
    blend : dict
        Empty unless :meth:`from_predictions` blended the table. Then: the "scoring"
        and the "method"; the cross-validated "score" of the best blend, the
        "single_score" of the best member and their gap's "standard_error"; the groups
        of "near_copies"; and the table "members", with "member", "weight", "score",
        "contribution", and the "closest" other member with its "correlation".
    panel : dict
        Empty unless :meth:`from_predictions` got votes, a mask or missing labels; see
        :ref:`panel_report`. Then: Krippendorff's "alpha"; the members that are
        "strays" or "nearly_constant"; the pairs of "near_copies"; and the table
        "members", with "member", "n_answers", its "dissent" from the others, their
        disagreement on its rows ("among_others"), and the share of its "commonest"
        answer. A vote with true labels also has the table "worth", with "of", "value",
        "low" and "high", and the "scoring" that it is in.

    References
    ----------
    $kuncheva

    The advice, and the tests that it rests on, are our own.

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
    ) -> "DiversityReport":
        """Report on members whose predictions you have.

        Predictions alone cannot show whether the members learnt from these rows.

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
            The ensemble's own answers, if no rule gives them. `rule` then stands
            in for it wherever members are left out.
        $names
        $sample_weight
        $labels
        $mask
        blend : bool or "auto", default="auto"
            Whether to find the best weights too; see :ref:`report_blend`. "auto" does
            so for probabilities and values that you gave no other way to combine, if
            that is quick.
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
        why, note = why_no_blend(ensemble), None
        if blend == "auto":
            blend = not why and all(v is None for v in (rule, weights, y_ensemble))
            if blend and not is_quick(ensemble, scoring):
                blend, note = (
                    False,
                    "Pass blend=True for the best weights, which take time.",
                )
        elif check_flag(blend, "blend") and why:
            raise ValueError(f"This table cannot be blended: {why}. Pass blend=False.")
        report = _build(
            whole,
            labelled,
            "predictions",
            scoring,
            random_state,
            n_jobs,
            blend=bool(blend),
        )
        report.notes += [note] if note else []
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
    """Tell whether an ensemble is redundant, which members matter, and what to try.

    On rows that the members seem to have learnt from, it warns and gives no scores. If
    the ensemble is a middle step of a Pipeline, the later steps are its combiner. If
    you have only the members' predictions, use
    :meth:`DiversityReport.from_predictions`.

    Parameters
    ----------
    $estimator
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        Rows that played no part in fitting or choosing the members.
    y : array-like of shape (n_samples,)
        Their labels or targets, of which a regressor may have several a row.
    $scoring
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights. For intervals and tests a row is one case, whatever its weight.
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

    The advice, and the tests that it rests on, are our own.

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
    is_pruned = hasattr(unwrap(head)[1], "selected_")
    return _build(
        ensemble,
        ensemble,
        name,
        scoring,
        random_state,
        n_jobs,
        warning,
        is_pruned=is_pruned,
    )


def _build(
    whole: Ensemble,
    labelled: Ensemble | None,
    name: str,
    scoring: Any,
    random_state: Any,
    n_jobs: int | None,
    warning: str | None = None,
    blend: bool = False,
    is_pruned: bool = False,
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
    report.advice = advise(report, ensemble, scoring is None, is_pruned)
    return report
