"""What a report's numbers suggest. Each sentence names the numbers that it rests on."""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from skdiversity._predictions import VOTE_RULES
from skdiversity.inspection._ensemble import Ensemble, are_named, tie_order
from skdiversity.inspection._report.blend import N_FOLDS
from skdiversity.inspection._report.findings import Findings
from skdiversity.inspection._scorers import as_errors, score_sign, score_title
from skdiversity.inspection._wording import gap, joined, listed, percent, shown
from skdiversity.scoring._shared import ALPHA

# The loss of score that counts as small, as it does for the selectors.
_TOLERANCE = 0.01
# Where one class dominates, 0.01 can be all that the ensemble has learnt.
_SHARE_OF_LEAD = 0.1
_SHARE_OF_LOSS, _NEXT_TO_NOTHING = 0.02, 0.002
_FEW_ROWS, _FEW_OF_A_CLASS = 100, 5
_NEARLY_ALL = 0.99
_PRUNE = (
    "To make it smaller, prune it with OverproduceAndSelect, which refits the rounds "
    "that it keeps to make up for the others. pruning_curve shows what each size "
    "scores, beside simply training fewer rounds."
)
_PRUNED = (
    "It is pruned already, so do not cut it further by hand. To compare other sizes, "
    "run pruning_curve on the original ensemble."
)


def advise(
    report: Findings, ensemble: Ensemble, is_default: bool, is_pruned: bool
) -> list[str]:
    """Return the advice, most useful first. ``is_default`` if no scoring was given."""
    if report.warning is not None:
        return ["Run the report again on rows that no member has learnt from."]
    if not report.n_labelled:
        return [
            *_on_constant_members(report, report.constant),
            *_on_duplicates(report, ensemble.rule),
            *_on_panel(report),
            "Agreement is not accuracy: without true labels, an error that the members "
            "share looks like the truth. Label about 100 rows drawn at random, and "
            "pass them as y_true with NaN for the others.",
        ]
    if np.isnan(_values(report, report.scoring)[0]):
        return [
            f"The {score_title(report.scoring)} is undefined on these rows. "
            "Pass rows of every class."
        ]
    rows = "labelled rows" if report.n_labelled < report.n_samples else "rows"
    few = [f"{report.n_labelled} {rows} settle little. Use more if you can."]
    few *= report.n_labelled < _FEW_ROWS
    rule, is_own_rule = ensemble.rule, ensemble.is_own_rule
    votes = rule in VOTE_RULES and not ensemble.has_rounds
    missed = list(_on_missed_class(report, votes))
    advice = list(_on_constant_guess(report, is_default))
    prune = [_PRUNE] * bool(report._boosting and not is_pruned)
    if ensemble.has_rounds:
        growth = [_PRUNED] if is_pruned else _on_later_rounds(report)
        return [*advice, *growth, *_on_idle_rounds(report), *prune, *missed, *few]
    if report.blend:  # its weights and near copies say more than what follows
        flat = _on_constant_members(report, report._flat)
        return [*advice, *_on_blend(report), *_on_gain(report), *missed, *flat, *few]
    advice += [*_on_gain(report), *_on_worth(report), *missed]
    if is_own_rule:
        advice += [*_on_size(report), *prune, *_on_members(report)]
    else:
        advice.append(
            "To learn whether members can go, refit the combiner without them: "
            "pruning_curve does so for a stack or a calibration."
        )
    advice += [
        *_on_constant_members(report, report.constant),
        *_on_duplicates(report, rule if is_own_rule else None),
        *_on_panel(report),
    ]
    if "coverage" in report.members:
        return advice + few
    # Errors on a rare class are shared because of the threshold, not of the members.
    if report.accuracy and not report._is_imbalanced:
        advice += _on_shared_errors(report)
    elif not (report.accuracy or report.panel) and rule == "mean" and is_own_rule:
        advice += _on_common_error(report)
    return advice + few


def _in_order(names: list[str]) -> list[str]:
    return [names[k] for k in tie_order(names)]


def _values(report: Findings, name: str) -> list[float]:
    """Return the score of the ensemble, the mean and best member, and a constant."""
    return report.scores[name]["summary"]["value"]


