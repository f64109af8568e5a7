"""The report's advice: a few independent rules over its numbers.

A rule returns one paragraph, with its evidence and what to try, or "" if it does not
apply. Facts that call for no action belong in the notes or the tables.
"""

from collections.abc import Iterable

import numpy as np

from skdiversity._predictions import VOTE_RULES
from skdiversity.inspection._column_scorer import as_errors, score_sign, score_title
from skdiversity.inspection._ensemble import Ensemble, are_named, tie_order
from skdiversity.inspection._formatting import gap, joined, listed, percent, shown
from skdiversity.inspection._report.blend import N_FOLDS
from skdiversity.inspection._report.findings import Findings
from skdiversity.scoring._shared import student_margin

# A loss of score is small if it is within the selectors' default tolerance, and within
# this share of the lead over a constant prediction. Under class imbalance, that whole
# lead can be less than the tolerance.
_TOLERANCE, _SHARE_OF_LEAD = 0.01, 0.1
_NEGLIGIBLE_GAIN = 0.002  # of a blend, as a share of the best member's loss
_FEWEST_MEMBERS, _FEWEST_OF_A_CLASS = 10, 5


def advise(report: Findings, ensemble: Ensemble) -> list[str]:
    """Return the advice of every rule that applies, the most useful first."""
    if report.warning is not None:
        return ["Run the report again on held-out data."]
    if report.n_labelled and np.isnan(_summary(report, report.scoring)[0]):
        return [
            f"The {score_title(report.scoring)} is undefined on these rows. "
            "Pass rows of every class."
        ]
    rules = [duplicate_or_constant_members, outlying_members, no_labels]
    if report.n_labelled:
        rules = [
            no_better_than_constant,
            ensemble_against_best_member,
            blend_against_best_member,
            correlated_votes,
            low_minority_recall,
            overfitting_rounds,
            redundant_members,
            unpruned_booster,
            harmful_members,
            *rules,
        ]
    return [text for rule in rules if (text := rule(report, ensemble))]


def no_better_than_constant(report: Findings, ensemble: Ensemble) -> str:
    """The ensemble does not beat the majority class, the class priors or the mean."""
    if len(report.classes.get("class", ())) == 1:  # a constant is then perfect
        return ""
    for name in report._read:
        own, _, _, constant = _summary(report, name)
        if own <= constant + 1e-12 * abs(constant):
            fix = "Check the features, the targets and the members' settings."
            if name == "neg_log_loss":
                fix = "Check whether its probabilities need calibrating."
            return (
                "The ensemble is no better than a constant prediction in "
                f"{_versus(name, own, constant)}. {fix}"
            )
    return ""


def ensemble_against_best_member(report: Findings, ensemble: Ensemble) -> str:
    """Report the paired tests of the ensemble against its best member."""
    if ensemble.has_rounds or report.blend:
        return ""
    pays, worse, unclear = (
        [name for name in _checked(report) if report._tests[name]["verdict"] == verdict]
        for verdict in ("pays", "worse", "unclear")
    )

    def evidence(names: list[str]) -> str:
        return joined(f"in {_versus_best(report, name)}" for name in names)

    if pays and worse:
        return (
            f"The ensemble beats its best member {evidence(pays)}, but is worse "
            f"{evidence(worse)}. Pass the metric that matters to you as scoring."
        )
    if pays:
        return f"Combining pays: the ensemble beats its best member {evidence(pays)}."
    if worse:
        return (
            f"The ensemble is worse than its best member {evidence(worse)}. Try "
            "dropping the weaker members, or giving them less weight."
        )
    return (
        "The ensemble does not differ significantly from its best member "
        f"{evidence(unclear)}. Compare the two on more data before you choose."
    )


def blend_against_best_member(report: Findings, ensemble: Ensemble) -> str:
    """Report what the best weights gain in cross-validation, and the unused members."""
    if not (blend := report.blend):
        return ""
    name, single = blend["scoring"], blend["single_score"]
    gain, (blended, alone) = (
        blend["score"] - single,
        shown(name, blend["score"], single),
    )
    if gain <= _NEGLIGIBLE_GAIN * as_errors(name, single)[0]:
        verdict = "Blending gains little or nothing, so one model may be enough"
    elif gain > student_margin(blend["standard_error"], N_FOLDS):
        verdict = "A weighted blend pays"
    else:
        verdict = "A weighted blend is ahead, but not significantly"
    text = (
        f"{verdict}. Cross-validated {score_title(name)}: {blended} for the best "
        f"blend, and {alone} for the best single member."
    )
    weights = zip(blend["members"]["member"], blend["members"]["weight"], strict=True)
    if unused := [member for member, weight in weights if not weight]:
        text += f" The blend does not need these members: {_names(unused)}."
    return text