def _small_loss(report: Findings, name: str) -> float:
    ensemble, _, _, constant = _values(report, name)
    # A regression's loss has units, and so a constant's loss sets the scale.
    unit = 1 if report.accuracy or score_sign(name) > 0 else abs(constant)
    return float(np.clip(_SHARE_OF_LEAD * (ensemble - constant), 0, _TOLERANCE * unit))


def _is_a_guess(report: Findings, name: str) -> bool:
    ensemble, _, _, constant = _values(report, name)
    has_one_class = len(report.classes.get("class", ())) == 1
    return ensemble <= constant + 1e-12 * abs(constant) and not has_one_class


def _on_constant_guess(report: Findings, is_default: bool) -> Iterator[str]:
    read = report._read
    if is_default and report._is_imbalanced:
        ensemble, _, _, commonest = _values(report, "accuracy")
        yield (
            f"The classes are imbalanced: in accuracy, always naming the commonest "
            f"class scores {commonest:.3f}, and the ensemble {ensemble:.3f}. So this "
            f"report reads {joined(map(score_title, read))}. Pass scoring= to "
            "have it read your own metric."
        )
    for name in read:
        if _is_a_guess(report, name):
            own, guess = shown(name, *_values(report, name)[::3])
            yield (
                f"In {score_title(name)} the ensemble does no better than the same "
                f"guess for every row ({own} against {guess})."
                + " Its probabilities may need calibrating."
                * (name == "neg_log_loss")
            )


def _on_gain(report: Findings) -> Iterator[str]:
    tests = report._tests
    # Labels can hide a gain in log-loss, so that counts even where it is not read.
    names = [n for n in tests if n == "neg_log_loss" or n in report._read]

    def facts(names: list[str]) -> str:
        return joined(
            "in {} ({} against {} for member {}{})".format(
                score_title(n),
                *shown(n, *_against_best(report, n)),
                tests[n]["best"],
                f", on the {percent(share)} of rows that it answers"
                if (share := tests[n].get("coverage", 1)) < _NEARLY_ALL
                else "",
            )
            for n in names
        )

    pays, worse, unclear = (
        [n for n in names if tests[n]["verdict"] == v]
        for v in ("pays", "worse", "unclear")
    )
    can_stand_alone = tests[report.scoring].get("coverage", 1) >= _NEARLY_ALL
    said, whole = [], "the members' mean" if report.blend else "the ensemble"
    if plainly := [n for n in pays if "picked" not in tests[n]]:
        said.append(f"Combining pays: {whole} beats its best member {facts(plainly)}.")
    for name in (n for n in pays if n not in plainly):
        ensemble, _, best, _ = _values(report, name)
        said.append(
            f"Combining pays in {score_title(name)}: the ensemble scores "
            f"{ensemble:.3f}, and a member picked as the best on other rows "
            f"{tests[name]['picked']:.3f}. The {best:.3f} of member "
            f"{tests[name]['best']} is flattered by picking it on these rows."
        )
    if worse:
        said.append(
            f"{whole.capitalize()} is worse than its best member {facts(worse)}."
        )
        alone = "that member alone, " * can_stand_alone
        said += [f"Try {alone}other weights, or a selector."] * (
            not (pays or report.blend)
        )
    if unclear:
        said.append(
            f"These rows cannot tell {whole} from its best member {facts(unclear)}."
        )
    if not (pays or worse or report.blend):
        if any(_is_well_ahead(report, name) for name in names):
            said.append(
                "Its lead is large enough to matter, so compare the two on more rows."
            )
        elif can_stand_alone and not _is_a_guess(report, report.scoring):
            said.append("Compare the two on other rows: one model may be enough.")
    yield " ".join(said)


def _against_best(report: Findings, name: str) -> tuple[float, float]:
    """Return the ensemble's and the best member's score, on that member's rows."""
    ensemble, _, best, _ = _values(report, name)
    return report._tests[name].get("beside", ensemble), best