def correlated_votes(report: Findings, ensemble: Ensemble) -> str:
    """A panel scores clearly below members that make independent errors."""
    if not (table := report.panel.get("worth")):
        return ""
    own, _, independent, effective = table["value"]
    if not table["low"][2] > table["high"][0]:  # the two intervals overlap, or are NaN
        return ""
    return (
        "The members' errors are correlated: independent voters would reach a higher "
        f"{_versus(report.panel['scoring'], independent, own)}, and the effective "
        f"number of members is {effective:.1f}. Add members of a different kind, "
        "rather than more of the same."
    )


def low_minority_recall(report: Findings, ensemble: Ensemble) -> str:
    """The ensemble misses most rows of a minority class."""
    if not (table := report.classes):
        return ""
    columns = (table[key] for key in ("recall", "class", "n_samples", "share"))
    missed = [
        f"{label!r} ({recall:.0%} of {count:,} rows)"
        for recall, label, count, share in sorted(zip(*columns, strict=True))
        if recall < 0.5
        and 2 * share <= max(table["share"])
        and count >= _FEWEST_OF_A_CLASS
    ]
    if not missed:
        return ""
    fix = "use class weights, in fitting or in the vote"
    votes = ensemble.rule in VOTE_RULES and not ensemble.has_rounds
    if len(table["class"]) == 2 and not votes:
        fix = "tune the decision threshold, for example with TunedThresholdClassifierCV"
    return f"Recall is below 50% for class {listed(missed, 3)}. To raise it, {fix}."


def overfitting_rounds(report: Findings, ensemble: Ensemble) -> str:
    """A gradient booster scores significantly better with only its first rounds."""
    if not (ensemble.has_rounds and _can_truncate(report, ensemble)):
        return ""
    for name in _checked(report):
        growth = report.scores[name]["growth"]
        gains = np.where(growth["beyond_chance"], np.negative(growth["shortfall"]), 0)
        if gains[peak := int(gains.argmax())] > _small_loss(report, name):
            return (
                f"The later rounds overfit: {_first_against_all(report, name, peak)}. "
                "To improve that score, train fewer rounds or use early stopping."
            )
    return ""


def redundant_members(report: Findings, ensemble: Ensemble) -> str:
    """Half of the members, or fewer, do about as well as all in every checked score."""
    if len(ensemble.names) < _FEWEST_MEMBERS or not _can_truncate(report, ensemble):
        return ""
    if overfitting_rounds(report, ensemble):
        return ""
    sizes = report.growth["n_members"]
    is_close = np.ones(len(sizes), bool)
    for name in _checked(report):
        shortfall = np.array(report.scores[name]["growth"]["shortfall"])
        is_close &= shortfall <= _small_loss(report, name)
    for at, size in enumerate(sizes):
        if 2 * size <= sizes[-1] and is_close[at:].all():
            evidence = _first_against_all(report, report.scoring, at)
            return (
                f"It looks redundant: {evidence}. Confirm with pruning_curve, which "
                "cross-validates smaller ensembles."
            )
    return ""


def unpruned_booster(report: Findings, ensemble: Ensemble) -> str:
    """A booster shrinks best through a selector that refits it, and only once."""
    if not report._boosting:
        return ""
    if ensemble.is_pruned:
        return (
            "This booster is pruned already. To compare other sizes, run pruning_curve "
            "on the original model."
        )
    return (
        "To make it smaller, prune it with OverproduceAndSelect, which refits the "
        "rounds that it keeps. pruning_curve compares that with training fewer rounds."
    )


def harmful_members(report: Findings, ensemble: Ensemble) -> str:
    """The ensemble scores significantly better without some member."""
    if ensemble.has_rounds or report.blend or not ensemble.is_own_rule:
        return ""
    name, order = report.scoring, tie_order(ensemble.names)
    table, own = report.scores[name]["members"], _summary(report, name)[0]
    gains = -np.array(table["contribution"]).round(12)
    # Among many members, a significant effect can still be too small to act on.
    least = _small_loss(report, name) / 5
    harmful = [
        f"{ensemble.names[k]} (by {gap(name, own, gains[k]).lstrip('+')})"
        for k in order[np.argsort(-gains[order], kind="stable")]
        if table["beyond_chance"][k] and gains[k] > least
    ]
    if not harmful:
        return ""
    return (
        f"Dropping one of these members improves the {score_title(name)}: "
        f"{listed(harmful, 3)}. Drop one at a time, and confirm on other data."
    )