def _on_worth(report: Findings) -> Iterator[str]:
    table = report.panel.get("worth")
    if table is None or np.isnan(table["low"][3]):
        return
    (own, _, apart, worth), name = table["value"], report.panel["scoring"]
    counts = report.panel["members"]["n_answers"]
    size = sum(counts) / report.n_samples
    votes = f"{len(counts):,} members"
    if size < _NEARLY_ALL * len(counts):
        votes = f"{size:.1f} answers to a row"
    text = (
        f"The {votes} are worth {worth:.1f} independent ones ({table['low'][3]:.1f} to "
        f"{table['high'][3]:.1f}). Independent voters, each as good, would score "
        f"{apart:.3f} in {score_title(name)}, and the panel scores {own:.3f}."
    )
    if table["low"][2] > table["high"][0]:
        text += " They share their errors, so add members of another kind, not more."
    yield text


def _on_panel(report: Findings) -> Iterator[str]:
    if not report.panel:
        return
    rows = {
        row[0]: row[2:] for row in zip(*report.panel["members"].values(), strict=True)
    }
    if flat := report.panel["nearly_constant"]:
        shares = [f"{name} ({percent(rows[name][2])})" for name in _in_order(flat)]
        yield (
            "Nearly constant, with one label for almost every answer: "
            f"{listed(shares, 3)}. The others vary on the same rows."
        )
    pairs = map(_in_order, report.panel["near_copies"])
    if copies := sorted(f"({a}, {b})" for a, b in pairs):
        yield (
            f"Far more alike than the usual pair: {listed(copies, 3)}. Either one "
            "copies the other, and they count twice, or both are nearly always right."
        )
    if strays := report.panel["strays"]:
        own, others = rows[strays[0]][:2]
        far = f"on {percent(own)} of its rows", f"on {percent(others)}"
        if report._is_regression:
            far = f"by {own:.3g} (RMS)", f"by {others:.3g}"
        yield (
            f"These members stray: {listed(strays, 3)}. The first differs from another "
            f"member {far[0]}, where two others differ {far[1]}. Read some of their "
            "answers: a stray may be careless, or the only one that is right."
        )


def _is_well_ahead(report: Findings, name: str) -> bool:
    ensemble, best = _against_best(report, name)
    small = _small_loss(report, name)
    if score_sign(name) < 0:  # a loss near zero can halve by less than the tolerance
        small = min(small, _SHARE_OF_LOSS * abs(best))
    return ensemble - best > small * (1 + 1e-9)


def _on_blend(report: Findings) -> Iterator[str]:
    blend, table = report.blend, report.blend["members"]
    name, gain = blend["scoring"], blend["score"] - blend["single_score"]
    own, single = shown(name, blend["score"], blend["single_score"])
    idle = [m for m, w in zip(table["member"], table["weight"], strict=True) if not w]
    if gain <= _NEXT_TO_NOTHING * as_errors(name, blend["single_score"])[0]:
        verdict = "Weighting gains next to nothing, so one model may be enough"
    elif gain > stdtrit(N_FOLDS - 1, 1 - ALPHA / 2) * blend["standard_error"]:
        verdict = "A weighted blend pays"
    else:
        verdict = "A weighted blend may pay, but its lead could be chance"
    yield (
        f"{verdict}: in {score_title(name)} the best blend scores {own} and the best "
        f"single member {single}, each chosen on other rows than it is scored on."
    )
    if idle:
        get, go = ("gets", "go") if len(idle) == 1 else ("get", "all go")
        yield (
            f"{len(idle):,} of the {len(table['member']):,} members {get} no weight in "
            f"that blend, and can {go}: {listed(_in_order(idle), 3)}."
        )
    copies = {own[0]: own for own in map(_in_order, blend["near_copies"])}
    if groups := [f"({listed(copies[first], 3)})" for first in _in_order([*copies])]:
        yield f"Near copies, so that one of each group will do: {listed(groups, 3)}."


def _on_missed_class(report: Findings, votes: bool) -> Iterator[str]:
    rows = list(zip(*report.classes.values(), strict=True))
    most = max(report.classes.get("share", ()), default=0)
    missed = [
        f"{label!r} ({recall:.0%} of {count:,} rows)"
        for label, count, share, recall, *_ in sorted(rows, key=lambda row: row[3])
        if recall < 0.5 and 2 * share <= most and count >= _FEW_OF_A_CLASS
    ]
    if missed:
        fix = "weight the classes when you fit the members"
        if len(rows) == 2:
            fix = "average the members' probabilities and " * votes
            fix += "tune the decision threshold, as TunedThresholdClassifierCV does"
        yield (
            f"Its predictions find under half of the class {listed(missed, 3)}. If "
            f"those rows matter, {fix}."
        )


def _on_size(report: Findings) -> Iterator[str]:
    """Call the ensemble redundant only if it looks so in every score that is read."""
    # Among a handful of members, or named ones, which come first is an accident.
    if len(names := report.members["member"]) < 10 or are_named(names):
        return
    if np.mean(report.members.get("coverage", 1)) < 0.5:  # the later ones fill gaps
        return
    found = [_size_verdict(report, name) for name in report._read]
    if verdicts := [verdict for verdict in found if verdict]:
        yield max(verdicts, key=lambda verdict: verdict[0])[1]


def _size_verdict(report: Findings, name: str) -> tuple[tuple[int, ...], str] | None:
    """Return how strongly a score speaks against cutting, and what it says."""
    sizes, score, shortfall, clear = report.scores[name]["growth"].values()
    halves = [i for i, size in enumerate(sizes) if 2 * size <= sizes[-1]]
    if not halves or np.isnan(shortfall).any():
        return None
    tolerance = _small_loss(report, name)
    enough = [i for i in halves if max(shortfall[i:]) <= tolerance]
    # Otherwise quote the first size, from half on, that falls short.
    short = (i for i in range(halves[-1], len(sizes)) if shortfall[i] > tolerance)
    at = enough[0] if enough else next(short)
    first = "first member scores" if sizes[at] == 1 else f"first {sizes[at]:,} score"
    some, all_ = shown(name, score[at], score[-1])
    fact = f"the {first} {some}, and all {sizes[-1]:,} {all_}"
    where = "" if name == "accuracy" else f" in {score_title(name)}"
    if enough:
        loss = ", a small loss but beyond chance" * (clear[at] and shortfall[at] > 0)
        text = (
            f"It looks redundant{where}: {fact}{loss}. Check a smaller ensemble, or a "
            "selector, with pruning_curve before you cut."
        )
    elif clear[at]:
        text = (
            f"The later members are not idle: {fact}. Simply cutting it worsens "
            f"its {score_title(name)}; pruning_curve shows whether a selector "
            "loses less."
        )
    else:
        text = (
            f"It is unclear whether it is redundant{where}: {fact}, a gap that chance "
            "could give on these rows. pruning_curve would tell more."
        )
    return (not enough, clear[at] and not enough, sizes[at]), text


def _on_later_rounds(report: Findings) -> Iterator[str]:
    """Say, in each score that is read, what the second half of the rounds does."""
    read = report._read
    for name in (n for n in report.scores if n in read or n == "neg_log_loss"):
        sizes, score, shortfall, clear = report.scores[name]["growth"].values()
        if np.isnan(shortfall).any():
            continue
        small, peak = _small_loss(report, name), int(np.argmax(score))
        at = max(i for i, size in enumerate(sizes) if 2 * size <= sizes[-1])
        if clear[peak] and -shortfall[peak] > small:
            at, verdict = peak, "The later rounds overfit"
        elif max(shortfall[at:]) <= small:
            at = next(i for i in range(at + 1) if max(shortfall[i:]) <= small)
            verdict = "The later rounds add little"
        else:
            at = next(i for i in range(at, len(sizes)) if shortfall[i] > small)
            verdict = f"The later rounds {'still' if clear[at] else 'may still'} help"
        some, all_ = shown(name, score[at], score[-1])
        first = "round scores" if sizes[at] == 1 else f"{sizes[at]:,} score"
        yield (
            f"{verdict} in {score_title(name)}: the first {first} {some}, and all "
            f"{sizes[-1]:,} score {all_}."
            + " Reduce the number of rounds, or use early stopping."
            * verdict.endswith("overfit")
        )