def duplicate_or_constant_members(report: Findings, ensemble: Ensemble) -> str:
    """Some members repeat another's predictions, or hardly vary."""
    if ensemble.has_rounds:  # rounds add up, so a repeated one still has an effect
        return ""
    near = (report.blend or report.panel).get("near_copies", [])
    near = [group for group in near if group not in report.duplicates]
    same = report._copies_by
    found = {
        f"Duplicate members, with the same {same}": _groups(report.duplicates),
        "Near-duplicates": _groups(near),
        "Constant members": _names(report._flat),
        "Nearly constant in label": _names(report.panel.get("nearly_constant", [])),
    }
    facts = [f"{kind}: {names}." for kind, names in found.items() if names]
    if not facts:
        return ""
    return (
        f"{' '.join(facts)} Such members may add little, but removing them can change "
        "the predictions, so score the ensemble without them first."
    )


def outlying_members(report: Findings, ensemble: Ensemble) -> str:
    """Some members of a panel disagree with the others far more than is usual."""
    if not (outliers := report.panel.get("strays")):
        return ""
    return (
        "These members disagree with the others unusually much: "
        f"{listed(outliers, 3)}. Review some of their predictions: an outlier may be "
        "unreliable, or the only member that is right."
    )


def no_labels(report: Findings, ensemble: Ensemble) -> str:
    """Without true labels, only agreement can be measured."""
    if report.n_labelled:
        return ""
    return (
        "Agreement is not accuracy: without true labels, errors that the members share "
        "cannot be detected. Label about 100 rows drawn at random, and pass them as "
        "y_true with NaN for the others."
    )


def _summary(report: Findings, name: str) -> list[float]:
    """Return the score of the ensemble, the mean and best member, and a constant."""
    return report.scores[name]["summary"]["value"]


def _checked(report: Findings) -> list[str]:
    """Return the main scores, and log-loss, which shows changes that labels hide."""
    return [n for n in report.scores if n in report._read or n == "neg_log_loss"]


def _small_loss(report: Findings, name: str) -> float:
    """Return the largest loss in a score that counts as small."""
    own, _, _, constant = _summary(report, name)
    # A regression loss has units, so the constant prediction's loss sets the scale.
    unit = 1 if report.accuracy or score_sign(name) > 0 else abs(constant)
    return float(np.clip(_SHARE_OF_LEAD * (own - constant), 0, _TOLERANCE * unit))


def _can_truncate(report: Findings, ensemble: Ensemble) -> bool:
    """Return whether the first members alone show what a smaller ensemble would do.

    They do not if a combiner or a selector was fitted on all of them, if their order is
    arbitrary, or if they abstain so often that the later ones fill the gaps.
    """
    return (
        (not report._is_postprocessed if ensemble.has_rounds else ensemble.is_own_rule)
        and not (ensemble.is_pruned and report._boosting)
        and not (report.blend or are_named(ensemble.names))
        and bool(np.mean(report.members.get("coverage", 1)) >= 0.5)
    )


def _versus(name: str, score: float, other: float, whose: str = "") -> str:
    """Format two scores, as in "accuracy (0.970 against 0.810 for member 3)"."""
    first, second = shown(name, score, other)
    return f"{score_title(name)} ({first} against {second}{whose})"


def _versus_best(report: Findings, name: str) -> str:
    """Format the scores that the test against the best member compared."""
    test, (own, _, best, _) = report._tests[name], _summary(report, name)
    if "picked" in test:
        return _versus(name, own, test["picked"], " for a member chosen out-of-fold")
    whose = f" for member {test['best']}"
    if test.get("coverage", 1) < 0.99:
        whose += f", on the {percent(test['coverage'])} of rows that it answers"
    return _versus(name, test.get("beside", own), best, whose)


def _first_against_all(report: Findings, name: str, at: int) -> str:
    """Format one row of the growth table beside its last."""
    growth = report.scores[name]["growth"]
    size, total = growth["n_members"][at], growth["n_members"][-1]
    some, whole = shown(name, growth["score"][at], growth["score"][-1])
    first = "alone scores" if size == 1 else f"{size:,} score"
    title = score_title(name)
    return f"the first {first} {some} in {title}, and all {total:,} score {whole}"


def _in_order(names: list[str]) -> list[str]:
    """Sort named members, so that the advice does not depend on the column order."""
    return [names[k] for k in tie_order(names)]


def _names(names: list[str]) -> str:
    return listed(_in_order(names), 3)


def _groups(groups: Iterable[list[str]]) -> str:
    return listed(sorted(f"({_names(group)})" for group in groups), 3)