def _on_idle_rounds(report: Findings) -> Iterator[str]:
    if flat := report._flat:
        yield (
            "These rounds add the same to every row, so they tell no rows apart: "
            f"{listed(flat)}."
        )
    if copies := sum(len(group) - 1 for group in report.duplicates):
        repeat = "round repeats" if copies == 1 else "rounds repeat"
        yield (
            f"{copies:,} {repeat} another's {report._copies_by} on every "
            "row. Their effects add up, so they can go only if the rest are refitted."
        )


def _on_members(report: Findings) -> Iterator[str]:
    name = report.scoring
    table, title = report.scores[name]["members"], score_title(name)
    names, effect = table["member"], np.array(table["contribution"])
    sizes = [gap(name, _values(report, name)[0], abs(e)).lstrip("+") for e in effect]
    # Among many members, a real effect can still be too small to act on.
    matters = np.abs(effect) >= _small_loss(report, name) / 5
    order = tie_order(names)
    clear = order[(matters & table["beyond_chance"])[order]]
    clear = clear[np.argsort(-np.abs(effect[clear]).round(12), kind="stable")]
    help_, harm = (
        [f"{names[i]} ({sizes[i]})" for i in clear if sign * effect[i] > 0]
        for sign in (1, -1)
    )
    lost, won = ("added", "saved") if score_sign(name) < 0 else ("lost", "won")
    if help_:
        yield f"These members matter ({title} {lost} without each): {listed(help_, 3)}."
    if harm:
        yield (
            f"These members hurt ({title} {won} without each): {listed(harm, 3)}. Try "
            "dropping one at a time, and confirm on other rows."
        )
    if not effect.any():
        yield f"No member stands out: dropping any one leaves {title} as it is."
    elif not len(clear) and np.isfinite(effect).all():
        yield (
            f"No member stands out: dropping any one moves {title} by at most "
            f"{sizes[np.abs(effect).argmax()]}"
            + (", which chance could explain.", ".")[any(table["beyond_chance"])]
        )


def _on_constant_members(report: Findings, constant: list[str]) -> Iterator[str]:
    flat = report._flat
    if flat:
        yield (
            f"Constant, with the same output on every row: "
            f"{listed(_in_order(flat))}. Such a member only shifts the ensemble "
            "towards its own guess."
        )
    if vary := sorted({*constant} - {*flat}, key=constant.index):
        yield (
            f"Constant in label only: {listed(_in_order(vary), 3)}. The probabilities "
            "do vary, so such a member can still help an average."
        )


def _on_duplicates(report: Findings, rule: str | None) -> Iterator[str]:
    if copies := sum(len(group) - 1 for group in report.duplicates):
        repeat = "member repeats" if copies == 1 else "members repeat"
        same = report._copies_by
        fix = "Test the ensemble without them before you drop any."
        if rule in (VOTE_RULES if same == "labels" else ("mean", "weighted_median")):
            fix = (
                "One of each group, given the group's total weight, would predict the "
                "same on these rows. Simply dropping the copies can change it."
            )
        elif same == "labels":
            fix = "Their probabilities may still differ, so test before you drop any."
        yield f"{copies:,} {repeat} another's {same} on every row. {fix}"


def _on_shared_errors(report: Findings) -> Iterator[str]:
    ensemble, _, _, oracle = report.accuracy["value"]
    if (1 - ensemble) * report.n_labelled >= 10 and 1 - oracle >= (1 - ensemble) / 2:
        yield (
            f"On {(1 - oracle) / (1 - ensemble):.0%} of the ensemble's errors every "
            "member is wrong, so dropping members is unlikely to mend those. Try other "
            "kinds of member or other features, and check those rows' labels."
        )


def _on_common_error(report: Findings) -> Iterator[str]:
    """As like members join, the squared error falls to two errors' mean product."""
    squares = report._distances.astype(np.float64) ** 2
    own, size = squares[-1, -2], len(squares) - 2
    common = squares[-1, :-2].mean() - squares[:-2, :-2].sum() / (2 * size * (size - 1))
    is_worse = report._tests[report.scoring]["verdict"] == "worse"
    if not is_worse and 0 < 0.9 * own <= common <= own * (1 + 1e-6):
        yield (
            f"{common / own:.0%} of the ensemble's squared error is common to its "
            "members, so more of the same kind can gain little. Try other kinds of "
            "member, or other features."
        )
